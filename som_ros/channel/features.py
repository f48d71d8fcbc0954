"""What the default's network is told about each cluster, in the order of core/features.py.

Everything is relative to the link and symmetric in its ends, so that moving the whole scene or
swapping transmitter and receiver changes nothing. Each column is scaled to a size of about 1.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.channel.ground_planes import ground_under
from som_ros.channel.placement import length_via
from som_ros.channel.scheme import Link, Propagation, Route
from som_ros.core.compiled import kernel
from som_ros.core.features import CLUSTER_FEATURES, RAY_SUMMARY
from som_ros.core.geometry import Array

_CLUSTER_COLUMNS, _RAY_COLUMNS = len(CLUSTER_FEATURES), len(RAY_SUMMARY)
# Rays are summed up by their rank among the sharp ones, which changes less with the scene than their gains.
_LEADING, _LISTED, _CONSIDERED = 8, 25, 60
_FAINTEST = 1e-3  # of the amplitude in free space
_SAME_POINT = 1e-3  # m


def cluster_features(link: Link) -> Array:
    """(m, CLUSTER_FEATURES): the paper's cuboid, as seen from the link."""
    points, labels, cuboids = link.clusters.points, link.clusters.labels, link.clusters.cuboids
    levels = ground_under(link.tx, link.rx, cuboids)
    return _cluster_features(points, labels, cuboids, levels, link.motions.dynamic, link.antennas)


def ray_summary(link: Link, found: Propagation) -> Array:
    """(m, RAY_SUMMARY): how the strongest specular and diffracted rays meet each cluster."""
    rays, count = found.rays, len(link.clusters.cuboids)
    strengths = np.abs(rays.amplitudes) * (4 * math.pi * link.distance / link.wavelength)
    routes, clusters = (np.require(values, np.int64, "CW") for values in (rays.routes, rays.clusters))
    return _ray_summary(
        np.argsort(-strengths, kind="stable"),
        routes,
        np.require(strengths, float, "CW"),
        np.require(rays.points, float, "CW"),
        clusters,
        np.bincount(found.owners, minlength=count),
    )


@kernel
def _arm(points: Array, point: int, antennas: Array, end: int) -> tuple[float, float, float, float]:
    """The direction from an antenna to a point, and the distance."""
    x, y = points[point, 0] - antennas[end, 0], points[point, 1] - antennas[end, 1]
    z = points[point, 2] - antennas[end, 2]
    span = max(math.sqrt(x * x + y * y + z * z), 1e-12)
    return x / span, y / span, z / span, span


@kernel
def _cluster_features(
    points: Array, labels: Array, cuboids: Array, levels: Array, dynamic: Array, antennas: Array
) -> Array:
    count = len(cuboids)
    sizes, nearest, lengths = np.zeros(count, np.int64), np.zeros(count, np.int64), np.full(count, math.inf)
    for point in range(len(points)):
        label, length = labels[point], length_via(points, point, antennas)
        if label >= 0:
            sizes[label] += 1
            if length < lengths[label]:
                nearest[label], lengths[label] = point, length

    table = np.empty((count, _CLUSTER_COLUMNS), np.float32)
    link_x, link_y, _, distance = _arm(antennas, 1, antennas, 0)
    for index in range(count):
        point, rank, off_centre = nearest[index], 0, 0.0
        for other in range(count):
            rank += lengths[other] < lengths[index]
        for axis in range(3):
            off_centre += (points[point, axis] - cuboids[index, axis]) ** 2
        one, two = _arm(points, point, antennas, 0), _arm(points, point, antennas, 1)
        cos, sin = math.cos(cuboids[index, 6]), math.sin(cuboids[index, 6])
        along_one, along_two = one[0] * cos + one[1] * sin, two[0] * cos + two[1] * sin
        bottom = cuboids[index, 2] - cuboids[index, 5] / 2 - levels[index]
        row = (
            math.log(cuboids[index, 3] + 0.2),
            math.log(cuboids[index, 4] + 0.2),
            math.log(cuboids[index, 5] + 0.2),
            math.log(sizes[index]) / 2 - 1,
            math.asinh(bottom) - 1,
            math.asinh(bottom + cuboids[index, 5]) - 1,
            math.log(1 + max(lengths[index] - distance, 0.0)) - 2,
            math.log(1 + rank) - 2.5,
            math.log(1 + min(one[3], two[3])) - 3,
            math.log(1 + max(one[3], two[3])) - 3,
            one[0] * two[0] + one[1] * two[1] + one[2] * two[2],
            abs(along_one + along_two),  # Zero where the long side mirrors one end into the other.
            min(abs(along_one), abs(along_two)),
            max(abs(along_one), abs(along_two)),
            abs(link_x * cos + link_y * sin),
            math.log(1 + math.sqrt(off_centre)),
            math.asinh(points[point, 2] - (antennas[0, 2] + antennas[1, 2]) / 2),
            1.0 if dynamic[index] else 0.0,
            math.log(distance / 40),
            math.log(count / 50),
        )
        for column in range(_CLUSTER_COLUMNS):
            table[index, column] = row[column]
    return table


@kernel
def _ray_summary(
    order: Array, routes: Array, strengths: Array, points: Array, clusters: Array, traced: Array
) -> Array:
    count = len(traced)
    leading, specular, beyond = np.zeros(count), np.zeros(count), np.zeros(count)
    best_rank, best = np.full(count, _CONSIDERED), np.full(count, _FAINTEST)
    rank, in_sight, last_listed, total = 0, 0.0, _FAINTEST, 0
    for ray in order:
        if rank == _CONSIDERED or not strengths[ray] > 0:
            break
        if routes[ray] == Route.DIFFUSE:
            continue
        in_sight = 1.0 if routes[ray] == Route.DIRECT else in_sight
        last_listed = max(strengths[ray], _FAINTEST) if rank == _LISTED - 1 else last_listed
        apart = 0.0
        for axis in range(3):
            apart += abs(points[ray, 0, axis] - points[ray, 1, axis])
        for end in range(2 if apart > _SAME_POINT else 1):
            cluster = clusters[ray, end]
            if 0 <= cluster < count:
                leading[cluster] += rank < _LEADING
                specular[cluster] += rank < _LISTED and routes[ray] < Route.EDGE
                beyond[cluster] += rank >= _LISTED
                best_rank[cluster] = min(best_rank[cluster], rank)
                best[cluster] = max(best[cluster], strengths[ray])
        rank += 1
    for number in traced:
        total += number

    table = np.empty((count, _RAY_COLUMNS), np.float32)
    for index in range(count):
        row = (
            math.log(1 + traced[index]),
            math.log(1 + leading[index]),
            math.log(1 + specular[index]),
            math.log(1 + beyond[index]),
            math.log((1 + _CONSIDERED) / (1 + best_rank[index])) / 2,
            math.log10(best[index] / _FAINTEST) / 2,
            in_sight,
            math.log(1 + total) - 3,
            math.log10(last_listed / _FAINTEST),
        )
        for column in range(_RAY_COLUMNS):
            table[index, column] = row[column]
    return table
