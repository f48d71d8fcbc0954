"""Paths from a channel estimate: joint angle and delay by Newtonised matching pursuit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array
from som_ros.radio.arrays import dft_sines, steering

_MAX_PATHS = 6
_NEWTON_STEPS = 2


class ResolvedPaths(NamedTuple):
    """The strongest first."""

    sines: Array
    delays: Array  # s after the strongest path; the estimate's own timing offset is unknown
    powers: Array  # shares of the received power
    deviations: Array  # of the sines: the Cramer-Rao bound, were the unexplained rest noise


def resolve_paths(response: Array, subcarriers: Array, spacing: float) -> ResolvedPaths:
    """Explain a (subcarriers, antennas) response by a few plane waves.

    Paths that differ in delay come apart even within one beam width, which the spatial
    covariance alone cannot do.
    """
    count, antennas = response.shape
    band = float(np.ptp(subcarriers)) or 1.0
    # The phase that each sample gains with a path's sine, and with its delay times the band.
    slopes = (
        2
        * np.pi
        * np.stack(
            np.meshgrid(
                spacing * (np.arange(antennas) - (antennas - 1) / 2),
                (subcarriers.mean() - subcarriers) / band,
            )
        ).reshape(2, -1)
    )
    sines = dft_sines(4 * antennas) * min(1.0, 0.5 / spacing)
    reach = min(count - 1, 128)
    delays = np.arange(-reach, reach + 1) / 2
    by_delay, by_sine = (
        np.exp(-1j * np.outer(delays, slopes[1, ::antennas])),
        steering(-sines, antennas, spacing).T,
    )

    samples = response.ravel() / np.linalg.norm(response)
    residual, paths = samples, np.zeros((0, 2))
    for _ in range(min(_MAX_PATHS, max(samples.size // 4, 1))):
        spectrum = np.abs(by_delay @ residual.reshape(count, antennas) @ by_sine) ** 2 / count
        row, column = np.unravel_index(np.argmax(spectrum), spectrum.shape)
        # Noise alone peaks at about log(samples) times its mean.
        floor = max(2 * np.log(samples.size) * np.mean(np.abs(residual) ** 2), 1e-4)
        if len(paths) and spectrum[row, column] < floor:
            break
        paths = np.vstack([paths, [sines[column], delays[row]]])
        paths, gains, residual, spread = _refine(samples, slopes, paths)

    order = np.argsort(-np.abs(gains))
    period = 1 / spacing
    # Delays repeat with the subcarrier spacing. Far more paths are very late than very early.
    cycle = 1 / np.diff(np.sort(subcarriers)).min(initial=band)
    late = (paths[order, 1] - paths[order[0], 1]) / band
    return ResolvedPaths(
        np.clip((paths[order, 0] + period / 2) % period - period / 2, -1, 1),
        late - cycle * np.floor(late / cycle + 0.25),
        np.abs(gains[order]) ** 2 * samples.size,
        np.sqrt(spread[order] * np.mean(np.abs(residual) ** 2) / 2),
    )


def _refine(samples: Array, slopes: Array, paths: Array) -> tuple[Array, Array, Array, Array]:
    """Gauss-Newton steps on all (sine, delay) pairs at once, with the gains projected out."""
    limit = 0.5 / np.maximum(np.abs(slopes).max(axis=1), 1.0)
    for step in range(_NEWTON_STEPS + 1):
        waves = np.exp(1j * paths @ slopes).T
        gram = waves.conj().T @ waves + 1e-6 * samples.size * np.eye(len(paths))
        inverse = np.linalg.solve(gram, waves.conj().T)
        gains = inverse @ samples
        residual = samples - waves @ gains
        if step == _NEWTON_STEPS:
            break
        jacobian = (1j * (waves * gains)[:, :, None] * slopes.T[:, None, :]).reshape(samples.size, -1)
        jacobian -= waves @ (inverse @ jacobian)
        covariance = np.linalg.inv((jacobian.conj().T @ jacobian).real + 1e-7 * np.eye(paths.size))
        move = covariance @ (jacobian.conj().T @ residual).real
        paths = paths + np.clip(move.reshape(-1, 2), -limit, limit)
    return paths, gains, residual, np.diag(covariance)[::2]
