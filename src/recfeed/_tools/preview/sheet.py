"""Lays tiles out: a column for each sample, and in it a row for each stage."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw

from recfeed._tools.preview.lettering import fitted
from recfeed._tools.preview.tiles import Tile, colour_of, name_of

_PAPER, _CARD, _INK, _FAINT = "#14161c", "#1f232c", "#eef0f4", "#9aa3b2"
_GAP, _PAD, _LINE, _FONT = 10, 6, 22, 13
_LEAST_MAIN, _LEAST_ASIDE = 130, 72  # pixels: a shorter piece of a name or a size would mislead
_MAX_LEGEND = 60


class Column(NamedTuple):
    position: int
    name: str
    tiles: list[tuple[str, Tile]]  # each with the name of its stage


def sheet_of(
    columns: Sequence[Column], classes: Sequence[str] | None, side: int, across: int
) -> Image.Image:
    bands = [columns[start : start + across] for start in range(0, len(columns), across)]
    step = side + 2 * _PAD + _GAP
    width = _GAP + len(bands[0]) * step
    heights = list(map(_row_heights, bands))
    cards = [_LINE + _PAD // 2 + sum(height + _LINE for height in rows) + 2 for rows in heights]
    legend = _legend(columns, classes, width)
    sheet = Image.new("RGB", (width, _GAP + sum(cards) + _GAP * len(cards) + legend.height), _PAPER)
    top = _GAP
    for band, rows, height in zip(bands, heights, cards, strict=True):
        for place, column in enumerate(band):
            _card(sheet, column, _GAP + place * step, top, side, rows, height)
        top += height + _GAP
    sheet.paste(legend, (0, top))
    return sheet


def _row_heights(band: Sequence[Column]) -> list[int]:
    return [
        max(column.tiles[row][1].image.height for column in band if row < len(column.tiles))
        for row in range(max(len(column.tiles) for column in band))
    ]


def _card(
    sheet: Image.Image, column: Column, left: int, top: int, side: int, rows: list[int], height: int
) -> None:
    draw = ImageDraw.Draw(sheet)
    draw.rounded_rectangle((left, top, left + side + 2 * _PAD - 1, top + height - 1), 6, _CARD)
    left, top = left + _PAD, top + _PAD // 2
    _line(draw, left, top, side, str(column.position), column.name)
    top += _LINE
    for (stage, tile), room in zip(column.tiles, rows, strict=False):
        image = tile.image
        sheet.paste(image, (left + (side - image.width) // 2, top + (room - image.height) // 2))
        _line(
            draw, left, top + room, side, tile.target, ", ".join(filter(None, (stage, tile.size)))
        )
        top += room + _LINE


def _line(
    draw: ImageDraw.ImageDraw, left: int, top: int, width: int, main: str, aside: str
) -> None:
    """`main` on the left, and `aside` on the right. Only a long `main` gives way."""
    text, font = fitted(aside, _FONT, width, keep_end=True)
    wanted = font.getlength(text)
    text, font = fitted(main, _FONT, max(width - wanted - 8, min(width, _LEAST_MAIN)))
    draw.text((left, top + 2), text, _INK, font)
    room = width - font.getlength(text) - 8
    if aside and room >= min(wanted, _LEAST_ASIDE):
        text, font = fitted(aside, _FONT, room, keep_end=True)
        draw.text((left + width - font.getlength(text), top + 2), text, _FAINT, font)


def _legend(columns: Sequence[Column], classes: Sequence[str] | None, width: int) -> Image.Image:
    tiles = [tile for column in columns for _, tile in column.tiles]
    labels = sorted({label for tile in tiles for label in tile.labels})
    notes = sorted({note for tile in tiles for note in tile.notes})
    if len(labels) > _MAX_LEGEND:
        notes.insert(0, f"and {len(labels) - _MAX_LEGEND} more")
    items = [(name_of(n, classes), colour_of(n)) for n in labels[:_MAX_LEGEND]]
    strip = Image.new("RGB", (width, _LINE * (len(items) + len(notes)) + _GAP), _PAPER)
    draw, x, y = ImageDraw.Draw(strip), float(_GAP), 0
    for words, colour in [*items, *((note, None) for note in notes)]:
        text, font = fitted(words, _FONT, min(260, width - 2 * _GAP - 17))
        length = font.getlength(text) + (17 if colour else 0)
        if x > _GAP and x + length > width - _GAP:
            x, y = _GAP, y + _LINE
        if colour:
            draw.rounded_rectangle((x, y + 3, x + 11, y + 14), 2, colour)
        draw.text((x + 17 if colour else x, y), text, _INK if colour else _FAINT, font)
        x += length + 18
    return strip.crop((0, 0, width, y + _LINE + _GAP // 2 if items or notes else 0))
