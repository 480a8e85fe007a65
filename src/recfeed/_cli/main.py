"""The entry point: finds the subcommands, and handles usage errors and Ctrl-C."""

from __future__ import annotations

import contextlib
import importlib
import pkgutil
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

import click

from recfeed import __version__
from recfeed._cli import commands, terminal
from recfeed._cli.command import BAD_CALL, INTERRUPTED, SUCCESS, system_message

_RETRY_S = 0.02
_IMPORT_WAIT_S = 2  # after this, Ctrl-C is raised even in an import, which may have hung


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{commands.__name__}.{cmd_name}")
        command: click.Command = getattr(module, cmd_name)
        return command


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="recfeed %(version)s")
@click.pass_context
def recfeed(context: click.Context) -> int:
    """Inspect, check, pack and time the data that recfeed loads. Start with `recfeed demo`.

    The exit status is 0 if all is well, 1 for bad data, and 2 for a bad call or a file that cannot
    be written.
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())
    return SUCCESS


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    try:
        with _reliable_ctrl_c():
            return int(recfeed.main(arguments, "recfeed", standalone_mode=False))
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "recfeed"
        terminal.print_message("error", f"{error.format_message()} See `{path} --help`.")
        return BAD_CALL
    except (click.Abort, KeyboardInterrupt):
        with contextlib.suppress(KeyboardInterrupt):  # an impatient second one
            terminal.print_message("error", "Interrupted.")
        return INTERRUPTED
    except OSError as error:
        terminal.abandon_output()
        terminal.print_message("error", system_message(error))
        return BAD_CALL


def _may_drop_interrupt(frame: FrameType | None) -> bool:
    return any(
        caller.f_code.co_filename.startswith("<frozen importlib")
        or caller.f_code is _InterruptHandler.on_dropped.__code__
        for caller, _ in traceback.walk_stack(frame)
    )


class _InterruptHandler:
    def __init__(self) -> None:
        self.earlier_hook = sys.unraisablehook
        self.retries: list[threading.Timer] = []
        self._deadline: float | None = None

    def on_signal(self, number: int, frame: FrameType | None) -> None:
        self._deadline = self._deadline or time.monotonic() + _IMPORT_WAIT_S
        if time.monotonic() > self._deadline or not _may_drop_interrupt(frame):
            raise KeyboardInterrupt
        self._retry()

    def on_dropped(self, dropped: Any) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            self._retry()
        else:
            self.earlier_hook(dropped)

    def _retry(self) -> None:
        timer = threading.Timer(_RETRY_S, signal.raise_signal, [signal.SIGINT])
        self.retries.append(timer)
        timer.start()


@contextlib.contextmanager
def _reliable_ctrl_c() -> Iterator[None]:
    """Make one Ctrl-C enough, by sending it again a little later if it may have been dropped.

    Python drops a KeyboardInterrupt in a finalizer, and some modules do while they are imported.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    handler = _InterruptHandler()
    try:
        signal.signal(signal.SIGINT, handler.on_signal)
        sys.unraisablehook = handler.on_dropped
        yield
    finally:
        for timer in handler.retries:
            timer.cancel()
        sys.unraisablehook = handler.earlier_hook
        signal.signal(signal.SIGINT, signal.default_int_handler)
