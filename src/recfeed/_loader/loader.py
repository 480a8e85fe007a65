"""The loader: it chooses the order, keeps batches in flight and applies the error policy."""

from __future__ import annotations

import copy
import sys
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from recfeed._core import ranks, status, user_code, validate
from recfeed._core.errors import SampleError, warn
from recfeed._loader import readahead
from recfeed._loader.batch import register_with_frameworks
from recfeed._loader.config import length_of, make_builder
from recfeed._loader.error_policy import ErrorPolicy, explanation
from recfeed._loader.fields import FieldFunctions
from recfeed._loader.image_builder import ImageBuilder
from recfeed._loader.order import Anchor, make_order, saved_state, shard_for
from recfeed._loader.output import OutputSpec
from recfeed._loader.partial_batch import BatchResult
from recfeed._loader.prefetch import Prefetcher
from recfeed._loader.seek_tables import DEFAULT_CAP_MB, SeekTables
from recfeed._loader.workers.config import DEFAULT_TIMEOUT_S, WorkerConfig
from recfeed._sources.base import Source

if TYPE_CHECKING:
    from recfeed._loader.cuda.backend import CudaBackend

_COUNTS = (
    *("batches", "samples", "decoded_natively", "decoded_by_pillow", "planned_in_python"),
    *("without_table", "workers_replaced"),
    *readahead.COUNTS,
)


class Loader(validate.Checked):
    """Batches of a source's samples, after the steps. docs/loader.md has the details.

    Batches of undamaged data depend on the seed, the epoch and the position, and on nothing else.

    Args:
        source: an `rf.Source`, or any object with `__len__` and `__getitem__`.
        steps: built-in steps, callables and torchvision's transforms, applied in order.
        batch_size: the samples in a batch, or None with a sampler that gives whole batches.
        shuffle: whether each epoch has an order of its own.
        seed: sets the order and every random draw.
        sampler: gives the indices, or batches of them, in place of `shuffle`.
        last_batch: "keep" a short last batch, "discard" it, "pad" it, or let its samples
            "rollover" into the next epoch.
        shard: this rank's share of each epoch: (rank, world), True, None for everything, or "auto".
        fields: makes each batch a dict. A list of names from `source.fields` and from "index",
            "name", "valid", "original_size", "crop_top_left" and "matrix"; or a dict from keys to
            names. `(name, function)` calls the function once for each batch, on that column.
        collate: "stack", "pad", "list", "torchvision", or a function of a list of samples.
        output: "numpy", "torch" or "jax".
        device: "cuda" or "cuda:N" decodes and augments on that GPU.
        dtype: of the images: "float32" (the default), "float16", "bfloat16" or "uint8".
        layout: of the images: "NCHW" (the default), "NHWC" or "channels_last". If your own last
            step returns floats or a tensor, `dtype` and `layout` apply only when you give them.
        workers: threads or processes, by default one for each core. 0 is the calling thread.
        prefetch: the batches that are built ahead.
        isolation: "thread", "process" or "fork". "auto" takes processes if your own code runs.
        on_error: "raise" for a bad sample, "skip" it, or "replace" it by another.
        max_errors: more distinct bad samples than this raise, whatever `on_error` is.
        timeout_s: the limit for one sample in a worker process, or None.
        seek_memory_mb: the cap on the seek tables that are built while loading.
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
        fields: Iterable[Any] | Mapping[Any, Any] | None = None,
        collate: str | Callable[[list[Any]], Any] = "stack",
        output: str = "numpy",
        device: Any = None,
        dtype: Any = None,
        layout: str | None = None,
        workers: int | None = None,
        prefetch: int = 2,
        isolation: str = "auto",
        on_error: str = "raise",
        max_errors: int = 100,
        timeout_s: float | None = DEFAULT_TIMEOUT_S,
        seek_memory_mb: float = DEFAULT_CAP_MB,
    ) -> None:
        # `replace` needs these two again.
        steps = list(steps) if isinstance(steps, Iterator) else steps
        fields = list(fields) if isinstance(fields, Iterator) else fields
        given = locals()
        self._given = {name: given[name] for name in validate.option_names(Loader)}
        del given
        self._order = make_order(length_of(source), batch_size, shuffle, seed, last_batch, sampler)
        spec = OutputSpec.checked(output, device, dtype, layout)
        self._functions, names = FieldFunctions.split(fields, collate)
        self._builder = make_builder(
            source, steps, names, spec, self._order, collate, on_error, max_errors
        )
        self._cuda: CudaBackend | None = None
        if spec.cuda:
            from recfeed._loader.cuda import backend

            self._cuda = backend.CudaBackend(self._builder)
        self._shard = ranks.checked_shard(shard)
        self._order.shard = shard_for(self._order, self._shard, on_error, is_final=False)
        self._order.require_divisible(0, 0)
        self._tables = SeekTables(validate.real("seek_memory_mb", seek_memory_mb, 0))
        self._policy = ErrorPolicy(on_error, self._builder.max_errors, self._tables)
        status.kernels()
        self._configure_workers()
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
        return self._builder.source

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
        return list(self._policy.errors.values())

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
        place = self._epoch, self._position
        # Lightning counts batches and never asks for the end of an epoch. It resumes into its next
        # one, which would be spent on the empty rest of this.
        caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        if caller in ("lightning", "pytorch_lightning") and (running := self._workers.running()):
            place = (place[0] + 1, 0) if running.place == place and running.is_at_end() else place
        return saved_state.save(self._order, *place)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next `iter()` go on from that place."""
        self._epoch, self._position = saved_state.load(self._order, state)
        self._is_resuming = True
        if running := self._workers.running():
            running.restart(iter(()))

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
        self.close()
        if other.source is self.source:
            other._tables.take_over(self._tables)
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
        prefetcher = self._prefetcher_at(self._epoch, self._position)
        prefetcher.fill(prefetcher.executor.depth)
        return _Epoch(self)

    def stats(self) -> dict[str, float]:
        """Counts since the loader was made. docs/loader.md describes the keys."""
        counts, (tables, table_bytes, _) = self._policy.counts, self._tables.usage()
        return {
            **{name: counts[name] for name in _COUNTS},
            "bad_samples": len(self._policy.errors),
            "waited_s": float(counts["waited_s"]),
            "read_waited_s": float(counts["read_waited_s"]),
            "read_mb": counts["read_bytes"] / 2**20,
            "tables": tables,
            "tables_mb": table_bytes / 2**20,
            **(self._cuda.stats(counts) if self._cuda else {}),
        }

    def explain(self) -> str:
        """What runs where, for a person to read."""
        builder, order, stats = self._builder, self._order, self.stats()
        source, output, collate = builder.source, builder.output, builder.collate
        plain = f"{type(source).__name__}, {order.length} samples"
        lines = [("source", source._describe() if isinstance(source, Source) else plain)]
        lines += [("order", f"{order.describe()}, seed {order.seed}")]
        lines += [("fields", builder.fields.describe())] if builder.fields else []
        if isinstance(builder, ImageBuilder) and builder.reads_encoded:
            native, pillow = stats["decoded_natively"], stats["decoded_by_pillow"]
            cap = self._tables.cap_mb
            lines += self._read_ahead.describe(stats) if self._read_ahead else []
            lines += [
                ("decode", f"native ({status.kernels()} kernels) for JPEG, else Pillow"),
                ("", f"so far {native} native, {pillow} by Pillow, {stats['bad_samples']} bad"),
                ("tables", f"{stats['tables']} built, {stats['tables_mb']:.1f} of {cap:g} MB"),
            ]
        else:
            lines += [("read", f"user code: {type(source).__name__}.__getitem__")]
        plan = "in the engine, but in Python for a bad sample or a file that only Pillow reads"
        lines += [
            (
                "plan",
                f"in Python, since {builder.python_reason}" if builder.python_reason else plan,
            ),
            ("", f"so far {stats['planned_in_python']} planned in Python"),
        ]
        lines += builder.pipeline.describe() if isinstance(builder, ImageBuilder) else []
        size = f"{order.batch_size} samples" if order.batch_size else "the sampler's batches"
        shape = f", {self._image_form(builder)}" if isinstance(builder, ImageBuilder) else ""
        running = self._workers.running()
        lines += [
            ("batch", f"{size}, last_batch={order.last_batch!r}"),
            (
                "collate",
                f"user code: {user_code.name_of(collate)}" if callable(collate) else collate,
            ),
            ("output", output.output + shape),
            ("workers", self._config.describe(running.executor if running else None)),
        ]
        lines += self._cuda.describe(self._policy.counts) if self._cuda else []
        return explanation(lines)

    def _image_form(self, builder: ImageBuilder) -> str:
        output, counts = builder.output, self._policy.counts
        is_raw = counts["raw_outputs"] if counts["batches"] else builder.pipeline.ends_in_user_code
        if not is_raw or (output.is_dtype_given and output.is_layout_given):
            return f"{output.dtype}, {output.layout}"
        dtype = output.dtype if output.is_dtype_given else "the last step's dtype"
        layout = output.layout if output.is_layout_given else "the last step's layout"
        return f"{dtype}, {layout}" + (
            "" if counts["batches"] else ", unless it gives a uint8 image"
        )

    def close(self) -> None:
        """Stop the workers. Batches stay valid, and iterating again starts new workers."""
        self._workers.close()

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy, such as one in a spawned trainer, has workers of its own."""
        return {k: v for k, v in vars(self).items() if k not in ("_workers", "_read_ahead")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._configure_workers()

    def _follow_ranks(self, *, is_final: bool) -> None:
        order = self._order
        shard = shard_for(order, self._shard, self._builder.on_error, is_final=is_final)
        if shard != order.shard:
            self.close()
            order.anchor = Anchor(self._epoch, self._position, order.rolled_into(self._epoch))
            order.shard = shard
            self._configure_workers()

    def _configure_workers(self) -> None:
        options = (self._given[name] for name in ("workers", "prefetch", "isolation", "timeout_s"))
        self._config = WorkerConfig.checked(self._builder, *options)
        order, schema, depth = self._order, self._builder.schema, self._config.depth
        self._read_ahead = schema and readahead.ReadAhead(
            schema, order.length, depth, order.looks_ahead
        )
        self._workers = _Workers()
        weakref.finalize(self, self._workers.close)

    def _prefetcher_at(self, epoch: int, position: int) -> Prefetcher:
        """Starts the workers if need be. What was built for another place is dropped."""
        prefetcher = self._workers.prefetcher
        if prefetcher is None or not prefetcher.is_open:
            if self._read_ahead:
                self._read_ahead.forget_threads()
            if self._cuda:
                executor, uploader = self._cuda.start(self._config, self._tables)
            else:
                executor, uploader = self._config.start(self._builder, self._tables), None
            prefetcher = self._workers.prefetcher = Prefetcher(executor, self._read_ahead, uploader)
        if prefetcher.place != (epoch, position):
            prefetcher.restart(self._order.requests_from(epoch, position))
            prefetcher.place = epoch, position
        return prefetcher

    def _deliver(self, result: BatchResult) -> Any:
        """The batch as its holder gets it."""
        builder = self._builder
        self._last_indices = result.indices.copy()
        is_presented = self._cuda or callable(builder.collate)
        batch = result.data if is_presented else builder.present(result, builder.output)
        if builder.fields and not callable(builder.collate):
            batch.update({key: copy.deepcopy(batch[key]) for key in builder.fields.repeated_keys})
        if self._functions:
            convert = self._cuda.to_device if self._cuda else builder.output.arrays
            batch = self._functions.apply(batch, builder.batch_key(result.request), convert)
        return batch

    def _advice_for_ranks(self) -> str | None:
        if not self._order.has_peers:
            return None
        is_dropped = self._builder.on_error == "skip" and not self._builder.pad_to
        return ", or use on_error='replace' or last_batch='pad'" * is_dropped


class _Workers:
    """Holds a loader's prefetcher and not the loader, so that dropping the loader can stop it."""

    prefetcher: Prefetcher | None = None

    def running(self) -> Prefetcher | None:
        prefetcher = self.prefetcher
        return prefetcher if prefetcher and prefetcher.is_open else None

    def close(self) -> None:
        prefetcher, self.prefetcher = self.prefetcher, None
        if prefetcher:
            prefetcher.close()


class _Epoch(Iterator[Any]):
    """Unlike a generator, it can go on after it has raised."""

    def __init__(self, loader: Loader) -> None:
        self._loader: Loader | None = loader
        self._place = loader._epoch, loader._position

    def __next__(self) -> Any:
        while (loader := self._loader) is not None:
            began, (epoch, position) = time.perf_counter(), self._place
            prefetcher = loader._prefetcher_at(epoch, position)
            try:
                result = prefetcher.take()
            except Exception:
                if not prefetcher.is_open:  # it still holds memory
                    loader._workers.prefetcher = loader._workers.running()
                raise
            loader._policy.counts["waited_s"] += time.perf_counter() - began
            if result is None:
                self._loader, self._place = None, (epoch + 1, 0)
            else:
                self._place = epoch, result.request.end
            if result is not None or loader._order.looks_ahead:
                prefetcher.place = self._place
            # An iterator that a later one has overtaken does not move the loader back.
            if loader._epoch == epoch and loader._position == position:
                loader._epoch, loader._position = self._place
                loader._is_resuming = False
            if result is not None:
                loader._policy.apply(
                    result, None if result.has_data else loader._advice_for_ranks()
                )
                if result.has_data:
                    return loader._deliver(result)
        raise StopIteration
