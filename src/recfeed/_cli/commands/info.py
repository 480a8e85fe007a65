"""`recfeed info`."""

from __future__ import annotations

import contextlib
import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import click
import numpy as np

from recfeed import FacePairs, ImageFolder, ImageList, Images, Paired, RecordIO, TarShards
from recfeed._cli import terminal
from recfeed._cli.command import CommandResult, WarningLog, command_body
from recfeed._cli.data import DataCommand, data_arguments, open_data
from recfeed._core.errors import SampleError, SampleFault, warn
from recfeed._core.targets import Boxes, Mask
from recfeed._core.text import byte_size, counted
from recfeed._sources.annotated import AnnotatedSource
from recfeed._sources.base import TARGET, Source
from recfeed._sources.lazy import Numerals
from recfeed._sources.paired import SecondImages
from recfeed._sources.recordio.catalogue import spread
from recfeed._sources.splits import all_by_default
from recfeed._sources.stored import StoredSource
from recfeed._sources.table.part import TablePart
from recfeed._tools.check.targets import count_instances, pixels_by_value

_FORMATS = {
    RecordIO: "RecordIO",
    ImageList: "image list",
    ImageFolder: "folder",
    Images: "images",
    FacePairs: "face pairs",
    Paired: "pairs",
    SecondImages: "second images",
    TarShards: "tar",
    TablePart: "table",
}
_CLASSES_SHOWN = 8  # classes shown to a person
_STATES = {
    ("idx", "none"): "none, so opening scans the whole .rec; `recfeed index --idx` writes one",
    ("idx", "stale"): "stale, so opening scans the whole .rec",
    ("seek", "none"): "none; `recfeed index` speeds up a first epoch",
    ("seek", "unusable"): "stale or damaged, and not used; run `recfeed index`",
}

_AT_ONCE = 8
_NO_LABELS = {"min": -1, "max": -1, "distinct": 1}

_BOX_ITEMS_SHOWN = 6  # classes and splits shown in the rows on boxes
_SHARES_SHOWN = 24


@click.command(cls=DataCommand, short_help="Say what a data set holds.")
@data_arguments
@command_body
def info(warning_log: WarningLog, paths: Sequence[str], options: dict[str, Any]) -> CommandResult:
    """Say what the data at PATH holds. PATH is anything that rf.open takes, and may be repeated.

    The number of samples, the class names and the state of the .idx and .seek files cover the
    whole set. Labels, sizes and image formats come from up to 256 samples spread through it, so a
    large set takes little longer than opening it. If one of those samples is bad, the exit status
    is 1. All splits are taken unless --split names one. Nothing is written.

    \b
    Examples:
      recfeed info recfeed-demo/photos
      recfeed info 'shards/*.rec' --json
    """
    with all_by_default():
        source = open_data(paths, options)
    positions = spread(len(source))
    with terminal.progress("Reading", len(positions)) as advance:
        stats = _read_stats(source, positions, advance)
    parts = source._apart()
    labels = getattr(parts[0], "_labels", None)
    names = source.classes
    boxes = _box_facts(source, parts, stats.targets)
    holders = [source, *parts]
    split_facts = {
        "splits": list(dict.fromkeys(s for own in holders for s in getattr(own, "_splits", ()))),
        "split": next(filter(None, (getattr(own, "_split", None) for own in holders)), None),
    }
    facts = {
        "samples": len(source),
        "parts": [_part(part) for part in parts],
        "labels": "class" if labels is None else labels.kind,
        "label_width": None if labels is None else labels.width,
        # A face set's classes have only numbers, and there may be millions.
        "classes": None if isinstance(names, Numerals | None) else list(names),
        "class_count": None if names is None else len(names),
        "fields": source.fields,
        **split_facts,
        "boxes": boxes and boxes | split_facts | _instance_facts(stats.targets),
        "examined": {
            "samples": len(positions),
            "labels": _label_range(stats.targets),
            "height": _range(stats.heights),
            "width": _range(stats.widths),
            "bytes": _range(stats.byte_counts),
            "formats": dict(stats.formats.most_common()),
            "decoded_natively": stats.native,
            "values": [
                {"dtype": dtype, "bands": bands, "samples": count}
                for (dtype, bands), count in stats.values.most_common()
            ],
            "class_shares": _class_shares(stats.mask_pixels, names),
            "target_scales": sorted(stats.target_scales),
        },
    }
    if names is None and _label_range(stats.targets) == _NO_LABELS:
        facts["labels"] = None
    view = [terminal.fields([*_whole_rows(facts), ("", ""), *_examined_rows(facts)])]
    return CommandResult(facts, view, stats.errors)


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


def _class_shares(pixels: Counter[int], names: Sequence[str] | None) -> list[dict[str, Any]]:
    total, count = pixels.total(), len(names or ())
    return [
        {"value": n, "name": names[n] if names and 0 <= n < count else None, "share": own / total}
        for n, own in pixels.most_common()
    ]


def _whole_rows(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    parts = facts["parts"]
    if parts[0]["path"] is not None:
        others = f" and {len(parts) - 1:,} more" if len(parts) > 1 else ""
        yield "path", parts[0]["path"] + others
    size = sum(part["bytes"] or 0 for part in parts)
    formats = list(dict.fromkeys(part["format"] for part in parts))
    yield "format", ", ".join(formats + [byte_size(size)] * bool(size))
    yield "samples", f"{facts['samples']:,}"
    if splits := sorted(facts["splits"], key=len):  # VOC has three long ones for each class
        yield "split", f"{facts['split'] or 'all'}, of {_some(splits)}"
    if hidden := sum(part.get("bookkeeping", 0) for part in parts):
        yield "hidden", counted(hidden, "bookkeeping record")
    width = f" of {facts['label_width']}" if facts["label_width"] else ""
    yield "labels", (facts["labels"] or "none") + width
    if classes := facts["classes"]:
        names = classes[:_CLASSES_SHOWN] + ["..."] * (len(classes) > _CLASSES_SHOWN)
        yield "classes", f"{len(classes):,}: {', '.join(names)}"
    elif facts["class_count"]:
        yield "classes", f"{facts['class_count']:,} identities, numbered from 0"
    if facts["fields"].keys() - {"image", TARGET}:
        yield "fields", ", ".join(f"{name} ({kind})" for name, kind in facts["fields"].items())
    yield from _box_rows(facts["boxes"], facts["samples"])
    for kind in ("idx", "seek"):
        states = Counter(part[kind] for part in parts if part[kind])
        for row, (state, count) in enumerate(states.items()):
            share = f"{count:,} of {len(parts):,}: " if count < len(parts) else ""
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
    kinds = [
        f"{v['samples']:,} with {counted(v['bands'], 'band')} of {v['dtype']}"
        for v in seen["values"]
    ]
    if kinds:
        yield "values", _some(kinds)
    if scales := seen["target_scales"]:
        yield "targets", f"{' or '.join(map(str, scales))} times the size of their images"
    if shares := seen["class_shares"]:
        texts = [f"{own['name'] or own['value']}: {own['share']:.1%}" for own in shares]
        yield "mask pixels", _some(texts, _SHARES_SHOWN)
    native = seen["decoded_natively"]
    yield "decoder", f"{native:,} native, {sum(seen['formats'].values()) - native:,} by Pillow"


@dataclass
class _SampleStats:
    """Statistics of the samples that were read. A list has an item for each valid one."""

    heights: list[int] = field(default_factory=list)
    widths: list[int] = field(default_factory=list)
    byte_counts: list[int] = field(default_factory=list)
    targets: list[Any] = field(default_factory=list)  # except masks and second images
    mask_pixels: Counter[int] = field(default_factory=Counter)  # by value
    target_scales: set[int] = field(default_factory=set)  # of second images
    values: Counter[tuple[str, int]] = field(default_factory=Counter)  # by dtype and bands
    formats: Counter[str] = field(default_factory=Counter)
    native: int = 0
    errors: list[SampleError] = field(default_factory=list)


def _read_stats(
    source: Source, positions: list[int], advance: Callable[[float], None]
) -> _SampleStats:
    """Read the samples. A baseline JPEG is checked to its end, any other image by its header."""
    stats = _SampleStats()
    warnings: dict[str, str] = {}
    for start in range(0, len(positions), _AT_ONCE):
        indices = positions[start : start + _AT_ONCE]
        chunk = source._fetch(indices)
        chunk.entries()  # finds cut files, and tells which decoder each image needs
        warnings = source._chunk_warnings(chunk, indices) | warnings
        for slot, index in enumerate(indices):
            try:
                if slot in chunk.faults:
                    raise chunk.faults[slot]
                plan, encoded = chunk.plan(slot), chunk.encoded(slot)
                is_native = slot not in chunk.by_pillow or slot in chunk.tableless
                kind = chunk.probes[slot].format or str(chunk._open(slot).format)
            except SampleFault as fault:
                stats.errors.append(source._error(index, fault))
                continue
            stats.heights.append(plan.height)
            stats.widths.append(plan.width)
            stats.byte_counts.append(len(encoded))
            if isinstance(target := chunk.values[TARGET][slot], Mask):
                stats.mask_pixels.update(pixels_by_value(target))
            elif slot in chunk.partner_files:
                stats.target_scales.add(len(target) // plan.height)
            else:
                stats.targets.append(target)
            with contextlib.suppress(SampleFault):  # a TIFF needs tifffile
                stored = chunk.stored_format(slot)
                stats.values[stored.dtype.name, stored.bands] += 1
            stats.formats[kind] += 1
            stats.native += is_native
        advance(len(indices))
    for message in warnings.values():
        warn(message)
    return stats


def _box_facts(source: Source, parts: Sequence[Any], examined: list[Any]) -> dict[str, Any] | None:
    """Count the boxes of the whole set if its annotations are in memory, else of `examined`."""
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
    names = source.classes
    for label, count in zip(*np.unique(np.concatenate(labels), return_counts=True), strict=True):
        by_class[names[label] if names and label < len(names) else str(label)] += int(count)
    return {
        "samples": len(per_image),
        "count": int(per_image.sum()),
        "difficult": int(np.concatenate(difficult).sum()),
        "crowd": int(np.concatenate(crowd).sum()),
        "samples_with_none": int((per_image == 0).sum()),
        "most_in_a_sample": int(per_image.max(initial=0)),
        "by_class": dict(by_class.most_common()),
    }


def _instance_facts(examined: list[Any]) -> dict[str, Any]:
    counts: Counter[str] = Counter()
    for target in examined:
        counts.update(count_instances(target) if isinstance(target, Boxes) else {})
    return {"instances": dict(counts)} if counts else {}


def _box_rows(boxes: dict[str, Any] | None, samples: int) -> Iterator[tuple[str, str]]:
    if boxes is None:
        return
    flagged = [f"{boxes[flag]:,} {flag}" for flag in ("difficult", "crowd") if boxes[flag]]
    extent = "" if boxes["samples"] == samples else f" in {counted(boxes['samples'], 'sample')}"
    yield "boxes", ", ".join([f"{boxes['count']:,}{extent}", *flagged])
    empty = f"; none in {counted(n, 'sample')}" if (n := boxes["samples_with_none"]) else ""
    yield "per sample", f"up to {boxes['most_in_a_sample']:,}{empty}"
    if counts := boxes.get("instances"):
        found = ", ".join(f"{count:,} {name}" for name, count in counts.items())
        yield "with", f"{found} in the samples examined"
    if boxes["by_class"]:
        yield "by class", _some([f"{name}: {n:,}" for name, n in boxes["by_class"].items()])


def _some(texts: list[str], most: int = _BOX_ITEMS_SHOWN) -> str:
    return ", ".join(texts[:most] + ["..."] * (len(texts) > most))
