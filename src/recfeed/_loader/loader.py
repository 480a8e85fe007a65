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
    """Turn the samples of a source into batches, applying the steps to each sample.

    Each loop over the loader is the next epoch, also after a `break`. As long as the data is
    undamaged, the batches depend only on the seed, the epoch and the position in the epoch. The
    number and the kind of workers make no difference, and neither does resuming.

    A source of images and targets gives `rf.Batch`es, which unpack as `(images, targets)`. With
    `fields` the batches are dicts. A data set of your own that is given no steps has its samples
    collated as they are, so its batches keep their tuples, dicts and dataclasses.

    The workers start with the first loop. They stop when you call `close()`, leave a `with` block
    or drop the loader. A misspelt option, or two that conflict, raise `rf.ConfigError` at once.
    See docs/loader.md for a guide, and docs/scale.md for GPUs and several ranks.

    Args:
        source: An `rf.Source`, or any object with `__len__` and `__getitem__`. If there are steps,
            such an object's samples must be `(image, target)`, a bare image, or a dict with an
            "image". An image is a Pillow image or a uint8 array of height x width x channels.
        steps: Built-in steps, functions and torchvision's transforms, which are applied in order.
        batch_size: The number of samples in a batch, on each rank. Pass None with a sampler that
            gives whole batches.
        shuffle: Whether each epoch has a random order of its own.
        seed: Decides the order and every random draw. Ranks that share an epoch take rank 0's.
        sampler: One of `rf.samplers`, or any iterable of indices or of lists of them, in place of
            `shuffle`. An iterable of your own may be endless. It is read only once a loop has
            begun, and first gets `set_epoch(loader.epoch)` if it has that method. On resuming it is
            read again from its start, so the batches are the same only if it repeats its order.
        last_batch: What happens to a short last batch. "keep" delivers it, "discard" leaves it
            out, "pad" fills it with zeros, and "rollover" moves its samples to the next epoch.
        shard: This rank's share of each epoch. True asks `torch.distributed` or JAX for the rank
            at the start of each loop, `(rank, world)` states it, and None gives this rank every
            sample. "auto" means True with `shuffle` or one of `rf.samplers`, and None with any
            other sampler. With neither, "auto" raises on several ranks, so that you choose.
        fields: Makes each batch a dict. Pass a list of field names, or a dict from your own keys
            to field names. `(name, function)` in place of a name calls the function once for each
            batch, on that field's column. The names are those of `source.fields`, and these:

            - "target" is the target of the usual pair, whatever the source calls it.
            - "index", "name" and "valid" are as `indices`, `names` and `valid` of an `rf.Batch`.
            - "original_size" is the height and width before the steps, as int64.
            - "crop_top_left" is the y and x of the crop in the resized image, before any later
              flip, as int64. SDXL is conditioned on it.
            - "matrix" is the float32 3 x 3 matrix from the image's x and y to those of the
              delivered image, in the coordinates of `rf.Boxes`.

            A source's own field of the same name wins. The last two are tuples under `T.Views`,
            and are refused beside a step of your own, which might move the pixels.
        collate: How samples are joined, field by field. "stack" makes one array and needs equal
            shapes, "pad" makes an `rf.Padded`, and "list" makes a list. "torchvision", "detr" and
            "yolo" make what those detectors take. A function is given the list of samples, and
            its result is the batch. Strings and other objects always come as a list. A Python
            list inside a sample counts as a container, so return an array for values to be padded.
        pad_to_multiple_of: Pads a batch's height and width up to a multiple of this, such as a
            model's stride. It needs `collate="pad"`, "detr" or "yolo".
        max_objects: With `collate="pad"`, every image gets this many rows of objects, so that JAX
            compiles once. A sample with more objects is a bad sample.
        output: The kind of array: "numpy", "torch" or "jax". No choice costs a copy. JAX's arrays
            go to its default device. Their integers are int32 unless you have enabled 64-bit types,
            and a number that does not fit is an error.
        device: The GPU that decodes the images, carries out the steps and gets every array of the
            batch: "cuda", "cuda:1", a `torch.device` or one of `jax.local_devices()`. CUDA starts
            only with the first epoch, so a trainer can still fork. Plain "cuda" is torch's current
            device at that moment, or this process's first device under JAX.
        dtype: The images' type: "float32" (the default), "float16", "bfloat16" or "uint8", or the
            framework's own object for one of these. "bfloat16" needs torch or JAX.
        layout: The images' layout: "NCHW" (the default), "NHWC", or "channels_last", which has
            NCHW's shape and NHWC's memory and is refused under JAX. If your own last step returns
            floats or a tensor, `dtype` and `layout` apply only when you pass them. Both are
            refused for a data set of your own that has no steps.
        workers: The number of threads or processes. The default is one for each core that this
            process may use, divided among the ranks on the machine. 0 uses the calling thread.
        prefetch: The number of batches that are built ahead. Each worker process adds about two.
            Raise it if there are more threads than a quarter of `batch_size`.
        isolation: What the workers are. "auto" is "thread" if only built-in code runs, and
            otherwise "process".

            - "thread": your code must be safe in threads, and its crash or hang is the program's.
            - "process": new interpreters, which get your objects by cloudpickle.
            - "fork": copies of this process. They start at once and need nothing pickled, but
              cannot use CUDA, and may deadlock on a lock that another thread held.
        on_error: What a bad sample does. "raise" raises `rf.SampleError` in its batch's turn, and
            the iterator can then go on. "skip" makes the batch shorter, or pads it under
            `last_batch="pad"`. "replace" takes another sample, the same one in every run. With a
            sampler, which may be holding samples back, the substitute comes from the same batch.
        max_errors: More distinct bad samples than this raise, whatever `on_error` is, and so do
            `max_errors + 1000` failures in a row. With None, only 1,000 repeats in a row of known
            bad samples raise.
        timeout_s: The time limit for one sample in a worker process, or None for no limit. It must
            cover your code's first call, which may load a model. Threads cannot be stopped, so a
            loader that runs on threads refuses a limit.
        seek_memory_mb: The most memory for the seek tables that are built while loading. They take
            about 3% of the JPEGs' size. At the limit the loader warns, and keeps no more of them.
        defer: Whether `PIL.Image.open` gives deferred images inside a data set's `__getitem__`, as
            `rf.imread` does. If the data set returns such an image, only the steps' crop is
            decoded.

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
        """The source or data set that the loader reads."""
        return self._builder.source

    @property
    def sampler(self) -> Any:
        """The sampler that the loader was given, or None."""
        return self._order.sampler

    @property
    def batch_sampler(self) -> Any:
        """A hook through which Lightning sets the epoch. It has no other use."""
        return EpochHook(self)

    @property
    def batch_size(self) -> int | None:
        """The number of samples in a batch on this rank, or None if the sampler makes batches."""
        return self._order.batch_size

    @property
    def epoch(self) -> int:
        """The epoch under way, or the next to start if none is. It counts from 0."""
        return self._cursor.epoch

    @property
    def errors(self) -> list[SampleError]:
        """The error of each distinct bad sample that the loader has met so far."""
        return list(self._policy.errors.values())

    @property
    def last_indices(self) -> Any:
        """The source's indices of the latest batch's samples, with -1 for padding.

        Use it for a batch that is no `rf.Batch`, such as a dict.
        """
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
        """Choose the epoch that the next loop gives.

        You seldom need this, since each loop is the next epoch by itself. After `load_state_dict`,
        choosing the state's own epoch keeps the position in it.

        Args:
            epoch: The epoch's number, from 0.
        """
        self._cursor.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the last batch that was delivered, as a dict of plain JSON.

        Every rank has the same state. docs/reference/formats.md lists its keys.
        """
        return saved_state.save(self._order, *self._cursor.at, self._agreed_by)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a saved position, without reading any earlier sample.

        If the state was saved after an epoch's last batch, that loop is empty. `len(loader)` still
        counts the whole epoch.

        The batch size and the number of ranks may differ from those of the saved run, and the rest
        of the epoch then loses and repeats no sample. If too few samples are left to give each rank
        a batch, they open the next epoch. Where a sampler makes whole batches, a rank that goes
        without gets a batch of padding instead.

        Args:
            state: What `state_dict` returned. It is refused if the number of samples, the kind of
                order or the seed has changed. On several ranks, the state's seed replaces that of
                every rank but rank 0.

        Example:
            >>> first = rf.Loader(source, steps, batch_size=16, shuffle=True)
            >>> batch = next(iter(first))
            >>> second = rf.Loader(source, steps, batch_size=8, shuffle=True)
            >>> second.load_state_dict(first.state_dict())
            >>> sum(len(labels) for images, labels in second) == len(source) - 16
            True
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
        """Return a loader with some options changed, such as `steps` or `batch_size`.

        The new loader goes on with the epoch that this one would give, and keeps the seek tables.
        This loader's workers stop, and the batches that they had made ahead are dropped. Under
        `last_batch="rollover"`, a new `batch_size` can repeat or leave out less than one batch.

        Args:
            options: Any of the loader's arguments, with their new values.

        Example:
            >>> loader = rf.Loader(source, steps, batch_size=16)
            >>> loader = loader.replace(steps=[T.RandomResizedCrop(128)], batch_size=8)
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
        """The number of batches that each rank gets in the whole of `epoch`."""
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
        """Return a dict of counts since the loader was made.

        | Key | Counts |
        |---|---|
        | `batches`, `samples` | those that were delivered |
        | `waited_s` | the seconds that your loop has waited for batches |
        | `bad_samples` | distinct bad samples |
        | `workers_replaced` | worker processes that died or hung |
        | `decoded_natively`, `decoded_by_pillow` | images, by what decoded them |
        | `deferred` | images that your data set opened as deferred images |
        | `planned_in_python` | samples for which Python ran one by one |
        | `without_table` | images that were scanned for their seek table, as in a first epoch |
        | `tables`, `tables_mb` | the seek tables in memory, and their size |
        | `read_ahead`, `read_mb` | samples that were read ahead of their decoding, and their size |
        | `slow_reads` | files and records that were at a URL, or had to wait for a disk |
        | `read_waited_s` | the part of `waited_s` that was spent on reads |
        | `requests`, `retries`, `cache_hits` | requests to stores, further tries, cached reads |

        Python runs for a bad sample, for a file that Pillow decodes, and for every sample if your
        own code runs. A field's function, parsing JSON and downloading do not count.

        A loader on a GPU has five more keys:

        | Key | Counts |
        |---|---|
        | `decoded_on_device` | samples that the GPU decoded |
        | `rendered_on_device` | samples whose steps it carried out, including those |
        | `refused_by_device` | JPEGs that did not match their seek table, so the CPU took them |
        | `uploaded_mb` | what recfeed has uploaded |
        | `device_mb` | the loader's own GPU memory at present, besides the batches |
        """
        cuda = self._producer.cuda
        on_device = cuda.stats(self._policy.counts) if cuda else {}
        return {**report.stats_of(self._policy, self._tables), **on_device}

    def explain(self) -> str:
        """Return a few lines that say what runs where, and why.

        Print them after an epoch, when they also have counts and advice on going faster.
        """
        return report.explain(self._producer, self._order, self._policy, self._tables)

    def close(self) -> None:
        """Stop the workers. Batches stay valid, and another loop starts new workers.

        A worker process that is still in a sample half a second later is killed, and so never
        releases a lock that it shares with other processes.
        """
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
