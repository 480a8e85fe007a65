"""The loader: has plans rendered and delivers the batches."""

from __future__ import annotations

import functools
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from recfeed._core import kernels, ranks, user_code, validate
from recfeed._core.errors import RecfeedError, SampleError, warn
from recfeed._loader import readahead
from recfeed._loader.batch import register_with_frameworks
from recfeed._loader.config import length_of, make_job
from recfeed._loader.error_policy import ErrorPolicy, explanation
from recfeed._loader.image_builder import ImageBuilder
from recfeed._loader.order import Anchor, make_order, saved_state, shard_for
from recfeed._loader.output import OutputSpec
from recfeed._loader.partial_batch import BatchResult
from recfeed._loader.prefetch import Prefetcher
from recfeed._loader.seek_tables import DEFAULT_CAP_MB, SeekTableCache
from recfeed._loader.workers.config import DEFAULT_TIMEOUT_S, WorkerConfig
from recfeed._sources.base import Source

if TYPE_CHECKING:
    from recfeed._loader.cuda.backend import CudaBackend

_COUNTS = (
    *("batches", "samples", "decoded_natively", "decoded_by_pillow"),
    *("without_table", "workers_replaced"),
    *readahead.COUNTS,
)


class Loader(validate.Checked):
    """Batches of a source's samples, after the steps. docs/loader.md describes each option.

    Batches of undamaged data depend on the seed, the epoch and the position, and on nothing else.
    """

    _instead: ClassVar[Mapping[str, str]] = {
        "transform": "steps",
        "drop_last": "last_batch='discard'",
        "batch_sampler": "sampler, with batch_size=None",
        "pin_memory": "device='cuda'",
        "generator": "seed",
    }

    # Lightning reads this of any evaluation loader that has a `sampler`.
    batch_sampler = None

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
        collate: str | Callable[[list[Any]], Any] = "stack",
        output: str = "numpy",
        device: Any = None,
        dtype: Any = "float32",
        layout: str = "NCHW",
        workers: int | None = None,
        prefetch: int = 2,
        isolation: str = "auto",
        on_error: str = "raise",
        max_errors: int = 100,
        timeout_s: float | None = DEFAULT_TIMEOUT_S,
        seek_memory_mb: float = DEFAULT_CAP_MB,
    ) -> None:
        if isinstance(steps, Iterator):  # `replace` needs them again
            steps = list(steps)
        given = locals()
        self._given = {name: given[name] for name in validate.option_names(Loader)}
        del given
        self._order = make_order(length_of(source), batch_size, shuffle, seed, last_batch, sampler)
        form = OutputSpec.checked(output, device, dtype, layout)
        self._job = make_job(source, steps, form, self._order, collate, on_error, max_errors)
        self._delivery: CudaBackend | None = None
        if form.cuda:
            from recfeed._loader.cuda import backend

            self._delivery = backend.CudaBackend(self._job)
        self._shard = ranks.checked_shard(shard)
        self._order.shard = shard_for(self._order, self._shard, on_error, is_final=False)
        self._order.require_divisible(0, 0)
        self._tables = SeekTableCache(validate.real("seek_memory_mb", seek_memory_mb, 0))
        self._ledger = ErrorPolicy(on_error, self._job.max_errors)
        kernels.kernels()
        self._make_feed()
        self._epoch = self._position = 0
        self._is_resuming = False
        self._last_indices: Any = None
        if last_batch == "discard" and self._order.looks_ahead and not len(self):
            warn(
                f"last_batch='discard' with batch_size={batch_size} leaves no batch at all. "
                "Lower batch_size, or use last_batch='keep'."
            )

    @property
    def source(self) -> Any:
        return self._job.source

    @property
    def sampler(self) -> Any:
        return self._order.sampler

    @property
    def batch_size(self) -> int | None:
        return self._order.batch_size

    @property
    def epoch(self) -> int:
        """The epoch under way, or the next to start if none is. It counts from 0."""
        return self._epoch

    @property
    def errors(self) -> list[SampleError]:
        """The different bad samples met so far."""
        return list(self._ledger.errors.values())

    @property
    def last_indices(self) -> Any:
        """The positions in the source of the latest batch's samples, with -1 for padding."""
        return self._last_indices

    def set_epoch(self, epoch: int) -> None:
        """Make the next `iter()` give this epoch. A resume within it stands."""
        epoch = validate.integer("epoch", epoch, 0, saved_state.MAX_EPOCH)
        if not (self._is_resuming and epoch == self._epoch):
            self._epoch, self._position, self._is_resuming = epoch, 0, False
            self._order.restart(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch delivered, as plain JSON."""
        epoch, position = self._epoch, self._position
        # Lightning counts batches and never asks for the end of an epoch. It resumes into its next
        # one, which would be spent on the empty rest of this.
        caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        if caller in ("lightning", "pytorch_lightning") and self._feed.ends_at(epoch, position):
            epoch, position = epoch + 1, 0
        return saved_state.save(self._order, epoch, position)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next `iter()` go on from that place."""
        self._epoch, self._position = saved_state.load(self._order, state)
        self._is_resuming = True
        self._feed.cancel()

    def replace(self, **options: Any) -> Loader:
        """A loader with those options changed, such as `steps` or `batch_size`.

        It goes on with the epoch that this one would, and keeps the seek tables. This loader's
        workers are stopped, and what they made ahead is dropped.
        """
        validate.refuse_unknown("Loader.replace", options, self._given)
        other = Loader(**{**self._given, **options})
        other._epoch, other._position = self._epoch, self._position
        if self._is_resuming:  # which is refused, as ever, if the order has changed
            other.load_state_dict(self.state_dict())
        elif other.sampler is self.sampler and other._order.length == self._order.length:
            other._order.go_on_from(self._order, self._epoch, self._position)
        if other.sampler is self.sampler:
            other._order.carried = dict(self._order.carried)
        if other.source is self.source:
            other._tables.take_over(self._tables)
        self.close()
        return other

    def __len__(self) -> int:
        """The batches in the whole of `epoch`, on each rank."""
        self._follow_ranks(is_final=False)
        return self._order.batch_count(self._epoch)

    def __bool__(self) -> bool:
        return True  # a sampler may have no length

    def __iter__(self) -> Iterator[Any]:
        if self._position and not self._is_resuming:
            self._epoch, self._position = self._epoch + 1, 0
        self._follow_ranks(is_final=True)
        self._order.require_divisible(self._epoch, self._position)
        register_with_frameworks()
        self._feed.prepare(self._epoch, self._position)
        return _Epoch(self)

    def stats(self) -> dict[str, float]:
        """Counts since the loader was made. docs/loader.md describes the keys."""
        return {
            **{name: self._ledger.counts[name] for name in _COUNTS},
            "bad_samples": len(self._ledger.errors),
            "waited_s": self._ledger.waited_s,
            "read_waited_s": float(self._ledger.counts["read_waited_s"]),
            "read_mb": self._ledger.counts["read_bytes"] / 2**20,
            "tables": len(self._tables),
            "tables_mb": self._tables.bytes / 2**20,
            **(self._delivery.stats(self._ledger.counts) if self._delivery else {}),
        }

    def explain(self) -> str:
        """What runs where, for a person to read."""
        job, order, stats = self._job, self._order, self.stats()
        source, form = job.source, job.form
        plain = f"{type(source).__name__}, {order.length} samples"
        lines = [("source", source._describe() if isinstance(source, Source) else plain)]
        lines += [("order", f"{order.describe()}, seed {order.seed}")]
        if isinstance(job, ImageBuilder) and job.reads_encoded:
            native, pillow = stats["decoded_natively"], stats["decoded_by_pillow"]
            cap = self._tables.cap_mb
            lines += self._feed.reader.describe(stats)
            lines += [
                ("decode", f"native ({kernels.kernels()} kernels) for JPEG, else Pillow"),
                ("", f"so far {native} native, {pillow} by Pillow, {stats['bad_samples']} bad"),
                ("tables", f"{stats['tables']} learnt, {stats['tables_mb']:.1f} of {cap:g} MB"),
            ]
        else:
            lines += [("read", f"user code: {type(source).__name__}.__getitem__")]
        lines += job.chain.describe() if isinstance(job, ImageBuilder) else []
        own = f"user code: {user_code.name_of(job.collate)}"
        size = (
            "the sampler's batches" if order.batch_size is None else f"{order.batch_size} samples"
        )
        shape = f", {form.dtype}, {form.layout}" if isinstance(job, ImageBuilder) else ""
        lines += [
            ("batch", f"{size}, last_batch={order.last_batch!r}"),
            ("collate", job.collate if isinstance(job.collate, str) else own),
            ("output", form.output + shape),
            ("workers", self._staffing.describe()),
        ]
        lines += self._delivery.describe(self._ledger.counts) if self._delivery else []
        return explanation(lines)

    def close(self) -> None:
        """Stop the workers. Batches stay valid, and iterating again starts new workers."""
        self._feed.close()

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy, such as one in a spawned trainer, has workers of its own."""
        return {name: value for name, value in vars(self).items() if name != "_feed"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._make_feed()

    def _follow_ranks(self, *, is_final: bool) -> None:
        order = self._order
        shard = shard_for(order, self._shard, self._job.on_error, is_final=is_final)
        if shard != order.shard:
            self.close()
            order.anchor = Anchor(self._epoch, self._position, order.rolled_into(self._epoch))
            order.shard = shard
            self._make_feed()

    def _make_feed(self) -> None:
        staff = (self._given[name] for name in ("workers", "prefetch", "isolation", "timeout_s"))
        self._staffing = WorkerConfig.checked(self._job, *staff)
        start, ahead = functools.partial(self._staffing.start, self._job), self._staffing.ahead
        if self._delivery:
            start = functools.partial(self._delivery.start, self._staffing)
            ahead = self._delivery.ahead(self._staffing)
        self._feed = Prefetcher(self._order, self._tables, start, ahead, self._job)
        weakref.finalize(self, self._feed.close)

    def _account_for(self, made: BatchResult) -> None:
        """Raises if the batch is not to be delivered."""
        ledger = self._ledger
        ledger.counts["workers_replaced"] += made.workers_replaced
        ledger.enter(made.reports, self._tables)
        ledger.judge(made.errors, len(made.indices) > 0)
        if made.failure is not None:
            raise made.failure
        if not len(made.indices) and self._order.has_peers:
            is_dropped = self._job.on_error == "skip" and not self._job.pad_to
            raise RecfeedError(
                f"{made.errors[-1]} Nothing is left of its batch, and a rank that left out a step "
                "would leave the others waiting. Mend the data"
                + (", or use on_error='replace' or last_batch='pad'." if is_dropped else ".")
            )
        if len(made.indices):
            ledger.counts["batches"] += 1
            ledger.counts["samples"] += made.samples
            self._last_indices = made.indices.copy()


class _Epoch(Iterator[Any]):
    """Unlike a generator, it can go on after it has raised."""

    def __init__(self, loader: Loader) -> None:
        self._loader: Loader | None = loader
        self._epoch, self._position = loader._epoch, loader._position

    def __next__(self) -> Any:
        while (loader := self._loader) is not None:
            began = time.perf_counter()
            taken = loader._feed.take(self._epoch, self._position)
            loader._ledger.waited_s += time.perf_counter() - began
            # An iterator that a later one has overtaken does not move the loader back.
            leads = (loader._epoch, loader._position) == (self._epoch, self._position)
            if taken is None:
                self._loader, self._epoch, self._position = None, self._epoch + 1, 0
            else:
                self._position = taken[0].end
            if leads:
                loader._epoch, loader._position = self._epoch, self._position
                loader._is_resuming = False
            if taken is not None:
                loader._account_for(taken[1])
                if len(taken[1].indices):
                    return taken[1].data if loader._delivery else loader._job.present(taken[1])
        raise StopIteration
