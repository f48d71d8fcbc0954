"""A vehicle's poses over a whole recording, and the velocities that follow from them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from som_ros.core.geometry import NANOSECONDS, Array, Pose
from som_ros.core.sensors import Odometry
from som_ros.core.trajectory import Trajectory
from som_ros.recording.importers.airsim.frames import BODY, FARTHEST, MAP, WORLD

_FASTEST = 100.0  # m/s; a faster step is a reset of the simulation
_WINDOW = 0.1  # s either way. Stamps jitter by a frame of the renderer, which spoils shorter differences.
_STILL = 0.1  # m
_SETTLING = 0.1  # The share of its poses that a fixed vehicle may spend dropping to the ground.


class Fixed:
    """Something that stands still for all time."""

    def __init__(self, pose: Pose) -> None:
        self.pose = pose

    def at(self, stamp_ns: int) -> Odometry:
        return Odometry(stamp_ns=stamp_ns, frame=MAP, pose=self.pose)

    def is_at(self, pose: Pose) -> bool:
        return np.allclose(self.pose.position, pose.position) and np.allclose(self.pose.matrix, pose.matrix)


class Track:
    def __init__(self, samples: Mapping[int, Array], spawn: Array) -> None:
        """`samples` are AirSim's x, y, z and quaternion (x, y, z, w), by stamp. `spawn` is in the map."""
        self.stamps_ns = np.array(sorted(samples), np.int64)
        table = np.array([samples[stamp_ns] for stamp_ns in sorted(samples)])
        self.positions = WORLD.apply(table[:, :3]) + spawn
        self._quaternions = (WORLD * Rotation.from_quat(table[:, 3:]) * BODY).as_quat()
        times = (self.stamps_ns - self.stamps_ns[0]) / NANOSECONDS
        gaps, steps = np.diff(times), np.linalg.norm(np.diff(self.positions, axis=0), axis=1)
        longest = max(0.5, 3 * float(np.median(gaps))) if len(gaps) else 0.0
        self.breaks = (gaps > longest) | (steps > 1 + _FASTEST * gaps)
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
        self._linear[run] = rotations.inv().apply(after - before) / span
        turn = Slerp(times, rotations)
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

    def standing(self) -> Fixed | None:
        """Where the vehicle stands, if it neither moves nor turns."""
        middle = self._sample(len(self.stamps_ns) // 2).pose
        offsets = np.abs(self.positions - middle.position)
        turns = (middle.rotation.inv() * Rotation.from_quat(self._quaternions)).magnitude()
        is_settled = ((offsets[:, 2] > _STILL) | (turns > 0.01)).mean() <= _SETTLING
        return Fixed(middle) if is_settled and offsets[:, :2].max() < _STILL else None


def is_pose(sample: Array) -> bool:
    return bool((np.abs(sample) <= FARTHEST).all() and 0.9 < np.linalg.norm(sample[3:]) < 1.1)
