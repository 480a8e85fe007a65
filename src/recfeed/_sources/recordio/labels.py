"""From the class numbers that a packed set stores to those of the user's `classes`."""

from __future__ import annotations

import dataclasses
import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError, FormatError, SampleFault, printable
from recfeed._sources import repairs
from recfeed._sources.chunk import Chunk
from recfeed._sources.issues import quoted
from recfeed._sources.location import location_text
from recfeed._sources.objects import MAX_COORDINATE
from recfeed._sources.pending import Pending
from recfeed._sources.recordio import box_labels, packed_boxes
from recfeed._sources.recordio.catalogue import spread
from recfeed._sources.recordio.meta import KINDS


class Renumbering(NamedTuple):
    own: Sequence[str]
    number_of: dict[str, int]

    @classmethod
    def between(cls, own: Sequence[str] | None, wanted: Sequence[str] | None) -> Renumbering | None:
        """None if the numbers stay. They do if no name is shared: those are only other names."""
        if not own or not wanted or own is wanted or list(own) == list(wanted[: len(own)]):
            return None
        number_of = {name: number for number, name in enumerate(wanted)}
        return cls(own, number_of) if any(name in number_of for name in own) else None

    def __call__(self, stored: float) -> int:
        if not (stored.is_integer() and 0 <= stored < len(self.own)):
            reason = f"its class is {stored:g}, but the .meta file names {len(self.own)}"
        elif (name := self.own[int(stored)]) not in self.number_of:
            reason = f"its class is {quoted(name)}, which `classes` does not name. Add it there"
        else:
            return self.number_of[name]
        raise SampleFault("label", reason)


# A scalar, or a vector as an array or as the bytes of float32 values.
Stored: TypeAlias = float | bytes | NDArray[Any]


def _vector(stored: Stored) -> NDArray[Any]:
    return np.frombuffer(stored, "<f4") if isinstance(stored, bytes) else np.atleast_1d(stored)


def is_class(value: float) -> bool:
    return value.is_integer() and abs(value) <= 2**53


def _are_boxes(vectors: list[NDArray[Any]]) -> bool:
    """A few may be damaged, and some may have no objects."""
    laid_out = list(filter(box_labels.has_layout, vectors))
    if not any(len(vector) > vector[0] for vector in laid_out):
        return False
    # Any other vectors would hardly agree on the two widths.
    is_uniform = len({(vector[0], vector[1]) for vector in laid_out}) == 1
    return len(laid_out) == len(vectors) or (is_uniform and 2 * len(laid_out) > len(vectors))


def _check_scale(vectors: list[NDArray[Any]], normalized: bool, path: str) -> None:
    """Nothing in the file says whether boxes are fractions, but taken wrongly they all vanish."""
    others = [v for v in vectors if box_labels.has_layout(v) and not packed_boxes.is_packed(v)]
    tables = [rows for rows in map(box_labels.rows_of, others) if (rows[:, 0] >= 0).any()]
    in_pixels = sum(map(box_labels.in_pixels, tables))
    if 2 * in_pixels > len(tables) if normalized else tables and not in_pixels:
        unit = "pixels" if normalized else "fractions of the image"
        raise FormatError(
            f"{printable(path)} has boxes in {unit}, as far as their values tell. "
            f"Pass normalized={not normalized}."
        )


@dataclasses.dataclass(frozen=True)
class Labels(Pending):
    """How a source reads its stored labels. As a target, it takes them from the record."""

    kind: str
    guessed: bool = False
    width: int | None = None  # of a guessed vector
    class_count: int | None = None
    leading: bool = False  # as in a face set, a vector stands for its first number
    normalized: bool = True
    told: bool = False  # whether opening has warned of repairs
    renumbering: Renumbering | None = None

    @classmethod
    def decide(
        cls,
        option: str,
        examples: Sequence[Stored],
        path: str,
        classes: Sequence[str] | None,
        normalized: bool = True,
    ) -> Labels:
        """`examples` are the labels of samples spread through the file."""
        count = None if classes is None else len(classes)
        guessed = validate.choice("labels", option, KINDS) == "auto"
        normalized = validate.flag("normalized", normalized)
        scalars = [label for label in examples if isinstance(label, float)]
        vectors = [_vector(label) for label in examples if not isinstance(label, float)]
        if guessed and 2 * len(scalars) >= len(examples):
            # A missing value is its own sample's fault, and says nothing of the others.
            known = list(filter(math.isfinite, scalars)) or scalars
            option = "class" if all(map(is_class, known)) else "float"
        elif guessed:
            option = "boxes" if _are_boxes(vectors) else "vector"
        if option == "boxes":
            _check_scale(vectors, normalized, path)
        elif not normalized:
            raise ConfigError(
                f"normalized=False is for boxes, but the labels of {printable(path)} are read as "
                f"{option!r}. Leave it out."
            )
        widths = [len(vector) for vector in vectors] if guessed and option == "vector" else []
        width = max(sorted(set(widths)), key=widths.count, default=None)
        return cls(option, guessed, width, count, normalized=normalized)

    def by_name(self, own: Sequence[str] | None, wanted: Sequence[str] | None) -> Labels:
        """With the `wanted` numbering of the classes, where the file has its `own` names."""
        if self.kind not in ("class", "boxes"):
            return self
        return dataclasses.replace(self, renumbering=Renumbering.between(own, wanted))

    def examined(self, source: Any) -> Labels:
        """Warn of the repairs to boxes in a spread of the source, whose labels these are."""
        rows = spread(len(source)) if self.kind == "boxes" else []
        if not (found := repairs.find(source, rows)):
            return self
        row, first = found[0]
        dropped = sum(issue.kind == "dropped" for _, issue in found)
        place = f"{location_text(row, source._location(row)._replace(path=None))}, {first.place}"
        examined = len(rows) if len(rows) < len(source) else None
        repairs.report(source._path, len(found) - dropped, dropped, place, examined)
        return dataclasses.replace(self, told=True)

    def resolve(self, chunk: Chunk, slot: int) -> Any:
        if slot in chunk.faults:
            return self
        stored: Any = chunk.probes[slot][4]
        # The usual case first, since this holds the GIL for every sample.
        is_plain = self.kind == "class" and type(stored) is float and not self.renumbering
        if is_plain and 0 <= stored < (self.class_count or 2**53) and stored.is_integer():
            return int(stored)
        return self.boxes(stored, chunk, slot) if self.kind == "boxes" else self.target(stored)

    def resolve_plain(self, chunk: Chunk, targets: list[Any]) -> tuple[Sequence[Any], bool]:
        # The files of one source each have their own, which are mostly equal.
        is_shared = set(map(type, targets)) == {Labels} and targets.count(self) == len(targets)
        if is_shared and not self.renumbering:
            count = self.class_count
            if self.kind == "class" and (classes := chunk.classes(count or 2**53, self.leading)):
                return classes, True
            if self.kind == "boxes" and self.normalized:
                run, left = chunk.boxes(count or MAX_COORDINATE)
                return run.but_for(left, targets), not left
        return targets, False

    def boxes(self, stored: Stored, chunk: Chunk, slot: int) -> Any:
        if not box_labels.has_layout(vector := _vector(stored)):
            shape = "a header's width, an object's width, and then whole objects"
            raise self._misfit(f"{len(vector)} labels that are not {shape}", "vector")
        vector = self.renumbered(vector)
        if not packed_boxes.is_packed(vector):
            drawn = box_labels.drawn(vector, self.normalized, self.class_count)
        elif slot in chunk.faults:
            return self
        else:
            drawn = box_labels.packed(vector, chunk, slot, self.class_count)
        drawn.told = self.told
        return drawn.resolve(chunk, slot)

    def renumbered(self, vector: NDArray[Any]) -> NDArray[Any]:
        """A detection label, with the classes that the source gives its boxes."""
        if self.renumbering:
            vector = vector.copy()
            for row in box_labels.rows_of(vector):
                row[0] = row[0] if row[0] == box_labels.FILLER else self.renumbering(float(row[0]))
        return vector

    def target(self, stored: Stored) -> Any:
        """Of any kind but boxes."""
        if self.leading and isinstance(stored, bytes):
            stored = struct.unpack_from("<f", stored)[0]
        if not isinstance(stored, float):
            vector = _vector(stored)
            if self.kind == "vector" and self.width in (None, len(vector)):
                return vector.astype(np.float32)
            if self.kind == "vector" or len(vector) != 1:
                raise self._misfit(f"{len(vector)} labels", "vector")
            stored = float(vector[0])
        if self.kind == "class":
            if not is_class(stored):
                raise self._misfit(f"the label {stored!r}", "float")
            if self.renumbering:
                return self.renumbering(stored)
            if self.class_count is not None and not 0 <= stored < self.class_count:
                raise SampleFault(
                    "label", f"its class is {int(stored)}, but `classes` names {self.class_count}"
                )
            return int(stored)
        if self.kind == "float":
            return stored
        if self.width not in (None, 1):
            raise self._misfit("1 label", "vector")
        return np.array([stored], np.float32)

    def _misfit(self, what: str, remedy: str) -> SampleFault:
        kind = f"vectors of {self.width}" if self.width else repr(self.kind)
        rule = f"labels='auto' chose {kind} from the others" if self.guessed else f"labels={kind}"
        return SampleFault(
            "label", f"it has {what}, but {rule}. If the label is right, pass labels={remedy!r}"
        )
