"""Users' text on a picture: one line, in glyphs that the font has, and no wider than its place."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

from PIL import ImageFont

from recfeed._core.errors import printable

# Pillow's own font has little but Latin letters. It looks for these among the system's.
_WIDER_FONTS = ("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "Arial Unicode.ttf")
_MAX_CHARACTERS = 160


@functools.cache
def _fonts(size: int) -> list[Any]:
    fonts: list[Any] = [ImageFont.load_default(size)]
    for name in _WIDER_FONTS:
        with contextlib.suppress(OSError, ImportError):
            fonts.append(ImageFont.truetype(name, size))
    return fonts


def _has(font: Any, character: str) -> bool:
    if character.isascii():
        return True
    with contextlib.suppress(UnicodeError):  # without FreeType there is only Latin-1
        return bytes(font.getmask(character)) != bytes(font.getmask("\U0010ffff"))
    return False


def fitted(words: object, size: int, width: float, *, keep_end: bool = False) -> tuple[str, Any]:
    """The text to draw, and its font. A character that no font has is spelt out."""
    text = printable(words)
    text = text[-_MAX_CHARACTERS:] if keep_end else text[:_MAX_CHARACTERS]
    font = max(_fonts(size), key=lambda font: sum(_has(font, char) for char in set(text)))
    whole = text = "".join(char if _has(font, char) else ascii(char)[1:-1] for char in text)
    for length in reversed(range(len(whole))):
        if font.getlength(text) <= width:
            break
        text = "..." + whole[len(whole) - length :] if keep_end else whole[:length] + "..."
    return text, font
