"""Times recfeed and a plain Pillow loop on the usual training work, for `demo` and `bench`."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from rich.table import Table

from recfeed import Loader, Source
from recfeed import transforms as T
from recfeed._cli import baseline, terminal
from recfeed._cli.baseline import BATCH_SIZE, SIDE
from recfeed._core.errors import FormatError, SampleError
from recfeed._loader.workers.executor import usable_cores

WORK = f"random resized crop to {SIDE}, flip, normalise; float32 batches of {BATCH_SIZE}"

_MAX_BAD = 1000
_MADE_AHEAD = 2
# Of the samples that later epochs are timed on: far more than a processor's caches hold.
_MAX_REVISITED = 16_384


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
        """Take `counts` of images done until they end, or until `wall_s` reaches `until_s`."""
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
    revisited: int  # the samples that the last two were timed on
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
        prefetch=_MADE_AHEAD,
        on_error="skip",
        max_errors=_MAX_BAD,
    )


def compare(source: Source, seconds: float) -> Comparison:
    """Takes about `seconds`: a quarter for each figure, and one to learn tables in between."""
    share = seconds / 4
    first, sound, bad = _first_epoch(source, share)
    revisited = source.subset(sound[:_MAX_REVISITED])
    later = _later_epochs(revisited, share)
    pillow = Rate(threads=1)
    with terminal.progress("Pillow loop", share) as advance:
        pillow.add(baseline.load_for_ever(revisited), share, advance)
    return Comparison(first, later, pillow, len(revisited), bad)


def _first_epoch(source: Source, seconds: float) -> tuple[Rate, list[int], list[SampleError]]:
    """Also gives the samples that loaded, and those that did not."""
    rate, sound = Rate(usable_cores()), set[int]()

    def counts(loader: Loader) -> Iterator[int]:
        for batch in loader:
            sound.update(batch.indices.tolist())
            yield len(batch.images)

    bad: list[SampleError] = []
    with terminal.progress("recfeed, first epoch", seconds) as advance:
        # A small set is over too soon to be timed once. Each new loader starts with no tables.
        while rate.wall_s < seconds:
            with training_loader(source) as loader:
                try:
                    rate.add(counts(loader), seconds, advance)
                except SampleError:
                    sound.clear()
                bad = bad or sorted(loader.errors, key=lambda error: error.index or 0)
            if not sound:
                raise FormatError(
                    f"Too many samples are bad to time the rest. One is {bad[0]} "
                    "`recfeed index` lists them."
                )
    return rate, list(sound), bad


def _later_epochs(source: Source, seconds: float) -> Rate:
    rate = Rate(usable_cores())
    with training_loader(source) as loader:
        counts = (len(batch.images) for _ in itertools.count() for batch in _or_fail(loader))
        with terminal.progress("recfeed, learning tables", len(loader)) as advance:
            for _ in itertools.islice(counts, len(loader)):
                advance(1)
        with terminal.progress("recfeed, later epochs", seconds) as advance:
            # The batches made ahead would come for free.
            for _ in itertools.islice(counts, _MADE_AHEAD):
                pass
            rate.add(counts, seconds, advance)
    return rate


def _or_fail(loader: Loader) -> Iterator[Any]:
    """An epoch. These samples loaded a moment ago, so a bad one means that the data has changed."""
    yield from loader
    if loader.errors:
        raise FormatError(f"The data changed while it was being timed: {loader.errors[0]}")
