"""What the standard ROS sensor messages become once they are decoded."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.core.messages import CameraFeatures, Stamped

# Columns: an optical frame's axes (right, down, forward) in the camera's body frame.
OPTICAL_AXES = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])


@dataclass(frozen=True, kw_only=True, eq=False)
class ColourImage(Stamped):
    pixels: Array  # (height, width, 3) uint8, RGB


@dataclass(frozen=True, kw_only=True, eq=False)
class DepthImage(Stamped):
    metres: Array  # (height, width) float32 along the optical axis, NaN where unknown


@dataclass(frozen=True, kw_only=True, eq=False)
class CameraInfo(Stamped):
    """A pinhole camera. As in ROS, whole pixel coordinates are pixel centres."""

    width: int
    height: int
    intrinsics: Array  # fx, fy, cx, cy

    @classmethod
    def of(cls, seen: CameraFeatures) -> CameraInfo:
        return cls(stamp_ns=seen.stamp_ns, width=seen.width, height=seen.height, intrinsics=seen.intrinsics)

    def rays(self, pixels: Array) -> Array:
        """(..., 2) pixels to (..., 3) rays in the camera's body frame, of depth 1."""
        plane = (pixels - self.intrinsics[2:]) / self.intrinsics[:2]
        return np.asarray(np.concatenate([plane, np.ones_like(plane[..., :1])], -1) @ OPTICAL_AXES.T)

    def project(self, points: Array) -> Array:
        """(..., 3) points in the camera's body frame to (..., 2) pixels, NaN behind it."""
        optical = points @ OPTICAL_AXES
        depth = np.where(optical[..., 2:] > 0, optical[..., 2:], np.nan)
        return np.asarray(optical[..., :2] / depth * self.intrinsics[:2] + self.intrinsics[2:])


@dataclass(frozen=True, kw_only=True, eq=False)
class Cloud(Stamped):
    points: Array  # (n, 3), all finite


@dataclass(frozen=True, kw_only=True, eq=False)
class Odometry(Stamped):
    """A vehicle's pose in `frame`. Both velocities are in the vehicle's own frame."""

    pose: Pose
    child_frame: str = "base_link"
    linear: Array = field(default_factory=lambda: np.zeros(3))
    angular: Array = field(default_factory=lambda: np.zeros(3))


@dataclass(frozen=True, kw_only=True, eq=False)
class Unreadable(Stamped):
    """Stands in for a message that could not be decoded, so that it still gets an answer."""

    reason: str
    vehicle_id: str = ""


FRAMES = (ColourImage, DepthImage, Cloud)  # Large, and worth nothing once a newer one is there.
