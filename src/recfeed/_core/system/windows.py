"""Windows's handles and jobs."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator

assert sys.platform == "win32"

import _winapi  # noqa: E402
import msvcrt  # noqa: E402
from ctypes import wintypes  # noqa: E402

_EXTENDED_LIMITS = 9  # JobObjectExtendedLimitInformation
_KILL_ON_JOB_CLOSE = 0x2000
_MAY_BE_PUT_IN_A_JOB = 0x0101  # PROCESS_SET_QUOTA and PROCESS_TERMINATE

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = wintypes.HANDLE


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION of a 64-bit process."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("others", ctypes.c_uint64 * 15),
    )


@contextlib.contextmanager
def _opened(process: int | None, access: int = _winapi.PROCESS_DUP_HANDLE) -> Iterator[int]:
    handle = _winapi.OpenProcess(access, False, process or os.getpid())
    try:
        yield handle
    finally:
        _winapi.CloseHandle(handle)


def give(descriptor: int, process: int | None) -> int:
    """A handle of the same file that belongs to `process`, or to this one."""
    own, handle = _winapi.GetCurrentProcess(), msvcrt.get_osfhandle(descriptor)
    with _opened(process) as other:
        return _winapi.DuplicateHandle(own, handle, other, 0, False, _winapi.DUPLICATE_SAME_ACCESS)


def take(handle: int, process: int | None) -> int:
    """A descriptor, in place of a handle that belongs to `process`, or to this one."""
    moving = _winapi.DUPLICATE_SAME_ACCESS | _winapi.DUPLICATE_CLOSE_SOURCE
    with _opened(process) as other:
        own = _winapi.DuplicateHandle(other, handle, _winapi.GetCurrentProcess(), 0, False, moving)
    return msvcrt.open_osfhandle(own, os.O_NOINHERIT)


def job_of(process: int) -> int | None:
    """A handle whose closing kills `process` and all that it starts, or None if that is refused."""
    if not (job := _kernel.CreateJobObjectW(None, None)):
        return None
    handle, limits = wintypes.HANDLE(job), _Limits(flags=_KILL_ON_JOB_CLOSE)
    size = ctypes.sizeof(limits)
    with contextlib.suppress(OSError), _opened(process, _MAY_BE_PUT_IN_A_JOB) as member:
        is_set = _kernel.SetInformationJobObject(
            handle, _EXTENDED_LIMITS, ctypes.byref(limits), size
        )
        if is_set and _kernel.AssignProcessToJobObject(handle, wintypes.HANDLE(member)):
            return int(job)
    close(job)
    return None


def close(handle: int) -> None:
    _winapi.CloseHandle(handle)
