"""Wave fronts across an array, and how they depart from plane waves.

A front is each antenna's gain at the strongest delay of one channel estimate.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array
from som_ros.radio.panel import Panel
from som_ros.radio.panel_paths import search_grid

_TINY = 1e-12


class Ripples(NamedTuple):
    values: Array  # (n, antennas) fronts over their plane waves, less 1: in magnitude, and j times in phase
    shares: Array  # (n, antennas) the power of the antenna's group, over the groups' mean

    @property
    def misfits(self) -> Array:
        """(n,) the share of each front's power that is no plane wave."""
        beside = (self.shares * np.abs(self.values) ** 2).mean(axis=1)
        return np.asarray(beside / (1 + beside))


class PlaneWaves:
    """Those of one array. Each has a direction, and a complex gain in each of the panel's groups."""

    def __init__(self, panel: Panel) -> None:
        self._panel, self._wavenumbers = panel, 2 * np.pi * panel.positions
        self._members = np.zeros((len(panel.positions), len(panel.groups)))
        for index, group in enumerate(panel.groups):
            self._members[group, index] = 1
        self._averaging = self._members / self._members.sum(axis=0)
        self._to_ramp = np.linalg.pinv(self._wavenumbers)
        # Whether a plane wave stays one whatever ramp is added. Or else its sine may leave the range.
        self.has_every_ramp = panel.positions.shape[1] == 1 and panel.pitch >= 0.5
        # How many of the antennas' phases no plane wave can mimic.
        self.bends = max(len(self._wavenumbers) - len(panel.groups) - self._wavenumbers.shape[1], 0)
        self.freedom = self.bends + len(self._wavenumbers) - len(panel.groups)  # With their magnitudes.
        # The variance of a sine, for a unit variance of each antenna's phase.
        self.tilt = float(self._to_ramp[0] @ self._to_ramp[0])

    def group_means(self, values: Array) -> Array:
        """For each of (..., antennas) values, the mean of its group."""
        return np.asarray(values @ self._averaging @ self._members.T)

    def bend(self, phases: Array) -> Array:
        """What is left of each antenna's phase without the groups' means and the least-squares ramp."""
        return np.asarray(phases - self.group_means(phases) - self._wavenumbers @ (self._to_ramp @ phases))

    def level(self, sines: Array) -> Array:
        """(n, antennas) waves from in front of the array, at no elevation."""
        ahead = np.sqrt(1 - sines**2) * self._panel.has_depth
        phases = np.outer(sines, self._wavenumbers[:, 0]) + np.outer(ahead, self._wavenumbers[:, -1])
        return np.asarray(np.exp(1j * phases))

    def ripples(self, fronts: Array) -> Ripples:
        """Of (n, antennas) fronts, each against the plane wave that fits it best."""
        directions, beams = self._grid
        parts = zip(self._panel.groups, beams, strict=True)
        single = fronts.astype(np.complex64)
        spectra = sum(np.abs(single[:, group] @ part) ** 2 / len(group) for group, part in parts)
        level = fronts * np.exp(-1j * (directions[np.argmax(spectra, axis=1)] @ self._wavenumbers.T))
        means = self.group_means(level)
        powers = np.abs(means) ** 2 + _TINY
        # One Newton step leads from the grid to the peak.
        weighted = self._wavenumbers.T * powers[:, None]
        curvatures = weighted @ self._wavenumbers + _TINY * np.eye(self._wavenumbers.shape[1])
        moves = np.linalg.solve(curvatures, weighted @ np.angle(level * means.conj())[..., None])
        level = level * np.exp(-1j * (moves[..., 0] @ self._wavenumbers.T))
        means = self.group_means(level)
        powers = np.abs(means) ** 2 + _TINY
        return Ripples(level * means.conj() / powers - 1, powers / powers.mean(axis=1, keepdims=True))

    @cached_property
    def _grid(self) -> tuple[Array, list[Array]]:
        """Directions, and each group's (antennas, directions) weights."""
        directions = search_grid(self._panel)
        phases = (
            (self._wavenumbers[group] @ directions.T).astype(np.float32) for group in self._panel.groups
        )
        return directions, [np.exp(-1j * part) for part in phases]
