"""The walls that all scans have shown so far: merged where they agree, and cut where a ray went through."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.cross_check import CrossCheck
from som_ros.world.geometry import Terrain
from som_ros.world.placed_scan import PlacedScan
from som_ros.world.segments import (
    BOTTOM,
    COLUMNS,
    OVERHEAD,
    RECESS,
    TOP,
    UNBROKEN,
    WEIGHT,
    X0,
    X1,
    Y0,
    Y1,
    main_axis,
)
from som_ros.world.solids import (
    HEADROOM,
    LONGEST_VAN,
    LONGEST_VEHICLE,
    TALLEST_CAR,
    TALLEST_VAN,
    TALLEST_VEHICLE,
    latest,
)
from som_ros.world.terrain import height_at
from som_ros.world.views import View, seen_beyond

# A wall is a segment with more columns: its id; the number of the last scan that saw it; for each end, 1 if
# it was seen to end there; and the z above which the space was seen to be empty, or infinity.
ID, SEEN, OPEN0, OPEN1, SKY = range(COLUMNS, COLUMNS + 5)
WALL_COLUMNS = COLUMNS + 5
MAX_WALLS = 300  # Those seen longest ago give way.
# Scans after which a wall that none of them saw is forgotten: five minutes of a lone pole's. Or else rare
# glimpses pile up for days, and each slows the tracer.
MEMORY_SCANS = 600

_OVER_TRAFFIC = 3.6  # m over the ground, at which most rays pass over vehicles
_WIDEST_CROWN = 7.0  # m
_LOWEST = 1.7  # m of a free-standing wall that can cut a link. Rows of cars are lower.
_WITHIN = 0.6  # m from a wall's top or bottom at which it is probed
_SHARES = 0.1, 0.3, 0.5, 0.7, 0.9  # of a wall's length, at which it is probed
_SAME_DIRECTION = 0.97  # The cosine of 14 degrees.
_OVERLAP, _OVERLAPPING_OFFSET = 0.5, 0.3  # m. What registration leaves is well within this offset.
_GAP, _ADJOINING_OFFSET = 1.5, 0.15  # m. Pieces side by side that are further out of line are a step.
_KEPT_WEIGHT = 0.7  # of a wall's returns when it is seen again, so that it follows a corrected pose
_BEHIND = 0.5  # m behind a wall at which empty space shows that it is not there
_PROBES, _PROBE_SPACING = 24, 1.0  # along a wall at most, and m between them at least
_SHORTEST = 0.8  # m
_PAST_END = 0.6  # m from the last return at which a ray shows that the wall ends
_SKY_STEP, _SKY_STEPS = 0.015, 5  # rad, a third of the rings' spacing of a sparse LiDAR; and how many


class Walls:
    def __init__(self) -> None:
        self.rows = np.zeros((0, WALL_COLUMNS))
        self._scans = self._next_id = 0

    def clear(self) -> None:
        self.rows = self.rows[:0]

    def update(self, scan: PlacedScan, terrain: Terrain, check: CrossCheck) -> None:
        self._scans += 1
        _carve(self.rows, scan.view, terrain)
        new = np.empty((len(scan.segments), WALL_COLUMNS))
        new[:, :COLUMNS], new[:, SEEN] = scan.segments, self._scans
        new[:, ID] = np.arange(self._next_id, self._next_id + len(new))
        self._next_id += len(new)
        _survey(new, scan.view, scan.voxel_size)
        new = new[~check.refutes(len(new), lambda other: _are_mostly_carved(new, other.view, terrain))]
        rows = np.concatenate([self.rows, new])
        _merge_all(rows, len(self.rows), terrain, scan.view)
        is_kept = (rows[:, WEIGHT] > 0) & (rows[:, SEEN] > self._scans - MEMORY_SCANS)
        self.rows = latest(rows.compress(is_kept, axis=0), MAX_WALLS, SEEN, WEIGHT)


def _are_mostly_carved(walls: Array, view: View, terrain: Terrain) -> Array:
    _carve(carved := walls.copy(), view, terrain)
    return np.asarray(2 * carved[:, WEIGHT] < walls[:, WEIGHT])


@kernel
def frame_of(wall: Array) -> tuple[float, float, float]:
    """A wall's unit direction and its length. Its front is to the left."""
    dx, dy = wall[X1] - wall[X0], wall[Y1] - wall[Y0]
    length = max(math.sqrt(dx * dx + dy * dy), 1e-9)
    return dx / length, dy / length, length


@kernel
def _set_ends(wall: Array, x: float, y: float, dx: float, dy: float, first: float, last: float) -> None:
    wall[X0], wall[Y0], wall[X1], wall[Y1] = x + first * dx, y + first * dy, x + last * dx, y + last * dy


@bare_kernel
def _survey(walls: Array, view: View, voxel_size: float) -> None:
    """Find out which of a scan's own segments it saw to end, to the sides and upwards."""
    for index in range(len(walls)):
        wall = walls[index]
        dx, dy, length = frame_of(wall)
        # The outermost centroid lies inside its voxel.
        _set_ends(wall, wall[X0], wall[Y0], dx, dy, -voxel_size / 3, length + voxel_size / 3)
        z = min(max(view.origin[2], (3 * wall[BOTTOM] + wall[TOP]) / 4), (wall[BOTTOM] + wall[TOP]) / 2)
        wall[OPEN0] = seen_beyond(view, wall[X0] - _PAST_END * dx, wall[Y0] - _PAST_END * dy, z)[1] > _BEHIND
        wall[OPEN1] = seen_beyond(view, wall[X1] + _PAST_END * dx, wall[Y1] + _PAST_END * dy, z)[1] > _BEHIND
        x, y = (wall[X0] + wall[X1]) / 2, (wall[Y0] + wall[Y1]) / 2
        rise, wall[SKY] = _SKY_STEP * math.hypot(x - view.origin[0], y - view.origin[1]), np.inf
        for step in range(1, _SKY_STEPS + 1):
            if seen_beyond(view, x, y, wall[TOP] + step * rise)[0] > 2 * _BEHIND:
                wall[SKY] = wall[TOP] + step * rise
                break


@bare_kernel
def _carve(walls: Array, view: View, terrain: Terrain) -> None:
    """Cut each wall back to its longest part that a scan did not see through. No weight is left if none."""
    for index in range(len(walls)):
        wall = walls[index]
        dx, dy, length = frame_of(wall)
        side = math.copysign(_BEHIND, (view.origin[1] - wall[Y0]) * dx - (view.origin[0] - wall[X0]) * dy)
        probes = min(int(length / _PROBE_SPACING) + 2, _PROBES)
        step, start, best_start, best = length / probes, 0, 0, 0
        ground = _ground_at(wall, terrain)
        z = min(max(ground + _OVER_TRAFFIC, wall[BOTTOM] + _WITHIN), wall[TOP] - _WITHIN)
        z = max(z, wall[BOTTOM])
        for probe in range(probes):
            x = wall[X0] + (probe + 0.5) * step * dx + side * dy
            y = wall[Y0] + (probe + 0.5) * step * dy - side * dx
            if seen_beyond(view, x, y, z)[0] > 0:
                start = probe + 1
            elif probe + 1 - start > best:
                best_start, best = start, probe + 1 - start
        _look_beneath(wall, view, ground)
        if best < probes:
            wall[OPEN0] = 1.0 if best_start > 0 else wall[OPEN0]
            wall[OPEN1] = 1.0 if best_start + best < probes else wall[OPEN1]
            wall[WEIGHT] *= best / probes * (best * step > _SHORTEST)
            _set_ends(wall, wall[X0], wall[Y0], dx, dy, best_start * step, (best_start + best) * step)


@bare_kernel
def _look_beneath(wall: Array, view: View, ground: float) -> None:
    if wall[BOTTOM] > ground + HEADROOM and not wall[OVERHEAD]:
        wall[OVERHEAD] = _is_passed(wall, view, wall[BOTTOM] - _WITHIN, RECESS)


@kernel
def _merge_all(walls: Array, known: int, terrain: Terrain, view: View) -> None:
    """Merge each row from `known` on with the walls that it is part of. Rows that are left no weight go."""
    frames = np.empty((len(walls), 3))
    for index in range(len(walls)):
        frames[index, 0], frames[index, 1], frames[index, 2] = frame_of(walls[index])
    for new in range(known, len(walls)):
        kept = new
        _look_beneath(walls[new], view, _ground_at(walls[new], terrain))
        for old in range(new):
            is_parallel = (
                frames[old, 0] * frames[kept, 0] + frames[old, 1] * frames[kept, 1] > _SAME_DIRECTION
            )
            if is_parallel and walls[old, WEIGHT] > 0 and _is_same(walls, frames, old, kept):
                kept, gone = min(old, kept), max(old, kept)
                _merge(walls[kept], walls[gone])
                frames[kept, 0], frames[kept, 1], frames[kept, 2] = frame_of(walls[kept])
        if not _is_built(walls[new], frames[new, 2], terrain, view):
            walls[new, WEIGHT] = 0


@bare_kernel
def _ground_at(wall: Array, terrain: Terrain) -> float:
    ground = height_at(terrain, (wall[X0] + wall[X1]) / 2, (wall[Y0] + wall[Y1]) / 2)
    return ground if ground > -np.inf else float(wall[BOTTOM])


@bare_kernel
def _is_built(wall: Array, length: float, terrain: Terrain, view: View) -> bool:
    """Too tall or too long for a vehicle, and no chord of a tree's crown."""
    ground = _ground_at(wall, terrain)
    height = wall[TOP] - ground
    if wall[BOTTOM] > ground + HEADROOM:
        return bool(height > TALLEST_VEHICLE and length > _WIDEST_CROWN)
    if height < TALLEST_VEHICLE:
        # A bus's top may be out of view.
        is_van_high = TALLEST_CAR < height < TALLEST_VAN and wall[SKY] < ground + TALLEST_VAN
        return bool(
            wall[UNBROKEN] > (2 * LONGEST_VAN if is_van_high else LONGEST_VEHICLE) and height > _LOWEST
        )
    return not _is_passed(wall, view, ground + _OVER_TRAFFIC, _WIDEST_CROWN / 2)


@bare_kernel
def _is_passed(wall: Array, view: View, z: float, depth: float) -> bool:
    """Whether a ray at about a height went so far past a wall, along most of its length."""
    count = 0
    for share in _SHARES:
        x, y = wall[X0] + share * (wall[X1] - wall[X0]), wall[Y0] + share * (wall[Y1] - wall[Y0])
        count += seen_beyond(view, x, y, z)[1] > depth
    return 2 * count > len(_SHARES)


@kernel
def _is_same(walls: Array, frames: Array, one: int, other: int) -> bool:
    long, short = (one, other) if frames[one, 2] > frames[other, 2] else (other, one)
    dx, dy = frames[long, 0], frames[long, 1]
    x0, y0 = walls[short, X0] - walls[long, X0], walls[short, Y0] - walls[long, Y0]
    x1, y1 = walls[short, X1] - walls[long, X0], walls[short, Y1] - walls[long, Y0]
    offset = max(abs(y0 * dx - x0 * dy), abs(y1 * dx - x1 * dy))
    if offset > _OVERLAPPING_OFFSET or walls[one, OVERHEAD] != walls[other, OVERHEAD]:
        return False
    overlap = min(x1 * dx + y1 * dy, frames[long, 2]) - max(x0 * dx + y0 * dy, 0.0)
    is_gap_hidden = not (walls[long, OPEN0] if x0 * dx + y0 * dy < 0 else walls[long, OPEN1])
    return bool(overlap > _OVERLAP or (overlap > -_GAP * is_gap_hidden and offset < _ADJOINING_OFFSET))


@kernel
def _merge(wall: Array, other: Array) -> None:
    """Fit one line to both, each being its returns spread evenly along it."""
    (ax, ay, a_length), (bx, by, b_length) = frame_of(wall), frame_of(other)
    a, b = wall[WEIGHT] * _KEPT_WEIGHT, other[WEIGHT]
    x, y = (wall[X0] + wall[X1]) / 2, (wall[Y0] + wall[Y1]) / 2
    u, v = (other[X0] + other[X1]) / 2 - x, (other[Y0] + other[Y1]) / 2 - y
    p, q, r = a * a_length**2 / 12, b * b_length**2 / 12, a * b / (a + b)
    xx, yy = p * ax * ax + q * bx * bx + r * u * u, p * ay * ay + q * by * by + r * v * v
    dx, dy = main_axis(xx, p * ax * ay + q * bx * by + r * u * v, yy, ax, ay)
    x, y = x + u * b / (a + b), y + v * b / (a + b)
    first, other_first = (
        (wall[X0] - x) * dx + (wall[Y0] - y) * dy,
        (other[X0] - x) * dx + (other[Y0] - y) * dy,
    )
    last, other_last = (wall[X1] - x) * dx + (wall[Y1] - y) * dy, (other[X1] - x) * dx + (other[Y1] - y) * dy
    wall[OPEN0] = _is_open(wall[OPEN0], other[OPEN0], first - other_first)
    wall[OPEN1] = _is_open(wall[OPEN1], other[OPEN1], other_last - last)
    _set_ends(wall, x, y, dx, dy, min(first, other_first), max(last, other_last))
    wall[BOTTOM], wall[TOP] = min(wall[BOTTOM], other[BOTTOM]), max(wall[TOP], other[TOP])
    sky = np.inf
    for seen_over in (wall[SKY], other[SKY]):
        sky = min(sky, seen_over) if seen_over > wall[TOP] else sky
    wall[SKY], wall[SEEN], wall[WEIGHT], other[WEIGHT] = sky, max(wall[SEEN], other[SEEN]), a + b, 0


@kernel
def _is_open(own: float, others: float, further: float) -> float:
    """Of the merged end, when the other's lies that much further out."""
    return max(own, others) if abs(further) < _PAST_END else others if further > 0 else own
