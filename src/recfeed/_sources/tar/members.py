"""Which member of a sample in a tar is its image, which is its target, and what that says."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import ConfigError, SampleFault
from recfeed._sources.chunk import Chunk
from recfeed._sources.folders import IMAGE_SUFFIXES
from recfeed._sources.pending import Pending
from recfeed._sources.tar import parser

MAX_TARGET_BYTES = 64 << 20
KINDS = {"cls": "class", "txt": "text", "json": "json"}  # by the last part of an ending

_RANKS = {suffix[1:]: rank for rank, suffix in enumerate(IMAGE_SUFFIXES)}


class Shard:
    """The samples of one tar. Which they are depends on no option, so one .seek file serves all."""

    def __init__(self, contents: parser.Contents) -> None:
        self.contents = contents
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
            best = min(
                images, key=lambda n: (2 * counts[n] <= counts[images].max(), _rank(endings[n]))
            )
            is_image = members["ending"] == best
            self.image_ending = endings[best]
        self.images = self._spans(is_image)

    def targets(self, ending: str | None) -> NDArray[np.int64]:
        endings = self.contents.endings
        number = endings.index(ending) if ending in endings else len(endings)
        return self._spans(self.contents.members["ending"] == number)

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


def _rank(ending: str) -> tuple[bool, int, str]:
    return "." in ending, _RANKS[ending.rpartition(".")[2]], ending


def checked_target(given: Any) -> str | None:
    if given is None:
        return None
    if not isinstance(given, str) or given.lower().rpartition(".")[2] not in KINDS:
        raise ConfigError(
            f"target={given!r} must be the ending of a .cls, .txt or .json member, such as 'json'."
        )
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


@dataclass(frozen=True)
class MemberTarget(Pending):
    """Its member is read with the sample, header and all."""

    ending: str
    kind: str
    numbers: dict[str, int] | None  # of the classes' names
    width = None

    @classmethod
    def of(cls, ending: str, classes: Sequence[str] | None) -> MemberTarget:
        kind = KINDS[ending.rpartition(".")[2]]
        if classes is not None and kind == "json":
            raise ConfigError(
                f"`classes` is for class numbers or names, but the targets are .{ending} members. "
                "Leave it out."
            )
        if classes is None:
            return cls(ending, kind, None)
        return cls(ending, "class", {name: number for number, name in enumerate(classes)})

    def resolve(self, chunk: Chunk, slot: int) -> Any:
        stored = chunk.probes[slot][4]
        if not isinstance(stored, bytes):
            return self
        if parser.stated_size(stored) != len(stored) - parser.BLOCK:
            raise SampleFault(
                "read",
                f"its .{self.ending} member is not as it was listed, so the tar has changed or is "
                "damaged. Open it again, after `recfeed index` if it has a .toc file",
            )
        try:
            text = stored[parser.BLOCK :].decode().removeprefix("\ufeff")
            if self.kind == "json":
                return json.loads(text)
        except (ValueError, RecursionError) as error:
            form = "JSON" if self.kind == "json" else "UTF-8"
            raise self._fault(f"is not {form} that can be read ({error})") from None
        return text if self.kind == "text" else self._class(text.strip())

    def _class(self, text: str) -> int:
        digits = text.removeprefix("-")
        is_number = digits.isascii() and digits.isdigit() and len(digits) <= 18
        # In a .cls a number is a number, even where the classes' names are numbers too.
        if (
            self.numbers
            and text in self.numbers
            and not (is_number and self.ending.endswith("cls"))
        ):
            return self.numbers[text]
        if not is_number:
            advice = "`classes` does not name" if self.numbers else "is not a whole number"
            more = "" if self.numbers else ". If it is a class's name, pass `classes`"
            raise self._fault(f"holds {text[:60]!r}, which {advice}{more}")
        if self.numbers and not 0 <= int(text) < len(self.numbers):
            raise self._fault(f"holds the class {text}, but `classes` names {len(self.numbers)}")
        return int(text)

    def _fault(self, what: str) -> SampleFault:
        return SampleFault("label", f"its .{self.ending} member {what}")
