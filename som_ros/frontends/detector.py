"""Vehicle detection with an exported Ultralytics model (MMFF-Net eq. 6)."""

from __future__ import annotations

import ast
from pathlib import Path

import cv2
import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.models import Model

_VEHICLES = {"vehicle", "car", "van", "bus", "truck", "motorcycle"}
_OVERLAP = 0.5
PADDING = 114  # The grey that Ultralytics trains with.


def letterbox(pixels: Array, width: int, height: int) -> tuple[Array, Array, Array]:
    """Fit an image into a frame without distortion. Also gives the (x, y) scale and offset."""
    source = np.array(pixels.shape[1::-1])
    size = np.maximum(np.round(source * min(width / source[0], height / source[1])), 1).astype(int)
    left, top = offset = (np.array([width, height]) - size) // 2
    frame = np.full((height, width, 3), PADDING, np.uint8)
    # OpenCV halves an image several times faster than it shrinks one by any other factor.
    while not (np.array(pixels.shape[1::-1]) % (2 * size)).any():
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    resized = cv2.resize(pixels, tuple(size.tolist()), interpolation=cv2.INTER_AREA)
    frame[top : top + size[1], left : left + size[0]] = resized
    return frame, size / source, offset


class Detector:
    def __init__(self, path: Path) -> None:
        self._model = Model(path)
        metadata = self._model.metadata
        if metadata.get("task") not in ("detect", "segment") or "names" not in metadata:
            raise SomError(f"{path} is not an Ultralytics detector; make one with `som export`")
        names: dict[int, str] = ast.literal_eval(metadata["names"])
        self._class_count = len(names)
        self._classes = [index for index, name in names.items() if name.lower() in _VEHICLES]
        if not self._classes:
            raise SomError(f"{path} has none of the classes {', '.join(sorted(_VEHICLES))}")
        self._height, self._width = ast.literal_eval(metadata["imgsz"])
        self._suppresses = metadata.get("end2end") == "True" or "'nms': True" in metadata.get("args", "")

    def detect(self, pixels: Array, confidence: float) -> tuple[Array, Array]:
        """(n, 4) boxes as left, top, right, bottom in an RGB image, and their scores."""
        frame, scale, offset = letterbox(pixels, self._width, self._height)
        batch = np.ascontiguousarray(frame.transpose(2, 0, 1)[None], np.float32) / np.float32(255)
        output = self._model.run(**dict.fromkeys(self._model.inputs, batch))[0][0].astype(float)
        if self._suppresses:  # Rows of corners, score and class.
            boxes, scores = output[:, :4], output[:, 4] * np.isin(output[:, 5], self._classes)
        else:  # Columns of centre, size and a score for each class.
            centres, sizes = output[:2].T, output[2:4].T
            boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
            scores = output[4 : 4 + self._class_count][self._classes].max(axis=0)
        boxes, scores = boxes[scores > confidence], scores[scores > confidence]
        rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
        kept = np.ravel(cv2.dnn.NMSBoxes(rectangles.tolist(), scores.tolist(), 0.0, _OVERLAP)).astype(int)
        boxes = np.clip((boxes[kept] - np.tile(offset, 2)) / np.tile(scale, 2), 0, pixels.shape[1::-1] * 2)
        inside = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        return boxes[inside], scores[kept][inside]
