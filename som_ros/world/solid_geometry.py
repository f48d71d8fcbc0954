"""Solids as faces, edges and crowns. Those that matter most to the links come first, up to a budget."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.geometry import Crowns, Edges, Faces, Geometry, Material
from som_ros.world.own_vehicles import CLEARANCE
from som_ros.world.solids import (
    BACK_INSET,
    BOTTOM_IS_FREE,
    FRONT_INSET,
    HEIGHT,
    ID,
    LENGTH,
    MATERIAL,
    MOVING,
    RAKE,
    ROOF_WIDTH,
    SHAPE,
    SHOULDER,
    SLOPE_X,
    SLOPE_Y,
    TALLEST_CAR,
    TIME,
    TOP_IS_FREE,
    VX,
    VY,
    VZ,
    WIDTH,
    YAW,
    Shape,
    X,
    Y,
    Z,
    holds,
    is_overdue,
    local,
)

FIRST_ID = 2**40
FACES, EDGES, CROWNS = 340, 520, 120  # at most, and for each antenna:
FACES_AN_ANTENNA, EDGES_AN_ANTENNA = 12, 16

_PARTS = 32  # ids for each solid, more than it has faces or edges
_CHORDS = 64  # between antennas, along which solids are ranked
_NEAR = 5.0  # m from such a chord, within which the low parts of a car can block a ground bounce
_LOWEST_ANTENNA = 1.25  # m. An edge that is lower turns little towards any antenna.
_MAST = 0.6  # m from an antenna within which a post or a small thing is its own mounting
_DEEPEST_CUT = 0.8  # m by which a hull may give way to an antenna. Beyond that it is the antenna's own.

# Faces and edges share a layout: twelve coordinates, then these.
_ID, _MATERIAL, _VELOCITY, _COLUMNS = 12, 13, 14, 17

Point = tuple[float, float, float]


def solid_geometry(solids: Array, time: float, antennas: Array) -> Geometry:
    """Of (n, SOLID_COLUMNS) solids, which are spoilt, at a time. None holds any of the (k, 3) antennas."""
    distances, ranks = _prepare(solids, time, antennas)
    order = np.argsort(ranks)
    order = order[: np.count_nonzero(ranks < np.inf)]
    is_crown = solids[order, SHAPE] == Shape.CROWN
    crowns = solids[order[is_crown][:CROWNS]]
    crowns[:, Z] += crowns[:, HEIGHT] / 2
    faces = np.empty((FACES + FACES_AN_ANTENNA * len(antennas), _COLUMNS))
    edges = np.empty((EDGES + EDGES_AN_ANTENNA * len(antennas), _COLUMNS))
    face_count, edge_count = _build(solids, order[~is_crown], distances, faces, edges)
    faces, edges = faces[:face_count], edges[:edge_count]
    ends, normals = (edges[:, first : first + 6].reshape(-1, 2, 3).copy() for first in (0, 6))
    return Geometry(
        Faces(faces[:, :_ID].reshape(-1, 4, 3).copy(), *_attributes(faces)),
        Edges(ends, normals, *_attributes(edges)),
        Crowns(
            crowns.take([X, Y, Z, LENGTH, WIDTH, HEIGHT, YAW], axis=1),
            FIRST_ID + _PARTS * crowns[:, ID].astype(np.int64),
        ),
    )


def _attributes(rows: Array) -> tuple[Array, Array, Array]:
    ids = FIRST_ID + rows[:, _ID].astype(np.int64)
    return ids, rows[:, _MATERIAL].astype(np.int64), rows[:, _VELOCITY:].copy()


@kernel
def _prepare(solids: Array, time: float, antennas: Array) -> tuple[Array, Array]:
    """Move solids on and clear of the antennas. Their distances from any link, and ranks: infinite if gone."""
    distances, ranks, count = np.zeros(len(solids)), np.full(len(solids), np.inf), len(antennas)
    for index, solid in enumerate(solids):
        if solid[MOVING] and is_overdue(solid, time):
            continue
        for place, speed in ((X, VX), (Y, VY), (Z, VZ)):
            solid[speed] *= solid[MOVING]
            solid[place] += solid[speed] * (time - solid[TIME])
        nearest, reach, stays = np.inf if count else 0.0, max(solid[LENGTH], solid[WIDTH]), True
        for one in range(count):
            x, y = solid[X] - antennas[one, 0], solid[Y] - antennas[one, 1]
            if x * x + y * y < (reach + 2 * _MAST) ** 2:
                stays &= _make_room(solid, antennas[one, 0], antennas[one, 1], antennas[one, 2])
            nearest = min(nearest, x * x + y * y)
            for other in range(min(one, 2 + _CHORDS // count)):
                dx, dy = antennas[other, 0] - antennas[one, 0], antennas[other, 1] - antennas[one, 1]
                share = min(max((x * dx + y * dy) / (dx * dx + dy * dy + 1e-9), 0.0), 1.0)
                nearest = min(nearest, (x - share * dx) ** 2 + (y - share * dy) ** 2)
        distances[index] = max(math.sqrt(nearest) - reach / 2, 0.0)
        if stays:
            area = reach * (solid[WIDTH] if solid[SHAPE] == Shape.SLAB.value else solid[HEIGHT])
            area *= (
                0.2 if solid[MATERIAL] == Material.CLUTTER.value and solid[SHAPE] != Shape.POST.value else 1
            )
            ranks[index] = (distances[index] + 0.5) / (area + 0.1) ** 0.7
    return distances, ranks


@kernel
def _make_room(solid: Array, x: float, y: float, z: float) -> bool:
    """Cut a solid back from an antenna, and say whether anything is left."""
    if solid[SHAPE] == Shape.SLAB.value:
        return True
    if solid[SHAPE] == Shape.CROWN.value:
        ahead, left = local(solid, x, y)
        up = (z - solid[Z]) / solid[HEIGHT] - 0.5
        scale = min(1.9 * math.sqrt((ahead / solid[LENGTH]) ** 2 + (left / solid[WIDTH]) ** 2 + up**2), 1.0)
        solid[Z] += solid[HEIGHT] * (1 - scale) / 2
        solid[LENGTH], solid[WIDTH], solid[HEIGHT] = (
            scale * solid[LENGTH],
            scale * solid[WIDTH],
            scale * solid[HEIGHT],
        )
        return scale > 0.3
    if solid[SHAPE] != Shape.HULL.value:
        return not holds(solid, x, y, z, _MAST if solid[LENGTH] < 2 * _MAST else CLEARANCE)
    if not holds(solid, x, y, z, CLEARANCE / 4):
        return True
    up = z - solid[Z] - solid[SLOPE_X] * (x - solid[X]) - solid[SLOPE_Y] * (y - solid[Y])
    ahead, left = local(solid, x + up * solid[SLOPE_X], y + up * solid[SLOPE_Y])
    inset = solid[FRONT_INSET if ahead > 0 else BACK_INSET] - solid[RAKE] * (solid[HEIGHT] - up)
    if up > solid[SHOULDER] + CLEARANCE / 4 and solid[LENGTH] / 2 - abs(ahead) < inset:
        return True
    top = solid[HEIGHT] - up + CLEARANCE
    end, side = solid[LENGTH] / 2 - abs(ahead) + CLEARANCE, solid[WIDTH] / 2 - abs(left) + CLEARANCE
    if top < min(max(min(end, side), _DEEPEST_CUT / 2), _DEEPEST_CUT):
        solid[HEIGHT] -= top
        solid[SHOULDER] = min(solid[SHOULDER], solid[HEIGHT])
        return bool(solid[HEIGHT] > 0)
    end, side = (end, 0.0) if end < side else (0.0, side)
    back, right = math.copysign(end / 2, ahead), math.copysign(side / 2, left)
    solid[X] -= back * math.cos(solid[YAW]) - right * math.sin(solid[YAW])
    solid[Y] -= back * math.sin(solid[YAW]) + right * math.cos(solid[YAW])
    solid[LENGTH], solid[WIDTH] = solid[LENGTH] - end, solid[WIDTH] - side
    return bool(end + side < _DEEPEST_CUT and min(solid[LENGTH], solid[WIDTH]) > CLEARANCE)


@kernel
def _build(solids: Array, order: Array, distances: Array, faces: Array, edges: Array) -> tuple[int, int]:
    """Fill in faces and edges, and say how many."""
    face_count = edge_count = 0
    corners, normals = np.empty((8, 3)), np.empty((5, 3))
    spare = np.empty((_PARTS, _COLUMNS))
    for index in order:
        if face_count + _PARTS // 2 > len(faces):
            break
        solid, has_room = solids[index], edge_count + _PARTS <= len(edges)
        new_faces, new_edges = faces[face_count:], edges[edge_count:] if has_room else spare
        if solid[SHAPE] == Shape.HULL.value:
            added, wedges = _hull(solid, distances[index] < _NEAR, corners, normals, new_faces, new_edges)
        else:
            added, wedges = _static(solid, corners, normals, new_faces, new_edges)
        _label(solid, new_faces[:added])
        _label(solid, new_edges[:wedges])
        face_count, edge_count = face_count + added, edge_count + wedges * has_room
    return face_count, edge_count


@kernel
def _label(solid: Array, rows: Array) -> None:
    """Rows come with the numbers of their parts for ids."""
    for row in range(len(rows)):
        rows[row, _ID] += solid[ID] * _PARTS
        rows[row, _VELOCITY], rows[row, _VELOCITY + 1], rows[row, _VELOCITY + 2] = (
            solid[VX],
            solid[VY],
            solid[VZ],
        )


@kernel
def _frustum(
    solid: Array,
    bottom: tuple[float, float, float, float],
    top: tuple[float, float, float, float],
    corners: Array,
    normals: Array,
) -> None:
    """The corners between two level rectangles, and the normals of its sides and top.

    A rectangle is its back, front, half width and height. Corners go anticlockwise from the back right,
    first at the bottom. Side k runs from corner k to the next.
    """
    cos, sin, slope_x, slope_y = math.cos(solid[YAW]), math.sin(solid[YAW]), solid[SLOPE_X], solid[SLOPE_Y]
    rise, scale = cos * slope_x + sin * slope_y, 1 / math.sqrt(1 + slope_x**2 + slope_y**2)
    up, shrink = (-slope_x * scale, -slope_y * scale, scale), 1 / math.sqrt(1 + rise**2)
    ahead = cos * shrink, sin * shrink, rise * shrink
    left = (
        up[1] * ahead[2] - up[2] * ahead[1],
        up[2] * ahead[0] - up[0] * ahead[2],
        up[0] * ahead[1] - up[1] * ahead[0],
    )
    foot = solid[X], solid[Y], solid[Z]
    for corner in range(8):
        back, front, half, height = top if corner > 3 else bottom
        along, aside = front if 0 < corner % 4 < 3 else back, half if corner % 4 > 1 else -half
        for axis in range(3):
            corners[corner, axis] = foot[axis] + along * ahead[axis] + aside * left[axis] + height * up[axis]
    for side in range(4):
        lean = bottom[1] - top[1] if side == 1 else top[0] - bottom[0] if side == 3 else bottom[2] - top[2]
        outwards, upright = left if side % 2 == 0 else ahead, top[3] - bottom[3] + 1e-9
        scale = 1 / math.sqrt(lean**2 + upright**2)
        for axis in range(3):
            normals[side, axis] = scale * (
                (upright if 0 < side < 3 else -upright) * outwards[axis] + lean * up[axis]
            )
            normals[4, axis] = up[axis]


@kernel
def _add(
    rows: Array,
    count: int,
    corners: Array,
    normals: Array,
    picks: tuple[int, int, int, int],
    part: int,
    material: float,
) -> int:
    """A face picks four corners. An edge picks two, and then two of `normals`."""
    for axis in range(3):
        rows[count, axis], rows[count, 3 + axis] = corners[picks[0], axis], corners[picks[1], axis]
        rows[count, 6 + axis], rows[count, 9 + axis] = normals[picks[2], axis], normals[picks[3], axis]
    rows[count, _ID], rows[count, _MATERIAL] = part, material
    return count + 1


@kernel
def _hull(
    hull: Array, is_near: bool, corners: Array, normals: Array, faces: Array, edges: Array
) -> tuple[int, int]:
    half, shoulder, height, material = hull[LENGTH] / 2, hull[SHOULDER], hull[HEIGHT], hull[MATERIAL]
    back, front, run = hull[BACK_INSET] - half, half - hull[FRONT_INSET], hull[RAKE] * (height - shoulder)
    has_cabin = height - shoulder > CLEARANCE / 2 and front - back > CLEARANCE
    face_count = edge_count = len(faces[:0])
    for tier in range(1 + has_cabin):
        if tier == 0 and has_cabin and shoulder < _LOWEST_ANTENNA and not is_near:
            continue
        if tier == 0:
            bottom, top = (-half, half, hull[WIDTH] / 2, 0.0), (-half, half, hull[WIDTH] / 2, shoulder)
        else:
            bottom = max(back - run, -half), min(front + run, half), hull[WIDTH] / 2, shoulder
            top = back, front, min(hull[ROOF_WIDTH], hull[WIDTH]) / 2, height
        _frustum(hull, bottom, top, corners, normals)
        is_person = material == Material.BODY.value
        diffracts = top[3] > _LOWEST_ANTENNA and (material == Material.METAL.value or is_near)
        for side in range(4):
            after, part, up = (side + 1) % 4, 16 * tier + side, len(normals) - 1
            is_window = (
                tier
                and material == Material.METAL.value
                and hull[RAKE]
                and (height < TALLEST_CAR or side == 1)
            )
            finish = float(Material.GLASS.value) if is_window else material
            face_count = _add(
                faces, face_count, corners, corners, (side, after, after + 4, side + 4), part, finish
            )
            if diffracts:
                edge_count = _add(
                    edges, edge_count, corners, normals, (after, after + 4, side, after), part, material
                )
            is_covered = (
                tier == 0
                and has_cabin
                and (side == 1 and front + run >= half or side == 3 and back - run <= -half)
            )
            if diffracts and not is_person and not is_covered:
                edge_count = _add(
                    edges, edge_count, corners, normals, (after + 4, side + 4, side, up), part + 4, material
                )
                if tier == 0 and has_cabin and side % 2 == 0:
                    edge_count -= not _trim_to_deck(
                        edges[edge_count - 1],
                        side,
                        max(back - run, -half) / half,
                        min(front + run, half) / half,
                    )
        if not is_person:
            first = len(normals) - 1
            face_count = _add(
                faces,
                face_count,
                corners,
                corners,
                (first, first + 1, first + 2, first + 3),
                16 * tier + 4,
                material,
            )
    return face_count, edge_count


@kernel
def _trim_to_deck(edge: Array, side: int, back: float, front: float) -> bool:
    """Keep the longer part of a box's side edge that the cabin, from -1 to 1 along it, does not stand on."""
    share = max(1 + back, 1 - front) / 2
    kept, moved = (0, 3) if (1 - front > 1 + back) == (side == 0) else (3, 0)
    for axis in range(3):
        edge[moved + axis] = edge[kept + axis] + share * (edge[moved + axis] - edge[kept + axis])
    return share > 0.02


@kernel
def _static(solid: Array, corners: Array, normals: Array, faces: Array, edges: Array) -> tuple[int, int]:
    half, material = solid[LENGTH] / 2, solid[MATERIAL]
    breadth = 0.0 if solid[SHAPE] == Shape.SCREEN.value else solid[WIDTH] / 2
    _frustum(solid, (-half, half, breadth, 0.0), (-half, half, breadth, solid[HEIGHT]), corners, normals)
    k = face_count = edge_count = len(faces[:0])
    if solid[SHAPE] == Shape.SLAB.value:
        return _add(faces, face_count, corners, corners, (k + 3, k + 2, k + 1, k), k, material), edge_count
    if solid[SHAPE] == Shape.SCREEN.value:
        if solid[TOP_IS_FREE] and solid[LENGTH] > 1.5:
            edge_count = _add(
                edges, edge_count, corners, normals, (k + 5, k + 4, k, k + 2), k, float(Material.WALL.value)
            )
        if solid[BOTTOM_IS_FREE] and solid[LENGTH] > 1.5:
            edge_count = _add(
                edges, edge_count, corners, normals, (k, k + 1, k, k + 2), k + 1, float(Material.WALL.value)
            )
        return _add(faces, face_count, corners, corners, (k, k + 1, k + 5, k + 4), k, material), edge_count
    for side in range(4):  # The diagonals of a post cast the same shadow as its sides.
        after = (side + 1) % 4
        if side < 2:
            face_count = _add(
                faces, face_count, corners, corners, (side, side + 2, side + 6, side + 4), side, material
            )
        if solid[TOP_IS_FREE]:
            edge_count = _add(
                edges,
                edge_count,
                corners,
                normals,
                (after, after + 4, side, after),
                side,
                float(Material.METAL.value),
            )
    return face_count, edge_count
