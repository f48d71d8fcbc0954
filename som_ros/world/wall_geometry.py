"""Walls as faces and edges: closed at their corners, and diffracting only where they were seen to end."""

from __future__ import annotations

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.geometry import Edges, Faces, Material, Terrain
from som_ros.world.segments import BOTTOM, OVERHEAD, TOP, X0, X1, Y0, Y1
from som_ros.world.solids import HEADROOM, TALLEST_VEHICLE
from som_ros.world.terrain import height_at
from som_ros.world.walls import ID, OPEN0, OPEN1, SKY, frame_of

_CORNER_REACH = 2.0  # m from each of two walls' last returns to the corner at which they meet
_CORNER_OVERSHOOT = 0.7  # m that either may have been seen to go on past it
_LEAST_TURN = 0.1  # The sine of the least angle at which two lines give a corner's place.
_STRAIGHT_ON, _IN_LINE = (
    0.9,
    0.2,
)  # The cosine of 26 degrees, and m across, within which one wall carries another on
_UNSEEN_HEIGHT = 6.0  # m, two storeys, that a wall is taken to rise above returns that never passed over it
_TALLEST = 100.0  # m that a wall is carried down, if there is no ground
_UNSEEN_COPING = 0.4  # m, the same for a free-standing wall
_FOOTING = 1.0  # m under the ground, whose height is not exact
_DEEPEST_BALCONY = 3.0  # m
_FREE, _CARRIED_ON = -1, -2  # What follows a wall's end, if no corner with another does.
_FIRST_END, _SECOND_END, _ROOF, _EDGES = range(4)  # An edge's id is its wall's times _EDGES, plus its place.
_NEAR_WALL, _CELL = 0.45, 4.0  # m in which a return is the wall's relief, and of the grid that finds walls
_CELLS = 160


def wall_geometry(walls: Array, terrain: Terrain) -> tuple[Faces, Edges]:
    walls = walls.copy()
    after, before = _close_corners(walls)
    corners = _rectangles(walls, terrain)
    ends, normals, ids = _wedges(walls, corners, after, before)
    return (
        Faces(corners, walls[:, ID].astype(np.int64), *_standing(len(walls))),
        Edges(ends, normals, ids, *_standing(len(ids))),
    )


def _standing(count: int) -> tuple[Array, Array]:
    return np.full(count, Material.WALL.value), np.zeros((count, 3))


@kernel
def _close_corners(walls: Array) -> tuple[Array, Array]:
    """Move ends to where their walls meet, and give the wall after each second end and before each first."""
    after, before = np.full(len(walls), _FREE), np.full(len(walls), _FREE)
    for one in range(len(walls)):
        x, y = walls[one, X1], walls[one, Y1]
        dx, dy, length = frame_of(walls[one])
        best, nearest, best_along = _FREE, 2 * _CORNER_REACH, 0.0
        for other in range(len(walls)):
            u, v = walls[other, X0] - x, walls[other, Y0] - y
            if u * u + v * v > nearest**2 or other == one or before[other] != _FREE:
                continue
            ex, ey, other_length = frame_of(walls[other])
            turn = dx * ey - dy * ex
            along, other_along = (u * ey - v * ex) / turn, (v * dx - u * dy) / turn
            fits = -min(_CORNER_OVERSHOOT, length / 2) < along < _CORNER_REACH
            fits &= -min(_CORNER_OVERSHOOT, other_length / 2) < other_along < _CORNER_REACH
            is_hidden = not (walls[one, OPEN1] and walls[other, OPEN0])
            if walls[one, OVERHEAD] != walls[other, OVERHEAD]:
                continue
            if abs(turn) > _LEAST_TURN and fits:
                best, nearest, best_along = other, (u * u + v * v) ** 0.5, along
            elif dx * ex + dy * ey > _STRAIGHT_ON and abs(v * dx - u * dy) < _IN_LINE and is_hidden:
                best, nearest, best_along = other, (u * u + v * v) ** 0.5, np.nan
        if best != _FREE and np.isnan(best_along):
            gap = max((walls[best, X0] - x) * dx + (walls[best, Y0] - y) * dy, 0.0)
            walls[one, X1], walls[one, Y1] = x + gap * dx, y + gap * dy
            after[one] = before[best] = _CARRIED_ON
        elif best != _FREE:
            walls[one, X1] = walls[best, X0] = x + best_along * dx
            walls[one, Y1] = walls[best, Y0] = y + best_along * dy
            after[one], before[best] = best, one
    return after, before


@kernel
def _rectangles(walls: Array, terrain: Terrain) -> Array:
    corners = np.empty((len(walls), 4, 3))
    for index in range(len(walls)):
        wall = walls[index]
        ground = min(height_at(terrain, wall[X0], wall[Y0]), height_at(terrain, wall[X1], wall[Y1]))
        unseen = _UNSEEN_HEIGHT if wall[TOP] > ground + TALLEST_VEHICLE else _UNSEEN_COPING
        top = (wall[TOP] + wall[SKY]) / 2 if wall[SKY] < np.inf else wall[TOP] + unseen
        bottom = min(wall[BOTTOM], max(ground, wall[BOTTOM] - _TALLEST)) - _FOOTING
        if wall[OVERHEAD] or (wall[BOTTOM] > ground + HEADROOM and _juts_out(walls, index)):
            bottom = wall[BOTTOM]
        for corner in range(4):
            column = X0 if 0 < corner < 3 else X1
            corners[index, corner, 0], corners[index, corner, 1] = wall[column], wall[column + 1]
            corners[index, corner, 2] = top if corner > 1 else bottom
    return corners


@kernel
def _juts_out(walls: Array, index: int) -> bool:
    """Whether another wall was seen close behind this one and lower down, as under a balcony."""
    wall = walls[index]
    dx, dy, length = frame_of(wall)
    for other in range(len(walls)):
        x0, y0 = walls[other, X0] - wall[X0], walls[other, Y0] - wall[Y0]
        x1, y1 = walls[other, X1] - wall[X0], walls[other, Y1] - wall[Y0]
        is_behind = 0 < x0 * dy - y0 * dx < _DEEPEST_BALCONY and 0 < x1 * dy - y1 * dx < _DEEPEST_BALCONY
        overlap = min(x1 * dx + y1 * dy, length) - max(x0 * dx + y0 * dy, 0.0)
        if is_behind and overlap > length / 3 and walls[other, BOTTOM] < wall[BOTTOM] - _FOOTING:
            return True
    return False


@kernel
def _wedges(walls: Array, corners: Array, after: Array, before: Array) -> tuple[Array, Array, Array]:
    """A wall that ends alone, to the side or at its top, is taken to be a building's: a right angle."""
    ends, normals = np.empty((3 * len(walls), 2, 3)), np.zeros((3 * len(walls), 2, 3))
    ids, count = np.empty(3 * len(walls), np.int64), 0
    for index in range(len(walls)):
        wall = walls[index]
        dx, dy, _ = frame_of(wall)
        for place in range(_EDGES):
            if place == _FIRST_END:
                is_edge, start, end, behind = (
                    before[index] == _FREE and wall[OPEN0] > 0,
                    1,
                    2,
                    (-dx, -dy, 0.0),
                )
            elif place == _ROOF:
                is_edge, start, end, behind = wall[SKY] < np.inf, 2, 3, (0.0, 0.0, 1.0)
            elif after[index] >= 0:
                ex, ey, _ = frame_of(walls[after[index]])
                is_edge, start, end, behind = dx * ey < dy * ex, 3, 0, (-ey, ex, 0.0)
            else:
                is_edge, start, end, behind = after[index] == _FREE and wall[OPEN1] > 0, 3, 0, (dx, dy, 0.0)
            if is_edge:
                for axis in range(3):
                    ends[count, 0, axis] = corners[index, start, axis]
                    ends[count, 1, axis] = corners[index, end, axis]
                    normals[count, 1, axis] = behind[axis]
                normals[count, 0, 0], normals[count, 0, 1] = -dy, dx
                ids[count] = int(wall[ID]) * _EDGES + place
                count += 1
    return ends[:count], normals[:count], ids[:count]


@kernel
def off_walls(points: Array, walls: Array, origin: Array) -> Array:
    """Which of a scan's (n, 3) points are no wall's."""
    heads, following = np.full((_CELLS, _CELLS), -1, np.int16), np.empty(len(points), np.int16)
    for point in range(len(points)):
        i, j = _cell(points[point, 0] - origin[0]), _cell(points[point, 1] - origin[1])
        following[point], heads[i, j] = heads[i, j], point
    is_off = np.ones(len(points), np.bool_)
    for index in range(len(walls)):
        wall = walls[index]
        dx, dy, length = frame_of(wall)
        x, y, u, v = wall[X0] - origin[0], wall[Y0] - origin[1], wall[X1] - origin[0], wall[Y1] - origin[1]
        lowest = wall[BOTTOM] - _NEAR_WALL if wall[OVERHEAD] else -np.inf
        for i in range(_cell(min(x, u) - _NEAR_WALL), _cell(max(x, u) + _NEAR_WALL) + 1):
            for j in range(_cell(min(y, v) - _NEAR_WALL), _cell(max(y, v) + _NEAR_WALL) + 1):
                point = heads[i, j]
                while point >= 0:
                    px, py = points[point, 0] - wall[X0], points[point, 1] - wall[Y0]
                    is_beside = abs(py * dx - px * dy) < _NEAR_WALL and points[point, 2] > lowest
                    if is_beside and -_NEAR_WALL < px * dx + py * dy < length + _NEAR_WALL:
                        is_off[point] = False
                    point = following[point]
    return is_off


@kernel
def _cell(offset: float) -> int:
    return int(min(max(offset / _CELL + _CELLS / 2, 0.0), _CELLS - 1.0))
