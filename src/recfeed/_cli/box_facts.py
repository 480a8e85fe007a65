"""What `recfeed info` says of a source's boxes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from recfeed._core.targets import Boxes
from recfeed._core.text import counted
from recfeed._sources.annotated import AnnotatedSource

_NAMED = 6  # classes and splits shown to a person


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
    return ", ".join(texts[:_NAMED] + ["..."] * (len(texts) > _NAMED))
