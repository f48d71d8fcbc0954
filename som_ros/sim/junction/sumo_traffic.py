"""Traffic on a layout, from SUMO."""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import numpy as np

from som_ros.core.geometry import Array
from som_ros.sim.junction.accidents import without_accidents
from som_ros.sim.junction.bodies import driven, walked
from som_ros.sim.junction.plan import STEP, Layout, Roads, Trip
from som_ros.sim.junction.sumo_demand import Departure, draw_demand
from som_ros.sim.junction.sumo_network import SIGNAL_CYCLE, Network, build_network
from som_ros.sim.junction.sumo_programs import run_program, write_xml
from som_ros.sim.junction.sumo_roads import road_surfaces

_WARM_UP = 80.0  # s, at least, for the streets to fill
_RUN_IN, _RUN_OUT = 150, 20  # frames followed before and after those asked for, so that bodies have settled
_SUBLANE = 0.8  # m
_PATIENCE = 30  # s after which a driver squeezes past one who blocks the junction, so that it never locks


def simulate_traffic(
    layout: Layout, frames: int, rng: np.random.Generator, margin: int = 15
) -> tuple[Roads, list[Trip]]:
    """The roads, which depend on the layout alone, and the trips from frame -margin to frames + margin.

    Frame 0 finds the streets full, at a random moment of the signals' cycle.
    """
    first = round((_WARM_UP + rng.uniform(0, SIGNAL_CYCLE)) / STEP)  # SUMO's step at frame -margin
    last = first + frames + 2 * margin
    with TemporaryDirectory(prefix="som_sumo_") as folder:
        network = build_network(layout, Path(folder))
        departures = draw_demand(layout, network, first * STEP, last * STEP, rng)
        tracks = _run(network, departures, range(first - _RUN_IN, last + _RUN_OUT), int(rng.integers(2**31)))
    trips = []
    for number, (_, name, vehicle, _) in enumerate(departures):
        if name not in tracks:
            continue
        steps, points, yaw = tracks[name][:, 0], tracks[name][:, 1:3], tracks[name][0, 3]
        wanted = (steps >= first) & (steps <= last)
        if wanted.sum() >= 2:
            places = (
                walked(points, yaw) if vehicle.kind == "pedestrian" else driven(points, yaw, vehicle.size[0])
            )
            # Its radio sends this name, so it must not tell the kind and the arm, as SUMO's does.
            start = int(steps[wanted][0]) - first - margin
            trips.append(Trip(f"user{number}", vehicle, start, places[wanted]))
    roads = road_surfaces(layout, network)
    return roads, without_accidents(trips, roads)


def _run(network: Network, departures: list[Departure], steps: range, seed: int) -> dict[str, Array]:
    """By name, (n, 4) rows of the step, the front's x and y, and the yaw."""
    folder = network.path.parent
    routes = (element for departure in departures for element in departure.elements)
    run_program(
        "sumo",
        {
            "net-file": network.path,
            "route-files": write_xml(folder / "routes.xml", "routes", routes),
            "xml-validation.net": "never",
            "xml-validation.routes": "never",
            "seed": seed,
            "step-length": STEP,
            "step-method.ballistic": True,
            "end": f"{steps.stop * STEP:.1f}",
            "lateral-resolution": _SUBLANE,
            # Nobody may vanish from a queue or jump ahead.
            "time-to-teleport": -1,
            "collision.action": "none",
            "ignore-junction-blocker": _PATIENCE,
            "fcd-output": folder / "fcd.xml",
            "fcd-output.attributes": "x,y,angle",
            "device.fcd.begin": f"{steps.start * STEP:.1f}",
            "precision": 4,
            "no-step-log": True,
        },
    )
    rows: dict[str, list[tuple[float, ...]]] = {}
    for _, element in ElementTree.iterparse(folder / "fcd.xml"):
        if element.tag == "timestep":
            step = round(float(element.attrib["time"]) / STEP)
            for user in (child.attrib for child in element):
                yaw = np.radians(90 - float(user["angle"]))  # from a compass bearing
                rows.setdefault(user["id"], []).append((step, float(user["x"]), float(user["y"]), yaw))
            element.clear()
    return {name: np.array(track) for name, track in rows.items()}
