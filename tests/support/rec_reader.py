"""A reader of .rec files that shares no code with recfeed."""

import struct
from typing import NamedTuple

import numpy as np

from support.files import offsets_of


class Record(NamedTuple):
    key: int
    id: int
    label: float | list[float]
    image: bytes


def records(path):
    """Of a .rec in which none is split."""
    data, found = path.read_bytes(), []
    keys = [int(line.split("\t")[0]) for line in path.with_suffix(".idx").read_text().splitlines()]
    for key, offset in zip(keys, offsets_of(path), strict=True):
        magic, length, count, label, record_id = struct.unpack_from("<IIIfQ", data, offset)
        assert (magic, length >> 29) == (0xCED7230A, 0)
        if count:
            label = np.frombuffer(data, "<f4", count, offset + 32).tolist()
        found.append(
            Record(key, record_id, label, data[offset + 32 + 4 * count : offset + 8 + length])
        )
    return found
