"""What a `.rec` and a `.lst` share: stored numbers as labels, which a `.meta` file names."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from recfeed._sources.recordio import meta
from recfeed._sources.recordio.labels import Labels
from recfeed._sources.stored import StoredSource


class LabelledSource(StoredSource):
    _path: str
    _labels: Labels
    _stored_classes: Sequence[str] | None = None  # the names of the numbers in the file

    def _name_classes(self, told: meta.Meta, is_given: bool, meta_of: Callable[[str], str]) -> None:
        """Number the labels by the user's `classes`, or else as the sibling splits do."""
        self._stored_classes = own = told.classes
        if isinstance(own, list) and not is_given and self._labels.kind in ("class", "boxes"):
            self.classes = meta.shared_classes(self._storage, self._path, own, meta_of)
        self._labels = self._labels.by_name(own, self.classes).examined(self)

    def _number_by(self, classes: list[str]) -> None:
        self.classes, self._labels = classes, self._labels.by_name(self._stored_classes, classes)
