"""Groups a tar's members into samples, by the keys that their names start with."""

from __future__ import annotations

import os
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import FormatError, printable
from recfeed._sources.folders import IMAGE_SUFFIXES

MEMBER = np.dtype([("sample", "<u4"), ("ending", "<u4"), ("offset", "<i8"), ("size", "<i8")])

_MAX_DOTS = 64  # in a key
_FEW_IMAGES = 4  # that one sample may have, however few samples there are


class Contents(NamedTuple):
    keys: bytes  # of the samples, each followed by a zero
    endings: list[str]  # in lower case, without the dot before them
    members: NDArray[np.void]  # of `MEMBER`
    is_marked: bool  # whether the tar has its end-of-archive marker


def is_image(ending: str) -> bool:
    return f".{ending}".endswith(IMAGE_SUFFIXES)


def grouped(path: str, names: list[bytes], spans: NDArray[np.int64]) -> Contents:
    """A key ends at the first dot of a name, or at a later one where `key_parts` says so."""
    rows, dots = [], []
    for row, name in enumerate(names):
        start = name.rfind(b"/") + 1
        dot = name.find(b".", start)
        # Hidden files, such as the ._NAME that macOS adds, and WebDataset's __metadata__.
        if dot > start and not (name[:2] == b"__" and name.partition(b"/")[0].endswith(b"__")):
            rows.append(row)
            dots.append(dot)
    names, spans = [names[row] for row in rows], spans[rows]
    for _ in range(_MAX_DOTS):
        contents = _by_neighbours(names, dots, spans)
        if not (longer := key_parts(_rejoined(contents))):
            break
        for row in np.flatnonzero(np.isin(contents.members["ending"], longer)).tolist():
            dots[row] = names[row].find(b".", dots[row] + 1)
    members = contents.members
    pairs = members["sample"].astype(np.int64) * len(contents.endings) + members["ending"]
    order = np.argsort(pairs, kind="stable")
    for again in order[1:][pairs[order[1:]] == pairs[order[:-1]]][:1]:
        raise FormatError(
            f"{printable(path)} has {printable(os.fsdecode(names[again]))} twice in one "
            "sample. Write it again with a key of its own for each sample."
        )
    return _rejoined(contents)


def key_parts(contents: Contents) -> list[int]:
    """Return the endings whose start belongs to the key, as the 0 in cat.0.jpg does.

    The start of an ending names a field, as in 17.seg.png, if it is a word that most samples have,
    or if its samples have a plain member that owns it, as 17.json owns 17.0.jpg and 17.1.jpg.
    """
    middles = [ending.rpartition(".")[0] for ending in contents.endings]
    if not any(middles):
        return []
    samples, endings = contents.members["sample"], contents.members["ending"]
    count = contents.keys.count(0)
    is_plain = np.array([not middle for middle in middles])[endings]
    are_images = np.array(list(map(is_image, contents.endings)))
    has_plain, has_note, has_image = (
        np.bincount(samples[chosen], minlength=count) > 0
        for chosen in (is_plain, is_plain & ~are_images[endings], are_images[endings])
    )
    uses, beside_plain, beside_note = (
        np.bincount(endings, weights, len(middles))
        for weights in (None, has_plain[samples], has_note[samples])
    )
    of_images = {middle for middle, image in zip(middles, are_images, strict=True) if image}
    is_crowded = len(of_images) > max(has_image.sum(), _FEW_IMAGES)
    fields = {""}
    for n, middle in enumerate(middles):
        is_word = middle[:1].isalpha()
        is_owned = 2 * (beside_plain[n] if is_word else beside_note[n]) > uses[n]
        is_common = is_word and 2 * uses[n] > has_image.sum()
        if (is_owned and uses[n] > 1) or ((is_owned or is_common) and not is_crowded):
            fields.add(middle)
    return [n for n, middle in enumerate(middles) if middle not in fields]


def _by_neighbours(names: list[bytes], dots: list[int], spans: NDArray[np.int64]) -> Contents:
    """Make a sample of each run of members that have one key."""
    keys: list[bytes] = []
    numbers: dict[bytes, int] = {}
    runs, endings = [], []
    for name, dot in zip(names, dots, strict=True):
        if not keys or keys[-1] != name[:dot]:
            keys.append(name[:dot])
        runs.append(len(keys) - 1)
        endings.append(numbers.setdefault(name[dot + 1 :].lower(), len(numbers)))
    members = np.empty(len(names), MEMBER)
    members["sample"], members["ending"] = runs, endings
    members["offset"], members["size"] = spans.T
    return Contents(_terminated(keys), list(map(os.fsdecode, numbers)), members, True)


def _terminated(keys: list[bytes]) -> bytes:
    return b"\0".join([*keys, b""])


def _rejoined(contents: Contents) -> Contents:
    """Join the members of a sample that lie apart, since plain `tar` takes files in any order.

    A key that comes again with an ending that it already has is another sample.
    """
    keys, members = contents.keys.split(b"\0")[:-1], contents.members
    if len(set(keys)) == len(keys):
        return contents
    of_run: list[set[int]] = [set() for _ in keys]
    for run, ending in zip(members["sample"].tolist(), members["ending"].tolist(), strict=True):
        of_run[run].add(ending)
    latest: dict[bytes, tuple[int, set[int]]] = {}
    kept: list[bytes] = []
    samples = []
    for key, own in zip(keys, of_run, strict=True):
        if key in latest and own.isdisjoint(latest[key][1]):
            latest[key][1].update(own)
        else:
            latest[key] = len(kept), own
            kept.append(key)
        samples.append(latest[key][0])
    members = members.copy()
    members["sample"] = np.array(samples)[members["sample"]]
    return contents._replace(keys=_terminated(kept), members=members)


def namesakes_apart(contents: Contents) -> Contents:
    """In a tar of only pictures, 1.jpg and 1.png are two samples, unless most keys have both."""
    members = contents.members
    are_images = np.array(list(map(is_image, contents.endings)), bool)[members["ending"]]
    per_key = np.bincount(members["sample"][are_images], minlength=contents.keys.count(0))
    is_rare = 0 < 2 * (per_key > 1).sum() < (per_key > 0).sum()
    if not is_rare or per_key[members["sample"][~are_images]].any():
        return contents
    if any("." in ending and is_image(ending) for ending in contents.endings):
        return contents
    keys, members = contents.keys.split(b"\0"), members.copy()
    own = [keys[sample] for sample in members["sample"].tolist()]
    members["sample"] = np.arange(len(members))
    return contents._replace(keys=_terminated(own), members=members)
