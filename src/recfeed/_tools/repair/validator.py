"""Whether what a whole record holds is fit to keep."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from recfeed._core.errors import FormatError, printable
from recfeed._io import File
from recfeed._io.byte_range import records_in
from recfeed._sources.chunk import Chunk, Decoding
from recfeed._tools.check.samples import inspect
from recfeed._tools.repair.checksums import Checksums

# A disk that fails is no reason to call a record lost.
_NOT_THE_RECORDS_FAULT = ("os_error", "replaced", "out_of_memory")


class Verdict(NamedTuple):
    entry: bytes  # for a .seek file; empty if there is a fault
    fault: str | None  # why a loader would refuse it
    suspicion: str | None  # why it may be damaged all the same
    is_known: bool  # its checksum is in the .seek file, so it is as it was written


@dataclass(frozen=True)
class Judge:
    file: File
    decoding: Decoding
    checksums: Checksums | None = None

    def verdicts(self, offsets: Sequence[int]) -> list[Verdict]:
        places = records_in(self.file, list(offsets), None, [0] * len(offsets))
        chunk = Chunk(places, self.decoding)
        for slot, (problem, *_) in enumerate(chunk.probes):
            if problem and problem[0].name in _NOT_THE_RECORDS_FAULT:
                raise FormatError(
                    f"{printable(self.file.path)}, at byte {offsets[slot]}: "
                    f"{chunk.faults[slot].reason}. Copy the file to a sound disk, and repair that."
                )
        found = inspect(chunk)
        return [
            Verdict(
                entry,
                chunk.faults[slot].reason if slot in chunk.faults else None,
                found.suspect.get(slot),
                bool(entry and self.checksums and self.checksums.knows(entry)),
            )
            for slot, entry in enumerate(found.entries)
        ]

    def is_sound(self, offset: int) -> bool:
        (verdict,) = self.verdicts([offset])
        return verdict.is_known or not (
            self.is_changed(verdict) or verdict.fault or verdict.suspicion
        )

    def is_changed(self, verdict: Verdict) -> bool:
        """By the loader's rule: damage keeps a record's length, and an edit hardly ever does."""
        if not (verdict.entry and self.checksums) or verdict.is_known:
            return False
        return self.checksums.knows_length(verdict.entry)
