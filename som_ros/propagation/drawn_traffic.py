"""Road users' hulls in every draw, and the links that they cut.

A hull is drawn at a time when the first link comes near it, and then serves all links. The draws lie along
the last axis, so that one loop tests many at once, and a set of draws is an integer with a bit for each.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, inline_kernel, plain_int
from som_ros.propagation.movers import (
    DRAWS,
    HEIGHT,
    NORMALS,
    POSE_ROWS,
    REACH,
    SIZE,
    STEP,
    STEPS,
    WINDOW,
    YAW,
    X,
    Y,
    Z,
    fill_antennas,
    fill_poses,
    mean_place,
    set_of,
    spread,
)
from som_ros.propagation.vectors import Record, Vector, minus, pop_bit, put, vector
from som_ros.world import solids

CLEAR, STATIC = -1, -2  # In place of the index of the hull that cuts a line.

_LONGEST, _LONG_STEP = 5.0, 0.2  # s for which a blockage's end is sought, and between the times tried
_TIMES = np.concatenate([STEP * np.arange(STEPS), np.arange(WINDOW + STEP, _LONGEST, _LONG_STEP)])
_COS, _SIN, _ROWS = range(POSE_ROWS, POSE_ROWS + 3)  # A hull's poses also have these of its yaw.
_UNDERGROUND = -1e3  # m
# A box round all draws of a hull at one step: the middle of its bottom, its heading and its size.
_BOUND = np.dtype(
    [("middle", "f8", 3), *((name, "f8") for name in ("cos", "sin", "ahead", "aside", "top", "slope"))]
)


class DrawnTraffic(NamedTuple):
    hulls: Array  # (n, SOLID_COLUMNS)
    movers: Array  # (n,) MOVER
    bounds: Array  # (n, STEPS)
    poses: Array  # (n, times, rows, DRAWS)
    is_drawn: Array  # (n, times)


def drawn_traffic(hulls: Array, movers: Array) -> DrawnTraffic:
    """`hulls` give the shapes of `movers`."""
    shape = len(hulls), len(_TIMES)
    bounds, poses = np.empty((len(hulls), STEPS), _BOUND), np.empty((*shape, _ROWS, DRAWS))
    _fill_bounds(hulls, movers, bounds)
    return DrawnTraffic(hulls, movers, bounds, poses, np.zeros(shape, bool))


@bare_kernel
def _fill_bounds(hulls: Array, movers: Array, bounds: Array) -> None:
    for index in range(len(hulls)):
        hull, mover = hulls[index], movers[index]
        cos, sin, half = math.cos(mover["yaw"]), math.sin(mover["yaw"]), hull[solids.LENGTH] / 2
        slope = math.hypot(hull[solids.SLOPE_X], hull[solids.SLOPE_Y])
        for step in range(STEPS):
            bound, time = bounds[index, step], _TIMES[step]
            margin = spread(mover, time) + half * abs(mover["yaw_rate"]) * time
            put(bound["middle"], mean_place(mover, time))
            bound["cos"], bound["sin"], bound["slope"] = cos, sin, slope
            bound["ahead"], bound["aside"] = half + margin, hull[solids.WIDTH] / 2 + margin
            bound["top"] = hull[solids.HEIGHT] + REACH * mover["height_std"]


@kernel
def cut_by_hulls(traffic: DrawnTraffic, is_tried: Array, ends: Array, blockers: Array) -> Array:
    """Enter in `blockers` the first hull that cuts each draw. Gives the length of its first blockage."""
    antennas, rise = np.empty((2, POSE_ROWS, DRAWS)), REACH * (ends[0]["height_std"] + ends[1]["height_std"])
    for step in range(STEPS):
        time, clear = _TIMES[step], _draws_with(blockers, step, plain_int(CLEAR))
        start, end = mean_place(ends[0], time), mean_place(ends[1], time)
        margin = max(spread(ends[0], time), spread(ends[1], time))
        are_drawn = False
        for index in range(len(is_tried)):
            if clear and is_tried[index] and _is_near(traffic.bounds[index, step], start, end, margin, rise):
                if not are_drawn:
                    fill_antennas(ends, time, antennas)
                    are_drawn = True
                cut = clear & _draws_across(traffic, index, step, antennas)
                clear ^= cut
                while cut:
                    draw, cut = pop_bit(cut)
                    blockers[draw, step] = index
    return _durations(traffic, ends, blockers, antennas)


@kernel
def _durations(traffic: DrawnTraffic, ends: Array, blockers: Array, antennas: Array) -> Array:
    """A blockage that outlasts the window is followed on, unless it is a building's."""
    durations, starts, lasting = np.full(DRAWS, np.nan), np.empty(DRAWS), 0
    for draw in range(DRAWS):
        first = 0
        while first < STEPS and blockers[draw, first] == CLEAR:
            first += 1
        last = first
        while last < STEPS and blockers[draw, last] != CLEAR:
            last += 1
        if first < STEPS:
            durations[draw], starts[draw] = (last - first) * STEP if last < STEPS else np.inf, first * STEP
            lasting |= int(last == STEPS and blockers[draw, -1] != STATIC) << draw
    for step in range(STEPS, len(_TIMES)):
        if untried := lasting:
            fill_antennas(ends, _TIMES[step], antennas)
        while untried:
            index = blockers[pop_bit(untried)[0], -1]
            its = untried & _draws_with(blockers, plain_int(STEPS - 1), index)
            ended = its & ~_draws_across(traffic, index, step, antennas)
            untried, lasting = untried ^ its, lasting ^ ended
            while ended:
                draw, ended = pop_bit(ended)
                durations[draw] = _TIMES[step] - starts[draw]
    return durations


@inline_kernel
def _draws_with(blockers: Array, step: int, blocker: int) -> int:
    draws = 0
    for draw in range(DRAWS):
        draws |= int(blockers[draw, step] == blocker) << draw
    return draws


@inline_kernel
def _clipped(
    low: float, high: float, start: float, end: float, least: float, most: float
) -> tuple[float, float]:
    """The part of the shares `low` to `high` of a segment on which one coordinate is within bounds."""
    per_metre = 1 / (end - start if end != start else 1e-12)
    first, last = (least - start) * per_metre, (most - start) * per_metre
    return max(low, min(first, last)), min(high, max(first, last))


@inline_kernel
def _is_near(bound: Record, start: Vector, end: Vector, margin: float, rise: float) -> bool:
    """Whether a bound, grown by the ends' errors, lies across the mean line. If not, no draw's hull does."""
    (x0, y0, z0), (x1, y1, z1) = minus(start, vector(bound["middle"])), minus(end, vector(bound["middle"]))
    cos, sin, ahead, aside = bound["cos"], bound["sin"], bound["ahead"] + margin, bound["aside"] + margin
    top = bound["top"] + (ahead + aside) * bound["slope"] + rise
    low, high = _clipped(0.0, 1.0, x0 * cos + y0 * sin, x1 * cos + y1 * sin, -ahead, ahead)
    low, high = _clipped(low, high, y0 * cos - x0 * sin, y1 * cos - x1 * sin, -aside, aside)
    low, high = _clipped(low, high, z0, z1, _UNDERGROUND, top)
    return low < high


@inline_kernel
def _draws_across(traffic: DrawnTraffic, index: int, step: int, antennas: Array) -> int:
    hull, mover, poses = traffic.hulls[index], traffic.movers[index], traffic.poses[index, step]
    if not traffic.is_drawn[index, step]:
        traffic.is_drawn[index, step] = True
        _draw(hull, mover, _TIMES[step], poses)
    return _across(hull, mover, poses, antennas)


@bare_kernel
def _draw(hull: Array, mover: Record, time: float, poses: Array) -> None:
    fill_poses(mover, NORMALS[set_of(hull)], time, poses)
    yaw = cos = sin = math.nan
    for draw in range(DRAWS):
        if poses[YAW, draw] != yaw:  # Only the draws that have halted differ.
            yaw = poses[YAW, draw]
            cos, sin = math.cos(yaw), math.sin(yaw)
        poses[_COS, draw], poses[_SIN, draw] = cos, sin


@bare_kernel
def _across(hull: Array, mover: Record, poses: Array, antennas: Array) -> int:
    """The draws in which the box up to its shoulder, or its cabin, lies between the antennas."""
    errors, slope_x, slope_y, draws = NORMALS[set_of(hull)], hull[solids.SLOPE_X], hull[solids.SLOPE_Y], 0
    (length_std, width_std), height_std = mover["size_std"], mover["height_std"]
    length, width = hull[solids.LENGTH], hull[solids.WIDTH]
    shoulder, roof = hull[solids.SHOULDER], hull[solids.HEIGHT]
    run = hull[solids.RAKE] * (roof - shoulder) / 2
    back, front = max(hull[solids.BACK_INSET] - run, 0.0), max(hull[solids.FRONT_INSET] - run, 0.0)
    for draw in range(DRAWS):
        x, y, z, cos, sin = (
            poses[X, draw],
            poses[Y, draw],
            poses[Z, draw],
            poses[_COS, draw],
            poses[_SIN, draw],
        )
        x0, y0 = antennas[0, X, draw] - x, antennas[0, Y, draw] - y
        x1, y1 = antennas[1, X, draw] - x, antennas[1, Y, draw] - y
        z0 = antennas[0, Z, draw] - z - slope_x * x0 - slope_y * y0
        z1 = antennas[1, Z, draw] - z - slope_x * x1 - slope_y * y1
        half = max(length + length_std * errors[SIZE, draw], 0.0) / 2
        breadth = max(width + width_std * errors[SIZE + 1, draw], 0.0) / 2
        rise, along0, along1 = height_std * errors[HEIGHT, draw], x0 * cos + y0 * sin, x1 * cos + y1 * sin
        inner, outer = _clipped(0.0, 1.0, y0 * cos - x0 * sin, y1 * cos - x1 * sin, -breadth, breadth)
        low, high = _clipped(inner, outer, along0, along1, -half, half)
        low, high = _clipped(low, high, z0, z1, _UNDERGROUND, shoulder + rise)
        is_in_body = low < high
        low, high = _clipped(inner, outer, along0, along1, back - half, half - front)
        low, high = _clipped(low, high, z0, z1, _UNDERGROUND, roof + rise)
        draws |= int(is_in_body | (low < high)) << draw
    return draws
