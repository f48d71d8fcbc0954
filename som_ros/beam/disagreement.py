"""Two sensors that disagree about many vehicles, or about one by far, for long."""

from __future__ import annotations

from collections import deque
from statistics import median

_EVERY = 0.2  # s between the samples of one vehicle
_PATIENCE = 25  # Such steps with a sample, before anything is said.
_SAMPLES, _LEAST_SAMPLES = 25, 3  # of one vehicle
_VEHICLES = 16
_LEAST_LIMIT = 0.4
_RELEASE = 0.7


class Disagreement:
    """A miss is in units of the most that one vehicle could explain by where its antenna sits.

    That changes sign with the way it drives, and a wrong mount does not. So the limit falls
    only as vehicles come by in both directions: those of one direction may all be the same.
    """

    def __init__(self) -> None:
        self.is_lasting = False
        self._misses: dict[tuple[str, bool], deque[float]] = {}
        self._sampled: dict[str, int] = {}
        self._step, self._steps = -1, 0

    def takes_turn(self, vehicle_id: str, time: float) -> bool:
        """True once in each step for each vehicle, which may then `add` a miss."""
        before, self._sampled[vehicle_id] = self._sampled.get(vehicle_id), int(time / _EVERY)
        return before != self._sampled[vehicle_id]

    def add(self, vehicle_id: str, miss: float, *, leftwards: bool) -> None:
        step = self._sampled[vehicle_id]
        if (vehicle_id, leftwards) not in self._misses and len(self._misses) >= _VEHICLES:
            # In dense traffic, those that are being followed keep their places.
            gone = next((key for key in self._misses if self._sampled.get(key[0], -9) < step - 5), None)
            if gone is None:
                return
            del self._misses[gone]
        self._misses.setdefault((vehicle_id, leftwards), deque(maxlen=_SAMPLES)).append(miss)
        if step > self._step:
            self._step, self._steps = step, self._steps + 1
            self.is_lasting = self._steps >= _PATIENCE and self._excess() > (
                _RELEASE if self.is_lasting else 1
            )

    def forget(self, vehicle_id: str) -> None:
        """Its misses still count, until later vehicles take their place."""
        self._sampled.pop(vehicle_id, None)

    def _excess(self) -> float:
        """The typical miss over its limit."""
        ways: tuple[list[float], list[float]] = [], []
        for (_, leftwards), misses in self._misses.items():
            if len(misses) >= _LEAST_SAMPLES:
                ways[leftwards].append(median(misses))
        typical = [median(way) for way in ways if way]
        vehicles = max(2 * min(map(len, ways)), 1)
        limit = _LEAST_LIMIT + (1 - _LEAST_LIMIT) / vehicles**0.5
        return float(abs(sum(typical)) / max(len(typical), 1) / limit)
