"""Lines the streets with buildings. In a building's frame x runs along the street and y away from it."""

from __future__ import annotations

import colorsys

import numpy as np
import shapely

from som_ros.core.geometry import Array, Pose, as_pairs
from som_ros.sim.junction.kerbs import edges, islands
from som_ros.sim.junction.plan import Area
from som_ros.sim.junction.plot import Fixture, Part, Plot
from som_ros.sim.junction.polygons import extrude
from som_ros.sim.meshes import Colour, Finish, box, convex

_FRONTAGE = 3.5  # m from the kerb to a lot, at least, which leaves room for a pole's sensors
_RUN_OUT = 12.0  # m past a lane's end that stay open, since a bus enters there
_PORCH = 1.2  # m of a lot in front of its walls, for balconies and canopies
_REACH = 180.0  # m from the middle that are built up
_DETAIL_REACH = 85.0  # m from the middle. Buildings further out are plain.
_BACKDROP_REACH, _BACKDROP_PITCH = 150.0, 36.0  # m, of the blocks behind the streets' own buildings
_STOREY = 3.2  # m
_GLASS = np.array([0.16, 0.25, 0.32])
# Each material's share of the buildings, and the least and most of its hue, saturation and value.
_WALLS = {
    "concrete": (0.33, (0.05, 0.0, 0.5), (0.16, 0.3, 0.9)),
    "brick": (0.3, (0.01, 0.35, 0.4), (0.09, 0.6, 0.7)),
    "marble": (0.12, (0.08, 0.02, 0.75), (0.14, 0.2, 0.95)),
    "glass": (0.12, (0.5, 0.2, 0.4), (0.6, 0.45, 0.7)),
    "wood": (0.07, (0.06, 0.35, 0.35), (0.1, 0.6, 0.65)),
    "metal": (0.06, (0.5, 0.0, 0.4), (0.65, 0.15, 0.75)),
}


def add_buildings(plot: Plot, rng: np.random.Generator) -> Area:
    """Returns the open space that they face."""
    street = _street(plot, rng.uniform(1.5, 4.5))
    storeys = rng.uniform(3, 7)
    lots: list[Area] = []

    def claim(corner: complex, heading: complex, length: float, depth: float, gap: float) -> bool:
        corners = corner + heading * np.array([0, length, length + 1j * depth, 1j * depth])
        lot = shapely.Polygon(as_pairs(corners))
        if street.intersects(lot) or shapely.dwithin(lot, lots, gap).any():
            return False
        lots.append(lot)
        if rng.random() > 0.05:  # The rest are vacant.
            heights = plot.ground(as_pairs(corners))
            floor = heights[:2].max()
            is_plain = gap > 1 or abs(corners.mean()) > _DETAIL_REACH
            height = _STOREY * max(2, round(storeys * rng.lognormal(0, 0.35))) + rng.uniform(0.3, 1.2)
            z = heights.min() - floor - rng.uniform(0.5, 1), height + max(heights.max() - floor, 0)
            pose = Pose.from_rpy((corner.real, corner.imag, floor), (0, 0, float(np.angle(heading))))
            parts = _building(length, depth, z, is_plain, rng)
            plot.build([Part(material, mesh.moved(pose)) for material, mesh in parts], lot)
        return True

    frontages = edges(street, 1.0)
    for edge in frontages:
        # Walking backwards puts the lots on the left. The junction's corners are built on first.
        places = edge.places[::-1]
        is_open = np.abs(places) < _REACH
        for start in np.argsort(np.abs(places), kind="stable"):
            if not is_open[start]:
                continue
            metres, depth, setback = int(rng.integers(12, 30)), rng.uniform(10, 18), 3 * rng.random() ** 3
            way = 1 if abs(places[(start + 1) % len(places)]) > abs(places[start]) else -1
            for length, deep in (metres, depth), (11, 9.0), (7, 8.0):
                span = np.arange(start, start + way * (length + 1), way)[::way] % len(places)
                front, chord = places[span], places[span[-1]] - places[span[0]]
                if not is_open[span].all() or abs(chord) < 0.8 * length:
                    continue
                heading = chord / abs(chord) * np.exp(1j * rng.normal(0, 0.025))
                bulge = ((front - front[0]) / heading).imag.max()
                if claim(front[0] + 1j * heading * (bulge + setback + 0.1), heading, abs(chord), deep, 0.2):
                    alley = int(rng.integers(2, 7)) if rng.random() < 0.25 else 0
                    is_open[np.arange(span[0] - alley, span[0] + length + 1 + alley) % len(places)] = False
                    break

    stations = np.arange(-_BACKDROP_REACH, _BACKDROP_REACH + 1, _BACKDROP_PITCH / 2)
    grid = (stations[:, None] + 1j * stations).ravel() * np.exp(2j * np.pi * rng.random())
    places, headings = np.concatenate(frontages, axis=1)
    for middle in sorted(grid[np.abs(grid) < _BACKDROP_REACH], key=abs):
        length, depth = rng.uniform(20, _BACKDROP_PITCH, 2)
        heading = headings[np.abs(places - middle).argmin()] * np.exp(1j * rng.normal(0, 0.1))
        claim(middle - heading * (length + 1j * depth) / 2, heading, length, depth, 3.0)
    return street


def _street(plot: Plot, verge: float) -> Area:
    """The road, the footway and a verge behind it, with the bays and islands too small to build on."""
    ends = [lane[end] for lane in plot.roads.lanes for end in (0, -1) if np.hypot(*lane[end]) > _DETAIL_REACH]
    run_outs = shapely.buffer(shapely.points(np.reshape(ends, (-1, 2))), _RUN_OUT, quad_segs=2)
    street = shapely.union_all([plot.road.buffer(_FRONTAGE), plot.roads.footway.buffer(verge), *run_outs])
    street = street.buffer(3).buffer(-2.7).simplify(0.3)
    street = shapely.union_all([street, *(hole for hole in islands(street) if hole.area < 1500)])
    shapely.prepare(street)
    return street


def _building(
    length: float, depth: float, z: tuple[float, float], is_plain: bool, rng: np.random.Generator
) -> Fixture:
    """Parts sink into one another, since faces in one plane would each reflect the same ray."""
    material = str(rng.choice(list(_WALLS), p=[share for share, _, _ in _WALLS.values()]))
    colour = colorsys.hsv_to_rgb(*rng.uniform(*_WALLS[material][1:]))
    count = 1 if is_plain else max(1, round(length / rng.uniform(4, 8)))
    cuts = length * (np.arange(count + 1) + np.pad(rng.uniform(-0.2, 0.2, count - 1), 1)) / count
    # Every other stretch of the front is a recess, which leaves the rest as bays.
    fronts = (
        _PORCH + rng.uniform(0, 0.2, count) + (np.arange(count) + rng.integers(2)) % 2 * rng.uniform(0.5, 1.8)
    )
    plan = np.column_stack([np.repeat(cuts, 2)[1:-1], np.repeat(fronts, 2)])
    plan = np.vstack([plan, [length, depth], [0, depth]])
    parts = [Part(material, extrude(plan, z, colour, Finish.FACADE))]
    if is_plain:
        return parts
    has_shops, style = rng.random() < 0.55, rng.choice(["balconies", "ribbons", "bare"], p=[0.45, 0.25, 0.3])
    floors = _STOREY * np.arange(1, min(int(z[1] / _STOREY), 5))
    for index, (left, right, y) in enumerate(zip(cuts[:-1], cuts[1:], fronts, strict=True)):
        x = left + 0.5, right - 0.5
        if has_shops and material != "glass":
            parts += _shop(x, y, z[0], rng)
        if style == "balconies" and index % 2 == 0:
            x, pale = (x[0] + 0.4, x[1] - 0.4), 0.5 * np.add(colour, 0.8)
            parts += [
                Part("concrete", box(x, (y - 1.1, y + 0.2), (h + 0.3, h + 1.3), pale)) for h in floors[:3]
            ]
        if style == "ribbons" and material != "glass":
            parts += [
                Part("glass", box(x, (y - 0.06, y + 0.2), (h + 0.9, h + 2.5), _GLASS)) for h in floors[:2]
            ]
    return parts + _roof((0.3, length - 0.3), (fronts.max() + 0.3, depth - 0.3), z[1], material, colour, rng)


def _shop(x: tuple[float, float], y: float, bottom: float, rng: np.random.Generator) -> Fixture:
    parts = [Part("glass", box(x, (y - 0.1, y + 0.25), (bottom + 0.2, 2.8), _GLASS * rng.uniform(0.6, 1.5)))]
    if rng.random() < 0.4:
        paint = colorsys.hsv_to_rgb(rng.random(), 0.7, 0.6)
        parts.append(Part("metal", box(x, (y - 1.0, y + 0.1), (2.95, 3.2), paint)))
    return parts


def _roof(
    x: tuple[float, float],
    y: tuple[float, float],
    eaves: float,
    material: str,
    colour: Colour,
    rng: np.random.Generator,
) -> Fixture:
    """A pitched roof, upper storeys that are set back, or nothing."""
    shape, rise = rng.random(), rng.uniform(2, 5)
    if shape < 0.3:
        corners: Array = np.array([(i, j, eaves - 0.1) for i in x for j in y])
        ridge = np.array([(i, np.mean(y), eaves + rise) for i in x])
        return [Part("brick", convex(np.vstack([corners, ridge]), (0.42, 0.22, 0.17)))]
    if shape < 0.65:
        x, y = (x[0] + 1, x[1] - 1), (y[0] + 1.5, y[1])
        return [Part(material, box(x, y, (eaves - 0.1, eaves + 1.5 * rise), colour, Finish.FACADE))]
    return []
