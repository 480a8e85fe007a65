"""What a `.rec` and a `.lst` share: stored numbers as labels, and fields. A `.meta` names both."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

from recfeed._core.errors import ConfigError, printable
from recfeed._sources.base import OWN_COLUMN, TARGET
from recfeed._sources.columns import Column
from recfeed._sources.files import Paths
from recfeed._sources.masks import Masks
from recfeed._sources.partners import Partners
from recfeed._sources.recordio import meta
from recfeed._sources.recordio.labels import Labels, Renumbering
from recfeed._sources.stored import StoredSource
from recfeed._sources.strings import Strings


class LabelledSource(StoredSource):
    _path: str
    _labels: Labels
    _stored_classes: Sequence[str] | None = None  # the names of the numbers in the file
    _packed: meta.PackedFields | None = None

    def _label_column(self) -> Column:
        raise NotImplementedError

    def _packed_column(self, name: str, kind: str) -> Column:
        raise NotImplementedError

    def _target_files(self, nothing: Strings) -> Paths:
        """Those of a set of pairs. `nothing` has an empty string for each sample."""
        raise NotImplementedError

    @cached_property
    def _paired_column(self) -> Column:
        """Where a row has no path and no bytes, the core looks in its image's record."""
        assert self._packed
        files = self._target_files(nothing := Strings([b""] * len(self)))
        if "mask" in self._packed.kinds.values():
            return Masks(files, nothing, {}, self._packed.mask_fill, self._decoding)
        return Partners(files, nothing, self._decoding)

    def _take_fields(self, packed: meta.PackedFields | None, wants_labels: bool) -> None:
        """With `wants_labels` the target is the stored label, even if a field was the target."""
        if packed and packed.stores_target and wants_labels:
            packed = packed._replace(target="", stores_target=False)
        self._has_int64_masks = bool(packed and packed.is_paired and packed.mask_fill is not None)
        if packed and packed.stores_target and self.classes is not None and not packed.is_paired:
            raise ConfigError(
                f"`classes` is for class numbers, but the target of {printable(self._path)} is "
                f"its field {printable(packed.target)!r}. Leave it out, or give it when packing."
            )
        if packed:
            self._packed, self._target_field = packed, packed.target

    def _field_kinds(self) -> dict[str, str]:
        packed = self._packed
        if not packed or self._runs_user_code() or self._decodes_itself():
            return super()._field_kinds()
        target = {packed.target: self._field_column(TARGET).kind}
        return packed.kinds | (target if packed.target in packed.kinds else {})

    def _field_column(self, name: str) -> Column:
        packed = self._packed
        if not packed or (name == TARGET and not packed.stores_target):
            return self._label_column()
        name = packed.target if name == TARGET else name.removeprefix(OWN_COLUMN)
        if packed.kinds[name] in ("mask", "partner"):
            return self._paired_column
        return self._packed_column(name, packed.kinds[name])

    @property
    def _stored_target(self) -> str | None:
        """The name of the target, if that is a field and not the label."""
        return self._packed.target if self._packed and self._packed.stores_target else None

    def _name_classes(self, told: meta.Meta, is_given: bool, meta_of: Callable[[str], str]) -> None:
        """Number the labels by the user's `classes`, or else as the sibling splits do."""
        self._stored_classes = own = told.classes
        if self._packed and self._packed.is_paired:
            if Renumbering.between(own, self.classes):
                raise ConfigError(
                    f"`classes` has another order than the masks of {printable(self._path)}, whose "
                    "values are not renumbered. Leave it out."
                )
            self._labels = Labels("mask" if self._has_int64_masks else "image")
            return
        if isinstance(own, list) and not is_given and self._labels.kind in ("class", "boxes"):
            self.classes = meta.shared_classes(self._storage, self._path, own, meta_of)
        self._labels = self._labels.by_name(own, self.classes).examined(self)

    def _number_by(self, classes: list[str]) -> None:
        self.classes, self._labels = classes, self._labels.by_name(self._stored_classes, classes)
