"""The surfaces of a SUMO network, as a few clean polygons."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import shapely
from shapely.ops import substring

from som_ros.core.geometry import Array
from som_ros.sim.junction.bodies import driven, footprints
from som_ros.sim.junction.plan import Area, Arm, Layout, Roads
from som_ros.sim.junction.sumo_demand import largest_size
from som_ros.sim.junction.sumo_network import Network

_TOLERANCE = 0.1  # m by which a simplified outline strays
_GUTTER = 0.2  # m between a lane's edge and the kerb
_KERB_RADIUS = 3.0  # m, at least
_MIN_AREA = 2.0  # m² of a part or a hole
_MIN_WIDTH = 0.3  # m of a part, on average
_PARKING_CLEARANCE = 8.0  # m from the junction
_SHOULDER = 0.3  # m by which a person reaches past where SUMO lets them walk
_SWEEP_STEP = 0.5  # m


def road_surfaces(layout: Layout, network: Network) -> Roads:
    """Each surface is drawn over those before it and then cut by them, so that they meet without a gap."""
    lanes = network.lanes_for("road", "turn")
    strips = [_strip(lane.shape, lane.width / 2 + _GUTTER) for lane in lanes]
    tarmac = shapely.union_all([*strips, *_sweeps(layout, network)])
    carriageway = _tidy(_closed(tarmac, _KERB_RADIUS).simplify(_TOLERANCE))
    middle = shapely.union_all([_polygon(outline) for outline in network.junctions]).convex_hull
    no_parking = middle.buffer(_PARKING_CLEARANCE, quad_segs=2)
    bays = [_street(arm, arm.parking) for arm in layout.arms if arm.parking]
    parking = _tidy(shapely.union_all(bays).simplify(_TOLERANCE / 2) - no_parking - carriageway)

    paved = [_street(arm, arm.parking + arm.pavement) for arm in layout.arms if arm.parking + arm.pavement]
    paved += [
        _polygon(lane.shape).buffer(_SHOULDER, quad_segs=2) for lane in network.lanes_for("walkingarea")
    ]
    paved += [_strip(lane.shape, lane.width / 2 + _SHOULDER, 1.0) for lane in network.lanes_for("pavement")]
    paved.append((carriageway & no_parking).buffer(min(arm.pavement for arm in layout.arms)))
    outline = _filled(_closed(shapely.union_all(paved), _KERB_RADIUS)).simplify(_TOLERANCE)
    footway = _tidy(outline - _filled(carriageway) - parking)
    on_arms = tuple(lane.shape for lane in lanes if lane.edge.startswith(("in", "out")))
    return Roads(carriageway, parking, footway, on_arms)


def _street(arm: Arm, beyond_lanes: float) -> Area:
    """It stops short of the carriageway's end, where it would leave a sliver."""
    return _strip(arm.centre_line, arm.lanes * arm.lane_width + beyond_lanes, 1.0)


def _closed(area: Area, radius: float) -> Area:
    """With its inside corners rounded and its narrow gaps filled."""
    return area.buffer(radius).buffer(-radius)


def _sweeps(layout: Layout, network: Network) -> Iterator[Area]:
    """The ground that the largest vehicle covers on each way through, wherever it is in its lane."""
    length, _ = largest_size(layout)
    for name, lane in network.lanes.items():
        if lane.use == "road" and lane.edge.startswith("in"):
            for way in _ways(network, [name]):
                line = shapely.LineString(np.vstack([network.lanes[part].shape for part in way]))
                along = np.arange(min(length + 1, line.length / 2), line.length - 1, _SWEEP_STEP)
                fronts = shapely.get_coordinates(shapely.line_interpolate_point(line, along))
                dx, dy = fronts[0] - lane.shape[0]
                places = driven(fronts, np.arctan2(dy, dx), length)[::2]
                yield shapely.union_all(footprints(places, length, lane.width + _GUTTER))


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
