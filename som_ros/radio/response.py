"""Impulse, frequency and MIMO responses from a channel message's paths."""

from __future__ import annotations

import numpy as np
from scipy.constants import speed_of_light

from som_ros.core.geometry import Array, directions_of
from som_ros.core.messages import ChannelPaths


def gains_at(paths: ChannelPaths, time: float) -> Array:
    """The paths' gains `time` seconds after the message's stamp."""
    return np.asarray(paths.gains * np.exp(2j * np.pi * paths.dopplers * time))


def impulse_response(paths: ChannelPaths, bandwidth: float, taps: int, time: float = 0.0) -> Array:
    """(taps,) samples of eq. 1 through an ideal filter, at delays 0, 1 / bandwidth, and so on."""
    return np.asarray(np.sinc(np.arange(taps)[:, None] - bandwidth * paths.delays) @ gains_at(paths, time))


def frequency_response(paths: ChannelPaths, offsets: Array, time: float = 0.0, chi: float = 0.0) -> Array:
    """The time-varying transfer function at `offsets` Hz from the carrier, times (f / fc)^chi."""
    return np.asarray(_by_frequency(paths, offsets, time, chi).sum(axis=1))


def mimo_response(
    paths: ChannelPaths,
    tx_elements: Array,
    rx_elements: Array,
    offsets: Array,
    time: float = 0.0,
    chi: float = 0.0,
) -> Array:
    """(frequencies, rx, tx) matrices for arrays of any shape.

    Elements are (n, 3) offsets from each antenna, in metres along the axes of the site's frame.
    """
    wavenumber = 2 * np.pi * paths.carrier / speed_of_light
    leaving = np.exp(1j * wavenumber * tx_elements @ directions_of(paths.departures).T)
    arriving = np.exp(1j * wavenumber * rx_elements @ directions_of(paths.arrivals).T)
    return np.asarray(np.einsum("fp,rp,tp->frt", _by_frequency(paths, offsets, time, chi), arriving, leaving))


def _by_frequency(paths: ChannelPaths, offsets: Array, time: float, chi: float) -> Array:
    column = np.asarray(offsets, float)[:, None]
    delayed = gains_at(paths, time) * np.exp(-2j * np.pi * column * paths.delays)
    return np.asarray(delayed * (1 + column / paths.carrier) ** chi)
