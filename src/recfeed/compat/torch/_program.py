"""A worker that is set up, and seeded, as torch's own are."""

from __future__ import annotations

import pickle
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.utils.data as data
from torch.utils.data._utils import collate, worker

from recfeed._loader import to_tensor
from recfeed._loader.workers.child import TaskContext
from recfeed._loader.workers.processes import BuildProgram
from recfeed.compat.torch._builder import DatasetBuilder
from recfeed.compat.torch._stacker import Stacker


def _generator_states() -> bytes:
    """Of the three global generators. Their arrays go as bytes, which are pickled faster."""
    numpy_state: Any = np.random.get_state(legacy=False)
    if numpy_state["bit_generator"] == "MT19937":
        numpy_state["state"]["key"] = numpy_state["state"]["key"].tobytes()
    return pickle.dumps((random.getstate(), numpy_state, torch.get_rng_state().numpy().tobytes()))


def _restore_generators(states: bytes) -> None:
    python_state, numpy_state, torch_state = pickle.loads(states)
    if numpy_state["bit_generator"] == "MT19937":
        numpy_state["state"]["key"] = np.frombuffer(numpy_state["state"]["key"], np.uint32)
    random.setstate(python_state)
    np.random.set_state(numpy_state)
    torch.set_rng_state(torch.frombuffer(bytearray(torch_state), dtype=torch.uint8))


class Program(BuildProgram):
    def __init__(self, builder: DatasetBuilder, worker_init_fn: Any, count: int) -> None:
        super().__init__(builder)
        self.worker_init_fn, self.count = worker_init_fn, count
        self._pipe_seed: int | None = None

    def start(self, number: int, state: bytes | None, shared: Sequence[int]) -> None:
        super().start(number, state, shared)
        seed = self.builder.seed + number
        random.seed(seed)
        torch.manual_seed(seed)
        np.random.seed(worker._generate_state(self.builder.seed, number))
        dataset = self.builder.source
        worker._worker_info = worker.WorkerInfo(
            id=number, num_workers=self.count, seed=seed, dataset=dataset
        )
        self._stacker = Stacker()
        if collate.default_collate_fn_map[torch.Tensor] is collate.collate_tensor_fn:
            collate.default_collate_fn_map[torch.Tensor] = self._stacker
            # Other collating may change a batch while it still reads the samples.
            if self.builder.collate is data.default_collate:
                to_tensor.place_with(self._stacker.place)
        if self.worker_init_fn is not None:
            self.worker_init_fn(number)
        if state is not None:
            _restore_generators(state)

    def run(self, task: Any, given: TaskContext) -> tuple[Any, bytes]:
        request, _ = task
        if request.shared_seed not in (None, self._pipe_seed):
            self._pipe_seed = request.shared_seed
            generator = torch.Generator().manual_seed(request.shared_seed)
            data.graph_settings.apply_random_seed(self.builder.source, generator)
        self._stacker.begin(given.shared_memory, len(request.keys))
        reply, _ = super().run(task, given)
        self._stacker.end()
        # With these a replacement goes on with the draws that this worker would have made.
        return reply, _generator_states()
