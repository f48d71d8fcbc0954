"""The rows of a range image, from the elevations at which a LiDAR had returns."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array

MAX_ROWS = 32
BINS = 4096  # Even steps of the elevation's sine from -1 to 1, which are 0.03 degrees at the horizon.
_BIN_ELEVATIONS = np.arcsin((np.arange(BINS) + 0.5) * (2 / BINS) - 1)
_FINEST = math.radians(0.35)  # A row's least height, at the horizon: 0.6 m at 100 m.
_DOUBLING = math.radians(10.0)  # Rows are twice as high this far from the horizon, where links are short.
_COARSER = 1.1  # The step in which rows grow until they are few enough.
_STRAYS, _STRAY_SHARE = 2, 2e-4  # Returns at either end that do not widen the field of view.
_RING_WIDTH = math.radians(0.15)  # within which one laser's returns lie
_RING_SHARE = 0.9  # of the returns in twice that width
# A top edge that is no ring wavers with the azimuth: by this much, or by this share of its elevation,
# which is what deskewing by 2 m does to a wall 6 m away.
_WAVER, _WAVER_SHARE = math.radians(2.0), 0.35


class Rows(NamedTuple):
    elevations: Array  # (rows,) in rad, rising
    edges: Array  # (rows + 1,) the first bin of each row, and the first past the last
    ceiling: float  # rad up to which the LiDAR surely sent rays


def find_rows(bin_of_return: Array) -> Rows | None:
    """A ring is a row, unless the next is too close. None if under two. A bin of -1 is no return."""
    (angles, weights), height = _histogram(bin_of_return, _BIN_ELEVATIONS), _FINEST
    while len(elevations := _merged(angles, weights, height)) > MAX_ROWS:
        height *= _COARSER
    if len(elevations) < 2:
        return None
    # Every row reaches half way to the next, and the outermost as far outwards.
    below, above = 2 * elevations[0] - elevations[1], 2 * elevations[-1] - elevations[-2]
    padded = np.concatenate([[below], elevations, [above]])
    return Rows(
        elevations, _BIN_ELEVATIONS.searchsorted((padded[1:] + padded[:-1]) / 2), _ceiling(angles, weights)
    )


@kernel
def _histogram(bins: Array, bin_elevations: Array) -> tuple[Array, Array]:
    """The elevations that have returns, rising and without the strays, and how many each has."""
    counts, total = np.zeros(BINS, np.int32), 0
    for value in bins:
        if value >= 0:
            counts[value] += 1
            total += 1
    strays = max(_STRAY_SHARE * total, _STRAYS)
    angles, weights, kept, below = np.empty(BINS), np.empty(BINS), 0, 0
    for value in range(BINS):
        if counts[value] and below + counts[value] > strays and below < total - strays:
            angles[kept], weights[kept] = bin_elevations[value], counts[value]
            kept += 1
        below += counts[value]
    return angles[:kept], weights[:kept]


@kernel
def _merged(angles: Array, weights: Array, height: float) -> Array:
    """The mean of each band of the rising angles. A band at the horizon is `height` high."""
    means, count, index = np.empty(len(angles)), 0, 0
    while index < len(angles):
        top, total, moment = angles[index] + height * (1 + abs(angles[index]) / _DOUBLING), 0.0, 0.0
        while index < len(angles) and angles[index] <= top:
            total, moment = total + weights[index], moment + weights[index] * angles[index]
            index += 1
        means[count] = moment / total
        count += 1
    return means[:count]


@kernel
def _ceiling(angles: Array, weights: Array) -> float:
    top, narrow, wide = float(angles[-1]), 0.0, 0.0
    for index in range(len(angles)):
        narrow += weights[index] * (angles[index] > top - _RING_WIDTH)
        wide += weights[index] * (angles[index] > top - 2 * _RING_WIDTH)
    is_ring = narrow > _RING_SHARE * wide + _STRAYS**2
    return top + _RING_WIDTH if is_ring else top - max(_WAVER, _WAVER_SHARE * top)
