"""What a loader's `stats` and `explain` tell."""

from __future__ import annotations

from collections.abc import Mapping

from recfeed._core import status, user_code
from recfeed._loader import deferral, readahead
from recfeed._loader.error_policy import ErrorPolicy, explanation
from recfeed._loader.image_builder import ImageBuilder
from recfeed._loader.order import Order
from recfeed._loader.producer import Producer
from recfeed._loader.seek_tables import SeekTables
from recfeed._sources.base import Source

_COUNTS = (
    *("batches", "samples", "decoded_natively", "decoded_by_pillow", "planned_in_python"),
    *("deferred", "without_table", "workers_replaced"),
    *readahead.COUNTS,
)


def stats_of(policy: ErrorPolicy, seek_tables: SeekTables) -> dict[str, float]:
    counts, (tables, table_bytes, _) = policy.counts, seek_tables.usage()
    return {
        **{name: counts[name] for name in _COUNTS},
        "bad_samples": len(policy.errors),
        "waited_s": float(counts["waited_s"]),
        "read_waited_s": float(counts["read_waited_s"]),
        "read_mb": counts["read_bytes"] / 2**20,
        "tables": tables,
        "tables_mb": table_bytes / 2**20,
    }


def explain(producer: Producer, order: Order, policy: ErrorPolicy, tables: SeekTables) -> str:
    builder, read_ahead, running = (
        producer.builder,
        producer.read_ahead,
        producer.workers.running(),
    )
    stats, counts = stats_of(policy, tables), policy.counts
    source, output, collate = builder.source, builder.output, builder.collate
    plain = f"{type(source).__name__}, {order.length} samples"
    lines = [("source", source._describe() if isinstance(source, Source) else plain)]
    lines += [("order", f"{order.describe()}, seed {order.seed}")]
    lines += [("fields", builder.fields.describe())] if builder.fields else []
    if isinstance(builder, ImageBuilder) and builder.reads_encoded:
        native, pillow = stats["decoded_natively"], stats["decoded_by_pillow"]
        lines += read_ahead.describe(stats) if read_ahead else []
        lines += [
            ("decode", f"native ({status.kernels()} kernels) for JPEG, else Pillow"),
            ("", f"so far {native} native, {pillow} by Pillow, {stats['bad_samples']} bad"),
            tables_line(tables),
        ]
    else:
        lines += [("read", f"user code: {type(source).__name__}.__getitem__")]
        advice = "read the files with rf.open, and use built-in steps, so that no Python runs"
        lines += deferral.describe(source, builder.defer, counts, advice)
        lines += [tables_line(tables)] if stats["deferred"] else []
    plan = "in the engine, but in Python for a bad sample or a file that only Pillow reads"
    lines += [
        (
            "plan",
            f"in Python, since {builder.python_reason}" if builder.python_reason else plan,
        ),
        ("", f"so far {stats['planned_in_python']} planned in Python"),
    ]
    lines += builder.pipeline.describe() if isinstance(builder, ImageBuilder) else []
    size = f"{order.batch_size} samples" if order.batch_size else "the sampler's batches"
    shape = f", {_image_form(builder, counts)}" if isinstance(builder, ImageBuilder) else ""
    lines += [
        ("batch", f"{size}, last_batch={order.last_batch!r}"),
        (
            "collate",
            f"user code: {user_code.name_of(collate)}" if callable(collate) else collate,
        ),
        ("output", output.output + shape),
        ("workers", producer.config.describe(running.executor if running else None)),
    ]
    return explanation(lines + (producer.cuda.describe(counts) if producer.cuda else []))


def tables_line(tables: SeekTables) -> tuple[str, str]:
    count, size, _ = tables.usage()
    return "tables", f"{count} built, {size / 2**20:.1f} of {tables.cap_mb:g} MB"


def _image_form(builder: ImageBuilder, counts: Mapping[str, float]) -> str:
    output = builder.output
    is_raw = counts["raw_outputs"] if counts["batches"] else builder.pipeline.ends_in_user_code
    if not is_raw or (output.is_dtype_given and output.is_layout_given):
        return f"{output.dtype}, {output.layout}"
    dtype = output.dtype if output.is_dtype_given else "the last step's dtype"
    layout = output.layout if output.is_layout_given else "the last step's layout"
    return f"{dtype}, {layout}" + ("" if counts["batches"] else ", unless it gives a uint8 image")
