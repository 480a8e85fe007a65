"""A target that is not known until its sample has been read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from recfeed._sources.chunk import Chunk


class Pending:
    __slots__ = ()

    def resolve(self, chunk: Chunk, slot: int) -> Any:
        """The target. If the chunk has a fault for the slot, this may return itself instead.

        Raises `SampleFault`.
        """
        raise NotImplementedError

    def resolve_plain(self, chunk: Chunk, targets: list[Any]) -> tuple[Sequence[Any], bool]:
        """The targets, with those found that can be found at once, if this first one knows a way.

        Then whether that is all of them. The chunk has no fault.
        """
        return targets, False
