"""Checks a loader's source and options against each other, and chooses its batch builder."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

from recfeed._core import validate
from recfeed._core.arrays import described
from recfeed._core.errors import ConfigError, SampleError
from recfeed._core.spatial import SpatialTargets
from recfeed._loader import detectors
from recfeed._loader.builder import BatchBuilder
from recfeed._loader.collate import MODES, PaddingRule
from recfeed._loader.error_policy import error_limit
from recfeed._loader.fields import IMAGE, Fields
from recfeed._loader.image_builder import ImageBuilder
from recfeed._loader.item_builder import ItemBuilder
from recfeed._loader.mix import REFUSAL
from recfeed._loader.order import Order
from recfeed._loader.output import OutputSpec
from recfeed._loader.pictures import Host
from recfeed._loader.pipeline import Mixing, Pipeline
from recfeed._samplers.buckets import AspectBuckets
from recfeed._sources.base import Source
from recfeed._sources.chunk import CHANNELS
from recfeed.transforms._user import is_library_transform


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


def translated_steps(steps: Any) -> list[Any]:
    """Those of other libraries, from whose attributes a builder makes steps of its own."""
    given = steps if isinstance(steps, (list, tuple)) else [steps]
    return list(filter(is_library_transform, given))


def make_builder(
    source: Any,
    steps: Any,
    names: Mapping[Any, str] | None,
    output: OutputSpec,
    order: Order,
    collate: Any,
    on_error: Any,
    max_errors: Any,
    pad_to_multiple_of: Any = None,
    max_objects: Any = None,
) -> BatchBuilder:
    """`names` are those of the fields of a dict batch, by key."""
    if not callable(collate):
        validate.choice("collate", collate, MODES)
    elif order.last_batch == "pad":
        raise ConfigError(
            "last_batch='pad' conflicts with a collate function, whose result is returned "
            "unchanged. Pad in that function, or use last_batch='keep'."
        )
    validate.choice("on_error", on_error, ("raise", "skip", "replace"))
    is_source = isinstance(source, Source)
    channels = (
        CHANNELS[source._decoding.mode] if is_source and not source._decodes_itself() else None
    )
    is_stored = is_source and source._decoding.is_stored
    classes = getattr(source, "classes", None)
    pipeline = Pipeline.checked(steps, channels or None, output.dtype, classes, is_stored)
    if is_stored and output.cuda:
        raise ConfigError(
            f'device={output.cuda!r} conflicts with mode="stored", since the kernels take only '
            "8 bits. Leave the device out, and move each batch with `batch.to(device)`."
        )
    padding = _padding_rule(pad_to_multiple_of, max_objects, collate, source)
    if makes_dict := isinstance(collate, str) and collate in detectors.IMAGE_KEYS:
        names = detectors.field_names(collate, names or {})
    handles_images = is_source or bool(pipeline.steps) or makes_dict or padding != PaddingRule()
    if handles_images and not pipeline.runs_outside_code:  # MXNet's steps make their own form
        output = dataclasses.replace(output, is_dtype_given=False, is_layout_given=False)
    fields = Fields.checked(names, source, handles_images, pipeline.has_views) if names else None
    common = (
        *(source, output, collate, fields, order.seed),
        (order.batch_size or 0) if order.last_batch == "pad" else 0,
        on_error,
        error_limit(max_errors),
        order.sampler is not None,
    )
    if pipeline.needs_buckets and not isinstance(order.sampler, AspectBuckets):
        raise ConfigError(
            "ResizeToBucket takes each batch's size from the sampler. Pass "
            "sampler=rf.samplers.AspectBuckets(source, buckets, batch_size) and batch_size=None."
        )
    if pipeline.mixing:
        _check_mixing(pipeline.mixing, source, pipeline, collate)
    if collate in detectors.MODES:
        _check_detector(collate, source, pipeline)
    if pipeline.overlays_before:
        _check_overlays(source, pipeline)
    if fields:
        _check_fields(fields, pipeline, collate if not handles_images else None)
    if handles_images:
        mode = padding.image_mode(collate)
        is_drawn_padded = mode == "pad" and not (pipeline.has_views or is_stored)
        multiple = (padding.multiple or 1) * is_drawn_padded
        host = Host(output, len(pipeline.views), mode == "stack", multiple)
        return ImageBuilder(*common, pipeline, host, padding=padding)
    if output.is_dtype_given or output.is_layout_given:
        raise ConfigError(
            "dtype and layout apply to an rf.Source or to steps. With neither, samples are "
            "collated as they are. Leave both out, or add a step."
        )
    return ItemBuilder(*common)


def _check_fields(fields: Fields, pipeline: Pipeline, collate_of_items: Any) -> None:
    if pipeline.mixing and not fields.wants(IMAGE):
        raise ConfigError("MixUp and CutMix need the field 'image'. Add it, or remove them.")
    if (pipeline.mixing or pipeline.encoder) and not fields.has_target:
        raise ConfigError(
            "MixUp, CutMix and SSDTargets make the field 'target'. Add it, or remove that step."
        )
    if pipeline.runs_user_code and fields.wants("crop_top_left", "matrix"):
        raise ConfigError(
            "The fields 'crop_top_left' and 'matrix' conflict with a step that runs your own code, "
            "which may move the pixels in ways that recfeed cannot know. Use built-in steps."
        )
    if collate_of_items == "torchvision":
        raise ConfigError(
            "collate='torchvision' conflicts with fields on a data set that has no steps. Remove "
            "one of them."
        )


def _check_mixing(mixing: Mixing, source: Any, pipeline: Pipeline, collate: Any) -> None:
    if collate != "stack":
        raise ConfigError(
            f"collate={collate!r} conflicts with MixUp and CutMix, which need a stacked batch. "
            "Remove one of them."
        )
    target = _first_target(source, pipeline)
    if SpatialTargets(target):
        raise ConfigError(f"{REFUSAL}.")
    if type(target) is int and target == -1 and source.classes is None and _is_unlabelled(source):
        raise ConfigError(
            "MixUp and CutMix mix classes, but the source has no labels: its targets are -1. Give "
            "it labels, or remove those steps."
        )
    if mixing.num_classes is None and isinstance(target, int):
        raise ConfigError(
            "MixUp and CutMix need num_classes, since the source does not name its classes."
        )


def _is_unlabelled(source: Source) -> bool:
    """By a few samples from all over it. A set may also be labelled in part."""
    with contextlib.suppress(SampleError):
        spread = range(0, len(source), -(-len(source) // 16))
        return all(type(t := source.targets[index]) is int and t == -1 for index in spread)
    return False


def _padding_rule(multiple: Any, max_objects: Any, collate: Any, source: Any) -> PaddingRule:
    if multiple is not None:
        multiple = validate.integer("pad_to_multiple_of", multiple, 1, 2**16)
        if collate not in ("pad", "detr", "yolo"):
            raise ConfigError("pad_to_multiple_of needs collate='pad', 'detr' or 'yolo'. Pass one.")
        if isinstance(source, Source) and "partner" in source._field_kinds().values():
            raise ConfigError(
                "pad_to_multiple_of conflicts with pairs of images, whose scales may differ. Crop "
                "them to a multiple instead."
            )
    if max_objects is not None:
        max_objects = validate.integer("max_objects", max_objects, 1, 2**24)
        if collate != "pad":
            raise ConfigError("max_objects needs collate='pad'. Pass that, or leave it out.")
    return PaddingRule(multiple, max_objects)


def _check_detector(mode: Any, source: Any, pipeline: Pipeline) -> None:
    if pipeline.has_views or pipeline.encoder:
        name = "Views" if pipeline.has_views else type(pipeline.encoder).__name__
        raise ConfigError(f"collate={mode!r} conflicts with {name}. Remove one of them.")
    target = _first_target(source, pipeline)
    if target is not None and detectors.Objects.of(target) is None:
        raise ConfigError(
            f"{detectors.needs_boxes(mode)}, but the source has {described(target)}. Use another "
            "collate."
        )


def _check_overlays(source: Any, pipeline: Pipeline) -> None:
    target = _first_target(source, pipeline)
    if target is not None and not SpatialTargets(target).boxes:
        raise ConfigError(
            "Mosaic, MixObjects and CopyPaste join the rf.Boxes of several samples, but the source "
            f"has {described(target)} as its target. For classes, use MixUp or CutMix."
        )


def _first_target(source: Any, pipeline: Pipeline) -> Any:
    """None if only the user's code could tell what the steps make of it."""
    if isinstance(source, Source) and not source._runs_user_code() and not pipeline.maps_targets:
        with contextlib.suppress(SampleError):
            return source.targets[0]
    return None
