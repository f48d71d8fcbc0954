"""The roadside unit's front-ends as stages. Each answers every frame, if only with a reason."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import (
    CameraFeatures,
    Csi,
    CsiFeatures,
    DepthFeatures,
    LidarFeatures,
    Outlines,
    Result,
    Stamped,
    invalid_for,
)
from som_ros.core.models import check_device
from som_ros.core.reasons import ReasonCode
from som_ros.core.sensors import (
    CameraInfo,
    Cloud,
    ColourImage,
    DepthImage,
    Detections2D,
    Transforms,
    Unreadable,
    fault_of,
)
from som_ros.core.site import Site
from som_ros.frontends.camera import CameraFrontend, CameraSettings
from som_ros.frontends.csi import CsiFrontend, CsiSettings
from som_ros.frontends.depth import DepthFrontend, DepthSettings
from som_ros.frontends.scan import ScanFrontend, ScanSettings, compile_kernels
from som_ros.frontends.survey import SurveyFrontend
from som_ros.graph.stage import Outputs, Stage
from som_ros.graph.surveys import SURVEY_PERIOD_NS, surveyors

_DETECTIONS_GONE_NS = 3 * NANOSECONDS  # Three periods of a slow detector.
_FIRST_SURVEYS = 3  # A scene registers a new sensor by this many scans in a row.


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
        output = next(iter(self.outputs))
        try:
            if isinstance(message, Unreadable):
                raise SomError.of(fault_of(message))
            return [(output, self._step(message))]
        except SomError as error:
            fault = self._features(stamp_ns=message.stamp_ns, **invalid_for(error.reason()))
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
    drawn = (topics.BEAM,)
    _features = CameraFeatures

    def __init__(self, site: Site, settings: CameraSettings) -> None:
        check_device(settings.device)
        self._frontend, self._has_detector = (
            CameraFrontend(site.need_rsu(), settings),
            site.need_rsu().detector,
        )
        self._adopted_ns: int | None = None  # When another stack's boxes last came.
        self._detector_ns = round(settings.detector_time * NANOSECONDS)
        self._held: Outputs = []
        self._due_ns = 0

    def receive(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        if port == topics.CAMERA_DETECTIONS:
            self._adopted_ns, self._held = now_ns, []
        elif port == topics.IMAGE:
            if self._adopted_ns is not None and (
                not self._has_detector or now_ns - self._adopted_ns <= _DETECTIONS_GONE_NS
            ):
                return []
            if self._detector_ns:
                return self._slowly(message, now_ns)
        return super().receive(port, message, now_ns)

    def _slowly(self, image: Stamped, now_ns: int) -> Outputs:
        """Miss frames and answer late, as it would live. A replay's clock stands while a detector runs."""
        if now_ns < self._due_ns:
            return []
        ready, self._held = self._held, super().receive(topics.IMAGE, image, now_ns)
        self._due_ns = now_ns + self._detector_ns
        return ready

    def _step(self, frame: Stamped) -> Stamped:
        if isinstance(frame, Detections2D):
            return self._frontend.adopt(frame, self._info)
        assert isinstance(frame, ColourImage)
        return self._frontend.step(frame, self._info)


class _RangeStage(_FrameStage):
    """Some frames are also surveyed. That is left for the next tick, so that their outlines go out first."""

    waits = True
    _surveys, _surveyed_ns = 0, 0
    _pending: Callable[[], LidarFeatures] | None = None

    def tick(self, now_ns: int) -> Outputs:
        survey, self._pending = self._pending, None
        return [(list(self.outputs)[-1], survey())] if survey else []

    def _is_due(self, stamp_ns: int) -> bool:
        if self._surveys >= _FIRST_SURVEYS and abs(stamp_ns - self._surveyed_ns) < SURVEY_PERIOD_NS:
            return False
        self._surveys, self._surveyed_ns = self._surveys + 1, stamp_ns
        return True


class DepthStage(_RangeStage):
    settings_type = DepthSettings
    inputs = {topics.DEPTH: DepthImage, topics.DEPTH_INFO: CameraInfo, topics.TF: Transforms}
    outputs = {topics.DEPTH_FEATURES: DepthFeatures, topics.DEPTH_SURVEY: LidarFeatures}
    _features = DepthFeatures

    def __init__(self, site: Site, settings: DepthSettings) -> None:
        self._frontend = DepthFrontend(site, settings)
        self._mount = mount = site.need_rsu().depth
        is_surveyor = topics.DEPTH_SURVEY in surveyors(site.need_rsu())
        self._surveyor = SurveyFrontend(site, mount, settings.max_range) if mount and is_surveyor else None

    def _step(self, frame: Stamped) -> Stamped:
        assert isinstance(frame, DepthImage)
        features = self._frontend.step(frame, self._info)
        if self._surveyor and self._mount and self._is_due(frame.stamp_ns):
            self._pending = partial(self._surveyor.of_depth, self._frontend.cloud(self._mount.pose))
        return features


class ScanStage(_RangeStage):
    settings_type = ScanSettings
    inputs = {topics.POINTS: Cloud, topics.TF: Transforms}
    outputs = {topics.OUTLINES: Outlines, topics.LIDAR_SURVEY: LidarFeatures}
    _features = Outlines

    def __init__(self, site: Site, settings: ScanSettings) -> None:
        if (lidar := site.need_rsu().lidar) is None:
            raise SomError("the site file's rsu has no lidar")
        compile_kernels()
        self._frontend, self._mount = ScanFrontend(site.frame, settings), lidar.pose
        self._surveyor = SurveyFrontend(site, lidar, settings.max_range)

    def _step(self, frame: Stamped) -> Stamped:
        assert isinstance(frame, Cloud)
        outlines = self._frontend.step(frame, self._mount)
        if self._is_due(frame.stamp_ns):
            self._pending = partial(self._surveyor.of_scan, frame)
        return outlines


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
                raise SomError.of(fault_of(message))
            features = self._frontend.step(message)
            if ReasonCode.AMBIGUOUS in features.reason_codes:
                self._alarm = features.reason
        except SomError as error:
            features = CsiFeatures(
                stamp_ns=message.stamp_ns, vehicle_id=message.vehicle_id, **invalid_for(error.reason())
            )
        return [(topics.CSI_FEATURES, features)]
