"""Times recfeed and a plain Pillow loop on the usual training work, for `demo` and `bench`."""

from __future__ import annotations

import io
import itertools
import math
import random
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rich.table import Table

from recfeed import Loader, Source
from recfeed import transforms as T
from recfeed._cli import terminal
from recfeed._core.errors import FormatError, SampleError
from recfeed._core.ranks import usable_cores

SIDE = 224
BATCH_SIZE = 32
WORK = f"random resized crop to {SIDE}, flip, normalise; float32 batches of {BATCH_SIZE}"

_MAX_BAD = 1000
_PREFETCH = 2
# The most samples that later epochs are timed on. It is far more than a processor's caches hold.
_MAX_REVISITED = 16_384

_MEAN = 255 * np.array(T.IMAGENET_MEAN, np.float32).reshape(3, 1, 1)
_SCALE = 1 / (255 * np.array(T.IMAGENET_STD, np.float32).reshape(3, 1, 1))

Box = tuple[int, int, int, int]  # left, top, right, bottom


@dataclass
class Rate:
    threads: int
    images: int = 0
    wall_s: float = 0.0
    cpu_s: float = 0.0

    @property
    def images_per_s(self) -> float:
        return self.images / self.wall_s

    def add(self, counts: Iterable[int], until_s: float, advance: Callable[[float], None]) -> None:
        """Consume `counts` of images done until they end, or until `wall_s` reaches `until_s`."""
        wall, cpu = time.perf_counter(), time.process_time()
        for count in counts:
            passed = time.perf_counter() - wall
            wall += passed
            self.images += count
            self.wall_s += passed
            advance(passed)
            if self.wall_s >= until_s:
                break
        self.cpu_s += time.process_time() - cpu

    def facts(self) -> dict[str, float]:
        return {
            "images_per_s": round(self.images_per_s, 2),
            "threads": self.threads,
            "cores_used": round(self.cpu_s / self.wall_s, 2),
            "images": self.images,
            "seconds": round(self.wall_s, 4),
        }


@dataclass
class Comparison:
    first_epoch: Rate
    later_epochs: Rate
    pillow: Rate
    revisited: int  # the number of samples that later epochs and Pillow were timed on
    bad_samples: list[SampleError]

    def facts(self) -> dict[str, Any]:
        return {
            "first_epoch": self.first_epoch.facts(),
            "later_epochs": self.later_epochs.facts(),
            "pillow": self.pillow.facts(),
        }

    def table(self) -> Table:
        table = Table(box=None, pad_edge=False, header_style="cyan")
        table.add_column()
        for heading in ("images/s", "x Pillow", "threads", "cores used"):
            table.add_column(heading, justify="right")
        for name, rate, style in (
            ("Pillow loop", self.pillow, ""),
            ("recfeed, first epoch", self.first_epoch, "bold"),
            ("recfeed, later epochs", self.later_epochs, "bold green"),
        ):
            base = self.pillow.images_per_s
            table.add_row(
                name,
                f"{rate.images_per_s:,.{0 if rate.images_per_s >= 100 else 1}f}",
                f"{rate.images_per_s / base:.1f}" if base else "-",
                str(rate.threads),
                f"{rate.cpu_s / rate.wall_s:.1f}",
                style=style,
            )
        return table


def training_loader(source: Source) -> Loader:
    steps = [
        T.RandomResizedCrop(SIDE),
        T.RandomHorizontalFlip(),
        T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD),
    ]
    return Loader(
        source,
        steps,
        batch_size=BATCH_SIZE,
        shuffle=True,
        prefetch=_PREFETCH,
        on_error="skip",
        max_errors=_MAX_BAD,
    )


def compare(source: Source, seconds: float) -> Comparison:
    """Measure for about `seconds`: a quarter for each rate, and one to build the seek tables."""
    share = seconds / 4
    first, loaded, bad = _first_epoch(source, share)
    revisited = source.subset(loaded[:_MAX_REVISITED])
    later = _later_epochs(revisited, share)
    pillow = Rate(threads=1)
    with terminal.progress("Pillow loop", share) as advance:
        pillow.add(_pillow_loop(revisited), share, advance)
    return Comparison(first, later, pillow, len(revisited), bad)


def _first_epoch(source: Source, seconds: float) -> tuple[Rate, list[int], list[SampleError]]:
    """Return the rate, the samples that loaded, and the errors of those that did not."""
    rate, loaded = Rate(usable_cores()), set[int]()

    def counts(loader: Loader) -> Iterator[int]:
        for batch in loader:
            loaded.update(batch.indices.tolist())
            yield len(batch.images)

    bad: list[SampleError] = []
    with terminal.progress("recfeed, first epoch", seconds) as advance:
        # A small set is over too soon to be timed once. Each new loader starts with no tables.
        while rate.wall_s < seconds:
            with training_loader(source) as loader:
                try:
                    rate.add(counts(loader), seconds, advance)
                except SampleError:
                    loaded.clear()
                bad = bad or sorted(loader.errors, key=lambda error: error.index or 0)
            if not loaded:
                raise FormatError(
                    f"Too many samples are bad to time the rest. One is {bad[0]} "
                    "`recfeed index` lists them."
                )
    return rate, list(loaded), bad


def _later_epochs(source: Source, seconds: float) -> Rate:
    rate = Rate(usable_cores())
    with training_loader(source) as loader:
        counts = (len(batch.images) for _ in itertools.count() for batch in _or_fail(loader))
        with terminal.progress("recfeed, building tables", len(loader)) as advance:
            for _ in itertools.islice(counts, len(loader)):
                advance(1)
        with terminal.progress("recfeed, later epochs", seconds) as advance:
            # Skip the prefetched batches, which would seem to take no time.
            for _ in itertools.islice(counts, _PREFETCH):
                pass
            rate.add(counts, seconds, advance)
    return rate


def _or_fail(loader: Loader) -> Iterator[Any]:
    """Yield one epoch. These samples loaded a moment ago, so a bad one means the data changed."""
    yield from loader
    if loader.errors:
        raise FormatError(f"The data changed while it was being timed: {loader.errors[0]}")


def _pillow_loop(source: Source) -> Iterator[int]:
    """Fill batches for ever with Pillow and NumPy. Yield 1 for each image, or 0 if it failed."""
    rng = random.Random(0)
    batch = np.empty((BATCH_SIZE, 3, SIDE, SIDE), np.float32)
    while True:
        for row, index in enumerate(rng.sample(range(len(source)), len(source))):
            try:
                image = Image.open(io.BytesIO(source.read(index)[0]))
                box = random_box(image.height, image.width, rng)
                load(image, box, rng.random() < 0.5, batch[row % BATCH_SIZE])
            except (OSError, ValueError):  # recfeed reads a few files that Pillow refuses
                yield 0
            else:
                yield 1


def load(image: Image.Image, box: Box, mirror: bool, out: NDArray[np.float32]) -> None:
    image = image if image.mode == "RGB" else image.convert("RGB")
    image = image.crop(box).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    if mirror:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    out[...] = np.asarray(image).transpose(2, 0, 1)
    out -= _MEAN
    out *= _SCALE


def random_box(height: int, width: int, rng: random.Random) -> Box:
    """Draw a crop of 8% to 100% of the area, with an aspect ratio from 3/4 to 4/3."""
    for _ in range(10):
        area, aspect = height * width * rng.uniform(0.08, 1), (4 / 3) ** rng.uniform(-1, 1)
        across, down = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < across <= width and 0 < down <= height:
            left, top = rng.randint(0, width - across), rng.randint(0, height - down)
            return left, top, left + across, top + down
    across, down = min(width, round(height * 4 / 3)), min(height, round(width * 4 / 3))
    left, top = (width - across) // 2, (height - down) // 2
    return left, top, left + across, top + down
