"""ViWi's depth maps, of which the unit and the kind are not documented."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.sensors import CameraInfo
from som_ros.importers.viwi.matlab import only_array
from som_ros.importers.viwi.options import ViwiOptions


def read_depth(file: Path, options: ViwiOptions) -> Array:
    """(height, width) in the file's own unit, NaN where there is no return."""
    stored = np.atleast_3d(only_array(file, "depth"))
    channels = np.moveaxis(stored, np.argmin(stored.shape), 0)
    if channels.ndim != 3 or not options.depth_channel < len(channels) <= 4 or min(channels.shape[1:]) < 8:
        raise SomError(
            f"{file} has the shape {stored.shape}, not an image's with a channel {options.depth_channel}"
        )
    depth = channels[options.depth_channel]
    known = (depth > 0) & (depth < 1e30) & (depth != (options.sky or 0))
    return np.where(known, depth, np.nan).astype(np.float32)


def resized(info: CameraInfo, shape: tuple[int, ...]) -> CameraInfo:
    """The same view at another (height, width)."""
    scale = np.array([shape[1] / info.width, shape[0] / info.height])
    intrinsics = np.append(info.intrinsics[:2] * scale, (info.intrinsics[2:] + 0.5) * scale - 0.5)
    return CameraInfo(
        stamp_ns=info.stamp_ns, frame=info.frame, width=shape[1], height=shape[0], intrinsics=intrinsics
    )


def to_planar(radial: Array, info: CameraInfo) -> Array:
    """Distances along each pixel's ray, as distances along the optical axis."""
    fx, fy, cx, cy = info.intrinsics
    squares = ((np.arange(info.width) - cx) / fx) ** 2 + ((np.arange(info.height)[:, None] - cy) / fy) ** 2
    return np.asarray(radial / np.sqrt(1 + squares), np.float32)
