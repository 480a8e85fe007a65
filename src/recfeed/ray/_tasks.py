"""Runs jobs as Ray tasks. Ray places them, and runs them again when a node is lost."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import Any

import ray

from recfeed._core.errors import RecfeedError

# Enough for a cluster of spot machines. With no limit, a sample that kills its worker never ends.
_RETRIES = 10


def _each(function: Callable[[Any], Any], jobs: list[Any]) -> list[Any]:
    return list(map(function, jobs))


def on_ray(
    function: Callable[[Any], Any], jobs: Iterable[Any], jobs_in_task: int
) -> Generator[Any, None, None]:
    """As `on_threads`. The results wait in Ray's object store, so only a few are made ahead."""
    shared, waiting = ray.put(function), iter(jobs)
    task = ray.remote(max_retries=_RETRIES)(_each)
    running: deque[Any] = deque()
    try:
        while True:
            # Asked each time, since tasks that wait make an autoscaler add nodes.
            ahead = 2 * int(ray.cluster_resources().get("CPU", 0)) + 2
            while len(running) < ahead and (group := list(islice(waiting, jobs_in_task))):
                running.append(task.remote(shared, group))
            if not running:
                return
            results = _result(running[0])
            running.popleft()
            yield from results
    finally:
        for reference in running if ray.is_initialized() else ():
            ray.cancel(reference)


def _result(reference: Any) -> list[Any]:
    try:
        return list(ray.get(reference))
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, RecfeedError):
            raise error.cause from error
        raise
