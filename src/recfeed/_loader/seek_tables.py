"""The seek tables that a loader has learnt."""

from __future__ import annotations

DEFAULT_CAP_MB = 2048
_OVERHEAD_BYTES = 120  # of a key, a bytes object and a slot in a dict


class SeekTableCache:
    """Tables by sample index, up to a cap. Only the consumer's thread uses this."""

    def __init__(self, cap_mb: float) -> None:
        self.cap_mb = cap_mb
        self.bytes = 0
        self.is_full = False
        self._tables: dict[int, bytes] = {}

    def __len__(self) -> int:
        return len(self._tables)

    def take_over(self, other: SeekTableCache) -> None:
        self.add(other._tables)

    def look_up(self, indices: list[int]) -> list[bytes | None]:
        return list(map(self._tables.get, indices))

    def add(self, learnt: dict[int, bytes]) -> None:
        for index, table in learnt.items():
            old = self._tables.get(index)
            grown = self.bytes + len(table) + (_OVERHEAD_BYTES if old is None else -len(old))
            if grown > self.cap_mb * 2**20:
                self.is_full = True
                return
            self._tables[index] = table
            self.bytes = grown
