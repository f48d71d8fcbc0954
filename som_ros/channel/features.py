"""What the default's network is told about each cluster, in the order of core/features.py.

Everything is relative to the link and symmetric in its ends, so that moving the whole scene or
swapping transmitter and receiver changes nothing. Each column is scaled to a size of about 1.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.channel.ground_planes import ground_under
from som_ros.channel.placement import lengths_via
from som_ros.channel.scheme import Link
from som_ros.core.compiled import kernel
from som_ros.core.features import CLUSTER_FEATURES, SIGHT_FEATURES
from som_ros.core.geometry import Array

# The network was trained with every number in this file, so none may change. Those without a name only centre
# and scale a column.
SIZE_FLOOR, _GAP_FLOOR = 0.2, 0.1  # m and m^2 added before a logarithm: about what voxels of 0.5 m resolve
_CLUSTER_COLUMNS, _SIGHT_COLUMNS = len(CLUSTER_FEATURES), len(SIGHT_FEATURES)
_TX, _RX, _BOTH = 1, 2, 3  # in `Clusters.seen_by`
_HEADROOM = 3.0  # m over the antennas' mean height, above which few rays meet anything
_UNSEEN_EXCESS, _UNSEEN_GAP = 200.0, 20.0  # m, which stand for those of points that there are none of


def cluster_features(link: Link) -> Array:
    """(m, CLUSTER_FEATURES): the paper's cuboid, as seen from the link."""
    clusters, levels = link.clusters, ground_under(link.tx, link.rx, link.clusters.cuboids)
    return _cluster_features(
        clusters.points, *clusters.members, clusters.cuboids, levels, link.motions.dynamic, link.antennas
    )


def sight_features(link: Link) -> Array:
    """(m, SIGHT_FEATURES): what each end sees of a cluster. It takes both for a single bounce."""
    clusters = link.clusters
    assert clusters.seen_by is not None
    return _sight_features(
        clusters.points, clusters.labels, clusters.seen_by, clusters.cuboids, link.antennas
    )


@kernel
def arm(points: Array, point: int, antennas: Array, end: int) -> tuple[float, float, float, float]:
    """The direction from an antenna to a point, and the distance."""
    x, y = points[point, 0] - antennas[end, 0], points[point, 1] - antennas[end, 1]
    z = points[point, 2] - antennas[end, 2]
    span = max(math.sqrt(x * x + y * y + z * z), 1e-12)
    return x / span, y / span, z / span, span


@kernel
def _asinh(value: float) -> float:
    """As exact as single precision needs, and several times as quick as the C library's."""
    return math.copysign(math.log(abs(value) + math.sqrt(value * value + 1)), value)


@kernel
def _cluster_features(
    points: Array, order: Array, starts: Array, cuboids: Array, levels: Array, dynamic: Array, antennas: Array
) -> Array:
    count, ways = len(cuboids), lengths_via(points, antennas)
    sizes, nearest, lengths = np.zeros(count, np.int64), np.zeros(count, np.int64), np.full(count, math.inf)
    for label in range(min(count, len(starts) - 1)):
        best, least = 0, math.inf
        for point in order[starts[label] : starts[label + 1]]:
            if ways[point] < least:
                best, least = point, ways[point]
        sizes[label], nearest[label], lengths[label] = starts[label + 1] - starts[label], best, least

    table = np.empty((count, _CLUSTER_COLUMNS), np.float32)
    link_x, link_y, _, distance = arm(antennas, 1, antennas, 0)
    for index in range(count):
        point, rank, off_centre = nearest[index], 0, 0.0
        for other in range(count):
            rank += lengths[other] < lengths[index]
        for axis in range(3):
            off_centre += (points[point, axis] - cuboids[index, axis]) ** 2
        one, two = arm(points, point, antennas, 0), arm(points, point, antennas, 1)
        cos, sin = math.cos(cuboids[index, 6]), math.sin(cuboids[index, 6])
        along_one, along_two = one[0] * cos + one[1] * sin, two[0] * cos + two[1] * sin
        bottom = cuboids[index, 2] - cuboids[index, 5] / 2 - levels[index]
        row = (
            math.log(cuboids[index, 3] + SIZE_FLOOR),
            math.log(cuboids[index, 4] + SIZE_FLOOR),
            math.log(cuboids[index, 5] + SIZE_FLOOR),
            math.log(sizes[index]) / 2 - 1,
            _asinh(bottom) - 1,
            _asinh(bottom + cuboids[index, 5]) - 1,
            math.log(1 + max(lengths[index] - distance, 0.0)) - 2,
            math.log(1 + rank) - 2.5,
            math.log(1 + min(one[3], two[3])) - 3,
            math.log(1 + max(one[3], two[3])) - 3,
            one[0] * two[0] + one[1] * two[1] + one[2] * two[2],
            abs(along_one + along_two),  # Zero where the long side reflects one end into the other.
            min(abs(along_one), abs(along_two)),
            max(abs(along_one), abs(along_two)),
            abs(link_x * cos + link_y * sin),
            math.log(1 + math.sqrt(off_centre)),
            _asinh(points[point, 2] - (antennas[0, 2] + antennas[1, 2]) / 2),
            1.0 if dynamic[index] else 0.0,
            math.log(distance / 40),
            math.log(count / 50),
        )
        for column in range(_CLUSTER_COLUMNS):
            table[index, column] = row[column]
    return table


@kernel
def _specular_point(cuboids: Array, index: int, antennas: Array) -> tuple[float, float, float, bool]:
    """Where the long side that faces the antennas, if it had no ends, would reflect one into the other.

    Its x and y, how far it lies inside the side's ends, and whether both antennas are on one side.
    """
    centre = complex(cuboids[index, 0], cuboids[index, 1])
    heading = complex(math.cos(cuboids[index, 6]), math.sin(cuboids[index, 6]))
    one = (complex(antennas[0, 0], antennas[0, 1]) - centre) * heading.conjugate()
    two = (complex(antennas[1, 0], antennas[1, 1]) - centre) * heading.conjugate()
    side = math.copysign(cuboids[index, 4] / 2, one.imag + two.imag)
    off_one, off_two = one.imag - side, two.imag - side
    along = (one.real * abs(off_two) + two.real * abs(off_one)) / max(abs(off_one) + abs(off_two), 1e-9)
    place = centre + complex(along, side) * heading
    return place.real, place.imag, cuboids[index, 3] / 2 - abs(along), off_one * off_two > 0


@kernel
def _sight_features(points: Array, labels: Array, seen_by: Array, cuboids: Array, antennas: Array) -> Array:
    table, speculars = np.empty((len(cuboids), _SIGHT_COLUMNS), np.float32), np.empty((len(cuboids), 2))
    lower, higher = min(antennas[0, 2], antennas[1, 2]), max(antennas[0, 2], antennas[1, 2])
    for index in range(len(cuboids)):
        bottom, top = cuboids[index, 2] - cuboids[index, 5] / 2, cuboids[index, 2] + cuboids[index, 5] / 2
        table[index, 5], table[index, 6] = _asinh(top - lower), _asinh(top - higher)
        table[index, 7], table[index, 8] = _asinh(bottom - lower), _asinh(bottom - higher)
        speculars[index, 0], speculars[index, 1], margin, same_side = _specular_point(
            cuboids, index, antennas
        )
        table[index, 9], table[index, 10] = same_side, _asinh(margin) / 2

    # For each cluster, by the bits of `seen_by`: its points, their least excess path length, and their least
    # squared distance from its specular point.
    counts, excesses = np.zeros((len(cuboids), 4)), np.full((len(cuboids), 4), _UNSEEN_EXCESS)
    gaps, distance = np.full((len(cuboids), 4), _UNSEEN_GAP**2), arm(antennas, 0, antennas, 1)[3]
    ways = lengths_via(points, antennas)
    for point in range(len(points)):
        label, ends = labels[point], seen_by[point] & _BOTH
        if label >= 0 and points[point, 2] < (lower + higher) / 2 + _HEADROOM:
            gap = (points[point, 0] - speculars[label, 0]) ** 2 + (
                points[point, 1] - speculars[label, 1]
            ) ** 2
            counts[label, ends] += 1
            excesses[label, ends] = min(excesses[label, ends], ways[point] - distance)
            gaps[label, ends] = min(gaps[label, ends], gap)
    for index in range(len(cuboids)):
        count, excess, gap = counts[index], excesses[index], gaps[index]
        table[index, 0] = math.log(1 + min(count[_TX], count[_RX]) + count[_BOTH]) / 2
        table[index, 1] = math.log(1 + max(count[_TX], count[_RX]) + count[_BOTH]) / 2
        table[index, 2] = math.log(1 + count[_BOTH]) / 2
        table[index, 3] = math.log(1 + excess[_BOTH]) - 3
        table[index, 4] = math.log(1 + min(max(excess[_TX], excess[_RX]), excess[_BOTH])) - 3
        table[index, 11] = math.log(_GAP_FLOOR + min(gap[_TX], gap[_RX], gap[_BOTH])) / 4
        table[index, 12] = math.log(_GAP_FLOOR + min(max(gap[_TX], gap[_RX]), gap[_BOTH])) / 4
    return table
