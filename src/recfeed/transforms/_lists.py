"""From what users give as steps to a list of steps."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

from recfeed._core import validate
from recfeed.transforms._step import Step
from recfeed.transforms._user import as_step, is_torchvision


def as_steps(given: Any) -> list[Step]:
    """One step or a list of them. Each run of torchvision's transforms is one chain of its own."""
    validate.require_ordered("steps", given)
    is_list = isinstance(given, Iterable) and not isinstance(given, str) and not callable(given)
    steps: list[Step] = []
    for is_theirs, group in itertools.groupby(given if is_list else [given], is_torchvision):
        run = list(group)
        if is_theirs:  # the translation imports every step there is
            from recfeed.transforms._torchvision import translated

            steps.append(translated(run))
        else:
            steps += map(as_step, run)
    return steps
