"""Where on a cluster its recognised scatterers sit."""

from __future__ import annotations

import numpy as np

from som_ros.channel.clusters import grouped, owners_of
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
    points, (order, starts, sizes) = link.clusters.points, grouped(link.clusters.labels)
    places, owners = known or (np.zeros((0, 3)), np.zeros(0, int))
    wanting = np.flatnonzero(np.bincount(owners, minlength=len(counts)) < counts)
    lengths, tried = link.lengths_via(points), [np.zeros(0, int)]
    for start, size in zip(starts[wanting], sizes[wanting], strict=True):
        own = order[start : start + size]
        tried.append(own[np.argsort(lengths[own], kind="stable")[:_TRIED]])
    spare = np.concatenate(tried)
    labels = link.clusters.labels[spare]
    alone = owners_of(points[spare], link.clusters.cuboids) == labels  # Not inside a smaller cuboid.
    usable = alone | (np.bincount(labels, alone, len(counts)) == 0)[labels]
    places, owners = np.vstack([places, points[spare[usable]]]), np.append(owners, labels[usable])

    # Each cluster takes its places in turn, and starts again if they run out.
    clusters, have = np.repeat(np.arange(len(counts)), counts), np.bincount(owners, minlength=len(counts))
    turns = (np.arange(len(clusters)) - (np.cumsum(counts) - counts)[clusters]) % have[clusters]
    return places[np.argsort(owners, kind="stable")[(np.cumsum(have) - have)[clusters] + turns]], clusters
