"""A transform of an image and its label, which a `DataLoader` can fuse with the decoding."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.arrays import Allocate
from recfeed._core.errors import SampleFault
from recfeed._core.plan import Plan, draw
from recfeed._core.randomness import Rng
from recfeed.compat.gluoncv._labels import Label, checked_rows
from recfeed.compat.gluoncv.data import batchify
from recfeed.compat.gluoncv.data.base import _Detection
from recfeed.compat.mxnet import _chance, _drawing
from recfeed.compat.mxnet.gluon.data._fusion import Fusable, Fused
from recfeed.compat.mxnet.gluon.data.dataloader import default_batchify_fn
from recfeed.compat.mxnet.ndarray import _batch, _wrap
from recfeed.detection._arrays import as_array
from recfeed.detection._targets import Matcher, Targets
from recfeed.transforms._step import Encoder, Step

Rows = NDArray[Any]
_OURS = (batchify.Stack, batchify.Pad, batchify.Append)


class PairTransform(Fusable, validate.Checked):
    """Gives a float32 image of 3 x height x width, and the label or else the anchors' targets."""

    _height: int
    _width: int
    _matcher: Matcher | None = None

    def __call__(self, src: Any, label: Any) -> tuple[Any, ...]:
        image, rng = as_array("src", src), _chance.generator()
        rows = checked_rows("label", label, 4 if self._matcher is None else 5)
        with _drawing.faults_of(type(self).__name__):
            plan = _drawing.plan_for(image)
            _require_rgb(plan)
            if image.dtype != np.uint8:
                return self._sample(*self._in_floats(image, rows, rng))
            rows = self._describe(plan, rows, rng)
            out = np.empty((1, 3, self._height, self._width), np.float32)
            draw(np.ascontiguousarray(image), plan, out, 0, interleaved=False)
            return self._sample(out[0], rows)

    def _describe(self, plan: Plan, rows: Rows, rng: Rng) -> Rows:
        """Add to the plan of an 8-bit image, and move the rows to match."""
        raise NotImplementedError

    def _in_floats(self, image: NDArray[Any], rows: Rows, rng: Rng) -> tuple[NDArray[Any], Rows]:
        """The same for an image of another dtype, which no plan can start from."""
        raise NotImplementedError

    def _sample(self, image: NDArray[Any], rows: Rows) -> tuple[Any, ...]:
        if self._matcher is None:
            return _wrap(image), rows.astype(np.float32)
        classes, offsets = self._matcher.targets([rows[:, :4]], [rows[:, 4]], np.float32)
        return _wrap(image), _wrap(classes[0]), _wrap(offsets[0])

    def _fused(self, dataset: Any, batchify_fn: Callable[[list[Any]], Any]) -> Fused | None:
        is_ours = isinstance(dataset, _Detection) and not dataset._runs_user_code()
        if not is_ours or type(self).__call__ is not PairTransform.__call__:
            return None
        fused = Fused(dataset._labelled(), [_Moving(self)], "float32", "NCHW")
        kind, functions = _fields(batchify_fn, 2 if self._matcher is None else 3)
        stacks = [fn is default_batchify_fn or type(fn) is batchify.Stack for fn in functions]
        if self._matcher is not None and stacks == [True] * 3:
            steps = [*fused.steps, _Matching(self._matcher)]
            return fused._replace(steps=steps, present=functools.partial(_with_targets, kind))
        is_plain = len(functions) == 2 and stacks[0] and (stacks[1] or type(functions[1]) in _OURS)
        if self._matcher is None and is_plain:
            return fused._replace(present=functools.partial(_with_labels, kind, functions[1]))
        return fused._replace(collate=_Collating(self, batchify_fn), present=lambda made: made)


def _require_rgb(plan: Plan) -> None:
    if plan.channels != 3:
        raise SampleFault("steps", f"the SSD's transforms need 3 channels, not {plan.channels}")


def _fields(batchify_fn: Any, count: int) -> tuple[type, tuple[Any, ...]]:
    """What a batch is, and the function for each of its fields if that is known."""
    if batchify_fn is default_batchify_fn:
        return list, (batchify_fn,) * count
    return tuple, batchify_fn._fn if type(batchify_fn) is batchify.Tuple else ()


def _with_targets(kind: type, made: Any) -> Any:
    return kind(map(_batch, (made.images, *made.targets)))


def _with_labels(kind: type, function: Callable[[list[Any]], Any], made: Any) -> Any:
    labels = function([label.rows.astype(np.float32) for label in made.targets])
    return kind((_batch(made.images), labels))


@dataclass(frozen=True)
class _Moving(Step):
    transform: PairTransform

    def describe(self, plan: Plan, rng: Rng) -> None:
        _require_rgb(plan)
        label: Label = cast(Any, plan).target
        label.rows = self.transform._describe(plan, label.in_pixels(plan.height, plan.width), rng)


@dataclass(frozen=True)
class _Matching(Encoder):
    matcher: Matcher

    def _accept(self, target: Any) -> None:
        """Every dataset's label will do."""

    def _require_size(self, height: int, width: int) -> None:
        """GluonCV's anchors are a plain array, which does not say what size it was made for."""

    def _encode(self, targets: list[Any], rows: int, allocate: Allocate) -> Targets:
        corners = [label.rows[:, :4] for label in targets]
        classes = [label.rows[:, 4] for label in targets]
        return self.matcher.targets(corners, classes, np.float32, rows, allocate)


class _Collating:
    """Hands any other `batchify_fn` the samples that calling the transform would give."""

    def __init__(self, transform: PairTransform, batchify_fn: Callable[[list[Any]], Any]) -> None:
        self._transform, self._batchify_fn = transform, batchify_fn
        self.__name__ = self.__qualname__ = "batchify_fn"  # as an error calls it

    def __call__(self, samples: list[Any]) -> Any:
        sample = self._transform._sample
        return self._batchify_fn([sample(image, label.rows) for image, label in samples])
