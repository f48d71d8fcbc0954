"""Whether CSI is conjugated. That turns time round, so the echoes come before the path that they follow.

The strongest path is often an echo itself. But a channel begins at once and dies away slowly, so its first
path is seldom far weaker than its last.
"""

from __future__ import annotations

from collections import defaultdict

from som_ros.radio.delays import DelayGrid
from som_ros.radio.paths import ResolvedPaths

_CELL = 0.05  # of the sine. One vehicle has the same echoes within a cell, and one vote there.
_MOST_VOTES = 128
_APART = 0.75  # Resolution cells, from which two paths' order is sure.
# The receiver's filter gives a path ghosts on both sides, within this sine and under this share of its power.
_SAME_SINE, _GHOST = 0.1, 0.02
# One end's power over the other's, for a vote. A tenth of those are wrong at ray-traced junctions.
_CLEAR = 15.0
_EVERY = 8  # messages from one vote to the next, once the sign is known
_MOST_OF_ONE = 4.0  # A vehicle may be blocked all along its way, so its votes count for about so many.
# The lead, in deviations of a fair coin's, that confirms the present sign, turns it, and turns a known one.
_CONFIRMS, _TURNS, _OVERRULES = 2.5, 3.0, 4.0


class ConjugationWatch:
    """Against the site file. `is_stated` is whether that vouches for the sign."""

    def __init__(self, *, is_stated: bool) -> None:
        self.is_opposite: bool | None = None  # None until the echoes have shown it.
        self._is_stated, self._messages = is_stated, 0
        self._votes: dict[tuple[str, int], bool] = {}  # Whether the echoes come first, by the site file.

    def add(self, vehicle_id: str, paths: ResolvedPaths, grid: DelayGrid) -> bool:
        """Hear paths that were resolved with the present sign. True if that has now turned."""
        self._messages += 1
        was_opposite = bool(self.is_opposite)
        is_sure = self.is_opposite is not None and len(self._votes) > _MOST_VOTES // 4
        if (is_sure and self._messages % _EVERY) or (is_backwards := _is_backwards(paths, grid)) is None:
            return False
        cell = vehicle_id, round(float(paths.sines[0]) / _CELL) * (-1 if was_opposite else 1)
        vote, earlier = is_backwards != was_opposite, self._votes.pop(cell, None)
        self._votes[cell] = vote
        if len(self._votes) > _MOST_VOTES:
            del self._votes[next(iter(self._votes))]
        if vote != earlier and vote != self.is_opposite:
            self._decide()
        return bool(self.is_opposite) != was_opposite

    def _decide(self) -> None:
        by_vehicle = defaultdict(list)
        for (vehicle_id, _), vote in self._votes.items():
            by_vehicle[vehicle_id].append(vote)
        total = lead = 0.0
        for votes in by_vehicle.values():
            worth = min(len(votes), _MOST_OF_ONE + len(votes) / _MOST_OF_ONE)
            total, lead = total + worth, lead + worth * (2 * sum(votes) / len(votes) - 1)
        needed = _OVERRULES if self._is_stated or self.is_opposite is not None else _TURNS
        if abs(lead) >= (_CONFIRMS if (lead > 0) == bool(self.is_opposite) else needed) * total**0.5:
            self.is_opposite = lead > 0


def _is_backwards(paths: ResolvedPaths, grid: DelayGrid) -> bool | None:
    """Whether the last path is far stronger than the first, or None if neither is."""
    kept: list[tuple[float, float, float]] = []
    sines, delays, powers = paths.sines.tolist(), paths.delays.tolist(), paths.powers.tolist()
    for sine, delay, power in zip(sines, delays, powers, strict=True):
        if all(abs(sine - other) > _SAME_SINE or power > _GHOST * stronger for _, other, stronger in kept):
            kept.append(((delay + grid.cycle / 2) % grid.cycle, sine, power))
    start, end, apart = min(kept)[0], max(kept)[0], _APART / grid.band
    first = sum(power for delay, _, power in kept if delay < start + apart)
    last = sum(power for delay, _, power in kept if delay > end - apart)
    return last > first if max(first, last) > _CLEAR * min(first, last) else None
