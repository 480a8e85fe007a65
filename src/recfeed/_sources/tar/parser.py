"""A tar in WebDataset's naming: the members whose names agree up to the first dot are a sample."""

from __future__ import annotations

import os
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core._native import TarEnd
from recfeed._core.errors import FormatError, printable
from recfeed._core.threads import require_wanted
from recfeed._io import File, unreadable

BLOCK = 512
NOT_STORED = -1  # as the size of a link or a sparse file
MEMBER = np.dtype([("sample", "<u4"), ("ending", "<u4"), ("offset", "<i8"), ("size", "<i8")])
PACKED_SUFFIXES = (".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst", ".tar.lz4")

_SCAN_BYTES = 64 << 20  # for one native call; Ctrl-C is handled between calls
_COMPRESSORS = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
}


class Contents(NamedTuple):
    keys: bytes  # of the samples, each followed by a zero
    endings: list[str]  # in lower case, without the first dot
    members: NDArray[np.void]  # of `MEMBER`
    is_marked: bool  # whether the tar has its end-of-archive marker


def is_tar(first_block: bytes) -> bool:
    return first_block[257:262] == b"ustar"


def scan(file: File) -> Contents:
    spans, names, offset, end = bytearray(), bytearray(), 0, TarEnd.more
    while end is TarEnd.more:
        require_wanted()
        try:
            more_spans, more_names, offset, end = _native.scan_tar(
                file.core, offset, offset + _SCAN_BYTES
            )
        except OSError as error:
            raise unreadable(file.path, error) from error
        spans += more_spans
        names += more_names
    listed = bytes(names).split(b"\0")[:-1]
    if end not in (TarEnd.marked, TarEnd.unmarked) or not file.size:
        raise FormatError(f"{printable(file.path)} {_failure_text(file, end, offset, listed)}.")
    table = np.frombuffer(spans, np.int64).reshape(-1, 2)
    return _grouped(file.path, listed, table)._replace(is_marked=end is TarEnd.marked)


def _failure_text(file: File, end: TarEnd, offset: int, names: list[bytes]) -> str:
    if not file.size:
        return "is empty: it has no bytes. Copy or write it again"
    if offset == 0 and not is_tar(head := file.read(0, BLOCK)):
        for magic, program in _COMPRESSORS.items():
            if head.startswith(magic):
                return (
                    f"is compressed with {program}, so a sample cannot be reached without reading "
                    f"all before it. Unpack it to a plain .tar with `{program} -d`; images hardly "
                    "shrink anyway"
                )
        return "is not a tar. It may be an unfinished download, a Git LFS pointer or a zip"
    after = f", after {printable(os.fsdecode(names[-1]))}" if names else ""
    if end is TarEnd.cut:
        return (
            f"is cut: it ends at byte {file.size}, inside the member that starts at byte "
            f"{offset}{after}. The copy is incomplete; copy it again, or leave it out"
        )
    if end is TarEnd.too_long:
        return (
            f"has a member at byte {offset}{after}, whose name is over 4,096 bytes or whose "
            "extended headers are over 1 MB. Write it again with shorter ones"
        )
    return (
        f"is damaged: no valid tar header is at byte {offset}{after}. Copy it again, or leave it "
        "out"
    )


def _grouped(path: str, names: list[bytes], spans: NDArray[np.int64]) -> Contents:
    keys: list[bytes] = []  # of each run of neighbours
    numbers: dict[bytes, int] = {}
    rows, runs, endings = [], [], []
    for row, name in enumerate(names):
        start = name.rfind(b"/") + 1
        dot = name.find(b".", start)
        # Hidden files, such as the ._NAME that macOS adds, and WebDataset's __metadata__.
        if dot <= start or (name[:2] == b"__" and name.partition(b"/")[0].endswith(b"__")):
            continue
        if not keys or keys[-1] != name[:dot]:
            keys.append(name[:dot])
        rows.append(row)
        runs.append(len(keys) - 1)
        endings.append(numbers.setdefault(name[dot + 1 :].lower(), len(numbers)))
    members = np.empty(len(rows), MEMBER)
    members["sample"], members["ending"] = runs, endings
    members["offset"], members["size"] = spans[rows].T
    pairs = members["sample"].astype(np.int64) * len(numbers) + members["ending"]
    order = np.argsort(pairs, kind="stable")
    for again in order[1:][pairs[order[1:]] == pairs[order[:-1]]][:1]:
        raise FormatError(
            f"{printable(path)} has {printable(os.fsdecode(names[rows[again]]))} twice in one "
            "sample. Write it again with a key of its own for each sample."
        )
    if len(set(keys)) < len(keys):
        keys, samples = _rejoined(keys, runs, endings)
        members["sample"] = np.array(samples)[runs]
    joined = b"".join(key + b"\0" for key in keys)
    return Contents(joined, list(map(os.fsdecode, numbers)), members, True)


def _rejoined(
    keys: list[bytes], runs: list[int], endings: list[int]
) -> tuple[list[bytes], list[int]]:
    """Join the members of a sample that lie apart, since plain `tar` takes files in any order.

    A key that comes again with an ending that it already has is another sample. Returns the
    samples' keys, and each run's sample.
    """
    of_run: list[set[int]] = [set() for _ in keys]
    for run, ending in zip(runs, endings, strict=True):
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
    return kept, samples
