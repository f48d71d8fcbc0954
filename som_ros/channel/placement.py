"""Where on a cluster its recognised scatterers sit."""

from __future__ import annotations

import numpy as np

from som_ros.channel.clusters import members, owners_of
from som_ros.channel.scheme import Link
from som_ros.core.geometry import Array

_TRIED = 40


def place_scatterers(
    link: Link, counts: Array, known: tuple[Array, Array] | None = None
) -> tuple[Array, Array]:
    """The (n, 3) positions of that many scatterers on each cluster, and their clusters.

    `known` interactions (positions and clusters, the best first) are used first. The rest go to
    the cluster's points of shortest path, which by Fermat is where it reflects and diffracts.
    """
    points, groups = link.clusters.points, members(link.clusters.labels)
    positions = [np.zeros((0, 3))]
    for cluster in np.flatnonzero(counts):
        places = known[0][known[1] == cluster] if known else positions[0]
        if len(places) < counts[cluster]:
            own = points[groups[cluster]]
            lengths = np.linalg.norm(own[:, None] - link.antennas, axis=2).sum(axis=1)
            own = own[np.argsort(lengths, kind="stable")[:_TRIED]]
            alone = owners_of(own, link.clusters.cuboids) == cluster  # Not inside a smaller cuboid.
            places = np.vstack([places, own[alone] if alone.any() else own])
        positions.append(np.resize(places, (counts[cluster], 3)))
    return np.vstack(positions), np.repeat(np.arange(len(counts)), counts)
