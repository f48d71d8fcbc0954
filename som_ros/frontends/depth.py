"""Vehicle candidates in a depth image, and the depth map of MMFF-Net III-C1."""

from __future__ import annotations

import cmath
import math
from dataclasses import replace

import cv2
import numpy as np
from pydantic import Field

from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array, as_pairs, make_cuboids
from som_ros.core.limits import MAX_OBJECTS
from som_ros.core.messages import THUMBNAIL, DepthFeatures, Status
from som_ros.core.sensors import CameraInfo, DepthImage
from som_ros.core.site import Site
from som_ros.frontends.background import Background
from som_ros.frontends.calibration import LensSettings, calibration_doubt, calibration_for

_WORKING_WIDTH = 320
_WIDEST = 4.0  # A ray's length at a depth of 1, which is 75 degrees off the axis.
_MEASURED = 600  # An object's points are thinned to between one and two times as many.
_CELL = 0.25  # m, seen from above
_LOWEST, _HIGHEST = 0.4, 4.4  # m above the road
_HEADINGS = np.exp(1j * np.radians(np.arange(0, 90, 2.0)))
_SHORT = 0.7  # Of max_range. Depth that ends before this has been cut short.
_LOST_SHARE = 0.02  # Of an image's pixels; more than the holes of a stereo camera's far range.
_AT_CUT = 0.02  # The share of the range within which an object touches the cut.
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
        self._calibration: tuple[float, ...] = ()
        self._rays = np.zeros((3, 0, 0), np.float32)
        self._background = Background((0, 0))
        self._stamp_ns = 0

    def step(self, image: DepthImage, info: CameraInfo | None) -> DepthFeatures:
        if self._rsu.depth is None:
            raise SomError("the site file gives no mount for the depth camera")
        pose, info = self._rsu.depth.pose, calibration_for(image.metres, info, self._settings)
        stride = math.ceil(max(info.width, info.height) / _WORKING_WIDTH)
        # The median filter is most of the cost, and twice the working size gives it enough pixels.
        skip = max(stride // 2, 1)
        stride = skip * math.ceil(stride / skip)
        depth, noise = _denoised(
            image.metres[::skip, ::skip] * np.float32(self._settings.scale), stride // skip
        )
        depth[depth > self._settings.max_range] = np.nan
        if np.isnan(depth).all():
            raise SomError(
                f"no depth lies within {self._settings.max_range:g} m; are its units right, "
                "and does its driver cut it short?"
            )
        if (
            calibration := (info.width, info.height, *info.intrinsics, *info.distortion)
        ) != self._calibration:
            pixels = np.stack(np.meshgrid(range(0, info.width, stride), range(0, info.height, stride)), -1)
            rays = info.rays(info.undistort(pixels)) @ pose.matrix.T
            rays[~(np.linalg.norm(rays, axis=2) < _WIDEST)] = np.nan
            self._rays = np.ascontiguousarray(np.moveaxis(rays, 2, 0), np.float32)
            self._calibration, self._background = calibration, Background(depth.shape)

        elapsed = min(max(image.stamp_ns - self._stamp_ns, 0) / NANOSECONDS, 0.2)
        self._stamp_ns = image.stamp_ns
        nearer, settled = self._background.update(depth, 0.3 + 0.015 * depth + 3 * noise, elapsed)
        above_road = np.float32(pose.position[2] - self._rsu.road_height)
        heights, cut = above_road + depth * self._rays[2], self._cut(depth, above_road)
        doubt = calibration_doubt(info) or (_CUT_SHORT.format(cut) if cut else "")
        if not np.count_nonzero(np.abs(heights) < _LOWEST) > 0.01 * np.count_nonzero(depth > 0):
            cause = doubt or "check the mount, the units and camera_info"
            raise SomError(f"no road is in view where the site file puts it; {cause}")
        lowest = _LOWEST + 3 * noise * np.abs(self._rays[2])
        raised = np.flatnonzero((heights > lowest) & (heights < _HIGHEST) & ~settled)
        x, y = (axis.take(raised) * depth.take(raised) for axis in self._rays[:2])
        points, columns = np.array([x, y, heights.take(raised)], float), raised % depth.shape[1]
        # An object there may go on outside the image, or beyond where the depth ends.
        at_edge = (columns <= 1) | (columns >= depth.shape[1] - 2)
        if cut:
            at_edge |= depth.take(raised) > cut * (1 - _AT_CUT)

        found = []
        for members in _groups(points):
            clipped = bool(at_edge[members].any())
            sample = points[:, members[:: max(len(members) // _MEASURED, 1)]]
            if (shape := _measure(sample, noise, clipped)) is not None:
                found.append([*shape, np.count_nonzero(nearer.take(raised[members])) / len(members), clipped])
        table, origin = (
            np.reshape(found[:MAX_OBJECTS], (-1, 12)),
            np.append(pose.position[:2], self._rsu.road_height),
        )
        features = DepthFeatures(
            stamp_ns=image.stamp_ns,
            frame=self._site.frame,
            status=Status.DEGRADED if doubt else Status.OK,
            reason=doubt,
            cuboids=make_cuboids(table[:, :3] + origin, table[:, 3:6], table[:, 6]),
            roofs=table[:, 7:10] + origin,
            foreground=table[:, 10],
            clipped=table[:, 11].astype(np.uint8),
        )
        if self._settings.send_image:
            return replace(features, image=normalised_map(image.metres).ravel())
        return features

    def _cut(self, depth: Array, above_road: np.float32) -> float | None:
        """The depth at which the driver ends the image, if that hides road within `max_range`."""
        farthest, wanted = float(np.nanmax(depth)), self._settings.max_range
        if farthest > _SHORT * wanted:
            return None
        descents = -self._rays[2]  # A ray meets the road at a depth of above_road / descent.
        is_lost = np.isnan(depth) & (descents > above_road / wanted) & (descents < above_road / farthest)
        return farthest if np.count_nonzero(is_lost) > _LOST_SHARE * depth.size else None


def _denoised(metres: Array, stride: int) -> tuple[Array, float]:
    """Every `stride`th pixel after median filtering, and the deviation of the noise that is left."""
    raw = np.where(metres < np.inf, metres, np.float32(0))
    depth = np.ascontiguousarray(cv2.medianBlur(raw, 5)[::stride, ::stride])
    residual = np.abs(metres[::stride, ::stride] - depth)[::3, ::3]
    residual = residual[np.isfinite(residual)]
    noise = 0.4 * _quantiles(residual, 0.5)[0] if len(residual) else 0.0
    if noise > 0.12:
        depth, noise = cv2.medianBlur(depth, 5), 0.55 * noise
    # Next to a hole the median is drawn towards zero.
    depth[cv2.blur((depth <= 0).astype(np.float32), (3, 3)) > 0.3] = np.nan
    depth[depth <= 0] = np.nan
    return depth, noise


def _groups(points: Array) -> list[Array]:
    """The indices of (3, n) points that hang together when seen from above."""
    x, y, _ = points
    if not len(x):
        return []
    rows, columns = (((axis - axis.min()) / _CELL).astype(int) + 2 for axis in (x, y))
    height, width = rows.max() + 3, columns.max() + 3
    cells = rows * width + columns
    # Far pixels cover more surface. Too little of it in a cell is a stray from an object's outline.
    solid = np.bincount(cells, 1 + (x * x + y * y) / 100, height * width).reshape(height, width) >= 4
    _, labels = cv2.connectedComponents(cv2.dilate(solid.astype(np.uint8), np.ones((3, 3), np.uint8)))
    owners = (labels * solid).take(cells)
    return [
        np.flatnonzero(owners == label)
        for label in (np.flatnonzero(np.bincount(owners)[1:] >= 15) + 1).tolist()
    ]


def _quantiles(values: Array, *shares: float) -> list[float]:
    """As np.quantile, in a tenth of the time."""
    ordered, last = np.sort(values), len(values) - 1
    places = (divmod(share * last, 1) for share in shares)
    return [(1 - t) * ordered.item(int(i)) + t * ordered.item(min(int(i) + 1, last)) for i, t in places]


def _measure(points: Array, noise: float, clipped: bool) -> list[float] | None:
    """The middle, size and yaw of a box, and the roof's middle, if the (3, n) points could be a vehicle's."""
    bottom, top = _quantiles(points[2], 0.02, 0.97)
    if not 0.9 < top < _HIGHEST - 0.3 or bottom > 2.2:
        return None
    places = points[0] + 1j * points[1]
    outline = cv2.convexHull(as_pairs(places).astype(np.float32), returnPoints=False).ravel()
    turned = as_pairs(places[outline, None] * _HEADINGS.conj())
    least = turned.min(axis=0)
    sizes = turned.max(axis=0) - least
    best = sizes.sum(axis=1).argmin()
    size, heading = sizes[best], _HEADINGS[best]
    if not (0.6 if clipped else 1.5) < size.max() < 20 or size.min() > 4.5:
        return None
    centre = complex(*(least[best] + size / 2)) * heading
    highest = places[points[2] > top - 0.15 - noise] / heading
    roof = (
        complex(*(sum(_quantiles(axis, 0.03, 0.97)) / 2 for axis in (highest.real, highest.imag))) * heading
    )
    return [centre.real, centre.imag, top / 2, *size, top, cmath.phase(heading), roof.real, roof.imag, top]
