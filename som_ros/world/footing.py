"""The plane that a vehicle stands on."""

from __future__ import annotations

from som_ros.core.compiled import kernel
from som_ros.world.geometry import Terrain
from som_ros.world.terrain import height_at

_BASELINE = 10.0  # m over which a slope is taken, so that a kerb makes little of it
_STEEPEST = 0.35  # The grade of the steepest streets.


@kernel
def ground_plane(terrain: Terrain, x: float, y: float) -> tuple[float, float, float]:
    """The ground's z at a place, and its slopes along x and y. The terrain is not empty."""
    half = _BASELINE / 2
    slope_x = (height_at(terrain, x + half, y) - height_at(terrain, x - half, y)) / _BASELINE
    slope_y = (height_at(terrain, x, y + half) - height_at(terrain, x, y - half)) / _BASELINE
    slope_x, slope_y = min(max(slope_x, -_STEEPEST), _STEEPEST), min(max(slope_y, -_STEEPEST), _STEEPEST)
    return height_at(terrain, x, y), slope_x, slope_y
