"""Recognises a dataset whose decoding and transforms can run as one native plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from recfeed._core.plan import Plan
from recfeed._core.randomness import Rng
from recfeed._sources.base import Source, Subset
from recfeed._sources.chunk import CHANNELS
from recfeed.compat.mxnet import _ops
from recfeed.compat.mxnet._array import wrap
from recfeed.compat.mxnet.gluon.data.dataset import _Chosen, _Mapped, _OnFirst
from recfeed.compat.mxnet.gluon.data.vision import transforms as V
from recfeed.compat.mxnet.gluon.data.vision.datasets import ImageFolderDataset, ImageRecordDataset
from recfeed.transforms._loader_plan import LoaderPlan
from recfeed.transforms._step import Step
from recfeed.transforms._user import PythonStep


def _as_list(made: Any) -> Any:
    labels = made.targets  # a record's single label is a Python float, and so float64
    is_single = labels.ndim == 1 and labels.dtype == np.float32
    return [wrap(made.images), wrap(labels.astype(np.float64) if is_single else labels)]


class Fused(NamedTuple):
    """The arguments of a loader, and what turns its batches into Gluon's."""

    source: Source
    steps: list[Step]
    dtype: str = "uint8"
    layout: str = "NHWC"
    collate: Any = "stack"
    present: Callable[[Any], Any] = _as_list


class Fusable:
    """A transform of whole samples that knows how to join its dataset's decoding."""

    def _fused(self, dataset: Any, batchify_fn: Callable[[list[Any]], Any]) -> Fused | None:
        """`dataset` is no view of another, and has no transform of its own but this one."""
        raise NotImplementedError


def fuse(dataset: Any, batchify_fn: Any, stacks: bool) -> Fused | None:
    """None if the user's code makes the samples. `stacks` says that the batching is Gluon's own."""
    functions: list[Any] = []
    choices: list[Sequence[Any]] = []
    while type(dataset) in (_Mapped, _Chosen):
        if type(dataset) is _Chosen:
            choices.append(dataset._indices)
        else:
            functions.insert(0, dataset._fn)
        dataset = dataset._data
    if (own := getattr(dataset, "_transform", None)) is not None:
        functions.insert(0, own)
    if len(functions) == 1 and isinstance(functions[0], Fusable):
        fused = functions[0]._fused(dataset, batchify_fn)
    else:
        fused = _on_images(dataset, functions) if stacks else None
    if fused is None or not choices:
        return fused
    positions = np.arange(len(fused.source))
    for indices in reversed(choices):
        positions = positions[np.asarray(indices, np.int64)]
    return fused._replace(source=Subset(fused.source, positions))


def _on_images(dataset: Any, functions: list[Any]) -> Fused | None:
    is_known = all(type(fn) is _OnFirst and V._is_known(fn.fn) for fn in functions)
    if not is_known or (source := _source_of(dataset)) is None:
        return None
    transforms = [transform for fn in functions for transform in fn.fn._flattened()]
    count = next((i for i, t in enumerate(transforms) if not t._is_planned()), len(transforms))
    steps: list[Step] = [_Planned(transform) for transform in transforms[:count]]
    if not (rest := transforms[count:]):
        return Fused(source, steps)
    if standard := _standardizing(rest, CHANNELS[source._decoding.mode]):
        return Fused(source, [*steps, standard[0]], standard[1], "NCHW")
    return Fused(source, [*steps, _InFloats(rest)])


def _source_of(dataset: Any) -> Source | None:
    for kind in (ImageRecordDataset, ImageFolderDataset):
        own = type(dataset)
        if issubclass(own, kind) and (own.__getitem__, own.__len__) == (
            kind.__getitem__,
            kind.__len__,
        ):
            return cast(Source | None, dataset._source())
    return None


def _standardizing(transforms: list[Any], channels: int) -> tuple[Step, str] | None:
    """`ToTensor`, then perhaps `Normalize`, then perhaps a `Cast`, are the write into the batch."""
    rest, dtype = list(transforms), "float32"
    if type(rest[-1]) is V.Cast and rest[-1]._dtype.name in ("float32", "float16"):
        dtype = rest.pop()._dtype.name
    normalize = rest.pop() if rest and type(rest[-1]) is V.Normalize else V.Normalize()
    if list(map(type, rest)) != [V.ToTensor] or not normalize._fits(channels):
        return None
    columns = np.broadcast_arrays(normalize._mean, normalize._std, np.zeros(channels))
    return _Standardize(np.stack(columns, 1).ravel().tolist()), dtype


@dataclass(frozen=True)
class _Planned(Step):
    transform: Any

    def describe(self, plan: Plan, rng: Rng) -> None:
        self.transform._describe(plan, rng)


@dataclass(frozen=True)
class _Standardize(Step):
    numbers: list[float]

    def describe(self, plan: Plan, rng: Rng) -> None:
        plan.add(_ops.STANDARDIZE, _ops.GLUON_FORMULA, *self.numbers)


@dataclass(frozen=True)
class _InFloats(PythonStep):
    """The rest of a chain that has left 8 bits. It is our own code, so threads may run it."""

    transforms: list[Any]

    def describe(self, plan: Plan, rng: Rng) -> None:
        sample = cast(LoaderPlan, plan)
        values = sample.take_pixels()
        for transform in self.transforms:
            values = transform._apply(values, rng)
        sample.go_on_from(values, "the transforms")
