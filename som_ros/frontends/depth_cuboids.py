"""A cuboid and a roof for each object of a vehicle's size in a depth image."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array, make_cuboids
from som_ros.frontends.outlines import Outlined

_MEASURED = 600  # An object's points are thinned to between one and two times as many.
_LEAST_PIXELS = 15
_LOWEST_ROOF, _HIGHEST_FLOOR = 0.9, 2.2  # m over the road, of any vehicle
_SHORTEST, _SHORTEST_PART, _LONGEST, _WIDEST = (
    1.5,
    0.6,
    20.0,
    4.5,
)  # m, likewise; a part is in the image's edge
_ROWS_OVER, _SAME_SURFACE = 4, 0.1  # of the working image, and the share by which their depths may differ
_ASIDE = 2  # columns each way, as a corner of a wall may lean in the image
_AT_CUT = 0.02  # The share of the range within which an object touches the cut.
_OUTLYING = 0.03  # The share of an object's points that may lie beyond each side of its roof.
_ROOF_BAND = 0.15  # m under its top
_HEADINGS = 45  # that are tried in a quarter turn
_COSINES, _SINES = (f(np.pi * np.arange(2 * _HEADINGS) / (2 * _HEADINGS)) for f in (np.cos, np.sin))
_CANDIDATE = np.dtype(
    [
        *((name, float, 3) for name in ("centre", "size", "roof")),
        ("yaw", float),
        ("clipped", np.uint8),
    ],
    align=True,
)


def vehicle_fields(found: Outlined, points: Array, depth: Array, cut: float) -> dict[str, Any]:
    """Of msg/DepthFeatures.msg. `points` are (3, pixels) from the sensor, and depth ends at `cut`."""
    (ground, bottoms, tops), noise, origin = (
        found.fields["levels"].T,
        found.fields["range_noise"],
        found.fields["origin"],
    )
    may_be = np.flatnonzero((tops > _LOWEST_ROOF + noise / 2) & (bottoms < _HIGHEST_FLOOR))
    objects = found.order, found.spans[may_be], ground[may_be] - origin[2], noise[may_be]
    table = _candidates(*objects, points, depth, cut, np.zeros(len(may_be), _CANDIDATE))
    return {
        "cuboids": make_cuboids(table["centre"] + origin, table["size"], table["yaw"]),
        "roofs": table["roof"] + origin,
        "clipped": table["clipped"].copy(),
    }


@kernel
def _candidates(
    order: Array,
    spans: Array,
    bases: Array,
    noise: Array,
    points: Array,
    depth: Array,
    cut: float,
    table: Array,
) -> Array:
    count, width = 0, depth.shape[1]
    for index in range(len(spans)):
        members = order[spans[index, 0] : spans[index, 1]]
        if len(members) < _LEAST_PIXELS or _goes_on_upwards(depth, members.min()):
            continue
        members = members[:: max(len(members) // _MEASURED, 1)]
        own, is_clipped = np.empty((3, len(members))), False
        for number, pixel in enumerate(members):
            own[0, number], own[1, number], own[2, number] = (
                points[0, pixel],
                points[1, pixel],
                points[2, pixel],
            )
            row, column = divmod(np.int32(pixel), np.int32(width))
            # An object may go on outside the image, or beyond where the depth ends.
            is_clipped |= not 1 < column < width - 2 or depth[row, column] > cut * (1 - _AT_CUT)
        table[count]["clipped"] = is_clipped
        count += _measure(own, bases[index], noise[index], table[count])
    return table[:count]


@kernel
def _goes_on_upwards(depth: Array, highest: int) -> bool:
    """Whether the pixels over an object's highest are as near, as over the foot of a wall."""
    row, column = divmod(highest, depth.shape[1])
    for beside in range(max(column - _ASIDE, 0), min(column + _ASIDE + 1, depth.shape[1])):
        is_as_near = row > 0
        for over in range(max(row - _ROWS_OVER, 0), row):
            is_as_near &= abs(depth[over, beside] / depth[row, column] - 1) < _SAME_SURFACE
        if is_as_near:
            return True
    return False


@kernel
def _measure(points: Array, base: float, noise: float, candidate: Array) -> bool:
    """Fit the rectangle of least perimeter, and the roof. False if the (3, n) points are no vehicle's."""
    least, most = np.full(2 * _HEADINGS, np.inf), np.full(2 * _HEADINGS, -np.inf)
    for point in range(points.shape[1]):
        x, y = points[0, point], points[1, point]
        for direction in range(2 * _HEADINGS):
            reach = _COSINES[direction] * x + _SINES[direction] * y
            least[direction], most[direction] = min(least[direction], reach), max(most[direction], reach)
    extents = most - least
    ahead = (extents[:_HEADINGS] + extents[_HEADINGS:]).argmin()
    aside, cos, sin = ahead + _HEADINGS, _COSINES[ahead], _SINES[ahead]
    length, width = max(extents[ahead], extents[aside]), min(extents[ahead], extents[aside])
    if not (_SHORTEST_PART if candidate["clipped"] else _SHORTEST) < length < _LONGEST or width > _WIDEST:
        return False

    top, count = _outer_quantile(points[2], 1.0), 0
    along, across = np.empty(points.shape[1]), np.empty(points.shape[1])
    for point in range(points.shape[1]):
        x, y = points[0, point], points[1, point]
        along[count], across[count] = cos * x + sin * y, cos * y - sin * x
        count += points[2, point] > top - _ROOF_BAND - noise
    u, v = (most[ahead] + least[ahead]) / 2, (most[aside] + least[aside]) / 2
    centre, size, roof = candidate["centre"], candidate["size"], candidate["roof"]
    centre[0], centre[1], centre[2] = cos * u - sin * v, sin * u + cos * v, (top + base) / 2
    size[0], size[1], size[2], candidate["yaw"] = (
        extents[ahead],
        extents[aside],
        top - base,
        math.atan2(sin, cos),
    )
    u = (_outer_quantile(along[:count], 1.0) + _outer_quantile(along[:count], -1.0)) / 2
    v = (_outer_quantile(across[:count], 1.0) + _outer_quantile(across[:count], -1.0)) / 2
    roof[0], roof[1], roof[2] = cos * u - sin * v, sin * u + cos * v, top
    return True


@kernel
def _outer_quantile(values: Array, side: float) -> float:
    """With `_OUTLYING` of the values over it, or under it if `side` is -1. Only those few are sorted."""
    rank, share = divmod(_OUTLYING * (len(values) - 1), 1.0)
    outer = np.full(min(int(rank) + 2, len(values)), -np.inf)
    for value in values:
        place = len(outer) - 1
        if side * value > outer[place]:
            while place and side * value > outer[place - 1]:
                outer[place], place = outer[place - 1], place - 1
            outer[place] = side * value
    return float(side * ((1 - share) * outer[int(rank)] + share * outer[-1]))
