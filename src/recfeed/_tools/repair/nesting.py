"""Tells real records from those that were only bytes in the payload of a damaged one.

A writer cuts out each magic word that lies at a multiple of 4 in its record, so a record inside
another is out of line with it. A real one is out of line with its neighbours only if bytes were
put in or taken out. Such a run is kept unless something speaks against it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from recfeed._io import File
from recfeed._tools.check.frames import HEADER_BYTES, Records, frame_bytes
from recfeed._tools.repair.keys import are_keys

_HOST_SIZES = 4  # a run that is so many times the largest record lay in no payload


def sort_out(
    file: File,
    records: Records,
    ids: NDArray[np.int64],
    is_listed: NDArray[np.bool_],
    is_sound: Callable[[int], bool],
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Masks of the records that were inside others, and of those that may have been."""
    runs = records.runs()
    is_nested, is_doubtful = np.zeros((2, len(records)), bool)
    for run in _out_of_line(records, runs, file.size, is_listed):
        is_doubtful[run.start : run.stop] = True
    if not is_doubtful.any():
        return is_nested, is_doubtful
    real = np.flatnonzero(~is_doubtful)
    lists_all = 10 * is_listed.sum() >= 9 * len(real) > 0
    has_keys = len(real) > 0 and are_keys(ids)
    taken, steps = np.sort(ids[real]), np.diff(ids)[records.offsets[1:] == records.ends[:-1]]
    is_rising = 10 * (steps > 0).sum() >= 8 * len(steps) > 0
    for run in (run for run in runs if is_doubtful[run.start]):
        own, at = ids[run.start : run.stop], int(real.searchsorted(run.start))
        start = int(records.ends[real[at - 1]]) if at else 0
        stop = int(records.offsets[real[at]]) if at < len(real) else file.size
        # The ids on either side may be damaged too.
        near = real[max(at - 2, 0) : at + 2]
        is_ordered = (
            is_rising
            and at < len(real)
            and (np.diff(ids[near], prepend=-1) > 0).all()
            and all(map(is_sound, records.offsets[near].tolist()))
        )
        low = ids[real[at - 1]] if at else -1
        is_between = is_ordered and ((low < own) & (own < ids[real[at]])).any()
        is_nested[run.start : run.stop] = (
            lists_all
            or _is_one_frame(file, start, stop)
            or (has_keys and bool((taken[taken.searchsorted(own) % len(taken)] == own).all()))
            # A face set has its key 0 after the images.
            or (is_ordered and not is_between and 0 not in own)
        )
        is_doubtful[run.start : run.stop] = not is_between
    return is_nested, is_doubtful & ~is_nested


def _out_of_line(
    records: Records, runs: list[range], size: int, is_listed: NDArray[np.bool_]
) -> Iterator[range]:
    lines = [int(records.offsets[run.start]) % 4 for run in runs]
    most = _HOST_SIZES * int((records.ends - records.offsets).max())
    # Two shifts may cancel out, so being in line counts only where no index says more, and only
    # if a later run bears it out.
    trusted, has_index = 0, 2 * is_listed.sum() > len(records)
    for run, before, line, after in zip(runs, [0, *lines], lines, [*lines[1:], None], strict=False):
        start, end = records.offsets[run.start], records.ends[run[-1]]
        is_in_line = line == before == trusted == after and not has_index
        is_free = start == 0 or end == size or end - start > most
        if is_in_line or is_free or is_listed[run.start : run.stop].any():
            trusted = line
        else:
            yield run


def _is_one_frame(file: File, start: int, stop: int) -> bool:
    """Whether a length at `start`, after a broken magic word, leads just to `stop`."""
    word = int.from_bytes(file.read(start, HEADER_BYTES)[4:], "little")
    return start + frame_bytes(word) == stop
