"""One road user's box, as a Kalman filter over its place, velocity, length and width, and its yaw."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.solids import (
    LENGTH,
    LONGEST_VAN,
    LONGEST_VEHICLE,
    SLOPE_X,
    SLOPE_Y,
    SOLID_COLUMNS,
    TIME,
    VX,
    VY,
    WIDTH,
    YAW,
    X,
    Y,
    Z,
)

# A box is a solid with more columns. The state is its first six. Its top lies between LOW and HIGH, TOP is
# the mean of close measurements of it, and its ends are no higher than FRONT_HIGH and BACK_HIGH. SPAN is the
# most that one scan has shown of it, BOUNDED counts the scans that showed opposite sides, and it has been
# seen to move by TRAVEL.
KIND, LOW, HIGH, TOP, TOP_VARIANCE, FRONT_HIGH, BACK_HIGH = range(SOLID_COLUMNS, SOLID_COLUMNS + 7)
SPAN, BOUNDED, TRAVEL, YAW_VARIANCE, _COVARIANCE = range(SOLID_COLUMNS + 7, SOLID_COLUMNS + 12)
_STATES = 6
BOX_COLUMNS = _COVARIANCE + _STATES**2

PERSON, CYCLIST, CAR, VAN, HEAVY = range(5)
# For each kind, in m: its usual length and width, their deviations, and the range of its usual heights.
TYPICAL = (
    (0.38, 0.38, 0.15, 0.15, 1.55, 1.9),
    (1.75, 0.55, 0.25, 0.15, 1.55, 1.9),
    (4.4, 1.8, 0.5, 0.1, 1.35, 1.75),
    (5.4, 2.0, 0.8, 0.12, 2.0, 2.7),
    (9.0, 2.5, 2.5, 0.08, 2.9, 3.6),
)
LONGEST = 1.3, 2.4, 5.7, LONGEST_VAN, LONGEST_VEHICLE  # m of each kind
WIDEST = 3.0  # m of any vehicle with its mirrors
WIDEST_CYCLIST = 1.1  # m, with a margin

NOISE = 0.03  # m by which registered scans disagree close to a sensor
OUTLIER = 4.0  # squared deviations, beyond which a measurement loses weight
FINE_VOXEL = 0.35  # m. The centroids of larger voxels round off corners.

_ACCELERATION, _SWERVE = 2.0, 0.7  # m^2/s^3 of white noise along and across a vehicle: braking in town
_FIRST_SPEED = 8.0  # m/s: the deviation before any is measured
_SURE_TRAVEL = 2.5  # m
_TURN_RATE = 0.04  # rad/s^0.5 for each m/s, up to the speed at which junctions are taken

Row = tuple[float, float, float, float, float, float]


@kernel
def begin(box: Array) -> None:
    """Of a row of zeros."""
    box[KIND], box[HIGH], box[TOP_VARIANCE], box[YAW_VARIANCE] = -1, np.inf, 1.0, 1.0
    box[_COVARIANCE + (_STATES + 1) * VX] = box[_COVARIANCE + (_STATES + 1) * VY] = _FIRST_SPEED**2


@kernel
def has_moved(box: Array) -> bool:
    """Further than a change in the view of it could explain. Its front is then known."""
    return bool(box[TRAVEL] > _SURE_TRAVEL)


@kernel
def forget_shape(box: Array) -> None:
    """Make its place unknown, and its size no better known than its kind's. It keeps its velocity."""
    length, _, length_deviation, width_deviation, _, _ = TYPICAL[int(box[KIND])]
    for i in range(_STATES):
        for j in range(_STATES):
            box[_COVARIANCE + _STATES * i + j] *= VX <= i <= VY and VX <= j <= VY
    for state, deviation in ((X, length), (Y, length), (LENGTH, length_deviation), (WIDTH, width_deviation)):
        box[_COVARIANCE + (_STATES + 1) * state] = deviation**2
    box[FRONT_HIGH], box[BACK_HIGH], box[BOUNDED] = np.inf, np.inf, 0


@kernel
def variance_of(box: Array, row: Row) -> float:
    """Of a weighted sum of the state."""
    total = 0.0
    for i in range(_STATES):
        for j in range(_STATES):
            total += row[i] * box[_COVARIANCE + _STATES * i + j] * row[j]
    return total


@kernel
def correct(box: Array, row: Row, innovation: float, noise: float, certainty: float) -> None:
    """`certainty` is 1 for a measurement, and 0 for a bound, which leaves the variance as it is."""
    shared, total = np.zeros(_STATES), variance_of(box, row) + noise
    for i in range(_STATES):
        for j in range(_STATES):
            shared[i] += box[_COVARIANCE + _STATES * i + j] * row[j]
    for i in range(_STATES):
        box[i] += shared[i] * innovation / total
        for j in range(_STATES):
            box[_COVARIANCE + _STATES * i + j] -= certainty * shared[i] * shared[j] / total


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
    box[Z] += step * (box[SLOPE_X] * box[VX] + box[SLOPE_Y] * box[VY])
    for entry in range(_COVARIANCE, _COVARIANCE + 2 * _STATES):
        box[entry] += step * box[entry + 2 * _STATES]
    for axis in range(2):
        for other in range(_STATES):
            box[_COVARIANCE + _STATES * other + axis] += step * box[_COVARIANCE + _STATES * other + axis + 2]
    if ahead > 0 and box[_COVARIANCE + (_STATES + 1) * VX] < _FIRST_SPEED**2:
        cos, sin, half = math.cos(box[YAW]), math.sin(box[YAW]), ahead / 2
        speed = math.hypot(box[VX], box[VY])
        _disturb(box, (half * cos, half * sin, cos, sin, 0.0, 0.0), _ACCELERATION * ahead)
        _disturb(box, (-half * sin, half * cos, -sin, cos, 0.0, 0.0), _SWERVE * (0.2 + speed / 3) * ahead)
        box[_COVARIANCE + (_STATES + 1) * LENGTH] += NOISE**2 * ahead
        box[_COVARIANCE + (_STATES + 1) * WIDTH] += NOISE**2 * ahead
        box[YAW_VARIANCE] += (_TURN_RATE * (0.3 + min(speed, 6.0))) ** 2 * ahead


@kernel
def side_row(box: Array, side: int) -> Row:
    """The weights of the state that give how far out a side lies. The front is 0, and the left 1."""
    angle = box[YAW] + side * np.pi / 2
    return math.cos(angle), math.sin(angle), 0.0, 0.0, 0.5 * (1 - side % 2), 0.5 * (side % 2)


@kernel
def reach_of(box: Array, row: Row, origin: Array) -> float:
    """How far a side lies from a sensor, outwards."""
    middle = row[X] * (box[X] - origin[0]) + row[Y] * (box[Y] - origin[1])
    return float(middle + row[LENGTH] * box[LENGTH] + row[WIDTH] * box[WIDTH])


@kernel
def doubt_side(box: Array, row: Row, variance: float) -> None:
    """Add variance to one side, and none to the opposite one."""
    _disturb(box, (row[X] / 2, row[Y] / 2, 0.0, 0.0, 2 * row[LENGTH], 2 * row[WIDTH]), variance)


@kernel
def push_side(box: Array, row: Row, distance: float) -> None:
    """Move one side outwards, and doubt it by as much."""
    box[X], box[Y] = box[X] + row[X] * distance / 2, box[Y] + row[Y] * distance / 2
    box[LENGTH], box[WIDTH] = box[LENGTH] + 2 * row[LENGTH] * distance, box[WIDTH] + 2 * row[WIDTH] * distance
    doubt_side(box, row, distance**2)


@kernel
def correct_yaw(box: Array, yaw: float, noise: float) -> None:
    """By one that is known up to right angles."""
    innovation = (yaw - box[YAW] + np.pi / 4) % (np.pi / 2) - np.pi / 4
    if innovation**2 > OUTLIER * (box[YAW_VARIANCE] + noise):  # Either may be wrong.
        box[YAW_VARIANCE], noise = 1.5 * box[YAW_VARIANCE], max(noise, innovation**2 / OUTLIER**2)
    gain = 1.0 if box[KIND] < 0 else box[YAW_VARIANCE] / (box[YAW_VARIANCE] + noise)
    box[YAW], box[YAW_VARIANCE] = box[YAW] + gain * innovation, gain * noise
