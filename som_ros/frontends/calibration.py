"""The check that both image front-ends make of their CameraInfo."""

from __future__ import annotations

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.sensors import CameraInfo


def calibration_for(pixels: Array, info: CameraInfo | None) -> CameraInfo:
    if info is None:
        raise SomError("no calibration: camera_info has not arrived")
    if not np.isfinite(info.intrinsics).all() or (info.intrinsics[:2] <= 0).any():
        raise SomError("no calibration: camera_info has no focal length")
    height, width = pixels.shape[:2]
    if (width, height) != (info.width, info.height):
        raise SomError(
            f"the image is {width} x {height} but its calibration is for {info.width} x {info.height}"
        )
    return info
