"""Reconciles an image's EXIF orientation with the picture that its annotation describes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from recfeed._sources.chunk import Chunk
from recfeed._sources.issues import Issue
from recfeed._sources.pending import Pending

_UNDOING = {6: 8, 8: 6}  # each other orientation undoes itself


class Turned(bytes):
    """What `read` gives for an image that its annotation turns upright.

    Whoever is handed the pair, such as a subclass or a writer, then knows where its target lies.
    """

    __slots__ = ()


@dataclass(slots=True)
class OnTurned(Pending):
    """The target that came with such an image."""

    target: Any

    def resolve(self, chunk: Chunk, slot: int) -> Any:
        if slot not in chunk.faults:
            chunk.turns[slot] = chunk.header(slot)[2]
        return self.target


def upright_size(orientation: int, height: int, width: int) -> tuple[int, int]:
    return (width, height) if orientation >= 5 else (height, width)


def to_upright(xyxy: NDArray[Any], orientation: int, height: int, width: int) -> NDArray[Any]:
    """As `Plan.turn_upright` moves the pixels. The size is that of the stored picture."""
    turned = xyxy[:, [1, 0, 3, 2] if orientation >= 5 else [0, 1, 2, 3]].copy()
    height, width = upright_size(orientation, height, width)
    if orientation in (2, 3, 6, 7):
        turned[:, [0, 2]] = width - turned[:, [2, 0]]
    if orientation in (3, 4, 7, 8):
        turned[:, [1, 3]] = height - turned[:, [3, 1]]
    return turned


def to_stored(xyxy: NDArray[Any], orientation: int, height: int, width: int) -> NDArray[Any]:
    """The inverse of `to_upright`, with the same arguments."""
    size = upright_size(orientation, height, width)
    return to_upright(xyxy, _UNDOING.get(orientation, orientation), *size)


def turned_pixels(pixels: NDArray[Any], orientation: int, *, back: bool = False) -> NDArray[Any]:
    """A stored picture upright, or an upright one `back` as it is stored."""
    if back:
        orientation = _UNDOING.get(orientation, orientation)
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    down, across = (-1 if orientation in group else 1 for group in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return pixels[::down, ::across].copy()


def told_by_size(
    declared: tuple[int, int] | None, orientation: int, height: int, width: int
) -> bool | None:
    """Whether the annotation is of the upright picture, or None if its size does not tell."""
    upright = upright_size(orientation, height, width)
    if upright == (height, width) or declared not in (upright, (height, width)):
        return None
    return declared == upright


def settle(
    chunk: Chunk,
    slot: int,
    known: bool | None,
    fits_both: bool,
    path: str | None,
    usual: bool = False,
) -> tuple[bool, bool]:
    """Whether the annotation is of the upright picture, and whether that is the one shown.

    `known` is what the annotation says of this. Failing that, it describes the picture that `exif`
    asks for, and under "auto" the `usual` one of its format, or the upright one if its size
    `fits_both`.
    """
    exif, (height, width, orientation) = chunk.exif, chunk.header(slot)
    if fits_both and exif is None:
        usual = True
        text = (
            f"its EXIF orientation, {orientation}, keeps its size, so the annotation does not "
            "tell which picture it describes. The upright one is taken, as labelling tools "
            "show it. Pass exif=True to confirm that, or exif=False for the stored one"
        )
        chunk.note(slot, Issue("exif", text, path), "assumed upright")
    drawn = known if known is not None else usual if exif is None else exif
    shown = drawn if exif is None else exif
    if shown:
        chunk.turns[slot] = orientation
    elif drawn:
        text = (
            f"the annotation is of the upright picture, but exif=False shows it as stored, in the "
            f"size {width} wide by {height} high. The target is turned to match"
        )
        chunk.note(slot, Issue("exif", text, path), "unturned")
    return drawn, shown
