"""The Kalman filters of all tracks and hypotheses, as rows of shared arrays.

Each is a two-stage filter (Friedland, 1969). Its covariance holds given the installation's parameters, and
its sensitivity says how its mean moves with them. So tracks stay independent, yet share a mount's error.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array

# The middle of the body in the site's frame, its velocity, its acceleration ahead, its heading and yaw rate.
X, Y, VX, VY, ACCELERATION, YAW, YAW_RATE = range(7)
# Z is the ground under it: over the road's model in a filter, and in the site's frame from `state_at`.
Z, LENGTH, WIDTH, HEIGHT = range(7, 11)
# A connected vehicle's antenna, from the middle of the roof, and the bias of its broadcast positions.
ANTENNA_AHEAD, ANTENNA_LEFT, ANTENNA_UP, BIAS_X, BIAS_Y = range(11, 16)
SINE_ERROR = 16  # The part of its bearing's error that lasts, as that from an echo does while all stands.
MOTION_STATES, STATES = Z, SINE_ERROR + 1
SLOPE_X, SLOPE_Y = STATES, STATES + 1  # of the road under it, which `state_at` adds

FREE, TRACK, HYPOTHESIS = range(3)
NONE = -1
SHARED = 0  # The row that has no filter. It gathers what all tracks tell of the installation.
_GROWTH = 8  # A full bank grows by one row in so many. A row is tens of kB, so doubling would waste 5 MB.

FACTS = np.dtype(
    [
        ("role", "i8"),
        ("id", "i8"),
        ("kind", "i8"),  # as in shapes.py
        ("has_heading", "i8"),  # It has moved, so its yaw is where it drives.
        ("hits", "i8"),
        ("sensor", "i8"),  # that last measured its body
        ("track", "i8"),  # The row whose detections a hypothesis takes too.
        ("time", "f8"),  # s, at which the filter holds
        ("seen", "f8"),  # when its body was last measured
        ("ranged", "f8"),  # and when by a sensor that gives a range
        ("range_noise", "f8"),  # m, of the best such sensor that has lately
        ("span", "f8"),  # m of its length that was last seen
        ("slack", "f8", 2),  # m, along and across: the error that a partial view leaves in its box for good
        ("still_since", "f8"),  # Its outline has had the same extents since then:
        ("still_extents", "f8", 4),
        ("shared", "f8"),  # and when by two sensors in turn
        ("lag", "f8"),  # s more that the next measurement may take, if its sensor is slow or late
        ("missed", "f8"),  # s for which it has been in view, and not detected
        ("misfit", "f8"),  # The recent share of outliers among its measurements.
        ("sidestep", "f8"),  # m to the left by which its flank was last an outlier
        ("travelled", "f8"),  # m
        ("bias_deviation", "f8"),  # m, as the vehicle states it
        ("sine_deviation", "f8"),  # of SINE_ERROR
        ("log_odds", "f8"),  # of a hypothesis, against that which takes no track's detections
        ("max_log_odds", "f8"),  # on those, before it has travelled
        ("competition", "f8"),  # What other vehicles' hypotheses on its track take from those.
        ("ground", "f8"),  # The road's model near it: z = ground + slope_x x + slope_y y.
        ("slope_x", "f8"),
        ("slope_y", "f8"),
    ]
)


class Bank(NamedTuple):
    facts: Array  # (rows,) FACTS
    means: Array  # (rows, STATES)
    covariances: Array  # (rows, STATES, STATES)
    sensitivities: Array  # (rows, STATES, parameters)
    # (rows, parameters, parameters + 1): the normal equations of what a row has told of the parameters.
    evidence: Array
    heard: Array  # (rows, sensors): when each last measured it
    gains: Array  # (rows, sensors): how much each has lately added to what was known
    parameters: Array  # (parameters,) the installation's, as now estimated
    parameter_covariance: Array
    road_columns: Array  # (3,) the parameters that raise the road, and turn it about x and y
    road_pivot: Array  # (2,) about this place
    clock_columns: Array  # (sensors, 2) each one's clock and the first of its shifts, or zeros


class Filters:
    """Owns the bank, whose arrays are replaced as it grows."""

    def __init__(self, parameters: int, sensors: int) -> None:
        rows, self._next_id = 64, 0
        self.bank = Bank(
            np.zeros(rows, FACTS),
            np.zeros((rows, STATES)),
            np.zeros((rows, STATES, STATES)),
            np.zeros((rows, STATES, parameters)),
            np.zeros((rows, parameters, parameters + 1)),
            np.zeros((rows, sensors)),
            np.zeros((rows, sensors)),
            np.zeros(parameters),
            np.zeros((parameters, parameters)),
            np.zeros(3, np.int64),
            np.zeros(2),
            np.zeros((sensors, 2), np.int64),
        )

    @property
    def facts(self) -> Array:
        return self.bank.facts

    def rows(self, role: int) -> Array:
        return np.flatnonzero(self.bank.facts["role"] == role)

    def free_rows(self, count: int) -> Array:
        """Some rows that are not in use, each with a new id. One is taken by giving it a role."""
        while len(free := self.rows(FREE)[1:]) < count:
            per_row = self.bank[: Bank._fields.index("parameters")]
            more = len(self.facts) // _GROWTH
            longer = (np.concatenate([each, np.zeros_like(each[:more])]) for each in per_row)
            self.bank = Bank(*longer, *self.bank[len(per_row) :])
        self.facts["id"][free[:count]] = np.arange(self._next_id, self._next_id + count)
        self._next_id += count
        return free[:count]
