"""Which clusters of low returns could be road users."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.outlines import ON_SIDE, Returns, clustered, extents, fit_sides, levels
from som_ros.world.rays import first_clear
from som_ros.world.solids import HEADROOM, TALLEST_CAR, TALLEST_VAN, TALLEST_VEHICLE
from som_ros.world.tracker.shapes import (
    CAR,
    HEAVY,
    LONGEST,
    PERSON,
    VAN,
    WIDEST,
)
from som_ros.world.views import seen_beyond

# What a cluster may be: too large for one road user; a part of one; a part of a tall one, but more likely of
# a tree, a post or a wall; or enough to show one.
SEVERAL, PART, HIGH_PART, ENOUGH = range(4)

_GAP = 0.7  # m that parts two road users: what is left between buses in lanes side by side
_OVER, _GRID = 0.4, 256  # m aside within which one return is over another, and cells of twice that
_LEVEL, _HIGHEST = 0.05, 50.0  # m to which heights are sorted, and up to which
_LOWEST_TOP = 0.5  # m. A return that is lower may be the ground's.
_STRAIGHT = 0.6  # The share of a tall vehicle's returns that are on its sides or its roof.
_SILL, _LOAD_BED = 0.5, 1.1  # m over the ground, from which a car and a lorry let no ray through
_SAMPLES = 6  # of a cluster's returns, that are looked beneath


def low_clusters(returns: Returns) -> Array:
    """Labels of the returns that could be a road user's, and -1 for the others."""
    points, places = returns.points, returns.places
    falling = (np.minimum(places[:, 2], _HIGHEST) / -_LEVEL).astype(np.int16).argsort(kind="stable")
    low = (~_is_tall(places, falling, returns.ring_step, returns.voxel_size)).nonzero()[0]
    labels, radius = np.full(len(points), -1), max(_GAP, 1.5 * returns.voxel_size)
    places = places.take(low, 0)
    labels[low] = clustered(places, places[:, 2] - 1.0, radius, returns.ring_step)
    return labels


@kernel
def _is_tall(places: Array, falling: Array, step: float, voxel_size: float) -> Array:
    """Which returns are higher than any vehicle, or under such a one with no ring's space between them."""
    lowest, is_tall = np.full((_GRID, _GRID), -1, np.int32), np.zeros(len(places), np.bool_)
    for point in falling:
        x, y, height = places[point, 0], places[point, 1], places[point, 2]
        u, v = x / (2 * _OVER), y / (2 * _OVER)
        is_tall[point] = height > TALLEST_VEHICLE
        reach = max(1.5 * step * math.sqrt(x * x + y * y), 2 * voxel_size)
        for corner in range(0 if is_tall[point] else 4):
            other = lowest[
                math.floor(u - 0.5 + corner // 2) & (_GRID - 1),
                math.floor(v - 0.5 + corner % 2) & (_GRID - 1),
            ]
            if other >= 0 and places[other, 2] - height < reach:
                is_tall[point] |= (places[other, 0] - x) ** 2 + (places[other, 1] - y) ** 2 < _OVER**2
        if is_tall[point]:
            lowest[math.floor(u) & (_GRID - 1), math.floor(v) & (_GRID - 1)] = point
    return is_tall


@bare_kernel
def judge(returns: Returns, members: Array) -> int:
    places, points, view = returns.places, returns.points, returns.image
    lowest, highest = levels(places, members)
    bottom, top = places[lowest, 2], places[highest, 2]
    if len(members) == 1:
        return PART if top < HEADROOM else HIGH_PART
    yaw, _, on_sides = fit_sides(places, members)
    back, front, right, left = extents(places, members, yaw)
    length, width = max(front - back, left - right), min(front - back, left - right)
    x, y, z = points[highest, 0], points[highest, 1], points[highest, 2]
    high = first_clear(view, x, y, z, z + TALLEST_VAN, WIDEST) - z + top
    longest = LONGEST[CAR] if high < TALLEST_CAR else LONGEST[VAN] if high < TALLEST_VAN else LONGEST[HEAVY]
    if width > WIDEST or length > longest + 0.5:
        return SEVERAL
    fragment = PART if top < HEADROOM else HIGH_PART
    if top < _LOWEST_TOP or high < 1.0 or top > TALLEST_VEHICLE - ON_SIDE or _hangs(returns, members, bottom):
        return fragment
    spacing = returns.ring_step * math.hypot(places[highest, 0], places[highest, 1])
    over = returns.voxel_size / 2 + spacing
    if high > top + over and abs(seen_beyond(view, x, y, z + over)[1]) < 1.5:  # It goes on upwards.
        return fragment
    if top < HEADROOM and (high < top + 2 * over or len(members) < 2 * _SAMPLES):  # It may be rounded.
        return ENOUGH
    if bottom > HEADROOM and top - bottom < 2 * ON_SIDE and view.origin[2] > z + 0.5:  # One ring on any roof.
        return fragment
    for point in members:
        on_sides += view.origin[2] > z + 0.5 and places[point, 2] > top - ON_SIDE
    is_large = length > (WIDEST if bottom > HEADROOM else LONGEST[PERSON] + _OVER) or top < TALLEST_CAR
    return ENOUGH if is_large and len(members) > 3 and on_sides > _STRAIGHT * len(members) else fragment


@bare_kernel
def _hangs(returns: Returns, members: Array, bottom: float) -> bool:
    """Whether rays pass beneath a good share of a cluster, but lower than the windows of what is so tall."""
    samples = clear = 0
    for index in range(0, len(members), 1 + len(members) // _SAMPLES):
        point = members[index]
        x, y, height = returns.points[point, 0], returns.points[point, 1], returns.places[point, 2]
        ground = returns.points[point, 2] - height
        if height > _SILL + 0.5:
            floor = _LOAD_BED if height > TALLEST_CAR else _SILL
            ceiling = max(floor + 0.4, bottom - 0.3)
            clear += first_clear(returns.image, x, y, ground + floor, ground + ceiling, WIDEST) < np.inf
            samples += 1
    return 3 * clear > samples and (bottom > _LOAD_BED or len(members) > 3 * _SAMPLES)
