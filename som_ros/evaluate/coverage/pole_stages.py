"""A pole's LiDAR and depth camera as stages that send what a vehicle's LiDAR does, for the scene."""

from __future__ import annotations

import math

import numpy as np
from pydantic import Field

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.messages import LidarFeatures, Stamped, Status
from som_ros.core.sensors import CameraInfo, Cloud, DepthImage, Odometry, Transforms, Unreadable
from som_ros.core.site import Mount, SensorMount, Site, Terminal
from som_ros.frontends.calibration import calibration_for
from som_ros.frontends.depth import DepthSettings
from som_ros.frontends.depth_noise import denoised
from som_ros.frontends.lidar import LidarFrontend, LidarSettings
from som_ros.graph.stage import Outputs, Stage

_WORKING_WIDTH = 320  # pixels of a depth image that become points, as in the depth front-end
_SITE_ORIGIN = Mount(position=(0, 0, 0), rpy=(0, 0, 0), position_accuracy=0, rpy_accuracy=0)


class PoleSettings(DepthSettings):
    name: str = Field(default="", description="the sensor's name in the scene")


class _PoleStage(Stage):
    settings_type = PoleSettings
    outputs = {topics.LIDAR_FEATURES: LidarFeatures}

    def __init__(self, site: Site, settings: PoleSettings, mount: SensorMount | None) -> None:
        antenna = site.need_rsu().beam_array.position
        self._frame, self._settings = site.frame, settings
        self._info: CameraInfo | None = None
        self._frontend = LidarFrontend(
            Terminal(antenna=antenna, lidar=mount, pose=_SITE_ORIGIN),
            LidarSettings(vehicle=settings.name),
            is_simulated=site.source.kind == "simulated",
        )

    def receive(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        if isinstance(message, CameraInfo):
            self._info = message
        if isinstance(message, CameraInfo | Transforms):
            return []
        try:
            if isinstance(message, Unreadable):
                raise SomError(message.reason)
            still = Odometry(stamp_ns=message.stamp_ns, frame=self._frame, pose=Pose())
            features = self._frontend.step(self._cloud(message), still)
        except SomError as error:
            features = LidarFeatures(
                stamp_ns=message.stamp_ns,
                vehicle_id=self._settings.name,
                status=Status.INVALID,
                reason=str(error),
            )
        return [(topics.LIDAR_FEATURES, features)]

    def _cloud(self, message: Stamped) -> Cloud:
        """In the sensor's own frame."""
        raise NotImplementedError


class PoleLidarStage(_PoleStage):
    inputs = {topics.POINTS: Cloud, topics.TF: Transforms}

    def __init__(self, site: Site, settings: PoleSettings) -> None:
        super().__init__(site, settings, site.need_rsu().lidar)

    def _cloud(self, message: Stamped) -> Cloud:
        assert isinstance(message, Cloud)
        return Cloud(stamp_ns=message.stamp_ns, points=message.points)


class PoleDepthStage(_PoleStage):
    inputs = {topics.DEPTH: DepthImage, topics.DEPTH_INFO: CameraInfo, topics.TF: Transforms}

    def __init__(self, site: Site, settings: PoleSettings) -> None:
        super().__init__(site, settings, site.need_rsu().depth)

    def _cloud(self, message: Stamped) -> Cloud:
        assert isinstance(message, DepthImage)
        info = calibration_for(message.metres, self._info, self._settings)
        stride = math.ceil(max(info.width, info.height) / _WORKING_WIDTH)
        depth, _ = denoised(message.metres, stride)
        rows, columns = np.nonzero(depth < self._settings.max_range)
        rays = info.rays(info.undistort(stride * np.column_stack([columns, rows]).astype(float)))
        points = rays * depth[rows, columns, None]
        return Cloud(stamp_ns=message.stamp_ns, points=points[np.isfinite(points).all(axis=1)])
