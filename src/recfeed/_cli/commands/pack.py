"""`recfeed pack`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import click

from recfeed._cli import terminal
from recfeed._cli.command import CommandResult, WarningLog, command_body
from recfeed._cli.data import DataCommand, open_data, source_options, workers_option
from recfeed._cli.outputs import on_error_option, writing_to
from recfeed._tools.pack.pack import MAX_SHARDS, Packed
from recfeed._tools.pack.pack import pack as pack_source
from recfeed._tools.pack.recoder import ENCODINGS

_SHARE: dict[str, Any] = {
    "type": click.FloatRange(0, 1, max_open=True),
    "default": 0.0,
    "metavar": "FRACTION",
}
_LISTED = 8  # files shown to a person


@click.command(cls=DataCommand, short_help="Pack any data set into .rec files.")
@click.argument("paths", nargs=-1, metavar="SOURCE...")
@click.argument("out", metavar="OUT.rec")
@click.option(
    "--resize",
    type=click.IntRange(1),
    metavar="SIDE",
    help="Shrink images whose shorter side is longer than this.",
)
@click.option(
    "--encoding",
    type=click.Choice(ENCODINGS),
    help="Convert every image to this format. [default: keep each image's format]",
)
@click.option(
    "--quality",
    type=click.IntRange(1, 100),
    metavar="Q",
    help="The quality of the JPEGs that are encoded anew. [default: 95]",
)
@click.option(
    "--fields",
    callback=lambda _, __, text: None if text is None else list(filter(None, text.split(","))),
    metavar="NAME,...",
    help="The fields to keep besides the image and the target. [default: all]",
)
@click.option("--shuffle", is_flag=True, help="Write the samples in a random order.")
@click.option(
    "--seed",
    type=int,
    default=0,
    metavar="N",
    help="The random seed for shuffling and splitting. [default: 0]",
)
@click.option(
    "--val", help="Write this fraction of the samples to OUT_val.rec. [default: 0]", **_SHARE
)
@click.option(
    "--test", help="Write this fraction of the samples to OUT_test.rec. [default: 0]", **_SHARE
)
@click.option(
    "--shards",
    type=click.IntRange(1, MAX_SHARDS),
    default=1,
    metavar="N",
    help="Divide each .rec into this many files, named like OUT-00000-of-00004.rec. [default: 1]",
)
@on_error_option
@click.option("--overwrite", is_flag=True, help="Replace existing files of the same names.")
@workers_option
@source_options
@command_body
def pack(
    warning_log: WarningLog,
    paths: Sequence[str],
    out: str,
    options: dict[str, Any],
    **settings: Any,
) -> CommandResult:
    """Write SOURCE, which is anything that recfeed can open, as OUT.rec. MXNet can read it too.

    Beside it go an .idx, a .seek file and a .meta file with the class names. Images keep their
    bytes unless an option changes them, and each is checked to its end. Captions and other fields
    are kept. A set with splits needs --split, and `--split all` mixes them.

    The files appear only when all are complete, so an error or Ctrl-C leaves earlier files as they
    were. If a sample is bad the exit status is 1, even with `--on-error skip`.

    \b
    Examples:
      recfeed pack recfeed-demo/photos train.rec --split train
      recfeed pack photos pets.rec --resize 256 --shuffle --val 0.1
      recfeed pack instances_train.json train.rec --shards 16
    """
    if not paths:  # click would take the one path for the output, and miss the source
        raise click.UsageError("Give two paths: the data, and then the .rec to write.")
    source = open_data(paths, options)
    with writing_to(out, warning_log), terminal.progress("Packing", len(source)) as advance:
        done = pack_source(source, out, progress=terminal.as_progress(advance), **settings)
    files = [
        {"path": path, "samples": count, "bytes": os.path.getsize(path)}
        for path, count in done.files.items()
    ]
    classes = None if source.classes is None else len(source.classes)
    facts = {"files": files, "samples": done.samples, "recoded": done.recoded, "classes": classes}
    return CommandResult(facts, list(map(terminal.text, _summary(done, classes))), done.errors)


def _summary(done: Packed, classes: int | None) -> list[str]:
    lines = [
        f"Wrote {path} ({terminal.byte_size(os.path.getsize(path))}): "
        f"{terminal.counted(done.files[path], 'sample')}."
        for path in done.paths[:_LISTED]
    ]
    if (more := len(done.files) - _LISTED) > 0:
        lines.append(f"And {terminal.counted(more, 'more file')}.")
    counts = [f"{done.samples - done.recoded:,} with their original bytes"]
    counts += [f"{done.recoded:,} encoded anew"] * bool(done.recoded)
    counts += [f"{len(done.errors):,} left out"] * bool(done.errors)
    named = f" in {terminal.counted(classes, 'class', 'classes')}" if classes else ""
    total = terminal.counted(done.samples + len(done.errors), "sample")
    return [*lines, f"{total}{named}: {', '.join(counts)}."]
