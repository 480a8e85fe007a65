"""The ranks agree on the seed and the epoch of each pass over a loader, with no collective.

Loaders are paired by their data and their options, so it does not matter in which order they were
made. For each pass, rank 0 appends an announcement to that pair's log in the store, and goes on.
Any other rank waits for the next announcement, and signs for it. Before rank 0 ends an epoch, it
waits for all the signatures.

A pass that rank 0 leaves before the others have kept up with it is a *peek*, as when it draws a
batch to log it. The others may have begun that pass in earnest, so rank 0 gives its epoch again.
"""

from __future__ import annotations

import contextlib
import json
import time
import uuid
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from recfeed._core.errors import ConfigError
from recfeed._core.ranks import Shard
from recfeed._loader.order import store as stores

_Found = TypeVar("_Found")

_ADVICE = (
    "Every rank must run a loader that takes a share, with the same data and batch_size. Pass "
    "shard=None to one that only some ranks run, or whose data is this rank's own already."
)
_FINISHED = -1  # in place of the number of batches that a pass took
_OTHER_DATA_S = 5  # for a peek at another loader to pass


class Proposal(NamedTuple):
    """The pass that this rank would make by itself.

    Attributes:
        name: the data's length, its fingerprint and the loader's options, joined by hyphens.
        state: the loader's, at the start of the pass.
        is_chosen: the user or a trainer has set that place.
        batches: in the pass, or 0 if that is not known.
        iterator: which makes the pass, and which was made at `made_ns`.
    """

    name: str
    state: dict[str, Any]
    is_chosen: bool
    batches: int
    loader: object
    iterator: object
    made_ns: int


class Announcement(NamedTuple):
    """
    Attributes:
        round: counts the passes that were no peeks.
        is_first: of the passes over rank 0's loader.
        last_taken: the batches that the pass before this one took.
    """

    state: dict[str, Any]
    round: int
    is_chosen: bool
    is_first: bool
    last_taken: int
    follows_peek: bool


class Pass:
    """One rank's pass. Its iterator counts `taken`, and calls `report` when that is `due`."""

    def __init__(self, log: _Log, proposal: Proposal, announcement: Announcement) -> None:
        self.announcement, self.state = announcement, announcement.state
        self.taken = 0
        # Trainers count the batches and never ask for the end, so rank 0 checks before the last.
        self.due = {0: proposal.batches - 1 or -1, 1: 2}.get(log.job.rank, -1)
        self.has_ended = self.is_checked = False
        self.began_ns = time.perf_counter_ns()
        self.loader, self.iterator = weakref.ref(proposal.loader), weakref.ref(proposal.iterator)
        self._log = log

    @property
    def length(self) -> int:
        return _FINISHED if self.has_ended else self.taken

    def key(self, taken: int) -> str:
        """What a rank signs once it is that far."""
        place = "-".join(str(self.state[name]) for name in ("seed", "epoch", "position"))
        return f"{self._log.prefix}/signed/{self.announcement.round}/{place}/{taken}"

    def report(self) -> None:
        """Rank 1 shows its progress at each power of two, and rank 0 looks for the others."""
        job = self._log.job
        if job.rank:
            with contextlib.suppress(RuntimeError):  # rank 0 has ended, and taken the store along
                self._log.sign(self.key(self.taken))
            self.due *= 2
        elif not self.is_checked:
            if not job.wait(lambda: job.store.signatures(self.key(0)) >= job.world - 1 or None):
                absent = job.world - 1 - job.store.signatures(self.key(0))
                raise ConfigError(
                    f"{absent} of the {job.world} ranks did not begin epoch {self.state['epoch']} "
                    f"of this loader within {job.store.timeout_s:g} s, so their share of it is "
                    f"missing. {_ADVICE}"
                )
            self.is_checked = True

    def end(self) -> None:
        if not self._log.job.rank:
            self.report()
        self.has_ended = True


@dataclass
class _Log:
    """The announcements for the loaders of one name, as far as this rank has written or read."""

    job: _Job
    prefix: str
    count: int = 0
    last: Pass | None = None
    signed: set[str] = field(default_factory=set)
    loaders: weakref.WeakSet[Any] = field(default_factory=weakref.WeakSet)

    def lead(self, proposal: Proposal) -> Pass:
        last, state, number = self.last, proposal.state, 0
        follows_peek = last is not None and self._was_peek(last, proposal)
        if last is not None:
            number = last.announcement.round + (not follows_peek)
            is_same = (state["epoch"], state["position"]) == (last.state["epoch"], 0)
            if follows_peek and last.loader() is proposal.loader:
                state = last.state if is_same or not proposal.is_chosen else state
        is_first, last_taken = proposal.loader not in self.loaders, last.length if last else 0
        told = Announcement(state, number, proposal.is_chosen, is_first, last_taken, follows_peek)
        self.job.store.set(f"{self.prefix}/passes/{self.count}", json.dumps(told))
        self.job.store.set(f"{self.job.prefix}/latest", proposal.name)
        return self._add(Pass(self, proposal, told), proposal, self.count)

    def follow(self, proposal: Proposal, names: Callable[[], Iterable[str]]) -> Pass:
        last, number, is_own_peek = self.last, self.count, True
        while True:
            told = self._read(number, proposal.name, names)
            if last and is_own_peek and told.follows_peek and told.last_taken != last.length:
                pass  # this rank made its last pass alongside that one
            elif told.is_first and proposal.loader in self.loaders:
                is_own_peek = False  # rank 0 has made another loader, only to peek at it
            else:
                break
            number += 1
        own = Pass(self, proposal, told)
        if proposal.is_chosen and not told.is_chosen:  # rank 0 has peeked before it chose too
            own.state = {**proposal.state, "seed": told.state["seed"]}
        self.sign(own.key(0))
        if self.job.rank == 1:
            self.job.store.set(f"{self.prefix}/begun", str(number))
        return self._add(own, proposal, number)

    def sign(self, key: str) -> None:
        if key not in self.signed:
            self.job.store.sign(key, self.job.rank)
            self.signed.add(key)

    def _add(self, own: Pass, proposal: Proposal, number: int) -> Pass:
        self.loaders.add(proposal.loader)
        self.count, self.last = number + 1, own
        return own

    def _was_peek(self, last: Pass, proposal: Proposal) -> bool:
        store, taken = self.job.store, last.taken
        is_zipped = last.iterator() is not None and proposal.made_ns < last.began_ns
        if last.is_checked or is_zipped:
            return False
        # Ranks in step are at most one batch apart.
        kept_up = 1 << (max(taken - 1, 2).bit_length() - 1)
        if taken > 1 and store.signatures(last.key(kept_up)):
            return False
        # The others have shown that they too leave each pass after so many batches.
        is_habit = taken == last.announcement.last_taken > 0
        return not (is_habit and store.get(f"{self.prefix}/begun") == str(self.count - 1))

    def _read(self, number: int, name: str, names: Callable[[], Iterable[str]]) -> Announcement:
        job, since = self.job, time.monotonic()

        def look() -> str | None:
            nonlocal since
            found = job.store.get(f"{self.prefix}/passes/{number}")
            if found is None and time.monotonic() - since > _OTHER_DATA_S:
                # Rank 0 may be held up in its first step for good, and could not tell anyone.
                theirs, since = job.store.get(f"{job.prefix}/latest"), time.monotonic()
                if theirs and _is_similar(theirs, name) and theirs not in {*job.logs, *names()}:
                    raise ConfigError(
                        f"Rank 0 runs a loader with other data than rank {job.rank}'s, "
                        f"so each would take only a share of its own data. {_ADVICE}"
                    )
            return found

        return Announcement(*json.loads(job.wait_for_rank_0(look)))


def _is_similar(name: str, other: str) -> bool:
    """Whether two loaders may be meant as one: they have the same options, and like lengths."""
    (length, _, options), (other_length, _, other_options) = (
        n.split("-", 2) for n in (name, other)
    )
    return options == other_options and 0.5 <= int(length) / int(other_length) <= 2


class _Job:
    """This rank's part in one process group."""

    def __init__(self, store: stores.Store, shard: Shard) -> None:
        self.store, (self.rank, self.world) = store, shard
        self.logs: dict[str, _Log] = {}
        # A store may outlive the ranks, as torchrun's does when it restarts them. So each rank 0
        # writes under a new prefix, and no other rank takes the same prefix twice.
        key = f"recfeed/{self.world}/prefix"

        def unused_prefix() -> str | None:
            prefix = store.get(key)
            return None if not prefix or store.get(f"{prefix}/ranks/{self.rank}") else prefix

        if self.rank:
            self.prefix = self.wait_for_rank_0(unused_prefix)
            store.set(f"{self.prefix}/ranks/{self.rank}", "joined")
        else:
            self.prefix = f"recfeed/{uuid.uuid4().hex}"
            store.set(key, self.prefix)

    def wait(self, look: Callable[[], _Found | None]) -> _Found | None:
        """Polls, since a store's own wait does not hear Ctrl-C."""
        began = time.monotonic()
        while (found := look()) is None:
            if (waited_s := time.monotonic() - began) > self.store.timeout_s:
                break
            time.sleep(min(0.001 + waited_s / 10, 0.25))
        return found

    def wait_for_rank_0(self, look: Callable[[], str | None]) -> str:
        if (found := self.wait(look)) is None:
            raise ConfigError(
                f"Rank {self.rank} has waited {self.store.timeout_s:g} s for rank 0 to begin an "
                f"epoch of the same loader. {_ADVICE}"
            )
        return found


_jobs: list[_Job] = []


def agree(
    store: stores.Store, shard: Shard, proposal: Proposal, names: Callable[[], Iterable[str]]
) -> Pass:
    """Begin a pass. `names` gives those of all the loaders in this process that take a share."""
    if not _jobs or _jobs[0].store.group is not store.group:
        _jobs[:] = [_Job(store, shard)]
    job, name = _jobs[0], proposal.name
    log = job.logs.setdefault(name, _Log(job, f"{job.prefix}/{name}"))
    return log.follow(proposal, names) if job.rank else log.lead(proposal)
