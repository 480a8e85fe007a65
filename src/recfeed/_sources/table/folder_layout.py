"""Which files of a folder are its table, and of which split each is, as Hugging Face has it."""

from __future__ import annotations

import contextlib
import glob
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple
from urllib.parse import unquote

from recfeed._core.errors import ConfigError, FormatError, printable
from recfeed._io import Storage, absolute, is_url, join, read_text, suffix_of
from recfeed._io.paths import unquoted
from recfeed._io.patterns import expanded
from recfeed._io.shards import require_all_shards
from recfeed._sources import splits
from recfeed._sources.class_folders import ClassFolders
from recfeed._sources.folder_trees import StoredTree
from recfeed._sources.folders import IMAGE_SUFFIXES, having, stem, visible
from recfeed._sources.issues import quoted
from recfeed._sources.layouts import entries_of
from recfeed._sources.objects import limit_size

SHARD_SUFFIXES = (".parquet", ".pq", ".arrow", ".feather")
SHARD_STARTS = (b"PAR1", b"ARROW1")
JSONL_SUFFIXES = (".jsonl", ".ndjson")
TEXT_SUFFIXES = (".csv", ".tsv", *JSONL_SUFFIXES)
TABLE_SUFFIXES = (*SHARD_SUFFIXES, *TEXT_SUFFIXES)
METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
MAX_DESCRIPTION_BYTES = 16 << 20

# As push_to_hub names its files. Some versions add a hash.
NUMBERED_SHARD = re.compile(r"(\w+(?:\.\w+)*)-[0-9]{5}-of-[0-9]{5}[^/]*")
_NO_SPLITS = ("data", "part", "shard", "dataset")
_CACHE = re.compile(r"cache-\w+\.arrow")  # what `map` and `shuffle` leave beside a Dataset's files
_PARTITION = re.compile(r"(\w[^=/]*)=([^/]*)")  # a folder such as label=cat, as Hive names them
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_SPLIT_COLUMN = re.compile(r"(data_?)?(split|(sub)?set|partition|usage|stage|phase)", re.I)
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)---", re.S)
_NAMES_IMAGES = re.compile(("file_name|" + "|".join(map(re.escape, IMAGE_SUFFIXES))).encode())
_OUTWEIGHS_FOLDERS = re.compile(rb"\blabel\b|_file_name")
_TRIES = 2  # of the folders in one folder, to recognise a table. They may be a thousand classes.
_DEPTH = 4  # of the folders in which tables are looked for


class FolderLayout(NamedTuple):
    """
    Attributes:
        files: by the name of their split, which is "" where there are no splits.
        classes: by column, the names that a description beside the files gives.
    """

    files: dict[str, list[str]]
    classes: dict[str, list[str]]


def is_shard(storage: Storage, path: str) -> bool:
    if (suffix := suffix_of(path)) in TABLE_SUFFIXES:
        return suffix in SHARD_SUFFIXES
    return storage.file(path).read(0, 8).startswith((*SHARD_STARTS, b"\xff\xff\xff\xff"))


def only_tables(matches: list[str]) -> list[str]:
    """Of what a glob matched, the shards or else the text tables."""
    for suffixes in (SHARD_SUFFIXES, TEXT_SUFFIXES):
        if found := [path for path in matches if suffix_of(path) in suffixes]:
            return found
    return []


def split_of(path: str) -> str:
    """Return the split that a file's name says, or else the nearest of its folders, or ""."""
    *folders, name = unquoted(path).split("/")
    if (found := NUMBERED_SHARD.fullmatch(name)) and found[1] not in _NO_SPLITS:
        return found[1]
    for part in (stem(name), *reversed(folders)):
        if (found := _PARTITION.fullmatch(part)) and not _SPLIT_COLUMN.fullmatch(found[1]):
            continue  # label=train is a class
        if word := splits.word_in(part):
            is_numbered = part[-1].isdigit() and part != (folders or [""])[-1]
            return part if splits.is_split(part) and not is_numbered else word
    return ""


def partitions_of(path: str) -> dict[str, str]:
    """Return the cells that the folders right above a file stand for, as label=cat does."""
    found = takewhile(bool, map(_PARTITION.fullmatch, unquoted(path).split("/")[-2::-1]))
    pairs = [(own[1], own[2].replace(_NULL_PARTITION, "")) for own in found if own]
    return {unquote(name): unquote(value) for name, value in reversed(pairs)}


def split_in_folder(folder: str) -> str:
    return next(filter(splits.is_split, folder.split("/")), "")


def split_files(storage: Storage, path: str) -> list[str]:
    """Return all the files of the split that a file belongs to, such as the other shards."""
    folder, name = posixpath.split(path := absolute(path))
    if not re.search("[0-9]", stem(name)) or not storage.is_folder(folder):
        return [path]

    def shape(name: str) -> str:
        found = NUMBERED_SHARD.fullmatch(name)
        return found[1] + suffix_of(name) if found else re.sub("[0-9]+", "0", name)

    return [join(folder, f) for f in visible(storage, folder).files if shape(f) == shape(name)]


def holds_table(storage: Storage, folder: str) -> bool:
    """Whether a folder is better read as a table than as a folder of images."""
    tables, tree = list(_tables_under(storage, folder, _TRIES)), StoredTree(storage, folder)
    metadata = [path for path in tables if posixpath.basename(path) in METADATA_FILES]
    if shards := having(SHARD_SUFFIXES, [path for path in tables if path not in metadata]):
        is_named = any(NUMBERED_SHARD.fullmatch(posixpath.basename(path)) for path in shards)
        if is_named or read_card(storage, folder) or not tree.has_images(""):
            return True
    is_listed = tables and not metadata and read_card(storage, folder).get("configs")
    if not (described := tables if is_listed else metadata):
        return False
    head = storage.file(join(folder, described[0])).read(0, 1 << 16).replace(b"\0", b"").lower()
    if not described[0].endswith(".parquet") and not _NAMES_IMAGES.search(head):
        return False
    # Class folders keep their labels, unless the table has its own or pairs their images.
    if _OUTWEIGHS_FOLDERS.search(head.partition(b"\n")[0]):
        return True
    with contextlib.suppress(FormatError, ConfigError):
        return len(ClassFolders(tree, folder, splits.ALL, None).classes() or ()) < 2
    return True


def layout_of(storage: Storage, folder: str, config_name: str | None) -> FolderLayout:
    names = visible(storage, folder).files
    if config_name is not None and not read_card(storage, folder).get("configs"):
        raise no_configs(folder)
    if "dataset_dict.json" in names:
        parts = _described(storage, join(folder, "dataset_dict.json"), "splits")
        return FolderLayout({own: _saved(storage, join(folder, own)) for own in parts}, {})
    if "state.json" in names and having((".arrow",), names):
        return FolderLayout({"": _saved(storage, folder)}, {})
    card = read_card(storage, folder)
    try:
        config = _chosen_config(folder, card.get("configs"), config_name)
        classes = _card_classes(card, config.get("config_name"))
        classes = classes or _info_classes(storage, folder)
        folder = join(folder, config["data_dir"]) if config.get("data_dir") else folder
        patterns = _patterns(config.get("data_files"))
    except ConfigError:
        raise
    except (TypeError, KeyError, AttributeError, ValueError, RecursionError):
        raise FormatError(
            f"{printable(folder)} has a README.md or a dataset_infos.json whose configs or "
            "features are not in Hugging Face's form. Correct it, or open the files with a glob."
        ) from None
    files = {split: _matching(storage, folder, own) for split, own in patterns.items()}
    return FolderLayout(
        files if files and all(files.values()) else _found(storage, folder), classes
    )


# What a column of objects may call their classes.
CLASS_KEYS = ("category", "categories", "label", "labels", "category_id", "class", "classes")
_NESTING_KEYS = frozenset({"feature", "dtype", "sequence", "list", "large_list", "struct"})
_MAX_NESTING = 8


def declared_classes(features: Any) -> dict[str, list[str]]:
    """Return the names of each `ClassLabel`, from features in the form of their JSON."""
    columns = features.items() if isinstance(features, Mapping) else ()
    return {column: names for column, own in columns if (names := _class_names(own))}


def _class_names(feature: Any, depth: int = 0) -> list[str]:
    """Those of a `ClassLabel`, or of the first in a list or in a column of objects.

    A feature is in the form of its JSON, or in that of a README's card.
    """
    if not isinstance(feature, (Mapping, list)) or depth > _MAX_NESTING:
        return []
    if isinstance(feature, Mapping):
        is_label = feature.get("_type") == "ClassLabel"
        if names := (feature if is_label else feature.get("class_label") or {}).get("names"):
            return list(
                map(
                    str,
                    names
                    if isinstance(names, list)
                    else (names[key] for key in sorted(names, key=int)),
                )
            )
        if _NESTING_KEYS.isdisjoint(feature):  # a struct
            keys = [key for key in feature if str(key).lower() in CLASS_KEYS]
            return _class_names(feature[keys[0]], depth + 1) if keys else []
        inner = [feature[key] for key in feature if key in _NESTING_KEYS]
    else:
        named = [own for own in feature if isinstance(own, Mapping) and "name" in own]
        inner = (
            [own for own in named if str(own["name"]).lower() in CLASS_KEYS] if named else feature
        )
    return next(filter(None, (_class_names(own, depth + 1) for own in inner)), [])


def _text(storage: Storage, path: str) -> str:
    limit_size(file := storage.file(path), MAX_DESCRIPTION_BYTES, "a data set's description")
    return read_text(file)


def _described(storage: Storage, path: str, key: str) -> list[str]:
    """Return the names in one of the JSON files of `save_to_disk`."""
    try:
        items = json.loads(_text(storage, path))[key]
        return [str(item["filename"] if isinstance(item, dict) else item) for item in items]
    except (TypeError, KeyError, ValueError, RecursionError):
        raise FormatError(
            f"{printable(path)} is not as save_to_disk writes it: it has no list {key!r}. Copy or "
            "save the data set again."
        ) from None


def _saved(storage: Storage, folder: str) -> list[str]:
    names = _described(storage, join(folder, "state.json"), "_data_files")
    return [join(folder, name) for name in names]


def read_card(storage: Storage, folder: str) -> dict[str, Any]:
    """Return the YAML at the top of a README.md, if it describes a data set's files."""
    if "README.md" not in visible(storage, folder).files:
        return {}
    from recfeed._sources.plain_yaml import parse_yaml

    path = join(folder, "README.md")
    if not storage.file(path).read(0, 64).lstrip(b"\xef\xbb\xbf \r\n").startswith(b"---"):
        return {}
    found = _FRONT_MATTER.match(_text(storage, path))
    if not found or not re.search("^(configs|dataset_info):", found[1], re.M):
        return {}
    card = parse_yaml(path, "\n" + found[1])
    return card if isinstance(card, dict) else {}


def no_configs(what: str) -> ConfigError:
    return ConfigError(
        f"{printable(what)} is no folder with a README.md that lists configs. Leave `config` out."
    )


def _chosen_config(folder: str, configs: Any, wanted: str | None) -> dict[str, Any]:
    # Before it listed files, `configs` was a list of names.
    configs = [config for config in configs or () if isinstance(config, dict)]
    marked = [config for config in configs if config.get("default", "").lower() == "true"]
    name = "default" if wanted is None else wanted
    named = [config for config in configs if config.get("config_name") == name]
    chosen = (marked or named) if wanted is None else named
    if not chosen and (len(configs) > 1 or wanted is not None):
        if not (names := [str(config.get("config_name")) for config in configs[:12]]):
            raise no_configs(folder)
        raise ConfigError(
            printable(
                f"{folder} has the configs {', '.join(map(quoted, names))}, and none is "
                f"{'the default' if wanted is None else quoted(wanted)}. Choose one, as in "
                f"config={names[0]!r}."
            )
        )
    return dict(next(iter(chosen or configs), {}))


def _patterns(given: Any) -> dict[str, list[str]]:
    def listed(paths: Any) -> list[str]:
        return [paths] if isinstance(paths, str) else [path.strip() for path in paths]

    if not given:
        return {}
    if isinstance(given, dict):
        return {split: listed(paths) for split, paths in given.items()}
    if isinstance(given[0], dict):
        return {item["split"]: listed(item["path"]) for item in given}
    return {"train": listed(given)}


def _matching(storage: Storage, folder: str, patterns: list[str]) -> list[str]:
    """A split that was not downloaded keeps its pattern, which opening it then reports."""
    found: list[str] = []
    for pattern in patterns:
        matches = storage.glob(join(folder if is_url(folder) else glob.escape(folder), pattern))
        found += only_tables(matches) if matches else [join(folder, pattern)]
    return list(dict.fromkeys(found))


def require_whole(storage: Storage, paths: Sequence[str]) -> None:
    """Refuse a split that lacks some or all of its shards."""
    require_all_shards(paths, exists=storage.exists)
    for pattern in (path for path in paths if "*" in posixpath.basename(path)):
        expanded(storage, [pattern], only_tables)


def _card_classes(card: dict[str, Any], config: str | None) -> dict[str, list[str]]:
    infos = card.get("dataset_info") or []
    infos = [infos] if isinstance(infos, dict) else infos
    infos = [info for info in infos if len(infos) == 1 or info.get("config_name") == config]
    features = infos[0].get("features") or () if infos else ()
    return {feature["name"]: names for feature in features if (names := _class_names(feature))}


def _info_classes(storage: Storage, folder: str) -> dict[str, list[str]]:
    """Until 2022, push_to_hub kept the features in a file of their own."""
    if "dataset_infos.json" not in visible(storage, folder).files:
        return {}
    infos = list(json.loads(_text(storage, join(folder, "dataset_infos.json"))).values())
    return declared_classes(infos[0].get("features")) if len(infos) == 1 else {}


def _tables_under(
    storage: Storage, root: str, tries: int | None, folder: str = "", depth: int = _DEPTH
) -> Iterator[str]:
    """Yield paths from `root`. Below a folder of images or a metadata file, none is looked for.

    Args:
        tries: the most folders in each that are looked into, besides "data" and those of splits.
    """
    folders, files = entries_of(storage, join(root, folder))
    tables = [name for name in having(TABLE_SUFFIXES, files) if not _CACHE.fullmatch(name)]
    yield from (posixpath.join(folder, name) for name in tables)
    if not depth or set(METADATA_FILES) & set(tables) or (folder and having(IMAGE_SUFFIXES, files)):
        return
    likely = [name for name in folders if name == "data" or splits.is_split(name)]
    for name in sorted({*likely, *folders[:tries]}):
        yield from _tables_under(storage, root, tries, posixpath.join(folder, name), depth - 1)


def _found(storage: Storage, folder: str) -> dict[str, list[str]]:
    tables = list(_tables_under(storage, folder, None))
    metadata = [path for path in tables if posixpath.basename(path) in METADATA_FILES]
    shards = having(SHARD_SUFFIXES, [path for path in tables if path not in metadata])
    if not (paths := shards or metadata or tables):
        raise FormatError(
            f"{printable(folder)} holds no Parquet, Arrow, CSV or JSONL files. Check the path."
        )
    files: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        files[split_of(path)].append(path)
    if len(files) > 1 and "" in files:
        rest = files.pop("")
        if paths is not tables:  # beside train.csv, other CSV files are notes
            files["other"] = rest
    for own in files.values():
        _require_one_table(folder, own, paths is metadata)
    return {split: [join(folder, path) for path in own] for split, own in files.items()}


def _require_one_table(folder: str, paths: list[str], are_metadata: bool) -> None:
    """The files of one split differ only in numbers, or they are configs or unrelated tables."""

    def family(path: str) -> str:
        if are_metadata:
            return posixpath.basename(path)
        path = _PARTITION.sub(r"\1=", path)
        is_text = suffix_of(path) in TEXT_SUFFIXES
        return re.sub("[0-9]+", "0", path) if is_text else posixpath.dirname(path) + suffix_of(path)

    if other := next((path for path in paths if family(path) != family(paths[0])), None):
        raise ConfigError(
            printable(
                f"{folder} holds several tables, such as {paths[0]} and {other}. Open one of them "
                "or its folder, or name them all with a glob."
            )
        )
