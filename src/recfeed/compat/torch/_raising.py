"""Raises what went wrong so that the `except` clauses written for torch's loader still catch it."""

from __future__ import annotations

import sys
from typing import Any

from recfeed._core.errors import OriginalTraceback, RecfeedError
from recfeed._loader.error_policy import ErrorPolicy
from recfeed.compat._joint_errors import also_as
from recfeed.compat.torch._fetching import Fetched


def also(error: RecfeedError, kinds: list[tuple[str, str]]) -> RecfeedError:
    """`error`, as an instance of the first of those classes that allows it, or of RuntimeError."""
    found = [getattr(sys.modules.get(module), name, None) for module, name in kinds]
    return also_as(error, [*found, RuntimeError])


def judge(fetched: Fetched, ledger: ErrorPolicy) -> None:
    """Raises if the batch is not to be delivered."""
    errors: list[Any] = [also(*trouble) for trouble in fetched.bad_samples]
    ledger.judge(errors, fetched.has_data)
    if fetched.failure is not None:
        error = also(*fetched.failure)
        if error.__cause__ is None and fetched.traceback:
            error.__cause__ = OriginalTraceback(fetched.traceback)
        raise error
