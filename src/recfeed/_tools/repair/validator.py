"""Decides whether a whole record's content is valid, by decoding it and by its checksum."""

from __future__ import annotations

import struct
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core._native import RangeKind, Status
from recfeed._core.errors import FormatError, printable
from recfeed._io import File
from recfeed._io.byte_range import ByteRange
from recfeed._sources import seek
from recfeed._sources.chunk import Chunk, Decoding
from recfeed._tools.check.samples import inspect
from recfeed._tools.writer.sets import Record

# A disk that fails is no reason to call a record lost.
_SYSTEM_FAULTS = (Status.os_error, Status.missing)


class Validation(NamedTuple):
    entry: bytes  # for a .seek file; empty if there is a fault
    fault: str | None  # why a loader would refuse it
    suspicion: str | None  # why it may be damaged although it loads
    is_known: bool  # its checksum is in the .seek file, so it is unchanged


@dataclass(frozen=True)
class RecordValidator:
    file: File
    decoding: Decoding
    checksums: Checksums | None = None

    def validate(self, offsets: Sequence[int]) -> list[Validation]:
        """An image that loads only with an option, such as `background`, is not damaged."""
        validations = self._validate_with(offsets, replace(self.decoding, drops_silently=True))
        ranged = replace(self.decoding, value_range=(0, 1), background=(0, 0, 0))
        return [
            self._validate_with([offset], ranged)[0] if validation.fault else validation
            for offset, validation in zip(offsets, validations, strict=True)
        ]

    def _validate_with(self, offsets: Sequence[int], decoding: Decoding) -> list[Validation]:
        data, identity = self.file.core, self.file.identity
        ranges = [ByteRange(RangeKind.record, data, at, identity=identity) for at in offsets]
        chunk = Chunk.of(ranges, decoding)
        for slot, probe in enumerate(chunk.probes):
            if probe.status in _SYSTEM_FAULTS:
                raise FormatError(
                    f"{printable(self.file.path)}, at byte {offsets[slot]}: "
                    f"{chunk.faults[slot].reason}. Copy the file to another disk, and repair that."
                )
        found = inspect(chunk)
        return [
            Validation(
                entry,
                chunk.faults[slot].reason if slot in chunk.faults else None,
                found.suspect.get(slot),
                bool(entry and self.checksums and self.checksums.knows(entry)),
            )
            for slot, entry in enumerate(found.entries)
        ]

    def is_valid(self, offset: int) -> bool:
        (validation,) = self.validate([offset])
        return validation.is_known or not (
            self.is_changed(validation) or validation.fault or validation.suspicion
        )

    def is_changed(self, validation: Validation) -> bool:
        """Apply the loader's rule: damage keeps a record's length, and an edit rarely does."""
        if not (validation.entry and self.checksums) or validation.is_known:
            return False
        return self.checksums.knows_length(validation.entry)


class Checksums:
    """The records' lengths and checksums from a `.seek` file, looked up regardless of position.

    Raises `FormatError` if any of the file is damaged, since a valid record could then be rejected.
    """

    def __init__(self, file: File) -> None:
        self.count = seek.read_count(file)
        bounds = np.frombuffer(file.read(seek.bounds_at(0), 8 * (self.count + 1)), "<i8")
        damaged = FormatError(f"{file.path} is damaged.")
        lengths = np.diff(bounds)
        if bounds[0] < 0 or bounds.max() > file.size or (lengths < 0).any():
            raise damaged
        known = array("Q")
        with file.open() as stream:
            stream.seek(int(bounds[0]))
            for entry in filter(None, map(stream.read, lengths.data)):
                if len(entry) < 12 or entry[:4] != _crc32c(entry[4:]):
                    raise damaged
                known.append(_fingerprint(entry))
        self._known = np.sort(np.frombuffer(known, np.uint64))

    def has_sizes(self, sizes: NDArray[Any]) -> bool:
        """Whether it was made for records that take these numbers of bytes, with few exceptions."""
        own = 8 + ((self._known >> np.uint64(32)).astype(np.int64) + 3 & ~3)
        shared = Counter(own.tolist()) & Counter(sizes.tolist())
        return sum(shared.values()) > 0.9 * len(sizes)

    def knows(self, entry: bytes) -> bool:
        """Whether the file has the length and checksum of `entry`, made from a record as it is."""
        return self._holds(_fingerprint(entry), _fingerprint(entry))

    def knows_length(self, entry: bytes) -> bool:
        """Whether some record had the same padded length as that of `entry`."""
        padded = (_fingerprint(entry) >> 32) + 3 & ~3
        return self._holds(max(padded - 3, 0) << 32, padded << 32 | 0xFFFFFFFF)

    def _holds(self, low: int, high: int) -> bool:
        at = int(self._known.searchsorted(np.uint64(low)))
        return at < len(self._known) and int(self._known[at]) <= high


def _fingerprint(entry: bytes) -> int:
    length, checksum = struct.unpack_from("<II", entry, 4)
    return int(length << 32 | checksum)


def _crc32c(data: bytes) -> bytes:
    return Record.of(0, data).entry[8:12]
