"""Where the road ends and the pavement begins. Places and directions seen from above are x + iy."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely

from som_ros.core.geometry import Array, as_complex
from som_ros.sim.junction.plan import Area, Roads

KERB_HEIGHT = 0.12  # m
_GUTTER = 0.1  # m from the lanes to the kerb, give or take as much, so that few straight kerbs follow a curve
_NARROWEST = 0.5  # m. A narrower gap between two parts of the road is paved over.
_TANGENT_SPAN = 2.0  # m to each side, which evens out a ragged edge
_STOP_LINE_REACH = 45.0  # m from the middle, within which a lane ends at the junction

Spot = tuple[complex, complex]  # A place, and the heading of the traffic there.


class Edge(NamedTuple):
    """Evenly spaced places round an area, which lies on their left."""

    places: Array
    headings: Array  # of unit length

    @property
    def outwards(self) -> Array:
        return np.asarray(-1j * self.headings)


def between_kerbs(roads: Roads) -> Area:
    """All that lies at the road's level. It covers the carriageway and the parking strips."""
    road = shapely.union(roads.carriageway, roads.parking)
    swollen = road.buffer(_NARROWEST / 2 + _GUTTER, join_style="mitre", mitre_limit=2)
    return swollen.buffer(-_NARROWEST / 2, join_style="mitre").simplify(0.9 * _GUTTER)


def islands(road: Area) -> list[Area]:
    """The polygons that the road surrounds."""
    return [shapely.Polygon(ring) for part in shapely.get_parts(road) for ring in part.interiors]


def edges(area: Area, spacing: float) -> list[Edge]:
    """One for each of the area's outlines and holes."""
    found = []
    for ring in shapely.get_rings(shapely.get_parts(shapely.orient_polygons(area))):
        span = min(_TANGENT_SPAN, ring.length / 8)
        stations = (np.arange(0, ring.length, spacing) + np.array([[-span], [0], [span]])) % ring.length
        points = shapely.get_coordinates(shapely.line_interpolate_point(ring, stations))
        behind, here, ahead = as_complex(points).reshape(3, -1)
        found.append(Edge(here, np.exp(1j * np.angle(ahead - behind))))
    return found


def stop_lines(lanes: tuple[Array, ...]) -> list[Spot]:
    """The last place and heading of each lane that leads into the junction."""
    found = []
    for lane in lanes:
        line = as_complex(lane)
        if abs(line[-1]) < min(_STOP_LINE_REACH, abs(line[0]) - 10):
            found.append((complex(line[-1]), complex(np.exp(1j * np.angle(line[-1] - line[-2])))))
    return found


def is_inside(area: Area, places: Array) -> Array:
    shapely.prepare(area)
    return np.asarray(shapely.contains_xy(area, places.real, places.imag))
