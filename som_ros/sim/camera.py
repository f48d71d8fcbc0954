"""A noisy RGB-D camera."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from som_ros.core.geometry import Array, Pose, unit
from som_ros.core.sensors import CameraInfo
from som_ros.sim.meshes import Finish
from som_ros.sim.town import Town
from som_ros.sim.world import Hits, World

WIDTH, HEIGHT = 640, 360
FIELD_OF_VIEW = np.radians(100)
_DEPTH_RANGE = 60.0
_MIN_PIXELS = 60


class Shot(NamedTuple):
    colour: Array  # (height, width, 3) RGB bytes
    depth: Array  # (height, width) metres, NaN where unknown
    boxes: Array  # (vehicles, 4) around the visible pixels, NaN for a vehicle out of sight


class RgbdCamera:
    """A fixed camera under one run's sun and sky."""

    def __init__(self, pose: Pose, rng: np.random.Generator, depth_variance: float | None) -> None:
        """Without `depth_variance`, depth noise is 1 cm plus 0.2% of the range."""
        focal = WIDTH / 2 / np.tan(FIELD_OF_VIEW / 2)
        intrinsics = np.array([focal, focal, (WIDTH - 1) / 2, (HEIGHT - 1) / 2])
        self.info = CameraInfo(stamp_ns=0, width=WIDTH, height=HEIGHT, intrinsics=intrinsics)
        rays = self.info.rays(np.stack(np.meshgrid(range(WIDTH), range(HEIGHT)), -1).reshape(-1, 2))
        self._to_depth = (1 / np.linalg.norm(rays, axis=1)).astype(np.float32)
        self._directions = (unit(rays) @ pose.matrix.T).astype(np.float32)
        self._origin = pose.position.astype(np.float32)
        self._rng, self._depth_variance = rng, depth_variance

        azimuth, elevation = rng.uniform((0, 0.4), (2 * np.pi, 1.3))
        self._sun = np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
        self._sunshine, self._ambient = rng.uniform((0.1, 0.4), (0.7, 0.7))
        self._tint = rng.uniform(0.9, 1.1, 3).astype(np.float32)
        self._sky = np.array([0.55, 0.7, 0.92]) + rng.random() * np.array([0.25, 0.12, -0.05])
        self._grain = rng.uniform(1.0, 4.0)

    def shoot(self, world: World) -> Shot:
        hits = world.cast(self._origin, self._directions)
        return Shot(self._colour(world, hits), self._depth(hits), _boxes(hits, len(world.vehicles)))

    def _colour(self, world: World, hits: Hits) -> Array:
        sky = ~np.isfinite(hits.distances)
        points = self._origin + self._directions * np.where(sky, 0, hits.distances)[:, None]
        albedo, finish = world.colours[hits.faces], world.finishes[hits.faces]
        ground, facade, foliage = (finish == f for f in (Finish.GROUND, Finish.FACADE, Finish.FOLIAGE))
        albedo[ground] = _ground(world.town, points[ground])
        albedo[facade] *= _windows(world.town, points[facade], hits.normals[facade])[:, None]
        albedo[foliage] *= 1 + 0.4 * np.sin(11 * points[foliage]).prod(axis=1, keepdims=True)
        sunlit = ~world.is_shaded(points + 0.02 * hits.normals, self._sun)
        light = self._ambient * (0.85 + 0.15 * hits.normals[:, 2])
        light += self._sunshine * sunlit * np.maximum(hits.normals @ self._sun, 0)
        image = albedo * light[:, None]
        image[sky] = self._sky
        image = cv2.GaussianBlur((255 * image * self._tint).reshape(HEIGHT, WIDTH, 3), (3, 3), 0.6)
        noise = self._grain * self._rng.standard_normal(image.shape, np.float32)
        return np.asarray(np.clip(image + noise, 0, 255).astype(np.uint8))

    def _depth(self, hits: Hits) -> Array:
        depth = hits.distances * self._to_depth
        depth[(depth > _DEPTH_RANGE) | (self._rng.random(len(depth)) < 0.005)] = np.nan
        deviation = np.sqrt(self._depth_variance) if self._depth_variance else 0.01 + 0.002 * depth
        depth += deviation * self._rng.standard_normal(len(depth), np.float32)
        return np.asarray(np.round(depth, 2).reshape(HEIGHT, WIDTH))


def _ground(town: Town, points: Array) -> Array:
    road, along, across = town.roads[0], points[:, 0], np.abs(points[:, 1])
    colour = np.where((across < road.kerb)[:, None], town.asphalt, town.paving)
    solid = (np.abs(across - road.edge) < 0.08) | (np.abs(across - road.median / 2) < 0.06)
    dashed = (np.abs(across - road.edge + road.lane_width) < 0.07) & (along % 6 < 3)
    colour[solid | dashed] = 0.85
    stains = np.sin(0.7 * along + 2 * np.sin(0.9 * points[:, 1])) * np.sin(1.3 * points[:, 1])
    return np.asarray(colour * (1 + 0.06 * stains[:, None]))


def _windows(town: Town, points: Array, normals: Array) -> Array:
    along = points[:, 0] * normals[:, 1] - points[:, 1] * normals[:, 0]
    across, up = along / town.window_pitch[0] % 1, points[:, 2] / town.window_pitch[1] % 1
    return np.where((across > 0.4) & (up > 0.35) & (up < 0.8), 0.3, 1.0)


def _boxes(hits: Hits, count: int) -> Array:
    labels = hits.vehicles + 1
    pixels = np.bincount(labels, minlength=count + 1)[1:]
    boxes = np.full((count, 4), np.nan)
    for index, span in enumerate(ndimage.find_objects(labels.reshape(HEIGHT, WIDTH))):
        if pixels[index] >= _MIN_PIXELS:
            boxes[index] = span[1].start, span[0].start, span[1].stop, span[0].stop
    return boxes
