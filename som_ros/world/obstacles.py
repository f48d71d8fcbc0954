"""All that is no wall and no ground."""

from __future__ import annotations

from som_ros.core.geometry import Array
from som_ros.world.geometry import Geometry, Terrain
from som_ros.world.placed_scan import PlacedScan


class Obstacles:
    def clear(self) -> None:
        pass

    def forget(self, name: str) -> None:
        pass

    def update(self, scan: PlacedScan, is_loose: Array, terrain: Terrain) -> None:
        pass

    def geometry(self, stamp_ns: int, antennas: Array) -> Geometry:
        return Geometry()
