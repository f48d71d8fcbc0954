"""How high a road user is, and whether one end of it is a lorry's lower cab."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.boxes import (
    BACK_HIGH,
    FINE_VOXEL,
    FRONT_HIGH,
    HIGH,
    KIND,
    LOW,
    OUTLIER,
    SPAN,
    TOP,
    TOP_VARIANCE,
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
from som_ros.world.tracker.shapes import (
    HEAVY,
    LONGEST,
    PERSON,
    TYPICAL,
    WIDEST,
)

_FORGETTING = 0.002  # m by which the bounds on a top loosen with each scan
_CLOSE, _DRIFT = 0.6, 0.01  # m between bounds that measure a top, and by which it may change with each scan
_LOWER_CAB, _LOWEST_CAB = 0.25, 2.0  # m under the top from which an end is a cab, and m over the ground

# Compiled here alone. Python calls the plain ones, so a first scan with a body leaves nothing to compile.


@bare_kernel
def measure_top(box: Array, returns: Returns, members: Array, noise: float) -> None:
    low, high = _bracket(box, returns, members)
    box[LOW] = max(box[LOW] - _FORGETTING, low - noise)
    box[HIGH] = min(box[HIGH] + _FORGETTING, high + noise)
    if low - noise > box[HIGH] + 2 * noise + ON_SIDE:  # What had been seen was only a low part of it.
        box[HIGH], box[TOP_VARIANCE] = high + noise, 1.0
    elif box[LOW] > box[HIGH]:  # Either the scan or the memory is wrong, so they meet on the way.
        old, new = (box[HIGH], box[LOW]) if low - noise > box[HIGH] else (box[LOW], box[HIGH])
        box[LOW] = box[HIGH] = old + 0.2 * max(new - old, -3 * noise)
    if high - low < _CLOSE:
        # The highest return is often on the roof itself, and a cell of the range image may hide a ray.
        innovation = min(_likely_top(box, low, high), low + (high - low) / 4) - box[TOP]
        variance = (high - low) ** 2 / 6 + noise**2
        if box[TOP_VARIANCE] < 1:
            variance = max(variance, innovation**2 / OUTLIER - box[TOP_VARIANCE])
        gain = box[TOP_VARIANCE] / (box[TOP_VARIANCE] + variance) if box[TOP_VARIANCE] < 1 else 1.0
        box[TOP], box[TOP_VARIANCE] = (
            box[TOP] + gain * innovation,
            min(gain * variance, _CLOSE**2) + _DRIFT**2,
        )


@bare_kernel
def _bracket(box: Array, returns: Returns, members: Array) -> tuple[float, float]:
    """The heights of the highest returns, and of the lowest ray that passed over them."""
    points, places, view = returns.points, returns.places, returns.image
    highest, low = members[0], -np.inf
    for point in members:
        height = height_in(box, points[point, 0], points[point, 1], points[point, 2])
        highest, low = (point, height) if height > low else (highest, low)
    east, north, z = places[highest, 0], places[highest, 1], points[highest, 2]
    nearest = farthest = distance = max(math.hypot(east, north), 0.1)
    descent, total, count = (
        (view.origin[2] - z + east * box[SLOPE_X] + north * box[SLOPE_Y]) / distance,
        0.0,
        0,
    )
    for point in members:
        height = height_in(box, points[point, 0], points[point, 1], points[point, 2])
        if height > low - ON_SIDE:
            reach, total, count = (
                math.sqrt(places[point, 0] ** 2 + places[point, 1] ** 2),
                total + height,
                count + 1,
            )
            nearest, farthest = min(nearest, reach), max(farthest, reach)
    if descent * (farthest - nearest) > 2 * ON_SIDE:  # Several rings are on its roof.
        return total / count, total / count + max(returns.voxel_size - FINE_VOXEL, 0.0) / 16
    # A ray that comes down has passed over more of the roof than its near edge.
    further = (box[SPAN] > LONGEST[PERSON] and descent > 0) / distance
    x, y = points[highest, 0] + further * east, points[highest, 1] + further * north
    passed = first_clear(view, x, y, z, z - low + TALLEST_VEHICLE + 2, WIDEST)
    return low, max(height_in(box, x, y, passed), low)


@kernel
def _likely_top(box: Array, low: float, high: float) -> float:
    """The middle of the usual heights within some bounds, or else a little inside the nearer bound."""
    _, _, _, _, least, most = TYPICAL[max(int(box[KIND]), 0)]
    if low > most:
        return (low + min(low + 0.3, high)) / 2
    return (max(high - 0.4, low) + high) / 2 if high < least else (max(low, least) + min(high, most)) / 2


@bare_kernel
def choose_height(box: Array) -> None:
    top = box[TOP] if box[TOP_VARIANCE] < 1 else _likely_top(box, box[LOW], box[HIGH])
    box[HEIGHT] = max(min(top, box[HIGH]), box[LOW], ON_SIDE)


@bare_kernel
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
