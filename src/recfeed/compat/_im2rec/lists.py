"""Makes `.lst` files from a folder, line for line as `im2rec.py --list` does."""

from __future__ import annotations

import contextlib
import os
import random
from collections.abc import Collection, Iterator
from typing import NamedTuple

from recfeed._core.errors import FormatError, printable, warn
from recfeed._io import PendingFile, Storage
from recfeed._sources.recordio import lst

_SHUFFLE_SEED = 100
_MAX_DEPTH = 64


class Found(NamedTuple):
    lines: list[bytes]
    folders: list[str]  # in the order of their labels


def find(root: str, suffixes: Collection[str], recursive: bool) -> Found:
    found, unlistable = Found([], []), []
    for folder, names in _walk(root, "", (), recursive):
        paths = [
            os.path.join(folder, name)
            for name in names
            if os.path.splitext(name)[1].lower() in suffixes
            and os.path.isfile(os.path.join(root, folder, name))
        ]
        for path in paths:
            if any(mark in path for mark in "\t\n\r"):
                unlistable.append(path)
            else:
                found.lines.append(lst.line(len(found.lines), [len(found.folders)], path))
        if paths:
            found.folders.append(folder or os.curdir)
    if unlistable:
        warn(
            f"{len(unlistable)} images have a tab or a line end in their path, which a list cannot "
            f"hold, such as {unlistable[0]}. They are left out; rename them."
        )
    if not found.lines:
        advice = (
            "Check the path and --exts" if recursive else "To look in folders, pass --recursive"
        )
        raise FormatError(printable(f"{root} holds no {', '.join(suffixes)} files. {advice}."))
    return found


def _walk(
    root: str, folder: str, above: tuple[str, ...], recursive: bool
) -> Iterator[tuple[str, list[str]]]:
    """Hidden folders too, since leaving one out would change the labels."""
    if (real := os.path.realpath(os.path.join(root, folder))) in above:
        return
    if len(above) > _MAX_DEPTH:
        raise FormatError(
            f"{printable(root)} nests folders more than {_MAX_DEPTH} deep. Flatten it."
        )
    folders, files = Storage().entries(os.path.join(root, folder))
    yield folder, files
    for inner in folders if recursive else ():
        yield from _walk(root, os.path.join(folder, inner), (*above, real), recursive)


def divide(
    lines: list[bytes], prefix: str, shuffle: bool, chunks: int, train: float, test: float
) -> dict[str, list[bytes]]:
    """The lines of each list, by its path."""
    lines = list(lines)
    if shuffle:
        random.Random(_SHUFFLE_SEED).shuffle(lines)
    size, lists = -(-len(lines) // chunks), {}
    test_end = int(size * test)
    train_end = test_end + int(size * train)
    for number in range(chunks):
        stem = f"{prefix}_{number}" if chunks > 1 else prefix
        chunk = lines[number * size : (number + 1) * size]
        if train == 1:
            lists[f"{stem}.lst"] = chunk
            continue
        lists[f"{stem}_train.lst"] = chunk[test_end:train_end]
        if train + test < 1:
            lists[f"{stem}_val.lst"] = chunk[train_end:]
        if test:
            lists[f"{stem}_test.lst"] = chunk[:test_end]
    if train == 1 and test:
        warn("--test-ratio has no effect while --train-ratio is 1, as in MXNet.")
    if lost := len(lines) - sum(map(len, lists.values())):
        warn(f"{lost} images are in no list, as in MXNet, since the ratios are rounded down.")
    return lists


def write(lists: dict[str, list[bytes]]) -> None:
    """A full disk leaves all the earlier lists as they were."""
    with contextlib.ExitStack() as stack:
        made = []
        for path, lines in lists.items():
            made.append(pending := PendingFile(path))
            stack.callback(pending.discard)
            pending.file.writelines(lines)
            pending.complete()
        for pending in made:
            pending.commit()
