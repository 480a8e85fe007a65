"""Tells which source reads a path, and opens several paths as one source."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any

from recfeed._core import validate
from recfeed._core.errors import ConfigError, FormatError, printable, warn
from recfeed._io import Storage, join, opening, suffix_of
from recfeed._io.patterns import expanded
from recfeed._sources import annotated, layouts
from recfeed._sources.base import Source
from recfeed._sources.folders import IMAGE_SUFFIXES, Remembering, having, named, visible
from recfeed._sources.image_folder import ImageFolder, share_classes
from recfeed._sources.images import Images
from recfeed._sources.joined import Joined
from recfeed._sources.recordio import faces, meta, rec
from recfeed._sources.recordio.image_list import ImageList
from recfeed._sources.recordio.source import RecordIO
from recfeed._sources.stored import StoredSource
from recfeed._sources.tar import parser


def open(
    path_or_paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], **options: Any
) -> Source:
    """Open a `.rec`, a `.lst`, tars, a VOC, COCO or YOLO set, a folder of classes or images.

    Each may be a URL. Several paths, a glob or braces make one source.
    `options` go to the source's class.
    """
    with opening():
        storage = Storage.of(options.get("storage_options"))
        paths = _expanded(path_or_paths, storage)
        storage.look_around(paths)
        with opening(len(paths)):
            return _open_all(storage, paths, options)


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
        return Images(paths, **options)
    first, _ = kinds[paths[0]]
    if all(kind is first and kind.__name__ == "TarShards" for kind, _ in kinds.values()):
        shards: Source = first(paths, **options)
        return shards
    if len(kinds) > 1 and options.get("index") is not None:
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
    return Joined([opened[path] for path in paths])


def _expanded(given: Any, storage: Storage | None = None) -> list[str]:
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
        kinds[kind.removesuffix(" of ")] = path
    if len(kinds) > 1:
        listing = " but ".join(f"{printable(path)} has {kind!r}" for kind, path in kinds.items())
        raise FormatError(f"The parts have different labels: {listing}. Open them apart.")


def _agree_on_classes(parts: dict[str, StoredSource]) -> None:
    sources = list(parts.values())
    share_classes([part for part in sources if isinstance(part, ImageFolder)])
    annotated.share_classes([p for p in sources if isinstance(p, annotated.AnnotatedSource)])
    # The numbers in a .rec or a .lst stay as they are, so their names must agree already.
    named = {path: part.classes for path, part in parts.items() if isinstance(part.classes, list)}
    longest = max(named, key=lambda path: len(named[path]), default="")
    for path, classes in named.items():
        if classes != named[longest][: len(classes)]:
            raise FormatError(
                f"{printable(path)} and {printable(longest)} number their classes differently. "
                "Pass `classes`, the numbering for all of them, or open them apart."
            )


COMPANION_SUFFIXES = (".idx", ".seek", ".meta", ".toc")
_MAX_NAMES = 6
_MASKS = ("masks", "mask", "annotations", "labels")
_BY_SUFFIX = {
    ".rec": "RecordIO",
    ".lst": "ImageList",
    ".tar": "TarShards",
    ".json": "COCO",
    **dict.fromkeys(layouts.YAML_SUFFIXES, "YOLO"),
    **dict.fromkeys(IMAGE_SUFFIXES, "Images"),
}
_MODULES = {
    "COCO": "coco.source",
    "FacePairs": "face_pairs",
    "ImageFolder": "image_folder",
    "ImageList": "recordio.image_list",
    "Images": "images",
    "RecordIO": "recordio.source",
    "TarShards": "tar.source",
    "VOC": "voc",
    "YOLO": "yolo.source",
}


def source_class(name: str) -> Any:
    """Import a source only when it is needed, which keeps `import recfeed` quick."""
    return getattr(import_module(f"recfeed._sources.{_MODULES[name]}"), name)


def are_paths(data: Any) -> bool:
    """Whether `data` is a path or a list of paths, as opposed to a data set."""
    items = data if isinstance(data, (list, tuple)) else [data]
    return all(isinstance(item, (str, os.PathLike)) for item in items)


def recognise(storage: Storage, path: str) -> tuple[Any, str]:
    """Return the class of the source that reads `path`, and the path to give that class."""
    name, path = _folder(storage, path) if storage.is_folder(path) else (_file(storage, path), path)
    return source_class(name), path


def _file(storage: Storage, path: str) -> str:
    file, suffix = storage.file(path), suffix_of(path)
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if rec.is_start((head := file.read(0, parser.BLOCK))[:8]):
        return "RecordIO"
    if parser.is_tar(head) or path.lower().endswith(parser.PACKED_SUFFIXES):
        return "TarShards"
    if suffix == ".bin":
        return "FacePairs"
    advice = "Check the path"
    if suffix in COMPANION_SUFFIXES:
        advice = "Open the data that it goes with"
    elif suffix in (".xml", ".txt"):
        advice = "If it belongs to a VOC or YOLO set, open that set's folder"
    raise FormatError(
        f"{printable(path)} is not a .rec, a .lst, a tar, an image, a .bin of face pairs, a COCO "
        f"or YOLO description or a folder. {advice}."
    )


def _folder(storage: Storage, path: str) -> tuple[str, str]:
    if storage.exists(listing := join(path, meta.UNPACKED_LIST)):
        return "ImageList", listing
    storage = Remembering(storage)
    if faces.holds_set(path, storage):
        return "RecordIO", path
    if layouts.voc_trees(storage, path, sure=False):
        return "VOC", path
    if layouts.holds_yolo(storage, path):
        return "YOLO", path
    folders, files = visible(storage, path)
    if having((".tar",), files) and not (folders or having(IMAGE_SUFFIXES, files)):
        return "TarShards", path
    found = layouts.coco_files(storage, path)
    if len(found) > 1:
        raise FormatError(
            f"{printable(path)} has several COCO files: {', '.join(map(printable, found))}. "
            "Open one of them, or a list of them."
        )
    if found:
        return "COCO", found[0]
    if not (folders or having(IMAGE_SUFFIXES, files)):
        packed = having((".rec",), files)
        if len(packed) == 1:
            return "RecordIO", join(path, packed[0])
        if held := packed or having((".bin",), files):
            raise FormatError(_several_sets_message(path, held))
    if reason := _why_not_classes(path, folders, files):
        warn(f"{path} is opened as a folder for each class, but {reason}.")
    return "ImageFolder", path


def _why_not_classes(path: str, folders: list[str], files: list[str]) -> str | None:
    """Say why the folders may not be classes. `ImageFolder` itself takes them without warning."""
    splits = list(filter(layouts.is_split, folders))
    if len(splits) > 1 and 2 * len(splits) > len(folders):
        return f"{' and '.join(splits)} look like splits. Open one, such as {join(path, splits[0])}"
    if len(folders) == 2 and named(folders, "images") and (masks := named(folders, *_MASKS)):
        return f"{masks} looks like the masks of images. For those use rf.Images(items, masks=...)"
    if len(folders) < 2 and (lists := having((".lst",), files)):
        has_images = folders or having(IMAGE_SUFFIXES, files)
        return f"has only one. For the labels in {lists[0]}, open that" if has_images else None
    return None


def _several_sets_message(folder: str, names: list[str]) -> str:
    """Ask the user to choose: the files may be training and validation sets, not to be mixed."""
    shown = ", ".join(names[:_MAX_NAMES]) + (" and more" if len(names) > _MAX_NAMES else "")
    pattern = join(folder, "*" + suffix_of(names[0]))
    advice = "Open that" if len(names) == 1 else f"Open one of them, or all with '{pattern}'"
    return printable(f"{folder} holds no images, but {shown}. {advice}.")
