"""Sets out the street furniture and the parked cars along the kerbs."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import shapely

from som_ros.core.geometry import Pose, as_complex, as_pairs
from som_ros.sim.junction import furniture
from som_ros.sim.junction.kerbs import KERB_HEIGHT, Spot, edges, is_inside, islands, stop_lines
from som_ros.sim.junction.plan import Area
from som_ros.sim.junction.plot import HEADROOM, Part, Plot
from som_ros.sim.vehicles import CARS, make_vehicle

_REACH = 100.0  # m from the middle. The kerbs further out are bare.
_MAX_PARKED = 18  # The nearest ones. Each has as many triangles as a building.
_MAX_TREES = 50
_POST_ROOM = 0.3  # m round the axis of a post or a trunk
_MAX_SPAN = 42.0  # m, of a gantry


def furnish(plot: Plot, has_signals: bool, rng: np.random.Generator) -> None:
    """The things that have fewest places to go come first."""
    if has_signals:
        _signals(plot)
    spots = [spot for spot in _spots(plot, (3, 6), rng) if 20 < abs(spot[0]) < 70]
    for add, wanted in (_gantry, rng.choice([0, 1, 2], p=[0.2, 0.5, 0.3])), (_shelter, rng.integers(1, 3)):
        for index in rng.permutation(len(spots)):
            if wanted and add(plot, spots[index], rng):
                wanted -= 1
    height = rng.uniform(7, 10)
    for place, heading in _spots(plot, (24, 36), rng):
        if (foot := plot.verge(place, -1j * heading, _POST_ROOM)) is not None:
            plot.add(furniture.lamp_post(height, min(abs(foot - place) + 0.5, 3.5)), plot.pose(foot, heading))
    for place, heading in _spots(plot, (12, 50), rng):
        if (foot := plot.verge(place, -1j * heading, _POST_ROOM)) is not None:
            plot.add(furniture.sign(rng), plot.pose(foot, heading))
    _trees(plot, rng)
    _parked_cars(plot, rng)


def _spots(plot: Plot, gaps: tuple[float, float], rng: np.random.Generator) -> Iterator[Spot]:
    """At gaps between two lengths, from the middle outwards."""
    spots = []
    for kerb in edges(plot.road, 1.0):
        stations = np.cumsum(rng.uniform(*gaps, int(len(kerb.places) / gaps[0]) + 1)).astype(int)
        stations = stations[stations < len(kerb.places)]
        spots += list(zip(kerb.places[stations].tolist(), kerb.headings[stations].tolist(), strict=True))
    return (spot for spot in sorted(spots, key=lambda spot: abs(spot[0])) if abs(spot[0]) < _REACH)


def _rise(plot: Plot, foot: complex, other: complex) -> float:
    """m from the pavement at `foot` up to the highest ground on the way to another place."""
    heights = plot.ground(as_pairs(np.linspace(foot, other, 8)))
    return float(heights.max() - heights[0]) - KERB_HEIGHT


def _signals(plot: Plot) -> None:
    stops = stop_lines(plot.roads.lanes)
    for place, heading in stops:
        offsets = np.array([(other - place) / heading for other, _ in stops])
        if ((np.abs(offsets) < 6) & (offsets.imag < -1)).any():
            continue  # The lane on the right has this approach's signal.
        for back in 0.5, 2.5, 4.5:
            if (foot := plot.verge(place - back * heading, -1j * heading, _POST_ROOM)) is not None:
                clearance = furniture.GANTRY_CLEARANCE + _rise(plot, foot, place)
                if plot.add(furniture.signal(abs(foot - place) + 1, clearance), plot.pose(foot, heading)):
                    break


def _gantry(plot: Plot, spot: Spot, rng: np.random.Generator) -> bool:
    place, heading = spot
    across = place + 1j * heading * np.arange(1, _MAX_SPAN, 0.5)
    other_kerb = across[is_inside(plot.road, across).argmin() - 1]
    near, far = plot.verge(place, -1j * heading, _POST_ROOM), plot.verge(other_kerb, 1j * heading, _POST_ROOM)
    if near is None or far is None or abs(other_kerb - place) < 5 or abs(far - near) > _MAX_SPAN:
        return False
    drop = float(-np.diff(plot.ground(as_pairs(np.array([near, far]))))[0])
    clearance = furniture.GANTRY_CLEARANCE + _rise(plot, near, far)
    return plot.add(furniture.gantry(abs(far - near), clearance, drop, rng), plot.pose(near, heading))


def _shelter(plot: Plot, spot: Spot, rng: np.random.Generator) -> bool:
    foot = plot.verge(spot[0], -1j * spot[1], 0.95)
    return foot is not None and plot.add(furniture.shelter(rng), plot.pose(foot, spot[1]))


def _trees(plot: Plot, rng: np.random.Generator) -> None:
    """On islands, in the parking strips, and on the verge."""
    wooded, size = rng.uniform((0.25, 2.2), (0.9, 4.0))
    middles = as_complex(shapely.get_coordinates(shapely.point_on_surface(islands(plot.road))))
    spots = [(complex(middle), 1 + 0j) for middle in middles if rng.random() < 0.7]
    planted = 0
    for place, heading in spots + [spot for spot in _spots(plot, (7, 13), rng) if rng.random() < wooded]:
        bay = place + 0.7j * heading
        has_bay = is_inside(plot.roads.parking, np.array(bay)) and rng.random() < 0.6
        foot = bay if has_bay else plot.verge(place, -1j * heading, _POST_ROOM)
        if foot is None or planted == _MAX_TREES:
            continue
        radius = size * rng.uniform(0.75, 1.25)
        lean = float(np.clip(radius - plot.room(foot), 0, 0.3 * radius))
        radius = min(radius, plot.room(foot) + lean)
        # A crown is pruned where it would hang low over the road.
        for clearance in rng.uniform(2.8, 4.2), HEADROOM + 0.1 * radius + rng.uniform(0, 0.6):
            parts = furniture.tree(radius, clearance, min(lean, 0.3 * radius), rng)
            if radius > 1 and plot.add(parts, plot.pose(foot, heading)):
                planted += 1
                break


def _parked_cars(plot: Plot, rng: np.random.Generator) -> None:
    strips: Area = plot.roads.parking.buffer(0.2)
    taken, parked = rng.uniform(0.35, 0.8), 0
    for place, heading in _spots(plot, (6, 7.5), rng):
        if (
            parked == _MAX_PARKED
            or rng.random() > taken
            or not is_inside(strips, np.array(place + 1j * heading))
        ):
            continue
        car = make_vehicle(str(rng.choice([*CARS, "van"], p=[0.3, 0.3, 0.28, 0.12])), rng)
        middle = place + 1j * heading * (car.size[1] / 2 + 0.12)
        heights = plot.ground(as_pairs(middle + heading * np.array([0, 1, 1j])))
        ahead, left = np.arctan(heights[1:] - heights[0])
        pose = Pose.from_rpy((middle.real, middle.imag, heights[0]), (left, -ahead, float(np.angle(heading))))
        if strips.contains(Part("metal", car.mesh.moved(pose)).outline):
            parked += plot.add([Part("metal", car.mesh)], pose, is_parked=True)
