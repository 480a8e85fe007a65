"""Packs a source into `.rec` files."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from recfeed._core import validate
from recfeed._core.errors import ConfigError, SampleError, printable
from recfeed._core.threads import Progress, Runner, advancing, on_threads
from recfeed._loader.builder import CHUNK_SAMPLES
from recfeed._loader.workers.executor import usable_cores
from recfeed._sources.base import Source
from recfeed._tools.pack import origins, outcome
from recfeed._tools.pack.datasets import source_of, unwrapped
from recfeed._tools.pack.layout import Layout, Output
from recfeed._tools.pack.packer import Job, Packer, Piece
from recfeed._tools.pack.records import Recoding
from recfeed._tools.pack.samples import Notes
from recfeed._tools.writer.sets import writing_sets

_JOB_BYTES = 8 << 20
_FIRST_JOB_SAMPLES = 4


@dataclass(frozen=True)
class Packed:
    """What `pack` wrote.

    Attributes:
        files: the number of records in each `.rec`, by its path.
        recoded: how many images were encoded anew.
        errors: the samples that were left out, in the order in which they were met.
    """

    files: dict[str, int]
    recoded: int
    errors: list[SampleError]

    @property
    def paths(self) -> list[str]:
        return list(self.files)

    @property
    def samples(self) -> int:
        return sum(self.files.values())


def pack(
    source: Any,
    out: str | os.PathLike[str],
    *,
    resize: int | None = None,
    encoding: str | None = None,
    quality: int | None = None,
    shuffle: bool = False,
    seed: int = 0,
    val: float = 0,
    test: float = 0,
    shards: int = 1,
    on_error: str = "raise",
    overwrite: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Packed:
    """Write a source as a `.rec` with its `.idx`, `.seek` and class names. MXNet can read it.

    The files appear only when all are whole. Their bytes do not depend on `workers`.

    Args:
        source: a source, what `open` takes, or a data set of (image, target).
        out: the path of the `.rec`.
        resize: shrink images whose shorter side is longer than this. Boxes follow.
        encoding: "jpeg" or "png" converts images of any other format. By default a resized JPEG
            stays one, and any other resized image becomes a PNG.
        quality: of the JPEGs that are made, 1 to 100. By default 95.
        shuffle: write the samples in a random order.
        seed: of that order, of `val` and `test`, and of the source's own code.
        val: the fraction to hold out. The files are then NAME_train.rec and NAME_val.rec.
        test: likewise, for NAME_test.rec.
        shards: cut each file into this many, named like NAME-00000-of-00004.rec.
        on_error: "raise" stops at the first bad sample; "skip" leaves bad samples out.
        overwrite: replace files that are in the way.
        workers: threads. By default one for each core.
        progress: is called with the number of samples done, and their total.
    """
    options = dict(locals())
    del options["workers"]
    count = usable_cores() if workers is None else validate.integer("workers", workers, 0)
    return pack_by(functools.partial(on_threads, workers=count), **options)


def pack_by(
    run: Runner,
    source: Any,
    out: Any,
    *,
    resize: Any,
    encoding: Any,
    quality: Any,
    shuffle: Any,
    seed: Any,
    val: Any,
    test: Any,
    shards: Any,
    on_error: Any,
    overwrite: Any,
    progress: Progress | None,
) -> Packed:
    """As `pack`, where `run` does the work on each few samples."""
    recoding = Recoding.checked(resize, encoding, quality)
    layout = Layout.checked(out, shuffle, seed, val, test, shards)
    validate.choice("on_error", on_error, outcome.ON_ERROR)
    overwrite = validate.flag("overwrite", overwrite)
    source = source_of(source)
    if not len(source):
        raise ConfigError("The source is empty: there is nothing to pack.")
    advance = advancing(progress, len(source))
    outputs = layout.outputs(len(source))
    paths, superseded = [output.path for output in outputs], layout.superseded(outputs)
    for path in (*paths, *superseded):
        if origins.reads(unwrapped(source), path):
            raise ConfigError(
                f"{printable(path)} is the source, which packing would replace. Use another name."
            )

    files, recoded, notes = {}, 0, Notes()
    packer, jobs = Packer(source, recoding, layout.seed), _Jobs(source, outputs)
    with (
        writing_sets(paths, overwrite, superseded) as sets,
        contextlib.closing(run(packer, jobs)) as pieces,
    ):
        for path, indices in outputs:
            with sets.writer(path) as writer:
                for piece in jobs.next_pieces(pieces, len(indices)):
                    outcome.enter(notes, piece.notes, on_error)
                    for record in piece.records:
                        writer.add(record)
                    recoded += piece.recoded
                    advance(piece.samples)
                if not writer.count:
                    raise outcome.all_bad(path, notes)
                files[path], writer.meta = writer.count, outcome.meta_of(source, notes)
    outcome.tell(source, notes, layout.path)
    return Packed(files, recoded, notes.errors)


class _Jobs:
    """Fewer samples go in a job if they are large, which bounds memory and spreads the work."""

    def __init__(self, source: Source, outputs: list[Output]) -> None:
        self._source = source
        self._outputs = outputs
        self._samples = _FIRST_JOB_SAMPLES

    def __iter__(self) -> Iterator[Job]:
        keys = origins.keys_of(self._source)
        for _, rest in self._outputs:
            while len(rest):
                indices, rest = rest[: self._samples], rest[self._samples :]
                yield Job(indices.tolist(), keys[indices].tolist())

    def next_pieces(self, pieces: Iterator[Piece], samples: int) -> Iterator[Piece]:
        """Those that make up one output."""
        while samples:
            piece = next(pieces)
            samples -= piece.samples
            fitting = _JOB_BYTES * piece.samples // max(piece.bytes_read, 1)
            self._samples = min(max(fitting, 1), CHUNK_SAMPLES)
            yield piece
