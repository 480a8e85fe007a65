"""How a command takes the user's data."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import click

from recfeed._cli import terminal
from recfeed._cli.options import refusal, source_options
from recfeed._core.validate import UnknownOptionError
from recfeed._io import Storage
from recfeed._sources import open_paths
from recfeed._sources.formats import COMPANION_SUFFIXES
from recfeed._sources.stored import StoredSource


def data_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `paths`, and the `options` of `source_options`."""
    paths = click.argument("paths", nargs=-1, required=True, metavar="PATH...")
    return paths(source_options(function))


def expanded(paths: Sequence[str], options: Mapping[str, Any]) -> list[str]:
    """With each glob replaced by its matches, and without the files that only go with others."""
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
    """Shows that opening is under way, and names the flag of an option that the data refuses."""
    if "root" in options and (others := [p for p in paths if not p.lower().endswith(".lst")]):
        raise refusal("root", others[0])
    try:
        with terminal.progress("Opening"):
            yield
    except UnknownOptionError as error:
        name = re.search(r"has no option '(\w+)'", str(error))
        if name is None or name[1] not in options:
            raise
        raise refusal(name[1], paths[0] if len(paths) == 1 else "some of this data") from None


def parts_of(source: StoredSource) -> Sequence[StoredSource]:
    return source._apart()
