"""Points grouped into objects, and the upright cuboid around each."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.dbscan import dbscan, members_of
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, plain

__all__ = ["Clusters", "cuboids_of", "dbscan", "members_of"]

_MOST_EDGES = 64  # tried of one hull. Only a curve has more, and the work is their square.
_ON_EDGE = 1e-9  # m^2, twice the area of a triangle that counts as flat


@dataclass(frozen=True, eq=False)
class Clusters:
    points: Array  # (n, 3)
    labels: Array  # (n,) each point's cluster, or -1
    cuboids: Array  # (m, 7)
    seen_by: Array | None = None  # (n,) if they are of several scans: bit k is set where scan k has a return
    # (n,) for each point, the index of one voxel that went into it, among those of all the scans in turn
    voxels: Array = field(default_factory=lambda: np.zeros(0, np.int64))

    def __post_init__(self) -> None:
        vars(self).update(
            points=plain(self.points), labels=plain(self.labels, np.int64), cuboids=plain(self.cuboids)
        )

    @classmethod
    def boxed(cls, points: Array, labels: Array, **sources: Array) -> Clusters:
        """With the cuboids of `cuboids_of`. The `sources` are `seen_by` and `voxels`."""
        points, members = plain(points).reshape(len(labels), 3), members_of(plain(labels, np.int64))
        clusters = cls(points, labels, _cuboids(points, *members), **sources)
        vars(clusters)["members"] = members
        return clusters

    @cached_property
    def members(self) -> tuple[Array, Array]:
        """As from `members_of`."""
        return members_of(self.labels)


def cuboids_of(points: Array, labels: Array) -> Array:
    """(m, 7) the cuboid of least perimeter around the (n, 3) points of each label from 0 up that occurs.

    As from `make_cuboids`, length is never less than width, and yaw lies in [-pi/2, pi/2).
    """
    return Clusters.boxed(points, labels).cuboids


@kernel
def _outside(place: complex, start: complex, end: complex) -> float:
    """How far a place lies to the right of an edge, times the edge's length."""
    offset, edge = place - start, end - start
    return offset.real * edge.imag - offset.imag * edge.real


@bare_kernel
def _farthest(places: Array, low: int, high: int, start: complex, end: complex) -> int:
    """Which of `places[low:high]` is farthest outside an edge, or from it if it is a point."""
    best, most = low, -1.0
    for index in range(low, high):
        offset = places[index] - start
        reach = offset.real**2 + offset.imag**2 if start == end else _outside(places[index], start, end)
        if reach > most:
            best, most = index, reach
    return best


@bare_kernel
def _hull(places: Array, count: int, spare: Array, ends: Array, spans: Array, corners: Array) -> int:
    """Quickhull of `places[:count]`, which it spoils. How many `corners` it wrote, anticlockwise.

    Edges wait on a stack: each has one of `ends`, and `spans` the places that lie outside it.
    """
    start = ends[0] = places[_farthest(places, 0, count, places[0], places[0])]
    spans[0, 0], spans[0, 1] = 0, count
    found, top = 0, 0
    while top >= 0:
        low, high, end = spans[top, 0], spans[top, 1], ends[top]
        if low == high:
            start = corners[found] = end
            found, top = found + 1, top - 1
            continue
        best = _farthest(places, low, high, start, end)
        apex, places[best] = places[best], places[high - 1]
        before, after = low, 0
        for index in range(low, high - 1):
            # Each is written to both lists, and kept in at most one: a branch would be mispredicted.
            place = places[before] = spare[after] = places[index]
            is_before = _outside(place, start, apex) > _ON_EDGE
            before += is_before
            after += (_outside(place, apex, end) > _ON_EDGE) > is_before
        for index in range(after):
            places[before + index] = spare[index]
        spans[top, 0], spans[top, 1] = before, before + after
        top += 1
        spans[top, 0], spans[top, 1], ends[top] = low, before, apex
    return found


@bare_kernel
def _rectangle(corners: Array, count: int) -> tuple[complex, float, float, float]:
    """The centre, length, width and yaw of the one of least perimeter, which has a side along an edge."""
    centre, heading, length, width = 0j, 1 + 0j, math.inf, math.inf
    for first in range(0, count, 1 + count // _MOST_EDGES):
        edge = corners[first + 1 if first + 1 < count else 0] - corners[first]
        size = math.sqrt(edge.real**2 + edge.imag**2)
        along = edge * (1 / size) if size > 0 else 1 + 0j
        back = front = right = left = 0.0
        for index in range(count):
            turned = (corners[index] - corners[first]) * along.conjugate()
            back, front = min(back, turned.real), max(front, turned.real)
            right, left = min(right, turned.imag), max(left, turned.imag)
        if front - back + left - right < length + width:
            centre = corners[first] + complex((back + front) / 2, (right + left) / 2) * along
            heading, length, width = along, front - back, left - right
    if width > length:
        heading, length, width = heading * 1j, width, length
    return (
        centre,
        length,
        width,
        (math.atan2(heading.imag, heading.real) + math.pi / 2) % math.pi - math.pi / 2,
    )


@kernel
def _cuboids(points: Array, order: Array, starts: Array) -> Array:
    room = 2
    for label in range(len(starts) - 1):
        room = max(room, starts[label + 1] - starts[label] + 2)
    places, spare = np.empty(room, np.complex128), np.empty(room, np.complex128)
    ends, corners = np.empty(room, np.complex128), np.empty(room, np.complex128)
    spans, cuboids, made = np.empty((room, 2), np.int64), np.empty((len(starts) - 1, 7)), 0
    for label in range(len(starts) - 1):
        count = starts[label + 1] - starts[label]
        if not count:
            continue
        first = order[starts[label]]
        origin, bottom, top = complex(points[first, 0], points[first, 1]), math.inf, -math.inf
        for index in range(count):
            point = order[starts[label] + index]
            places[index] = complex(points[point, 0], points[point, 1]) - origin
            bottom, top = min(bottom, points[point, 2]), max(top, points[point, 2])
        centre, length, width, yaw = _rectangle(corners, _hull(places, count, spare, ends, spans, corners))
        centre += origin
        cuboid = centre.real, centre.imag, (bottom + top) / 2, length, width, top - bottom, yaw
        for column in range(7):
            cuboids[made, column] = cuboid[column]
        made += 1
    return cuboids[:made]
