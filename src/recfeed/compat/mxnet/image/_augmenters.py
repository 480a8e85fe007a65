"""The augmenters that move pixels or hold others. Sizes are (width, height)."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core._native import MAX_SIDE
from recfeed._core.plan import Plan
from recfeed._core.randomness import Rng
from recfeed.compat.mxnet import _chance, _ops
from recfeed.compat.mxnet.image import _functions
from recfeed.compat.mxnet.image._fusion import Edits, Effect, Plannable
from recfeed.compat.mxnet.ndarray import NDArray, _wrap


def amount(name: str, value: Any) -> float:
    """A chance or a strength, for which scripts also write True and False."""
    number = float(value) if isinstance(value, bool) else value
    return validate.real(name, number, -_ops.MAX_JITTER, _ops.MAX_JITTER)


class Dumpable:
    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def dumps(self) -> Any:
        """The class's name and its arguments, as JSON. One that holds others gives a list."""
        name = type(self).__name__.lower()
        return json.dumps([name, self._kwargs], default=lambda own: np.asarray(own).tolist())

    def _keep(self, **arguments: Any) -> None:
        """Make checked arguments attributes, which a script may change later."""
        self._kwargs = arguments
        vars(self).update(arguments)


class Augmenter(Dumpable):
    """A base for augmenters. A subclass defines `__call__`, from an image to an image."""

    def __call__(self, src: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, src).")


class SequentialAug(Augmenter, Plannable):
    """Applies the augmenters `ts` in turn."""

    def __init__(self, ts: Sequence[Any]) -> None:
        super().__init__()
        self.ts = ts

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [member.dumps() for member in self.ts]]

    def __call__(self, src: Any) -> Any:
        for member in self._ordered(_chance.generator()):
            src = member(src)
        return src

    def _members(self) -> Sequence[Any]:
        return self.ts

    def _in_line(self) -> Sequence[Any] | None:
        return self.ts

    def _ordered(self, rng: Rng) -> Sequence[Any]:
        return self.ts

    def _describe(self, edits: Edits, rng: Rng) -> None:
        for member in self._ordered(rng):
            member._describe(edits, rng)


class RandomOrderAug(SequentialAug):
    """Applies the augmenters `ts` in a random order."""

    def _in_line(self) -> None:
        return None

    def _ordered(self, rng: Rng) -> Sequence[Any]:
        return _chance.shuffled(list(self.ts), rng)


class ResizeAug(Augmenter, Plannable):
    """Resizes the shorter side to `size`."""

    _effect = Effect.MOVES
    size: int
    interp: int

    def __init__(self, size: int, interp: int = 2) -> None:
        side = validate.integer("size", size, 1, MAX_SIDE)
        self._keep(size=side, interp=_ops.checked_method("interp", interp))

    def __call__(self, src: Any) -> NDArray:
        return _functions.resize_short(src, self.size, self.interp)

    def _describe(self, edits: Edits, rng: Rng) -> None:
        _ops.resize_short(edits.plan, self.size, self.interp, rng)


class _ToSize(Augmenter, Plannable):
    _effect = Effect.MOVES
    size: Sequence[int]
    interp: int

    def __init__(self, size: Any, interp: int = 2) -> None:
        sides = _ops.checked_size("size", size)[::-1]
        kept = sides if isinstance(size, tuple) else list(sides)  # `cropped` tells them apart
        self._keep(size=kept, interp=_ops.checked_method("interp", interp))

    def _describe(self, edits: Edits, rng: Rng) -> None:
        _ops.resize(edits.plan, self.size[1], self.size[0], self.interp, rng)


class ForceResizeAug(_ToSize):
    """Stretches the image to `size`."""

    def __call__(self, src: Any) -> NDArray:
        return _functions.imresize(src, self.size[0], self.size[1], self.interp)


class _Crop(_ToSize):
    def __call__(self, src: Any) -> NDArray:
        def choose(plan: Plan) -> _ops.Window:
            return self._window(plan, _chance.generator())

        return _functions.cropped(type(self).__name__, src, choose, self.size, self.interp)[0]

    def _describe(self, edits: Edits, rng: Rng) -> None:
        edits.plan.crop(*self._window(edits.plan, rng))
        super()._describe(edits, rng)

    def _window(self, plan: Plan, rng: Rng) -> _ops.Window:
        raise NotImplementedError


class CenterCropAug(_Crop):
    """Crops `size` from the middle. A smaller image gives what it can, which is then enlarged."""

    def _window(self, plan: Plan, rng: Rng) -> _ops.Window:
        return _ops.centred(plan, *_ops.fitted(plan, self.size[1], self.size[0]))


class RandomCropAug(_Crop):
    """Crops `size` from anywhere. A smaller image gives what it can, which is then enlarged."""

    def _window(self, plan: Plan, rng: Rng) -> _ops.Window:
        return _ops.anywhere(plan, *_ops.fitted(plan, self.size[1], self.size[0]), rng)


class RandomSizedCropAug(_Crop):
    """Crops a random part, and resizes it to `size`.

    Args:
        area: the bounds of the part's share of the image, or just the lower one.
        ratio: the bounds of its width over its height.
    """

    area: Any
    ratio: Any

    def __init__(self, size: Any, area: Any, ratio: Any, interp: int = 2) -> None:
        super().__init__(size, interp)
        _ops.checked_areas("area", area)
        self._keep(size=self.size, area=area, ratio=_ops.checked_ratios(ratio), interp=self.interp)

    def _window(self, plan: Plan, rng: Rng) -> _ops.Window:
        areas = _ops.checked_areas("area", self.area)
        return _ops.random_window(plan, (self.size[1], self.size[0]), areas, self.ratio, rng)


def mirrored(src: Any) -> NDArray:
    image = np.asarray(src)
    # Reversing by `take` is several times faster than copying a reversed view.
    return _wrap(image.take(np.arange(image.shape[1])[::-1], 1))


class HorizontalFlipAug(Augmenter, Plannable):
    """Mirrors the image with the chance `p`."""

    p: float

    def __init__(self, p: float) -> None:
        self._keep(p=amount("p", p))

    def __call__(self, src: Any) -> Any:
        return mirrored(src) if _chance.generator().random() < self.p else src

    def _describe(self, edits: Edits, rng: Rng) -> None:
        if rng.random() < self.p:
            edits.plan.mirror_x()


class CastAug(Augmenter, Plannable):
    """Gives a copy of the dtype `typ`."""

    def __init__(self, typ: Any = "float32") -> None:
        super().__init__(type=np.dtype(typ).name)
        self.typ = typ

    @property
    def _effect(self) -> Effect:  # type: ignore[override]
        return Effect.FLOATS if np.dtype(self.typ) == np.float32 else Effect.UNKNOWN

    def __call__(self, src: Any) -> Any:
        return src.astype(self.typ)

    def _describe(self, edits: Edits, rng: Rng) -> None:
        """A planned image always ends as float32."""
