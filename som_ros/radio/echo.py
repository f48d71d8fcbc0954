"""The radar echo of the downlink beam, which MMFF-Net's benchmarks EKF-T, DFRC-T and DL-PB observe."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Array
from som_ros.radio.arrays import steering

ANTENNAS = 8  # The size at which the paper's echo trackers did best.
RANGE_DEVIATION, SPEED_DEVIATION = 0.1, 0.3  # m and m/s, from the echo's delay and Doppler shift
_SNR_AT_10_M = 10.0  # on each antenna, with the beam on the vehicle


def reflection(distances: Array | float) -> Array:
    """The echo's amplitude over the noise's. Its power falls with the fourth power of distance."""
    return np.asarray(np.sqrt(_SNR_AT_10_M) * (10 / np.asarray(distances)) ** 2)


def clean_echo(angles: Array | float, steered: Array | float, amplitudes: Array | float) -> Array:
    """(..., 2 ANTENNAS) real and imaginary parts of beta b(angle) a(angle)^H a(steered)."""
    towards = steering(np.sin(angles), ANTENNAS)
    lit = (towards.conj() * steering(np.sin(steered), ANTENNAS)).sum(axis=-1)
    echo = np.sqrt(ANTENNAS) * np.asarray(amplitudes * lit)[..., None] * towards
    return np.concatenate([echo.real, echo.imag], axis=-1)


def noisy_echo(
    angles: Array | float, steered: Array | float, distances: Array | float, rng: np.random.Generator
) -> Array:
    echo = clean_echo(angles, steered, reflection(distances))
    return np.asarray(echo + rng.normal(0, np.sqrt(0.5), echo.shape))


def echo_features(echoes: Array, steered: Array | float) -> Array:
    """DL-PB's input: the echo relative to the beam that was sent, scaled to length 1."""
    relative = (echoes[..., :ANTENNAS] + 1j * echoes[..., ANTENNAS:]) * steering(
        np.sin(steered), ANTENNAS
    ).conj()
    relative /= np.linalg.norm(relative, axis=-1, keepdims=True)
    return np.concatenate([relative.real, relative.imag], axis=-1).astype(np.float32)
