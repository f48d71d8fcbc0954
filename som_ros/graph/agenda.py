"""Names in the order of their times, so that finding those that are due does not look at the others."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterator


class Agenda:
    def __init__(self) -> None:
        self._times_ns: dict[str, int] = {}
        self._sorted: list[tuple[int, str]] = []

    def __len__(self) -> int:
        return len(self._sorted)

    def __iter__(self) -> Iterator[str]:
        return iter(self._times_ns)

    @property
    def span_ns(self) -> tuple[int, int]:
        """The earliest time and the latest, of one that is not empty."""
        return self._sorted[0][0], self._sorted[-1][0]

    def put(self, name: str, time_ns: int) -> None:
        """In place of the name's earlier time, if it has one."""
        self.discard(name)
        self._times_ns[name] = time_ns
        insort(self._sorted, (time_ns, name))

    def discard(self, name: str) -> None:
        if name in self._times_ns:
            del self._sorted[bisect_left(self._sorted, (self._times_ns.pop(name), name))]

    def until(self, time_ns: int) -> list[str]:
        """Those whose time is this or earlier. They stay."""
        return [name for _, name in self._sorted[: bisect_left(self._sorted, (time_ns + 1,))]]
