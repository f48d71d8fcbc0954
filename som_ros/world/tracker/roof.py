"""An antenna's position on its body's box, which shifts as other parts of the body come into view."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.world.tracker.kalman import apply_gain, projected, widen
from som_ros.world.tracker.state import ANTENNA_AHEAD, LENGTH, STATES, YAW, Bank, X, Y

# All were chosen on validation sites.
_OF_THE_BOX = 0.6  # The share of a shift that moves the box. The rest lets the box correct the antenna.
_EDGE = 0.3  # m of deviation of a roof's edge
_OFF_ROOF_WEIGHT = (
    4.0  # The weight of that innovation in the score, as each step takes back only a part of it.
)


@kernel
def shift_box(bank: Bank, row: int, share: float) -> None:
    """Add a share of the variance that a partial view leaves, along and across."""
    for axis in range(2):
        heading = bank.means[row, YAW] + axis * np.pi / 2
        variance, states = share * bank.facts[row]["slack"][axis] ** 2, (X, Y, ANTENNA_AHEAD + axis)
        factors = -_OF_THE_BOX * math.cos(heading), -_OF_THE_BOX * math.sin(heading), 1.0
        widen(bank, row, states, factors, variance)


@kernel
def keep_on_roof(bank: Bank, row: int) -> None:
    """An antenna that has strayed over the edge is drawn back, and its hypothesis loses score."""
    for axis in range(2):
        state = ANTENNA_AHEAD + axis
        excess = abs(bank.means[row, state]) - bank.means[row, LENGTH + axis] / 2
        if excess > 0:
            gradient = np.zeros(STATES)
            gradient[state] = math.copysign(1.0, bank.means[row, state])
            cross_covariance, parameter_gradient = projected(bank, row, gradient)
            variance = bank.covariances[row, state, state] + _EDGE**2
            apply_gain(bank, row, cross_covariance, parameter_gradient, -excess, variance, 1.0)
            bank.facts[row]["log_odds"] -= _OFF_ROOF_WEIGHT * excess**2 / (2 * variance)
