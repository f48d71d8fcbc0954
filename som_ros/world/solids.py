"""The row that describes any obstacle: a cuboid on its foot, and the shape that stands in it."""

from __future__ import annotations

import math
from enum import IntEnum

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array

# X, Y and Z are the middle of its bottom, which has those slopes. The row holds at TIME, in s, and moves
# on with its velocity if MOVING is 1. It was last SEEN at one time, and has stood where it is SINCE another.
X, Y, VX, VY, LENGTH, WIDTH, HEIGHT, Z, VZ, YAW, SLOPE_X, SLOPE_Y = range(12)
ID, SHAPE, MATERIAL, MOVING, TIME, SEEN, SINCE = range(12, 19)
# A hull is a box up to its SHOULDER, and a cabin above. The roof ends short of the box by the insets, and
# the cabin's ends slope down from it by RAKE m for each metre of height.
SHOULDER, BACK_INSET, FRONT_INSET, ROOF_WIDTH, RAKE = range(19, 24)
# Of a static shape: its number of returns, and 1 if its rims were seen against empty space.
RETURNS, TOP_IS_FREE, BOTTOM_IS_FREE, BACK_IS_FREE, FRONT_IS_FREE = range(24, 29)
SHIFT = 29  # m that a road user has been seen to move, at any speed
SOLID_COLUMNS = 30

SLOWEST = 0.5  # m/s of what moves

TALLEST_VEHICLE = 4.7  # m: a double-decker, and the error of the ground under it
HEADROOM = 2.3  # m over the ground: what begins higher may hang, and no person is taller
TALLEST_CAR, TALLEST_VAN, LONGEST_VAN = 1.97, 2.8, 7.5  # m: an off-roader, and a long van with a high roof

NARROWEST_CAR, _SHORTEST_CAR, _NARROWEST_BUS = 1.3, 2.6, 2.0  # m
CAB_LENGTH = 2.1  # m of a lorry
LONGEST_VEHICLE = 19.0  # m: an articulated bus

_COASTING = 1.2  # s for which what moves may go unseen
_GLIMPSE, _MEMORY = 0.6, 20.0  # s for which what stands may, and more for each second that it has stood


class Shape(IntEnum):
    HULL = 0  # A vehicle or a person, or what has the size of one.
    POST = 1  # A pole or a trunk. Its TOP_IS_FREE if there is empty space on both sides.
    SCREEN = 2  # One upright face along its length. It was seen from its right.
    SLAB = 3  # One face at its bottom.
    CROWN = 4


def latest(rows: Array, most: int, seen: int, weight: int) -> Array:
    """At most so many rows: the greatest in the column `seen`, and among equals in the column `weight`."""
    if len(rows) <= most:
        return rows
    return np.asarray(rows[np.sort(np.lexsort((rows[:, weight], rows[:, seen]))[-most:])])


@kernel
def local(solid: Array, x: float, y: float) -> tuple[float, float]:
    """How far a place is ahead of a solid's middle, and to its left."""
    cos, sin = math.cos(solid[YAW]), math.sin(solid[YAW])
    x, y = x - solid[X], y - solid[Y]
    return x * cos + y * sin, y * cos - x * sin


@kernel
def height_in(solid: Array, x: float, y: float, z: float) -> float:
    """Of a point over the plane of a solid's bottom."""
    return float(z - solid[Z] - solid[SLOPE_X] * (x - solid[X]) - solid[SLOPE_Y] * (y - solid[Y]))


@kernel
def holds(solid: Array, x: float, y: float, z: float, margin: float) -> bool:
    """Whether a point is within a margin of a solid's cuboid."""
    height = height_in(solid, x, y, z)
    ahead, left = local(solid, x + height * solid[SLOPE_X], y + height * solid[SLOPE_Y])
    outside = max(abs(ahead) - solid[LENGTH] / 2, abs(left) - solid[WIDTH] / 2)
    return bool(max(outside, -height, height - solid[HEIGHT]) < margin)


@kernel
def move_on(solid: Array, time: float) -> None:
    """To a time. It loses its velocity unless it is MOVING."""
    for place, speed in ((X, VX), (Y, VY), (Z, VZ)):
        solid[speed] *= solid[MOVING]
        solid[place] += solid[speed] * (time - solid[TIME])
    solid[TIME] = time


@kernel
def is_overdue(solid: Array, time: float) -> bool:
    """Whether it has been hidden for so long that it may have gone."""
    allowed = _COASTING if solid[MOVING] else _GLIMPSE + _MEMORY * abs(solid[SEEN] - solid[SINCE])
    return bool(abs(time - solid[SEEN]) > allowed)


@kernel
def set_typical_profile(hull: Array, is_directed: bool) -> None:
    """The proportions of most cars, vans or buses of its size. Anything else is a box.

    A hatchback's roof ends a tenth of its length from the back and a saloon's a quarter. Windscreens lie at
    about 33 degrees on cars, 50 on vans and 85 on buses. Unless it `is_directed`, either end may be the
    front.
    """
    shoulder, back, front, roof, rake = 1.0, 0.0, 0.0, 1.0, 0.0
    if hull[WIDTH] > NARROWEST_CAR and _SHORTEST_CAR < hull[LENGTH] < LONGEST_VAN:
        if hull[HEIGHT] < TALLEST_CAR:
            shoulder, back, front, roof, rake = 0.65, 0.17, 0.39, 0.8, 1.5
        elif hull[HEIGHT] < TALLEST_VAN:
            shoulder, back, front, roof, rake = 0.55, 0.02, 0.24, 0.9, 0.8
    if hull[WIDTH] > _NARROWEST_BUS and hull[LENGTH] >= LONGEST_VAN and hull[HEIGHT] > HEADROOM:
        shoulder, back, front, rake = 1.2 / hull[HEIGHT], 0.0, 0.18 / hull[LENGTH], 0.1
    if not is_directed:
        back = front = (back + front) / 2
    hull[SHOULDER], hull[ROOF_WIDTH], hull[RAKE] = shoulder * hull[HEIGHT], roof * hull[WIDTH], rake
    hull[BACK_INSET], hull[FRONT_INSET] = back * hull[LENGTH], front * hull[LENGTH]


@kernel
def set_lorry_profile(hull: Array, cab_height: float, cab_inset: int) -> None:
    """An upright box behind a cab, which is at the end whose inset has that column."""
    hull[SHOULDER], hull[BACK_INSET], hull[FRONT_INSET] = cab_height, 0, 0
    hull[cab_inset], hull[ROOF_WIDTH], hull[RAKE] = CAB_LENGTH, hull[WIDTH], 0
