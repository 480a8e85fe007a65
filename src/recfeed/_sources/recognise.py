"""Tells which source reads a path."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from recfeed._core.errors import FormatError, printable
from recfeed._io import Storage, join, suffix_of
from recfeed._io.shards import require_all_shards
from recfeed._sources import layouts
from recfeed._sources.folder_trees import StoredTree
from recfeed._sources.folders import IMAGE_SUFFIXES, Remembering, having, visible
from recfeed._sources.recordio import faces, meta, rec
from recfeed._sources.splits import is_split
from recfeed._sources.table import folder_layout
from recfeed._sources.tar import parser

COMPANION_SUFFIXES = (".idx", ".seek", ".meta", ".toc", ".rows", ".fields")
_MAX_NAMES = 6
# By which a `datasets.Dataset`, a pandas table and an Arrow table are known without importing them.
_OF_TABLES = (("features", "cache_files"), ("columns", "iloc"), ("columns", "__arrow_c_stream__"))
_BY_SUFFIX = {
    ".rec": "RecordIO",
    ".lst": "ImageList",
    ".tar": "TarShards",
    ".json": "COCO",
    layouts.DARKNET_SUFFIX: "YOLO",
    **dict.fromkeys(layouts.YAML_SUFFIXES, "YOLO"),
    **dict.fromkeys(IMAGE_SUFFIXES, "Images"),
    **dict.fromkeys(folder_layout.TABLE_SUFFIXES, "Table"),
}
_MODULES = {
    "COCO": "coco.source",
    "FacePairs": "face_pairs",
    "ImageFolder": "image_folder",
    "ImageList": "recordio.image_list",
    "Images": "images",
    "Paired": "paired",
    "RecordIO": "recordio.source",
    "Table": "table.source",
    "TarShards": "tar.source",
    "VOC": "voc.source",
    "YOLO": "yolo.source",
}


def source_class(name: str) -> Any:
    """Import a source only when it is needed, which keeps `import recfeed` quick."""
    return getattr(import_module(f"recfeed._sources.{_MODULES[name]}"), name)


def is_table(data: Any) -> bool:
    """Whether it is a table in memory."""
    if isinstance(data, Mapping):
        return all(isinstance(name, str) for name in data)
    return any(all(hasattr(type(data), name) for name in names) for names in _OF_TABLES)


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
    if head.startswith(folder_layout.SHARD_STARTS):
        return "Table"
    if suffix == ".bin":
        return "FacePairs"
    advice = "Check the path"
    if suffix in COMPANION_SUFFIXES:
        advice = "Open the data that it goes with"
    elif head.startswith(b"PK\3\4"):
        advice = "If it is a zip of images, give it a name that ends in .zip"
    elif suffix in (".xml", ".txt"):
        advice = "If it belongs to a VOC or YOLO set, open that set's folder"
    raise FormatError(
        f"{printable(path)} is not a .rec, a .lst, a tar, a table, an image, a .bin of face "
        f"pairs, a COCO or YOLO description or a folder. {advice}."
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
    if layouts.coco_files(storage, path):
        return "COCO", path
    folders, files = visible(storage, path)
    stored = having((".tar", ".rec", ".bin"), files)
    for split in filter(is_split, folders) if not stored else ():
        stored += having((".tar",), visible(storage, join(path, split)).files)
    if not stored and folder_layout.holds_table(storage, path):
        return "Table", path
    if not stored or StoredTree(storage, path).has_images(""):
        return "ImageFolder", path
    if having((".tar",), stored):
        return "TarShards", path
    if len(packed := having((".rec",), stored)) != 1:
        raise FormatError(_several_sets_message(path, packed or stored))
    require_all_shards([only := join(path, packed[0])])
    return "RecordIO", only


def _several_sets_message(folder: str, names: list[str]) -> str:
    """Ask the user to choose: the files may be training and validation sets, not to be mixed."""
    shown = ", ".join(names[:_MAX_NAMES]) + (" and more" if len(names) > _MAX_NAMES else "")
    pattern = join(folder, "*" + suffix_of(names[0]))
    advice = "Open that" if len(names) == 1 else f"Open one of them, or all with '{pattern}'"
    return printable(f"{folder} holds no images, but {shown}. {advice}.")
