"""`mx.recordio`: records of any bytes, and the header of an image record."""

from __future__ import annotations

import io
import os
import struct
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import system, validate
from recfeed._core.errors import ConfigError, FormatError, RecfeedError, SampleFault, printable
from recfeed._io import DiskFile, file_status, read_listing, unreadable
from recfeed._sources.recordio import idx, rec
from recfeed._tools.pack import codec
from recfeed.compat import _absent
from recfeed.compat.mxnet import _decoding

__all__ = [
    "IRHeader",
    "MXIndexedRecordIO",
    "MXRecordIO",
    "pack",
    "pack_img",
    "unpack",
    "unpack_img",
]
__getattr__ = _absent.attributes(__name__)


class _WrongModeError(RecfeedError, AssertionError):
    """Also what MXNet raises."""


class _ForkedWriterError(RecfeedError, RuntimeError):
    """Also what MXNet raises."""


class _TooLongError(RecfeedError, ValueError):
    pass


def _opened(path: str, flag: str) -> io.FileIO:
    # Unbuffered: a forked child must have nothing to flush, and scripts often never close.
    if flag == "r":
        file_status(path)
    try:
        return io.FileIO(path, flag)
    except OSError as error:
        if flag == "r":
            raise unreadable(path, error) from error
        raise FormatError(f"{printable(path)} cannot be written: {error.strerror}.") from error


def _write_all(file: io.FileIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


class MXRecordIO:
    """Reads (`flag="r"`) or writes (`"w"`, which empties the file) one record after another.

    A reader may be shared by threads and forked processes.
    """

    def __init__(self, uri: str | os.PathLike[str], flag: str) -> None:
        self.uri = validate.path("uri", uri)
        self.flag = validate.choice("flag", flag, ("r", "w"))
        self.writable = flag == "w"
        self.is_open = False
        self.pid: int | None = None
        self._file: io.FileIO | None = None
        self.open()

    def open(self) -> None:
        self.close()
        self._file = _opened(self.uri, self.flag)
        self._locks: dict[int, threading.RLock] = {}
        self._position = 0
        self._sought = threading.local()  # a thread that seeks reads on from its own position
        self.pid, self.is_open = os.getpid(), True

    def close(self) -> None:
        file, self._file, self.is_open, self.pid = self._file, None, False, None
        if file is not None:
            file.close()

    def reset(self) -> None:
        """Go back to the start. A writer's file is emptied."""
        self.close()
        self.open()

    def write(self, buf: bytes) -> None:
        if not isinstance(buf, bytes):
            raise TypeError(f"A record must be bytes, not {type(buf).__name__}.")
        try:
            frames = rec.frames(buf)
        except ValueError as error:
            raise _TooLongError(f"{printable(self.uri)}: {error}.") from None
        file = self._usable("write", "w")
        with self._lock():
            _write_all(file, frames)
            self._position += len(frames)

    def read(self) -> bytes | None:
        """The next record, or None at the end."""
        self._usable("read", "r")
        if (own := getattr(self._sought, "position", None)) is not None:
            return self._read_on_from(own)
        with self._lock():
            payload, self._position = self._record_at(self._position)
        return payload

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if vars(self).get("_file") is not None:
            self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self.writable and self.is_open:
            raise TypeError(
                f"The writer of {printable(self.uri)} cannot be pickled, since "
                "its copy would empty the file."
            )
        handles = dict.fromkeys(("_file", "_locks", "_sought", "_index_file"))
        return {**vars(self), **handles}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.is_open:
            self.open()

    def _lock(self) -> threading.RLock:
        # One for each process, since a fork may copy a lock that another thread holds.
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def _usable(self, method: str, flag: str) -> io.FileIO:
        name = printable(self.uri)
        if flag != self.flag:
            raise _WrongModeError(f"{method} needs flag={flag!r}, but {name} has {self.flag!r}.")
        if self._file is None:
            raise RecfeedError(f"{name} is closed. Call open() before {method}.")
        if self.writable and self.pid != os.getpid():
            raise _ForkedWriterError(
                f"{name} is being written by another process. Give each its own file."
            )
        return self._file

    def _read_on_from(self, offset: int) -> bytes | None:
        payload, end = self._record_at(offset)
        self._position = self._sought.position = end
        return payload

    def _record_at(self, start: int) -> tuple[bytes | None, int]:
        """The record, and where it ends."""
        descriptor, offset = self._usable("read", "r").fileno(), start
        pieces: list[bytes] = []
        while (header := system.read_at(descriptor, 8, offset)) or pieces:
            if len(header) < 8:
                raise self._invalid(start, "the file ends inside it. The copy may be incomplete")
            if header[:4] != rec.MAGIC:
                raise self._invalid(
                    start,
                    f"no frame starts at byte {offset}. The file is damaged, or the .idx "
                    "belongs to another packing",
                )
            piece, length = divmod(struct.unpack("<I", header[4:])[0], 1 << 29)
            stored = length + -length % 4
            data = system.read_at(descriptor, stored, offset + 8)
            if len(data) < stored:
                raise self._invalid(
                    start,
                    f"{stored} bytes are promised but {len(data)} remain. "
                    "The copy may be incomplete",
                )
            pieces.append(data[:length])
            offset += 8 + stored
            if piece in (rec.WHOLE, rec.LAST):
                return rec.MAGIC.join(pieces), offset
        return None, offset

    def _invalid(self, offset: int, reason: str) -> FormatError:
        return FormatError(
            f"Invalid RecordIO File {printable(self.uri)}, record at byte {offset}: {reason}."
        )


class MXIndexedRecordIO(MXRecordIO):
    """Also finds records by key.

    Attributes:
        keys: in the order of the index's lines.
        idx: each key's offset.
    """

    def __init__(
        self,
        idx_path: str | os.PathLike[str],
        uri: str | os.PathLike[str],
        flag: str,
        key_type: Callable[[Any], Any] = int,
    ) -> None:
        self.idx_path = validate.path("idx_path", idx_path)
        self.key_type = key_type
        self.idx: dict[Any, int] = {}
        self.keys: list[Any] = []
        self._index_file: io.FileIO | None = None
        super().__init__(uri, flag)

    def open(self) -> None:
        super().open()
        self.idx, self.keys = {}, []
        if self.writable:
            self._index_file = _opened(self.idx_path, "w")
            return
        for number, line in enumerate(read_listing(DiskFile(self.idx_path)).split(b"\n"), 1):
            if not (line := line.strip()):
                continue
            try:
                text, offset = line.split(b"\t" if b"\t" in line else None)[:2]
                key = self.key_type(os.fsdecode(text))
                self.idx[key] = validate.integer("offset", int(offset), 0, 2**62)
            except ValueError:
                raise FormatError(
                    f"{printable(self.idx_path)}, line {number}: {os.fsdecode(line[:80])!r} is not "
                    "a key, a tab and a byte offset. The index's path comes first, and keys that "
                    "are text need key_type=str."
                ) from None
            self.keys.append(key)

    def close(self) -> None:
        super().close()
        file, self._index_file = self._index_file, None
        if file is not None:
            file.close()

    def seek(self, idx: Any) -> None:
        self._usable("seek", "r")
        self._position = self._sought.position = self.idx[idx]

    def tell(self) -> int:
        self._usable("tell", "w")
        return self._position

    def read_idx(self, idx: Any) -> bytes:
        self._usable("read_idx", "r")
        payload = self._read_on_from(self.idx[idx])
        if payload is None:
            raise self._invalid(
                self.idx[idx], "the file ends before it. The copy may be incomplete"
            )
        return payload

    def write_idx(self, idx: Any, buf: bytes) -> None:
        key = self.key_type(idx)
        if any(mark in str(key) for mark in "\t\n\r"):
            raise ConfigError(f"The key {key!r} holds a tab or a line end, which an index cannot.")
        with self._lock():
            offset = self.tell()
            self.write(buf)
            self._note(key, offset)

    def _note(self, key: Any, offset: int) -> None:
        assert self._index_file is not None
        _write_all(self._index_file, idx.line(key, offset))
        self.idx[key] = offset
        self.keys.append(key)


class IRHeader(NamedTuple):
    """`label` is a number if `flag` is 0, and otherwise that many float32 values."""

    flag: int
    label: Any
    id: int
    id2: int


def pack(header: Any, s: bytes) -> bytes:
    """The header's `flag` is set from its label."""
    _, label, record_id, id2 = header
    return rec.pack(label, record_id, s, id2)


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    header, body = rec.unpack(s)
    return IRHeader(*header), body


def pack_img(header: Any, img: Any, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """`img` is BGR, BGRA or grey. For a PNG, `quality` is the compression level, 9 at most."""
    pixels = np.atleast_3d(img)
    if np.ndim(img) not in (2, 3) or pixels.shape[2] not in _decoding.MODES or not pixels.size:
        raise ConfigError(
            f"img has the shape {np.shape(img)}, but must be height x width (x 1, 3 or 4)."
        )
    if pixels.dtype != np.uint8:
        pixels = np.clip(np.rint(pixels), 0, 255).astype(np.uint8)
    pixels, quality = _decoding.swap_red_and_blue(pixels), validate.integer("quality", quality, 0)
    if validate.choice("img_fmt", str(img_fmt).lower(), (".jpg", ".jpeg", ".png")) == ".png":
        return pack(header, codec.png(codec.picture(pixels), level=min(quality, 9)))
    return pack(header, codec.jpeg(codec.picture(pixels[..., :3]), min(quality, 100)))


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, NDArray[np.uint8] | None]:
    """The image is BGR, BGRA or two-dimensional grey, and None if it cannot be decoded.

    `iscolor` is 1 for colour or 0 for grey, both turned upright, or -1 for the image as stored.
    """
    header, body = unpack(s)
    iscolor = validate.integer("iscolor", iscolor, -1, 1)
    try:
        channels = _decoding.stored_channels(body) if iscolor < 0 else 3 if iscolor else 1
        pixels = _decoding.decode(body, channels, upright=iscolor >= 0)
    except SampleFault:
        return header, None
    return header, pixels[..., 0] if channels == 1 else _decoding.swap_red_and_blue(pixels)
