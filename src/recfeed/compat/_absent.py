"""Placeholders for the parts of MXNet and GluonCV that recfeed does not have.

Any such name can be imported, named and derived from, so a file that also holds model code loads.
Calling one, or a class that derives from one, raises an error that points to the guide.
"""

from __future__ import annotations

import contextlib
import opcode
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from itertools import islice
from types import FrameType, ModuleType
from typing import Any, NoReturn

from recfeed._core.errors import RecfeedError

_PREFIX = "recfeed.compat."
PACKAGES = ("mxnet", "gluoncv")


class AbsentImportError(RecfeedError, ImportError):
    """A name that was imported has been used."""


class AbsentAttributeError(RecfeedError, AttributeError):
    """A name that was reached with a dot has been used."""


def _message(name: str) -> str:
    if name.startswith("gluoncv"):
        return (
            f"{name} is not part of recfeed, which has only GluonCV's data: datasets, batchify, "
            "transforms, the SSD's targets and detection metrics. Models belong in "
            "PyTorch or JAX; rf.detection.ssd_anchors gives their anchors. "
            'See "Coming from MXNet", docs/mxnet.md.'
        )
    return (
        f"{name} is not part of recfeed, which has only the data half of MXNet: records, their "
        "iterators and gluon.data, with the image and nd calls that go with them. Models belong "
        'in PyTorch or JAX. See "Coming from MXNet", docs/mxnet.md.'
    )


class Placeholder(ModuleType):
    """Takes the place of a module, a class or a function."""

    def __init__(self, name: str, error: type[Exception]) -> None:
        super().__init__(name)
        self._error = error

    def __getattr__(self, name: str) -> Any:
        return _member(self.__name__, name, sys._getframe(1), self._error)

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise self._error(_message(self.__name__.removeprefix(_PREFIX)))

    __iter__ = __getitem__ = __enter__ = __exit__ = __call__

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type]:
        """A class can derive from this, but cannot have instances."""
        return (type(self.__name__.rpartition(".")[2], (), {"__new__": self}),)

    def __instancecheck__(self, candidate: object) -> bool:
        return False

    __subclasscheck__ = __instancecheck__

    def __or__(self, other: object) -> Any:
        """An annotation such as `nn.Block | None` is evaluated on import."""
        return self

    __ror__ = __or__

    def __reduce__(self) -> tuple[Any, ...]:
        return Placeholder, (self.__name__, self._error)

    def __repr__(self) -> str:
        return f"<{self.__name__.removeprefix(_PREFIX)}, which is not part of recfeed>"


def _member(owner: str, name: str, asker: FrameType, error: type[Exception]) -> Any:
    """A probe, which is `hasattr` or a bare `mx.np` in a `try`, learns that the name is absent."""
    # Scripts ask their network for its anchors in this mode. No data depends on it.
    if name == "train_mode" and owner.endswith("mxnet.autograd"):
        return contextlib.nullcontext
    rest = (opcode.opname[byte] for byte in asker.f_code.co_code[asker.f_lasti :: 2])
    instructions = (word for word in rest if word not in ("CACHE", "EXTENDED_ARG"))
    asking, following = next(instructions, ""), next(instructions, "")
    is_used = asking in ("LOAD_ATTR", "LOAD_METHOD") and following != "POP_TOP"
    if name.startswith("__") or not (is_used or asking == "IMPORT_FROM"):
        raise AttributeError(_message(f"{owner.removeprefix(_PREFIX)}.{name}"))
    return Placeholder(f"{owner}.{name}", error if is_used else AbsentImportError)


def attributes(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for that module."""
    return lambda name: _member(module, name, sys._getframe(1), AbsentAttributeError)


class Finder:
    """Stands last in `sys.meta_path`, so it hears only of modules that nobody has."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_installed = getattr(sys.modules.get("mxnet"), "__name__", "").startswith(_PREFIX)
        short = name.removeprefix(_PREFIX)
        is_ours = "." in short and short.partition(".")[0] in PACKAGES
        # `importlib.util.find_spec` only asks whether a module exists, and `from package import
        # name` goes on to ask the package, which leaves no trace of the name in it.
        callers = islice(traceback.walk_stack(sys._getframe(2)), 4)
        is_import = not any(
            frame.f_code.co_name in ("find_spec", "_handle_fromlist") for frame, _ in callers
        )
        if is_ours and is_import and (is_installed or short != name):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return Placeholder(spec.name, AbsentImportError)

    def exec_module(self, module: ModuleType) -> None:
        """A placeholder has no code."""
