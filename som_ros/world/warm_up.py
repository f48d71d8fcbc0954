"""A made-up street, to compile the scene's kernels on before the first real scan comes."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Pose
from som_ros.core.messages import LidarFeatures
from som_ros.world.cross_check import CrossCheck
from som_ros.world.scene import Scene
from som_ros.world.self_check import sees_through_itself
from som_ros.world.sight import is_along_a_ray, is_seen_empty
from som_ros.world.solids import SOLID_COLUMNS, set_typical_profile


def made_up_scans() -> list[LidarFeatures]:
    """Of two exact poles, 5 m high and 10 m apart. Each sees a post, and one sample of the ground."""
    return [
        LidarFeatures(
            stamp_ns=0,
            vehicle_id=name,
            origin=place,
            antenna=Pose(place),
            velocity=np.zeros(3),
            ground=np.zeros(3),
            voxels=np.array([[0, 500, height] for height in (-400, -300, -200)], np.int16),
            ground_points=np.array([[0, 0, -500]], np.int16),
            mount_accuracy=np.zeros(2),
        )
        for name, place in (("one", np.array([0.0, 0, 5])), ("two", np.array([10.0, 0, 5])))
    ]


def compile_scene() -> None:
    """Kernels compile on empty tables too. The poles first search for each other, and then trust."""
    scene, scans = Scene(), made_up_scans()
    for scan in scans * 2:
        scene.update(scan)
    sees_through_itself(scans[0])
    one, two = (scan.view for scan in scene.scans.values())
    scene.geometry(0, np.array([one.origin, two.origin]))
    is_along_a_ray(one, one.origin, two.origin)
    is_seen_empty(one, two, one.origin, two.origin)
    CrossCheck(scene.scans["one"], [scene.scans["two"]] * 2).refutes_solids(np.full((1, SOLID_COLUMNS), 2.0))
    set_typical_profile(np.zeros(SOLID_COLUMNS), True)
