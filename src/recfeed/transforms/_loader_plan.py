"""The interface of a sample's plan, for the steps that need its pixels or other samples."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from recfeed._core.object_rows import ObjectSchema
from recfeed._core.plain_arrays import PlainArray
from recfeed._core.randomness import Rng


class LoaderPlan(Protocol):
    """What a sample's plan can also do inside a loader, where its pixels can be rendered."""

    # Whether it is a fault to leave a plain array of the target unmoved. None means always.
    matters: Callable[[PlainArray], bool] | None
    object_schema: ObjectSchema

    @property
    def target(self) -> Any:
        """With its boxes and masks as they lie now."""

    @property
    def has_spatial_target(self) -> bool:
        """Whether the target would be wrong if the pixels moved without it."""

    def take_pixels(self) -> NDArray[np.uint8]:
        """Render what is planned so far, as an array of the caller's own."""

    def go_on_from(self, result: Any, what: str) -> None:
        """Plan anew from what the code named `what` returned, which has moved no pixel."""

    def go_on_with(self, result: Any, target: Any, what: str, is_final: bool = False) -> None:
        """The same, after code that has seen to the target. A final result is kept as it is."""

    def overlay(self, name: str, spec: Any, rng: Rng) -> None:
        """Add a step that draws other samples over the image."""
