"""Which samples go into which file, and in what order."""

from __future__ import annotations

import math
import os
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import randomness, validate
from recfeed._core.errors import ConfigError, printable

MAX_SHARDS = 99_999


class Output(NamedTuple):
    path: str
    indices: NDArray[np.int64]


@dataclass(frozen=True)
class Layout:
    path: str
    shuffle: bool
    seed: int
    val: float
    test: float
    shards: int

    @classmethod
    def checked(cls, out: Any, shuffle: Any, seed: Any, val: Any, test: Any, shards: Any) -> Layout:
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

    def outputs(self, count: int) -> list[Output]:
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
                outputs.append(Output(stem + name + shard + suffix, part))
        return outputs

    def superseded(self, outputs: list[Output]) -> list[str]:
        """An earlier packing in another number of shards, which a glob would mix with this one."""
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
        # The draw of `Source.split`, so that both hold out the same samples.
        order = randomness.shuffled(
            randomness.key(self.seed, randomness.Purpose.SPLIT), count, 0, count
        )
        ends = np.cumsum([math.floor(share * count + 0.5) for share in (self.val, self.test)])
        parts = dict(zip(("_val", "_test", "_train"), np.split(order, ends), strict=True))
        return {name: np.sort(parts[name]) for name in self._names()}
