"""How a command takes the user's data: the paths, and a source's options as flags."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import click

from recfeed._cli import terminal
from recfeed._cli.flags import FLAGS
from recfeed._core.errors import ConfigError, RecfeedError
from recfeed._core.validate import UnknownOptionError
from recfeed._io import Storage
from recfeed._sources import open_paths
from recfeed._sources.open_paths import COMPANION_SUFFIXES
from recfeed._sources.recognise import recognise
from recfeed._sources.stored import StoredSource

workers_option = click.option(
    "--workers",
    type=click.IntRange(0),
    metavar="N",
    help="The number of threads. [default: one for each core]",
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
        flags = {name: given.pop(f"source_{name}") for name in FLAGS}
        try:
            options = {
                name: FLAGS[name].value(value)
                for name, value in flags.items()
                if value not in (None, False, ())
            }
        except RecfeedError as error:
            raise click.UsageError(str(error)) from error
        return function(options=options, **given)

    for name, flag in reversed(FLAGS.items()):
        click.option(flag.name, f"source_{name}", help=flag.help, **flag.settings)(run)
    return run


def _not_applicable(name: str, data: str) -> ConfigError:
    flag = FLAGS[name]
    return ConfigError(f"{flag.name} is for {flag.applies_to}, not for {data}. Leave it out.")


def data_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the argument `paths`, and the flags of `source_options`."""
    paths = click.argument("paths", nargs=-1, required=True, metavar="PATH...")
    return paths(source_options(function))


def expanded(paths: Sequence[str], options: Mapping[str, Any]) -> list[str]:
    """Replace each glob by its matches, and drop companion files such as an `.idx`."""
    if open_paths.are_of_pairs(options):  # which are paired by what the wildcards match
        return list(paths)
    found = open_paths.data_paths(paths, Storage(options.get("storage_options")))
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
    if "root" in options:
        storage = Storage(options.get("storage_options"))
        for path in (path for path in paths if not path.lower().endswith(".lst")):
            if recognise(storage, path)[0].__name__ != "Table":
                raise _not_applicable("root", path)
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
