"""`rf.pack`: writes a source as `.rec` files."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import randomness, validate
from recfeed._core.errors import ConfigError, SampleError, printable
from recfeed._core.ranks import usable_cores
from recfeed._core.threads import Progress, Runner, advancing, on_threads
from recfeed._loader.builder import CHUNK_SAMPLES
from recfeed._sources import open_paths
from recfeed._sources.base import Source
from recfeed._sources.open_paths import are_paths, is_table
from recfeed._tools.pack import codec
from recfeed._tools.pack.fields import chosen_fields
from recfeed._tools.pack.recoder import Recoder
from recfeed._tools.pack.records import PackJob, PackResult, RecordMaker
from recfeed._tools.pack.samples import (
    ON_ERROR,
    SampleLog,
    all_bad_error,
    keys_of,
    meta_of,
    reads_file,
    warn_about,
)
from recfeed._tools.writer.sets import writing_sets

_JOB_BYTES = 8 << 20
_FIRST_JOB_SAMPLES = 4
MAX_SHARDS = 99_999


@dataclass(frozen=True)
class Packed:
    """What `pack` wrote.

    Attributes:
        files: The number of records in each `.rec`, by its path.
        recoded: The number of images that were re-encoded.
        errors: The errors of the samples that were left out, in the order in which they occurred.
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
    fields: Iterable[str] | None = None,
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
    """Write any source as a `.rec` file, which `rf.open`, MXNet and GluonCV can read.

    Beside the `.rec` go an `.idx`, a `.seek` file and a `.meta` file with the class names. Copy
    them all together. Their bytes do not depend on `workers`. They appear only when all are
    complete, so an error, Ctrl-C or a full disk leaves earlier files as they were.

    Each image is checked to its end, and keeps its bytes unless an option changes its picture. The
    source's `exif`, `value_range` and `background` are applied, so the packed set needs none of
    them. Classes, floats, vectors, boxes, masks, second images, and fields such as captions are
    kept. File names are not. docs/reference/formats.md says how each is stored.

    Boxes with instance masks, keypoints, corners or `extra` are refused. So is a mask, a text, a
    tuple or a dict as the target of your own data set. Labels are stored as float32, so a whole
    number that float32 would change, such as 16,777,217, makes its sample a bad one.

    Args:
        source: A source, anything that `rf.open` takes, or a data set of (image, target) such as
            torchvision's. Pixels from a data set are stored as PNGs unless `encoding` is "jpeg".
            Your own code is called for one sample at a time, so it need not be thread-safe.
        out: The path of the `.rec`, on a local or mounted disk. It cannot be the source itself.
        resize: Shrink each image whose shorter side is longer than this, as `T.Resize` does. Boxes
            and masks follow. No image is enlarged, and pairs of images are refused.
        encoding: "jpeg" or "png" converts images of any other format. By default a resized JPEG
            stays a JPEG, and any other resized image becomes a PNG.
        quality: The quality of the JPEGs that are encoded, from 1 to 100. The default is 95.
        fields: The fields to keep besides the image and the target. By default all are kept.
        shuffle: Write the samples in a random order. A loader shuffles anyway, so this is for
            shards and for readers that go in order.
        seed: The random seed for shuffling and splitting, and for `random`, NumPy and torch in
            the source's own code.
        val: The fraction to hold out. The files are then NAME_train.rec and NAME_val.rec, and the
            second has the samples that `source.split(val, seed=seed)` gives first.
        test: The fraction to hold out as NAME_test.rec.
        shards: Divide each file into this many, named like NAME-00000-of-00004.rec.
        on_error: "raise" stops at the first bad sample, and "skip" leaves bad samples out.
        overwrite: Replace existing files and keep their permissions. An earlier set of this name
            with another number of shards is removed.
        workers: The number of threads, by default one for each core. With `resize`, some of the
            work holds the GIL, so more than about eight gain little. `recfeed.ray.pack` has no
            such bound.
        progress: A function that is called with the number of samples done and their total.

    Returns:
        What was written. `files` has the number of records by each `.rec`'s path, `paths` lists the
        paths, and `samples` is the total. `recoded` counts the images that were encoded anew, and
        `errors` has a `SampleError` for each sample that was left out.

    Example:
        >>> rf.pack(source, "small.rec", resize=64, shards=2).files
        {'small-00000-of-00002.rec': 32, 'small-00001-of-00002.rec': 32}
        >>> rf.open("small-*.rec").classes == source.classes
        True
    """
    options = dict(locals())
    del options["workers"]
    count = usable_cores() if workers is None else validate.integer("workers", workers, 0)
    return pack_by(functools.partial(on_threads, workers=count), **options)


def pack_by(
    run: Runner,
    source: Any,
    out: str | os.PathLike[str],
    *,
    resize: int | None,
    encoding: str | None,
    quality: int | None,
    fields: Iterable[str] | None,
    shuffle: bool,
    seed: int,
    val: float,
    test: float,
    shards: int,
    on_error: str,
    overwrite: bool,
    progress: Progress | None,
) -> Packed:
    """Like `pack`, but `run` executes the jobs, each of a few samples."""
    recoder = Recoder.checked(resize, encoding, quality)
    layout = _OutputLayout.checked(out, shuffle, seed, val, test, shards)
    validate.choice("on_error", on_error, ON_ERROR)
    overwrite = validate.flag("overwrite", overwrite)
    source = _source_of(source)
    if not len(source):
        raise ConfigError("The source is empty: there is nothing to pack.")
    packed = chosen_fields(source, fields)
    if resize is not None and packed and "partner" in packed.kinds.values():
        raise ConfigError("resize would blur the target of each pair of images. Leave it out.")
    advance = advancing(progress, len(source))
    outputs = layout.outputs(len(source))
    paths, superseded = [output.path for output in outputs], layout.superseded(outputs)
    for path in (*paths, *superseded):
        if reads_file(_unwrapped(source), path):
            raise ConfigError(
                f"{printable(path)} is the source, which packing would replace. Use another name."
            )

    files, recoded, log = {}, 0, SampleLog()
    maker, jobs = RecordMaker(source, recoder, layout.seed, packed), _JobQueue(source, outputs)
    with (
        writing_sets(paths, overwrite, superseded) as sets,
        contextlib.closing(run(maker, jobs)) as results,
    ):
        for path, indices in outputs:
            with sets.writer(path) as writer:
                for result in jobs.next_results(results, len(indices)):
                    log.merge(result.log, on_error)
                    for record in result.records:
                        writer.add(record)
                    recoded += result.recoded
                    advance(result.samples)
                if not writer.count:
                    raise all_bad_error(path, log)
                files[path], writer.meta = writer.count, meta_of(source, log, packed)
    warn_about(source, log, layout.path)
    return Packed(files, recoded, log.errors)


class _JobQueue:
    """Splits the samples into jobs: fewer if they are large, to bound memory and spread work."""

    def __init__(self, source: Source, outputs: list[_Output]) -> None:
        self._source = source
        self._outputs = outputs
        self._samples = _FIRST_JOB_SAMPLES

    def __iter__(self) -> Iterator[PackJob]:
        keys = keys_of(self._source)
        for _, rest in self._outputs:
            while len(rest):
                indices, rest = rest[: self._samples], rest[self._samples :]
                yield PackJob(indices.tolist(), keys[indices].tolist())

    def next_results(self, results: Iterator[PackResult], samples: int) -> Iterator[PackResult]:
        """Yield the results that make up one output, and size the later jobs by them."""
        while samples:
            result = next(results)
            samples -= result.samples
            fitting = _JOB_BYTES * result.samples // max(result.bytes_read, 1)
            self._samples = min(max(fitting, 1), CHUNK_SAMPLES)
            yield result


class _Output(NamedTuple):
    path: str
    indices: NDArray[np.int64]


@dataclass(frozen=True)
class _OutputLayout:
    """Which samples go into which file, and in what order."""

    path: str
    shuffle: bool
    seed: int
    val: float
    test: float
    shards: int

    @classmethod
    def checked(
        cls, out: Any, shuffle: Any, seed: Any, val: Any, test: Any, shards: Any
    ) -> _OutputLayout:
        path = validate.path("out", out)
        if os.path.splitext(path)[1].lower() != ".rec":
            raise ConfigError(f"The output, {printable(path)}, must be named like train.rec.")
        layout = cls(
            path,
            validate.flag("shuffle", shuffle),
            validate.integer("seed", seed, 0, randomness.MAX_SEED),
            validate.real("val", val, 0, 1),
            validate.real("test", test, 0, 1),
            validate.integer("shards", shards, 1, MAX_SHARDS),
        )
        if layout.val + layout.test >= 1:
            raise ConfigError("val and test leave nothing to train on. Their sum must be below 1.")
        return layout

    def outputs(self, count: int) -> list[_Output]:
        stem, suffix = os.path.splitext(self.path)
        outputs = []
        for name, indices in self._splits(count).items():
            if len(indices) < self.shards:
                raise ConfigError(
                    f"{printable(stem + name + suffix)} would get {len(indices)} of the {count} "
                    f"samples, and needs at least {self.shards}. Change val, test or shards."
                )
            if self.shuffle:
                key = randomness.key(self.seed, randomness.Purpose.ORDER)
                indices = indices[randomness.shuffled(key, len(indices), 0, len(indices))]
            for number, part in enumerate(np.array_split(indices, self.shards)):
                shard = f"-{number:05}-of-{self.shards:05}" if self.shards > 1 else ""
                outputs.append(_Output(stem + name + shard + suffix, part))
        return outputs

    def superseded(self, outputs: list[_Output]) -> list[str]:
        """Find an earlier packing with another number of shards, which a glob would mix in."""
        folder, name = os.path.split(self.path)
        stem, suffix = map(re.escape, os.path.splitext(name))
        splits = "|".join(self._names())
        pattern = re.compile(rf"{stem}({splits})(-\d{{5}}-of-\d{{5}})?{suffix}")
        found = os.listdir(folder or os.curdir) if os.path.isdir(folder or os.curdir) else []
        own = {os.path.basename(output.path) for output in outputs}
        return [os.path.join(folder, n) for n in sorted({*found} - own) if pattern.fullmatch(n)]

    def _names(self) -> list[str]:
        held_out = ["_val"] * bool(self.val) + ["_test"] * bool(self.test)
        return ["_train", *held_out] if held_out else [""]

    def _splits(self, count: int) -> dict[str, NDArray[np.int64]]:
        if not (self.val or self.test):
            return {"": np.arange(count, dtype=np.int64)}
        # This is the same draw as in `Source.split`, so both hold out the same samples.
        order = randomness.shuffled(
            randomness.key(self.seed, randomness.Purpose.SPLIT), count, 0, count
        )
        ends = np.cumsum([math.floor(share * count + 0.5) for share in (self.val, self.test)])
        parts = dict(zip(("_val", "_test", "_train"), np.split(order, ends), strict=True))
        return {name: np.sort(parts[name]) for name in self._names()}


def _source_of(data: Any) -> Source:
    if isinstance(data, Source):
        return _DecodedDataset(data) if data._decodes_itself() else data
    if are_paths(data) or is_table(data):
        return open_paths.open(data)
    if isinstance(data, (list, tuple)) and isinstance(data[0], Source):
        raise ConfigError("Several sources cannot be packed as one. Give a list of their paths.")
    if hasattr(data, "__len__") and hasattr(data, "__getitem__"):
        return _DecodedDataset(data)
    raise ConfigError(
        f"A {type(data).__name__} cannot be packed. Give a source, a path, or a data set with "
        "__len__ and __getitem__. For samples that come one by one, use RecordWriter."
    )


def _unwrapped(source: Source) -> Source:
    """Return the user's own source, if `_source_of` has wrapped one."""
    inner = source.dataset if isinstance(source, _DecodedDataset) else source
    return inner if isinstance(inner, Source) else source


class _DecodedDataset(Source):
    """Wraps a data set that gives pixels. It has no original bytes, so they become PNGs."""

    def __init__(self, dataset: Any) -> None:
        names = getattr(dataset, "classes", None)
        super().__init__(classes=names if names is not None and len(names) else None)
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def read(self, index: int) -> tuple[bytes, Any]:
        from PIL.Image import Image

        sample = self.dataset[index]
        if not isinstance(sample, (tuple, list)) or len(sample) != 2:
            raise TypeError("a sample must be (image, target)")
        image, target = sample
        if isinstance(image, (bytes, bytearray, memoryview)):
            return image if isinstance(image, bytes) else bytes(image), target  # with any mark
        if isinstance(image, Image):
            return codec.png(
                image if image.mode in codec.PNG_MODES else image.convert("RGB")
            ), target
        pixels = np.asarray(image)
        shape = (*pixels.shape, 1)[:3] if pixels.ndim in (2, 3) else (0, 0, 0)
        if pixels.dtype != np.uint8 or shape[2] not in (1, 3, 4):
            raise TypeError(
                "an image must be encoded bytes, a Pillow image or uint8 height x width (x 1, 3 "
                f"or 4), not {pixels.dtype} {pixels.shape}"
            )
        return codec.png(codec.picture(pixels.reshape(shape))), target
