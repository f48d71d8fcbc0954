"""The ground under a LiDAR scan: one robust plane, then its bends, followed outwards."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Array

_SECTORS, _RING = 48, 1.5  # The polar grid: bins round the sensor, and metres along each.
_STEEPEST = 0.3
_BEND = 0.1  # The slope may differ from the plane's by this much.


def find_ground(points: Array) -> tuple[Array, Array]:
    """The plane z = g0 x + g1 y + g2, and each point's height over the ground beneath it.

    The (n, 3) points are relative to the sensor, with z up. Where no ground is seen the plane
    is NaN and every height infinite.
    """
    nothing = np.full(3, np.nan), np.full(len(points), np.inf)
    if not len(points):
        return nothing
    rings = (np.hypot(points[:, 0], points[:, 1]) / _RING).astype(int)
    turns = (np.arctan2(points[:, 1], points[:, 0]) / (2 * np.pi) + 0.5) * _SECTORS % _SECTORS
    sectors = turns.astype(int)
    cells, shape = rings * _SECTORS + sectors, (rings.max() + 1, _SECTORS)
    order = np.lexsort((points[:, 2], cells))
    occupied, first, counts = np.unique(cells[order], return_index=True, return_counts=True)
    # Not the very lowest: a wet road mirrors a few returns to below itself.
    lowest = order[first + counts // 20]
    low = points[lowest]
    plane = _fit_plane(low[(low[:, 2] < 0) | (np.hypot(low[:, 0], low[:, 1]) > 5)])
    if plane is None:
        return nothing
    over_plane = points[:, 2] - points[:, :2] @ plane[:2] - plane[2]
    lows, low_turns = np.full((2, *shape), np.nan)
    lows.flat[occupied], low_turns.flat[occupied] = over_plane[lowest], turns[lowest]
    ground = _follow(lows)
    # A far cell is metres wide, so the ground's slope across it counts.
    left, right = np.roll(ground, -1, axis=1) - ground, ground - np.roll(ground, 1, axis=1)
    across = np.where((left * right > 0) & (ground == lows), (left + right) / 2, 0)
    return plane, over_plane - ground.flat[cells] - across.flat[cells] * (turns - low_turns.flat[cells])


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
    errors = low[:, 2:] - design @ planes.T
    plane = planes[np.argmax(weights @ ((np.abs(errors) < 0.1) - 0.5 * (errors < -0.3)))]
    for _ in range(2):
        near = np.abs(low[:, 2] - design @ plane) < 0.12
        plane = np.linalg.lstsq(design[near], low[near, 2], rcond=None)[0]
    return np.asarray(plane) if weights[near].sum() > 0.25 * weights.sum() else None


def _follow(lows: Array) -> Array:
    """The ground's height over the plane in each (ring, sector), from each cell's low point."""
    ground, (level, slope), gap = np.zeros(lows.shape), np.zeros((2, _SECTORS)), np.full(_SECTORS, _RING)
    for ring, low in enumerate(lows):
        # Beyond a gap the ground may have fallen far; a rise there is more likely an object.
        rise = 0.1 + np.maximum(_BEND * np.minimum(gap, 3.0), 1.3 * slope * np.minimum(gap, 10.0))
        is_ground = (low - level < rise) & (level - low < 0.2 + (_BEND - slope.clip(None, 0)) * gap)
        steepening = ((low - level) / gap).clip(-_BEND, _BEND) - slope
        slope = np.where(is_ground, slope + steepening * np.minimum(gap / 6, 0.7), slope)
        level, gap = np.where(is_ground, low, level), np.where(is_ground, _RING, gap + _RING)
        # A sector that an object hides keeps step with neighbours that are in view.
        beside = np.roll(is_ground, 1) & np.roll(is_ground, -1) & ~is_ground
        level = np.where(beside, (np.roll(level, 1) + np.roll(level, -1)) / 2, level)
        ground[ring] = level
    return ground
