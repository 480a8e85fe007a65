"""Takes samples from a source, with all that a record needs of them."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import randomness, user_code
from recfeed._core.errors import SampleError, SampleFault
from recfeed._core.targets import Boxes
from recfeed._sources import rotation
from recfeed._sources.base import Source
from recfeed._sources.chunk import Chunk
from recfeed._sources.fetching import fetch
from recfeed._sources.recordio import packed_boxes
from recfeed._tools.pack import origins
from recfeed._tools.writer.labels import box_label, rounding_of, stored_label

# A user's `read` may share a file position, or draw from a global generator.
_USER_CODE = threading.Lock()


@dataclass
class Sample:
    """`height` and `width` are those of the stored picture, and are known only for boxes."""

    index: int
    encoded: bytes
    target: Any
    # A label from a file is kept as it is: a target has lost its extra columns, and its float64.
    numbers: NDArray[Any] | None = None
    has_fractions: bool = True
    turn: int = 1  # the EXIF orientation that is undone before the boxes fit
    height: int = 0
    width: int = 0

    @property
    def has_foreign_boxes(self) -> bool:
        """Whether its label is a detection label that another packer wrote."""
        is_stored = isinstance(self.target, Boxes) and self.numbers is not None
        return is_stored and not packed_boxes.is_packed(np.asarray(self.numbers))


@dataclass
class Notes:
    """What was met among some samples. Those of all the samples are the sum of their parts'."""

    errors: list[SampleError] = field(default_factory=list)
    remarks: dict[str, str] = field(default_factory=dict)  # the first of each kind
    kinds: set[str] = field(default_factory=set)  # of the targets
    rounded: int = 0
    first_rounded: tuple[int, str] | None = None

    def add(self, later: Notes) -> None:
        self.errors += later.errors
        self.remarks = later.remarks | self.remarks
        self.kinds |= later.kinds
        self.rounded += later.rounded
        self.first_rounded = self.first_rounded or later.first_rounded


def take(source: Source, indices: list[int], seed: int) -> tuple[list[Sample | SampleFault], Notes]:
    chunk, targets = _fetch(source, indices, seed)
    samples: list[Sample | SampleFault] = []
    for slot, index in enumerate(indices):
        try:
            samples.append(chunk.faults.get(slot) or _sample(source, index, chunk, slot, targets))
        except SampleFault as fault:
            samples.append(fault)
    remarks = source._remarks(chunk, indices)
    remarks.pop("exif", None)  # the orientation stays in the image
    return samples, Notes(remarks=remarks)


def _fetch(source: Source, indices: list[int], seed: int) -> tuple[Chunk, Sequence[Any]]:
    if not source._runs_user_code():
        return source._fetch(indices)
    places, targets = [], []
    with _USER_CODE, user_code.seeding_globals():
        for index in indices:
            (place,), (target,) = source._locate(
                [index], randomness.key(seed, randomness.Purpose.READ, index)
            )
            places.append(place)
            targets.append(target)
    return fetch(places, targets, source._decoding)


def _sample(source: Source, index: int, chunk: Chunk, slot: int, targets: Sequence[Any]) -> Sample:
    sample = Sample(index, chunk.encoded(slot), targets[slot])
    if isinstance(sample.target, (Boxes, np.ndarray)):
        sample.numbers = origins.stored_numbers(source, index, chunk, slot)
    if isinstance(sample.target, Boxes):
        sample.has_fractions = origins.has_fractions(origins.origin_of(source, index)[0])
        sample.height, sample.width, orientation = chunk.header(slot)
        sample.turn = chunk.turns.get(slot, 1)
        if sample.numbers is not None and sample.has_foreign_boxes:
            # What counts is the picture that the numbers describe, whichever one is shown.
            width, height = sample.numbers[2:4].tolist() if sample.numbers[0] >= 4 else (0, 0)
            told = rotation.told_by_size((height, width), orientation, sample.height, sample.width)
            sample.turn = orientation if (chunk.exif if told is None else told) else 1
    return sample


def label_of(sample: Sample, class_count: int | None, notes: Notes) -> Any:
    """The float or float32 vector to store. Raises `SampleFault` if anything would be lost."""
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
                notes.rounded += 1
                notes.first_rounded = notes.first_rounded or (sample.index, rounding)
    except ValueError as error:
        raise SampleFault("label", str(error)) from None
    for number in classes if class_count is not None else ():
        if not 0 <= number < class_count:
            raise SampleFault("label", f"its class is {number}, but `classes` names {class_count}")
    notes.kinds.add(kind)
    return label


def _kind_of(target: Any, label: Any) -> str:
    if not isinstance(label, float):
        return "vector"
    return "class" if type(target) is int or np.asarray(target).dtype.kind != "f" else "float"
