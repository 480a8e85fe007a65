"""Makes the batches of a plain torchvision `ImageFolder` natively, with the same pixels."""

from __future__ import annotations

import copy
import functools
import io
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.utils.data as data
from numpy.typing import NDArray

from recfeed._core import user_code
from recfeed._core._native import RangeKind, Rule
from recfeed._core.errors import SampleFault
from recfeed._io.byte_range import ByteRange
from recfeed._loader.image_builder import ImageBuilder
from recfeed._loader.output import OutputSpec
from recfeed._loader.partial_batch import NO_INDICES, BatchResult
from recfeed._loader.pictures import Host
from recfeed._loader.pipeline import Pipeline
from recfeed._sources.chunk import Chunk
from recfeed._sources.columns import Column, Listed, Numbers, Schema
from recfeed._sources.issues import SampleLocation
from recfeed._sources.stored import StoredSource
from recfeed.compat.torch._eligibility import native_steps, unwrapped
from recfeed.transforms._agreement import Holding

_ANY_SIZE = 2**53  # pixels


class _PillowChunk(Chunk):
    """What the core does not decode is opened and converted as torchvision's `pil_loader` does.

    recfeed's own sources scale deep images and refuse some that Pillow would flatten.
    """

    def _open(self, slot: int) -> Any:
        from PIL import Image

        return user_code.call("decode", "Pillow", None, Image.open, io.BytesIO(self.encoded(slot)))

    def _decoded(self, slot: int) -> NDArray[np.uint8]:
        self.by_pillow.add(slot)
        image = self._opened.pop(slot, None) or self._open(slot)
        pixels = np.asarray(user_code.call("decode", "Pillow", None, image.convert, "RGB"))
        if pixels.shape[:2] != self.header(slot)[:2]:
            raise SampleFault("decode", "the image does not have the size that its header gives")
        return pixels


class _Samples(StoredSource):
    """A folder's list. A sample's target is its position, by which its class is looked up."""

    _chunk_type = _PillowChunk

    def __init__(self, folder: Any) -> None:
        from PIL import Image

        # Past its limit Pillow warns or raises, so the data set's own code gets such an image.
        limit = min(Image.MAX_IMAGE_PIXELS or _ANY_SIZE, _ANY_SIZE)
        super().__init__(exif=False, max_pixels=int(limit))
        self._folder, self._length = folder, len(folder.samples)

    def __len__(self) -> int:
        return self._length

    def _schema(self, *args: Any, **options: Any) -> Schema:
        """Pillow's `convert` drops any alpha, and clips some images of 16 bits."""
        return super()._schema(*args, **options)._replace(rules=(Rule.allowed, Rule.by_pillow))

    def _image_column(self, seek: Any) -> Column:
        return Listed(len(self), functools.partial(self._ranges, seek))

    def _ranges(self, seek: Any, rows: list[int]) -> list[ByteRange]:
        samples, kind = self._folder.samples, RangeKind.file
        return [ByteRange(kind, os.fsencode(samples[i][0]), 0, 0, None, seek, i) for i in rows]

    @functools.cached_property
    def _positions(self) -> Column:
        return Numbers(np.arange(len(self), dtype=np.int64))

    def _field_column(self, name: str) -> Column:
        return self._positions

    def _location(self, index: int) -> SampleLocation:
        return SampleLocation(str(self._folder.samples[index][0]))


def _as_they_are(samples: list[Any]) -> list[Any]:
    return samples


def _snapshot(dataset: Any, copies_transform: bool) -> Any:
    """The data set as it is now. torch's workers have a copy too, which later changes miss."""
    dataset = copy.copy(dataset)
    if type(dataset) is data.Subset:
        indices = dataset.indices
        dataset.indices = indices.clone() if torch.is_tensor(indices) else copy.copy(indices)
        dataset.dataset = _snapshot(dataset.dataset, copies_transform)
    else:
        dataset.samples = list(map(tuple, dataset.samples))
        if copies_transform:
            dataset.transform = copy.deepcopy(dataset.transform)
    return dataset


@dataclass(frozen=True)
class NativeFolder:
    builder: ImageBuilder
    dataset: Any  # a snapshot of the loader's
    gives_tv_images: bool

    @classmethod
    def recognise(cls, loader: Any, seed: int) -> NativeFolder | str:
        """Or the reason why not."""
        if isinstance(steps := native_steps(loader), str):
            return steps
        dtype = "uint8" if steps.holding is Holding.BYTES else "float32"
        pipeline = Pipeline.checked(steps, 3, dtype)
        # The user's code may not bear copying. It runs in processes, which have their own copy.
        dataset = _snapshot(loader.dataset, not pipeline.runs_user_code)
        # With "numpy", whatever that code returns stays of its own type.
        output = OutputSpec("numpy" if pipeline.runs_user_code else "torch", dtype, "NCHW")
        stacks = loader.collate_fn is data.default_collate and not pipeline.runs_user_code
        builder = ImageBuilder(
            source=_Samples(unwrapped(dataset)[0]),
            output=output,
            collate="stack" if stacks else _as_they_are,
            fields=None,
            seed=seed,
            pad_to=0,
            on_error="raise",
            max_errors=0,
            is_sampled=True,
            pipeline=pipeline,
            device=Host(output, 1, stacks),
        )
        return cls(builder, dataset, steps.ends_in_tv_image)

    def use_seek_file(self) -> None:
        source = self.builder.source
        source._use_seek_file(os.path.abspath(source._folder.root) + ".dir.seek", len(source))

    @property
    def stacks(self) -> bool:
        """Whether a result has the collated batch, and not a list of samples."""
        return self.builder.collate == "stack"

    def positions(self, indices: Any) -> NDArray[np.int64]:
        """In the folder's list. There are none if the data set itself should make the batch."""
        folder, subsets = unwrapped(self.dataset)
        try:
            for subset in subsets:
                indices = [subset.indices[index] for index in indices]
            known = range(len(folder.samples))
            return np.array([known[index] for index in indices], np.int64)
        except (IndexError, TypeError):
            return NO_INDICES

    def present(self, result: BatchResult) -> None:
        """Make its data what torch's collating gives, or the samples for another collate function.

        If anything is amiss it has no data. The data set's own code then decides, as in torch.
        """
        result.has_data &= not result.errors and result.failure is None
        if not result.has_data:
            return
        builder, samples = self.builder, self.builder.source._folder.samples
        classes = [samples[position][1] for position in result.indices.tolist()]
        if self.stacks:
            images = builder.present(result, builder.output).images
            result.data = [images, data.default_collate(classes)]
            return
        images = [image for image, _ in result.data]
        if self.gives_tv_images:
            from torchvision import tv_tensors

            images = list(map(tv_tensors.Image, images))
        result.data = list(zip(images, classes, strict=True))
