"""A belief about a vehicle's place among the beams, from the sweeps of vehicles that broadcast the like.

It is a kernel estimate of the conditional density, so it may be skewed or have several peaks. That
matters where the GPS errs by a good part of the sector, and the beams at its edges win most often.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.beam.offset import blurred
from som_ros.core.geometry import Array

FALL = 4  # The power of 1 + a squared distance by which a neighbour's weight falls. Chosen on DeepSense.
# Votes are blurred by both kernels. This power of their sum brings the 95% interval back from 97% or more
# to 95%, on DeepSense's scenarios 1 and 3.
_SHARPNESS = 1.5


class Neighbours(NamedTuple):
    """Learned sweeps, and several kernels over them whose beliefs are averaged."""

    rows: Array  # (sweeps, features)
    places: Array  # (sweeps,)
    metrics: Array  # (kernels, axes, features): they turn a difference of rows into a distance.
    slopes: Array  # (kernels, features) in beams: they carry a neighbour's place over that difference.
    widths: Array  # (kernels,) in beams: the scale of Student's t about each neighbour's place
    share: Array  # Of the belief. The rest is the regressor's.

    def belief(self, row: Array, grid: Array) -> Array:
        """The chance of each place of an even grid that starts at 0."""
        apart, belief = row - self.rows, np.zeros(len(grid))
        for metric, slope, width in zip(self.metrics, self.slopes, self.widths, strict=True):
            weights = (1 + np.square(apart @ metric.T).sum(axis=1)) ** -FALL
            places = np.clip(self.places + apart @ slope, self.places.min(), self.places.max())
            votes = np.bincount(np.round(places / grid[1]).astype(int), weights / weights.sum(), len(grid))
            inside = blurred(np.ones(len(grid)), width / grid[1])  # A vote at an edge counts in full.
            belief += blurred(votes / inside, width / grid[1])
        belief **= _SHARPNESS
        return np.asarray(belief / belief.sum())
