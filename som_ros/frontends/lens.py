"""A camera's lens: what both image front-ends make of their CameraInfo.

A `camera_info` is refused, by name, if its distortion cannot be undone, or if its K is scaled for another
size than its width, height and binning give. Without a region of interest, a principal point that is off the
middle by over 5% of the width or 10% of the height degrades the frame. A wrong focal length alone is not
noticed.
"""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np
from pydantic import Field

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode
from som_ros.core.sensors import CameraInfo
from som_ros.core.settings import Settings

_WIDEST, _NARROWEST = 0.05, 50  # focal lengths over the image's size: views of 169 and 1.1 degrees
_LARGEST_COEFFICIENT = 1e4  # of distortion; a rational model's reach some hundreds
_MODELS = {"": 5, "plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}  # and their coefficients
_CENTRED = 0.1  # A lens's axis is within this share of half the image from its middle.
_MOST_STRETCH = 2.0  # Halfway to the edge; a fisheye of 220 degrees has 1.5.


class _LensError(SomError):
    codes = ReasonCode.CALIBRATION


class LensSettings(Settings):
    rectified: bool = Field(
        default=False, description="the images are undistorted already; set for a topic named ..._rect"
    )


def calibration_for(pixels: Array, info: CameraInfo | None, settings: LensSettings) -> CameraInfo:
    """The calibration at the image's size, if that is the same view at another scale."""
    return calibration_at((pixels.shape[1], pixels.shape[0]), info, settings)


def calibration_at(
    image_size: tuple[int, int] | None, info: CameraInfo | None, settings: LensSettings
) -> CameraInfo:
    """The same for a width and a height, or else for those that the calibration states."""
    if info is None:
        raise _LensError("no calibration: camera_info has not arrived")
    info = info.rectified() if settings.rectified else info
    size = max(info.width, info.height)
    focal, centre = info.intrinsics[:2], info.intrinsics[2:]
    if not (
        (focal > _WIDEST * size) & (focal < _NARROWEST * size) & (np.abs(centre - size / 2) < size)
    ).all():
        raise _LensError("no calibration: camera_info has no focal length, or an absurd one or centre")
    count = _MODELS.get(info.model, 0)
    if info.distortion[count:].any() or not (np.abs(info.distortion) < _LARGEST_COEFFICIENT).all():
        raise _LensError(f"camera_info's distortion is not that of {', '.join(filter(None, _MODELS))}")
    _check_scale(info)
    width, height = image_size or (info.width, info.height)
    scale = np.array([width, height]) / np.maximum([info.width, info.height], 1)
    if abs(scale[0] - scale[1]) * info.height > 1:
        raise _LensError(
            f"the image is {width} x {height} but its calibration is for {info.width} x {info.height}"
        )
    info = replace(
        info,
        width=width,
        height=height,
        intrinsics=np.concatenate([focal * scale, centre * scale + (scale - 1) / 2]),
        distortion=np.append(info.distortion, np.zeros(8))[: max(count, 4)],
    )
    _check_distortion(info)
    return info


def _check_scale(info: CameraInfo) -> None:
    """A K for another size has its principal point off the middle by one factor along both axes."""
    across, down = _centre_shares(info)
    is_scaled = abs(across - down) < _CENTRED * across and abs(across - 1) > 1.5 * _CENTRED
    if is_scaled and not info.is_cropped:
        raise _LensError(
            f"camera_info's K is for an image {across:.2g} times the size that its width, height and "
            "binning give; with binning, K must be that of the full sensor"
        )


def calibration_warning(info: CameraInfo) -> Reason:
    """Why a calibration that may be right, for an image that was cropped, is more likely another size's."""
    across, down = np.abs(_centre_shares(info) - 1)
    if info.is_cropped or (across < _CENTRED and down < 2 * _CENTRED):
        return NO_REASON
    text = "camera_info's principal point is far from the middle: is its K for this size of image?"
    return Reason(ReasonCode.CALIBRATION, text)


def _centre_shares(info: CameraInfo) -> Array:
    """The principal point's (2,) coordinates over those of the image's middle."""
    return np.asarray((2 * info.intrinsics[2:] + 1) / np.maximum([info.width, info.height], 1))


def _check_distortion(info: CameraInfo) -> None:
    if info.is_distorted:
        centre, steps = info.intrinsics[2:], np.diag([info.width, info.height]) / 4
        stretch = np.linalg.norm(info.undistort(centre + steps) - centre, axis=1) / steps.diagonal()
        if not ((stretch > 1 / _MOST_STRETCH) & (stretch < _MOST_STRETCH)).all():
            raise _LensError("camera_info's distortion is no lens's: it cannot be undone halfway to the edge")


def pinhole_boxes(boxes: Array, info: CameraInfo) -> tuple[Array, CameraInfo]:
    """(n, 4) boxes as a pinhole camera with the same size and fields of view sees them, and that camera."""
    if not info.is_distorted:
        return boxes, info
    (cx, cy), size = info.intrinsics[2:], np.array([info.width, info.height])
    left, top, right, bottom = np.vstack([[0, 0, *size], boxes]).T - 0.5
    across, down = np.append(cx, (left + right)[1:] / 2), np.append(cy, (top + bottom)[1:] / 2)
    # Each edge touches the vehicle near its middle, and not at its ends.
    middles = np.transpose([[left, down], [across, top], [right, down], [across, bottom]], (2, 0, 1))
    edges = info.undistort(middles)[:, range(4), [0, 1, 0, 1]]
    if not (edges[0, 2:] > edges[0, :2]).all():
        raise _LensError("camera_info's distortion cannot be undone at the image's edge")
    origin, scale = edges[0, :2], size / (edges[0, 2:] - edges[0, :2])
    ideal = np.clip((edges[1:] - np.tile(origin, 2)) * np.tile(scale, 2), 0, np.tile(size, 2))
    intrinsics = np.concatenate([info.intrinsics[:2] * scale, ([cx, cy] - origin) * scale - 0.5])
    return ideal, CameraInfo(
        stamp_ns=info.stamp_ns, width=info.width, height=info.height, intrinsics=intrinsics
    )


def pinhole_image(pixels: Array, info: CameraInfo) -> tuple[Array, CameraInfo]:
    """An image as the camera of `pinhole_boxes` sees it, and that camera."""
    lens = calibration_for(pixels, info, LensSettings())
    if not lens.is_distorted:
        return pixels, lens
    _, ideal = pinhole_boxes(np.zeros((0, 4)), lens)
    old, new = (
        np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        for fx, fy, cx, cy in (lens.intrinsics, ideal.intrinsics)
    )
    model = cv2.fisheye if lens.model == "equidistant" else cv2
    size = lens.width, lens.height
    across, down = model.initUndistortRectifyMap(old, lens.distortion, np.eye(3), new, size, cv2.CV_32FC1)
    return cv2.remap(pixels, across, down, cv2.INTER_LINEAR), ideal
