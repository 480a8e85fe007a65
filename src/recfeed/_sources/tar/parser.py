"""Walks through a tar's headers, and says in words why a tar cannot be read."""

from __future__ import annotations

import os

import numpy as np

from recfeed._core import _native
from recfeed._core._native import TarEnd
from recfeed._core.errors import FormatError, printable
from recfeed._core.threads import require_wanted
from recfeed._io import File, unreadable
from recfeed._sources.tar.keys import Contents, grouped

BLOCK = 512
NOT_STORED = -1  # as the size of a link or a sparse file
PACKED_SUFFIXES = (".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst", ".tar.lz4")

_SCAN_BYTES = 64 << 20  # for one native call; Ctrl-C is handled between calls
_COMPRESSORS = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
}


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
    return grouped(file.path, listed, table)._replace(is_marked=end is TarEnd.marked)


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
