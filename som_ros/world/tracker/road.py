"""The ground on which the tracks stand: as a range sensor sees it, or else a plane at the stated height."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.geometry import Terrain
from som_ros.world.ground import SPAN, fit_terrain
from som_ros.world.terrain import height_at

_SEEN_DEVIATION = 0.08  # m from the terrain to the road where that is seen: camber, and kerbs smoothed over
_BENDING = 0.015  # m more for each metre from there, as a street's gradient changes
_REFIT = 2.0  # s between fits
_KEPT_SCANS = 6  # of those fits' samples, so that a passing bus leaves no hole
_SLOPE_BASE = 3.0  # m each way, about a wheelbase


class Road(NamedTuple):
    terrain: Terrain
    deviations: Terrain  # m of the true road from that


def plane_road(centre: Array, height: float, *, is_exact: bool) -> Road:
    x, y = (centre[:2] - SPAN / 2).tolist()
    is_unseen = np.ones((65, 65), bool)
    is_unseen[32, 32] = False
    terrain = Terrain(x, y, SPAN / 64, np.full(is_unseen.shape, float(height)))
    deviations = _deviations(terrain, is_unseen)
    return Road(terrain, deviations._replace(heights=deviations.heights * (not is_exact)))


def _deviations(terrain: Terrain, is_unseen: Array) -> Terrain:
    distances = terrain.cell * distance_transform_edt(is_unseen)
    return terrain._replace(heights=_SEEN_DEVIATION + _BENDING * distances)


class RoadSurvey:
    """One sensor's samples of the ground, as its stated mount places them."""

    def __init__(self) -> None:
        self._samples: list[Array] = []
        self._time = -np.inf

    def add(self, time: float, samples: Array, origin: Array) -> Road | None:
        """A new road, if one is due. The (n, 3) samples are from the sensor at `origin`."""
        if not len(samples) or abs(time - self._time) < _REFIT:
            return None
        self._time, self._samples = time, [*self._samples[1 - _KEPT_SCANS :], samples + origin]
        every = np.ascontiguousarray(np.concatenate(self._samples))
        terrain = fit_terrain(every, origin)
        if not terrain.heights.size:
            return None
        is_unseen = np.ones(terrain.heights.shape, bool)
        nodes = np.rint((every[:, :2] - terrain[:2]) / terrain.cell).astype(int).clip(0, len(is_unseen) - 1)
        is_unseen[nodes[:, 0], nodes[:, 1]] = False
        return Road(terrain, _deviations(terrain, is_unseen))


@kernel
def lay_on(facts: Array, row: int, road: Road, x: float, y: float) -> float:
    """Give a row the road's plane at a place. Returns the road's deviation there."""
    fact, terrain = facts[row], road.terrain
    east = height_at(terrain, x + _SLOPE_BASE, y) - height_at(terrain, x - _SLOPE_BASE, y)
    north = height_at(terrain, x, y + _SLOPE_BASE) - height_at(terrain, x, y - _SLOPE_BASE)
    fact["slope_x"], fact["slope_y"] = east / (2 * _SLOPE_BASE), north / (2 * _SLOPE_BASE)
    fact["ground"] = height_at(terrain, x, y) - fact["slope_x"] * x - fact["slope_y"] * y
    return height_at(road.deviations, x, y)
