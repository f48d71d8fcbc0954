"""Paths from the channel estimate of any array: paths.py's pursuit, with a gain for each group of antennas.

A path's parameters are its delay and its direction's components along the axes that the groups span, the
sine first. The others are found only so that the sine is right.
"""

from __future__ import annotations

from math import log
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import plain
from som_ros.core.limits import check_count
from som_ros.radio.delays import DelayGrid, delay_grid, strongest_taps
from som_ros.radio.panel import Panel
from som_ros.radio.paths import (
    FEW_ANTENNAS,
    MAX_PATHS,
    ResolvedPaths,
    in_order,
    outdone,
    presumed_echoes,
    together,
    without_a_plane_wave,
)

_NEWTON_STEPS = 3
_SEARCHED_DELAYS = 16
_STEPS_PER_BEAM = 4  # Of the grid of directions.
_MAX_SEARCHED = 1 << 23  # directions times antennas, which take 64 MB


class _Fit(NamedTuple):
    paths: Array  # (axes + 1, n), the delays last, in units of 1 / band
    gains: Array  # (groups, n)
    rows: Array  # (n, antennas) of size 1
    columns: Array  # (n, subcarriers) of size 1
    residual: Array
    unexplained: float
    spread: Array  # The sines' Cramer-Rao bounds, for noise of variance 2.


class PanelResolver:
    def __init__(self, panel: Panel) -> None:
        self._order, self._pitch = np.concatenate(panel.groups), panel.pitch
        self._places = panel.places[self._order]
        self._sizes = np.array([len(group) for group in panel.groups])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._group_of = np.repeat(np.arange(len(self._sizes)), self._sizes)
        self._by_direction = 2j * np.pi * self._places.T
        self._is_few = bool(self._sizes.max() <= FEW_ANTENNAS * 2 ** (self._places.shape[1] - 1))
        self._widths, self._directions = panel.widths, search_grid(panel)
        beams = np.exp(-(self._directions @ self._by_direction).T).astype(np.complex64)
        self._beams = np.split(beams, self._starts[1:])

    def resolve(self, response: Array, subcarriers: Array) -> ResolvedPaths:
        """Explain a (subcarriers, antennas) response by a few plane waves."""
        grid = delay_grid(subcarriers, response.shape[1])
        by_delay = 2j * np.pi * (subcarriers.mean() - subcarriers) / grid.band
        samples = response[:, self._order] / np.vdot(response, response).real ** 0.5
        fit = self._pursue(samples, grid, by_delay)
        while self._is_few and (is_outdone := outdone(fit.paths[-1], self._powers(fit))).any():
            fit = self._refine(samples, by_delay, fit.paths[:, ~is_outdone])

        # What each antenna hears at each path's delay.
        waves = fit.rows * fit.gains.T[:, self._group_of]
        taps = together(plain(fit.paths[-1])) @ waves + fit.columns.conj() @ fit.residual / len(samples)
        bounds = fit.spread * (fit.unexplained / samples.size / 2)
        variances = np.maximum(bounds, self._mismatch(fit, taps, grid)) + self._rivalry(fit, taps)
        paths, powers = fit.paths[[0, -1]], self._powers(fit)
        return in_order(paths, powers, variances, fit.unexplained, grid, self._pitch)

    def _powers(self, fit: _Fit) -> Array:
        return np.asarray(self._sizes @ np.abs(fit.gains) ** 2 * len(fit.residual))

    def _spectra(self, taps: Array) -> Array:
        """(n, directions): the power of some (n, antennas) taps that each of the grid's waves explains."""
        parts = zip(np.split(taps.astype(np.complex64), self._starts[1:], axis=1), self._beams, strict=True)
        return np.asarray(sum(np.abs(part @ beams) ** 2 / len(beams) for part, beams in parts))

    def _strongest(self, values: Array, grid: DelayGrid) -> tuple[Array, float]:
        """The grid's wave that fits (subcarriers, antennas) values best, and the power that it explains."""
        taps = grid.taps(values)
        chosen = strongest_taps(taps, _SEARCHED_DELAYS)
        spectra = self._spectra(taps[chosen])
        row, column = divmod(int(spectra.argmax()), len(self._directions))
        path = np.append(self._directions[column], grid.delays[chosen[row]])[:, None]
        return path, float(spectra[row, column]) / len(values)

    def _pursue(self, samples: Array, grid: DelayGrid, by_delay: Array) -> _Fit:
        """Add the strongest wave that is left, and refine them all, until only noise is left."""
        size, groups = samples.size, len(self._sizes)
        fit = self._refine(samples, by_delay, self._strongest(samples, grid)[0])
        for _ in range(min(MAX_PATHS, size // (4 * groups)) - 1):
            rest = fit.residual
            if self._is_few:  # They cannot show two waves at one delay, so the next is sought at another.
                basis = np.linalg.qr(fit.columns.T)[0]
                rest = rest - basis @ (basis.conj().T @ rest)
            path, power = self._strongest(rest, grid)
            # Noise alone peaks at about log(samples) times its mean in one group, and others add their means.
            if power < max(2 * (log(size) + groups - 1) * np.vdot(rest, rest).real / size, 1e-4):
                break
            fit = self._refine(samples, by_delay, np.concatenate([fit.paths, path], axis=1))
        return fit

    def _refine(self, samples: Array, by_delay: Array, paths: Array) -> _Fit:
        """Gauss-Newton steps on all paths at once, with each group's gains projected out."""
        kinds, count = paths.shape
        # A wave and its derivatives, as factors over antennas and over subcarriers.
        level = np.ones((1, len(self._order)))
        row_factors = np.concatenate([level, self._by_direction, level])[:, None]
        column_factors = (by_delay ** (np.arange(kinds + 1) == kinds)[:, None])[:, None]
        most = 0.5 / np.maximum(np.append(np.abs(self._by_direction).max(axis=1), np.abs(by_delay).max()), 1)
        ridge = 1e-6 * len(samples) * self._sizes[:, None, None] * np.eye(count)
        for step in range(_NEWTON_STEPS + 1):
            rows, columns = np.exp(paths[:-1].T @ self._by_direction), np.exp(paths[-1, :, None] * by_delay)
            if step < _NEWTON_STEPS:
                rows = (rows * row_factors).reshape(-1, rows.shape[1])
                columns = (columns * column_factors).reshape(-1, columns.shape[1])
            products = np.add.reduceat(rows.T.conj()[:, :, None] * rows.T[:, None], self._starts)
            gram = products * (columns.conj() @ columns.T)
            heard = np.add.reduceat((columns.conj() @ samples * rows.conj()).T, self._starts)[..., None]
            inverse = np.linalg.inv(gram[:, :count, :count] + ridge)
            gains = inverse @ heard[:, :count]
            if step == _NEWTON_STEPS:
                break
            cross, each = gram[:, count:, :count], np.tile(gains, (1, kinds, 1))
            free = gram[:, count:, count:] - cross @ inverse @ cross.conj().swapaxes(1, 2)
            curvature = (each.conj() * free * each.swapaxes(1, 2)).real.sum(axis=0)
            covariance = np.linalg.inv(curvature + 1e-7 * np.eye(kinds * count))
            move = covariance @ (each.conj() * (heard[:, count:] - cross @ gains)).real.sum(axis=0)
            paths = paths + move.reshape(kinds, count).clip(-most[:, None], most[:, None])
        residual = samples - columns.T @ (rows * gains[self._group_of, :, 0].T)
        unexplained, spread = float(np.vdot(residual, residual).real), np.abs(covariance.diagonal()[:count])
        return _Fit(paths, gains[..., 0], rows, columns, residual, unexplained, spread)

    def _mismatch(self, fit: _Fit, taps: Array, grid: DelayGrid) -> Array:
        """The variance of each sine from unresolved echoes, and from errors in gains and phases.

        As for a line, the part that bends each group's front is measured, and the part that tilts it is taken
        to be as large. Antennas' errors average out over the groups. An echo, which they share, does not.
        """
        count, axes = len(fit.residual), self._places.shape[1]
        fronts = taps * fit.rows.conj()  # Level within each group, for a plane wave.
        means = np.add.reduceat(fronts, self._starts, axis=1) / self._sizes
        powers = np.abs(means) ** 2 + 1e-60
        total = powers @ self._sizes
        ripples = fronts * np.exp(-1j * np.angle(means))[:, self._group_of] - np.abs(means)[:, self._group_of]
        in_magnitude, in_phase = ((part**2).sum(axis=1) / total for part in (ripples.real, ripples.imag))

        groups = total**2 / ((powers * self._sizes) ** 2).sum(axis=1)  # How many count, as some may be weak.
        antennas = total**2 / (powers**2 @ self._sizes)
        freedom = np.maximum(antennas - groups - axes / 2, 0.5)
        rest = in_phase + np.maximum(in_magnitude, in_phase)
        # Twice what noise leaves, which the bound has already. One subcarrier cannot tell it from echoes.
        noise = 2 * fit.unexplained * (1 - (len(self._sizes) + axes / 2) / len(self._order)) / count**2
        beside = np.clip(rest - (noise / total if count > 1 else 0), 0, 1e3)
        shared = np.minimum(2 * in_magnitude, beside)
        errors = (beside + shared * (groups - 1)) * antennas / freedom * (1 + 1 / freedom)
        errors += presumed_echoes(grid.band, np.maximum(antennas / groups, 2)) * groups

        weights = (powers / total[:, None] * antennas[:, None])[:, self._group_of]
        information = (2 * np.pi) ** 2 * np.einsum("pn,ni,nj->pij", weights, self._places, self._places)
        tilts = np.linalg.inv(information + 1e-9 * np.eye(axes))[:, 0, 0]
        return np.asarray(errors * tilts / 2 + without_a_plane_wave(beside))

    def _rivalry(self, fit: _Fit, taps: Array) -> Array:
        """The variance of each sine from other lobes that fit about as well, as a sparse array's may."""
        spectra, energies = self._spectra(taps), (np.abs(taps) ** 2).sum(axis=1, keepdims=True)
        apart, period = self._directions - fit.paths[:-1].T[:, None], 1 / self._pitch
        if period <= 2:
            apart[..., 0] = (apart[..., 0] + period / 2) % period - period / 2
        # The grid misses a peak by up to this share, so closer fits are as good as each other.
        misfits = np.maximum(1 - spectra / (energies + 1e-60), 0.05 * self._places.shape[1])
        freedom = max(self._sizes.max() - 1 - self._places.shape[1] / 2, 1)
        chances = (misfits.min(axis=1, keepdims=True) / misfits) ** (2 * freedom)
        is_other = (np.abs(apart) > self._widths).any(axis=2)
        return np.asarray((chances * is_other * apart[..., 0] ** 2).sum(axis=1) / chances.sum(axis=1))


def search_grid(panel: Panel) -> Array:
    """(n, axes) components of the directions that a wave can come from, each once."""
    steps, antennas = panel.widths / _STEPS_PER_BEAM, len(panel.places)
    reaches = np.append(min(0.5 / panel.pitch, 1), np.ones(len(steps) - 1))
    counts = np.ceil(2 * reaches / steps).astype(int) + 1
    check_count(int(counts.prod()) * antennas, _MAX_SEARCHED, "directions times antennas of csi_array")
    axes = (np.linspace(-reach, reach, count) for reach, count in zip(reaches, counts, strict=True))
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(steps))
    beyond = np.linalg.norm(grid, axis=1) - 1
    return np.asarray(grid[(np.abs(beyond) if len(steps) == 3 else beyond) <= steps.max()])
