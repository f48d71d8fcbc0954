"""Which vehicle each box of a frame is, by their places among the beams: global nearest neighbours."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array
from som_ros.world.assignment import assign

# The gate and the margin were chosen on DeepSense's scenario 7.
AGREEING = 4.0  # scales of a position's answer, within which a box may be that vehicle's
_MARGIN = 4.0  # squared scales by which a pair must beat the best assignment without it
_NO_BOX = AGREEING**2 + _MARGIN  # squared scales: so a lone box has that margin just while it agrees


class Claim(NamedTuple):
    """What a vehicle's position says of a frame's boxes."""

    apart: Array  # (boxes,) in scales of the position's answer
    possible: Array  # (boxes,) If none agrees, those that a GPS which is metres off would explain.


class BoxOwners:
    """One frame's. A box has one owner at most, and stays with it."""

    def __init__(self) -> None:
        self.boxes: dict[str, int] = {}  # by vehicle
        self._claims: dict[str, Claim] = {}

    def share_out(self, claims: dict[str, Claim]) -> None:
        """Give the free boxes to those that have none, among these vehicles and the earlier ones."""
        self._claims |= claims
        if not (names := [name for name in self._claims if name not in self.boxes]):
            return
        costs = np.array([self._claims[name].apart for name in names]) ** 2 / _NO_BOX
        costs[:, list(self.boxes.values())] = 1.0
        self.boxes |= {names[row]: box for row, box in _clear_pairs(costs)}

        is_spare = np.min([claim.apart for claim in self._claims.values()], axis=0) >= AGREEING
        is_spare[list(self.boxes.values())] = False
        wanted = np.array([self._claims[name].possible for name in names]) & is_spare
        is_only = wanted & (wanted.sum(axis=0) == 1) & (wanted.sum(axis=1, keepdims=True) == 1)
        self.boxes |= {names[row]: box for row, box in np.argwhere(is_only).tolist()}

    def forget(self, name: str) -> None:
        self.boxes.pop(name, None)
        self._claims.pop(name, None)


def _clear_pairs(costs: Array) -> list[tuple[int, int]]:
    """The rows and columns of the best assignment, but for those that another does nearly as well without."""

    def total(table: Array, matches: Array) -> float:
        return float(np.where(matches < 0, 1.0, table[np.arange(len(table)), matches]).sum())

    best, pairs = assign(costs), []
    enough = total(costs, best) + _MARGIN / _NO_BOX
    for row in np.flatnonzero(best >= 0).tolist():
        without = costs.copy()
        without[row, best[row]] = 1.0
        if total(without, assign(without)) > enough:
            pairs.append((row, int(best[row])))
    return pairs
