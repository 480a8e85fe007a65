"""Writes .rec files whose records are known one by one, and damages them at random."""

import functools
import struct

import numpy as np

import recfeed as rf
from support import encode, picture
from support.sources import write_seek

MAGIC = struct.pack("<I", 0xCED7230A)
LAYOUTS = ("counting", "shuffled", "named", "faces")
ACCIDENTS = ("flip", "zero", "insert", "delete", "cut")
INNER_ID = 5000  # of the records inside payloads


def framed(payload):
    """As the format describes it, with none of the product's code."""
    cuts = [at for at in range(0, len(payload), 4) if payload[at : at + 4] == MAGIC]
    pieces = [payload[a + 4 : b] for a, b in zip([-4, *cuts], [*cuts, None], strict=True)]
    flags = [1, *[2] * (len(pieces) - 2), 3] if cuts else [0]
    return b"".join(
        MAGIC + struct.pack("<I", flag << 29 | len(piece)) + piece + bytes(-len(piece) % 4)
        for flag, piece in zip(flags, pieces, strict=True)
    )


def record(label, record_id, body=b""):
    if isinstance(label, list):
        return framed(struct.pack("<IfQQ2f", 2, 0, record_id, 0, *label) + body)
    return framed(struct.pack("<IfQQ", 0, label, record_id, 0) + body)


def commented(jpeg, comment):
    """The comment starts at byte 6."""
    return jpeg[:2] + b"\xff\xfe" + struct.pack(">H", len(comment) + 2) + comment + jpeg[2:]


@functools.cache
def image(n):
    """Some are split by magic words, and some hold whole records, at each alignment."""
    pixels = picture(16 + 8 * (n % 3), 16 + 8 * (n % 4), n)
    jpeg = encode(pixels, quality=60 + n)
    inner = record(1, INNER_ID + n, encode(picture(8, 8, n), "PNG"))
    if n % 6 == 1:
        return commented(jpeg, b".." + MAGIC * 2 + b"between." + MAGIC)
    if n % 6 == 3:
        return commented(jpeg, b"." * (n // 6 % 4) + inner * 2)
    return encode(pixels[:12], "PNG") if n % 6 == 4 else jpeg


def records_of(layout, count=24):
    """Each key's stored bytes, in the order of the file."""
    if layout == "faces":
        first, people = count + 1, count // 4
        images = {n + 1: record([n // 4, 1], n + 1, image(n)) for n in range(count)}
        ranges = {first + n: record([4 * n + 1, 4 * n + 5], first + n) for n in range(people)}
        return images | {0: record([first, first + people], 0)} | ranges
    if layout == "named":
        return {f"photo {n}": record(n % 3, 0, image(n)) for n in range(count)}
    keys = [n * 7 % count * 3 + 1 if layout == "shuffled" else n for n in range(count)]
    return {key: record(n % 3, key, image(n)) for n, key in enumerate(keys)}


def write_set(path, records, idx=True, seek=False):
    path.write_bytes(b"".join(records.values()))
    if idx:
        offsets = np.cumsum([0, *map(len, records.values())])
        lines = (f"{key}\t{offset}\n" for key, offset in zip(records, offsets, strict=False))
        path.with_suffix(".idx").write_text("".join(lines))
    if seek:
        write_seek(rf.open(path))
    return path


def read_set(path):
    """Each key's stored bytes, in the order of the index. Keys are text."""
    rows = [line.split("\t") for line in path.with_suffix(".idx").read_text().splitlines()]
    data, offsets = path.read_bytes(), [int(offset) for _, offset in rows]
    stored = {
        k: data[a:b] for (k, _), a, b in zip(rows, offsets, [*offsets[1:], None], strict=True)
    }
    assert len(stored) == len(rows)
    return stored


class Wreck:
    """A file's bytes, with where each was at first, or -1 for a changed or new one."""

    def __init__(self, records):
        self.data = np.frombuffer(b"".join(records.values()), np.uint8).copy()
        self.origin = np.arange(len(self.data))
        self.bounds = np.cumsum([0, *map(len, records.values())])
        self.keys = list(records)

    def suffer(self, accident, rng):
        at, count = int(rng.integers(len(self.data))), int(rng.choice([3, 9, 100, 2500]))
        count = int(rng.integers(1, count))
        if rng.random() < 0.4:  # frame headers are few of the bytes, but most of the trouble
            starts = np.flatnonzero(np.isin(self.origin, self.bounds))
            at = min(int(rng.choice(starts) + rng.integers(8)), len(self.data) - 1)
        if accident == "flip":
            self._overwrite(at, self.data[at : at + 1] ^ np.uint8(1 << rng.integers(8)))
        elif accident == "zero":
            self._overwrite(at, np.zeros_like(self.data[at : at + count]))
        elif accident == "insert":
            self.data = np.insert(self.data, at, rng.integers(256, size=count, dtype=np.uint8))
            self.origin = np.insert(self.origin, at, [-1] * count)
        else:
            gone = slice(at, at + count) if accident == "delete" else slice(max(at, 9000), None)
            self.data, self.origin = np.delete(self.data, gone), np.delete(self.origin, gone)

    def untouched(self):
        """For each key whose record is as it was, where that lies now."""
        found = {}
        for key, start, end in zip(self.keys, self.bounds, self.bounds[1:], strict=False):
            for at in np.flatnonzero(self.origin == start):
                if np.array_equal(self.origin[at : at + end - start], np.arange(start, end)):
                    found[key] = range(at, at + end - start)
        return found

    def stretches(self):
        """The two ends of each part of the file that lies between untouched records."""
        whole = self.untouched()
        place = {key: n for n, key in enumerate(self.keys)}
        found, end, last = [], 0, -1
        for key, span in [*whole.items(), (None, range(len(self.data), 0))]:
            if span.start != end or place.get(key, len(self.keys)) != last + 1:
                found.append((end, span.start))
            end, last = span.stop, place.get(key)
        return found

    def _overwrite(self, at, values):
        span = slice(at, at + len(values))
        self.origin[span][self.data[span] != values] = -1
        self.data[span] = values
