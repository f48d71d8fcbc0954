"""Vehicle detection with a model from `som export` or `som train` (MMFF-Net eq. 6)."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_PIXELS, check_count
from som_ros.core.models import Model

VEHICLES = {"vehicle", "car", "van", "bus", "truck", "motorcycle"}
USUAL_CONFIDENCE = 0.3  # The least score of a detection, unless a model names its own.
_OVERLAP = 0.5
_LEAST_PIXELS = 2.0  # Boxes all over a frame reach further than this, unless they are normalised.
PADDING = 114  # The grey that Ultralytics trains with.
TRANSFORMERS = "transformers"  # Under `library` in the metadata of a Hugging Face model's export.


def letterbox(pixels: Array, width: int, height: int) -> tuple[Array, Array, Array]:
    """Fit an image into a frame without distortion. Also gives the (x, y) scale and offset."""
    source = np.array(pixels.shape[1::-1])
    size = np.maximum(np.round(source * min(width / source[0], height / source[1])), 1).astype(int)
    left, top = offset = (np.array([width, height]) - size) // 2
    frame = np.full((height, width, 3), PADDING, np.uint8)
    frame[top : top + size[1], left : left + size[0]] = _resized(pixels, size)
    return frame, size / source, offset


def _stretch(pixels: Array, width: int, height: int) -> tuple[Array, Array, Array]:
    """As `letterbox`, but filling the frame, as RT-DETR is trained. No DETR has seen grey margins."""
    size = np.array([width, height])
    return _resized(pixels, size), size / pixels.shape[1::-1], np.zeros(2)


def _resized(pixels: Array, size: Array) -> Array:
    # OpenCV halves an image several times faster than it shrinks one by any other factor.
    while not (np.array(pixels.shape[1::-1]) % (2 * size)).any():
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(pixels, tuple(size.tolist()), interpolation=cv2.INTER_AREA))


class _Layout(Enum):
    """Of a model's first output. A segmenting model adds its masks' coefficients to each box."""

    COLUMNS = auto()  # YOLO: centre and size in pixels, and a score for each class.
    CORNER_ROWS = auto()  # YOLO that is end to end, or has NMS built in: corners in pixels, score, class.
    NORMALISED_ROWS = auto()  # RT-DETR and Hugging Face's: centre and size in shares, score, class.


class Candidates(NamedTuple):
    """All that a model proposes, before any threshold or suppression."""

    boxes: Array  # (n, 4) left, top, right and bottom, in the image's pixels
    scores: Array  # of each box's likeliest class
    vehicle_scores: Array  # of its likeliest class of vehicle


def vehicle_classes(names: Mapping[int, str], model: Path) -> list[int]:
    if classes := [index for index, word in names.items() if word.lower() in VEHICLES]:
        return classes
    raise SomError(f"{model} has none of the classes {', '.join(sorted(VEHICLES))}")


class Detector:
    def __init__(self, path: Path, name: Path | None = None, device: str = "cpu") -> None:
        """`name` is what errors call the file, if it is only a temporary copy."""
        self._model, name = Model(path, device), name or path
        metadata = self._model.metadata
        try:
            names = {int(k): v.strip() for k, v in ast.literal_eval(metadata["names"]).items()}
            self._height, self._width = map(int, ast.literal_eval(metadata["imgsz"]))
            task, self.confidence = metadata["task"], float(metadata.get("confidence", USUAL_CONFIDENCE))
        except (KeyError, ValueError, SyntaxError, TypeError, AttributeError):
            raise SomError(f"{name} is not a detector; make one with `som export`") from None
        if task not in ("detect", "segment"):
            raise SomError(
                f"{name} is not an Ultralytics detector: its task is {task}, not detect or segment"
            )
        self._classes, self._class_count = vehicle_classes(names, name), max(names) + 1
        check_count(self._height * self._width, MAX_PIXELS, f"pixels at the input of {name}")
        try:
            outputs = self._run(np.full((self._height, self._width, 3), PADDING, np.uint8))
        except Exception:  # ONNX Runtime's exceptions share no base class.
            raise SomError(
                f"{name} does not take one RGB image of {self._width} x {self._height} in 32-bit floats"
            ) from None
        self._layout = _layout_of(outputs, metadata, self._class_count, name)

    def _run(self, frame: Array) -> list[Array]:
        batch = np.ascontiguousarray(frame.transpose(2, 0, 1)[None], np.float32) / np.float32(255)
        return self._model.run(**dict.fromkeys(self._model.inputs, batch))

    def candidates(self, pixels: Array) -> Candidates:
        is_normalised = self._layout is _Layout.NORMALISED_ROWS
        frame, scale, offset = (_stretch if is_normalised else letterbox)(pixels, self._width, self._height)
        output = self._run(frame)[0][0].astype(float)
        if self._layout is _Layout.COLUMNS:
            boxes, by_class = output[:4].T, output[4 : 4 + self._class_count]
            scores, vehicle_scores = by_class.max(axis=0), by_class[self._classes].max(axis=0)
        else:
            boxes, scores = output[:, :4], output[:, 4]
            vehicle_scores = scores * np.isin(output[:, 5], self._classes)
        if self._layout is not _Layout.CORNER_ROWS:
            boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
        if is_normalised:
            boxes = boxes * np.tile([self._width, self._height], 2)
        return Candidates((boxes - np.tile(offset, 2)) / np.tile(scale, 2), scores, vehicle_scores)

    def detect(self, pixels: Array, confidence: float) -> tuple[Array, Array]:
        """(n, 4) boxes as left, top, right, bottom in an RGB image, and their scores."""
        boxes, _, scores = self.candidates(pixels)
        boxes, scores = boxes[scores > confidence], scores[scores > confidence]
        rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
        kept = np.ravel(cv2.dnn.NMSBoxes(rectangles.tolist(), scores.tolist(), 0.0, _OVERLAP)).astype(int)
        boxes = np.clip(boxes[kept], 0, pixels.shape[1::-1] * 2)
        inside = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        return boxes[inside], scores[kept][inside]


def _layout_of(outputs: list[Array], metadata: dict[str, str], classes: int, name: Path) -> _Layout:
    """The layout that the metadata names, if the outputs for a blank frame bear it out."""
    output = outputs[0]
    masks = outputs[1].shape[1] if len(outputs) > 1 and outputs[1].ndim == 4 else 0
    # Where the head is not named, the description has the name of the model's file.
    model = metadata.get("head") or metadata.get("description", "")
    if metadata.get("library") == TRANSFORMERS or "rtdetr" in model.lower().replace("-", ""):
        layout = _Layout.NORMALISED_ROWS
    elif metadata.get("end2end") == "True" or "'nms': True" in metadata.get("args", ""):
        layout = _Layout.CORNER_ROWS
    else:
        layout = _Layout.COLUMNS

    if output.ndim == 3 and layout is _Layout.COLUMNS:
        is_in_pixels = np.abs(output[0, :4]).max(initial=0) > _LEAST_PIXELS
        if (
            is_in_pixels
            and output.shape[1] == 4 + classes + masks
            and _are_shares(output[0, 4 : 4 + classes])
        ):
            return layout
    elif output.ndim == 3 and output.shape[2] == 6 + masks:
        rows = output[0]
        shares = rows[:, :5] if layout is _Layout.NORMALISED_ROWS else rows[:, 4]
        if _are_shares(shares) and np.isin(rows[:, 5], range(classes)).all():
            return layout
    raise SomError(
        f"{name} gives an output of shape {output.shape} that is neither YOLO's nor RT-DETR's "
        f"for {classes} classes; export it again with `som export`"
    )


def _are_shares(values: Array) -> bool:
    return bool(((values > -1e-3) & (values < 1 + 1e-3)).all())
