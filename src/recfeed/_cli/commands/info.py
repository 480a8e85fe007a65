"""`recfeed info`."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import click
import numpy as np

from recfeed import FacePairs, ImageFolder, ImageList, Images, RecordIO, TarShards
from recfeed._cli import terminal
from recfeed._cli.command import Heard, Report, reporting
from recfeed._cli.data import DataCommand, data_arguments, open_data, parts_of
from recfeed._core.errors import SampleError, SampleFault, warn
from recfeed._core.targets import Boxes
from recfeed._core.text import byte_size, counted
from recfeed._sources import pillow
from recfeed._sources.annotated import AnnotatedSource
from recfeed._sources.base import Source
from recfeed._sources.lazy import Numerals
from recfeed._sources.recordio.catalogue import spread
from recfeed._sources.stored import StoredSource

_FORMATS = {
    RecordIO: "RecordIO",
    ImageList: "image list",
    ImageFolder: "folder",
    Images: "images",
    FacePairs: "face pairs",
    TarShards: "tar",
}
_NAMED = 8  # classes shown to a person
_STATES = {
    ("idx", "none"): "none, so opening scans the whole .rec; `recfeed index --idx` writes one",
    ("idx", "stale"): "stale, so opening scans the whole .rec",
    ("seek", "none"): "none; `recfeed index` speeds up a first epoch of JPEGs",
    ("seek", "unusable"): "stale or damaged, and not used; run `recfeed index`",
}

_AT_ONCE = 8

_NAMED_WITH_BOXES = 6  # classes and splits shown in the rows on boxes


@click.command(cls=DataCommand, short_help="Say what a data set holds.")
@data_arguments
@reporting
def info(heard: Heard, paths: Sequence[str], options: dict[str, Any]) -> Report:
    """Say what PATH holds: a .rec, a .lst, a VOC, COCO or YOLO set, a folder, or several as one.

    The number of samples is exact. Labels, sizes and image formats come from up to 256 samples
    spread through the data, so a large set takes little longer than opening it. If one of those
    is bad, the exit status is 1. Nothing is written.

    \b
    Examples:
      recfeed info train.rec
      recfeed info 'shards/*.rec' --json
    """
    source = open_data(paths, options)
    positions = spread(len(source))
    with terminal.progress("Reading", len(positions)) as advance:
        found = survey(source, positions, advance)
    parts = parts_of(source)
    labels = getattr(parts[0], "_labels", None)
    names = source.classes
    facts = {
        "samples": len(source),
        "parts": [_part(part) for part in parts],
        "labels": "class" if labels is None else labels.kind,
        "label_width": None if labels is None else labels.width,
        # A face set's classes have only numbers, and there may be millions.
        "classes": None if isinstance(names, Numerals | None) else list(names),
        "class_count": None if names is None else len(names),
        "boxes": box_facts(source, parts, found.targets),
        "examined": {
            "samples": len(positions),
            "labels": _label_range(found.targets),
            "height": _range(found.heights),
            "width": _range(found.widths),
            "bytes": _range(found.byte_counts),
            "formats": dict(found.formats.most_common()),
            "decoded_natively": found.native,
        },
    }
    if isinstance(source, Images):
        facts["labels"] = None
    view = [terminal.fields([*_whole_rows(facts), ("", ""), *_examined_rows(facts)])]
    return Report(facts, view, found.errors)


def _part(part: StoredSource) -> dict[str, Any]:
    idx = seek = size = hidden = None
    if isinstance(part, RecordIO):
        size, hidden = part._file.size, len(part._bookkeeping) if part._is_faces else None
        idx = "none" if part._index_path is None else "stale" if part._is_scanned else "in use"
    if part._seek_path is not None:
        exists = part._storage.exists(part._seek_path)
        seek = "in use" if part._seek else "unusable" if exists else "none"
    return {
        "path": part._path,
        "format": _FORMATS.get(type(part), type(part).__name__) if hidden is None else "face set",
        "samples": len(part),
        "bytes": size,
        "idx": idx,
        "seek": seek,
        **({} if hidden is None else {"bookkeeping": hidden}),
    }


def _range(values: Sequence[float]) -> dict[str, float] | None:
    if not values:
        return None
    return {"min": min(values), "median": statistics.median_low(values), "max": max(values)}


def _label_range(targets: list[Any]) -> dict[str, float] | None:
    numbers = [t for t in targets if isinstance(t, (int, float)) and math.isfinite(t)]
    if not numbers:
        return None
    return {"min": min(numbers), "max": max(numbers), "distinct": len(set(numbers))}


def _whole_rows(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    parts = facts["parts"]
    if parts[0]["path"] is not None:
        others = f" and {len(parts) - 1:,} more" if len(parts) > 1 else ""
        yield "path", parts[0]["path"] + others
    size = sum(part["bytes"] or 0 for part in parts)
    formats = list(dict.fromkeys(part["format"] for part in parts))
    yield "format", ", ".join(formats + [byte_size(size)] * bool(size))
    yield "samples", f"{facts['samples']:,}"
    if hidden := sum(part.get("bookkeeping", 0) for part in parts):
        yield "hidden", counted(hidden, "bookkeeping record")
    width = f" of {facts['label_width']}" if facts["label_width"] else ""
    yield "labels", (facts["labels"] or "none") + width
    if classes := facts["classes"]:
        names = classes[:_NAMED] + ["..."] * (len(classes) > _NAMED)
        yield "classes", f"{len(classes):,}: {', '.join(names)}"
    elif facts["class_count"]:
        yield "classes", f"{facts['class_count']:,} identities, numbered from 0"
    yield from box_rows(facts["boxes"], facts["samples"])
    for kind in ("idx", "seek"):
        states = Counter(part[kind] for part in parts if part[kind])
        for row, (state, count) in enumerate(states.items()):
            share = f"{count:,} of {len(parts):,}: " if len(parts) > 1 else ""
            yield "" if row else f".{kind}", share + _STATES.get((kind, state), state)


def _examined_rows(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    seen = facts["examined"]
    extent = "which is all" if seen["samples"] == facts["samples"] else "spread through the data"
    yield "examined", f"{counted(seen['samples'], 'sample')}, {extent}"
    if not seen["formats"]:
        return
    if facts["labels"] and (labels := seen["labels"]):
        low, high = (
            f"{v:g}" if isinstance(v, float) else v for v in map(labels.get, ("min", "max"))
        )
        count = labels["distinct"]
        yield "labels", f"all {low}" if count == 1 else f"{low} to {high}, {count:,} different"
    for name, key, form in (
        ("height", "height", str),
        ("width", "width", str),
        ("file size", "bytes", byte_size),
    ):
        low, middle, high = (form(seen[key][which]) for which in ("min", "median", "max"))
        yield name, low if low == high else f"{low} to {high}, median {middle}"
    yield "images", ", ".join(f"{count:,} {kind}" for kind, count in seen["formats"].items())
    native = seen["decoded_natively"]
    yield "decoder", f"{native:,} native, {sum(seen['formats'].values()) - native:,} by Pillow"


@dataclass
class Survey:
    """The lists have an item for each sound sample."""

    heights: list[int] = field(default_factory=list)
    widths: list[int] = field(default_factory=list)
    byte_counts: list[int] = field(default_factory=list)
    targets: list[Any] = field(default_factory=list)
    formats: Counter[str] = field(default_factory=Counter)
    native: int = 0
    errors: list[SampleError] = field(default_factory=list)


def survey(source: Source, positions: list[int], advance: Callable[[float], None]) -> Survey:
    """Baseline JPEGs are checked to their end. Of other images only the header is read."""
    found = Survey()
    remarks: dict[str, str] = {}
    for start in range(0, len(positions), _AT_ONCE):
        indices = positions[start : start + _AT_ONCE]
        chunk, targets = source._fetch(indices)
        chunk.entries()  # finds cut files, and tells which decoder each image needs
        remarks = source._remarks(chunk, indices) | remarks
        for slot, index in enumerate(indices):
            try:
                if slot in chunk.faults:
                    raise chunk.faults[slot]
                plan, encoded = chunk.plan(slot), chunk.encoded(slot)
                is_native = slot not in chunk.by_pillow or slot in chunk.progressive
                kind = "JPEG" if is_native else str(pillow.open_image(encoded).format)
            except SampleFault as fault:
                found.errors.append(source._error(index, fault))
                continue
            found.heights.append(plan.height)
            found.widths.append(plan.width)
            found.byte_counts.append(len(encoded))
            found.targets.append(targets[slot])
            found.formats[kind] += 1
            found.native += is_native
        advance(len(indices))
    for message in remarks.values():
        warn(message)
    return found


def box_facts(source: Any, parts: Sequence[Any], examined: list[Any]) -> dict[str, Any] | None:
    """Counts of the whole set where its annotations are at hand, else of the targets examined."""
    is_whole = all(isinstance(part, AnnotatedSource) for part in parts)
    if is_whole:
        counts, labels, difficult, crowd = zip(*(p._table.tally() for p in parts), strict=True)
    elif boxes := [target for target in examined if isinstance(target, Boxes)]:
        columns = (([len(b)], b.labels, b.difficult, b.crowd) for b in boxes)
        counts, labels, difficult, crowd = zip(*columns, strict=True)
    else:
        return None
    per_image = np.sort(np.concatenate(counts))
    by_class: Counter[str] = Counter()
    for label, count in zip(*np.unique(np.concatenate(labels), return_counts=True), strict=True):
        is_named = source.classes is not None and label < len(source.classes)
        by_class[source.classes[label] if is_named else str(label)] += int(count)
    return {
        "samples": len(per_image),
        "count": int(per_image.sum()),
        "difficult": int(np.concatenate(difficult).sum()),
        "crowd": int(np.concatenate(crowd).sum()),
        "samples_with_none": int((per_image == 0).sum()),
        "most_in_a_sample": int(per_image.max(initial=0)),
        "by_class": dict(by_class.most_common()),
        "splits": list(dict.fromkeys(s for p in parts for s in getattr(p, "_splits", ()))),
        "split": getattr(parts[0], "_split", None),
    }


def box_rows(boxes: dict[str, Any] | None, samples: int) -> Iterator[tuple[str, str]]:
    if boxes is None:
        return
    if splits := sorted(boxes["splits"], key=len):  # VOC has three long ones for each class
        taken = boxes["split"] or "all"
        yield "split", f"{taken}, of {_some(splits)}"
    flagged = [f"{boxes[flag]:,} {flag}" for flag in ("difficult", "crowd") if boxes[flag]]
    extent = "" if boxes["samples"] == samples else f" in {counted(boxes['samples'], 'sample')}"
    yield "boxes", ", ".join([f"{boxes['count']:,}{extent}", *flagged])
    empty = f"; none in {counted(n, 'sample')}" if (n := boxes["samples_with_none"]) else ""
    yield "per sample", f"up to {boxes['most_in_a_sample']:,}{empty}"
    if boxes["by_class"]:
        yield "by class", _some([f"{name}: {n:,}" for name, n in boxes["by_class"].items()])


def _some(texts: list[str]) -> str:
    return ", ".join(texts[:_NAMED_WITH_BOXES] + ["..."] * (len(texts) > _NAMED_WITH_BOXES))
