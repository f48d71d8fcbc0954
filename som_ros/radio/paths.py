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
from som_ros.core.kernel_calls import plain, plain_int
from som_ros.radio.delays import DelayGrid, delay_grid, row_powers, strongest_taps
from som_ros.radio.plane_waves import Fit, Waves, refined

MAX_PATHS = 6
_NEWTON_STEPS = 2
_WEAKEST = 1e-4  # The least share of the power in a path.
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
        self.waves = Waves(by_sine[None], by_delay(subcarriers, self.grid), np.array([0, antennas]))
        self.aperture = float(np.vdot(by_sine, by_sine).real)
        self.presumed = float(presumed_echoes(self.grid.band, antennas))
        self._sines, self._beams = _search_beams(antennas, spacing)

    def refine(self, samples: Array, paths: Array) -> Fit:
        return self.waves.refine(samples, paths, _NEWTON_STEPS)

    def extend(self, samples: Array, residual: Array, paths: Array, least: float) -> Fit | None:
        """Refine the paths with the residual's strongest wave, unless its squared sum is under `least`."""
        taps, delays = self.grid.taps(residual), self.grid.delays
        if len(taps) > _SEARCHED_DELAYS:
            chosen = strongest_taps(taps, _SEARCHED_DELAYS)
            taps, delays = taps[chosen], delays[chosen]
        return _extended(self.waves, samples, paths, taps.dot(self._beams), delays, self._sines, least)


def by_delay(subcarriers: Array, grid: DelayGrid) -> Array:
    """The exponent that each subcarrier gains with a path's delay, in units of 1 / band."""
    return np.asarray(2j * np.pi * (subcarriers.mean() - subcarriers) / grid.band)


@kernel
def _extended(
    waves: Waves, samples: Array, paths: Array, spectrum: Array, delays: Array, sines: Array, least: float
) -> Fit | None:
    peak, highest, values = 0, -1.0, spectrum.ravel()
    for index in range(len(values)):
        power = np.float64(values[index].real ** 2 + values[index].imag ** 2)
        if power > highest:
            peak, highest = index, power
    if highest < least:
        return None
    more = np.empty((2, paths.shape[1] + 1))
    for path in range(paths.shape[1]):
        more[0, path], more[1, path] = paths[0, path], paths[1, path]
    more[0, -1], more[1, -1] = sines[peak % len(sines)], delays[peak // len(sines)]
    return refined(waves, samples, more, plain_int(_NEWTON_STEPS))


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
    samples, grid = plain(response * np.vdot(response, response).real ** -0.5, complex), sampling.grid
    fit = _pursue(samples, sampling)
    unexplained, imbalance = fit.unexplained, 0.0
    if samples.shape[1] <= FEW_ANTENNAS and outdone(fit.paths[1], np.abs(fit.gains[0])).any():
        fit, imbalance = _one_at_each_delay(samples, sampling, fit)

    powers, variances = _powers_and_variances(fit, sampling.aperture, sampling.presumed, imbalance)
    return in_order(fit.paths, powers, variances, unexplained, grid, spacing)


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
    size, fit = samples.size, sampling.extend(samples, samples, np.empty((2, 0)), -1.0)
    assert fit
    for _ in range(min(MAX_PATHS, size // 4) - 1):
        # Noise alone peaks at about log(samples) times its mean.
        least = max(2 * log(size) * fit.unexplained, _WEAKEST * size)
        if not (extended := sampling.extend(samples, fit.residual, fit.paths, least)):
            break
        fit = extended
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


@kernel
def without_a_plane_wave(beside: Array) -> Array:
    """The variance of a sine, from so much power beside its path, over the path's own."""
    return (_UNKNOWN * (beside / _NO_PLANE_WAVE) ** 3) ** 2


@kernel
def _powers_and_variances(
    fit: Fit, aperture: float, presumed: float, imbalance: float
) -> tuple[Array, Array]:
    """Of each path and its sine. `imbalance` is the variance of gains that were evened out.

    More subcarriers do not average away unresolved echoes, or errors in the antennas' gains and phases.
    """
    count, antennas = fit.residual.shape
    freedom = antennas - 1.5  # Of one value for each antenna, less a complex gain and a real sine.
    # Twice what noise leaves, which the bound has already. One subcarrier cannot tell it from echoes.
    noise = 2 * fit.unexplained * freedom / (antennas * count**2) if count > 1 else 0.0
    beside = _beside(fit.paths[1], fit.gains[0], fit.rows, fit.columns, fit.residual, noise)
    powers, variances = np.empty(len(beside)), without_a_plane_wave(beside)
    for path, gain in enumerate(fit.gains[0]):
        errors = (beside[path] * (antennas / freedom) + 2 * imbalance) * (1 + 1 / freedom) + presumed
        bound = fit.spread[path] * (fit.unexplained / (count * antennas) / 2)
        powers[path] = (gain.real**2 + gain.imag**2) * count * antennas
        variances[path] = max(bound, errors / (2 * aperture) + variances[path])
    return powers, variances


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
