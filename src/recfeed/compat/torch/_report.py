"""What the drop-in's `stats` and `explain` tell."""

from __future__ import annotations

from typing import Any

from recfeed._core.text import counted
from recfeed._loader import deferral, report
from recfeed._loader.error_policy import explanation
from recfeed.compat.torch._folder import NativeFolder
from recfeed.compat.torch._iterators import suits_threads

_STATS = (
    *("batches", "samples", "bad_samples", "workers_replaced", "deferred", "planned_in_python"),
    *("decoded_natively", "decoded_by_pillow", "without_table", "tables", "tables_mb"),
)


def stats(loader: Any) -> dict[str, float]:
    counts = report.stats_of(loader._policy, loader._tables)
    return {name: counts[name] for name in _STATS}


def explain(loader: Any) -> str:
    if loader._iterator is None:
        found = NativeFolder.recognise(loader, 0)
        folder, obstacle = (None, found) if isinstance(found, str) else (found, None)
    else:  # persistent workers keep the data set that they started with
        folder, obstacle = loader._iterator._builder.folder, loader._iterator._builder.obstacle
    counts = loader._policy.counts
    if folder is None:
        advice = "use rf.Loader on the files, with built-in steps, so that no Python runs"
        if not loader.num_workers:
            advice = "pass num_workers, so that batches are made while the model runs"
        lines = [
            ("read", f"user code: {type(loader.dataset).__name__}, since {obstacle}"),
            *deferral.describe(loader.dataset, loader.defer, counts, advice),
        ]
        lines += [report.tables_line(loader._tables)] if counts["deferred"] else []
        draws = "torch's own, for the same seed"
    else:
        decoded = f"{counts['decoded_natively']} decoded natively and "
        decoded += f"{counts['decoded_by_pillow']} by Pillow so far"
        lines = [("read", f"native: ImageFolder, {decoded}"), *folder.builder.pipeline.describe()]
        draws = "torch's order; the steps' own values, from torch's seed"
    kind = ("thread",) if suits_threads(loader, folder) else ("process", "processes")
    place = counted(loader.num_workers, *kind) if loader.num_workers else "the calling thread"
    return explanation([*lines, ("draws", draws), ("workers", place)])
