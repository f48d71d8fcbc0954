"""Finds a junction in the room between a scene's buildings. Lengths are in metres."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import shapely
from scipy import ndimage
from shapely.ops import substring

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.sim.junction.layouts import ARM_LENGTH
from som_ros.sim.junction.plan import Arm, Kind, Layout, Roads
from som_ros.sim.junction.sumo_network import build_network
from som_ros.sim.junction.sumo_roads import road_surfaces
from som_ros.sim.junction.survey import Raster, Survey

_LANE, _NARROW_LANE = 3.2, 2.6
_PAVEMENT, _NARROW_PAVEMENT, _WIDE_PAVEMENT = 2.0, 1.0, 4.5
# The width left unused on each side, the widest lane and the widest pavement, in the order they are tried.
_FITS = (0.0, _LANE, _WIDE_PAVEMENT), (1.5, _LANE, _PAVEMENT), (3.0, _NARROW_LANE, _NARROW_PAVEMENT)
_WALL_GAP = 0.15
_HALF_WIDTH = _NARROW_LANE + _NARROW_PAVEMENT + _WALL_GAP  # of the narrowest street
_PASSABLE = _HALF_WIDTH - 0.4  # The raster's clearance falls so far short along a street's middle.
_SHORTEST_ARM, _GOOD_ARM = 30.0, 50.0
_OPEN = 20.0  # of clearance, beyond which more is no better
_STRIDE, _BLOCK = 5.0, 80
_LEAST_ANGLE = np.radians(50)  # between two arms
_BEARINGS = np.radians(np.arange(0, 360, 2))
_MOST_PLACES, _MOST_TRIALS = 1500, 24  # for each kind of site, which bounds the time of a hopeless search
# The least count of arms, their length and the enclosure of each kind of site, from the best down.
_WISHES = (3, _GOOD_ARM, 0.5), (3, _SHORTEST_ARM, 0.5), (3, _GOOD_ARM, 0.25), (2, _SHORTEST_ARM, 0.5)
_KINDS: dict[int, Kind] = {2: "bend", 3: "tee", 4: "crossing"}


def find_junction(survey: Survey, rng: np.random.Generator, name: str) -> tuple[Array, Layout, Roads]:
    """A (2,) place, and streets about it as the origin whose carriageway and footway touch no wall.

    It is a junction among buildings if the scene has one, or else a bend, or a street that passes a building.
    """
    for sites in _sites(survey, rng):
        trials = (
            (place, walls, layout)
            for place, lines in sites
            for walls in [survey.about(np.append(place, 0)).walls_near(np.zeros(2), ARM_LENGTH + _OPEN)]
            for layout in _layouts(lines, [_room(survey.clearance, place, walls, line) for line in lines])
        )
        for place, walls, layout in islice(trials, _MOST_TRIALS):
            # Long vehicles cut corners, so only the roads as SUMO builds them tell whether they fit.
            with TemporaryDirectory(prefix="som_sumo_") as folder:
                roads = road_surfaces(layout, build_network(layout, Path(folder)))
            if not walls.intersects(roads.carriageway) and not walls.intersects(roads.footway.buffer(-0.3)):
                return place, layout, roads
    raise SomError(
        f"{name} has no room for a street, which needs {2 * _SHORTEST_ARM:g} by {2 * _HALF_WIDTH:g} m"
        " of open ground beside a building; lengths must be in metres, with z up"
    )


def _sites(survey: Survey, rng: np.random.Generator) -> Iterator[Iterator[tuple[Array, list[Array]]]]:
    """Places with their arms' centre lines, the better kinds of site first."""
    clearance, values = survey.clearance, survey.clearance.values
    # Where streets meet there is more room than anywhere near.
    crests = (values == ndimage.maximum_filter(values, 5)) & (values > _HALF_WIDTH) & (values < 1.5 * _OPEN)
    crests &= values > 0.75 * ndimage.maximum_filter(values, 21)
    places = _some(clearance, crests, rng)
    for count, length, enclosure in _WISHES:
        enclosed = (place for place in places if _enclosure(survey, place) >= enclosure)
        yield _with_arms(
            clearance, ((place, _openings(clearance, place)) for place in enclosed), count, length
        )
    places = _some(clearance, crests | (np.abs(values - 2 * _LANE - _PAVEMENT - 1) < 0.5), rng)
    passing = ((place, _through(clearance, place)) for place in places if _enclosure(survey, place) > 0)
    yield _with_arms(clearance, passing, 2, _SHORTEST_ARM)


def _some(clearance: Raster, mask: Array, rng: np.random.Generator) -> Array:
    """Places by blocks in a random order, so that a square weighs no more than a corner. Roomy ones lead."""
    cells = rng.permutation(np.argwhere(mask))
    cells = cells[np.argsort(-clearance.values[tuple(cells.T)].round(), kind="stable")]
    turns = rng.random(np.array(mask.shape) // _BLOCK + 1)[tuple(cells.T // _BLOCK)]
    return np.asarray(cells[np.argsort(turns, kind="stable")[:_MOST_PLACES]] + clearance.corner)


def _with_arms(
    clearance: Raster, places: Iterator[tuple[Array, list[float]]], count: int, length: float
) -> Iterator[tuple[Array, list[Array]]]:
    for place, bearings in places:
        if len(bearings) >= count:
            lines = [_follow(clearance, place, bearing) for bearing in bearings]
            if len(lines := [line for line in lines if shapely.LineString(line).length >= length]) >= count:
                yield place, lines[: max(_KINDS)]


def _rays(place: Array, bearings: Array, length: float) -> Array:
    """(bearings, n, 2) places, two metres apart."""
    ahead = np.column_stack([np.cos(bearings), np.sin(bearings)])
    return np.asarray(place + ahead[:, None] * np.arange(2.0, length + 1, 2)[:, None])


def _enclosure(survey: Survey, place: Array) -> float:
    """The share of bearings with a wall nearby."""
    return float((survey.built(_rays(place, _BEARINGS, 2 * _OPEN)).max(axis=1) > 0.5).mean())


def _corridors(clearance: Raster, place: Array, bearings: Array, length: float) -> tuple[Array, Array]:
    """The least clearance along each bearing, and how well it keeps to the middle of a street."""
    room = np.minimum(clearance(_rays(place, bearings, length)), _OPEN)
    return room.min(axis=1), room.min(axis=1) + room.mean(axis=1)


def _openings(clearance: Raster, place: Array) -> list[float]:
    """The bearings of the streets that leave a place, the widest first."""
    least, merit = _corridors(clearance, place, _BEARINGS, _SHORTEST_ARM)
    is_open = _corridors(clearance, place, _BEARINGS, 2 * _OPEN)[0] > 0
    bearings = []
    while (is_left := least > _PASSABLE).any():
        best = np.flatnonzero(is_left)[merit[is_left].argmax()]
        bearings.append(float(_BEARINGS[best]))
        # Another street lies beyond a building.
        gaps, _ = ndimage.label(np.roll(is_open if is_open[best] else is_left, len(least) // 2 - best))
        is_same = np.roll(gaps == gaps[len(least) // 2], best - len(least) // 2)
        least = np.where(is_same | (np.cos(_BEARINGS - _BEARINGS[best]) > np.cos(_LEAST_ANGLE)), 0, least)
    return bearings


def _through(clearance: Raster, place: Array) -> list[float]:
    """The two bearings of the roomiest straight street through a place."""
    least = _corridors(clearance, place, _BEARINGS, _SHORTEST_ARM)[0].reshape(2, -1).min(axis=0)
    bearing = float(_BEARINGS[least.argmax()])
    return [bearing, bearing + np.pi] if least.max() > _PASSABLE else []


def _follow(clearance: Raster, place: Array, bearing: float) -> Array:
    """A street's (n, 2) centre line from a place, and relative to it, for as long as there is room."""
    points, turns = [np.zeros(2)], np.radians(np.arange(-12, 13))
    while len(points) <= ARM_LENGTH / _STRIDE:
        here = place + points[-1]
        if len(points) > 3:
            least, merit = _corridors(clearance, here, bearing + turns, _SHORTEST_ARM)
            if least.max() > _PASSABLE:
                # A turn must gain room, or the line would swerve towards every side street.
                bearing += turns[(merit - 12 * np.abs(turns)).argmax()]
        step = _STRIDE * np.array([np.cos(bearing), np.sin(bearing)])
        if clearance(here + np.outer([0.3, 0.6, 1], step)).min() < _PASSABLE:
            break
        points.append(points[-1] + step)
    line = np.array(points * 2 if len(points) == 1 else points)
    return np.array(shapely.LineString(line).simplify(0.3).coords)


def _room(clearance: Raster, place: Array, walls: Any, line: Array) -> tuple[float, float]:
    """How much of an arm to keep, and the half width of that. A far narrows would spoil all of it."""
    street = shapely.LineString(line)
    along = np.arange(0, street.length + 0.1, 1.0)
    points = shapely.line_interpolate_point(street, along)
    # The raster knows where the ground ends, and the walls themselves are exact.
    widths = np.minimum(
        clearance(place + shapely.get_coordinates(points)) + 0.5, shapely.distance(walls, points)
    )
    widths = np.minimum.accumulate(widths) - _WALL_GAP
    near = np.interp(_GOOD_ARM, along, widths)
    last = np.flatnonzero(widths >= min(near, max(0.85 * near, _HALF_WIDTH)))[-1]
    return float(along[last]), float(widths[last])


def _layouts(lines: list[Array], rooms: list[tuple[float, float]]) -> Iterator[Layout]:
    """The widest that the streets hold, and then narrower ones for tight corners."""
    if min(half for _, half in rooms) < _HALF_WIDTH - _WALL_GAP:
        return
    if len(lines) == 2:
        rooms = [(length, min(half for _, half in rooms)) for length, _ in rooms]
    lines = [
        np.array(substring(shapely.LineString(line), 0, length).coords)
        for line, (length, _) in zip(lines, rooms, strict=True)
    ]
    tried = []
    for spare, widest_lane, widest_pavement in _FITS:
        sections = [_section(half - spare, widest_lane, widest_pavement) for _, half in rooms]
        if sections not in tried:
            tried.append(sections)
            arms = tuple(Arm(line, *section) for line, section in zip(lines, sections, strict=True))
            if _are_apart(arms):
                yield Layout(_KINDS[len(arms)], arms, has_signals=True)


def _are_apart(arms: tuple[Arm, ...]) -> bool:
    """Two that were followed across the same open ground would send vehicles through each other."""
    strips = [
        substring(line, _SHORTEST_ARM - _STRIDE, line.length).buffer(arm.lanes * arm.lane_width)
        for arm in arms
        for line in [shapely.LineString(arm.centre_line)]
    ]
    return not any(one.intersects(other) for one, other in combinations(strips, 2))


def _section(half_width: float, widest_lane: float, widest_pavement: float) -> tuple[int, float, float]:
    """Lanes each way, their width and the pavement's."""
    lanes = int(np.clip((half_width - _PAVEMENT) / _LANE, 1, 3))
    lane_width = float(np.clip(half_width - _PAVEMENT, _NARROW_LANE, widest_lane))
    pavement = float(np.clip(half_width - lanes * lane_width, _NARROW_PAVEMENT, widest_pavement))
    return lanes, lane_width, pavement
