"""Runs the user's code for one sample: seeded, and with whatever it raises made a fault."""

from __future__ import annotations

import contextlib
import os
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from recfeed._core import global_generators, outside_faults
from recfeed._core.errors import RecfeedError, SampleFault

if TYPE_CHECKING:
    from recfeed._core.own_generators import OwnGenerators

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
    own: OwnGenerators | None = None


_state = _State()
is_worker_process = False


def sample_seed() -> int:
    """Return a seed for the current sample, for code that makes a random generator of its own.

    The seed is below 2**32. It depends on the loader's seed, the epoch, the sample's position and
    the calling step. Call this inside a step, a data set's `__getitem__` or a source's `read`.

    You seldom need it, since the loader seeds these for each sample:

    - The global generators of `random`, `numpy.random` and torch's CPU. With `workers=0`, their
      state is put back afterwards.
    - Each NumPy `Generator` or `RandomState`, `random.Random` and `torch.Generator` that your data
      set, steps or collate function hold in an attribute, a collection, a closure or a global.
      Their own seeds no longer decide the draws, but two that start in the same state stay in step.
      One that your code makes in its first call is seeded from the second call on.

    Use this function for any other kind of generator, and under `isolation="thread"`. Threads share
    their generators, so the loader cannot seed those there, and their draws differ from run to run.

    Example:
        >>> def add_noise(image):
        ...     rng = np.random.default_rng(rf.sample_seed())
        ...     return image // 2 + rng.integers(0, 9, image.shape, np.uint8)
        >>> steps = [add_noise]
    """
    if _state.seed is None:
        raise RecfeedError(
            "sample_seed() has a value only while a loader runs your code for a sample. "
            "Call it inside __getitem__, read or a step."
        )
    return _state.seed >> 32


def name_of(function: Any) -> str:
    return str(getattr(function, "__qualname__", None) or type(function).__qualname__)


@contextlib.contextmanager
def seeding_globals(own: OwnGenerators | None = None) -> Iterator[None]:
    """Seed the global generators and `own` for each call on this thread, and put their state back
    afterwards.

    Threads that run side by side cannot have this, since they share those generators.
    """
    before = _state.seeds_globals, _state.own
    with global_generators.preserved(), own.preserved() if own else contextlib.nullcontext():
        try:
            _state.seeds_globals, _state.own = True, own
            yield
        finally:
            _state.seeds_globals, _state.own = before


def call(
    stage: str, what: str, seed: int | None, function: Callable[..., Any], *arguments: Any
) -> Any:
    """`function(*arguments)` under a 64-bit `seed`, if any. `what` names it in a fault."""
    outer, own = _state.seed, None
    try:
        _state.seed = outer if seed is None else seed
        if seed is not None and _state.seeds_globals:
            global_generators.seed(seed)
            if own := _state.own:
                own.seed(seed)
        result = function(*arguments)
    except (Exception, SystemExit, GeneratorExit) as error:
        if isinstance(error, SystemExit) and _hears_signals():
            raise
        made = fault(stage, what, error)
        raise outside_faults.behind(error, made.reason) or made  # noqa: B904
    finally:
        _state.seed = outer
    if own:
        own.note_call(what)
    return result


def _hears_signals() -> bool:
    """Whether the program's signal handlers run on this thread, and so inside any sample."""
    return not is_worker_process and threading.current_thread() is threading.main_thread()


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
