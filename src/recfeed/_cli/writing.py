"""What the commands that write data sets share."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator

import click

from recfeed._cli.command import Heard, unwritable
from recfeed._core.errors import RecfeedError, SampleError, printable
from recfeed._tools.pack.samples import ON_ERROR

on_error_option = click.option(
    "--on-error",
    type=click.Choice(ON_ERROR),
    default="raise",
    help="Stop at the first bad sample (the default), or leave bad samples out and list them.",
)


@contextlib.contextmanager
def writing_to(path: str, heard: Heard) -> Iterator[None]:
    """Names `path` if the disk refuses, and has a plain `kill` clear up as Ctrl-C does."""
    handles = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, signal.default_int_handler) if handles else None
    try:
        yield
    except SampleError as error:
        error.args = (str(error).replace("on_error='skip'", "--on-error skip"),)
        raise
    except OSError as error:
        if isinstance(error, RecfeedError):
            raise
        raise unwritable(path, error, "No file is left half-written") from error
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)
    heard.drop(f"{printable(path)} leaves out ")  # the command lists them all
