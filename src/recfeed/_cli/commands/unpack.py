"""`recfeed unpack`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from recfeed._cli import terminal
from recfeed._cli.command import CommandResult, WarningLog, command_body
from recfeed._cli.data import DataCommand, open_data, source_options
from recfeed._cli.outputs import on_error_option, writing_to
from recfeed._tools.pack.unpack import unpack as unpack_source


@click.command(
    cls=DataCommand, short_help="Write the images of a .rec as files, with a list of their labels."
)
@click.argument("paths", nargs=-1, metavar="IN...")
@click.argument("folder", type=click.Path())
@on_error_option
@source_options
@command_body
def unpack(
    warning_log: WarningLog,
    paths: Sequence[str],
    folder: str,
    on_error: str,
    options: dict[str, Any],
) -> CommandResult:
    """Write each image of IN as a file in FOLDER, which must be new or empty.

    An image becomes CLASS/KEY.jpg, with the ending of its own format, or images/KEY.jpg if it has
    no class. It keeps its bytes unless --exif, --value-range or --background changes its picture.
    Masks go into masks/, and second images into targets/. A set with splits needs --split.

    FOLDER also gets unpacked.lst, which has the keys and the labels, and unpacked.lst.meta, which
    has the class names. rf.open(FOLDER) goes by that list and not by the folders, so `recfeed pack
    FOLDER OUT.rec` makes the same records again.

    \b
    Example:
      recfeed unpack recfeed-demo/demo.rec unpacked
    """
    if not paths:  # click would take the one path for the output, and miss the source
        raise click.UsageError("Give two paths: the data, and then the folder to write.")
    source = open_data(paths, options)
    with writing_to(folder, warning_log), terminal.progress("Unpacking", len(source)) as advance:
        done = unpack_source(source, folder, on_error, advance)
    line = f"Wrote {terminal.counted(done.samples, 'image')}, which {done.listing} lists."
    facts = {"folder": folder, "list": done.listing, "samples": done.samples}
    return CommandResult(facts, [terminal.text(line)], done.errors)
