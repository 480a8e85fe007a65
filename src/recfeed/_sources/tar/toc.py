"""The `.toc` file: a tar's table of contents, which saves walking through it on opening.

One lies beside a tar that has been indexed. Others are kept in the user's cache folder.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import struct
import zlib
from typing import NamedTuple

import numpy as np

from recfeed._core.errors import FormatError
from recfeed._io import (
    File,
    Storage,
    absolute,
    cache_folder,
    is_url,
    renamed,
    share_of,
    writing,
)
from recfeed._io.paths import unsigned
from recfeed._io.settings import make_cache_folder
from recfeed._sources.recordio.catalogue import spread
from recfeed._sources.tar import parser
from recfeed._sources.tar.keys import MEMBER, Contents, key_parts

MAGIC = b"RFTOC\0\r\n"
VERSION = 1
CACHED_BYTES = 4 << 20  # a smaller tar on a disk is quick to scan, and is not cached

_CHECKED_HEADERS = 8
_START = struct.Struct("<8sII")  # magic, version, CRC-32 of all that follows
# The tar's size and its version hashed; whether its end is marked; the number of members and the
# bytes of the keys; and the CRC-32 of the headers of members spread through the tar.
_HEADER = struct.Struct(f"<Q16sQQQ{_CHECKED_HEADERS}I")


class _TocFile(NamedTuple):
    contents: Contents
    size: int
    stamp: bytes
    checksums: list[int]


def beside(path: str) -> str:
    return renamed(path, "", ".toc")


def load(storage: Storage, file: File) -> tuple[Contents, str | None]:
    """Return the tar's contents, and what is wrong with the `.toc` beside it, if anything."""
    path, problem = beside(file.path), None
    if storage.exists(path):
        try:
            listing = storage.file(path)
            # Each member takes a block of the tar and a name of a few more at most.
            stored = _decoded(listing.read()) if listing.size <= file.size + 4096 else None
            if stored is not None and _describes(stored, file):
                # Release 0.1.0 ended every key at its first dot, which lost images.
                return _scanned(file) if key_parts(stored.contents) else stored.contents, None
            problem = (
                f"{path} is {'damaged, or of a newer recfeed' if stored is None else 'stale'}."
            )
        except FormatError as error:
            problem = str(error)
    return _scanned(file), problem


def write(storage: Storage, file: File) -> None:
    data = _encoded(_scanned(file), file)
    with storage.writing(beside(file.path)) as out:
        out.write(data)


def _scanned(file: File) -> Contents:
    """Scan the tar, unless the cache has this very file. Racing processes write the same bytes."""
    if file.size < CACHED_BYTES and not is_url(file.path):
        return parser.scan(file)
    name = _hashed(unsigned(absolute(file.path))).hex()
    path = cache_folder("tars", f"{name}.toc")
    with contextlib.suppress(OSError), open(path, "rb") as cached:
        stored = _decoded(cached.read())
        is_current = stored and stored.stamp == _hashed(file.version) and _describes(stored, file)
        if stored and is_current and not key_parts(stored.contents):
            return stored.contents
    contents = parser.scan(file)
    data = _encoded(contents, file)
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        make_cache_folder("tars")
        with writing(path) as out:
            out.write(data)
    return contents


def _hashed(text: str) -> bytes:
    return hashlib.sha256(ascii(text).encode()).digest()[:16]


def _header_spans(contents: Contents) -> list[tuple[int, int]]:
    offsets = contents.members["offset"][spread(len(contents.members), _CHECKED_HEADERS)]
    return [(offset - parser.BLOCK, parser.BLOCK) for offset in offsets.tolist()]


def _describes(stored: _TocFile, file: File) -> bool:
    """Whether `stored` describes this tar. A copy has another time or ETag, so compare headers."""
    if stored.size != file.size:
        return False
    # Trust the stamp only at a URL. A disk is cheap to read, and its clock may miss a quick change.
    if file.identity is None and file.is_stamped and stored.stamp == _hashed(file.version):
        return True
    pairs = list(zip(_header_spans(stored.contents), stored.checksums, strict=False))
    pairs = pairs[-share_of(_CHECKED_HEADERS, 2) :] if file.identity is None else pairs
    headers = file.read_many([span for span, _ in pairs])
    return list(map(zlib.crc32, headers)) == [checksum for _, checksum in pairs]


def _encoded(contents: Contents, file: File) -> bytes:
    checksums = [*map(zlib.crc32, file.read_many(_header_spans(contents))), *[0] * _CHECKED_HEADERS]
    counts = (contents.is_marked, len(contents.members), len(contents.keys))
    header = _HEADER.pack(file.size, _hashed(file.version), *counts, *checksums[:_CHECKED_HEADERS])
    endings = b"".join(os.fsencode(ending) + b"\0" for ending in contents.endings)
    body = b"".join([header, contents.members.tobytes(), contents.keys, endings])
    return _START.pack(MAGIC, VERSION, zlib.crc32(body)) + body


def _decoded(data: bytes) -> _TocFile | None:
    start = _START.size + _HEADER.size
    checksum = zlib.crc32(memoryview(data)[_START.size :])
    if len(data) < start or _START.unpack_from(data) != (MAGIC, VERSION, checksum):
        return None
    size, stamp, is_marked, count, key_bytes, *checksums = _HEADER.unpack_from(data, _START.size)
    keys_at = start + count * MEMBER.itemsize
    if keys_at + key_bytes > len(data):
        return None
    members = np.frombuffer(data, MEMBER, count, start)
    keys = data[keys_at : keys_at + key_bytes]
    endings = list(map(os.fsdecode, data[keys_at + key_bytes :].split(b"\0")[:-1]))
    is_valid = (members["sample"] < keys.count(0)) & (members["ending"] < len(endings))
    is_valid &= (members["offset"] >= parser.BLOCK) & (members["size"] >= parser.NOT_STORED)
    if not is_valid.all():
        return None
    return _TocFile(Contents(keys, endings, members, bool(is_marked)), size, stamp, checksums)
