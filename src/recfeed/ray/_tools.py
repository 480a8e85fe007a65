"""`pack`, `check` and `index` with Ray tasks in place of threads.

Ray places the tasks, and runs them again when a node is lost. The calling process merges the
results and writes the files.
"""

from __future__ import annotations

import functools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import Any

import ray

from recfeed._core import validate
from recfeed._core.errors import ConfigError, RecfeedError
from recfeed._core.threads import Progress, advancing
from recfeed._sources import open_paths
from recfeed._sources.base import Source
from recfeed._sources.stored import StoredSource
from recfeed._tools import seek_index
from recfeed._tools.check.check import check_by
from recfeed._tools.check.report import Report
from recfeed._tools.pack.pack import Packed, pack_by
from recfeed._tools.pack.pack import pack as pack_locally

# Task sizes. A task runs far longer than Ray takes to place it, and returns tens of megabytes.
_PACKING_JOBS = 8
_INDEXING_JOBS = 64
_CHECKED_SAMPLES = 2048

# Enough for a cluster of spot machines. With no limit, a sample that kills its worker never ends.
_RETRIES = 10


def pack(source: Any, out: str | os.PathLike[str], **options: Any) -> Packed:
    """Like `rf.pack`, with all its options except `workers`. It writes the same bytes.

    Only this machine needs to reach `out`.
    """
    defaults = dict(pack_locally.__kwdefaults__ or {})
    del defaults["workers"]
    validate.refuse_unknown("recfeed.ray.pack", options, defaults)
    run = functools.partial(_on_ray, jobs_in_task=_PACKING_JOBS)
    return pack_by(run, source, out, **defaults | options)


def check(source: Any, **options: Any) -> Report:
    """Like `rf.check`, with all its options except `workers`. It gives the same report."""
    if "workers" in options:
        raise ConfigError("recfeed.ray.check has no option 'workers': it uses the whole cluster.")
    own = {name: options.pop(name) for name in ("limit", "progress") if name in options}
    run = functools.partial(_on_ray, jobs_in_task=1)
    return check_by(run, source, options, job_samples=_CHECKED_SAMPLES, **own)


def index(
    source: Any, *, progress: Progress | None = None, **options: Any
) -> list[seek_index.Indexed]:
    """Like `recfeed index`: write a `.seek` file beside each file or folder of `source`.

    `source` may also be anything that `rf.open` takes, with its `options`. Each result has the
    file's `path`, the counts `tables` and `checksum_only`, and the `errors` of samples with no
    entry.
    """
    if not isinstance(source, Source):
        source = open_paths.open(source, **options)
    elif options:
        raise ConfigError(f"{next(iter(options))} is for opening a path, but this is a source.")
    apart = source._apart() if isinstance(source, StoredSource) else ()
    parts = {part._seek_path: part for part in apart}
    if not parts or None in parts:
        raise ConfigError(seek_index.NOT_INDEXABLE)
    run = functools.partial(_on_ray, jobs_in_task=_INDEXING_JOBS)
    advance = advancing(progress, sum(map(len, parts.values())))
    return [seek_index.index_by(run, part, advance) for part in parts.values()]


def _run_jobs(function: Callable[[Any], Any], jobs: list[Any]) -> list[Any]:
    return list(map(function, jobs))


def _on_ray(
    function: Callable[[Any], Any], jobs: Iterable[Any], jobs_in_task: int
) -> Generator[Any, None, None]:
    """Like `on_threads`. Results wait in Ray's object store, so only a few are made ahead."""
    shared, waiting = ray.put(function), iter(jobs)
    task = ray.remote(max_retries=_RETRIES)(_run_jobs)
    running: deque[Any] = deque()
    try:
        while True:
            # Count the CPUs each time, since waiting tasks make an autoscaler add nodes.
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
