"""The rays of a spinning LiDAR, for whatever casts one in a model of the world."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array, directions_of


class SpinningLidar(NamedTuple):
    rings: int
    lowest: float  # degrees of elevation
    highest: float
    columns: int  # in one turn
    reach: float  # m
    noise: float = 0.02  # m of deviation in range

    def rays(self, start: float) -> Array:
        """(columns, rings, 3) unit rays in its own frame, anticlockwise from `start` columns past x."""
        up, turn = np.meshgrid(
            np.radians(np.linspace(self.highest, self.lowest, self.rings)),
            2 * np.pi * (np.arange(self.columns) + start) / self.columns,
        )
        return directions_of(np.stack([turn, up], axis=-1))
