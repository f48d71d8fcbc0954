"""Paths from a channel estimate: joint angle and delay by Newtonised matching pursuit."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.linalg.lapack import dgesv, zgesv  # At these sizes np.linalg spends most of its time on checks.

from som_ros.core.geometry import Array

_MAX_PATHS = 6
_NEWTON_STEPS = 2
_REACH = 128  # The search spans this many half resolution cells of delay, either way.
_BINS = 8 * _REACH  # Finer subcarriers than these tell it nothing more.


class ResolvedPaths(NamedTuple):
    """The strongest first."""

    sines: Array
    delays: Array  # s after the strongest path; the estimate's own timing offset is unknown
    powers: Array  # shares of the received power
    deviations: Array  # of the sines: the Cramer-Rao bound, were the unexplained rest noise


class _Sampling:
    """What the search needs of one set of subcarriers and antennas. Delays are in units of 1 / band."""

    def __init__(self, subcarriers: Array, antennas: int, spacing: float) -> None:
        self.band = float(np.ptp(subcarriers)) or 1.0
        self.cycle = 1 / np.diff(np.sort(subcarriers)).min(initial=self.band)
        # The exponent that each antenna gains with a path's sine, and each subcarrier with its delay.
        self.by_sine = 2j * np.pi * spacing * (np.arange(antennas) - (antennas - 1) / 2)
        self.by_delay = 2j * np.pi * (subcarriers.mean() - subcarriers) / self.band
        self.limit = 0.5 / np.maximum([[np.abs(self.by_sine).max()], [np.abs(self.by_delay).max()]], 1.0)

        self._sines = fft.fftfreq(2 * round(antennas / min(spacing, 0.5)), spacing)
        self._is_real = np.abs(self._sines) <= 1
        reach, count = min(len(subcarriers) - 1, _REACH), len(subcarriers)
        self._delays = np.arange(-reach, reach + 1) / 2
        self._order = np.argsort(subcarriers)
        bins = np.floor(subcarriers[self._order] / self.band * _BINS) if count > _BINS else np.arange(count)
        self._starts, sizes = np.unique(bins, return_index=True, return_counts=True)[1:]
        self._search = np.exp(-np.outer(self._delays, self._binned(self.by_delay) / sizes))

    def strongest(self, response: Array) -> tuple[float, float, float]:
        """The sine, delay and power of the grid's plane wave that fits best."""
        by_delay = (self._search @ self._binned(response)).astype(np.complex64)
        spectrum = np.abs(fft.fft(by_delay, len(self._sines))) * self._is_real
        row, column = divmod(int(spectrum.argmax()), len(self._sines))
        return self._sines[column], self._delays[row], float(spectrum[row, column]) ** 2 / response.size

    def _binned(self, values: Array) -> Array:
        values = values[self._order]
        return values if len(self._starts) == len(values) else np.add.reduceat(values, self._starts)


@lru_cache(maxsize=8)
def _sampling(subcarriers: bytes, antennas: int, spacing: float) -> _Sampling:
    return _Sampling(np.frombuffer(subcarriers), antennas, spacing)


def resolve_paths(response: Array, subcarriers: Array, spacing: float) -> ResolvedPaths:
    """Explain a (subcarriers, antennas) response by a few plane waves.

    Paths that differ in delay come apart even within one beam width, which the spatial
    covariance alone cannot do.
    """
    sampling = _sampling(np.asarray(subcarriers, float).tobytes(), response.shape[1], spacing)
    samples, size = response / np.linalg.norm(response), response.size
    residual, unexplained, paths = samples, 1 / size, np.zeros((2, 0))
    for count in range(min(_MAX_PATHS, max(size // 4, 1))):
        sine, delay, power = sampling.strongest(residual)
        # Noise alone peaks at about log(samples) times its mean.
        if count and power < max(2 * np.log(size) * unexplained, 1e-4):
            break
        paths = np.concatenate([paths, [[sine], [delay]]], axis=1)
        paths, gains, residual, spread = _refine(samples, sampling, paths)
        unexplained = np.vdot(residual, residual).real / size

    order = np.argsort(-np.abs(gains))
    (sines, delays), period = paths[:, order], 1 / spacing
    # Delays repeat with the subcarrier spacing. Far more paths are very late than very early.
    late = (delays - delays[0]) / sampling.band
    return ResolvedPaths(
        ((sines + period / 2) % period - period / 2).clip(-1, 1),
        late - sampling.cycle * np.floor(late / sampling.cycle + 0.25),
        np.abs(gains[order]) ** 2 * size,
        np.sqrt(spread[order] * unexplained / 2),
    )


def _refine(samples: Array, sampling: _Sampling, paths: Array) -> tuple[Array, Array, Array, Array]:
    """Gauss-Newton steps on all (2, n) sines and delays at once, with the gains projected out.

    A plane wave is a row over antennas times a column over subcarriers, and so are its derivatives.
    Their inner products therefore come from those factors alone.
    """
    count = paths.shape[1]
    identity, weight = np.eye(2 * count), 1e-6 * samples.size
    ridge, damping = weight * identity[:count, :count], 1e-7 * identity
    for step in range(_NEWTON_STEPS + 1):
        rows = np.exp(paths[0, :, None] * sampling.by_sine)
        columns = np.exp(paths[1, :, None] * sampling.by_delay)
        if step < _NEWTON_STEPS:  # The waves, then their derivatives by sine and by delay.
            rows = np.concatenate([rows, rows * sampling.by_sine, rows])
            columns = np.concatenate([columns, columns, columns * sampling.by_delay])
        back_rows, back_columns = rows.conj(), columns.conj()
        gram = back_rows.dot(rows.T) * back_columns.dot(columns.T)
        heard = (back_columns.dot(samples) * back_rows).sum(axis=1)
        inverse = zgesv(gram[:count, :count] + ridge, identity[:count, :count])[2]
        gains = inverse.dot(heard[:count])
        if step == _NEWTON_STEPS:
            break
        cross, twice = gram[count:, :count], np.concatenate([gains, gains])
        along = cross.dot(inverse)  # The part of each derivative that a change of the gains would match.
        held = cross + weight * along
        curvature = (gram[count:, count:] - along.dot(held.conj().T)) * twice
        covariance = dgesv((twice.conj()[:, None] * curvature).real + damping, identity)[2]
        move = covariance.dot((twice.conj() * (heard[count:] - held.dot(gains))).real)
        paths = paths + np.minimum(np.maximum(move.reshape(2, -1), -sampling.limit), sampling.limit)
    return paths, gains, samples - (columns.T * gains).dot(rows), np.abs(covariance.diagonal()[:count])
