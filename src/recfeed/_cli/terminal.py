"""Writes for a person. Results go to stdout; progress, warnings and errors go to stderr."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TextIO

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from recfeed._core.errors import printable
from recfeed._core.text import byte_size as byte_size
from recfeed._core.text import counted as counted

_UNWRAPPED = 100_000  # columns: a file or a pipe gets whole lines


def text(words: object, style: str = "") -> Text:
    """Make text that is shown literally, even if `words` holds markup or control codes."""
    return Text(printable(words), style)


def fields(rows: Iterable[tuple[str, str]]) -> Table:
    """Make a table of names beside their values."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in rows:
        grid.add_row(text(name, "cyan"), text(value))
    return grid


def show(view: Sequence[RenderableType]) -> None:
    if view:
        write(_rendered(view, sys.stdout))


def write(output: str) -> None:
    """Write to stdout. It is no error if the reader has gone, as `head` does."""
    try:
        _put(output, sys.stdout)
    except BrokenPipeError:
        abandon_output()


def abandon_output() -> None:
    _abandon(sys.stdout)


def print_message(kind: str, message: str) -> None:
    """Write one line to stderr, labelled with `kind`."""
    label = text(f"{kind}: ", "bold yellow" if kind == "warning" else "bold red")
    try:
        _put(_rendered([Text.assemble(label, text(message))], sys.stderr, wrap=False), sys.stderr)
    except OSError:
        _abandon(sys.stderr)


@contextlib.contextmanager
def progress(title: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show a bar that disappears at the end. Call the result with each amount done."""
    if not _is_terminal(sys.stderr):
        yield lambda amount: None
        return
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(printable(title), total=total)
        yield lambda amount: bar.advance(task, amount)


def as_progress(advance: Callable[[float], None]) -> Callable[[int, int], None]:
    """Adapt a bar's `advance` to the `progress(done, total)` that the tools call."""
    shown = 0

    def update(done: int, total: int) -> None:
        nonlocal shown
        advance(done - shown)
        shown = done

    return update


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def _rendered(view: Sequence[RenderableType], stream: TextIO | None, wrap: bool = True) -> str:
    # rich would end the process on a closed pipe, so it never writes to the stream itself.
    is_terminal, buffer = _is_terminal(stream), io.StringIO()
    width = None if is_terminal and wrap else _UNWRAPPED
    console = Console(file=buffer, force_terminal=is_terminal, width=width, markup=False)
    for part in view:
        console.print(part, highlight=False, emoji=False)
    return "".join(line.rstrip() + "\n" for line in buffer.getvalue().splitlines())


def _put(output: str, stream: TextIO | None) -> None:
    if stream is not None:  # it is None if the process was started with it closed
        encoding = stream.encoding or "utf-8"
        stream.write(output.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()


def _abandon(stream: TextIO) -> None:
    """Point `stream` at the null device. Otherwise Python would flush it on exit, and complain."""
    with contextlib.suppress(OSError, AttributeError), open(os.devnull, "w") as nothing:
        os.dup2(nothing.fileno(), stream.fileno())
