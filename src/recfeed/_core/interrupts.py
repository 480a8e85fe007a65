"""Keeps Ctrl-C out of the code that it would lose a batch in.

The user's sampler may be a generator, which an exception ends for good. Its batches cannot be asked
for again, so the interrupt has to be put off.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` adds microseconds to every batch
import threading
from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class InterruptGuard:
    """Holds one Ctrl-C back. A second gets through, in case the user's sampler or stream hangs."""

    def __init__(self) -> None:
        self._handler: Any = None
        self._held: tuple[Any, ...] | None = None
        self._is_lifted = False

    def holding(self, function: Callable[[], None]) -> None:
        """Call it, and only then the handler of a Ctrl-C that came meanwhile."""
        self._handler = handler = _signal.getsignal(_signal.SIGINT)
        if not callable(handler) or threading.current_thread() is not threading.main_thread():
            function()
            return
        ours = self._on_signal
        try:
            _signal.signal(_signal.SIGINT, ours)
            function()
        finally:
            if _signal.getsignal(_signal.SIGINT) is ours:  # or the user's code has set another
                _signal.signal(_signal.SIGINT, handler)
            self._release()

    def lifted(self, function: Callable[[], _Result]) -> _Result:
        """Call something that may take long, and that can be called again after an interrupt."""
        try:
            self._is_lifted = True
            self._release()
            return function()
        finally:
            self._is_lifted = False

    def _on_signal(self, *arguments: Any) -> None:
        is_second, self._held = self._held is not None, arguments
        if is_second or self._is_lifted:
            self._release()

    def _release(self) -> None:
        held, self._held = self._held, None
        if held is not None:
            self._handler(*held)
