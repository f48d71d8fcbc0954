"""How far a scan saw in each direction, coded as in LidarFeatures."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.messages import RANGE_UNIT
from som_ros.frontends.returns import turn_of
from som_ros.frontends.rings import BINS, Rows, find_rows

MAX_CELLS = 14_400  # of one byte each
_MAX_COLUMNS = 900
_NO_RETURN = -1
_DROP_OUT = 4.0  # A gap along a row is one if its ends are at most this many of the usual steps apart.
_COARSEST_STEP = math.radians(5.0)  # between a LiDAR's rays along a row
_TALLEST_HOLE = math.radians(5.5)  # from end to end, which is one missing ring of the coarsest LiDARs
_REACHING = 5  # cells must have a return from as far as the LiDAR is trusted to see


class Rays(NamedTuple):
    """From the sensor to each of n points, in its own frame."""

    bins: Array  # (n,) of the elevation, as in `rings`
    turns: Array  # (n,) the azimuth from -pi, as a share of a turn
    codes: Array  # (n,) of the range


class RangeImage(NamedTuple):
    elevations: Array  # (rows,) float32 in rad
    ranges: Array  # (rows, columns) uint8


def rays_to(points: Array, axes: Array, max_range: float) -> Rays:
    """For (n, 3) points from the sensor. The columns of `axes` are the sensor's, in the points' frame."""
    points, axes = np.require(points, np.float64, "CAW"), np.array(axes, float, order="C")
    return Rays(*_rays(points, axes, float(max_range)))


def range_image(measured: Rays, deskewed: Rays, own: Rays, normal: Array, height: float) -> RangeImage | None:
    """None if the scan has too little in it.

    `measured` and `deskewed` are the same returns, and `own` those from the vehicle, with a range of 0. The
    ground's plane has the upward `normal` in the sensor's frame, and lies `height` along it under the sensor.
    """
    rows = find_rows(np.bincount(measured.bins, minlength=BINS))
    if rows is None:
        return None
    image = _returns(rows, deskewed, own)
    if deskewed is not measured:  # Where deskewing has moved a return away, the ray was no miss.
        image = np.where(image == _NO_RETURN, _returns(rows, measured, own), image)
    reach = max(np.partition(image, -_REACHING, axis=None)[-_REACHING], 0)
    free = np.minimum(_to_ground(rows.elevations, image.shape[1], normal, height), reach)
    ranges = np.where(image == _NO_RETURN, free * _field_of_view(rows, image != _NO_RETURN), image)
    return RangeImage(rows.elevations.astype(np.float32), ranges.astype(np.uint8))


def _returns(rows: Rows, world: Rays, own: Rays) -> Array:
    """(rows, columns) codes of the farthest return in each cell, with drop-outs closed."""
    columns = min(MAX_CELLS // len(rows.elevations), _MAX_COLUMNS)
    image = np.full((len(rows.elevations), columns), _NO_RETURN, np.int16)
    for rays in world, own:
        _paint(image, rows.of_bin, *rays)
    longest = math.ceil(_DROP_OUT * _usual_step(image, int(_COARSEST_STEP / (2 * np.pi) * columns)))
    wrapped = np.hstack([image[:, -longest:], image, image[:, :longest]])
    _close_gaps(wrapped, np.arange(wrapped.shape[1], dtype=float), float(longest))
    upright = wrapped[:, longest:-longest].T.copy()
    _close_gaps(upright, rows.elevations, _TALLEST_HOLE)
    return upright.T.copy()


def _field_of_view(rows: Rows, has_return: Array) -> Array:
    """(rows, columns): where a ray surely went out. The ground shows a field's sides and its lower edge."""
    is_scanned, elevations = has_return.any(axis=0), rows.elevations[:, None]
    floors = np.where(is_scanned, rows.elevations[has_return.argmax(axis=0)], np.inf)
    # A field that only looks ahead may be round. Its top then comes down as far as its bottom comes up.
    narrowing = floors - rows.elevations[0] if is_scanned.mean() < 0.5 else 0.0
    return np.asarray((elevations >= floors) & (elevations <= rows.ceiling - narrowing))


def _to_ground(elevations: Array, columns: int, normal: Array, height: float) -> Array:
    """(rows, columns) codes, unrounded, of the range at which each ray meets the ground's plane."""
    azimuths = (np.arange(columns) + 0.5) * (2 * np.pi / columns) - np.pi
    level = normal[0] * np.cos(azimuths) + normal[1] * np.sin(azimuths)
    descent = -np.cos(elevations)[:, None] * level - normal[2] * np.sin(elevations)[:, None]
    return np.where(descent > 0, np.sqrt(height / RANGE_UNIT / np.maximum(descent, 1e-9)), np.inf)


@kernel
def _rays(points: Array, axes: Array, max_range: float) -> tuple[Array, Array, Array]:
    count = len(points)
    bins, turns, codes = np.empty(count, np.int16), np.empty(count, np.float32), np.empty(count, np.int16)
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = axes[0], axes[1], axes[2]
    for index in range(count):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        distance = math.sqrt(x * x + y * y + z * z)
        sine = (x * xz + y * yz + z * zz) / distance
        bins[index] = int((sine + 1) * (BINS / 2)) if abs(sine) < 1 - 1e-9 else (BINS - 1) * (sine > 0)
        turns[index] = turn_of(x * xx + y * yx + z * zx, x * xy + y * yy + z * zy)
        codes[index] = int(math.sqrt((distance if distance < max_range else max_range) / RANGE_UNIT))
    return bins, turns, codes


@kernel
def _paint(image: Array, row_of_bin: Array, bins: Array, turns: Array, codes: Array) -> None:
    for index in range(len(bins)):
        row, column = row_of_bin[bins[index]], int(turns[index] * image.shape[1])
        if row >= 0:
            image[row, column] = max(image[row, column], codes[index])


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
