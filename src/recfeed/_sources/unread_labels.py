"""Notices labels that lie beside a set's images in a form that recfeed does not read."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence

from recfeed._sources.folders import having, stem

# Of a file that annotates the one image of the same name.
ANNOTATION_SUFFIXES = (
    *(".json", ".xml", ".yaml", ".csv", ".mat", ".npy", ".npz", ".pts", ".ann", ".gt"),
    *(".cls", ".label", ".labels", ".lbl", ".pkl", ".pickle", ".pyd", ".pth", ".pt"),
    *(".ten", ".tb", ".mp", ".msg", ".msgpack", ".cbor"),
)
HEAD_BYTES = 1 << 16

_TABLES = (".parquet", ".arrow", ".feather", ".xlsx", ".xls", ".ods", ".mat")
_TEXTS = (".csv", ".tsv", ".jsonl", ".ndjson", ".lst", ".txt", ".json", ".xml")
_OF_LABELS = re.compile(r"label|annot|target|truth|^(gt|y)([-_.]|$)", re.I)
_OF_CAPTIONS = re.compile(r"caption|text|prompt|note|descr", re.I)
_OF_OTHER_THINGS = re.compile(
    r"readme|licen[cs]e|copyright|credit|attribution|citation|source|url|sum|md5|sha|\blog", re.I
)
_WORD = re.compile(rb"[^\s,;|\"'<>:/\\\[\]{}]+")
_TRIES = 32  # the most text files whose content is looked at


def unread_labels(
    images: Sequence[str], others: Sequence[str], head_of: Callable[[str], bytes]
) -> str | None:
    """Return one of the `others` that seems to hold labels of the `images`, if there is one.

    That is a file for each of most images, unless it is a caption, or a table that is named for
    labels or that names the images.

    Args:
        head_of: gives the first `HEAD_BYTES` of one of the `others`.
    """
    if not others:
        return None
    stems = {_bare(path) for path in images}
    folders = set(map(posixpath.dirname, images))
    each = [path for path in others if _bare(path) in stems]
    captions = {
        path
        for path in having((".txt", ".caption"), each)
        if posixpath.dirname(path) in folders or _OF_CAPTIONS.search(path)
    }
    # A captioned image's .json only says where it came from.
    suffixes = (".txt", *(s for s in ANNOTATION_SUFFIXES if not (captions and s == ".json")))
    notes = [path for path in having(suffixes, each) if path not in captions]
    if 2 * len(notes) > len(stems) or len(notes) >= _TRIES:
        return notes[0]
    rest = [p for p in others if _bare(p) not in stems and not _OF_OTHER_THINGS.search(_bare(p))]
    for path in having((*_TABLES, *_TEXTS, *ANNOTATION_SUFFIXES, ".h5"), rest):
        if _OF_LABELS.search(_bare(path)) or path.lower().endswith(_TABLES):
            return path
    names = set(map(posixpath.basename, images))
    # Some cameras and photo services describe each picture in a file such as 1.jpg.json.
    tables = [path for path in having(_TEXTS, rest) if _bare(path) not in names][:_TRIES]
    return next((path for path in tables if _describes(head_of(path), names, stems)), None)


def _bare(path: str) -> str:
    return stem(posixpath.basename(path))


def _encoded(names: Iterable[str]) -> set[bytes]:
    # A name with spaces is known by its last word.
    return {name.encode(errors="replace").rpartition(b" ")[2] for name in names}


def _describes(head: bytes, names: set[str], stems: set[str]) -> bool:
    """Whether a text names the images, and says more than their paths."""
    head = head.replace(b"\0", b"")  # UTF-16 then matches too
    words = set(_WORD.findall(head))
    if not re.search(rb"\S[\t,;|:>]+ *\S|\.[A-Za-z]+ +\S", head):
        return False
    # Short numbers are in any table, so as stems they must be nearly all there.
    named, by_stem = words & _encoded(names), words & _encoded(stems)
    enough = min(len(stems), 50) if all(map(bytes.isdigit, by_stem)) else min(len(stems), 3)
    return len(named) >= min(len(names), 2) or len(by_stem) >= enough
