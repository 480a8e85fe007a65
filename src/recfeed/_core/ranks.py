"""This process among the others of a training job: its rank, and its neighbours."""

from __future__ import annotations

import math
import os
import re
import sys
from typing import Any, NamedTuple

from recfeed._core import system, validate
from recfeed._core.errors import ConfigError
from recfeed._core.system import affinity

MAX_WORLD = 2**20

# Of torchrun, Horovod, Open MPI, MPICH and Intel MPI, MVAPICH, and srun. One launcher may start
# another, and the innermost comes first. Slurm's SLURM_NTASKS is also set in a lone batch script.
_WORLD_VARIABLES = (
    *("WORLD_SIZE", "HOROVOD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"),
    "SLURM_STEP_NUM_TASKS",
)
_MPI_LOCAL_VARIABLES = (
    *("HOROVOD_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"),
    *("MV2_COMM_WORLD_LOCAL_SIZE", "PALS_LOCAL_SIZE"),
)
_LOOPBACK = ("127.", "localhost", "::1", "[::1]")


class Shard(NamedTuple):
    rank: int
    world: int


ALONE = Shard(0, 1)


def checked_shard(option: Any) -> Shard | bool | str | None:
    if option is None or option is False:
        return None
    if option is True or (isinstance(option, str) and option == "auto"):
        return option
    if not isinstance(option, (tuple, list)) or len(option) != 2:
        raise ConfigError(f"shard={option!r} must be (rank, world), True, None or 'auto'.")
    world = validate.integer("shard's world", option[1], 1, MAX_WORLD)
    return Shard(validate.integer("shard's rank", option[0], 0, world - 1), world)


def joined() -> Shard | None:
    """What torch.distributed or JAX says, if one is initialised. Neither is imported for this."""
    torch = sys.modules.get("torch.distributed")
    if torch and torch.is_available() and torch.is_initialized():
        return Shard(torch.get_rank(), torch.get_world_size())
    if _jax_coordinator():
        jax = sys.modules["jax"]
        return Shard(jax.process_index(), jax.process_count())
    return None


def by_accelerate() -> bool:
    """Whether Accelerate runs several ranks. It is not imported for this."""
    state = sys.modules.get("accelerate.state")
    return bool(state and state.PartialState._shared_state.get("num_processes", 1) > 1)


def launched() -> tuple[str, int] | None:
    """The variable by which a launcher says that it has started several ranks, and their number."""
    names = (*_WORLD_VARIABLES, *["SLURM_NTASKS"] * bool(_count("SLURM_PROCID")))
    name = next(filter(_count, names), "")
    return (name, _count(name)) if _count(name) > 1 else None


def on_this_machine() -> int:
    """The number of ranks that share this machine."""
    for name in ("LOCAL_WORLD_SIZE", *_MPI_LOCAL_VARIABLES):
        if count := _count(name):
            return count
    world = (joined() or ALONE).world
    # With fewer tasks than ranks, each of srun's tasks has started ranks of its own.
    if world <= _count("SLURM_STEP_NUM_TASKS") and (tasks := _tasks_on_slurm_node()):
        return tasks
    if world == 1:
        return 1
    # Asking the other ranks would be a collective, which hangs unless all of them make a loader.
    machines = _count("SLURM_STEP_NUM_NODES") or _count("SLURM_NNODES")
    address = _jax_coordinator() or os.environ.get("MASTER_ADDR", "" if machines else "localhost")
    if address.startswith(_LOOPBACK):
        return world
    if machines:
        return -(-world // machines)
    torch = sys.modules.get("torch")
    return min(world, (torch and torch.cuda.device_count()) or 1)


def usable_cores() -> int:
    """This process's share of the cores, among the ranks on its machine."""
    own = common = affinity.cores()
    if (ranks := on_this_machine()) > 1:
        # A launcher that gives each rank cores of its own has done the dividing already. That of
        # MPI does so by default, and may be out of sight, outside a container.
        is_mpi = any(map(_count, _MPI_LOCAL_VARIABLES))
        common = affinity.launchers_cores(ranks) or (is_mpi and os.cpu_count()) or own
        common = max(min(common, _count("SLURM_CPUS_ON_NODE") or common), own)
    return max(min(own, math.ceil(min(common, system.core_quota())) // ranks), 1)


def _tasks_on_slurm_node() -> int:
    """Slurm writes two tasks on each of three nodes, and one on a fourth, as "2(x3),1"."""
    node = _count("SLURM_NODEID")
    counts = os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")
    for tasks, nodes in re.findall(r"(\d+)(?:\(x(\d+)\))?", counts):
        if (node := node - int(nodes or 1)) < 0:
            return int(tasks)
    return 0


def _jax_coordinator() -> str | None:
    # `jax.distributed.is_initialized` reads the same object, but tells no address.
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    is_joined = getattr(state, "client", None) is not None
    return str(getattr(state, "coordinator_address", "unknown")) if is_joined else None


def _count(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isascii() and text.isdigit() else 0
