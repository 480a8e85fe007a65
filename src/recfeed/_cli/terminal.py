"""Writes for a person. Results go to stdout; progress, warnings and errors go to stderr."""

from __future__ import annotations

import contextlib
import io
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TextIO

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from recfeed._core.errors import printable
from recfeed._core.text import byte_size as byte_size
from recfeed._core.text import counted as counted

_UNWRAPPED = 100_000  # columns: a file or a pipe gets whole lines


def text(words: object, style: str = "") -> Text:
    """Make text that is shown literally, even if `words` holds markup or control codes."""
    return Text(printable(words), style)


def fields(rows: Iterable[tuple[str, str]]) -> Text:
    """Make lines of names beside their values."""
    rows = list(rows)
    width = max(len(name) for name, _ in rows) + 2
    lines = (Text.assemble(text(name.ljust(width), "cyan"), text(value)) for name, value in rows)
    return Text("\n").join(lines)


def suggestion(command: str, path: str) -> str:
    """Spell `recfeed COMMAND PATH` so that it names that very file when it is pasted."""
    return f"recfeed {command} {shell_word(os.path.join('.', path) if path[0] == '-' else path)}"


def shell_word(word: str) -> str:
    """Quote `word` for a shell. What cannot be shown, or copied, is given by its bytes."""
    if os.name == "nt":
        return subprocess.list2cmdline([word])
    data = os.fsencode(word)
    shown = word.encode(getattr(sys.stdout, "encoding", None) or "utf-8", "replace")
    if word.isprintable() and shown == data:
        return shlex.quote(word)
    plain = {*range(32, 127)} - {*b"'\\!"}
    return "$'" + "".join(chr(n) if n in plain else f"\\{n:03o}" for n in data) + "'"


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
        _put(_rendered([Text.assemble(label, text(message))], sys.stderr), sys.stderr)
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


def _rendered(view: Sequence[RenderableType], stream: TextIO | None) -> str:
    # rich would end the process on a closed pipe, so it never writes to the stream itself.
    is_terminal, buffer = _is_terminal(stream), io.StringIO()
    width = None if is_terminal else _UNWRAPPED
    console = Console(file=buffer, force_terminal=is_terminal, width=width, markup=False)
    for part in view:
        # The terminal wraps a long line by itself, and then it can be copied whole.
        console.print(part, highlight=False, emoji=False, soft_wrap=isinstance(part, Text))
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
