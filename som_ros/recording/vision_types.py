"""The fields of vision_msgs' detections, so that bags need no installation of that package."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rosbags.typesys import get_types_from_msg

_HEADER, _POSE = "std_msgs/Header header", "geometry_msgs/PoseWithCovariance pose"
_PLANAR_BOX = "geometry_msgs/Pose2D center; float64 size_x; float64 size_y"


def _detections(last_2d: str, last_3d: str) -> dict[str, str]:
    start = f"{_HEADER}; ObjectHypothesisWithPose[] results"
    return {
        "Detection2D": f"{start}; BoundingBox2D bbox; {last_2d}",
        "Detection3D": f"{start}; BoundingBox3D bbox; {last_3d}",
    }


def _with_sources(id_type: str, tracking: str) -> dict[str, str]:
    return {
        "BoundingBox2D": _PLANAR_BOX,
        "ObjectHypothesisWithPose": f"{id_type} id; float64 score; {_POSE}",
        **_detections(
            f"sensor_msgs/Image source_img; {tracking}", f"sensor_msgs/PointCloud2 source_cloud; {tracking}"
        ),
    }


# Version 4, which Humble and all later distributions have.
PRESENT = {
    "Point2D": "float64 x; float64 y",
    "Pose2D": "Point2D position; float64 theta",
    "BoundingBox2D": "Pose2D center; float64 size_x; float64 size_y",
    "BoundingBox3D": "geometry_msgs/Pose center; geometry_msgs/Vector3 size",
    "ObjectHypothesis": "string class_id; float64 score",
    "ObjectHypothesisWithPose": f"ObjectHypothesis hypothesis; {_POSE}",
    **_detections("string id", "string id"),
    "Detection2DArray": f"{_HEADER}; Detection2D[] detections",
    "Detection3DArray": f"{_HEADER}; Detection3D[] detections",
}
EARLIER = (
    PRESENT | {"BoundingBox2D": _PLANAR_BOX},  # Version 3, of Galactic
    PRESENT | _with_sources("string", "bool is_tracking; string tracking_id"),  # Version 2, of Foxy
    PRESENT | _with_sources("int64", ""),  # ROS 1
)


def vision_types(layout: Mapping[str, str]) -> dict[str, Any]:
    """A layout as a typestore registers it."""
    types: dict[str, Any] = {}
    for name, fields in layout.items():
        types |= get_types_from_msg(fields.replace("; ", "\n"), f"vision_msgs/msg/{name}")
    return types
