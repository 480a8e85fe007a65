"""`rf.preview`: chooses samples, and loads them before and after their steps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from recfeed._core import randomness, validate
from recfeed._core.arrays import as_image, as_numpy, described
from recfeed._core.errors import ConfigError, SampleError
from recfeed._core.plan import Plan
from recfeed._core.spatial import SpatialTargets
from recfeed._core.targets import Boxes, as_numbers
from recfeed._loader.config import length_of
from recfeed._loader.error_policy import going_on
from recfeed._loader.loader import Loader
from recfeed._loader.pipeline import Pipeline, _in_line, _walk
from recfeed._samplers.base import Drawn, Sampler
from recfeed._sources import open_paths, splits
from recfeed._sources.base import Source, _positions
from recfeed._sources.depth import for_display
from recfeed._sources.open_paths import are_paths, is_table
from recfeed._sources.other_fields import other_fields, read_fields
from recfeed._tools.preview.sheet import NO_LABEL, Column, error_tile, name_of, sheet_of, tile_of
from recfeed.transforms._containers import Both
from recfeed.transforms._normalize import Normalize
from recfeed.transforms._step import Encoder, Step

MAX_SAMPLES = 256
SIZES = (64, 1024)  # the allowed range of a picture's longer side
_DEFAULT_COUNT = 8
_WIDTH = 1400  # roughly the pixels that a notebook shows without shrinking the sheet much

_CHANNELS = (1, 3, 4)


class Preview(NamedTuple):
    sheet: Image
    errors: list[SampleError]  # of the unreadable samples, which the sheet shows as messages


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
    """Draw samples before and after `steps`, with their boxes, masks and class names.

    Each sample gets a card with the source's picture and, under it, what the steps make of it. A
    class has one colour throughout, and difficult and crowd boxes are dashed. A mask is a tint, in
    which 0 is clear and 255 is striped. A sample that cannot be loaded is drawn as its error.

    `Normalize` is undone, and floats that your own code has scaled are stretched to the full range.
    `Views` gives a row for each view, and `MixUp` and `CutMix` mix the samples that are shown.
    `SSDTargets` is left out, so that the boxes can be seen.

    To draw predictions, pass a list of (image, target). A target may be an `rf.Boxes`, a dict of
    "boxes" and "scores", the (xyxy, labels, scores) of `decode_ssd`, or the dict of a torchvision
    detector, whose labels count from 1.

    Args:
        source: An `rf.Source`, what `rf.open` takes, or a sequence of images or (image, target).
        steps: The steps, as for a loader. With none, only the source's pictures are drawn.
        count: The number of samples to pick at random, 8 by default.
        indices: The samples to show instead. A repeated index gets new random draws each time.
        seed: The random seed for picking the samples and for the steps.
        classes: The class names, by default the source's.
        size: The longer side of each picture, from 64 to 1,024 pixels.
        columns: The number of cards in a row, by default as many as fit in 1,400 pixels.

    Returns:
        A Pillow image, which a notebook shows and `.save("sheet.png")` writes.

    Example:
        >>> rf.preview(source, [T.RandomResizedCrop(224)], count=4).save("sheet.png")
        >>> found = {"boxes": rf.Boxes([[8, 8, 60, 40]], labels=[1]), "scores": [0.93]}
        >>> sheet = rf.preview([(source[0][0], found)], classes=["balloon", "kite"])
    """
    if are_paths(source) or is_table(source):
        with splits.all_by_default():
            source = open_paths.open(source)
    positions = choose_indices(source, count, indices, seed)
    return draw(source, steps, positions, seed, classes, size, columns).sheet


def choose_indices(
    source: Any, count: int | None, indices: Iterable[int] | None, seed: int
) -> list[int]:
    length = length_of(source)
    key = randomness.key(
        validate.integer("seed", seed, 0, randomness.MAX_SEED), randomness.Purpose.SPLIT
    )
    if indices is None:
        wanted = validate.integer(
            "count", _DEFAULT_COUNT if count is None else count, 1, MAX_SAMPLES
        )
        return sorted(randomness.shuffled(key, length, 0, min(wanted, length)).tolist())
    if count is not None:
        raise ConfigError("count conflicts with indices, which sets the count. Give one of them.")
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
) -> Preview:
    size = validate.integer("size", size, *SIZES)
    across = max(_WIDTH // (size + 22), 1) if columns is None else columns
    across = validate.integer("columns", across, 1, MAX_SAMPLES)
    if classes is not None and (isinstance(classes, str) or not hasattr(classes, "__getitem__")):
        raise ConfigError(f"classes={classes!r} must be a list of names, in their order.")
    classes = getattr(source, "classes", None) if classes is None else classes
    pipeline = Pipeline.checked(steps, None, "float32", classes, _is_stored(source))

    shown, loaded, errors = [], [], []
    for index in indices:
        shown.append(column := Column(index, _name(source, index), []))
        try:
            picture = _load_original(source, index)
        except SampleError as error:
            column.tiles.append(("", error_tile(str(error), size)))
            errors.append(error)
            continue
        picture, *partner = _apart(picture, source, ())
        tile = tile_of(picture.pixels, picture.target, classes, size)
        if caption := _caption(source, index):
            tile.target = caption if tile.target == NO_LABEL else f"{tile.target}: {caption}"
        column.tiles.append((picture.name if pipeline.steps else "", tile))
        column.tiles.extend((p.name, tile_of(p.pixels, p.target, classes, size)) for p in partner)
        loaded.append(column)
    if pipeline.steps and loaded:
        transformed = _load_transformed(
            source, pipeline, [column.position for column in loaded], seed, classes
        )
        try:
            for column, views in zip(loaded, transformed, strict=True):
                column.tiles.extend(
                    (view.name, tile_of(view.pixels, view.target, classes, size)) for view in views
                )
        except SampleError as error:
            # The loader's advice is about `on_error`, which a preview does not have.
            error.args = (str(error).removesuffix(f" {going_on(error)}"),)
            raise
    return Preview(sheet_of(shown, classes, size, across), errors)


def _is_stored(source: Any) -> bool:
    return isinstance(source, Source) and source._decoding.is_stored


def _name(source: Any, index: int) -> str:
    """Return the name to show beside a sample's position. A numeric name is marked as a key."""
    name = str(source.names[index]) if isinstance(source, Source) else ""
    if name == str(index):
        return ""
    return f"key {name}" if name.isdecimal() else name


def _caption(source: Any, index: int) -> str | None:
    """Return the sample's caption, if it has one besides its target."""
    kinds = other_fields(source) if isinstance(source, Source) else {}
    names = [name for name in kinds if name.lower() in ("txt", "caption", "text", "prompt")]
    values = read_fields(source, names, [index])[0].values()
    return next((value for value in values if isinstance(value, str)), None)


class _Picture(NamedTuple):
    name: str
    pixels: NDArray[np.uint8]
    target: Any


def _load_original(source: Any, index: int) -> _Picture:
    image, target = _pair(source[index])
    if _is_detections(target):
        target = {"boxes": Boxes(*target[:2]), "scores": target[2]}
    elif _is_torchvision_target(target):
        labels = as_numbers("labels", target["labels"]) - 1
        target = {
            "boxes": Boxes(target["boxes"], labels, **_instances_in(target)),
            "scores": target.get("scores"),
        }
    image = for_display(np.atleast_3d(image)) if _is_stored(source) else image
    return _Picture("before", _as_uint8(image, (), f"Sample {index} has"), target)


def _instances_in(target: Mapping[str, Any]) -> dict[str, Any]:
    """The masks and keypoints of a dict as torchvision's detectors take or give."""
    found = {}
    if np.ndim(masks := as_numpy(target.get("masks"))) in (3, 4):
        found["masks"] = masks.reshape(len(masks), *masks.shape[-2:]) > 0.5
    if np.shape(points := as_numpy(target.get("keypoints")))[2:] == (3,):
        found["keypoints"] = points
    return found


class _Chosen(Sampler):
    """Gives the samples that are shown. A mosaic may take any other with them."""

    def __init__(self, indices: list[int], length: int) -> None:
        self._indices, self._source_length = np.array(indices, np.int64), length

    def __len__(self) -> int:
        return len(self._indices)

    def _draw(self, rng: randomness.Rng) -> Drawn:
        return Drawn(self._indices)

    def _overlays_among(self, drawn: NDArray[np.int64]) -> None:
        return None


def _load_transformed(
    source: Any, pipeline: Pipeline, indices: list[int], seed: int, classes: Sequence[str] | None
) -> Iterator[list[_Picture]]:
    """Run the steps, and yield the views of each index."""
    # Anchor targets cannot be drawn, so drop the encoder and draw the boxes instead.
    steps = [step for step in _in_line(list(pipeline.steps)) if not isinstance(step, Encoder)]
    with Loader(
        source,
        steps if pipeline.encoder else pipeline.steps,
        batch_size=len(indices) if pipeline.mixing else 1,
        sampler=_Chosen(indices, len(source)),
        seed=seed,
        shard=None,
        collate="stack" if pipeline.mixing else list,
        layout="NHWC",
        workers=0,
    ) as loader:
        for batch in loader:
            if pipeline.mixing:
                batch = zip(
                    batch.images, (_soft_label_text(t, classes) for t in batch.targets), strict=True
                )
            yield from (_views(sample, pipeline, source) for sample in batch)


def _views(sample: Any, pipeline: Pipeline, source: Any) -> list[_Picture]:
    is_bare = pipeline.has_views and not isinstance(sample[0], tuple)
    images, target = _pair((sample, None) if is_bare else sample)
    images = images if pipeline.has_views else (images,)
    if _is_stored(source):
        images = [for_display(np.atleast_3d(image)) for image in images]
    # Boxes and masks differ from view to view, and any other target is shared.
    is_split = pipeline.has_views and isinstance(target, tuple) and len(target) == len(images)
    is_split = is_split and all(SpatialTargets(part) or np.ndim(part) > 1 for part in target)
    pictures = []
    for view, (image, placed) in enumerate(zip(images, pipeline.views, strict=True)):
        name, steps = f"view {view + 1}" if pipeline.has_views else "after", [s for _, s in placed]
        pixels = _as_uint8(image, steps, "The steps give")
        pictures += _apart(
            _Picture(name, pixels, target[view] if is_split else target), source, steps
        )
    return pictures


def _apart(picture: _Picture, source: Any, steps: Sequence[Step]) -> list[_Picture]:
    """The picture and, if its target is a second image, that as a picture of its own."""
    kinds = source._field_kinds() if isinstance(source, Source) else {}
    if "partner" not in kinds.values():
        return [picture]
    shown = for_display(picture.target) if _is_stored(source) else picture.target
    shared = [step for step in _walk(*steps) if isinstance(step, Both)]
    partner = _Picture(
        picture.name * bool(steps), _as_uint8(shown, shared, "Its target has"), "target"
    )
    return [picture._replace(target=None), partner]


def _is_detections(target: Any) -> bool:
    """Whether `target` is the (xyxy, labels, scores) that `decode_ssd` gives for an image."""
    if not isinstance(target, tuple) or len(target) != 3:
        return False
    corners, labels, scores = (tuple(getattr(part, "shape", ())) for part in target)
    return len(labels) == 1 and (corners, scores) == ((*labels, 4), labels)


def _is_torchvision_target(target: Any) -> bool:
    """Whether `target` is a dict as torchvision's detectors use, whose labels count from 1."""
    is_dict = isinstance(target, Mapping) and "labels" in target
    return is_dict and tuple(getattr(target.get("boxes"), "shape", ()))[1:] == (4,)


def _pair(sample: Any) -> tuple[Any, Any]:
    if isinstance(sample, (tuple, list)) and len(sample) >= 2:
        return sample[0], sample[1] if len(sample) == 2 else tuple(sample[1:])
    return sample, None


def _soft_label_text(soft: NDArray[Any], classes: Sequence[str] | None) -> str:
    likeliest = [int(label) for label in np.argsort(-soft)[:2] if soft[label] >= 0.005]
    return " + ".join(f"{soft[label]:.2f} {name_of(label, classes)}" for label in likeliest)


def _as_uint8(image: Any, steps: Sequence[Step], subject: str) -> NDArray[np.uint8]:
    """Convert to uint8 (height, width, channels), and undo any `Normalize` among `steps`."""
    if (pixels := as_image(image)) is not None:
        return pixels
    values = as_numpy(image)
    if isinstance(values, np.ndarray) and values.ndim in (2, 3) and values.dtype.kind in "biuf":
        values = np.atleast_3d(values)
        if values.shape[2] not in _CHANNELS:
            values = values.transpose(1, 2, 0)
        if values.size and values.shape[2] in _CHANNELS:
            return values if values.dtype == np.uint8 else _unscaled(values, steps)
    raise ConfigError(f"{subject} {described(image)} as its image, which cannot be drawn.")


def _unscaled(values: NDArray[Any], steps: Sequence[Step]) -> NDArray[np.uint8]:
    plan = Plan(*values.shape)
    for step in _walk(*steps):
        if isinstance(step, Normalize):
            step.describe(plan, randomness.Rng(0))
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    if plan.scaling:
        levels = (values - np.array(plan.scaling[1::2])) / np.array(plan.scaling[::2])
    elif low >= 0 and high <= 255:
        levels = values * 255 if high <= 1.001 else values
    else:  # the user's own code has scaled it, in a way that is not known
        levels = (values - low) * (255 / (high - low or 1))
    pixels: NDArray[np.uint8] = levels.round().clip(0, 255).astype(np.uint8)
    return pixels
