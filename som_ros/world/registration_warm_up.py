"""Made-up scans, to compile registration's kernels on before the first real one comes."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Pose
from som_ros.core.messages import LidarFeatures
from som_ros.world.registration import Registration


def compile_registration() -> None:
    """Two exact poles that each see one sample of the ground, twice: so they search, and then trust."""
    registration = Registration()
    for name, x in (("one", 0.0), ("two", 10.0)) * 2:
        origin = np.array([x, 0, 5])
        registration.place(
            LidarFeatures(
                stamp_ns=0,
                vehicle_id=name,
                origin=origin,
                antenna=Pose(origin),
                velocity=np.zeros(3),
                ground=np.zeros(3),
                ground_points=np.array([[0, 0, -500]], np.int16),
                mount_accuracy=np.zeros(2),
            )
        )
