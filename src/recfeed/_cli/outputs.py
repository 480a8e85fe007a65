"""What the commands that write files share: errors that name the output, and safe replacing."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Iterator

import click

from recfeed._cli.command import WarningLog, unwritable
from recfeed._core import validate
from recfeed._core.errors import ConfigError, RecfeedError, printable
from recfeed._io import writing
from recfeed._tools.pack.samples import ON_ERROR

on_error_option = click.option(
    "--on-error",
    type=click.Choice(ON_ERROR),
    default="raise",
    help="Stop at the first bad sample (the default), or leave bad samples out and list them.",
)

_HEAD_BYTES = 512


@contextlib.contextmanager
def writing_to(path: str, warning_log: WarningLog) -> Iterator[None]:
    """Name `path` in errors from the disk, and make a plain `kill` clean up as Ctrl-C does."""
    handles = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, signal.default_int_handler) if handles else None
    try:
        yield
    except OSError as error:
        if isinstance(error, RecfeedError):
            raise
        raise unwritable(path, error, "No file is left half-written") from error
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)
    warning_log.drop(f"{printable(path)} leaves out ")  # the command lists them all


def writable(flag: str, given: str, mark: bytes) -> str:
    """Check, before the work, that the output is new or was made by the same command.

    `mark` is near the start of each file that the command makes.
    """
    path = validate.path(flag, given)
    if not os.path.isdir(folder := os.path.dirname(path) or os.curdir):
        raise ConfigError(f"{flag} names the folder {folder}, which does not exist. Make it first.")
    if not os.access(folder, os.W_OK):
        raise ConfigError(f"{flag} names the folder {folder}, which is read-only. Name another.")
    if os.path.lexists(path) and not _is_ours(path, mark):
        raise ConfigError(
            f"{path} was not made by this command, so it is left as it is. Change {flag}."
        )
    return path


def save(path: str, content: bytes) -> None:
    try:
        with writing(path) as file:
            file.write(content)
    except OSError as error:
        raise unwritable(path, error, "Its folder must be writable and have room") from error


def _is_ours(path: str, mark: bytes) -> bool:
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    return mark in head or not head  # an empty one is from mktemp
