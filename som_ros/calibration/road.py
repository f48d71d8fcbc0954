"""A depth camera's height, roll and pitch, from the road in its images."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from som_ros.calibration.findings import Residual
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.sensors import CameraInfo, DepthImage
from som_ros.frontends.depth import DepthSettings
from som_ros.frontends.lens import calibration_for

_WIDTH = 96  # Of the grid of pixels that is fitted.
_TOLERANCE = 0.06  # m; less than a kerb
_FLAT = 0.02  # m
_TRIALS = 1000
_TILES = 4  # Each way. Errors are alike within one, so the deviation comes from leaving whole ones out.
_LEAST_SHARE = 0.2
_PITCHES = np.radians([-15, 75])  # Beyond these a facade or a ceiling could pass for the road.
_MOST_ROLL = np.radians(30)  # From the site file's.
_LEAST_DEVIATIONS = np.array([0.01, 5e-4, 5e-4])


class Road(NamedTuple):
    stance: Array  # The camera's height in m, roll and pitch.
    deviations: Array
    residual: Residual


def fit_road(images: Iterable[DepthImage], info: CameraInfo | None, roll: float) -> Road:
    """The largest plane that lies below the camera. Of the site file it needs only a rough `roll`."""
    points, tiles = _still_scene(images, info)
    trials = points[np.random.default_rng(0).integers(len(points), size=(_TRIALS, 3))]
    planes = np.linalg.pinv(trials).sum(axis=2)  # A plane is the p for which p . point = 1.
    _, rolls, pitches = _stance(planes)
    planes = planes[(np.cos(rolls - roll) > np.cos(_MOST_ROLL)) & (np.clip(pitches, *_PITCHES) == pitches)]
    # By closeness and not by a count, or a plane that leans across the kerb would win.
    plane = max(planes, key=lambda p: (1 / (1 + (_heights(p, points) / _FLAT) ** 2)).sum(), default=None)
    if plane is None or np.mean(_heights(plane, points) < _TOLERANCE) < _LEAST_SHARE:
        raise SomError(
            f"bad fit: no plane below the depth camera holds {_LEAST_SHARE:.0%} of what it sees; "
            "is the road in view?"
        )
    for _ in range(5):
        heights = _heights(plane, points)
        on_road = heights < np.clip(5 * np.median(heights[heights < _TOLERANCE]), _FLAT, _TOLERANCE)
        plane = _plane(points[on_road])
    stance = _stance(plane)
    if not 0.5 <= stance[0] <= 50:
        raise SomError(f"bad fit: the depth camera would be {stance[0]:.3g} m high; are its units right?")
    others = np.array([_plane(points[on_road & (tiles != tile)]) for tile in np.unique(tiles[on_road])])
    spread = np.angle(np.exp(1j * (_stance(others).T - stance))).std(axis=0) * np.sqrt(len(others) - 1)
    misfit = float(np.median(_heights(plane, points[on_road])))
    return Road(
        stance, np.hypot(spread, _LEAST_DEVIATIONS), Residual(misfit, "m", len(points), float(on_road.mean()))
    )


def _still_scene(images: Iterable[DepthImage], info: CameraInfo | None) -> tuple[Array, Array]:
    """(n, 3) points in the camera's frame, with passing traffic and most noise gone, and each one's tile."""
    settings, frames = DepthSettings(), []
    for image in images:
        lens = calibration_for(image.metres, info, settings)
        height = math.ceil(_WIDTH * lens.height / lens.width)
        columns = np.linspace(0, lens.width - 1, _WIDTH).astype(int)
        rows = np.linspace(0, lens.height - 1, height).astype(int)
        frames.append(cv2.medianBlur(np.nan_to_num(image.metres), 5)[np.ix_(rows, columns)])
    if len({frame.shape for frame in frames}) != 1:
        raise SomError("the depth images cannot be read, or change their shape")
    stack = np.sort(frames, axis=0)  # The holes, which are zeros, come first.
    middles = (np.count_nonzero(stack == 0, axis=0) + len(stack) - 1) // 2
    depths = np.take_along_axis(stack, middles[None], axis=0)[0]
    points = lens.rays(lens.undistort(np.stack(np.meshgrid(columns, rows), -1))) * depths[..., None]
    known = np.isfinite(points).all(axis=2) & (depths > 0) & (depths < settings.max_range)
    if known.sum() < _WIDTH:
        raise SomError(f"hardly any depth lies within {settings.max_range:g} m; are its units right?")
    down, across = np.nonzero(known)
    return points[known], down * _TILES // height * _TILES + across * _TILES // _WIDTH


def _plane(points: Array) -> Array:
    return np.asarray(np.linalg.lstsq(points, np.ones(len(points)), rcond=None)[0])


def _heights(plane: Array, points: Array) -> Array:
    return np.asarray(np.abs(points @ plane - 1) / np.linalg.norm(plane))


def _stance(planes: Array) -> Array:
    """(3, ...) height, roll and pitch over (..., 3) planes."""
    x, y, z = -planes.T
    return np.array([1 / np.linalg.norm(planes, axis=-1), np.arctan2(y, z), np.arctan2(-x, np.hypot(y, z))])
