"""Where on a cluster its recognised scatterers sit."""

from __future__ import annotations

import math

import numpy as np

from som_ros.channel.clusters import REACH, nearest_cuboid, surroundings_of
from som_ros.channel.scheme import Link
from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import plain

_TRIED = 40  # of a cluster's points


def place_scatterers(
    link: Link, counts: Array, known: tuple[Array, Array] | None = None
) -> tuple[Array, Array]:
    """The (n, 3) positions of that many scatterers on each cluster, and their clusters.

    `known` interactions (positions and clusters, the best first) are used first. The rest go to
    the cluster's points of shortest path, which by Fermat is where it reflects and diffracts.
    """
    places, owners = known or (np.zeros((0, 3)), np.zeros(0, int))
    clusters, known = link.clusters, (plain(places), plain(owners, np.int64))
    return _place(
        clusters.points, *clusters.members, clusters.cuboids, link.antennas, plain(counts, np.int64), *known
    )


@kernel
def lengths_via(points: Array, antennas: Array) -> Array:
    """Of the rays from one of (2, 3) antennas to the other that each touch one of (n, 3) points."""
    # The loop is vectorised only with a stride that the compiler knows, and unsigned indices.
    lengths, flat = np.empty(len(points)), points.ravel()
    for point in range(len(points)):
        first = second = 0.0
        for axis in range(3):
            coordinate = flat[np.uint64(3 * point + axis)]
            first += (coordinate - antennas[0, axis]) ** 2
            second += (coordinate - antennas[1, axis]) ** 2
        lengths[point] = math.sqrt(first) + math.sqrt(second)
    return lengths


@kernel
def _best_points(
    points: Array, members: Array, ways: Array, cuboids: Array, around: Array, cluster: int, wanted: int
) -> Array:
    """Up to `wanted` of a cluster's points by their paths. If it can, none inside a smaller cuboid."""
    lengths = np.empty(len(members))
    for index in range(len(members)):
        lengths[index] = ways[members[index]]
    tries = min(len(members), _TRIED)
    tried, alone, count = np.empty(tries, np.int64), np.empty(tries, np.int64), 0
    for turn in range(tries):
        best = 0
        for index in range(len(members)):
            if lengths[index] < lengths[best]:
                best = index
        point = tried[turn] = alone[count] = members[best]
        lengths[best] = math.inf
        count += (
            nearest_cuboid(points[point, 0], points[point, 1], points[point, 2], cuboids, around)[0]
            == cluster
        )
        if count == wanted:
            break
    return alone[:count] if count else tried[:wanted]


@kernel
def _place(
    points: Array,
    order: Array,
    starts: Array,
    cuboids: Array,
    antennas: Array,
    counts: Array,
    known: Array,
    owners: Array,
) -> tuple[Array, Array]:
    total = 0
    for count in counts:
        total += max(count, 0)
    places, clusters, first = np.zeros((total, 3)), np.zeros(total, np.int64), 0
    around, ways = surroundings_of(cuboids, REACH), lengths_via(points, antennas)
    for cluster in range(min(len(counts), len(starts) - 1)):
        if counts[cluster] <= 0:
            continue
        filled, end = first, first + counts[cluster]
        for index in range(min(len(owners), len(known))):
            if owners[index] == cluster and filled < end:
                for axis in range(3):
                    places[filled, axis] = known[index, axis]
                filled += 1
        if filled < end:
            members = order[starts[cluster] : starts[cluster + 1]]
            for point in _best_points(points, members, ways, cuboids, around, cluster, end - filled):
                for axis in range(3):
                    places[filled, axis] = points[point, axis]
                filled += 1
        # A cluster that has run out of places starts on them again.
        for index in range(filled, end):
            for axis in range(3):
                places[index, axis] = places[index - (filled - first), axis]
        for index in range(first, end):
            clusters[index] = cluster
        first = end
    return places, clusters
