"""Reading, packing, checking and indexing on a Ray cluster, with the results of one machine.

Every node needs recfeed, and must reach the data by the same path or URL. Call `ray.init()` first.

In `pack`, `check` and `index`, the tasks only read and compute. The calling process takes their
results in order and writes the files. A lost node therefore costs only its tasks, which Ray tries
again up to 10 times. If the calling process dies, no file appears under its final name, and the
work starts over. About two tasks for each of the cluster's cores are under way or waiting in Ray's
object store.
"""

from __future__ import annotations

import copy
import functools
import os
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import trees, validate
from recfeed._core.errors import ConfigError, RecfeedError
from recfeed._core.targets import Boxes
from recfeed._core.threads import Progress, advancing
from recfeed._loader.loader import Loader
from recfeed._loader.order import saved_state
from recfeed._sources.base import Source
from recfeed._sources.stored import StoredSource
from recfeed._tools import seek_index
from recfeed._tools.check.check import check_by
from recfeed._tools.check.report import Report
from recfeed._tools.pack.pack import Packed, pack_by
from recfeed._tools.pack.pack import pack as pack_locally

try:
    import ray
except ModuleNotFoundError as _error:
    raise ModuleNotFoundError(
        "recfeed.ray needs Ray. Install it with: pip install 'ray[data]'", name="ray"
    ) from _error

__all__ = ["check", "index", "pack", "read"]

_TASK_SAMPLES = 256
_MAX_TASKS = 100_000  # Ray plans them all before it runs one


def read(
    source: Any,
    steps: Any = (),
    *,
    shuffle: bool = False,
    seed: int = 0,
    epoch: int = 0,
    epochs: int = 1,
    batch_size: int = 64,
    dtype: Any = None,
    layout: str | None = None,
    on_error: str = "raise",
    max_errors: int | None = 100,
) -> Any:
    """Return a Ray Dataset with a row for each sample that such a `Loader` would give, in order.

    The columns are "index" (in the source), "epoch", "image" and "target". Each view and each part
    of a target gets a column of its own, such as "image.0", "target.xyxy" or a dict's "target.KEY".
    Images and targets may differ in size from row to row.

    Going through the Dataset again repeats its order and its random draws. For training, ask for
    all the epochs at once and count steps. Ray Train takes the result as
    `datasets={"train": dataset}`, keeps its order, and divides it among its workers.

    Tasks keep no seek tables between them, so give the data a `.seek` file, as `pack` and `index`
    do. Warnings about the data appear in the workers' logs.

    Args:
        source, steps, shuffle, seed, layout, on_error: As for `rf.Loader`.
        epoch: The first epoch. After a restart, pass the one to go on from.
        epochs: The number of epochs that follow one another.
        batch_size: The number of samples made together. Only MixUp and CutMix depend on it.
        dtype: As for `rf.Loader`. "uint8" sends a quarter of the bytes between nodes.
        max_errors: The limit on bad samples in each task of about 256 samples, or None.

    Example:
        >>> dataset = recfeed.ray.read(source, steps, shuffle=True, epochs=3)
        >>> (share,) = dataset.streaming_split(1)
        >>> sum(len(batch["target"]) for batch in share.iter_batches()) == 3 * len(source)
        True
    """
    import ray.data

    steps = list(steps) if isinstance(steps, Iterator) else steps
    options: dict[str, Any] = {
        "batch_size": validate.integer("batch_size", batch_size, 1),
        "shuffle": shuffle,
        "seed": seed,
        "dtype": dtype,
        "layout": layout,
        "on_error": on_error,
        "max_errors": max_errors,
        "workers": 0,
        "shard": None,
    }
    with Loader(source, steps, **options) as loader:  # refuses bad options before any task runs
        pipeline, in_epoch = getattr(loader._builder, "pipeline", None), len(loader)
    if pipeline is None:
        raise ConfigError("read needs an rf.Source, or steps, to tell the image from the target.")
    # Images and targets may differ in size, unless they are mixed.
    options["collate"] = "stack" if pipeline.mixing else "list"
    first = validate.integer("epoch", epoch, 0, saved_state.MAX_EPOCH)
    batches = in_epoch * validate.integer("epochs", epochs, 1, 2**31)
    tasks = min(-(-batches // max(_TASK_SAMPLES // batch_size, 1)), _MAX_TASKS)
    dataset = ray.data.range(batches, override_num_blocks=tasks)
    _keep_order(dataset.context)
    arguments = source, steps, options, first
    return dataset.map_batches(recfeed_read, batch_size=None, fn_args=arguments)


def _keep_order(context: Any) -> None:
    """Ray Train replaces a Dataset's execution options by its own, which let blocks overtake one
    another. So this Dataset's context, and each copy of it, turns the order on in any options."""

    class OrderedContext(type(context)):  # type: ignore[misc]
        def __setattr__(self, name: str, value: Any) -> None:
            if name == "execution_options":
                value = copy.copy(value)
                value.preserve_order = True
            super().__setattr__(name, value)

    context.__class__ = OrderedContext
    context.execution_options = context.execution_options


def recfeed_read(
    numbers: Mapping[str, NDArray[np.int64]],
    source: Any,
    steps: Any,
    options: dict[str, Any],
    first_epoch: int,
) -> Iterator[dict[str, NDArray[Any]]]:
    """Yield the batches of these numbers, counted across epochs. Ray shows this function's name."""
    # Ray has a fixed cost for each table, so small batches are gathered into one.
    columns: defaultdict[str, list[Any]] = defaultdict(list)
    with Loader(source, steps, **options) as loader:
        for epoch, batch in _batches(loader, numbers["id"].tolist(), first_epoch):
            fields = {"index": batch.indices, "epoch": np.full_like(batch.indices, epoch)}
            for name, field in (fields | {"image": batch.images, "target": batch.targets}).items():
                for column, values in _flattened(name, field):
                    columns[column].extend(values)
            if len(columns["index"]) >= _TASK_SAMPLES:
                yield _table(columns)
                columns.clear()
    if columns:
        yield _table(columns)


def _batches(loader: Loader, numbers: list[int], first_epoch: int) -> Iterator[tuple[int, Any]]:
    start, in_epoch, size = loader.state_dict(), len(loader), loader.batch_size or 1
    for number in numbers:
        epoch, position = first_epoch + number // in_epoch, number % in_epoch * size
        loader.load_state_dict({**start, "epoch": epoch, "position": position})
        batch = next(iter(loader), None)
        # The loader skips a batch of only bad samples. The batch it gives then has another number.
        if batch is not None and loader.state_dict()["position"] <= position + size:
            yield epoch, batch


def _flattened(name: str, field: Any) -> Iterator[tuple[str, Any]]:
    """Yield the columns of a collated field: an array, a list by sample, or a tree of these."""
    if isinstance(field, list) and all(isinstance(value, Boxes) for value in field):
        field = {key: [getattr(boxes, key) for boxes in field] for key in field[0]._columns()}
        if extra := field.get("extra"):
            field["extra"] = {key: [own[key] for own in extra] for key in extra[0]}
    keys = trees.keys_of(field)
    if keys is None or (isinstance(field, list) and not isinstance(field[0], list)):
        yield name, field
        return
    for key in keys:
        yield from _flattened(f"{name}.{key}", trees.child(field, key))


def _table(columns: Mapping[str, list[Any]]) -> dict[str, NDArray[Any]]:
    if len(set(map(len, columns.values()))) > 1:
        raise RecfeedError(
            f"The targets of samples such as {columns['index'][0]} do not all have the same "
            "parts, so they cannot be columns. Make them alike, with T.Map."
        )
    return {name: _column(values) for name, values in columns.items()}


def _column(values: list[Any]) -> NDArray[Any]:
    if len({getattr(value, "shape", ()) for value in values}) > 1:
        ragged = np.empty(len(values), object)
        for row, value in enumerate(values):
            ragged[row] = value
        return ragged
    if isinstance(values[0], bytes):  # NumPy's own type for them drops zeros at the end
        return np.array(values, object)
    return np.array(values, np.float32 if float in map(type, values) else None)


# The sizes of Ray's tasks. Each runs far longer than Ray takes to schedule it, and returns tens of
# megabytes.
_PACKING_JOBS = 8
_INDEXING_JOBS = 64
_CHECKED_SAMPLES = 2048

# Enough for a cluster of spot machines. With no limit, a sample that kills its worker never ends.
_RETRIES = 10


def pack(source: Any, out: str | os.PathLike[str], **options: Any) -> Packed:
    """Pack a source on a Ray cluster. It writes the bytes that `rf.pack` writes.

    Args:
        source: An `rf.Source`, or anything that `rf.open` takes. Every node must be able to read
            it.
        out: The path of the `.rec`, which only this machine needs to reach. This machine's network
            and disk limit the rate.
        options: The options of `rf.pack`, except `workers`.

    Example:
        >>> packed = recfeed.ray.pack(source, "shards.rec", shards=2)
    """
    defaults = dict(pack_locally.__kwdefaults__ or {})
    del defaults["workers"]
    validate.refuse_unknown("recfeed.ray.pack", options, defaults)
    run = functools.partial(_on_ray, jobs_in_task=_PACKING_JOBS)
    return pack_by(run, source, out, **defaults | options)


def check(source: Any, **options: Any) -> Report:
    """Check every sample on a Ray cluster. It gives the report that `rf.check` gives.

    Args:
        source: An `rf.Source`, or anything that `rf.open` takes. Every node must be able to read
            it.
        options: The options of `rf.check`, except `workers`.

    Example:
        >>> recfeed.ray.check("recfeed-demo/photos").ok
        True
    """
    if "workers" in options:
        raise ConfigError("recfeed.ray.check has no option 'workers': it uses the whole cluster.")
    own = {name: options.pop(name) for name in ("limit", "progress") if name in options}
    run = functools.partial(_on_ray, jobs_in_task=1)
    return check_by(run, source, options, job_samples=_CHECKED_SAMPLES, **own)


def index(
    source: Any, *, force: bool = False, progress: Progress | None = None, **options: Any
) -> list[seek_index.Indexed]:
    """Write a `.seek` file beside each file or folder of a source, as `recfeed index` does.

    Each result has the file's `path`, the counts `tables` and `checksum_only`, and the `errors` of
    samples that got no entry.

    Args:
        source: An `rf.Source`, or anything that `rf.open` takes. Every node must be able to read
            it.
        force: Whether to replace checksums that show damage.
        progress: A function that is called with the number of samples done and their total.
        options: Options for `rf.open`, if `source` is not open yet.

    Example:
        >>> (indexed,) = recfeed.ray.index("recfeed-demo/demo.rec")
    """
    if isinstance(source, Source) and options:
        raise ConfigError(f"{next(iter(options))} is for opening a path, but this is a source.")
    opened = [source] if isinstance(source, Source) else seek_index.open_splits(source, options)
    apart = [part for own in opened if isinstance(own, StoredSource) for part in own._apart()]
    parts = {part._seek_path: part for part in apart}
    if not parts or None in parts:
        raise ConfigError(seek_index.NOT_INDEXABLE)
    run = functools.partial(_on_ray, jobs_in_task=_INDEXING_JOBS)
    advance = advancing(progress, sum(map(len, parts.values())))
    force = validate.flag("force", force)
    return [seek_index.index_by(run, part, advance, force=force) for part in parts.values()]


def _run_jobs(function: Callable[[Any], Any], jobs: list[Any]) -> list[Any]:
    return list(map(function, jobs))


def _on_ray(
    function: Callable[[Any], Any], jobs: Iterable[Any], jobs_in_task: int
) -> Generator[Any, None, None]:
    """Like `on_threads`. Results wait in Ray's object store, so only a few are made ahead."""
    shared, waiting = ray.put(function), iter(jobs)
    task = ray.remote(max_retries=_RETRIES)(_run_jobs)
    running: deque[Any] = deque()
    try:
        while True:
            # Count the CPUs each time, since waiting tasks make an autoscaler add nodes.
            ahead = 2 * int(ray.cluster_resources().get("CPU", 0)) + 2
            while len(running) < ahead and (group := list(islice(waiting, jobs_in_task))):
                running.append(task.remote(shared, group))
            if not running:
                return
            results = _result(running[0])
            running.popleft()
            yield from results
    finally:
        for reference in running if ray.is_initialized() else ():
            ray.cancel(reference)


def _result(reference: Any) -> list[Any]:
    try:
        return list(ray.get(reference))
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, RecfeedError):
            raise error.cause from error
        raise
