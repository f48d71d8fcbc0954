"""The plane of the ground near a LiDAR, by RANSAC."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array

Plane = tuple[float, float, float]  # z = g0 x + g1 y + g2
Moments = tuple[float, ...]  # Weighted sums of 1, x, y, z, xx, xy, yy, xz and yz.
NO_POINTS: Moments = (0.0,) * 9

STEEPEST = 0.4  # The steepest streets rise by 35%, and a mount may be some degrees off.
_ON_PLANE = 0.1  # m
_BENEATH = 0.3  # m under a plane from which a point speaks against it
_LOWEST_SENSOR = 0.1  # m over the ground
_LEAST_AREA = 1.0  # m² of a triangle that fixes a plane
_NEAR = 15.0  # m at which a point's weight has fallen to a quarter
_LEAST_POINTS = 20  # on the plane
_MOST_VOTERS = 400  # on each trial
_LEAST_SUPPORT = 0.25  # of the weight
_DRAWS = np.random.default_rng(0).random((120, 3))  # The same for every scan, so that results repeat.


def fit_plane(lows: Array) -> Array | None:
    """The level-enough plane z = g0 x + g1 y + g2 under the sensor that most lie on, and few beneath.

    `lows` are (n, 3) points from the sensor, with z up.
    """
    if len(lows) < _LEAST_POINTS:
        return None
    weights = 1 / (1 + np.sqrt(lows[:, 0] ** 2 + lows[:, 1] ** 2) / _NEAR) ** 2
    totals = np.cumsum(weights)
    plane = _best_plane(lows, weights, np.searchsorted(totals, _DRAWS * totals[-1]))
    for _ in range(2):
        plane, support, count = _refined(lows, weights, plane)
    is_sound = count >= _LEAST_POINTS and support > _LEAST_SUPPORT * totals[-1]
    return np.array(plane) if is_sound and math.hypot(*plane[:2]) < STEEPEST else None


@kernel
def with_point(sums: Moments, x: float, y: float, z: float, weight: float) -> Moments:
    total, sx, sy, sz, xx, xy, yy, xz, yz = sums
    wx, wy = weight * x, weight * y
    return (
        total + weight, sx + wx, sy + wy, sz + weight * z,
        xx + wx * x, xy + wx * y, yy + wy * y, xz + wx * z, yz + wy * z,
    )  # fmt: skip


@kernel
def least_squares(sums: Moments, ridge: float) -> tuple[float, float, float, float, float]:
    """The points' centroid and two slopes. Points that spread less than the root of `ridge` give no slope."""
    total, sx, sy, sz, xx, xy, yy, xz, yz = sums
    x, y, z = sx / total, sy / total, sz / total
    xx, xy, yy = xx / total - x * x + ridge, xy / total - x * y, yy / total - y * y + ridge
    xz, yz, determinant = xz / total - x * z, yz / total - y * z, xx * yy - xy * xy
    return x, y, z, (xz * yy - yz * xy) / determinant, (yz * xx - xz * xy) / determinant


@kernel
def _refined(lows: Array, weights: Array, plane: Plane) -> tuple[Plane, float, int]:
    """The plane through the points that are on this one, their weight and their count."""
    sums, count = NO_POINTS, 0
    for index in range(len(lows)):
        x, y, z = lows[index, 0], lows[index, 1], lows[index, 2]
        if abs(z - plane[0] * x - plane[1] * y - plane[2]) < _ON_PLANE:
            sums, count = with_point(sums, x, y, z, weights[index]), count + 1
    x, y, z, gx, gy = least_squares(sums, 0.0)
    return (gx, gy, z - gx * x - gy * y), sums[0], count


@kernel
def _best_plane(lows: Array, weights: Array, triples: Array) -> Plane:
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
            # A close fit counts for more, or a tilted plane through a road and its pavement would win.
            closeness = max(1 - abs(height) / _ON_PLANE, 0.0)
            votes += weights[index] * (3 * closeness - 1.0 * (height < -_BENEATH))
        if votes > most_votes:
            best, most_votes = (gx, gy, level), votes
    return best
