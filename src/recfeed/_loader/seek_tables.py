"""The seek tables that a loader has built."""

from __future__ import annotations

from recfeed._core import _native

DEFAULT_CAP_MB = 2048


class SeekTables(_native.SeekTableCache):
    """By sample index, up to a cap. A copy of the loader has them too."""

    def __init__(self, cap_mb: float = DEFAULT_CAP_MB, dumped: bytes = b"") -> None:
        super().__init__(cap_mb * 2**20)
        self.cap_mb = cap_mb
        self.load(dumped)

    def __reduce__(self) -> tuple[type[SeekTables], tuple[float, bytes]]:
        return SeekTables, (self.cap_mb, self.dump(self.indices()))
