"""What packing and unpacking do about their notes."""

from __future__ import annotations

from recfeed._core.errors import FormatError, printable, warn
from recfeed._sources.base import Source
from recfeed._sources.location import location_text
from recfeed._sources.recordio.meta import Meta
from recfeed._tools.pack import origins
from recfeed._tools.pack.samples import Notes

ON_ERROR = ("raise", "skip")


def enter(notes: Notes, later: Notes, on_error: str) -> None:
    if later.errors and on_error == "raise":
        error = later.errors[0]
        error.args = (f"{error} Nothing was written; on_error='skip' leaves such samples out.",)
        raise error
    notes.add(later)


def all_bad(path: str, notes: Notes) -> FormatError:
    return FormatError(
        f"Nothing was written, since every sample for {printable(path)} is bad. "
        f"The last: {notes.errors[-1]}"
    )


def meta_of(source: Source, notes: Notes) -> Meta:
    kinds = {"float"} if notes.kinds == {"class", "float"} else notes.kinds
    return Meta(
        source.classes,
        min(kinds) if len(kinds) == 1 else "auto",
        all(map(origins.has_fractions, origins.parts_of(source))),
    )


def tell(source: Source, notes: Notes, path: str) -> None:
    for _, message in sorted(notes.remarks.items()):
        warn(message)
    if notes.first_rounded:
        index, change = notes.first_rounded
        warn(
            f"RecordIO stores labels as float32, which rounded those of {notes.rounded} samples, "
            f"such as {change} in {location_text(index, source._location(index))}."
        )
    if notes.errors:
        warn(
            f"{path} leaves out {len(notes.errors)} bad samples of {len(source)}. "
            f"The first: {notes.errors[0]}"
        )
