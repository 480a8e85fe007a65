"""A table's target: which column it is, and how its cells become classes, numbers or vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError, FormatError, printable
from recfeed._sources.classes import class_name, look_like_captions, numbering, union
from recfeed._sources.images import as_vectors
from recfeed._sources.issues import quoted
from recfeed._sources.recordio.labels import Renumbering
from recfeed._sources.table.frame import Frame
from recfeed._sources.table.image_choice import IMAGE_KINDS
from recfeed._sources.table.series import Numeric, Series
from recfeed._sources.table.text_table import column_named

NO_LABEL = -1
_CLASS_KINDS = {"integers", "text", "empty"}


def chosen_target(frame: Frame, target: Any, image: str) -> str | list[str] | None:
    """Return the name of a column, the names of a vector's columns, or None for no target."""
    columns = frame.columns
    if target is False:
        return None
    if target is None:
        labels = [n for n, c in columns.items() if c.class_names and c.kind == "integers"]
        name = labels[0] if len(labels) == 1 else column_named(columns, "label")
        return None if name in (None, image) or columns[str(name)].kind in IMAGE_KINDS else name
    if not isinstance(target, str):
        if not (names := validate.names("target", target)):
            raise ConfigError("target must name at least one column. For none, pass target=False.")
        return [frame.name_of(name, "target") for name in names]
    if (name := frame.name_of(target, "target")) == image or columns[name].kind in IMAGE_KINDS:
        raise ConfigError(
            f"target={target!r} holds images, which cannot be a table's target. For masks, use "
            "rf.Images(items, masks=...)."
        )
    return name


def series_of(frames: Sequence[Frame], name: str) -> list[Series]:
    return [frame.columns[frame.name_of(name, "target")] for frame in frames]


def joined_numbers(frames: Sequence[Frame], name: str) -> Numeric | None:
    """Return a column of all the frames, or None unless it is numbers of one shape."""
    cells = series_of(frames, name)
    found = [own.numbers() for own in cells]
    present = [part.values for part in found if part is not None]
    is_text = any(part is None and c.kind != "empty" for part, c in zip(found, cells, strict=True))
    if is_text or len({values.shape[1:] for values in present}) > 1:
        return None
    like = present[0] if present else np.zeros(1)
    parts = [
        part or Numeric(np.zeros((f.count, *like.shape[1:]), like.dtype), np.ones(f.count, bool))
        for part, f in zip(found, frames, strict=True)
    ]
    return parts[0] if len(parts) == 1 else Numeric(*map(np.concatenate, zip(*parts, strict=True)))


def without_unlabelled_splits(frames: Sequence[Frame], found: Numeric, fill: float) -> Numeric:
    """A row with no label is bad, unless its whole split has none. Then it gets `fill`."""
    if not found.is_missing.any():
        return found
    numbers = np.unique([frame.split for frame in frames], return_inverse=True)[1]
    splits = np.repeat(numbers, [frame.count for frame in frames])
    is_labelled = np.isin(splits, splits[~found.is_missing])
    values = found.values.copy()
    values[~is_labelled] = fill
    return Numeric(values, found.is_missing & is_labelled)


def vectors(frames: Sequence[Frame], names: list[str]) -> NDArray[Any]:
    """Return some columns side by side, with NaN for an empty cell."""
    columns = []
    for name in names:
        if (found := joined_numbers(frames, name)) is None:
            _refuse_doubt(frames, name)
            raise ConfigError(
                f"{frames[0].title} has no numbers in the column {printable(quoted(name))}, so it "
                "cannot be part of a vector. Leave it out, and ask for it in `fields`."
            )
        columns.append(found.with_nan().reshape(len(found.values), -1))
    return as_vectors(np.hstack(columns))


def _refuse_doubt(frames: Sequence[Frame], name: str) -> None:
    for frame, cells in zip(frames, series_of(frames, name), strict=True):
        if cells.kind == "text" and (doubt := cells.doubt()):
            raise FormatError(
                f"{frame.cite(doubt[0])}, column {printable(f'{quoted(name)}: {doubt[1]}')}. If "
                "the cells are names, pass `classes`."
            )


class Classes(NamedTuple):
    """The names, and each row's number, which may be outside them."""

    names: Sequence[str] | None
    numbers: Numeric


def has_classes(frames: Sequence[Frame], name: str) -> bool:
    return {cells.kind for cells in series_of(frames, name)} <= _CLASS_KINDS


def _texts(cells: Series) -> tuple[list[str], NDArray[np.int64]]:
    """Return the different names in a column, and each row's place among them, or -1."""
    strings, places = cells.strings(), dict[bytes, int]()
    codes = np.empty(len(strings), np.int64)
    for start in range(0, len(strings), 1 << 16):
        block = strings.take(list(range(start, min(start + (1 << 16), len(strings)))))
        codes[start : start + len(block)] = [places.setdefault(c, len(places)) for c in block]
    spelt = [class_name(cell.decode(errors="replace")) for cell in places]
    names = sorted(set(spelt) - {""})
    place_of = {name: place for place, name in enumerate(names)}
    return names, np.array([place_of.get(name, NO_LABEL) for name in spelt], np.int64)[codes]


def own_classes(frames: Sequence[Frame], name: str) -> list[str] | None:
    """Return the classes that a column declares, or else the sorted names in it."""
    cells = series_of(frames, name)
    if declared := [list(own.class_names) for own in cells if own.class_names]:
        return union(declared)
    if any(own.kind == "text" for own in cells):
        return sorted({text for own in cells for text in _texts(own)[0]}) or None
    return None


def classes_of(
    frames: Sequence[Frame],
    name: str,
    wanted: Sequence[str] | None,
    shared: Callable[[list[str]], list[str]],
) -> Classes:
    """Number a column's classes by `wanted`, or else by its own names.

    Args:
        shared: joins names that come from the cells themselves with those of the other splits.
    """
    cells = series_of(frames, name)
    is_text = any(own.kind == "text" for own in cells)
    is_declared = wanted is not None or any(own.class_names for own in cells)
    if (wanted := wanted or own_classes(frames, name)) and not is_declared:
        _refuse_doubt(frames, name)
        _refuse_captions(frames, name, len(wanted))
        wanted = shared(list(wanted))
    parts = [
        _numbered(frame, own, name, wanted, is_text)
        for frame, own in zip(frames, cells, strict=True)
    ]
    numbers = Numeric(*map(np.concatenate, zip(*parts, strict=True)))
    return Classes(wanted, numbers)


def _refuse_captions(frames: Sequence[Frame], name: str, different: int) -> None:
    if look_like_captions(different, count := sum(frame.count for frame in frames)):
        raise ConfigError(
            f"{frames[0].title} has {different} different texts in the {count} rows of "
            f"{printable(quoted(name))}, so they look like captions, and not like class names. "
            "Pass target=False, and ask the loader for them in `fields`. If they are classes, pass "
            "`classes`."
        )


def _numbered(
    frame: Frame, cells: Series, name: str, wanted: Sequence[str] | None, is_text: bool
) -> Numeric:
    if cells.kind == "empty" or (is_text and not (cells.kind == "integers" and cells.class_names)):
        own, codes = _texts(cells)
        is_missing, numbers = codes < 0, numbering(own, wanted or ())
    else:
        found = cells.numbers()
        assert found is not None
        codes, is_missing = found.values.astype(np.int64), found.is_missing
        for row in np.flatnonzero(codes != found.values)[:1].tolist():
            raise ConfigError(
                f"{frame.cite(row)}, has a class that int64 cannot hold. Renumber it."
            )
        if (moved := _renumbering(cells, codes[~is_missing], wanted)) is None:
            return Numeric(codes, is_missing)
        own, numbers = list(moved.own), moved.numbers
        if not cells.class_names:
            codes = np.searchsorted(list(map(int, own)), codes)
    is_named = (codes >= 0) & (codes < len(own)) & ~is_missing
    # A number that the stored names do not cover stays outside the new ones too.
    result = np.where(codes >= len(own), np.maximum(codes, len(wanted or ())), codes)
    result[is_named] = np.array(numbers, np.int64)[codes[is_named]]
    shown = np.arange(frame.count) if frame.view is None else frame.view
    for row in shown[(is_named & (result < 0))[shown]][:1].tolist():
        raise ConfigError(
            f"{frame.cite(row)}, has {printable(quoted(own[codes[row]]))} in the column "
            f"{printable(quoted(name))}, which `classes` does not name. Add it there."
        )
    return Numeric(result, is_missing)


def _renumbering(
    cells: Series, numbers: NDArray[np.int64], wanted: Sequence[str] | None
) -> Renumbering | None:
    """Plain numbers are matched by name only if `wanted` has them all, as in ["3", "7"]."""
    if cells.class_names or not wanted:
        return Renumbering.between(cells.class_names, wanted)
    own = list(map(str, np.unique(numbers).tolist()))
    return Renumbering(own, numbering(own, wanted)) if own and set(own) <= set(wanted) else None
