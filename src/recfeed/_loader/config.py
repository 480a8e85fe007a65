"""Checks a loader's source and options against each other, and chooses its job."""

from __future__ import annotations

import contextlib
from typing import Any

from recfeed._core import validate
from recfeed._core.collate import MODES, NEEDS_BOXES, for_torchvision
from recfeed._core.errors import ConfigError, SampleError
from recfeed._core.targets import Parts
from recfeed._loader.builder import BatchBuilder
from recfeed._loader.eager_plan import described
from recfeed._loader.image_builder import ImageBuilder
from recfeed._loader.item_builder import ItemBuilder
from recfeed._loader.mix import REFUSAL
from recfeed._loader.order import Order
from recfeed._loader.output import OutputSpec
from recfeed._loader.pipeline import Mixing, Pipeline
from recfeed._sources.base import Source
from recfeed._sources.chunk import CHANNELS


def length_of(source: Any) -> int:
    if isinstance(source, (str, bytes)) or hasattr(source, "__fspath__"):
        raise ConfigError(f"source is the path {source!r}. Pass rf.open({source!r}) instead.")
    if not (hasattr(source, "__len__") and hasattr(source, "__getitem__")):
        raise ConfigError(
            f"source must have __len__ and __getitem__, and a {type(source).__name__} has not. "
            "For an IterableDataset, use recfeed.compat.torch.DataLoader."
        )
    if not (length := len(source)):
        raise ConfigError("The source is empty: it has no samples to load.")
    return length


def make_job(
    source: Any,
    steps: Any,
    form: OutputSpec,
    order: Order,
    collate: Any,
    on_error: Any,
    max_errors: Any,
) -> BatchBuilder:
    if not callable(collate):
        validate.choice("collate", collate, MODES)
    elif order.last_batch == "pad":
        raise ConfigError(
            "last_batch='pad' conflicts with a collate function, whose result is returned "
            "unchanged. Pad in that function, or use last_batch='keep'."
        )
    common = (
        source,
        form,
        collate,
        order.seed,
        (order.batch_size or 0) if order.last_batch == "pad" else 0,
        validate.choice("on_error", on_error, ("raise", "skip", "replace")),
        validate.integer("max_errors", max_errors, 0),
        order.sampler is not None,
    )
    is_source = isinstance(source, Source)
    channels = (
        CHANNELS[source._decoding.mode] if is_source and not source._decodes_itself() else None
    )
    chain = Pipeline.checked(steps, channels, form.dtype, getattr(source, "classes", None))
    if chain.mixing:
        _check_mixing(chain.mixing, source, chain, collate)
    if collate == "torchvision":
        _check_torchvision(source, chain)
    if is_source or chain.steps:
        return ImageBuilder(*common, chain)
    if (form.dtype, form.layout) != ("float32", "NCHW"):
        raise ConfigError(
            f"dtype={form.dtype!r} and layout={form.layout!r} apply to an rf.Source or to steps. "
            "With neither, samples are collated as they are. Remove the option, or add a step."
        )
    return ItemBuilder(*common)


def _check_mixing(mixing: Mixing, source: Any, chain: Pipeline, collate: Any) -> None:
    if collate != "stack":
        raise ConfigError(
            f"collate={collate!r} conflicts with MixUp and CutMix, which need a stacked batch. "
            "Remove one of them."
        )
    target = _first_target(source, chain)
    if Parts(target):
        raise ConfigError(f"{REFUSAL}.")
    if mixing.num_classes is None and isinstance(target, int):
        raise ConfigError(
            "MixUp and CutMix need num_classes, since the source does not name its classes."
        )


def _check_torchvision(source: Any, chain: Pipeline) -> None:
    if chain.has_views or chain.encoder:
        name = "Views" if chain.has_views else type(chain.encoder).__name__
        raise ConfigError(f"collate='torchvision' conflicts with {name}. Remove one of them.")
    target = _first_target(source, chain)
    if target is not None and for_torchvision(target) is None:
        raise ConfigError(
            f"{NEEDS_BOXES}, but the source has {described(target)}. Use another collate."
        )


def _first_target(source: Any, chain: Pipeline) -> Any:
    """None if only the user's code could tell what the steps make of it."""
    if isinstance(source, Source) and not source._runs_user_code() and not chain.maps_targets:
        with contextlib.suppress(SampleError):
            return source.targets[0]
    return None
