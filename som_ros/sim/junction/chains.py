"""Compiled geometry: which chains of facets and wedges could carry a path, if nothing were in its way.

The rows of `shapes` are described in `facets.Elements`.
"""

from __future__ import annotations

from math import sqrt

import numpy as np
from numba import njit

from som_ros.core.geometry import Array

Point = tuple[float, float, float]
Shape = tuple[Point, Point, Point, Point, Point]
_SLACK = 1e-3  # m round a facet's rectangle
_compiled = njit(cache=True, error_model="numpy", forceinline=True)


@_compiled
def _dot(p: Point, q: Point) -> float:
    return p[0] * q[0] + p[1] * q[1] + p[2] * q[2]


@_compiled
def _moved(p: Point, by: float, q: Point) -> Point:
    return p[0] + by * q[0], p[1] + by * q[1], p[2] + by * q[2]


@_compiled
def _point(rows: Array, row: int, column: int) -> Point:
    return rows[row, column], rows[row, column + 1], rows[row, column + 2]


@_compiled
def _shape(shapes: Array, row: int) -> Shape:
    """As values, which stay in registers."""
    origin, sizes = _point(shapes, row, 0), _point(shapes, row, 12)
    return origin, _point(shapes, row, 3), _point(shapes, row, 6), _point(shapes, row, 9), sizes


@_compiled
def _height(facet: Shape, p: Point) -> float:
    return _dot(_moved(p, -1.0, facet[0]), facet[1])


@_compiled
def _image(facet: Shape, p: Point) -> Point:
    return _moved(p, -2 * _height(facet, p), facet[1])


@_compiled
def _crossing(facet: Shape, p: Point, q: Point) -> tuple[bool, Point]:
    """Whether the line between two points passes through the facet's rectangle, and where."""
    centre, _, along, across, halves = facet
    near, far = _height(facet, p), _height(facet, q)
    at = _moved(p, near / (near - far), _moved(q, -1.0, p))
    offset = _moved(at, -1.0, centre)
    outside = max(abs(_dot(offset, along)) - halves[0], abs(_dot(offset, across)) - halves[1])
    return (near * far < 0) & (outside <= _SLACK), at


@_compiled
def _bend(wedge: Shape, p: Point, q: Point) -> tuple[bool, Point]:
    """Whether the shortest way between two points by the wedge's line meets the wedge, and where."""
    start, along, one, other, sizes = wedge
    p, q = _moved(p, -1.0, start), _moved(q, -1.0, start)
    p_along, q_along = _dot(p, along), _dot(q, along)
    p_off, q_off = sqrt(abs(_dot(p, p) - p_along**2)), sqrt(abs(_dot(q, q) - q_along**2))
    at = (p_along * q_off + q_along * p_off) / (p_off + q_off)
    outside = min(max(_dot(p, one), _dot(p, other)), max(_dot(q, one), _dot(q, other)))
    return min(at, sizes[0] - at, outside) > 0, _moved(start, at, along)


@_compiled
def _side(centre: Point, normal: Point, axis: Point, reach: float, apex: Point) -> tuple[np.float32, ...]:
    """The plane through a point and one side of a rectangle. It is positive away from the rectangle."""
    edge = _moved(_moved(centre, reach + np.copysign(_SLACK, reach), axis), -1.0, apex)
    depth, aside = _dot(edge, normal), _dot(edge, axis)
    scale = np.copysign(1 / sqrt(depth**2 + aside**2), depth * reach)
    return _plane(_moved(_moved((0.0, 0.0, 0.0), depth * scale, axis), -aside * scale, normal), apex)


@_compiled
def _plane(normal: Point, p: Point) -> tuple[np.float32, ...]:
    return np.float32(normal[0]), np.float32(normal[1]), np.float32(normal[2]), np.float32(_dot(normal, p))


@njit(cache=True, fastmath={"contract"})
def _in_beam(spheres: Array, apex: Point, window: Shape, count: int, inside: Array) -> None:
    """Mark which of the first (4, n) spheres might be seen from a point through a facet's rectangle."""
    centre, normal, along, across, halves = window
    a, b = _side(centre, normal, along, halves[0], apex), _side(centre, normal, along, -halves[0], apex)
    c, d = _side(centre, normal, across, halves[1], apex), _side(centre, normal, across, -halves[1], apex)
    e = _plane(_moved((0.0, 0.0, 0.0), np.sign(_height(window, apex)), normal), centre)
    for index in range(count):
        x, y, z, radius = spheres[0, index], spheres[1, index], spheres[2, index], spheres[3, index]
        inside[index] = (
            (a[0] * x + a[1] * y + a[2] * z - a[3] <= radius)
            & (b[0] * x + b[1] * y + b[2] * z - b[3] <= radius)
            & (c[0] * x + c[1] * y + c[2] * z - c[3] <= radius)
            & (d[0] * x + d[1] * y + d[2] * z - d[3] <= radius)
            & (e[0] * x + e[1] * y + e[2] * z - e[3] <= radius)
        )


@njit(cache=True, error_model="numpy")
def meetings(
    shapes: Array, spheres: Array, facets: int, ends: Array, beams: Array, sights: Array, counts: Array
) -> Array:
    """(n, 2) indices of a beam and a sight that join into a path between the (2, 3) ends.

    A beam is the first and the second facet after one end. A sight is the last facet before the other
    end, and the element before that. A facet of -1 is none. Each beam tries its count of the first sights.
    """
    source, target = _point(ends, 0, 0), _point(ends, 1, 0)
    seen = np.empty((4, len(sights)), np.float32)
    for sight in range(len(sights)):
        for axis in range(4):
            seen[axis, sight] = spheres[sights[sight, 1], axis]
    inside, found = np.ones(len(sights) // 8 * 8 + 8, np.uint8), []
    eights, touched = inside.view(np.uint64), np.empty(len(inside), np.int64)
    for beam in range(len(beams)):
        first, second, count = beams[beam, 0], beams[beam, 1], counts[beam]
        one, two = _shape(shapes, first), _shape(shapes, second)
        once = _image(one, source) if first >= 0 else source
        twice = _image(two, once) if second >= 0 else once
        if first >= 0:
            _in_beam(seen, twice, two if second >= 0 else one, count, inside)
        total = 0
        for eight in range((count + 7) // 8):  # Few are marked, and this skips the rest quickly.
            if eights[eight]:
                for sight in range(8 * eight, min(8 * eight + 8, count)):
                    touched[total] = sight
                    total += inside[sight]
        for index in range(total):
            sight = touched[index]
            last, element = sights[sight, 0], sights[sight, 1]
            shape = _shape(shapes, element)
            image = _image(_shape(shapes, last), target) if last >= 0 else target
            if element < facets:
                fits, at = _crossing(shape, twice, _image(shape, image))
            else:
                fits, at = _bend(shape, twice, image)
            if fits and last >= 0:
                fits = _crossing(_shape(shapes, last), at, image)[0]
            if fits and second >= 0:
                fits, at = _crossing(two, at, twice)
            if fits and (first < 0 or _crossing(one, at, once)[0]):
                found.append((beam, sight))
    pairs = np.empty((len(found), 2), np.int64)
    for index, pair in enumerate(found):
        pairs[index, 0], pairs[index, 1] = pair
    return pairs
