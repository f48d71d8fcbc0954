"""The codebook's beams that hold most of a channel (MMFF-Net III-A1)."""

from __future__ import annotations

from math import sqrt
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import plain
from som_ros.radio.delays import powers_of_rows

_LARGE = 1e150  # Its square is still finite.
_DEPENDENT = 1e-8  # A beam with less of its norm outside the span of the others adds nothing to that.


class MajorBeams(NamedTuple):
    indices: Array
    shares: Array  # of the channel's energy, in the first 1, 2, ... of them (Fig. 3)
    energy: Array  # (beams,) eq. 3: that of eq. 2 for these, and zero for the others


def beam_energy(response: Array, codebook: Array, snr: float) -> Array:
    """Eq. 2, for a (subcarriers, antennas) response and a (beams, antennas) codebook."""
    return _beam_energy(plain(response, complex), plain(codebook, complex), float(snr))


def major_beams(response: Array, codebook: Array, snr: float, count: int) -> MajorBeams:
    """Algorithm 1: orthogonal matching pursuit over the codebook."""
    return _pursued(plain(response, complex), plain(codebook, complex), float(snr), min(count, len(codebook)))


@kernel
def _beam_energy(response: Array, codebook: Array, snr: float) -> Array:
    """A sum of logarithms is taken as that of a product, for as long as that stays finite."""
    heard, rates = np.dot(codebook, np.conj(response).T), np.zeros(len(codebook))
    for beam in range(len(rates)):
        product = 1.0
        for value in heard[beam]:
            if (product := product * (1 + snr * (value.real**2 + value.imag**2))) > _LARGE:
                rates[beam], product = rates[beam] + np.log2(product), 1.0
        rates[beam] = (rates[beam] + np.log2(product)) / len(response)
    return rates


@kernel
def _pursued(response: Array, codebook: Array, snr: float, count: int) -> MajorBeams:
    found = MajorBeams(np.empty(count, np.int64), np.empty(count), np.zeros(len(codebook)))
    residual, every = response.copy(), _beam_energy(response, codebook, snr)
    basis, total = np.zeros((count, codebook.shape[1]), np.complex128), powers_of_rows(response).sum()
    for rank in range(count):
        left = _beam_energy(residual, codebook, snr) if rank else every.copy()
        for taken in found.indices[:rank]:
            left[taken] = -1
        beam = found.indices[rank] = left.argmax()
        direction = codebook[beam : beam + 1].copy()
        for earlier in basis[:rank]:
            _take_out(direction, earlier)
        norm = sqrt(powers_of_rows(direction).sum())
        if norm > _DEPENDENT:
            for antenna, value in enumerate(direction[0]):
                basis[rank, antenna] = value * (1 / norm)
        _take_out(residual, basis[rank])
        found.shares[rank], found.energy[beam] = 1 - powers_of_rows(residual).sum() / total, every[beam]
    return found


@kernel
def _take_out(rows: Array, direction: Array) -> None:
    """Each row's part along a unit vector."""
    for row in rows:
        part = 0j
        for antenna in range(len(row)):
            part += row[antenna] * direction[antenna].conjugate()
        for antenna in range(len(row)):
            row[antenna] -= part * direction[antenna]
