"""Other libraries' interfaces, on top of recfeed. Importing this imports none of them."""

import importlib.util as _finding
import sys as _sys
import warnings as _warnings

from recfeed._core import validate
from recfeed.compat import _absent, _redirects

__all__ = ["install"]


def install(force: bool = False) -> None:
    """Make `import mxnet` and `import gluoncv` give recfeed's, for scripts that cannot be edited.

    Call it before those imports, as in the first cell of a notebook. It also holds in worker
    processes, forked or spawned, that start afterwards. `python -m recfeed.compat train.py` does
    the same for a whole script.

    Args:
        force: Whether to hide a real MXNet that is installed. Otherwise the call then only warns.
    """
    force, ours = validate.flag("force", force), __name__ + ".mxnet"
    loaded = _sys.modules.get("mxnet")
    if getattr(loaded, "__name__", None) == ours:
        return
    spec = None if "mxnet" in _sys.modules else _finding.find_spec("mxnet")
    # A bare folder of that name, such as one of scripts, is no MXNet.
    is_taken = loaded is not None or (spec is not None and spec.origin is not None)
    is_inherited = _redirects.FOLDER in _sys.path
    if is_taken and not (force or is_inherited):
        _warnings.warn(
            "A real MXNet is installed, so `import mxnet` still gives that. Call "
            "recfeed.compat.install(force=True) to hide it.",
            stacklevel=2,
        )
        return
    if not is_inherited:
        # Spawned workers get `sys.path`. Scripts find their own folder as its first entry.
        _sys.path.insert(0 if is_taken else 1, _redirects.FOLDER)
    for package in _absent.PACKAGES:
        __import__(f"{__name__}.{package}")
    for name in list(_sys.modules):
        if name.partition(".")[0] in _absent.PACKAGES:
            del _sys.modules[name]
    for name, module in list(_sys.modules.items()):
        short = name.removeprefix(f"{__name__}.")
        if short.partition(".")[0] in _absent.PACKAGES:
            _sys.modules[short] = module
