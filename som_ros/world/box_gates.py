"""Which road user's box some returns belong to."""

from __future__ import annotations

import math

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.box_measurement import clear_at
from som_ros.world.box_tracks import (
    variance_of,
)
from som_ros.world.boxes import (
    BOUNDED,
    HIGH,
    KIND,
    SPAN,
    side_weights,
)
from som_ros.world.outlines import Returns, extents, placed
from som_ros.world.solids import HEIGHT, LENGTH, VX, VY, WIDTH, YAW, X, Y
from som_ros.world.tracker.shapes import (
    LONGEST,
    WIDEST,
)

INSIDE = 0.7  # The fit of what is all but within a box.
TIGHT = 0.35  # m of the least margin round a box

_LOOSE, _LOOSE_ACROSS = 3.0, 1.0  # m of the greatest, and of that across a box whose heading is known
_BYSTANDERS = 0.25  # The share of a cluster beyond which it is the box that is wrong.
_LEAST_FIT, _SAMPLES = 0.2, 12  # of a cluster in a gate, from 0 to 1; and the returns that it is judged by

# A gate's columns: its box's heading, its margins, and how far from the middle it reaches at most.
_COS, _SIN, _ALONG, ACROSS, _RADIUS = range(5)
GATE_COLUMNS = 5


@bare_kernel
def open_gate(box: Array, covariance: Array, gate: Array) -> None:
    along = across = 0.0
    for side in range(4):
        deviation = math.sqrt(max(variance_of(covariance, side_weights(box, side)), 0.0))
        along, across = max(along, deviation * (1 - side % 2)), max(across, deviation * (side % 2))
    gate[_COS], gate[_SIN] = math.cos(box[YAW]), math.sin(box[YAW])
    gate[_ALONG] = min(2 * TIGHT + 2.5 * along + 0.05 * math.hypot(box[VX], box[VY]), _LOOSE)
    gate[ACROSS] = min(TIGHT + 2.5 * across, _LOOSE_ACROSS if box[SPAN] > WIDEST else _LOOSE)
    gate[_RADIUS] = math.hypot(box[LENGTH] / 2 + gate[_ALONG], box[WIDTH] / 2 + gate[ACROSS])


@bare_kernel
def best_box(
    boxes: Array, gates: Array, count: int, places: Array, members: Array, origin: Array
) -> tuple[int, float]:
    """The box whose gate some returns are deepest in, and how deep, from 0 to 1."""
    x, y, spread = places[members[0], 0], places[members[0], 1], 0.0
    for point in members:
        spread = max(spread, abs(places[point, 0] - x) + abs(places[point, 1] - y))
    best, best_fit = -1, _LEAST_FIT
    for index in range(count):
        east, north = boxes[index, X] - origin[0], boxes[index, Y] - origin[1]
        if (east - x) ** 2 + (north - y) ** 2 > (gates[index, _RADIUS] + spread) ** 2:
            continue
        cos, sin, fit, samples = gates[index, _COS], gates[index, _SIN], 0.0, 0
        ceiling = min(boxes[index, HIGH], boxes[index, HEIGHT] + 1.0) + 0.5
        for sample in range(0, len(members), 1 + len(members) // _SAMPLES):
            u, v = places[members[sample], 0] - east, places[members[sample], 1] - north
            along = (abs(u * cos + v * sin) - boxes[index, LENGTH] / 2) / gates[index, _ALONG]
            across = (abs(v * cos - u * sin) - boxes[index, WIDTH] / 2) / gates[index, ACROSS]
            fit += max(1 - max(along, across, 0.0), 0.0) * (places[members[sample], 2] < ceiling)
            samples += 1
        if fit / samples > best_fit:
            best, best_fit = index, fit / samples
    return best, best_fit


@bare_kernel
def joins(box: Array, taken: Array, returns: Returns, members: Array) -> bool:
    """Whether a cluster is one thing with those that a box has taken. If so their `extents` include it."""
    back, front, right, left = extents(returns.places, members, box[YAW])
    if taken[0] <= taken[1]:
        near, far, inner, outer = (
            min(front, taken[1]),
            max(back, taken[0]),
            min(left, taken[3]),
            max(right, taken[2]),
        )
        x, y = placed(returns, box[YAW], (near + far) / 2, (inner + outer) / 2)
        back, front = min(back, taken[0]), max(front, taken[1])
        right, left = min(right, taken[2]), max(left, taken[3])
        is_too_long = front - back > max(LONGEST[int(box[KIND])], taken[1] - taken[0] + TIGHT)
        if is_too_long or left - right > max(box[WIDTH], taken[3] - taken[2]) + TIGHT:
            return False
        is_ambiguous = front - back > box[LENGTH] + TIGHT or box[SPAN] <= WIDEST
        if is_ambiguous and (near < far or inner < outer) and clear_at(box, returns, x, y):
            return False
    taken[0], taken[1], taken[2], taken[3] = back, front, right, left
    return True


@kernel
def without_bystanders(
    boxes: Array, gates: Array, count: int, best: int, returns: Returns, members: Array, owners: Array
) -> Array:
    """The members of a vehicle's cluster, less a few that stand out from it, as people beside it do."""
    box, places, origin, size = boxes[best], returns.places, returns.image.origin, len(members)
    cos, sin = gates[best, _COS], gates[best, _SIN]
    length, width = box[LENGTH] + 1.2 * gates[best, _ALONG], box[WIDTH] + 1.1 * gates[best, ACROSS]
    for index in range(size - 1, -1, -1):
        point = members[index]
        x, y = places[point, 0] + origin[0] - box[X], places[point, 1] + origin[1] - box[Y]
        if abs(x * cos + y * sin) > length / 2 or abs(y * cos - x * sin) > width / 2:
            size -= 1
            members[index], members[size] = members[size], point
    if size < (1 - _BYSTANDERS) * len(members) or not box[BOUNDED]:
        return members
    for index in range(size, len(members)):
        other, fit = best_box(boxes, gates, count, places, members[index : index + 1], origin)
        owners[members[index]] = other if fit > INSIDE and other != best else -1
    return members[:size]
