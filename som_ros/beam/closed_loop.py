"""One vehicle's predicted angles, corrected by beam reports through the codebook's nominal patterns."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from som_ros.beam.elevation import ElevationModel, Elevations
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
_MEMORY = 10.0  # s
_TILT_CELL = 0.02
_TILTS = np.arange(-30, 31) * _TILT_CELL  # rad; errors of the elevation
_SAMPLES_PER_BEAM = 24  # Of a planar array's likelihood, across a beam's width.
_SHARES = ((np.arange(16) + 0.5) / 16).tolist()


def fit_of(report: BeamReport, codebook: Codebook, angles: Array) -> Array:
    """The likelihood of a report's powers, were the vehicle at each of some angles."""
    beams, powers_db = strongest(report)
    return _fit(powers_db, codebook.gains(angles, codebook.columns(beams)))


def fits_over(report: BeamReport, codebook: Codebook, angles: Array, elevations: Array) -> Array:
    """(angles, elevations) of the same, for any array."""
    beams, powers_db = strongest(report)
    gains = codebook.gains_over(angles, elevations, codebook.columns(beams))
    return _fit(powers_db, gains.reshape(-1, len(beams))).reshape(gains.shape[:2])


def _fit(powers_db: Array, gains: Array) -> Array:
    losses = -decibels(gains + _FLOOR)
    return likelihood(powers_db, losses, 1.0 + 0.2 * losses)


class _Tilt:
    """What reports say of the error in a vehicle's elevation, which a planar array also steers."""

    def __init__(self, predicted: Elevations) -> None:
        values, spread = predicted
        errors = values - np.median(values)
        prior = np.mean([student((_TILTS - error) / (TAIL_SCALE * spread)) for error in errors], axis=0)
        self._count = len(values)
        drift = 0.06 * float(np.hypot(spread, 2 * errors.std()))
        self.offset = Offset(0.8 * prior + 0.2 * student(_TILTS / 0.08), drift / _TILT_CELL + 0.2, _MEMORY)

    def serves(self, predicted: Elevations) -> bool:
        """The error of a measured elevation says nothing of one that is only the road's."""
        return len(predicted.values) == self._count

    def corrected(self, predicted: Elevations, target_ns: int) -> Elevations:
        errors = quantiles(self.offset.at(target_ns), _TILTS, _SHARES)
        return Elevations(np.median(predicted.values) + errors, _TILT_CELL / 2)


class _Prediction(NamedTuple):
    target_ns: int
    angle: float
    deviation: float
    elevations: Elevations | None  # None for a line of antennas.


class ClosedLoop:
    def __init__(self, codebook: Codebook, elevations: ElevationModel) -> None:
        self._codebook, self._elevations = codebook, elevations
        self._predictions: deque[_Prediction] = deque(maxlen=64)
        self._offset: Offset | None = None
        self._tilt: _Tilt | None = None
        self._deviation = 0.0  # Of the prediction that the offset began with.

    def report(self, report: BeamReport) -> None:
        apart = [abs(one.target_ns - report.stamp_ns) for one in self._predictions]
        if min(apart, default=np.inf) > _NEAR_NS:
            return
        targets, angles, deviations = np.array(
            sorted((one.target_ns - report.stamp_ns, one.angle, one.deviation) for one in self._predictions)
        ).T
        angle, deviation = np.interp(0, targets, angles), float(np.interp(0, targets, deviations))
        if self._offset is None or not self._serves(deviation):
            prior = 0.8 * student(_ERRORS / (TAIL_SCALE * deviation)) + _BAD_MOUNT
            self._offset, self._deviation = Offset(prior, 0.5 + 0.06 * deviation / _CELL, _MEMORY), deviation
        if elevations := self._predictions[int(np.argmin(apart))].elevations:
            fit = self._take_elevation(report, angle, self._offset.at(report.stamp_ns), elevations)
        else:
            fit = fit_of(report, self._codebook, angle + _ERRORS)
        self._offset.update(report.stamp_ns, blurred(fit, min(deviation, 0.005) / _CELL))

    def _take_elevation(
        self, report: BeamReport, angle: float, belief: Array, predicted: Elevations
    ) -> Array:
        """Learn from a report, given a belief over the angle's errors. Gives the report's fit to those."""
        if self._tilt is None or not self._tilt.serves(predicted):
            self._tilt = _Tilt(predicted)
        stride = max(int(1 / (_SAMPLES_PER_BEAM * _CELL * max(self._codebook.width, 4))), 1)
        errors, tilts = _ERRORS[::stride], self._tilt.offset.at(report.stamp_ns)
        fits = fits_over(report, self._codebook, angle + errors, np.median(predicted.values) + _TILTS)
        near = np.convolve(belief, np.ones(stride), "same")[::stride]
        self._tilt.offset.update(report.stamp_ns, blurred(near @ fits, 0.5))
        return np.asarray(np.interp(_ERRORS, errors, fits @ tilts))

    def corrected(self, estimate: Estimate, target_ns: int) -> Estimate:
        elevations = None if self._codebook.is_line else self._elevations.of(estimate)
        self._predictions.append(_Prediction(target_ns, estimate.angle, estimate.angle_std, elevations))
        if self._offset is None or not self._serves(estimate.angle_std):
            return estimate
        low, middle, high = quantiles(self._offset.at(target_ns), _ERRORS, [0.16, 0.5, 0.84])
        deviation = float(np.hypot((high - low) / 2 / TAIL_SCALE, min(estimate.angle_std, 0.005)))
        share = 1 - min(deviation / np.hypot(estimate.angle_std, middle), 1) ** 2
        weights = (1 - share) * estimate.all_weights
        weights[-1] = share
        angle, ranking = estimate.angle + middle, None
        if elevations and self._tilt and self._tilt.serves(elevations):
            ranking = self._codebook.rank_among(
                angle, deviation, *self._tilt.corrected(elevations, target_ns)
            )
        return replace(estimate, angle=angle, angle_std=deviation, weights=weights, ranking=ranking)

    def is_fresh(self, target_ns: int) -> bool:
        """Whether a correction rests on reports of the last second or so."""
        return self._offset is not None and self._offset.trust(target_ns) > 0.9

    def _serves(self, deviation: float) -> bool:
        """A GPS fix's error says nothing of a camera's, and so the other way round."""
        return 1 / 8 < deviation / self._deviation < 8 or max(deviation, self._deviation) < 0.04
