"""The key-value store through which the ranks of torch.distributed or JAX have met."""

from __future__ import annotations

import contextlib
import sys
from typing import Any, Protocol

from recfeed._core import system

_JAX_TIMEOUT_S = 1800  # JAX keeps no limit of its own. This is torch's default.


class Store(Protocol):
    """No call waits for another rank.

    Attributes:
        group: the framework's own object, which is new each time that the ranks join.
        timeout_s: how long to wait for a rank that is absent.
    """

    group: Any
    timeout_s: float

    def get(self, key: str) -> str | None: ...

    def set(self, key: str, value: str) -> None: ...

    def sign(self, key: str, rank: int) -> None:
        """A rank signs a key only once."""

    def signatures(self, key: str) -> int: ...


class _TorchStore:
    def __init__(self, c10d: Any) -> None:
        self.group, self._store = c10d.group.WORLD, c10d._get_default_store()
        timeout = self._store.timeout  # which is the group's, unless the user made the store
        with contextlib.suppress(AttributeError, IndexError, RuntimeError):
            timeout = self.group._get_backend(self.group._device_types[0]).options._timeout
        self.timeout_s: float = timeout.total_seconds()

    def get(self, key: str) -> str | None:
        return self._store.get(key).decode() if self._store.check([key]) else None

    def set(self, key: str, value: str) -> None:
        self._store.set(key, value)

    def sign(self, key: str, rank: int) -> None:
        self._store.add(key, 1)

    def signatures(self, key: str) -> int:
        return int(self.get(key) or 0)


class _JaxStore:
    """Each key is a folder, since older versions can only list one without waiting."""

    timeout_s: float = _JAX_TIMEOUT_S

    def __init__(self, client: Any) -> None:
        self.group = client

    def get(self, key: str) -> str | None:
        return next((value for _, value in self.group.key_value_dir_get(key)), None)

    def set(self, key: str, value: str) -> None:
        self.group.key_value_set(f"{key}/value", value, allow_overwrite=True)

    def sign(self, key: str, rank: int) -> None:
        self.set(f"{key}/{rank}", "")

    def signatures(self, key: str) -> int:
        return len(self.group.key_value_dir_get(key))


_inherited: list[Any] = []


def current() -> Store | None:
    """None if the ranks have no store, or if it is that of the process this one was forked from."""
    c10d = sys.modules.get("torch.distributed.distributed_c10d")
    jax = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    store: Store | None = None
    if c10d and c10d.is_initialized():
        if c10d.get_backend() not in ("mpi", "fake") and c10d.group.WORLD not in _inherited:
            store = _TorchStore(c10d)
    elif (client := getattr(jax, "client", None)) is not None and client not in _inherited:
        store = _JaxStore(client)
    return store


def _note_inherited() -> None:
    """Two processes on one connection would read each other's replies."""
    if store := current():
        _inherited.append(store.group)


system.at_fork(after_in_child=_note_inherited)
