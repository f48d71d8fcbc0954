"""When a line of sight will be cut. Every mover's errors are drawn, and each draw is played forwards."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.propagation.drawn_traffic import CLEAR, STATIC, DrawnTraffic, cut_by_hulls
from som_ros.propagation.movers import DRAWS, POSE_ROWS, STEP, STEPS, X, Y, Z, fill_antennas
from som_ros.propagation.vectors import put

UNLIKELY, LIKELY = 0.2, 0.5  # The chances from which a blockage is given a time, and is announced.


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


def draw_cuts(
    ends: Array, traffic: DrawnTraffic, is_tried: Array, is_cut: Callable[[Array, Array], Array] | None = None
) -> Cuts:
    """`ends` are (2,) MOVER. `is_tried` says which hulls count, and leaves out the ends' own vehicles.

    `is_cut` says which segments between (n, 3) points are cut by what does not move.
    """
    blockers = np.full((DRAWS, STEPS), CLEAR)
    if is_cut:
        blockers.ravel()[is_cut(*_drawn_antennas(ends))] = STATIC
    return Cuts(blockers, cut_by_hulls(traffic, is_tried, ends, blockers))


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


@kernel
def _drawn_antennas(ends: Array) -> Array:
    """(2, DRAWS * STEPS, 3)"""
    antennas, poses = np.empty((2, DRAWS * STEPS, 3)), np.empty((2, POSE_ROWS, DRAWS))
    for step in range(STEPS):
        fill_antennas(ends, step * STEP, poses)
        for end in range(2):
            for draw in range(DRAWS):
                place = poses[end, X, draw], poses[end, Y, draw], poses[end, Z, draw]
                put(antennas[end, draw * STEPS + step], place)
    return antennas
