"""What stands still in a scan, in a nearly level frame at its LiDAR."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import plain
from som_ros.core.messages import LidarFeatures
from som_ros.world.geometry import Terrain
from som_ros.world.ground import fit_terrain
from som_ros.world.post_match import find_posts
from som_ros.world.rigid import HERE, moved, quaternion_matrix, turn_matrix
from som_ros.world.robust_fit import CONSTRAINT_COLUMNS, SPREAD, TARGET, VARIANCE
from som_ros.world.segments import OVERHEAD, X0, X1, Y0, Y1, fit_segments
from som_ros.world.solids import LONGEST_VEHICLE, TALLEST_VEHICLE
from som_ros.world.views import View

# A facade's columns: its centre; its unit direction, with its front to the left; half its length; its
# offset's variance; and how far it leans to its front for each metre of height, with that figure's variance.
# IS_STATIC is 1 if it is too large for a vehicle. Else it counts only where it meets one that is: a LiDAR
# sees just the foot of a wall close by.
X, Y, Z, DX, DY, HALF, OFFSET_VARIANCE, LEAN, LEAN_VARIANCE, IS_STATIC = range(10)
FACADE_COLUMNS = 10
GROUND_CELL, GROUND_CELLS = 1.5, 128  # m, and cells along each side of the index of ground samples
ANGLE_NOISE = 2e-4  # rad by which a LiDAR's own calibration and its deskewing bend a scan

_SHORTEST_STATIC = LONGEST_VEHICLE + 1  # m of a facade that is no taller than a vehicle
_MOST_FACADES = 64  # the longest, of which the static count threefold
_SHORTEST_LOW = 2.0  # m of one that is not static
_PARTS = 6  # of a long facade, of which all but one have points. Else it may be posts in a row.
_RANGE_NOISE = 0.015  # m that a centroid is taken to stray from its plane at least
_RELIEF = 0.3  # The share of that straying which is the facade's shape, and does not average out.
_PLUMB = math.radians(0.05)  # Builders are allowed about 1 mm in a metre.
_LONG_FACADE, _IN_LINE = 10.0, 0.3  # m of one whose direction is well known, and m from its line
_FLAT = 0.2  # m from the ground's plane: a kerb and a camber
_GRAZING = (
    0.04  # rad. A ring that meets the ground more flatly is metres from the next, and may be on anything.
)


@dataclass(frozen=True, eq=False)
class Landmarks:
    turn: Array  # (3,) by which this frame's points are turned from those that the scan states
    axes: Array  # (3, 3) of the stated frame, in this one
    view: View
    points: Array  # (n, 3)
    segments: Array
    labels: Array
    facades: Array  # (f, FACADE_COLUMNS), the best first
    open_ground: Array  # (k, 3): the ground's samples that cannot be the foot of something
    ground_normal: Array  # (3,) with a z of 1
    height: float  # of the LiDAR over the ground's plane, which has that normal

    @cached_property
    def static_facades(self) -> Array:
        return self.facades.compress(self.facades[:, IS_STATIC] > 0, axis=0)

    @cached_property
    def flat_ground(self) -> Array:
        """(k, 3): the open ground that lies in its plane."""
        return self.open_ground.compress(
            abs(self.open_ground @ self.ground_normal + self.height) < _FLAT, axis=0
        )

    @cached_property
    def posts(self) -> Array:
        """(p, 3) centres of those that are taller than vehicles."""
        is_high = self.points @ self.ground_normal + self.height > TALLEST_VEHICLE
        posts = find_posts(self.points, is_high & (self.labels < 0))
        # Rays that graze a facade draw lone columns on it, beyond the part that was recognised.
        long = self.facades[self.facades[:, HALF] > _LONG_FACADE / 2]
        offsets = (posts[:, 1:2] - long[:, Y]) * long[:, DX] - (posts[:, :1] - long[:, X]) * long[:, DY]
        return posts.compress((abs(offsets) > _IN_LINE).all(axis=1), axis=0)

    @cached_property
    def terrain(self) -> Terrain:
        return fit_terrain(self.open_ground, HERE)

    @cached_property
    def ground_index(self) -> Array:
        """A ground sample in each cell of a grid round the LiDAR, or -1."""
        cells = np.floor(self.open_ground[:, :2] / GROUND_CELL).astype(int) + GROUND_CELLS // 2
        inside = np.flatnonzero(((cells >= 0) & (cells < GROUND_CELLS)).all(axis=1))
        index = np.full((GROUND_CELLS, GROUND_CELLS), -1, np.int32)
        index[cells[inside, 0], cells[inside, 1]] = inside
        return index


def find_landmarks(scan: LidarFeatures, turn: Array) -> Landmarks:
    """Segments are found well if the turn levels the scan to half a degree."""
    axes = turn_matrix(turn)
    points, view = in_metres(scan.voxels, axes, HERE), view_of(scan, axes, HERE)
    slope_x, slope_y, level = scan.ground.tolist()
    if not math.isfinite(slope_x + slope_y + level):  # The LiDAR itself is at least as high as the ground.
        slope_x, slope_y, level = 0.0, 0.0, scan.origin[2]
    normal = axes @ (-slope_x, -slope_y, 1.0)
    normal, height = normal / normal[2], float((scan.origin[2] - level) / normal[2])
    heights = points @ normal + height
    segments, labels = fit_segments(points, heights, view)
    facades = _facades(points, heights, segments, labels)
    facades = facades.take(
        (-facades[:, HALF] * (1 + 2 * facades[:, IS_STATIC])).argsort()[:_MOST_FACADES], axis=0
    )
    open_ground = _open_ground(in_metres(scan.ground_points, axes, HERE), points, height / _GRAZING)
    return Landmarks(turn, axes, view, points, segments, labels, facades, open_ground, normal, height)


def in_metres(centimetres: Array, axes: Array, origin: Array) -> Array:
    """A message's (n, 3) points, where its stated frame has those axes and its LiDAR that origin."""
    return moved(plain(centimetres, centimetres.dtype.type), axes / 100, origin)


def view_of(scan: LidarFeatures, axes: Array, origin: Array) -> View:
    """A message's range image, placed likewise."""
    if not len(scan.elevations):
        return View(origin, axes, np.zeros(0), np.zeros((0, 1), np.uint8))
    own_axes = axes @ quaternion_matrix(*map(float, scan.orientation))
    ranges = scan.ranges.reshape(len(scan.elevations), -1).copy()
    return View(origin, own_axes, scan.elevations.astype(float), ranges)


@kernel
def facades_moved(facades: Array, axes: Array, position: Array) -> Array:
    result = facades.copy()
    for index in range(len(facades)):
        x, y, z = facades[index, X], facades[index, Y], facades[index, Z]
        for i in range(3):
            result[index, X + i] = axes[i, 0] * x + axes[i, 1] * y + axes[i, 2] * z + position[i]
        for i in range(2):
            result[index, DX + i] = axes[i, 0] * facades[index, DX] + axes[i, 1] * facades[index, DY]
    return result


@kernel
def _open_ground(samples: Array, points: Array, reach: float) -> Array:
    """Those within a reach that have none of the other points near them, seen from above."""
    is_taken = np.zeros((2 * GROUND_CELLS, 2 * GROUND_CELLS), np.bool_)
    for point in range(len(points)):
        u, v = (
            points[point, 0] * 2 / GROUND_CELL + GROUND_CELLS,
            points[point, 1] * 2 / GROUND_CELL + GROUND_CELLS,
        )
        if 0 <= u < len(is_taken) and 0 <= v < len(is_taken):
            is_taken[int(u), int(v)] = True
    kept, count = np.empty((len(samples), 3)), 0
    for sample in range(len(samples)):
        x, y = samples[sample, 0], samples[sample, 1]
        if x * x + y * y < min(reach, GROUND_CELL * (GROUND_CELLS / 2 - 1)) ** 2:
            i, j = (
                int(x * 2 / GROUND_CELL + GROUND_CELLS - 0.5),
                int(y * 2 / GROUND_CELL + GROUND_CELLS - 0.5),
            )
            if not (is_taken[i, j] or is_taken[i + 1, j] or is_taken[i, j + 1] or is_taken[i + 1, j + 1]):
                kept[count, 0], kept[count, 1], kept[count, 2] = x, y, samples[sample, 2]
                count += 1
    return kept[:count]


@kernel
def _facades(points: Array, heights: Array, segments: Array, labels: Array) -> Array:
    facades, tops = np.empty((len(segments), FACADE_COLUMNS)), np.zeros(len(segments))
    for index in range(len(segments)):
        dx, dy = segments[index, X1] - segments[index, X0], segments[index, Y1] - segments[index, Y0]
        length = math.sqrt(dx * dx + dy * dy)
        facades[index, X], facades[index, Y] = segments[index, X0] + dx / 2, segments[index, Y0] + dy / 2
        facades[index, DX], facades[index, DY], facades[index, HALF] = dx / length, dy / length, length / 2
    sums = np.zeros((len(segments), 4, 4))  # of the products of 1, the place along, z, and the offset
    has_points = np.zeros((len(segments), _PARTS), np.bool_)
    for point in range(len(points)):
        index = labels[point]
        if index >= 0:
            x, y = points[point, 0] - facades[index, X], points[point, 1] - facades[index, Y]
            dx, dy = facades[index, DX], facades[index, DY]
            terms = 1.0, x * dx + y * dy, points[point, 2], y * dx - x * dy
            for i in range(4):
                for j in range(i, 4):
                    sums[index, i, j] += terms[i] * terms[j]
            part = (terms[1] / facades[index, HALF] + 1) * _PARTS / 2
            has_points[index, int(part) if 0 <= part < _PARTS else 0] = True
            tops[index] += heights[point] > TALLEST_VEHICLE
    count = 0
    for index in range(len(segments)):
        is_large = tops[index] >= 3 or 2 * facades[index, HALF] > _SHORTEST_STATIC
        parts = 0
        for each in range(_PARTS):
            parts += has_points[index, each]
        is_whole = parts >= min(_PARTS - 1, facades[index, HALF])
        if (
            (is_large or facades[index, HALF] > _SHORTEST_LOW / 2)
            and is_whole
            and not segments[index, OVERHEAD]
            and sums[index, 0, 0] >= 6
        ):
            for column in range(FACADE_COLUMNS):
                facades[count, column] = facades[index, column]
            _regress(sums[index], facades[count])
            facades[count, IS_STATIC], count = is_large, count + 1
    return facades[:count]


@kernel
def _regress(sums: Array, facade: Array) -> None:
    """Fit the offset to the place along a facade and the height, from the upper triangle of their sums."""
    count = sums[0, 0]
    facade[Z] = sums[0, 2] / count
    for pivot in range(3):
        sums[pivot, pivot] = max(sums[pivot, pivot], 1e-6)
        for i in range(pivot + 1, 4):
            for j in range(i, 4):
                sums[i, j] -= sums[pivot, i] * sums[pivot, j] / sums[pivot, pivot]
    variance = max(sums[3, 3] / (count - 3), _RANGE_NOISE**2) * (1 / count + _RELIEF**2)
    facade[LEAN] = sums[2, 3] / sums[2, 2]
    facade[LEAN_VARIANCE] = variance * count / sums[2, 2] + _PLUMB**2
    facade[OFFSET_VARIANCE] = 4 * variance  # as at its ends


@kernel
def upright_constraints(facades: Array, spread: float) -> Array:
    """On the turn that stands the facades upright, whose variance about each level axis is `spread`."""
    constraints = np.zeros((len(facades), CONSTRAINT_COLUMNS))
    for index in range(len(facades)):
        constraints[index, 3], constraints[index, 4] = facades[index, DX], facades[index, DY]
        constraints[index, TARGET] = facades[index, LEAN]
        constraints[index, VARIANCE], constraints[index, SPREAD] = facades[index, LEAN_VARIANCE], spread
    return constraints
