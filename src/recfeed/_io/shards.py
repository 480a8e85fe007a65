"""Sets whose files are numbered, as train-00002-of-00004.rec and train-002.tar are."""

from __future__ import annotations

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from recfeed._core.errors import FormatError, printable, warn

_NUMBERED = re.compile(r"(.*?)([0-9]{1,7})([-_.]?of[-_.]?)([0-9]{1,7})(?![0-9])(.*)", re.I | re.S)
_DIGITS = re.compile(r"([0-9]+)")
# Spark puts this in its files' names, and writes no file for an empty partition.
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MAX_DIGITS = 6  # a longer number is a date or an id
_MIN_PADDED_DIGITS = 3  # as a tool numbers its shards. Days, folds and cameras have fewer
_ADVICE = "Copy the rest, or to use just these, name them in a list or with braces."


def require_all_shards(
    paths: Iterable[str], pattern: str = "*", exists: Callable[[str], bool] = lambda path: False
) -> None:
    """Refuse the matches of a glob, or the files of a folder, if they lack a shard.

    Other numbered files that skip a number, such as `day-01` to `day-31`, only get a warning.
    A shard that `pattern` does not ask for is not missed. Nor is a gap whose file `exists`, since
    that was left out on purpose.
    """
    uncounted = []
    sets: dict[tuple[str, ...], dict[int, re.Match[str]]] = defaultdict(dict)
    for folder, name in map(os.path.split, paths):
        if found := _NUMBERED.fullmatch(name):
            # The rest of the name, such as a hash, may differ from shard to shard.
            key = folder, found[1], found[3], found[4], os.path.splitext(name)[1]
            sets[key][int(found[2])] = found
        elif os.path.splitext(name)[1] and not _UUID.search(name):
            uncounted.append((folder, name))
    for (folder, before, of, total, _), present in sets.items():
        first, example = int(0 not in present and int(total) in present), present[min(present)]
        names = (
            f"{before}{number:0{len(example[2])}}{of}{total}{example[5]}"
            for number in range(first, first + int(total))
            if number not in present
        )
        if missing := fnmatch.filter(names, os.path.basename(pattern)):
            raise FormatError(
                f"{printable(os.path.join(folder, missing[0]))} is missing: only {len(present)} of "
                f"the {int(total)} shards are there. {_ADVICE}"
            )
    for folder, before, numerals, after in _series(uncounted):
        names = (before + numeral + after for numeral in _gaps(numerals))
        gap = next((n for n in names if fnmatch.fnmatch(n, os.path.basename(pattern))), None)
        if gap is None or exists(path := os.path.join(folder, gap)):
            continue
        message = (
            f"{printable(path)} is missing: the files are numbered from {numerals[0]} to "
            f"{numerals[-1]}, but only {len(numerals)} are there. {_ADVICE}"
        )
        if len(numerals[0]) >= _MIN_PADDED_DIGITS and int(numerals[0]) <= 1:
            raise FormatError(message)
        if len(numerals) > 2:
            warn(message)


def _series(files: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str, list[str], str]]:
    """Group the names that are alike but for the last number that varies among them.

    Yields the folder, the text before that number, its sorted values and the text after it.
    """
    shapes = defaultdict(list)
    for folder, name in files:
        parts = _DIGITS.split(name)
        shapes[(folder, *parts[::2])].append(parts)
    for (folder, *_), names in shapes.items():
        varying = [at for at, column in enumerate(zip(*names, strict=True)) if len(set(column)) > 1]
        for at in varying[-1:]:
            series = defaultdict(set)
            for parts in names:
                series["".join(parts[:at]), "".join(parts[at + 1 :])].add(parts[at])
            for (before, after), numerals in series.items():
                yield folder, before, sorted(numerals, key=int), after


def _gaps(numerals: list[str]) -> Iterator[str]:
    """Yield those that a count skips. Years, sizes and offsets are no count."""
    numbers, width = sorted(set(map(int, numerals))), len(numerals[0])
    if len(numerals[-1]) > _MAX_DIGITS or not (width == 1 or numerals[0].startswith("0")):
        return
    is_dense = 2 * len(numbers) > numbers[-1] - numbers[0] + 1
    if not is_dense and not (numbers[0] <= 1 and numbers[1] == numbers[0] + 1):
        return
    for low, high in pairwise(numbers):
        yield from (f"{n:0{width}}" for n in range(low + 1, high))
