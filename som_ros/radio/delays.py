"""A channel estimate over delay, for any set of subcarriers in any order."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy import fft

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import plain

_FINEST = (
    8  # Steps in the narrowest gap. Off such a grid, a phase errs by pi / 16 at most within that gap's cycle.
)
_STEPS_PER_SUBCARRIER, _MOST_VALUES = 64, 1 << 19  # Bounds on the grid; the second is steps times antennas.
_SAME_FREQUENCY = 1e-6  # Hz
_QUICK_SIZE = 128  # Up to so many delays, a product of matrices is quicker than a call to the FFT.
_ON_THE_GRID = 0.05  # of a bin, by which a subcarrier may miss its own


class DelayGrid:
    """Every delay that the subcarriers can tell apart, half a resolution cell apart.

    That is a whole OFDM symbol, or a comb's share of one, so it holds any timing offset.
    """

    def __init__(self, subcarriers: Array, antennas: int) -> None:
        self.order = np.argsort(subcarriers)
        offsets = subcarriers[self.order] - subcarriers.min()
        self.gaps = np.diff(offsets)  # Hz, between neighbours in that order
        self.band = float(offsets[-1]) or 1.0
        most = min(_STEPS_PER_SUBCARRIER * len(offsets), _MOST_VALUES // antennas)
        narrowest = self.gaps.min(initial=self.band)
        self.is_distinct = bool(narrowest > _SAME_FREQUENCY)
        for parts in range(1, _FINEST + 1):
            span = round(self.band / max(narrowest / parts, self.band / most))
            bins = offsets / self.band * span
            if np.abs(bins - bins.round()).max() < _ON_THE_GRID:
                break
        self.cycle = span / self.band  # s after which delays repeat
        self._bins, self._starts = np.unique(bins.round().astype(int), return_index=True)
        size = 2 * span if 2 * span <= _QUICK_SIZE else fft.next_fast_len(2 * span)
        self.delays = fft.fftfreq(size, 1 / span)  # in units of 1 / band
        self._matrix = None
        if size <= _QUICK_SIZE:
            cycles = np.outer(self.delays, subcarriers - subcarriers.min()) / self.band
            self._matrix = np.exp(2j * np.pi * cycles).astype(np.complex64)

    def taps(self, response: Array) -> Array:
        """The (delays, antennas) sums over a (subcarriers, antennas) response, in single precision."""
        values = response.astype(np.complex64)
        if self._matrix is not None:
            return np.asarray(self._matrix.dot(values))
        gridded, values = np.zeros((len(self.delays), values.shape[1]), np.complex64), values[self.order]
        is_shared = len(self._bins) < len(values)
        gridded[self._bins] = np.add.reduceat(values, self._starts) if is_shared else values
        return np.asarray(fft.ifft(gridded, axis=0, norm="forward", overwrite_x=True))


@lru_cache(maxsize=16)
def _grid(subcarriers: bytes, antennas: int) -> DelayGrid:
    return DelayGrid(np.frombuffer(subcarriers), antennas)


def delay_grid(subcarriers: Array, antennas: int) -> DelayGrid:
    """For subcarriers in Hz. A radio repeats them, so the latest grids are kept."""
    return _grid(np.asarray(subcarriers, float).tobytes(), antennas)


def row_powers(values: Array) -> Array:
    """The squared norm of each row of a complex matrix."""
    return powers_of_rows(plain(values, values.dtype.type))


@kernel
def powers_of_rows(values: Array) -> Array:
    """`row_powers` for kernels."""
    powers = np.zeros(len(values))
    for row in range(len(values)):
        for value in values[row]:
            powers[row] += value.real**2 + value.imag**2
    return powers


def strongest_taps(taps: Array, count: int) -> Array:
    """The indices of so many (delays, antennas) taps, or of all, in no order."""
    count = min(count, len(taps))
    return np.asarray(row_powers(taps).argpartition(-count)[-count:])


@kernel
def signature(taps: Array) -> Array:
    """Each antenna's gain at the strongest delay, of unit norm. It needs no knowledge of the array."""
    powers = powers_of_rows(taps)
    strongest = powers.argmax()
    gains: Array = taps[strongest].astype(np.complex128) / max(powers[strongest] ** 0.5, 1e-12)
    return gains
