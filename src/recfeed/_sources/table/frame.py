"""Rows that are stored together, and reading them from files or taking them from memory."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError, FormatError, printable
from recfeed._io import Storage, folder_of, suffix_of
from recfeed._sources.issues import SampleLocation, quoted
from recfeed._sources.table.csv_file import read_csv
from recfeed._sources.table.folder_layout import JSONL_SUFFIXES, is_shard, partitions_of
from recfeed._sources.table.jsonl_file import read_jsonl
from recfeed._sources.table.series import Series, TextSeries, ValueSeries
from recfeed._sources.table.text_table import TextColumn, column_named, packed

if TYPE_CHECKING:
    from recfeed._sources.table.shards import Shards

_NAMES_SHOWN = 20


@dataclass
class Frame:
    """One text file, the shards of one folder, or a table in memory.

    Attributes:
        path: of the first file, or None in memory.
        lines: on which the rows of a text file start.
        origin: gives a row's file, and as the key its number in that.
        view: the rows that a `datasets.Dataset` shows, if it is shuffled, selected or filtered.
        split: the name of its split, or "".
    """

    columns: dict[str, Series]
    count: int
    path: str | None = None
    shards: Shards | None = None
    lines: NDArray[np.int64] | None = None
    origin: Callable[[int], SampleLocation] | None = None
    view: NDArray[np.int64] | None = None
    split: str = ""

    @property
    def title(self) -> str:
        return printable(self.path or "The table")

    def listing(self) -> str:
        names = list(map(quoted, self.columns))
        return printable(", ".join(names[:_NAMES_SHOWN] + ["..."] * (len(names) > _NAMES_SHOWN)))

    def name_of(self, wanted: str, option: str) -> str:
        """Return the column's own spelling of a name that the user gave in that option."""
        if (name := column_named(self.columns, wanted)) is None:
            raise ConfigError(
                f"{self.title} has no column {printable(quoted(wanted))} for the {option}. Its "
                f"columns are {self.listing()}."
            )
        return name

    def location(self, row: int, image_path: str | None = None) -> SampleLocation:
        """`image_path` is that of an image which is a file of its own."""
        path, key = self.origin(row)[:2] if self.origin else (self.path, row)
        if self.lines is not None:
            return SampleLocation(image_path or path, line=(str(path), int(self.lines[row])))
        return SampleLocation(image_path or path, key, table=path or "the table")

    def cite(self, row: int) -> str:
        where = self.location(row)
        place = f"line {where.line[1]}" if where.line else f"row {where.key}"
        return f"{printable(where.path or self.title)}, {place}"


def _arrow(what: str) -> ModuleType:
    try:
        from recfeed._sources.table import arrow
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"{printable(what)} needs pyarrow. Install it with: pip install 'recfeed[table]'"
        ) from error
    return arrow


def read_frames(storage: Storage, paths: Sequence[str]) -> list[Frame]:
    """Read the files, and leave out those with no rows."""
    frames: list[Frame] = []
    groups = itertools.groupby(paths, lambda p: (folder_of(p), is_shard(storage, p)))
    for (_, are_shards), group in groups:
        own = list(group)
        if are_shards:
            frames += _arrow(own[0]).shard_frames(storage, own)
        else:
            frames += [_text_frame(storage, path) for path in own]
    if not (frames := [frame for frame in frames if frame.count]):
        raise FormatError(f"{printable(paths[0])} is empty: it has no rows. Check the path.")
    for frame in frames:
        for name, cell in partitions_of(str(frame.path)).items():
            frame.columns.setdefault(name, TextSeries(TextColumn([packed([cell]) * frame.count])))
    return frames


def _text_frame(storage: Storage, path: str) -> Frame:
    read = read_jsonl if suffix_of(path) in (*JSONL_SUFFIXES, ".json") else read_csv
    table = read(storage.file(path))
    columns: dict[str, Series] = {name: TextSeries(own) for name, own in table.columns.items()}
    return Frame(columns, len(table.lines), path, lines=table.lines)


def add_missing_columns(frames: Sequence[Frame]) -> None:
    """A test split often lacks the labels. It gets such columns with no values."""
    if len({frame.split for frame in frames}) < 2:
        return
    for name in max(frames, key=lambda frame: len(frame.columns)).columns.copy():
        having = {frame.split for frame in frames if column_named(frame.columns, name)}
        for frame in frames:
            if frame.split not in having:
                frame.columns[name] = ValueSeries(name, [None] * frame.count)


def is_dataset(data: Any) -> bool:
    return hasattr(data, "features") and hasattr(data, "cache_files")


def held_frame(data: Any) -> Frame:
    """Take a `datasets.Dataset`, a pandas or Arrow table, or a dict of columns."""
    frame: Frame
    if is_dataset(data):
        frame = _arrow("A Dataset").dataset_frame(data)
    elif hasattr(data, "iloc") and hasattr(data, "columns"):
        is_indexed = any(data.index.names) and not set(data.index.names) & set(data.columns)
        frame = _value_frame((data.reset_index() if is_indexed else data).items())
    elif isinstance(data, Mapping):
        frame = _value_frame(data.items())
    elif hasattr(data, "__arrow_c_stream__"):
        frame = _arrow("An Arrow table").table_frame(data)
    else:
        raise ConfigError(
            f"data is a {type(data).__name__}, but it must be a path, a list of paths, a dict of "
            "columns, a pandas or Arrow table, or a Dataset or DatasetDict that is not streamed."
        )
    if not (frame.count if frame.view is None else len(frame.view)):
        raise ConfigError("data is empty: it has no rows.")
    return frame


def _value_frame(items: Iterable[tuple[Any, Any]]) -> Frame:
    columns: dict[str, Series] = {}
    counts: dict[int, str] = {}
    for key, given in items:
        if (name := str(key)) in columns:
            raise ConfigError(f"data has two columns named {name!r}. Rename one.")
        values = _values(name, given)
        columns[name] = cells = ValueSeries(name, values)
        counts.setdefault(len(values), name)
        if cells.kind == "text" and hasattr(given, "cat"):
            cells.class_names = list(map(str, given.cat.categories))
    if len(counts) > 1:
        lengths = " but ".join(f"{name!r} has {count}" for count, name in list(counts.items())[:2])
        raise ConfigError(f"The columns must have equally many rows, and {lengths}.")
    return Frame(columns, next(iter(counts), 0))


def _values(name: str, given: Any) -> NDArray[Any] | list[Any]:
    validate.require_ordered(f"The column {name!r}", given)
    is_single = getattr(given, "ndim", 1) == 0 or isinstance(given, (str, bytes, Mapping))
    if is_single or not hasattr(given, "__iter__"):
        raise ConfigError(
            f"The column {name!r} is one {type(given).__name__}, but it must be a list or an array "
            "with a value for each row."
        )
    if hasattr(given, "to_pylist"):
        return list(given.to_pylist())
    if not hasattr(given, "shape"):
        return list(given)
    if hasattr(given, "isna") and given.ndim == 1 and given.isna().any():
        return list(given.astype(object).where(given.notna(), None))
    array = np.asarray(given)
    return array if array.dtype.kind in "biuf" else list(given)
