"""A noisy RGB-D camera."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from som_ros.core import topics
from som_ros.core.geometry import Array, Pose, unit
from som_ros.core.messages import Stamped
from som_ros.core.sensors import CameraInfo, ColourImage, DepthImage
from som_ros.sim.meshes import Finish
from som_ros.sim.world import Hits, World

FIELD_OF_VIEW = np.radians(100)
_DEPTH_RANGE = 60.0
_HOLES = 0.005  # of the pixels
_MIN_PIXELS = 60
DepthSensor = Callable[[Array, np.random.Generator], Array]  # From true depth to measured, NaN where unknown.


class Shot(NamedTuple):
    colour: Array  # (height, width, 3) RGB bytes
    depth: Array  # (height, width) metres, NaN where unknown
    boxes: Array  # (vehicles, 4) around the visible pixels, NaN for a vehicle out of sight


class RgbdCamera:
    """A fixed camera under one run's sun and sky."""

    def __init__(
        self,
        pose: Pose,
        rng: np.random.Generator,
        measure_depth: DepthSensor,
        width: int = 640,
        noise: np.random.Generator | None = None,
    ) -> None:
        """`rng` draws the light and then, unless `noise` is given, each shot's noise."""
        height = width * 9 // 16
        focal = width / 2 / np.tan(FIELD_OF_VIEW / 2)
        intrinsics = np.array([focal, focal, (width - 1) / 2, (height - 1) / 2])
        self.info = CameraInfo(stamp_ns=0, width=width, height=height, intrinsics=intrinsics)
        self._shape = height, width
        rays = self.info.rays(np.stack(np.meshgrid(range(width), range(height)), -1).reshape(-1, 2))
        self._to_depth = (1 / np.linalg.norm(rays, axis=1)).astype(np.float32)
        self._directions = (unit(rays) @ pose.matrix.T).astype(np.float32)
        self._origin = pose.position.astype(np.float32)
        self._rng, self._measure_depth = noise or rng, measure_depth

        azimuth, elevation = rng.uniform((0, 0.4), (2 * np.pi, 1.3))
        self._sun = np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
        self._sunshine, self._ambient = rng.uniform((0.1, 0.4), (0.7, 0.7))
        self._tint = rng.uniform(0.9, 1.1, 3).astype(np.float32)
        self._sky = np.array([0.55, 0.7, 0.92]) + rng.random() * np.array([0.25, 0.12, -0.05])
        self._grain = rng.uniform(1.0, 4.0)

    def shoot(self, world: World) -> Shot:
        hits = world.cast(self._origin, self._directions)
        colour = self._colour(world, hits)
        depth = self._measure_depth((hits.distances * self._to_depth).reshape(self._shape), self._rng)
        return Shot(
            colour, np.round(depth, 2), _boxes(hits.vehicles.reshape(self._shape), len(world.vehicles))
        )

    def messages(self, shot: Shot, stamp_ns: int, frame: str) -> list[tuple[str, Stamped]]:
        """What its driver sends, by topic."""
        info = replace(self.info, stamp_ns=stamp_ns, frame=frame)
        colour = ColourImage(stamp_ns=stamp_ns, frame=frame, pixels=shot.colour)
        depth = DepthImage(stamp_ns=stamp_ns, frame=frame, metres=shot.depth)
        return [
            (topics.CAMERA_INFO, info),
            (topics.IMAGE + topics.COMPRESSED, colour),
            (topics.DEPTH_INFO, info),
            (topics.DEPTH + topics.COMPRESSED_DEPTH, depth),
        ]

    def _colour(self, world: World, hits: Hits) -> Array:
        sky = ~np.isfinite(hits.distances)
        points = self._origin + self._directions * np.where(sky, 0, hits.distances)[:, None]
        albedo, finish = world.colours[hits.faces], world.finishes[hits.faces]
        ground, facade, foliage = (finish == f for f in (Finish.GROUND, Finish.FACADE, Finish.FOLIAGE))
        albedo[ground] = world.town.ground_colours(points[ground])
        albedo[facade] *= _windows(world.town.window_pitch, points[facade], hits.normals[facade])[:, None]
        albedo[foliage] *= 1 + 0.4 * np.sin(11 * points[foliage]).prod(axis=1, keepdims=True)
        sunlit = ~world.is_shaded(points + 0.02 * hits.normals, self._sun)
        light = self._ambient * (0.85 + 0.15 * hits.normals[:, 2])
        light += self._sunshine * sunlit * np.maximum(hits.normals @ self._sun, 0)
        image = albedo * light[:, None]
        image[sky] = self._sky
        image = cv2.GaussianBlur((255 * image * self._tint).reshape(*self._shape, 3), (3, 3), 0.6)
        noise = self._grain * self._rng.standard_normal(image.shape, np.float32)
        return np.asarray(np.clip(image + noise, 0, 255).astype(np.uint8))


def fine_depth(
    metres: Array, rng: np.random.Generator, variance: float | None = None, *, has_holes: bool = True
) -> Array:
    """Depth to 60 m with a few holes. Without a `variance`, its noise is 1 cm plus 0.2% of the range."""
    holes = has_holes & (rng.random(metres.shape) < _HOLES)
    depth = np.where((metres > _DEPTH_RANGE) | holes, np.float32(np.nan), metres)
    deviation = np.sqrt(variance) if variance else 0.01 + 0.002 * depth
    depth += deviation * rng.standard_normal(depth.shape, np.float32)
    return depth


def _windows(pitch: Array, points: Array, normals: Array) -> Array:
    along = points[:, 0] * normals[:, 1] - points[:, 1] * normals[:, 0]
    across, up = along / pitch[0] % 1, points[:, 2] / pitch[1] % 1
    return np.where((across > 0.4) & (up > 0.35) & (up < 0.8), 0.3, 1.0)


def _boxes(vehicles: Array, count: int) -> Array:
    """`vehicles` is an image of their indices, or -1."""
    labels = vehicles + 1
    pixels = np.bincount(labels.ravel(), minlength=count + 1)[1:]
    boxes = np.full((count, 4), np.nan)
    for index, span in enumerate(ndimage.find_objects(labels)):
        if pixels[index] >= _MIN_PIXELS:
            boxes[index] = span[1].start, span[0].start, span[1].stop, span[0].stop
    return boxes
