"""The hull of a vehicle that tells us where it is. Its roof, just under the antenna, shapes every path."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.geometry import Array
from som_ros.world.geometry import Material
from som_ros.world.placed_scan import PlacedScan
from som_ros.world.solids import (
    BACK_INSET,
    FRONT_INSET,
    HEIGHT,
    LENGTH,
    MATERIAL,
    MOVING,
    RAKE,
    ROOF_WIDTH,
    SEEN,
    SHOULDER,
    SLOPE_X,
    SLOPE_Y,
    SOLID_COLUMNS,
    TALLEST_CAR,
    TIME,
    VX,
    VY,
    VZ,
    WIDTH,
    YAW,
    X,
    Y,
    Z,
    set_typical_profile,
)

CLEARANCE = 0.1  # m from a roof to the middle of a shark fin or a short whip on it

_MOUNT_ERROR = 0.3  # m: three deviations of a tape measure
_LARGEST = 40.0  # m along any side of a body
_ON_ROOF = 0.07  # m under the highest returns within which others are on the roof too
_PAST_RETURN = 0.08  # m of roof beyond its last return: half of what separates rings there
_CAB = 2.1  # m, the length of a lorry's cab
_UNDER_ANTENNA = 0.15  # m of roof that reach beyond an antenna's foot at least


def own_hull(scan: PlacedScan, time: float) -> Array | None:
    """A row of SOLID_COLUMNS without an id, or None if the scan has no body that could stand on a road."""
    centre, size, axes = scan.body[:3], scan.body[3:6], scan.attitude
    is_known = np.isfinite(centre.sum() + scan.velocity.sum() + scan.antenna.sum())
    if not (is_known and size.min() > 0 and size.max() < _LARGEST and axes[2, 2] > 0.5):
        return None
    hull, foot = np.zeros(SOLID_COLUMNS), centre - axes[:, 2] * size[2] / 2
    hull[[X, Y, Z, LENGTH, WIDTH, HEIGHT, VX, VY, VZ]] = *foot, *size, *scan.velocity
    hull[SLOPE_X], hull[SLOPE_Y] = -axes[:2, 2] / axes[2, 2]
    hull[YAW], hull[MATERIAL] = math.atan2(axes[1, 0], axes[0, 0]), Material.METAL
    hull[MOVING], hull[TIME], hull[SEEN] = 1, time, time
    ahead, left, up = ((scan.antenna - foot) @ axes).tolist()
    is_over = abs(ahead) < size[0] / 2 + _MOUNT_ERROR and abs(left) < size[1] / 2 + _MOUNT_ERROR
    is_on_roof = is_over and up > size[2] + CLEARANCE - _MOUNT_ERROR
    if is_on_roof and up < size[2] + CLEARANCE + _MOUNT_ERROR:
        hull[HEIGHT] = max(up - _clearance(up - size[2]), size[2] / 2)
    set_typical_profile(hull, True)
    roof = _roof_returns((scan.body_points - foot) @ axes, size[2])
    if is_over and not is_on_roof:
        _lower_deck(hull, ahead, up, roof)
    else:
        _fit_roof(hull, roof)
    if is_on_roof:
        hull[BACK_INSET] = min(hull[BACK_INSET], max(size[0] / 2 + ahead - _UNDER_ANTENNA, 0))
        hull[FRONT_INSET] = min(hull[FRONT_INSET], max(size[0] / 2 - ahead - _UNDER_ANTENNA, 0))
    return hull


def _clearance(stated: float) -> float:
    """A tape measure's error is as large as the usual clearance, so only what is near that is believed."""
    return stated if abs(stated - CLEARANCE) < CLEARANCE / 2 else CLEARANCE + (stated - CLEARANCE) / 5


def _roof_returns(returns: Array, height: float) -> Array:
    """Those of (n, 3) returns, in the vehicle's frame, that are on its highest level."""
    near = returns[np.abs(returns[:, 2] - height) < _MOUNT_ERROR]
    if len(near) < 4:
        return near[:0]
    level = np.partition(near[:, 2], rank := len(near) * 3 // 4)[rank]
    return np.asarray(near[np.abs(near[:, 2] - level) < _ON_ROOF])


def _fit_roof(hull: Array, roof: Array) -> None:
    if len(roof) and hull[SHOULDER] < hull[HEIGHT]:
        half = hull[LENGTH] / 2 - _PAST_RETURN
        for column, reach in (BACK_INSET, -roof[:, 0].min()), (FRONT_INSET, roof[:, 0].max()):
            hull[column] = max(half - reach, 0) if reach > 0.7 else hull[column]


def _lower_deck(hull: Array, ahead: float, up: float, roof: Array) -> None:
    """An antenna under the top stands on a cab, a bonnet or a boot, and the higher part ends short of it."""
    hull[SHOULDER] = max(up - CLEARANCE, CLEARANCE)
    column, way = (FRONT_INSET, 1) if ahead > 0 else (BACK_INSET, -1)
    least = hull[LENGTH] / 2 - abs(ahead) + _UNDER_ANTENNA
    if hull[SHOULDER] > TALLEST_CAR:
        hull[BACK_INSET], hull[FRONT_INSET], hull[ROOF_WIDTH], hull[RAKE] = 0, 0, hull[WIDTH], 0
        hull[column] = _CAB
        if len(roof):
            hull[column] = min(hull[column], hull[LENGTH] / 2 - (way * roof[:, 0]).max())
    hull[column] = max(hull[column], least + hull[RAKE] * (hull[HEIGHT] - hull[SHOULDER]))
