"""A few samples, read together for Python: for the tools, and for rows that the engine leaves."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native, outside_faults, validate
from recfeed._core._native import IssueKind, Rule, SeekEntry, Status
from recfeed._core.errors import ConfigError, FormatError, SampleFault, printable
from recfeed._core.instances import UndrawnObjects, split_objects, without_moved_columns
from recfeed._core.plan import Plan, empty_plan, new_image
from recfeed._core.status import fault_of, require_ok
from recfeed._core.threads import result_of
from recfeed._io.byte_range import ByteRange
from recfeed._sources import pillow, pillow_limit, unscaled_pixels
from recfeed._sources.columns import SPATIAL_KINDS, CoreIssue, Listed, Located, Schema, as_list
from recfeed._sources.issues import Issue, first_of
from recfeed._sources.jpeg_segments import can_draft
from recfeed._sources.recordio.catalogue import spread
from recfeed._sources.rotation import fits_only_stored, marked
from recfeed._sources.tiff_stack import TiffStack, is_tiff
from recfeed._sources.unscaled_pixels import StoredFormat

if TYPE_CHECKING:
    from PIL.Image import Image

WHOLE = 2**32  # as a limit on the bytes read of each image
HEAD_BYTES = 4096  # enough for the labels and the size of most samples
CHANNELS = {"RGB": 3, "L": 1, "RGBA": 4, "stored": 0}  # 0 stands for as many as the file has
DEFAULT_MAX_PIXELS = pillow_limit.DEFAULT_MAX_PIXELS
_SCALE_SAMPLES = 16  # the images that tell whether a set is on the full scale of 16 bits
UNKNOWN: Any = object()  # in place of a value that its sample's fault has kept from being read

_ChunkType = TypeVar("_ChunkType", bound="Chunk")


@dataclasses.dataclass(frozen=True)
class Decoding:
    mode: str = "RGB"
    max_pixels: int = DEFAULT_MAX_PIXELS
    exif: bool | None = None  # None: upright, unless an annotation describes the stored picture
    value_range: tuple[float, float] | None = None
    background: tuple[int, ...] | None = None
    draft: bool = False
    drops_silently: bool = False  # what the mode cannot hold, as MXNet's decoder does
    # By the length of the set, since a joined source shares this with its first part.
    full_scale_sets: dict[int, bool] = dataclasses.field(
        default_factory=dict, compare=False, repr=False
    )

    @classmethod
    def of(
        cls, mode: str, max_pixels: Any, exif: Any, value_range: Any, background: Any, draft: Any
    ) -> Decoding:
        """Check the options of a source."""
        if isinstance(exif, str):
            validate.choice("exif", exif, ["auto"])
        if isinstance(max_pixels, float) and max_pixels.is_integer():
            max_pixels = int(max_pixels)
        if value_range is not None:
            value_range = validate.interval("value_range", value_range)
            if not 0 < value_range[1] - value_range[0] < math.inf:
                raise ConfigError(f"value_range={value_range} must have two different bounds.")
        if background is not None:
            levels = validate.items("background", background, (1, 3))
            background = tuple(validate.integer("background", level, 0, 255) for level in levels)
            background *= 3 // len(background)
            if mode == "RGBA":
                raise ConfigError(
                    'background replaces the transparency that mode="RGBA" keeps. Give one of them.'
                )
        if mode == "stored" and (value_range or background or draft):
            option = "value_range" if value_range else "background" if background else "draft"
            raise ConfigError(
                f'{option} changes the values that mode="stored" keeps. Give one of them.'
            )
        return cls(
            validate.choice("mode", mode, CHANNELS),
            validate.integer("max_pixels", max_pixels, 1),
            None if exif == "auto" else validate.flag("exif", exif),
            value_range,
            background,
            validate.flag("draft", draft),
        )

    @property
    def is_stored(self) -> bool:
        return self.mode == "stored"

    @property
    def rules(self) -> tuple[Rule, Rule]:
        """Whether the core decodes an image with transparency, and one with 16 bits."""
        if self.drops_silently or self.is_stored:
            return Rule.allowed, Rule.allowed
        alpha = Rule.allowed if self.mode == "RGBA" else Rule.if_harmless
        return (
            Rule.by_pillow if self.background else alpha,
            Rule.by_pillow if self.value_range else Rule.if_harmless,
        )

    def require_size(self, height: int, width: int) -> None:
        pillow_limit.require_size(height, width, self.max_pixels)


class Probe(NamedTuple):
    """What the core found on reading a sample. The size is 0 unless the core can decode it."""

    status: Status | None  # of a failed read
    height: int
    width: int
    orientation: int
    format: str  # "JPEG" or "PNG" if the core can decode it, and otherwise empty
    label: float | bytes | None  # a record's number, or the bytes of its float32 vector


class Drawing(NamedTuple):
    """A picture to be drawn from a sample of the chunk."""

    slot: int
    index: int  # type: ignore[assignment]  # under which its seek table is cached
    view: int
    row: int
    plan: Plan


class Chunk:
    """The samples at `indices`, each known by its slot in that list.

    A sample that fails gets an entry in `faults`, and does not disturb the others.

    Args:
        limit: on the bytes read of each image.
        held: what has been read ahead for these samples.

    Attributes:
        values: for each field of the schema, a value for each slot.
        issues: by slot, what is wrong with its annotation or was repaired in it.
        warnings: by topic, the first slot and issue that the user should be warned of.
        by_pillow: the slots that Pillow has decoded, or would have to.
        partner_files: by slot, the file that its second image was decoded from.
        scanned: the slots whose seek tables had to be built.
    """

    def __init__(
        self,
        schema: Schema,
        indices: list[int],
        decoding: Decoding,
        limit: int = WHOLE,
        held: Located | None = None,
    ) -> None:
        self.read_counts: Counter[str] = Counter()
        located = held or schema.locate(indices)
        if not held and schema.is_remote:
            from recfeed._sources.download import download

            try:
                located = result_of(download(located, limit, self.read_counts))
            except FormatError as error:  # of the store, or of a whole file
                outside_faults.marked(error)
                raise
        self._native = _native.Chunk(schema.native(), indices, located, limit)
        self.read_counts["slow_reads"] += self._native.slow_reads
        self.decoding = decoding
        self._limit = limit
        self._all_images, self._schema = schema.image, schema
        self._opened: dict[int, Any] = {}
        self._last: tuple[int, NDArray[np.uint8]] | None = None
        self.faults: dict[int, SampleFault] = {}
        self.issues: dict[int, list[Issue]] = {}
        self.warnings: dict[str, tuple[int, Issue]] = {}
        self.by_pillow: set[int] = set()
        self.scanned: set[int] = set()
        self.partner_files: dict[int, bytes] = {}
        for slot, problem in self._native.problems():
            assert schema.image is not None
            self._require_same_file(0, slot, *problem)
            column, row = schema.image.find(indices[slot])
            self.faults[slot] = column.fault(row, *problem)
        self.values = self._read_values(schema, indices) if schema.fields else {}

    @classmethod
    def of(
        cls: type[_ChunkType], ranges: Sequence[ByteRange], decoding: Decoding, limit: int = WHOLE
    ) -> _ChunkType:
        """Bare images, wherever they are."""
        images = Listed(len(ranges), lambda _: ranges)
        images.is_remote = any(type(own.data) is not bytes for own in ranges)
        schema = Schema(images, {}, decoding.exif, decoding.rules)
        chunk = cls(schema, list(range(len(ranges))), decoding, limit)
        chunk._all_images = None  # no sample may depend on which others are read with it
        return chunk

    @cached_property
    def probes(self) -> list[Probe]:
        return list(map(Probe._make, self._native.probes()))

    def encoded(self, slot: int) -> bytes:
        return self._native.encoded(slot)

    def record_ids(self) -> list[int]:
        return self._native.record_ids()

    def fingerprints(self) -> NDArray[np.uint32]:
        """A row for each image: its length in bytes, and a checksum of each of its halves."""
        return np.frombuffer(self._native.fingerprints(), np.uint32).reshape(-1, 3)

    def slots_with(self, state: SeekEntry) -> list[int]:
        return self._native.slots_with(state)

    def header(self, slot: int) -> tuple[int, int, int]:
        """The height and width of the picture as it is stored, and its EXIF orientation."""
        _, height, width, orientation, *_ = self.probes[slot]
        if height:
            return height, width, orientation
        if self._limit < WHOLE:
            raise SampleFault("read", "its header may go on past the bytes that were read")
        image = self._opened.get(slot) or self._open(slot)
        if isinstance(image, TiffStack):
            header = *image.upright_size, 1
        else:
            header = *pillow.size(image), pillow.orientation(image)
        if slot not in self._opened:
            if not 0 < min(header[:2]) <= max(header[:2]) < 2**31:
                raise SampleFault("decode", "its header claims {} x {} pixels".format(*header))
            self._opened[slot] = image
            self._native.set_header(slot, *header)
        return header

    def rotation(self, slot: int) -> int:
        """The EXIF orientation that is undone to show the image, or 1."""
        self.header(slot)
        return self._native.rotation(slot)

    def marked(self, slot: int) -> bytes:
        """The encoded image, with a mark that says which picture its boxes or its mask lie on."""
        return marked(self.encoded(slot), self.header(slot)[2], self.rotation(slot))

    def undrawn(self, slot: int, name: str) -> UndrawnObjects | None:
        """That field's objects as the steps take them, if they are more than boxes."""
        column = self._schema.fields.get(name)
        if column is None or not (layout := column.layout).names:
            return None
        tracked, values = self._native.objects(slot, list(self._schema.fields).index(name))
        return UndrawnObjects(
            without_moved_columns(*split_objects(values, layout)), tracked, layout
        )

    def settle_rotation(self, slot: int, target: Any, is_upright: bool | None) -> None:
        """Show the picture that a user's target lies on. `is_upright` is that of a mark, if any."""
        if is_upright is not None:
            self._native.set_upright(slot, is_upright)
        elif self.decoding.exif is None and type(target) not in (int, float, str):
            with contextlib.suppress(SampleFault):  # which `plan` raises
                height, width, orientation = self.header(slot)
                if fits_only_stored(target, orientation, height, width):
                    self._native.set_upright(slot, False)

    def stored_format(self, slot: int) -> StoredFormat:
        """The bands and the dtype that `mode="stored"` gives, from the image's header."""
        bands, sample_type = self._native.stored_format(slot)
        if bands:
            return StoredFormat(bands, np.dtype(sample_type.name))
        image = self.decoding.is_stored and self._opened.get(slot)
        return unscaled_pixels.format_of(image or self._open_as(slot, True))

    def plan(self, slot: int) -> Plan:
        """A plan that gives the image as the source shows it. Nothing is decoded yet."""
        height, width, orientation = self.header(slot)
        self.decoding.require_size(height, width)
        channels = CHANNELS[self.decoding.mode]
        if self.decoding.is_stored:
            stored = self.stored_format(slot)
            stored.require_size(height, width, self.decoding.max_pixels)
            channels = stored.bands
        plan = empty_plan((height, width, channels), self.decoding.is_stored)
        if self.decoding.draft and (
            self.probes[slot].format == "JPEG" or can_draft(self.encoded(slot))
        ):
            plan.allow_draft()
        if orientation != 1:
            plan.turn_upright(self._native.rotation(slot))
        return plan

    def draw(
        self,
        output: _native.Output,
        drawings: list[Drawing],
        tables: _native.SeekTableCache | None = None,
    ) -> None:
        """Draw natively where the core can decode, and otherwise from Pillow's pixels."""
        failures, scanned = self._native.draw(output, tables, drawings)
        self.scanned.update(scanned)
        for at, status in failures:
            slot, _, view, row, plan = drawings[at]
            try:
                if status in (Status.unsupported, Status.irregular) and plan.is_stored:
                    size = self.header(slot)[:2]
                    region = plan.needed(*size)
                    values = self._stored_values(slot, region)
                    status = output.draw_values(view, row, values, plan, size, region[:2])
                elif status in (Status.unsupported, Status.irregular):
                    reduction = plan.reduction
                    pixels = self._draft(slot, reduction) if reduction > 1 else self._decoded(slot)
                    status = output.draw_pixels(view, row, pixels, plan)
                require_ok(status)
            except SampleFault as fault:
                self.faults[slot] = fault

    def pixels(
        self, slot: int, plan: Plan, tables: _native.SeekTableCache | None = None, index: int = 0
    ) -> NDArray[Any]:
        """One sample as height x width x channels, of levels or of float32. Raises its fault."""
        image, output = new_image(plan)
        self.draw(output, [Drawing(slot, index, 0, 0, plan)], tables)
        if slot in self.faults:
            raise self.faults[slot]
        return image

    def whole(self, slot: int) -> NDArray[Any]:
        """The picture as the source shows it. Stored values have their own dtype."""
        plan = self.plan(slot)
        # Asked first, since decoding lets go of the opened file.
        dtype = self.stored_format(slot).dtype if plan.is_stored else np.dtype(np.uint8)
        return self.pixels(slot, plan).astype(dtype, copy=False)

    def verify(self, slot: int) -> str:
        """Decode with Pillow only to find damage, and return the name of the format."""
        self.plan(slot)
        image = self._opened.pop(slot, None) or self._open(slot)
        if isinstance(image, TiffStack):
            image.read((0, 0, *image.size))
        else:
            pillow.verify(image)
        return str(image.format)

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
        for slot, (status, entry) in zip(slots, self._native.build_entries(slots), strict=True):
            if status in (Status.unsupported, Status.irregular):
                self.by_pillow.add(slot)
                if status is Status.unsupported and self.probes[slot].height:
                    self.tableless.add(slot)
            elif status is not None:
                self.faults[slot] = fault_of(status)
                continue
            entries[slot] = entry or b""
        return entries

    @cached_property
    def tableless(self) -> set[int]:
        """Those of `by_pillow`, after `entries`, that the core decodes without a table."""
        return set()

    def _decoded(self, slot: int) -> NDArray[np.uint8]:
        self.by_pillow.add(slot)
        # The views of a sample come in a row. Keeping one image bounds the memory of a chunk.
        if self._last and self._last[0] == slot:
            return self._last[1]
        self._last = None
        image, own = self._opened.pop(slot, None) or self._open(slot), self.decoding
        size = pillow.size(image)
        conversion = pillow.Conversion(own.value_range, own.background, self._is_on_full_scale)
        array = pillow.pixels(image, own.mode, None if own.drops_silently else conversion)
        if array.shape[:2] != size:
            raise SampleFault("decode", "the image does not have the size that its header gives")
        self._last = slot, array
        return array

    def _draft(self, slot: int, reduction: int) -> NDArray[np.uint8]:
        self.by_pillow.add(slot)
        image = self._open(slot)
        image.draft(None, (image.width // reduction, image.height // reduction))
        return pillow.pixels(image, self.decoding.mode)

    def _stored_values(self, slot: int, region: tuple[int, int, int, int]) -> NDArray[Any]:
        self.by_pillow.add(slot)
        return unscaled_pixels.read(self._opened.pop(slot, None) or self._open(slot), region)

    def _open(self, slot: int) -> Any:
        """A Pillow image, or for stored values perhaps a `TiffStack`."""
        return self._open_as(slot, self.decoding.is_stored)

    def _open_as(self, slot: int, is_stored: bool) -> Image | TiffStack:
        # A scene may have hundreds of megabytes, so it is not copied.
        if is_stored and is_tiff(view := self._native.encoded_view(slot).data):
            return TiffStack(view)
        return pillow.open_image(self.encoded(slot), self.decoding.max_pixels)

    def _is_on_full_scale(self) -> bool:
        """Whether at least half of the set's 16-bit images use their highest bits.

        A dark one among those is a dark picture, and not one from a sensor with fewer bits.
        """
        images, known = self._all_images, self.decoding.full_scale_sets
        if images is None:
            return False
        if len(images) not in known:
            votes: Counter[bool | None] = Counter()
            for row in spread(len(images), _SCALE_SAMPLES):
                other = Chunk(Schema(images, {}, False), [row], self.decoding)
                with contextlib.suppress(SampleFault):
                    other.plan(0)
                    votes[pillow.fills_16_bits(other._open(0))] += 1
            known[len(images)] = votes[True] >= max(votes[False], 1)
        return known[len(images)]

    def _read_values(self, schema: Schema, indices: list[int]) -> dict[str, list[Any]]:
        columns = list(schema.fields.values())
        if any(column.kind in SPATIAL_KINDS for column in columns):
            for slot in self._native.slots_without_header():
                try:
                    self.header(slot)
                except SampleFault as fault:
                    self.faults[slot] = fault
        values = [[UNKNOWN] * len(indices) for _ in columns]
        for field, column in enumerate(columns):
            slots, stored = self._native.values(field)
            for slot, value in zip(slots, as_list(column.decode(stored)), strict=True):
                if type(value) is SampleFault:
                    self.faults.setdefault(slot, value)
                else:
                    values[field][slot] = value
        for slot, field, found in self._core_issues():
            if found.kind is IssueKind.encoded:
                column, row = columns[field].find(indices[slot])
                try:
                    values[field][slot] = self._opened_value(slot, field, column, row, found.data)
                except SampleFault as fault:
                    self.faults.setdefault(slot, fault)
        for slot, field, found in self._core_issues():
            column, row = columns[field].find(indices[slot])
            if found.kind is IssueKind.unreadable:
                status, *figures = map(int, found.figures[:3])
                self._require_same_file(field + 1, slot, Status(status), *figures)
                self.faults.setdefault(slot, column.fault(row, Status(status), *figures))
            elif found.kind is not IssueKind.encoded:
                self._note(slot, found, column.describe(row, found))
        for slot, issues in self.issues.items():
            if bad := [issue for issue in issues if issue.kind == "bad"]:
                stage, reason = "label", first_of(bad)
                if own := self.faults.get(slot):
                    own.__traceback__ = None  # which holds this frame, and so the batch
                    stage, reason = own.stage, f"{own.reason.rstrip('.')}. Also, {reason}"
                self.faults[slot] = SampleFault(stage, reason)
        return dict(zip(schema.fields, values, strict=True))

    def _opened_value(self, slot: int, field: int, column: Any, row: int, encoded: bytes) -> Any:
        """A mask or a partner, as it lies on its image. `UNKNOWN` if the core has an issue."""
        if column.kind == "partner":
            self.partner_files[slot] = encoded
            return column.opened(row, encoded, self.plan(slot))
        mask, orientation = column.opened(row, encoded)
        values, fill = mask._as_bytes()
        fitted = self._native.fit_mask(slot, field, values, fill, orientation)
        return column.decode(fitted, mask)[0] if fitted else UNKNOWN

    def _require_same_file(self, column: int, slot: int, status: Status, *figures: int) -> None:
        """A file of many samples that has changed is no fault of any one of them."""
        if status is Status.replaced:
            path = printable(os.fsdecode(self._native.path(column, slot))) or "A file"
            reason = "it was replaced or changed after it was opened"
            if figures[0]:
                reason = fault_of(Status.os_error, figures[0]).reason
            raise outside_faults.marked(FormatError(f"{path}: {reason}. Open the source again."))

    def _core_issues(self) -> list[tuple[int, int, CoreIssue]]:
        return [(own[0], own[1], CoreIssue(*own[2:])) for own in self._native.issues()]

    def _note(self, slot: int, found: CoreIssue, described: SampleFault | Sequence[Issue]) -> None:
        if isinstance(described, SampleFault):
            self.faults.setdefault(slot, described)
            return
        self.issues.setdefault(slot, []).extend(described)
        if described[0].kind != "bad" and not found.is_known:
            is_repair = found.kind in (IssueKind.clipped, IssueKind.dropped)
            self.warnings.setdefault(
                "repair" if is_repair else found.kind.name, (slot, described[0])
            )
