"""Where the files of a source are, if their paths lead into zips."""

from __future__ import annotations

import errno
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from recfeed._core import _native
from recfeed._core._native import MAX_ENCODED_BYTES, RangeKind, Status
from recfeed._io import File, Storage, join
from recfeed._io.byte_range import ByteRange, Container, failed, in_memory
from recfeed._io.zip.archive import Archive
from recfeed._io.zip.member import (
    DEFLATED,
    STORED,
    DamagedError,
    Member,
    MemberFile,
    require_method,
)

_MISSING, _OUTSIDE = -1, -2  # in place of a zip's number
_METHOD = Member._fields.index("method")


class Zipped:
    """Each row's zip and member. Raises `FormatError` for a member that cannot be read in place.

    Attributes:
        is_deflated: whether Python has to inflate some rows.
        is_whole: whether all rows are in zips.
    """

    def __init__(self, storage: Storage, root: str, paths: Sequence[bytes]) -> None:
        self._archives: list[File] = []
        self._numbers = np.full(len(paths), _OUTSIDE, np.int64)
        self._members = np.zeros((len(paths), len(Member._fields)), np.int64)
        for archive, names in _by_archive(storage, root, paths).items():
            rows, found = np.array(list(names)), archive.directory.rows_of(list(names.values()))
            self._numbers[rows] = np.where(found < 0, _MISSING, len(self._archives))
            self._members[rows[found >= 0]] = archive.directory.members[found[found >= 0]]
            self._archives.append(archive.whole)
        methods = self._members[:, _METHOD]
        for row in np.flatnonzero(~np.isin(methods, (STORED, DEFLATED)))[:1]:
            require_method(join(root, os.fsdecode(paths[row])), int(methods[row]))
        self.is_deflated = bool((methods == DEFLATED).any())
        self.is_whole = not (self._numbers == _OUTSIDE).any()

    def __bool__(self) -> bool:
        """False if what is named like a zip is really a folder."""
        return bool(self._archives)

    def __contains__(self, row: int) -> bool:
        return bool(self._numbers[row] != _OUTSIDE)

    def ranges(self, rows: list[int], seek: Any) -> dict[int, ByteRange]:
        """Of those rows that are in zips. Deflated members on a disk are read and inflated here."""
        found = {}
        for row in filter(self.__contains__, rows):
            number, member = self._numbers[row], Member(*self._members[row].tolist())
            if number == _MISSING:
                found[row] = failed(Status.os_error, errno.ENOENT)
            elif (size := max(member.size, member.packed_size)) > MAX_ENCODED_BYTES:
                found[row] = failed(Status.oversized, size)
            elif type((archive := self._archives[number]).core) is not bytes:
                found[row] = ByteRange(RangeKind.file, MemberFile("", archive, member))
            elif member.method == STORED:
                place = member.offset, member.packed_size, archive.identity
                found[row] = ByteRange(RangeKind.member, archive.core, *place)
            else:
                found[row] = _read(archive, member)
        # After the reads, so that a change while they ran is seen too.
        used = {self._numbers[row] for row in found} - {_MISSING}
        changed = {number for number in used if self._archives[number].has_changed()}
        return {
            row: failed(Status.replaced)
            if self._numbers[row] in changed
            else own._replace(seek=seek, seek_row=row)
            for row, own in found.items()
        }

    def damaged_rows(self) -> Iterator[int]:
        """Compare the stored members on a disk with their checksums, which the core does not."""
        for number, archive in enumerate(self._archives):
            if type(archive.core) is bytes:
                rows = (self._numbers == number) & (self._members[:, _METHOD] == STORED)
                for row in np.flatnonzero(rows).tolist():
                    member = Member(*self._members[row].tolist())
                    if member.size <= MAX_ENCODED_BYTES and _read(archive, member).problem:
                        yield row

    def table(self, seek: bytes | None) -> _native.RangeTable:
        """For the core, which reads the stored members on a disk by itself."""
        files = [
            Container(file.core if type(file.core) is bytes else b"", file.identity, seek)
            for file in self._archives
        ]
        places = np.column_stack([self._numbers, self._members[:, :2]])
        return _native.member_table(files, places.reshape(-1))


def _read(archive: File, member: Member) -> ByteRange:
    try:
        with open(archive.core, "rb", 0) as stream:
            stream.seek(member.offset)
            return unpacked(member, stream.read(member.extent))
    except OSError as error:
        return failed(Status.os_error, error.errno or errno.EIO)


def unpacked(member: Member, stored: bytes) -> ByteRange:
    try:
        return in_memory(member.unpacked(stored))
    except DamagedError:
        return failed(Status.bad_magic)


def _by_archive(
    storage: Storage, root: str, paths: Sequence[bytes]
) -> dict[Archive, dict[int, str]]:
    """Return the names of the members by their rows."""
    names: dict[Archive, dict[int, str]] = defaultdict(dict)
    places: dict[str, tuple[Archive, str] | None] = {}
    for row, path in enumerate(paths):
        above, slash, name = os.fsdecode(path).rpartition("/")
        if (folder := above + slash) not in places:
            archive = storage.archive(whole := join(root, folder))
            places[folder] = (archive, archive.name_of(whole)) if archive else None
        if path and (place := places[folder]):
            names[place[0]][row] = f"{place[1]}/{name}" if place[1] else name
    return names
