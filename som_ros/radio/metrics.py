"""Figures that describe a channel or a link."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import gaussian_filter1d

from som_ros.core.geometry import Array
from som_ros.radio.arrays import array_gain

PROFILE_BINS = 2048  # of 1 ns
PROFILE_SMOOTHING = 2.0  # ns
DIRECT_GUARD = 3e-9
SPREAD_RANGE = 1e-3
PEAK_RATE = 7.41  # bit/s/Hz with 8 x 8 antennas at the closest approach, as in MMFF-Net's Table V


def decibels(power: Array | float) -> Array:
    return np.asarray(10 * np.log10(np.maximum(power, 1e-30)))


def delay_spread(powers: Array, delays: Array) -> float:
    """The RMS delay spread of the paths within 30 dB of the strongest."""
    strong = np.where(powers >= SPREAD_RANGE * powers.max(initial=0), powers, 0)
    if not strong.any():
        return 0.0
    return float(np.sqrt(np.average((delays - np.average(delays, weights=strong)) ** 2, weights=strong)))


def delay_profile(powers: Array, delays: Array) -> Array:
    """Power in 1 ns bins of absolute delay, smoothed by a 2 ns Gaussian."""
    binned, _ = np.histogram(delays * 1e9, PROFILE_BINS, (0, PROFILE_BINS), weights=powers)
    return np.asarray(gaussian_filter1d(binned.astype(float), PROFILE_SMOOTHING, mode="constant"))


def echo_profile(powers: Array, delays: Array, direct_delay: float) -> Array:
    """The delay profile of what arrives over 3 ns after the direct delay, scaled to sum 1 (or 0)."""
    profile = delay_profile(powers * (np.abs(delays - direct_delay) > DIRECT_GUARD), delays)
    return profile / profile.sum() if profile.any() else profile


def correlation(powers: Array, values: Array, lags: Array) -> Array:
    """The size of the time correlation (from Doppler shifts) or frequency correlation (from delays)."""
    turns = np.outer(lags, values)
    phases = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)  # Its sines are several times faster.
    return np.asarray(np.hypot(np.cos(phases) @ powers, np.sin(phases) @ powers) / powers.sum())


def achievable_rate(steered: Array, actual: Array, nearness: Array, antennas: int) -> Array:
    """Eq. 1 and 15 of MMFF-Net with that many antennas at both ends. A NaN angle gives 0.

    `nearness` is the closest approach divided by the distance.
    """
    reference = (2**PEAK_RATE - 1) / 8**2
    snr = reference * (nearness * antennas * array_gain(steered, actual, antennas)) ** 2
    return np.asarray(np.log2(1 + np.nan_to_num(snr)))


def outage(rates: Array, thresholds: Array) -> Array:
    """Eq. 16: the share of slots under each threshold."""
    return np.asarray((rates < thresholds[:, None]).mean(axis=1))
