"""`recfeed repair`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import click

from recfeed._cli import terminal
from recfeed._cli.command import CommandResult, WarningLog, command_body
from recfeed._cli.flags import in_flags
from recfeed._cli.outputs import writing_to
from recfeed._cli.terminal import byte_size, counted
from recfeed._core import validate
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._tools.repair.inventory import RecordNote
from recfeed._tools.repair.repair import Repaired
from recfeed._tools.repair.repair import repair as repair_file

_SHOWN = 20  # of each list


@click.command(short_help="Write a new .rec from what a damaged one still holds.")
@click.argument("path", metavar="IN")
@click.argument("out", metavar="OUT")
@click.option("--index", metavar="FILE", help="The .idx file of IN. [default: the one beside it]")
@click.option(
    "--max-pixels",
    type=click.IntRange(1),
    default=DEFAULT_MAX_PIXELS,
    metavar="N",
    help=f"Leave out an image that has more pixels than this. [default: {DEFAULT_MAX_PIXELS}]",
)
@click.option(
    "--keep-undecodable", is_flag=True, help="Keep every whole record, whatever it holds."
)
@click.option("--overwrite", is_flag=True, help="Replace OUT if it exists. OUT can never be IN.")
@command_body
def repair(warning_log: WarningLog, path: str, out: str, **options: Any) -> CommandResult:
    """Copy the valid records of IN, a damaged .rec, to the new set OUT, and list what was lost.

    IN is a .rec or a face set's folder, on a local or mounted disk, and is never changed. OUT gets
    every record that is whole and whose image decodes, with its bytes and its key, in the order of
    the index. After damage the search goes on at every byte, so records are found even if they have
    moved. If IN has a .seek file, records whose checksums differ are left out too.

    OUT comes with an .idx and, unless it is a face set, a .seek file. The exit status is 0 if OUT
    was written, whatever was lost.

    \b
    Examples:
      recfeed repair train.rec fixed.rec
      recfeed repair faces_emore fixed/train.rec --json
    """
    path, out = validate.path("IN", path), validate.path("OUT", out)
    with writing_to(out, warning_log):
        done = repair_file(path, out, terminal.progress, **options)
    lists = {"lost": done.lost, "doubtful": done.doubtful, "renamed": done.renamed}
    facts = {
        "path": done.source,
        "files": done.files,
        "kept": done.kept,
        "unlisted": done.unlisted,
        "checksums": done.has_checksums,
        "skipped": [{"offset": start, "end": end} for start, end in done.skipped],
        **{
            name: [note._replace(reason=in_flags(note.reason))._asdict() for note in notes]
            for name, notes in lists.items()
        },
    }
    return CommandResult(facts, [terminal.fields(_rows(done, out))])


def _rows(done: Repaired, out: str) -> Iterator[tuple[str, str]]:
    yield "wrote", f"{out}: {counted(done.kept, 'record')}, {byte_size(done.size)}"
    if done.unlisted:
        yield "", f"{done.unlisted:,} of them were not in the index, and come last"
    if done.skipped:
        total = sum(end - start for start, end in done.skipped)
        places = counted(len(done.skipped), "place")
        yield "skipped", f"{byte_size(total)} in {places}, where no whole record lies"
        yield from _some([f"bytes {start} to {end}" for start, end in done.skipped])
    if done.lost or not done.skipped:
        yield "lost", counted(len(done.lost), "record") if done.lost else "nothing"
        yield from _some(list(map(_line, done.lost)))
    for name, kept in (("doubtful", done.doubtful), ("renamed", done.renamed)):
        if kept:
            yield name, f"{counted(len(kept), 'record')}, kept"
            yield from _some(list(map(_line, kept)))
    if not done.has_checksums:
        yield "note", "With no checksums, a changed label or pixel cannot always be seen."
    yield "next", terminal.suggestion("check", out)


def _line(note: RecordNote) -> str:
    key = "the record" if note.key is None else f"key {note.key}"
    return f"{key} at byte {note.offset}: {in_flags(note.reason)}"


def _some(lines: list[str]) -> Iterator[tuple[str, str]]:
    yield from (("", f"  {line}") for line in lines[:_SHOWN])
    if len(lines) > _SHOWN:
        yield "", f"  and {len(lines) - _SHOWN:,} more, which --json lists"
