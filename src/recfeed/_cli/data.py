"""How a command takes the user's data: the paths, and a source's options as flags."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import click

from recfeed._cli import terminal
from recfeed._core.errors import ConfigError, RecfeedError
from recfeed._core.validate import UnknownOptionError
from recfeed._io import DiskFile, Storage
from recfeed._sources import open_paths
from recfeed._sources.chunk import CHANNELS
from recfeed._sources.class_file import read_class_names
from recfeed._sources.open_paths import COMPANION_SUFFIXES
from recfeed._sources.stored import StoredSource


class _Flag(NamedTuple):
    name: str
    applies_to: str
    help: str
    settings: dict[str, Any]  # for `click.option`
    value: Callable[[Any], Any] = lambda given: given


def _class_names(given: str) -> list[str]:
    if os.path.isfile(given) or given.lower().endswith((".txt", ".names")):
        return read_class_names(DiskFile(given))
    return [name.strip() for name in given.split(",") if name.strip()]


def _storage_options(pairs: tuple[str, ...]) -> dict[str, Any]:
    options = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):
            # What was given is not repeated, since it may be a secret.
            raise ConfigError("--storage-option takes NAME=VALUE, such as anon=true.")
        try:
            options[name] = json.loads(text)
        except (ValueError, RecursionError):
            options[name] = text
    return options


_FOLDER = {"type": click.Path(), "metavar": "FOLDER"}
# The flag for each option of a source.
_FLAGS = {
    "root": _Flag("--root", ".lst files", "Where the paths in a .lst start from.", _FOLDER),
    "images": _Flag("--images", "COCO files", "Where the images of a COCO file are.", _FOLDER),
    "split": _Flag(
        "--split", "VOC and YOLO sets", "Which split of a VOC or YOLO set.", {"metavar": "NAME"}
    ),
    "index": _Flag(
        "--index",
        ".rec files",
        "The .idx of a .rec, if not the one beside it.",
        {"type": click.Path(), "metavar": "FILE"},
    ),
    "labels": _Flag(
        "--labels",
        ".rec and .lst files",
        "How to read the labels of a .rec or a .lst.",
        {"type": click.Choice(["auto", "class", "float", "vector", "boxes"])},
    ),
    "normalized": _Flag(
        "--pixel-boxes",
        ".rec and .lst files",
        "The boxes of a .rec or a .lst are in pixels, not fractions.",
        {"is_flag": True},
        lambda _: False,
    ),
    "classes": _Flag(
        "--classes",
        "sets with classes",
        "The class names in order: with commas, or a file with one on each line.",
        {"metavar": "NAMES"},
        _class_names,
    ),
    "mode": _Flag(
        "--mode", "images", "The channels to decode to.", {"type": click.Choice(list(CHANNELS))}
    ),
    "exif": _Flag(
        "--exif",
        "images",
        "Whether to rotate images upright by their EXIF orientation.",
        {"type": click.Choice(["apply", "ignore"])},
        lambda given: given == "apply",
    ),
    "max_pixels": _Flag(
        "--max-pixels",
        "images",
        "The most pixels that an image may have.",
        {"type": click.IntRange(1), "metavar": "N"},
    ),
    "storage_options": _Flag(
        "--storage-option",
        "URLs",
        "An option for the storage behind a URL. May be repeated.",
        {"multiple": True, "metavar": "NAME=VALUE"},
        _storage_options,
    ),
}
_PHRASES = {
    "`classes`": "--classes",
    " overwrite=True": " --overwrite",
    " on_error='skip'": " --on-error skip",
}
# Matches only values in Python's spelling, so that a path such as `split=train/` stays as it is.
_MENTION = re.compile(
    rf"(?<![^\s(])`?({'|'.join(_FLAGS)})=(?:'(\w+)'|(True|False|\d+|\.\.\.))?`?(?=[\s,;:)]|\.?$|\.\s)"
)


workers_option = click.option(
    "--workers", type=click.IntRange(0), metavar="N", help="Threads. By default one for each core."
)


class DataCommand(click.Command):
    """A command whose help lists its own flags first, and then those of `source_options`."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": [], "Source options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                is_shared = str(parameter.name).startswith("source_")
                sections["Source options" if is_shared else "Options"].append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


def source_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the source flags. The command gets them as `options`, the keywords for `rf.open`."""

    @functools.wraps(function)
    def run(**given: Any) -> Any:
        flags = {name: given.pop(f"source_{name}") for name in _FLAGS}
        try:
            options = {
                name: _FLAGS[name].value(value)
                for name, value in flags.items()
                if value not in (None, False, ())
            }
        except RecfeedError as error:
            raise click.UsageError(str(error)) from error
        return function(options=options, **given)

    for name, flag in reversed(_FLAGS.items()):
        click.option(flag.name, f"source_{name}", help=flag.help, **flag.settings)(run)
    return run


def _not_applicable(name: str, data: str) -> ConfigError:
    flag = _FLAGS[name]
    return ConfigError(f"{flag.name} is for {flag.applies_to}, not for {data}. Leave it out.")


def in_flags(message: str) -> str:
    """Rewrite the Python options that `message` names as flags: `exif=True` as `--exif apply`."""
    for python, flag in _PHRASES.items():
        message = message.replace(python, flag)
    return _MENTION.sub(_as_flag, message)


def _as_flag(mention: re.Match[str]) -> str:
    name, value = mention[1], mention[2] or mention[3]
    flag = _FLAGS[name].name
    if name == "normalized":
        return f"no {flag}" if value == "True" else flag
    if name == "exif":
        value = {"True": "apply", "False": "ignore"}.get(value, value)
    return flag if value in (None, "...") else f"{flag} {value}"


def data_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the argument `paths`, and the flags of `source_options`."""
    paths = click.argument("paths", nargs=-1, required=True, metavar="PATH...")
    return paths(source_options(function))


def expanded(paths: Sequence[str], options: Mapping[str, Any]) -> list[str]:
    """Replace each glob by its matches, and drop companion files such as an `.idx`."""
    found = open_paths._expanded(paths, Storage(options.get("storage_options")))
    # The shell has expanded `train*` before recfeed could leave these out.
    return [path for path in found if not path.endswith(COMPANION_SUFFIXES)] or found


def open_data(paths: Sequence[str], options: Mapping[str, Any]) -> StoredSource:
    paths = expanded(paths, options)
    with opening_data(paths, options):
        source = open_paths.open(paths, **options)
    assert isinstance(source, StoredSource)
    return source


@contextlib.contextmanager
def opening_data(paths: Sequence[str], options: Mapping[str, Any]) -> Iterator[None]:
    """Show that opening is under way, and name the flag of an option that the data refuses."""
    if "root" in options and (others := [p for p in paths if not p.lower().endswith(".lst")]):
        raise _not_applicable("root", others[0])
    try:
        with terminal.progress("Opening"):
            yield
    except UnknownOptionError as error:
        name = re.search(r"has no option '(\w+)'", str(error))
        if name is None or name[1] not in options:
            raise
        raise _not_applicable(
            name[1], paths[0] if len(paths) == 1 else "some of this data"
        ) from None
