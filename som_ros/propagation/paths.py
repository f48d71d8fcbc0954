"""A link's paths, as the tracer gives them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array
from som_ros.propagation.fields import doppler_of
from som_ros.propagation.search import DEPTH
from som_ros.propagation.vectors import bare_kernel, put, vector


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
    moving: Array  # (p,) whether it meets something whose velocity is not zero
    foliage: Array  # (p,) m inside crowns


def paths_of(found: Array, kept: Array, ends: Array, wavelength: float) -> Paths:
    """Of some rows of `routes.PATH`. `ends` are (4, 3): the antennas' positions, then their velocities."""
    count = len(kept)
    paths = Paths(
        interactions=np.empty((count, DEPTH), np.int64),
        points=np.empty((count, DEPTH, 3)),
        ids=np.empty((count, DEPTH), np.int64),
        keys=np.empty(count, np.int64),
        lengths=np.empty(count),
        jones=np.empty((count, 2, 2), complex),
        amplitudes=np.empty(count, complex),
        dopplers=np.empty(count),
        moving=np.empty(count, bool),
        foliage=np.empty(count),
    )
    _fill(
        found, kept[np.argsort(-np.abs(found["jones"][kept, 0, 0]), kind="stable")], ends, wavelength, paths
    )
    return paths


@bare_kernel
def _fill(found: Array, order: Array, ends: Array, wavelength: float, paths: Paths) -> None:
    tx, rx, tx_velocity, rx_velocity = vector(ends[0]), vector(ends[1]), vector(ends[2]), vector(ends[3])
    for index in range(len(order)):
        path = found[order[index]]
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
