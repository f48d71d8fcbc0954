"""The vehicle or the mast that carries an antenna. A roof, just under it, shapes every path."""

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
    LONGEST_VAN,
    MATERIAL,
    MOVING,
    RAKE,
    ROOF_WIDTH,
    SEEN,
    SHAPE,
    SHIFT,
    SHOULDER,
    SLOPE_X,
    SLOPE_Y,
    SLOWEST,
    SOLID_COLUMNS,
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
    set_lorry_profile,
    set_typical_profile,
)

CLEARANCE = 0.1  # m from a roof to the middle of a shark fin or a short whip on it

_MOUNT_ERROR = 0.3  # m: three deviations of a tape measure
_CLEARANCE_STD = 0.04  # m by which clearances differ
_LEAST_UPRIGHT = 0.5  # The cosine of 60 degrees, by which no vehicle on its wheels leans.
_LARGEST = 40.0  # m along any side of a body
_ON_ROOF = 0.07  # m under the highest returns within which others are on the roof too
_FEWEST_ON_ROOF, _FEWEST_ON_MAST = 4, 8  # returns
_RANGE_NOISE = 0.03  # m
_PAST_RETURN = 0.08  # m of roof beyond its last return: half of what separates rings there
_DENSE = 0.7, 2.0  # m from a LiDAR on a roof between which its rings are close enough to show an end
_MAST_REACH, _THICKEST_MAST, _MAST_OVERHANG = 1.0, 0.5, 0.5  # m from an antenna, across, and above it
_UNDER_ANTENNA = 0.15  # m of roof that reach beyond an antenna's foot at least


def own_solid(scan: PlacedScan, time: float, last: Array | None = None) -> Array | None:
    """What carries a scan's antenna, as a row of SOLID_COLUMNS without an id. None if that is not known.

    Between surveys a hull keeps the shape of the `last`.
    """
    solid = _hull(scan, last) if np.isfinite(scan.body).all() else _mast(scan)
    if solid is not None:
        solid[MOVING], solid[TIME], solid[SEEN], solid[MATERIAL] = 1, time, time, Material.METAL
        solid[VX], solid[VY], solid[VZ] = scan.velocity.tolist()
        if last is not None:
            speed = math.hypot(solid[VX], solid[VY])
            solid[SHIFT] = last[SHIFT] + speed * abs(time - last[SEEN]) * (speed > SLOWEST)
    return solid if solid is not None and np.isfinite(solid).all() else None


def _mast(scan: PlacedScan) -> Array | None:
    """The post beside a fixed antenna. Its own LiDAR sees it far better than any other does."""
    offsets = scan.body_points - scan.antenna
    offsets = offsets[np.hypot(offsets[:, 0], offsets[:, 1]) < _MAST_REACH]
    if len(offsets) < _FEWEST_ON_MAST:
        return None
    (east, north, _), spreads = offsets.mean(axis=0), offsets.var(axis=0)
    width = math.sqrt(4 * (spreads[0] + spreads[1]))
    if not 0 < width < _THICKEST_MAST or spreads[2] < spreads[:2].min() + _RANGE_NOISE**2:
        return None
    away = (scan.antenna - scan.view.origin)[:2] + (east, north)  # The returns are from its near side.
    mast = np.zeros(SOLID_COLUMNS)
    mast[[X, Y]] = scan.antenna[:2] + (east, north) + away * (width / 2 / max(math.hypot(*away), width))
    mast[Z] = np.min(scan.ground_points[:, 2], initial=scan.antenna[2] - 1)
    mast[HEIGHT] = scan.antenna[2] + _MAST_OVERHANG - mast[Z]
    mast[LENGTH], mast[WIDTH], mast[SHAPE], mast[TOP_IS_FREE] = width, width, Shape.POST, 1
    return mast


def _hull(scan: PlacedScan, last: Array | None) -> Array | None:
    """None if the body could not stand on a road."""
    centre, size, axes = scan.body[:3], scan.body[3:6].tolist(), scan.attitude
    if not (min(size) > 0 and max(size) < _LARGEST and axes[2, 2] > _LEAST_UPRIGHT):
        return None
    known = last if last is not None and not scan.is_surveyed and last[SHAPE] == Shape.HULL else None
    hull, foot = (
        np.zeros(SOLID_COLUMNS) if known is None else known.copy(),
        centre - axes[:, 2] * (size[2] / 2),
    )
    hull[X], hull[Y], hull[Z] = foot.tolist()
    hull[SLOPE_X], hull[SLOPE_Y] = -axes[0, 2] / axes[2, 2], -axes[1, 2] / axes[2, 2]
    hull[YAW] = math.atan2(axes[1, 0], axes[0, 0])
    if known is None:
        _shape_hull(hull, scan, foot)
    return hull


def _shape_hull(hull: Array, scan: PlacedScan, foot: Array) -> None:
    size, axes = scan.body[3:6].tolist(), scan.attitude
    hull[LENGTH], hull[WIDTH], hull[HEIGHT] = size
    ahead, left, up = ((scan.antenna - foot) @ axes).tolist()
    is_over = abs(ahead) < size[0] / 2 + _MOUNT_ERROR and abs(left) < size[1] / 2 + _MOUNT_ERROR
    is_on_roof = is_over and up > size[2] + CLEARANCE - _MOUNT_ERROR
    if is_on_roof:
        hull[HEIGHT] = max(up - _clearance(up - size[2], scan.mount_std), size[2] / 2)
    set_typical_profile(hull, True)
    roof = _roof_returns((scan.body_points - foot) @ axes, size[2])
    if is_over and not is_on_roof:
        _lower_deck(hull, ahead, up, roof)
    else:
        _fit_roof(hull, roof, float((scan.view.origin - foot) @ axes[:, 0]))
    if is_on_roof:
        hull[BACK_INSET] = min(hull[BACK_INSET], max(size[0] / 2 + ahead - _UNDER_ANTENNA, 0))
        hull[FRONT_INSET] = min(hull[FRONT_INSET], max(size[0] / 2 - ahead - _UNDER_ANTENNA, 0))


def _clearance(stated: float, mount_std: float) -> float:
    """An antenna's likeliest height over its roof. A tape measure errs by more than clearances differ."""
    excess = stated - CLEARANCE
    if math.isnan(mount_std):
        mount_std = 0.0 if abs(excess) < _CLEARANCE_STD else _MOUNT_ERROR / 3
    if excess > 2.5 * math.hypot(mount_std, _CLEARANCE_STD):  # It stands on a mast.
        return stated
    return max(CLEARANCE + excess / (1 + (mount_std / _CLEARANCE_STD) ** 2), CLEARANCE / 2)


def _roof_returns(returns: Array, height: float) -> Array:
    """Those of (n, 3) returns, in the vehicle's frame, that are on its highest level."""
    near = returns.compress(abs(returns[:, 2] - height) < _MOUNT_ERROR, axis=0)
    if len(near) < _FEWEST_ON_ROOF:
        return near[:0]
    level = sorted(near[:, 2].tolist())[len(near) * 3 // 4]
    return near.compress(abs(near[:, 2] - level) < _ON_ROOF, axis=0)


def _fit_roof(hull: Array, roof: Array, sensor: float) -> None:
    """`sensor` is how far the LiDAR is ahead of the middle."""
    if not len(roof) or hull[SHOULDER] == hull[HEIGHT]:
        return
    along, across, _ = roof.T.tolist()
    back, front, right, left = min(along), max(along), min(across), max(across)
    for column, way, end in (BACK_INSET, -1, back), (FRONT_INSET, 1, front):
        inset = max(hull[LENGTH] / 2 - way * end - _PAST_RETURN, 0)
        is_shown = _DENSE[0] < way * (end - sensor) < _DENSE[1] and hull[LENGTH] < LONGEST_VAN
        hull[column] = inset if is_shown else min(inset, hull[column])
    if left - right > 0.9 * hull[ROOF_WIDTH]:  # Rings cross the sides, so returns come closer to them.
        hull[ROOF_WIDTH] = min(left - right + _PAST_RETURN / 2, hull[WIDTH])


def _lower_deck(hull: Array, ahead: float, up: float, roof: Array) -> None:
    """An antenna under the top stands on a cab, a bonnet or a boot, and the higher part ends short of it."""
    hull[SHOULDER] = max(up - CLEARANCE, CLEARANCE)
    column, way = (FRONT_INSET, 1) if ahead > 0 else (BACK_INSET, -1)
    least = hull[LENGTH] / 2 - abs(ahead) + _UNDER_ANTENNA
    if hull[SHOULDER] > TALLEST_CAR:
        set_lorry_profile(hull, hull[SHOULDER], column)
        if len(roof):
            hull[column] = min(hull[column], hull[LENGTH] / 2 - (way * roof[:, 0]).max())
    hull[column] = max(hull[column], least + hull[RAKE] * (hull[HEIGHT] - hull[SHOULDER]))
