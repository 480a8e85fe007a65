"""Lists a `.rec`'s records: from its `.idx` if that can be trusted, and otherwise by a scan."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import FormatError, printable, warn
from recfeed._io import File, share_of
from recfeed._sources.issues import is_tolerant
from recfeed._sources.recordio import idx, rec, unlisted
from recfeed._sources.recordio.idx import Packed, Packer

SPREAD = 256  # the most entries that opening looks at


def spread(count: int, most: int = SPREAD) -> list[int]:
    """Return up to `most` evenly spaced positions, including the first and the last."""
    taken = min(count, most)
    return [i * (count - 1) // max(taken - 1, 1) for i in range(taken)]


def records_of(
    file: File, listing: File | None, *, may_be_partial: bool = True, stated: int | None = None
) -> tuple[idx.Index, bool]:
    """Return an index of the records, and whether a scan made it.

    Args:
        listing: the `.idx`.
        may_be_partial: whether that may leave records out, as when the user has named it.
        stated: the number of records that the `.meta` file gives.
    """
    if file.size == 0:
        raise FormatError(
            f"{printable(file.path)} is empty: it holds no records. Pack the data again."
        )
    if listing is None:
        return _scanned(file), True
    index = idx.read(listing)
    extent = _extent_of(index, file.size)
    if _is_stale(file, extent):
        rebuilt = _scanned(file)
        rebuilt.issues = index.issues
        warn(
            f"{listing.path} is stale: its {len(index)} entries do not point at the records "
            f"of {file.path}. A scan found {len(rebuilt)} records, which are used instead. "
            "The file is unchanged; remove it, or have `recfeed repair` write a new set."
        )
        return rebuilt, True
    if extent.lost:
        warn(
            f"{file.path} ends at byte {file.size}, before {extent.lost} of the {len(index)} "
            f"records that {listing.path} lists. The copy may be incomplete; reading those records "
            "will fail. `recfeed check` lists them, and `recfeed repair` writes a valid copy."
        )
    elif not (may_be_partial or is_tolerant()):
        _require_whole(file, listing.path, index, stated)
    return index, False


def require_records(file: File) -> None:
    """Refuse a file that has no record in its first megabyte."""
    if not any(rec.are_starts(file, rec.scan(file, 0, 1 << 20).offsets.tolist())):
        raise _not_recordio(file.path)


def _scanned(file: File) -> idx.Index:
    # Scanning a large file of another kind would take minutes, only to find nothing.
    if file.size > unlisted.SCANNED_BYTES:
        require_records(file)
    offsets, ids = Packer(), Packer(np.uint64)
    for found, their_ids, _ in rec.scan_parts(file, 0, file.size):
        offsets.add(found)
        ids.add(their_ids)
    keys = ids.finish()
    if len(keys) == 1 and not any(rec.are_starts(file, [0])):
        raise _not_recordio(file.path)
    # Packers copy the key into the header, or leave 0 there.
    return idx.Index(keys if _are_distinct(keys) else Packed.counting(len(keys)), offsets.finish())


def _are_distinct(ids: Packed) -> bool:
    ordered = ids.array()
    ordered.sort()
    known = ordered[: np.searchsorted(ordered, rec.NO_ID)]
    return len(known) > 0 and not (known[1:] == known[:-1]).any()


def _not_recordio(path: str) -> FormatError:
    return FormatError(
        f"{printable(path)} is not a RecordIO file: no record starts in it. It may be an "
        "unfinished download, a Git LFS pointer or an archive. If only its start is damaged, "
        "`recfeed repair` finds the rest."
    )


class _Extent(NamedTuple):
    """A summary of where an index points in its `.rec`."""

    lost: int  # entries beyond the end of the file
    last: int  # the highest offset inside it, or -1
    later: NDArray[np.int64]  # many of the offsets inside it other than 0, evenly spread


def _extent_of(index: idx.Index, size: int) -> _Extent:
    lost, last, later = 0, -1, [np.empty(0, np.int64)]
    for offsets in map(index.offsets_at, map(index.piece_rows, index.starts())):
        inside = offsets[offsets < size]
        lost += len(offsets) - len(inside)
        last = int(inside.max(initial=last))
        later.append(inside[inside > 0][:: 1 + len(index) // 65536].copy())
    return _Extent(lost, last, np.concatenate(later))


def _is_stale(file: File, extent: _Extent) -> bool:
    if extent.last < 0:
        return True
    # Every packing has a record at 0, so that entry is no evidence, unless it misses.
    if extent.last == 0 and extent.lost:
        # A file that was merely cut before its second entry holds one record and no other.
        return rec.are_starts(file, [0, rec.scan(file, 0, 1).end]) != [True, False]
    offsets = sorted(
        {*extent.later[spread(len(extent.later), share_of(SPREAD - 1, 8))].tolist(), extent.last}
    )
    hits = rec.are_starts(file, offsets)
    return 2 * sum(hits) < len(hits)


def _require_whole(file: File, index_path: str, index: idx.Index, stated: int | None) -> None:
    is_short = stated is not None and stated > len(index)
    if not is_short and not len(found := unlisted.unlisted_images(file, index)):
        return
    sign = f"its .meta file counts {stated}" if is_short else f"not the one at byte {found[0]}"
    raise FormatError(
        printable(
            f"{index_path} lacks records of {file.path}: it lists {len(index)}, but {sign}. Remove "
            "the index to read them all, or have `recfeed repair` write a new set. If it leaves "
            f"them out on purpose, pass index={index_path!r}."
        )
    )
