"""The surfaces of a SUMO network, as a few clean polygons."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import shapely
from shapely.ops import substring

from som_ros.core.geometry import Array
from som_ros.sim.junction.bodies import driven, footprints
from som_ros.sim.junction.plan import Area, Layout, Roads
from som_ros.sim.junction.sumo_demand import largest_size
from som_ros.sim.junction.sumo_network import Lane, Network

_TOLERANCE = 0.1  # m by which a simplified outline strays
_GUTTER = 0.2  # m between a lane's edge and the kerb
_KERB_RADIUS = 3.0  # m, at least
_MIN_AREA = 2.0  # m² of a part or a hole
_MIN_WIDTH = 0.3  # m of a part, on average
_PARKING_CLEARANCE = 8.0  # m from each end of a lane
_SWEEP_STEP = 0.5  # m
_SWEEP_RUN = 20.0  # m that a vehicle is followed before and after the junction


def road_surfaces(layout: Layout, network: Network) -> Roads:
    def lanes(*uses: str) -> list[Lane]:
        return [lane for lane in network.lanes.values() if lane.use in uses]

    corners = shapely.union_all([_polygon(lane.shape) for lane in lanes("walkingarea")])
    middle = shapely.union_all([_polygon(outline) for outline in network.junctions])
    strips = [_strip(lane.shape, lane.width / 2 + _GUTTER) for lane in lanes("road", "turn")]
    tarmac = shapely.union_all([*strips, *_sweeps(layout, network)])
    carriageway = _tidy(tarmac.buffer(_KERB_RADIUS).buffer(-_KERB_RADIUS).simplify(_TOLERANCE))

    # Each surface is drawn into the last and then cut by it, so that they meet without a gap.
    bays = [_strip(lane.shape, lane.width / 2, _PARKING_CLEARANCE) for lane in lanes("parking")]
    parking = _tidy(shapely.union_all(bays).simplify(_TOLERANCE / 2) - carriageway)

    paved = [corners.buffer(_GUTTER, join_style="mitre")]
    paved += [
        _strip(lane.shape, lane.width / 2) for lane in lanes("pavement") if lane.edge.startswith("ring")
    ]
    for arm in layout.arms:
        if arm.pavement or arm.parking:
            paved.append(
                _strip(arm.centre_line, arm.lanes * arm.lane_width + arm.parking + arm.pavement, 1.0)
            )
    if pavement := min(arm.pavement for arm in layout.arms):
        paved += [middle, (carriageway & middle.convex_hull.buffer(5)).buffer(pavement)]
    outline = _filled(shapely.union_all([*paved, *bays]).buffer(1).buffer(-1)).simplify(_TOLERANCE)
    footway = _tidy(outline - _filled(carriageway) - parking)
    return Roads(carriageway, parking, footway, tuple(lane.shape for lane in lanes("road")))


def _sweeps(layout: Layout, network: Network) -> Iterator[Area]:
    """The ground that the largest vehicle covers on each way through, which is more than its lanes."""
    length, width = largest_size(layout)
    for name, lane in network.lanes.items():
        if lane.use == "road" and lane.edge.startswith("in"):
            for way in _ways(network, [name]):
                line = shapely.LineString(np.vstack([network.lanes[part].shape for part in way]))
                along = np.arange(min(length + 1, line.length / 2), line.length - 1, _SWEEP_STEP)
                fronts = shapely.get_coordinates(shapely.line_interpolate_point(line, along))
                dx, dy = fronts[0] - lane.shape[0]
                places = driven(fronts, np.arctan2(dy, dx), length)[::2]
                yield shapely.union_all(footprints(places, length, width + 2 * _GUTTER))


def _ways(network: Network, start: list[str]) -> Iterator[list[str]]:
    """Every chain of lanes that goes on from `start` to an arm's end."""
    if network.lanes[start[-1]].edge.startswith("out"):
        yield start
    for after in network.successors.get(start[-1], []):
        if after not in start:
            yield from _ways(network, [*start, after])


def _strip(points: Array, half_width: float, trim: float = 0.0) -> Area:
    line = shapely.LineString(points)
    if line.length <= 2 * trim:
        return shapely.Polygon()
    return substring(line, trim, line.length - trim).buffer(half_width, cap_style="flat", quad_segs=4)


def _polygon(outline: Array) -> Area:
    return shapely.make_valid(shapely.Polygon(outline)).buffer(0) if len(outline) > 2 else shapely.Polygon()


def _parts(area: Area) -> Iterable[Area]:
    return [part for part in shapely.get_parts(area) if part.area > 0]


def _filled(area: Area) -> Area:
    return shapely.union_all([shapely.Polygon(part.exterior) for part in _parts(area)])


def _tidy(area: Area) -> Area:
    """Without slivers and pinholes."""

    def counts(part: Area) -> bool:
        return bool(part.area > max(_MIN_AREA, _MIN_WIDTH * part.length / 2))

    parts = [
        shapely.Polygon(part.exterior, [hole for hole in part.interiors if counts(shapely.Polygon(hole))])
        for part in _parts(area)
        if counts(part)
    ]
    return parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)
