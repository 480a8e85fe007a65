"""`recfeed im2rec`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import click
from click.core import ParameterSource

from recfeed._cli import terminal
from recfeed._cli.command import CommandResult, WarningLog, command_body
from recfeed._cli.outputs import writing_to
from recfeed._core._native import MAX_SIDE
from recfeed._core.errors import warn
from recfeed.compat._im2rec import lists, records
from recfeed.compat._im2rec.records import Conversion

_FOR_LISTS = ("exts", "chunks", "train_ratio", "test_ratio", "recursive", "no_shuffle")
_FOR_IMAGES = ("color", "center_crop", "resize", "encoding", "quality")
_FOR_RECORDS = ("pass_through", "pack_label", "num_thread", *_FOR_IMAGES)
_RATIO: dict[str, Any] = {"type": click.FloatRange(0, 1), "metavar": "FRACTION"}


class _AsArgparse(click.Command):
    """Parses as argparse does: MXNet scripts may shorten a flag, or give `--exts` many values."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flags = [flag for option in self.get_params(ctx) for flag in option.opts]
        expanded: list[str] = []
        takes_more = False
        for position, word in enumerate(args):
            if word == "--":
                expanded += args[position:]
                break
            if word.startswith("--"):
                name, equals, value = word.partition("=")
                if len(matches := [flag for flag in flags if flag.startswith(name)]) == 1:
                    word = matches[0] + equals + value
                takes_more = word == "--exts"
            elif takes_more and expanded[-1] != "--exts" and not word.startswith("-"):
                expanded.append("--exts")
            expanded.append(word)
        return super().parse_args(ctx, expanded)


@click.command(cls=_AsArgparse, short_help="Do what MXNet's im2rec.py does, with the same flags.")
@click.argument("prefix")
@click.argument("root", type=click.Path(exists=True, file_okay=False))
@click.option("--list", "makes_lists", is_flag=True, help="Write the .lst files, and pack nothing.")
@click.option(
    "--exts",
    multiple=True,
    default=(".jpeg", ".jpg", ".png"),
    metavar="EXT...",
    help="The endings of the files to list. [default: .jpeg .jpg .png]",
)
@click.option(
    "--recursive",
    is_flag=True,
    help="List the images in subfolders too, and give each folder its own label.",
)
@click.option("--no-shuffle", is_flag=True, help="Leave the list in the order of the names.")
@click.option(
    "--chunks",
    type=click.IntRange(1, 99_999),
    default=1,
    help="Divide the images among this many lists. [default: 1]",
)
@click.option(
    "--train-ratio",
    default=1.0,
    help="The fraction of the images that goes into PREFIX_train.lst. [default: 1]",
    **_RATIO,
)
@click.option(
    "--test-ratio",
    default=0.0,
    help="The fraction of the images that goes into PREFIX_test.lst. [default: 0]",
    **_RATIO,
)
@click.option(
    "--pass-through",
    is_flag=True,
    help="Store each file's bytes unchecked. The next five flags then do nothing.",
)
@click.option(
    "--resize",
    type=click.IntRange(0, MAX_SIDE),
    default=0,
    help="Resize each image so that its shorter side has this many pixels. [default: no resizing]",
)
@click.option("--center-crop", is_flag=True, help="Keep the central square.")
@click.option(
    "--quality",
    type=click.IntRange(0, 100, clamp=True),
    default=95,
    help="The JPEG quality, or the PNG compression level up to 9. [default: 95]",
)
@click.option(
    "--color",
    type=click.IntRange(-1, 1),
    default=1,
    help="Store colour (1) or grey (0), turned upright, or the image as it is (-1). [default: 1]",
)
@click.option(
    "--encoding",
    type=click.Choice([".jpg", ".png"]),
    default=".jpg",
    help="The format that the images are encoded in. [default: .jpg]",
)
@click.option("--pack-label", is_flag=True, help="Store all labels of a line, not just the first.")
@click.option(
    "--num-thread",
    type=int,
    default=1,
    help="The number of threads, which does not change the output. [default: 1]",
)
@command_body
def im2rec(
    warning_log: WarningLog, prefix: str, root: str, makes_lists: bool, **flags: Any
) -> CommandResult:
    """Do what MXNet's im2rec.py does, for scripts that call it. For new work use `recfeed pack`.

    With --list, it lists the images under ROOT in PREFIX.lst, and prints each folder with its
    label. The flags from --exts to --test-ratio apply to that. Without --list, it packs every
    PREFIX*.lst into a .rec and an .idx of the same name, and the other flags apply. Every image is
    encoded anew unless you give --pass-through.

    As in MXNet, earlier files are replaced without asking, though only once the new ones are
    complete. No .seek file is written, so run `recfeed index` afterwards.

    \b
    Example:
      recfeed im2rec pets photos --list --recursive
      recfeed im2rec pets photos --resize 256 --num-thread 8
    """
    prefix = os.path.normpath(prefix)
    with writing_to(prefix, warning_log):
        return _make_lists(prefix, root, flags) if makes_lists else _pack(prefix, root, flags)


def _make_lists(prefix: str, root: str, flags: dict[str, Any]) -> CommandResult:
    _warn_unused(_FOR_RECORDS, "with --list")
    with terminal.progress("Listing"):
        found = lists.find(root, flags["exts"], flags["recursive"])
    ratios = flags["train_ratio"], flags["test_ratio"]
    stem = os.path.abspath(prefix) if os.path.basename(prefix) in (".", "..") else prefix
    divided = lists.divide(found.lines, stem, not flags["no_shuffle"], flags["chunks"], *ratios)
    lists.write(divided)
    folders = found.folders if flags["recursive"] else []
    files = [{"path": path, "samples": len(lines)} for path, lines in divided.items()]
    # Scripts keep this output as their table of classes, so nothing is added to it.
    view = [terminal.text(f"{folder} {label}") for label, folder in enumerate(folders)]
    return CommandResult({"files": files, "classes": folders}, view)


def _pack(prefix: str, root: str, flags: dict[str, Any]) -> CommandResult:
    _warn_unused(_FOR_LISTS, "without --list")
    conversion = None
    if flags["pass_through"]:
        _warn_unused(_FOR_IMAGES, "with --pass-through")
    else:
        conversion = Conversion(**{name: flags[name] for name in _FOR_IMAGES})
    # All are read first, so that a mistake in the last does not show only after hours.
    listed = [records.read(path, flags["pack_label"]) for path in records.lists_under(prefix)]
    root, workers = os.path.abspath(root), max(flags["num_thread"], 1)
    with terminal.progress("Packing", sum(len(each.lines) for each in listed)) as advance:
        written = [records.write(each, root, conversion, workers, advance) for each in listed]
    files = [{"path": each.path, "samples": each.samples} for each in written]
    view = [
        terminal.text(f"Wrote {each.path}: {terminal.counted(each.samples, 'sample')}.")
        for each in written
    ]
    return CommandResult(
        {"files": files}, view, [error for each in written for error in each.errors]
    )


def _warn_unused(names: Sequence[str], when: str) -> None:
    """Warn of flags that have no effect. MXNet ignores them and scripts rely on that."""
    context = click.get_current_context()
    for name in names:
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            warn(f"--{name.replace('_', '-')} has no effect {when}, as in MXNet.")
