"""Finds the images and the label files of a YOLO set."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
from collections.abc import Iterator

from recfeed._core.errors import FormatError, printable
from recfeed._io import MissingFileError, Storage, absolute, is_url, join
from recfeed._sources import layouts
from recfeed._sources.annotated import image_files
from recfeed._sources.folders import IMAGE_SUFFIXES, files_under, having, stem, visible
from recfeed._sources.issues import Issue, quoted, summarise
from recfeed._sources.recordio.catalogue import spread
from recfeed._sources.splits import is_split
from recfeed._sources.strings import lines_of
from recfeed._sources.yolo import description
from recfeed._sources.yolo.description import Description

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_ROBOFLOW = re.compile(r"\.\./(train|valid|test)/images/?")
_IMAGE_FOLDER = re.compile(r"(.*/)(images|JPEGImages)(/.*)?", re.I | re.S)
_NOT_LABELS = (*layouts.CLASS_FILES, "readme", "license")
_PROBES = 8


class YoloFiles:
    """The files of one YOLO set. The paths that it returns are absolute.

    Attributes:
        top: the folder of the whole set, which is above `root` if that is one of its splits.
    """

    def __init__(self, storage: Storage, path: str) -> None:
        self._storage, self._path = storage, path
        self._texts: dict[str, dict[str, str]] = {}  # by folder, and then by stem
        self._moved: list[tuple[str, str]] = []
        self._whole_folders: set[str] = set()  # from which every image is taken
        self.strays: list[Issue] = []
        self.splits: dict[str, list[str]] = {}
        is_folder = storage.is_folder(path)
        self.root = layouts.yolo_root(storage, path) if is_folder else os.path.dirname(path)
        self.top = self._absolute_root = absolute(self.root)
        self._prefix = posixpath.join(self._absolute_root, "")
        own = self._description_in_root() if is_folder else path
        self.seek_stem = own or absolute(path) + ".yolo"
        self._described_by = own or self._description_above()
        self.description = Description("", {}, None, 0, None)
        if self._described_by:
            self.description = description.read(storage.file(self._described_by))
        self._declared_root = self.description.root if own else ""
        self.splits = self.description.splits if own else {}
        self._takes_root = not self.splits  # since the splits are only what was found there
        if self._takes_root:
            self.splits = layouts.yolo_splits(storage, self._absolute_root)
            self._add_darknet_description()
        entries = [entry for entries in self.splits.values() for entry in entries]
        self._takes_root &= not having((".txt",), entries)

    def _description_in_root(self) -> str | None:
        found = layouts.yolo_descriptions(self._storage, self.root)
        if len(found) > 1:
            raise FormatError(
                f"{printable(self._path)} has several descriptions: "
                f"{', '.join(map(printable, found))}. Open one of them."
            )
        return found[0] if found else None

    def _description_above(self) -> str | None:
        """Return the whole set's `data.yaml`, if this folder is one of its splits."""
        while is_split(name := os.path.basename(self.top)) or name.lower() == "images":
            above = os.path.dirname(self.top)
            try:
                found = layouts.yolo_descriptions(self._storage, above)
            except FormatError:  # reading may be allowed and listing not
                break
            self.top = above
            if len(found) == 1:
                return found[0]
        return None

    def _add_darknet_description(self) -> None:
        """Darknet's file is often stale, so only those of its paths that are there count."""
        found = layouts.darknet_descriptions(self._storage, self.root)
        if self._described_by or len(found) != 1:
            return
        own = description.read(self._storage.file(found[0]))
        has_names = isinstance(own.names, str) and "\0" not in own.names and self._find(own.names)
        self.description = own._replace(names=own.names if has_names else None)
        places = [self._find(entries[0]) for entries in self.splits.values()]
        for name, (entry,) in own.splits.items():
            if (place := self._find(entry)) and place not in places:
                self.splits.setdefault(name, [entry])
        self._moved.clear()

    def declared_class_file(self) -> str | None:
        if not isinstance(names := self.description.names, str):
            return None
        beside = join(os.path.dirname(self._described_by or ""), names)  # if that is above the root
        if "\0" not in names and (path := self._find(names) or self._find(beside)):
            return path
        raise FormatError(
            f"{printable(self._described_by)}: its 'names' is {quoted(names)}, which is "
            "neither a list nor a file. Write it as [cat, dog]."
        )

    def relative(self, path: str) -> bytes:
        return os.fsencode(path.removeprefix(self._prefix))

    def images(self, split: str | None) -> dict[str, list[str]]:
        """List the images of `split`, or of each split.

        An image that a split lists twice comes twice, but one that an earlier split has does not.
        """
        wanted = self.splits if split is None else {split: self.splits[split]}
        found, seen, missing = dict[str, list[str]](), set[str](), []
        for name, entries in wanted.items():
            own = []
            for entry in entries:
                if (place := self._find(entry)) is None:
                    missing.append(f"its split {name!r} is at {quoted(entry)}, which is not there")
                else:
                    own += self._images_in(place)
            found[name] = [image for image in own if image not in seen]
            seen.update(own)
        if split is None and self._takes_root:
            found[""] = self._loose_images(seen)
        has_images = any(found.values())
        # Roboflow names a test split whether or not there is one.
        if missing and (len(wanted) == 1 or not has_images):
            raise MissingFileError(
                f"{printable(self._path)}: {printable(missing[0])}. Fix that path, or 'path'."
            )
        if not has_images:
            raise FormatError(
                f"{printable(self._path)} is empty: it has no images. Check the path."
            )
        self.strays += [Issue("stray", text, self._path) for text in missing]
        if self._moved:
            summarise(
                f"{self._path} has {len(self._moved)} paths that are not there, such as "
                f"{self._moved[0][0]}. Those beside it are used, such as {self._moved[0][1]}."
            )
        return found

    def _loose_images(self, seen: set[str]) -> list[str]:
        """Return the images of the root that are in no split, but not plots, masks and the like."""
        every = self._images_in(self._absolute_root)
        is_in_place = {
            folder: any(
                map(layouts.is_for_images, folder.removeprefix(self._absolute_root).split("/"))
            )
            for folder in set(map(os.path.dirname, every))
        }
        rest = [image for image in every if image not in seen]
        if not self.splits and not any(is_in_place.values()):
            return rest
        for image, label in zip(rest, self.labels_of(rest), strict=True):
            is_in_place[os.path.dirname(image)] |= bool(label)
        return [image for image in rest if is_in_place[os.path.dirname(image)]]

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
        images = image_files(files)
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
        texts = {
            folder: self.texts_in(labels) for folder, labels in self._label_folders(images).items()
        }
        return [
            texts[folder].get(stem(name)) or texts[folder].get(name, "")
            for folder, name in map(os.path.split, images)
        ]

    def report_unused_labels(self, images: list[str], labels: list[str]) -> None:
        used = set(labels)
        for folder, own in sorted(self._label_folders(images).items()):
            # One folder of labels may serve several splits.
            if folder in self._whole_folders and own.count("/") == folder.count("/"):
                self.strays += [
                    Issue("stray", "the label file has no image", path)
                    for name, path in self.texts_in(own).items()
                    if path not in used and not _is_note(name)
                ]

    def label_folders(self) -> list[str]:
        """Return the folders that have the label files, of all splits that are there."""
        images = self._images_in(self._absolute_root) if self._takes_root else []
        for entry in (entry for entries in self.splits.values() for entry in entries):
            with contextlib.suppress(FormatError):  # opening that split reports it
                images += self._images_in(place) if (place := self._find(entry)) else []
        return sorted({os.path.dirname(path) for path in self.labels_of(images) if path})

    def usual_label_of(self, image: str) -> str:
        folder, name = os.path.split(image)
        return posixpath.join(next(self._places_for_labels(folder)), stem(name) + ".txt")

    def _label_folders(self, images: list[str]) -> dict[str, str]:
        """Return, for each folder of images, the first place that has a label for one of them."""
        names: dict[str, list[str]] = {}
        for folder, name in map(os.path.split, images):
            names.setdefault(folder, []).append(name)

        def has_label(place: str, own: list[str]) -> bool:
            texts = self.texts_in(place)
            return bool(texts) and any(stem(name) in texts or name in texts for name in own)

        return {
            folder: next((p for p in self._places_for_labels(folder) if has_label(p, own)), folder)
            for folder, own in names.items()
        }

    def _places_for_labels(self, folder: str) -> Iterator[str]:
        """Yield the folders where the labels of a folder of images may be, the usual ones first."""
        if found := _IMAGE_FOLDER.fullmatch(folder):
            for name in ("labels", "Labels"):
                yield f"{found[1]}{name}{found[3] or ''}"
        yield folder
        parent, below = folder, ""
        while parent.startswith(self.top + "/"):
            parent, name = os.path.split(parent)
            beside = (
                visible(self._storage, parent).folders if self._storage.is_folder(parent) else []
            )
            for labels in layouts.label_folders_of(name, beside):
                yield from (f"{parent}/{labels}{below}", f"{parent}/{labels}")
            below = f"/{name}{below}"
            yield f"{parent}/labels{below}"

    def texts_in(self, folder: str) -> dict[str, str]:
        if folder not in self._texts:
            files = visible(self._storage, folder).files if self._storage.is_folder(folder) else []
            self._texts[folder] = {
                stem(f): posixpath.join(folder, f) for f in having((".txt",), files)
            }
        return self._texts[folder]


def _is_note(name: str) -> bool:
    return is_split(name) or name.lower().partition(".")[0] in map(stem, _NOT_LABELS)


def _tails(path: str) -> Iterator[str]:
    """Yield the path, the path without its first folder, without its first two, and so on."""
    parts = [part for part in path.split("/") if part not in ("", ".", "..")]
    for start in range(len(parts)):
        yield "/".join(parts[start:])
