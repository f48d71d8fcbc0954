"""The ground's colours: asphalt, paving, grass and road markings, drawn once into a raster."""

from __future__ import annotations

import cv2
import numpy as np
import shapely

from som_ros.core.geometry import Array, as_complex, as_pairs
from som_ros.sim.junction.kerbs import is_inside, islands, stop_lines
from som_ros.sim.junction.plan import Area, Roads
from som_ros.sim.town import stained

_SIZE = 5000  # cells along the raster's side: 6 cm each, for a road that reaches 130 m
_MARGIN, _MAX_REACH = 20.0, 400.0  # m that the raster goes beyond the road, and from the middle at most
_SHIFT = 4  # bits of a cell, in OpenCV's fixed-point coordinates
_GRASS, _PAVING, _FOOTWAY, _ASPHALT, _BAYS, _MARKING = range(6)
_DASH, _DASH_PITCH, _LINE_WIDTH = 3.0, 7.0, 0.08  # m. A line grows by a cell when it is drawn.
_HALF_LANE = 1.65  # m, where no neighbour shows a lane's width


class Paint:
    def __init__(self, roads: Roads, road: Area, street: Area, rng: np.random.Generator) -> None:
        """`road` lies between the kerbs, and `street` between the buildings."""
        asphalt = rng.uniform(0.16, 0.36) * rng.uniform(0.97, 1.03, 3)
        paving = rng.uniform(0.5, 0.68) * rng.uniform(0.97, 1.03, 3) * [1.04, 1, 0.94]
        grass = np.array([0.24, 0.36, 0.14]) * rng.uniform(0.8, 1.2, 3)
        self._palette = np.array([grass, 0.88 * paving, paving, asphalt, 1.15 * asphalt, np.full(3, 0.85)])
        self._reach = min(np.abs(road.bounds).max() + _MARGIN, _MAX_REACH)
        self._cell = 2 * self._reach / _SIZE
        self._raster = np.full((_SIZE, _SIZE), _GRASS, np.uint8)
        self._fill(street.buffer(5) if rng.random() < 0.6 else road.buffer(2.5), _PAVING)
        self._fill(shapely.union_all(islands(road)).buffer(-0.8), _GRASS)
        self._fill(roads.footway, _FOOTWAY)
        self._fill(road, _ASPHALT)
        self._fill(roads.parking, _BAYS)
        self._fill(_markings(roads), _MARKING)

    def colours(self, points: Array) -> Array:
        """(n, 3) RGB of (n, 3) points."""
        column, row = np.clip((points[:, :2] + self._reach) / self._cell + 0.5, 0, _SIZE - 1).astype(int).T
        on_raster = np.maximum(np.abs(points[:, 0]), np.abs(points[:, 1])) < self._reach
        return stained(self._palette[np.where(on_raster, self._raster[row, column], _GRASS)], points)

    def _fill(self, area: Area, surface: int) -> None:
        for polygon in shapely.get_parts(area):
            rings = [
                (shapely.get_coordinates(ring) + self._reach) / self._cell
                for ring in shapely.get_rings(polygon)
            ]
            if rings:
                fixed = [np.round(ring * 2**_SHIFT).astype(np.int32) for ring in rings]
                cv2.fillPoly(self._raster, fixed, (surface,), shift=_SHIFT)


def _markings(roads: Roads) -> Area:
    """A dashed line between lanes that run the same way, a solid one elsewhere, and the stop lines."""
    lanes = [shapely.LineString(lane) for lane in roads.lanes]
    lines = []
    for lane in lanes:
        middle = lane.interpolate(0.5, normalized=True)
        beside = [other for other in lanes if 2 < other.distance(middle) < 4.5]
        half = min((other.distance(middle) / 2 for other in beside), default=_HALF_LANE)
        left = lane.offset_curve(half)
        mark = left.interpolate(0.5, normalized=True)
        if any(other.distance(mark) < half + 0.3 and _run_together(lane, other) for other in beside):
            starts = np.arange(0, left.length - _DASH, _DASH_PITCH)[:, None]
            ends = shapely.get_coordinates(shapely.line_interpolate_point(left, starts + [0, _DASH]))
            lines += list(shapely.linestrings(ends.reshape(-1, 2, 2)))
        else:
            lines.append(left)
    marks = list(shapely.buffer(np.array(lines, object), _LINE_WIDTH / 2, cap_style="flat"))
    for place, heading in stop_lines(roads.lanes):
        corners = place + heading * (
            np.array([0, -0.4, -0.4, 0]) + 1j * _HALF_LANE * np.array([1, 1, -1, -1])
        )
        if is_inside(roads.carriageway, corners.mean()):
            marks.append(shapely.Polygon(as_pairs(corners)))
    return shapely.union_all(marks)


def _run_together(lane: Area, other: Area) -> bool:
    first, second = (np.diff(as_complex(shapely.get_coordinates(line)[[0, -1]]))[0] for line in (lane, other))
    return bool((first * second.conjugate()).real > 0)
