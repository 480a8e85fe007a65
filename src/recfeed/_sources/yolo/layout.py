"""Finds the images, label files and class names of a YOLO set."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator

from recfeed._core.errors import FormatError, printable
from recfeed._io import MissingFileError, Storage, absolute, is_url, join
from recfeed._sources import layouts
from recfeed._sources.classes import class_name
from recfeed._sources.folders import (
    IMAGE_SUFFIXES,
    UNREADABLE_SUFFIXES,
    files_under,
    having,
    named,
    stem,
    visible,
)
from recfeed._sources.issues import Issue, quoted, summarise
from recfeed._sources.recordio.catalogue import spread
from recfeed._sources.strings import lines_of

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_ROBOFLOW = re.compile(r"\.\./(train|valid|test)/images/?")
_IMAGE_FOLDER = re.compile(r"(.*/)(images|JPEGImages)(/.*)?", re.I | re.S)
_NOT_LABELS = (*layouts.CLASS_FILES, "readme", "license")
_PROBES = 8


class YoloFiles:
    """The files of one YOLO set. The paths that it returns are absolute."""

    def __init__(self, storage: Storage, path: str) -> None:
        self._storage, self._path = storage, path
        self._names: list[str] | str | int | None = None
        self._declared_root = ""
        self._whole_folders: set[str] = set()  # from which every image is taken
        self._texts: dict[str, dict[str, str]] = {}  # by folder, and then by stem
        self._moved: list[tuple[str, str]] = []
        self.strays: list[Issue] = []
        self.splits: dict[str, list[str]] = {}
        self.keypoint_numbers = 0
        description = self._description()
        self.root = path if description is None else os.path.dirname(description)
        self.seek_stem = description or absolute(path) + ".yolo"
        self._absolute_root = absolute(self.root)
        self._prefix = posixpath.join(self._absolute_root, "")
        self._data_yaml = description or self._description_above()
        if self._data_yaml:
            from recfeed._sources.yolo import data_yaml

            found = data_yaml.read(storage.file(self._data_yaml))
            self._names, self.keypoint_numbers = found.names, found.keypoint_numbers
            if description:
                self._declared_root, self.splits = found.root, found.splits
        self.splits = self.splits or layouts.yolo_splits(storage, self._absolute_root)

    def _description(self) -> str | None:
        if not self._storage.is_folder(self._path):
            return self._path
        found = layouts.yolo_descriptions(self._storage, self._path)
        if len(found) > 1:
            raise FormatError(
                f"{printable(self._path)} has several descriptions: "
                f"{', '.join(map(printable, found))}. Open one of them."
            )
        return found[0] if found else None

    def _description_above(self) -> str | None:
        """Return the whole set's `data.yaml`, if this folder is one of its splits."""
        folder, name = os.path.split(self._absolute_root)
        while layouts.is_split(name) or name.lower() == "images":
            if len(found := layouts.yolo_descriptions(self._storage, folder)) == 1:
                return found[0]
            folder, name = os.path.split(folder)
        return None

    def relative(self, path: str) -> bytes:
        return os.fsencode(path.removeprefix(self._prefix))

    def images(self, split: str | None) -> list[str]:
        """List the images of `split`, or of all splits. Splits often overlap, so none repeats."""
        wanted = self.splits if split is None else {split: self.splits[split]}
        found, missing = [], []
        for name, entries in (wanted or {"": ["."]}).items():
            for entry in entries:
                if (place := self._find(entry)) is None:
                    missing.append(f"its split {name!r} is at {quoted(entry)}, which is not there")
                else:
                    found += self._images_in(place)
        # Roboflow names a test split whether or not there is one.
        if missing and (split is not None or not found):
            raise MissingFileError(
                f"{printable(self._path)}: {printable(missing[0])}. Fix that path, or 'path'."
            )
        if not found:
            raise FormatError(
                f"{printable(self._path)} is empty: it has no images. Check the path."
            )
        self.strays += [Issue("stray", text, self._path) for text in missing]
        if self._moved:
            summarise(
                f"{self._path} has {len(self._moved)} paths that are not there, such as "
                f"{self._moved[0][0]}. Those beside it are used, such as {self._moved[0][1]}."
            )
        return list(dict.fromkeys(found))

    def _find(self, entry: str) -> str | None:
        entry, root = (
            os.path.expanduser(p.replace("\\", "/")) for p in (entry, self._declared_root)
        )
        # Ultralytics takes a relative `path` from its own folder of data sets, or from the
        # working directory, and people take it from the file.
        roots = [join(self._absolute_root, root), join(os.path.dirname(self._absolute_root), root)][
            : 1 + bool(root)
        ]
        if root and not is_url(self._absolute_root):
            roots += [os.path.abspath(root), os.path.abspath(posixpath.join("datasets", root))]
        # Roboflow's paths start with a ../ too many.
        forms = [entry, entry.removeprefix("../")][:: -1 if _ROBOFLOW.fullmatch(entry) else 1]
        for path in (absolute(join(folder, form)) for folder in roots for form in forms):
            if self._storage.exists(path):
                return path
        whole = join(root, entry) if not _ABSOLUTE.match(entry) else entry
        for tail in _tails(whole):
            # Of a/train/images, "images" alone could be any split's.
            if tail == "images" != entry.strip("./") and len(self.splits) > 1:
                continue
            if self._storage.exists(path := absolute(join(self._absolute_root, tail))):
                if _ABSOLUTE.match(whole):
                    self._moved.append((whole, path))
                return path
        return None

    def _images_in(self, place: str) -> list[str]:
        if not self._storage.is_folder(place):
            return [place] if having(IMAGE_SUFFIXES, [place]) else self._listed_in(place)
        files = [posixpath.join(place, name) for name in files_under(self._storage, place)]
        text = "its format cannot be decoded. Convert it to JPEG or PNG"
        self.strays += [Issue("stray", text, path) for path in having(UNREADABLE_SUFFIXES, files)]
        images = having(IMAGE_SUFFIXES, files)
        self._whole_folders.update(map(os.path.dirname, images))
        return images

    def _listed_in(self, listing: str) -> list[str]:
        """Read a list of images. Its paths start from wherever its author ran the training."""
        file = self._storage.file(listing)
        if not (rows := [row.replace("\\", "/").replace("\0", "?") for row in lines_of(file)]):
            return []
        probes = [rows[row] for row in spread(len(rows), _PROBES)]
        folders = [
            os.path.dirname(listing),
            self._absolute_root,
            join(self._absolute_root, self._declared_root),
        ]
        for dropped in range(max(row.count("/") for row in probes) + 1):
            for folder in folders + [os.curdir] * (not dropped and not is_url(listing)):
                paths = [join(folder, row.split("/", dropped)[-1]) for row in probes]
                if any(self._storage.each(self._storage.exists, paths)):
                    if dropped and _ABSOLUTE.match(probes[0]):
                        self._moved.append((probes[0], paths[0]))
                    return [absolute(join(folder, row.split("/", dropped)[-1])) for row in rows]
        raise MissingFileError(
            f"{printable(listing)}: the images that it lists are not there, such as "
            f"{printable(rows[0])}. Make the paths start from the list's folder."
        )

    def labels_of(self, images: list[str]) -> list[str]:
        """Return each image's label file, or "" if it has none."""
        folders = {
            folder: self._label_folder(folder) for folder in set(map(os.path.dirname, images))
        }
        labels = [
            self._texts_in(folders[folder]).get(stem(name), "")
            for folder, name in map(os.path.split, images)
        ]
        used = set(labels)
        for folder in sorted({folders[folder] for folder in self._whole_folders}):
            self.strays += [
                Issue("stray", "the label file has no image", path)
                for name, path in self._texts_in(folder).items()
                if path not in used and not _is_note(name)
            ]
        return labels

    def usual_label_of(self, image: str) -> str:
        folder, name = os.path.split(image)
        return posixpath.join(next(_label_folders(folder)), stem(name) + ".txt")

    def _label_folder(self, folder: str) -> str:
        return next((f for f in _label_folders(folder) if self._texts_in(f)), folder)

    def _texts_in(self, folder: str) -> dict[str, str]:
        if folder not in self._texts:
            files = visible(self._storage, folder).files if self._storage.is_folder(folder) else []
            self._texts[folder] = {
                stem(f): posixpath.join(folder, f) for f in having((".txt",), files)
            }
        return self._texts[folder]

    def class_names(self) -> list[str] | int | None:
        """Return the class names, or their number if that is all that the set gives."""
        names = self._written_names()
        if names is None and isinstance(self._names, int):
            return self._names
        return list(map(class_name, names)) if names else None

    def _written_names(self) -> list[str] | None:
        if isinstance(self._names, list):
            return self._names
        if isinstance(self._names, str):
            if "\0" in self._names or (path := self._find(self._names)) is None:
                raise FormatError(
                    f"{printable(self._data_yaml)}: its 'names' is {quoted(self._names)}, which is "
                    "neither a list nor a file. Write it as [cat, dog]."
                )
            return lines_of(self._storage.file(path)) or None
        used = sorted(folder for folder, texts in self._texts.items() if texts)
        for folder in dict.fromkeys(
            [self._absolute_root, *map(os.path.dirname, used[:1]), *used[:1]]
        ):
            if name := named(visible(self._storage, folder).files, *layouts.CLASS_FILES):
                return lines_of(self._storage.file(join(folder, name))) or None
        return None


def _is_note(name: str) -> bool:
    return layouts.is_split(name) or name.lower().partition(".")[0] in map(stem, _NOT_LABELS)


def _label_folders(folder: str) -> Iterator[str]:
    """Yield the folders where the labels of a folder of images may be, itself last."""
    if found := _IMAGE_FOLDER.fullmatch(folder):
        for name in ("labels", "Labels"):
            yield f"{found[1]}{name}{found[3] or ''}"
    yield folder


def _tails(path: str) -> Iterator[str]:
    """Yield the path, the path without its first folder, without its first two, and so on."""
    parts = [part for part in path.split("/") if part not in ("", ".", "..")]
    for start in range(len(parts)):
        yield "/".join(parts[start:])
