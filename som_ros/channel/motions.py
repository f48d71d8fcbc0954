"""The ids and the motion of a link's clusters, from the scene's road users.

A cluster that lies on a road user has its velocity, and is dynamic once that has been seen to move by 0.6 m
and is over 1 m long. A road user's largest cluster has the same id in every link. Any other keeps its id
while it stays near its place.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from som_ros.channel.identities import Identities
from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.clustering import Clusters
from som_ros.world.solids import ID, LENGTH, MOVING, SHIFT, VX, VY, WIDTH

FIRST_ROAD_USER = 2**40  # Ids from here up are road users', and the same in every link.

_LEAST_SHIFT, _SHORTEST_VEHICLE = 0.6, 1.0  # m: more than a change of view explains, and more than a person
_REACH, _REACH_A_LENGTH = 2.5, 0.4  # m, and m a metre of length, by which a cuboid changes with the view


class Motions(NamedTuple):
    ids: Array
    velocities: Array  # (m, 3)
    dynamic: Array


def motions_of(clusters: Clusters, owners: Array, road_users: Array, others: Identities) -> Motions:
    """`owners` are the ids of the points' road users, or -1, and `road_users` are solids.

    A cluster that is mostly road users' moves as the one with most of its points. A road user's largest
    cluster has its id. Any other cluster is the same as one that was near it the last time.
    """
    ids, velocities, dynamic = _on_road_users(*clusters.members, owners, road_users)
    is_other = ids < 0
    cuboids = clusters.cuboids.compress(is_other, axis=0)
    reaches = _REACH + _REACH_A_LENGTH * cuboids[:, 3]
    ids[is_other], _ = others.update(np.zeros(len(cuboids), np.int64), cuboids[:, :3], reaches)
    return Motions(ids, velocities, dynamic)


def carried_on(clusters: Clusters, motions: Motions, step: float) -> Clusters:
    """As they will stand in `step` s."""
    if not step:
        return clusters
    shifts, cuboids = step * motions.velocities, clusters.cuboids.copy()
    cuboids[:, :3] += shifts
    of_points = np.concatenate([shifts, np.zeros((1, 3))]).take(clusters.labels, axis=0)  # Noise stays.
    return replace(clusters, points=clusters.points + of_points, cuboids=cuboids)


@bare_kernel
def _row_of(road_users: Array, number: int) -> int:
    for row in range(len(road_users) * (number >= 0)):
        if road_users[row, ID] == number:
            return row
    return -1


@kernel
def _on_road_users(
    order: Array, starts: Array, owners: Array, road_users: Array
) -> tuple[Array, Array, Array]:
    count = len(starts) - 1
    ids, velocities, dynamic = np.full(count, -1), np.zeros((count, 3)), np.zeros(count, np.bool_)
    largest, sizes = np.full(len(road_users), -1), np.zeros(len(road_users), np.int64)
    votes, number, row = np.zeros(len(road_users), np.int64), -1, -1
    for cluster in range(count):
        votes[:], best, total = 0, 0, 0
        for member in range(starts[cluster], starts[cluster + 1]):
            if owners[order[member]] != number:  # Neighbours seldom differ.
                number = owners[order[member]]
                row = _row_of(road_users, number)
            if row >= 0:
                votes[row], total = votes[row] + 1, total + 1
                best = row if votes[row] > votes[best] else best
        if 2 * total <= starts[cluster + 1] - starts[cluster]:
            continue
        if votes[best] > sizes[best]:
            largest[best], sizes[best] = cluster, votes[best]
        solid = road_users[best]
        if solid[SHIFT] > _LEAST_SHIFT and max(solid[LENGTH], solid[WIDTH]) > _SHORTEST_VEHICLE:
            dynamic[cluster] = True
            velocities[cluster, 0] = solid[VX] * solid[MOVING]
            velocities[cluster, 1] = solid[VY] * solid[MOVING]
    for row in range(len(road_users)):
        if largest[row] >= 0:
            ids[largest[row]] = FIRST_ROAD_USER + int(road_users[row, ID])
    return ids, velocities, dynamic
