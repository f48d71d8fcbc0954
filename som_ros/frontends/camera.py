"""Vehicles' boxes and their angles in a colour image (MMFF-Net III-B1)."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
from pydantic import Field

from som_ros.core.errors import SomError
from som_ros.core.files import MODELS
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_OBJECTS
from som_ros.core.messages import THUMBNAIL, CameraFeatures, Status
from som_ros.core.models import NetworkSettings
from som_ros.core.sensors import CameraInfo, ColourImage
from som_ros.core.site import BUNDLED, Rsu
from som_ros.frontends.calibration import LensSettings, calibration_doubt, calibration_for, pinhole_boxes
from som_ros.frontends.detector import Detector


class CameraSettings(LensSettings, NetworkSettings):
    confidence: float = Field(default=0.3, gt=0, lt=1, description="the least score of a detection")
    send_image: bool = Field(default=False, description="add the 224 x 224 image that ResNet schemes take")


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
        self._detector = Detector(path) if path else None
        self._settings = settings

    def step(self, image: ColourImage, info: CameraInfo | None) -> CameraFeatures:
        if self._detector is None:
            raise SomError("the site file names no detector; make one with `som export`")
        info = calibration_for(image.pixels, info, self._settings)
        doubt = calibration_doubt(info)
        boxes, scores = self._detector.detect(image.pixels, self._settings.confidence)
        boxes, info = pinhole_boxes(boxes[:MAX_OBJECTS], info)
        whole = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1))
        boxes, scores = boxes[whole], scores[whole]
        small: Array = np.zeros(0, np.uint8)
        if self._settings.send_image:
            small = cv2.resize(image.pixels, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
        return CameraFeatures(
            stamp_ns=image.stamp_ns,
            frame=image.frame,
            status=Status.DEGRADED if doubt else Status.OK,
            reason=doubt,
            width=info.width,
            height=info.height,
            intrinsics=info.intrinsics,
            boxes=boxes,
            scores=scores,
            angles=box_angles(boxes, info),
            image=small.ravel(),
        )
