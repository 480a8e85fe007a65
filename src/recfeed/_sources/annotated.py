"""What VOC, COCO and YOLO share: image files, a table of boxes, and classes known by name."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import numpy as np

from recfeed._core.errors import ConfigError, FormatError, printable
from recfeed._core.text import counted
from recfeed._io import renamed
from recfeed._sources.classes import numbering
from recfeed._sources.columns import Column
from recfeed._sources.files import FileSource
from recfeed._sources.folders import IMAGE_SUFFIXES, UNREADABLE_SUFFIXES, having, stem
from recfeed._sources.issues import Issue, first_of, is_tolerant, quoted, summarise
from recfeed._sources.object_table import ObjectTable
from recfeed._sources.objects import MAX_FRACTION
from recfeed._sources.recordio.labels import Labels
from recfeed._sources.splits import chosen_split
from recfeed._sources.strings import Strings

MISSING_LABELS = ("auto", "empty", "skip")


class AnnotatedSource(FileSource):
    _labels = Labels("boxes")

    def _field_column(self, name: str) -> Column:
        return self._table

    def _choose(self, path: str, split: Any, splits: Sequence[str], parts: Sequence[str]) -> None:
        """`parts` may be chosen too, but unlike `splits` they need not be kept apart."""
        self._splits = [*splits, *parts]
        self._split = chosen_split(path, split, splits if split is None else self._splits)

    def _fill(
        self,
        root: str,
        paths: Sequence[bytes],
        table: ObjectTable,
        names: list[str] | None,
        strays: list[Issue],
    ) -> None:
        """`table` numbers its classes by `names`. `strays` are left out, being no sample's."""
        name, wanted = str(self._path), self.classes
        self._set_files(root, Strings(paths))
        self._table, self._issues = table, strays
        if names is not None:
            self.classes = names
            if wanted is not None:
                self._number_by(list(wanted))
        bad = [found[0] for _, found in sorted(table.problems.items())]
        labelled = len(paths)
        if isinstance(table.files, Strings):
            labelled = int(np.count_nonzero(np.diff(table.files.arrays()[1])))
        if bad and len(bad) == labelled and not is_tolerant():
            raise FormatError(f"{printable(name)} has no valid annotation. {first_of(bad)}.")
        if bad:
            summarise(
                f"{name} has {counted(len(bad), 'sample')} whose annotation cannot be read, and "
                f"loading those will fail. {first_of(bad)}. `recfeed check` lists them all."
            )
        if strays:
            summarise(
                f"{name} has {counted(len(strays), 'entry', 'entries')} that no sample can take, "
                f"left out. {first_of(strays)}. `recfeed check` lists them all."
            )
        table.report_repairs(name, self)

    def _use_seek_file_beside(self, start: str, split: str | None) -> None:
        """Each split has a file of its own."""
        ending = "" if split is None else "-" + quote(os.fsencode(split), safe="")
        self._use_seek_file(renamed(start, "", f"{ending}.seek"), len(self._files.paths))

    def _number_by(self, classes: list[str]) -> None:
        """Take other classes, which must name every one that has a box here."""
        own = list(self.classes or ())
        numbers = numbering(own, classes)
        used = np.bincount(self._table.objects.labels, minlength=len(own)).tolist()
        for name, number, count in zip(own, numbers, used, strict=True):
            if count and number < 0:
                raise ConfigError(
                    f"{printable(self._path)} has the class {quoted(name)}, which `classes` does "
                    "not name. Add it there."
                )
        self._table.renumber(numbers)
        self.classes = classes


def checked_scale_boxes(value: Any) -> bool | None:
    """Return None for "auto"."""
    if isinstance(value, str) and value == "auto":
        return None
    if not isinstance(value, (bool, np.bool_)):
        raise ConfigError(f"scale_boxes={value!r} must be True, False or 'auto'.")
    return bool(value)


def image_files(paths: Sequence[str]) -> list[str]:
    """Return the pictures among `paths`.

    One in a format that cannot be decoded counts too, so that it fails and is not lost, unless a
    converted copy lies beside it.
    """
    images = having(IMAGE_SUFFIXES, paths)
    if others := having(tuple(s for s in UNREADABLE_SUFFIXES if s != ".svg"), paths):
        stems = set(map(stem, images))
        kept = {*images, *(path for path in others if stem(path) not in stems)}
        return [path for path in paths if path in kept]
    return images


def require_labels(path: str, missing: int, count: int, kind: str, example: str) -> None:
    """Images with no objects often have no label file, but they are seldom most of a set."""
    if 2 * missing > count:
        raise FormatError(
            f"{printable(path)}: {missing} of {counted(count, 'image')} "
            f"{'has' if missing == 1 else 'have'} no {kind} file, such as {printable(example)}. "
            "Check the path. If they show no objects pass missing_labels='empty', or leave them "
            "out with missing_labels='skip'."
        )


def require_pixels(path: str, table: ObjectTable) -> None:
    """Refuse a set whose boxes are fractions of the image, and make such a sample a bad one."""
    images, xyxy = table.objects.images, table.objects.xyxy
    reach = np.abs(xyxy).max(1, initial=0)
    is_small = (reach > 0) & (reach <= MAX_FRACTION)
    if not is_small.any():
        return
    longer_side = table.sizes.max(1)[images]
    is_small &= (longer_side == 0) | (longer_side > 4 * MAX_FRACTION)
    advice = "are fractions, where this format has pixels. Multiply them by the image's size"
    if 2 * is_small.sum() > np.count_nonzero(reach):
        raise FormatError(
            f"{printable(path)}: most boxes lie within {MAX_FRACTION:g} pixels of the corner, so "
            f"they {advice}."
        )
    suspects = np.setdiff1d(images[is_small & (xyxy % 1 > 0).any(1)], images[~is_small])
    for sample in suspects.tolist():
        table.spoil(sample, f"its boxes {advice}")
