"""The land beside the road, and what has been put on it so far."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import shapely

from som_ros.core.geometry import Array, Pose, as_pairs
from som_ros.sim.junction.kerbs import KERB_HEIGHT, between_kerbs, is_inside, stop_lines
from som_ros.sim.junction.plan import Area, Ground, Roads
from som_ros.sim.meshes import Mesh

HEADROOM = 4.6  # m kept free above the carriageway
_WALKING_HEADROOM = 2.4  # m above the road's level, on the footway
_STEP = 0.05  # m, in the search for a free place
_SWAY = 0.1  # m kept free beside the carriageway
_KERB_STRIP = 0.75  # m of the footway behind the kerb, for posts and trunks. People walk further in.


class Part(NamedTuple):
    material: str
    mesh: Mesh

    @property
    def outline(self) -> Area:
        """Its convex hull, seen from above."""
        return shapely.convex_hull(shapely.linestrings(self.mesh.vertices[:, :2]))


Fixture = list[Part]  # One thing, such as a tree, which stands whole or not at all.


class Plot:
    """Takes only those fixtures that are in nobody's way. Places and headings are x + iy."""

    def __init__(self, roads: Roads, ground: Ground) -> None:
        self.roads, self.ground, self.road = roads, ground, between_kerbs(roads)
        self.buildings: list[Fixture] = []
        self.fixtures: list[Fixture] = []
        # At the junction itself people step over the kerb anywhere.
        radius = max((abs(place) + 1 for place, _ in stop_lines(roads.lanes)), default=0.0)
        walked = roads.footway - (self.road.buffer(_KERB_STRIP) - shapely.Point(0, 0).buffer(radius))
        self._ways = (roads.carriageway.buffer(_SWAY), HEADROOM), (walked, _WALKING_HEADROOM)
        self._used = shapely.union(self.road, walked)
        self._outlines, self._spans = np.empty(0, object), np.empty((0, 2))

    def pose(self, place: complex, heading: complex) -> Pose:
        """Upright, on the pavement."""
        x, y = as_pairs(np.array(place))
        height = float(self.ground(np.array([x, y]))) + KERB_HEIGHT
        return Pose.from_rpy((x, y, height), (0, 0, float(np.angle(heading))))

    def verge(self, place: complex, outwards: complex, radius: float) -> complex | None:
        """The first place on a line where something of that radius is off the road and the footway."""
        steps = place + outwards * np.arange(0, 14, _STEP)
        width = round(2 * radius / _STEP) + 1
        free = np.convolve(is_inside(self._used, steps), np.ones(width), "valid") == 0
        return complex(steps[free.argmax() + width // 2]) if free.any() else None

    def add(self, parts: Iterable[Part], pose: Pose, is_parked: bool = False) -> bool:
        """Set a fixture down if it fits, and say whether it did. A parked car stands close to the lanes."""
        fixture = [Part(material, mesh.moved(pose)) for material, mesh in parts]
        outlines = np.array([part.outline for part in fixture])
        spans = np.array([np.sort(part.mesh.vertices[:, 2])[[0, -1]] for part in fixture])
        for part, outline, (bottom, top) in zip(fixture, outlines, spans, strict=True):
            clearance = bottom - self.ground(part.mesh.vertices[:, :2]).max()
            ways = ((self.roads.carriageway, HEADROOM),) if is_parked else self._ways
            if any(clearance < headroom and _meet(way, outline) for way, headroom in ways):
                return False
            if _meet(outline, self._outlines[(self._spans[:, 0] < top) & (self._spans[:, 1] > bottom)]):
                return False
        self.fixtures.append(fixture)
        self._outlines, self._spans = np.append(self._outlines, outlines), np.vstack([self._spans, spans])
        return True

    def build(self, fixture: Fixture, lot: Area) -> None:
        """Set down a building, which has all of its lot to itself."""
        self.buildings.append(fixture)
        self._outlines = np.append(self._outlines, lot)
        self._spans = np.vstack([self._spans, [-np.inf, np.inf]])

    def room(self, place: complex) -> float:
        """m to the nearest building's lot."""
        lots = self._outlines[np.isinf(self._spans[:, 1])]
        return float(shapely.distance(shapely.Point(place.real, place.imag), lots).min(initial=np.inf))


def _meet(area: Area, others: Area | Array) -> bool:
    shapely.prepare(area)
    return bool(np.any(shapely.intersects(area, others)))
