"""Rectangles round groups of returns. Places are (n, 3), with x and y from the sensor."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.clustering import dbscan, members_of
from som_ros.world.views import View

ON_SIDE = 0.12  # m within which a return lies on a side: a range's noise, and a door's curve
_NO_SIDES = 0.6  # m across what is too small to show a heading
_HEADINGS, _SAMPLES = 15, 24  # tried in a right angle, on at most that many returns
_STEP = math.pi / 2 / _HEADINGS
_COS_STEP, _SIN_STEP = math.cos(_STEP), math.sin(_STEP)


class Returns(NamedTuple):
    """Some of a scan's voxel centroids."""

    points: Array  # (n, 3) in the site's frame
    places: Array  # (n, 3): x and y from the sensor, and the height over the ground
    image: View  # numba takes an attribute named `view` for an array's method.
    voxel_size: float
    ring_step: float  # rad


def clustered(places: Array, rises: Array, radius: float, step: float) -> Array:
    """Labels of (n, 3) places, with `rises` over some level, such that rings `step` rad apart are near."""
    scaled, distances = places.copy(), np.sqrt(places[:, 0] ** 2 + places[:, 1] ** 2)
    scaled[:, 2] = rises / np.maximum(distances * (step / (0.7 * radius)), 1)
    return dbscan(scaled, radius, 1)


def largest_first(labels: Array) -> tuple[Array, Array, Array]:
    """`members_of` the labels, and those labels in order of their falling counts."""
    order, starts = members_of(labels)
    return order, starts, (starts[:-1] - starts[1:]).argsort(kind="stable")


@kernel
def extents(places: Array, members: Array, yaw: float) -> tuple[float, float, float, float]:
    """The least and greatest distance along a heading, and then to its left."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    back, front, right, left = np.inf, -np.inf, np.inf, -np.inf
    for point in members:
        x, y = places[point, 0], places[point, 1]
        u, v = x * cos + y * sin, y * cos - x * sin
        back, front, right, left = min(back, u), max(front, u), min(right, v), max(left, v)
    return back, front, right, left


@kernel
def placed(returns: Returns, yaw: float, along: float, left: float) -> tuple[float, float]:
    """The x and y in the site's frame of a place along a heading from the sensor, and to its left."""
    cos, sin, origin = math.cos(yaw), math.sin(yaw), returns.image.origin
    return origin[0] + along * cos - left * sin, origin[1] + along * sin + left * cos


@kernel
def levels(places: Array, members: Array) -> tuple[int, int]:
    """The lowest and the highest of some members."""
    lowest = highest = members[0]
    for point in members:
        lowest = point if places[point, 2] < places[lowest, 2] else lowest
        highest = point if places[point, 2] > places[highest, 2] else highest
    return lowest, highest


@kernel
def _near_side(low: float, high: float) -> float:
    """The end of an interval that faces the sensor. Neither does if the sensor is within it."""
    return low if low > -ON_SIDE else high if high < ON_SIDE else np.inf


@kernel
def fit_sides(places: Array, members: Array) -> tuple[float, float, int]:
    """The heading, up to right angles, of the one or two sides that face the sensor.

    Also the spread of their returns along them, in m^2, and their number.
    """
    back, front, right, left = extents(places, members, 0.0)
    if max(front - back, left - right) < _NO_SIDES:
        return 0.0, 0.0, len(members)
    stride, yaw, best = 1 + len(members) // _SAMPLES, 0.0, -1.0
    us, vs, cos, sin = np.empty(_SAMPLES), np.empty(_SAMPLES), 1.0, 0.0
    for heading in range(_HEADINGS):
        cos, sin, count = cos * _COS_STEP - sin * _SIN_STEP, sin * _COS_STEP + cos * _SIN_STEP, 0
        back, front, right, left = np.inf, -np.inf, np.inf, -np.inf
        for index in range(0, len(members), stride):
            x, y = places[members[index], 0], places[members[index], 1]
            u, v = x * cos + y * sin, y * cos - x * sin
            back, front, right, left = min(back, u), max(front, u), min(right, v), max(left, v)
            us[count], vs[count], count = u, v, count + 1
        end, side, closeness = _near_side(back, front), _near_side(right, left), 0.0
        for index in range(count):
            closeness += 1 / (ON_SIDE + min(abs(us[index] - end), abs(vs[index] - side)))
        if closeness > best:
            yaw, best = (heading + 1) * _STEP, closeness
    spread, count = 0.0, 0
    for tolerance in (2.5 * ON_SIDE, 1.3 * ON_SIDE, ON_SIDE):
        yaw, spread, count = _refined(places, members, yaw, tolerance)
    return yaw, spread, count


@bare_kernel
def _refined(places: Array, members: Array, yaw: float, tolerance: float) -> tuple[float, float, int]:
    """One step of least squares, over the returns that are on just one of the sides."""
    back, front, right, left = extents(places, members, yaw)
    end, side, cos, sin = _near_side(back, front), _near_side(right, left), math.cos(yaw), math.sin(yaw)
    turn, spread, total = 0.0, 0.0, 0
    for is_end in (True, False):
        count = along = off = squares = products = 0.0
        for point in members:
            x, y = places[point, 0], places[point, 1]
            u, v = x * cos + y * sin, y * cos - x * sin
            on_end, on_side = abs(u - end) < tolerance, abs(v - side) < tolerance
            total += is_end and (on_end or on_side)
            if on_end == is_end and on_side != is_end:
                a, b = (v - right, end - u) if is_end else (u - back, v - side)
                count, along, off = count + 1, along + a, off + b
                squares, products = squares + a * a, products + a * b
        if count:
            turn, spread = turn + products - along * off / count, spread + squares - along**2 / count
    return yaw + turn / (spread + ON_SIDE**2), spread, total
