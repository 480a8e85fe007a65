"""The `.lst` file: an index, one or more labels and a path on each line."""

from __future__ import annotations

import os
import re
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import FormatError, printable
from recfeed._io import File, Storage, read_listing
from recfeed._sources.issues import Issue, is_tolerant
from recfeed._sources.strings import Strings, unquoted

_INTEGER = re.compile(rb"([-+]?[0-9]{1,18})(\.0*)?")


class Listing(NamedTuple):
    keys: NDArray[np.int64]
    paths: Strings
    labels: NDArray[np.float64]  # of all lines, one after another
    label_bounds: NDArray[np.int64]
    lines: NDArray[np.uint32]
    passed_over: list[Issue]  # the bad lines, where those are tolerated


def line(key: int, labels: Sequence[float], path: str) -> bytes:
    """Format a line as `im2rec.py` writes it."""
    return os.fsencode("\t".join([str(key), *(f"{label:f}" for label in labels), path]) + "\n")


def _parse(row: bytes) -> tuple[int, list[float], bytes]:
    fields = row.split(b"\t")
    if b" " in row or b'"' in row:
        fields = list(map(unquoted, fields))
    if len(fields) < 3:
        raise ValueError(
            f"it has {len(fields)} of the 3 or more fields that tabs must separate: an index, the "
            "labels and a path"
        )
    if not (key := _INTEGER.fullmatch(fields[0])):
        raise ValueError(f"its index, {os.fsdecode(fields[0][:40])!r}, is not a whole number")
    labels = []
    for field in fields[1:-1]:
        try:
            labels.append(float(field.replace(b"_", b"?")))  # Python alone reads 1_0 as ten
        except ValueError:
            raise ValueError(f"its label, {os.fsdecode(field[:40])!r}, is not a number") from None
    return int(key[1]), labels, fields[-1]


def read(file: File | str) -> Listing:
    file = Storage().file(file) if isinstance(file, str) else file
    path, lines, bad = file.path, array("I"), []
    keys, paths, labels, bounds = array("q"), [], array("d"), array("q", [0])
    for number, row in enumerate(read_listing(file).split(b"\n"), 1):
        if not (row := row.rstrip(b" \t")):
            continue
        try:
            key, values, image = _parse(row)
        except ValueError as error:
            if is_tolerant():
                bad.append(Issue("bad", str(error), path, f"line {number}"))
                continue
            raise FormatError(
                f"{printable(path)}, line {number}: {error}. A line looks like "
                "'0<tab>3.0<tab>cat/1.jpg'; fix or remove this one."
            ) from None
        keys.append(key)
        lines.append(number)
        paths.append(image)
        labels.extend(values)
        bounds.append(len(labels))
    if not keys:
        state = f"has no valid line. {bad[0]}" if bad else "is empty: it lists no images"
        raise FormatError(f"{printable(path)} {state}. Make the list again.")
    return Listing(
        np.array(keys), Strings(paths), np.array(labels), np.array(bounds), np.array(lines), bad
    )
