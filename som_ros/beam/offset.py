"""What beam reports say about the error of a prediction. The error drifts, so they serve the next one."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamReport
from som_ros.radio.codebook import TAIL_DEGREES

_STRONGEST = 5  # A sweep's weaker beams add their errors and little else.


def student(values: Array) -> Array:
    """Student's t on a grid, scaled to sum 1."""
    density = (1 + values**2 / TAIL_DEGREES) ** (-(TAIL_DEGREES + 1) / 2)
    return np.asarray(density / density.sum())


def blurred(values: Array, cells: float) -> Array:
    reach = min(int(8 * cells) + 1, (len(values) - 1) // 2)
    return np.asarray(np.convolve(values, student(np.arange(-reach, reach + 1) / max(cells, 1e-3)), "same"))


def quantiles(belief: Array, grid: Array, shares: list[float]) -> Array:
    return np.asarray(np.interp(shares, np.cumsum(belief) - belief / 2, grid))


def strongest(report: BeamReport) -> tuple[Array, Array]:
    """The ids and the powers of the beams that are worth weighing."""
    order = np.argsort(-report.powers_db, kind="stable")[:_STRONGEST]
    return report.beams[order], report.powers_db[order]


def likelihood(powers_db: Array, losses: Array, deviations: Array) -> Array:
    """How well (k,) powers fit each row of (n, k) losses in dB, whatever the link's own level is."""
    levels, weights = powers_db + losses, deviations**-2.0
    level = np.average(levels, axis=1, weights=weights)
    misfit = (weights * (levels - level[:, None]) ** 2).sum(axis=1)
    density = (1 + misfit / TAIL_DEGREES) ** (-(TAIL_DEGREES + len(powers_db)) / 2)
    return np.asarray(density * np.sqrt(weights.prod(axis=1) / weights.sum(axis=1)))


class Offset:
    """A belief over a grid of errors. It may have several peaks, as a few powers often leave it."""

    def __init__(self, prior: Array, drift: float, memory: float) -> None:
        """The error moves by `drift` cells in a tenth of a second, and starts afresh every `memory` s."""
        self._prior, self._drift, self._memory = prior, drift, memory
        self._belief, self._stamp_ns = prior, 0

    def at(self, stamp_ns: int) -> Array:
        if self._belief is self._prior:
            return self._prior
        age = abs(stamp_ns - self._stamp_ns) / NANOSECONDS
        moved, kept = blurred(self._belief, self._drift * np.sqrt(10 * age)), self.trust(stamp_ns)
        return np.asarray(kept * moved / moved.sum() + (1 - kept) * self._prior)

    def trust(self, stamp_ns: int) -> float:
        """The share of the belief that the reports still hold."""
        age = abs(stamp_ns - self._stamp_ns) / NANOSECONDS
        return 0.0 if self._belief is self._prior else float(np.exp(-age / self._memory))

    def update(self, stamp_ns: int, fit: Array) -> float:
        """Gives how well the report was foreseen."""
        belief = self.at(stamp_ns) * fit
        if belief.sum() > 0:
            self._belief, self._stamp_ns = belief / belief.sum(), stamp_ns
        return float(belief.sum())
