"""The wrappers of Accelerate's functions. Each takes the original first, and changes nothing in a
program that gives Accelerate none of our loaders."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from accelerate import Accelerator, data_loader
from accelerate.utils import recursively_apply

from recfeed._core import trees, validate
from recfeed._core.errors import ConfigError
from recfeed._loader.loader import Loader
from recfeed._loader.trainers import drop_in
from recfeed._loader.trainers.prepared import PreparedLoader, real_rows
from recfeed._loader.trainers.saved import Saved, SavedDropIn, SavedLoader

_Original = Callable[..., Any]


def _prepare(original: _Original, self: Any, *objects: Any, device_placement: Any = None) -> Any:
    placements = dict(enumerate(device_placement or ()))
    prepared = [
        self.prepare_data_loader(each, placements.get(at)) if isinstance(each, Loader) else each
        for at, each in enumerate(objects)
    ]
    return original(self, *prepared, device_placement=device_placement)


def _prepare_loader(
    original: _Original,
    self: Any,
    data_loader: Any,
    device_placement: bool | None = None,
    slice_fn_for_dispatch: Any = None,
) -> Any:
    if not isinstance(data_loader, Loader):
        made = original(self, data_loader, device_placement, slice_fn_for_dispatch)
        if made is not data_loader and drop_in.is_drop_in(made):
            is_sampled_here = self.is_main_process or drop_in.dispatched_to(made) == 1
            self._dataloaders.append(SavedDropIn(made, is_sampled_here))
        return made
    loader = data_loader.loader if isinstance(data_loader, PreparedLoader) else data_loader
    if self.num_processes > 1:
        _check_dividing(self, loader)
    loader._take_share("accelerator.prepare")
    if not any(type(each) is SavedLoader and each.loader is loader for each in self._dataloaders):
        self._dataloaders.append(SavedLoader(loader, self.use_stateful_dataloader))
    if loader is not data_loader:
        return data_loader
    places = self.device_placement if device_placement is None else device_placement
    return PreparedLoader(loader, self.device if places else None, self.non_blocking)


def _check_dividing(accelerator: Any, loader: Loader) -> None:
    for option in ("split_batches", "dispatch_batches"):
        if getattr(accelerator, option):
            raise ConfigError(
                f"{option}=True conflicts with rf.Loader, where each rank loads its own batches "
                f"of batch_size samples. Leave {option} out."
            )
    mesh = accelerator._prepare_device_mesh()
    shares_batches = mesh and any(not name.startswith("dp") for name in mesh.mesh_dim_names)
    if shares_batches and loader._shard in ("auto", True):
        raise ConfigError(
            "Under tensor, context or sequence parallelism, several ranks need the same batches. "
            "Give the loader shard=(rank, world), counted over the data-parallel groups."
        )


def _prepare_torch_loader(original: _Original, dataloader: Any, *args: Any, **options: Any) -> Any:
    made = original(dataloader, *args, **options)
    return drop_in.restored(made, dataloader) if drop_in.is_drop_in(dataloader) else made


def _skip_first_batches(original: _Original, dataloader: Any, num_batches: int = 0) -> Any:
    if isinstance(dataloader, Loader):
        is_prepared = isinstance(dataloader, PreparedLoader)
        rest: Any = copy.copy(dataloader) if is_prepared else PreparedLoader(dataloader)
        rest.skipped += validate.integer("num_batches", num_batches, 0)
        return rest
    if drop_in.is_drop_in(dataloader):
        return drop_in.skipping(original, dataloader, num_batches)
    return original(dataloader, num_batches)


def _gather_for_metrics(
    original: _Original, self: Any, input_data: Any, use_gather_object: bool = False
) -> Any:
    active, valid, full = self.gradient_state.active_dataloader, None, None
    if isinstance(active, PreparedLoader):
        valid, full = active.valid, active.batch_size
    elif drop_in.is_drop_in(active) and active.end_of_dataloader:
        valid = drop_in.last_valid_rows(active)
        full = None if valid is None else len(active._batches.latest)
    if valid is not None:
        # Settled here, since a rank that is left with an empty list could not tell.
        use_gather_object |= not all(map(torch.is_tensor, trees.leaves(input_data)))
        input_data = real_rows(input_data, valid, full, is_objects=use_gather_object)
    return original(self, input_data, use_gather_object)


def _gather(original: _Original, self: Any, tensor: Any) -> Any:
    """The ranks' batches may differ in length, on which a collective would abort or hang."""
    is_ours = any(isinstance(each, Saved) or drop_in.is_drop_in(each) for each in self._dataloaders)
    if self.num_processes == 1 or not is_ours:
        return original(self, tensor)
    gather = functools.partial(_gather_unequal, functools.partial(original, self))
    return recursively_apply(gather, tensor, error_on_other_type=True)


def _gather_unequal(gather: _Original, tensor: torch.Tensor) -> Any:
    if not tensor.ndim:
        return gather(tensor)
    lengths = gather(torch.tensor([len(tensor)], device=tensor.device)).tolist()
    if (longest := max(lengths)) == min(lengths):
        return gather(tensor)
    padding = tensor.new_zeros((longest - len(tensor), *tensor.shape[1:]))
    parts = gather(torch.cat([tensor, padding])).split(longest)
    return torch.cat([part[:length] for part, length in zip(parts, lengths, strict=True)])


WRAPPERS: dict[Any, Callable[..., Any]] = {
    Accelerator.prepare: _prepare,
    Accelerator.prepare_data_loader: _prepare_loader,
    Accelerator.gather: _gather,
    Accelerator.gather_for_metrics: _gather_for_metrics,
    data_loader.prepare_data_loader: _prepare_torch_loader,
    data_loader.skip_first_batches: _skip_first_batches,
}
