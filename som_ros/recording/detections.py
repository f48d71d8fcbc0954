"""vision_msgs' detections to arrays and back. Reading takes the layout of any version."""

from __future__ import annotations

from typing import Any

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_DETECTIONS, check_count
from som_ros.core.sensors import Detections2D, Detections3D

_Fields = dict[str, Any]
_XX, _YY = 0, 7  # in a pose's covariance


def decode_boxes(message: Any) -> _Fields:
    """The fields of Detections2D."""
    rows, classes = [], []
    for detection in _detections(message):
        box, (name, score, _) = detection.bbox, _likeliest(detection)
        centre = getattr(box.center, "position", box.center)
        rows.append([centre.x, centre.y, box.center.theta, box.size_x, box.size_y, score])
        classes.append(name)
    table = np.reshape(rows, (-1, 6))
    with np.errstate(all="ignore"):  # What is not finite is refused later, by name.
        cos, sin = np.abs([np.cos(table[:, 2:3]), np.sin(table[:, 2:3])])
        half = (cos * table[:, 3:5] + sin * table[:, 4:2:-1]) / 2  # The upright box round a turned one.
        boxes = np.hstack([table[:, :2] - half, table[:, :2] + half])
    return {"boxes": boxes, "scores": table[:, 5], "classes": tuple(classes)}


def decode_cuboids(message: Any) -> _Fields:
    """The fields of Detections3D."""
    rows = []
    for detection in _detections(message):
        pose, stated, variance = detection.bbox.center, _likeliest(detection)[2], 0.0
        if stated is not None:
            variance = (float(stated.covariance[_XX]) + float(stated.covariance[_YY])) / 2
            pose = pose if any(_read(pose.position, "xyz")) else stated.pose  # Some fill only the class's.
        size = _read(detection.bbox.size, "xyz")
        rows.append([*_read(pose.position, "xyz"), *size, *_read(pose.orientation, "xyzw"), variance])
    table = np.reshape(rows, (-1, 11))
    quaternions = np.where(table[:, 6:10].any(axis=1, keepdims=True), table[:, 6:10], [0.0, 0, 0, 1])
    x, y, z, w = quaternions.T
    with np.errstate(all="ignore"):
        yaws = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    return {
        "cuboids": np.column_stack([table[:, :6], yaws]),
        "deviations": np.sqrt(np.where(table[:, 10] > 0, table[:, 10], np.nan)),
        "quaternions": quaternions,
    }


def encode_boxes(found: Detections2D, header: _Fields) -> _Fields:
    detections = []
    for (left, top, right, bottom), score, name in zip(
        found.boxes.astype(float).tolist(), found.scores.astype(float).tolist(), found.classes, strict=True
    ):
        centre = {"position": {"x": (left + right) / 2, "y": (top + bottom) / 2}}
        box = {"center": centre, "size_x": right - left, "size_y": bottom - top}
        results = [] if np.isnan(score) else [_result(name, score, {}, np.zeros(36))]
        detections.append(header | {"bbox": box, "results": results})
    return header | {"detections": detections}


def encode_cuboids(found: Detections3D, header: _Fields) -> _Fields:
    halves, variances = found.cuboids[:, 6] / 2, np.nan_to_num(found.deviations) ** 2
    level = np.column_stack([np.zeros((len(halves), 2)), np.sin(halves), np.cos(halves)])
    quaternions = level if found.quaternions is None else found.quaternions
    detections = [
        header | cuboid_fields(cuboid, quaternion, np.diag([variance, variance]))
        for cuboid, quaternion, variance in zip(found.cuboids, quaternions, variances, strict=True)
    ]
    return header | {"detections": detections}


def cuboid_fields(cuboid: Array, quaternion: Array, covariance: Array, name: str = "") -> _Fields:
    """A Detection3D of a class, less its header and id. `covariance` is the (2, 2) one of x and y."""
    pose = {"position": _written(cuboid[:3], "xyz"), "orientation": _written(quaternion, "xyzw")}
    return {
        "bbox": {"center": pose, "size": _written(cuboid[3:6], "xyz")},
        "results": [_result(name, 1.0, pose, np.pad(covariance, (0, 4)).ravel())],
    }


def _result(name: str, score: float, pose: _Fields, covariance: Array) -> _Fields:
    return {
        "hypothesis": {"class_id": name, "score": score},
        "pose": {"pose": pose, "covariance": covariance},
    }


def _detections(message: Any) -> Any:
    check_count(len(message.detections), MAX_DETECTIONS, "detections")
    return message.detections


def _likeliest(detection: Any) -> tuple[str, float, Any]:
    """Its class, that one's score, and the pose with a covariance that goes with it."""
    hypotheses = [(getattr(result, "hypothesis", result), result.pose) for result in detection.results]
    if not hypotheses:
        return "", np.nan, None
    best, pose = max(hypotheses, key=lambda pair: pair[0].score)
    return str(best.class_id if hasattr(best, "class_id") else best.id), best.score, pose


def _read(vector: Any, axes: str) -> list[float]:
    return [float(getattr(vector, axis)) for axis in axes]


def _written(values: Array, axes: str) -> _Fields:
    return dict(zip(axes, map(float, values), strict=True))
