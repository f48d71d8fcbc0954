"""Every kernel of the tracker, run once on a made-up car, so that no real message waits for one."""

from __future__ import annotations

from functools import cache

import numpy as np

from som_ros.core.messages import CameraFeatures, Outlines
from som_ros.core.site import Site
from som_ros.radio.direct_path import DirectPath
from som_ros.world.tracker.cameras import Camera
from som_ros.world.tracker.listing import list_tracks
from som_ros.world.tracker.positions import Broadcasts
from som_ros.world.tracker.range_sensors import RangeSensor
from som_ros.world.tracker.soundings import Soundings
from som_ros.world.tracker.tracker import Tracker

_MOUNT = {"position": (0, 0, 5), "rpy": (0, 0, 0)}
_ARRAY = _MOUNT | {"antennas": 8, "carrier": 3.5e9}
_RSU = {"camera": _MOUNT, "lidar": _MOUNT, "csi_array": _ARRAY, "beam_array": _ARRAY}


def made_up_site() -> Site:
    return Site.model_validate({"format_version": 1, "name": "warm-up", "rsu": _RSU})


@cache
def compile_kernels() -> None:
    site = made_up_site()
    tracker, array = Tracker(site), site.need_rsu().need_csi_array()
    lidar, soundings = RangeSensor(tracker, "lidar"), Soundings(tracker, "csi", array, is_first=True)
    scan = Outlines(
        stamp_ns=0,
        origin=np.array([0, 0, 5.0]),
        ray_steps=np.full(2, 0.01),
        vertex_counts=np.array([3]),
        vertices=np.array([[15, -1, 0], [19.5, -1, 0], [15, 1, 0]]),
        levels=np.array([[0, 0.3, 1.5]]),
        range_noise=np.full(1, 0.03),
        free_sides=np.ones((1, 3)),
        ground_points=np.array([[9, 0, -5.0], [9, 9, -5], [0, 9, -5]]),
        elevations=np.array([-0.3, -0.2]),
        ranges=np.full(720, 60),
    )
    image = CameraFeatures(
        stamp_ns=0,
        width=9,
        height=9,
        intrinsics=np.full(4, 4.0),
        boxes=np.array([[4, 5, 5, 6.0]]),
        scores=np.ones(1),
    )
    for time in 0.0, 0.1:
        lidar.take(time, scan)
        Camera(tracker, "camera").take(time, image)
        soundings.take("car", time, DirectPath(0.0, 0.01, False, 1.0), 1.0)
        tracker.update_vehicle("car", Broadcasts().position(time, np.array([17.0, 0.0]), 1.0))
    lidar.share_in_sight(time, *(tracker.antenna("car", time) or ()))
    tracker.forecast("car", time)
    tracker.identities.pin("unidentified", int(tracker.identities.vehicles["car"].rows[0]), time)
    list_tracks(tracker, time, 0, "")
