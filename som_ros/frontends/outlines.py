"""What stands on the ground in a fixed range sensor's rays, as the fields of msg/Outlines.msg.

No background is learned, so a vehicle is seen however long it stands.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_OBJECTS
from som_ros.core.voxels import spread_sample
from som_ros.frontends.ground import Relief, fit_relief
from som_ros.frontends.segments import Segmenter
from som_ros.frontends.shadows import Shadows, is_unhidden, shadows_of

_HANGING_WEIGHT = 0.1  # of the returns of what hangs, when there are too many objects
_CLEARANCE = 0.3  # m over the ground, up to which a return is a kerb's or the road's
_NOISE_MARGIN = 3.0  # deviations of a return's height by which it must clear that too
_GROUND_POINTS = 400
_MOSTLY_HIDDEN, _FORGETTING = 0.7, 0.999  # Of the usual count of ground samples, and of that in each frame.
_DIRECTIONS = 24  # in which a hull's farthest return is sought
_LONGEST, _WIDEST = 21.0, 6.5  # m of a hull: an articulated bus, and two vehicles that touch
_HANGING = 2.3  # m over the ground. What begins higher is more often a crown than a roof.
_SILL_TO_WAIST = 0.8  # m: the band over an object's lowest return in which it is widest
_PAST_THE_SIDE = 1.5  # steps between rays, within which the next one passes a side
_IN_FRONT = 0.5  # m, from which a return is another object's and not one's own


class Rays(NamedTuple):
    points: Array  # (3, n) float32 from the sensor along the site's axes, NaN where there is no return
    times: Array  # (n,) float32, in s after the stamp
    noise: Array  # (n,) float32: the deviation of each range, in m
    steps: Array  # (2,) rad between rays, in azimuth and in elevation


class Outlined(NamedTuple):
    fields: dict[str, Any]
    sensor_height: float  # m over the ground under it, or NaN if none is seen
    order: Array  # The rays of each object in turn.
    spans: Array  # (objects, 2) within `order`


class Outliner:
    def __init__(self, max_range: float) -> None:
        self._max_range, self._segmenter = max_range, Segmenter(max_range)
        self._road, self._usual_samples = np.zeros((3, 0), np.float32), 0.0
        x, y = np.meshgrid(np.linspace(-9, 9, 20), np.linspace(-9, 9, 20))
        floor = np.array([x.ravel(), y.ravel(), np.where(x > 8, -1.0, -2.0).ravel()], np.float32)
        nothing = np.zeros(x.size, np.float32)
        self.outline(Rays(floor, nothing, nothing, np.full(2, 0.01)), np.zeros(3))  # So that no frame waits.
        spread_sample(floor.T.astype(float), 10)
        self._usual_samples = 0.0

    def outline(self, rays: Rays, origin: Array) -> Outlined:
        relief, heights = self._ground(rays.points)
        raised = _raised(rays.points, heights, rays.noise)
        shadows = shadows_of(rays.points, raised)
        order, starts = self._segmenter.segments(rays.points, heights, raised, rays.steps)
        counts, vertices, levels, noise, free = _describe(rays, heights, order, starts, shadows)

        # If there are too many, the small and the hanging give way.
        worth = np.diff(starts) * np.where(levels[:, 1] < _HANGING, 1.0, _HANGING_WEIGHT) * (counts > 0)
        kept = np.sort(np.argsort(-worth, kind="stable")[: min(np.count_nonzero(worth), MAX_OBJECTS)])
        levels[:, 0] += origin[2]
        fields = {
            "origin": origin,
            "ray_steps": rays.steps,
            "vertex_counts": counts[kept],
            "vertices": vertices[kept][np.arange(vertices.shape[1]) < counts[kept, None]],
            "levels": levels[kept],
            "range_noise": noise[kept],
            "free_sides": free[kept],
            "ground_points": spread_sample(relief.samples, _GROUND_POINTS).astype(np.float32),
            **shadows.range_image(),
        }
        spans = np.column_stack([starts[kept], starts[kept + 1]])
        return Outlined(fields, float(-relief.plane[2]), order, spans)

    def _ground(self, points: Array) -> tuple[Relief, Array]:
        """While a bus hides most of the road, the road as it was last seen fills in."""
        relief, filled = fit_relief(points, self._max_range), points
        self._usual_samples *= _FORGETTING
        if len(relief.samples) >= _MOSTLY_HIDDEN * self._usual_samples:
            self._road = relief.samples.T.astype(np.float32)
            self._usual_samples = max(self._usual_samples, len(relief.samples))
        else:
            filled = np.concatenate([points, self._road], axis=1)
            relief = fit_relief(filled, self._max_range)
        return relief, relief.heights(filled)[: points.shape[1]]


@kernel
def _raised(points: Array, heights: Array, noise: Array) -> Array:
    """The indices of the returns that are clear of the ground."""
    indices, count = np.empty(len(heights), np.int64), 0
    for index in range(len(heights)):
        if heights[index] > _CLEARANCE:
            x, y, z = points[0, index], points[1, index], points[2, index]
            margin = _NOISE_MARGIN * noise[index] * abs(z) / math.sqrt(x * x + y * y + z * z)
            indices[count] = index
            count += heights[index] > _CLEARANCE + margin
    return indices[:count]


@kernel
def _describe(
    rays: Rays, heights: Array, order: Array, starts: Array, shadows: Shadows
) -> tuple[Array, Array, Array, Array, Array]:
    """Each segment's fields. One that is too large for a road user has no vertices."""
    size, points = len(starts) - 1, rays.points
    counts, vertices = np.zeros(size, np.int32), np.zeros((size, _DIRECTIONS, 3), np.float32)
    levels, noise, free = np.zeros((size, 3)), np.zeros(size), np.zeros((size, 3), np.uint8)
    for segment in range(size):
        members = order[starts[segment] : starts[segment + 1]]
        ground, bottom, top, nearest, least = 0.0, np.inf, -np.inf, members[0], np.inf
        for ray in members:
            ground += (points[2, ray] - heights[ray]) / len(members)
            noise[segment] += rays.noise[ray] / len(members)
            bottom, top = min(bottom, heights[ray]), max(top, heights[ray])
            if points[0, ray] ** 2 + points[1, ray] ** 2 < least:
                nearest, least = ray, points[0, ray] ** 2 + points[1, ray] ** 2
        levels[segment, 0], levels[segment, 1], levels[segment, 2] = ground, bottom, top
        corners = _hull(points, members)
        counts[segment] = len(corners)
        for vertex in range(len(corners)):
            ray = corners[vertex]
            vertices[segment, vertex, 0], vertices[segment, vertex, 1] = points[0, ray], points[1, ray]
            vertices[segment, vertex, 2] = rays.times[ray]

        right = left = nearest
        for ray in members:
            right = ray if points[0, right] * points[1, ray] < points[1, right] * points[0, ray] else right
            left = ray if points[0, left] * points[1, ray] > points[1, left] * points[0, ray] else left
        band, past = min(top - bottom, _SILL_TO_WAIST), _PAST_THE_SIDE * rays.steps[0]
        for side, (ray, turn) in enumerate(((right, -past), (left, past), (nearest, 0.0))):
            x, y, base = float(points[0, ray]), float(points[1, ray]), points[2, ray] - heights[ray]
            low, high = (bottom, bottom + band) if turn else (2 * _CLEARANCE, _CLEARANCE + _SILL_TO_WAIST)
            behind = _IN_FRONT if turn else -_IN_FRONT - _NOISE_MARGIN * noise[segment]
            free[segment, side] = is_unhidden(
                shadows, x, y, base + low, base + high, turn, behind, rays.steps[1]
            )
    return counts, vertices, levels, noise, free


@kernel
def _hull(points: Array, members: Array) -> Array:
    """The members that lie farthest in each direction, anticlockwise, or none if they are too far apart."""
    half = _DIRECTIONS // 2
    farthest, shortest, longest = np.empty(_DIRECTIONS, np.int64), np.inf, 0.0
    for direction in range(half):
        cos, sin = math.cos(np.pi * direction / half), math.sin(np.pi * direction / half)
        least, most = np.inf, -np.inf
        for ray in members:
            reach = cos * points[0, ray] + sin * points[1, ray]
            if reach > most:
                most, farthest[direction] = reach, ray
            if reach < least:
                least, farthest[direction + half] = reach, ray
        shortest, longest = min(shortest, most - least), max(longest, most - least)
    corners, count = np.empty(_DIRECTIONS, np.int64), 0
    for direction in range(_DIRECTIONS):
        corners[count] = farthest[direction]
        count += farthest[direction] != farthest[direction - 1]
    return corners[: max(count, 1) if longest < _LONGEST and shortest < _WIDEST else 0]
