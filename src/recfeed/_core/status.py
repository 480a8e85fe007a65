"""What the statuses of the native core mean, and which kernels it runs."""

from __future__ import annotations

import errno
import os

from recfeed._core import _native, validate
from recfeed._core._native import Status
from recfeed._core.errors import SampleFault
from recfeed._core.outside_faults import REMEDIES, shortage

_INCOMPLETE = "The copy may be incomplete"
_FRAMING = "The file is damaged there, or the .idx is another's; see `recfeed repair`"
_LIMIT = f"{_native.MAX_ENCODED_BYTES:,}"

_REASONS = {
    Status.cut: ("decode", "the JPEG ends before its last pixel. " + _INCOMPLETE),
    Status.bad_plan: ("steps", f"the steps make a side longer than {_native.MAX_SIDE:,} pixels"),
    Status.too_large: (
        "steps",
        f"a step needs more of it at once than the limit of {2**28:,} pixels, as when a thin image "
        "is enlarged. Crop it earlier",
    ),
    Status.missing: ("read", "its source does not say where its bytes are"),
    Status.not_a_file: ("read", "it is not a regular file"),
    Status.oversized: ("read", "it has {0:,} bytes, and the limit for one sample is " + _LIMIT),
    Status.past_end: ("read", "the file ends at byte {0}, before the record does. " + _INCOMPLETE),
    Status.bad_magic: ("read", "no RecordIO frame starts at byte {0}. " + _FRAMING),
    Status.bad_order: ("read", "the frame at byte {0} has the wrong flags. " + _FRAMING),
    Status.bad_length: ("read", "the frame's {0} bytes run over the next record. " + _FRAMING),
    Status.short_data: ("read", "{0} bytes are promised but {1} remain. " + _INCOMPLETE),
    Status.bad_header: (
        "read",
        "the record has {1} bytes, and its image header and labels need {0}. It is damaged, or is "
        "not an image record",
    ),
    Status.checksum: (
        "read",
        "its checksum differs from the one in the .seek file, so its label or image is damaged. "
        "If it was changed on purpose, run `recfeed index` again",
    ),
}


def fault_of(status: Status, first: int = 0, second: int = 0) -> SampleFault:
    """The sample's fault. Raises the machine's."""
    if status is Status.out_of_memory:
        raise shortage("There is not enough memory for an image", REMEDIES[errno.ENOMEM])
    if status is Status.os_error and first in REMEDIES:
        raise shortage(f"A file cannot be read: {os.strerror(first)}", REMEDIES[first])
    if status is Status.os_error:
        return SampleFault("read", f"it cannot be read: {os.strerror(first)}")
    stage, reason = _REASONS[status]
    return SampleFault(stage, reason.format(first, second))


def require_ok(status: Status) -> None:
    if status is not Status.ok:
        raise fault_of(status)


def kernels() -> str:
    """The instruction set in use: the best, unless `RECFEED_KERNELS` names another."""
    wanted = os.fsdecode(_native.wanted_kernels())
    return validate.choice("RECFEED_KERNELS", wanted, _native.KERNELS)
