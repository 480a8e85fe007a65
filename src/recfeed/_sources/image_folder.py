"""A folder for each class as a source."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError, FormatError, printable
from recfeed._io import Storage, absolute, renamed
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.columns import Column, Numbers
from recfeed._sources.files import FileSource
from recfeed._sources.folders import (
    IMAGE_SUFFIXES,
    UNREADABLE_SUFFIXES,
    files_under,
    having,
    visible,
)
from recfeed._sources.issues import Issue, summarise
from recfeed._sources.strings import Strings


class ImageFolder(FileSource):
    """The images under `root`, with a folder for each class, in torchvision's order.

    A folder with no folders in it is one class, of its own name. Hidden files and folders are
    passed over. `Source` describes the options.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        classes: Iterable[str] | None = None,
        mode: str = "RGB",
        max_pixels: int = DEFAULT_MAX_PIXELS,
        exif: bool | str = "auto",
        value_range: Sequence[float] | None = None,
        background: int | Sequence[int] | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._take_source_options(
            classes, mode, max_pixels, exif, value_range, background, storage_options
        )
        self._path = name = validate.path("root", root)
        found, self._issues = _images_by_class(self._storage, name)
        if self.classes is None:
            self.classes = list(found)
        numbers = {label: number for number, label in enumerate(self.classes)}
        if unknown := [label for label, paths in found.items() if paths and label not in numbers]:
            raise ConfigError(
                f"{printable(name)} has the class {unknown[0]!r}, which `classes` does not name. "
                "Add it there, or move its images away."
            )
        counts = [len(paths) for paths in found.values()]
        self._numbers = np.repeat([numbers.get(label, 0) for label in found], counts).astype(
            np.int64
        )
        self._set_files(name, Strings(os.fsencode(p) for paths in found.values() for p in paths))
        self._use_seek_file(renamed(absolute(name), "", ".dir.seek"), sum(counts))

    def _field_column(self, name: str) -> Column:
        return Numbers(self._numbers)

    def _targets_array(self) -> NDArray[Any] | None:
        is_plain = not self._runs_user_code() and len(self) == len(self._numbers)
        return self._numbers.copy() if is_plain else None


def share_classes(folders: list[ImageFolder]) -> None:
    """Number the classes of several folders as if they were one."""
    classes = sorted({label for folder in folders for label in folder.classes or ()})
    numbers = {label: number for number, label in enumerate(classes)}
    for folder in folders:
        renumbered = np.array([numbers[label] for label in folder.classes or ()], np.int64)
        folder.classes, folder._numbers = classes, renumbered[folder._numbers]


def _images_by_class(storage: Storage, root: str) -> tuple[dict[str, list[str]], list[Issue]]:
    """Paths relative to `root`, and whatever is odd about the folder, which is reported here."""
    issues: list[Issue] = []

    def note(names: list[str], each: str, all_of_them: str) -> None:
        issues.extend(Issue("stray", each, os.path.join(root, name)) for name in names)
        summarise(all_of_them)

    folders, loose = visible(storage, root)
    listed = storage.each(lambda folder: files_under(storage, root, folder), folders)
    files = dict(zip(folders, listed, strict=True))
    found = {label: having(IMAGE_SUFFIXES, paths) for label, paths in files.items()}
    if not any(found.values()):
        label = os.path.basename(absolute(root))
        files, found = {**files, label: loose}, {label: having(IMAGE_SUFFIXES, loose)}
    elif stray := having(IMAGE_SUFFIXES, loose):
        note(
            stray,
            "it is outside the class folders, and is left out. Move it into one",
            f"{root} has {len(stray)} images outside its class folders, such as {stray[0]}. "
            "They are left out; move them into a class.",
        )
    if not any(found.values()):
        packed = having((".rec", ".lst"), loose)
        advice = f"Open {os.path.join(root, packed[0])} instead" if packed else "Check the path"
        raise FormatError(
            printable(f"{root} is empty: it holds no {', '.join(IMAGE_SUFFIXES)} files. {advice}.")
        )
    if empty := [label for label, paths in found.items() if not paths]:
        note(
            empty,
            "this class folder has no images. It keeps its class number",
            f"{root} has {len(empty)} class folders with no images, such as {empty[0]}. "
            "They keep their class numbers.",
        )
    if skipped := having(UNREADABLE_SUFFIXES, (p for paths in files.values() for p in paths)):
        note(
            skipped,
            "its format cannot be decoded, so it is left out. Convert it to JPEG or PNG",
            f"{root} has {len(skipped)} pictures in formats that cannot be decoded, such as "
            f"{skipped[0]}. They are left out; convert them to JPEG or PNG.",
        )
    return found, issues
