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

from recfeed._core import validate
from recfeed._core.errors import ConfigError, FormatError, printable, warn
from recfeed._io import File, in_parallel, join, opening, renamed, suffix_of
from recfeed._io.patterns import expanded
from recfeed._sources.base import TARGET
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.columns import Column, Numbers
from recfeed._sources.folders import having, visible
from recfeed._sources.issues import SampleLocation
from recfeed._sources.stored import StoredSource
from recfeed._sources.strings import Strings
from recfeed._sources.tar import members, parser, toc
from recfeed._sources.tar.members import FieldMembers, MemberFormat, Members, Shard

_FROM_0 = np.zeros(1, np.int64)
_AT_ONCE = 16  # shards being opened


class _Opened(NamedTuple):
    file: File
    shard: Shard
    complaint: str | None  # about its .toc


class TarShards(StoredSource):
    """The samples of uncompressed tars, by random access.

    Members whose names agree up to the first dot, such as 017.jpg and 017.cls, are one sample.
    Each ending but the image's is one of its `fields`.

    Args:
        paths: a tar, a folder, a glob, a pattern such as "train-{000..127}.tar", or a list.
        target: the ending of the member that is the target. A "cls" gives an int, a "txt" a str
            and a "json" its value. By default the first of those that the samples have.

    `Source` describes the other options.
    """

    def __init__(
        self,
        paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        *,
        target: str | None = None,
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
        target = members.checked_target(target)
        with opening():
            names = expanded(self._storage, validate.paths("paths", paths), _without_companions)
            self._storage.look_around(names)
            names = [name for found in self._storage.each(self._tars_at, names) for name in found]
            with opening(len(names)):
                opened = self._open_all(names)
                self._path, self._files = names[0], [each.file for each in opened]
                self._lay_out([each.shard for each in opened], target)
                _report(opened)
                self._seeks: list[Any] = [None] * len(names)
                self._seeks = in_parallel(self._seek_file_of, range(len(names)), _AT_ONCE)
        self._note_single()

    def __len__(self) -> int:
        return len(self._keys)

    def _tars_at(self, path: str) -> list[str]:
        if not self._storage.is_folder(path):
            return [path]
        if found := having((".tar",), visible(self._storage, path)[1]):
            return [join(path, name) for name in found]
        raise FormatError(f"{printable(path)} is a folder with no .tar files. Check the path.")

    def _open_all(self, names: list[str]) -> list[_Opened]:
        def open_one(path: str) -> _Opened:
            contents, complaint = toc.load(self._storage, file := self._storage.file(path))
            return _Opened(file, Shard(contents), complaint)

        # Ranks that start together then walk different tars, and find the others' in the cache.
        distinct = list(dict.fromkeys(names))
        random.SystemRandom().shuffle(distinct)
        by_name = dict(zip(distinct, in_parallel(open_one, distinct, _AT_ONCE), strict=True))
        return [by_name[name] for name in names]

    def _lay_out(self, shards: list[Shard], target: str | None) -> None:
        counts = sum((shard.ending_counts for shard in shards), Counter[str]())
        if not counts:
            seen = Counter(ending for shard in shards for ending in shard.contents.endings)
            raise FormatError(
                f"{self._title()} is empty: it holds no images{_only(seen)}. A sample's members "
                "are named like 017.jpg and 017.cls."
            )
        if target is not None and target not in counts:
            raise ConfigError(
                f"target={target!r}, but the samples of {self._title()} have no such "
                f"member{_only(counts)}."
            )
        target = target or members.usual_target(counts)
        self._labels = None if target is None else MemberFormat.of(target, self.classes)
        self._target_field = target or TARGET
        self._starts = np.cumsum([0, *(shard.count for shard in shards)], dtype=np.int64)
        self._image_endings = [shard.image_ending for shard in shards]
        self._keys = Strings.terminated(b"".join(shard.names() for shard in shards))
        self._spans = np.concatenate([shard.images for shard in shards])
        # The other members stay as they were listed, since a tar may have thousands of endings.
        self._others = [(shard.contents.endings, shard.others()) for shard in shards]
        self._columns: dict[str, Column] = {}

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
        return self._columns.setdefault("", images)

    def _column_kinds(self) -> dict[str, str]:
        used = (names[n] for names, others in self._others for n in np.unique(others["ending"]))
        kinds = {ending: self._format_of(ending).field_kind for ending in used if ending != "image"}
        return kinds if self._labels else {TARGET: "class", **kinds}

    def _format_of(self, name: str) -> MemberFormat:
        is_target = name in (TARGET, self._target_field)
        return self._labels if self._labels and is_target else MemberFormat.of(name)

    def _field_column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self._new_column(name)
        return self._columns[name]

    def _new_column(self, name: str) -> Column:
        if name == TARGET and not self._labels:
            return Numbers(np.zeros(len(self._keys), np.int64))
        member_format = self._format_of(name)
        spans = np.zeros_like(self._spans)
        for start, (endings, others) in zip(self._starts, self._others, strict=False):
            if member_format.ending in endings:
                own = others[others["ending"] == endings.index(member_format.ending)]
                spans[start + own["sample"]] = np.column_stack([own["offset"], own["size"]])
        return FieldMembers(self._files, self._starts, spans, member_format)

    def _location(self, index: int) -> SampleLocation:
        path = self._files[int(np.searchsorted(self._starts, index, "right")) - 1].path
        return SampleLocation(
            path, os.fsdecode(self._keys[index]), int(self._spans[index, 0]) or None
        )

    def _names(self, indices: list[int]) -> list[str]:
        return list(map(os.fsdecode, self._keys.take(indices)))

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
            part._others, part._columns = [self._others[n]], {}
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
    for file, shard, _ in opened:
        if shard.image_ending and 2 * shard.ending_counts[shard.image_ending] <= shard.count:
            warn(
                f"{file.path} has samples of several images, with endings such as "
                f".{shard.image_ending} that most samples lack. A key ends at the first dot of a "
                "name, so rename files whose names have other dots."
            )
            break
