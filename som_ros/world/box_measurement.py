"""What one scan's returns say of a road user's box.

Each of its four sides is measured if the scan shows where it ends. Otherwise it is only bounded: it lies
beyond the returns, and short of any space that was seen to be empty.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.box_filter import (
    BACK_HIGH,
    BOUNDED,
    CAR,
    CYCLIST,
    FINE_VOXEL,
    FRONT_HIGH,
    HEAVY,
    KIND,
    LONGEST,
    LOW,
    NOISE,
    OUTLIER,
    PERSON,
    SPAN,
    TRAVEL,
    TYPICAL,
    VAN,
    WIDEST,
    WIDEST_CYCLIST,
    YAW_VARIANCE,
    correct,
    correct_yaw,
    doubt_side,
    forget_shape,
    has_moved,
    push_side,
    reach_of,
    side_row,
    variance_of,
)
from som_ros.world.box_top import choose_height, measure_profile, measure_top
from som_ros.world.outlines import ON_SIDE, Returns, extents, fit_sides, placed
from som_ros.world.rays import AZIMUTH_STEP, first_clear, resolves, seen_beside
from som_ros.world.solids import (
    HEIGHT,
    LENGTH,
    MOVING,
    SEEN,
    SLOWEST,
    TALLEST_CAR,
    TALLEST_VAN,
    TIME,
    VX,
    VY,
    WIDTH,
    YAW,
    X,
    Y,
    height_in,
)

_SMALLEST, _WIDEST_CAR, _WIDEST_BODY = 0.25, 2.1, 2.6  # m. The last is the law's limit.
_STEERED, _FASTEST = 2.0, 70.0  # m/s: of what is faster than a walk, and of any
_RIGID = 15  # scans that show both ends, after which more returns are a neighbour's
_POINTING = 0.002  # rad by which registered scans disagree
_SWEEP = 0.03  # s: the deviation of a return's time within a sweep of 0.1 s
_SURPRISE = 25.0  # The most by which an outlier loses weight, so that a sudden stop is still followed.
_BONNET, _TUMBLEHOME = 1.3, 0.2  # m by which a car's end and side may stand out beneath its cabin


@kernel
def measure(box: Array, returns: Returns, members: Array) -> None:
    """Correct a box by those of a scan's returns that are its own."""
    places = returns.places
    noise = NOISE + _POINTING * math.hypot(places[members[0], 0], places[members[0], 1])
    _measure_heading(box, places, members)
    measure_top(box, returns, members, noise)
    _classify(box, returns, members)
    for axis in range(2):
        is_bounded = _measure_side(box, returns, members, axis, noise)
        is_bounded &= _measure_side(box, returns, members, axis + 2, noise)
        if is_bounded and box[LENGTH + axis] > (LONGEST[PERSON] if axis else WIDEST):
            box[BOUNDED] = max(box[BOUNDED], 1) if axis else box[BOUNDED] + 1
    _settle_velocity(box)
    choose_height(box)
    for side in range(3, -1, -1):
        _carve(box, returns, members, side)
    _limit_size(box)
    measure_profile(box, returns, members)


@kernel
def _classify(box: Array, returns: Returns, members: Array) -> None:
    """Choose its kind, and which of its sides is the front. It starts afresh if either changes."""
    back, front, right, left = extents(returns.places, members, box[YAW])
    span, cos, sin = max(front - back, left - right), math.cos(box[YAW]), math.sin(box[YAW])
    if box[BOUNDED] < _RIGID or span > box[LENGTH] + WIDEST:
        box[SPAN] = max(box[SPAN] * (0.95 if box[KIND] == PERSON else 1), span)
    forwards, sideways = box[VX] * cos + box[VY] * sin, box[VY] * cos - box[VX] * sin
    if span > WIDEST:
        is_across = left - right > front - back and box[BOUNDED] < _RIGID
    elif _is_steered(box) and box[SPAN] <= WIDEST:
        is_across = abs(sideways) > 1.5 * abs(forwards)
    else:  # What is hidden behind it is taken to be its length.
        is_across = box[KIND] <= PERSON and abs(right + left) > abs(back + front)
    kind = _kind_of(box)
    if kind != box[KIND] or (is_across and kind > PERSON):
        box[YAW] += np.pi / 2 * is_across
        _restart(box, returns, members, kind)
    elif _is_steered(box):
        box[TRAVEL] += abs(forwards) * max(box[TIME] - box[SEEN], 0.0)
        if forwards < 0:
            box[YAW], box[FRONT_HIGH], box[BACK_HIGH] = box[YAW] + np.pi, box[BACK_HIGH], box[FRONT_HIGH]


@kernel
def _is_steered(box: Array) -> bool:
    return bool(box[MOVING] and box[VX] ** 2 + box[VY] ** 2 > _STEERED**2)


@kernel
def _limit_size(box: Array) -> None:
    longest = LONGEST[HEAVY]
    widest = _WIDEST_CAR if box[KIND] == CAR and box[SPAN] > WIDEST else _WIDEST_BODY
    if box[KIND] == PERSON:  # Its returns' places are less sure than its size, and it has no corners.
        longest = widest = max(0.75 * box[SPAN], TYPICAL[PERSON][0])
    box[LENGTH], box[WIDTH] = (
        min(max(box[LENGTH], _SMALLEST), longest),
        min(max(box[WIDTH], _SMALLEST), widest),
    )
    box[SPAN] = min(box[SPAN], max(box[LENGTH], box[WIDTH]) + 0.35)


@kernel
def _measure_heading(box: Array, places: Array, members: Array) -> None:
    yaw, spread, count = fit_sides(places, members)
    if _is_steered(box):
        speed = math.hypot(box[VX], box[VY])
        across = (0.0, 0.0, -box[VY] / speed, box[VX] / speed, 0.0, 0.0)
        correct_yaw(box, math.atan2(box[VY], box[VX]), 4 * variance_of(box, across) / speed**2 + 0.1**2)
    # A few returns fit some pair of sides whatever they are from.
    doubt = (len(members) / max(count, 1)) ** 2 * (1 + (6 / len(members)) ** 2)
    correct_yaw(box, yaw, min((ON_SIDE / 2) ** 2 * doubt / max(spread, 1e-6) + 0.005**2, 0.5))


@kernel
def _kind_of(box: Array) -> int:
    if box[SPAN] < LONGEST[PERSON] and box[KIND] != CYCLIST:
        return PERSON
    if box[LOW] > TALLEST_VAN or box[SPAN] > LONGEST[VAN]:
        return HEAVY
    if box[LOW] > TALLEST_CAR or box[SPAN] > LONGEST[CAR]:
        return VAN
    if box[SPAN] < LONGEST[CYCLIST] and has_moved(box) and box[WIDTH] < WIDEST_CYCLIST:
        return CYCLIST
    return CAR


@kernel
def _restart(box: Array, returns: Returns, members: Array, kind: int) -> None:
    """Give a box the usual size of its kind, round the returns."""
    back, front, right, left = extents(returns.places, members, box[YAW])
    length, width, _, _, _, _ = TYPICAL[kind]
    if kind >= CAR and box[SPAN] <= WIDEST and not _is_steered(box):
        # Unless it is a whole end it may be part of a side, and the length would lie across the road.
        for turn in (-np.pi / 2, np.pi / 2):
            if (
                abs(left - right - width) > 0.3 * width
                or _side(returns, members, box[YAW] + turn)[1] == np.inf
            ):
                length = width
    box[X], box[Y] = placed(returns, box[YAW], (back + front) / 2, (right + left) / 2)
    box[KIND], box[LENGTH], box[WIDTH] = kind, max(length, front - back), max(width, left - right)
    forget_shape(box)


@kernel
def _side(returns: Returns, members: Array, angle: float) -> tuple[float, float, float]:
    """How far the returns reach in a direction, how much further the thing may go, and that end's height."""
    places, cos, sin = returns.places, math.cos(angle), math.sin(angle)
    _, reach, right, left = extents(places, members, angle)
    count, total, first, last, lowest, rim = 0, 0.0, np.inf, -np.inf, np.inf, members[0]
    way = -1.0 if right + left > 0 else 1.0  # round the sensor, in which this side is the outer one
    for point in members:
        x, y = places[point, 0], places[point, 1]
        inset, along = reach - x * cos - y * sin, y * cos - x * sin
        if inset < ON_SIDE:
            count, total, first, last = count + 1, total + inset, min(first, along), max(last, along)
            lowest = min(lowest, places[point, 2])
        rim = point if way * (places[rim, 0] * y - places[rim, 1] * x) > 0 else rim
    blur = max(returns.voxel_size - FINE_VOXEL, 0.0) / 4
    if reach < 0 and last - first > 0.6:  # The face itself.
        return reach - total / count, blur, lowest
    east, north = places[rim, 0], places[rim, 1]
    spacing = AZIMUTH_STEP * (east**2 + north**2) / max(right, -left, 1e-6)
    if reach < 0 and left - right < LONGEST[PERSON] and spacing > 0.5:  # The front of a small thing.
        return reach, ON_SIDE + blur, lowest
    if spacing > 2.0 or reach - east * cos - north * sin > 3 * ON_SIDE + spacing:
        return reach, np.inf, lowest
    x, y, z = returns.points[rim, 0], returns.points[rim, 1], returns.points[rim, 2]
    is_rim = seen_beside(returns.image, x, y, z, way * returns.voxel_size * 0.7) > 0.5
    return reach, max(spacing, returns.voxel_size / 2) if is_rim else np.inf, lowest


@kernel
def _measure_side(box: Array, returns: Returns, members: Array, side: int, noise: float) -> bool:
    """Says whether the scan showed where it lies."""
    row = side_row(box, side)
    reach, slack, lowest = _side(returns, members, box[YAW] + side * np.pi / 2)
    if CAR <= box[KIND] <= VAN and lowest > 0.7 * box[LOW] and lowest > 1.0:
        slack += _TUMBLEHOME if side % 2 else _BONNET
    innovation = reach - reach_of(box, row, returns.image.origin)
    variance = noise**2 + (_SWEEP * (row[X] * box[VX] + row[Y] * box[VY])) ** 2
    variance += box[YAW_VARIANCE] * (box[LENGTH] if side % 2 else box[WIDTH]) ** 2 / 50
    if slack < np.inf:
        innovation, variance = innovation + slack / 2, variance + slack**2 / 6
    expected = variance_of(box, row) + variance
    is_outlier = innovation**2 > OUTLIER * expected
    if is_outlier and innovation > 0 and box[BOUNDED] < _RIGID:  # It is larger than it was thought to be.
        doubt_side(box, row, innovation**2 / (32 if side % 2 else 8))
    elif is_outlier:
        variance += min(innovation**2, _SURPRISE * expected) - expected
    if slack < np.inf or innovation > 0:
        correct(box, row, innovation, variance, 0.0 if slack == np.inf else 1.0)
    elif box[KIND] >= CAR and (box[SPAN] > WIDEST or has_moved(box)):  # It grows back where it is hidden.
        usual, deviation = TYPICAL[int(box[KIND])][side % 2], TYPICAL[int(box[KIND])][2 + side % 2]
        is_known = variance_of(box, (0.0, 0.0, 0.0, 0.0, 2 * row[LENGTH], 2 * row[WIDTH])) < deviation**2 / 3
        push_side(box, row, max(usual - 1.3 * deviation * is_known - box[LENGTH + side % 2], 0.0) / 5)
    return slack < np.inf


@kernel
def _settle_velocity(box: Array) -> None:
    """Vehicles do not slide. Nothing counts as moving until its speed stands out from that figure's error."""
    if box[KIND] >= CAR and (box[SPAN] > WIDEST or has_moved(box)):
        cos, sin, speed = math.cos(box[YAW]), math.sin(box[YAW]), math.hypot(box[VX], box[VY])
        noise = 0.3**2 + speed**2 * (0.1**2 + 4 * box[YAW_VARIANCE])
        correct(box, (0.0, 0.0, -sin, cos, 0.0, 0.0), box[VX] * sin - box[VY] * cos, noise, 1.0)
    speed = max(math.hypot(box[VX], box[VY]), 1e-9)
    variance = variance_of(box, (0.0, 0.0, box[VX] / speed, box[VY] / speed, 0.0, 0.0))
    box[MOVING] = SLOWEST < speed < _FASTEST and speed**2 > (1.0 if box[MOVING] else OUTLIER) * variance
    if speed > _FASTEST:
        box[VX] = box[VY] = 0


@kernel
def clear_at(box: Array, returns: Returns, x: float, y: float) -> bool:
    """Whether a ray went through a place between the heights of a vehicle's sills and its windows."""
    ground = -height_in(box, x, y, 0.0)
    top = box[HEIGHT] * (0.62 if box[KIND] >= CAR else 0.85)
    return first_clear(returns.image, x, y, ground + 0.3 * box[HEIGHT], ground + top, 0.3) < np.inf


@kernel
def _carve(box: Array, returns: Returns, members: Array, side: int) -> None:
    """Take a side back out of the space that the scan saw to be empty."""
    row, origin = side_row(box, side), returns.image.origin
    _, reach, right, left = extents(returns.places, members, box[YAW] + side * np.pi / 2)
    unseen, middle = reach_of(box, row, origin) - reach, (right + left) / 2
    probes = min(int(unseen / 0.35), 6) if unseen > 0 and resolves(returns.image, box) else 0
    for probe in range(probes):
        out = reach + (probe + 0.8) * unseen / probes
        x, y = placed(returns, box[YAW] + side * np.pi / 2, out, middle)
        if clear_at(box, returns, x, y):
            cut = unseen * (probes - probe - 0.2) / probes
            doubt_side(box, row, cut**2 / 8)
            correct(box, row, -cut, NOISE**2, 0.0)
            return
