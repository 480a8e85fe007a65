"""Where a job's images are rendered to, and how they and their targets become a batch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core.collate import Collator
from recfeed._core.errors import RecfeedError, SampleFault
from recfeed._core.plan import Plan
from recfeed._core.targets import Boxes, Parts
from recfeed._loader import mix
from recfeed._loader.batch import Batch
from recfeed._loader.builder import BatchBuilder, listed, picked
from recfeed._loader.eager_plan import RawOutput
from recfeed._loader.partial_batch import BatchResult, PartialBatch
from recfeed._loader.pipeline import Pipeline
from recfeed._sources.base import Source
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS


class NoTarget:
    """The target of a data set that returns bare images."""


class _Joined(NamedTuple):
    views: list[Any]  # rendered images, or `RawOutput`
    targets: Any


@dataclass(frozen=True)
class CanvasJob(BatchBuilder):
    """Images that are to be stacked go straight into their view's canvas."""

    chain: Pipeline

    def present(self, made: BatchResult) -> Any:
        if not isinstance(self.collate, str):
            return made.data
        images = self._presented(made.data.views)
        if made.data.targets is NoTarget:
            return images
        return Batch(images, self.form.arrays(made.data.targets), self.form.arrays(made.indices))

    def _presented(self, views: list[Any]) -> Any:
        form = self.form
        shown = [form.arrays(v.value) if type(v) is RawOutput else form.images(v) for v in views]
        return tuple(shown) if self.chain.has_views else shown[0]

    def _check_size(self, plan: Plan) -> None:
        is_source = isinstance(self.source, Source)
        limit = self.source._decoding.max_pixels if is_source else DEFAULT_MAX_PIXELS
        if plan.height * plan.width > limit:
            raise SampleFault(
                "steps",
                f"the steps make it {plan.height} x {plan.width} pixels, and the limit is "
                f"max_pixels={limit}. Cap the size, or raise that option",
            )

    def _place_of(
        self, draft: PartialBatch, view: int, row: int, plan: Plan
    ) -> tuple[NDArray[Any], int]:
        """The array of images, and the row in it, that a plan's result goes to."""
        self._check_size(plan)
        draft.loose.pop((view, row), None)  # of an earlier attempt
        images, is_canvas = self._place(draft, view, row, plan.height, plan.width, plan.channels)
        return images, row if is_canvas else 0

    def _place(
        self, draft: PartialBatch, view: int, row: int, *size: int
    ) -> tuple[NDArray[Any], bool]:
        """The view's canvas if the image fits in it, and otherwise an array of that one image."""
        if (canvas := self._canvas(draft, view, *size)) is not None:
            return canvas, True
        images = np.empty((1, *self.form.stored_shape(*size)), self.form.storage)
        draft.loose[view, row] = images[0]
        return images, False

    def _canvas(
        self, draft: PartialBatch, view: int, height: int, width: int, channels: int
    ) -> Any:
        """The view's array of images, or None if an image of that size has no place in it."""
        if self.collate != "stack":
            return None
        shape = self.form.stored_shape(height, width, channels)
        if view not in draft.canvases:
            canvas = draft.bench.allocate((draft.rows, *shape), self.form.storage)
            draft.canvases.setdefault(view, canvas)
        return draft.canvases[view] if draft.canvases[view].shape[1:] == shape else None

    def _joined(self, draft: PartialBatch, kept: list[int], collator: Collator) -> _Joined:
        views = [
            self._join_view(draft, view, kept, collator) for view in range(len(self.chain.views))
        ]
        targets = picked(draft.values, kept)
        if self.chain.encoder and self.collate != "list":
            real = collator.real(targets)
            return _Joined(
                views, self.chain.encoder._encode(real, collator.rows, collator.allocate)
            )
        targets = self._encoded_singly(targets)
        if self.collate == "torchvision":
            return _Joined(
                views, collator.detections([None if t is NoTarget else t for t in targets])
            )
        if targets[0] is NoTarget and all(target is NoTarget for target in targets):
            return _Joined(views, NoTarget)
        # Boxes that have followed a plan are new already, unless the user's code has had them.
        is_list = self.collate != "pad" and len(collator.real(targets)) == collator.rows
        if (
            type(targets[0]) is Boxes
            and is_list
            and not self.runs_user_code
            and not self.chain.mixing
        ):
            return _Joined(views, targets)
        joined = collator.join(targets, "targets")
        if self.chain.mixing:
            is_rendered = type(views[0]) is not RawOutput
            images = views[0] if is_rendered else views[0].value
            interleaved, key = is_rendered and self.form.interleaved, self._batch_key(draft)
            joined = mix.mix(
                images, interleaved, joined, len(collator.real(kept)), self.chain.mixing, key
            )
        return _Joined(views, joined)

    def _join_view(
        self, draft: PartialBatch, view: int, kept: list[int], collator: Collator
    ) -> Any:
        canvas: Any = draft.canvases.get(view)
        if not draft.loose or not any((view, row) in draft.loose for row in kept):
            kept = collator.real(kept)
            if len(kept) < len(canvas):
                for to, row in enumerate(kept):
                    if to != row:
                        canvas[to] = canvas[row]
                canvas[len(kept) : collator.rows] = 0
            return canvas[: collator.rows]
        images = [
            draft.loose[view, row] if (view, row) in draft.loose else canvas[row] for row in kept
        ]
        others = [
            i for i, image in zip(collator.indices, images, strict=True) if type(image) is RawOutput
        ]
        if len(others) == len(images):
            return RawOutput(collator.images([image.value for image in images]))
        if others:
            raise RecfeedError(
                "The last step returned a uint8 image for some samples of a batch, but something "
                f"else for {listed(others)}. Have it return one kind."
            )
        return collator.images(images)

    def _encoded_singly(self, targets: list[Any]) -> list[Any]:
        if not self.chain.encoder:
            return targets
        arrays = self.chain.encoder._encode(targets, len(targets), np.empty)
        return list(zip(*arrays, strict=True))

    def _samples(self, draft: PartialBatch, kept: list[int]) -> list[Any]:
        samples = []
        targets = self._encoded_singly([Parts(draft.values[row]).copied() for row in kept])
        for row, target in zip(kept, targets, strict=True):
            image = self._presented(
                [draft.loose[view, row] for view in range(len(self.chain.views))]
            )
            samples.append(image if target is NoTarget else (image, self.form.arrays(target)))
        return samples
