"""A loader's batches as a Ray Dataset."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import trees, validate
from recfeed._core.errors import ConfigError, RecfeedError
from recfeed._core.targets import Boxes
from recfeed._loader.loader import Loader
from recfeed._loader.order import saved_state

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
    dtype: Any = "float32",
    layout: str = "NCHW",
    on_error: str = "raise",
    max_errors: int = 100,
) -> Any:
    """Return a Ray Dataset with a row for each sample that such a `Loader` would give, in order.

    The columns are "index", "epoch", "image" and "target". Each part of a target and each view gets
    a column of its own, such as "target.xyxy" or "image.0". Options not listed below are as for
    `rf.Loader`.

    Args:
        epoch: The first epoch. Iterating the Dataset again repeats its order and its random draws.
        epochs: The number of epochs that follow one another.
        batch_size: The number of samples made together. Only MixUp and CutMix depend on it.
        max_errors: The limit on bad samples, for each task.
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
    dataset.context.execution_options.preserve_order = True
    arguments = source, steps, options, first
    return dataset.map_batches(recfeed_read, batch_size=None, fn_args=arguments)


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
        field = {key: [getattr(boxes, key) for boxes in field] for key in vars(field[0])}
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
