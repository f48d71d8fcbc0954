"""The road users in a depth image, and the depth map of MMFF-Net III-C1."""

from __future__ import annotations

import math
from functools import cache

import cv2
import numpy as np
from pydantic import Field

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.messages import THUMBNAIL, DepthFeatures, degraded_by
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode
from som_ros.core.sensors import CameraInfo, Cloud, DepthImage
from som_ros.core.site import Site
from som_ros.frontends.depth_cuboids import vehicle_fields
from som_ros.frontends.depth_noise import denoised
from som_ros.frontends.lens import LensSettings, calibration_for, calibration_warning
from som_ros.frontends.outlines import Outliner, Rays

_WORKING_WIDTH = 320
_THINNING = 2  # working pixels each way for one point of a cloud, which still fills a range image
_WIDEST = 4.0  # A ray's length at a depth of 1, which is 75 degrees off the axis.
_REACH = 1.6  # A ray's length at a depth of 1, at the edge of a lens of 100 degrees.
_HEIGHT_MISMATCH = 0.4  # Of the camera's stated height. A road that is seen further off means other units.
_SHORT = 0.7  # Of max_range. Depth that ends before this has been cut short.
_LOST_SHARE = 0.02  # Of an image's pixels; more than the holes of a stereo camera's far range.
_CUT_SHORT = (
    "the depth ends at {:.0f} m: raise its driver's limit (compressedDepth's depth_max is 10 m by default, "
    "and a ZED's max_depth 15 m), or lower max_range to match"
)


class DepthSettings(LensSettings):
    max_range: float = Field(default=50.0, gt=0, le=300, description="depths beyond this are ignored, in m")
    scale: float = Field(
        default=1.0, gt=0, le=1e4, description="corrects a camera that breaks REP 118's units"
    )
    send_image: bool = Field(default=False, description="add the 224 x 224 map that ResNet schemes take")


def normalised_map(metres: Array) -> Array:
    """Eq. 9 at 224 x 224. A pixel without a return counts as the farthest."""
    known = np.isfinite(metres)
    near, far = metres[known].min(), metres[known].max()
    scaled = (np.where(known, metres, far) - near) / max(far - near, np.float32(1e-6))
    return np.asarray(cv2.resize(scaled, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA))


class DepthFrontend:
    def __init__(self, site: Site, settings: DepthSettings) -> None:
        self._site, self._rsu, self._settings = site, site.need_rsu(), settings
        _compile_kernels()
        self._outliner = Outliner(_REACH * settings.max_range)
        self._calibration: tuple[float, ...] = ()
        self._rays, self._ray_step = np.zeros((3, 0, 0), np.float32), 0.0
        self._stamp_ns, self._points = 0, np.zeros((3, 0, 0), np.float32)

    def step(self, image: DepthImage, info: CameraInfo | None) -> DepthFeatures:
        if self._rsu.depth is None:
            raise SomError("the site file gives no mount for the depth camera", ReasonCode.CALIBRATION)
        pose, info = self._rsu.depth.pose, calibration_for(image.metres, info, self._settings)
        depth, noise = self._working_depth(image, info, pose)
        above_road = np.float32(pose.position[2] - self._rsu.road_height)
        cut = self._cut(depth, above_road)
        reason = calibration_warning(info) or (
            Reason(ReasonCode.NOT_SEEN, _CUT_SHORT.format(cut)) if cut else NO_REASON
        )

        points = (self._rays * depth).reshape(3, -1)
        rays = Rays(points, np.zeros(depth.size, np.float32), noise.ravel(), np.full(2, self._ray_step))
        found = self._outliner.outline(rays, pose.position)
        if not abs(found.sensor_height / above_road - 1) < _HEIGHT_MISMATCH:
            cause = reason.text or "check the mount, the units and camera_info"
            raise SomError(f"no road is in view where the site file puts it; {cause}", ReasonCode.CALIBRATION)

        self._stamp_ns, self._points = image.stamp_ns, points.reshape(self._rays.shape)
        return DepthFeatures(
            stamp_ns=image.stamp_ns,
            frame=self._site.frame,
            **degraded_by(reason),
            image=normalised_map(image.metres).ravel()
            if self._settings.send_image
            else np.zeros(0, np.float32),
            **vehicle_fields(found, points, depth, cut or math.inf),
            **found.fields,
        )

    def cloud(self, mount: Pose) -> Cloud:
        """The last image that was answered, thinned, in the camera's own frame with x ahead."""
        points = self._points[:, ::_THINNING, ::_THINNING].reshape(3, -1).T
        return Cloud(stamp_ns=self._stamp_ns, points=points[np.isfinite(points[:, 0])] @ mount.matrix)

    def _working_depth(self, image: DepthImage, info: CameraInfo, pose: Pose) -> tuple[Array, Array]:
        """The image at the working size, and each pixel's deviation. The rays are made to match."""
        stride = math.ceil(max(info.width, info.height) / _WORKING_WIDTH)
        # The median filter is most of the cost, and twice the working size gives it enough pixels.
        skip = max(stride // 2, 1)
        stride = skip * math.ceil(stride / skip)
        depth, noise = denoised(image.metres, skip, stride, self._settings.scale, self._settings.max_range)
        if np.isnan(depth).all():
            raise SomError(
                f"no depth lies within {self._settings.max_range:g} m; are its units right, "
                "and does its driver cut it short?"
            )
        calibration = info.width, info.height, *info.intrinsics, *info.distortion
        if calibration != self._calibration:
            pixels = np.stack(np.meshgrid(range(0, info.width, stride), range(0, info.height, stride)), -1)
            rays = info.rays(info.undistort(pixels)) @ pose.matrix.T
            rays[~(np.linalg.norm(rays, axis=2) < _WIDEST)] = np.nan
            self._rays = np.ascontiguousarray(np.moveaxis(rays, 2, 0), np.float32)
            self._ray_step = stride / float(info.intrinsics[0])
            self._calibration = calibration
        return depth, noise

    def _cut(self, depth: Array, above_road: np.float32) -> float | None:
        """The depth at which the driver ends the image, if that hides road within `max_range`."""
        farthest, wanted = float(np.fmax.reduce(depth, None)), self._settings.max_range
        if farthest > _SHORT * wanted:
            return None
        descents = -self._rays[2]  # A ray meets the road at a depth of above_road / descent.
        is_lost = np.isnan(depth) & (descents > above_road / wanted) & (descents < above_road / farthest)
        return farthest if np.count_nonzero(is_lost) > _LOST_SHARE * depth.size else None


@cache
def _compile_kernels() -> None:
    """So that no frame waits for them."""
    depth, _ = denoised(np.ones((2 * _THINNING,) * 2, np.float32), 1, 1, 1.0, 2.0)
    points = np.zeros((3, depth.size), np.float32)
    found = Outliner(1.0).outline(Rays(points, points[0], points[0], np.ones(2)), np.zeros(3))
    vehicle_fields(found, points, depth, math.inf)
