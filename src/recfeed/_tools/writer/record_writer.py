"""Writes a `.rec` and its `.idx`."""

from __future__ import annotations

import copy
import os
import reprlib
import weakref
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError, RecfeedError, SampleFault, printable, warn
from recfeed._core.targets import Boxes, Mask
from recfeed._io import PendingFile
from recfeed._io.byte_range import in_memory
from recfeed._sources import rotation
from recfeed._sources.chunk import Chunk, Decoding
from recfeed._sources.recordio import box_labels, idx, rec
from recfeed._sources.recordio.source import beside
from recfeed._sources.rotation import fits_only_stored, told_by_mark
from recfeed._tools.writer.sets import COMPANIONS, refuse_existing, remove, require_disk


class RecordWriter(validate.Checked):
    """Writes a `.rec` one sample at a time, exactly as MXNet would. Use it in a `with`.

    This is for samples that arrive one by one. To convert a whole data set, use `rf.pack`.

    The `.rec` and its `.idx` appear only when the writer closes without an error. A writer that is
    dropped without being closed writes nothing, and warns.

    Args:
        path: The path of the `.rec`.
        overwrite: Replace an existing set of that name. Its files keep their permissions, and its
            old `.seek` file is removed.

    Example:
        >>> with rf.RecordWriter("copy.rec") as writer:
        ...     for index in range(3):
        ...         writer.write(*source.read(index))
        >>> rf.open("copy.rec").read(0) == source.read(0)
        True
    """

    def __init__(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        require_disk(name := validate.path("path", path))
        self._path = os.path.abspath(name)
        self._overwrite = validate.flag("overwrite", overwrite)
        refuse_existing([name], self._overwrite)
        self._files: list[PendingFile] = []
        self._open = weakref.finalize(self, _discard_unclosed, self._path, self._files, os.getpid())
        self._has_failed = False
        try:
            self._files.append(PendingFile(self._path))
            self._files.append(PendingFile(beside(self._path, ".idx"), like=self._path))
        except BaseException:
            self._discard()
            raise
        self._count = self._offset = 0
        # Keys that count up from 0 need only a counter. All others are kept in a set.
        self._counted = 0
        self._other_keys: set[str] = set()

    def write(self, encoded: bytes, target: Any, *, key: int | str | None = None) -> None:
        """Append one sample.

        Args:
            encoded: The image file's bytes, which are stored as they are.
            target: A number or a vector, which is stored as float32. A whole number that float32
                would change is refused. It may also be `Boxes`, either in pixels of the image as it
                is stored, or as a source's `read` gave them with these bytes.
            key: An integer or a string for the `.idx`, by default the record's position. It is
                the header's id too, if it fits. A repeated key is refused.
        """
        if not self._open.alive:
            raise RecfeedError(f"The writer of {printable(self._path)} is closed.")
        try:
            name = self._new_key(key)
            record_id = name if isinstance(name, int) and 0 <= name < 2**64 else self._count
            body = _body(encoded)
            label = _label(target, body, told_by_mark(encoded))
            record = rec.frames(rec.pack(label, record_id, body))
        except ValueError as error:
            raise ConfigError(f"{printable(self._path)}, record {self._count}: {error}.") from None
        try:
            self._files[0].file.write(record)
            self._files[1].file.write(idx.line(name, self._offset))
        except BaseException:
            self._has_failed = True  # half a record may be in the file
            self._discard()
            raise
        if name == self._counted:
            self._counted += 1
        else:
            self._other_keys.add(str(name))
        self._count += 1
        self._offset += len(record)

    def close(self) -> None:
        """Put the files in place. Safe to call twice."""
        if self._has_failed:
            self._has_failed = False
            raise RecfeedError(
                f"{printable(self._path)} was not written, because a write to it failed. "
                "Remove the cause and write it again."
            )
        if not self._open.alive:
            return
        try:
            for pending in self._files:
                pending.complete()
            refuse_existing([self._path], self._overwrite)  # hours may have passed
            # Remove the old companions first, so a crash never leaves a .rec with another's index.
            for suffix in COMPANIONS:
                remove(beside(self._path, suffix))
            for pending in self._files:
                pending.commit()
        finally:
            self._discard()

    def __enter__(self) -> RecordWriter:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind is None:
            self.close()
        else:
            self._discard()

    def _discard(self) -> None:
        self._open.detach()
        for pending in self._files:
            pending.discard()

    def _new_key(self, key: Any) -> int | str:
        if isinstance(key, str):
            if not key or key != key.strip() or not key.isprintable():
                raise ValueError(f"the key {key!r} must be printable, with no space at its ends")
        else:
            key = self._count if key is None else validate.integer("key", key)
        text = str(key)
        is_counted = text.isascii() and text.isdigit() and text == str(int(text))
        if text in self._other_keys or (is_counted and int(text) < self._counted):
            raise ValueError(f"the key {key!r} is taken, and MXNet could reach only one of the two")
        return key  # type: ignore[no-any-return]


def _discard_unclosed(path: str, files: list[PendingFile], owner: int) -> None:
    if os.getpid() != owner:  # a forked child must leave its parent's files alone
        for pending in files:
            pending.disown()
        return
    for pending in files:
        pending.discard()
    warn(f"{path} was not written, because its RecordWriter was never closed. Use it in a `with`.")


def _body(encoded: Any) -> bytes:
    is_flat = isinstance(encoded, np.ndarray) and encoded.shape[:1] == (encoded.size,)
    if isinstance(encoded, (bytes, bytearray, memoryview)) or (
        is_flat and encoded.dtype == np.uint8
    ):
        return bytes(encoded)
    raise ValueError(f"`encoded` must be the bytes of an image file, not {type(encoded).__name__}")


def _label(target: Any, body: bytes, is_upright: bool | None) -> float | NDArray[np.float32]:
    if not isinstance(target, Boxes):
        return stored_label(target)
    chunk = Chunk.of([in_memory(body)], Decoding())
    try:
        height, width, orientation = chunk.header(0)
    except SampleFault as fault:
        raise ValueError(f"boxes need the image's size, but {fault.reason}") from None
    if is_upright is None:
        is_upright = not fits_only_stored(target, orientation, height, width)
    return box_label(target, height, width, orientation if is_upright else 1)


_LAST_EXACT = 2**24


def stored_label(target: Any) -> float | NDArray[np.float32]:
    """Convert to a float or a float32 vector. Raises ValueError if that would change `target`."""
    if type(target) is int and abs(target) <= _LAST_EXACT:
        return float(target)
    values = _numbers(target)
    with np.errstate(over="ignore", invalid="ignore"):
        stored = values.astype(np.float32)
        # Rounding a measurement is expected; changing a class or an id is not.
        is_whole = values.dtype.kind != "f" or (values == np.floor(values)) & (abs(values) <= 2**53)
        changed = np.where(
            is_whole, stored.astype(values.dtype) != values, np.isinf(stored) != np.isinf(values)
        )
    if changed.any():
        given = str(values[changed].flat[0]).removesuffix(".0")
        raise ValueError(
            f"RecordIO stores labels as float32, which would change {given} to "
            f"{float(stored[changed].flat[0]):.0f}. Number the classes from 0"
        )
    return stored if stored.ndim else float(stored)


def require_plain(boxes: Boxes) -> None:
    """Raise `ValueError` if a record's label would lose some of their fields."""
    for name in ("masks", "keypoints", "corners", "extra"):
        if getattr(boxes, name) is not None:
            raise ValueError(
                f"its objects have {name}, and a .rec keeps only boxes. Load such a set from its "
                "own files, which `recfeed index` makes as fast, or pack it with task='detect'"
            )


def box_label(boxes: Boxes, height: int, width: int, turn: int) -> NDArray[np.float32]:
    """Encode `boxes`, which fit the picture once the EXIF orientation `turn` is undone.

    `height` and `width` are those of the picture as it is stored.
    """
    require_plain(boxes)
    if turn != 1:
        boxes = copy.copy(boxes)
        boxes.xyxy = rotation.to_stored(np.asarray(boxes.xyxy, np.float64), turn, height, width)
    return box_labels.packed_label(boxes, height, width, turn)


def rounding_of(target: Any) -> str | None:
    """Describe how float32 rounds a target that `stored_label` takes, if six decimals show it."""
    if type(target) is int or (values := np.atleast_1d(target)).dtype != np.float64:
        return None
    stored = values.astype(np.float32)
    with np.errstate(invalid="ignore"):
        differs = (abs(stored - values) > 1e-6) | ((stored == 0) & (values != 0))
    for value, kept in zip(values[differs].tolist(), stored[differs], strict=True):
        if float(str(kept)) != value:  # 1234.56 is printed as 1234.56 again
            return f"{value!r} to {kept!s}"
    return None


def fits_label(target: Any) -> bool:
    """Whether `target` is a number or a vector of them."""
    try:
        _numbers(target)
    except ValueError:
        return False
    return True


def _numbers(target: Any) -> NDArray[Any]:
    parts = target.values() if isinstance(target, dict) else target
    if any(
        isinstance(part, Mask)
        for part in (parts if isinstance(target, (dict, tuple, list)) else [target])
    ):
        raise ValueError("its target has a mask, which a .rec has no place for")
    try:
        values = np.asarray(target)
    except (TypeError, ValueError, RuntimeError):
        values = np.empty(0)
    if values.dtype.kind not in "biuf" or values.ndim > 1 or values.size == 0:
        raise ValueError(
            f"the target {reprlib.repr(target)} is not a number, a vector of numbers or Boxes"
        )
    return values
