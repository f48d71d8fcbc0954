"""The row that describes a road user: its track at a scan's time, and what else scans have shown of it."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.solids import LENGTH, SOLID_COLUMNS, WIDTH, YAW, X, Y

# A box is a solid with more columns. Its top lies between LOW and HIGH, TOP is the mean of close measurements
# of it, and its ends are no higher than FRONT_HIGH and BACK_HIGH. SPAN is the most that one scan has shown of
# it, BOUNDED counts the scans that showed opposite sides, and it has been seen to drive by TRAVEL. TRACK_ROW
# is its filter's in the bank, which holds LATE s after the scan.
KIND, LOW, HIGH, TOP, TOP_VARIANCE, FRONT_HIGH, BACK_HIGH = range(SOLID_COLUMNS, SOLID_COLUMNS + 7)
SPAN, BOUNDED, TRAVEL, TRACK_ROW, LATE, BOX_COLUMNS = range(SOLID_COLUMNS + 7, SOLID_COLUMNS + 13)

NOISE = 0.03  # m by which registered scans disagree close to a sensor
OUTLIER = 4.0  # squared deviations, beyond which a measurement loses weight
FINE_VOXEL = 0.35  # m. The centroids of larger voxels round off corners.

_SURE_TRAVEL = 2.5  # m

Weights = tuple[float, float, float, float, float, float]  # of X, Y, VX, VY, LENGTH and WIDTH


@kernel
def has_moved(box: Array) -> bool:
    """Further than a change in the view of it could explain. Its front is then known."""
    return bool(box[TRAVEL] > _SURE_TRAVEL)


@kernel
def side_weights(box: Array, side: int) -> Weights:
    """Those that give how far out a side lies. The front is 0, and the left 1."""
    angle = box[YAW] + side * np.pi / 2
    return math.cos(angle), math.sin(angle), 0.0, 0.0, 0.5 * (1 - side % 2), 0.5 * (side % 2)


@kernel
def reach_of(box: Array, side: Weights, origin: Array) -> float:
    """How far a side lies from a sensor, outwards."""
    middle = side[X] * (box[X] - origin[0]) + side[Y] * (box[Y] - origin[1])
    return float(middle + side[LENGTH] * box[LENGTH] + side[WIDTH] * box[WIDTH])
