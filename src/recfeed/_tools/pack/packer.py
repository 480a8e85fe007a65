"""Turns a few samples into records. It is pure, so it may run anywhere and more than once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from recfeed._core.errors import SampleFault
from recfeed._io.byte_range import in_memory
from recfeed._sources import pillow
from recfeed._sources.base import Source
from recfeed._sources.chunk import Chunk
from recfeed._sources.recordio import rec
from recfeed._tools.pack.records import Recoding
from recfeed._tools.pack.samples import Notes, Sample, label_of, take
from recfeed._tools.writer.sets import Record


class Job(NamedTuple):
    indices: list[int]
    keys: list[int]


class Piece(NamedTuple):
    records: list[Record]
    recoded: int
    bytes_read: int
    notes: Notes

    @property
    def samples(self) -> int:
        return len(self.records) + len(self.notes.errors)


@dataclass(frozen=True)
class Packer:
    source: Source
    recoding: Recoding
    seed: int

    def __call__(self, job: Job) -> Piece:
        source = self.source
        samples, notes = take(source, job.indices, self.seed)
        class_count = None if source.classes is None else len(source.classes)
        records, recoded = [], 0
        for index, key, sample in zip(job.indices, job.keys, samples, strict=True):
            try:
                if isinstance(sample, SampleFault):
                    raise sample
                made = self.recoding.applied(sample, source._decoding)
                entry = self._entry(made, is_new=made is not sample)
                payload = rec.pack(label_of(made, class_count, notes), key, made.encoded)
                records.append(_record(key, payload, entry))
                recoded += made is not sample
            except SampleFault as fault:
                notes.errors.append(source._error(index, fault))
        read = sum(len(sample.encoded) for sample in samples if isinstance(sample, Sample))
        return Piece(records, recoded, read, notes)

    def _entry(self, sample: Sample, is_new: bool) -> bytes:
        """Learning a table finds a cut JPEG. Any other image is decoded, to be as sure of it."""
        chunk = Chunk([in_memory(sample.encoded)], self.source._decoding)
        (entry,) = chunk.entries()
        if chunk.faults:
            raise chunk.faults[0]
        if chunk.by_pillow and not is_new:
            pillow.pixels(pillow.open_image(sample.encoded), "L")
        return entry


def _record(key: int, payload: bytes, entry: bytes) -> Record:
    try:
        return Record.of(key, payload, entry)
    except ValueError as error:
        raise SampleFault("read", str(error)) from None
