"""One vehicle's predicted angles, corrected by beam reports through the codebook's nominal patterns."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

import numpy as np

from som_ros.beam.offset import Offset, blurred, likelihood, quantiles, strongest, student
from som_ros.beam.scheme import Estimate
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamReport
from som_ros.radio.codebook import TAIL_SCALE, Codebook
from som_ros.radio.metrics import decibels

_CELL = 0.001
_ERRORS = np.arange(-500, 501) * _CELL  # rad
_BAD_MOUNT = 0.2 * student(_ERRORS / 0.04)
_FLOOR = 0.02  # No real array has its nominal nulls.
_NEAR_NS = NANOSECONDS // 8


def fit_of(report: BeamReport, codebook: Codebook, angles: Array) -> Array:
    """The likelihood of a report's powers, were the vehicle at each of some angles."""
    beams, powers_db = strongest(report)
    losses = -decibels(codebook.gains(angles, codebook.columns(beams)) + _FLOOR)
    return likelihood(powers_db, losses, 1.0 + 0.2 * losses)


class ClosedLoop:
    def __init__(self, codebook: Codebook) -> None:
        self._codebook = codebook
        self._predictions: deque[tuple[int, float, float]] = deque(maxlen=64)  # target, angle, deviation
        self._offset: Offset | None = None
        self._deviation = 0.0  # Of the prediction that the offset began with.

    def report(self, report: BeamReport) -> None:
        apart = [abs(target_ns - report.stamp_ns) for target_ns, _, _ in self._predictions]
        if min(apart, default=np.inf) > _NEAR_NS:
            return
        targets, angles, deviations = np.array(
            sorted((target_ns - report.stamp_ns, *rest) for target_ns, *rest in self._predictions)
        ).T
        angle, deviation = np.interp(0, targets, angles), float(np.interp(0, targets, deviations))
        if self._offset is None or not self._serves(deviation):
            prior = 0.8 * student(_ERRORS / (TAIL_SCALE * deviation)) + _BAD_MOUNT
            self._offset, self._deviation = Offset(prior, 0.5 + 0.06 * deviation / _CELL, 10.0), deviation
        fit = fit_of(report, self._codebook, angle + _ERRORS)
        self._offset.update(report.stamp_ns, blurred(fit, min(deviation, 0.005) / _CELL))

    def corrected(self, estimate: Estimate, target_ns: int) -> Estimate:
        self._predictions.append((target_ns, estimate.angle, estimate.angle_std))
        if self._offset is None or not self._serves(estimate.angle_std):
            return estimate
        low, middle, high = quantiles(self._offset.at(target_ns), _ERRORS, [0.16, 0.5, 0.84])
        deviation = float(np.hypot((high - low) / 2 / TAIL_SCALE, min(estimate.angle_std, 0.005)))
        share = 1 - min(deviation / np.hypot(estimate.angle_std, middle), 1) ** 2
        weights = (1 - share) * estimate.all_weights
        weights[-1] = share
        return replace(estimate, angle=estimate.angle + middle, angle_std=deviation, weights=weights)

    def is_fresh(self, target_ns: int) -> bool:
        """Whether a correction rests on reports of the last second or so."""
        return self._offset is not None and self._offset.trust(target_ns) > 0.9

    def _serves(self, deviation: float) -> bool:
        """A GPS fix's error says nothing of a camera's, and so the other way round."""
        return 1 / 8 < deviation / self._deviation < 8 or max(deviation, self._deviation) < 0.04
