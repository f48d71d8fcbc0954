"""The street as a pole's LiDAR or depth camera sees it, in the form that vehicles send theirs."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cache

import numpy as np

from som_ros.core.geometry import Pose
from som_ros.core.messages import RANGE_UNIT, LidarFeatures
from som_ros.core.sensors import Cloud, Odometry
from som_ros.core.site import SensorMount, Site, Terminal
from som_ros.frontends.lidar import LidarFrontend, LidarSettings, compile_kernels
from som_ros.frontends.scan import OWN_POLE

_compile_once = cache(compile_kernels)  # A stage that restarts does without its scratch memory.


class SurveyFrontend:
    def __init__(self, site: Site, mount: SensorMount, max_range: float) -> None:
        """`mount` is in the site's frame. Points beyond `max_range`, in m, are dropped."""
        rsu, usual = site.need_rsu(), LidarSettings()
        settings = LidarSettings(
            vehicle=rsu.id, min_range=OWN_POLE, max_range=min(max_range, usual.max_range), deskew=False
        )
        terminal = Terminal(antenna=rsu.beam_array.position, lidar=mount)
        self._frontend = LidarFrontend(terminal, settings, is_simulated=site.source.kind == "simulated")
        self._frame = site.frame
        _compile_once()

    def of_scan(self, cloud: Cloud) -> LidarFeatures:
        """The points are in the sensor's own frame, with x ahead."""
        still = Odometry(stamp_ns=cloud.stamp_ns, frame=self._frame, pose=Pose())
        return self._frontend.step(replace(cloud, frame=""), still)

    def of_depth(self, cloud: Cloud) -> LidarFeatures:
        """A camera's reach is a depth, so its longest rays, in the corners, overstate that of the others."""
        scan, reach = self.of_scan(cloud), cloud.points[:, 0].max(initial=0)
        code = min(int(math.sqrt(reach / RANGE_UNIT)), np.iinfo(np.uint8).max)
        return replace(scan, ranges=np.minimum(scan.ranges, np.uint8(code)))
