"""A loader's position in its data, as plain JSON. docs/reference/formats.md has the format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed._loader.order import Anchor, EpochPosition, Order

# A state has version 2 only if its seed is one that several ranks have agreed on.
VERSIONS = (1, 2)
MAX_EPOCH = 2**62


def _identity(order: Order) -> dict[str, Any]:
    """What must be the same for a position to mean the same."""
    kind = "sampler" if order.sampler is not None else "shuffled" if order.shuffle else "sequential"
    return {"seed": order.seed, "length": order.length, "order": kind}


def save(order: Order, epoch: int, position: int, agreed_by: int = 0) -> dict[str, Any]:
    carried = list(order.carried.get(epoch, ()))
    at = {"epoch": epoch, "position": position, "rolled": order.rolled_into(epoch)}
    state = {"version": 1, **_identity(order), **at, "carried": carried}
    return {**state, "version": 2, "agreed_by": agreed_by} if agreed_by else state


def agreed_by(state: Any) -> int:
    """The number of ranks that agreed on the state's seed, or 0."""
    if not isinstance(state, Mapping) or state.get("version") != 2:
        return 0
    return validate.integer("In a state of version 2, agreed_by", state.get("agreed_by"), 2)


def load(order: Order, state: Any, seed: int) -> EpochPosition:
    if not isinstance(state, Mapping) or "version" not in state:
        raise ConfigError("This is not a loader's state. Pass what `loader.state_dict()` returned.")
    if state["version"] not in VERSIONS:
        raise ConfigError(
            f"The state has format version {state['version']!r}, and this recfeed reads 1 and 2. "
            "Upgrade recfeed, or start the epoch again with `set_epoch`."
        )
    for name, own in {**_identity(order), "seed": seed}.items():
        if state.get(name) != own:
            raise ConfigError(
                f"The state was saved with {name} {state.get(name)!r}, but this loader has "
                f"{own!r}, so it would give other batches. Make the loader as before, or start "
                "the epoch again with `set_epoch`."
            )
    epoch = validate.integer("The state's epoch", state.get("epoch"), 0, MAX_EPOCH)
    most = epoch * order.epoch_length() if order.looks_ahead else MAX_EPOCH
    rolled = validate.integer("The state's rolled", state.get("rolled", 0), 0, most)
    is_counted = order.looks_ahead and order.batch_size is not None
    last = rolled + order.epoch_length() if is_counted else MAX_EPOCH
    position = validate.integer("The state's position", state.get("position"), 0, last)
    carried = state.get("carried")
    if not isinstance(carried, (list, tuple)):
        raise ConfigError(f"The state's carried={carried!r} must be a list of indices.")
    indices = [validate.integer("The state's carried", i, 0, order.length - 1) for i in carried]
    order.carried, order.anchor = {epoch: indices}, Anchor(epoch, position, rolled)
    return EpochPosition(epoch, position)
