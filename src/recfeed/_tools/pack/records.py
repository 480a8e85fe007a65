"""Turns samples into records, resizing or converting their images where that is asked for."""

from __future__ import annotations

import copy
import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recfeed._core import _native, validate
from recfeed._core.errors import ConfigError, SampleFault
from recfeed._core.targets import Boxes
from recfeed._io.byte_range import in_memory
from recfeed._sources import pillow
from recfeed._sources.base import Source
from recfeed._sources.chunk import Chunk, Decoding
from recfeed._sources.recordio import rec
from recfeed._tools.pack import codec
from recfeed._tools.pack.samples import Sample, SampleLog, label_of, read_samples
from recfeed._tools.writer.sets import Record

if TYPE_CHECKING:
    from PIL.Image import Image

ENCODINGS = ("jpeg", "png")
DEFAULT_QUALITY = 95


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

    def __call__(self, job: PackJob) -> PackResult:
        source = self.source
        samples, log = read_samples(source, job.indices, self.seed)
        class_count = None if source.classes is None else len(source.classes)
        records, recoded = [], 0
        for index, key, sample in zip(job.indices, job.keys, samples, strict=True):
            try:
                if isinstance(sample, SampleFault):
                    raise sample
                made = self.recoder.apply(sample, source._decoding)
                entry = self._entry(made, is_new=made is not sample)
                payload = rec.pack(label_of(made, class_count, log), key, made.encoded)
                records.append(_record(key, payload, entry))
                recoded += made is not sample
            except SampleFault as fault:
                log.errors.append(source._error(index, fault))
        read = sum(len(sample.encoded) for sample in samples if isinstance(sample, Sample))
        return PackResult(records, recoded, read, log)

    def _entry(self, sample: Sample, is_new: bool) -> bytes:
        """Make the `.seek` entry. That finds a truncated JPEG; other formats are decoded."""
        chunk = Chunk.of([in_memory(sample.encoded)], self.source._decoding)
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


@dataclass(frozen=True)
class Recoder:
    """Shrinks an image or converts it to another format, and moves its boxes to match."""

    resize: int | None
    encoding: str | None
    quality: int

    @classmethod
    def checked(cls, resize: Any, encoding: Any, quality: Any) -> Recoder:
        if resize is not None:
            resize = validate.integer("resize", resize, 1, _native.MAX_SIDE)
        if encoding is not None:
            encoding = validate.choice("encoding", encoding, ENCODINGS)
        if quality is None:
            return cls(resize, encoding, DEFAULT_QUALITY)
        if encoding == "png" or (resize is None and encoding is None):
            raise ConfigError(
                "quality is for the JPEGs that resize or encoding make, and none would be made. "
                "Leave it out."
            )
        return cls(resize, encoding, validate.integer("quality", quality, 1, 100))

    def apply(self, sample: Sample, decoding: Decoding) -> Sample:
        """Return the re-encoded sample, or `sample` itself if it can stay as it is."""
        # MXNet ignores EXIF, and a label from another packer cannot be marked to say so.
        must_rotate = sample.turn != 1 and sample.has_foreign_boxes
        if self.resize is None and self.encoding is None and not must_rotate:
            return sample
        image = pillow.open_image(sample.encoded)
        stored = "jpeg" if image.format in ("JPEG", "MPO") else str(image.format).lower()
        encoding = self.encoding or ("jpeg" if stored == "jpeg" else "png")
        tag = pillow.orientation(image)
        has_boxes = isinstance(sample.target, Boxes)
        turn = sample.turn if has_boxes else tag if decoding.exif else 1
        is_small = min(image.size) <= (self.resize or min(image.size))
        if is_small and turn == 1 and self.encoding in (None, stored):
            return sample

        mode = _mode_of(image, decoding.mode, encoding)
        chunk = Chunk.of([in_memory(sample.encoded)], Decoding(mode, decoding.max_pixels, False))
        plan = chunk.plan(0)
        if turn != 1:
            plan.turn_upright(turn)
        before, short = (plan.height, plan.width), min(plan.height, plan.width)
        side = min(self.resize or short, short)
        plan.resize(side * plan.height // short, side * plan.width // short, "bilinear")
        # An EXIF orientation that the source ignores is kept, so that it can be applied later.
        kept = tag if turn == 1 and not has_boxes else 1
        if encoding == "png":
            encoded = codec.png(codec.picture(chunk.pixels(0, plan)), kept)
        else:
            encoded = codec.jpeg(codec.rendered_for_jpeg(chunk, plan), self.quality, kept)
        made = dataclasses.replace(sample, encoded=encoded, turn=1)
        if has_boxes:
            made.height, made.width = plan.height, plan.width
            _scale_boxes(made, *before)
        return made


def _mode_of(image: Image, wanted: str, encoding: str) -> str:
    """Keep the image's own channels, as far as the source's mode and the encoding allow."""
    if wanted != "L" and encoding == "png" and image.has_transparency_data:
        return "RGBA"
    is_grey = image.mode in ("1", "L", "LA", "F") or image.mode.startswith("I")
    return "L" if is_grey or wanted == "L" else "RGB"


def _scale_boxes(sample: Sample, height: int, width: int) -> None:
    """Scale the sample's boxes from a picture of `height` and `width` to the sample's size."""
    factors = np.array([sample.width / width, sample.height / height] * 2)
    if sample.numbers is None or not sample.has_foreign_boxes:
        sample.target = copy.copy(sample.target)
        sample.target.xyxy = np.asarray(sample.target.xyxy) * factors
        sample.numbers = None
        return
    sample.numbers = numbers = sample.numbers.astype(np.float64)
    header, step = int(numbers[0]), int(numbers[1])
    if header >= 4 and numbers[2:4].tolist() == [width, height]:
        numbers[2:4] = sample.width, sample.height
    if not sample.has_fractions:
        objects = numbers[header:].reshape(-1, step)
        objects[objects[:, 0] >= 0, 1:5] *= factors
