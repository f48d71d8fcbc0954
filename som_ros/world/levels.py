"""Which LiDARs put the ground at another height than their neighbours, as with a wrong GNSS altitude."""

from __future__ import annotations

import math

from som_ros.world.ground import plane_through
from som_ros.world.placed_scan import PlacedScan

_NEAR_GROUND = 25.0  # m from a LiDAR, within which its samples give its plane
_NEIGHBOURHOOD = 80.0  # m between LiDARs that are compared
_SAME_LEVEL, _UNEVEN = 1.5, 0.02  # m, more than registration takes up; and for each metre between them


class Levels:
    def __init__(self) -> None:
        self._planes: dict[str, tuple[float, float, float, float, float]] = {}
        self.outliers: set[str] = set()  # They differ from more of their neighbours than they agree with.

    def update(self, scan: PlacedScan) -> None:
        offsets = scan.ground_points[:, :2] - scan.view.origin[:2]
        near = scan.ground_points[(offsets**2).sum(axis=1) < _NEAR_GROUND**2]
        self.forget(scan.name)
        if len(near):
            plane = plane_through(near)
            votes = [_vote(plane, other) for name, other in self._planes.items() if name not in self.outliers]
            self._planes[scan.name] = plane
            if votes.count(-1) > max(votes.count(1), 1):
                self.outliers.add(scan.name)

    def forget(self, name: str) -> None:
        self._planes.pop(name, None)
        self.outliers.discard(name)


def _vote(one: tuple[float, ...], other: tuple[float, ...]) -> int:
    """1 if two planes are of one ground, -1 if not, and 0 if they are too far apart to tell."""
    east, north, rise = (other[axis] - one[axis] for axis in range(3))
    if (distance := math.hypot(east, north)) > _NEIGHBOURHOOD:
        return 0
    # Over a crest or a dip, the road rises by the mean of the two slopes.
    step = rise - ((one[3] + other[3]) * east + (one[4] + other[4]) * north) / 2
    return 1 if abs(step) < _SAME_LEVEL + _UNEVEN * distance else -1
