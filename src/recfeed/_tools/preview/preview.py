"""`rf.preview`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from PIL.Image import Image

from recfeed._core import randomness, validate
from recfeed._core.errors import ConfigError, SampleError
from recfeed._loader.config import length_of
from recfeed._loader.error_policy import going_on
from recfeed._loader.pipeline import Pipeline
from recfeed._sources import open_paths
from recfeed._sources.base import Source, _positions
from recfeed._sources.formats import are_paths
from recfeed._tools.preview import stages, tiles
from recfeed._tools.preview.sheet import Column, sheet_of

MAX_SAMPLES = 256
SIZES = (64, 1024)  # the least and the most for a picture's longer side
_USUAL_COUNT = 8
_WIDTH = 1400  # pixels, about: what a notebook shows without shrinking it much


def preview(
    source: Any,
    steps: Any = (),
    *,
    count: int | None = None,
    indices: Iterable[int] | None = None,
    seed: int = 0,
    classes: Sequence[str] | None = None,
    size: int = 320,
    columns: int | None = None,
) -> Image:
    """A sheet of samples before and after `steps`, with their boxes, masks and class names.

    It is a Pillow image, which a notebook shows and `.save("sheet.png")` writes.

    Args:
        source: an `rf.Source`, what `rf.open` takes, or a sequence of images or (image, target).
        steps: as for a loader. `Normalize` is undone for showing.
        count: how many samples to pick at random, 8 by default.
        indices: the samples to show instead. One that is repeated gets new draws each time.
        seed: decides the samples and the steps' draws.
        classes: the class names, by default the source's.
        size: the longer side of each picture, in pixels.
        columns: the samples in a row.
    """
    if are_paths(source):
        source = open_paths.open(source)
    positions = chosen(source, count, indices, seed)
    return draw(source, steps, positions, seed, classes, size, columns)[0]


def chosen(source: Any, count: Any, indices: Any, seed: Any) -> list[int]:
    length = length_of(source)
    key = randomness.key(
        validate.integer("seed", seed, 0, randomness.MAX_SEED), randomness.Purpose.SPLIT
    )
    if indices is None:
        wanted = validate.integer("count", _USUAL_COUNT if count is None else count, 1, MAX_SAMPLES)
        return sorted(randomness.shuffled(key, length, 0, min(wanted, length)).tolist())
    if count is not None:
        raise ConfigError("count conflicts with indices, which say how many. Give one of them.")
    positions = _positions(indices, length)
    if not 1 <= len(positions) <= MAX_SAMPLES:
        raise ConfigError(f"indices must name 1 to {MAX_SAMPLES} samples, not {len(positions)}.")
    return list(positions.tolist())


def draw(
    source: Any,
    steps: Any,
    indices: list[int],
    seed: int,
    classes: Sequence[str] | None,
    size: int,
    columns: int | None,
) -> tuple[Image, list[SampleError]]:
    """The sheet, and the samples that it shows only as a message, since they cannot be read."""
    size = validate.integer("size", size, *SIZES)
    across = max(_WIDTH // (size + 22), 1) if columns is None else columns
    across = validate.integer("columns", across, 1, MAX_SAMPLES)
    if classes is not None and (isinstance(classes, str) or not hasattr(classes, "__getitem__")):
        raise ConfigError(f"classes={classes!r} must be a list of names, in their order.")
    classes = getattr(source, "classes", None) if classes is None else classes
    chain = Pipeline.checked(steps, None, "float32", classes)

    shown, sound, errors = [], [], []
    for index in indices:
        shown.append(column := Column(index, _name(source, index), []))
        try:
            stage = stages.before(source, index)
        except SampleError as error:
            column.tiles.append(("", tiles.failure(str(error), size)))
            errors.append(error)
            continue
        tile = tiles.tile_of(stage.pixels, stage.target, classes, size)
        column.tiles.append((stage.name if chain.steps else "", tile))
        sound.append(column)
    if chain.steps and sound:
        made = stages.after(source, chain, [column.position for column in sound], seed, classes)
        try:
            for column, views in zip(sound, made, strict=True):
                column.tiles.extend(
                    (view.name, tiles.tile_of(view.pixels, view.target, classes, size))
                    for view in views
                )
        except SampleError as error:
            # A preview has no such option.
            error.args = (str(error).removesuffix(f" {going_on(error)}"),)
            raise
    return sheet_of(shown, classes, size, across), errors


def _name(source: Any, index: int) -> str:
    """What a card says of its sample besides the position, from which a number must be told."""
    name = str(source.names[index]) if isinstance(source, Source) else ""
    if name == str(index):
        return ""
    return f"key {name}" if name.isdecimal() else name
