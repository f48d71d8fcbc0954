"""The cuboid round some static returns, and what the rays beside and through it say of it."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.geometry import Material
from som_ros.world.outlines import Returns, extents, levels, placed
from som_ros.world.rays import first_clear, resolves
from som_ros.world.solids import (
    BOTTOM_IS_FREE,
    HEADROOM,
    HEIGHT,
    LENGTH,
    MATERIAL,
    RETURNS,
    SHAPE,
    SOLID_COLUMNS,
    TOP_IS_FREE,
    WIDTH,
    YAW,
    Shape,
    X,
    Y,
    Z,
)
from som_ros.world.views import View, seen_beyond

MAX_SHAPES = 400  # from one scan; a leafy street gives about 200
SMALLEST_SHAPE = 0.7  # m, below which none is divided
OPEN = 0.3  # The share of a solid that is seen through when it is not there.
DIVISIONS = 40  # parts that may wait to be fitted

_DEEPEST_RIM = 0.5  # m past the last return


@bare_kernel
def enclose(shape: Array, returns: Returns, members: Array) -> None:
    """Make a row the cuboid round some returns, along their main axis, with the sensor to its right."""
    places, first = returns.places, members[0]
    x = y = xx = xy = yy = 0.0
    for point in members:
        u, v = places[point, 0] - places[first, 0], places[point, 1] - places[first, 1]
        x, y, xx, xy, yy = x + u, y + v, xx + u * u, xy + u * v, yy + v * v
    count = len(members)
    yaw = math.atan2(2 * (xy - x * y / count), xx - yy - (x * x - y * y) / count) / 2
    if places[first, 1] * math.cos(yaw) < places[first, 0] * math.sin(yaw):
        yaw += np.pi
    back, front, right, left = extents(places, members, yaw)
    lowest, highest = levels(returns.points, members)
    for column in range(SOLID_COLUMNS):
        shape[column] = 0
    shape[X], shape[Y] = placed(returns, yaw, (back + front) / 2, (right + left) / 2)
    shape[Z] = returns.points[lowest, 2]
    shape[HEIGHT] = returns.points[highest, 2] - shape[Z]
    shape[LENGTH], shape[WIDTH], shape[YAW], shape[RETURNS] = front - back, left - right, yaw, count
    shape[MATERIAL] = Material.CLUTTER.value


@bare_kernel
def divide(shape: Array, returns: Returns, members: Array, parts: Array, top: int) -> bool:
    """Halve a cuboid, if it can be. Its members are the range at the top of a stack, which becomes two."""
    points, count = returns.points, 0
    is_tall = shape[HEIGHT] > max(1.5 * shape[LENGTH], SMALLEST_SHAPE)
    cos, sin = math.cos(shape[YAW]), math.sin(shape[YAW])
    for index in range(len(members)):
        point = members[index]
        along = (points[point, 0] - shape[X]) * cos + (points[point, 1] - shape[Y]) * sin
        if (points[point, 2] - shape[Z] - shape[HEIGHT] / 2 if is_tall else along) < 0:
            members[index], members[count] = members[count], point
            count += 1
    if count == 0 or count == len(members) or top + 1 == len(parts):
        return False
    parts[top + 1, 1] = parts[top, 1]
    parts[top, 1] = parts[top + 1, 0] = parts[top, 0] + count
    return True


@bare_kernel
def seen_through(shape: Array, view: View, margin: float) -> float:
    """The share of a solid that rays went through, more than a margin under its top."""
    if not resolves(view, shape):
        return 0.0
    cos, sin, stations = math.cos(shape[YAW]), math.sin(shape[YAW]), min(1 + int(shape[LENGTH] / 1.2), 7)
    inset, reach, clear = min(shape[HEIGHT] / 4, margin), shape[LENGTH], 0.0
    if shape[SHAPE] == Shape.CROWN.value:  # Only the core of its cuboid is surely in it.
        inset, reach = shape[HEIGHT] / 4, 0.6 * shape[LENGTH]
    for station in range(stations):
        along = ((station + 0.5) / stations - 0.5) * reach
        x, y = shape[X] + along * cos, shape[Y] + along * sin
        if shape[SHAPE] == Shape.SLAB.value:
            for aside in (-0.3 * shape[WIDTH], 0.0, 0.3 * shape[WIDTH]):
                clear += (seen_beyond(view, x - aside * sin, y + aside * cos, shape[Z])[0] > 0.5) / 3
        else:
            bottom, top = (
                shape[Z] + max(inset, min(shape[HEIGHT] / 4, _DEEPEST_RIM)),
                shape[Z] + shape[HEIGHT] - inset,
            )
            clear += first_clear(view, x, y, bottom, top, 1.0 + shape[WIDTH] / 2) < np.inf
    return clear / stations


@bare_kernel
def find_rims(shape: Array, returns: Returns, members: Array) -> None:
    """Carry the top and the bottom on, halfway to the rays that passed. What is low stands on the ground."""
    view, (lowest, highest) = returns.image, levels(returns.points, members)
    spacing = returns.ring_step * math.hypot(shape[X] - view.origin[0], shape[Y] - view.origin[1])
    bottom, top, clearance = shape[Z], shape[Z] + shape[HEIGHT], returns.places[lowest, 2]
    x, y, reach = returns.points[highest, 0], returns.points[highest, 1], 1.5 * spacing + returns.voxel_size
    over = first_clear(view, x, y, top, top + reach, 1.0) - top
    x, y = returns.points[lowest, 0], returns.points[lowest, 1]
    under = bottom - first_clear(view, x, y, bottom, bottom - max(reach, clearance), 1.0)
    shape[TOP_IS_FREE], shape[BOTTOM_IS_FREE] = over < np.inf, under < reach and clearance > HEADROOM
    rim = min(max(spacing / 2, returns.voxel_size / 4), _DEEPEST_RIM)
    is_standing = under == np.inf and clearance < HEADROOM + spacing
    shape[Z] -= max(clearance, 0.0) if is_standing else min(under / 2, rim)
    shape[HEIGHT] = top + min(over / 2, rim) - shape[Z]
