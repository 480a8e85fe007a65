"""The values beside a target's boxes that have a row for each object, under any key.

One sample cannot tell three track ids from an image's three colour means. A data set can: only the
ids are as many as the boxes in every sample.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import batch_warnings, trees
from recfeed._core.instances import MOVED_COLUMNS
from recfeed._core.plain_arrays import Path, words_of
from recfeed._core.targets import OBJECT_KEYS, Boxes, Mask, own_copy
from recfeed._core.tv_tensors import is_tv

_OF_THE_IMAGE = frozenset({"image", "img", "size", "shape"})
_NO_ROWS = np.empty(0, np.intp)


class Beside(NamedTuple):
    """A value that has rows. With `is_known` it is under one of torchvision's keys."""

    path: Path
    value: Any
    rows: int
    is_known: bool


class Group(NamedTuple):
    """A `Boxes` or torchvision's boxes, and the largest part of the target that has no others."""

    path: Path
    boxes: Any
    beside: list[Beside]


def groups_of(target: Any) -> list[Group]:
    paths = [path for path, node in _nodes(target, ()) if _is_boxes(node)]
    groups = []
    for path in paths:
        others = [other for other in paths if other != path]
        tops = (path[:depth] for depth in range(len(path) + 1))
        top = next(top for top in tops if not any(_is_within(other, top) for other in others))
        beside = [
            Beside(own, node, rows, own[:-1] == path[:-1] and _is_known(target, own))
            for own, node in _nodes(_at(target, top), top)
            if not _is_within(path, own) and (rows := _rows_in(node)) is not None
        ]
        groups.append(Group(path, _at(target, path), beside))
    return groups


def needs_examples(groups: Iterable[Group]) -> bool:
    """Whether other samples would tell something about this one's objects."""
    return any(not len(g.boxes) or not all(each.is_known for each in g.beside) for g in groups)


class ObjectSchema:
    """What the objects of a data set have, as some of its targets show."""

    def __init__(self) -> None:
        self.is_known = False
        self._lengths: dict[Path, set[tuple[int, int]]] = {}  # the number of boxes, and of rows
        self._blanks: dict[Path, Group] = {}  # what all examples with objects have, with no rows

    def infer(self, examples: Iterable[Sequence[Group]]) -> None:
        lengths: dict[Path, set[tuple[int, int]]] = {}
        blanks: dict[Path, Group] = {}
        for group in (group for groups in examples for group in groups):
            for each in group.beside:
                lengths.setdefault(each.path, set()).add((len(group.boxes), each.rows))
            if len(group.boxes):
                blanks[group.path] = _shared(blanks.get(group.path) or _blank(group), group)
        self._lengths, self._blanks, self.is_known = lengths, blanks, True

    def selected(self, target: Any, origins: Mapping[int, tuple[int, NDArray[Any]]]) -> Any:
        """The target, with only the rows of the objects that are left, under unknown keys.

        Args:
            origins: by the `id` of each `Boxes`, how many it had, and the rows that it has kept.
        """
        if all(np.array_equal(rows, np.arange(count)) for count, rows in origins.values()):
            return target
        for group in groups_of(target):
            count, rows = origins.get(id(group.boxes), (0, _NO_ROWS))
            if not np.array_equal(rows, np.arange(count)):
                for each in self._of_objects(group, count, with_known=False):
                    target = _with(target, each.path, _taken(each.value, rows))
        return target

    def joined(self, targets: Sequence[Any]) -> Any:
        """The first target, with the rows of all the targets' objects. Each has one `Boxes`."""
        target, groups = targets[0], [groups_of(each)[0] for each in targets]
        filled = [group for group in groups if len(group.boxes)]
        if not any(len(group.boxes) for group in groups[1:]):
            return target
        for own in self._of_objects(groups[0], len(groups[0].boxes), with_known=True):
            parts = [
                each.value
                for group in filled
                for each in group.beside
                if (each.path, each.rows) == (own.path, len(group.boxes))
            ]
            if len(parts) != len(filled):
                raise ValueError(f"only some have a row of {_name(own.path)} for each box")
            target = _with(target, own.path, _concatenated(parts))
        return target

    def completed(self, target: Any, groups: Iterable[Group], size: Sequence[int]) -> Any:
        """The target, in which boxes with no objects have all that the others have.

        Args:
            size: the height and width of its image.
        """
        for group in groups:
            if len(group.boxes) or (blank := self._blanks.get(group.path)) is None:
                continue
            if isinstance(group.boxes, Boxes) and isinstance(blank.boxes, Boxes):
                target = _with(target, group.path, _with_columns(group.boxes, blank.boxes, size))
            present = {each.path for each in group.beside if each.rows}
            for each in blank.beside:
                if each.path not in present and (each.is_known or self._by_lengths(each.path, ())):
                    target = _with(target, each.path, _sized(each, size))
        return target

    def _of_objects(self, group: Group, count: int, with_known: bool) -> Iterator[Beside]:
        """Those that have a row for each of `count` objects, and lie in no other such value."""
        found: list[Path] = []
        for each in group.beside:
            if any(_is_within(each.path, outer) for outer in found):
                continue
            if each.is_known or (each.rows == count and self._has_object_rows(each)):
                found.append(each.path)
                if each.rows == count and (with_known or not each.is_known):
                    yield each

    def _has_object_rows(self, value: Beside) -> bool:
        if (by_lengths := self._by_lengths(value.path, [value.rows])) is not None:
            return by_lengths
        words, name = words_of(value.path), _name(value.path)
        if isinstance(value.value, Mask) or not _OF_THE_IMAGE.isdisjoint(words):
            return False
        if "labels" in words:
            return True
        # An error would end a valid run at the first sample in which the lengths happen to agree.
        batch_warnings.add(
            f"rows of {name}",
            f"A target's {name} stays whole while objects are dropped or added. It has as many "
            "rows as boxes, but nothing shows whether those belong to the objects. If they do, put "
            "them in the `extra` of rf.Boxes, or under a key with the word 'labels'. If not, a key "
            "with the word 'image' ends this warning.",
        )
        return False

    def _by_lengths(self, path: Path, more: Iterable[int]) -> bool | None:
        """Whether it has a row for each object. None if all samples have equally many objects."""
        lengths = self._lengths.get(path, set())
        if any(count and count != rows for count, rows in lengths):
            return False
        if len({rows for count, rows in lengths if count == rows}.union(more)) > 1:
            return True
        # A sample with no objects may have a placeholder, so it counts last.
        return False if any(count != rows for count, rows in lengths) else None


def _is_boxes(node: Any) -> bool:
    return isinstance(node, Boxes) or is_tv(node, "BoundingBoxes")


def _is_known(target: Any, path: Path) -> bool:
    return path[-1] in OBJECT_KEYS and isinstance(_at(target, path[:-1]), Mapping)


def _is_within(path: Path, outer: Path) -> bool:
    return path[: len(outer)] == outer


def _name(path: Path) -> str:
    return ".".join(map(repr, path))


def _nodes(node: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """Each part of a target, before its own parts. The items of a list count only beside boxes."""
    yield path, node
    if isinstance(node, Boxes) or (keys := trees.keys_of(node)) is None:
        return
    trees.check_depth(len(path))
    if isinstance(node, (list, tuple)) and {int, float, str}.issuperset(map(type, node)):
        return
    parts = [part for key in keys for part in _nodes(trees.child(node, key), (*path, key))]
    if not isinstance(node, list) or any(_is_boxes(part) for _, part in parts):
        yield from parts


def _at(node: Any, path: Path) -> Any:
    for key in path:
        node = trees.child(node, key)
    return node


def _with(node: Any, path: Path, value: Any) -> Any:
    """A copy with `value` at `path`. Only a dict gains a key."""
    if not path:
        return value
    keys = list(trees.keys_of(node) or ())
    children = {key: trees.child(node, key) for key in keys}
    if path[0] not in children and not isinstance(node, Mapping):
        return node
    children[path[0]] = _with(children.get(path[0], {}), path[1:], value)
    return trees.rebuilt(node, list(children), list(children.values()))


def _rows_in(value: Any) -> int | None:
    if isinstance(value, Mask):
        return value.array.shape[2] if value.array.ndim == 3 else None
    if isinstance(value, np.ndarray) or hasattr(value, "detach"):
        return len(value) if value.ndim else None
    return len(value) if type(value) in (list, tuple) else None


def _taken(value: Any, rows: NDArray[Any]) -> Any:
    if isinstance(value, Mask):
        return Mask._of(value.array[..., rows], value.fill)
    if isinstance(value, (list, tuple)):
        return type(value)(value[row] for row in rows)
    if is_tv(value, "TVTensor"):
        return sys.modules["torchvision.tv_tensors"].wrap(value[rows], like=value)
    return value[rows]


def _concatenated(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], (list, tuple)):
        return type(parts[0])(row for part in parts for row in part)
    if all(hasattr(part, "detach") for part in parts):
        return sys.modules["torch"].cat(parts)
    return np.concatenate(parts)


def _blank(group: Group) -> Group:
    """With no rows. A list of keypoints becomes an array, which keeps the shape of a row."""
    beside: list[Beside] = []
    for each in group.beside:
        value = each.value
        if each.path[-1] == "keypoints" and each.is_known and isinstance(value, (list, tuple)):
            value = np.asarray(value[:1])
        if each.rows and not any(_is_within(each.path, outer.path) for outer in beside):
            beside.append(each._replace(value=_taken(value, _NO_ROWS), rows=0))
    boxes = group.boxes
    return Group(group.path, own_copy(boxes[:0]) if isinstance(boxes, Boxes) else None, beside)


def _shared(blank: Group, other: Group) -> Group:
    """`blank` without what the objects of another example lack."""
    for name in (*MOVED_COLUMNS, "extra") if isinstance(blank.boxes, Boxes) else ():
        if getattr(other.boxes, name, None) is None:
            setattr(blank.boxes, name, None)
    paths = {each.path for each in other.beside if each.rows == len(other.boxes)}
    return blank._replace(beside=[each for each in blank.beside if each.path in paths])


def _with_columns(boxes: Boxes, blank: Boxes, size: Sequence[int]) -> Boxes:
    full: Boxes = own_copy(boxes)
    for name, column in vars(own_copy(blank)).items():
        if getattr(full, name, None) is None and name in (*MOVED_COLUMNS, "extra", "flip_index"):
            is_picture = name == "masks" and column is not None
            setattr(full, name, np.empty((0, *size), np.uint8) if is_picture else column)
    return full


def _sized(blank: Beside, size: Sequence[int]) -> Any:
    """The value with no rows, for an image of that size."""
    value = blank.value
    if isinstance(value, Mask):
        return Mask._of(value.array.reshape(*size, 0), value.fill)
    if is_tv(value, "Mask"):
        return type(value)(value.reshape(0, *size))
    if is_tv(value, "KeyPoints"):
        return type(value)(value.reshape(value.shape), canvas_size=tuple(size))
    is_masks = blank.is_known and blank.path[-1] == "masks" and getattr(value, "ndim", 0) == 3
    return value.reshape(0, *size) if is_masks else _taken(value, _NO_ROWS)
