"""One road user's box, as a Kalman filter over its place, velocity, length and width.

Each of its four sides is measured if a scan shows where it ends. Otherwise it is only bounded: it lies
beyond the returns, and short of any space that was seen to be empty.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.outlines import ON_SIDE, Returns, extents, fit_sides, levels
from som_ros.world.rays import first_clear, resolves, seen_beside
from som_ros.world.solids import (
    HEIGHT,
    LENGTH,
    LONGEST_VAN,
    MOVING,
    SLOPE_X,
    SLOPE_Y,
    SOLID_COLUMNS,
    TALLEST_CAR,
    TALLEST_VAN,
    TALLEST_VEHICLE,
    TIME,
    VX,
    VY,
    WIDTH,
    YAW,
    X,
    Y,
    Z,
)

# A box is a solid with more columns. Its top lies between LOW and HIGH, SPAN is the most that one scan has
# shown of it, and HAS_MOVED is 1 once its front is known. The state is its first six columns.
KIND, LOW, HIGH, SPAN, HAS_MOVED, YAW_VARIANCE, _COVARIANCE = range(SOLID_COLUMNS, SOLID_COLUMNS + 7)
_STATES = 6
BOX_COLUMNS = _COVARIANCE + _STATES**2

PERSON, CYCLIST, CAR, VAN, HEAVY = range(5)
# For each kind, in m: its usual length and width, their deviations, and the range of its usual heights.
_TYPICAL = (
    (0.4, 0.45, 0.15, 0.15, 1.55, 1.9),
    (1.75, 0.55, 0.25, 0.15, 1.55, 1.9),
    (4.4, 1.8, 0.5, 0.1, 1.35, 1.75),
    (5.4, 2.0, 0.8, 0.12, 2.0, 2.7),
    (9.0, 2.5, 2.5, 0.08, 2.9, 3.6),
)
LONGEST = 1.3, 2.4, 5.7, LONGEST_VAN, 19.0  # m of each kind; the last is an articulated bus
WIDEST = 3.0  # m of any vehicle with its mirrors

_ACCELERATION, _SWERVE = 2.0, 0.7  # m^2/s^3 of white noise along and across a vehicle: braking in town
_FIRST_SPEED, _FASTEST = 8.0, 70.0  # m/s: the deviation before any is measured, and the limit
_SLOWEST, _STEERED = 0.5, 1.5  # m/s: of what counts as moving, and from which it shows a heading
_TURN_RATE = 0.04  # rad/s^0.5 for each m/s, up to walking speed's four times
_NOISE, _POINTING = 0.03, 0.002  # m and rad by which registered scans disagree
_SWEEP = 0.03  # s: the deviation of a return's time within a sweep of 0.1 s
_AZIMUTH_STEP = 0.007  # rad between the returns of a coarse LiDAR
_OUTLIER = 4.0  # squared deviations, beyond which a measurement loses weight
_BONNET, _TUMBLEHOME = 1.3, 0.2  # m by which a car's end and side may stand out beneath its cabin

Row = tuple[float, float, float, float, float, float]


@kernel
def variance_of(box: Array, row: Row) -> float:
    """Of a weighted sum of the state."""
    total = 0.0
    for i in range(_STATES):
        for j in range(_STATES):
            total += row[i] * box[_COVARIANCE + _STATES * i + j] * row[j]
    return total


@kernel
def _correct(box: Array, row: Row, innovation: float, noise: float, is_bound: bool) -> None:
    """A bound moves the state as a measurement does, but makes it no more certain."""
    shared, total = np.zeros(_STATES), variance_of(box, row) + noise
    for i in range(_STATES):
        for j in range(_STATES):
            shared[i] += box[_COVARIANCE + _STATES * i + j] * row[j]
    for i in range(_STATES):
        box[i] += shared[i] * innovation / total
        for j in range(0 if is_bound else _STATES):
            box[_COVARIANCE + _STATES * i + j] -= shared[i] * shared[j] / total


@kernel
def _disturb(box: Array, row: Row, variance: float) -> None:
    for i in range(_STATES):
        for j in range(_STATES):
            box[_COVARIANCE + _STATES * i + j] += variance * row[i] * row[j]


@kernel
def predict(box: Array, time: float, ahead: float) -> None:
    """To a time, which may be earlier. `ahead` is how much later it is than any scan so far."""
    step, box[TIME] = time - box[TIME], time
    box[X], box[Y] = box[X] + step * box[VX], box[Y] + step * box[VY]
    for axis in range(2):
        for other in range(_STATES):
            box[_COVARIANCE + _STATES * axis + other] += (
                step * box[_COVARIANCE + _STATES * (axis + 2) + other]
            )
    for axis in range(2):
        for other in range(_STATES):
            box[_COVARIANCE + _STATES * other + axis] += step * box[_COVARIANCE + _STATES * other + axis + 2]
    if ahead > 0 and box[_COVARIANCE + (_STATES + 1) * VX] < _FIRST_SPEED**2:
        cos, sin, speed, half = (
            math.cos(box[YAW]),
            math.sin(box[YAW]),
            math.hypot(box[VX], box[VY]),
            ahead / 2,
        )
        _disturb(box, (half * cos, half * sin, cos, sin, 0.0, 0.0), _ACCELERATION * ahead)
        _disturb(box, (-half * sin, half * cos, -sin, cos, 0.0, 0.0), _SWERVE * (0.2 + speed / 3) * ahead)
        box[_COVARIANCE + (_STATES + 1) * LENGTH] += _NOISE**2 * ahead
        box[_COVARIANCE + (_STATES + 1) * WIDTH] += _NOISE**2 * ahead
        box[YAW_VARIANCE] += (_TURN_RATE * (0.3 + min(speed, 6.0))) ** 2 * ahead


@kernel
def begin(box: Array) -> None:
    """Of a row of zeros."""
    box[KIND], box[HIGH], box[YAW_VARIANCE] = -1, np.inf, 1.0
    box[_COVARIANCE + (_STATES + 1) * VX] = box[_COVARIANCE + (_STATES + 1) * VY] = _FIRST_SPEED**2


@kernel
def measure(box: Array, returns: Returns, members: Array) -> None:
    """Correct a box by those of a scan's returns that are its own."""
    places = returns.places
    distance = math.hypot(places[members[0], 0], places[members[0], 1])
    noise = _NOISE + _POINTING * distance
    _measure_heading(box, places, members)
    _measure_top(box, returns, members, noise)
    back, front, right, left = extents(places, members, box[YAW])
    box[SPAN] = max(box[SPAN], front - back, left - right)
    cos, sin = math.cos(box[YAW]), math.sin(box[YAW])
    forwards, sideways = box[VX] * cos + box[VY] * sin, box[VY] * cos - box[VX] * sin
    is_steered = box[MOVING] and math.hypot(forwards, sideways) > _STEERED
    if front - back > WIDEST or left - right > WIDEST:
        is_across = left - right > front - back
    elif is_steered and box[SPAN] <= WIDEST:
        is_across = abs(sideways) > 1.5 * abs(forwards)
    else:  # What is hidden behind it is taken to be its length.
        is_across = box[KIND] <= PERSON and abs(right + left) > abs(back + front)
    kind = _kind_of(box)
    if kind != box[KIND] or (is_across and kind > PERSON):
        box[YAW] += np.pi / 2 * is_across
        _restart(box, returns, members, kind)
    elif is_steered:
        box[YAW], box[HAS_MOVED] = box[YAW] + np.pi * (forwards < 0), 1
    for side in range(4):
        _measure_side(box, returns, members, side, noise)
    _settle(box)
    for side in range(3, -1, -1):
        _carve(box, returns, members, side)
    box[LENGTH], box[WIDTH] = min(max(box[LENGTH], 0.25), LONGEST[HEAVY]), min(max(box[WIDTH], 0.25), WIDEST)
    box[SPAN] = min(box[SPAN], max(box[LENGTH], box[WIDTH]) + 0.3)


@kernel
def _measure_heading(box: Array, places: Array, members: Array) -> None:
    yaw, spread, count = fit_sides(places, members)
    speed = math.hypot(box[VX], box[VY])
    if box[MOVING] and speed > _STEERED:
        across = (0.0, 0.0, -box[VY] / speed, box[VX] / speed, 0.0, 0.0)
        _turn(box, math.atan2(box[VY], box[VX]), 4 * variance_of(box, across) / speed**2 + 0.1**2)
    # A few returns fit some pair of sides whatever they are from.
    doubt = (len(members) / max(count, 1)) ** 2 * (1 + (6 / len(members)) ** 2)
    _turn(box, yaw, min((ON_SIDE / 2) ** 2 * doubt / max(spread, 1e-6) + 0.005**2, 0.5))


@kernel
def _turn(box: Array, yaw: float, noise: float) -> None:
    innovation = (yaw - box[YAW] + np.pi / 4) % (np.pi / 2) - np.pi / 4
    if innovation**2 > _OUTLIER * (box[YAW_VARIANCE] + noise):  # Either may be wrong.
        box[YAW_VARIANCE], noise = 1.5 * box[YAW_VARIANCE], max(noise, innovation**2 / _OUTLIER**2)
    gain = 1.0 if box[KIND] < 0 else box[YAW_VARIANCE] / (box[YAW_VARIANCE] + noise)
    box[YAW], box[YAW_VARIANCE] = box[YAW] + gain * innovation, gain * noise


@kernel
def _measure_top(box: Array, returns: Returns, members: Array, noise: float) -> None:
    """It is over the highest return, and under the lowest ray that passed."""
    places, view = returns.places, returns.image
    highest = levels(places, members)[1]
    low, z = places[highest, 2], returns.points[highest, 2]
    distance = max(math.hypot(places[highest, 0], places[highest, 1]), 0.1)
    descent = (view.origin[2] - z) / distance
    nearest = farthest = distance
    for point in members:
        if places[point, 2] > low - ON_SIDE / 2:
            reach = math.hypot(places[point, 0], places[point, 1])
            nearest, farthest = min(nearest, reach), max(farthest, reach)
    if descent * (farthest - nearest) > 1.5 * ON_SIDE:  # Several rings are on its roof.
        low, high = low - ON_SIDE / 6, low
    else:
        further = (box[SPAN] > LONGEST[PERSON] and descent > 0) / distance
        x = returns.points[highest, 0] + further * places[highest, 0]
        y = returns.points[highest, 1] + further * places[highest, 1]
        high = first_clear(view, x, y, z, z - low + TALLEST_VEHICLE + 2, 1.5) - z + low
    box[LOW] = max(box[LOW] - 0.002, low - noise / 2)
    box[HIGH] = min(box[HIGH] + 0.002, high + noise / 2)
    if box[LOW] > box[HIGH]:  # Either the scan or the memory is wrong, so they meet on the way.
        is_taller = low - noise / 2 > box[HIGH]
        old, new = (box[HIGH], box[LOW]) if is_taller else (box[LOW], box[HIGH])
        is_other = is_taller and new - old > 3 * noise + ON_SIDE
        box[LOW] = new if is_other else old + 0.2 * (new - old)
        box[HIGH] = high + noise / 2 if is_other else box[LOW]


@kernel
def _kind_of(box: Array) -> int:
    if box[SPAN] < LONGEST[PERSON] and box[KIND] != CYCLIST:
        return PERSON
    if box[LOW] > TALLEST_VAN or box[SPAN] > LONGEST[VAN]:
        return HEAVY
    if box[LOW] > TALLEST_CAR or box[SPAN] > LONGEST[CAR]:
        return VAN
    if box[SPAN] < LONGEST[CYCLIST] and box[HAS_MOVED] and box[WIDTH] < 1.1:
        return CYCLIST
    return CAR


@kernel
def _restart(box: Array, returns: Returns, members: Array, kind: int) -> None:
    """Give a box the usual size of its kind, round the returns. It keeps its velocity."""
    back, front, right, left = extents(returns.places, members, box[YAW])
    length, width, length_deviation, width_deviation, _, _ = _TYPICAL[kind]
    if kind >= CAR and box[SPAN] <= WIDEST and not box[MOVING]:
        # Unless it is a whole end it may be part of a side, and the length would lie across the road.
        slack = max(
            _side(returns, members, box[YAW] + np.pi / 2)[1], _side(returns, members, box[YAW] - np.pi / 2)[1]
        )
        if slack == np.inf or abs(left - right - width) > 0.3 * width:
            length = width
    cos, sin = math.cos(box[YAW]), math.sin(box[YAW])
    box[X] = returns.image.origin[0] + (cos * (back + front) - sin * (right + left)) / 2
    box[Y] = returns.image.origin[1] + (sin * (back + front) + cos * (right + left)) / 2
    box[KIND], box[LENGTH], box[WIDTH] = kind, max(length, front - back), max(width, left - right)
    for i in range(_STATES):
        for j in range(_STATES):
            box[_COVARIANCE + _STATES * i + j] *= VX <= i <= VY and VX <= j <= VY
    for state, deviation in ((X, length), (Y, length), (LENGTH, length_deviation), (WIDTH, width_deviation)):
        box[_COVARIANCE + (_STATES + 1) * state] = deviation**2


@kernel
def _side(returns: Returns, members: Array, angle: float) -> tuple[float, float, float]:
    """How far the returns reach in a direction, how much further the thing may go, and how high that end is."""
    places, cos, sin = returns.places, math.cos(angle), math.sin(angle)
    _, reach, right, left = extents(places, members, angle)
    count, total, first, last, lowest, outermost = 0, 0.0, np.inf, -np.inf, np.inf, members[0]
    for point in members:
        inset = reach - places[point, 0] * cos - places[point, 1] * sin
        if inset < ON_SIDE:
            along = places[point, 1] * cos - places[point, 0] * sin
            count, total, first, last = count + 1, total + inset, min(first, along), max(last, along)
            lowest, outermost = min(lowest, places[point, 2]), point if inset < 1e-6 else outermost
    if reach < 0 and last - first > 0.6:  # The face itself.
        return reach - total / count, 0.0, lowest
    x, y, z = returns.points[outermost, 0], returns.points[outermost, 1], returns.points[outermost, 2]
    east, north = places[outermost, 0], places[outermost, 1]
    spacing = _AZIMUTH_STEP * (east**2 + north**2) / max(right, -left, 1e-6)
    outwards = math.copysign(returns.voxel_size / 2, east * sin - north * cos)
    if reach < 0 and left - right < LONGEST[PERSON] and spacing > 0.5:  # The front of a small thing.
        return reach, ON_SIDE, lowest
    if spacing > 2.0 or seen_beside(returns.image, x, y, z, outwards) < -1.0 - spacing:
        return reach, np.inf, lowest
    return reach, max(spacing, returns.voxel_size / 2), lowest


@kernel
def side_row(box: Array, side: int) -> Row:
    """The weights of the state that give how far out a side lies. The front is 0, and the left 1."""
    angle = box[YAW] + side * np.pi / 2
    return math.cos(angle), math.sin(angle), 0.0, 0.0, 0.5 * (1 - side % 2), 0.5 * (side % 2)


@kernel
def _reach(box: Array, row: Row, origin: Array) -> float:
    middle = row[X] * (box[X] - origin[0]) + row[Y] * (box[Y] - origin[1])
    return float(middle + row[LENGTH] * box[LENGTH] + row[WIDTH] * box[WIDTH])


@kernel
def _measure_side(box: Array, returns: Returns, members: Array, side: int, noise: float) -> None:
    row = side_row(box, side)
    reach, slack, lowest = _side(returns, members, box[YAW] + side * np.pi / 2)
    if CAR <= box[KIND] <= VAN and lowest > 0.7 * box[LOW] and lowest > 1.0:
        slack += _TUMBLEHOME if side % 2 else _BONNET
    innovation = reach - _reach(box, row, returns.image.origin)
    variance = noise**2 + (_SWEEP * (row[X] * box[VX] + row[Y] * box[VY])) ** 2
    variance += box[YAW_VARIANCE] * (box[LENGTH] if side % 2 else box[WIDTH]) ** 2 / 50
    if slack < np.inf:
        innovation, variance = innovation + slack / 2, variance + slack**2 / 6
    expected = variance_of(box, row) + variance
    if innovation > 0 and innovation**2 > _OUTLIER * expected:  # It is larger than it was thought to be.
        _disturb(box, (row[X] / 2, row[Y] / 2, 0.0, 0.0, 2 * row[LENGTH], 2 * row[WIDTH]), innovation**2 / 8)
    elif innovation**2 > _OUTLIER * expected:
        variance += innovation**2 - expected
    if slack < np.inf or innovation > 0:
        _correct(box, row, innovation, variance, slack == np.inf)


@kernel
def _settle(box: Array) -> None:
    """Apply what holds of all road users: they have a usual size, and vehicles do not slide."""
    length, width, length_deviation, _, low, high = _TYPICAL[int(box[KIND])]
    if box[KIND] >= CAR and (box[SPAN] > WIDEST or box[HAS_MOVED]):
        cos, sin, speed = math.cos(box[YAW]), math.sin(box[YAW]), math.hypot(box[VX], box[VY])
        noise = 0.3**2 + speed**2 * (0.1**2 + 4 * box[YAW_VARIANCE])
        _correct(box, (0.0, 0.0, -sin, cos, 0.0, 0.0), box[VX] * sin - box[VY] * cos, noise, box[KIND] < 0)
        variance = box[_COVARIANCE + (_STATES + 1) * LENGTH]
        if box[LENGTH] < length and variance > length_deviation**2 / 3:
            _correct(box, (0.0, 0.0, 0.0, 0.0, 1.0, 0.0), length - box[LENGTH], 3 * variance, box[KIND] >= 0)
    low, high = max(low, box[LOW]), min(high, box[HIGH])
    if box[LOW] > high:
        high = min(box[LOW] + 0.3, box[HIGH])
    elif box[HIGH] < low:
        low = max(box[HIGH] - 0.4, box[LOW])
    box[HEIGHT] = (low + high) / 2
    speed = max(math.hypot(box[VX], box[VY]), 1e-9)
    variance = variance_of(box, (0.0, 0.0, box[VX] / speed, box[VY] / speed, 0.0, 0.0))
    box[MOVING] = _SLOWEST < speed < _FASTEST and speed**2 > (1.0 if box[MOVING] else _OUTLIER) * variance
    if speed > _FASTEST:
        box[VX] = box[VY] = 0


@kernel
def clear_at(box: Array, returns: Returns, x: float, y: float) -> bool:
    """Whether a ray went through a place between the heights of a vehicle's sills and its windows."""
    ground = box[Z] + box[SLOPE_X] * (x - box[X]) + box[SLOPE_Y] * (y - box[Y])
    top = box[HEIGHT] * (0.62 if box[KIND] >= CAR else 0.85)
    return first_clear(returns.image, x, y, ground + 0.3 * box[HEIGHT], ground + top, 0.3) < np.inf


@kernel
def _carve(box: Array, returns: Returns, members: Array, side: int) -> None:
    """Take a side back out of the space that the scan saw to be empty."""
    row, origin = side_row(box, side), returns.image.origin
    _, reach, right, left = extents(returns.places, members, box[YAW] + side * np.pi / 2)
    unseen, middle = _reach(box, row, origin) - reach, (right + left) / 2
    probes = min(int(unseen / 0.35), 6) if unseen > 0 and resolves(returns.image, box) else 0
    for probe in range(probes):
        out = reach + (probe + 0.8) * unseen / probes
        x, y = origin[0] + out * row[X] - middle * row[Y], origin[1] + out * row[Y] + middle * row[X]
        if clear_at(box, returns, x, y):
            cut = unseen * (probes - probe - 0.2) / probes
            _disturb(box, (row[X] / 2, row[Y] / 2, 0.0, 0.0, 2 * row[LENGTH], 2 * row[WIDTH]), cut**2 / 8)
            _correct(box, row, -cut, _NOISE**2, cut > 0)
            return
