"""When a line of sight will be cut. Every mover's errors are drawn, and each draw is played forwards."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.propagation.vectors import Record, Vector, minus, moved, vector
from som_ros.world import solids

STEP, WINDOW = 0.1, 1.0  # s between the times that are tried, and to the last
STEPS, DRAWS = round(WINDOW / STEP) + 1, 32
CLEAR, STATIC = -1, -2  # In place of the index of the hull that cuts a line.
UNLIKELY, LIKELY = 0.2, 0.5  # The chances from which a blockage is given a time, and is announced.

# A road user or an antenna, now. Its deviations are along its heading and across it.
MOVER = np.dtype(
    [
        ("position", "f8", 3),  # of an antenna, or of the middle of a hull's bottom
        ("velocity", "f8", 3),
        ("yaw", "f8"),
        ("acceleration", "f8"),  # m/s^2 ahead
        ("yaw_rate", "f8"),
        ("position_std", "f8", 2),
        ("velocity_std", "f8", 2),
        ("acceleration_std", "f8", 2),  # of its mean over the window
        ("size_std", "f8", 2),
        ("height_std", "f8"),  # of an antenna, or of a hull's top
    ]
)

_LONGEST, _LONG_STEP = 5.0, 0.2  # s for which a blockage's end is sought, and between the times tried
_REACH = 3.0  # deviations within which a hull is tried at all
_POSITION, _VELOCITY, _ACCELERATION, _SIZE, _HEIGHT, _ERRORS = 0, 2, 4, 6, 8, 9
_SETS = 16  # Movers take turns at so many sets of draws, so that a forecast repeats and does not flicker.
# (sets, DRAWS, errors): a Latin hypercube of the normal distribution.
_NORMALS = special.ndtri((np.random.default_rng(0).random((_SETS, DRAWS, _ERRORS)).argsort(1) + 0.5) / DRAWS)


class Blockage(NamedTuple):
    """msg/BeamPrediction.msg says what these mean."""

    los_probability: float = np.nan
    blockage_probability: float = np.nan
    blockage_time: float = np.nan
    blockage_duration: float = np.nan
    blocker_id: int = -1


class Cuts(NamedTuple):
    blockers: Array  # (DRAWS, STEPS) a hull's index, CLEAR or STATIC
    durations: Array  # (DRAWS,) s of each draw's first blockage, or NaN


def movers_of(hulls: Array) -> Array:
    """(n,) MOVER for (n, SOLID_COLUMNS) hulls that keep their velocities, and are known exactly."""
    movers = np.zeros(len(hulls), MOVER)
    movers["position"] = hulls[:, [solids.X, solids.Y, solids.Z]]
    movers["velocity"] = hulls[:, [solids.VX, solids.VY, solids.VZ]] * hulls[:, [solids.MOVING]]
    movers["yaw"] = hulls[:, solids.YAW]
    return movers


def draw_cuts(
    ends: Array, hulls: Array, movers: Array, is_cut: Callable[[Array, Array], Array] | None = None
) -> Cuts:
    """`ends` are (2,) MOVER. `hulls` give the shapes of `movers`, which leave out the ends' own vehicles.

    `is_cut` says which segments between (n, 3) points are cut by what does not move.
    """
    antennas = _drawn_antennas(ends)
    blockers = np.full((DRAWS, STEPS), CLEAR)
    if is_cut:
        blockers[is_cut(*antennas.reshape(2, -1, 3)).reshape(blockers.shape)] = STATIC
    return Cuts(blockers, _cut_by_hulls(ends, antennas, hulls, movers, blockers))


def summary(cuts: Cuts, ids: Array, horizon: float, weights: Array | None = None) -> Blockage:
    """`ids` are the hulls'. The target is `horizon` s ahead. `weights` are the draws', if they differ."""
    weights = np.ones(DRAWS) if weights is None else weights
    found = Blockage(*_summary(cuts.blockers, cuts.durations, weights / weights.sum(), horizon / STEP))
    return found._replace(blocker_id=int(ids[found.blocker_id]) if found.blocker_id >= 0 else -1)


@kernel
def _summary(
    blockers: Array, durations: Array, weights: Array, target: float
) -> tuple[float, float, float, float, int]:
    """The time, the duration and the blocker are those of the median blockage."""
    step = min(max(int(target + 0.5), 0), STEPS - 1)
    in_sight, chance, starts = 0.0, 0.0, np.full(DRAWS, STEPS)
    for draw in range(DRAWS):
        in_sight += weights[draw] * (blockers[draw, step] == CLEAR)
        for first in range(STEPS - 1, -1, -1):
            starts[draw] = first if blockers[draw, first] != CLEAR else starts[draw]
        chance += weights[draw] * (starts[draw] < STEPS)
    in_sight, chance = min(in_sight, 1.0), min(chance, 1.0)
    if chance < UNLIKELY:
        return in_sight, chance, np.nan, np.nan, CLEAR
    start, duration, blocker, most = STEPS, np.inf, CLEAR, 0.0
    for draw in range(DRAWS):
        if starts[draw] == STEPS:
            continue
        own, sooner, shorter, alike = blockers[draw, starts[draw]], 0.0, 0.0, 0.0
        for other in range(DRAWS):
            if starts[other] < STEPS:
                sooner += weights[other] * (starts[other] <= starts[draw])
                shorter += weights[other] * (durations[other] <= durations[draw])
                alike += weights[other] * (blockers[other, starts[other]] == own)
        start = min(start, starts[draw]) if 2 * sooner >= chance else start
        duration = min(duration, durations[draw]) if 2 * shorter >= chance else duration
        blocker, most = (own, alike) if alike > most else (blocker, most)
    return in_sight, chance, max(start - 0.5, 0.0) * STEP, duration, blocker


@bare_kernel
def _pose(mover: Record, errors: Array, time: float) -> tuple[float, float, float, float]:
    """Its place and yaw. What brakes to a halt stays there."""
    cos, sin = math.cos(mover["yaw"]), math.sin(mover["yaw"])
    (vx, vy, vz), (x, y, z) = mover["velocity"], mover["position"]
    speed = vx * cos + vy * sin + mover["velocity_std"][0] * errors[_VELOCITY]
    push = mover["acceleration"] + mover["acceleration_std"][0] * errors[_ACCELERATION]
    time = min(time, -speed / push) if speed * push < 0 else time
    drift = vy * cos - vx * sin + mover["velocity_std"][1] * errors[_VELOCITY + 1]
    swerve = mover["yaw_rate"] * speed + mover["acceleration_std"][1] * errors[_ACCELERATION + 1]
    ahead = mover["position_std"][0] * errors[_POSITION] + (speed + push * time / 2) * time
    left = mover["position_std"][1] * errors[_POSITION + 1] + (drift + swerve * time / 2) * time
    x, y = x + ahead * cos - left * sin, y + ahead * sin + left * cos
    return x, y, z + vz * time, mover["yaw"] + mover["yaw_rate"] * time


@bare_kernel
def _antenna(ends: Array, end: int, draw: int, time: float) -> Vector:
    errors = _NORMALS[end, draw]
    x, y, z, _ = _pose(ends[end], errors, time)
    return x, y, z + ends[end]["height_std"] * errors[_HEIGHT]


@kernel
def _drawn_antennas(ends: Array) -> Array:
    antennas = np.empty((2, DRAWS, STEPS, 3))
    for end in range(2):
        for draw in range(DRAWS):
            for step in range(STEPS):
                place = antennas[end, draw, step]
                place[0], place[1], place[2] = _antenna(ends, end, draw, step * STEP)
    return antennas


@bare_kernel
def _clipped(
    low: float, high: float, start: float, end: float, least: float, most: float
) -> tuple[float, float]:
    """The part of the shares `low` to `high` of a segment on which one coordinate is within bounds."""
    run = end - start if end != start else 1e-12
    first, last = (least - start) / run, (most - start) / run
    return max(low, min(first, last)), min(high, max(first, last))


@bare_kernel
def _is_across(hull: Array, mover: Record, draw: int, time: float, start: Vector, end: Vector) -> bool:
    """Whether the box up to its shoulder, or its cabin, lies across a segment."""
    errors = _NORMALS[2 + int(hull[solids.ID]) % (_SETS - 2), draw]
    x, y, z, yaw = _pose(mover, errors, time)
    cos, sin, slope_x, slope_y = math.cos(yaw), math.sin(yaw), hull[solids.SLOPE_X], hull[solids.SLOPE_Y]
    x0, y0, x1, y1 = start[0] - x, start[1] - y, end[0] - x, end[1] - y
    z0, z1 = start[2] - z - slope_x * x0 - slope_y * y0, end[2] - z - slope_x * x1 - slope_y * y1
    half = max(hull[solids.LENGTH] + mover["size_std"][0] * errors[_SIZE], 0.0) / 2
    breadth = max(hull[solids.WIDTH] + mover["size_std"][1] * errors[_SIZE + 1], 0.0) / 2
    rise = mover["height_std"] * errors[_HEIGHT]
    inner, outer = _clipped(0.0, 1.0, y0 * cos - x0 * sin, y1 * cos - x1 * sin, -breadth, breadth)
    run = hull[solids.RAKE] * (hull[solids.HEIGHT] - hull[solids.SHOULDER]) / 2
    for back, front, top in (
        (0.0, 0.0, hull[solids.SHOULDER]),
        (
            max(hull[solids.BACK_INSET] - run, 0.0),
            max(hull[solids.FRONT_INSET] - run, 0.0),
            hull[solids.HEIGHT],
        ),
    ):
        low, high = _clipped(
            inner, outer, x0 * cos + y0 * sin, x1 * cos + y1 * sin, back - half, half - front
        )
        low, high = _clipped(low, high, z0, z1, -1e3, top + rise)
        if low < high:
            return True
    return False


@bare_kernel
def _spread(mover: Record, time: float) -> float:
    """How far it may be by a time from where its velocity takes it."""
    speed = math.hypot(mover["velocity"][0], mover["velocity"][1])
    push = abs(mover["acceleration"]) + abs(mover["yaw_rate"]) * speed
    deviation = 0.0
    for axis in range(2):
        deviation += mover["position_std"][axis] + mover["size_std"][axis] / 2
        deviation += (mover["velocity_std"][axis] + mover["acceleration_std"][axis] * time / 2) * time
    return float(_REACH * deviation / math.sqrt(2) + push * time**2 / 2)


@bare_kernel
def _place(mover: Record, time: float) -> Vector:
    return moved(vector(mover["position"]), vector(mover["velocity"]), time)


@bare_kernel
def _is_near(hull: Array, mover: Record, ends: Array, time: float) -> bool:
    """Whether the hull, grown by all errors, lies across the mean line. If not, no draw's does."""
    middle = _place(mover, time)
    (x0, y0, z0), (x1, y1, z1) = minus(_place(ends[0], time), middle), minus(_place(ends[1], time), middle)
    cos, sin, half = math.cos(mover["yaw"]), math.sin(mover["yaw"]), hull[solids.LENGTH] / 2
    margin = _spread(mover, time) + max(_spread(ends[0], time), _spread(ends[1], time))
    margin += half * abs(mover["yaw_rate"]) * time
    ahead, aside = half + margin, hull[solids.WIDTH] / 2 + margin
    top = hull[solids.HEIGHT] + (ahead + aside) * math.hypot(hull[solids.SLOPE_X], hull[solids.SLOPE_Y])
    top += _REACH * (mover["height_std"] + ends[0]["height_std"] + ends[1]["height_std"])
    low, high = _clipped(0.0, 1.0, x0 * cos + y0 * sin, x1 * cos + y1 * sin, -ahead, ahead)
    low, high = _clipped(low, high, y0 * cos - x0 * sin, y1 * cos - x1 * sin, -aside, aside)
    low, high = _clipped(low, high, z0, z1, -1e3, top)
    return low < high


@kernel
def _cut_by_hulls(ends: Array, antennas: Array, hulls: Array, movers: Array, blockers: Array) -> Array:
    """Enter the hulls in `blockers`, and give the length of each draw's first blockage."""
    for index in range(len(hulls)):
        for step in range(STEPS):
            for draw in range(DRAWS if _is_near(hulls[index], movers[index], ends, step * STEP) else 0):
                start, end = vector(antennas[0, draw, step]), vector(antennas[1, draw, step])
                if blockers[draw, step] == CLEAR and _is_across(
                    hulls[index], movers[index], draw, step * STEP, start, end
                ):
                    blockers[draw, step] = index
    durations = np.full(DRAWS, np.nan)
    for draw in range(DRAWS):
        first = 0
        while first < STEPS and blockers[draw, first] == CLEAR:
            first += 1
        last = first
        while last < STEPS and blockers[draw, last] != CLEAR:
            last += 1
        if last < STEPS:
            durations[draw] = (last - first) * STEP
        elif first < STEPS:
            durations[draw] = _end_of(ends, hulls, movers, blockers[draw, -1], draw) - first * STEP
    return durations


@bare_kernel
def _end_of(ends: Array, hulls: Array, movers: Array, blocker: int, draw: int) -> float:
    """When a blockage ends that outlasts the window. That of a building is not followed."""
    time = WINDOW + STEP
    while blocker != STATIC and time < _LONGEST:
        start, end = _antenna(ends, 0, draw, time), _antenna(ends, 1, draw, time)
        if not _is_across(hulls[blocker], movers[blocker], draw, time, start, end):
            return time
        time += _LONG_STEP
    return math.inf
