"""The loader: it chooses the order, keeps batches in flight and applies the error policy."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from recfeed._core import randomness, ranks, status, validate
from recfeed._core.errors import ConfigError, SampleError, warn
from recfeed._loader import report
from recfeed._loader.batch import register_with_frameworks
from recfeed._loader.config import length_of
from recfeed._loader.cursor import Cursor
from recfeed._loader.epoch import EpochIterator
from recfeed._loader.error_policy import ErrorPolicy
from recfeed._loader.order import (
    Anchor,
    EpochPosition,
    make_order,
    resize,
    saved_state,
    shard_for,
    store,
)
from recfeed._loader.order.fingerprint import fingerprint
from recfeed._loader.producer import Producer
from recfeed._loader.seek_tables import DEFAULT_CAP_MB, SeekTables
from recfeed._loader.trainers.lightning import EpochHook
from recfeed._loader.trainers.patching import support_accelerate
from recfeed._loader.workers.config import DEFAULT_TIMEOUT_S

if TYPE_CHECKING:
    from recfeed._loader.builder import BatchBuilder
    from recfeed._loader.order.agreement import Pass
    from recfeed._loader.running_workers import RunningWorkers

_loaders: weakref.WeakSet[Loader] = weakref.WeakSet()


class Loader(validate.Checked):
    """Batches of a source's samples, after the steps. docs/reference/loader.md has the details.

    Batches of undamaged data depend on the seed, the epoch and the position, and on nothing else.

    Args:
        source: an `rf.Source`, or any object with `__len__` and `__getitem__`.
        steps: built-in steps, callables and torchvision's transforms, applied in order.
        batch_size: the samples in a batch, or None with a sampler that gives whole batches.
        shuffle: whether each epoch has an order of its own.
        seed: sets the order and every random draw. Ranks that share an epoch take rank 0's.
        sampler: gives the indices, or batches of them, in place of `shuffle`.
        last_batch: "keep" a short last batch, "discard" it, "pad" it, or let its samples
            "rollover" into the next epoch.
        shard: this rank's share of each epoch: (rank, world), True, None for everything, or "auto".
        fields: makes each batch a dict. A list of names from `source.fields` and from "index",
            "name", "valid", "original_size", "crop_top_left" and "matrix"; or a dict from keys to
            names. `(name, function)` calls the function once for each batch, on that column.
        collate: "stack", "pad", "list", a function of a list of samples, or the form that a
            detector takes: "torchvision", "detr" or "yolo".
        pad_to_multiple_of: pads a batch's height and width up to a multiple of this, such as a
            model's stride. It needs collate="pad", "detr" or "yolo".
        max_objects: with collate="pad", every image gets this many rows of objects, so that JAX
            compiles once. A sample with more is a bad sample.
        output: "numpy", "torch" or "jax".
        device: "cuda" or "cuda:N" decodes and augments on that GPU.
        dtype: of the images: "float32" (the default), "float16", "bfloat16" or "uint8".
        layout: of the images: "NCHW" (the default), "NHWC" or "channels_last". If your own last
            step returns floats or a tensor, `dtype` and `layout` apply only when you give them.
        workers: threads or processes, by default one for each core. 0 is the calling thread.
        prefetch: the batches that are built ahead.
        isolation: "thread", "process" or "fork". "auto" takes processes if your own code runs.
        on_error: "raise" for a bad sample, "skip" it, or "replace" it by another.
        max_errors: more distinct bad samples than this raise, whatever `on_error` is. None is
            no limit.
        timeout_s: the limit for one sample in a worker process, or None. Threads refuse one.
        seek_memory_mb: the cap on the seek tables that are built while loading.
        defer: whether `PIL.Image.open` gives deferred images inside a data set's `__getitem__`.

    Example:
        >>> steps = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
        >>> for images, labels in rf.Loader(source, steps, batch_size=16, shuffle=True):
        ...     assert images.shape == (16, 3, 224, 224)
    """

    _instead: ClassVar[Mapping[str, str]] = {
        "transform": "steps",
        "drop_last": "last_batch='discard'",
        "batch_sampler": "sampler, with batch_size=None",
        "pin_memory": "device='cuda'",
        "generator": "seed",
    }

    def __init__(
        self,
        source: Any,
        steps: Any = (),
        *,
        batch_size: int | None,
        shuffle: bool = False,
        seed: int = 0,
        sampler: Any = None,
        last_batch: str = "keep",
        shard: tuple[int, int] | bool | str | None = "auto",
        fields: Iterable[Any] | Mapping[Any, Any] | None = None,
        collate: str | Callable[[list[Any]], Any] = "stack",
        pad_to_multiple_of: int | None = None,
        max_objects: int | None = None,
        output: str = "numpy",
        device: Any = None,
        dtype: Any = None,
        layout: str | None = None,
        workers: int | None = None,
        prefetch: int = 2,
        isolation: str = "auto",
        on_error: str = "raise",
        max_errors: int | None = 100,
        timeout_s: float | None = DEFAULT_TIMEOUT_S,
        seek_memory_mb: float = DEFAULT_CAP_MB,
        defer: bool = True,
    ) -> None:
        # These two are needed again.
        steps = list(steps) if isinstance(steps, Iterator) or type(steps) is list else steps
        fields = list(fields) if isinstance(fields, Iterator) else fields
        given = locals()
        self._given = {name: given[name] for name in validate.option_names(Loader)}
        del given
        self._order = make_order(length_of(source), batch_size, shuffle, seed, last_batch, sampler)
        self._cursor = Cursor(self._order)
        self._shard = ranks.checked_shard(shard)
        self._order.shard = shard_for(self._order, self._shard, on_error, is_final=False)
        self._order.require_divisible()
        self._tables = SeekTables(validate.real("seek_memory_mb", seek_memory_mb, 0))
        self._producer = Producer(self._given, self._order, self._tables, Loader)
        self._policy = ErrorPolicy(on_error, self._builder.max_errors, self._tables)
        status.kernels()
        _loaders.add(self)
        support_accelerate()
        self._last_indices: Any = None
        self._agreed_by = 0  # the ranks that have agreed on the order's seed
        self._fingerprint: int | None = None
        self._newest_ns = 0  # when the newest iterator was made
        if last_batch == "discard" and self._order.looks_ahead and not len(self):
            warn(
                f"last_batch='discard' with batch_size={batch_size} leaves no batch at all. "
                "Lower batch_size, or use last_batch='keep'."
            )

    @property
    def source(self) -> Any:
        return self._builder.source

    @property
    def sampler(self) -> Any:
        return self._order.sampler

    @property
    def batch_sampler(self) -> Any:
        """Only for Lightning, which tells the epoch through it."""
        return EpochHook(self)

    @property
    def batch_size(self) -> int | None:
        return self._order.batch_size

    @property
    def epoch(self) -> int:
        """The epoch under way, or the next to start if none is. It counts from 0."""
        return self._cursor.epoch

    @property
    def errors(self) -> list[SampleError]:
        """The different bad samples met so far."""
        return list(self._policy.errors.values())

    @property
    def last_indices(self) -> Any:
        """The positions in the source of the latest batch's samples, with -1 for padding."""
        return self._last_indices

    @property
    def _builder(self) -> BatchBuilder:
        return self._producer.builder

    @property
    def _workers(self) -> RunningWorkers:
        return self._producer.workers

    @property
    def _position(self) -> int:
        return self._cursor.at.position

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch that the next `iter()` gives. A resumed place within it is kept.

        Args:
            epoch: The epoch's number, from 0.
        """
        self._cursor.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch delivered, as plain JSON."""
        return saved_state.save(self._order, *self._cursor.at, self._agreed_by)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next `iter()` go on from a saved place.

        Args:
            state: What `state_dict` returned, for a loader with the same seed and data.
        """
        self._follow_length(self.epoch)
        agreed_by, seed = saved_state.agreed_by(state), self._order.seed
        # Rank 0's seed replaces that of any other rank, and of one that may yet become another.
        shard = ranks.joined()
        if (
            self._asks_for_rank
            and (shard.rank > 0 if shard else agreed_by)
            and isinstance(state, Mapping)
        ):
            seed = validate.integer("The state's seed", state.get("seed"), 0, randomness.MAX_SEED)
        self._load(state, seed)
        self._agreed_by = agreed_by

    def replace(self, **options: Any) -> Loader:
        """A loader with those options changed, such as `steps` or `batch_size`.

        It goes on with the epoch that this one would, and keeps the seek tables. This loader's
        workers are stopped, and what they made ahead is dropped.

        Args:
            options: Any of the loader's arguments, with their new values.
        """
        validate.refuse_unknown("Loader.replace", options, self._given)
        other = Loader(**{**self._given, **options})
        other._cursor.at, other._cursor.is_chosen = self._cursor.at, self._cursor.is_chosen
        if not {"seed", "shard"} & set(options):
            other._take_seed(self._order.seed)
            other._agreed_by = self._agreed_by
        if self._cursor.is_resuming:  # which is refused, as ever, if the order has changed
            other.load_state_dict(self.state_dict())
        elif other.sampler is self.sampler and other._order.length == self._order.length:
            other._order.go_on_from(self._order, *self._cursor.at)
        if other.sampler is self.sampler:
            other._order.carried = dict(self._order.carried)
        self.close()
        if other.source is self.source:
            other._tables.take_over(self._tables)
        return other

    def __len__(self) -> int:
        """The batches in the whole of `epoch`, on each rank."""
        if not self._position:
            self._follow_length(self.epoch)
        self._follow_ranks(is_final=False)
        if self.sampler is None and (length := length_of(self.source)) != self._order.length:
            # A trainer asks before its next pass, and has not asked for the end of the last.
            return dataclasses.replace(self._order, length=length).batch_count(0)
        return self._order.batch_count(self.epoch)

    def __bool__(self) -> bool:
        return True  # a sampler may have no length

    def __iter__(self) -> Iterator[Any]:
        at = self._cursor.start()
        self._follow_ranks(is_final=True)
        self._follow_changes()
        self._order.require_divisible()
        register_with_frameworks()
        iterator = EpochIterator(self)
        self._newest_ns = iterator.made_ns
        # Workers that started before rank 0's seed is known might have to start again.
        if self._agreed_by or not (self._order.shard.rank and self._asks_for_rank):
            self._producer.start_at(at)
        return iterator

    def stats(self) -> dict[str, float]:
        """Counts since the loader was made. docs/reference/loader.md describes the keys."""
        cuda = self._producer.cuda
        on_device = cuda.stats(self._policy.counts) if cuda else {}
        return {**report.stats_of(self._policy, self._tables), **on_device}

    def explain(self) -> str:
        """What runs where, for a person to read."""
        return report.explain(self._producer, self._order, self._policy, self._tables)

    def close(self) -> None:
        """Stop the workers. Batches stay valid, and iterating again starts new workers."""
        self._workers.close()
        self._tables.release_if_empty()

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _loaders.add(self)
        support_accelerate()

    def _take_share(self, trainer: str) -> None:
        """Make `shard="auto"` mean True, for a trainer that divides every loader's samples."""
        if self._shard != "auto":
            return
        if self._order.looks_ahead:
            self._shard = self._given["shard"] = True
        elif (ranks.joined() or ranks.ALONE).world > 1:
            raise ConfigError(
                f"{trainer} cannot divide an rf.Loader's {type(self.sampler).__name__} among the "
                "ranks. Pass shard=True if it gives the same order on every rank, or shard=None "
                "if it gives each rank its own samples."
            )

    def _seek(self, steps: int) -> None:
        """Make the next `iter()` go on after that many steps of `epoch`, reading none of them."""
        self._follow_length(self.epoch)
        self._follow_ranks(is_final=True)
        position = max(itertools.islice(self._order.step_ends(self.epoch, 0), steps), default=0)
        state = saved_state.save(self._order, self.epoch, position, self._agreed_by)
        self._load(state, self._order.seed)

    def _steps_left(self) -> int | None:
        """Of `epoch`. None for a user-supplied sampler whose steps only reading it would show."""
        self._follow_ranks(is_final=True)
        if not (self._order.looks_ahead or self._order.is_counted):
            return None
        return sum(1 for _ in self._order.step_ends(*self._cursor.at))

    def _next_state(self) -> dict[str, Any]:
        """As `state_dict`, but after an epoch's last batch it names the start of the next."""
        is_over = self._position and self._steps_left() == 0
        at = self._cursor.at.next_epoch() if is_over else self._cursor.at
        return saved_state.save(self._order, *at, self._agreed_by)

    def _take_seed(self, seed: int) -> None:
        if seed != self._order.seed:
            self._order.reseed(seed)
            self._producer.rebuild()

    def _load(self, state: Mapping[str, Any], seed: int) -> None:
        self._cursor.load(state, seed)
        self._take_seed(seed)
        if running := self._workers.running():
            running.restart(iter(()))

    def _follow_length(self, epoch: int) -> None:
        if (length := length_of(self.source)) != self._order.length:
            resize(self._order, length, epoch)
            self._fingerprint = None
            self._producer.rebuild()

    def _follow_changes(self) -> None:
        if not self._position:
            self._follow_length(self.epoch)
        self._producer.follow_changes()

    @property
    def _asks_for_rank(self) -> bool:
        return self._shard is True or (self._shard == "auto" and self._order.looks_ahead)

    def _follow_ranks(self, *, is_final: bool) -> None:
        order = self._order
        shard = shard_for(order, self._shard, self._builder.on_error, is_final=is_final)
        if shard != order.shard:
            order.anchor = Anchor(*self._cursor.at, order.rolled_into(self.epoch))
            order.shard = shard
            self._producer.configure_workers()

    def _name(self) -> str:
        """The same on each rank for loaders that can share an epoch."""
        if self._fingerprint is None:
            self._fingerprint = fingerprint(self.source)
        order = self._order
        options = order.batch_size, order.last_batch, order.shuffle, type(order.sampler).__name__
        return "-".join(map(str, (order.length, self._fingerprint, *options)))

    def _begin(self, iterator: EpochIterator) -> tuple[EpochPosition, Pass | None]:
        """Settle where an iterator starts, which is asked for its first batch."""
        cursor, order, at, own = self._cursor, self._order, iterator.at, None
        is_chosen_since = iterator.choices != cursor.choices
        if not is_chosen_since or iterator.made_ns == self._newest_ns:
            at = cursor.start()
            if is_chosen_since:  # as by a trainer, whose hooks may have changed the data too
                self._follow_changes()
        if order.shard.world > 1 and self._asks_for_rank and (meeting := store.current()):
            own = self._agree(meeting, iterator, at)
            at = EpochPosition(own.state["epoch"], own.state["position"])
        self._producer.hand_over()
        return at, own

    def _agree(self, meeting: store.Store, iterator: EpochIterator, at: EpochPosition) -> Pass:
        from recfeed._loader.order import agreement

        order, state = self._order, saved_state.save(self._order, *at)
        batches = order.batch_count(at.epoch) if order.looks_ahead and not at.position else 0
        proposal = agreement.Proposal(
            self._name(), state, self._cursor.is_chosen, batches, self, iterator, iterator.made_ns
        )
        sharing = (loader for loader in list(_loaders) if loader._asks_for_rank)
        names = functools.cache(lambda: [loader._name() for loader in sharing])
        own = agreement.agree(meeting, order.shard, proposal, names)
        if own.state != state:
            self._load(own.state, own.state["seed"])
        self._agreed_by = order.shard.world
        return own
