"""What is known of a road user's size and antenna before it is measured."""

from __future__ import annotations

import math

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.solids import LONGEST_VAN, LONGEST_VEHICLE, TALLEST_CAR, TALLEST_VAN
from som_ros.world.tracker.state import LENGTH, WIDTH, YAW, X, Y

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

MAST = 0.1  # m from a roof up to its antenna
# An antenna's deviation from the middle, were it anywhere on the roof: of the length, and of the width.
ANTENNA_AHEAD_SHARES = 0.2, 0.2, 0.11, 0.18, 0.27
ANTENNA_LEFT_SHARE = 0.18
ANTENNA_UP_DEVIATIONS = 0.1, 0.1, 0.06, 0.08, 0.3  # m by kind. A lorry's is on its cab, below its top.
_OVERLAP_ALONG, _OVERLAP_ACROSS = 1.5, 0.7  # m that the errors of two neighbours' boxes explain
_HALF_WIDTH = 1.5  # m. A body that reaches further across stands at a slant, and may overlap more.


@kernel
def vehicle_kind(height: float, length: float) -> int:
    """The smallest kind of vehicle that is so high and so long."""
    if height > TALLEST_VAN or length > LONGEST[VAN]:
        return HEAVY
    return VAN if height > TALLEST_CAR or length > LONGEST[CAR] else CAR


@bare_kernel
def overlap(winner: Array, loser: Array) -> bool:
    """Whether two footprints share more than neighbours' errors explain."""
    cos, sin, x, y = math.cos(winner[YAW]), math.sin(winner[YAW]), loser[X] - winner[X], loser[Y] - winner[Y]
    turn_cos, turn_sin = abs(math.cos(winner[YAW] - loser[YAW])), abs(math.sin(winner[YAW] - loser[YAW]))
    along, across = (
        (turn_cos * loser[LENGTH] + turn_sin * loser[WIDTH]) / 2,
        (turn_sin * loser[LENGTH] + turn_cos * loser[WIDTH]) / 2,
    )
    is_deep = winner[LENGTH] / 2 + along - abs(x * cos + y * sin) > min(along, _OVERLAP_ALONG)
    return bool(
        is_deep
        and winner[WIDTH] / 2 + across - abs(y * cos - x * sin)
        > min(across, _OVERLAP_ACROSS) + max(across - _HALF_WIDTH, 0)
    )
