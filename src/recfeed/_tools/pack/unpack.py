"""Writes a source's images as files, with a list from which `pack` makes the same records."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from recfeed._core import validate
from recfeed._core.errors import ConfigError, SampleError, SampleFault, printable
from recfeed._core.threads import on_threads
from recfeed._loader.builder import CHUNK_SAMPLES
from recfeed._sources import pillow
from recfeed._sources.base import Source
from recfeed._sources.recordio import fields, meta
from recfeed._tools.pack.fields import chosen_fields
from recfeed._tools.pack.pairs import with_target_file
from recfeed._tools.pack.recoder import Recoder, alters_pictures
from recfeed._tools.pack.samples import (
    SampleLog,
    all_bad_error,
    class_count_of,
    keys_of,
    label_of,
    meta_of,
    read_samples,
    warn_about,
)
from recfeed._tools.writer.sets import staged_into, sync

_READERS = 4  # as a rule nothing is decoded, so more would only hold memory
_STAGE = ".unpacking"
_META = meta.UNPACKED_LIST + ".meta"
_FIELDS = meta.UNPACKED_LIST + fields.LIST_SUFFIX
_SUFFIXES = {"JPEG": ".jpg", "MPO": ".jpg", "JPEG2000": ".jp2"}
_MAX_NAME = 48  # characters, of up to 4 bytes each


class Unpacked(NamedTuple):
    listing: str
    samples: int
    errors: list[SampleError]


class _ImageFile(NamedTuple):
    position: int
    encoded: bytes
    suffix: str
    labels: str  # as written in the list
    number: int | None  # its class, if the target is one
    fields: bytes
    target_file: bytes  # of a mask or a second image


def unpack(source: Source, folder: str, on_error: str, advance: Callable[[int], None]) -> Unpacked:
    """Write the files into `folder`. It must be new or empty, so that no link leads out of it."""
    folder = validate.path("FOLDER", folder)
    log, count, folders = SampleLog(), 0, _ClassFolders(source.classes)
    rows = range(len(source))
    jobs = (rows[start : start + CHUNK_SAMPLES] for start in rows[::CHUNK_SAMPLES])
    packed = chosen_fields(source)
    work = functools.partial(_files, source, packed)
    with (
        staged_into(folder, _STAGE, _require_empty, last=meta.UNPACKED_LIST) as stage,
        open(os.path.join(stage, meta.UNPACKED_LIST), "xb") as listing,
        open(os.path.join(stage, _FIELDS) if packed else os.devnull, "wb") as stored_fields,
        contextlib.closing(on_threads(work, jobs, _READERS)) as parts,
    ):
        keys = keys_of(source)
        for files, later in parts:
            log.merge(later, on_error)
            for file in files:
                key = keys[file.position]
                path = f"{folders.folder_for(stage, file.number)}/{key}{file.suffix}"
                with open(os.path.join(stage, path), "xb") as image:
                    image.write(file.encoded)
                listing.write(os.fsencode(f"{key}\t{file.labels}\t{path}\n"))
                own = file.fields
                if packed and packed.is_paired:
                    own = _write_target(stage, key, file, packed, source._decoding.max_pixels)
                stored_fields.write(b"%d\t%s\n" % (key, own))
            count += len(files)
            advance(len(files) + len(later.errors))
        if not count:
            raise all_bad_error(folder, log)
        sync(listing)
        with open(os.path.join(stage, _META), "xb") as about:
            about.write(meta.text(meta_of(source, log, packed)))
    warn_about(source, log, folder)
    return Unpacked(os.path.join(folder, meta.UNPACKED_LIST), count, log.errors)


def _write_target(
    stage: str, key: int, file: _ImageFile, packed: meta.PackedFields, max_pixels: int
) -> bytes:
    """Write a mask or a second image, and return the sample's fields, with its path among them."""
    folder = "targets" if packed.mask_fill is None else "masks"
    path = f"{folder}/{key}{_suffix(file.target_file, max_pixels)}"
    os.makedirs(os.path.join(stage, folder), exist_ok=True)
    with open(os.path.join(stage, path), "xb") as target:
        target.write(file.target_file)
    return fields.encoded(json.loads(file.fields) | {packed.target: path})


def _require_empty(folder: str) -> None:
    if found := sorted({*os.listdir(folder)} - {_STAGE}):
        raise ConfigError(
            f"{printable(folder)} is not empty: it holds {printable(found[0])}, and is left as it "
            "is. Name a new folder."
        )


class _ClassFolders:
    """A folder for each class, named after it as far as a file name safely can be."""

    def __init__(self, classes: Sequence[str] | None) -> None:
        self._classes = classes
        self._names: dict[int | None, str] = {}
        self._taken = {meta.UNPACKED_LIST, _META, _FIELDS, "__macosx"}

    def folder_for(self, stage: str, number: int | None) -> str:
        if number not in self._names:
            name = self._safe_name(number)
            while name.casefold() in self._taken:  # some file systems ignore case
                name += f"_{number}"
            os.mkdir(os.path.join(stage, name))
            self._taken.add(name.casefold())
            self._names[number] = name
        return self._names[number]

    def _safe_name(self, number: int | None) -> str:
        if number is None or self._classes is None:
            return "images" if number is None else str(number)
        plain = re.sub(r"[^\w .,+()'-]", "_", self._classes[number][:_MAX_NAME])
        return plain.strip(". ") or str(number)


def _files(
    source: Source, packed: meta.PackedFields | None, rows: range
) -> tuple[list[_ImageFile], SampleLog]:
    samples, log = read_samples(source, list(rows), 0, packed)
    class_count = class_count_of(source, packed)
    files = []
    for row, sample in zip(rows, samples, strict=True):
        try:
            if isinstance(sample, SampleFault):
                raise sample
            if alters_pictures(source._decoding):
                sample = Recoder().apply(sample, source._decoding)
            sample = with_target_file(sample, packed, Recoder(), source._decoding)
            labels = "\t".join(map(_label_text, np.atleast_1d(label_of(sample, class_count, log))))
            number = (
                sample.target if isinstance(sample.target, int) and sample.target != -1 else None
            )
            suffix = _suffix(sample.encoded, source._decoding.max_pixels)
            files.append(
                _ImageFile(
                    row, sample.encoded, suffix, labels, number, sample.fields, sample.target_file
                )
            )
        except SampleFault as fault:
            log.errors.append(source._error(row, fault))
    return files, log


def _label_text(value: Any) -> str:
    """Return the shortest text that gives this float32 back. Six decimals might not."""
    number = np.float32(value)
    return f"{number:.0f}" if float(number).is_integer() else str(number)


def _suffix(encoded: bytes, max_pixels: int) -> str:
    if encoded.startswith(b"\xff\xd8\xff"):
        return ".jpg"
    try:
        kind = str(pillow.open_image(encoded, max_pixels).format)
    except SampleFault:
        return ".bin"
    return _SUFFIXES.get(kind, f".{kind.lower()}")
