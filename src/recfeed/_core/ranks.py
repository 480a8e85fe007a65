"""This process among the others of a training job: its rank, and its neighbours."""

from __future__ import annotations

import math
import os
import sys
from typing import Any, NamedTuple

from recfeed._core import system, validate
from recfeed._core.errors import ConfigError

MAX_WORLD = 2**20

# Of torchrun, Open MPI and MPICH.
_LOCAL_WORLD_VARIABLES = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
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


def launched() -> int:
    """The number of ranks that a launcher such as torchrun says it has started."""
    return (_count("WORLD_SIZE") if "RANK" in os.environ else 0) or 1


def on_this_machine() -> int:
    """The number of ranks that share this machine."""
    for name in _LOCAL_WORLD_VARIABLES:
        if count := _count(name):
            return count
    world = (joined() or ALONE).world
    if world == 1:
        return 1
    # Asking the other ranks would be a collective, which hangs unless all of them make a loader.
    meeting_place = _jax_coordinator() or os.environ.get("MASTER_ADDR", "localhost")
    if meeting_place.startswith(_LOOPBACK):
        return world
    if machines := _count("SLURM_STEP_NUM_NODES") or _count("SLURM_NNODES"):
        return -(-world // machines)
    torch = sys.modules.get("torch")
    return min(world, (torch and torch.cuda.device_count()) or 1)


def usable_cores() -> int:
    """This process's share of the cores, among the ranks on its machine."""
    own = system.cores()
    # A launcher that gives each rank cores of its own has done the dividing already.
    common = math.ceil(min(max(own, system.cores(of_parent=True)), system.core_quota()))
    return max(min(own, common // on_this_machine()), 1)


def _jax_coordinator() -> str | None:
    # `jax.distributed.is_initialized` reads the same object, but tells no address.
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    is_joined = getattr(state, "client", None) is not None
    return str(getattr(state, "coordinator_address", "unknown")) if is_joined else None


def _count(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isascii() and text.isdigit() else 0
