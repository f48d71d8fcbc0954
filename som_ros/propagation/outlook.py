"""What one antenna may see, by bearing. It is worked out once, and serves all of that antenna's links.

A bearing counts sectors anticlockwise from x. They are equal steps round a square, which need no arctangent.
A slope is a rise over a level distance from the antenna.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, inline_kernel
from som_ros.propagation.occlusion import LIFT, contains
from som_ros.propagation.tables import height_over, local, normal_of
from som_ros.propagation.vectors import TINY, Record, Vector, between, minus, moved, vector

SECTORS = 512  # Each is 0.45 to 0.9 degrees wide.
_QUARTER = SECTORS // 4  # It is also the most sectors in a radian.
_MARGIN = 0.01  # m round a face
_ROUNDING = 1e-6  # of a sector
_USEFUL_SLOPES = 0.2  # Paths along a street are nearly level, so a taller face carries no more of them.

# Bounds on a face's level distances and slopes, and on its bearings.
_EXTENT = np.dtype([(name, "f8") for name in ("near", "low", "high", "first", "last")])
# Along the ray that starts a sector: the wall whose top has the steepest slope.
_SKYLINE = np.dtype([("distance", "f8"), ("slope", "f8"), ("x", "f8"), ("y", "f8")])


class Outlook(NamedTuple):
    eye: Vector
    extents: Array
    skyline: Array
    starts: Array  # (SECTORS + 1,) where each sector's faces begin in `members`
    members: Array
    sizes: Array  # (faces,) how much of each one's front the skyline leaves, in sectors times slope


_RAYS = np.exp(1j * np.angle(np.interp(np.arange(SECTORS), _QUARTER * np.arange(5), [1, 1j, -1, -1j, 1])))


@kernel
def outlook_from(faces: Array, eye: Vector) -> Outlook:
    extents, skyline = np.empty(len(faces) - 1, _EXTENT), np.empty(SECTORS, _SKYLINE)
    for sector in range(SECTORS):
        ray = skyline[sector]
        ray["x"], ray["y"], ray["distance"], ray["slope"] = (
            _RAYS[sector].real,
            _RAYS[sector].imag,
            np.inf,
            0.0,
        )
    starts = np.zeros(SECTORS + 1, np.int64)
    _survey(faces, eye, extents, skyline, starts)
    outlook = Outlook(eye, extents, skyline, starts, np.empty(starts[-1], np.uint16), np.zeros(len(faces)))
    _sort_into_sectors(faces, outlook)
    return outlook


@bare_kernel
def _bearing(offset: Vector) -> float:
    x, y, _ = offset
    share = y / (abs(x) + abs(y) + TINY)
    return _QUARTER * (share if x >= 0 else 2 - share)


@bare_kernel
def _turn(first: float, second: float) -> float:
    """From one bearing to another, the shorter way."""
    return second - first - SECTORS * math.floor((second - first) / SECTORS + 0.5)


@bare_kernel
def _squared_reach(start: Vector, end: Vector) -> float:
    """Of the nearest point of a segment on the map, from the origin."""
    dx, dy, _ = minus(end, start)
    share = min(max(-(start[0] * dx + start[1] * dy) / (dx * dx + dy * dy + TINY), 0.0), 1.0)
    return (start[0] + share * dx) ** 2 + (start[1] + share * dy) ** 2


@bare_kernel
def _survey(faces: Array, eye: Vector, extents: Array, skyline: Array, starts: Array) -> None:
    """Fill the extents and the skyline, and leave in `starts` where each sector's faces will end."""
    for index in range(len(extents)):
        face, extent = faces[index], extents[index]
        previous = minus(vector(face["corners"][3]), eye)
        base, left, right = _bearing(previous), -_ROUNDING, _ROUNDING
        near, far, bottom, top = math.inf, 0.0, math.inf, -math.inf
        for corner in range(4):
            offset = minus(vector(face["corners"][corner]), eye)
            turn = _turn(base, _bearing(offset))
            left, right = min(left, turn - _ROUNDING), max(right, turn + _ROUNDING)
            near, far = min(near, _squared_reach(previous, offset)), max(far, offset[0] ** 2 + offset[1] ** 2)
            bottom, top, previous = min(bottom, offset[2] - _MARGIN), max(top, offset[2] + _MARGIN), offset
        near, far = math.sqrt(near) - _MARGIN, math.sqrt(far) + _MARGIN
        if near <= 0 or right - left >= SECTORS / 2:
            near, base, left, right = TINY**2, 0.0, 0.0, SECTORS - 1.0  # So even upright rays meet it.
        elif face["top"] > eye[2]:
            _raise_skyline(skyline, face, eye, base + left, base + right)
        extent["near"], extent["first"], extent["last"] = near, base + left, base + right
        extent["low"], extent["high"] = min(bottom / near, bottom / far), max(top / near, top / far)
        for sector in range(math.floor(extent["first"]), math.floor(extent["last"]) + 1):
            starts[sector & (SECTORS - 1)] += 1
    for sector in range(SECTORS):
        starts[sector + 1] += starts[sector]


@bare_kernel
def _raise_skyline(skyline: Array, wall: Record, eye: Vector, first: float, last: float) -> None:
    normal, height = normal_of(wall), height_over(wall, eye)
    for sector in range(math.ceil(first), math.floor(last) + 1):
        ray = skyline[sector & (SECTORS - 1)]
        distance = -height / (normal[0] * ray["x"] + normal[1] * ray["y"])
        if distance > 0 and wall["top"] - eye[2] > ray["slope"] * distance:
            ray["distance"], ray["slope"] = distance, (wall["top"] - eye[2]) / distance


@inline_kernel
def _open_rays(skyline: Array, first: float, last: float, near: float, high: float, enough: int) -> int:
    """How many rays within and beside two bearings the skyline leaves open, to a distance and a slope."""
    count = 0
    for sector in range(math.floor(first), math.floor(last) + 2):
        ray = skyline[sector & (SECTORS - 1)]
        count += ray["distance"] >= near or ray["slope"] <= high
        if count == enough:
            break
    return count


@bare_kernel
def _sort_into_sectors(faces: Array, outlook: Outlook) -> None:
    for index in range(len(outlook.extents)):
        extent = outlook.extents[index]
        first, last = extent["first"], extent["last"]
        for sector in range(math.floor(first), math.floor(last) + 1):
            outlook.starts[sector & (SECTORS - 1)] -= 1
            outlook.members[outlook.starts[sector & (SECTORS - 1)]] = index
        if height_over(faces[index], outlook.eye) > 0:
            rays = _open_rays(outlook.skyline, first, last, extent["near"], extent["high"], SECTORS)
            slopes = min(extent["high"] - extent["low"], _USEFUL_SLOPES)
            outlook.sizes[index] = min(rays, last - first) * slopes
    outlook.sizes[-1] = math.inf


@bare_kernel
def is_outside(edge: Record, place: Vector) -> bool:
    """Whether a place along an edge's axes is in the air round its wedge."""
    x, y = edge["second_normal"]
    return bool((place[1] > 0) | (place[0] * x + place[1] * y > 0))


@inline_kernel
def may_see_edge(skyline: Array, eye: Vector, edge: Record) -> bool:
    if edge["length"] == 0 or not is_outside(edge, local(edge, eye)):
        return False
    start = minus(vector(edge["origin"]), eye)
    end = moved(start, vector(edge["axes"][2]), edge["length"])
    near = max(math.sqrt(_squared_reach(start, end)) - _MARGIN, TINY)
    first = _bearing(start)
    last = first + _turn(first, _bearing(end))
    return _open_rays(skyline, min(first, last), max(first, last), near, max(start[2], end[2]) / near, 1) > 0


@inline_kernel
def may_see_column(skyline: Array, eye: Vector, top: Vector, radius: float) -> bool:
    """Of an upright cylinder, by the centre of its top."""
    offset = minus(top, eye)
    near = math.sqrt(offset[0] ** 2 + offset[1] ** 2) - radius - _MARGIN
    if near <= radius:
        return True
    bearing, spread = _bearing(offset), _QUARTER * radius / near
    return _open_rays(skyline, bearing - spread, bearing + spread, near, offset[2] / near, 1) > 0


@inline_kernel
def is_hidden(faces: Array, outlook: Outlook, point: Vector, owner: int) -> bool:
    """Whether a face is between the eye and a point.

    The point may be lifted off the face whose id is `owner`. Where faces overlap in one plane, the one with
    the lowest id hides the others.
    """
    eye, offset = outlook.eye, minus(point, outlook.eye)
    distance = math.sqrt(offset[0] ** 2 + offset[1] ** 2) + TINY
    slope, sector = offset[2] / distance, math.floor(_bearing(offset)) & (SECTORS - 1)
    for member in range(outlook.starts[sector], outlook.starts[sector + 1]):
        index = outlook.members[member]
        extent = outlook.extents[index]
        if (extent["near"] <= distance) & (extent["low"] <= slope) & (slope <= extent["high"]):
            face = faces[index]
            before, after = height_over(face, eye), height_over(face, point)
            if face["id"] < owner and 0 < after < 2 * LIFT:
                after = 0.0
            if (before > 0) != (after > 0) and contains(face, between(eye, point, before / (before - after))):
                return True
    return False
