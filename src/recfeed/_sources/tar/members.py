"""Which member of a sample in a tar is its image, and the columns of its members."""

from __future__ import annotations

import io
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core._native import IssueKind, RangeKind, Status
from recfeed._core.errors import ConfigError, SampleFault
from recfeed._io import File
from recfeed._io.byte_range import ByteRange, Container, failed
from recfeed._io.text import decoded
from recfeed._sources.classes import spellings
from recfeed._sources.columns import Column, CoreIssue, Ranges
from recfeed._sources.folders import IMAGE_SUFFIXES
from recfeed._sources.tar import parser
from recfeed._sources.tar.keys import Contents, namesakes_apart

MAX_MEMBER_BYTES = 64 << 20  # of any member but the image
# By the last part of an ending, in the order in which they are taken for the target.
KINDS = {
    **dict.fromkeys(("cls", "cls2", "class"), "class"),
    **dict.fromkeys(("txt", "text", "transcript"), "text"),
    **dict.fromkeys(("json", "jsn"), "json"),
    **dict.fromkeys(("index", "inx", "id", "count"), "class"),
    "npy": "npy",
}

_A_LINK = "is a link or a sparse file. Write the tar again with --dereference --hard-dereference"
_RANKS = {suffix[1:]: rank for rank, suffix in enumerate(IMAGE_SUFFIXES)}


class Shard:
    """The samples of one tar. Which they are depends on no option, so one .seek file serves all."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents = namesakes_apart(contents)
        members, endings = contents.members, contents.endings
        groups = contents.keys.count(0)
        images = [n for n, ending in enumerate(endings) if ending.rpartition(".")[2] in _RANKS]
        is_image = np.isin(members["ending"], images)
        per_group = np.bincount(members["sample"][is_image], minlength=groups)
        beside_image = per_group[members["sample"]] > 0
        counts = np.bincount(members["ending"][beside_image], minlength=len(endings))
        self.ending_counts = Counter(
            {e: n for e, n in zip(endings, counts.tolist(), strict=True) if n}
        )
        # A lone README is no sample. A lone label is one whose image is missing.
        self.is_sample = np.zeros(groups, bool)
        self.is_sample[members["sample"][counts[members["ending"]] > 0]] = True
        self.count = int(self.is_sample.sum())
        self.image_ending = None
        if per_group.max(initial=0) > 1:
            # Where an image is missing, its mask or depth map must not take its place.
            best = _usual_image(contents, images, counts)
            is_image = _main_images(contents, images, best)
            self.image_ending = endings[best]
        self._is_image = is_image
        self.images = self._spans(is_image)

    def others(self) -> NDArray[np.void]:
        """The members that are not the samples' images, with `sample` counting only samples."""
        members = self.contents.members
        others: NDArray[np.void] = members[self.is_sample[members["sample"]] & ~self._is_image]
        others["sample"] = (self.is_sample.cumsum() - 1)[others["sample"]]
        return others

    def names(self) -> bytes:
        """The samples' keys, each followed by a zero."""
        if self.is_sample.all():
            return self.contents.keys
        keys = self.contents.keys.split(b"\0")
        return b"".join(keys[n] + b"\0" for n in np.flatnonzero(self.is_sample))

    def _spans(self, chosen: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Each sample's offset and size. The offset is 0 where it has no such member."""
        members = self.contents.members[chosen]
        spans = np.zeros((len(self.is_sample), 2), np.int64)
        spans[members["sample"], 0], spans[members["sample"], 1] = (
            members["offset"],
            members["size"],
        )
        return spans[self.is_sample]


def _usual_image(contents: Contents, images: list[int], counts: NDArray[np.intp]) -> int:
    """The best of the endings that are not much rarer than another, counting all their formats."""
    most, endings = counts[images].max(), contents.endings
    plain = [n for n in images if "." not in endings[n]]
    if plain:
        best = min(plain, key=lambda n: (2 * counts[n] <= counts[plain].max(), _rank(endings[n])))
        if 2 * _main_images(contents, plain, best).sum() > most:
            return best
    return min(images, key=lambda n: (2 * counts[n] <= most, _rank(endings[n])))


def _main_images(contents: Contents, images: list[int], best: int) -> NDArray[np.bool_]:
    """Which members are the samples' images: those of the ending `best`, or of its other formats.

    1.png is another format of 1.jpg, and not its mask, if most .png have no .jpg beside them.
    """
    samples, endings = contents.members["sample"], contents.members["ending"]
    chosen: NDArray[np.bool_] = endings == best
    has_image = np.zeros(contents.keys.count(0), bool)
    has_image[samples[chosen]] = True
    middle = contents.endings[best].rpartition(".")[0]
    alike = [n for n in images if contents.endings[n].rpartition(".")[0] == middle]
    for ending in sorted(alike, key=lambda n: _rank(contents.endings[n])):
        own = endings == ending
        alone = own & ~has_image[samples]
        if 2 * alone.sum() > own.sum():
            chosen |= alone
            has_image[samples[alone]] = True
    return chosen


def _rank(ending: str) -> tuple[bool, int, str]:
    return "." in ending, _RANKS[ending.rpartition(".")[2]], ending


def checked_target(given: Any) -> str | bool | None:
    if given is None or given is False:
        return given
    if not isinstance(given, str) or not given.strip("."):
        raise ConfigError(f"target={given!r} must be the ending of a member, such as 'json'.")
    return given.lower().removeprefix(".")


def usual_target(counts: Counter[str]) -> str | None:
    """The first of the kinds that is not much rarer than another."""
    order = list(KINDS)
    usable = [ending for ending in counts if ending.rpartition(".")[2] in KINDS]
    most = max((counts[ending] for ending in usable), default=0)
    return min(
        (ending for ending in usable if 2 * counts[ending] > most),
        key=lambda ending: (order.index(ending.rpartition(".")[2]), "." in ending, ending),
        default=None,
    )


class Members(Column):
    """One member of each sample, by default its image.

    Args:
        starts: the first row of each file.
        spans: each member's offset and size. The offset is 0 where a sample has none.
        seeks: the `core` of each file's .seek file, or None.
        endings: that the images have in each file, or None where any will do.
    """

    _lead, _most_bytes = 0, 2**62

    def __init__(
        self,
        files: Sequence[File],
        starts: NDArray[np.int64],
        spans: NDArray[np.int64],
        seeks: Sequence[Any],
        endings: Sequence[str | None],
    ) -> None:
        self._files, self._starts, self._spans = files, starts, spans
        self._seeks, self._endings = seeks, endings
        self.is_remote = any(type(file.core) is not bytes for file in files)
        self.is_located_in_python = self.is_remote

    def __len__(self) -> int:
        return len(self._spans)

    def files_of(self, rows: list[int]) -> list[int]:
        return list((np.searchsorted(self._starts, rows, "right") - 1).tolist())

    def ranges(self, rows: list[int]) -> Ranges:
        ranges = []
        for n, row, (offset, size) in zip(
            self.files_of(rows), rows, self._spans[rows].tolist(), strict=True
        ):
            file, span = self._files[n], (offset - self._lead, size + self._lead)
            in_seek = self._seeks[n], row - int(self._starts[n])
            whole = ByteRange(RangeKind.span, file.core, *span, file.identity, *in_seek)
            is_there = offset and 0 <= size <= self._most_bytes
            ranges.append(whole if is_there else failed(Status.missing))
        return ranges

    def fault(self, row: int, status: Status, *figures: int) -> SampleFault:
        if status is not Status.missing:
            return super().fault(row, status, *figures)
        if self._spans[row, 0]:
            return SampleFault("read", f"its image {_A_LINK}")
        ending = self._endings[self.files_of([row])[0]]
        return SampleFault("read", f"it has no {f'.{ending}' if ending else 'image'} member")

    def _table(self) -> _native.RangeTable:
        files = [
            Container(b"", None, None) if self.is_remote else Container(f.core, f.identity, seek)
            for f, seek in zip(self._files, self._seeks, strict=True)
        ]
        return _native.span_table(files, self._starts, self._spans, self._lead, self._most_bytes)

    def _to_native(self) -> _native.Column:
        return _native.Column(len(self), self._table())


@dataclass(frozen=True)
class MemberFormat:
    """How the members of one ending are read."""

    ending: str
    kind: str  # "class", "text", "json", "npy" or "bytes"
    classes: Sequence[str] | None = None
    width = None

    @classmethod
    def of(cls, ending: str, classes: Sequence[str] | None = None) -> MemberFormat:
        kind = KINDS.get(ending.rpartition(".")[2], "bytes")
        if classes is not None and kind not in ("class", "text"):
            raise ConfigError(
                f"`classes` is for class numbers or names, but the targets are .{ending} members. "
                "Leave it out."
            )
        if classes is None:
            return cls(ending, kind)
        return cls(ending, "class", classes)

    @property
    def field_kind(self) -> str:
        return self.kind if self.kind in ("class", "text") else "other"


class FieldMembers(Members):
    """The members of one ending. Each is read with its header, which shows a tar that changed."""

    _lead, _most_bytes = parser.BLOCK, MAX_MEMBER_BYTES

    def __init__(
        self,
        files: Sequence[File],
        starts: NDArray[np.int64],
        spans: NDArray[np.int64],
        member_format: MemberFormat,
    ) -> None:
        super().__init__(files, starts, spans, [None] * len(files), ())
        self._format, self.kind = member_format, member_format.field_kind

    def decode(self, values: _native.Values) -> Any:
        kind = self._format.kind
        if kind == "class":
            return np.frombuffer(values, np.int64)
        if kind == "bytes":
            return values.split()
        if kind == "npy":
            return list(map(self._array, values.split()))
        try:
            texts = values.texts()
            return texts if kind == "text" else list(map(json.loads, texts))
        except (ValueError, RecursionError):
            return list(map(self._decode_one, values.split()))

    def _array(self, data: bytes) -> Any:
        try:
            return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)[()]
        except Exception as error:  # NumPy's parser has several
            return self._fault(f"is not an array that can be read ({error})")

    def _decode_one(self, data: bytes) -> Any:
        is_json = self._format.kind == "json"
        try:
            text = decoded(data)
            return json.loads(text) if is_json else text
        except (ValueError, RecursionError) as error:
            return self._fault(
                f"is not {'JSON' if is_json else 'UTF-8'} that can be read ({error})"
            )

    def fault(self, row: int, status: Status, *figures: int) -> SampleFault:
        if status is not Status.missing:
            return super().fault(row, status, *figures)
        offset, size = self._spans[row].tolist()
        if not offset:
            return SampleFault.absent(f"it has no .{self._format.ending} member, as others do")
        too_large = f"has {size:,} bytes, and the limit for a member is {MAX_MEMBER_BYTES:,}"
        return self._fault(_A_LINK if size < 0 else too_large)

    def describe(self, row: int, found: CoreIssue) -> SampleFault:
        ending, numbers = self._format.ending, self._format.classes
        if found.kind is IssueKind.member_changed:
            return SampleFault(
                "read",
                f"its .{ending} member is not as it was listed, so the tar has changed or is "
                "damaged. Open it again, after `recfeed index` if it has a .toc file",
            )
        if isinstance(text := self._decode_one(found.data), SampleFault):
            return text
        text = text.strip()
        if found.kind is IssueKind.class_out_of_range:
            return self._fault(f"holds the class {text}, but `classes` names {len(numbers or ())}")
        if numbers and list(numbers).count(text) > 1:
            return self._fault(f"holds {text[:60]!r}, which `classes` has twice. Store its number")
        advice = "is not a whole number. If it is a class's name, pass `classes`"
        return self._fault(
            f"holds {text[:60]!r}, which {'`classes` does not name' if numbers else advice}"
        )

    def _fault(self, what: str) -> SampleFault:
        return SampleFault("label", f"its .{self._format.ending} member {what}")

    def _to_native(self) -> _native.Column:
        own = self._format
        is_class = KINDS.get(own.ending.rpartition(".")[2]) == "class"
        # In a .cls a number is a number, even where the classes' names are numbers too.
        return _native.member_column(
            self._table(),
            spellings(own.classes or ()) if own.kind == "class" else None,
            len(own.classes or ()),
            is_class,
        )
