"""Writes face sets as InsightFace's packers do, with none of recfeed's code."""

import itertools
import struct

from support import jpegs

FACES = jpegs(7, 16, 16)


def record(label, key, body=b""):
    labels = label if isinstance(label, (list, tuple)) else ()
    header = struct.pack(
        f"<IfQQ{len(labels)}f", len(labels), 0 if labels else label, key, 0, *labels
    )
    payload = header + body
    return struct.pack("<II", 0xCED7230A, len(payload)) + payload + bytes(-len(payload) % 4)


def write_records(folder, records, *, index=True, ids=True, name="train"):
    """`records` are (key, label, body). Gives the .rec and the offset of each key."""
    folder.mkdir(exist_ok=True)
    stored = [record(label, key * ids, body) for key, label, body in records]
    starts = itertools.accumulate(map(len, stored), initial=0)
    offsets = {key: at for (key, _, _), at in zip(records, starts, strict=False)}
    path = folder / f"{name}.rec"
    path.write_bytes(b"".join(stored))
    if index:
        path.with_suffix(".idx").write_text("".join(f"{k}\t{at}\n" for k, at in offsets.items()))
    return path, offsets


def face_records(sizes, *, classes=None, first_key=1, pairs=False, zero="middle", body=b""):
    """The records of the indexed layout, and the class of each image."""
    bounds = list(itertools.accumulate(sizes, initial=first_key))
    classes = range(len(sizes)) if classes is None else classes
    labels = [label for label, size in zip(classes, sizes, strict=True) for _ in range(size)]
    images = [
        (key, [label, 1] if pairs else label, FACES[key % len(FACES)])
        for key, label in enumerate(labels, first_key)
    ]
    identities = [(k, span, body) for k, span in enumerate(itertools.pairwise(bounds), bounds[-1])]
    header = [(0, [bounds[-1], bounds[-1] + len(sizes)], body)]
    parts = {
        "first": header + images + identities,
        "middle": images + header + identities,
        "last": images + identities + header,
    }
    return parts[zero], labels
