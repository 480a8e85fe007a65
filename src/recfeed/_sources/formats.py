"""Tells which source reads a path."""

from __future__ import annotations

import os
from importlib import import_module
from typing import Any

from recfeed._core.errors import FormatError, printable, warn
from recfeed._io import Storage, join, suffix_of
from recfeed._sources import layouts
from recfeed._sources.folders import IMAGE_SUFFIXES, Remembering, having, named, visible
from recfeed._sources.recordio import faces, meta, rec
from recfeed._sources.tar import parser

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
    "FacePairs": "face_pairs.source",
    "ImageFolder": "image_folder",
    "ImageList": "recordio.image_list",
    "Images": "images",
    "RecordIO": "recordio.source",
    "TarShards": "tar.source",
    "VOC": "voc.source",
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
