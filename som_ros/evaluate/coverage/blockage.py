"""For how much of a recording traffic cuts the way from an antenna to each receiver."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.progress import progress
from som_ros.evaluate.coverage.survey import Observation
from som_ros.world.sight import unseen_lengths
from som_ros.world.solids import HEIGHT, LENGTH, TALLEST_VEHICLE, WIDTH, X, Y, height_in, local

_OWN_MARGIN = 0.3  # m round a hull within which a receiver is on it: about the error of a tracked box's side


def traffic_shares(
    snapshots: Sequence[Observation],
    antenna: Array,
    receivers: Array,
    heights: tuple[float, float],
    max_unseen: float,
) -> tuple[Array, Array]:
    """The (n,) shares of snapshots in which each way was seen to be blocked, and was seen to be clear.

    `heights` are the antenna's and the receivers' over the ground. A clear way may have `max_unseen` m
    that no view shows.
    """
    # Traffic reaches only the low part of a way, so the rest need not be watched.
    high, low = (height - TALLEST_VEHICLE for height in heights)
    start = high / (high - low) if high > 0 > low else 0.0
    steps, blocked, clear = receivers - antenna, np.zeros(len(receivers)), np.zeros(len(receivers))
    for hulls, views in progress(snapshots, "traffic"):
        is_cut, ends = _cuts(hulls, antenna, receivers)
        rest = np.flatnonzero(~is_cut)
        shares = np.column_stack([np.minimum(start, ends[rest]), ends[rest]])
        clear[rest] += unseen_lengths(views, antenna + shares[..., None] * steps[rest, None]) <= max_unseen
        blocked += is_cut
    return blocked / len(snapshots), clear / len(snapshots)


@kernel
def _cuts(hulls: Array, antenna: Array, receivers: Array) -> tuple[Array, Array]:
    """Whether a hull's cuboid cuts each way, and the share of the way that is outside the receiver's own."""
    are_cut, ends = np.zeros(len(receivers), np.bool_), np.ones(len(receivers))
    for hull in hulls:
        half_length, half_width, half_height = hull[LENGTH] / 2, hull[WIDTH] / 2, hull[HEIGHT] / 2
        ahead, left = local(hull, antenna[0], antenna[1])
        up = height_in(hull, antenna[0], antenna[1], antenna[2]) - half_height
        east, north = hull[X] - antenna[0], hull[Y] - antenna[1]
        radius = math.hypot(half_length, half_width) + 2 * _OWN_MARGIN
        for index in range(len(receivers)):
            x, y, z = receivers[index, 0], receivers[index, 1], receivers[index, 2]
            dx, dy = x - antenna[0], y - antenna[1]
            if (east * dy - north * dx) ** 2 > radius**2 * (dx * dx + dy * dy):
                continue
            end_ahead, end_left = local(hull, x, y)
            along, across = _within(ahead, end_ahead, half_length), _within(left, end_left, half_width)
            upright = _within(up, height_in(hull, x, y, z) - half_height, half_height)
            enters = max(along[0], across[0], upright[0], 0.0)
            if enters >= min(along[1], across[1], upright[1], 1.0):
                continue
            if max(abs(end_ahead) - half_length, abs(end_left) - half_width) < _OWN_MARGIN:
                ends[index] = min(ends[index], enters)
            else:
                are_cut[index] = True
    return are_cut, ends


@kernel
def _within(start: float, end: float, half: float) -> tuple[float, float]:
    """The shares of a way between which one of its coordinates is within `half` of zero."""
    if start == end:
        return (0.0, 1.0) if abs(start) < half else (1.0, 0.0)
    one, other = (-half - start) / (end - start), (half - start) / (end - start)
    return min(one, other), max(one, other)
