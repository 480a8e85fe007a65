"""Turns the built-in augmenters of a list into one plan, so that only the crop is decoded."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core.errors import SampleFault
from recfeed._core.plan import Plan
from recfeed._core.randomness import Rng
from recfeed._core.ranks import usable_cores
from recfeed._core.status import require_ok
from recfeed._core.threads import in_parallel
from recfeed._io.byte_range import in_memory
from recfeed._loader.seek_tables import SeekTables
from recfeed._sources.chunk import Decoding, Drawing
from recfeed.compat.mxnet import _decoding, _drawing, _ops
from recfeed.compat.mxnet.image import _colours
from recfeed.compat.mxnet.image._colours import ColourMap

_AS_IMDECODE = Decoding("RGB", exif=False, drops_silently=True)
_MOST_THREADS, _FEWEST_ROWS = 8, 4  # the rows are those of one thread


class Effect(enum.Flag):
    """What an augmenter may do. A flip has none, since it can be planned anywhere."""

    NONE = 0
    MOVES = enum.auto()  # crops, pads or resizes, which a plan does only to 8-bit levels
    FLOATS = enum.auto()  # leaves 8 bits
    UNKNOWN = enum.auto()


@dataclass
class Edits:
    """What is to be done to an image: first the plan, and then the changes of colour."""

    plan: Plan
    label: Any = None
    colours: list[ColourMap] = field(default_factory=list)


class Plannable:
    """An augmenter that can add itself to an image's edits in place of being called."""

    _effect = Effect.NONE

    def _members(self) -> Sequence[Any]:
        return ()

    def _in_line(self) -> Sequence[Any] | None:
        """Its members, if it does no more than call them in turn."""
        return None

    def _describe(self, edits: Edits, rng: Rng) -> None:
        raise NotImplementedError


def is_ours(owner: object, *methods: str) -> bool:
    """Whether the user has replaced none of those methods."""
    found = (getattr(getattr(owner, name), "__func__", None) for name in methods)
    return all(getattr(each, "__globals__", {}).get("__package__") == __package__ for each in found)


def _is_plannable(augmenter: Any) -> bool:
    return isinstance(augmenter, Plannable) and is_ours(augmenter, "__call__")


def _effect_of(augmenter: Any) -> Effect:
    if not _is_plannable(augmenter):
        return Effect.UNKNOWN
    effect: Effect = augmenter._effect
    for member in augmenter._members():
        effect |= _effect_of(member)
    return effect


def _flattened(augmenters: Iterable[Any]) -> Iterator[Any]:
    for each in augmenters:
        members = each._in_line() if _is_plannable(each) else None
        yield from [each] if members is None else _flattened(members)


def split(augmenters: Iterable[Any], needs_pixels: bool) -> tuple[list[Plannable], list[Any]]:
    """Those to plan, and the rest, which are to be called on the 8-bit result of that plan.

    The changes of colour are planned too if that leaves nothing, unless the caller `needs_pixels`.
    """
    flat = list(_flattened(augmenters))
    effects = list(map(_effect_of, flat))
    count = len(list(itertools.takewhile((Effect.NONE, Effect.MOVES).__contains__, effects)))
    if not needs_pixels and {Effect.NONE, Effect.FLOATS}.issuperset(effects[count:]):
        return flat, []
    return flat[:count], flat[count:]


class Picture:
    """An encoded image and its edits. Its methods raise `SampleFault`."""

    def __init__(self, encoded: bytes, tables: SeekTables) -> None:
        self._encoded, self._tables = encoded, tables
        self._chunk = _decoding.CvChunk.of([in_memory(encoded)], _AS_IMDECODE)
        if self._chunk.faults:
            raise self._chunk.faults[0]
        self.edits = Edits(self._chunk.plan(0))

    def pixels(self) -> NDArray[np.uint8]:
        """After the plan, and before any change of colour."""
        plan = self.edits.plan
        _drawing.require_size(plan.height, plan.width)
        image = np.empty((plan.height, plan.width, 3), np.uint8)
        self._draw(_native.image_output(image), 0)
        return image

    def finish(self, output: _native.Output, row: int) -> None:
        """Draw the image, with all its edits, into a row of a float32 batch."""
        plan, maps = self.edits.plan, self.edits.colours
        if _colours.needs_mean(maps):
            pixels = self.pixels()
            _recolour(plan := Plan(*pixels.shape), _colours.joined(maps, pixels))
            require_ok(output.draw_pixels(0, row, pixels, plan))
        else:
            _recolour(plan, _colours.joined(maps))
            self._draw(output, row)

    def _draw(self, output: _native.Output, row: int) -> None:
        # A subclass may read its samples from anywhere, so a seek table is found by the content.
        key = hash(self._chunk.fingerprints().tobytes()) % 2**63
        self._chunk.draw(output, [Drawing(0, key, 0, row, self.edits.plan)], self._tables)
        if self._chunk.faults:  # `imdecode` fills in a JPEG that is cut short
            pixels = _decoding.decode(self._encoded, 3)
            require_ok(output.draw_pixels(0, row, pixels, self.edits.plan))


def _recolour(plan: Plan, colours: NDArray[np.float64]) -> None:
    size = plan.height, plan.width
    plan.add(_ops.FLOAT_RESIZE, 0, 0, *size, *size, _ops.NEAREST, 0, *colours.ravel().tolist())


def finish_all(pictures: dict[int, Picture], batch: NDArray[np.float32]) -> dict[int, SampleFault]:
    """Draw each picture into its row, on several threads. Returns the faults, by row."""
    memory = [batch.reshape(-1).view(np.uint8)]
    output = _native.HostOutput(
        _native.Dtype.float32, False, 1, len(batch), _native.BufferPool(0), memory
    )
    threads = max(min(usable_cores(), _MOST_THREADS, len(pictures) // _FEWEST_ROWS), 1)
    faults = {}

    def work(first: int) -> None:
        for row, picture in itertools.islice(pictures.items(), first, None, threads):
            try:
                picture.finish(output, row)
            except SampleFault as fault:
                faults[row] = fault

    in_parallel(work, range(threads), threads if threads > 1 else 0)
    return faults
