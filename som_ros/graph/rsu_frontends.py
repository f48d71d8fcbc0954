"""The roadside unit's three front-ends as stages. Each answers every frame, if only with a reason."""

from __future__ import annotations

from typing import ClassVar

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.messages import CameraFeatures, Csi, CsiFeatures, DepthFeatures, Stamped, Status
from som_ros.core.sensors import CameraInfo, ColourImage, DepthImage, Transforms, Unreadable
from som_ros.core.site import Site
from som_ros.frontends.camera import CameraFrontend, CameraSettings
from som_ros.frontends.csi import CsiFrontend, CsiSettings
from som_ros.frontends.depth import DepthFrontend, DepthSettings
from som_ros.graph.stage import Outputs, Stage


class _ImageStage(Stage):
    _features: ClassVar[type[CameraFeatures | DepthFeatures]]
    _info: CameraInfo | None = None
    optional = frozenset({topics.TF})

    def receive(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        if port == topics.TF:  # It is for the runner, which places the camera.
            return []
        if isinstance(message, CameraInfo):
            self._info = message
            return []
        (output,) = self.outputs
        try:
            if isinstance(message, Unreadable):
                raise SomError(message.reason)
            return [(output, self._step(message))]
        except SomError as error:
            fault = self._features(stamp_ns=message.stamp_ns, status=Status.INVALID, reason=str(error))
            return [(output, fault)]

    def _step(self, image: Stamped) -> Stamped:
        raise NotImplementedError


class CameraStage(_ImageStage):
    settings_type = CameraSettings
    inputs = {topics.IMAGE: ColourImage, topics.CAMERA_INFO: CameraInfo, topics.TF: Transforms}
    outputs = {topics.CAMERA_FEATURES: CameraFeatures}
    _features = CameraFeatures

    def __init__(self, site: Site, settings: CameraSettings) -> None:
        self._frontend = CameraFrontend(site.need_rsu(), settings)

    def _step(self, image: Stamped) -> Stamped:
        assert isinstance(image, ColourImage)
        return self._frontend.step(image, self._info)


class DepthStage(_ImageStage):
    settings_type = DepthSettings
    inputs = {topics.DEPTH: DepthImage, topics.DEPTH_INFO: CameraInfo, topics.TF: Transforms}
    outputs = {topics.DEPTH_FEATURES: DepthFeatures}
    _features = DepthFeatures

    def __init__(self, site: Site, settings: DepthSettings) -> None:
        self._frontend = DepthFrontend(site, settings)

    def _step(self, image: Stamped) -> Stamped:
        assert isinstance(image, DepthImage)
        return self._frontend.step(image, self._info)


class CsiStage(Stage):
    settings_type = CsiSettings
    inputs = {topics.CSI: Csi}
    outputs = {topics.CSI_FEATURES: CsiFeatures}

    def __init__(self, site: Site, settings: CsiSettings) -> None:
        self._frontend = CsiFrontend(site.need_rsu().need_csi_array(), settings)

    def receive(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        assert isinstance(message, Csi | Unreadable)
        try:
            if isinstance(message, Unreadable):
                raise SomError(message.reason)
            features = self._frontend.step(message)
        except SomError as error:
            features = CsiFeatures(
                stamp_ns=message.stamp_ns,
                vehicle_id=message.vehicle_id,
                status=Status.INVALID,
                reason=str(error),
            )
        return [(topics.CSI_FEATURES, features)]
