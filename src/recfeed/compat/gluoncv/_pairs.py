"""A transform of an image and its label, which a `DataLoader` can fuse with the decoding."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, cast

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
from recfeed.compat.mxnet import _chance, _drawing, _ops
from recfeed.compat.mxnet.gluon.data._fusion import Fusable, Fused
from recfeed.compat.mxnet.gluon.data.dataloader import default_batchify_fn
from recfeed.compat.mxnet.gluon.data.vision.transforms import Normalize, ToTensor
from recfeed.compat.mxnet.ndarray import _wrap
from recfeed.detection._arrays import as_array
from recfeed.detection._targets import Matcher, Targets
from recfeed.transforms._step import Encoder, Step

Rows = NDArray[Any]
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


class PairTransform(Fusable, validate.Checked):
    """Gives a float32 image of 3 x height x width, and the label or else the anchors' targets."""

    _matcher: Matcher | None = None
    _has_one_size: ClassVar[bool] = True

    def __init__(self, mean: Any, std: Any) -> None:
        self._mean, self._std = (
            np.resize(
                [validate.real(name, v, low, 1e4) for v in validate.items(name, own, (1, 3))], 3
            )
            for name, own, low in (("mean", mean, -1e4), ("std", std, 1e-6))
        )
        self._standards = np.stack([self._mean, self._std, np.zeros(3)], 1).ravel().tolist()

    def __call__(self, src: Any, label: Any) -> tuple[Any, ...]:
        image, rng = as_array("src", src), _chance.generator()
        rows = checked_rows("label", label, 4 if self._matcher is None else 5)
        with _drawing.faults_of(type(self).__name__):
            plan = _drawing.plan_for(image)
            _require_rgb(plan)
            if image.dtype != np.uint8:
                return self._sample(*self._in_floats(image, rows, rng), len(image))
            rows = self._describe(plan, rows, rng)
            out = np.empty((1, 3, plan.height, plan.width), np.float32)
            draw(np.ascontiguousarray(image), plan, out, 0, interleaved=False)
            return self._sample(out[0], rows, len(image))

    def _describe(self, plan: Plan, rows: Rows, rng: Rng) -> Rows:
        """Add to the plan of an 8-bit image, and move the rows to match."""
        raise NotImplementedError

    def _in_floats(self, image: NDArray[Any], rows: Rows, rng: Rng) -> tuple[NDArray[Any], Rows]:
        """The same for an image of another dtype, which no plan can start from."""
        raise NotImplementedError

    def _standardize(self, plan: Plan) -> None:
        plan.add(_ops.STANDARDIZE, _ops.GLUON_FORMULA, *self._standards)

    def _standardized(self, image: Any) -> NDArray[Any]:
        return np.asarray(Normalize(self._mean, self._std)(ToTensor()(image)))

    def _sample(self, image: NDArray[Any], rows: Rows, old_height: int) -> tuple[Any, ...]:
        if self._matcher is None:
            return _wrap(image), rows.astype(np.float32)
        classes, offsets = self._matcher.targets([rows[:, :4]], [rows[:, 4]], np.float32)
        return _wrap(image), _wrap(classes[0]), _wrap(offsets[0])

    def _fused(self, dataset: Any, batchify_fn: Callable[[list[Any]], Any]) -> Fused | None:
        is_ours = isinstance(dataset, _Detection) and not dataset._runs_user_code()
        if not is_ours or type(self).__call__ is not PairTransform.__call__:
            return None
        fused = Fused(dataset._labelled(), [Moving((self,))], "float32", "NCHW")
        if not self._has_one_size and batchify._is_ours(batchify_fn):
            collating = _Collating(self, batchify._sharing_memory(batchify_fn))
            return fused._replace(collate="list", present=collating.of_batch)
        kind, functions = _fields(batchify_fn, 2 if self._matcher is None else 3)
        stacks = [fn is default_batchify_fn or type(fn) is batchify.Stack for fn in functions]
        if self._matcher is not None and stacks == [True] * 3:
            steps = [*fused.steps, _Matching(self._matcher)]
            return fused._replace(steps=steps, present=functools.partial(_with_targets, kind))
        is_plain = len(functions) == 2 and stacks[0] and batchify._is_ours(batchify_fn)
        if self._matcher is None and is_plain:
            return fused._replace(present=functools.partial(_with_labels, kind, functions[1]))
        return fused._replace(collate=_Collating(self, batchify_fn), present=lambda made: made)


def _require_rgb(plan: Plan) -> None:
    if plan.channels != 3:
        raise SampleFault("steps", f"GluonCV's presets need 3 channels, not {plan.channels}")


def _fields(batchify_fn: Any, count: int) -> tuple[type, tuple[Any, ...]]:
    """What a batch is, and the function for each of its fields if that is known."""
    if batchify_fn is default_batchify_fn:
        return list, (batchify_fn,) * count
    return tuple, batchify_fn._fn if type(batchify_fn) is batchify.Tuple else ()


def _with_targets(kind: type, made: Any) -> Any:
    return kind(map(_wrap, (made.images, *made.targets)))


def _with_labels(kind: type, function: Callable[[list[Any]], Any], made: Any) -> Any:
    labels = function([label.rows.astype(np.float32) for label in made.targets])
    return kind((_wrap(made.images), labels))


@dataclass(frozen=True)
class Moving(Step):
    """Plans the transform that the sample's label has chosen, and moves the label's rows."""

    transforms: tuple[PairTransform, ...]

    def describe(self, plan: Plan, rng: Rng) -> None:
        _require_rgb(plan)
        label: Label = cast(Any, plan).target
        rows, label.height = label.in_pixels(plan.height, plan.width), plan.height
        label.rows = self.transforms[label.choice]._describe(plan, rows, rng)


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
    """Hands a `batchify_fn` the samples that calling the transform would give."""

    def __init__(self, transform: PairTransform, batchify_fn: Callable[[list[Any]], Any]) -> None:
        self._transform, self._batchify_fn = transform, batchify_fn
        self.__name__ = self.__qualname__ = "batchify_fn"  # as an error calls it

    def __call__(self, samples: Iterable[Any]) -> Any:
        sample = self._transform._sample
        return self._batchify_fn([sample(image, own.rows, own.height) for image, own in samples])

    def of_batch(self, made: Any) -> Any:
        return self(zip(made.images, made.targets, strict=True))
