"""An Ultralytics checkpoint. It is a pickle, which can run any code when it is opened."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

import numpy as np
import ultralytics

from som_ros.core.geometry import Array
from som_ros.frontends.detector import Candidates, vehicle_classes
from som_ros.learn.tables import OPSET


class UltralyticsModel:
    def __init__(self, weights: Path) -> None:
        self._weights, self._model = weights, ultralytics.YOLO(weights.absolute())

    def write(self, path: Path, width: int, height: int) -> None:
        # Ultralytics writes beside its input, and would overwrite a file there.
        with tempfile.TemporaryDirectory() as folder:
            copy = ultralytics.YOLO(shutil.copy(self._weights, Path(folder, "weights.pt")))
            shutil.move(copy.export(format="onnx", imgsz=[height, width], opset=OPSET, simplify=False), path)

    def candidates(self, image: Array) -> Candidates:
        bgr = np.ascontiguousarray(image[..., ::-1])
        # No overlap is over 1, so nothing is suppressed.
        (found,) = self._model.predict(
            bgr, imgsz=list(image.shape[:2]), conf=1e-9, iou=1.0, device="cpu", save=False, verbose=False
        )
        boxes, vehicles = found.boxes.numpy(), vehicle_classes(found.names, self._weights)
        return Candidates(boxes.xyxy, boxes.conf, boxes.conf * np.isin(boxes.cls, vehicles))
