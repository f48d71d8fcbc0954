"""How high a road user is, and whether one end of it is a lorry's lower cab."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.box_filter import (
    BACK_HIGH,
    FINE_VOXEL,
    FRONT_HIGH,
    HEAVY,
    HIGH,
    KIND,
    LONGEST,
    LOW,
    PERSON,
    SPAN,
    TYPICAL,
    WIDEST,
    has_moved,
)
from som_ros.world.outlines import ON_SIDE, Returns
from som_ros.world.rays import first_clear
from som_ros.world.solids import (
    BACK_INSET,
    CAB_LENGTH,
    FRONT_INSET,
    HEIGHT,
    LENGTH,
    SLOPE_X,
    SLOPE_Y,
    TALLEST_VEHICLE,
    YAW,
    X,
    Y,
    height_in,
    set_lorry_profile,
    set_typical_profile,
)

_FORGETTING = 0.002  # m by which the bounds on a top loosen with each scan
_LOWER_CAB, _LOWEST_CAB = 0.25, 2.0  # m under the top from which an end is a cab, and m over the ground


@kernel
def measure_top(box: Array, returns: Returns, members: Array, noise: float) -> None:
    """It is over the highest return, and under the lowest ray that passed."""
    points, places, view = returns.points, returns.places, returns.image
    highest, low = members[0], -np.inf
    for point in members:
        height = height_in(box, points[point, 0], points[point, 1], points[point, 2])
        highest, low = (point, height) if height > low else (highest, low)
    z, distance = points[highest, 2], max(math.hypot(places[highest, 0], places[highest, 1]), 0.1)
    climb = (places[highest, 0] * box[SLOPE_X] + places[highest, 1] * box[SLOPE_Y]) / distance
    descent, nearest, farthest = (view.origin[2] - z) / distance + climb, distance, distance
    for point in members:
        if height_in(box, points[point, 0], points[point, 1], points[point, 2]) > low - ON_SIDE / 2:
            reach = math.sqrt(places[point, 0] ** 2 + places[point, 1] ** 2)
            nearest, farthest = min(nearest, reach), max(farthest, reach)
    if descent * (farthest - nearest) > 1.5 * ON_SIDE:  # Several rings are on its roof.
        low, high = low - ON_SIDE / 6, low + max(returns.voxel_size - FINE_VOXEL, 0.0) / 8
    else:  # A ray that comes down has passed over more of the roof than its near edge.
        further = (box[SPAN] > LONGEST[PERSON] and descent > 0) / distance
        x, y = (
            points[highest, 0] + further * places[highest, 0],
            points[highest, 1] + further * places[highest, 1],
        )
        high = max(
            height_in(box, x, y, first_clear(view, x, y, z, z - low + TALLEST_VEHICLE + 2, WIDEST)), low
        )
    box[LOW] = max(box[LOW] - _FORGETTING, low - noise / 2)
    box[HIGH] = min(box[HIGH] + _FORGETTING, high + noise / 2)
    if box[LOW] > box[HIGH]:  # Either the scan or the memory is wrong, so they meet on the way.
        is_taller = low - noise / 2 > box[HIGH]
        old, new = (box[HIGH], box[LOW]) if is_taller else (box[LOW], box[HIGH])
        is_other = is_taller and new - old > 3 * noise + ON_SIDE
        box[LOW] = new if is_other else old + 0.2 * max(new - old, -3 * noise)
        box[HIGH] = high + noise / 2 if is_other else box[LOW]


@kernel
def choose_height(box: Array) -> None:
    """The middle of the usual heights within its bounds, or else a little inside the nearer bound."""
    _, _, _, _, low, high = TYPICAL[int(box[KIND])]
    low, high = max(low, box[LOW]), min(high, box[HIGH])
    if box[LOW] > high:
        high = min(box[LOW] + 0.3, box[HIGH])
    elif box[HIGH] < low:
        low = max(box[HIGH] - 0.4, box[LOW])
    box[HEIGHT] = max((low + high) / 2, ON_SIDE)


@kernel
def measure_profile(box: Array, returns: Returns, members: Array) -> None:
    """Give it the profile of its size, unless rays have passed over one end of a tall vehicle."""
    set_typical_profile(box, has_moved(box))
    if box[KIND] != HEAVY or box[SPAN] < 2 * CAB_LENGTH:
        return
    points, cos, sin = returns.points, math.cos(box[YAW]), math.sin(box[YAW])
    for way, bound, inset in ((-1, BACK_HIGH, BACK_INSET), (1, FRONT_HIGH, FRONT_INSET)):
        along = way * (box[LENGTH] - CAB_LENGTH) / 2
        x, y = box[X] + along * cos, box[Y] + along * sin
        ground = -height_in(box, x, y, 0.0)
        passed = first_clear(returns.image, x, y, ground + _LOWEST_CAB, ground + box[HEIGHT], 0.7) - ground
        box[bound] = min(box[bound] + _FORGETTING, passed)
        for point in members:
            if abs((points[point, 0] - x) * cos + (points[point, 1] - y) * sin) < CAB_LENGTH / 4:
                box[bound] = max(box[bound], points[point, 2] - ground)
        if box[bound] < box[HEIGHT] - _LOWER_CAB and box[bound] <= min(box[FRONT_HIGH], box[BACK_HIGH]):
            set_lorry_profile(box, box[bound] - ON_SIDE / 2, inset)
