"""Whether the engine would give a loader the same pixels as its data set's own code."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import torch
import torch.utils.data as data

from recfeed._core.errors import ConfigError
from recfeed._loader.pipeline import Pipeline
from recfeed.transforms._agreement import Agreement, Holding
from recfeed.transforms._torchvision import Translated, translated


def native_steps(loader: Any) -> Translated | str:
    """The steps that stand for its `ImageFolder`'s transform, or the reason why none can."""
    folder, subsets = unwrapped(loader.dataset)
    if obstacle := _folder_obstacle(folder) or _loader_obstacle(loader):
        return obstacle
    try:
        steps = translated([] if folder.transform is None else [folder.transform], Agreement.EXACT)
        # The user's code may follow the conversion to floats. Before it, that code could ask a
        # Pillow image for more than its pixels, as `ImageOps.exif_transpose` does.
        if steps.first_untranslated:
            return f"no native step gives exactly the pixels of its {steps.first_untranslated}"
        Pipeline.checked(steps, 3, "float32")
    except ConfigError as error:
        return f"the native steps refuse its transform: {error}"
    if steps.holding is Holding.PILLOW:
        return "its samples are not tensors"
    return _list_obstacle(folder, subsets) or steps


def unwrapped(dataset: Any) -> tuple[Any, list[Any]]:
    """The data set inside any `Subset`s, and those, outermost first."""
    subsets = []
    while type(dataset) is data.Subset:
        subsets.append(dataset)
        dataset = dataset.dataset
    return dataset, subsets


def _is_original(function: Any, module: Any) -> bool:
    """Whether the module defined it. Scripts patch torchvision, to get past bad files for one."""
    return getattr(function, "__globals__", None) is vars(module)


def _folder_obstacle(folder: Any) -> str | None:
    """Why its samples cannot be known without running its own code."""
    module = sys.modules.get("torchvision.datasets.folder")
    if module is None or type(folder) is not module.ImageFolder:
        return "it is not a plain torchvision ImageFolder"
    if hasattr(folder, "__getitems__") or not _is_original(type(folder).__getitem__, module):
        return "its way of reading a sample has been replaced"
    by_pillow = folder.loader is module.pil_loader or (
        folder.loader is module.default_loader
        and sys.modules["torchvision"].get_image_backend() == "PIL"
    )
    if not (by_pillow and all(_is_original(f, module) for f in (folder.loader, module.pil_loader))):
        return "it has a loader of its own"
    if torch.get_default_dtype() is not torch.float32:
        return "torch's default dtype is not float32"
    return None if folder.target_transform is None else "it has a target_transform"


def _loader_obstacle(loader: Any) -> str | None:
    if not loader.num_workers:
        return "with num_workers=0 its transforms draw from the script's own generators"
    if loader.worker_init_fn is not None:
        return "worker_init_fn may change it or seed it"
    return "its samples are not batched" if loader.batch_sampler is None else None


def _list_obstacle(folder: Any, subsets: list[Any]) -> str | None:
    """Why a copy of its lists would not stay what torch's workers see."""
    for indices in (subset.indices for subset in subsets):
        is_private = type(indices) is torch.Tensor and not indices.is_shared()
        if not is_private and type(indices) not in (list, tuple, range, np.ndarray):
            return "a Subset's indices are not a plain list or array"
    try:
        is_list = type(folder.samples) in (list, tuple)
        kinds = {type(target) for _, target in folder.samples} if is_list else {object}
    except (TypeError, ValueError):
        kinds = {object}
    is_plain = all(issubclass(kind, (int, float, np.number)) for kind in kinds)
    return None if is_plain else "its samples are not a list of paths and numbers"
