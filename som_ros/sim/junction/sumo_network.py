"""Turns a layout into a SUMO network. Arm i has the edges `in{i}` and `out{i}`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely.ops import substring

from som_ros.core.geometry import Array
from som_ros.sim.junction.plan import Arm, Layout
from som_ros.sim.junction.sumo_programs import element, run_program, write_xml

SIGNAL_CYCLE = 70  # s
_SPEED_LIMIT, _NARROW_SPEED_LIMIT = 50 / 3.6, 30 / 3.6  # m/s
_TURN_ACCELERATION = 3.0  # m/s² sideways, which sets the speed through a turn
_NARROW_LANE = 3.0  # m. Below it a street is slow, its corners are tight, and its vehicles are short.
_CORNER_RADIUS, _NARROW_CORNER_RADIUS = 9.0, 5.0  # m
_RING_LANE_WIDTH = 4.2  # m
_RING_VERGE = 1.0  # m outside the ring's lane, over which a bus's nose swings
_MIN_PAVEMENT = 1.0  # m, for anyone to walk on it
_KERB_CLEARANCE = 0.7  # m of a pavement on which nobody walks
_CROSSING_WIDTH = 3.0  # m
_ZEBRA_PHASES = (("G", "r", 42), ("y", "r", 3), ("r", "r", 2), ("r", "G", 14), ("r", "r", 9))  # road, foot, s


@dataclass(frozen=True, eq=False)
class Lane:
    edge: str
    use: str  # "road", "turn" (inside a junction), "verge", "pavement", "crossing" or "walkingarea"
    shape: Array  # (n, 2): the centre line, or a walking area's outline
    width: float
    length: float


@dataclass(frozen=True, eq=False)
class Network:
    path: Path
    lanes: dict[str, Lane]
    junctions: list[Array]  # (n, 2) outlines
    successors: dict[str, list[str]]  # The lanes that vehicles can enter from a lane's end.

    def lanes_for(self, *uses: str) -> list[Lane]:
        return [lane for lane in self.lanes.values() if lane.use in uses]

    def kerb_lane(self, edge: str) -> str:
        """The rightmost lane of an edge that vehicles use."""
        return next(name for name, lane in self.lanes.items() if lane.edge == edge and lane.use == "road")


def is_narrow(layout: Layout) -> bool:
    return min(arm.lane_width for arm in layout.arms) < _NARROW_LANE


def is_walkable(arm: Arm) -> bool:
    return arm.pavement >= _MIN_PAVEMENT


def bearing(arm: Arm, radius: float = 10.0) -> float:
    """The direction from the origin in which an arm passes a radius."""
    x, y = _beyond(arm, radius)[0]
    return float(np.arctan2(y, x))


def anticlockwise(layout: Layout) -> list[int]:
    return sorted(range(len(layout.arms)), key=lambda i: bearing(layout.arms[i]))


def build_network(layout: Layout, folder: Path) -> Network:
    nodes, edges = _roundabout(layout) if layout.kind == "roundabout" else _junction(layout)
    # An arm's two ways end at separate nodes, or people would walk round its end in place of crossing.
    for i, arm in enumerate(layout.arms):
        nodes += [_node(f"{end}{i}", arm.centre_line[-1], "dead_end") for end in ("source", "sink")]
    crossed = [i for i, arm in enumerate(layout.arms) if is_walkable(arm)]
    crossings = [
        element(
            "crossing",
            node=f"entry{i}" if layout.kind == "roundabout" else "middle",
            edges=f"in{i} out{i}",
            priority=True,
            width=_CROSSING_WIDTH,
        )
        for i in (crossed[:1] if len(layout.arms) == 2 else crossed)
    ]
    path = folder / "net.xml"
    run_program(
        "netconvert",
        {
            "node-files": write_xml(folder / "nodes.xml", "nodes", nodes),
            "edge-files": write_xml(folder / "edges.xml", "edges", edges),
            "connection-files": write_xml(folder / "crossings.xml", "connections", crossings),
            "output-file": path,
            "offset.disable-normalization": True,
            "no-turnarounds": True,
            "precision": 3,
            "default.junctions.radius": _NARROW_CORNER_RADIUS if is_narrow(layout) else _CORNER_RADIUS,
            "junctions.corner-detail": 8,
            "junctions.internal-link-detail": 12,
            "junctions.limit-turn-speed": _TURN_ACCELERATION,
            "junctions.limit-turn-speed.min-angle": 5,
            "tls.cycle.time": SIGNAL_CYCLE,
        },
    )
    tree = ElementTree.parse(path)
    if layout.has_signals and len(layout.arms) == 2:
        _time_zebra(tree.getroot())
        tree.write(path)
    return _read(path, tree.getroot())


def _junction(layout: Layout) -> tuple[list[Element], list[Element]]:
    nodes = [_node("middle", np.zeros(2), "traffic_light" if layout.has_signals else "priority")]
    edges = []
    for i, arm in enumerate(layout.arms):
        edges += _both_ways(layout, i, "middle", arm.centre_line)
    return nodes, edges


def _roundabout(layout: Layout) -> tuple[list[Element], list[Element]]:
    """The ring has one lane, beside the island. With two, SUMO's vehicles lock or run through each other."""
    radius, order = layout.island_radius, anticlockwise(layout)
    speed = np.sqrt(_TURN_ACCELERATION * (radius + _RING_LANE_WIDTH / 2))
    nodes, edges = [], []
    for i, following in zip(order, order[1:] + order[:1], strict=True):
        arm, other = layout.arms[i], layout.arms[following]
        line = _beyond(arm, radius)
        nodes.append(_node(f"entry{i}", line[0], "priority"))
        edges += _both_ways(layout, i, f"entry{i}", line)
        start = bearing(arm, radius)
        turns = start + np.linspace(0, (bearing(other, radius) - start) % (2 * np.pi), 16)
        arc = radius * np.column_stack([np.cos(turns), np.sin(turns)])
        ring = Arm(arc, 1, _RING_LANE_WIDTH, min(arm.pavement, other.pavement), _RING_VERGE)
        edges.append(_edge(f"ring{i}", (f"entry{i}", f"entry{following}"), arc, ring, speed, priority=3))
    names = {"nodes": " ".join(f"entry{i}" for i in order), "edges": " ".join(f"ring{i}" for i in order)}
    return nodes, [*edges, element("roundabout", **names)]


def _beyond(arm: Arm, radius: float) -> Array:
    line = shapely.LineString(arm.centre_line)
    along = np.linspace(0, line.length, 500)
    distances = np.hypot(*shapely.get_coordinates(shapely.line_interpolate_point(line, along)).T)
    start = np.interp(radius, np.maximum.accumulate(distances), along)
    return np.array(substring(line, start, line.length).coords)


def _node(name: str, place: Array, kind: str) -> Element:
    return element("node", id=name, x=place[0], y=place[1], type=kind)


def _both_ways(layout: Layout, i: int, node: str, line: Array) -> list[Element]:
    arm, speed = layout.arms[i], _NARROW_SPEED_LIMIT if is_narrow(layout) else _SPEED_LIMIT
    if len(line) > 2:
        # SUMO's drivers do not slow down for a curve between junctions.
        steps = np.diff(line, axis=0) @ [1, 1j]
        spans = np.maximum((np.abs(steps[1:]) + np.abs(steps[:-1])) / 2, 5.0)
        curvature = np.max(np.abs(np.angle(steps[1:] * steps[:-1].conj())) / spans)
        speed = min(speed, np.sqrt(_TURN_ACCELERATION / max(curvature, 1e-6)))
    priority = 2 if i in _main_street(layout) else 1
    return [
        _edge(f"in{i}", (f"source{i}", node), line[::-1], arm, speed, priority),
        _edge(f"out{i}", (node, f"sink{i}"), line, arm, speed, priority),
    ]


def _main_street(layout: Layout) -> tuple[int, int]:
    """The two arms with the most lanes, and of those the most nearly in line."""
    arms, turns = layout.arms, [bearing(arm) for arm in layout.arms]
    pairs = [(i, j) for i in range(len(arms)) for j in range(i)]
    return max(pairs, key=lambda p: arms[p[0]].lanes + arms[p[1]].lanes - np.cos(turns[p[0]] - turns[p[1]]))


def _edge(name: str, ends: tuple[str, str], line: Array, arm: Arm, speed: float, priority: int) -> Element:
    """Lanes count from the right: the pavement, the parking strip with the kerb, and then the traffic's."""
    lanes = []
    if is_walkable(arm):
        clearance = min(_KERB_CLEARANCE, arm.pavement / 3)
        lanes.append((arm.pavement - clearance, "allow", "pedestrian"))
        lanes.append((arm.parking + clearance, "disallow", "all"))
    lanes += [(arm.lane_width, "disallow", "pedestrian")] * arm.lanes
    return element(
        "edge",
        *(element("lane", index=i, width=w, **{rule: who}) for i, (w, rule, who) in enumerate(lanes)),
        id=name,
        from_=ends[0],
        to=ends[1],
        numLanes=len(lanes),
        speed=speed,
        priority=priority,
        shape=" ".join(f"{x:.3f},{y:.3f}" for x, y in line),
    )


def _time_zebra(net: Element) -> None:
    """netconvert would stop the traffic only briefly where there is no cross street."""
    links = sorted((int(c.attrib["linkIndex"]), c.attrib["from"]) for c in net.iterfind("connection[@tl]"))
    for logic in net.iterfind("tlLogic"):
        logic[:] = [
            element("phase", duration=s, state="".join(foot if e[0] == ":" else road for _, e in links))
            for road, foot, s in _ZEBRA_PHASES
        ]


def _read(path: Path, net: Element) -> Network:
    lanes = {
        lane.attrib["id"]: Lane(
            edge.attrib["id"],
            _use(edge, lane),
            _points(lane),
            float(lane.get("width", 3.2)),  # SUMO leaves out its default.
            float(lane.attrib["length"]),
        )
        for edge in net.iterfind("edge")
        for lane in edge.iterfind("lane")
    }
    successors: dict[str, list[str]] = {}
    for link in (connection.attrib for connection in net.iterfind("connection")):
        before, after = f"{link['from']}_{link['fromLane']}", f"{link['to']}_{link['toLane']}"
        if {lanes[before].use, lanes[after].use} <= {"road", "turn"}:
            successors.setdefault(before, []).append(link.get("via", after))
    junctions = [_points(node) for node in net.iterfind("junction[@shape]") if node.get("type") != "dead_end"]
    return Network(path, lanes, junctions, successors)


def _use(edge: Element, lane: Element) -> str:
    if function := edge.get("function"):
        return "turn" if function == "internal" else function
    if lane.get("allow") == "pedestrian":
        return "pavement"
    return "verge" if lane.get("disallow") == "all" else "road"


def _points(item: Element) -> Array:
    return np.array([point.split(",") for point in item.attrib["shape"].split()], float)
