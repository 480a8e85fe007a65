"""Makes the batches of a plain torchvision `ImageFolder` natively."""

from __future__ import annotations

import functools
import os
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.utils.data as data
from numpy.typing import NDArray

from recfeed._core._native import RangeKind
from recfeed._core.errors import ConfigError
from recfeed._io.byte_range import ByteRange
from recfeed._loader.image_builder import ImageBuilder
from recfeed._loader.output import OutputSpec
from recfeed._loader.partial_batch import NO_INDICES, BatchResult
from recfeed._loader.pictures import Host
from recfeed._loader.pipeline import Pipeline
from recfeed._sources.columns import Column, Listed, Numbers
from recfeed._sources.issues import SampleLocation
from recfeed._sources.stored import StoredSource
from recfeed.transforms._torchvision import Holding, translated
from recfeed.transforms._user import is_torchvision


class _Samples(StoredSource):
    """It reads the folder's own list, which scripts are known to edit.

    A sample's target is its position, by which its class is looked up in that list.
    """

    def __init__(self, folder: Any) -> None:
        super().__init__(exif=False)
        self._folder, self._length = folder, len(folder.samples)

    def __len__(self) -> int:
        return self._length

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


def _obstacle(folder: Any) -> str | None:
    """Why its samples cannot be known without running its own code."""
    module = sys.modules.get("torchvision.datasets.folder")
    if module is None or type(folder) is not module.ImageFolder:
        return "it is not a plain torchvision ImageFolder"
    by_pillow = (
        folder.loader is module.default_loader
        and sys.modules["torchvision"].get_image_backend() == "PIL"
    )
    if not by_pillow and folder.loader is not module.pil_loader:
        return "it has a loader of its own"
    if torch.get_default_dtype() is not torch.float32:
        return "torch's default dtype is not float32"
    if folder.target_transform is not None:
        return "it has a target_transform"
    return None if is_torchvision(folder.transform) else "its transform is not torchvision's"


@dataclass(frozen=True)
class NativeFolder:
    builder: ImageBuilder
    subsets: list[Any]  # the `Subset`s around the folder, outermost first

    @classmethod
    def recognise(cls, loader: Any, seed: int) -> NativeFolder | str:
        """Or the reason why not."""
        folder, subsets = loader.dataset, []
        while type(folder) is data.Subset:
            subsets.append(folder)
            folder = folder.dataset
        if obstacle := _obstacle(folder):
            return obstacle
        step = translated([folder.transform])
        if loader.batch_sampler is None or step.holding is Holding.PILLOW:
            return "its samples are not batched as tensors"
        output = OutputSpec(
            "torch", "uint8" if step.holding is Holding.BYTES else "float32", "NCHW"
        )
        try:
            pipeline = Pipeline.checked(step, 3, output.dtype)
        except ConfigError as error:
            return str(error)
        stacks = loader.collate_fn is data.default_collate and not pipeline.runs_user_code
        builder = ImageBuilder(
            source=_Samples(folder),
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
        return cls(builder, subsets)

    def use_seek_file(self) -> None:
        source = self.builder.source
        source._use_seek_file(os.path.abspath(source._folder.root) + ".dir.seek", len(source))

    @property
    def stacks(self) -> bool:
        """Whether a result has the collated batch, and not a list of samples."""
        return self.builder.collate == "stack"

    def positions(self, indices: Any) -> NDArray[np.int64]:
        """In the folder's list. There are none if the data set itself should make the batch."""
        source = self.builder.source
        try:
            for subset in self.subsets:
                indices = [subset.indices[index] for index in indices]
            samples, known = source._folder.samples, range(len(source))
            positions = [known[index] for index in indices]
            # torch collates any other targets in ways of its own.
            is_plain = len(samples) == len(known) and {type(samples[i][1]) for i in positions} == {
                int
            }
        except (IndexError, TypeError):
            return NO_INDICES
        return np.array(positions, np.int64) if is_plain else NO_INDICES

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
            result.data = [builder.present(result, builder.output).images, torch.tensor(classes)]
        else:
            result.data = [
                (image, own) for (image, _), own in zip(result.data, classes, strict=True)
            ]
