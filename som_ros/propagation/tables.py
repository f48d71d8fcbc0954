"""A geometry as the tracer's kernels read it.

An element is a face or an edge. The faces end with one more, the ground's plane, which each link sets.
An element or a crown with an unusable number keeps a row of no size, so one bad fit does not stop every link.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, plain
from som_ros.core.limits import MAX_COORDINATE, MAX_CROWNS, MAX_EDGES, MAX_FACES, MAX_TERRAIN_NODES
from som_ros.propagation.vectors import (
    UP,
    Record,
    Vector,
    across,
    between,
    cross,
    dot,
    minus,
    moved,
    put,
    scaled,
    unit,
    vector,
)
from som_ros.world.geometry import Crowns, Edges, Faces, Geometry, Material, Terrain
from som_ros.world.terrain import height_at

TERRAIN_ID = -1
NO_ID = -2


_FOOT_GAP = 0.15  # m. A wall that ends nearer to the ground hides what is behind it.
_UPRIGHT = 1e-3  # rad, and m
_LEAST_BEND = 1e-3  # rad. A flatter wedge diffracts nothing.
_SCREEN_ANGLE = 0.1  # rad. Rounding can put a thin screen's full turn on this side of zero.
_FAR = 1e12  # m
_GROUND, _CLUTTER = int(Material.GROUND), int(Material.CLUTTER)

_ELEMENT = [
    ("origin", "f8", 3),
    ("axes", "f8", (3, 3)),
    ("velocity", "f8", 3),
    ("id", "i8"),
    ("material", "i8"),
]
# The origin and first two axes are those of a rectangle round it, and the third axis is its normal.
FACE = np.dtype(
    [
        *_ELEMENT,
        ("halves", "f8", 2),  # of that rectangle
        ("corners", "f8", (4, 3)),
        ("inwards", "f8", (4, 3)),  # from the side that starts at each corner
        ("top", "f8"),  # of a wall that stands on the ground, else minus infinity
        ("reflects", "i8"),
    ]
)
# The origin is its start. The axes lie along its first face, along that face's normal, and along itself.
EDGE = np.dtype(
    [
        *_ELEMENT,
        ("length", "f8"),  # zero if it does not diffract
        ("angle", "f8"),  # through the air from the first face to the second
        ("second_normal", "f8", 2),  # along the first two axes
    ]
)
CROWN = np.dtype([("origin", "f8", 3), ("halves", "f8", 3), ("heading", "f8", 2), ("id", "i8")])

# Blocks are (blocks, 12, LANES), so that one loop tests many elements at once. Their four vectors are the
# centre and two half sides of a rectangle round an element, and half the size of a box round that.
LANES = 64
CENTRE, FIRST_HALF, SECOND_HALF, BOX = 0, 3, 6, 9
RELIEF_BLOCKS = 16  # equal parts of the terrain along each axis


class Tables(NamedTuple):
    faces: Array
    edges: Array
    crowns: Array
    face_blocks: Array
    edge_blocks: Array
    terrain: Terrain
    relief: Array  # (blocks, blocks, 2): the terrain's greatest height in each, and a bound on its slope


def tables_of(geometry: Geometry, materials: int) -> Tables:
    """`materials` is how many there are."""
    _check_shapes(geometry)
    faces, edges, crowns, (x, y, cell, heights) = geometry
    faces = Faces(plain(faces.corners), *_attributes(faces, materials))
    edges = Edges(plain(edges.ends), plain(edges.normals), *_attributes(edges, materials))
    terrain = Terrain(float(x), float(y), float(cell), np.array(heights, float, order="C"))
    check_coordinates("a terrain's place and cell", np.array([terrain[:3]]))
    check_coordinates("a terrain's heights", terrain.heights)
    face_count, edge_count = len(faces.ids) + 1, len(edges.ids)
    tables = Tables(
        faces=np.zeros(face_count, FACE),
        edges=np.zeros(edge_count, EDGE),
        crowns=np.zeros(len(crowns.ids), CROWN),
        face_blocks=np.zeros((math.ceil(face_count / LANES), 12, LANES)),
        edge_blocks=np.zeros((math.ceil(edge_count / LANES), 12, LANES)),
        terrain=terrain,
        relief=np.empty((RELIEF_BLOCKS, RELIEF_BLOCKS, 2)),
    )
    _fill_faces(tables.faces, tables.face_blocks, faces, terrain)
    _fill_edges(tables.edges, tables.edge_blocks, edges)
    _fill_crowns(tables.crowns, plain(crowns.cuboids), plain(crowns.ids, np.int64))
    _fill_relief(terrain, tables.relief)
    return tables


def check_coordinates(name: str, values: Array) -> None:
    """Of a plain array with two axes."""
    if not _are_usable(values):
        raise SomError(f"{name} must be finite and at most {MAX_COORDINATE:g} in size")


def _attributes(part: Faces | Edges, materials: int) -> tuple[Array, Array, Array]:
    used = plain(part.materials, np.int64)
    if not _are_rows(used, materials):
        raise SomError(f"a geometry's materials must be from 0 to {materials - 1}")
    return plain(part.ids, np.int64), used, plain(part.velocities)


def _check_shapes(geometry: Geometry) -> None:
    faces, edges, crowns, terrain = geometry
    _check_part("faces", faces, MAX_FACES, (4, 3), (), (), (3,))
    _check_part("edges", edges, MAX_EDGES, (2, 3), (2, 3), (), (), (3,))
    _check_part("crowns", crowns, MAX_CROWNS, (7,), ())
    shape = terrain.heights.shape
    if len(shape) != 2 or (terrain.heights.size and not 2 <= min(shape) <= max(shape) <= MAX_TERRAIN_NODES):
        raise SomError(f"a terrain needs 2 to {MAX_TERRAIN_NODES} nodes along each of two axes, not {shape}")
    if not terrain.cell > 0:
        raise SomError(f"a terrain's cell must be positive, not {terrain.cell}")


def _check_part(name: str, part: Faces | Edges | Crowns, limit: int, *shapes: tuple[int, ...]) -> None:
    count = len(part.ids)
    if count > limit:
        raise SomError(f"a geometry has {count} {name}, and the ray tracer takes at most {limit}")
    for field, values, shape in zip(part._fields, part, shapes, strict=True):
        if values.shape != (count, *shape):
            raise SomError(f"the {name}' {field} have the shape {values.shape}, not {(count, *shape)}")


@bare_kernel
def _are_rows(indices: Array, rows: int) -> bool:
    are_rows = True
    for index in indices:
        are_rows &= (index >= 0) & (index < rows)
    return are_rows


@bare_kernel
def _are_usable(values: Array) -> bool:
    are_usable = True
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            are_usable &= abs(values[row, column]) <= MAX_COORDINATE
    return are_usable


@bare_kernel
def _fill_relief(terrain: Terrain, relief: Array) -> None:
    heights, (rows, columns) = terrain.heights, terrain.heights.shape
    for a in range(RELIEF_BLOCKS):
        for b in range(RELIEF_BLOCKS):
            first_i, first_j = a * (rows - 1) // RELIEF_BLOCKS, b * (columns - 1) // RELIEF_BLOCKS
            summit, along_x, along_y = -math.inf, 0.0, 0.0
            for i in range(first_i, 1 - (a + 1) * (1 - rows) // RELIEF_BLOCKS if heights.size else first_i):
                for j in range(first_j, 1 - (b + 1) * (1 - columns) // RELIEF_BLOCKS):
                    summit = max(summit, heights[i, j])
                    along_x = max(along_x, abs(heights[i, j] - heights[max(i - 1, first_i), j]))
                    along_y = max(along_y, abs(heights[i, j] - heights[i, max(j - 1, first_j)]))
            relief[a, b, 0], relief[a, b, 1] = summit, math.sqrt(along_x**2 + along_y**2) / terrain.cell


@bare_kernel
def _fill_faces(faces: Array, blocks: Array, given: Faces, terrain: Terrain) -> None:
    ground = len(faces) - 1
    for index in range(ground):
        face = faces[index]
        corners, face["id"], face["material"] = face["corners"], given.ids[index], given.materials[index]
        if _are_usable(given.corners[index]) and _are_usable(given.velocities[index : index + 1]):
            put(face["velocity"], vector(given.velocities[index]))
            for corner in range(4):
                put(corners[corner], vector(given.corners[index, corner]))
        first = vector(corners[0])
        normal = unit(cross(minus(vector(corners[2]), first), minus(vector(corners[3]), vector(corners[1]))))
        is_level = abs(normal[2]) > 0.9
        along = unit(minus(vector(corners[1]), first)) if is_level else across(UP, normal)
        up = cross(normal, along)
        left = right = low = high = depth = 0.0
        for corner in range(4):
            offset = minus(vector(corners[corner]), first)
            left, right = min(left, dot(offset, along)), max(right, dot(offset, along))
            low, high = min(low, dot(offset, up)), max(high, dot(offset, up))
            depth += dot(offset, normal) / 4
            side = minus(vector(corners[(corner + 1) % 4]), vector(corners[corner]))
            put(face["inwards"][corner], unit(cross(normal, side)))
        centre = moved(moved(moved(first, along, (left + right) / 2), up, (low + high) / 2), normal, depth)
        _put_frame(face, centre, along, up, normal)
        face["halves"][0], face["halves"][1] = (right - left) / 2, (high - low) / 2
        face["reflects"] = face["material"] != _CLUTTER
        face["top"] = _standing_top(face, terrain) if abs(normal[2]) < _UPRIGHT else -np.inf
        _put_block(blocks, index, centre, scaled(along, (right - left) / 2), scaled(up, (high - low) / 2))
    face = faces[ground]
    face["id"], face["material"], face["reflects"] = TERRAIN_ID, _GROUND, terrain.heights.size > 0
    # Every beam that points down may meet the ground.
    _put_block(blocks, ground, (0.0, 0.0, -_FAR), (0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
    for index in range(ground, len(blocks) * LANES):
        blocks[index // LANES, BOX, index % LANES] = -np.inf
    blocks[ground // LANES, FIRST_HALF, ground % LANES] = _FAR**2
    blocks[ground // LANES, SECOND_HALF + 1, ground % LANES] = _FAR**2


@bare_kernel
def _standing_top(face: Record, terrain: Terrain) -> float:
    """The height up to which an upright face hides everything from the ground up, over its whole width."""
    top = np.inf
    for sign in (-1.0, 1.0):
        highest, stands = -np.inf, False
        for index in range(4):
            corner = vector(face["corners"][index])
            along = dot(minus(corner, vector(face["origin"])), vector(face["axes"][0]))
            if sign * along > face["halves"][0] - _UPRIGHT:
                highest = max(highest, corner[2])
                stands |= corner[2] < height_at(terrain, corner[0], corner[1]) + _FOOT_GAP
        top = min(top, highest if stands else -np.inf)
    return top


@bare_kernel
def _fill_edges(edges: Array, blocks: Array, given: Edges) -> None:
    ends, normals, ids, materials, velocities = given
    for index in range(len(edges)):
        if not (
            _are_usable(ends[index])
            and _are_usable(normals[index])
            and _are_usable(velocities[index : index + 1])
        ):
            continue
        edge, start, end = edges[index], vector(ends[index, 0]), vector(ends[index, 1])
        edge["id"], edge["material"] = ids[index], materials[index]
        put(edge["velocity"], vector(velocities[index]))
        axis, second = unit(minus(end, start)), vector(normals[index, 1])
        along = unit(cross(vector(normals[index, 0]), axis))
        normal = cross(axis, along)
        _put_frame(edge, start, along, normal, axis)
        x, y, _ = unit((dot(second, along), dot(second, normal), 0.0))
        angle = math.atan2(x, -y)
        edge["angle"] = angle = min(angle + 2 * math.pi, 2 * math.pi) if angle < _SCREEN_ANGLE else angle
        edge["second_normal"][0], edge["second_normal"][1] = x, y
        is_convex = angle > math.pi + _LEAST_BEND and x * x + y * y > 0
        edge["length"] = dot(minus(end, start), axis) if is_convex else 0.0
        _put_block(blocks, index, between(start, end, 0.5), scaled(minus(end, start), 0.5), (0.0, 0.0, 0.0))


@bare_kernel
def _fill_crowns(crowns: Array, cuboids: Array, ids: Array) -> None:
    for index in range(len(crowns)):
        if _are_usable(cuboids[index : index + 1]):
            crown, cuboid = crowns[index], cuboids[index]
            crown["id"], crown["heading"][0], crown["heading"][1] = (
                ids[index],
                math.cos(cuboid[6]),
                math.sin(cuboid[6]),
            )
            put(crown["origin"], vector(cuboid))
            put(crown["halves"], (abs(cuboid[3]) / 2, abs(cuboid[4]) / 2, abs(cuboid[5]) / 2))


@bare_kernel
def _put_frame(element: Record, origin: Vector, first: Vector, second: Vector, third: Vector) -> None:
    put(element["origin"], origin)
    for index, axis in enumerate((first, second, third)):
        put(element["axes"][index], axis)


@bare_kernel
def _put_block(blocks: Array, index: int, centre: Vector, first: Vector, second: Vector) -> None:
    block, lane = blocks[index // LANES], index % LANES
    for axis in range(3):
        block[CENTRE + axis, lane] = centre[axis]
        block[FIRST_HALF + axis, lane], block[SECOND_HALF + axis, lane] = first[axis], second[axis]
        block[BOX + axis, lane] = abs(first[axis]) + abs(second[axis])


@bare_kernel
def local(element: Record, point: Vector) -> Vector:
    """A point along an element's axes."""
    offset, axes = minus(point, vector(element["origin"])), element["axes"]
    return dot(offset, vector(axes[0])), dot(offset, vector(axes[1])), dot(offset, vector(axes[2]))


@bare_kernel
def normal_of(face: Record) -> Vector:
    return vector(face["axes"][2])


@bare_kernel
def height_over(face: Record, point: Vector) -> float:
    return dot(minus(point, vector(face["origin"])), normal_of(face))


@bare_kernel
def mirrored(face: Record, point: Vector) -> Vector:
    return moved(point, normal_of(face), -2 * height_over(face, point))


@bare_kernel
def set_plane(face: Record, point: Vector, normal: Vector) -> None:
    """Move the ground's plane, which has no bounds."""
    along = across((0.0, 1.0, 0.0), normal)
    _put_frame(face, point, along, cross(normal, along), normal)
    face["halves"][0] = face["halves"][1] = _FAR
