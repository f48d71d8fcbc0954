"""Vehicles' boxes and their angles in a colour image (MMFF-Net III-B1)."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from pydantic import Field

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.files import MODELS
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.limits import MAX_OBJECTS
from som_ros.core.messages import THUMBNAIL, CameraFeatures, Stamped, degraded_by
from som_ros.core.models import NetworkSettings
from som_ros.core.sensors import CameraInfo, ColourImage, Detections2D
from som_ros.core.site import BUNDLED, Rsu
from som_ros.frontends.box_flow import BoxFlow
from som_ros.frontends.detector import USUAL_CONFIDENCE, VEHICLES, Detector
from som_ros.frontends.lens import (
    LensSettings,
    calibration_at,
    calibration_for,
    calibration_warning,
    pinhole_boxes,
)

# COCO's car, motorcycle, bus and truck, counted from 0 as YOLO does.
_COCO_VEHICLES = "2, 3, 5, 7"
_OTHER_NAMES = {
    "motorbike",
    "lorry",
    "trailer",
    "minibus",
    "pickup",
    "suv",
    "taxi",
}  # As in VOC and nuScenes.
_LONGEST_FLOW_NS = 125_000_000  # between two images: 10 Hz, with jitter
_FIRST_DETECTIONS = 3  # images at the start of a run, as so many confirm the first tracks
_OVERHANG = 0.5  # Of the image's size. A box that reaches further outside is another image's.


class CameraSettings(LensSettings, NetworkSettings):
    confidence: float = Field(
        default=0.0, ge=0, lt=1, description="the least score of a detection; 0 is the detector's own, or 0.3"
    )
    send_image: bool = Field(default=False, description="add the 224 x 224 image that ResNet schemes take")
    detection_period: float = Field(
        default=0.35,
        ge=0,
        le=1,
        description="beside depth or LiDAR, the least time between detections, in s; optical flow fills in",
    )
    detector_time: float = Field(
        default=0.0, ge=0, le=5, description="for a replay: how long the detector takes on the pole, in s"
    )
    vehicle_classes: str = Field(
        default=_COCO_VEHICLES,
        pattern=r"^\d+([, ]+\d+)*$",
        description="the numbers of road vehicles' classes in another stack's detections",
    )


def detector_file(rsu: Rsu) -> Path | None:
    if rsu.detector is None:
        return None
    return MODELS / "detector.onnx" if rsu.detector == BUNDLED else Path(rsu.detector)


def field_of_view(info: CameraInfo) -> float:
    fx, _, cx, _ = info.intrinsics
    return float(np.arctan((cx + 0.5) / fx) + np.arctan((info.width - 0.5 - cx) / fx))


def box_angles(boxes: Array, info: CameraInfo) -> Array:
    """Eq. 7: (n, 3) front, middle and rear angles, which are linear in the pixel column."""
    front, rear = (field_of_view(info) * np.round(boxes[:, [0, 2]]) / info.width).T
    return np.column_stack([front, (front + rear) / 2, rear])


class CameraFrontend:
    def __init__(self, rsu: Rsu, settings: CameraSettings) -> None:
        path = detector_file(rsu)
        self._detector = Detector(path, device=settings.device) if path else None
        self._settings, self._flow = settings, None
        # Optical flow's boxes drift, so they need a range sensor. The paper detects in every image.
        has_range = any(sensor.kind in topics.SURVEYED for sensor in rsu.all_sensors.values())
        if path and has_range and settings.detection_period and not settings.send_image:
            self._flow = BoxFlow()
        self._last_ns = self._detected_ns = self._run_length = 0

    def step(self, image: ColourImage, info: CameraInfo | None) -> CameraFeatures:
        if self._detector is None:
            raise SomError("the site file names no detector; make one with `som export`")
        info = calibration_for(image.pixels, info, self._settings)
        boxes, scores = self._boxes(self._detector, image)
        small: Array = np.zeros(0, np.uint8)
        if self._settings.send_image:
            small = cv2.resize(image.pixels, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
        return replace(_features(image, boxes, scores, info), image=small.ravel())

    def _boxes(self, detector: Detector, image: ColourImage) -> tuple[Array, Array]:
        """The detector's or, between its turns, the last image's as optical flow has moved them."""
        flow, pixels, gap_ns, self._last_ns = (
            self._flow,
            image.pixels,
            image.stamp_ns - self._last_ns,
            image.stamp_ns,
        )
        follows_last = flow is not None and flow.take(pixels) and 0 < gap_ns <= _LONGEST_FLOW_NS
        size = pixels.shape[1], pixels.shape[0]
        is_due = image.stamp_ns - self._detected_ns >= self._settings.detection_period * NANOSECONDS
        self._run_length = self._run_length + 1 if follows_last else 1
        if flow and self._run_length > _FIRST_DETECTIONS and not is_due:
            return flow.follow(size)
        boxes, scores = detector.detect(pixels, self._settings.confidence or detector.confidence)
        self._detected_ns = image.stamp_ns
        if flow:
            flow.start(size, boxes[:MAX_OBJECTS], scores[:MAX_OBJECTS], follows_last=follows_last)
        return boxes, scores

    def adopt(self, found: Detections2D, info: CameraInfo | None) -> CameraFeatures:
        """Another stack's boxes, in place of our detector's."""
        info = calibration_at(None, info, self._settings)
        size, numbers = (
            np.tile([info.width, info.height], 2),
            re.findall(r"\d+", self._settings.vehicle_classes),
        )
        if not (np.abs(found.boxes / size - 0.5) < 0.5 + _OVERHANG).all():
            raise SomError(f"a box is not finite, or far outside camera_info's {info.width} x {info.height}")
        if len(found.boxes) and 0 < found.boxes.max() <= 1:
            raise SomError("the boxes are shares of the image, but must be in pixels")
        scores = np.where(found.scores > 0, np.minimum(found.scores, 1), 1.0)  # Zero is a score left unset.
        is_vehicle = np.array([_is_vehicle(name, numbers) for name in found.classes], bool)
        kept = np.flatnonzero(is_vehicle & (scores >= (self._settings.confidence or USUAL_CONFIDENCE)))
        kept = kept[np.argsort(-scores[kept], kind="stable")]
        return _features(found, found.boxes[kept].clip(0, size), scores[kept], info)


def _is_vehicle(name: str, numbers: list[str]) -> bool:
    words = set(re.findall(r"[a-z]+", name.lower()))
    return not name or name in numbers or (bool(words & (VEHICLES | _OTHER_NAMES)) and "bicycle" not in words)


def _features(source: Stamped, boxes: Array, scores: Array, info: CameraInfo) -> CameraFeatures:
    """Of boxes in the image as it is sent, the best first."""
    boxes, info = pinhole_boxes(boxes[:MAX_OBJECTS], info)
    whole = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1))
    return CameraFeatures(
        stamp_ns=source.stamp_ns,
        frame=source.frame,
        **degraded_by(calibration_warning(info)),
        width=info.width,
        height=info.height,
        intrinsics=info.intrinsics,
        boxes=boxes[whole],
        scores=scores[whole],
        angles=box_angles(boxes[whole], info),
    )
