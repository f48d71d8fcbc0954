"""The faces and edges of a solid."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.geometry import Material
from som_ros.world.solids import (
    BACK_INSET,
    FRONT_INSET,
    HEIGHT,
    ID,
    LENGTH,
    MATERIAL,
    RAKE,
    ROOF_WIDTH,
    SHAPE,
    SHOULDER,
    SLOPE_X,
    SLOPE_Y,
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
)

PARTS = 32  # ids for each solid
# Faces and edges share a layout: twelve coordinates, then these.
PART_ID, PART_MATERIAL, PART_VELOCITY, PART_COLUMNS = 12, 13, 14, 17

_LOWEST_ANTENNA = 1.25  # m. An edge that is lower turns little towards any antenna.
_SHORTEST_RIM = 1.5  # m of a screen whose rims diffract
_SLIVER = 0.05  # m

# A frame is a frustum's eight corners, anticlockwise from the back right and first at the bottom, and then
# the normals of its right, front, left, back and top. A part picks four of those rows, and has a number.
_NORMALS, _FRAME_ROWS = 8, 13
_SIDES = (0, 1, 5, 4, 0), (1, 2, 6, 5, 1), (2, 3, 7, 6, 2), (3, 0, 4, 7, 3)
_LEVELS = (3, 2, 1, 0, 5), (4, 5, 6, 7, 4)  # bottom, top
_DIAGONALS = (0, 2, 6, 4, 6), (1, 3, 7, 5, 7)
_UPRIGHTS = (1, 5, 8, 9, 0), (2, 6, 9, 10, 1), (3, 7, 10, 11, 2), (0, 4, 11, 8, 3)
_RIMS = (5, 4, 8, 12, 4), (6, 5, 9, 12, 5), (7, 6, 10, 12, 6), (4, 7, 11, 12, 7)
_SCREEN_RIMS = (
    (5, 4, 8, 10, 8),
    (0, 1, 8, 10, 9),
    (4, 0, 8, 10, 10),
    (1, 5, 8, 10, 11),
)  # top, bottom, back, front
_GLASS, _METAL, _WALL = float(Material.GLASS), float(Material.METAL), float(Material.WALL)
_CLUTTER, _BODY = float(Material.CLUTTER), float(Material.BODY)

Rectangle = tuple[float, float, float, float]  # A level one's back, front, half width and height.


@kernel
def build_parts(solids: Array, order: Array, is_near: Array, parts: Array, most_faces: int) -> Array:
    """Fill in (2, k, PART_COLUMNS) faces and edges for as many solids as fit, and say how many of each."""
    frame, counts = np.empty((_FRAME_ROWS, 3)), np.zeros(2, np.int64)
    for index in order:
        if counts[0] + PARTS // 2 > most_faces:
            break
        if solids[index, SHAPE] == Shape.HULL.value:
            _add_hull(solids[index], is_near[index], frame, parts, counts)
        else:
            _add_static(solids[index], frame, parts, counts)
    return counts


@bare_kernel
def _fill_frame(solid: Array, bottom: Rectangle, top: Rectangle, frame: Array) -> None:
    cos, sin, slope_x, slope_y = math.cos(solid[YAW]), math.sin(solid[YAW]), solid[SLOPE_X], solid[SLOPE_Y]
    rise = cos * slope_x + sin * slope_y
    a, b = 1 / math.sqrt(1 + rise**2), 1 / math.sqrt(1 + slope_x**2 + slope_y**2)
    ahead, up = (a * cos, a * sin, a * rise), (-b * slope_x, -b * slope_y, b)
    left = (
        -b * (slope_y * ahead[2] + ahead[1]),
        b * (ahead[0] + slope_x * ahead[2]),
        a * b * (cos * slope_y - sin * slope_x),
    )
    foot = solid[X], solid[Y], solid[Z]
    for corner in range(_NORMALS):
        back, front, half, height = top if corner > 3 else bottom
        along, aside = front if 0 < corner % 4 < 3 else back, half if corner % 4 > 1 else -half
        for axis in range(3):
            frame[corner, axis] = foot[axis] + along * ahead[axis] + aside * left[axis] + height * up[axis]
    for side in range(4):
        lean = bottom[1] - top[1] if side == 1 else top[0] - bottom[0] if side == 3 else bottom[2] - top[2]
        outwards, tall = (
            ahead if side % 2 else left,
            (top[3] - bottom[3] + 1e-9) * (1 if 0 < side < 3 else -1),
        )
        for axis in range(3):
            frame[_NORMALS + side, axis] = (tall * outwards[axis] + lean * up[axis]) / math.sqrt(
                lean**2 + tall**2
            )
            frame[_NORMALS + 4, axis] = up[axis]


@bare_kernel
def _add(
    solid: Array,
    frame: Array,
    picks: tuple[int, ...],
    first: float,
    material: float,
    parts: Array,
    counts: Array,
) -> None:
    """A face, or an edge if it picks normals and there is room. Its id is `first` past its own number."""
    table = int(picks[3] >= _NORMALS)
    row = counts[table]
    if row < parts.shape[1]:
        counts[table], velocity = row + 1, (solid[VX], solid[VY], solid[VZ])
        parts[table, row, PART_ID], parts[table, row, PART_MATERIAL] = (
            PARTS * solid[ID] + first + picks[4],
            material,
        )
        for axis in range(3):
            parts[table, row, PART_VELOCITY + axis] = velocity[axis]
            for pick in range(4):
                parts[table, row, 3 * pick + axis] = frame[picks[pick], axis]


@bare_kernel
def _add_hull(hull: Array, is_near: bool, frame: Array, parts: Array, counts: Array) -> None:
    """Far from any link, what is lower than antennas is left out."""
    half, breadth, shoulder, height = hull[LENGTH] / 2, hull[WIDTH] / 2, hull[SHOULDER], hull[HEIGHT]
    back, front = hull[BACK_INSET] - half, half - hull[FRONT_INSET]
    run, material, cabin = hull[RAKE] * (height - shoulder), hull[MATERIAL], PARTS / 2
    base = max(back - run, -half), min(front + run, half), breadth, shoulder
    has_cabin, diffracts = min(height - shoulder, front - back) > _SLIVER, material == _METAL or is_near
    if has_cabin:
        _fill_frame(hull, base, (back, front, min(hull[ROOF_WIDTH] / 2, breadth), height), frame)
        _add(hull, frame, _LEVELS[1], cabin, material, parts, counts)
        for side in range(4):
            is_window = material == _METAL and hull[RAKE] > (0.5 if side == 1 else 1.0)
            _add(hull, frame, _SIDES[side], cabin, _GLASS if is_window else material, parts, counts)
            if diffracts and height > _LOWEST_ANTENNA:
                _add(hull, frame, _UPRIGHTS[side], cabin, material, parts, counts)
                _add(hull, frame, _RIMS[side], cabin, material, parts, counts)
        if shoulder < _LOWEST_ANTENNA and not is_near:
            return
    _fill_frame(hull, (-half, half, breadth, 0.0), (-half, half, breadth, shoulder), frame)
    diffracts &= shoulder > _LOWEST_ANTENNA
    for side in range(4):
        _add(hull, frame, _SIDES[side], 0.0, material, parts, counts)
        if diffracts:
            _add(hull, frame, _UPRIGHTS[side], 0.0, material, parts, counts)
    if material == _BODY or (has_cabin and base[1] - base[0] > 2 * half - _SLIVER):
        return
    _add(hull, frame, _LEVELS[1], 0.0, material, parts, counts)
    if diffracts:  # Only the rims of the longer deck that the cabin leaves.
        is_ahead = base[0] + base[1] < 0
        back = base[1] if has_cabin and is_ahead else -half
        front = base[0] if has_cabin and not is_ahead else half
        _fill_frame(hull, (back, front, breadth, 0.0), (back, front, breadth, shoulder), frame)
        for side in range(4):
            if not has_cabin or side != (3 if is_ahead else 1):
                _add(hull, frame, _RIMS[side], 0.0, material, parts, counts)


@bare_kernel
def _add_static(solid: Array, frame: Array, parts: Array, counts: Array) -> None:
    half, breadth = solid[LENGTH] / 2, solid[WIDTH] / 2 * (solid[SHAPE] != Shape.SCREEN.value)
    _fill_frame(solid, (-half, half, breadth, 0.0), (-half, half, breadth, solid[HEIGHT]), frame)
    if solid[SHAPE] == Shape.SLAB.value:
        _add(solid, frame, _LEVELS[0], 0.0, solid[MATERIAL], parts, counts)
    elif solid[SHAPE] == Shape.SCREEN.value:
        _add(solid, frame, _SIDES[0], 0.0, solid[MATERIAL], parts, counts)
        for rim in range(4):
            if solid[TOP_IS_FREE + rim] and solid[LENGTH] > _SHORTEST_RIM:
                _add(solid, frame, _SCREEN_RIMS[rim], 0.0, _WALL, parts, counts)
    else:
        for diagonal in _DIAGONALS:  # They cast the same shadow as a post's sides.
            _add(solid, frame, diagonal, 0.0, _CLUTTER, parts, counts)
        for side in range(4 if solid[TOP_IS_FREE] else 0):
            _add(solid, frame, _UPRIGHTS[side], 0.0, _CLUTTER, parts, counts)
