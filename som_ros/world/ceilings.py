"""Level undersides: a bridge's deck, or a tunnel's roof. A LiDAR's rings lie far apart on them."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.cuboid_fit import DIVISIONS, MAX_SHAPES, divide, enclose, seen_through
from som_ros.world.geometry import Material
from som_ros.world.outlines import Returns
from som_ros.world.rays import first_clear
from som_ros.world.solids import HEADROOM, HEIGHT, MATERIAL, SHAPE, WIDTH, Shape, Z

_BAND, _BANDS = 0.15, 128  # m, and how many such levels are searched
_CEILING_RETURNS, _NARROWEST = 12, 1.5  # returns and m that show a ceiling
_EVEN = 0.05  # m by which its returns deviate. Those of a crown fill the band, and deviate by 0.09.


@kernel
def fit_ceiling(returns: Returns, shapes: Array) -> tuple[int, Array]:
    """Slabs at the level over the sensor that most stands out. How many, and the returns that they leave."""
    points, floor = returns.points, returns.image.origin[2] + 0.4
    counts = np.zeros(_BANDS + 4, np.int64)
    for point in range(len(points)):
        band = (points[point, 2] - floor) / _BAND
        if 0 < band < _BANDS and returns.places[point, 2] > HEADROOM:
            counts[int(band) + 2] += 1
    level, most = np.inf, 0
    for band in range(_BANDS):
        excess = counts[band + 1] + counts[band + 2] - 2 * (counts[band] + counts[band + 3])
        if excess > most:
            level, most = floor + band * _BAND, excess
    members, size = np.empty(len(points), np.int64), 0
    for point in range(len(points)):
        if abs(points[point, 2] - level) < _BAND:
            members[size], size = point, size + 1
    is_left, parts, top, count = np.ones(len(points), np.bool_), np.zeros((DIVISIONS, 2), np.int64), 0, 0
    parts[0, 1] = size
    while top >= 0 and count < MAX_SHAPES // 8:
        start, end, top = parts[top, 0], parts[top, 1], top - 1
        if end - start < _CEILING_RETURNS:
            continue
        shape, part = shapes[count], members[start:end]
        enclose(shape, returns, part)
        if _is_ceiling(shape, returns, part):
            shape[MATERIAL], count = Material.WALL.value, count + 1
            for point in part:
                is_left[point] = False
        elif divide(shape, returns, part, parts, top + 1):
            top += 2
    return count, is_left


@bare_kernel
def _is_ceiling(shape: Array, returns: Returns, members: Array) -> bool:
    """Whether several rings end on the underside of a cuboid, and none goes through. It becomes a slab."""
    nearest, farthest, mean, square, hidden = np.inf, 0.0, 0.0, 0.0, 0
    for point in members:
        reach, z = math.hypot(returns.places[point, 0], returns.places[point, 1]), returns.points[point, 2]
        nearest, farthest = min(nearest, reach), max(farthest, reach)
        mean, square = mean + (z - shape[Z]) / len(members), square + (z - shape[Z]) ** 2 / len(members)
    shape[SHAPE], shape[Z], shape[HEIGHT] = Shape.SLAB.value, shape[Z] + mean, 0
    rise = shape[Z] - returns.image.origin[2]
    rings = (math.atan2(rise, nearest) - math.atan2(rise, farthest)) / returns.ring_step
    if shape[WIDTH] < _NARROWEST or rings < 0.8 or square - mean**2 > _EVEN**2:
        return False
    for point in members:  # The next ring down goes on beneath a ceiling, but ends on a wall.
        x, y = returns.points[point, 0], returns.points[point, 1]
        drop = 1.5 * returns.ring_step * math.hypot(returns.places[point, 0], returns.places[point, 1]) + 0.5
        hidden += first_clear(returns.image, x, y, shape[Z] - _BAND, shape[Z] - drop, 0.5) == -np.inf
    return hidden < len(members) / 3 and seen_through(shape, returns.image, 0.0) == 0
