"""What lies across a segment: faces, the terrain and foliage."""

from __future__ import annotations

import math

from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, inline_kernel
from som_ros.propagation.ground import dips
from som_ros.propagation.tables import BOX, CENTRE, LANES, Tables, height_over
from som_ros.propagation.vectors import (
    TINY,
    Record,
    Vector,
    between,
    dot,
    minus,
    pop_bit,
    scaled,
    vector,
)

LIFT = 1e-3  # m off a surface, where a leg that touches it is taken to end
_SEAM = 1e-8  # m. Neighbouring faces overlap by this, so that rounding lets no ray pass between them.


@inline_kernel
def contains(face: Record, point: Vector) -> bool:
    """Of a point in its plane."""
    for side in range(4):
        if dot(minus(point, vector(face["corners"][side])), vector(face["inwards"][side])) < -_SEAM:
            return False
    return True


@inline_kernel
def crossing(face: Record, start: Vector, end: Vector) -> float:
    """The share of a segment at which it passes through a face, or -1."""
    before, after = height_over(face, start), height_over(face, end)
    if (before > 0) == (after > 0):
        return -1.0
    share = before / (before - after)
    return share if contains(face, between(start, end, share)) else -1.0


@inline_kernel
def boxes_met(blocks: Array, block: int, start: Vector, end: Vector) -> int:
    """A bit for each of a block's faces whose box the segment may meet."""
    mx, my, mz = between(start, end, 0.5)
    dx, dy, dz = scaled(minus(end, start), 0.5)
    bits = 0
    for lane in range(LANES):
        x, y = blocks[block, CENTRE, lane] - mx, blocks[block, CENTRE + 1, lane] - my
        half_x, half_y = blocks[block, BOX, lane] + LIFT, blocks[block, BOX + 1, lane] + LIFT
        is_met = (
            (abs(x) <= half_x + abs(dx))
            & (abs(y) <= half_y + abs(dy))
            & (abs(blocks[block, CENTRE + 2, lane] - mz) <= blocks[block, BOX + 2, lane] + LIFT + abs(dz))
            & (abs(x * dy - y * dx) <= half_x * abs(dy) + half_y * abs(dx))
        )
        bits |= int(is_met) << lane
    return bits


@inline_kernel
def meets_face(faces: Array, blocks: Array, start: Vector, end: Vector) -> bool:
    for block in range(len(blocks)):
        bits = boxes_met(blocks, block, start, end)
        while bits:
            lane, bits = pop_bit(bits)
            if crossing(faces[block * LANES + lane], start, end) >= 0:
                return True
    return False


@inline_kernel
def _chord(crown: Record, start: Vector, step: Vector) -> tuple[float, float]:
    """The shares of a step at which its line enters and leaves a crown. Both are zero if it misses."""
    (cos, sin), (a, b, c) = crown["heading"], vector(crown["halves"])
    x, y, z = minus(start, vector(crown["origin"]))
    if (x * step[1] - y * step[0]) ** 2 > max(a, b) ** 2 * (step[0] ** 2 + step[1] ** 2) or a * b * c < TINY:
        return 0.0, 0.0
    place = (x * cos + y * sin) / a, (y * cos - x * sin) / b, z / c
    rate = (step[0] * cos + step[1] * sin) / a, (step[1] * cos - step[0] * sin) / b, step[2] / c
    squared = dot(rate, rate) + TINY**2
    middle = -dot(place, rate) / squared
    half = math.sqrt(max(middle**2 + (1 - dot(place, place)) / squared, 0.0))
    return (middle - half, middle + half) if half > 0 else (0.0, 0.0)


@inline_kernel
def foliage_along(crowns: Array, start: Vector, end: Vector) -> float:
    """In m. Where crowns overlap it counts once."""
    step, reached, inside = minus(end, start), 0.0, 0.0
    while reached < 1:
        first, last = 1.0, 1.0
        for index in range(len(crowns)):
            enters, leaves = _chord(crowns[index], start, step)
            if leaves > reached + TINY and enters < first:
                first, last = enters, min(leaves, 1.0)
        inside += last - max(first, reached)
        reached = last
    return inside * math.sqrt(dot(step, step))


@bare_kernel
def fill_cuts(tables: Tables, starts: Array, ends: Array, foliage: float, are_cut: Array) -> None:
    for index in range(len(starts)):
        start, end = vector(starts[index]), vector(ends[index])
        are_cut[index] = (
            meets_face(tables.faces, tables.face_blocks, start, end)
            or dips(tables.terrain, tables.relief, start, end)
            or (foliage < math.inf and foliage_along(tables.crowns, start, end) > foliage)
        )


@bare_kernel
def fill_foliage(crowns: Array, starts: Array, ends: Array, depths: Array) -> None:
    for index in range(len(starts)):
        depths[index] = foliage_along(crowns, vector(starts[index]), vector(ends[index]))
