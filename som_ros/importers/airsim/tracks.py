"""Where an AirSim vehicle is: on a track, or fixed."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy.spatial.transform import Rotation

from som_ros.core.geometry import Array, Pose
from som_ros.core.sensors import Odometry
from som_ros.importers.airsim.frames import BODY, FARTHEST, MAP, WORLD
from som_ros.importers.drives import Drive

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


class Track(Drive):
    def __init__(self, samples: Mapping[int, Array], spawn: Array) -> None:
        """`samples` are AirSim's x, y, z and quaternion (x, y, z, w), by stamp. `spawn` is in the map."""
        table = np.array([samples[stamp_ns] for stamp_ns in sorted(samples)])
        quaternions = (WORLD * Rotation.from_quat(table[:, 3:]) * BODY).as_quat()
        super().__init__(np.array(sorted(samples), np.int64), WORLD.apply(table[:, :3]) + spawn, quaternions)

    def standing(self) -> Fixed | None:
        """Where the vehicle stands, if it neither moves nor turns."""
        middle = self._sample(len(self.stamps_ns) // 2).pose
        offsets = np.abs(self.positions - middle.position)
        turns = (middle.rotation.inv() * Rotation.from_quat(self._quaternions)).magnitude()
        is_settled = ((offsets[:, 2] > _STILL) | (turns > 0.01)).mean() <= _SETTLING
        return Fixed(middle) if is_settled and offsets[:, :2].max() < _STILL else None


def is_pose(sample: Array) -> bool:
    return bool((np.abs(sample) <= FARTHEST).all() and 0.9 < np.linalg.norm(sample[3:]) < 1.1)
