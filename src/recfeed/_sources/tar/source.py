"""Tars in WebDataset's naming as a source."""

from __future__ import annotations

import copy
import os
import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError, FormatError, printable, warn
from recfeed._io import File, folder_of, in_parallel, join, opening, renamed, suffix_of
from recfeed._io.paths import is_web
from recfeed._io.patterns import expanded
from recfeed._io.shards import require_all_shards
from recfeed._sources import splits
from recfeed._sources.base import TARGET
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.class_folders import numbers_of, renumbered
from recfeed._sources.columns import Column, Numbers, Selected
from recfeed._sources.folders import having, visible
from recfeed._sources.issues import SampleLocation
from recfeed._sources.stored import StoredSource
from recfeed._sources.strings import Strings
from recfeed._sources.tar import labels, members, parser, toc
from recfeed._sources.tar.members import FieldMembers, MemberFormat, Members, Shard

_FROM_0 = np.zeros(1, np.int64)
_AT_ONCE = 16  # shards being opened


class _Opened(NamedTuple):
    file: File
    shard: Shard
    complaint: str | None  # about its .toc


class TarShards(StoredSource):
    """The samples of uncompressed tars in WebDataset's naming, read by random access.

    Members with the same key, such as 017.jpg and 017.cls, are one sample, and `names` are the
    keys. Every ending but the image's is one of the source's `fields`. A loader shuffles all
    samples of all tars, so there is no shuffle buffer.

    If no member can be the target, the classes come from the folders in the tars, or from the
    tars' own names if there is one tar for each class. Otherwise the target is -1.

    A tar has no index, so the first opening reads all its headers, which at a URL downloads it
    once. The result is cached. `recfeed index` saves it beside the tar for other machines.

    Args:
        paths: A tar, a folder, a glob, a pattern such as "train-{000..127}.tar", or a list.
            Patterns may be joined with "::", as in open_clip.
        target: The ending of the member that is the target, or False for none. "cls" gives an
            int, "txt" a str, "json" its value and "npy" an array. The default is the first of
            those that most samples have. With `classes`, a "cls" or a "txt" may hold a class name.
        split: The split to open, or "all", if the tars or the folders in them are named for splits.
        classes, mode, max_pixels, exif: As for `Source`.
        value_range, background, draft, storage_options: As for `Source`.

    Example:
        >>> rf.TarShards("recfeed-demo/photos.tar").fields
        {'image': 'image', 'cls': 'class', 'txt': 'text'}
    """

    _path: str
    _columns: dict[str, Column]
    _rows: NDArray[np.int64] | None = None  # of the chosen split, if the tars hold others too
    _numbers = np.empty(0, np.int64)  # each sample's class, unless a member is its target

    def __init__(
        self,
        paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        *,
        target: str | bool | None = None,
        split: str | None = None,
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
        target = members.checked_target(target)
        with opening():
            names = expanded(self._storage, validate.paths("paths", paths), _without_companions)
            self._storage.look_around(names)
            found = self._storage.each(lambda path: self._tars_at(path, split), names)
            # A split that has chosen among a folder's tars does not choose within them again.
            split = splits.ALL if any(has_splits for _, has_splits in found) else split
            names = [name for tars, _ in found for name in tars]
            with opening(len(names)):
                opened = self._open_all(names)
                self._path, self._files = names[0], [each.file for each in opened]
                self._lay_out([each.shard for each in opened])
                self._choose_target([each.shard for each in opened], target, split)
                _report(opened)
                self._seeks: list[Any] = [None] * len(names)
                self._seeks = in_parallel(self._seek_file_of, range(len(names)), _AT_ONCE)
        self._note_single()

    def __len__(self) -> int:
        return len(self._keys if self._rows is None else self._rows)

    def _tars_at(self, path: str, split: Any) -> tuple[list[str], bool]:
        """The tars of a path, and whether their names are those of splits."""
        if not self._storage.is_folder(path):
            return [path], False
        folders, files = visible(self._storage, path)
        if not (names := having((".tar",), files)) and any(map(splits.is_split, folders)):
            return self._tars_of_split(path, split, list(filter(splits.is_split, folders))), True
        if not names:
            raise FormatError(f"{printable(path)} is a folder with no .tar files. Check the path.")
        words = list(dict.fromkeys(map(splits.word_in, names)))
        if has_splits := len(known := list(filter(None, words))) > 1 or "" not in words:
            self._splits, self._split = known, splits.chosen_split(path, split, known)
            names = [name for name in names if self._split in (None, splits.word_in(name))]
        require_all_shards(tars := [join(path, name) for name in names])
        return tars, has_splits

    def _tars_of_split(self, path: str, split: Any, folders: list[str]) -> list[str]:
        chosen = splits.chosen_split(path, split, folders)
        paths = [join(path, name) for name in folders if chosen in (None, name)]
        tars = [tar for folder in paths for tar in self._tars_at(folder, splits.ALL)[0]]
        self._splits, self._split = folders, chosen
        return tars

    def _open_all(self, names: list[str]) -> list[_Opened]:
        def open_one(path: str) -> _Opened:
            contents, complaint = toc.load(self._storage, file := self._storage.file(path))
            return _Opened(file, Shard(contents), complaint)

        # Ranks that start together then walk different tars, and find the others' in the cache.
        distinct = list(dict.fromkeys(names))
        random.SystemRandom().shuffle(distinct)
        by_name = dict(zip(distinct, in_parallel(open_one, distinct, _AT_ONCE), strict=True))
        return [by_name[name] for name in names]

    def _choose_target(self, shards: list[Shard], target: str | bool | None, split: Any) -> None:
        counts = sum((shard.ending_counts for shard in shards), Counter[str]())
        if not counts:
            seen = Counter(ending for shard in shards for ending in shard.contents.endings)
            advice = "A sample's members are named like 017.jpg and 017.cls"
            if "tar" in seen:
                advice = "Unpack it, and open the folder of the tars that it holds"
            raise FormatError(
                f"{self._title()} is empty: it holds no images{_only(seen)}. {advice}."
            )
        if isinstance(target, str) and target not in counts:
            raise ConfigError(
                f"target={target!r}, but the samples of {self._title()} have no such "
                f"member{_only(counts)}."
            )
        ending = members.usual_target(counts) if target is None else target
        self._labels = MemberFormat.of(ending, self.classes) if isinstance(ending, str) else None
        self._target_field = self._labels.ending if self._labels else TARGET
        wanted = None if self._labels else self.classes
        folders = labels.folders_of(
            self._files, shards, str(self._path), split, wanted, ending is None
        )
        if folders.found.splits:
            self._splits, self._split = folders.found.splits, folders.found.split
        if not folders.is_chosen.all():
            self._rows = np.flatnonzero(folders.is_chosen[folders.of_samples])
        if self._labels:
            return
        names = [name if target is None else None for name in folders.names]
        if not any(names) and target is None:
            labels.refuse_unread_labels(self._files[0], shards[0])
        elif any(names) and self.classes is None:
            own = folders.found.classes() or []
            self.classes = splits.shared_classes(self._storage, self._path, own, self._classes_at)
        self._numbers = numbers_of(names, self.classes, str(self._path))[folders.of_samples]

    def _classes_at(self, path: str) -> list[str] | None:
        """Those of the split that a tar belongs to."""
        folder, name = folder_of(path), os.path.basename(path)
        names = [name] if is_web(path) else having((".tar",), visible(self._storage, folder).files)
        if splits.word_in(name):
            names = [other for other in names if splits.word_in(other) == splits.word_in(name)]
        opened = self._open_all([path] if is_web(path) else [join(folder, n) for n in names])
        files, shards = [each.file for each in opened], [each.shard for each in opened]
        if not any(shard.count for shard in shards):
            return None
        return labels.folders_of(files, shards, path, splits.ALL, None).found.classes()

    def _number_by(self, classes: list[str]) -> None:
        self._numbers = renumbered(self._numbers, self.classes or (), classes)
        self.classes, self._columns = classes, {}

    def _lay_out(self, shards: list[Shard]) -> None:
        self._starts = np.cumsum([0, *(shard.count for shard in shards)], dtype=np.int64)
        self._image_endings = [shard.image_ending for shard in shards]
        self._keys = Strings.terminated(b"".join(shard.names() for shard in shards))
        self._spans = np.concatenate([shard.images for shard in shards])
        # The other members stay as they were listed, since a tar may have thousands of endings.
        self._others = [(shard.contents.endings, shard.others()) for shard in shards]
        self._columns = {}

    def _seek_file_of(self, number: int) -> Any:
        start, stop = self._starts[number : number + 2].tolist()
        file, endings = self._files[number], [self._image_endings[number]]
        return self._usable_seek_file(
            renamed(file.path, "", ".seek"),
            stop - start,
            lambda seek: Members([file], _FROM_0, self._spans[start:stop], [seek], endings),
        )

    def _image_column(self, seek: Any) -> Members:
        seeks = [seek] * len(self._files)
        return Members(self._files, self._starts, self._spans, seeks, self._image_endings)

    def _indexed_images(self) -> Column:
        if not (images := self._columns.get("")):
            images = Members(
                self._files, self._starts, self._spans, self._seeks, self._image_endings
            )
            images = self._chosen(images)
        return self._columns.setdefault("", images)

    def _chosen(self, column: Column) -> Column:
        return column if self._rows is None else Selected(column, self._rows)

    def _row(self, index: int) -> int:
        return index if self._rows is None else int(self._rows[index])

    def _column_kinds(self) -> dict[str, str]:
        used = (names[n] for names, others in self._others for n in np.unique(others["ending"]))
        kinds = {ending: self._format_of(ending).field_kind for ending in used if ending != "image"}
        return kinds if self._labels else {TARGET: "class", **kinds}

    def _format_of(self, name: str) -> MemberFormat:
        is_target = name in (TARGET, self._target_field)
        return self._labels if self._labels and is_target else MemberFormat.of(name)

    def _field_column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self._chosen(self._new_column(name))
        return self._columns[name]

    def _new_column(self, name: str) -> Column:
        if name == TARGET and not self._labels:
            return Numbers(self._numbers)
        member_format = self._format_of(name)
        spans = np.zeros_like(self._spans)
        for start, (endings, others) in zip(self._starts, self._others, strict=False):
            if member_format.ending in endings:
                own = others[others["ending"] == endings.index(member_format.ending)]
                spans[start + own["sample"]] = np.column_stack([own["offset"], own["size"]])
        return FieldMembers(self._files, self._starts, spans, member_format)

    def _location(self, index: int) -> SampleLocation:
        index = self._row(index)
        path = self._files[int(np.searchsorted(self._starts, index, "right")) - 1].path
        return SampleLocation(
            path, os.fsdecode(self._keys[index]), int(self._spans[index, 0]) or None
        )

    def _names(self, indices: list[int]) -> list[str]:
        return list(map(os.fsdecode, self._keys.take(list(map(self._row, indices)))))

    def _note_single(self) -> None:
        if len(self._files) == 1:
            self._seek_path, self._seek = renamed(self._files[0].path, "", ".seek"), self._seeks[0]

    def _apart(self) -> list[TarShards]:
        parts = []
        for n, (start, stop) in enumerate(pairwise(self._starts.tolist())):
            parts.append(part := copy.copy(self))
            part._path, part._files = self._files[n].path, [self._files[n]]
            part._seeks, part._image_endings = [self._seeks[n]], [self._image_endings[n]]
            part._starts = np.array([0, stop - start], np.int64)
            part._others, part._columns, part._rows = [self._others[n]], {}, None
            part._numbers = self._numbers[start:stop]
            part._keys, part._spans = self._keys.between(start, stop), self._spans[start:stop]
            part._note_single()
        return parts

    def _write_companions(self) -> None:
        for file in self._files:
            toc.write(self._storage, file)

    def _title(self) -> str:
        others = len(self._files) - 1
        return printable(self._path) + (f" and {others} more" if others else "")

    def _describe(self) -> str:
        indexed = sum(seek is not None for seek in self._seeks)
        tables = f", {indexed} of {len(self._seeks)} with a .seek file" if indexed else ""
        return f"{type(self).__name__} {self._title()}, {len(self)} samples{tables}"


def _without_companions(matches: list[str]) -> list[str]:
    """img2dataset and others keep their notes beside the shards."""
    tars = [path for path in matches if path.lower().endswith((".tar", *parser.PACKED_SUFFIXES))]
    return tars or [path for path in matches if suffix_of(path) not in (".toc", ".seek")]


def _only(endings: Counter[str]) -> str:
    listing = ", ".join(f".{ending}" for ending, _ in endings.most_common(8))
    return f", only {printable(listing)}" if endings else ""


def _report(opened: list[_Opened]) -> None:
    if complaints := [each.complaint for each in opened if each.complaint]:
        warn(
            f"{complaints[0]} It is not used ({len(complaints)} such files); run `recfeed index` "
            "to write it again."
        )
    if unmarked := [each.file.path for each in opened if not each.shard.contents.is_marked]:
        warn(
            f"{unmarked[0]} lacks the mark that ends a tar ({len(unmarked)} such files), so it may "
            "be cut or still being written. The samples that it has are read."
        )
