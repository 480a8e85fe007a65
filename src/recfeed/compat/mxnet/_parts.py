"""Which records an iterator reads, with what labels, and in what order."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Sized
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import randomness
from recfeed._core.errors import ConfigError, FormatError, SampleFault, printable, warn
from recfeed._io import DiskFile
from recfeed._sources.chunk import Decoding
from recfeed._sources.recognise import COMPANION_SUFFIXES
from recfeed._sources.recordio import box_labels, catalogue, idx, lst, rec
from recfeed._sources.recordio.unlisted import SCANNED_BYTES
from recfeed.compat.mxnet._decoding import MODES
from recfeed.compat.mxnet._keywords import Shared
from recfeed.compat.mxnet._sources import Labeller, Records

Offsets = NDArray[np.int64]


@dataclass(frozen=True)
class Part:
    records: Records
    chunks: NDArray[np.int64] | None  # for each record, its byte range under shuffle_chunk_size

    @classmethod
    def chosen_by(cls, k: Shared, labeller: Labeller, kind: type[Records] = Records) -> Part:
        stream, chunks = _Stream(k.path_imgrec), None
        if k.path_imgidx:
            offsets = stream.by_count(k.path_imgidx, k.part_index, k.num_parts)
        else:
            step = -(-stream.size // (4 * k.num_parts)) * 4
            start = k.part_index * step
            offsets = stream.scan(start, start + step)
            if k.shuffle_chunk_size:
                count = -(-11 * stream.size // (10 * k.num_parts * k.shuffle_chunk_size << 20))
                chunks = (offsets - start) * count // step
        if not len(offsets):
            raise ConfigError(
                f"part_index={k.part_index} of num_parts={k.num_parts} holds no record of "
                f"{printable(k.path_imgrec)}. Use fewer parts."
            )
        channels = k.data_shape[0]
        # OpenCV turns an image upright unless it is asked for alpha.
        decoding = Decoding(MODES[channels], exif=channels != 4, drops_silently=True)
        return cls(kind(stream.files, offsets, decoding, labeller), chunks)


class _Stream:
    """Files read as one. Offsets count through them all."""

    def __init__(self, paths: str) -> None:
        self.name = printable(paths)
        self.files = [file for file in map(DiskFile, _expanded(paths)) if file.size]
        if not self.files:
            raise FormatError(f"{self.name} is empty: it holds no records. Pack the data again.")
        for file in self.files:
            catalogue.require_records(file)
            if file.size % 4:
                raise FormatError(
                    f"{printable(file.path)} has {file.size} bytes, not a multiple of 4, so "
                    "its last record is cut. The copy may be incomplete."
                )
        self.starts = np.cumsum([0, *(file.size for file in self.files)]).tolist()
        self.size: int = self.starts.pop()

    def scan(self, start: int, stop: int) -> Offsets:
        """The records that start in a range."""
        found = [np.empty(0, np.int64)]
        for file, base in zip(self.files, self.starts, strict=True):
            first, last = max(start - base, 0), min(stop - base, file.size)
            offsets = rec.scan(file, first, last)[0]
            # A range that opens inside a record looks like damage.
            is_inside = 0 < first < last and not rec.are_starts(file, [first])[0]
            found.append(offsets[int(is_inside) :] + base)
        return np.concatenate(found)

    def by_count(self, index_path: str, part: int, parts: int) -> Offsets:
        """An entry stands for all records up to the next, so an index selects no subset."""
        entries = np.unique(idx.read(index_path).offsets)
        rows = catalogue.spread(int(np.searchsorted(entries, self.size)))
        bounds = np.append(entries, self.size)
        ends = [self._end_of(int(entries[row])) for row in rows]
        if 2 * sum(end is not None for end in ends) <= len(rows):
            warn(
                f"{index_path} is stale: its {len(entries)} entries do not point at the records of "
                f"{self.name}. Those that a scan finds are used instead."
            )
            return _share(self.scan(0, self.size), part, parts)
        own = _share(entries, part, parts)
        has_gaps = any(
            end not in (None, bounds[row + 1]) for row, end in zip(rows, ends, strict=True)
        )
        if len(own) and (has_gaps or self.size < SCANNED_BYTES):
            stop = bounds[int(np.searchsorted(entries, own[-1])) + 1]
            return np.union1d(own, self.scan(int(own[0]), int(stop)))
        return own

    def _end_of(self, offset: int) -> int | None:
        """None if no record starts there."""
        number = int(np.searchsorted(self.starts, offset, "right")) - 1
        file, base = self.files[number], self.starts[number]
        if not rec.are_starts(file, [offset - base])[0]:
            return None
        return int(base + rec.scan(file, offset - base, offset - base + 1)[2])


def _share(offsets: Offsets, part: int, parts: int) -> Offsets:
    step = -(-len(offsets) // parts)
    return offsets[part * step : (part + 1) * step]


def _expanded(paths: str) -> Iterator[str]:
    for path in [paths] if os.path.exists(paths) else filter(None, paths.split(";")):
        if not os.path.isdir(path):
            yield path
            continue
        for name in sorted(os.listdir(path)):
            is_companion = name.startswith(".") or name.endswith((".lst", *COMPANION_SUFFIXES))
            if not is_companion and os.path.isfile(os.path.join(path, name)):
                yield os.path.join(path, name)


def labeller(k: Shared) -> Labeller:
    """For `ImageRecordIter`: a sample's target is its label and its header's id."""
    return _listed(k.path_imglist, k.label_width) if k.path_imglist else _stored(k.label_width)


def _stored(width: int) -> Labeller:
    def label_of(stored: Any, record_id: int) -> Any:
        if width == 1 and type(stored) is float:
            return stored, record_id
        labels = np.array([stored]) if type(stored) is float else np.frombuffer(stored, "<f4")
        if len(labels) != width:
            boxes = ". If it holds boxes, use ImageDetRecordIter" * box_labels.has_layout(labels)
            raise SampleFault(
                "label",
                f"its label has {len(labels)} values, but label_width={width}. If the label is "
                f"right, pass label_width={len(labels)}{boxes}",
            )
        return float(labels[0]) if width == 1 else labels, record_id

    return label_of


def _listed(path: str, width: int) -> Labeller:
    listing = lst.read(path)
    if (short := np.flatnonzero(np.diff(listing.label_bounds) < width)).size:
        raise ConfigError(
            f"label_width={width}, but {printable(path)} has fewer labels for index "
            f"{listing.keys[short[0]]}."
        )
    labels = listing.labels[listing.label_bounds[:-1, None] + np.arange(width)].astype(np.float32)
    rows = {key: row for row, key in enumerate(listing.keys.tolist())}

    def label_of(stored: Any, record_id: int) -> Any:
        if (row := rows.get(record_id)) is None:
            raise SampleFault("label", f"its id, {record_id}, is not in path_imglist={path!r}")
        return float(labels[row, 0]) if width == 1 else labels[row], record_id

    return label_of


class Span(NamedTuple):
    """One batch, as positions in the run of all passes."""

    start: int
    stop: int
    fresh: int  # how many of its samples belong to its epoch; any others top it up
    is_last: bool  # of its epoch


@dataclass
class Rounds:
    """An endless batch sampler, so that the loader reads ahead across the ends of epochs."""

    keywords: Shared
    count: int
    chunks: NDArray[np.int64] | None
    first_pass: int = 0
    bad: Sized = ()  # the records that the loader has found bad

    def set_epoch(self, first_pass: int) -> None:
        self.first_pass = first_pass

    def spans(self, first_pass: int) -> Iterator[Span]:
        size, start = self.keywords.batch_size, first_pass * self.count
        while True:
            left = self.count - start % self.count
            stop = start + (size if self.keywords.round_batch else min(size, left))
            yield Span(start, stop, min(size, left), left <= size)
            start = stop

    def __iter__(self) -> Iterator[list[int]]:
        indices = itertools.chain.from_iterable(map(self._pass, itertools.count(self.first_pass)))
        for span in self.spans(self.first_pass):
            if len(self.bad) == self.count:  # skipping them would never end
                raise self.all_bad()
            yield list(map(int, itertools.islice(indices, span.stop - span.start)))

    def all_bad(self) -> FormatError:
        return FormatError(
            f"All {self.count} records read from {printable(self.keywords.path_imgrec)} are bad. "
            "Pass on_error='raise' to see why."
        )

    def count_fresh(self, span: Span, delivered: list[int]) -> int:
        """How many of a batch's own samples are among those that were not skipped."""
        if span.fresh == span.stop - span.start:
            return len(delivered)
        number, first = divmod(span.start, self.count)
        return len(set(delivered).intersection(self._pass(number)[first:].tolist()))

    def _pass(self, number: int) -> NDArray[np.int64]:
        k = self.keywords

        def shuffled(seed: int, count: int, kind: int) -> NDArray[np.int64]:
            key = randomness.key(seed % 2**64, randomness.Purpose.ORDER, number, k.part_index, kind)
            return randomness.shuffled(key, count, 0, count)

        order = shuffled(k.seed, self.count, 0) if k.shuffle else np.arange(self.count)
        if self.chunks is not None:
            turns = shuffled(k.shuffle_chunk_seed, int(self.chunks[-1]) + 1, 1)
            order = order[np.argsort(turns[self.chunks[order]], kind="stable")]
        return order
