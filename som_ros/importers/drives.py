"""A vehicle's poses over a whole recording, and the velocities that follow from them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from som_ros.core.geometry import NANOSECONDS, Array, Pose
from som_ros.core.sensors import Odometry
from som_ros.core.trajectory import Trajectory

MAP = "map"
FASTEST = 100.0  # m/s; a faster step is a jump of the localiser, or a reset of a simulation
_WINDOW = 0.1  # s either way. Stamps jitter, which spoils shorter differences.
_KERB = 3.0  # m from the middle of a lane
_WORST_AXES = 0.01  # A rotation's entries that were printed with three decimals err by less.


class Drive:
    def __init__(self, stamps_ns: Array, positions: Array, quaternions: Array) -> None:
        """(n,) rising stamps, and the (n, 3) positions and (n, 4) quaternions at those, in the map."""
        self.stamps_ns, self.positions, self._quaternions = stamps_ns, positions, quaternions
        times = (stamps_ns - stamps_ns[0]) / NANOSECONDS
        gaps, steps = np.diff(times), np.linalg.norm(np.diff(positions, axis=0), axis=1)
        longest = max(0.5, 3 * float(np.median(gaps))) if len(gaps) else 0.0
        self.jumps = steps > 1 + FASTEST * gaps
        self.breaks = (gaps > longest) | self.jumps
        self._linear, self._angular = np.zeros((2, len(times), 3))
        for run in np.split(np.arange(len(times)), np.flatnonzero(self.breaks) + 1):
            if len(run) > 1:
                self._differentiate(run, times[run])

    def _differentiate(self, run: Array, times: Array) -> None:
        ends = [(times + offset).clip(times[0], times[-1]) for offset in (-_WINDOW, _WINDOW)]
        span, rotations = (ends[1] - ends[0])[:, None], Rotation.from_quat(self._quaternions[run])
        before, after = (
            np.column_stack([np.interp(end, times, axis) for axis in self.positions[run].T]) for end in ends
        )
        turn = Slerp(times, rotations)
        # At either end of a run the window is on one side, and the vehicle has turned by its middle.
        self._linear[run] = turn((ends[0] + ends[1]) / 2).inv().apply(after - before) / span
        self._angular[run] = (turn(ends[0]).inv() * turn(ends[1])).as_rotvec() / span

    def __iter__(self) -> Iterator[Odometry]:
        return map(self._sample, range(len(self.stamps_ns)))

    def _sample(self, index: int) -> Odometry:
        return Odometry(
            stamp_ns=int(self.stamps_ns[index]),
            frame=MAP,
            pose=Pose(self.positions[index], self._quaternions[index]),
            linear=self._linear[index],
            angular=self._angular[index],
        )

    def at(self, stamp_ns: int) -> Odometry | None:
        """Interpolated, or carried on briefly past an end or into a break, or else None."""
        index = int(np.searchsorted(self.stamps_ns, stamp_ns))
        around = [self._sample(i) for i in (index - 1, index) if 0 <= i < len(self.stamps_ns)]
        nearest = min(around, key=lambda sample: abs(sample.stamp_ns - stamp_ns))
        if len(around) == 2 and not self.breaks[index - 1]:
            before, after = around
            share = (stamp_ns - before.stamp_ns) / (after.stamp_ns - before.stamp_ns)
            return replace(nearest, stamp_ns=stamp_ns, pose=before.pose.towards(after.pose, share))
        alone = Trajectory()
        alone.add(nearest)
        return alone.at(stamp_ns)


def kerbside(motion: Odometry) -> list[float]:
    """A place to the right of a vehicle's way, at its own height."""
    x, y, _ = motion.pose.matrix @ (motion.linear if motion.linear.any() else [1, 0, 0])
    heading = np.arctan2(y, x)
    place = motion.pose.position + _KERB * np.array([np.sin(heading), -np.cos(heading), 0])
    return [round(float(value), 2) for value in place]


def are_rotations(matrices: Array) -> Array:
    """Which of (..., 3, 3) finite matrices neither scale, shear nor mirror."""
    errors = np.abs(matrices @ matrices.swapaxes(-1, -2) - np.eye(3)).max(axis=(-1, -2))
    return np.asarray((errors < _WORST_AXES) & (np.linalg.det(matrices) > 0))
