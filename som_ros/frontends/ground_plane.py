"""The plane of the ground near a LiDAR, by RANSAC."""

from __future__ import annotations

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array

STEEPEST = 0.4  # The steepest streets rise by 35%, and a mount may be some degrees off.
_ON_PLANE = 0.1  # m
_BENEATH = 0.3  # m under a plane from which a point speaks against it
_LOWEST_SENSOR = 0.1  # m over the ground
_LEAST_AREA = 1.0  # m² of a triangle that fixes a plane
_NEAR = 15.0  # m at which a point's weight has fallen to a quarter
_LEAST_POINTS, _MOST_VOTERS = 10, 400
_LEAST_SUPPORT = 0.25  # of the weight
_DRAWS = np.random.default_rng(0).random((120, 3))  # The same for every scan, so that results repeat.


def fit_plane(lows: Array) -> Array | None:
    """The level-enough plane z = g0 x + g1 y + g2 under the sensor that most lie on, and few beneath.

    `lows` are (n, 3) points from the sensor, with z up.
    """
    if len(lows) < _LEAST_POINTS:
        return None
    weights = 1 / (1 + np.hypot(lows[:, 0], lows[:, 1]) / _NEAR) ** 2
    totals = np.cumsum(weights)
    plane = np.array(_best_plane(lows, weights, np.searchsorted(totals, _DRAWS * totals[-1])))
    if np.isnan(plane[0]):
        return None
    design = np.column_stack([lows[:, :2], np.ones(len(lows))])
    for _ in range(2):
        support = weights * (np.abs(lows[:, 2] - design @ plane) < _ON_PLANE)
        weighted = design.T * support
        plane = np.linalg.lstsq(weighted @ design, weighted @ lows[:, 2], rcond=None)[0]
    is_sound = support.sum() > _LEAST_SUPPORT * totals[-1] and np.abs(plane[:2]).max() < 2 * STEEPEST
    return plane if is_sound else None


@kernel
def _best_plane(lows: Array, weights: Array, triples: Array) -> tuple[float, float, float]:
    best, most_votes = (np.nan, np.nan, np.nan), -np.inf
    for trial in range(len(triples)):
        a, b, c = triples[trial, 0], triples[trial, 1], triples[trial, 2]
        ux, uy, uz = lows[b, 0] - lows[a, 0], lows[b, 1] - lows[a, 1], lows[b, 2] - lows[a, 2]
        vx, vy, vz = lows[c, 0] - lows[a, 0], lows[c, 1] - lows[a, 1], lows[c, 2] - lows[a, 2]
        twice_area = ux * vy - uy * vx
        if abs(twice_area) < 2 * _LEAST_AREA:
            continue
        gx, gy = (uz * vy - uy * vz) / twice_area, (ux * vz - uz * vx) / twice_area
        level = lows[a, 2] - gx * lows[a, 0] - gy * lows[a, 1]
        if gx * gx + gy * gy > STEEPEST**2 or level > -_LOWEST_SENSOR:
            continue
        votes = 0.0
        for index in range(0, len(lows), len(lows) // _MOST_VOTERS + 1):
            height = lows[index, 2] - gx * lows[index, 0] - gy * lows[index, 1] - level
            votes += weights[index] * (2.0 * (abs(height) < _ON_PLANE) - 1.0 * (height < -_BENEATH))
        if votes > most_votes:
            best, most_votes = (gx, gy, level), votes
    return best
