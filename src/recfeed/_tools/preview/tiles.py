"""Draws one image with its target."""

from __future__ import annotations

import colorsys
import numbers
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from recfeed._core.collate import as_numpy
from recfeed._core.targets import Boxes, Parts, own_copy
from recfeed._tools.preview.lettering import fitted

Colour: TypeAlias = tuple[int, int, int]
_Rect: TypeAlias = tuple[float, float, float, float]

IGNORED = 255  # what masks hold where no class is known, by custom and by `Mask`'s default

_FIRST_COLOURS = (
    *((255, 196, 0), (0, 214, 255), (86, 240, 110), (255, 105, 180), (255, 128, 56)),
    *((178, 150, 255), (255, 96, 96), (0, 226, 184), (214, 245, 70), (112, 170, 255)),
)
_MASK_SHARE = 0.55
_CHIP_FONT, _CHIP_HEIGHT = 11, 14
_MAX_BOXES = 2000  # on one tile, which is by then all lines


def colour_of(label: int) -> Colour:
    """All are light, so that black text can be read on them."""
    if 0 <= label < len(_FIRST_COLOURS):
        return _FIRST_COLOURS[label]
    levels = colorsys.hsv_to_rgb(label * 0.618034 % 1, 0.35 + label % 3 * 0.13, 1)
    red, green, blue = (round(255 * level) for level in levels)
    return red, green, blue


def name_of(label: int, classes: Sequence[str] | None) -> str:
    return str(classes[label] if classes is not None and 0 <= label < len(classes) else label)


@dataclass
class Tile:
    image: Image.Image
    target: str = ""  # in words
    size: str = ""  # of the image before it was scaled to fit
    labels: set[int] = field(default_factory=set)  # whose colours it shows
    notes: set[str] = field(default_factory=set)  # on how to read it


def failure(message: str, side: int) -> Tile:
    image = Image.new("RGB", (side, side * 2 // 3), (58, 28, 32))
    draw = ImageDraw.Draw(image)
    for row, line in enumerate(textwrap.wrap(message, max(side // 7, 8), max_lines=12)):
        text, font = fitted(line, 13, side - 16)
        draw.text((8, 8 + 17 * row), text, (255, 190, 190), font)
    return Tile(image, "cannot be loaded")


def tile_of(
    pixels: NDArray[np.uint8], target: Any, classes: Sequence[str] | None, side: int
) -> Tile:
    height, width = pixels.shape[:2]
    scale = side / max(height, width)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    tile = Tile(_scaled(pixels, size, scale), size=f"{height} x {width}")
    parts, words = Parts(target), []
    # A loader delivers a mask as its bare array.
    bare = [leaf for leaf in map(as_numpy, parts.others) if np.shape(leaf)[:2] == (height, width)]
    for mask in [*(mask.array for mask in parts.masks), *bare]:
        _paint(tile, mask)
        words.append("mask")
    for boxes in map(own_copy, parts.boxes):
        scores = target.get("scores") if isinstance(target, Mapping) else None
        _outline(tile, boxes, getattr(boxes, "scores", scores), classes, scale)
        words.append(f"{len(boxes) or 'no'} box{'' if len(boxes) == 1 else 'es'}")
    tile.target = ", ".join(words) or _in_words(target, classes)
    return tile


def _scaled(pixels: NDArray[np.uint8], size: tuple[int, int], scale: float) -> Image.Image:
    # Few pixels are shown as they are, since smoothing would hide what a step did to them.
    kernel = Image.Resampling.NEAREST if scale >= 3 else Image.Resampling.BICUBIC
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).resize(size, kernel)
    if image.mode == "RGBA":
        squares = (np.indices(size[::-1]) // 8).sum(0) % 2 * 40 + 110
        image = Image.alpha_composite(Image.fromarray(squares.astype("u1")).convert("RGBA"), image)
    return image.convert("RGB")


def _paint(tile: Tile, mask: NDArray[Any]) -> None:
    rows, columns = (
        ((np.arange(shown) + 0.5) * stored / shown).astype(int)
        for shown, stored in zip(tile.image.size[::-1], mask.shape[:2], strict=True)
    )
    values = np.nan_to_num(mask[rows][:, columns])
    if values.ndim == 3:  # a plane for each object or class
        planes = np.where(values == IGNORED, 0, values) if values.shape[2] > 1 else values
        values = planes[..., 0] if planes.shape[2] == 1 else planes.any(2) * (planes.argmax(2) + 1)
    labels, which = np.unique(values.round().astype(np.int64), return_inverse=True)
    which = which.reshape(values.shape)
    colours = np.array([(255,) * 3 if n == IGNORED else colour_of(n) for n in labels.tolist()])
    share = np.where(labels == 0, 0, _MASK_SHARE)[which]
    stripes = np.indices(values.shape).sum(0) % 6 < 2
    share[(labels == IGNORED)[which] & ~stripes] = 0
    blend = np.asarray(tile.image) * (1 - share[..., None]) + colours[which] * share[..., None]
    tile.image = Image.fromarray(blend.round().astype(np.uint8))
    tile.labels |= set(labels.tolist()) - {0, IGNORED}
    tile.notes |= {f"striped: {IGNORED} in the mask"} if IGNORED in labels else set()


def _outline(
    tile: Tile, boxes: Boxes, scores: Any, classes: Sequence[str] | None, scale: float
) -> None:
    draw, (width, height) = ImageDraw.Draw(tile.image), tile.image.size
    has_scores = scores is not None and np.shape(scores := np.asarray(as_numpy(scores))) == (
        len(boxes),
    )
    corners = np.clip(boxes.xyxy * scale, 0, [width, height] * 2).round()
    areas = (corners[:, 2:] - corners[:, :2]).prod(1)
    order = np.argsort(-scores if has_scores else -areas, kind="stable")[:_MAX_BOXES].tolist()
    for row in order:
        left, top, right, bottom = corners[row].tolist()
        rect = left, top, max(right - 1, left), max(bottom - 1, top)
        label = int(boxes.labels[row])
        tile.labels.add(label)
        if boxes.difficult[row] or boxes.crowd[row]:
            _dash(draw, rect, colour_of(label))
            tile.notes.add("dashed: difficult or crowd")
        else:
            # A dark edge, which shows a light line on a light picture.
            edge = rect[0] - 1, rect[1] - 1, rect[2] + 1, rect[3] + 1
            ImageDraw.Draw(tile.image, "RGBA").rectangle(edge, outline=(0, 0, 0, 110))
            draw.rectangle(rect, outline=colour_of(label), width=2 if areas[row] > 150 else 1)
    # Rare classes are named first, since a name that would cover another is left out.
    counts = {label: int((boxes.labels == label).sum()) for label in tile.labels}
    chips: list[_Rect] = []
    for row in sorted(order, key=lambda row: counts[int(boxes.labels[row])]):
        label = int(boxes.labels[row])
        text, font = fitted(name_of(label, classes), _CHIP_FONT, width / 2)
        text += f" {scores[row]:.2f}" if has_scores else ""
        if place := _chip_place(corners[row], font.getlength(text) + 5, width, chips):
            chips.append(place)
            draw.rectangle(place, colour_of(label))
            draw.text((place[0] + 3, place[1]), text, "black", font)


def _chip_place(box: NDArray[Any], length: float, width: int, taken: list[_Rect]) -> _Rect | None:
    left, top = max(min(float(box[0]), width - length - 1), 0), float(box[1]) - _CHIP_HEIGHT
    place = left, max(top, 0), left + length, max(top, 0) + _CHIP_HEIGHT - 1
    covers = (
        a <= place[2] and place[0] <= c and b <= place[3] and place[1] <= d for a, b, c, d in taken
    )
    return None if any(covers) else place


def _dash(draw: ImageDraw.ImageDraw, rect: _Rect, colour: Colour) -> None:
    left, top, right, bottom = map(int, rect)
    for x in range(left, right + 1, 9):
        for y in (top, max(bottom - 1, top)):
            draw.rectangle((x, y, min(x + 4, right), y + 1), colour)
    for y in range(top, bottom + 1, 9):
        for x in (left, max(right - 1, left)):
            draw.rectangle((x, y, x + 1, min(y + 4, bottom)), colour)


def _in_words(target: Any, classes: Sequence[str] | None) -> str:
    value = target if isinstance(target, str) else as_numpy(target)
    if isinstance(value, (np.ndarray, np.generic)) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, numbers.Integral):
        name = name_of(int(value), classes)
        return f"class {name}" if name == str(value) else name
    if isinstance(value, numbers.Real):
        return f"{float(value):g}"
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "biuf":
        shown = ", ".join(f"{number:.4g}" for number in value[:8].tolist())
        return f"[{shown}{', ...' * (len(value) > 8)}]"
    return "" if value is None else value if isinstance(value, str) else type(target).__name__
