"""Paths from a channel estimate: joint angle and delay by Newtonised matching pursuit.

A path's deviation is the larger of two parts. One is the Cramér-Rao bound for the power that no path
explains. The other comes from whatever arrives at the path's delay and is no plane wave: unresolved echoes,
and errors of gain and phase. The part of those that bends the front is measured, and the part that tilts it
is taken to be as large. If no plane wave fits, the deviation is 0.82, that of a guess.
"""

from __future__ import annotations

from functools import lru_cache
from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np
from scipy import fft

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import plain
from som_ros.radio.delays import DelayGrid, delay_grid, row_powers, strongest_taps
from som_ros.radio.plane_waves import Fit, Waves

MAX_PATHS = 6
_NEWTON_STEPS = 2
_SEARCHED_DELAYS = 128  # Angles are searched at so many delays, those with the most power.
FEW_ANTENNAS = 4
_UNEQUAL_GAINS = 0.1  # Their range, over their mean: about 1 dB.
_SAME_DELAY = 0.15  # Resolution cells within which two paths' order in time is not to be trusted.
_ECHO_SHARE, _ECHO_DELAY = 0.1, 100e-9  # A street's echoes: their power against the direct path's, and s.
_NO_PLANE_WAVE = 0.9  # The power beside a path at its delay, over its own, from which its sine says nothing.
_UNKNOWN = (2 / 3) ** 0.5  # The deviation of one sine from another, if both could be anything.
_EARLY_SHARE = 0.25  # of the delays' cycle, which is taken to lie before the strongest path
_LEAST_LEVEL = 0.1  # of an antenna's usual amplitude, from which it is equalised
_LEAST_TOGETHER = 0.02  # The least of `together` for two paths that share a delay.


class ResolvedPaths(NamedTuple):
    """The strongest first."""

    sines: Array
    delays: Array  # s after the strongest path; the estimate's own timing offset is unknown
    powers: Array  # shares of the received power
    deviations: Array  # of the sines, from noise and from all that is no single plane wave at their delays
    unexplained: float  # the share of the power that is in none of them


class _Sampling:
    """What the search needs of one set of subcarriers and antennas. Delays are in units of 1 / band."""

    def __init__(self, subcarriers: Array, antennas: int, spacing: float) -> None:
        self.grid = delay_grid(subcarriers, antennas)
        by_sine = 2j * np.pi * spacing * (np.arange(antennas) - (antennas - 1) / 2)
        self._waves = Waves(by_sine[None], by_delay(subcarriers, self.grid), np.array([0, antennas]))
        self.aperture = np.vdot(by_sine, by_sine).real

        self._sines, self._beams = _search_beams(antennas, spacing)

    def refine(self, samples: Array, paths: Array) -> Fit:
        return self._waves.refine(samples, paths, _NEWTON_STEPS)

    def strongest(self, taps: Array) -> tuple[float, float, float]:
        """The sine and delay of the grid's plane wave that fits best, and its squared sum."""
        delays = self.grid.delays
        if len(taps) > _SEARCHED_DELAYS:
            chosen = strongest_taps(taps, _SEARCHED_DELAYS)
            taps, delays = taps[chosen], delays[chosen]
        row, column, power = _peak(taps.dot(self._beams))
        return self._sines[column], delays[row], power


def by_delay(subcarriers: Array, grid: DelayGrid) -> Array:
    """The exponent that each subcarrier gains with a path's delay, in units of 1 / band."""
    return np.asarray(2j * np.pi * (subcarriers.mean() - subcarriers) / grid.band)


@kernel
def _peak(spectrum: Array) -> tuple[int, int, float]:
    """The row and column of a complex matrix's largest value, and its power."""
    peak, highest, values = 0, -1.0, spectrum.ravel()
    for index in range(len(values)):
        power = np.float64(values[index].real ** 2 + values[index].imag ** 2)
        if power > highest:
            peak, highest = index, power
    return peak // spectrum.shape[1], peak % spectrum.shape[1], highest


@lru_cache(maxsize=4)
def _search_beams(antennas: int, spacing: float) -> tuple[Array, Array]:
    """Sines and their (antennas, sines) weights: 32 MB at 1024 antennas, which all subcarriers share."""
    sines = fft.fftfreq(2 * round(antennas / min(spacing, 0.5)), spacing)
    sines = sines[np.abs(sines) <= 1]
    return sines, np.exp(-2j * np.pi * spacing * np.outer(np.arange(antennas), sines)).astype(np.complex64)


@lru_cache(maxsize=16)
def _sampling(subcarriers: bytes, antennas: int, spacing: float) -> _Sampling:
    return _Sampling(np.frombuffer(subcarriers), antennas, spacing)


def resolve_paths(response: Array, subcarriers: Array, spacing: float) -> ResolvedPaths:
    """Explain a (subcarriers, antennas) response by a few plane waves.

    Paths that differ in delay come apart even within one beam width, which the spatial
    covariance alone cannot do.
    """
    sampling = _sampling(np.asarray(subcarriers, float).tobytes(), response.shape[1], spacing)
    samples, grid = response / np.vdot(response, response).real ** 0.5, sampling.grid
    fit = _pursue(samples, sampling)
    unexplained, imbalance = fit.unexplained, 0.0
    if samples.shape[1] <= FEW_ANTENNAS and outdone(fit.paths[1], np.abs(fit.gains[0])).any():
        fit, imbalance = _one_at_each_delay(samples, sampling, fit)

    powers, paths = np.abs(fit.gains[0]) ** 2 * samples.size, fit.paths
    bounds = fit.spread * (fit.unexplained / samples.size / 2)
    variances = np.maximum(bounds, _mismatch(fit, sampling, imbalance))
    return in_order(paths, powers, variances, unexplained, grid, spacing)


def in_order(
    paths: Array, powers: Array, variances: Array, unexplained: float, grid: DelayGrid, spacing: float
) -> ResolvedPaths:
    """From a fit's (2, n) sines and delays, the latter in units of 1 / band."""
    table = _in_order(plain(paths), powers, variances, grid.band, grid.cycle, 1 / spacing)
    return ResolvedPaths(table[0], table[1], table[2], table[3], unexplained)


@kernel
def _in_order(
    paths: Array, powers: Array, variances: Array, band: float, cycle: float, period: float
) -> Array:
    table, left, first = np.empty((4, len(powers))), powers.copy(), paths[1, powers.argmax()]
    for rank in range(len(powers)):
        path = left.argmax()
        left[path], late = -1.0, (paths[1, path] - first) / band
        table[0, rank] = min(max((paths[0, path] + period / 2) % period - period / 2, -1.0), 1.0)
        # Delays repeat with the subcarrier spacing. Far more paths are very late than very early.
        table[1, rank] = late - cycle * np.floor(late / cycle + _EARLY_SHARE)
        table[2, rank], table[3, rank] = powers[path], min(sqrt(variances[path]), _UNKNOWN)
    return table


def _pursue(samples: Array, sampling: _Sampling) -> Fit:
    """Add the strongest wave that is left, and refine them all, until only noise is left."""
    size = samples.size
    fit = sampling.refine(samples, np.array(sampling.strongest(sampling.grid.taps(samples))[:2])[:, None])
    for _ in range(min(MAX_PATHS, size // 4) - 1):
        sine, delay, power = sampling.strongest(sampling.grid.taps(fit.residual))
        # Noise alone peaks at about log(samples) times its mean.
        if power < max(2 * log(size) * fit.unexplained, 1e-4 * size):
            break
        fit = sampling.refine(samples, np.concatenate([fit.paths, [[sine], [delay]]], axis=1))
    return fit


def _one_at_each_delay(samples: Array, sampling: _Sampling, fit: Fit) -> tuple[Fit, float]:
    """Few antennas cannot show two waves at one delay: unequal gains look the same, and would split a path.

    Also gives the variance of the gains, if they had to be evened out.
    """
    levels = np.sqrt(row_powers(samples.T) * samples.shape[1])
    imbalance = float(levels.var(ddof=1)) if np.ptp(levels) > _UNEQUAL_GAINS else 0.0
    if imbalance:
        samples = samples / np.maximum(levels, _LEAST_LEVEL)  # A dead antenna's noise stays small.
        fit = _pursue(samples, sampling)
    while (is_outdone := outdone(fit.paths[1], np.abs(fit.gains[0]))).any():
        fit = sampling.refine(samples, sampling.refine(samples, fit.paths[:, ~is_outdone]).paths)
    return fit, imbalance


def outdone(delays: Array, strengths: Array) -> Array:
    """Which paths have a stronger one at their delay."""
    return np.asarray(
        ((together(plain(delays)) > _LEAST_TOGETHER) & (strengths > strengths[:, None])).any(axis=1)
    )


@kernel
def together(delays: Array) -> Array:
    """(n, n), from 1 for paths that come at once to 0 for those that delay tells apart."""
    shares = np.empty((len(delays), len(delays)))
    for first in range(len(delays)):
        for second in range(len(delays)):
            shares[first, second] = exp(-(((delays[first] - delays[second]) / _SAME_DELAY) ** 2))
    return shares


def presumed_echoes(band: float, antennas: Array | int) -> Array | float:
    """The share of a path's power that a street's echoes add unresolved, and few antennas cannot show."""
    return _ECHO_SHARE / (1 + (band * _ECHO_DELAY) ** 2) ** 2 / (antennas - 1) ** 2


def without_a_plane_wave(beside: Array) -> Array:
    """The variance of a sine, from so much power beside its path, over the path's own."""
    return (_UNKNOWN * (beside / _NO_PLANE_WAVE) ** 3) ** 2


def _mismatch(fit: Fit, sampling: _Sampling, imbalance: float) -> Array:
    """The variance of each sine from unresolved echoes, and from errors in the antennas' gains and phases.

    More subcarriers do not average these away. The part that bends the wave front can be measured, and
    the part that tilts it is taken to be as large. `imbalance` is the variance of gains that were evened out.
    """
    count, antennas = fit.residual.shape
    freedom = antennas - 1.5  # Of one value for each antenna, less a complex gain and a real sine.
    # Twice what noise leaves, which the bound has already. One subcarrier cannot tell it from echoes.
    noise = 2 * fit.unexplained * freedom / (antennas * count**2) if count > 1 else 0.0
    beside = _beside(fit.paths[1], fit.gains[0], fit.rows, fit.columns, fit.residual, noise)
    presumed = presumed_echoes(sampling.grid.band, antennas)
    errors = (beside * (antennas / freedom) + 2 * imbalance) * (1 + 1 / freedom) + presumed
    return np.asarray(errors / (2 * sampling.aperture) + without_a_plane_wave(beside))


@kernel
def _beside(delays: Array, gains: Array, rows: Array, columns: Array, residual: Array, noise: float) -> Array:
    """For each path of a fit, the power at its delay that is no plane wave, over its own."""
    (count, antennas), shares = residual.shape, together(delays)
    beside, front = np.empty(len(gains)), np.empty(antennas, np.complex128)
    left = np.dot(np.conj(columns), residual)
    for path in range(len(gains)):
        for antenna in range(antennas):
            tap = left[path, antenna] / count
            for other in range(len(gains)):
                tap += shares[path, other] * gains[other] * rows[other, antenna]
            front[antenna] = tap * rows[path, antenna].conjugate()  # Level, for a plane wave.
        mean, in_magnitude, in_phase = front.sum() / antennas, 0.0, 0.0
        power = mean.real**2 + mean.imag**2 + 1e-60
        for value in front:
            ripple = value * mean.conjugate() * (1 / power) - 1
            in_magnitude, in_phase = in_magnitude + ripple.real**2, in_phase + ripple.imag**2
        # Echoes ripple the magnitudes as much as the phases. Errors of phase ripple those alone.
        rest = in_phase + max(in_magnitude, in_phase)
        beside[path] = min(max(rest - noise / power, 0.0) / antennas, 1e3)
    return beside
