"""Which directions a fixed sensor sees in, and what stands in the way."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.messages import RANGE_UNIT
from som_ros.frontends.returns import turn_of

_FINE, _COARSE = 720, 360  # cells in a full turn, of azimuth and of elevation alike
_LOWEST, _HIGHEST = -0.25, 0.05  # turns of elevation between which road users are seen from a pole
_FINE_ROWS, _COARSE_ROWS = (round((_HIGHEST - _LOWEST) * cells) for cells in (_FINE, _COARSE))


class Shadows(NamedTuple):
    nearest: Array  # (fine columns, rows): the distance along the ground to the nearest raised return, or 0
    spans: Array  # (coarse columns, 2): the elevations of the lowest and the highest return, in turns
    farthest: Array  # (coarse rows, columns): the squared range of the farthest return, or 0

    def range_image(self) -> dict[str, Array]:
        """As in msg/Outlines.msg."""
        used = np.flatnonzero(self.farthest.any(axis=1))
        rows = np.arange(used[0], used[-1] + 1) if len(used) else used
        codes = np.minimum(np.sqrt(np.sqrt(self.farthest[rows]) / RANGE_UNIT), 255).astype(np.uint8)
        elevations = 2 * np.pi * (_LOWEST + (rows + 0.5) / _COARSE)
        return {"elevations": elevations.astype(np.float32), "ranges": codes.ravel()}


def shadows_of(points: Array, raised: Array) -> Shadows:
    """Of (3, n) float32 returns from the sensor, of which those at some indices are clear of the ground."""
    return Shadows(*_paint(points, raised))


@kernel
def _paint(points: Array, raised: Array) -> tuple[Array, Array, Array]:
    polar = np.empty((3, points.shape[1]), np.float32)
    for ray in range(points.shape[1]):
        x, y, z = points[0, ray], points[1, ray], points[2, ray]
        level = math.sqrt(x * x + y * y)
        polar[0, ray], polar[1, ray], polar[2, ray] = turn_of(x, y), turn_of(level, z) - 0.5, level
    nearest = np.zeros((_FINE, _FINE_ROWS), np.float32)
    spans, farthest = np.empty((_COARSE, 2), np.float32), np.zeros((_COARSE_ROWS, _COARSE), np.float32)
    spans[:, 0], spans[:, 1] = np.inf, -np.inf
    for ray in range(points.shape[1]):
        if polar[2, ray] > 0:
            column, elevation = int(polar[0, ray] * _COARSE), polar[1, ray]
            spans[column, 0], spans[column, 1] = (
                min(spans[column, 0], elevation),
                max(spans[column, 1], elevation),
            )
            row = math.floor((elevation - _LOWEST) * _COARSE)
            if 0 <= row < _COARSE_ROWS:
                farthest[row, column] = max(farthest[row, column], polar[2, ray] ** 2 + points[2, ray] ** 2)
    for ray in raised:
        column, row = int(polar[0, ray] * _FINE), math.floor((polar[1, ray] - _LOWEST) * _FINE)
        if 0 <= row < _FINE_ROWS and not 0 < nearest[column, row] < polar[2, ray]:
            nearest[column, row] = polar[2, ray]
    return nearest, spans, farthest


@kernel
def is_unhidden(
    shadows: Shadows,
    x: float,
    y: float,
    low: float,
    high: float,
    turn: float,
    behind: float,
    ring_step: float,
) -> bool:
    """Whether the rays to an upright line are in the field of view, and get to `behind` m past it.

    With a `turn` in rad, they are the rays that pass it on that side, within that angle.
    """
    distance, column = math.hypot(x, y), int(turn_of(x, y) * _FINE)
    lowest, highest = turn_of(distance, low) - 0.5, turn_of(distance, high) - 0.5
    margin, way = ring_step / (4 * np.pi), int(np.sign(turn))
    first = max(math.floor((lowest - margin - _LOWEST) * _FINE), 0)
    last = min(math.floor((highest + margin - _LOWEST) * _FINE), _FINE_ROWS - 1)
    for step in range(abs(way), math.ceil(abs(turn) / (2 * np.pi) * _FINE) + 1):
        beside = (column + way * step) % _FINE
        span = shadows.spans[(beside * _COARSE // _FINE + way) % _COARSE]
        if not span[0] - margin <= lowest <= span[1] + 2 * margin:
            return False
        for row in range(first, last + 1):
            if 0 < shadows.nearest[beside, row] < distance + behind:
                return False
    return True
