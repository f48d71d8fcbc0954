"""A road user's trip as motion in three dimensions, at any moment of a sweep."""

from __future__ import annotations

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from som_ros.core.geometry import Array, Pose, as_pairs
from som_ros.sim.junction.plan import STEP, Ground, Trip
from som_ros.sim.traffic import Motion

TICKS = 10  # to a frame. Motion is worked out for each.
TICK = STEP / TICKS  # s
_AXLE, _WHEEL = 0.31, 0.45  # From the body's middle, in its lengths and its widths.


class Passage:
    """Time is counted in ticks from the first frame."""

    def __init__(self, trip: Trip, ground: Ground) -> None:
        self.name, self.vehicle, self._first = trip.name, trip.vehicle, trip.first_frame * TICKS
        frames = np.arange(len(trip.places))
        x, y, yaw = CubicSpline(frames, trip.places)(np.arange(frames[-1] * TICKS + 1) / TICKS).T
        middle, heading = x + 1j * y, np.exp(1j * yaw)
        self._positions = np.column_stack([x, y, ground(as_pairs(middle))])

        def slope(reach: Array) -> Array:
            rise = ground(as_pairs(middle + reach)) - ground(as_pairs(middle - reach))
            return np.asarray(np.arctan(rise / (2 * np.abs(reach))))

        length, width, _ = trip.vehicle.size
        tilts = slope(1j * _WHEEL * width * heading), -slope(_AXLE * length * heading)
        is_upright = trip.vehicle.kind == "pedestrian"
        self._turns = Rotation.from_euler("xyz", np.column_stack([*np.multiply(tilts, not is_upright), yaw]))
        self._quaternions = self._turns.as_quat()
        self._velocities = np.gradient(self._positions, TICK, axis=0)
        steps = (self._turns[1:] * self._turns[:-1].inv()).as_rotvec() / TICK
        self._angular = (np.vstack([steps[:1], steps]) + np.vstack([steps, steps[-1:]])) / 2

    @property
    def ticks(self) -> range:
        return range(self._first, self._first + len(self._positions))

    def at(self, tick: int) -> Motion | None:
        """None before it comes and after it has left."""
        if tick not in self.ticks:
            return None
        index = tick - self._first
        pose = Pose(self._positions[index], self._quaternions[index])
        return Motion(pose, self._velocities[index], angular=self._angular[index])

    def poses(self, ticks: Array) -> tuple[Array, Rotation]:
        """(n, 3) positions and n rotations at (n,) times, which need not be whole ticks."""
        index = np.clip(np.round(ticks).astype(int) - self._first, 0, len(self._positions) - 1)
        later = TICK * (ticks - self._first - index)[:, None]
        turned = Rotation.from_rotvec(later * self._angular[index]) * self._turns[index]
        return self._positions[index] + later * self._velocities[index], turned


def point_on(motion: Motion, place: Array) -> tuple[Array, Array]:
    """The position and the velocity, in the site's frame, of a (3,) place on a body."""
    lever = motion.pose.matrix @ place
    return motion.pose.position + lever, motion.velocity + np.cross(motion.angular, lever)
