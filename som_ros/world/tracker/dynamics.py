"""What a forecast of a second or so needs of the tracks, beyond their listed places and velocities."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.tracker.state import (
    ACCELERATION,
    ANTENNA_UP,
    HEIGHT,
    LENGTH,
    SLOPE_X,
    SLOPE_Y,
    VX,
    WIDTH,
    YAW,
    Bank,
    X,
)
from som_ros.world.tracker.update import state_at

# Deviations are along the heading and across it. They leave out the mounts' errors, which move all alike.
DYNAMICS = np.dtype(
    [
        ("has_moved", "?"),
        ("slope", "f8", 2),  # of the road under it, along x and y
        ("acceleration", "f8"),  # m/s^2 ahead
        ("position_std", "f8", 2),
        ("velocity_std", "f8", 2),
        ("size_std", "f8", 2),
        ("height_std", "f8"),
        ("antenna_std", "f8"),  # of its height over the roof
    ],
    align=True,
)


@kernel
def dynamics_of(bank: Bank, rows: Array, time: float) -> Array:
    table = np.empty(len(rows), DYNAMICS)
    for index, row in enumerate(rows):
        state, covariance, entry = state_at(bank, row, time), bank.covariances[row], table[index]
        entry["slope"][0], entry["slope"][1] = state[SLOPE_X], state[SLOPE_Y]
        entry["has_moved"], entry["acceleration"] = bank.facts[row]["has_heading"] > 0, state[ACCELERATION]
        entry["height_std"] = math.sqrt(max(covariance[HEIGHT, HEIGHT], 0.0))
        entry["antenna_std"] = math.sqrt(max(covariance[ANTENNA_UP, ANTENNA_UP], 0.0))
        for axis, size in enumerate((LENGTH, WIDTH)):
            heading = state[YAW] + axis * np.pi / 2
            entry["position_std"][axis] = _along(covariance, X, heading)
            entry["velocity_std"][axis] = _along(covariance, VX, heading)
            entry["size_std"][axis] = math.sqrt(max(covariance[size, size], 0.0))
    return table


@kernel
def _along(covariance: Array, first: int, heading: float) -> float:
    """The deviation in one direction of a pair of states."""
    cos, sin, block = math.cos(heading), math.sin(heading), covariance[first:, first:]
    return math.sqrt(
        max(cos * cos * block[0, 0] + 2 * cos * sin * block[0, 1] + sin * sin * block[1, 1], 0.0)
    )
