"""AirSim's north-east-down world and forward-right-down bodies, as ENU and REP 103."""

from __future__ import annotations

import warnings

import numpy as np
from scipy.spatial.transform import Rotation

from som_ros.core.geometry import Array, Pose

MAP = "map"
FARTHEST = 1e6  # m from the origin, where AirSim's 32-bit floats are 6 cm apart
# Each is a half turn, and so its own inverse.
WORLD = Rotation.from_matrix([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
BODY = Rotation.from_matrix([[1, 0, 0], [0, -1, 0], [0, 0, -1]])


def converted(axes: Rotation, position: Array, rotation: Rotation) -> Pose:
    """One of AirSim's poses, whose parent is the WORLD or a BODY."""
    return Pose(axes.apply(position), (axes * rotation * BODY).as_quat())


def euler_angles(rotation: Rotation) -> Array:
    """Roll, pitch and yaw in rad."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Looking straight down, any split of roll and yaw is right.
        return np.asarray(rotation.as_euler("xyz"))


def mount_of(pose: Pose) -> dict[str, list[float]]:
    """A pose as the site file has it."""
    return {"position": rounded(pose.position), "rpy": rounded(euler_angles(pose.rotation))}


def rounded(vector: Array) -> list[float]:
    return [float(value) + 0.0 for value in np.round(vector, 6)]
