"""Reads a damaged `.rec`, and writes its valid records as a new set."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import numpy as np

from recfeed._core.errors import ConfigError, FormatError, printable, warn
from recfeed._core.ranks import usable_cores
from recfeed._core.text import counted
from recfeed._core.threads import on_threads
from recfeed._io import File, Storage, is_url, writing
from recfeed._loader.builder import CHUNK_SAMPLES
from recfeed._sources import issues
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS, Decoding
from recfeed._sources.recordio import faces, idx, meta, rec
from recfeed._sources.recordio.catalogue import spread
from recfeed._sources.recordio.source import beside
from recfeed._tools.check.frames import RecordSpans, find_records
from recfeed._tools.check.jpeg import END_MARKER
from recfeed._tools.repair.inventory import Inventory, RecordNote
from recfeed._tools.repair.validator import Checksums, RecordValidator, Validation
from recfeed._tools.writer.sets import Record, files_of, refuse_existing, writing_set

# Takes a title and a total, and gives the function to call with each amount done.
ProgressBar = Callable[[str, float], AbstractContextManager[Callable[[float], None]]]

_EXAMPLES = 64  # records checked to see whether the file holds images and matches its .seek file


@dataclass
class Repaired:
    source: str
    kept: int = 0
    size: int = 0
    files: list[str] = field(default_factory=list)
    lost: list[RecordNote] = field(default_factory=list)
    doubtful: list[RecordNote] = field(default_factory=list)  # kept although they may be wrong
    renamed: list[RecordNote] = field(default_factory=list)  # under their new keys
    skipped: list[tuple[int, int]] = field(
        default_factory=list
    )  # (start, end) of bytes in no record
    unlisted: int = 0  # kept, though the index lacked them
    has_checksums: bool = False


def repair(
    path: str,
    out: str,
    progress: ProgressBar,
    *,
    index: str | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    keep_undecodable: bool = False,
    overwrite: bool = False,
) -> Repaired:
    storage = Storage()
    if is_url(path):
        raise ConfigError(f"{printable(path)} is a URL. Copy the file to a disk, and repair that.")
    file = storage.file(faces.rec_in(storage, path) if storage.is_folder(path) else path)
    listing = index or beside(file.path, ".idx")
    _refuse_clash([*files_of(file.path), listing], out)
    refuse_existing([out], overwrite)

    validator = RecordValidator(
        file,
        Decoding(max_pixels=max_pixels, exif=False, drops_silently=True),
        _read_checksums(file),
    )
    stored = _read_index(storage.file(listing)) if index or storage.exists(listing) else None
    with progress("Searching", file.size) as advance:
        records = find_records(file, 0, file.size, validator.is_valid, advance)
    if not len(records):
        raise FormatError(f"{printable(file.path)} holds no whole record, so none can be saved.")
    examples = records.offsets[spread(len(records), _EXAMPLES)].tolist()
    validations = validator.validate(examples)
    if not keep_undecodable and all(validation.fault for validation in validations):
        warn(f"{file.path} does not seem to hold images, so only its framing was checked.")
        keep_undecodable = True
    known = [validation.is_known for validation in validations if validation.entry]
    if validator.checksums and 2 * sum(known) < len(known):
        seek = beside(file.path, ".seek")
        if validator.checksums.has_sizes(records.ends - records.offsets):
            raise FormatError(
                f"Most records of {printable(file.path)} have their old length but another "
                f"checksum than in {printable(seek)}, so their labels or images were changed. "
                "Restore the data or, if that was done on purpose, run `recfeed index --force`."
            )
        warn(f"{seek} is stale. Its checksums were not used.")
        validator = dataclasses.replace(validator, checksums=None)
    inventory = Inventory.of(file, records, stored, validator.is_valid)
    if stored is not None and inventory.index is None:
        warn(f"{listing} is stale, so the keys were taken from the records themselves.")

    if inventory.nested:
        warn(
            f"The skipped bytes hold {counted(inventory.nested, 'whole record')} that lay inside "
            "the payload of a damaged one, and so never belonged to the set."
        )

    copier = _Copier(validator, inventory, keep_undecodable)
    with progress("Copying", len(inventory.records)) as advance:
        copier.write(out, overwrite, advance)
    _copy_property(file.path, out, copier.result)
    return copier.result


def _refuse_clash(inputs: list[str], out: str) -> None:
    if not out.lower().endswith(".rec"):
        raise ConfigError(f"{printable(out)} must be the path of a new file that ends in .rec.")
    for made, given in itertools.product(files_of(out), inputs):
        is_same = os.path.exists(made) and os.path.exists(given) and os.path.samefile(made, given)
        if is_same or os.path.realpath(made) == os.path.realpath(given):
            raise ConfigError(
                f"{printable(made)} belongs to the set being repaired, which is never changed. "
                "Give the new set another name."
            )


def _read_index(file: File) -> idx.Index | None:
    try:
        with issues.tolerant():
            return idx.read(file)
    except FormatError as error:
        warn(f"The index was not used, and the keys are the records' own ids: {error}")
        return None


def _read_checksums(file: File) -> Checksums | None:
    storage, path = Storage(), beside(file.path, ".seek")
    try:
        return Checksums(storage.file(path)) if storage.exists(path) else None
    except FormatError as error:
        warn(f"{error} Its checksums were not used.")
        return None


def _copy_property(path: str, out: str, result: Repaired) -> None:
    """Copy a face set's `property` file, with its class count, unless `out` already has one."""
    storage, goal = Storage(), os.path.join(os.path.dirname(out), faces.PROPERTY)
    if not os.path.lexists(goal) and faces.stated_classes(storage, path) is not None:
        with writing(goal) as copy:
            copy.write(storage.file(os.path.join(os.path.dirname(path), faces.PROPERTY)).read())
        result.files.append(goal)


class _Copier:
    def __init__(
        self, validator: RecordValidator, inventory: Inventory, keeps_undecodable: bool
    ) -> None:
        self._validator, self._inventory, self._keeps_undecodable = (
            validator,
            inventory,
            keeps_undecodable,
        )
        file, records = validator.file, inventory.records
        self._layout = faces.find_layout(file, idx.Index(inventory.numbers, records.offsets))
        self._is_hidden = np.zeros(len(records), bool)
        if self._layout:
            self._is_hidden = self._layout.hides(inventory.numbers)
        # With more records than checksums, some were never given one.
        self._is_covered = inventory.is_listed if inventory.index else ~self._is_hidden
        covered = (self._is_covered & ~self._is_hidden & ~inventory.is_doubtful).sum()
        has_checksums = (
            validator.checksums is not None and int(covered) <= validator.checksums.count
        )
        self.result = Repaired(
            file.path,
            lost=list(inventory.not_found()),
            skipped=records.gaps(0, file.size),
            has_checksums=has_checksums,
        )

    def write(self, out: str, overwrite: bool, advance: Callable[[float], None]) -> None:
        inventory, result, file = self._inventory, self.result, self._validator.file
        order = inventory.in_order()
        jobs = iter(lambda: list(itertools.islice(order, CHUNK_SAMPLES)), [])
        has_zero = False
        # A face set's .seek file has rows only for its images, so `recfeed index` must write it.
        with writing_set(out, overwrite, has_seek=self._layout is None) as writer:
            for read in on_threads(self._read, jobs, usable_cores()):
                for row, record, validation in read:
                    if self._keep(row, record, validation):
                        writer.add(record)
                        has_zero |= record.key == 0
                advance(len(read))
            if not writer.count:
                raise FormatError(
                    f"{printable(file.path)} holds no valid image record, so none can be saved."
                )
            result.kept = writer.count
            if self._layout and self._layout.hides_zero and not has_zero:
                bounds = [self._layout.first_identity, self._layout.end]
                writer.add(Record.of(0, rec.pack(bounds, 0, b"")))
                warn("Key 0, which says where the face set's images end, was lost and made anew.")
            described = meta.read(beside(file.path, ".meta"), *self._as_packed())
            writer.meta = None if described == meta.Meta() else described
            result.size = writer.size
        result.files = [path for path in files_of(out) if os.path.exists(path)]
        result.lost.sort(key=lambda note: note.offset)

    def _as_packed(self) -> tuple[int, int]:
        """Return the count and size that show whether a .meta file belongs to this set."""
        return len(self._inventory.rows) or len(self._inventory.records), self._validator.file.size

    def _read(self, job: list[tuple[int, int | str]]) -> list[tuple[int, Record, Validation]]:
        records, rows = self._inventory.records, [row for row, _ in job]
        offsets, ends = records.offsets[rows].tolist(), records.ends[rows].tolist()
        spans = [(offset, end - offset) for offset, end in zip(offsets, ends, strict=True)]
        stored = self._validator.file.read_many(spans)
        validations = self._validator.validate(offsets)
        return [
            # The file's last record may lack its padding.
            (row, Record(key, frames + bytes(-len(frames) % 4), validation.entry), validation)
            for (row, key), frames, validation in zip(job, stored, validations, strict=True)
        ]

    def _keep(self, row: int, record: Record, validation: Validation) -> bool:
        """Decide whether to keep a record, and note any loss, doubt or new key in the result."""
        inventory, result = self._inventory, self.result
        is_renamed, offset = inventory.is_renamed[row], int(inventory.records.offsets[row])
        if reason := self._reason_to_drop(row, record, validation):
            result.lost.append(RecordNote(None if is_renamed else record.key, offset, reason))
            return False
        doubt = "it may have been inside another record" if inventory.is_doubtful[row] else None
        if (reason := doubt or validation.suspicion) and not validation.is_known:
            result.doubtful.append(RecordNote(record.key, offset, reason))
        elif inventory.is_exchangeable[row]:
            reason = "its key may be a neighbour's, since a record of its size is gone"
            result.doubtful.append(RecordNote(record.key, offset, reason))
        if is_renamed:
            result.renamed.append(RecordNote(record.key, offset, "its own key is unknown or taken"))
        result.unlisted += inventory.index is not None and not inventory.is_listed[row]
        return True

    def _reason_to_drop(self, row: int, record: Record, validation: Validation) -> str | None:
        if validation.is_known or self._is_hidden[row]:
            return None
        if validation.fault:
            is_kept = self._keeps_undecodable or _is_bookkeeping(record.frames)
            return None if is_kept else validation.fault
        if self.result.has_checksums and self._is_covered[row]:
            if self._validator.is_changed(validation):
                return "its checksum differs from the one in the .seek file"
            if self._inventory.is_doubtful[row]:
                return "the .seek file does not know it, so it was inside another record"
        is_cut_off = validation.suspicion and not record.frames.rstrip(b"\0").endswith(END_MARKER)
        if is_cut_off and _ends_in_gap(self._inventory.records, row, self._validator.file.size):
            return f"{validation.suspicion}, and the framing breaks at its end"
        return None


def _ends_in_gap(records: RecordSpans, row: int, size: int) -> bool:
    return bool(records.ends[row] != (records.offsets[row + 1] if row + 1 < len(records) else size))


def _is_bookkeeping(frames: bytes) -> bool:
    """Whether a record looks like a face set's bookkeeping, in case damage hid the layout."""
    if len(frames) != len(rec.frames(rec.pack([0, 0], 0, b""))) or frames[8:12] != b"\2\0\0\0":
        return False
    low, high = rec.unpack(frames[8:])[0].label.tolist()
    return bool(low.is_integer() and high.is_integer() and 0 < low <= high)
