"""Checks the options that set a loader's order against each other."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from recfeed._core import randomness, ranks, validate
from recfeed._core.errors import ConfigError, warn
from recfeed._loader.order.order import Anchor, Order
from recfeed._loader.order.user_sampler import UserSamplerOrder, layers_of, replicas_of
from recfeed._samplers.base import Sampler

LAST_BATCH = ("keep", "discard", "rollover", "pad")


def make_order(
    length: int, batch_size: Any, shuffle: Any, seed: Any, last_batch: Any, sampler: Any
) -> Order:
    if batch_size is not None or sampler is None:
        batch_size = validate.integer("batch_size", batch_size, 1, 2**24)
    kind = Order if sampler is None or isinstance(sampler, Sampler) else UserSamplerOrder
    order = kind(
        length,
        batch_size,
        validate.flag("shuffle", shuffle),
        validate.integer("seed", seed, 0, randomness.MAX_SEED),
        validate.choice("last_batch", last_batch, LAST_BATCH),
        sampler,
    )
    if sampler is not None:
        _check_sampler(order)
    return order


def resize(order: Order, length: int, epoch: int) -> None:
    """From that epoch on, the source has another length."""
    _check_length(order.sampler, length)
    order.length, order.carried, order.anchor = length, {}, Anchor(epoch, 0, 0)


def shard_for(order: Order, option: Any, on_error: str, *, is_final: bool) -> ranks.Shard:
    """What a checked `shard` option means at this moment.

    Trainers often join the ranks after the loader is made, so only an `iter()` is final.
    """
    is_auto = option == "auto"
    if option is None or (is_auto and not order.looks_ahead):
        return ranks.ALONE
    shard = option if isinstance(option, ranks.Shard) else ranks.joined()
    if shard is None and is_final and (launched := ranks.launched()):
        variable, world = launched
        raise ConfigError(
            f"This is one of {world} ranks, going by {variable}, but neither torch.distributed "
            "nor JAX is initialised, so the loader cannot tell which share is its own. Initialise "
            "one before iterating, or pass shard=(rank, world), or shard=None to load everything "
            "on each rank."
        )
    if shard is None or shard.world == 1:
        return ranks.ALONE
    if is_auto and not order.shuffle and order.sampler is None:
        if not is_final and ranks.by_accelerate():
            return ranks.ALONE  # `accelerator.prepare` may yet settle it
        raise ConfigError(
            f"There are {shard.world} ranks, and a loader without shuffle does not guess. Pass "
            "shard=True to divide the samples among the ranks, or shard=None to give all of them "
            "to each."
        )
    if on_error == "skip" and order.last_batch != "pad":
        remedy = "" if order.batch_size is None else "last_batch='pad' or "
        raise ConfigError(
            f"on_error='skip' conflicts with last_batch={order.last_batch!r} on {shard.world} "
            "ranks: one that lost a whole batch would leave the others waiting. Use "
            f"{remedy}on_error='replace'."
        )
    if not order.looks_ahead:
        _check_dividing(order.sampler, shard.world, is_final)
    keeps_whole = order.batch_size is None and not getattr(order.sampler, "_splits_batches", True)
    if keeps_whole and len(order.sampler) < shard.world:
        raise ConfigError(
            f"The sampler makes {len(order.sampler)} batches, too few for {shard.world} ranks. "
            "Have it make more, or use fewer ranks."
        )
    return shard


def _check_dividing(sampler: Any, world: int, is_final: bool) -> None:
    """The ranks can divide a user-supplied sampler's order only if all of them get the same one."""
    if replicas_of(sampler) == world:
        raise ConfigError(
            f"shard conflicts with sampler, which already divides the samples among {world} "
            "ranks, so most would never come. Remove one of them."
        )
    inner = layers_of(sampler)[1]
    is_torchs = type(inner).__module__.startswith("torch.")
    if is_final and is_torchs and getattr(inner, "generator", False) is None:
        warn(
            f"{type(inner).__name__} draws from torch's global generator. Unless that is in the "
            f"same state on all {world} ranks, they will lose some samples and repeat others. "
            "Give it generator=torch.Generator().manual_seed(0), or use shuffle or rf.samplers."
        )


def _check_length(sampler: Any, length: int) -> None:
    if isinstance(sampler, Sampler) and sampler._source_length != length:
        raise ConfigError(
            f"sampler was made for {sampler._source_length} samples, but the source has "
            f"{length}. Make it from this source."
        )


def _check_sampler(order: Order) -> None:
    sampler, name = order.sampler, type(order.sampler).__name__
    if isinstance(sampler, Sampler):
        makes_batches: bool | None = sampler._makes_batches
        _check_length(sampler, order.length)
    elif isinstance(sampler, (str, bytes)) or not isinstance(sampler, Iterable):
        raise ConfigError(f"sampler must yield indices, or batches of them; a {name} does not.")
    elif isinstance(sampler, (list, tuple, range, np.ndarray)) and len(sampler):
        makes_batches = isinstance(sampler[0], Iterable) and getattr(sampler[0], "ndim", 1) > 0
    else:  # looking at its first item would use that up
        makes_batches = True if name == "BatchSampler" else None
    if order.shuffle:
        raise ConfigError("shuffle=True conflicts with sampler, which sets the order. Remove one.")
    if makes_batches is not None and makes_batches != (order.batch_size is None):
        advice = (
            "gives whole batches. Pass batch_size=None" if makes_batches else "gives single indices"
        )
        raise ConfigError(f"batch_size={order.batch_size} conflicts with sampler, which {advice}.")
    if order.batch_size is None and order.last_batch != "keep":
        raise ConfigError(
            f"last_batch={order.last_batch!r} conflicts with batch_size=None, where the sampler "
            "makes the batches. Remove last_batch."
        )
