"""Packs a `.lst` into the `.rec` and `.idx` that `im2rec.py` makes of it, by OpenCV's rules."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recfeed._core import _native
from recfeed._core.errors import SampleError, SampleFault, printable, warn
from recfeed._core.plan import Plan
from recfeed._core.randomness import Rng
from recfeed._core.threads import on_threads
from recfeed._io import DiskFile, MissingFileError, Storage
from recfeed._io.byte_range import in_memory, whole_file
from recfeed._loader.builder import CHUNK_SAMPLES
from recfeed._sources import pillow
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS, Chunk, Decoding
from recfeed._sources.recordio import lst, rec
from recfeed._tools.pack import codec
from recfeed._tools.writer.record_writer import rounding_of, stored_label
from recfeed._tools.writer.sets import Record, writing_set
from recfeed.compat.mxnet import _decoding, _ops


class Line(NamedTuple):
    number: int
    key: int
    label: Any
    path: str


class Listed(NamedTuple):
    path: str
    lines: list[Line]
    errors: list[SampleError]  # of the lines that cannot be parsed


class Written(NamedTuple):
    path: str
    samples: int
    errors: list[SampleError]


def lists_under(prefix: str) -> list[str]:
    """Every list whose path starts with `prefix`, or all those in it if it is a folder."""
    folder, start = (prefix, "") if os.path.isdir(prefix) else os.path.split(prefix)
    names = [n for n in Storage().entries(folder)[1] if n.startswith(start) and n.endswith(".lst")]
    if not names:
        raise MissingFileError(f"No file matches {printable(prefix)}*.lst. Make one with --list.")
    return [os.path.join(folder, name) for name in names]


def read(path: str, pack_label: bool) -> Listed:
    """Raises for a label that float32 cannot hold, which MXNet would change without a word."""
    listed, cut, rounded = Listed(path, [], []), 0, []
    for number, found in lst.lines_in(DiskFile(path)):
        try:
            key, labels, image = _checked(found)
        except ValueError as error:
            listed.errors.append(_error(path, number, None, SampleFault("label", str(error))))
            continue
        given = labels if pack_label and len(labels) > 1 else labels[0]
        try:
            listed.lines.append(Line(number, key, stored_label(given), image))
        except ValueError as error:
            raise _error(path, number, key, SampleFault("label", str(error))) from None
        cut += len(labels) > 1 and not pack_label
        if change := rounding_of(given):
            rounded.append(f"{change} on line {number}")
    if cut:
        warn(
            f"{path} has {cut} lines with several labels, and only the first of each is kept, as "
            "in MXNet. Pass --pack-label to keep them all."
        )
    if rounded:
        warn(f"{path}: float32 rounds the labels of {len(rounded)} lines, such as {rounded[0]}.")
    return listed


def _checked(found: lst.Line | ValueError) -> tuple[int, list[float], str]:
    if isinstance(found, ValueError):
        raise found
    key, labels, image = found
    if not 0 <= key < 2**64:
        raise ValueError("its index is negative or too large for a record's header")
    if b"\0" in image:
        raise ValueError("its path holds a zero byte")
    return key, labels, os.fsdecode(image.strip())


def _error(path: str, number: int, key: int | None, fault: SampleFault) -> SampleError:
    message = printable(f"{path}, line {number}: {fault.reason.rstrip('.')}.")
    return SampleError(message, index=number - 1, path=path, key=key, stage=fault.stage)


def write(
    listed: Listed,
    root: str,
    conversion: Conversion | None,
    workers: int,
    advance: Callable[[int], None],
) -> Written:
    path, lines = os.path.splitext(listed.path)[0] + ".rec", listed.lines
    jobs = (lines[start : start + CHUNK_SAMPLES] for start in range(0, len(lines), CHUNK_SAMPLES))
    errors, cut = list(listed.errors), []
    work = functools.partial(_records, root, conversion)
    with (
        writing_set(path, overwrite=True, has_seek=False) as writer,
        contextlib.closing(on_threads(work, jobs, workers)) as parts,
    ):
        for part in parts:
            for line, made, was_cut in part:
                if isinstance(made, SampleFault):
                    errors.append(_error(listed.path, line.number, line.key, made))
                else:
                    writer.add(made)
                cut += [line.path] * was_cut
            advance(len(part))
        if errors and not writer.count:  # most likely a wrong ROOT, which must not cost a set
            errors[0].args = (f"{errors[0]} No line can be packed, so nothing was written.",)
            raise errors[0]
    if cut:
        warn(
            f"{listed.path} has {len(cut)} JPEGs that end before their last pixel, such as "
            f"{cut[0]}. The rest is filled in, as in MXNet."
        )
    return Written(path, writer.count, sorted(errors, key=lambda error: error.index or 0))


def _records(
    root: str, conversion: Conversion | None, lines: list[Line]
) -> list[tuple[Line, Record | SampleFault, bool]]:
    files = [whole_file(Storage(), _located(root, line.path)) for line in lines]
    chunk = Chunk.of(files, Decoding())
    made: list[tuple[Line, Record | SampleFault, bool]] = []
    for slot, line in enumerate(lines):
        try:
            if slot in chunk.faults:
                raise chunk.faults[slot]
            image, was_cut = chunk.encoded(slot), False
            if conversion is not None:
                image, was_cut = conversion.applied(image)
            frames = rec.frames(rec.pack(line.label, line.key, image))
            made.append((line, Record(line.key, frames, b""), was_cut))
        except (SampleFault, ValueError) as error:
            fault = error if isinstance(error, SampleFault) else SampleFault("read", str(error))
            made.append((line, SampleFault(fault.stage, f"{line.path}: {fault.reason}"), False))
    return made


def _located(root: str, path: str) -> str:
    """A list made on Windows has backslashes."""
    full = os.path.join(root, path)
    return full if "\\" not in path or os.path.exists(full) else full.replace("\\", "/")


_MAX_PNG_LEVEL = 9


@dataclass(frozen=True)
class Conversion:
    color: int
    center_crop: bool
    resize: int
    encoding: str
    quality: int

    def applied(self, encoded: bytes) -> tuple[bytes, bool]:
        """The new image, and whether the old one was a cut JPEG. Raises `SampleFault`."""
        try:
            return self._converted(encoded), False
        except SampleFault:
            if (ended := _decoding.with_end_marker(encoded)) is None:
                raise
        return self._converted(ended), True

    def _converted(self, encoded: bytes) -> bytes:
        channels = _decoding.stored_channels(encoded) if self.color < 0 else 1 + 2 * self.color
        is_png = self.encoding == ".png"
        if channels == 4 and not is_png:
            channels = 3
        decoding = Decoding(_decoding.MODES[channels], exif=self.color >= 0, drops_silently=True)
        chunk = _decoding.CvChunk.of([in_memory(encoded)], decoding)
        plan = chunk.plan(0)
        side = min(plan.height, plan.width)
        window = _ops.centred(
            plan, *((side, side) if self.center_crop else (plan.height, plan.width))
        )
        plan.crop(*window)
        if self.resize:
            _ops.resize_short(plan, self.resize, _ops.BILINEAR, Rng(0))
        if plan.height * plan.width > DEFAULT_MAX_PIXELS:
            raise SampleFault("steps", f"--resize makes it {plan.height} x {plan.width} pixels")
        if not is_png:
            return codec.jpeg(codec.rendered_for_jpeg(chunk, plan), self.quality)
        pixels = chunk.pixels(0, plan)
        level = min(self.quality, _MAX_PNG_LEVEL)
        if self.color < 0 and (deep := _deep_grey(encoded, window, plan, level)):
            return deep
        return codec.png(codec.picture(pixels), level=level)


def _deep_grey(encoded: bytes, window: _ops.Window, plan: Plan, level: int) -> bytes | None:
    """An image that is left unchanged keeps its 16 bits, which matters for depth maps."""
    from PIL.Image import fromarray

    if not (image := pillow.open_image(encoded)).mode.startswith("I"):
        return None
    top, left, height, width = window
    planes = np.array(
        pillow.values(image)[None, top : top + height, left : left + width], np.float32
    )
    out = np.empty((1, plan.height, plan.width), np.float32)
    _native.resize_floats(planes, out, _ops.BILINEAR)
    return codec.png(fromarray(np.rint(out[0]).astype(np.uint16)), level=level)
