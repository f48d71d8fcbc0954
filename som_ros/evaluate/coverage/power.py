"""The local mean power at each receiver, on the codebook's best beam."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.core.progress import progress
from som_ros.core.site import BeamArray
from som_ros.propagation.tracer import Tracer
from som_ros.radio.arrays import direction_to
from som_ros.radio.codebook import Codebook
from som_ros.world.sight import unseen_lengths
from som_ros.world.views import View

_STEERED = 24  # of the strongest paths in front of the panel. A beam seldom holds any of the rest.


class Powers(NamedTuple):
    """Of n receivers. One that no path reaches from the front of the panel has zeros."""

    path_gains: Array  # between isotropic antennas
    beam_gains: Array  # with the array's gain on the best beam
    columns: Array  # of that beam in the codebook
    unseen: Array  # m of that beam's strongest path that no view shows


def powers_at(
    tracer: Tracer, array: BeamArray, pose: Pose, receivers: Array, views: Sequence[View]
) -> Powers:
    """Paths add in power: their phases turn many times within a cell, and the scene cannot give them."""
    codebook, count = Codebook.of(array), len(receivers)
    path_gains, beam_gains, columns = np.zeros(count), np.zeros(count), np.zeros(count, int)
    ways = np.tile(pose.position, (count, 5, 1))
    for index in progress(range(count), "paths"):
        paths = tracer.paths(pose.position, receivers[index])
        powers, directions = np.abs(paths.amplitudes) ** 2, direction_to(pose, paths.points[:, 0])
        path_gains[index] = powers.sum()
        if len(front := np.flatnonzero(directions[:, 0] > 0)[:_STEERED]):
            gains = array.antennas * powers[front, None] * codebook.gains_towards(directions[front])
            columns[index] = best = gains.sum(axis=0).argmax()
            beam_gains[index] = gains[:, best].sum()
            ways[index, 1:4], ways[index, 4] = paths.points[front[gains[:, best].argmax()]], receivers[index]
    return Powers(path_gains, beam_gains, columns, unseen_lengths(views, ways))
