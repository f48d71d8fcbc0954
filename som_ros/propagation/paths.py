"""A link's paths, as the tracer gives them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.propagation.fields import doppler_of
from som_ros.propagation.search import DEPTH
from som_ros.propagation.vectors import put, vector


class Paths(NamedTuple):
    """A link's p paths, the strongest between vertical antennas first."""

    interactions: Array  # (p, 3) of core.messages.Interaction, and 0 after the last
    points: Array  # (p, 3, 3). After the last interaction, the receiver.
    ids: Array  # (p, 3) of the face, edge or crown met, or TERRAIN_ID, and NO_ID after the last
    keys: Array  # (p,) equal for as long as a path meets the same things
    lengths: Array  # (p,) m
    # (p, 2, 2) from the transmitter's theta and phi, in columns, to the receiver's, each for the direction in
    # which it looks along the path. It has the spreading and all losses, but not exp(-jkL).
    jones: Array
    amplitudes: Array  # (p,) between isotropic vertical antennas
    dopplers: Array  # (p,) Hz, positive while the path shortens
    moving: Array  # (p,) whether it meets something that moves
    foliage: Array  # (p,) m inside crowns


@kernel
def falling(values: Array) -> Array:
    """Their indices, the greatest first. For a link's paths this beats a sort, and compiles sooner."""
    order = np.zeros(len(values), np.int64)
    for index in range(len(values)):
        rank = 0
        for other in range(len(values)):
            rank += (values[other] > values[index]) | ((values[other] == values[index]) & (other < index))
        order[rank] = index
    return order


@kernel
def paths_of(found: Array, kept: Array, ends: Array, wavelength: float) -> Paths:
    """Of some rows of `routes.PATH`. `ends` are (4, 3): the antennas' positions, then their velocities."""
    count, sizes = len(kept), np.empty(len(kept))
    paths = Paths(
        interactions=np.empty((count, DEPTH), np.int64),
        points=np.empty((count, DEPTH, 3)),
        ids=np.empty((count, DEPTH), np.int64),
        keys=np.empty(count, np.int64),
        lengths=np.empty(count),
        jones=np.empty((count, 2, 2), np.complex128),
        amplitudes=np.empty(count, np.complex128),
        dopplers=np.empty(count),
        moving=np.empty(count, np.bool_),
        foliage=np.empty(count),
    )
    for index in range(count):
        sizes[index] = abs(found[kept[index]]["jones"][0, 0])
    order = falling(sizes)
    tx, rx, tx_velocity, rx_velocity = vector(ends[0]), vector(ends[1]), vector(ends[2]), vector(ends[3])
    for index in range(count):
        path = found[kept[order[index]]]
        for place in range(DEPTH):
            paths.interactions[index, place] = path["interactions"][place]
            paths.ids[index, place] = path["ids"][place]
            put(paths.points[index, place], vector(path["points"][place]))
        for row in range(2):
            paths.jones[index, row, 0], paths.jones[index, row, 1] = (
                path["jones"][row, 0],
                path["jones"][row, 1],
            )
        paths.keys[index], paths.lengths[index] = path["key"], path["length"]
        paths.amplitudes[index], paths.foliage[index] = path["jones"][0, 0], path["foliage"]
        paths.dopplers[index], paths.moving[index] = doppler_of(
            path, wavelength, tx, tx_velocity, rx, rx_velocity
        )
    return paths
