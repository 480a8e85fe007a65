"""Tells the faults that only happen to show at a sample from that sample's own.

An outside fault is the machine's, a whole file's or a signal's. `on_error` never applies to one,
and a loader that has raised one makes the same batch again.
"""

from __future__ import annotations

import errno
import itertools
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import TypeVar

from recfeed._core.errors import RecfeedError, printable

_Error = TypeVar("_Error", bound=BaseException)

_DESCRIPTORS = "Close some files, or raise `ulimit -n`"
_MEMORY = "Free some memory, or lower batch_size, prefetch or workers"
_DISK = "Free some space"
_MOUNT = "Check the mount"
REMEDIES = {
    errno.EMFILE: _DESCRIPTORS,
    errno.ENFILE: _DESCRIPTORS,
    errno.ENOMEM: _MEMORY,
    errno.ENOSPC: _DISK,
    errno.EDQUOT: _DISK,
    errno.ESTALE: _MOUNT,
    errno.ENOTCONN: _MOUNT,
}
# Libraries in C++ and Rust have exceptions of their own, in which only the text shows the cause.
_REMEDIES_BY_TEXT = {
    **{os.strerror(number).lower(): remedy for number, remedy in REMEDIES.items()},
    "memoryerror": _MEMORY,
    "bad_alloc": _MEMORY,
    "out of memory": _MEMORY,
    "can't allocate memory": _MEMORY,
    "insufficient memory": _MEMORY,
    "can't start new thread": "Raise `ulimit -u`, or lower workers",
}


class MachineError(RecfeedError):
    """The machine is short of something, or keeps killing or stalling the workers."""


def shortage(what: str, remedy: str) -> MachineError:
    return MachineError(printable(f"{what.rstrip('.')}. No sample is at fault. {remedy}."))


def marked(error: _Error) -> _Error:
    """`error`, as an outside fault."""
    vars(error)["_is_outside"] = True
    return error


def is_outside(error: BaseException | None) -> bool:
    return isinstance(error, (MachineError, MemoryError)) or hasattr(error, "_is_outside")


def behind(error: BaseException, what: str) -> BaseException | None:
    """The outside fault that has led to `error`, if any. `what` says what has happened."""
    for link in _chain(error):
        if isinstance(link, MachineError) or hasattr(link, "_is_outside"):
            return link
        if _is_from_signal_handler(link):
            return marked(link)
    # Some code, such as `cv2.imread`, does not say why it has failed.
    if remedy := next(filter(None, map(_remedy, _chain(error))), None) or _remedy_now():
        made = shortage(what, remedy)
        made.__cause__ = error
        return made
    return None


def _chain(error: BaseException) -> Iterator[BaseException]:
    """It ends before an exception that a caller was handling anyway, as when a script runs a
    loader inside an `except` clause."""
    callers = {id(frame) for frame, _ in traceback.walk_stack(sys._getframe())}
    link: BaseException | None = error
    seen = set()
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield link
        context = None if link.__suppress_context__ else link.__context__
        caught = context and context.__traceback__
        link = link.__cause__ or (None if caught and id(caught.tb_frame) in callers else context)


def _remedy(error: BaseException) -> str | None:
    if isinstance(error, MemoryError):
        return _MEMORY
    if isinstance(error, OSError) and error.errno:
        return REMEDIES.get(error.errno)
    # The text of a ValueError or a KeyError often quotes the sample itself.
    if isinstance(error, (ValueError, LookupError, AssertionError)):
        return None
    text = " ".join(part for part in error.args if type(part) is str).lower()
    return next((remedy for words, remedy in _REMEDIES_BY_TEXT.items() if words in text), None)


def _remedy_now() -> str | None:
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        return _remedy(error)
    return None


def _is_from_signal_handler(error: BaseException) -> bool:
    """A handler is called with a signal's number and the frame that was interrupted.

    An alarm is how code limits the time of its own sample, so that one does not count.
    """
    entry = error.__traceback__
    while entry and (inner := entry.tb_next):
        for number, frame in itertools.pairwise(_arguments(inner.tb_frame)):
            if frame is entry.tb_frame and isinstance(number, int):
                return number != getattr(signal, "SIGALRM", None)
        entry = inner
    return False


def _arguments(frame: FrameType) -> list[object]:
    """With `*args` spread out. Other local variables follow."""
    values = [frame.f_locals.get(name) for name in frame.f_code.co_varnames]
    return [item for value in values for item in (value[:8] if type(value) is tuple else [value])]
