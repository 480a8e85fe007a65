"""`rf.open`, which opens one path or several as one source."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Mapping
from typing import Any

from recfeed._core import validate
from recfeed._core.errors import ConfigError, FormatError, printable
from recfeed._io import Storage, opening
from recfeed._io.patterns import are_paths, expanded
from recfeed._sources import classes
from recfeed._sources.base import Source
from recfeed._sources.columns import Column
from recfeed._sources.image_folder import ImageFolder
from recfeed._sources.image_paths import open_images
from recfeed._sources.images import Images
from recfeed._sources.joined import Joined
from recfeed._sources.lazy import Numerals
from recfeed._sources.recognise import COMPANION_SUFFIXES, is_table, recognise, source_class
from recfeed._sources.recordio import faces
from recfeed._sources.recordio.image_list import ImageList
from recfeed._sources.recordio.source import RecordIO
from recfeed._sources.stored import StoredSource

__all__ = ["COMPANION_SUFFIXES", "are_of_pairs", "are_paths", "data_paths", "is_table", "open"]


def open(path_or_paths: Any, **options: Any) -> Source:
    """Open stored images as a `Source`, whatever their format. Nothing is converted or changed.

    The path decides which class reads the data:

    - `ImageFolder`: a folder for each class, or any folder that is none of those below.
    - `Images`: image files, or a glob of them.
    - `Table`: Parquet, Arrow, CSV, TSV, JSONL, a Hugging Face folder, or a table in memory.
    - `TarShards`: a `.tar`, or a folder with tars and no images.
    - `COCO`, `YOLO` and `VOC`: a `.json`, a `.yaml`, or a folder that is laid out as one of them.
    - `Paired`: a folder or a glob that is given with `masks=` or `targets=`.
    - `RecordIO`: a `.rec`, a face set's folder, or a folder with one `.rec` and no images.
    - `ImageList`: a `.lst`, or a folder that `recfeed unpack` wrote.
    - `FacePairs`: a `.bin`.

    A zip opens as the folder that it holds, and a path may lead through it. A path may also be any
    URL that fsspec can open, such as `s3://bucket/photos`.

    A list, a glob or braces open several files as one source. Braces hold a range, `{000..127}`, or
    a choice, `{train,extra}`, and every file that they name must exist. A glob's matches are
    sorted, and leave out files that only go with the data, such as an `.idx`. The parts must have
    the same kind of label, and their classes are matched by name.

    A glob or a folder that lacks one of a numbered series, such as `train-00002-of-00004.rec` or
    the `002.tar` between `001.tar` and `003.tar`, is refused. A gap in other numbers, which may be
    days or folds, gives a warning. To use only some shards, name them in a list or with braces.

    Args:
        path_or_paths: A path, a URL, a glob, a pattern with braces, a list of those, or a table
            in memory.
        options: The options of the class that reads the data, and those of `Source`. Data with
            several splits needs `split`, which is one of their names or "all".

    Raises:
        ConfigError: An option is missing, is wrong, or does not apply to this data.
        FormatError: The data cannot be read, or it is unclear what the data is.

    Example:
        >>> photos = rf.open("recfeed-demo/photos", split="train")
        >>> image, label = photos[0]
        >>> len(rf.open("recfeed-demo/photos/{train,val}"))
        80
    """
    if are_of_pairs(options):
        first, *others = validate.paths("path", path_or_paths)
        if others:
            raise ConfigError("Pairs need one folder or one glob of images. Put a glob in quotes.")
        pairs: Source = source_class("Paired")(first, **options)
        return pairs
    if is_table(path_or_paths):
        held: Source = source_class("Table")(path_or_paths, **options)
        return held
    with opening():
        storage = Storage.of(options.get("storage_options"))
        paths = data_paths(path_or_paths, storage)
        storage.look_around(paths)
        with opening(len(paths)):
            return _open_all(storage, paths, options)


def are_of_pairs(options: Mapping[str, Any]) -> bool:
    """Whether the options name the files that go with the images."""
    return any(isinstance(options.get(name), str | os.PathLike) for name in ("masks", "targets"))


def _open_all(storage: Storage, paths: list[str], options: dict[str, Any]) -> Source:
    distinct = list(dict.fromkeys(paths))
    kinds = dict(
        zip(distinct, storage.each(lambda p: recognise(storage, p), distinct), strict=True)
    )
    if any(kind is Images for kind, _ in kinds.values()):
        if other := next((path for path, (kind, _) in kinds.items() if kind is not Images), None):
            raise ConfigError(
                f"{printable(other)} is a data set, but other paths are single images. "
                "Open one kind at a time."
            )
        return open_images(storage, paths, **options)
    first, _ = kinds[paths[0]]
    if all(kind is first and kind.__name__ in ("TarShards", "Table") for kind, _ in kinds.values()):
        shards: Source = first(paths, **options)
        return shards
    if table := next((path for path, (kind, _) in kinds.items() if kind.__name__ == "Table"), None):
        raise ConfigError(
            f"{printable(table)} is a table, but other paths are not. Open one kind at a time."
        )
    if len(kinds) > 1 and options.get("index") not in (None, False):
        raise ConfigError("index names one file, but there are several paths. Leave it out.")
    if isinstance(options.get("classes"), Iterator):  # each part reads it
        options["classes"] = list(options["classes"])
    parts = storage.each(lambda path: kinds[path][0](kinds[path][1], **options), distinct)
    opened: dict[str, StoredSource] = dict(zip(distinct, parts, strict=True))
    if len(paths) == 1:
        return opened[paths[0]]
    _agree_on_targets(opened)
    if options.get("classes") is None:
        _agree_on_classes(opened)
        _separate_identities(opened)
    return Joined([opened[path] for path in paths])


def data_paths(given: Any, storage: Storage | None = None) -> list[str]:
    """Expand globs and braces. A glob's matches leave out files such as an `.idx`."""
    return expanded(storage or Storage(), validate.paths("path", given), _without_companions)


def _without_companions(matches: list[str]) -> list[str]:
    """`train*` also matches the files that go with a .rec, and the list that it was packed from."""
    split = [(path, *os.path.splitext(path)) for path in matches]
    packed = {stem for _, stem, suffix in split if suffix.lower() == ".rec"}
    return [
        path
        for path, stem, suffix in split
        if suffix.lower() not in (*COMPANION_SUFFIXES, *[".lst"] * (stem in packed))
    ]


def _agree_on_targets(parts: dict[str, StoredSource]) -> None:
    labelled = [part for part in parts.values() if isinstance(part, (RecordIO, ImageList))]
    # One part's floats may all happen to be whole.
    if any(part._labels.kind == "float" for part in labelled):
        for part in labelled:
            if part._labels.kind == "class":
                part._labels = dataclasses.replace(part._labels, kind="float")
    kinds = {}
    for path, source in parts.items():
        labels = getattr(source, "_labels", None)
        kind = "class" if labels is None else f"{labels.kind} of {labels.width or ''}"
        if stored := getattr(source, "_stored_target", None):
            kind = f"the field {stored}"
        if (layout := getattr(source, "_table", Column).layout).names:
            kind = f"boxes with {' and '.join(layout.names)}"
            kind += f" ({layout.keypoints}, flip_index {layout.flip_index})" * bool(
                layout.keypoints
            )
        kinds[kind.removesuffix(" of ")] = path
    if len(kinds) > 1:
        listing = " but ".join(f"{printable(path)} has {kind!r}" for kind, path in kinds.items())
        raise FormatError(f"The parts have different labels: {listing}. Open them apart.")


def _agree_on_classes(parts: dict[str, StoredSource]) -> None:
    """Number the classes of all parts as if they were one set."""
    for part in parts.values():
        if isinstance(part, ImageFolder):
            part._take_name_as_class()
    named = {path: part.classes for path, part in parts.items() if isinstance(part.classes, list)}
    lists = list({id(names): names for names in named.values()}.values())
    if len(lists) < 2:
        return
    joined = classes.union(lists)
    moved = next((path for path, own in named.items() if own != joined[: len(own)]), None)
    for path, part in parts.items():
        # The numbers in a part with no names, or the places in a vector, cannot be moved along.
        labels = getattr(part, "_labels", None)
        is_fixed = labels and (path not in named or labels.kind not in ("class", "boxes"))
        if moved and is_fixed:
            raise FormatError(
                f"{printable(moved)} numbers its classes differently from other parts, and those "
                f"of {printable(path)} cannot be matched by name. Pass `classes`, the numbering "
                "for all of them, or open them apart."
            )
        if path in named:
            part._number_by(joined)


def _separate_identities(parts: dict[str, StoredSource]) -> None:
    """Each face set counts its identities from 0, so the next set's go on after the last's."""
    sets: dict[str, list[RecordIO | ImageList]] = {}
    others = []
    for path, part in parts.items():
        if isinstance(part.classes, Numerals) and isinstance(part, (RecordIO, ImageList)):
            sets.setdefault(faces.set_name(str(part._path)), []).append(part)
        else:
            others.append(path)
    for path in others if sets else ():
        if parts[path].classes or faces.set_name(str(parts[path]._path)) not in sets:
            raise FormatError(
                f"{printable(path)} is not a face set, but other parts are, so one number would "
                "stand for two classes. Open them apart, or pass `classes` if their numbers agree."
            )
    if len(sets) < 2:
        return
    counts = [max(len(part.classes or ()) for part in own) for own in sets.values()]
    everyone, first = Numerals(sum(counts)), 0
    for own, count in zip(sets.values(), counts, strict=True):
        for part in own:
            if part._labels.kind != "class":
                raise ConfigError(
                    f"labels={part._labels.kind!r} would give the identities of several face sets "
                    "the same numbers. Leave it out, or open them apart."
                )
            part.classes = everyone
            part._labels = dataclasses.replace(part._labels, first_class=first)
        first += count
