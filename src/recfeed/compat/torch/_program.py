"""A worker that is set up, and seeded, as torch's own are."""

from __future__ import annotations

import pickle
import random
from typing import Any

import numpy as np
import torch
import torch.utils.data as data
from torch.utils.data._utils import collate, worker

from recfeed._core.arrays import Allocate
from recfeed._loader.workers.child import TaskContext
from recfeed._loader.workers.processes import BuildProgram
from recfeed.compat.torch._builder import DatasetBuilder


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
        self._allocate: Allocate | None = None
        self._pipe_seed: int | None = None

    def start(self, number: int, state: bytes | None) -> None:
        super().start(number, state)
        seed = self.builder.seed + number
        random.seed(seed)
        torch.manual_seed(seed)
        np.random.seed(worker._generate_state(self.builder.seed, number))
        dataset = self.builder.source
        worker._worker_info = worker.WorkerInfo(
            id=number, num_workers=self.count, seed=seed, dataset=dataset
        )
        # In a worker torch's own would stack into /dev/shm, which may be small.
        if collate.default_collate_fn_map[torch.Tensor] is collate.collate_tensor_fn:
            collate.default_collate_fn_map[torch.Tensor] = self._stack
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
        self._allocate = given.shared_memory
        reply, _ = super().run(task, given)
        # With these a replacement goes on with the draws that this worker would have made.
        return reply, _generator_states()

    def _stack(self, tensors: Any, *, collate_fn_map: Any = None) -> Any:
        first = tensors[0]
        if first.is_nested or first.layout is not torch.strided:
            return collate.collate_tensor_fn(tensors, collate_fn_map=collate_fn_map)  # refuses
        size = len(tensors) * first.numel() * first.element_size()
        is_plain = type(first) is torch.Tensor and first.is_cpu and not first.is_quantized
        if (
            self._allocate is None
            or not size
            or not is_plain
            or any(
                not isinstance(tensor, torch.Tensor)
                or tensor.dtype is not first.dtype
                or tensor.requires_grad
                or tensor.shape != first.shape
                for tensor in tensors
            )
        ):
            return torch.stack(tensors)
        out = torch.from_numpy(self._allocate((size,), np.uint8)).view(first.dtype)
        return torch.stack(tensors, out=out.view(len(tensors), *first.shape))
