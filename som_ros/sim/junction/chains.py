"""Compiled geometry: which chains of facets and wedges could carry a path, if nothing were in its way."""

from __future__ import annotations

from math import sqrt

import numpy as np
from numba import njit

from som_ros.core.geometry import Array

Point = tuple[float, float, float]
_SLACK = 1e-3  # m round a facet's box


@njit(cache=True, inline="always")
def _along(row: Array, element: int, column: int, p: Point) -> float:
    return float(
        row[element, column] * p[0] + row[element, column + 1] * p[1] + row[element, column + 2] * p[2]
    )


@njit(cache=True, inline="always")
def _minus(p: Point, q: Point) -> Point:
    return p[0] - q[0], p[1] - q[1], p[2] - q[2]


@njit(cache=True, inline="always")
def _square(p: Point) -> float:
    return p[0] * p[0] + p[1] * p[1] + p[2] * p[2]


@njit(cache=True, inline="always")
def _moved(p: Point, by: float, row: Array, element: int, column: int) -> Point:
    x, y, z = row[element, column], row[element, column + 1], row[element, column + 2]
    return p[0] + by * x, p[1] + by * y, p[2] + by * z


@njit(cache=True, inline="always")
def _height(shapes: Array, facet: int, p: Point) -> float:
    return float(_along(shapes, facet, 0, p) - shapes[facet, 3])


@njit(cache=True, inline="always")
def _image(shapes: Array, facet: int, p: Point) -> Point:
    return p if facet < 0 else _moved(p, -2 * _height(shapes, facet, p), shapes, facet, 0)


@njit(cache=True, error_model="numpy")
def _crossing(shapes: Array, facet: int, p: Point, q: Point) -> tuple[bool, Point]:
    """Whether the line between two points passes through the facet's box, and where."""
    near, far = _height(shapes, facet, p), _height(shapes, facet, q)
    if near * far >= 0:
        return False, p
    share = near / (near - far)
    at = p[0] + share * (q[0] - p[0]), p[1] + share * (q[1] - p[1]), p[2] + share * (q[2] - p[2])
    is_inside = (
        shapes[facet, 4] - _SLACK <= at[0] <= shapes[facet, 7] + _SLACK
        and shapes[facet, 5] - _SLACK <= at[1] <= shapes[facet, 8] + _SLACK
        and shapes[facet, 6] - _SLACK <= at[2] <= shapes[facet, 9] + _SLACK
    )
    return is_inside, at


@njit(cache=True, error_model="numpy")
def _bend(shapes: Array, wedge: int, p: Point, q: Point) -> tuple[bool, Point]:
    """Whether the shortest way between two points by the wedge's line meets the wedge, and where."""
    start = shapes[wedge, 0], shapes[wedge, 1], shapes[wedge, 2]
    p, q = _minus(p, start), _minus(q, start)
    p_along, q_along = _along(shapes, wedge, 3, p), _along(shapes, wedge, 3, q)
    p_off, q_off = sqrt(abs(_square(p) - p_along**2)), sqrt(abs(_square(q) - q_along**2))
    at = (p_along * q_off + q_along * p_off) / (p_off + q_off)
    is_met = (
        0 < at < shapes[wedge, 6]
        and max(_along(shapes, wedge, 7, p), _along(shapes, wedge, 10, p)) > 0
        and max(_along(shapes, wedge, 7, q), _along(shapes, wedge, 10, q)) > 0
    )
    return is_met, _moved(start, at, shapes, wedge, 3)


@njit(cache=True, fastmath=True)
def _in_beam(spheres: Array, apex: Point, window: Array, count: int, inside: Array) -> None:
    """Mark which of the first (4, n) spheres touch the cone from a point round another sphere."""
    axis = _minus((window[0], window[1], window[2]), apex)
    distance = sqrt(_square(axis))
    if distance <= window[3]:
        inside[:count] = True
        return
    single = np.float32
    sine, cosine = single(window[3] / distance), single(sqrt(1 - (window[3] / distance) ** 2))
    u, v, w = single(axis[0] / distance), single(axis[1] / distance), single(axis[2] / distance)
    x0, y0, z0 = single(apex[0]), single(apex[1]), single(apex[2])
    for index in range(count):
        x, y, z = spheres[0, index] - x0, spheres[1, index] - y0, spheres[2, index] - z0
        ahead = x * u + y * v + z * w
        x, y, z = x - ahead * u, y - ahead * v, z - ahead * w
        inside[index] = np.sqrt(x * x + y * y + z * z) * cosine - ahead * sine <= spheres[3, index]


@njit(cache=True, error_model="numpy")
def meetings(
    shapes: Array, spheres: Array, facets: int, ends: Array, beams: Array, sights: Array, counts: Array
) -> Array:
    """(n, 2) indices of a beam and a sight that join into a path between the (2, 3) ends.

    A beam is the first and the second facet after one end. A sight is the last facet before the other
    end, and the element before that. A facet of -1 is none. Each beam tries its count of the first sights.
    """
    source, target = (ends[0, 0], ends[0, 1], ends[0, 2]), (ends[1, 0], ends[1, 1], ends[1, 2])
    targets, seen = np.empty((len(sights), 3)), np.empty((4, len(sights)), np.float32)
    for sight in range(len(sights)):
        targets[sight, 0], targets[sight, 1], targets[sight, 2] = _image(shapes, sights[sight, 0], target)
        for axis in range(4):
            seen[axis, sight] = spheres[sights[sight, 1], axis]
    inside, found = np.ones(len(sights), np.bool_), []
    for beam in range(len(beams)):
        first, second = beams[beam, 0], beams[beam, 1]
        once = _image(shapes, first, source)
        twice = _image(shapes, second, once)
        if first >= 0:
            _in_beam(seen, twice, spheres[second if second >= 0 else first], counts[beam], inside)
        for sight in range(counts[beam]):
            if not inside[sight]:
                continue
            last, element = sights[sight, 0], sights[sight, 1]
            if element == (second if second >= 0 else first):
                continue
            image = targets[sight, 0], targets[sight, 1], targets[sight, 2]
            if element < facets:
                fits, at = _crossing(shapes, element, twice, _image(shapes, element, image))
            else:
                fits, at = _bend(shapes, element, twice, image)
            if fits and last >= 0:
                fits = _crossing(shapes, last, at, image)[0]
            if fits and second >= 0:
                fits, at = _crossing(shapes, second, at, twice)
            if fits and (first < 0 or _crossing(shapes, first, at, once)[0]):
                found.append((beam, sight))
    pairs = np.empty((len(found), 2), np.int64)
    for index, pair in enumerate(found):
        pairs[index, 0], pairs[index, 1] = pair
    return pairs
