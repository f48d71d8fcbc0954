"""Solids as a ray tracer takes them. Those that matter most to the links come first, up to a budget."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.geometry import Crowns, Edges, Faces, Geometry, Material
from som_ros.world.own_vehicles import CLEARANCE
from som_ros.world.solid_faces import PART_COLUMNS, PART_ID, PART_MATERIAL, PART_VELOCITY, PARTS, build_parts
from som_ros.world.solids import (
    BACK_INSET,
    FRONT_INSET,
    HEIGHT,
    ID,
    LENGTH,
    MATERIAL,
    MOVING,
    RAKE,
    SHAPE,
    SHOULDER,
    SLOPE_X,
    SLOPE_Y,
    WIDTH,
    YAW,
    Shape,
    X,
    Y,
    Z,
    height_in,
    holds,
    is_overdue,
    local,
    move_on,
)

FIRST_ID = 2**40
FACES, EDGES, CROWNS = 360, 520, 120  # at most, and for each antenna:
FACES_AN_ANTENNA, EDGES_AN_ANTENNA = 12, 16

_CHORDS = 64  # between antennas, along which solids are ranked
_NEAR = 3.0  # m from such a chord, within which the low parts of a car can block a ground bounce
_FEW = 36  # solids, which fit in the budget whole
# Solids are ranked by their distance, plus so many m, over this power of their area. Both are estimates.
_NEAREST, _AREA_EXPONENT = 0.1, 0.7
_CLUTTER_DISCOUNT = 5  # of the area of what has no specular reflection
_SHORT_OF_ANTENNA = 0.95  # of the way from a crown's centre to an antenna in it, to which it shrinks
_LEAST_CROWN = 0.3  # of its size. One that would shrink further is taken for the antenna's own mounting.
_MAST = 0.6  # m from an antenna within which a post or a small thing is its own mounting
_DEEPEST_CUT = 0.8  # m by which a hull may give way to an antenna. Beyond that it is the antenna's own.


def solid_geometry(solids: Array, time: float, antennas: Array) -> Geometry:
    """Of (n, SOLID_COLUMNS) solids, which are spoilt, at a time. None holds any of the (k, 3) antennas."""
    distances, ranks = _prepare(solids, time, antennas)
    order = ranks.argsort()[: np.count_nonzero(ranks < np.inf)]
    is_crown = solids[:, SHAPE].take(order) == Shape.CROWN.value
    crowns = solids.take(order[is_crown][:CROWNS], axis=0)
    crowns[:, Z] += crowns[:, HEIGHT] / 2
    parts = np.empty((2, EDGES + EDGES_AN_ANTENNA * len(antennas), PART_COLUMNS))
    is_near = distances < (_NEAR if len(order) > _FEW else np.inf)
    counts = build_parts(solids, order[~is_crown], is_near, parts, FACES + FACES_AN_ANTENNA * len(antennas))
    faces, edges = parts[0, : counts[0]], parts[1, : counts[1]]
    ends, normals = (edges[:, first : first + 6].reshape(-1, 2, 3).copy() for first in (0, 6))
    cuboids = crowns.take([X, Y, Z, LENGTH, WIDTH, HEIGHT, YAW], axis=1)
    return Geometry(
        Faces(faces[:, :PART_ID].reshape(-1, 4, 3).copy(), *_attributes(faces)),
        Edges(ends, normals, *_attributes(edges)),
        Crowns(cuboids, FIRST_ID + PARTS * crowns[:, ID].astype(np.int64)),
    )


def _attributes(parts: Array) -> tuple[Array, Array, Array]:
    ids = FIRST_ID + parts[:, PART_ID].astype(np.int64)
    return ids, parts[:, PART_MATERIAL].astype(np.int64), parts[:, PART_VELOCITY:].copy()


@kernel
def _prepare(solids: Array, time: float, antennas: Array) -> tuple[Array, Array]:
    """Move solids on, and clear of the antennas. Gives their distances from links, and ranks or infinity."""
    distances, ranks, count = np.zeros(len(solids)), np.full(len(solids), np.inf), len(antennas)
    for index in range(len(solids)):
        solid = solids[index]
        stays = not (solid[MOVING] and is_overdue(solid, time))
        move_on(solid, time)
        nearest, reach = np.inf if count else 0.0, max(solid[LENGTH], solid[WIDTH])
        for one in range(count):
            x, y = solid[X] - antennas[one, 0], solid[Y] - antennas[one, 1]
            if stays and x * x + y * y < (reach + 2 * _MAST) ** 2:
                stays = _make_room(solid, antennas[one, 0], antennas[one, 1], antennas[one, 2])
            nearest = min(nearest, x * x + y * y)
            for other in range(min(one, 2 + _CHORDS // count)):
                dx, dy = antennas[other, 0] - antennas[one, 0], antennas[other, 1] - antennas[one, 1]
                share = min(max((x * dx + y * dy) / (dx * dx + dy * dy + 1e-9), 0.0), 1.0)
                nearest = min(nearest, (x - share * dx) ** 2 + (y - share * dy) ** 2)
        distances[index] = max(math.sqrt(nearest) - reach / 2, 0.0)
        area = reach * (solid[WIDTH] if solid[SHAPE] == Shape.SLAB.value else solid[HEIGHT])
        if solid[MATERIAL] == Material.CLUTTER.value and solid[SHAPE] != Shape.POST.value:
            area /= _CLUTTER_DISCOUNT
        if stays and area > 0:
            ranks[index] = (distances[index] + _NEAREST) / area**_AREA_EXPONENT
    return distances, ranks


@bare_kernel
def _make_room(solid: Array, x: float, y: float, z: float) -> bool:
    """Cut a solid back from an antenna, and say whether anything is left."""
    if solid[SHAPE] == Shape.HULL.value:
        return not holds(solid, x, y, z, CLEARANCE / 4) or _cut_hull(solid, x, y, z)
    if solid[SHAPE] == Shape.CROWN.value:
        (ahead, left), up = local(solid, x, y), (z - solid[Z]) / solid[HEIGHT] - 0.5
        scale = min(
            2
            * _SHORT_OF_ANTENNA
            * math.sqrt((ahead / solid[LENGTH]) ** 2 + (left / solid[WIDTH]) ** 2 + up**2),
            1.0,
        )
        solid[Z] += solid[HEIGHT] * (1 - scale) / 2
        for size in (LENGTH, WIDTH, HEIGHT):
            solid[size] *= scale
        return scale > _LEAST_CROWN
    is_fitting = solid[LENGTH] < 2 * _MAST and not solid[MOVING]  # A known mast moves with its antenna.
    return solid[SHAPE] == Shape.SLAB.value or not holds(
        solid, x, y, z, _MAST if is_fitting else CLEARANCE / 2
    )


@bare_kernel
def _cut_hull(hull: Array, x: float, y: float, z: float) -> bool:
    """An antenna in a hull's cuboid is more likely to be on its roof than at its side."""
    up = height_in(hull, x, y, z)
    ahead, left = local(hull, x + up * hull[SLOPE_X], y + up * hull[SLOPE_Y])
    inset = hull[FRONT_INSET if ahead > 0 else BACK_INSET] - hull[RAKE] * (hull[HEIGHT] - up)
    if up > hull[SHOULDER] + CLEARANCE / 4 and hull[LENGTH] / 2 - abs(ahead) < inset:
        return True
    top = hull[HEIGHT] - up + CLEARANCE
    end, side = hull[LENGTH] / 2 - abs(ahead) + CLEARANCE, hull[WIDTH] / 2 - abs(left) + CLEARANCE
    if top < min(max(min(end, side), _DEEPEST_CUT / 2), _DEEPEST_CUT):
        hull[HEIGHT] -= top
        hull[SHOULDER] = min(hull[SHOULDER], hull[HEIGHT])
        return bool(hull[HEIGHT] > 0)
    end, side = (end, 0.0) if end < side else (0.0, side)
    back, right = math.copysign(end / 2, ahead), math.copysign(side / 2, left)
    hull[X] -= back * math.cos(hull[YAW]) - right * math.sin(hull[YAW])
    hull[Y] -= back * math.sin(hull[YAW]) + right * math.cos(hull[YAW])
    hull[LENGTH], hull[WIDTH] = hull[LENGTH] - end, hull[WIDTH] - side
    return bool(end + side < _DEEPEST_CUT and min(hull[LENGTH], hull[WIDTH]) > CLEARANCE)
