"""What one scan would add to the scene, checked against the other LiDARs' last scans.

A thing is refuted if two of them saw through it, as they then outnumber the one that shows it. One that has
only just arrived is not lost, since their next scans will show it too.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.world.cuboid_fit import seen_through
from som_ros.world.placed_scan import PlacedScan
from som_ros.world.solids import HEIGHT, LENGTH, MOVING, VX, VY, WIDTH, X, Y
from som_ros.world.views import View

_MAJORITY = 2  # LiDARs
_MOST_OTHERS = 8  # the nearest, which bounds the work in a crowd
_RECENT_NS = NANOSECONDS // 4  # Two sweeps, in case one was lost.
_SHORTEST, _LOWEST = 1.0, 1.2  # m. Rays pass beside less when it is a little misplaced, or over it.
_UNDER_TOP = 0.5  # m that may be empty, as over a car's bonnet
_EMPTY = 0.6  # The share of a solid that must be seen through: twice what drops one that is not seen again.


class CrossCheck:
    def __init__(self, scan: PlacedScan, trusted: Iterable[PlacedScan]) -> None:
        """`trusted` is read only if there is something to check."""
        self._scan, self._trusted = scan, trusted

    def refutes(self, count: int, is_seen_through: Callable[[PlacedScan], Array]) -> Array:
        """Which of so many things are refuted, given (count,) which of them another scan saw through."""
        votes = np.zeros(count, np.int64)
        for other in self._others if count else ():
            votes += is_seen_through(other)
        return votes >= _MAJORITY

    def refutes_solids(self, solids: Array) -> Array:
        """Which of (n, SOLID_COLUMNS) at the scan's time."""

        def is_seen_through(other: PlacedScan) -> Array:
            return _are_empty(large, other.view, (other.stamp_ns - self._scan.stamp_ns) / NANOSECONDS)

        if not self._others:
            return np.zeros(len(solids), bool)
        is_refuted = (np.maximum(solids[:, LENGTH], solids[:, WIDTH]) > _SHORTEST) & (
            solids[:, HEIGHT] > _LOWEST
        )
        large = solids.compress(is_refuted, axis=0)
        is_refuted[is_refuted] = self.refutes(len(large), is_seen_through)
        return is_refuted

    @cached_property
    def _others(self) -> list[PlacedScan]:
        scan, origin = self._scan, self._scan.view.origin.tolist()
        others = [
            other
            for other in self._trusted
            if other.name != scan.name and abs(other.stamp_ns - scan.stamp_ns) < _RECENT_NS
        ]
        others.sort(key=lambda other: math.dist(other.view.origin.tolist(), origin))
        return others[:_MOST_OTHERS] if len(others) >= _MAJORITY else []


@kernel
def _are_empty(solids: Array, view: View, step: float) -> Array:
    """Whether a view saw through each, where it is `step` s later."""
    are_empty, solids = np.empty(len(solids), np.bool_), solids.copy()
    for index in range(len(solids)):
        solid = solids[index]
        solid[X] += solid[MOVING] * solid[VX] * step
        solid[Y] += solid[MOVING] * solid[VY] * step
        are_empty[index] = seen_through(solid, view, _UNDER_TOP) > _EMPTY
    return are_empty
