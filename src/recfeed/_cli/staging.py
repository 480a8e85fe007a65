"""Puts the demo's files in a folder, where they replace its own earlier files and no others."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed._io import writing

# Holds the digests of the files made, so that one which was edited or replaced is known as well.
_LEDGER = ".recfeed-demo"
_HEADING = b"# Digests of the files that `recfeed demo` made, and may replace.\n"
_MAX_BYTES = 1 << 28  # no file of the demo's is as large


@contextlib.contextmanager
def staging(folder: str, names: Sequence[str]) -> Iterator[str]:
    """A temporary folder to make `names` in. They move to `folder` if all goes well."""
    validate.path("FOLDER", folder)
    home = Path(folder)
    _own_digests(home, names)
    is_new = not home.exists()
    home.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".", suffix=".tmp", dir=home) as stage:
            yield stage
            # Old and new are both listed, so that being stopped among the renames does no harm.
            digests = _own_digests(home, names) | {_digest(Path(stage, name)) for name in names}
            with writing(str(home / _LEDGER)) as ledger:
                ledger.writelines([_HEADING, *sorted(digests)])
            for name in names:
                os.replace(Path(stage, name), home / name)
    finally:
        if is_new:
            with contextlib.suppress(OSError):  # it stays unless it is empty
                home.rmdir()


def _content(path: Path) -> bytes:
    is_plain = path.is_file() and not path.is_symlink() and path.stat().st_size < _MAX_BYTES
    return path.read_bytes() if is_plain else b""


def _digest(path: Path) -> bytes:
    return hashlib.sha256(_content(path)).hexdigest().encode() + b"\n"


def _own_digests(home: Path, names: Sequence[str]) -> set[bytes]:
    """Of those of `names` that are there. Raises if one of them is not the demo's."""
    listed = _content(home / _LEDGER).splitlines(keepends=True)
    if os.path.lexists(home / _LEDGER) and listed[:1] != [_HEADING]:
        raise _in_the_way(home / _LEDGER)
    found = {name: _digest(home / name) for name in names if os.path.lexists(home / name)}
    for name, digest in found.items():
        if digest not in listed:
            raise _in_the_way(home / name)
    return set(found.values())


def _in_the_way(path: Path) -> ConfigError:
    return ConfigError(
        f"{path} was not made by the demo, or has been changed, so it is left as it is. "
        "Move it, or name another folder: `recfeed demo FOLDER`."
    )
