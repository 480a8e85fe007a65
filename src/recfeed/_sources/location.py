"""A sample's place, and the error that names it."""

from __future__ import annotations

from typing import Any, NamedTuple

from recfeed._core.errors import (
    OriginalTraceback,
    SampleError,
    SampleFault,
    printable,
    traceback_text,
)


class SampleLocation(NamedTuple):
    """A sample's place, for a person to find it."""

    path: str | None = None
    key: int | str | None = None
    offset: int | None = None
    line: tuple[str, int] | None = None  # the list that names it, and the line in that


def location_text(index: Any, where: SampleLocation) -> str:
    details = [f"key {where.key}"] * (where.key is not None)
    details += [f"at byte {where.offset}"] * (where.offset is not None)
    if where.line:
        details.append(f"on line {where.line[1]} of {where.line[0]}")
    text = f"sample {index}" + (f" ({' '.join(details)})" if details else "")
    return printable(text if where.path is None else f"{where.path}, {text}")


def sample_error(index: Any, where: SampleLocation, fault: SampleFault) -> SampleError:
    """A cause that was raised becomes text, since its frames would keep a chunk's bytes."""
    message = f"{location_text(index, where)}: {printable(fault.reason).rstrip('.')}."
    text = traceback_text(fault.__cause__) if fault.__cause__ else None
    path, key, offset, _ = where
    error = SampleError(
        message, index=index, path=path, key=key, offset=offset, stage=fault.stage, traceback=text
    )
    was_raised = text and fault.__cause__ and fault.__cause__.__traceback__
    error.__cause__ = OriginalTraceback(text) if was_raised else fault.__cause__
    return error
