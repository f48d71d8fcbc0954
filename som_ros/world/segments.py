"""Upright planes in one scan: the sides of buildings and of vehicles.

Points above one another make a stack. A plane's stacks follow each other in azimuth, so it is grown
from a seed by walking both ways round the sensor.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.rays import AZIMUTH_STEP
from som_ros.world.solids import HEADROOM
from som_ros.world.views import View, seen_beyond

# A segment's columns. The sensor is to the left of the way from its first end to its second. BOTTOM and TOP
# are the z of its returns, WEIGHT is their number, and OVERHEAD is 1 if the sensor sees through beneath it.
# UNBROKEN is the length of its best-seen stretch without a gap.
X0, Y0, X1, Y1, BOTTOM, TOP, WEIGHT, OVERHEAD, UNBROKEN = range(9)
COLUMNS = 9
MAX_SEGMENTS = 400  # of a scan; a dense town centre gives about 150

_X, _Y, _LOW, _HIGH, _COUNT, _HANGS = range(6)  # A stack's columns, with x and y from the sensor.
_AZIMUTHS = 4096  # bins in which points are put in order
_STACK_RADIUS, _STACKS_TRIED = 0.2, 16  # m, under the least voxel; and how many of the last a point may join
_UPRIGHT = 0.25  # m of height that shows a stack to be more than one ring's return
_UNDERNEATH = 1.5  # m over the ground, where to look beneath what may be overhead
RECESS = 2.5  # m that a ray must go on beneath it. Less is a shop front under a facade.
_TOLERANCE = 0.1  # m from the plane: five deviations of a range, or a rough facade's relief
_SEED_RADIUS, _SEED_GROWTH = 1.3, 0.035  # m, and for each metre of range, as returns grow sparse
_NEIGHBOURS, _WINDOW, _DIRECTIONS = 48, 160, 8  # stacks kept, stacks looked at on each side, lines tried
_IN_LINE = 0.4  # The share of a seed's neighbourhood on its plane. Foliage has less, and a corner a half.
_SHADOW, _LONGEST_GAP = 3.0, 9.0  # m of a plane that may be hidden, and that may lack returns for any cause
_FULL_STACK = 8  # returns, from which stacks are equally good seeds
_DOORWAY, _THROUGH = 1.0, 0.5  # m of a gap that may be open, and m that rays then go on through it
_BREAK = 1.0  # m between returns, which is the least between vehicles in a queue
_SHORTEST, _ONE_RING = 0.9, 6.0  # m of a segment, and of one that only a single ring has met


def fit_segments(points: Array, heights: Array, view: View) -> tuple[Array, Array]:
    """(s, COLUMNS) segments among (n, 3) points that are so high over the ground, and each one's or -1."""
    azimuths = np.arctan2(points[:, 1] - view.origin[1], points[:, 0] - view.origin[0])
    order = np.argsort((azimuths * (_AZIMUTHS / (2 * np.pi))).astype(np.int16), kind="stable")
    stacks, stack_of = _stacks(points, heights, order, view)
    seeds = np.argsort(-np.minimum(stacks[:, _COUNT], _FULL_STACK).astype(np.int8), kind="stable")
    segments, labels = _grow_all(stacks, seeds, view)
    return segments, labels[stack_of]


@kernel
def _stacks(points: Array, heights: Array, order: Array, view: View) -> tuple[Array, Array]:
    stacks, stack_of, count = np.empty((len(points), 6)), np.empty(len(points), np.int64), 0
    for point in order:
        x, y, z = points[point, 0] - view.origin[0], points[point, 1] - view.origin[1], points[point, 2]
        found = count
        for stack in range(count - 1, max(count - _STACKS_TRIED, 0) - 1, -1):
            if (stacks[stack, _X] - x) ** 2 + (stacks[stack, _Y] - y) ** 2 < _STACK_RADIUS**2:
                found = stack
                break
        if found == count:
            stacks[found, _X], stacks[found, _Y], stacks[found, _COUNT] = x, y, 0
            stacks[found, _LOW], stacks[found, _HIGH] = np.inf, -np.inf
            count += 1
        stacks[found, _COUNT] += 1
        stacks[found, _X] += (x - stacks[found, _X]) / stacks[found, _COUNT]
        stacks[found, _Y] += (y - stacks[found, _Y]) / stacks[found, _COUNT]
        stacks[found, _HIGH] = max(stacks[found, _HIGH], z)
        if z < stacks[found, _LOW]:
            stacks[found, _LOW], stacks[found, _HANGS] = z, heights[point]
        stack_of[point] = found
    for stack in range(count):
        height, x, y = stacks[stack, _HANGS], stacks[stack, _X], stacks[stack, _Y]
        beneath = stacks[stack, _LOW] - height + _UNDERNEATH
        stacks[stack, _HANGS] = (
            HEADROOM < height < np.inf
            and seen_beyond(view, x + view.origin[0], y + view.origin[1], beneath)[0] > RECESS
        )
    return stacks[:count], stack_of


@kernel
def _grow_all(stacks: Array, seeds: Array, view: View) -> tuple[Array, Array]:
    segments, count = np.empty((MAX_SEGMENTS, COLUMNS)), 0
    labels, tried = np.full(len(stacks), -1), np.zeros(len(stacks), np.bool_)
    near, members = np.empty(_NEIGHBOURS, np.int64), np.empty(len(stacks), np.int64)
    for seed in seeds:
        if tried[seed] or count == MAX_SEGMENTS or (stacks[seed, _HANGS] and stacks[seed, _COUNT] < 2):
            continue
        dx, dy = _seed_direction(stacks, seed, _neighbours(stacks, labels, seed, near), tried)
        if dx == 0 and dy == 0:
            continue
        size, line = _grow(stacks, labels, seed, dx, dy, view, members)
        is_plane = _describe(stacks, members[:size], line, view.origin, segments[count])
        for member in members[:size]:
            tried[member], labels[member] = True, count if is_plane else -1
        count += is_plane
    return segments[:count], labels


@kernel
def _neighbours(stacks: Array, labels: Array, seed: int, near: Array) -> Array:
    """The free stacks round a seed, in the buffer `near`."""
    x, y, total, count = stacks[seed, _X], stacks[seed, _Y], len(stacks), 0
    distance = math.sqrt(x * x + y * y)
    radius = _SEED_RADIUS + _SEED_GROWTH * distance
    for way in (-1, 1):
        other = seed
        for _ in range(min(_WINDOW, (total - 1) // 2)):
            other = _next(other, way, total)
            u, v = stacks[other, _X], stacks[other, _Y]
            if (x * v - y * u) ** 2 > radius**2 * (u * u + v * v) or count == _NEIGHBOURS * (way + 3) // 4:
                break
            is_alike = labels[other] < 0 and stacks[other, _HANGS] == stacks[seed, _HANGS]
            if is_alike and (u - x) ** 2 + (v - y) ** 2 < radius**2:
                near[count] = other
                count += 1
    return near[:count]


@kernel
def _next(index: int, way: int, total: int) -> int:
    index += way
    return total - 1 if index < 0 else 0 if index == total else index


@bare_kernel
def _seed_direction(stacks: Array, seed: int, near: Array, tried: Array) -> tuple[float, float]:
    """Of the line through a seed that most of its neighbours lie on, anticlockwise. Zero if there is none."""
    x, y, total = stacks[seed, _X], stacks[seed, _Y], 0.0
    for other in near:
        total += stacks[other, _COUNT]
    best, best_x, best_y = _IN_LINE * total, 0.0, 0.0
    for index in range(0, len(near), 1 + len(near) // _DIRECTIONS):
        dx, dy = stacks[near[index], _X] - x, stacks[near[index], _Y] - y
        length = math.sqrt(dx * dx + dy * dy)
        if length < 3 * _TOLERANCE:
            continue
        dx, dy, support, count, sum_x, sum_y = dx / length, dy / length, 0.0, 0, 0.0, 0.0
        for other in near:
            u, v = stacks[other, _X] - x, stacks[other, _Y] - y
            if abs(u * dy - v * dx) < _TOLERANCE:
                support, count, along = support + stacks[other, _COUNT], count + 1, u * dx + v * dy
                sum_x, sum_y = sum_x + u * along, sum_y + v * along
        if support > best and count >= 2:
            best, best_x, best_y = support, sum_x, sum_y
    length = math.copysign(math.sqrt(best_x**2 + best_y**2), x * best_y - y * best_x)
    if length != 0:
        return best_x / length, best_y / length
    for other in near:  # They would fail as seeds too.
        tried[other] |= (stacks[other, _X] - x) ** 2 + (stacks[other, _Y] - y) ** 2 < (2 * _STACK_RADIUS) ** 2
    return 0.0, 0.0


@kernel
def main_axis(xx: float, xy: float, yy: float, dx: float, dy: float) -> tuple[float, float]:
    """The unit direction of greatest spread for those second moments, in the sense of (dx, dy)."""
    half = math.sqrt((xx - yy) ** 2 / 4 + xy * xy)
    u, v = (half + (xx - yy) / 2, xy) if xx > yy else (xy, half + (yy - xx) / 2)
    length = math.copysign(math.sqrt(u * u + v * v), u * dx + v * dy)
    return (u / length, v / length) if length != 0 else (dx, dy)


@bare_kernel
def _grow(
    stacks: Array, labels: Array, seed: int, dx: float, dy: float, view: View, members: Array
) -> tuple[int, tuple[float, float, float, float]]:
    """How many `members` the plane through a seed has, and its centre and direction."""
    x, y, weight = stacks[seed, _X], stacks[seed, _Y], stacks[seed, _COUNT]
    xx, xy, yy = dx * dx, dx * dy, dy * dy  # The seed's direction counts as one return a metre away.
    members[0], size = seed, 1
    for way in (1, -1):
        other = last = seed
        for _ in range(len(stacks) - size):
            other = _next(other, way, len(stacks))
            u, v = stacks[other, _X], stacks[other, _Y]
            # Where this stack's ray meets the line, as a multiple of its own range.
            aside = x * dy - y * dx
            reach = aside / (u * dy - v * dx)
            gap = way * ((reach * u - stacks[last, _X]) * dx + (reach * v - stacks[last, _Y]) * dy)
            spacing = AZIMUTH_STEP * (stacks[last, _X] ** 2 + stacks[last, _Y] ** 2) / abs(aside)
            if not (reach > 0 and -_SHADOW - spacing < gap < min(_SHADOW + 2 * spacing, _LONGEST_GAP)):
                break
            is_free = labels[other] < 0 and stacks[other, _HANGS] == stacks[seed, _HANGS]
            if not is_free or abs((u - x) * dy - (v - y) * dx) > _TOLERANCE:
                continue
            if gap > _DOORWAY and _is_open_between(stacks, last, other, view):
                break
            members[size], size, last = other, size + 1, other
            more = stacks[other, _COUNT]
            u, v, share = u - x, v - y, more / (weight + more)
            xx, xy, yy = xx + weight * share * u * u, xy + weight * share * u * v, yy + weight * share * v * v
            x, y, weight = x + share * u, y + share * v, weight + more
            dx, dy = main_axis(xx, xy, yy, dx, dy)
    return size, (x, y, dx, dy)


@bare_kernel
def _is_open_between(stacks: Array, one: int, other: int, view: View) -> bool:
    x = view.origin[0] + (stacks[one, _X] + stacks[other, _X]) / 2
    y = view.origin[1] + (stacks[one, _Y] + stacks[other, _Y]) / 2
    z = (max(stacks[one, _LOW], stacks[other, _LOW]) + min(stacks[one, _HIGH], stacks[other, _HIGH])) / 2
    return seen_beyond(view, x, y, z)[0] > _THROUGH


@bare_kernel
def _describe(
    stacks: Array, members: Array, line: tuple[float, float, float, float], origin: Array, segment: Array
) -> bool:
    """Fill in a segment's row, and say whether it is an upright plane."""
    x, y, dx, dy = line
    first, last, bottom, weight, upright = np.inf, -np.inf, np.inf, 0.0, 0
    highest = second = third = -np.inf  # A lamp post in line with a bus must not raise it.
    start = end = (stacks[members[0], _X] - x) * dx + (stacks[members[0], _Y] - y) * dy
    for member in members:
        along, high = (stacks[member, _X] - x) * dx + (stacks[member, _Y] - y) * dy, stacks[member, _HIGH]
        first, last, bottom = min(first, along), max(last, along), min(bottom, stacks[member, _LOW])
        if start - _BREAK < along < end + _BREAK:  # The members run outwards from the seed.
            start, end = min(start, along), max(end, along)
        third = max(third, min(second, high))
        second = max(second, min(highest, high))
        highest = max(highest, high)
        weight += stacks[member, _COUNT]
        upright += high - stacks[member, _LOW] > _UPRIGHT
    segment[X0], segment[Y0] = origin[0] + x + first * dx, origin[1] + y + first * dy
    segment[X1], segment[Y1] = origin[0] + x + last * dx, origin[1] + y + last * dy
    segment[BOTTOM], segment[TOP], segment[WEIGHT] = bottom, third, weight
    segment[OVERHEAD], segment[UNBROKEN] = stacks[members[0], _HANGS], end - start
    if segment[OVERHEAD]:
        return last - first > 2 * _SHORTEST and upright >= max(0.6 * len(members), 5)
    if upright >= max(0.4 * len(members), 3):
        return last - first > _SHORTEST
    return last - first > _ONE_RING and len(members) >= 8
