"""`recfeed bench`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from recfeed._cli import benchmark, terminal
from recfeed._cli.command import CommandResult, WarningLog, command_body
from recfeed._cli.data import DataCommand, data_arguments, open_data
from recfeed._core import validate
from recfeed._sources import splits


@click.command(
    cls=DataCommand, short_help="Time the loader on your data, beside a plain Pillow loop."
)
@data_arguments
@click.option(
    "--seconds",
    type=float,
    default=10,
    show_default=True,
    help="The approximate duration of the whole measurement.",
)
@command_body
def bench(
    warning_log: WarningLog, paths: Sequence[str], options: dict[str, Any], seconds: float
) -> CommandResult:
    """Time the loader on PATH, which is anything that rf.open takes, beside a plain Pillow loop.

    The work is a shuffle, RandomResizedCrop(224), a flip and Normalize, into float32 batches of 32.
    recfeed uses every usable core. The table gives each row's threads, and the cores that it really
    used, which is its CPU time divided by its wall time. Each row gets a quarter of --seconds.

    "first epoch" times a new loader on the whole set, with start-up and reads from the disk. A
    small set is run again by new loaders. "later epochs" times up to 16,384 of the samples that the
    first epoch reached, which are then in the page cache. If your set does not fit in memory, real
    later epochs also wait for the disk. "Pillow loop" does the same work on those samples, on one
    thread. Of a pair of images it loads only the first.

    Bad samples are skipped and listed, and the exit status is then 1. More than 1,000 stop the run.
    All splits are taken unless --split names one. Nothing is written.

    \b
    Examples:
      recfeed bench recfeed-demo/demo.rec
      taskset -c 0-3 recfeed bench train.rec --seconds 60
    """
    validate.real("--seconds", seconds, 0.1, 86_400)
    with splits.all_by_default():
        source = open_data(paths, options)
    try:
        result = benchmark.compare(source, seconds)
    finally:
        warning_log.drop("`loader.errors`")  # the report lists them
    indexed = all(part._seek for part in source._apart())
    rows = [("data", source._describe()), ("work", benchmark.WORK)]
    if result.revisited < len(source) - len(result.bad_samples):
        rows.append(("extent", f"later epochs and Pillow ran on {result.revisited:,} samples"))
    if any(part._seek_path and not part._seek for part in source._apart()):
        rows.append((".seek", "not in use; `recfeed index` speeds up a first epoch of JPEGs"))
    facts = {"samples": len(source), "revisited": result.revisited, "indexed": indexed}
    view = (terminal.fields(rows), "", result.table())
    return CommandResult(facts | result.facts(), view, result.bad_samples)
