"""What one scan's returns say of a road user's box.

Each of its four sides is measured if the scan shows where it ends. Otherwise it is only bounded: it lies
beyond the returns, and short of any space that was seen to be empty.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.box_top import choose_height, measure_profile, measure_top
from som_ros.world.box_tracks import (
    Measurement,
    add_side_variance,
    correct_box,
    halt,
    push_side,
    start_afresh,
    variance_of,
)
from som_ros.world.boxes import (
    BOUNDED,
    FINE_VOXEL,
    KIND,
    LOW,
    NOISE,
    OUTLIER,
    SPAN,
    TRACK_ROW,
    TRAVEL,
    has_moved,
    reach_of,
    side_weights,
)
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
from som_ros.world.tracker import state
from som_ros.world.tracker.shapes import (
    CAR,
    CYCLIST,
    HEAVY,
    LONGEST,
    PERSON,
    TYPICAL,
    VAN,
    WIDEST,
    WIDEST_CYCLIST,
)
from som_ros.world.tracker.update import Observer

_SMALLEST, _WIDEST_CAR, _WIDEST_BODY = 0.25, 2.1, 2.6  # m. The last is the law's limit.
_STEERED, _FASTEST = 2.0, 70.0  # m/s: of what is faster than a walk, and of any
_RIGID = 15  # scans that show both ends, after which more returns are a neighbour's
_POINTING = 0.002  # rad by which registered scans disagree
_YAW_NOISE = 0.005  # rad, of the best fit to a long side
_SWEEP = 0.03  # s: the deviation of a return's time within a sweep of 0.1 s
_MOST_DOWNWEIGHT = 25.0  # The most by which an outlier loses weight, so that a sudden stop is still followed.
_BONNET, _TUMBLEHOME = 1.3, 0.2  # m by which a car's end and side may stand out beneath its cabin


@bare_kernel
def measure(box: Array, bank: state.Bank, observer: Observer, returns: Returns, members: Array) -> None:
    """Correct a box by those of a scan's returns that are its own."""
    row, places = int(box[TRACK_ROW]), returns.places
    fact, mean, covariance = bank.facts[row], bank.means[row], bank.covariances[row]
    noise = NOISE + _POINTING * math.hypot(places[members[0], 0], places[members[0], 1])
    correct_box(box, bank, observer, _heading(box, mean, covariance, places, members))
    measure_top(box, returns, members, noise)
    kind, yaw = _classify(box, places, members, fact["has_heading"] > 0, fact["misfit"] > 0)
    if kind >= 0:
        x, y = _guess_shape(box, returns, members, kind, yaw, fact["has_heading"] > 0)
        start_afresh(box, bank, x, y, yaw)
    for axis in range(2):
        is_bounded = True
        for side in axis, axis + 2:
            seen = _measure_side(box, mean, covariance, returns, members, side, noise)
            is_bounded &= not seen.is_bound
            if seen.variance < np.inf:
                correct_box(box, bank, observer, seen)
        if is_bounded and box[LENGTH + axis] > (LONGEST[PERSON] if axis else WIDEST):
            box[BOUNDED] = max(box[BOUNDED], 1) if axis else box[BOUNDED] + 1
    if box[KIND] >= CAR and box[SPAN] > WIDEST and not fact["has_heading"]:
        correct_box(box, bank, observer, _no_slip(box, covariance))
    _judge_motion(box, mean, covariance)
    choose_height(box)
    for side in range(3, -1, -1):
        seen = _carve(box, covariance, returns, members, side)
        if seen.variance < np.inf:
            correct_box(box, bank, observer, seen)
    _limit_size(box, mean)
    measure_profile(box, returns, members)
    fact["seen"] = max(fact["seen"], box[TIME])


@bare_kernel
def _classify(
    box: Array, places: Array, members: Array, has_heading: bool, was_turned: bool
) -> tuple[int, float]:
    """Its kind and yaw if either must change, or else -1. The motion model turns it to where it drives."""
    back, front, right, left = extents(places, members, box[YAW])
    span = max(front - back, left - right)
    if box[BOUNDED] < _RIGID or span > box[LENGTH] + WIDEST:
        box[SPAN] = max(box[SPAN] * (0.95 if box[KIND] == PERSON else 1), span)
    if span > WIDEST:
        is_across = left - right > front - back and box[BOUNDED] < _RIGID
    else:  # What is hidden behind it is taken to be its length.
        is_across = box[KIND] <= PERSON and abs(right + left) > abs(back + front) and not has_heading
    kind = _kind_of(box)
    if kind != box[KIND] or ((is_across or was_turned) and kind > PERSON):
        return kind, box[YAW] + np.pi / 2 * is_across
    speed = math.hypot(box[VX], box[VY])
    if has_heading and box[MOVING] and speed > _STEERED:
        box[TRAVEL] += speed * max(box[TIME] - box[SEEN], 0.0)
    return -1, box[YAW]


@kernel
def _limit_size(box: Array, mean: Array) -> None:
    longest = LONGEST[HEAVY]
    widest = _WIDEST_CAR if box[KIND] == CAR and box[SPAN] > WIDEST else _WIDEST_BODY
    if box[KIND] == PERSON:  # Its returns' places are less sure than its size, and it has no corners.
        longest = widest = max(0.75 * box[SPAN], TYPICAL[PERSON][0])
    box[LENGTH] = mean[state.LENGTH] = min(max(box[LENGTH], _SMALLEST), longest)
    box[WIDTH] = mean[state.WIDTH] = min(max(box[WIDTH], _SMALLEST), widest)
    box[SPAN] = min(box[SPAN], max(box[LENGTH], box[WIDTH]) + 0.35)


@bare_kernel
def _heading(box: Array, mean: Array, covariance: Array, places: Array, members: Array) -> Measurement:
    """That of its sides, which is known up to right angles."""
    yaw, spread, count = fit_sides(places, members)
    # A few returns fit some pair of sides whatever they are from.
    inflation = (len(members) / max(count, 1)) ** 2 * (1 + (6 / len(members)) ** 2)
    variance = min((ON_SIDE / 2) ** 2 * inflation / max(spread, 1e-6) + _YAW_NOISE**2, 0.5)
    if box[KIND] < 0:
        box[YAW] = mean[state.YAW] = yaw
    innovation = (yaw - box[YAW] + np.pi / 4) % (np.pi / 2) - np.pi / 4
    if innovation**2 > OUTLIER * (covariance[state.YAW, state.YAW] + variance):  # Either may be wrong.
        covariance[state.YAW, state.YAW] *= 1.5
        variance = max(variance, innovation**2 / OUTLIER**2)
    return Measurement((0.0, 0.0, 0.0, 0.0, 0.0, 0.0), 1.0, innovation, variance, False)


@bare_kernel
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


@bare_kernel
def _guess_shape(
    box: Array, returns: Returns, members: Array, kind: int, yaw: float, has_heading: bool
) -> tuple[float, float]:
    """Give a box the usual size of a kind, and say where the middle of its returns is."""
    back, front, right, left = extents(returns.places, members, yaw)
    length, width, _, _, _, _ = TYPICAL[kind]
    if kind >= CAR and box[SPAN] <= WIDEST and not has_heading:
        # Unless it is a whole end it may be part of a side, and the length would lie across the road.
        for turn in (-np.pi / 2, np.pi / 2):
            if abs(left - right - width) > 0.3 * width or _side(returns, members, yaw + turn)[1] == np.inf:
                length = width
    box[KIND], box[LENGTH], box[WIDTH] = kind, max(length, front - back), max(width, left - right)
    return placed(returns, yaw, (back + front) / 2, (right + left) / 2)


@bare_kernel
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


@bare_kernel
def _measure_side(
    box: Array, mean: Array, covariance: Array, returns: Returns, members: Array, side: int, noise: float
) -> Measurement:
    """It is a bound unless the scan showed where the side lies."""
    row = side_weights(box, side)
    reach, slack, lowest = _side(returns, members, box[YAW] + side * np.pi / 2)
    if CAR <= box[KIND] <= VAN and lowest > 0.7 * box[LOW] and lowest > 1.0:
        slack += _TUMBLEHOME if side % 2 else _BONNET
    innovation = reach - reach_of(box, row, returns.image.origin)
    variance = noise**2 + (_SWEEP * (row[X] * box[VX] + row[Y] * box[VY])) ** 2
    variance += covariance[state.YAW, state.YAW] * (box[LENGTH] if side % 2 else box[WIDTH]) ** 2 / 50
    if slack < np.inf:
        innovation, variance = innovation + slack / 2, variance + slack**2 / 6
    expected = variance_of(covariance, row) + variance
    is_outlier = innovation**2 > OUTLIER * expected
    if is_outlier and innovation > 0 and box[BOUNDED] < _RIGID:  # It is larger than it was thought to be.
        add_side_variance(covariance, row, innovation**2 / (32 if side % 2 else 8))
    elif is_outlier:
        variance += min(innovation**2, _MOST_DOWNWEIGHT * expected) - expected
    if slack < np.inf or innovation > 0:
        return Measurement(row, 0.0, innovation, variance, slack == np.inf)
    if box[KIND] >= CAR and (box[SPAN] > WIDEST or has_moved(box)):  # It grows back where it is hidden.
        usual, deviation = TYPICAL[int(box[KIND])][side % 2], TYPICAL[int(box[KIND])][2 + side % 2]
        is_known = (
            variance_of(covariance, (0.0, 0.0, 0.0, 0.0, 2 * row[LENGTH], 2 * row[WIDTH])) < deviation**2 / 3
        )
        lacking = usual - 1.3 * deviation * is_known - box[LENGTH + side % 2]
        if lacking > 0:
            push_side(box, mean, covariance, row, lacking / 5)
    return Measurement(row, 0.0, 0.0, np.inf, True)


@kernel
def _no_slip(box: Array, covariance: Array) -> Measurement:
    """Vehicles do not slide. The motion model knows that only of those that have driven."""
    cos, sin, speed = math.cos(box[YAW]), math.sin(box[YAW]), math.hypot(box[VX], box[VY])
    variance = 0.3**2 + speed**2 * (0.1**2 + 4 * covariance[state.YAW, state.YAW])
    return Measurement((0.0, 0.0, -sin, cos, 0.0, 0.0), 0.0, box[VX] * sin - box[VY] * cos, variance, False)


@bare_kernel
def _judge_motion(box: Array, mean: Array, covariance: Array) -> None:
    """Nothing counts as moving until its speed stands out from that figure's error."""
    speed = max(math.hypot(box[VX], box[VY]), 1e-9)
    variance = variance_of(covariance, (0.0, 0.0, box[VX] / speed, box[VY] / speed, 0.0, 0.0))
    box[MOVING] = SLOWEST < speed < _FASTEST and speed**2 > (1.0 if box[MOVING] else OUTLIER) * variance
    if speed > _FASTEST:
        halt(box, mean)


@bare_kernel
def clear_at(box: Array, returns: Returns, x: float, y: float) -> bool:
    """Whether a ray went through a place between the heights of a vehicle's sills and its windows."""
    ground = -height_in(box, x, y, 0.0)
    top = box[HEIGHT] * (0.62 if box[KIND] >= CAR else 0.85)
    return first_clear(returns.image, x, y, ground + 0.3 * box[HEIGHT], ground + top, 0.3) < np.inf


@bare_kernel
def _carve(box: Array, covariance: Array, returns: Returns, members: Array, side: int) -> Measurement:
    """The bound that takes a side back out of the space that the scan saw to be empty."""
    row, origin = side_weights(box, side), returns.image.origin
    _, reach, right, left = extents(returns.places, members, box[YAW] + side * np.pi / 2)
    unseen, middle = reach_of(box, row, origin) - reach, (right + left) / 2
    probes = min(int(unseen / 0.35), 6) if unseen > 0 and resolves(returns.image, box) else 0
    for probe in range(probes):
        out = reach + (probe + 0.8) * unseen / probes
        x, y = placed(returns, box[YAW] + side * np.pi / 2, out, middle)
        if clear_at(box, returns, x, y):
            cut = unseen * (probes - probe - 0.2) / probes
            add_side_variance(covariance, row, cut**2 / 8)
            return Measurement(row, 0.0, -cut, NOISE**2, True)
    return Measurement(row, 0.0, 0.0, np.inf, True)
