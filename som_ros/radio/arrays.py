"""Array responses. An angle is asin(direction . y axis): from broadside, positive to the left."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Array, Pose, unit


def responses(directions: Array, elements: Array) -> Array:
    """(..., antennas) unit-norm responses to plane waves from (..., 3) directions.

    `elements` is (antennas, 3), in wavelengths. Both are in the array's frame.
    """
    return np.asarray(np.exp(1j * (2 * np.pi * (directions @ elements.T))) / np.sqrt(len(elements)))


def from_sines(sines: Array | float, rises: Array | float = 0.0) -> Array:
    """(..., 3) directions in front of an array, from their y and z components.

    Where no direction has both, as for some entries of a DFT codebook, x is 0.
    """
    ahead = np.sqrt(np.maximum(1 - np.square(sines) - np.square(rises), 0))
    return np.stack(np.broadcast_arrays(ahead, sines, rises), axis=-1)


def steering(sines: Array | float, antennas: int, spacing: float = 0.5) -> Array:
    """`responses` of a uniform line, to which only a direction's y component matters."""
    phases = 2 * np.pi * spacing * np.multiply.outer(sines, np.arange(antennas))
    return np.asarray(np.exp(1j * phases) / np.sqrt(antennas))


def dft_sines(beams: int) -> Array:
    """The directions of a (super-resolution) DFT codebook: evenly spaced sines from -1."""
    return 2 * np.arange(beams) / beams - 1


def direction_to(array: Pose, points: Array) -> Array:
    """The unit vectors, in an array's frame, along which it sees (..., 3) points."""
    return unit(array.to_local(points))


def angle_to(array: Pose, points: Array) -> Array:
    """The angles at which an array sees (..., 3) points."""
    return np.asarray(np.arcsin(np.clip(direction_to(array, points)[..., 1], -1, 1)))


def array_gain(steered: Array, actual: Array, antennas: int, spacing: float = 0.5) -> Array:
    """The share of the full array gain that is left when a beam is steered at another angle."""
    mismatch = steering(np.sin(actual) - np.sin(steered), antennas, spacing)
    return np.asarray(np.abs(mismatch.sum(axis=-1)) ** 2 / antennas)
