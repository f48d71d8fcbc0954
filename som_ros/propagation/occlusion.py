"""What lies across a segment: faces, the terrain and foliage."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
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
_BUNDLE = 16  # segments, from which it pays to sift the faces once for all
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
    return _boxes_near(blocks, block, start, end, (LIFT, LIFT, LIFT))


@inline_kernel
def _boxes_near(blocks: Array, block: int, start: Vector, end: Vector, margin: Vector) -> int:
    mx, my, mz = between(start, end, 0.5)
    dx, dy, dz = scaled(minus(end, start), 0.5)
    bits = 0
    for lane in range(LANES):
        x, y = blocks[block, CENTRE, lane] - mx, blocks[block, CENTRE + 1, lane] - my
        half_x, half_y = blocks[block, BOX, lane] + margin[0], blocks[block, BOX + 1, lane] + margin[1]
        is_met = (
            (abs(x) <= half_x + abs(dx))
            & (abs(y) <= half_y + abs(dy))
            & (
                abs(blocks[block, CENTRE + 2, lane] - mz)
                <= blocks[block, BOX + 2, lane] + margin[2] + abs(dz)
            )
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


@kernel
def cuts(tables: Tables, starts: Array, ends: Array, foliage: float) -> Array:
    """Whether a face, the terrain or so many metres of foliage lie between each two of (n, 3) points."""
    are_cut = np.empty(len(starts), np.bool_)
    near = _near_bundle(tables, starts, ends) if len(starts) >= _BUNDLE else tables
    _fill_cuts(near, starts, ends, foliage, are_cut)
    return are_cut


@kernel
def _near_bundle(tables: Tables, starts: Array, ends: Array) -> Tables:
    """With only the faces and crowns that any of some segments may meet."""
    (start, first), (end, second) = _middle_and_reach(starts), _middle_and_reach(ends)
    margin = max(first[0], second[0]), max(first[1], second[1]), max(first[2], second[2])
    kept, count = np.empty(len(tables.faces), np.int64), 0
    for block in range(len(tables.face_blocks)):
        bits = _boxes_near(tables.face_blocks, block, start, end, margin)
        while bits:
            lane, bits = pop_bit(bits)
            kept[count], count = block * LANES + lane, count + 1
    faces = np.empty(count, tables.faces.dtype)
    blocks = np.full((-(-count // LANES), tables.face_blocks.shape[1], LANES), np.nan)  # Nothing meets NaN.
    for place in range(count):
        faces[place], (block, lane) = tables.faces[kept[place]], divmod(kept[place], LANES)
        for row in range(blocks.shape[1]):
            blocks[place // LANES, row, place % LANES] = tables.face_blocks[block, row, lane]
    crowns, count, (dx, dy, _) = np.empty_like(tables.crowns), 0, minus(end, start)
    for index in range(len(crowns)):
        crown = crowns[count] = tables.crowns[index]
        (x, y, _), radius = minus(vector(crown["origin"]), start), max(crown["halves"][0], crown["halves"][1])
        count += abs(x * dy - y * dx) <= (radius + margin[0]) * abs(dy) + (radius + margin[1]) * abs(dx)
    return Tables(
        faces, tables.edges, crowns[:count], blocks, tables.edge_blocks, tables.terrain, tables.relief
    )


@bare_kernel
def _middle_and_reach(points: Array) -> tuple[Vector, Vector]:
    """Of the box round them."""
    low = high = vector(points[0])
    for index in range(len(points)):
        x, y, z = vector(points[index])
        low, high = (
            (min(low[0], x), min(low[1], y), min(low[2], z)),
            (max(high[0], x), max(high[1], y), max(high[2], z)),
        )
    middle = between(low, high, 0.5)
    return middle, minus(high, minus(middle, (LIFT, LIFT, LIFT)))


@bare_kernel
def _fill_cuts(tables: Tables, starts: Array, ends: Array, foliage: float, are_cut: Array) -> None:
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
