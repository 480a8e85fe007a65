"""Makes the batches of a plain torchvision `ImageFolder` natively."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from typing import Any

import torch
import torch.utils.data as data

from recfeed._core.errors import ConfigError
from recfeed._io.byte_range import WHOLE_FILE, ByteRange
from recfeed._loader.image_builder import ImageBuilder
from recfeed._loader.order import BatchRequest
from recfeed._loader.output import OutputSpec
from recfeed._loader.partial_batch import BatchResult, WorkerContext
from recfeed._loader.pipeline import Pipeline
from recfeed._sources.location import SampleLocation
from recfeed._sources.stored import StoredSource
from recfeed.transforms._torchvision import Holding, translated
from recfeed.transforms._user import is_torchvision

_ROWS = 2**24  # positions set aside for each batch


class _Samples(StoredSource):
    """It reads the folder's own list, which scripts are known to edit."""

    def __init__(self, folder: Any) -> None:
        super().__init__(exif=False)
        self._folder = folder

    def __len__(self) -> int:
        return len(self._folder.samples)

    def _places(self, indices: list[int]) -> list[ByteRange]:
        samples = self._folder.samples
        return [(os.fsencode(samples[i][0]), WHOLE_FILE, None, self._seek, i) for i in indices]

    def _targets_of(self, indices: list[int]) -> list[Any]:
        return [self._folder.samples[index][1] for index in indices]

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
    job: ImageBuilder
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
        form = OutputSpec("torch", "uint8" if step.holding is Holding.BYTES else "float32", "NCHW")
        try:
            chain = Pipeline.checked(step, 3, form.dtype)
        except ConfigError as error:
            return str(error)
        stacks = loader.collate_fn is data.default_collate and not chain.runs_user_code
        collate = "stack" if stacks else _as_they_are
        return cls(
            ImageBuilder(_Samples(folder), form, collate, seed, 0, "raise", 0, True, chain), subsets
        )

    def use_seek_file(self) -> None:
        source = self.job.source
        source._use_seek_file(os.path.abspath(source._folder.root) + ".dir.seek", len(source))

    @property
    def stacks(self) -> bool:
        """Whether `make` gives the collated batch, and not a list of samples."""
        return self.job.collate == "stack"

    def positions(self, indices: Any) -> list[int] | None:
        """In the folder's list. None if an index is bad, which the data set itself should say."""
        try:
            for subset in self.subsets:
                indices = [subset.indices[index] for index in indices]
            return [range(len(self.job.source))[index] for index in indices] or None
        except (IndexError, TypeError):
            return None

    def make(
        self, indices: Any, epoch: int, number: int, tables: Any, bench: WorkerContext
    ) -> BatchResult | None:
        """None if anything is amiss. The data set's own code then decides, as it would in torch."""
        if (positions := self.positions(indices)) is None:
            return None
        if any(type(target) is not int for target in self.job.source._targets_of(positions)):
            return None  # torch collates others in ways of its own
        task = BatchRequest.of(epoch, number * _ROWS, positions)
        task.tables = tables or [None] * len(positions)
        made = self.job.make(task, bench)
        if made.errors or made.failure:
            return None
        made.data = self.job.present(made)
        return made
