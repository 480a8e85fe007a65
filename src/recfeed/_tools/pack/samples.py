"""Reads samples for `pack` and `unpack`, with their stored labels, keys and issues."""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import randomness, user_code
from recfeed._core.errors import FormatError, SampleError, SampleFault, printable, warn
from recfeed._core.targets import Boxes, Mask
from recfeed._io.byte_range import in_memory
from recfeed._sources import rotation
from recfeed._sources.base import TARGET, Source, Subset
from recfeed._sources.chunk import Chunk, Decoding
from recfeed._sources.coco.source import COCO
from recfeed._sources.columns import Column
from recfeed._sources.issues import location_text
from recfeed._sources.joined import Joined
from recfeed._sources.other_fields import first_damage, other_fields, read_fields
from recfeed._sources.recordio import box_labels, fields
from recfeed._sources.recordio.image_list import ImageList
from recfeed._sources.recordio.meta import Meta, PackedFields
from recfeed._sources.recordio.source import RecordIO
from recfeed._tools.writer.record_writer import box_label, rounding_of, stored_label

ON_ERROR = ("raise", "skip")
_KEY_LIMIT = 10**18  # a .lst cannot hold a longer key
# Calls to a user's `read` take turns: they may share a file position or a global generator.
_USER_CODE = threading.Lock()


@dataclass
class Sample:
    """An encoded sample. `height` and `width` are the stored picture's, and set only for boxes."""

    index: int
    encoded: bytes
    target: Any
    # The label as its file stores it. The target has lost the extra columns and float64 precision.
    numbers: NDArray[Any] | None = None
    has_fractions: bool = True
    turn: int = 1  # the EXIF orientation that the source undoes; the boxes fit the result
    height: int = 0
    width: int = 0
    among: Column | None = None  # its set's images, which tell the scale of a dark 16-bit one
    fields: bytes = b""  # as they are stored
    target_file: bytes = b""  # of a mask or a second image

    @property
    def size(self) -> int:
        """About how many bytes it holds."""
        values = self.target.array if isinstance(self.target, Mask) else self.target
        return len(self.encoded) + len(self.fields) + int(getattr(values, "nbytes", 0))

    def chunk(self, decoding: Decoding) -> Chunk:
        chunk = Chunk.of([in_memory(self.encoded)], decoding)
        chunk._all_images = self.among
        return chunk

    @property
    def has_foreign_boxes(self) -> bool:
        """Whether its label is a detection label that another packer wrote."""
        is_stored = isinstance(self.target, Boxes) and self.numbers is not None
        return is_stored and not box_labels.is_packed(np.asarray(self.numbers))


@dataclass
class SampleLog:
    """The errors, warnings, label kinds and rounded labels met while reading some samples."""

    errors: list[SampleError] = field(default_factory=list)
    warnings: dict[str, str] = field(default_factory=dict)  # the first message of each kind
    kinds: set[str] = field(default_factory=set)  # of the targets
    rounded: int = 0
    first_rounded: tuple[int, str] | None = None  # the sample's index, and the change

    def merge(self, later: SampleLog, on_error: str) -> None:
        """Add the log of later samples, or raise its first error if `on_error` is "raise"."""
        if later.errors and on_error == "raise":
            error = later.errors[0]
            error.args = (f"{error} Nothing was written; on_error='skip' leaves such samples out.",)
            raise error
        self.errors += later.errors
        self.warnings = later.warnings | self.warnings
        self.kinds |= later.kinds
        self.rounded += later.rounded
        self.first_rounded = self.first_rounded or later.first_rounded


def read_samples(
    source: Source, indices: list[int], seed: int, packed: PackedFields | None
) -> tuple[list[Sample | SampleFault], SampleLog]:
    chunk = _fetch(source, indices, seed)
    names = [name for name in other_fields(source) if name in packed.kinds] if packed else []
    values = read_fields(source, names, indices)
    samples: list[Sample | SampleFault] = []
    for slot, index in enumerate(indices):
        try:
            if found := chunk.faults.get(slot) or first_damage(values[slot]):
                raise found
            sample = _sample(source, index, chunk, slot)
            samples.append(_with_fields(sample, values[slot], packed) if packed else sample)
        except SampleFault as fault:
            samples.append(fault)
    return samples, SampleLog(warnings=source._chunk_warnings(chunk, indices))


def _with_fields(sample: Sample, values: dict[str, Any], packed: PackedFields) -> Sample:
    """A field that the sample lacks stays missing."""
    values = {name: value for name, value in values.items() if type(value) is not SampleFault}
    if packed.stores_target and not packed.is_paired:
        values[packed.target], sample.target, sample.numbers = sample.target, -1, None
    sample.fields = fields.encoded(values)
    return sample


def _fetch(source: Source, indices: list[int], seed: int) -> Chunk:
    if not source._runs_user_code():
        return source._fetch(indices)
    seeds = [randomness.key(seed, randomness.Purpose.READ, index) for index in indices]
    with _USER_CODE, user_code.seeding_globals():
        return source._fetch(indices, seed_for=seeds.__getitem__)


def _sample(source: Source, index: int, chunk: Chunk, slot: int) -> Sample:
    sample = Sample(index, chunk.encoded(slot), chunk.values[TARGET][slot], among=chunk._all_images)
    sample.target_file = chunk.partner_files.get(slot, b"")
    if isinstance(sample.target, Mask):
        sample.turn = chunk.rotation(slot)
    if isinstance(sample.target, (Boxes, np.ndarray)):
        sample.numbers = _stored_numbers(source, index, chunk, slot)
    if isinstance(sample.target, Boxes):
        sample.has_fractions = has_fractions(_origin_of(source, index)[0])
        sample.height, sample.width, orientation = chunk.header(slot)
        sample.turn = chunk.rotation(slot)
        if sample.numbers is not None and orientation != 1:
            sample.numbers = _as_shown(sample, sample.numbers, orientation, chunk.decoding.exif)
    return sample


def _as_shown(
    sample: Sample, numbers: NDArray[Any], orientation: int, exif: bool | None
) -> NDArray[Any] | None:
    """Move a stored label to the picture that the source shows. None stands for the target."""
    if box_labels.is_packed(numbers):
        return numbers if numbers[5] == sample.turn else None
    width, height = numbers[2:4].tolist() if numbers[0] >= 4 else (0, 0)
    is_upright = rotation.told_by_size((height, width), orientation, sample.height, sample.width)
    if exif is None or is_upright in (None, exif):
        return numbers
    numbers = numbers.astype(np.float64)
    numbers[2:4] = height, width
    # Only a quarter turn shows in the size, and undoing one is another.
    turn = orientation if is_upright else {6: 8, 8: 6}.get(orientation, orientation)
    size = (1, 1) if sample.has_fractions else (int(width), int(height))
    rows = box_labels.rows_of(numbers)
    is_box = rows[:, 0] >= 0
    rows[is_box, 1:5] = rotation.to_stored(rows[is_box, 1:5], turn, *size)
    return numbers


def class_count_of(source: Source, packed: PackedFields | None) -> int | None:
    """How many classes a label may name, if that is known."""
    return None if source.classes is None or (packed and packed.is_paired) else len(source.classes)


def label_of(sample: Sample, class_count: int | None, log: SampleLog) -> float | NDArray[Any]:
    """Return the float or float32 vector to store. Raises `SampleFault` if data would be lost."""
    target, numbers = sample.target, sample.numbers
    try:
        if isinstance(target, Boxes):
            kind, classes = "boxes", np.asarray(target.labels).tolist()
            if numbers is None:
                numbers = box_label(target, sample.height, sample.width, sample.turn)
            label = stored_label(numbers)
        else:
            given = target if numbers is None else numbers
            label = stored_label(given)
            kind = _kind_of(target, label)
            classes = [int(label)] if kind == "class" else []
            if rounding := rounding_of(given):
                log.rounded += 1
                log.first_rounded = log.first_rounded or (sample.index, rounding)
    except ValueError as error:
        raise SampleFault("label", str(error)) from None
    for number in classes if class_count is not None else ():
        if not 0 <= number < class_count:
            raise SampleFault(
                "label",
                "it has no label, unlike other samples. Write the unlabelled ones apart"
                if (kind, number) == ("class", -1)
                else f"its class is {number}, but `classes` names {class_count}",
            )
    log.kinds.add(kind)
    return label


def _kind_of(target: Any, label: Any) -> str:
    if not isinstance(label, float):
        return "vector"
    return "class" if type(target) is int or np.asarray(target).dtype.kind != "f" else "float"


def _leaf_sources(source: Source) -> list[Source]:
    """Return the underlying sources, looking through subsets and joins."""
    if isinstance(source, Subset):
        return _leaf_sources(source._whole)
    if isinstance(source, Joined):
        return [inner for part in source._parts for inner in _leaf_sources(part)]
    return [source]


def _origin_of(source: Source, index: int) -> tuple[Source, int]:
    """Return the underlying source that holds a sample, and the sample's index there."""
    if isinstance(source, Subset):
        return _origin_of(source._whole, int(source._positions[index]))
    if isinstance(source, Joined):
        return _origin_of(*source._find(index))
    return source, index


def _stored_numbers(source: Source, index: int, chunk: Chunk, slot: int) -> NDArray[Any] | None:
    """Return the label as a `.rec` or a `.lst` stores it, before it became a target."""
    origin, inner = _origin_of(source, index)
    if origin._runs_user_code():
        return None
    if isinstance(origin, ImageList):
        return origin._labels.renumbered(np.atleast_1d(origin._label(inner)))
    label = chunk.probes[slot].label
    if isinstance(origin, RecordIO) and isinstance(label, bytes):
        return origin._labels.renumbered(np.frombuffer(label, "<f4"))
    return None


def has_fractions(source: Source) -> bool:
    """Whether the source stores boxes as fractions of the picture, and not as pixels."""
    return bool(getattr(getattr(source, "_labels", None), "normalized", True))


def keys_of(source: Source) -> NDArray[np.int64]:
    """Return the source's own keys if MXNet can use all of them, and otherwise the positions."""
    keys = _own_keys(source)
    ordered = np.sort(keys)
    is_usable = ordered[0] >= 0 and ordered[-1] < _KEY_LIMIT and np.diff(ordered).all()
    return keys if is_usable else np.arange(len(source), dtype=np.int64)


def _own_keys(source: Source) -> NDArray[np.int64]:
    """Return each sample's key in its source, or -1 if it has none."""
    if isinstance(source, Subset):
        return _own_keys(source._whole)[source._positions]
    if isinstance(source, Joined):
        return np.concatenate(list(map(_own_keys, source._parts)))
    keys: Any = ()
    # Without its bookkeeping a face set is read in the flat layout, which starts at key 0.
    if isinstance(source, RecordIO) and not source._is_faces:
        keys = source._index.numbers_at(np.arange(len(source._index)))
    elif isinstance(source, ImageList):
        keys = source._keys
    elif isinstance(source, COCO):
        keys = [k if type(k) is int and 0 <= k < _KEY_LIMIT else -1 for k in source.image_ids]
    # A subclass may have samples of its own.
    return np.asarray(keys if len(keys) == len(source) else np.full(len(source), -1), np.int64)


def reads_file(source: Source, path: str) -> bool:
    """Whether `path` is one of the `.rec` files that the samples are in."""
    files = [part._path or "" for part in _leaf_sources(source) if isinstance(part, RecordIO)]
    return os.path.exists(path) and any(
        os.path.exists(file) and os.path.samefile(file, path) for file in files
    )


def all_bad_error(path: str, log: SampleLog) -> FormatError:
    return FormatError(
        f"Nothing was written, since every sample for {printable(path)} is bad. "
        f"The last: {log.errors[-1]}"
    )


def meta_of(source: Source, log: SampleLog, packed: PackedFields | None) -> Meta:
    kinds = {"float"} if log.kinds == {"class", "float"} else log.kinds
    return Meta(
        source.classes,
        min(kinds) if len(kinds) == 1 else "auto",
        all(map(has_fractions, _leaf_sources(source))),
        packed,
    )


def warn_about(source: Source, log: SampleLog, path: str) -> None:
    for _, message in sorted(log.warnings.items()):
        warn(message)
    if log.first_rounded:
        index, change = log.first_rounded
        warn(
            f"RecordIO stores labels as float32, which rounded those of {log.rounded} samples, "
            f"such as {change} in {location_text(index, source._location(index))}."
        )
    if log.errors:
        warn(
            f"{path} leaves out {len(log.errors)} bad samples of {len(source)}. "
            f"The first: {log.errors[0]}"
        )
