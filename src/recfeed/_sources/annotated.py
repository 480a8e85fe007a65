"""What VOC, COCO and YOLO share: image files, a table of boxes, and classes known by name."""

from __future__ import annotations

import os
from collections.abc import Sequence
from urllib.parse import quote

import numpy as np

from recfeed._core.errors import ConfigError, FormatError, printable
from recfeed._core.text import counted
from recfeed._io import renamed
from recfeed._sources.classes import numbering, union
from recfeed._sources.columns import Column
from recfeed._sources.files import FileSource
from recfeed._sources.issues import Issue, first_of, is_tolerant, quoted, summarise
from recfeed._sources.object_table import ObjectTable
from recfeed._sources.recordio.labels import Labels
from recfeed._sources.strings import Strings


class AnnotatedSource(FileSource):
    _labels = Labels("boxes")
    _splits: Sequence[str] = ()  # that the set has
    _split: str | None = None  # that this source is

    def _field_column(self, name: str) -> Column:
        return self._table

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
        if len(bad) == len(paths) and not is_tolerant():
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

    def _use_seek_file_beside(self, stem: str, split: str | None) -> None:
        """Each split has a file of its own."""
        ending = "" if split is None else "-" + quote(os.fsencode(split), safe="")
        self._use_seek_file(renamed(stem, "", f"{ending}.seek"), len(self._files.paths))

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


def share_classes(sources: Sequence[AnnotatedSource]) -> None:
    """Number the classes of several sets as if they were one."""
    named = [source for source in sources if source.classes is not None]
    lists = [list(source.classes or ()) for source in named]
    if any(classes != lists[0] for classes in lists):
        joined = union(lists)
        for source in named:
            source._number_by(joined)
