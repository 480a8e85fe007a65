"""Turns samples into records."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from recfeed._core.errors import SampleFault
from recfeed._sources.base import Source
from recfeed._sources.recordio import fields, rec
from recfeed._sources.recordio.meta import PackedFields
from recfeed._tools.check.samples import decode
from recfeed._tools.pack.pairs import with_target_file
from recfeed._tools.pack.recoder import Recoder
from recfeed._tools.pack.samples import Sample, SampleLog, class_count_of, label_of, read_samples
from recfeed._tools.writer.sets import Record


class PackJob(NamedTuple):
    indices: list[int]
    keys: list[int]


class PackResult(NamedTuple):
    records: list[Record]
    recoded: int
    bytes_read: int
    log: SampleLog

    @property
    def samples(self) -> int:
        return len(self.records) + len(self.log.errors)


@dataclass(frozen=True)
class RecordMaker:
    """Makes the records of one job. It is pure, so it may run anywhere and more than once."""

    source: Source
    recoder: Recoder
    seed: int
    packed: PackedFields | None

    def __call__(self, job: PackJob) -> PackResult:
        source = self.source
        samples, log = read_samples(source, job.indices, self.seed, self.packed)
        class_count = class_count_of(source, self.packed)
        records, recoded = [], 0
        for index, key, sample in zip(job.indices, job.keys, samples, strict=True):
            try:
                if isinstance(sample, SampleFault):
                    raise sample
                made = self.recoder.apply(sample, source._decoding)
                entry = self._entry(made, is_new=made is not sample)
                whole = with_target_file(made, self.packed, self.recoder, source._decoding)
                label = label_of(whole, class_count, log)
                records.append(_record(key, _payload(whole, label, key), entry))
                recoded += made is not sample
            except SampleFault as fault:
                log.errors.append(source._error(index, fault))
        read = sum(own.size for own in samples if isinstance(own, Sample))
        return PackResult(records, recoded, read, log)

    def _entry(self, sample: Sample, is_new: bool) -> bytes:
        """Make the `.seek` entry. That finds a truncated JPEG; other formats are decoded."""
        chunk = sample.chunk(self.source._decoding)
        (entry,) = chunk.entries()
        if chunk.faults:
            raise chunk.faults[0]
        if chunk.by_pillow and not (is_new and sample.encoded.startswith(b"\x89PNG")):
            decode(chunk, 0)
        return entry


def _payload(sample: Sample, label: Any, key: int) -> bytes:
    if not sample.fields:
        return rec.pack(label, key, sample.encoded)
    rest = [sample.fields, sample.target_file] if sample.target_file else [sample.fields]
    return rec.pack(label, key, sample.encoded + b"\0".join(rest), fields.second_id(sample.encoded))


def _record(key: int, payload: bytes, entry: bytes) -> Record:
    try:
        return Record.of(key, payload, entry)
    except ValueError as error:
        raise SampleFault("read", str(error)) from None
