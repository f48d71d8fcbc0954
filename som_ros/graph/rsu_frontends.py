"""The roadside unit's front-ends as stages. Each answers every frame, if only with a reason."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import (
    CameraFeatures,
    Csi,
    CsiFeatures,
    DepthFeatures,
    Outlines,
    Result,
    Stamped,
    Status,
)
from som_ros.core.sensors import (
    CameraInfo,
    Cloud,
    ColourImage,
    DepthImage,
    Detections2D,
    Transforms,
    Unreadable,
)
from som_ros.core.site import Site
from som_ros.frontends.camera import CameraFrontend, CameraSettings
from som_ros.frontends.csi import CsiFrontend, CsiSettings
from som_ros.frontends.depth import DepthFrontend, DepthSettings
from som_ros.frontends.scan import ScanFrontend, ScanSettings, compile_kernels
from som_ros.graph.stage import Outputs, Stage
from som_ros.radio.direct_path import has_aliases

_DETECTIONS_GONE_NS = 3 * NANOSECONDS  # Three periods of a slow detector.


class _FrameStage(Stage):
    _features: ClassVar[type[Result]]
    _info: CameraInfo | None = None
    optional = frozenset({topics.TF})

    def receive(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        if port == topics.TF:  # It is for the runner, which places the sensor.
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

    def _step(self, frame: Stamped) -> Stamped:
        raise NotImplementedError


class CameraStage(_FrameStage):
    settings_type = CameraSettings
    inputs = {
        topics.IMAGE: ColourImage,
        topics.CAMERA_INFO: CameraInfo,
        topics.CAMERA_DETECTIONS: Detections2D,
        topics.TF: Transforms,
    }
    outputs = {topics.CAMERA_FEATURES: CameraFeatures}
    optional = frozenset({topics.TF, topics.CAMERA_DETECTIONS})
    stand_ins = {topics.IMAGE: topics.CAMERA_DETECTIONS}
    _features = CameraFeatures

    def __init__(self, site: Site, settings: CameraSettings) -> None:
        self._frontend, self._has_detector = (
            CameraFrontend(site.need_rsu(), settings),
            site.need_rsu().detector,
        )
        self._adopted_ns: int | None = None  # When another stack's boxes last came.

    def receive(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        if port == topics.CAMERA_DETECTIONS:
            self._adopted_ns = now_ns
        elif port == topics.IMAGE and self._adopted_ns is not None:
            takes_over = self._has_detector and now_ns - self._adopted_ns > _DETECTIONS_GONE_NS
            return super().receive(port, message, now_ns) if takes_over else []
        return super().receive(port, message, now_ns)

    def _step(self, frame: Stamped) -> Stamped:
        if isinstance(frame, Detections2D):
            return self._frontend.adopt(frame, self._info)
        assert isinstance(frame, ColourImage)
        return self._frontend.step(frame, self._info)


class DepthStage(_FrameStage):
    settings_type = DepthSettings
    inputs = {topics.DEPTH: DepthImage, topics.DEPTH_INFO: CameraInfo, topics.TF: Transforms}
    outputs = {topics.DEPTH_FEATURES: DepthFeatures}
    _features = DepthFeatures

    def __init__(self, site: Site, settings: DepthSettings) -> None:
        self._frontend = DepthFrontend(site, settings)

    def _step(self, frame: Stamped) -> Stamped:
        assert isinstance(frame, DepthImage)
        return self._frontend.step(frame, self._info)


class ScanStage(_FrameStage):
    settings_type = ScanSettings
    inputs = {topics.POINTS: Cloud, topics.TF: Transforms}
    outputs = {topics.OUTLINES: Outlines}
    _features = Outlines

    def __init__(self, site: Site, settings: ScanSettings) -> None:
        if (lidar := site.need_rsu().lidar) is None:
            raise SomError("the site file's rsu has no lidar")
        compile_kernels()
        self._frontend, self._mount = ScanFrontend(site.frame, settings), lidar.pose

    def _step(self, frame: Stamped) -> Stamped:
        assert isinstance(frame, Cloud)
        return self._frontend.step(frame, self._mount)


class CsiStage(Stage):
    settings_type = CsiSettings
    inputs = {topics.CSI: Csi}
    outputs = {topics.CSI_FEATURES: CsiFeatures}

    def __init__(self, site: Site, settings: CsiSettings) -> None:
        self._frontend = CsiFrontend(
            site.need_rsu().need_csi_array(), settings, accuracy=site.unstated_accuracy
        )

    def estimates(self) -> dict[str, str]:
        return self._frontend.estimates()

    def learned(self) -> dict[str, Any]:
        return self._frontend.learned()

    def resume(self, learned: Mapping[str, Any]) -> None:
        self._frontend.resume(learned)

    def receive(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        assert isinstance(message, Csi | Unreadable)
        try:
            if isinstance(message, Unreadable):
                raise SomError(message.reason)
            features = self._frontend.step(message)
            if features.status == Status.DEGRADED and has_aliases(features):
                self._alarm = features.reason
        except SomError as error:
            features = CsiFeatures(
                stamp_ns=message.stamp_ns,
                vehicle_id=message.vehicle_id,
                status=Status.INVALID,
                reason=str(error),
            )
        return [(topics.CSI_FEATURES, features)]
