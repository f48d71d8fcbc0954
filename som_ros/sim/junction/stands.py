"""Chooses where the poles stand and which way they look, as an installer would."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import numpy as np
import shapely

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose, as_complex, as_pairs
from som_ros.radio.traced import SERVED_CONE, SERVED_RANGE
from som_ros.sim.junction.kerbs import between_kerbs, edges, is_inside, islands
from som_ros.sim.junction.plan import Area, Ground, Roads, Stand
from som_ros.sim.meshes import Mesh, prism

IsFree = Callable[[Array], Array]  # (n, 3) points to (n,) whether each is outside all buildings

VIEWS: tuple[Literal["corner", "along", "across"], ...] = ("corner", "along", "across")
_HEIGHTS = (4.15, 8.0)  # m above the road, so 4 m or more above the pavement
_SETBACK = 0.35  # m from the kerb to the mast's axis
_SPACINGS = (20.0, 70.0)  # m from any other pole at least, and from the first at most
_FIRST_REACH = 32.0  # m by which the first pole is further from the middle than the nearest kerb, at most
_OTHER_SIDE = np.radians(45)  # between two poles as a vehicle sees them, at least
_QUEUE_REACH = 45.0  # m from the middle. Road within it counts most, as traffic waits there.
_OPEN_VERGE = 5.0  # m behind the kerb that a view may cross, where the buildings are not yet known
_ELBOW_ROOM = 1.2  # m from the mast to a city's buildings
_ANTENNA_HEIGHT = 1.6  # m, of a car
_LARGEST_ISLAND = 2000.0  # m², a circle of 25 m in radius
_GOOD_ENOUGH = 0.75  # of the best place's coverage
_CANDIDATES, _SAMPLES, _SIGHT_STEPS = 80, 240, 10  # for each view; of the road; along a line of sight


def choose_stands(
    roads: Roads, ground: Ground, count: int, rng: np.random.Generator, is_free: IsFree | None = None
) -> list[Stand]:
    """The first looks over the junction, and the others see the same road from other sides.

    Neither the earlier stands nor what is left of `rng` depend on `count`.
    """
    rng = np.random.default_rng(rng.integers(2**63))
    road = between_kerbs(roads)
    samples = _sample(roads.carriageway, rng)
    options = [s for s in _candidates(road, ground, rng) if is_free is None or _has_room(s, is_free)]
    if not options:
        raise SomError("there is no room for a pole beside the road, within 70 m of its middle")
    verge = road.buffer(_OPEN_VERGE).union(shapely.union_all(islands(road)))
    seen = _seen(options, samples, ground, is_free or (lambda points: is_inside(verge, as_complex(points))))
    places = as_complex(np.array([stand.foot for stand in options]))
    worth = seen / (1 + (np.abs(samples) / _QUEUE_REACH) ** 2)
    coverage = worth.sum(axis=1)

    views = np.array([stand.view for stand in options])
    near = np.abs(places) < np.abs(places).min() + _FIRST_REACH
    usable = near & (coverage >= coverage[near].max() / 4)
    view = rng.choice([view for view in VIEWS if usable[views == view].any()])
    chosen = [_pick(coverage, usable & (views == view), rng)]
    bearings = samples - places[:, None]
    while len(chosen) < count:
        gaps = np.abs(places[:, None] - places[chosen])
        apart = (gaps.min(axis=1) >= _SPACINGS[0]) & (gaps[:, 0] <= _SPACINGS[1]) & (coverage > 0)
        if not apart.any():
            raise SomError(
                f"this road has room for {len(chosen)} poles {_SPACINGS[0]:g} m apart, not {count}"
            )
        is_new_side = np.abs(np.angle(bearings[:, None] * bearings[chosen].conj())) > _OTHER_SIDE
        overlap = (worth * seen[chosen[0]] * (is_new_side | ~seen[chosen]).all(axis=1)).sum(axis=1)
        chosen.append(_pick(overlap + coverage / 10, apart, rng))
    return [options[index] for index in chosen[:count]]


def mast(stand: Stand) -> Mesh:
    """Of metal. It is sunk into the ground, and ends above the highest sensor."""
    return prism(0.08, (-0.5, stand.height + 0.7), 6, (0.45, 0.46, 0.48)).moved(Pose(stand.foot))


def _pick(merits: Array, allowed: Array, rng: np.random.Generator) -> int:
    return int(rng.choice(np.flatnonzero(allowed & (merits >= _GOOD_ENOUGH * merits[allowed].max()))))


def _sample(carriageway: Area, rng: np.random.Generator) -> Array:
    """Places spread evenly over the carriageway that a pole might serve."""
    stations = np.arange(-SERVED_RANGE, SERVED_RANGE) + 0.5
    grid = (stations[:, None] + 1j * stations).ravel()
    return np.asarray(rng.permutation(grid[is_inside(carriageway, grid)])[:_SAMPLES])


def _candidates(road: Area, ground: Ground, rng: np.random.Generator) -> list[Stand]:
    # No pole stands on a roundabout or a refuge. A larger hole in the road is a block of houses.
    small = [island for island in islands(road) if island.area < _LARGEST_ISLAND]
    whole = shapely.union_all([road, *small])
    kerbs = edges(whole, 1.0)
    places = np.concatenate([kerb.places + _SETBACK * kerb.outwards for kerb in kerbs])
    headings = np.concatenate([kerb.headings for kerb in kerbs])
    # The kerb turns right round a corner, as the road is on its left.
    turns = np.concatenate([np.angle(np.roll(k.headings, 8) / np.roll(k.headings, -8)) for k in kerbs])
    distances = np.abs(places)
    allowed = ~is_inside(whole.buffer(0.8 * _SETBACK), places) & (distances < _SPACINGS[1])
    if not allowed.any():
        return []
    near = allowed & (distances < distances[allowed].min() + 14)
    corners = near & (turns >= min(0.3, turns[near].max() - 0.03))

    count = len(places)
    to_middle = np.angle(-places * headings.conj())  # from the kerb's heading, towards the road
    way = np.where(np.abs(to_middle) < np.pi / 2, 1, -1)
    looks = {
        "corner": (corners, to_middle + rng.uniform(-0.3, 0.3, count)),
        "along": (allowed & (distances > 18), np.pi / 2 - way * rng.uniform(1.15, 1.5, count)),
        "across": (allowed & (distances < 45) & (turns < 0.3), np.pi / 2 - way * rng.uniform(0, 0.4, count)),
    }
    stands = []
    for view in VIEWS:
        fitting, angles = looks[view]
        for index in rng.permutation(np.flatnonzero(fitting))[:_CANDIDATES]:
            look = headings[index] * np.exp(1j * angles[index])
            height, aim = rng.uniform((_HEIGHTS[0], 13), (_HEIGHTS[1], 20))
            aim *= 1.6 if view == "along" else 1.0  # m to the road at the picture's middle
            here, there = ground(as_pairs(places[index] + np.array([0, aim * look])))
            pitch = float(np.arctan2(here + height - there, aim))
            foot = np.append(as_pairs(places[index]), here)
            stands.append(Stand(foot, float(height), float(np.angle(look)), pitch, view))
    return stands


def _has_room(stand: Stand, is_free: IsFree) -> bool:
    ring = as_pairs(np.append(_ELBOW_ROOM * np.exp(2j * np.pi * np.arange(8) / 8), 0))
    offsets = [(x, y, z) for x, y in ring for z in (2.0, stand.height)]
    return bool(np.all(is_free(stand.foot + offsets)))


def _seen(stands: list[Stand], samples: Array, ground: Ground, is_free: IsFree) -> Array:
    """(stands, samples): whether a car there is in the stand's sector, and in its sight."""
    eyes = np.array([stand.foot + [0, 0, stand.height] for stand in stands])
    offsets = (samples - as_complex(eyes)[:, None]) * np.exp([[-1j * stand.yaw] for stand in stands])
    seen = (np.abs(offsets) < SERVED_RANGE) & (np.abs(np.angle(offsets)) < SERVED_CONE)
    cars = np.column_stack([as_pairs(samples), ground(as_pairs(samples)) + _ANTENNA_HEIGHT])
    for share in (np.arange(_SIGHT_STEPS) + 0.5) / _SIGHT_STEPS:
        eye, car = np.nonzero(seen)
        seen[eye, car] = is_free(eyes[eye] + share * (cars[car] - eyes[eye]))
    return np.asarray(seen)
