"""Tars in WebDataset's naming as a source."""

from __future__ import annotations

import copy
import os
import random
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from recfeed._core import validate
from recfeed._core.errors import ConfigError, FormatError, SampleFault, printable, warn
from recfeed._io import File, in_parallel, join, opening, renamed, suffix_of
from recfeed._io.byte_range import NOWHERE, ByteRange, span_in
from recfeed._io.patterns import expanded
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.folders import having, visible
from recfeed._sources.location import SampleLocation
from recfeed._sources.stored import StoredSource
from recfeed._sources.strings import Strings
from recfeed._sources.tar import members, parser, toc
from recfeed._sources.tar.members import MAX_TARGET_BYTES, MemberTarget, Shard

_AT_ONCE = 16  # shards being opened
_A_LINK = "is a link or a sparse file. Write the tar again with --dereference --hard-dereference"


class _Opened(NamedTuple):
    file: File
    shard: Shard
    complaint: str | None  # about its .toc


class TarShards(StoredSource):
    """The samples of uncompressed tars, by random access.

    Members whose names agree up to the first dot, such as 017.jpg and 017.cls, are one sample.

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
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(
            classes=classes,
            mode=mode,
            max_pixels=max_pixels,
            exif=exif,
            storage_options=storage_options,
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
        self._labels = None if target is None else MemberTarget.of(target, self.classes)
        self._starts = np.cumsum([0, *(shard.count for shard in shards)])
        self._image_endings = [shard.image_ending for shard in shards]
        self._keys = Strings.terminated(b"".join(shard.names() for shard in shards))
        # For each sample: the offset and the size of its image, and those of its target.
        self._spans = np.empty((len(self._keys), 4), np.int64)
        for start, shard in zip(self._starts, shards, strict=False):
            self._spans[start : start + shard.count] = np.hstack(
                [shard.images, shard.targets(target)]
            )

    def _seek_file_of(self, number: int) -> Any:
        start, stop = self._starts[number : number + 2].tolist()
        return self._usable_seek_file(
            renamed(self._files[number].path, "", ".seek"),
            stop - start,
            lambda rows: self._places([start + row for row in rows]),
        )

    def _shards_of(self, indices: list[int]) -> list[int]:
        return list((np.searchsorted(self._starts, indices, "right") - 1).tolist())

    def _places(self, indices: list[int]) -> list[ByteRange]:
        shards = self._shards_of(indices)
        rows = (np.array(indices, np.int64) - self._starts[shards]).tolist()
        files, seeks, places = self._files, self._seeks, []
        for n, row, (offset, size, at, count) in zip(
            shards, rows, self._spans[indices].tolist(), strict=True
        ):
            has_target = at and 0 <= count <= MAX_TARGET_BYTES
            label = (at - parser.BLOCK, count + parser.BLOCK) if has_target else (0, 0)
            is_there = offset and size >= 0
            places.append(
                span_in(files[n], offset, size, seeks[n], row, label) if is_there else NOWHERE
            )
        return places

    def _targets_of(self, indices: list[int]) -> list[Any]:
        targets: list[Any] = [self._labels or 0] * len(indices)
        spans = self._spans[indices]
        is_odd = (spans[:, 0] == 0) | (spans[:, 1] < 0)
        if self._labels:
            is_odd |= (spans[:, 2] == 0) | (spans[:, 3] < 0) | (spans[:, 3] > MAX_TARGET_BYTES)
        for slot in np.flatnonzero(is_odd).tolist():
            targets[slot] = self._fault_of(indices[slot])
        return targets

    def _fault_of(self, index: int) -> SampleFault:
        offset, size, at, count = self._spans[index].tolist()
        if not offset:
            ending = self._image_endings[self._shards_of([index])[0]]
            return SampleFault("read", f"it has no {f'.{ending}' if ending else 'image'} member")
        if size < 0:
            return SampleFault("read", f"its image {_A_LINK}")
        assert self._labels is not None
        member = f".{self._labels.ending} member"
        if not at:
            return SampleFault("label", f"it has no {member}, which is the target of the others")
        too_large = f"has {count:,} bytes, and the limit for a target is {MAX_TARGET_BYTES:,}"
        return SampleFault("label", f"its {member} {_A_LINK if count < 0 else too_large}")

    def _location(self, index: int) -> SampleLocation:
        path = self._files[self._shards_of([index])[0]].path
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
            part._starts = np.array([0, stop - start])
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
