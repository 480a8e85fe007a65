"""RecordIO frames and the image header inside them. The native core does the reading."""

from __future__ import annotations

import numbers
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._io import File, Storage, is_url, unreadable

MAGIC = struct.pack("<I", 0xCED7230A)
MAX_PAYLOAD_BYTES = _native.MAX_ENCODED_BYTES
NO_ID = np.uint64(2**64 - 1)  # what a scan gives for a record with no readable header
SHORT_BODY_BYTES = 64  # a shorter body is no image, not even one with a damaged start

WHOLE, FIRST, MIDDLE, LAST = range(4)  # which part of its record a frame is
_IMAGE_HEADER = struct.Struct("<IfQQ")
_SCAN_BYTES = 64 << 20  # for one native call; Ctrl-C is handled between calls
_READERS, _READS_EACH = 16, 4096  # a disk answers many small reads sooner if they come together

# The first bytes of a record. What `after` holds depends on `flag`: labels, then the body.
HEAD = np.dtype(
    [
        ("magic", "S4"),
        ("frame", "<u4"),
        ("flag", "<u4"),
        ("label", "<f4"),
        ("ids", "<u8", 2),
        ("after", "<f4", 6),
    ]
)


class ImageHeader(NamedTuple):
    """`label` is a float if `flag` is 0, and otherwise that many float32 values."""

    flag: int
    label: Any
    id: int
    id2: int


class Scan(NamedTuple):
    offsets: NDArray[np.int64]
    ids: NDArray[np.uint64]  # from the records' headers
    end: int  # of the last record


def pack(label: Any, record_id: int, body: bytes, id2: int = 0) -> bytes:
    if isinstance(label, numbers.Number):
        return _IMAGE_HEADER.pack(0, label, record_id, id2) + body
    vector = np.asarray(label, "<f4")
    return _IMAGE_HEADER.pack(vector.size, 0, record_id, id2) + vector.tobytes() + body


def unpack(payload: bytes) -> tuple[ImageHeader, bytes]:
    header = ImageHeader(*_IMAGE_HEADER.unpack_from(payload))
    if header.flag:
        vector = np.frombuffer(payload, "<f4", header.flag, _IMAGE_HEADER.size)
        header = header._replace(label=vector)
    return header, payload[_IMAGE_HEADER.size + 4 * header.flag :]


def _pieces(payload: bytes) -> Iterator[bytes]:
    """Split a payload at its aligned magic words, which must not reach the file."""
    start, at = 0, payload.find(MAGIC)
    while at >= 0:
        if at % 4 == 0:
            yield payload[start:at]
            start = at + 4
        at = payload.find(MAGIC, at + 1)
    yield payload[start:]


def frames(payload: bytes) -> bytes:
    """Frame a payload as one record, as it is stored."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise ValueError(
            f"a record holds {MAX_PAYLOAD_BYTES:,} bytes at most, not {len(payload):,}"
        )
    pieces = list(_pieces(payload))
    flags = [WHOLE] if len(pieces) == 1 else [FIRST, *[MIDDLE] * (len(pieces) - 2), LAST]
    return b"".join(
        b"".join((MAGIC, struct.pack("<I", flag << 29 | len(piece)), piece, bytes(-len(piece) % 4)))
        for flag, piece in zip(flags, pieces, strict=True)
    )


def file_at(path: str | File) -> File:
    return path if isinstance(path, File) else Storage().file(path)


def is_start(header: bytes) -> bool:
    """Whether a record starts with these 8 bytes."""
    return len(header) == 8 and header[:4] == MAGIC and header[7] >> 5 <= FIRST


def are_starts(file: File, offsets: list[int]) -> list[bool]:
    """Whether a record starts at each offset."""
    return list(map(is_start, file.read_many([(offset, 8) for offset in offsets])))


def heads(file: File, offsets: NDArray[np.int64]) -> NDArray[Any]:
    """Read a `HEAD` at each offset, unchecked. Bytes past the end of the file are zeros."""
    width = HEAD.itemsize
    if is_url(file.path):
        spans = file.read_many([(offset, width) for offset in offsets.tolist()])
        return np.frombuffer(b"".join(span.ljust(width, b"\0") for span in spans), HEAD)
    table = np.empty((len(offsets), width), np.uint8)

    def read(start: int) -> None:
        rows = slice(start, start + _READS_EACH)
        _native.read_spans(file.core, np.array(offsets[rows], np.int64), table[rows])

    try:
        if len(offsets) <= _READS_EACH:
            read(0)
        else:
            with ThreadPoolExecutor(_READERS) as pool:
                list(pool.map(read, range(0, len(offsets), _READS_EACH)))
    except OSError as error:
        raise unreadable(file.path, error) from error
    return table.reshape(-1).view(HEAD)


def body_bytes(found: NDArray[Any]) -> NDArray[np.int64]:
    """Count the bytes after the labels in each head's first frame. Negative if it has no header."""
    length = (found["frame"] & MAX_PAYLOAD_BYTES).astype(np.int64)
    starts = (found["magic"] == MAGIC) & (found["frame"] >> 29 <= FIRST)
    return np.where(starts, length - _IMAGE_HEADER.size - 4 * found["flag"].astype(np.int64), -1)


def first_labels(found: NDArray[Any]) -> NDArray[np.float32]:
    """Return each head's only or first label, or NaN if it has no whole header."""
    labels = np.where(found["flag"] == 0, found["label"], found["after"][:, 0])
    labels[body_bytes(found) < 0] = np.nan
    return labels


def scan_parts(path: str | File, start: int, stop: int) -> Iterator[Scan]:
    """Like `scan`, but yield a part of the range at a time."""
    file = file_at(path)
    while start < stop:
        try:
            part, start = _native.scan_records(file.core, start, min(start + _SCAN_BYTES, stop))
        except OSError as error:
            raise unreadable(file.path, error) from error
        if not part:  # the file has shrunk
            break
        pairs = np.frombuffer(part, np.uint64).reshape(-1, 2)
        yield Scan(pairs[:, 0].astype(np.int64), pairs[:, 1].copy(), start)


def scan(path: str | File, start: int, stop: int) -> Scan:
    """Find the records that start in a range of bytes.

    A stretch of broken framing counts as one record, so that reading it reports the damage.
    """
    nothing = np.empty(0, np.int64), np.empty(0, np.uint64), start
    offsets, ids, ends = zip(nothing, *scan_parts(path, start, stop), strict=True)
    return Scan(np.concatenate(offsets), np.concatenate(ids), ends[-1])
