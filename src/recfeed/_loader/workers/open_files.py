"""Gives each worker its own offset in the file objects that it is sent.

Processes that share an offset read each other's records, which MXNet reports as "Invalid RecordIO
File" when it is lucky.
"""

from __future__ import annotations

import io
import os
import sys
from typing import Any

from recfeed._core.system.descriptors import path_of

FILE_TYPES = (io.FileIO, io.BufferedReader, io.BufferedRandom, io.BufferedWriter, io.TextIOWrapper)


def reduce_file(file: Any) -> Any:
    """A pickle reduction that opens the file again, or an error that names it."""
    if any(file is stream for stream in (sys.stdout, sys.stderr)):
        return NotImplemented
    name = getattr(file, "name", None)
    if file.closed:
        return _closed, ()
    options: dict[str, Any]
    path: Any = path_of(file.fileno()) or name
    raw = getattr(getattr(file, "buffer", file), "raw", file)
    is_plain = isinstance(raw, io.FileIO) and isinstance(path, str) and os.path.isfile(path)
    if not is_plain or not file.readable():
        raise TypeError(f"the open file {name!r} is not a regular file that is open for reading")
    if isinstance(file, io.TextIOWrapper):
        mode, options = "r", {"encoding": file.encoding, "errors": file.errors}
    else:
        mode, options = "rb", {"buffering": 0 if file is raw else -1}
    return _reopened, (os.path.abspath(path), mode, options, file.tell())


def _reopened(path: str, mode: str, options: dict[str, Any], position: int) -> Any:
    file = open(path, mode, **options)  # noqa: SIM115
    file.seek(position)
    return file


def _closed() -> Any:
    with open(os.devnull, "rb") as file:
        return file
