"""The ground under a LiDAR scan: one robust plane, then its bends, followed outwards."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.voxels import runs_of, sort_keys

_SECTORS, _RING = 48, 1.5  # The polar grid: bins round the sensor, and metres along each.
_LEVELS = 2**26  # Heights are put in order to this share of their range.
_STEEPEST = 0.3
_BEND = 0.1  # The slope may differ from the plane's by this much.


def find_ground(points: Array) -> tuple[Array, Array]:
    """The plane z = g0 x + g1 y + g2, and each point's height over the ground beneath it.

    The (n, 3) points are relative to the sensor, with z up. Where no ground is seen the plane
    is NaN and every height infinite.
    """
    if not len(points):
        return np.full(3, np.nan), np.zeros(0)
    x, y, z = points.T
    turns = np.arctan2(y, x) * (_SECTORS / (2 * np.pi)) + _SECTORS / 2
    turns[turns >= _SECTORS] = 0
    cells = (np.sqrt(x * x + y * y) / _RING).astype(int) * _SECTORS + turns.astype(int)
    lowest = _low_points(cells, z)
    low, occupied = points[lowest], cells[lowest]
    plane = _fit_plane(low[(low[:, 2] < 0) | (np.hypot(low[:, 0], low[:, 1]) > 5)])
    if plane is None:
        return np.full(3, np.nan), np.full(len(points), np.inf)
    heights = points @ [-plane[0], -plane[1], 1] - plane[2]
    lows, low_turns = np.full((2, occupied[-1] // _SECTORS + 1, _SECTORS), np.nan)
    lows.flat[occupied], low_turns.flat[occupied] = heights[lowest], turns[lowest]
    ground = _follow(lows)
    # A far cell is metres wide, so the ground's slope across it counts.
    left, right = np.roll(ground, -1, axis=1) - ground, ground - np.roll(ground, 1, axis=1)
    across = np.where((left * right > 0) & (ground == lows), (left + right) / 2, 0)
    heights -= (ground - across * low_turns).take(cells)
    heights -= across.take(cells) * turns
    return plane, heights


def _low_points(cells: Array, z: Array) -> Array:
    """The index of a low point in each occupied cell, in the cells' order."""
    levels = (z - z.min()) * ((_LEVELS - 1) / max(np.ptp(z), 1.0))
    order = sort_keys(cells * _LEVELS + levels.astype(int))[1]
    first, counts = runs_of(cells.take(order))
    # Not the very lowest: a wet road mirrors a few returns to below itself.
    return np.asarray(order[first + counts // 20])


def _fit_plane(low: Array) -> Array | None:
    """The level-enough plane under the sensor that most low points lie on, and few beneath."""
    if len(low) < 10:
        return None
    design = np.column_stack([low[:, :2], np.ones(len(low))])
    weights = 1 / (1 + np.hypot(low[:, 0], low[:, 1]) / 15) ** 2
    picks = np.random.default_rng(0).choice(len(low), (200, 3), p=weights / weights.sum())
    picks = picks[np.abs(np.linalg.det(design[picks])) > 2.0]
    planes = np.linalg.solve(design[picks], low[picks, 2:])[..., 0]
    planes = planes[(np.hypot(planes[:, 0], planes[:, 1]) < _STEEPEST) & (planes[:, 2] < -0.1)]
    if not len(planes):
        return None
    errors = low[:, 2].astype(np.float32) - planes.astype(np.float32) @ design.T.astype(np.float32)
    votes = (np.abs(errors) < 0.1) * np.int8(2) - (errors < -0.3)
    plane = planes[np.argmax(votes.astype(np.float32) @ weights.astype(np.float32))]
    for _ in range(2):
        near = np.abs(low[:, 2] - design @ plane) < 0.12
        plane = np.linalg.lstsq(design[near], low[near, 2], rcond=None)[0]
    return np.asarray(plane) if weights[near].sum() > 0.25 * weights.sum() else None


def _follow(lows: Array) -> Array:
    """The ground's height over the plane in each (ring, sector), from each cell's low point."""
    # Each ring depends on the last and most cells are empty, so plain floats beat arrays here.
    levels, slopes, last_seen = [0.0] * _SECTORS, [0.0] * _SECTORS, [-1] * _SECTORS
    ground = []
    for ring, row in enumerate(lows.tolist()):
        in_view = []
        for sector, low in enumerate(row):
            if math.isnan(low):
                continue
            step, slope, gap = low - levels[sector], slopes[sector], (ring - last_seen[sector]) * _RING
            # Beyond a gap the ground may have fallen far; a rise there is more likely an object.
            if step >= 0.1 and step >= 0.1 + max(_BEND * min(gap, 3.0), 1.3 * slope * min(gap, 10.0)):
                continue
            if step <= -0.2 and -step >= 0.2 + (_BEND - min(slope, 0.0)) * gap:
                continue
            bend = step / gap if abs(step) < _BEND * gap else math.copysign(_BEND, step)
            slopes[sector] += (bend - slope) * (gap / 6 if gap < 4.2 else 0.7)
            levels[sector], last_seen[sector] = low, ring
            in_view.append(sector)
        # A sector that an object hides keeps step with neighbours that are in view.
        for sector in in_view:
            if last_seen[sector - 1] != ring == last_seen[sector - 2]:
                levels[sector - 1] = (levels[sector - 2] + levels[sector]) / 2
        ground.append(levels.copy())
    return np.array(ground)
