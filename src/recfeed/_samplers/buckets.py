"""The samplers that make batches of samples of like size or shape."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native, randomness, validate
from recfeed._core.errors import ConfigError
from recfeed._samplers.base import (
    PIECE,
    Drawn,
    Groups,
    Sampler,
    per_sample_array,
    permutation,
    pieces,
)

_MAX_BUCKETS = 10_000


class _Buckets(Sampler):
    """Shuffled batches of samples that share a value."""

    _makes_batches = True
    _how_to_join: str

    def __init__(self, values: NDArray[Any], batch_size: int, drop_last: bool) -> None:
        self._source_length = len(values)
        batch_size = validate.integer("batch_size", batch_size, 1)
        self._buckets = Groups(values)
        spans = [
            (start + offset, min(batch_size, size - offset))
            for start, size in zip(
                self._buckets.starts.tolist(), self._buckets.sizes.tolist(), strict=True
            )
            for offset in range(0, size, batch_size)
        ]
        self._splits_batches = not validate.flag("drop_last", drop_last)
        if drop_last:
            spans = [span for span in spans if span[1] == batch_size]
        if not spans:
            raise ConfigError(
                f"drop_last=True leaves nothing: no bucket fills batch_size={batch_size}. "
                f"Lower that, or {self._how_to_join}."
            )
        self._spans = np.array(spans, np.int64)

    def __len__(self) -> int:
        return len(self._spans)

    def _draw(self, rng: randomness.Rng) -> Drawn:
        starts, lengths = self._spans[permutation(rng, len(self._spans))].T
        bounds = np.concatenate([[0], np.cumsum(lengths)])
        rows = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)
        return Drawn(self._buckets.shuffled(rng)[rows], bounds)


class SizeBuckets(_Buckets):
    """Shuffled batches of samples of like size, so that little or no padding is needed.

    Every sample comes once. It makes whole batches, so the loader takes `batch_size=None`.

    Args:
        sizes: A (height, width) for each sample, such as `source.sizes`, or a length.
        batch_size: The number of samples in a batch, on each rank.
        buckets: By default a batch holds one size only, and can be stacked. A number divides the
            samples evenly into that many buckets instead: by aspect ratio and then area, or by
            length.
        drop_last: Whether to leave out each bucket's short batch. If the batches do not divide
            evenly among several ranks, a few are halved, or with this option left out.

    Example:
        >>> sampler = rf.samplers.SizeBuckets(source.sizes, batch_size=8)
        >>> loader = rf.Loader(source, sampler=sampler, batch_size=None)
    """

    __module__ = "recfeed.samplers"
    _how_to_join = "pass buckets= to join sizes"

    def __init__(
        self,
        sizes: Iterable[Any],
        batch_size: int,
        *,
        buckets: int | None = None,
        drop_last: bool = False,
    ) -> None:
        array = per_sample_array("sizes", sizes)
        if array.dtype.kind not in "iuf" or array.shape[1:] not in ((), (2,)) or array.min() < 0:
            raise ConfigError("sizes must have a length, or a (height, width), for each sample.")
        if buckets is not None:
            array = _bucket_numbers(array, validate.integer("buckets", buckets, 1))
        super().__init__(array, batch_size, drop_last)


def _bucket_numbers(sizes: NDArray[Any], buckets: int) -> NDArray[np.int64]:
    values = sizes.astype(np.float64)
    if values.ndim == 1:
        order = np.argsort(values, kind="stable")
    else:
        heights, widths = values.T
        order = np.lexsort((heights * widths, widths / np.maximum(heights, 1)))
    numbers = np.empty(len(values), np.int64)
    numbers[order] = np.arange(len(values)) * min(buckets, len(values)) // len(values)
    return numbers


class AspectBuckets(_Buckets):
    """Shuffled batches of images that go to the same size, which `T.ResizeToBucket` gives them.

    An image belongs to the bucket whose aspect ratio is nearest on a log scale. Of buckets with
    one ratio, it takes the nearest in area. Every sample comes once. One whose header cannot be
    read joins the fullest bucket, where the loader's `on_error` deals with it. The sampler makes
    whole batches, so the loader takes `batch_size=None`.

    Args:
        source: The source, whose headers are read now, or a (height, width) for each sample.
        buckets: The sizes, each as (height, width).
        batch_size: The number of samples in a batch, on each rank.
        drop_last: Whether to leave out each bucket's short batch. If the batches do not divide
            evenly among several ranks, a few are halved, or with this option left out.

    Example:
        >>> sampler = rf.samplers.AspectBuckets(source, [(64, 64), (48, 80), (80, 48)], 8)
        >>> loader = rf.Loader(source, [T.ResizeToBucket()], sampler=sampler, batch_size=None)
    """

    __module__ = "recfeed.samplers"
    _how_to_join = "list fewer buckets"

    def __init__(
        self,
        source: Any,
        buckets: Iterable[Sequence[int]],
        batch_size: int,
        *,
        drop_last: bool = False,
    ) -> None:
        # Reading the headers can take long, so the options are checked first.
        self._sizes = _bucket_sizes(buckets)
        validate.integer("batch_size", batch_size, 1)
        validate.flag("drop_last", drop_last)
        sizes = _sizes_of(source)
        is_known = sizes.min(axis=1) > 0
        self._numbers = np.zeros(len(sizes), np.int16)
        self._numbers[is_known] = known = _nearest(sizes[is_known], np.array(self._sizes))
        self._numbers[~is_known] = np.bincount(known, minlength=1).argmax()
        super().__init__(self._numbers, batch_size, drop_last)

    def _bucket_of(self, index: int) -> tuple[int, int]:
        return self._sizes[int(self._numbers[index])]


class RectangularBatches(Sampler):
    """Batches of images of like shape, for validating a detector with little padding.

    The images are sorted by aspect ratio, and every one comes once, in the same order in each
    epoch. `T.Letterbox(size, stride=32)` pads each batch only to its own smallest rectangle. The
    sampler makes whole batches, so the loader takes `batch_size=None`.

    Args:
        source: The source, whose headers are read now, or a (height, width) for each sample.
        size: The `Letterbox`'s size, as (height, width) or one number for a square.
        batch_size: The number of samples in a batch, on each rank.

    Example:
        >>> sampler = rf.samplers.RectangularBatches(source, 640, 16)
        >>> steps = [T.Letterbox(640, stride=32, scale_up=False)]
        >>> loader = rf.Loader(source, steps, sampler=sampler, batch_size=None)
    """

    __module__ = "recfeed.samplers"
    _makes_batches = _splits_batches = True

    def __init__(self, source: Any, size: int | Sequence[int], batch_size: int) -> None:
        sides = validate.items("size", size, (1, 2))
        frame = np.resize([validate.integer("size", s, 1, _native.MAX_SIDE) for s in sides], 2)
        self._batch_size = validate.integer("batch_size", batch_size, 1)
        sizes = np.maximum(_sizes_of(source), 1)  # an unreadable header counts as a square
        self._source_length = len(sizes)
        self._order = np.argsort(sizes[:, 0] / sizes[:, 1], kind="stable")
        self._sorted_positions = np.argsort(self._order)
        fitted = np.rint(sizes * (frame / sizes).min(axis=1, keepdims=True)).astype(np.int64)
        self._bounds = np.append(np.arange(0, len(sizes), batch_size), len(sizes))
        self._sizes = np.maximum.reduceat(fitted[self._order], self._bounds[:-1]).clip(1)

    def __len__(self) -> int:
        return len(self._sizes)

    def _draw(self, rng: randomness.Rng) -> Drawn:
        return Drawn(self._order, self._bounds)

    def _bucket_of(self, index: int) -> tuple[int, int]:
        height, width = self._sizes[self._sorted_positions[index] // self._batch_size].tolist()
        return height, width


def _sizes_of(source: Any) -> NDArray[Any]:
    sizes = per_sample_array("source", getattr(source, "sizes", source))
    if sizes.dtype.kind not in "iu" or sizes.shape[1:] != (2,) or sizes.min() < 0:
        raise ConfigError("source must be an rf.Source, or a (height, width) for each sample.")
    return sizes


def _bucket_sizes(buckets: Any) -> list[tuple[int, int]]:
    validate.require_ordered("buckets", buckets)
    given = list(islice(buckets, _MAX_BUCKETS + 1)) if isinstance(buckets, Iterable) else []
    if not 1 <= len(given) <= _MAX_BUCKETS:
        raise ConfigError(f"buckets must list from 1 to {_MAX_BUCKETS:,} of (height, width).")

    def side(value: Any) -> int:
        return validate.integer("A side in buckets", value, 1, _native.MAX_SIDE)

    pairs = (validate.items("A (height, width) in buckets", size, (2,)) for size in given)
    return [(side(height), side(width)) for height, width in pairs]


def _nearest(sizes: NDArray[Any], buckets: NDArray[Any]) -> NDArray[np.intp]:
    """The number of each size's bucket."""
    numbers = np.empty(len(sizes), np.intp)
    for piece in pieces(len(sizes), PIECE // len(buckets)):
        down, across = np.moveaxis(np.log(sizes[piece, None] / buckets), 2, 0)
        # The margin keeps rounding from deciding a tie, perhaps differently on each rank.
        aspect = np.abs(down - across)
        is_nearest = aspect <= aspect.min(axis=1, keepdims=True) + 1e-12
        area = np.where(is_nearest, np.abs(down + across), np.inf)
        numbers[piece] = (area <= area.min(axis=1, keepdims=True) + 1e-12).argmax(axis=1)
    return numbers
