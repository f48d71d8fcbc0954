"""What CSI tells of its own array: the antennas' phases, up to a ramp.

A slope here is the phase step from one antenna to the next, over pi: the sine at half a wavelength.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.evaluate.calibration.findings import Residual
from som_ros.radio.arrays import steering

_LEAST_FIT = 0.9  # The share of a signature's power in one plane wave, for the better half of them.
_DEAD = 0.01  # Of the antennas' median power.
_GROUPS = 8


class Phases(NamedTuple):
    offsets: Array  # With no ramp left that would make them smaller.
    deviations: Array
    residual: Residual


def fit_phases(signatures: Array, rows: Array) -> Phases:
    """The offsets that make (n, antennas) signatures, in their order in time, most like plane waves.

    `rows` is (rows, places): the antennas of each even row of one polarisation. All rows see one slope, but
    each has a phase of its own, which changes with the path and is left at zero.
    """
    powers = np.median(np.abs(signatures) ** 2, axis=0)
    if len(dead := np.flatnonzero(powers <= _DEAD * np.median(powers))):
        raise SomError(f"antenna {dead[0]} of the CSI is silent; mend it before calibrating")
    fitted = [_fit_row(signatures[:, row]) for row in rows]
    found, places = np.array([one.offsets for one in fitted]), np.arange(rows.shape[1])
    fronts = signatures[:, rows] * np.exp(-1j * found)
    steps = (fronts[..., 1:] * fronts[..., :-1].conj()).sum(axis=2)
    ramps = np.angle((steps * steps[:, :1].conj()).sum(axis=0))  # Against the first row's.
    offsets, deviations = np.zeros((2, rows.size))
    offsets[rows] = found + np.outer(ramps - ramps.mean(), places - places.mean())
    deviations[rows] = [one.deviations for one in fitted]
    return Phases(offsets, deviations, max((one.residual for one in fitted), key=lambda one: one.median))


def _fit_row(signatures: Array) -> Phases:
    # A plane wave's phase has no second difference, so what there is belongs to the array.
    steps = signatures[:, 1:] * signatures[:, :-1].conj()
    bends = np.angle((steps[:, 1:] * steps[:, :-1].conj()).sum(axis=0))
    offsets = np.cumsum(np.cumsum(np.append([0.0, 0.0], bends)))
    for _ in range(8):
        errors, fits = _flattened(signatures * np.exp(-1j * offsets))
        weighted = errors / (1.02 - fits[:, None]) ** 2  # Echoes at the same delay spoil some.
        offsets += np.angle(weighted.sum(axis=0))
    if (typical := float(np.median(fits))) < _LEAST_FIT:
        raise SomError(
            f"bad fit: whatever its phases, only {typical:.0%} of the CSI is a plane wave; check that "
            "the antennas are in order, the antenna index runs fastest, one clock serves them all, "
            "and their phases do not jump"
        )
    groups = np.array([np.angle(group.sum(axis=0)) for group in np.array_split(weighted, _GROUPS)])
    flat, _ = _flattened(np.exp(1j * offsets)[None])
    residual = Residual(
        float(np.median(np.abs(np.angle(errors)))), "rad", len(fits), float(np.mean(fits > _LEAST_FIT))
    )
    return Phases(np.angle(flat[0]), groups.std(axis=0, ddof=1) / np.sqrt(_GROUPS), residual)


def _flattened(signatures: Array) -> tuple[Array, Array]:
    """Each row divided by the plane wave that fits it best, and the share of its power in that wave."""
    antennas = signatures.shape[1]
    size = max(16 * antennas, 1024)
    slopes = 2 * np.abs(np.fft.fft(signatures, size)).argmax(axis=1) / size
    flat = signatures * steering(-slopes, antennas)
    total = flat.sum(axis=1)
    fits = np.abs(total) ** 2 / np.maximum((np.abs(signatures) ** 2).sum(axis=1), 1e-12)
    return flat * np.exp(-1j * np.angle(total))[:, None], fits


def ramp_deviation(offsets: Array) -> float:
    """How much slope independent (rows, places) offsets of this size would add by chance, or infinity."""
    rows, places = offsets.shape
    freedom = offsets.size - rows - 1
    if freedom < 2 or (size := np.sqrt(np.vdot(offsets, offsets) / freedom)) > 0.5:
        return np.inf
    return float(max(size, 0.003) / np.pi / np.sqrt(rows * places * (places**2 - 1) / 12))
