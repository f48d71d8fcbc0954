"""The outlines that belong to one body, taken together."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.outlines import extents
from som_ros.world.solids import HEADROOM, TALLEST_VEHICLE
from som_ros.world.tracker.loops import copy_into
from som_ros.world.tracker.shapes import (
    LONGEST,
    WIDEST,
    WIDEST_CYCLIST,
    vehicle_kind,
)

RIGHT, LEFT, NEAR = range(3)
_ON_SIDE, SHORTEST_SIDE = 0.15, 0.6  # m
_STRAIGHT = 0.7  # The share of a tall vehicle's outline that is straight. A crown has less.
HULL_SWELL = 1.5  # deviations of a range, by which the extreme of many lies out
LOWEST_TOP = 0.7  # m, of anything that is tracked
_STARTING_MARGIN = 0.3  # m over that, of anything that starts a track
_CUT_OFF = 0.15  # m under TALLEST_VEHICLE, over which an outline may be the foot of something taller


class Shapes(NamedTuple):
    """A frame's outlines, as in msg/Outlines.msg but with all points from the sensor."""

    vertices: Array  # (n, 3): x, y and time
    starts: Array  # (outlines + 1,) among the vertices
    levels: Array
    noise: Array
    free: Array
    steps: Array
    are_whole: bool  # They are whole bodies, whose far sides are known too.


class Outline(NamedTuple):
    """All of one body's, together."""

    points: Array  # (n, 3): x, y and time
    time: float
    ground: float
    bottom: float
    top: float
    noise: float
    right: int  # The vertex that is farthest that way,
    left: int
    free: Array  # (3,) and whether nothing hides the right, the left and the near side.
    spacing: float  # m between rays, across
    ring_spacing: float
    is_whole: bool
    yaw: float  # up to right angles, of the sides that face the sensor
    straight: float  # m along which they are seen
    extents: tuple[float, float, float, float]  # along the site's axes


@kernel
def gather(shapes: Shapes, owners: Array, row: int) -> Outline:
    count = 0
    for index in range(len(owners)):
        count += (shapes.starts[index + 1] - shapes.starts[index]) * (owners[index] == row)
    points, free, count = np.empty((count, 3)), np.zeros(3, np.uint8), 0
    right = left = closest = 0
    time = ground = noise = 0.0
    bottom, top, nearest = np.inf, -np.inf, np.inf
    for index in range(len(owners)):
        if owners[index] != row:
            continue
        for vertex in range(shapes.starts[index], shapes.starts[index + 1]):
            x, y = shapes.vertices[vertex, 0], shapes.vertices[vertex, 1]
            copy_into(points[count], shapes.vertices[vertex])
            if not count or points[right, 0] * y < points[right, 1] * x:
                right, free[RIGHT] = count, shapes.free[index, RIGHT]
            if not count or points[left, 0] * y > points[left, 1] * x:
                left, free[LEFT] = count, shapes.free[index, LEFT]
            if math.hypot(x, y) < nearest:
                nearest, closest, free[NEAR] = math.hypot(x, y), count, shapes.free[index, NEAR]
                bottom = shapes.levels[index, 1]
            time, ground = time + shapes.vertices[vertex, 2], ground + shapes.levels[index, 0]
            noise, count = noise + shapes.noise[index], count + 1
        top = max(top, shapes.levels[index, 2])
    spacing, ring_spacing = nearest * shapes.steps[0], nearest * shapes.steps[1]
    yaw, straight = _facing_sides(
        points, closest, _ON_SIDE + (0.0 if shapes.are_whole else 2 * noise / count)
    )
    return Outline(
        points,
        time / count,
        ground / count,
        bottom,
        top,
        noise / count,
        right,
        left,
        free,
        spacing,
        ring_spacing,
        shapes.are_whole,
        yaw,
        straight,
        extents(points, np.arange(count), 0.0),
    )


@kernel
def _facing_sides(points: Array, closest: int, tolerance: float) -> tuple[float, float]:
    """Of the directions of a hull's edges and from its nearest vertex, that which best shows two sides."""
    count, best, yaw = len(points), 0.0, 0.0
    for trial in range(2 * count):
        start, end = trial // 2, closest if trial % 2 else (trial // 2 + 1) % count
        dx, dy = points[end, 0] - points[start, 0], points[end, 1] - points[start, 1]
        length, seen = math.sqrt(dx * dx + dy * dy), 0.0
        if length < max(SHORTEST_SIDE, best / 4):
            continue
        for side in range(2):
            nx, ny = (dx / length, dy / length) if side else (-dy / length, dx / length)
            way = -math.copysign(1.0, nx * points[closest, 0] + ny * points[closest, 1])
            reach, low, high, off = -np.inf, np.inf, -np.inf, 0.0
            for vertex in range(count):
                reach = max(reach, way * (nx * points[vertex, 0] + ny * points[vertex, 1]))
            for vertex in range(count if reach < 0 else 0):
                depth = reach - way * (nx * points[vertex, 0] + ny * points[vertex, 1])
                if depth < tolerance:
                    along = nx * points[vertex, 1] - ny * points[vertex, 0]
                    low, high, off = min(low, along), max(high, along), max(off, depth)
            seen += max(high - low - off, 0.0)
        if seen > best:
            best, yaw = seen, math.atan2(dy, dx)
    return yaw, best


@kernel
def sizes_of(outline: Outline, yaw: float) -> tuple[float, float]:
    """Along and across a heading, less what noise adds."""
    back, front, right, left = extents(outline.points, np.arange(len(outline.points)), yaw)
    swell = 0.0 if outline.is_whole else 2 * HULL_SWELL * outline.noise
    return max(front - back - swell, 0.0), max(left - right - swell, 0.0)


@bare_kernel
def is_person(outline: Outline, span: float) -> bool:
    is_narrow = span + outline.spacing < WIDEST_CYCLIST and outline.free[RIGHT] and outline.free[LEFT]
    return bool(is_narrow and outline.top < HEADROOM)


@bare_kernel
def is_road_user(outline: Outline) -> bool:
    """Whether it is enough to start a track."""
    along, across = sizes_of(outline, outline.yaw)
    span, tall = max(along, across), outline.top + outline.ring_spacing / 2
    if (
        tall < LOWEST_TOP + _STARTING_MARGIN
        or min(along, across) > WIDEST
        or span > LONGEST[vehicle_kind(tall, span * outline.is_whole)] + 1
    ):
        return False
    if outline.top > HEADROOM and (
        outline.straight < _STRAIGHT * span or outline.top > TALLEST_VEHICLE - _CUT_OFF
    ):
        return False
    is_alone = outline.free[RIGHT] and outline.free[LEFT] and outline.top < HEADROOM
    return bool((span + outline.spacing > WIDEST_CYCLIST and len(outline.points) > 1) or is_alone)
