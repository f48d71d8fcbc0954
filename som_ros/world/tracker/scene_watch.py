"""A range sensor's own sign of a knock: its whole range image turns.

The constants were chosen on validation sites. A range image holds codes, which go as the root of a range.
"""

from __future__ import annotations

import itertools
import math

import numpy as np
from scipy.spatial.transform import Rotation

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.frontends.returns import turn_of

_SAMPLES = 500  # cells that are compared
_FEWEST_SAMPLES = _SAMPLES // 4
_CHANGED = 0.04  # The share by which a code differs when something else is there.
_RENEWAL, _RETRY = 1.0, 0.3  # s between reference images, and between searches
# A mismatch is worth a search from this many times the usual one, plus that.
_SEARCH_RATIO, _SEARCH_MARGIN = 1.5, 0.05
_USUAL_RATE = 0.2  # Each image's share in the usual mismatch.
_RESTORED = 0.65  # of the mismatch, which the turn must bring it under
_LEAST_TURN = math.radians(0.6)
# Each round tries so many steps of this size either way, about the vertical and then about both level axes.
_ROUNDS = (
    (math.radians(2), 12, 4),
    (math.radians(1), 12, 2),
    (math.radians(0.4), 4, 2),
    (math.radians(0.15), 3, 1),
)
_PENALTY = 0.15  # of mismatch for each rad, so that a level road's yaw, which nothing shows, stays at 0
_PSEUDO_SHARE = 0.1  # of the samples are added as mismatches, so that no turn gains by losing its overlap
_FLOOR = 0.09  # The mismatch that those alone give.


class SceneWatch:
    def __init__(self) -> None:
        self._reference: tuple[Array, Array] | None = None
        self._kept = self._searched = -np.inf
        self._usual = 1.0

    def turn(self, time: float, elevations: Array, ranges: Array) -> Array | None:
        """The (3, 3) turn that takes this image's rays to where they were lately, if the sensor has moved."""
        turn, samples = None, _samples(elevations, ranges)
        if self._reference and len(samples) > _FEWEST_SAMPLES and len(self._reference[0]) > 1:
            mismatch = float(_mismatches(samples, *self._reference, np.eye(3)[None])[0])
            if mismatch > _SEARCH_RATIO * self._usual + _SEARCH_MARGIN:
                if abs(time - self._searched) < _RETRY:
                    return None
                self._searched, turn = time, _search(samples, self._reference, mismatch)
            if turn is None:
                self._usual += _USUAL_RATE * (mismatch - self._usual)
        if turn is not None or abs(time - self._kept) > _RENEWAL:
            self._reference, self._kept = (elevations, ranges), time
        return turn


def _search(samples: Array, reference: tuple[Array, Array], unturned: float) -> Array | None:
    best, least = np.zeros(3), unturned
    for step, yaws, tilts in _ROUNDS:
        level = range(-tilts, tilts + 1)
        for moves in (
            [(x, y, 0) for x, y in itertools.product(level, level)],
            [(0, 0, z) for z in range(-yaws, yaws + 1)],
        ):
            trials = best + step * np.array(moves)
            turns = np.ascontiguousarray(Rotation.from_rotvec(trials).as_matrix())
            costs = _mismatches(samples, *reference, turns) + _PENALTY * np.linalg.norm(trials, axis=1)
            best, least = trials[costs.argmin()], float(costs.min())
    is_knock = least < _RESTORED * unturned and np.linalg.norm(best) > _LEAST_TURN
    return np.asarray(Rotation.from_rotvec(best).as_matrix()) if is_knock else None


@kernel
def _samples(elevations: Array, ranges: Array) -> Array:
    """(n, 4): the directions and the codes of cells that had a return, evenly spread."""
    rows, columns = ranges.shape
    known = 0
    for code in ranges.ravel():
        known += code > 0
    samples, stride, seen, count = np.empty((2 * _SAMPLES, 4)), known // _SAMPLES + 1, 0, 0
    for cell in range(rows * columns):
        row, column = cell // columns, cell % columns
        seen += ranges[row, column] > 0
        if ranges[row, column] and seen % stride == 0:
            azimuth, level = 2 * np.pi * ((column + 0.5) / columns - 0.5), math.cos(elevations[row])
            samples[count, 0], samples[count, 1] = level * math.cos(azimuth), level * math.sin(azimuth)
            samples[count, 2], samples[count, 3], count = (
                math.sin(elevations[row]),
                ranges[row, column],
                count + 1,
            )
    return samples[:count]


@kernel
def _mismatches(samples: Array, elevations: Array, ranges: Array, turns: Array) -> Array:
    """For each turn, from 0 to 1, over the samples that it leaves within the reference's field of view."""
    costs = np.empty(len(turns))
    for trial in range(len(turns)):
        turn, total = turns[trial], _PSEUDO_SHARE * len(samples)
        count = total
        for x, y, z, code in samples:
            east = turn[0, 0] * x + turn[0, 1] * y + turn[0, 2] * z
            north = turn[1, 0] * x + turn[1, 1] * y + turn[1, 2] * z
            up = turn[2, 0] * x + turn[2, 1] * y + turn[2, 2] * z
            expected = _code_towards(elevations, ranges, east, north, up)
            if expected > 0:
                total, count = total + min(abs(expected / code - 1) / _CHANGED, 1.0), count + 1
        costs[trial] = total / count - _FLOOR
    return costs


@kernel
def _code_towards(elevations: Array, ranges: Array, east: float, north: float, up: float) -> float:
    """By bilinear interpolation. NaN outside the image, and beside a cell without a return."""
    rows, columns = ranges.shape
    elevation = 2 * np.pi * (turn_of(math.sqrt(east * east + north * north), up) - 0.5)
    row = (elevation - elevations[0]) / (elevations[-1] - elevations[0]) * (rows - 1)
    column = turn_of(east, north) * columns - 0.5
    first_row, first_column, code = math.floor(row), math.floor(column), 0.0
    if not 0 <= first_row < rows - 1:
        return np.nan
    for i in range(first_row, first_row + 2):
        for j in range(first_column, first_column + 2):
            if not ranges[i, j % columns]:
                return np.nan
            code += ranges[i, j % columns] * (1 - abs(row - i)) * (1 - abs(column - j))
    return code
