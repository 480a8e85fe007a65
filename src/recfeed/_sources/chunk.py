"""A few samples that are read together and rendered together, each in one native call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native, kernels
from recfeed._core._native import SeekEntry, Status
from recfeed._core.errors import SampleFault
from recfeed._core.plan import Plan
from recfeed._core.ragged_boxes import RaggedBoxes
from recfeed._io.byte_range import ByteRange
from recfeed._sources import pillow
from recfeed._sources.readahead import WHOLE as WHOLE
from recfeed._sources.readahead import off_the_network

if TYPE_CHECKING:
    from PIL.Image import Image

    from recfeed._sources.issues import Issue

# A sample's slot in the chunk; the table learnt for it earlier, if any; the plan's numbers; and the
# array of images and the row in it to fill.
Order: TypeAlias = tuple[int, bytes | None, Sequence[float], NDArray[Any], int]

HEAD_BYTES = 4096  # enough for the labels and the size of most samples
CHANNELS = {"RGB": 3, "L": 1, "RGBA": 4}
# Where Pillow too refuses by default.
DEFAULT_MAX_PIXELS = 178_956_970


@dataclass(frozen=True)
class Decoding:
    mode: str = "RGB"
    max_pixels: int = DEFAULT_MAX_PIXELS
    exif: bool | None = None  # None: ignore the orientation, but say so


class Chunk:
    """The samples at `places`, each known by its slot in that list.

    A sample that fails gets an entry in `faults`, and does not disturb the others.
    """

    def __init__(self, places: list[ByteRange], decoding: Decoding, limit: int = WHOLE) -> None:
        places, self.read_counts = off_the_network(places, limit)
        self._native = _native.Chunk(places, limit)
        self.read_counts["slow_reads"] += self._native.slow_reads()
        self._decoding = decoding
        self._limit = limit
        self._channels = CHANNELS[decoding.mode]
        self._opened: dict[int, Image] = {}
        self._last: tuple[int, NDArray[np.uint8]] | None = None
        self._probes: list[Any] | None = None
        self.faults = {
            slot: kernels.fault_of(*problem) for slot, problem in self._native.troubled()
        }
        self.learnt: dict[int, bytes] = {}
        self.by_pillow: set[int] = set()
        self.progressive: set[int] = set()  # those of `entries` that are native, but have no table
        self.rotation_ignored: list[int] = []
        self.turns: dict[int, int] = {}  # the EXIF orientations that annotations have had undone
        self.issues: dict[int, list[Issue]] = {}
        self.remarks: dict[str, tuple[int, Issue]] = {}  # the first finding of each topic

    @property
    def probes(self) -> list[Any]:
        """Each sample's problem, height, width, orientation and label. Few chunks need them."""
        if self._probes is None:
            self._probes = self._native.probes()
        return self._probes

    @property
    def is_remarkable(self) -> bool:
        return bool(self.remarks or self.rotation_ignored) or self._native.has_unusable_entries()

    @property
    def exif(self) -> bool | None:
        return self._decoding.exif

    def note(self, slot: int, issue: Issue, topic: str | None = None) -> None:
        """The user is warned once of each `topic`."""
        self.issues.setdefault(slot, []).append(issue)
        if topic:
            self.remarks.setdefault(topic, (slot, issue))

    def classes(self, count: int, leading: bool) -> list[int] | None:
        """The records' labels, if each is a class below `count`, or with `leading` starts so."""
        return self._native.classes(count, leading)

    def boxes(self, class_count: int) -> tuple[RaggedBoxes, list[int]]:
        """The records' detection labels, and the slots whose labels need more care."""
        xyxy, labels, difficult, crowd, ends, left = self._native.boxes(class_count)
        return RaggedBoxes(
            np.frombuffer(xyxy, np.float32).reshape(-1, 4),
            np.frombuffer(labels, np.int64),
            np.frombuffer(difficult, np.bool_),
            np.frombuffer(crowd, np.bool_),
            ends,
        ), left

    def plain_sizes(self) -> NDArray[np.int64]:
        """Each image's height and width, if the core decodes it and it has no EXIF rotation."""
        return np.frombuffer(self._native.plain_sizes(), np.int64).reshape(-1, 2)

    def encoded(self, slot: int) -> bytes:
        return self._native.encoded(slot)

    def fingerprints(self) -> NDArray[np.uint32]:
        """A row for each image: its length in bytes, and a checksum of each of its halves."""
        return np.frombuffer(self._native.fingerprints(), np.uint32).reshape(-1, 3)

    def slots_with(self, state: SeekEntry) -> list[int]:
        return self._native.slots_with(state)

    def header(self, slot: int) -> tuple[int, int, int]:
        """The height and width of the picture as it is stored, and its EXIF orientation."""
        _, height, width, orientation, _ = self.probes[slot]
        if height:
            return height, width, orientation
        if self._limit < WHOLE:
            raise SampleFault("read", "its header may go on past the bytes that were read")
        if slot not in self._opened:
            self._opened[slot] = pillow.open_image(self.encoded(slot))
        image = self._opened[slot]
        return image.height, image.width, pillow.orientation(image)

    def plan(self, slot: int) -> Plan:
        """A plan that gives the image as the source shows it. Nothing is decoded yet."""
        _, height, width, orientation, _ = (self._probes or self.probes)[slot]
        if not height:
            height, width, orientation = self.header(slot)
        if not 0 < height * width <= self._decoding.max_pixels:
            raise SampleFault(
                "decode",
                f"its header claims {height} x {width} pixels, and the limit is "
                f"max_pixels={self._decoding.max_pixels}. If the image is sound, raise that option",
            )
        plan = Plan(height, width, self._channels)
        if orientation != 1:
            if self._decoding.exif or slot in self.turns:
                plan.turn_upright(orientation)
            elif self._decoding.exif is None:
                self.rotation_ignored.append(slot)
        return plan

    def follow(
        self,
        recipe: Any,
        key: int,
        task: Any,
        first_row: int,
        boxes: RaggedBoxes | None,
        place_for: Callable[[int, int, int, int], tuple[Any, bool]],
        interleaved: bool,
        renderer: Any = None,
    ) -> tuple[list[int], RaggedBoxes | None]:
        """Plan and render in one native call, for the rows of a batch from `first_row` on.

        `place_for(row, height, width, channels)` gives an array of images, and whether that has a
        row for every sample of the shape. Returns the slots that are left to `plan` and `render`
        (those with an EXIF rotation, with any fault, or for Pillow), and the others' boxes.
        """
        left, learnt, moved = self._native.follow(
            renderer or kernels.renderer(),
            recipe,
            key,
            task.epochs,
            task.positions,
            task.tables,
            first_row,
            self._channels,
            min(self._decoding.max_pixels, 2**53),
            place_for,
            interleaved,
            (boxes.xyxy, boxes.ends) if boxes else (),
        )
        self.learnt.update(learnt)
        return left, boxes.moved(*moved) if boxes and moved else None

    def render(self, orders: list[Order], interleaved: bool, renderer: Any = None) -> None:
        renderer = renderer or kernels.renderer()
        outcomes = self._native.render(renderer, orders, interleaved)
        for order, (status, table) in zip(orders, outcomes, strict=True):
            if status is None:
                if table:
                    self.learnt[order[0]] = table
                continue
            slot, _, numbers, images, row = order
            try:
                if status in (Status.foreign, Status.irregular):
                    status = renderer.render_pixels(
                        self._decoded(slot), numbers, images, row, interleaved
                    )
                if status is not Status.ok:
                    raise kernels.fault_of(status)
            except SampleFault as fault:
                self.faults[slot] = fault

    def pixels(self, slot: int, plan: Plan, table: bytes | None = None) -> NDArray[np.uint8]:
        """One sample as height x width x channels. Raises its fault."""
        images = np.empty((1, plan.height, plan.width, plan.channels), np.uint8)
        self.render([(slot, table, plan.numbers, images, 0)], interleaved=True)
        if slot in self.faults:
            raise self.faults[slot]
        image: NDArray[np.uint8] = images[0]
        return image

    def entries(self) -> list[bytes]:
        """Each sample's entry for a .seek file. One that fails has an empty entry."""
        entries = [b""] * len(self.probes)
        slots = []
        for slot in range(len(entries)):
            try:
                if slot not in self.faults:
                    self.plan(slot)
                    slots.append(slot)
            except SampleFault as fault:
                self.faults[slot] = fault
        outcomes = self._native.learn(kernels.renderer(), slots)
        for slot, (status, entry) in zip(slots, outcomes, strict=True):
            if status in (Status.foreign, Status.irregular):
                self.by_pillow.add(slot)
                if status is Status.foreign and self.probes[slot][1]:
                    self.progressive.add(slot)
            elif status is not None:
                self.faults[slot] = kernels.fault_of(status)
                continue
            entries[slot] = entry or b""
        return entries

    def _decoded(self, slot: int) -> NDArray[np.uint8]:
        self.by_pillow.add(slot)
        # The views of a sample come in a row. Keeping one image bounds the memory of a chunk.
        if self._last and self._last[0] == slot:
            return self._last[1]
        self._last = None
        image = self._opened.pop(slot, None) or pillow.open_image(self.encoded(slot))
        size = image.size
        array = pillow.pixels(image, self._decoding.mode)
        if array.shape[1::-1] != size:
            raise SampleFault("decode", "the image does not have the size that its header gives")
        self._last = slot, array
        return array
