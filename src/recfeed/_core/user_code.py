"""Runs the user's code for one sample: seeded, and with whatever it raises made a fault."""

from __future__ import annotations

import contextlib
import os
import random
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from recfeed._core.errors import RecfeedError, SampleFault

_MAX_TEXT = 1000  # characters of an exception's own message


class UserCodeFault(SampleFault):
    """The user's code raised. Whether the code or the sample is to blame is not known."""


class UsageFault(SampleFault):
    """A mistake in the user's code or options, which only happened to show at this sample."""


# No damaged sample explains these, in code that is handed a decoded image.
_MISTAKES = (AttributeError, ImportError, NameError, NotImplementedError, SyntaxError, TypeError)


class _State(threading.local):
    seed: int | None = None
    seeds_globals = False


_state = _State()


def sample_seed() -> int:
    """A seed below 2**32 for code that has a generator of its own.

    It depends on the loader's seed, the epoch, the sample's position and the calling step.
    """
    if _state.seed is None:
        raise RecfeedError(
            "sample_seed() has a value only while a loader runs your code for a sample. "
            "Call it inside __getitem__, read or a step."
        )
    return _state.seed >> 32


def name_of(function: Any) -> str:
    return str(getattr(function, "__qualname__", None) or type(function).__qualname__)


def _torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


@contextlib.contextmanager
def seeding_globals() -> Iterator[None]:
    """Seed the global generators for each call on this thread, and put their state back afterwards.

    Threads that run side by side cannot have this, since they share those generators.
    """
    generator, before = _torch_generator(), _state.seeds_globals
    saved = random.getstate(), np.random.get_state(), generator and generator.get_state()
    _state.seeds_globals = True
    try:
        yield
    finally:
        _state.seeds_globals = before
        random.setstate(saved[0])
        np.random.set_state(saved[1])
        if generator:
            generator.set_state(saved[2])


def _seed_globals(seed: int) -> None:
    # All three are Mersenne Twisters, which would draw in step from one seed.
    random.seed(seed)
    np.random.seed(seed & 0xFFFFFFFF)
    if generator := _torch_generator():
        generator.manual_seed(seed >> 16)


def call(
    stage: str, what: str, seed: int | None, function: Callable[..., Any], *arguments: Any
) -> Any:
    """`function(*arguments)` under a 64-bit `seed`, if any. `what` names it in a fault."""
    outer = _state.seed
    try:
        _state.seed = outer if seed is None else seed
        if seed is None or not _state.seeds_globals:
            return function(*arguments)
        _seed_globals(seed)
        if "torch" in sys.modules:
            return function(*arguments)
        untouched = [
            item.copy() if type(item) in (np.ndarray, list) else item for item in arguments
        ]
        result = function(*arguments)
        if "torch" in sys.modules:  # it came too late to be seeded
            _seed_globals(seed)
            result = function(*untouched)
        return result
    except (Exception, SystemExit, GeneratorExit) as error:
        raise fault(stage, what, error) from error
    finally:
        _state.seed = outer


def summary(error: BaseException) -> str:
    """An exception's kind, its text and where it was raised."""
    try:
        text = str(error)[:_MAX_TEXT].strip()
    except Exception:
        text = "<it cannot be printed>"
    place = ""
    for frame, line in list(traceback.walk_tb(error.__traceback__))[-1:]:
        code = frame.f_code
        place = f" (in {code.co_name}, {os.path.basename(code.co_filename)} line {line})"
    return type(error).__name__ + (f": {text}" if text else "") + place


def fault(stage: str, what: str, error: BaseException) -> SampleFault:
    kind = UsageFault if stage == "steps" and isinstance(error, _MISTAKES) else UserCodeFault
    made = kind(stage, f"{what} raised {summary(error)}")
    made.__cause__ = error
    return made
