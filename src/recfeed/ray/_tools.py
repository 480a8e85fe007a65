"""`pack`, `check` and `index`, with tasks for threads. The calling process merges and writes."""

from __future__ import annotations

import functools
import os
from typing import Any

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed._core.threads import Progress, advancing
from recfeed._sources import open_paths
from recfeed._sources.base import Source
from recfeed._sources.stored import StoredSource
from recfeed._tools import seek_index
from recfeed._tools.check.check import check_by
from recfeed._tools.check.report import Report
from recfeed._tools.pack.pack import Packed, pack_by
from recfeed._tools.pack.pack import pack as pack_locally
from recfeed.ray._tasks import on_ray

# A task takes far longer than Ray needs to place it, and its result is a few tens of megabytes.
_PACKING_JOBS = 8
_INDEXING_JOBS = 64
_CHECKED_SAMPLES = 2048


def pack(source: Any, out: str | os.PathLike[str], **options: Any) -> Packed:
    """As `rf.pack`, with all its options but `workers`, and the same bytes.

    `out` need only be on this machine.
    """
    defaults = dict(pack_locally.__kwdefaults__ or {})
    del defaults["workers"]
    validate.refuse_unknown("recfeed.ray.pack", options, defaults)
    run = functools.partial(on_ray, jobs_in_task=_PACKING_JOBS)
    return pack_by(run, source, out, **defaults | options)


def check(source: Any, **options: Any) -> Report:
    """As `rf.check`, with all its options but `workers`, and the same report."""
    if "workers" in options:
        raise ConfigError("recfeed.ray.check has no option 'workers': it uses the whole cluster.")
    own = {name: options.pop(name) for name in ("limit", "progress") if name in options}
    run = functools.partial(on_ray, jobs_in_task=1)
    return check_by(run, source, options, job_samples=_CHECKED_SAMPLES, **own)


def index(
    source: Any, *, progress: Progress | None = None, **options: Any
) -> list[seek_index.Indexed]:
    """As `recfeed index`: write a `.seek` file beside each file or folder of `source`.

    That may also be what `rf.open` takes, with its `options`. Each result has the file's
    `path`, the counts `tables` and `checksum_only`, and the `errors` of samples that got no entry.
    """
    if not isinstance(source, Source):
        source = open_paths.open(source, **options)
    elif options:
        raise ConfigError(f"{next(iter(options))} is for opening a path, but this is a source.")
    apart = source._apart() if isinstance(source, StoredSource) else ()
    parts = {part._seek_path: part for part in apart}
    if not parts or None in parts:
        raise ConfigError(seek_index.NO_PLACE)
    run = functools.partial(on_ray, jobs_in_task=_INDEXING_JOBS)
    advance = advancing(progress, sum(map(len, parts.values())))
    return [seek_index.index_by(run, part, advance) for part in parts.values()]
