"""A camera and the car that it watches."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.core.sensors import CameraInfo

_CORNERS = np.array(list(itertools.product((-0.5, 0.5), (-0.5, 0.5), (0.0,))))
_BONNET = 0.6  # of the car's height
_NEAREST = 0.2  # m ahead of the camera
_CLEARANCE = 0.7  # m; what is this far in front of the car hides it
_LEAST_AREA = 60 / (640 * 360)  # of the image, as in the simulator


@dataclass(frozen=True)
class View:
    pose: Pose
    info: CameraInfo
    size: Array  # The car's length, width and height.
    roof: float  # As a share of its length.

    def outline(self, places: Array) -> Array:
        """(n, 12, 2) corners of the car at (n, 2) places, from the image's top left corner."""
        hull = np.vstack([_CORNERS, _CORNERS + [0, 0, _BONNET], _CORNERS * [self.roof, 1, 1] + [0, 0, 1]])
        local = self.pose.to_local(hull * self.size + np.pad(places, ((0, 0), (0, 1)))[:, None])
        local[..., 0] = np.maximum(local[..., 0], _NEAREST)
        return self.info.project(local) + 0.5

    def boxes(self, places: Array) -> Array:
        """(n, 4) boxes around the whole car, which may reach beyond the image."""
        corners = self.outline(places)
        return np.hstack([corners.min(axis=1), corners.max(axis=1)])

    def cuboid(self, place: Array) -> Array:
        return np.array([*place, self.size[2] / 2, *self.size, 0])

    def visible_box(self, place: Array, depth: Array | None) -> Array:
        """The box around the pixels that show the car, or NaN. `depth` is planar, at the image's size."""
        mask = np.zeros((self.info.height, self.info.width), np.uint8)
        centre = self.cuboid(place)[:3]
        if self.pose.to_local(centre)[0] > _NEAREST:
            corners = np.round(self.outline(place[None])[0] - 0.5).astype(np.int32)
            cv2.fillConvexPoly(mask, cv2.convexHull(corners), (1,))
        if depth is not None:
            rows, columns = np.nonzero(mask)
            rays = self.info.rays(np.column_stack([columns, rows])) @ self.pose.matrix.T + 1e-12
            entry = ((centre - np.sign(rays) * self.size / 2 - self.pose.position) / rays).max(axis=1)
            mask[rows, columns] = ~(depth[rows, columns] < entry - _CLEARANCE)
        if np.count_nonzero(mask) < max(_LEAST_AREA * mask.size, 4):
            return np.full(4, np.nan)
        left, top, width, height = cv2.boundingRect(mask)
        return np.array([left, top, left + width, top + height], float)
