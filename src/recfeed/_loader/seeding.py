"""Seeds the user's code for each sample, where one batch is built at a time."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from recfeed._core import user_code
from recfeed._loader.builder import BatchBuilder
from recfeed._loader.order import BatchRequest

if TYPE_CHECKING:
    from recfeed._core.own_generators import OwnGenerators


class Seeding:
    def __init__(self, builder: BatchBuilder) -> None:
        self._builder = builder
        self._epoch: int | None = None
        self._generators: OwnGenerators | None = None

    def of(self, request: BatchRequest) -> contextlib.AbstractContextManager[None]:
        """Build the batch inside this."""
        if not self._builder.seeds_globals:
            return contextlib.nullcontext()
        epoch = request.runs[-1].epoch
        if epoch != self._epoch:  # the data set may have been given another transform
            from recfeed._core.own_generators import OwnGenerators

            parts, seeded = self._builder.user_parts(), self._builder.seeded_parts()
            self._generators, self._epoch = OwnGenerators(parts, seeded), epoch
        return user_code.seeding_globals(self._generators)
