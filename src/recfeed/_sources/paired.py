"""Images with a mask or a second image each, in parallel folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from recfeed._core import validate
from recfeed._core.errors import ConfigError, FormatError, printable
from recfeed._io import MissingFileError, Storage, absolute, is_pattern, join, opening, renamed
from recfeed._io.paths import unquoted
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.columns import Column
from recfeed._sources.files import FileSource, Paths
from recfeed._sources.folders import IMAGE_SUFFIXES, files_under, having, stem
from recfeed._sources.masks import Masks, check_mask_fill
from recfeed._sources.partners import Partners
from recfeed._sources.recordio.labels import Labels
from recfeed._sources.strings import Strings

_WILDCARD = re.compile(r"(\*\*/|\*+|\?|\[!?\]?[^]]*\])")
_MAX_WILDCARDS = 16
_INT64 = -(2**63), 2**63 - 1


class Paired(FileSource):
    """Images that each have a mask, for segmentation, or a second image, for super-resolution.

    Give `images` and either `masks` or `targets`. Each is a folder or a glob, on a disk, in a zip
    or at a URL. Files in folders are paired by their relative paths without the endings. Files of
    globs are paired by what the wildcards matched, so "X4/*x4.png" goes with "HR/*.png". A file
    with no partner is an error on opening.

    Args:
        images: The images that the model gets. Sizes in the steps refer to these.
        masks: Images whose values are classes, such as PNGs with a palette. The target is a
            `Mask`, and a batch of masks is int64 unless the files hold floats.
        targets: Second images, of the first ones' size or a whole multiple of it. They get the
            same geometry at their own scale, and come in the loader's dtype and layout. Colour
            steps and `Normalize` change them only inside `T.Both`.
        remap: A dict from the values in the masks to classes. Any other value becomes `mask_fill`.
        mask_fill: The value that masks are padded with. The default is decided once for the set:
            255 for 8-bit label maps, and 0 for masks of only 0 and 255 and for deeper ones.
        classes, mode, max_pixels, exif: As for `Source`.
        value_range, background, draft, storage_options: As for `Source`.

    Example:
        >>> folder = "recfeed-demo/segmentation"
        >>> pairs = rf.Paired(f"{folder}/images", masks=f"{folder}/masks")
        >>> image, mask = pairs[0]
        >>> mask.array.shape == image.shape[:2]
        True
    """

    def __init__(
        self,
        images: str | os.PathLike[str],
        *,
        masks: str | os.PathLike[str] | None = None,
        targets: str | os.PathLike[str] | None = None,
        remap: Mapping[int, int] | None = None,
        mask_fill: float | None = None,
        classes: Iterable[str] | None = None,
        mode: str = "RGB",
        max_pixels: int = DEFAULT_MAX_PIXELS,
        exif: bool | str = "auto",
        value_range: Sequence[float] | None = None,
        background: int | Sequence[int] | None = None,
        draft: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._take_source_options(
            classes, mode, max_pixels, exif, value_range, background, storage_options, draft
        )
        if (masks is None) == (targets is None):
            raise ConfigError("Paired needs either masks or targets, as a folder or a glob.")
        name = "targets" if masks is None else "masks"
        if masks is None:
            _refuse_with_targets(remap=remap, mask_fill=mask_fill, draft=draft or None)
        check_mask_fill(mask_fill)
        if remap is not None:
            remap = _checked_remap(remap, mask_fill)

        self._path = validate.path("images", images)
        with opening():
            first = _listing(self._storage, self._path)
            second = _listing(self._storage, validate.path(name, masks or targets))
            own, others = (Strings(map(os.fsencode, each)) for each in _pairs(first, second))
            self._set_files(first.root, own)
            self._use_seek_file(_seek_path(first.root, "images"), len(self))
            files = Paths.of(self._storage, second.root, others)
            self._target: Column
            self._target_images = [SecondImages(self, second.given, files)] if masks is None else []
            if masks is None:
                self._target = Partners(files, None, self._decoding, self._target_images[0]._seek)
            else:
                self._target = Masks(files, None, {}, mask_fill, self._decoding, remap)
        self._has_int64_masks = masks is not None
        self._labels = Labels("image" if masks is None else "mask")

    def _field_column(self, name: str) -> Column:
        return self._target

    def _apart(self) -> list[FileSource]:
        return [self, *self._target_images]


class SecondImages(FileSource):
    """The targets of a `Paired`, which have a .seek file of their own."""

    def __init__(self, pairs: Paired, given: str, files: Paths) -> None:
        self._storage, self._decoding = pairs._storage, pairs._decoding
        self._path, self._files = given, files
        self._use_seek_file(_seek_path(files.root, "targets"), len(self))


def _seek_path(root: str, side: str) -> str:
    return renamed(absolute(root or ".").rstrip("/"), "", f".{side}.seek")


def _refuse_with_targets(**options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise ConfigError(f"{name} works only with masks, and not with targets. Remove it.")


def _checked_remap(remap: Any, fill: Any) -> dict[int, int]:
    if not isinstance(remap, Mapping) or not remap:
        raise ConfigError(
            f"remap={remap!r} must be a dict from stored values to classes, such as {{7: 0, 8: 1}}."
        )
    if fill is not None:
        validate.integer("mask_fill", fill, *_INT64)
    return {
        validate.integer("a key of remap", key, *_INT64): validate.integer(
            f"remap[{key}]", value, *_INT64
        )
        for key, value in remap.items()
    }


class _Listing(NamedTuple):
    """The files of one argument, as paths from `root`, with the key by which each is paired."""

    given: str
    root: str
    keys: dict[str, str]  # by path


def _listing(storage: Storage, given: str) -> _Listing:
    if storage.is_folder(given):
        paths = having(IMAGE_SUFFIXES, files_under(storage, given))
        listing = _Listing(given, given, {path: stem(path) for path in paths})
    elif is_pattern(given):
        listing = _matches(storage, given)
    else:
        raise MissingFileError(f"{printable(given)} is no folder and no glob. Check the path.")
    if not listing.keys:
        raise FormatError(f"{printable(given)} has no images. Check the path.")
    return listing


def _matches(storage: Storage, glob: str) -> _Listing:
    """A key is what the wildcards matched. As in a folder, the ending is no part of it."""
    root = glob[: _WILDCARD.split(glob)[0].replace(os.sep, "/").rfind("/") + 1]
    pieces = _WILDCARD.split(unquoted(glob)[len(unquoted(root)) :].replace(os.sep, "/"))
    if len(pieces) // 2 > _MAX_WILDCARDS:
        raise ConfigError(f"{printable(glob)} has more than {_MAX_WILDCARDS} wildcards. Use fewer.")
    expression = re.compile(
        "".join(_group(piece) if at % 2 else re.escape(piece) for at, piece in enumerate(pieces)),
        re.DOTALL,
    )
    start, keys = len(unquoted(absolute(root or ".")).rstrip("/")) + 1, {}
    for path in having(IMAGE_SUFFIXES, (unquoted(absolute(p))[start:] for p in storage.glob(glob))):
        if not (match := expression.fullmatch(path)):
            raise ConfigError(f"{printable(glob)} has '.' or '..' after a wildcard. Leave it out.")
        end = len(stem(path))
        spans = (match.span(group) for group in range(1, expression.groups + 1))
        parts = (path[low : min(high, end)].strip("/") for low, high in spans)
        keys[path] = "/".join(filter(None, parts))
    return _Listing(glob, root, keys)


def _group(wildcard: str) -> str:
    if wildcard.startswith("**"):
        return "((?:[^/]+/)*)" if wildcard.endswith("/") else "(.*)"
    return "([^/]*)" if wildcard == "*" else "([^/])"


def _pairs(first: _Listing, second: _Listing) -> tuple[list[str], list[str]]:
    """The paths of each side, in the order of the first."""
    # Masks often lie beside their images, where the images' folder or glob finds them too.
    tops = [absolute(side.root or ".").rstrip("/") + "/" for side in (first, second)]
    if tops[0].startswith(tops[1]) or tops[1].startswith(tops[0]):
        files = [
            {top + p for p in side.keys} for top, side in zip(tops, (first, second), strict=True)
        ]
        if files[0] > files[1]:
            first = _without(first, tops[0], files[1])
        elif files[1] > files[0]:
            second = _without(second, tops[1], files[0])
    own, others = _by_key(first), _by_key(second)
    for side, keys, other, partners in ((first, own, second, others), (second, others, first, own)):
        if lone := [path for key, path in keys.items() if key not in partners]:
            example = next((path for key, path in partners.items() if key not in keys), None)
            raise FormatError(
                printable(
                    f"{join(side.root, lone[0])} has no partner in {other.given}"
                    + (f", nor have {len(lone) - 1:,} more files" if lone[1:] else "")
                    + (f". {join(other.root, example)} has none either" if example else "")
                    + ". Add or remove such files. If the names differ, give globs whose wildcards "
                    "match what is the same, such as 'images/*.jpg' and 'masks/*_mask.png'."
                )
            )
    return list(own.values()), [others[key] for key in own]


def _without(side: _Listing, top: str, files: set[str]) -> _Listing:
    return side._replace(keys={p: key for p, key in side.keys.items() if top + p not in files})


def _by_key(side: _Listing) -> dict[str, str]:
    paths: dict[str, str] = {}
    for path, key in side.keys.items():
        if (other := paths.setdefault(key, path)) != path:
            raise FormatError(
                printable(
                    f"{join(side.root, other)} and {join(side.root, path)} would have the same "
                    "partner. Remove one, or give a glob that matches only one."
                )
            )
    return paths
