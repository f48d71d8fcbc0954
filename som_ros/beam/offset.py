"""What beam reports say about the error of a prediction. The error drifts, so they serve the next one."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamReport
from som_ros.radio.codebook import TAIL_DEGREES
from som_ros.world.tracker.kalman import apply_gain, decay, projected, restart
from som_ros.world.tracker.state import FREE, HYPOTHESIS, STATES, Filters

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


CELL = 0.125  # scales of a regressor's answer
ERRORS = np.arange(-80, 81) * CELL  # The grid of such an answer's errors, in its scales.
PRIOR = student(ERRORS)
_PRIOR_VARIANCE = float(PRIOR @ ERRORS**2)
_MEMORY = 1.2  # s: an offset's correlation time. Chosen on DeepSense's scenarios 1 and 3.
_NARROWED = 0.99  # of the variance. A report that leaves more is like no normal measurement.
_STATE = 0  # of a row, which holds the offset. The others are unused.
_GRADIENT = np.eye(STATES)[_STATE]


class Offsets:
    """Each vehicle's offset from a regressor's answer: a Gauss-Markov process, in a row of a bank of filters.

    A belief is Student's t with that row's mean and variance.
    """

    def __init__(self) -> None:
        self._filters = Filters(parameters=1, sensors=1)
        self._rows: dict[str, int] = {}
        self._stamps_ns: dict[str, int] = {}

    def trust(self, name: str, stamp_ns: int) -> float:
        """The share of the offset at the last report that is left."""
        if name not in self._rows:
            return 0.0
        return float(np.exp(-abs(stamp_ns - self._stamps_ns[name]) / NANOSECONDS / _MEMORY))

    def at(self, name: str, stamp_ns: int) -> Array:
        """The chance of each of the ERRORS."""
        if name not in self._rows:
            return PRIOR
        (mean, variance), kept = self._moments(self._rows[name]), self.trust(name, stamp_ns)
        return student((ERRORS - kept * mean) / np.sqrt(1 + kept**2 * (variance / _PRIOR_VARIANCE - 1)))

    def update(self, name: str, stamp_ns: int, fit: Array) -> float:
        """Take in a report's likelihood at each of the ERRORS. Gives how well the report was foreseen."""
        posterior, kept = self.at(name, stamp_ns) * fit, self.trust(name, stamp_ns)
        if not (evidence := float(posterior.sum())) > 0:
            return 0.0
        if name not in self._rows:
            self._rows[name] = int(self._filters.free_rows(1)[0])
            self._filters.facts["role"][self._rows[name]] = HYPOTHESIS
        bank, row, self._stamps_ns[name] = self._filters.bank, self._rows[name], stamp_ns
        decay(bank, row, _STATE, kept, math.sqrt(_PRIOR_VARIANCE))
        before, variance = self._moments(row)
        mean = float(posterior @ ERRORS) / evidence
        left = (float(posterior @ (ERRORS - mean) ** 2) / evidence + CELL**2 / 12) / variance
        if left < _NARROWED:  # The normal measurement that would do to a normal prior what the powers do.
            shared, through = projected(bank, row, _GRADIENT)
            apply_gain(bank, row, shared, through, (mean - before) / (1 - left), variance / (1 - left), 1.0)
        else:  # The powers point into a tail, as when the position has jumped.
            restart(bank, row, _STATE, mean, math.sqrt(left * variance))
        return evidence

    def forget(self, name: str) -> None:
        if name in self._rows:
            self._filters.facts["role"][self._rows.pop(name)] = FREE
            del self._stamps_ns[name]

    def _moments(self, row: int) -> tuple[float, float]:
        bank = self._filters.bank
        return float(bank.means[row, _STATE]), float(bank.covariances[row, _STATE, _STATE])
