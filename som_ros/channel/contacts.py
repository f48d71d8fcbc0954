"""What the default's network is told about each place where a traced ray meets a cluster.

As in features.py, all is relative to the link, symmetric in its ends, and of a size of about 1.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.channel.features import SIZE_FLOOR, arm
from som_ros.channel.scheme import Link, Rays, Route
from som_ros.core.compiled import kernel
from som_ros.core.features import CONTACT_FEATURES, POINT_FEATURES
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, plain

_COLUMNS, _POINT_COLUMNS = len(CONTACT_FEATURES), len(POINT_FEATURES)
_RAY_COLUMNS = _COLUMNS - 2 * _POINT_COLUMNS
_CONSIDERED = 64  # of the strongest rays that are not diffuse
_FAINTEST = 1e-4  # of the amplitude in free space
_ALIGNMENT_FLOOR = 0.02  # added to a sum of two cosines before its logarithm: about a degree
_SAME_POINT = 1e-3  # m


def contact_features(link: Link, rays: Rays) -> tuple[Array, Array]:
    """(c, CONTACT_FEATURES) of the rays' first and last points that lie on clusters.

    Also where each is in `rays.clusters.ravel()`.
    """
    strengths = np.abs(rays.amplitudes) * (4 * math.pi * link.distance / link.wavelength)
    routes, clusters = (plain(values, np.int64) for values in (rays.routes, rays.clusters))
    points, lengths = plain(rays.points), plain(rays.lengths)
    order = np.argsort(-strengths, kind="stable")
    return _contacts(
        order, routes, strengths, lengths, points, clusters, link.clusters.cuboids, link.antennas
    )


@bare_kernel
def _describe_point(
    row: Array, stops: Array, end: int, is_single: bool, cuboids: Array, cluster: int
) -> None:
    """POINT_FEATURES of `stops[2 + end]`. The stops are both antennas, then a ray's first and last points."""
    point = 2 + end
    one, two = arm(stops, point, stops, end), arm(stops, point, stops, 1 - end if is_single else 3 - end)
    own, other = (min(one[3], two[3]), max(one[3], two[3])) if is_single else (one[3], two[3])
    row[0], row[1] = math.log(1 + own) - 3, math.log(1 + other) - 3
    row[2] = one[0] * two[0] + one[1] * two[1] + one[2] * two[2]
    row[3] = math.asinh(stops[point, 2] - (stops[0, 2] + stops[1, 2]) / 2)
    if cluster < 0:
        return
    cos, sin = math.cos(cuboids[cluster, 6]), math.sin(cuboids[cluster, 6])
    x, y = stops[point, 0] - cuboids[cluster, 0], stops[point, 1] - cuboids[cluster, 1]
    length, width, height = cuboids[cluster, 3], cuboids[cluster, 4], cuboids[cluster, 5]
    row[4] = 1
    row[5] = math.asinh(length / 2 - abs(x * cos + y * sin)) / 2
    row[6] = math.asinh(width / 2 - abs(y * cos - x * sin))
    row[7] = math.asinh(cuboids[cluster, 2] + height / 2 - stops[point, 2])
    # The sum of the arms lies along a face's normal at a specular reflection.
    x, y = one[0] + two[0], one[1] + two[1]
    row[8] = math.log(abs(x * cos + y * sin) + _ALIGNMENT_FLOOR) / 2
    row[9] = math.log(abs(y * cos - x * sin) + _ALIGNMENT_FLOOR) / 2
    row[10], row[11], row[12] = (
        math.log(length + SIZE_FLOOR),
        math.log(width + SIZE_FLOOR),
        math.log(height + SIZE_FLOOR),
    )


@kernel
def _contacts(
    order: Array,
    routes: Array,
    strengths: Array,
    lengths: Array,
    points: Array,
    clusters: Array,
    cuboids: Array,
    antennas: Array,
) -> tuple[Array, Array]:
    table, indices = np.zeros((2 * _CONSIDERED, _COLUMNS), np.float32), np.empty(2 * _CONSIDERED, np.int64)
    stops, described = np.empty((4, 3)), np.empty((2, _POINT_COLUMNS))
    distance, rank, count = arm(antennas, 0, antennas, 1)[3], -1, 0
    for ray in order:
        if routes[ray] == Route.DIFFUSE:
            continue
        rank += 1
        if rank == _CONSIDERED:
            break
        for end in range(2):
            for axis in range(3):
                stops[end, axis], stops[2 + end, axis] = antennas[end, axis], points[ray, end, axis]
            for column in range(_POINT_COLUMNS):
                described[end, column] = 0
        is_single = arm(stops, 2, stops, 3)[3] < _SAME_POINT
        for end in range(1 if is_single else 2):
            _describe_point(described[end], stops, end, is_single, cuboids, clusters[ray, end])
        for end in range(1 if is_single else 2):
            if clusters[ray, end] < 0:
                continue
            row, indices[count], count = table[count], 2 * ray + end, count + 1
            for column in range(_RAY_COLUMNS - 5):
                row[column] = routes[ray] == Route.SPECULAR.value + column
            row[_RAY_COLUMNS - 5] = math.log10(max(strengths[ray], _FAINTEST)) + 2
            row[_RAY_COLUMNS - 4] = math.log(1 + rank) - 2.5
            row[_RAY_COLUMNS - 3] = math.log(1 + max(lengths[ray] - distance, 0.0)) - 2
            row[_RAY_COLUMNS - 2] = clusters[ray, 0] == clusters[ray, 1]
            row[_RAY_COLUMNS - 1] = math.log(distance / 40)
            for column in range(_POINT_COLUMNS):
                row[_RAY_COLUMNS + column] = described[end, column]
                row[_RAY_COLUMNS + _POINT_COLUMNS + column] = described[1 - end, column]
    return table[:count], indices[:count]
