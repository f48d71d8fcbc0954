"""The ground's height at any place."""

from __future__ import annotations

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.world.geometry import Terrain


@kernel
def height_at(terrain: Terrain, x: float, y: float) -> float:
    """Minus infinity if there is no ground."""
    heights = terrain.heights
    if heights.size == 0:
        return -np.inf
    u = min(max((x - terrain.x) / terrain.cell, 0.0), heights.shape[0] - 1.0)
    v = min(max((y - terrain.y) / terrain.cell, 0.0), heights.shape[1] - 1.0)
    i, j = max(min(int(u), heights.shape[0] - 2), 0), max(min(int(v), heights.shape[1] - 2), 0)
    near = heights[i, j] + (v - j) * (heights[i, j + 1] - heights[i, j])
    far = heights[i + 1, j] + (v - j) * (heights[i + 1, j + 1] - heights[i + 1, j])
    return float(near + (u - i) * (far - near))
