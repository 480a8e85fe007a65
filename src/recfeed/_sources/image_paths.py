"""Image files that a glob or a list names, with the classes that their folders give."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Iterable
from typing import Any

from recfeed._core import validate
from recfeed._io import Storage, absolute, folder_of
from recfeed._io.paths import unquoted
from recfeed._sources.class_folders import listed_classes, numbers_of
from recfeed._sources.image_folder import folder_classes
from recfeed._sources.images import Images


def open_images(
    storage: Storage,
    paths: list[str],
    *,
    split: Any = None,
    classes: Iterable[str] | None = None,
    **options: Any,
) -> Images:
    if options.keys() & {"targets", "masks"} and split is None:
        return Images(paths, classes=classes, **options)
    wanted = None if classes is None else validate.names("classes", classes)
    given = list(map(folder_of, paths))
    whole = {folder: unquoted(absolute(folder)) for folder in set(given)}
    # The name of the common folder stays, for `classes` to name.
    common = _common_folder(list(whole.values()))
    start = len(posixpath.dirname(common))
    folders = [whole[folder][start:].lstrip("/") for folder in given]
    found, names = listed_classes(Counter(folders), common, split, wanted)
    kept = [row for row, folder in enumerate(folders) if folder in names]
    paths, labels = [paths[row] for row in kept], [names[folders[row]] for row in kept]
    if not any(labels):
        return Images(paths, classes=wanted, **options)
    wanted = wanted or folder_classes(
        storage, _common_folder(list(map(absolute, whole))), found.classes() or []
    )
    source = Images(paths, numbers_of(labels, wanted, common), **options)
    source.classes = wanted  # which does not name the -1 of an image outside the class folders
    return source


def _common_folder(folders: list[str]) -> str:
    return "/".join(posixpath.commonprefix([folder.split("/") for folder in folders]))
