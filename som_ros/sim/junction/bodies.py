"""Where a whole body is, given the track of its front. SUMO moves only that point, along polylines."""

from __future__ import annotations

import numpy as np
import shapely
from scipy.ndimage import gaussian_filter1d

from som_ros.core.geometry import Array
from som_ros.sim.junction.plan import STEP

# Shares of the length behind the front. A driver swings the nose wide so that the rear cuts a corner less.
_GUIDE, _REAR_AXLE = 0.25, 0.8
_SPACING = 0.1  # m between the points of a path
_PATH_BLUR = 2.0  # m, a deviation
_PACE_BLUR, _WALK_BLUR = 0.3, 0.5  # s, deviations
_WALK_LAG = 1.0  # m behind SUMO's point, which waits at the very edge of the road
_WALK_TURN_RATE = 2.5  # rad/s, at most
_HURRY = 2.0  # m/s
_STANDING = 0.2  # m/s, below which a person keeps facing the same way


def driven(fronts: Array, yaw: float, length: float) -> Array:
    """The (n, 3) middle and yaw of a vehicle whose bumper passes (n, 2) `fronts`, every STEP, from `yaw`.

    A point near the front axle follows the bumper's path. The rear axle trails it and never slips sideways.
    """
    track, travelled = _from_behind(fronts, yaw, length)
    stations = np.linspace(0, travelled[-1], int(travelled[-1] / _SPACING) + 2)
    path = _blurred(_resampled(stations, travelled, track), _PATH_BLUR / _SPACING)
    yaws = [yaw]
    for dx, dy in (np.diff(path, axis=0) / ((_REAR_AXLE - _GUIDE) * length)).tolist():
        yaws.append(yaws[-1] + dy * np.cos(yaws[-1]) - dx * np.sin(yaws[-1]))
    middles = path - (0.5 - _GUIDE) * length * np.column_stack([np.cos(yaws), np.sin(yaws)])
    progress = _blurred(travelled[1:], _PACE_BLUR / STEP) - _GUIDE * length
    return _resampled(progress, stations, np.column_stack([middles, yaws]))


def walked(points: Array, yaw: float) -> Array:
    """The (n, 3) place and yaw of a person who passes (n, 2) `points`, every STEP, from `yaw`."""
    track, travelled = _from_behind(points, yaw, _WALK_LAG)
    # SUMO now and then puts a person across a corner in one step. They hurry after it.
    hurried = _HURRY * STEP * np.arange(len(points))
    progress = hurried + np.minimum.accumulate(travelled[1:] - hurried) - _WALK_LAG
    places = _blurred(_resampled(progress, travelled, track), _WALK_BLUR / STEP)
    yaws = []
    for dx, dy in (np.gradient(places, axis=0) / STEP).tolist():
        if np.hypot(dx, dy) > _STANDING:
            turn = (np.arctan2(dy, dx) - yaw + np.pi) % (2 * np.pi) - np.pi
            yaw += min(max(turn, -_WALK_TURN_RATE * STEP), _WALK_TURN_RATE * STEP)
        yaws.append(yaw)
    return np.column_stack([places, _blurred(np.array(yaws), _PACE_BLUR / STEP)])


def footprints(places: Array, length: float, width: float) -> Array:
    """The (n,) shapely rectangles under a body at (n, 3) places."""
    corners = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]) / 2
    turned = (length * corners.real + 1j * width * corners.imag) * np.exp(1j * places[:, 2:])
    return np.asarray(shapely.polygons(places[:, None, :2] + np.stack([turned.real, turned.imag], axis=-1)))


def _from_behind(points: Array, yaw: float, distance: float) -> tuple[Array, Array]:
    """The points after one more that lies `distance` behind the first, and how far along them each is."""
    track = np.vstack([points[0] - distance * np.array([np.cos(yaw), np.sin(yaw)]), points])
    return track, np.concatenate([[0], np.cumsum(np.hypot(*np.diff(track, axis=0).T))])


def _resampled(at: Array, stations: Array, values: Array) -> Array:
    return np.column_stack([np.interp(at, stations, column) for column in values.T])


def _blurred(values: Array, samples: float) -> Array:
    """Smooths along the first axis. Each end is mirrored through its value, and so keeps its slope."""
    pad = int(4 * samples) + 1
    padded = np.pad(values, [(pad, pad)] + [(0, 0)] * (values.ndim - 1), "reflect", reflect_type="odd")
    return np.asarray(gaussian_filter1d(padded, samples, axis=0)[pad:-pad])
