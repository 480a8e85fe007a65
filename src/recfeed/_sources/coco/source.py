"""A COCO annotation file as a source."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from recfeed._core import validate
from recfeed._core.errors import FormatError, printable
from recfeed._io import Storage, absolute, folder_of, join
from recfeed._sources.annotated import AnnotatedSource
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.classes import class_name
from recfeed._sources.coco import coco_json
from recfeed._sources.folders import visible
from recfeed._sources.object_table import ObjectTable
from recfeed._sources.recordio.catalogue import spread

_PROBES = 8  # images looked for in each folder
_MAX_FOLDERS = 64  # looked at in any one folder


class COCO(AnnotatedSource):
    """The images of a COCO annotation file, by ascending id, each with its `Boxes`.

    Args:
        images: the folder that the file names start from. By default it is looked for beside the
            annotations and beside their folder.

    Attributes:
        image_ids: each sample's id in the file.
        category_ids: each class's id in the file, or None if only `classes` names it.

    `Source` describes the other options.
    """

    def __init__(
        self,
        annotations: str | os.PathLike[str],
        *,
        images: str | os.PathLike[str] | None = None,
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
        self._path = name = validate.path("annotations", annotations)
        given = None if images is None else validate.path("images", images)
        found = coco_json.read(self._storage.file(name))
        self.image_ids: list[Any] = found.image_ids
        self.category_ids: list[Any] = found.category_ids
        paths = [path.replace(b"\\", b"/") for path in found.file_names]
        folder, paths = _image_folder(self._storage, name, given, paths)
        table = ObjectTable(found.objects, found.sizes, name, coco_json.place_of, found.problems)
        self._fill(folder, paths, table, found.classes, found.strays)
        self._use_seek_file_beside(name)

    def _number_by(self, classes: list[str]) -> None:
        # Of two categories with one name, Roboflow's boxes have the later.
        id_of = dict(zip(self.classes or (), self.category_ids, strict=True))
        super()._number_by(classes)
        self.category_ids = [id_of.get(class_name(name)) for name in classes]


def _image_folder(
    storage: Storage, name: str, given: str | None, paths: list[bytes]
) -> tuple[str, list[bytes]]:
    """The folder that has the images, and their paths in it."""
    named = [path for path in paths if path] or [b"?"]
    probes = [os.fsdecode(named[row]) for row in spread(len(named), _PROBES)]
    tiers = [[given]] if given is not None else list(_likely_folders(storage, name))
    # Labelling tools write paths of the machine that they ran on.
    bare = list(map(os.path.basename, probes))
    for names in [probes] + [bare] * (bare != probes):
        folders = _holding_most(storage, tiers, names)
        if len(folders) > 1:
            raise FormatError(
                f"{printable(name)}: files with the names of its images are in "
                f"{' and in '.join(map(printable, folders))}. Pass images=, the folder "
                "that is meant."
            )
        found = paths if names is probes else list(map(os.path.basename, paths))
        if folders and (names is probes or len(set(found)) == len(set(paths))):
            return folders[0], found
    place = "beside it" if given is None else f"in {printable(given)}"
    raise FormatError(
        f"{printable(name)}: the images that it lists are not {place}, such as "
        f"{printable(probes[0])}. Pass images=, the folder that they are in."
    )


def _holding_most(storage: Storage, tiers: list[list[str]], names: list[str]) -> list[str]:
    """The likeliest folders among those that have the most of these files."""
    most, best = 0, {}
    for tier in tiers:
        hits = {f: sum(storage.each(storage.exists, [join(f, n) for n in names])) for f in tier}
        if (count := max(hits.values(), default=0)) > most:
            most = count
            best = {storage.real(join(f, names[0])): f for f in tier[::-1] if hits[f] == most}
        if most == len(names):
            break
    return sorted(best.values())


def _likely_folders(storage: Storage, name: str) -> Iterator[list[str]]:
    """In groups that are equally likely. Splits may use the same file names, so order matters."""
    here, stem = folder_of(name), os.path.splitext(os.path.basename(name))[0].lower()
    above = folder_of(absolute(here))
    near = [[here], _inside(storage, here)]
    near.append([inner for folder in near[1] for inner in _inside(storage, folder)])
    # Elsewhere, the folder beside this one holds some other data set.
    if "ann" in (folder := os.path.basename(absolute(here)).lower()) or folder in (
        "labels",
        "json",
    ):
        beside = _inside(storage, above)
        near += [[above], beside, [inner for f in beside for inner in _inside(storage, f)]]
    else:
        near.append([join(above, "images")])
    named = [f for tier in near[1:] for f in tier if _is_named_in(os.path.basename(f), stem)]
    yield named
    yield [join(folder, "images") for folder in named]
    yield from near


def _is_named_in(folder: str, stem: str) -> bool:
    """As train2017 is in instances_train2017."""
    return f"_{folder.lower()}_" in f"_{stem}_".replace("-", "_").replace(".", "_")


def _inside(storage: Storage, folder: str) -> list[str]:
    try:
        return [join(folder, name) for name in visible(storage, folder)[0][:_MAX_FOLDERS]]
    except FormatError:  # the web has no listings, and a folder above may be closed
        return []
