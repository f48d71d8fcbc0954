"""Where a LiDAR is, from a scan whose frame does not say but whose points are in the order of firing."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize

from som_ros.core.geometry import Array, unit

_JUMP = 0.3  # m by which two steps between returns differ. Even steps look even from anywhere.
_FEWEST, _MOST = 100, 4000  # runs of three returns
_JITTER = 0.03  # of a step between two rays, below which unevenness is the sensor's own
_EVEN = 0.15  # The lower quartile of unevenness is 0.07 from the sample's LiDAR, and 0.4 in a shuffled scan.
_TOLERANCE = 0.005  # m


def ray_origin(points: Array, guess: Array) -> Array | None:
    """The place from which (n, 3) returns follow each other in even steps of direction, if there is one."""
    runs = np.stack([points[:-2], points[1:-1], points[2:]], axis=1)
    first, second = np.linalg.norm(np.diff(runs, axis=1), axis=2).T
    if len(runs := runs[np.abs(first - second) > _JUMP]) < _FEWEST:
        return None
    runs = runs[:: len(runs) // _MOST + 1]

    def unevenness(origin: Array) -> Array:
        steps = np.diff(unit(runs - origin), axis=1)
        lengths = np.linalg.norm(steps, axis=2).sum(axis=1)
        return np.asarray(np.linalg.norm(steps[:, 1] - steps[:, 0], axis=1) / np.maximum(lengths, 1e-12))

    # The logarithm ignores the runs that span a miss or the end of a line.
    found = minimize(
        lambda origin: np.log(unevenness(origin) + _JITTER).mean(),
        guess,
        method="Nelder-Mead",
        options={"initial_simplex": guess + 2 * np.eye(4, 3), "xatol": _TOLERANCE},
    ).x
    return np.asarray(found) if np.percentile(unevenness(found), 25) < _EVEN else None
