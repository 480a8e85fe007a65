"""The loader's option `fields`: which fields of the samples make a dict batch, under which keys."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from recfeed._core import randomness, user_code
from recfeed._core.errors import ConfigError, RecfeedError, SampleFault, printable
from recfeed._core.plain_arrays import PlainArray
from recfeed._loader.batch import names_of
from recfeed._loader.collate import Collator
from recfeed._loader.partial_batch import PartialBatch
from recfeed._sources.base import OWN_COLUMN, TARGET, Source
from recfeed._sources.chunk import UNKNOWN

IMAGE = "image"
# As native/engine/value.h has it. Among a partial batch's values it has this name, with the bytes
# for each view.
GEOMETRY = np.dtype(
    {
        "names": ["original_size", "crop_top_left", "matrix"],
        "formats": ["2i8", "2i8", "(3,3)f4"],
        "offsets": [0, 16, 32],
        "itemsize": 72,
    }
)
PLACEMENT = "placement of the image"
GEOMETRY_FIELDS = ("original_size", "crop_top_left", "matrix")
LOADER_FIELDS = ("index", "name", "valid", *GEOMETRY_FIELDS)


class Field(NamedTuple):
    """One item of a dict batch.

    Attributes:
        name: of the field, as the user gave it.
        column: of the source, in which the field is or lies. None for one of `LOADER_FIELDS`, and
            for the fields of a data set, which only its samples show.
        path: the keys that lead from the column's value to the field's.
    """

    key: Any
    name: str
    kind: str
    column: str | None
    path: tuple[str, ...] = ()

    @property
    def is_picked(self) -> bool:
        """Whether Python takes it out of each sample."""
        return bool(self.path) or self.kind == "unknown"


@dataclass(frozen=True)
class Fields:
    """
    Attributes:
        has_views: whether a field that depends on the steps is a tuple, with an item for each view.
    """

    source: Any
    selected: Sequence[Field]
    has_views: bool

    @classmethod
    def checked(
        cls, names: Mapping[Any, str], source: Any, handles_images: bool, has_views: bool
    ) -> Fields:
        """Without `handles_images` no step runs, and an image is a field like any other."""
        is_source = isinstance(source, Source) and not source._decodes_itself()
        kinds, selected = source._field_kinds() if is_source else {}, []
        for key, name in names.items():
            if handles_images and kinds.get(name, name) == IMAGE:
                selected.append(Field(key, name, IMAGE, IMAGE))
            elif is_source:
                selected.append(_field_of(source, key, name))
            elif name in GEOMETRY_FIELDS and not handles_images:
                raise ConfigError(f"The field {name!r} needs an rf.Source or a step. Remove it.")
            else:
                selected.append(Field(key, name, "unknown", None))
        return cls(source, selected, has_views)

    def describe(self) -> str:
        return ", ".join(f.name if f.key == f.name else f"{f.key}={f.name}" for f in self.selected)

    def wants(self, *names: str) -> bool:
        """Whether it has one of those, as the image or as the loader's own field."""
        return any(
            (f.column or f.name) in names and f.column in (None, IMAGE) for f in self.selected
        )

    @cached_property
    def columns(self) -> list[str]:
        """Those of the source that are read, besides its images."""
        return list(dict.fromkeys(f.column for f in self.selected if f.column and f.kind != IMAGE))

    @cached_property
    def picked_names(self) -> list[str]:
        return list(dict.fromkeys(field.name for field in self.selected if field.is_picked))

    @cached_property
    def repeated_keys(self) -> list[Any]:
        """Those whose field an earlier key has too. Each needs a copy of its own."""
        origins = [(field.column or field.name, field.path) for field in self.selected]
        return [field.key for at, field in enumerate(self.selected) if origins[at] in origins[:at]]

    @cached_property
    def has_target(self) -> bool:
        return any(
            (field.column or field.name, field.path) == (TARGET, ()) for field in self.selected
        )

    def delivers(self, found: PlainArray) -> bool:
        """Whether a part of the target would be wrong in the batch, if a step left it behind."""
        if found.is_coordinates and self.wants("matrix"):  # with which the user maps it
            return False
        inside = tuple(map(str, found.path))
        for field in self.selected:
            path = field.path if field.column else tuple(field.name.split("."))
            if field.column is None and path[0] == TARGET and inside[:1] != (TARGET,):
                path = path[1:]  # a data set's pair has that field, and a dict has its own
            is_in_target = field.column in (None, TARGET)
            if is_in_target and path[: len(inside)] == inside[: len(path)] and (inside or not path):
                return True
        return False

    def pick(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """The values of `picked_names`, from a sample's columns. Raises the sample's fault."""
        return {field.name: _picked(record, field) for field in self.selected if field.is_picked}

    def join(
        self,
        partial: PartialBatch,
        kept: Sequence[int],
        collator: Collator,
        joined: Mapping[str, Any],
    ) -> dict[Any, Any]:
        """The dict batch. `joined` has the columns that are collated already."""
        batch = {}
        for field in self.selected:
            name = field.name if field.is_picked else field.column
            if name is not None and name in joined:
                batch[field.key] = joined[name]
            elif name is None or self._is_lacking(field, partial, kept):
                batch[field.key] = self.own(field.name, partial, kept, collator)
            else:
                batch[field.key] = collator.column(
                    partial.values[name], kept, name, bool(partial.job)
                )
                is_padded = collator.rows > len(collator.real(kept))
                if is_padded and type(partial.values[name][kept[0]]) is str:
                    batch[field.key] = [text or "" for text in batch[field.key]]
        return batch

    def of_sample(
        self, partial: PartialBatch, row: int, given: Mapping[str, Any]
    ) -> dict[Any, Any]:
        """One sample as a dict, for the user's collate function."""
        sample, index = {}, partial.indices[row]
        for field in self.selected:
            name = field.name if field.is_picked else field.column
            if name is not None and name in given:
                sample[field.key] = given[name]
            elif name is not None and partial.values[name][row] is not UNKNOWN:
                sample[field.key] = partial.values[name][row]
            elif field.name in GEOMETRY_FIELDS:
                views = [
                    np.frombuffer(each, GEOMETRY)[0] for each in partial.values[PLACEMENT][row]
                ]
                sample[field.key] = self._of_views(
                    field.name, [v[field.name].copy() for v in views]
                )
            else:
                name_or_true = field.name == "valid" or names_of(self.source, [index])[0]
                sample[field.key] = index if field.name == "index" else name_or_true
        return sample

    def _is_lacking(self, field: Field, partial: PartialBatch, kept: Sequence[int]) -> bool:
        """Whether a data set's samples have no such field, so that the loader's own is meant."""
        if field.kind != "unknown":
            return False
        lacking = [row for row in kept if partial.values[field.name][row] is UNKNOWN]
        if 0 < len(lacking) < len(kept):
            raise RecfeedError(
                f"Sample {partial.indices[lacking[0]]} has no field {field.name!r}, as others do. "
                "Give it to every sample or to none."
            )
        return bool(lacking)

    def own(self, name: str, partial: PartialBatch, kept: Sequence[int], collator: Collator) -> Any:
        """One of `LOADER_FIELDS`, which is zero or empty in the rows of padding."""
        indices = partial.result.indices
        if name in ("index", "valid"):
            return indices.copy() if name == "index" else indices >= 0
        if name == "name":
            return names_of(self.source, indices.tolist())
        placements, views = partial.values[PLACEMENT], []
        for view in range(len(placements[kept[0]])):
            data = b"".join([placements[row][view] for row in collator.real(kept)])
            padded = data.ljust(collator.rows * GEOMETRY.itemsize, b"\0")
            views.append(np.frombuffer(padded, GEOMETRY)[name].copy())
        return self._of_views(name, views)

    def _of_views(self, name: str, views: list[Any]) -> Any:
        return tuple(views) if self.has_views and name != "original_size" else views[0]


class FieldFunctions(dict[Any, Callable[[Any], Any]]):
    """By key, the functions of `(name, function)`.

    They run where the batch is delivered, once each, and go to no worker. So a tokeniser need be
    neither picklable nor safe for threads.
    """

    @classmethod
    def split(cls, given: Any, collate: Any) -> tuple[FieldFunctions, dict[Any, str] | None]:
        """The option as its functions, and the name of each key's field."""
        functions, names = cls(), dict[Any, str]()
        if given is None:
            return functions, None
        if isinstance(given, (str, bytes, set, frozenset)) or not isinstance(given, Iterable):
            raise ConfigError(
                f"fields={given!r} must be a list of names, or a dict from keys to names, such as "
                "['image', 'target']."
            )
        is_keyed = isinstance(given, Mapping)
        for key, item in given.items() if isinstance(given, Mapping) else enumerate(given):
            has_function = isinstance(item, (tuple, list)) and len(item) == 2 and callable(item[1])
            if not isinstance(name := item[0] if has_function else item, str):
                raise ConfigError(
                    f"fields has {item!r}, which is neither a field's name nor (name, function)."
                )
            if (key := key if is_keyed else name) in names:
                raise ConfigError(f"fields names {name!r} twice. Use a dict to give it two keys.")
            names[key] = name
            if has_function:
                functions[key] = item[1]
        if not names:
            raise ConfigError("fields is empty. Name at least one field, or leave the option out.")
        if functions and callable(collate):
            raise ConfigError(
                "A function in fields conflicts with a collate function, whose result is returned "
                "unchanged. Call it in that collate function."
            )
        return functions, names

    def apply(self, batch: dict[Any, Any], seed: int, convert: Callable[[Any], Any]) -> Any:
        """Replace those columns by the functions' results, as `convert` makes them arrays."""
        with user_code.seeding_globals():
            for number, (key, function) in enumerate(self.items()):
                what = f"The function of the field {key!r}, {user_code.name_of(function)},"
                own_seed = randomness.key(seed, randomness.Purpose.BATCH, number)
                try:
                    batch[key] = convert(
                        user_code.call("collate", what, own_seed, function, batch[key])
                    )
                except SampleFault as fault:
                    raise RecfeedError(printable(f"{fault.reason}.")) from fault.__cause__
        return batch


def as_record(item: Any) -> Mapping[str, Any]:
    """The fields of what a data set's `__getitem__` returns."""
    if isinstance(item, Mapping):
        return item
    is_pair = isinstance(item, (tuple, list)) and len(item) == 2
    return {IMAGE: item[0], TARGET: item[1]} if is_pair else {IMAGE: item}


def _field_of(source: Source, key: Any, name: str) -> Field:
    """A field of a source, whose names may have dots too."""
    own_kinds = source._field_kinds()
    kinds = {TARGET: own_kinds.get(source._target_field, "other"), **own_kinds}
    if name not in kinds and name in LOADER_FIELDS:
        return Field(key, name, "array", None)
    parts = name.split(".")
    for count in range(len(parts), 0, -1):
        if (column := ".".join(parts[:count])) in kinds:
            if parts[count:] and kinds[column] != "other":
                raise ConfigError(
                    f"fields has {name!r}, but the field {column!r} is of the kind "
                    f"{kinds[column]!r}, with nothing inside it. Leave the rest out."
                )
            own = OWN_COLUMN + column if column in (IMAGE, TARGET) else column
            own = TARGET if column == source._target_field or column not in own_kinds else own
            return Field(key, name, kinds[column], own, tuple(parts[count:]))
    close = difflib.get_close_matches(name, [*kinds, *LOADER_FIELDS], 1)
    raise ConfigError(
        printable(
            f"fields has {name!r}, but the source has no such field. "
            + (f"Did you mean {close[0]!r}? " if close else "")
            + f"It has {_listed(kinds)}, and every loader adds {_listed(LOADER_FIELDS)}."
        )
    )


def _picked(record: Mapping[str, Any], field: Field) -> Any:
    if field.column is None and field.name in record:
        return record[field.name]
    if field.column is None and field.name in LOADER_FIELDS:
        return UNKNOWN
    value, path = (
        (record, field.name.split("."))
        if field.column is None
        else (record[field.column], field.path)
    )
    for part in path:
        if isinstance(value, Mapping) and part in value:
            value = value[part]
        elif isinstance(value, (list, tuple)) and part.isdecimal() and int(part) < len(value):
            value = value[int(part)]
        else:
            there = f"only {_listed(value)}" if isinstance(value, Mapping) and value else "no keys"
            raise SampleFault(
                "label", f"it has no field {field.name!r}: where {part!r} should be, it has {there}"
            )
    return value


def _listed(names: Iterable[Any]) -> str:
    shown = list(map(repr, names))
    return ", ".join(shown[:20] + ["..."] * (len(shown) > 20))
