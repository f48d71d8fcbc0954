"""How far a scan saw in each direction, coded as in LidarFeatures."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import plain
from som_ros.core.messages import RANGE_UNIT
from som_ros.frontends.returns import turn_of
from som_ros.frontends.rings import BINS, Rows, find_rows

MAX_CELLS = 14_400  # of one byte each
_MAX_COLUMNS = 900
_CODES, _NO_RETURN = 256, -1
_DROP_OUT = 4.0  # A gap along a row is one if its ends are at most this many of the usual steps apart.
_COARSEST_STEP = math.radians(5.0)  # between a LiDAR's rays along a row
_TALLEST_HOLE = math.radians(5.5)  # from end to end, which is one missing ring of the coarsest LiDARs
_REACHING = 5  # cells must have a return from as far as the LiDAR is trusted to see


class Rays(NamedTuple):
    """From the sensor to each of n points, in its own frame."""

    bins: Array  # (n,) of the elevation, as in `rings`, or -1 for a point that is NaN
    turns: Array  # (n,) the azimuth from -pi, as a share of a turn
    codes: Array  # (n,) of the range


class RangeImage(NamedTuple):
    elevations: Array  # (rows,) float32 in rad
    ranges: Array  # (rows, columns) uint8


def rays_to(points: Array, axes: Array, max_range: float) -> Rays:
    """For (3, n) points from the sensor. The columns of `axes` are the sensor's, in the points' frame."""
    points, axes = plain(points, np.float32), np.array(axes, np.float32, order="C")
    return Rays(*_rays(points, axes, float(max_range)))


def range_image(measured: Rays, deskewed: Rays, own: Rays, normal: Array, height: float) -> RangeImage:
    """It has no rows if the scan has too little in it.

    `measured` and `deskewed` are the same returns, and `own` those from the vehicle, with a range of 0. The
    ground's plane has the upward `normal` in the sensor's frame, and lies `height` along it under the sensor.
    """
    rows = find_rows(measured.bins)
    if rows is None:
        return RangeImage(np.zeros(0, np.float32), np.zeros((0, 0), np.uint8))
    image = _returns(rows, deskewed, own)
    if deskewed is not measured:  # Where deskewing has moved a return away, the ray was no miss.
        image = np.where(image == _NO_RETURN, _returns(rows, measured, own), image)
    ranges = _with_misses(image, rows.elevations, *_field_of_view(rows, image), normal, height)
    return RangeImage(rows.elevations.astype(np.float32), ranges)


def _returns(rows: Rows, world: Rays, own: Rays) -> Array:
    """(rows, columns) codes of the farthest return in each cell, with drop-outs closed."""
    columns = min(MAX_CELLS // len(rows.elevations), _MAX_COLUMNS)
    image = np.full((len(rows.elevations), columns), _NO_RETURN, np.int16)
    for rays in world, own:
        _paint(image, rows.edges, *rays)
    longest = math.ceil(_DROP_OUT * _usual_step(image, int(_COARSEST_STEP / (2 * np.pi) * columns)))
    wrapped = np.hstack([image[:, -longest:], image, image[:, :longest]])
    _close_gaps(wrapped, np.arange(wrapped.shape[1], dtype=float), float(longest))
    upright = wrapped[:, longest:-longest].T.copy()
    _close_gaps(upright, rows.elevations, _TALLEST_HOLE)
    return upright.T.copy()


def _field_of_view(rows: Rows, image: Array) -> tuple[Array, Array]:
    """Each column's elevations between which rays surely went out. The ground shows the lower edge."""
    floors = _lowest_returns(image, rows.elevations)
    ceilings = np.full(len(floors), rows.ceiling)
    if 2 * np.count_nonzero(floors < np.inf) < len(floors):
        # A field that only looks ahead may be round. Its top then comes down as far as its bottom comes up.
        ceilings -= floors - rows.elevations[0]
    return floors, ceilings


@kernel
def _lowest_returns(image: Array, elevations: Array) -> Array:
    lowest = np.full(image.shape[1], np.inf)
    for column in range(image.shape[1]):
        for row in range(image.shape[0]):
            if image[row, column] != _NO_RETURN:
                lowest[column] = elevations[row]
                break
    return lowest


@kernel
def _reach(image: Array) -> int:
    """The code of the farthest range from which a few cells had a return."""
    counts = np.zeros(_CODES, np.int32)
    for code in image.ravel():
        counts[max(code, 0)] += 1
    reach, farther = _CODES - 1, counts[-1]
    while reach and farther < _REACHING:
        reach -= 1
        farther += counts[reach]
    return reach


@kernel
def _with_misses(
    image: Array, elevations: Array, floors: Array, ceilings: Array, normal: Array, height: float
) -> Array:
    """A ray in the field of view that gave no return went as far as the LiDAR reaches, or to the ground."""
    ranges, reach = np.zeros(image.shape, np.uint8), _reach(image)
    sines, cosines = np.sin(elevations), np.cos(elevations)
    for column in range(image.shape[1]):
        azimuth = 2 * np.pi * (column + 0.5) / image.shape[1] - np.pi
        level = normal[0] * math.cos(azimuth) + normal[1] * math.sin(azimuth)
        for row in range(image.shape[0]):
            if image[row, column] != _NO_RETURN:
                ranges[row, column] = image[row, column]
            elif floors[column] <= elevations[row] <= ceilings[column]:
                descent = -level * cosines[row] - normal[2] * sines[row]
                to_ground = math.sqrt(height / descent / RANGE_UNIT) if descent > 0 else np.inf
                ranges[row, column] = int(min(to_ground, reach))
    return ranges


@kernel
def _rays(points: Array, axes: Array, max_range: float) -> tuple[Array, Array, Array]:
    count = points.shape[1]
    bins, turns, codes = np.empty(count, np.int16), np.empty(count, np.float32), np.empty(count, np.int16)
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = axes[0], axes[1], axes[2]
    for index in range(count):
        x, y, z = points[0, index], points[1, index], points[2, index]
        distance = math.sqrt(x * x + y * y + z * z)
        sine = (x * xz + y * yz + z * zz) / distance
        bins[index] = np.int32(min(max((sine + 1) * (BINS / 2), 0.0), BINS - 1.0) if abs(sine) < 2 else -1.0)
        turns[index] = turn_of(x * xx + y * yx + z * zx, x * xy + y * yy + z * zy)
        codes[index] = np.int32(math.sqrt((distance if distance < max_range else max_range) / RANGE_UNIT))
    return bins, turns, codes


@kernel
def _paint(image: Array, edges: Array, bins: Array, turns: Array, codes: Array) -> None:
    row_of_bin = np.empty(BINS, np.uint8)  # Unsigned indices need no test for a negative one.
    for row in range(len(edges) - 1):
        for value in range(edges[row], edges[row + 1]):
            row_of_bin[value] = row
    first, end, columns = edges[0], edges[-1], np.float32(image.shape[1])
    for index in range(len(bins)):
        if first <= bins[index] < end:
            ring, column = row_of_bin[np.uint16(bins[index])], np.uint16(turns[index] * columns)
            image[ring, column] = max(image[ring, column], codes[index])


@kernel
def _usual_step(image: Array, coarsest: int) -> float:
    """The mean number of columns from one return to the next in its row."""
    steps, total = 1, 1
    for row in range(image.shape[0]):
        last = -coarsest - 1
        for column in range(image.shape[1]):
            if image[row, column] != _NO_RETURN:
                if column - last <= coarsest:
                    steps, total = steps + 1, total + column - last
                last = column
    return total / steps


@kernel
def _close_gaps(image: Array, places: Array, longest: float) -> None:
    """Along each row, a gap whose ends are at most `longest` apart gets the range of the farther."""
    for row in range(image.shape[0]):
        last = -1
        for column in range(image.shape[1]):
            if image[row, column] == _NO_RETURN:
                continue
            if 0 <= last < column - 1 and places[column] - places[last] <= longest:
                for between in range(last + 1, column):
                    image[row, between] = max(image[row, last], image[row, column])
            last = column
