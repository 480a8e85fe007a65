"""What `accelerator.save_state` keeps of our loaders.

It goes over the accelerator's list of loaders, and saves those that say that they have a state.
These classes stand in that list. Without `use_stateful_dataloader`, a script skips the batches that
are done by itself, so they restore only the order of the epoch.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from recfeed._loader.loader import Loader


class Saved:
    dataset = None
    use_stateful_dataloader = True
    batch_sampler = SimpleNamespace(even_batches=True)  # which `join_uneven_inputs` sets


class SavedLoader(Saved):
    def __init__(self, loader: Loader, restores_place: bool) -> None:
        self.loader, self._restores_place = loader, restores_place

    def state_dict(self) -> dict[str, Any]:
        return self.loader._next_state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self._restores_place:
            self.loader.load_state_dict(state)
        else:
            self.loader.set_epoch(state["epoch"])


class SavedDropIn(Saved):
    def __init__(self, wrapper: Any, is_sampled_here: bool) -> None:
        self._wrapper, self.use_stateful_dataloader = wrapper, is_sampled_here

    def state_dict(self) -> dict[str, Any]:
        shuffle = self._wrapper._batches.shuffle
        return {"version": 1, "epoch": self._wrapper.iteration, "generator": shuffle.state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._wrapper.set_epoch(state["epoch"])
        self._wrapper._batches.shuffle.state = state["generator"]
