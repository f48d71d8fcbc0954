"""The local mean power at each receiver, on the codebook's best beam."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.core.progress import progress
from som_ros.core.site import BeamArray
from som_ros.core.site_arrays import NOMINAL_RADIO
from som_ros.propagation.search import DEPTH
from som_ros.propagation.tracer import Tracer
from som_ros.radio.arrays import direction_to
from som_ros.radio.traced import TracedRadio
from som_ros.world.sight import unseen_lengths
from som_ros.world.views import View

_STEERED = 24  # of the strongest paths in front of the panel. A beam seldom holds any of the rest.


class Powers(NamedTuple):
    """Of n receivers, as `Coverage` describes them."""

    power_dbm: Array
    snr_db: Array
    path_gain_db: Array
    best_beam: Array
    best_beam_angle: Array


def powers_at(
    tracer: Tracer, array: BeamArray, pose: Pose, receivers: Array, views: Sequence[View], max_unseen: float
) -> Powers:
    """Paths add in power: their phases turn many times within a cell, and the scene cannot give them.

    A figure is NaN if over `max_unseen` m of its strongest path are in none of the views.
    """
    radio, count = TracedRadio(array), len(receivers)
    path_gains, beam_gains, columns = np.zeros(count), np.zeros(count), np.zeros(count, int)
    strongest, steered = np.tile(pose.position, (2, count, DEPTH + 2, 1))  # of all paths, and of the beam's
    for index in progress(range(count), "paths"):
        paths = tracer.paths(pose.position, receivers[index])
        powers, directions = np.abs(paths.amplitudes) ** 2, direction_to(pose, paths.points[:, 0])
        if len(powers):
            path_gains[index] = powers.sum()
            strongest[index, 1:] = *paths.points[0], receivers[index]
        if len(front := np.flatnonzero(directions[:, 0] > 0)[:_STEERED]):
            gains = array.antennas * powers[front, None] * radio.codebook.gains_towards(directions[front])
            columns[index] = best = gains.sum(axis=0).argmax()
            beam_gains[index] = gains[:, best].sum()
            steered[index, 1:] = *paths.points[front[gains[:, best].argmax()]], receivers[index]
    is_seen = unseen_lengths(views, steered) <= max_unseen
    path_gains[unseen_lengths(views, strongest) > max_unseen] = np.nan
    sent = NOMINAL_RADIO["transmit_power"] if array.transmit_power is None else array.transmit_power
    with np.errstate(divide="ignore"):
        gain, snr = np.where(is_seen, 10 * np.log10([beam_gains, radio.snr(beam_gains)]), np.nan)
        path_gain = 10 * np.log10(path_gains)
    beams = radio.codebook.ids[columns], radio.codebook.angles[columns]
    return Powers(sent + gain, snr, path_gain, *np.where(is_seen & (beam_gains > 0), beams, np.nan))
