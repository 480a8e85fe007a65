"""Encodes an image anew where it is to be resized or converted, or would not look the same."""

from __future__ import annotations

import copy
import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from recfeed._core import _native, validate
from recfeed._core.errors import ConfigError, SampleFault
from recfeed._core.plan import Plan
from recfeed._core.targets import Boxes, Mask
from recfeed._sources import pillow
from recfeed._sources.chunk import Chunk, Decoding
from recfeed._tools.pack import codec
from recfeed._tools.pack.samples import Sample

if TYPE_CHECKING:
    from PIL.Image import Image

ENCODINGS = ("jpeg", "png")
DEFAULT_QUALITY = 95


def alters_pictures(decoding: Decoding) -> bool:
    """Whether a source has options without which its images might look different."""
    return decoding != Decoding(decoding.mode, decoding.max_pixels)


@dataclass(frozen=True)
class Recoder:
    """Shrinks or converts an image, and moves its boxes or its mask to match."""

    resize: int | None = None
    encoding: str | None = None
    quality: int = DEFAULT_QUALITY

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
        """Return a sample that needs no option to look as it does with `decoding`.

        That is `sample` itself if it can stay as it is.
        """
        # MXNet ignores EXIF, and a label from another packer cannot be marked to say so.
        must_rotate = sample.turn != 1 and sample.has_foreign_boxes
        is_asked = self.resize is not None or self.encoding is not None
        if not (is_asked or must_rotate or alters_pictures(decoding)):
            return sample
        chunk = _chunk_of(sample, decoding, decoding.mode)
        height, width, tag = chunk.header(0)
        if decoding.is_stored:
            if is_asked or must_rotate or (tag != 1 and decoding.exif is False):
                raise ConfigError(
                    'mode="stored" keeps each file as it is, so it conflicts with resize, encoding '
                    "and any option that changes how a photo is turned. Leave those out."
                )
            return sample
        image = pillow.open_image(sample.encoded, decoding.max_pixels)
        stored = "jpeg" if image.format in ("JPEG", "MPO") else str(image.format).lower()
        has_boxes = isinstance(sample.target, Boxes)
        has_mask = isinstance(sample.target, Mask)
        turn = sample.turn if has_boxes or has_mask else 1 if decoding.exif is False else tag
        side = min(self.resize or height, height, width)
        if not (
            side < min(height, width)
            or self.encoding not in (None, stored)
            or (turn != 1 and (is_asked or must_rotate))
            or _needs_options(sample, chunk)
        ):
            # Our own detection label says whether the tag counts.
            if (
                tag == 1
                or decoding.exif is not False
                or (has_boxes and not sample.has_foreign_boxes)
            ):
                return sample
            if stored == "jpeg":
                return dataclasses.replace(
                    sample, encoded=codec.without_orientation(sample.encoded)
                )

        encoding = self.encoding or ("jpeg" if stored == "jpeg" else "png")
        chunk = _chunk_of(sample, decoding, _mode_of(image, decoding, encoding))
        plan = _plan(chunk, turn, side)
        if encoding == "jpeg":
            encoded = codec.jpeg(codec.rendered_for_jpeg(chunk, plan), self.quality)
        else:
            pixels = chunk.pixels(0, plan)
            if chunk.decoding.mode == "RGBA" != decoding.mode:
                # Resizing blackens the colours under transparent pixels, which the source shows.
                colours = _chunk_of(sample, decoding, "RGB")
                pixels[..., :3] = colours.pixels(0, _plan(colours, turn, side))
            encoded = codec.png(codec.picture(pixels))
        made = dataclasses.replace(sample, encoded=encoded, turn=1)
        if has_mask:
            made.target = _resized(sample.target, plan.height, plan.width)
        if has_boxes:
            made.height, made.width = plan.height, plan.width
            _scale_boxes(made, *((width, height) if turn >= 5 else (height, width)))
        return made


def _chunk_of(sample: Sample, decoding: Decoding, mode: str) -> Chunk:
    """Return the picture as it is stored, with no rotation."""
    return sample.chunk(dataclasses.replace(decoding, mode=mode, exif=False))


def _plan(chunk: Chunk, turn: int, side: int) -> Plan:
    plan = chunk.plan(0)
    if turn != 1:
        plan.turn_upright(turn)
    short = min(plan.height, plan.width)
    plan.resize(side * plan.height // short, side * plan.width // short, "bilinear")
    return plan


def _needs_options(sample: Sample, chunk: Chunk) -> bool:
    """Whether the chunk's options, such as `background`, change this image's pixels."""
    decoding = chunk.decoding
    plain = Decoding(decoding.mode, decoding.max_pixels, exif=False)
    if (
        decoding == plain or chunk.probes[0].format == "JPEG"
    ):  # an ordinary JPEG has 8 bits and no alpha
        return False
    shown = chunk.pixels(0, chunk.plan(0))
    other = dataclasses.replace(sample, among=None).chunk(plain)
    try:
        return not np.array_equal(shown, other.pixels(0, other.plan(0)))
    except SampleFault:
        return True


def _mode_of(image: Image, decoding: Decoding, encoding: str) -> str:
    """Keep the image's own channels, as far as the source's options and the encoding allow."""
    if image.has_transparency_data and decoding.background is not None:
        return decoding.mode
    if decoding.mode != "L" and encoding == "png" and image.has_transparency_data:
        return "RGBA"
    is_grey = image.mode in ("1", "L", "LA", "F") or image.mode.startswith("I")
    return "L" if is_grey or decoding.mode == "L" else "RGB"


def _resized(mask: Mask, height: int, width: int) -> Any:
    plan = Plan(mask.array.shape[0], mask.array.shape[1], 1)
    plan.carry(mask)
    plan.resize(height, width, "nearest")
    return plan.target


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
