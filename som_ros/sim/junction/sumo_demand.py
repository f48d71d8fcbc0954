"""Who sets out, when and where to: SUMO's routes for a busy inner-city junction on a bus corridor."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from som_ros.core.geometry import Array
from som_ros.sim.junction.plan import Layout
from som_ros.sim.junction.sumo_network import Network, anticlockwise, bearing, is_narrow, is_walkable
from som_ros.sim.junction.sumo_programs import element
from som_ros.sim.vehicles import SIZES, Vehicle, make_road_user


class _Class(NamedTuple):
    share: float  # of the flow on the road. The shares are assumed, not counted.
    sumo_name: str  # It brings SUMO's default acceleration and braking.
    gap: float  # m to the one ahead in a queue


_CLASSES = {
    "saloon": _Class(0.18, "passenger", 2.0),
    "hatchback": _Class(0.19, "passenger", 2.0),
    "suv": _Class(0.19, "passenger", 2.0),
    "van": _Class(0.18, "delivery", 2.0),
    "bus": _Class(0.1, "bus", 2.5),
    "lorry": _Class(0.08, "truck", 2.5),
    "cyclist": _Class(0.08, "bicycle", 1.0),
}
# Arrivals an hour on each lane, near what such a junction can carry.
_SIGNALS_FLOW, _GIVE_WAY_FLOW, _BEND_FLOW = 370, 400, 800
_TURN_WEIGHT = 0.3  # of a turn at a right angle, against 1 for going straight on
_BUS_STOP_START, _BUS_STOP_LENGTH = 30.0, 15.0  # m past the junction
_DWELL = (8.0, 20.0)  # s at a bus stop
_NARROW_SIZE = (8.0, 2.3)  # m: the longest and widest vehicle in narrow streets
_WALKERS_FLOW = 45  # an hour, from the far end of each arm
_WALKERS_NEARBY = 3  # on each arm, who set out near the junction before the recording
_WALKERS_LEAD = 45.0  # s before the recording, at most
_END_MARGIN = 3.0  # m from an arm's end at which a trip begins or ends


class Departure(NamedTuple):
    time: float  # s
    name: str
    vehicle: Vehicle
    elements: list[Element]


def largest_size(layout: Layout) -> tuple[float, float]:
    """The greatest length and width of any vehicle."""
    return _NARROW_SIZE if is_narrow(layout) else (SIZES["bus"][0][1], SIZES["bus"][1][1])


def draw_demand(
    layout: Layout, network: Network, warm: float, end: float, rng: np.random.Generator
) -> list[Departure]:
    """In order of time until `end`. From `warm` on, everyone enters at the far end of an arm."""
    departures = [*_drivers(layout, network, end, rng), *_walkers(layout, network, warm, end, rng)]
    return sorted(departures, key=lambda departure: departure.time)


def _arrivals(hourly: float, end: float, rng: np.random.Generator) -> Array:
    return np.sort(rng.uniform(0, end, rng.poisson(hourly * end / 3600)))


def _drivers(layout: Layout, network: Network, end: float, rng: np.random.Generator) -> Iterator[Departure]:
    flow = _BEND_FLOW if len(layout.arms) == 2 else _SIGNALS_FLOW if layout.has_signals else _GIVE_WAY_FLOW
    shares = [group.share for group in _CLASSES.values()]
    for origin, arm in enumerate(layout.arms):
        weights = _exit_weights(layout, network, origin)
        for count, time in enumerate(_arrivals(flow * arm.lanes, end, rng) if weights.any() else ()):
            kind = str(rng.choice(list(_CLASSES), p=shares))
            length, width = np.minimum([rng.uniform(*span) for span in SIZES[kind][:2]], largest_size(layout))
            vehicle, name = make_road_user(kind, rng, length, width), f"{kind}_{origin}_{count}"
            way_out = f"out{rng.choice(len(weights), p=weights / weights.sum())}"
            trip = element(
                "trip",
                *(_bus_stop(network, way_out, rng) if kind == "bus" else ()),
                id=name,
                type=name,
                depart=f"{time:.1f}",
                from_=f"in{origin}",
                to=way_out,
                departLane="first" if kind == "cyclist" else "best",
                departPosLat="right" if kind == "cyclist" else "center",
                departPos=length + _END_MARGIN,
                departSpeed="max",
                arrivalPos=-_END_MARGIN,
            )
            yield Departure(time, name, vehicle, [_driver_type(name, vehicle), trip])


def _exit_weights(layout: Layout, network: Network, origin: int) -> Array:
    """Most go straight on, and into wide streets. Nobody takes a turn that the network lacks."""
    reached = [name for name, lane in network.lanes.items() if lane.edge == f"in{origin}"]
    for name in reached:
        reached += [after for after in network.successors.get(name, []) if after not in reached]
    edges = {network.lanes[name].edge for name in reached} - {f"out{origin}"}
    ahead = -np.cos([bearing(arm) - bearing(layout.arms[origin]) for arm in layout.arms])
    lanes = np.array([arm.lanes * (f"out{i}" in edges) for i, arm in enumerate(layout.arms)])
    return np.asarray(lanes * _TURN_WEIGHT ** (1 - ahead))


def _bus_stop(network: Network, edge: str, rng: np.random.Generator) -> list[Element]:
    lane, end = network.kerb_lane(edge), _BUS_STOP_START + _BUS_STOP_LENGTH
    if network.lanes[lane].length < end + 2 * _END_MARGIN:
        return []
    return [element("stop", lane=lane, startPos=_BUS_STOP_START, endPos=end, duration=rng.uniform(*_DWELL))]


def _driver_type(name: str, vehicle: Vehicle) -> Element:
    group = _CLASSES[vehicle.kind]
    return element(
        "vType",
        id=name,
        vClass=group.sumo_name,
        length=vehicle.size[0],
        width=vehicle.size[1],
        minGap=group.gap,
        # The default, Krauss's model, draws a new acceleration every step.
        carFollowModel="IDM",
        latAlignment="right" if vehicle.kind == "cyclist" else "center",
        minGapLat=0.5,
        # Nothing on wheels moves sideways without moving forwards.
        lcMaxSpeedLatStanding=0,
        lcMaxSpeedLatFactor=0.25,
    )


def _walkers(
    layout: Layout, network: Network, warm: float, end: float, rng: np.random.Generator
) -> Iterator[Departure]:
    """Each makes for the same arm or the next. An arm takes minutes to walk, so some start nearby."""
    order = anticlockwise(layout)
    for at, origin in enumerate(order):
        if not is_walkable(layout.arms[origin]):
            continue
        goals = [
            i for i in (order[at - 1], origin, order[(at + 1) % len(order)]) if is_walkable(layout.arms[i])
        ]
        starts = [(time, np.inf) for time in _arrivals(_WALKERS_FLOW, end, rng)]
        starts += [(warm - rng.uniform(1, _WALKERS_LEAD), rng.uniform(5, 50)) for _ in range(_WALKERS_NEARBY)]
        for count, (time, distance) in enumerate(starts):
            first = f"{rng.choice(['in', 'out'])}{origin}"
            last = str(
                rng.choice([f"{way}{i}" for i in goals for way in ("in", "out") if f"{way}{i}" != first])
            )
            person, name = make_road_user("pedestrian", rng), f"pedestrian_{origin}_{count}"
            length, width, _ = person.size
            walk = element("walk", from_=first, to=last, arrivalPos=_position(network, last, np.inf))
            place = _position(network, first, distance)
            elements = [
                element("vType", id=name, vClass="pedestrian", length=length, width=width),
                element("person", walk, id=name, type=name, depart=f"{time:.1f}", departPos=place),
            ]
            yield Departure(time, name, person, elements)


def _position(network: Network, edge: str, distance: float) -> float:
    """SUMO's position on an edge at a distance from the junction, or near the arm's end if that is closer."""
    length = network.lanes[f"{edge}_0"].length
    distance = min(distance, max(length - _END_MARGIN, length / 2))
    return distance if edge.startswith("out") else length - distance
