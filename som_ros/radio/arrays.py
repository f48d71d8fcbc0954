"""Uniform linear arrays. An angle is asin(direction . axis): from broadside, positive to the left."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Array, Pose, unit


def steering(sines: Array | float, antennas: int, spacing: float = 0.5) -> Array:
    """(..., antennas) unit-norm responses to plane waves. `spacing` is in wavelengths."""
    phases = 2 * np.pi * spacing * np.multiply.outer(sines, np.arange(antennas))
    return np.asarray(np.exp(1j * phases) / np.sqrt(antennas))


def dft_sines(beams: int) -> Array:
    """The directions of a (super-resolution) DFT codebook: evenly spaced sines from -1."""
    return 2 * np.arange(beams) / beams - 1


def angle_to(array: Pose, points: Array) -> Array:
    """The angles at which an array sees (..., 3) points."""
    return np.asarray(np.arcsin(np.clip(unit(array.to_local(points))[..., 1], -1, 1)))


def array_gain(steered: Array, actual: Array, antennas: int, spacing: float = 0.5) -> Array:
    """The share of the full array gain that is left when a beam is steered at another angle."""
    mismatch = steering(np.sin(actual) - np.sin(steered), antennas, spacing)
    return np.asarray(np.abs(mismatch.sum(axis=-1)) ** 2 / antennas)
