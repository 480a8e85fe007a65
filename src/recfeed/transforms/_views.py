"""Several views of one sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from recfeed._core.errors import ConfigError
from recfeed.transforms._step import ImageSpec, Step
from recfeed.transforms._user import as_steps

MAX_VIEWS = 256


@dataclass(frozen=True, init=False)
class Views(Step):
    """Make several views of each sample from one read, so that `images` is a tuple.

    Steps before this one make the same draws for every view. Each chain, and the steps after this
    one, draw anew for each view. If the target has boxes or masks, `targets` is a tuple too, with
    the target as each view shows it.

    Where the views' crops overlap, the image is decoded once for all of them, unless they are
    planned in Python or rendered on a GPU. A loader takes one `Views`, outside any container, and
    then no step that mixes samples, such as `MixUp` or `Mosaic`.

    Args:
        chains: A list of steps for each view.

    Example:
        >>> steps = [T.Views([T.RandomResizedCrop(224)], [T.RandomResizedCrop(96)])]
    """

    _takes_stored_values = True

    chains: tuple[tuple[Step, ...], ...]

    def __init__(self, *chains: Any) -> None:
        if not 1 <= len(chains) <= MAX_VIEWS:
            raise ConfigError(f"Views needs 1 to {MAX_VIEWS} chains of steps, not {len(chains)}.")
        self._keep(chains=tuple(tuple(as_steps(chain)) for chain in chains))

    def _members(self) -> Sequence[Step]:
        return [step for chain in self.chains for step in chain]

    def _check(self, image_spec: ImageSpec) -> None:
        raise ConfigError(
            "Views must come once in the loader's list of steps, and not in a container."
        )
