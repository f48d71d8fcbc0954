"""Paths from the channel estimate of any array: paths.py's pursuit, with a gain for each group of antennas.

A path's parameters are its delay and its direction's components along the axes that the groups span, the
sine first. The others are found only so that the sine is right.
"""

from __future__ import annotations

from math import log

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import plain
from som_ros.core.limits import check_count
from som_ros.radio.delays import DelayGrid, delay_grid, strongest_taps
from som_ros.radio.panel import Panel
from som_ros.radio.paths import (
    FEW_ANTENNAS,
    MAX_PATHS,
    ResolvedPaths,
    by_delay,
    in_order,
    outdone,
    presumed_echoes,
    together,
    without_a_plane_wave,
)
from som_ros.radio.plane_waves import Fit, Waves, at_other_delays

_NEWTON_STEPS = 3
_SEARCHED_DELAYS = 16
_STEPS_PER_BEAM = 4  # Of the grid of directions.
_MAX_SEARCHED = 1 << 23  # directions times antennas, which take 64 MB
_GRID_MISFIT = 0.05  # of a path's power, for each axis


class PanelResolver:
    def __init__(self, panel: Panel) -> None:
        self._order, self._pitch = np.concatenate(panel.groups), panel.pitch
        self._positions = panel.positions[self._order]
        self._sizes = np.array([len(group) for group in panel.groups])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._group_of = np.repeat(np.arange(len(self._sizes)), self._sizes)
        self._by_direction = plain(2j * np.pi * self._positions.T, complex)
        self._is_few = bool(self._sizes.max() <= FEW_ANTENNAS * 2 ** (self._positions.shape[1] - 1))
        self._widths, self._directions = panel.widths, search_grid(panel)
        beams = np.exp(-(self._directions @ self._by_direction).T).astype(np.complex64)
        self._beams, self._bounds = np.ascontiguousarray(beams), np.append(self._starts, len(self._order))

    def resolve(self, response: Array, subcarriers: Array) -> ResolvedPaths:
        """Explain a (subcarriers, antennas) response by a few plane waves."""
        grid = delay_grid(subcarriers, response.shape[1])
        waves = Waves(self._by_direction, by_delay(subcarriers, grid), self._bounds)
        samples = response.take(self._order, axis=1) / np.vdot(response, response).real ** 0.5
        fit = self._pursue(samples, grid, waves)
        while self._is_few and (is_outdone := outdone(fit.paths[-1], self._powers(fit))).any():
            fit = waves.refine(samples, fit.paths[:, ~is_outdone], _NEWTON_STEPS)

        # What each antenna hears at each path's delay.
        fitted = fit.rows * fit.gains.T[:, self._group_of]
        taps = together(plain(fit.paths[-1])) @ fitted + fit.columns.conj() @ fit.residual / len(samples)
        bounds = fit.spread * (fit.unexplained / samples.size / 2)
        variances = np.maximum(bounds, self._mismatch(fit, taps, grid)) + self._rivalry(fit, taps)
        paths, powers = fit.paths[[0, -1]], self._powers(fit)
        return in_order(paths, powers, variances, fit.unexplained, grid, self._pitch)

    def _powers(self, fit: Fit) -> Array:
        return np.asarray(self._sizes @ np.abs(fit.gains) ** 2 * len(fit.residual))

    def _spectra(self, taps: Array) -> Array:
        """(n, directions): the power of some (n, antennas) taps that each of the grid's waves explains."""
        return group_spectra(plain(taps, np.complex64), self._beams, self._bounds)

    def _strongest(self, values: Array, grid: DelayGrid) -> tuple[Array, float]:
        """The grid's wave that fits (subcarriers, antennas) values best, and the power that it explains."""
        taps = grid.taps(values)
        chosen = strongest_taps(taps, _SEARCHED_DELAYS)
        spectra = self._spectra(taps[chosen])
        row, column = divmod(int(spectra.argmax()), len(self._directions))
        path = np.append(self._directions[column], grid.delays[chosen[row]])[:, None]
        return path, float(spectra[row, column]) / len(values)

    def _pursue(self, samples: Array, grid: DelayGrid, waves: Waves) -> Fit:
        """Add the strongest wave that is left, and refine them all, until only noise is left."""
        size, groups = samples.size, len(self._sizes)
        fit = waves.refine(samples, self._strongest(samples, grid)[0], _NEWTON_STEPS)
        for _ in range(min(MAX_PATHS, size // (4 * groups)) - 1):
            rest = fit.residual
            if self._is_few:  # They cannot show two waves at one delay, so the next is sought at another.
                rest = at_other_delays(rest, fit.columns)
            path, power = self._strongest(rest, grid)
            # Noise alone peaks at about log(samples) times its mean in one group, and others add their means.
            if power < max(2 * (log(size) + groups - 1) * np.vdot(rest, rest).real / size, 1e-4):
                break
            fit = waves.refine(samples, np.concatenate([fit.paths, path], axis=1), _NEWTON_STEPS)
        return fit

    def _mismatch(self, fit: Fit, taps: Array, grid: DelayGrid) -> Array:
        """The variance of each sine from unresolved echoes, and from errors in gains and phases.

        As for a line, the part that bends each group's front is measured, and the part that tilts it is taken
        to be as large. Antennas' errors average out over the groups. An echo, which they share, does not.
        """
        count, axes = len(fit.residual), self._positions.shape[1]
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
        information = (2 * np.pi) ** 2 * np.einsum("pn,ni,nj->pij", weights, self._positions, self._positions)
        tilts = np.linalg.inv(information + 1e-9 * np.eye(axes))[:, 0, 0]
        return np.asarray(errors * tilts / 2 + without_a_plane_wave(beside))

    def _rivalry(self, fit: Fit, taps: Array) -> Array:
        """The variance of each sine from other lobes that fit about as well, as a sparse array's may."""
        spectra, energies = self._spectra(taps), (np.abs(taps) ** 2).sum(axis=1, keepdims=True)
        apart, period = self._directions - fit.paths[:-1].T[:, None], 1 / self._pitch
        if period <= 2:
            apart[..., 0] = (apart[..., 0] + period / 2) % period - period / 2
        # The grid misses a peak by up to this share, so closer fits are as good as each other.
        misfits = np.maximum(1 - spectra / (energies + 1e-60), _GRID_MISFIT * self._positions.shape[1])
        freedom = max(self._sizes.max() - 1 - self._positions.shape[1] / 2, 1)
        chances = (misfits.min(axis=1, keepdims=True) / misfits) ** (2 * freedom)
        is_other = (np.abs(apart) > self._widths).any(axis=2)
        return np.asarray((chances * is_other * apart[..., 0] ** 2).sum(axis=1) / chances.sum(axis=1))


@kernel
def group_spectra(taps: Array, beams: Array, bounds: Array) -> Array:
    """(n, directions): the power of (n, antennas) taps on (antennas, directions) beams, of all groups."""
    spectra = np.zeros((len(taps), beams.shape[1]), np.float32)
    for group in range(len(bounds) - 1):
        first, end = bounds[group], bounds[group + 1]
        correlations, share = (
            np.dot(taps[:, first:end].copy(), beams[first:end]),
            np.float32(1 / (end - first)),
        )
        for row in range(len(taps)):
            for column in range(beams.shape[1]):
                spectra[row, column] += share * (
                    correlations[row, column].real ** 2 + correlations[row, column].imag ** 2
                )
    return spectra


def search_grid(panel: Panel) -> Array:
    """(n, axes) components of the directions that a wave can come from, each once."""
    steps, antennas = panel.widths / _STEPS_PER_BEAM, len(panel.positions)
    reaches = np.append(min(0.5 / panel.pitch, 1), np.ones(len(steps) - 1))
    counts = np.ceil(2 * reaches / steps).astype(int) + 1
    check_count(int(counts.prod()) * antennas, _MAX_SEARCHED, "directions times antennas of csi_array")
    axes = (np.linspace(-reach, reach, count) for reach, count in zip(reaches, counts, strict=True))
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(steps))
    beyond = np.linalg.norm(grid, axis=1) - 1
    return np.asarray(grid[(np.abs(beyond) if len(steps) == 3 else beyond) <= steps.max()])
