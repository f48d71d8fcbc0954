"""What the standard ROS sensor messages become once they are decoded."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.core.messages import CameraFeatures, Result, Stamped, Status
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode

# Columns: an optical frame's axes (right, down, forward) in the camera's body frame.
OPTICAL_AXES = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
# OpenCV 5 has merged the two. Its default of five steps is pixels short at a wide lens's edge.
_undistort_points = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
_ITERATIONS = cv2.TERM_CRITERIA_COUNT, 30, 0.0
_WORST_INVERSE = 1.0  # pixels


@dataclass(frozen=True, kw_only=True, eq=False)
class ColourImage(Stamped):
    pixels: Array  # (height, width, 3) uint8, RGB


@dataclass(frozen=True, kw_only=True, eq=False)
class DepthImage(Stamped):
    metres: Array  # (height, width) float32 along the optical axis, NaN where unknown


@dataclass(frozen=True, kw_only=True, eq=False)
class CameraInfo(Stamped):
    """A camera's calibration. As in ROS, whole pixel coordinates are pixel centres.

    `rays` and `project` are the ideal pinhole's, to which `undistort` takes an image's pixels.
    """

    width: int
    height: int
    intrinsics: Array  # fx, fy, cx, cy
    distortion: Array = field(default_factory=lambda: np.zeros(5))
    model: str = "plumb_bob"
    projection: Array | None = None  # The intrinsics of the rectified image, if they differ.
    is_cropped: bool = False  # To a region of interest.

    @property
    def is_distorted(self) -> bool:
        return bool(self.distortion.any()) or self.model == "equidistant"

    def rectified(self) -> CameraInfo:
        intrinsics = self.intrinsics if self.projection is None else self.projection
        return replace(
            self, intrinsics=intrinsics, distortion=np.zeros(5), model="plumb_bob", projection=None
        )

    def undistort(self, pixels: Array) -> Array:
        """(..., 2) pixels of the image to those of the pinhole camera, NaN where there are none."""
        if not pixels.size or not self.is_distorted:
            return pixels
        fx, fy, cx, cy = self.intrinsics
        matrix, points = (
            np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]),
            pixels.reshape(-1, 1, 2).astype(float),
        )
        if self.model == "equidistant":
            plane = cv2.fisheye.undistortPoints(points, matrix, self.distortion[:4])
            again = cv2.fisheye.distortPoints(plane, matrix, self.distortion[:4])
        else:
            plane = _undistort_points(points, matrix, self.distortion, R=None, P=None, criteria=_ITERATIONS)
            rays = np.concatenate([plane, np.ones_like(plane[..., :1])], axis=-1)
            again, _ = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), matrix, self.distortion)
        # Beyond where the lens was calibrated, its polynomial may have no inverse.
        plane[~(np.linalg.norm(again - points, axis=-1) < _WORST_INVERSE)] = np.nan
        return np.asarray(plane * [fx, fy] + [cx, cy]).reshape(pixels.shape)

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
    times: Array | None = None  # (n,): when each point was measured, in s after the stamp; or all NaN


@dataclass(frozen=True, kw_only=True, eq=False)
class Detections2D(Stamped):
    """Another stack's boxes, as in a vision_msgs/Detection2DArray."""

    boxes: Array  # (n, 4): left, top, right and bottom, in pixels of the image that camera_info describes
    scores: Array  # (n,) of each one's likeliest class, NaN where the message states none
    classes: tuple[str, ...]  # That class's name or number, or nothing.


@dataclass(frozen=True, kw_only=True, eq=False)
class Detections3D(Stamped):
    """Another stack's objects, as in a vision_msgs/Detection3DArray."""

    cuboids: Array  # (n, 7): x, y and z of the middle, length, width, height, yaw
    deviations: Array  # (n,) m of the position, NaN where the message states none
    quaternions: Array | None = None  # (n, 4), which outrank the yaws in a frame that is not level


@dataclass(frozen=True, kw_only=True, eq=False)
class Odometry(Stamped):
    """A vehicle's pose in `frame`. Both velocities are in the vehicle's own frame."""

    pose: Pose
    child_frame: str = "base_link"
    linear: Array = field(default_factory=lambda: np.zeros(3))
    angular: Array = field(default_factory=lambda: np.zeros(3))


@dataclass(frozen=True, kw_only=True, eq=False)
class Transforms(Stamped):
    """A TF message: each link is the pose of its `child_frame` in its `frame`, with no velocity."""

    links: tuple[Odometry, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Unreadable(Stamped):
    """Stands in for a message that could not be decoded, so that it still gets an answer."""

    reason: str
    vehicle_id: str = ""
    reason_codes: ReasonCode = ReasonCode.INVALID_INPUT

    @classmethod
    def of(cls, message: Stamped, reason: Reason, stamp_ns: int | None = None) -> Unreadable:
        return cls(
            stamp_ns=message.stamp_ns if stamp_ns is None else stamp_ns,
            vehicle_id=getattr(message, "vehicle_id", ""),
            reason=reason.text,
            reason_codes=reason.codes,
        )


def fault_of(message: Stamped) -> Reason:
    """The reason of a message that could not be read, or that says that it is invalid."""
    if isinstance(message, Unreadable) or (isinstance(message, Result) and message.status == Status.INVALID):
        return Reason(message.reason_codes, message.reason or "invalid")
    return NO_REASON


FRAMES = (ColourImage, DepthImage, Cloud)  # Large, and worth nothing once a newer one is there.
