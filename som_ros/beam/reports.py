"""A beam report as a direction, through the codebook's nominal patterns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.beam.offset import likelihood, strongest
from som_ros.core.geometry import Array
from som_ros.core.messages import BeamReport
from som_ros.core.site import BeamArray
from som_ros.radio.codebook import Codebook
from som_ros.radio.metrics import decibels
from som_ros.world.tracker.directions import Direction
from som_ros.world.tracker.installation import REPORT
from som_ros.world.tracker.knocks import Knock, turn_columns
from som_ros.world.tracker.tracker import Tracker

_INFORMATIVE = 0.8  # The share of the prior variance under which a report counts as a measurement.
_FLOOR = 0.02  # Of the full gain. No real array has its nominal nulls.
_LEVEL_NOISE, _PATTERN_ERROR = 1.0, 0.15  # dB, and dB for each dB under a beam's peak
_REACH, _STEPS_PER_BEAM = 3.2, 16  # deviations about the forecast that are tried, and how finely
_MOST_STEPS = 301, 41  # in azimuth and in elevation
_OPENNESS = 0.3  # of a beam's width, added to those deviations so that the forecast does not answer itself
_LEAST_ERROR, _BENT = 0.03, 0.06  # of a beam's width: from echoes, and at even odds of a line of sight
_DETOURS = 1.5  # Their density over sines, at even odds.
_POOR_FIT = 0.01  # of the likelihood of powers that are just as expected
_FAR_TURN = 0.12  # rad of deviation, of an array whose reports all fit nothing
# of each clear link's report in the share that fit nothing, and its limit
_ASTRAY_RATE, _MOST_ASTRAY = 0.04, 0.7
_SIGNIFICANT, _LEAST_TURN = 2.0, 0.012  # deviations and sines by which a report must miss, to lie to one side
_LEAN_RATE, _LEAN_TIME = 0.25, 8.0  # of each report in its vehicle's mean, and s for which that counts
_MOST_VEHICLES, _FEWEST_VEHICLES = 0.6, 3  # that must lean alike: a share, and a count


class _Lean(NamedTuple):
    time: float
    sides: Array  # (2,) the recent mean of 1, 0 or -1
    reports: int


class Reports:
    def __init__(self, tracker: Tracker, array: BeamArray) -> None:
        self._tracker, self._codebook, self._astray = tracker, Codebook.of(array), 0.0
        self._widths = 1 / np.array(array.aperture)  # of a beam, in sines
        self._leans: dict[str, _Lean] = {}

    def take(self, time: float, report: BeamReport, clear_odds: float) -> None:
        tracker, identities = self._tracker, self._tracker.identities
        if (vehicle := identities.vehicles.get(report.vehicle_id)) is None:
            return
        forecast = tracker.forecast(report.vehicle_id, time, REPORT)
        deviations = forecast.deviations * np.cos(forecast.angles)
        spreads = np.hypot(deviations, _OPENNESS * self._widths)
        sines, variances, fit = self._fit(report, np.sin(forecast.angles), spreads)
        certainty, is_telling = 0.0, clear_odds > 1 and identities.has_range(vehicle, forecast.row, time)
        if fit > _POOR_FIT and np.isfinite(variances[0]):
            variances += self._widths**2 * (_LEAST_ERROR**2 + _BENT**2 / clear_odds)
            direction = Direction(REPORT, time, sines, variances, _DETOURS / clear_odds)
            certainty = tracker.update_vehicle(report.vehicle_id, direction)
            if is_telling:
                misses = sines - np.sin(forecast.angles)
                least = np.maximum(_SIGNIFICANT * np.sqrt(deviations**2 + variances), _LEAST_TURN)
                self._note_lean(report.vehicle_id, time, np.sign(misses) * (np.abs(misses) > least))
        if is_telling:
            self._watch(certainty)

    def _fit(self, report: BeamReport, centre: Array, spreads: Array) -> tuple[Array, Array, float]:
        """The normal likelihood that would do to a normal prior what the powers do, and how well they fit."""
        beams, powers_db = strongest(report)
        counts = np.minimum(2 * _REACH * _STEPS_PER_BEAM * spreads / self._widths, _MOST_STEPS).astype(int)
        steps = [np.linspace(-_REACH, _REACH, count) for count in counts]
        steps[1] = np.zeros(1) if self._codebook.is_line else steps[1]
        grids = [
            np.clip(c + spread * step, -1, 1) for c, spread, step in zip(centre, spreads, steps, strict=True)
        ]
        gains = self._codebook.gains_over(
            np.arcsin(grids[0]), np.arcsin(grids[1]), self._codebook.columns(beams)
        )
        losses = -decibels(gains.reshape(-1, len(beams)) + _FLOOR)
        fits = likelihood(powers_db, losses, _LEVEL_NOISE + _PATTERN_ERROR * losses).reshape(gains.shape[:2])
        posterior = fits * np.exp(-(steps[0][:, None] ** 2 + steps[1] ** 2) / 2) + 1e-300
        sines, variances = centre.copy(), np.full(2, np.inf)
        for axis in range(1 if self._codebook.is_line else 2):
            shares = posterior.sum(axis=1 - axis) / posterior.sum()
            mean = shares @ steps[axis]
            left = (
                shares @ (steps[axis] - mean) ** 2 + np.diff(steps[axis][:2])[0] ** 2 / 12
            )  # of the prior's variance
            if left < _INFORMATIVE:
                sines[axis] += spreads[axis] * mean / (1 - left)
                variances[axis] = spreads[axis] ** 2 * left / (1 - left)
        perfect = (_LEVEL_NOISE + _PATTERN_ERROR * (powers_db.max() - powers_db)) ** -2.0
        return sines, variances, float(fits.max() / np.sqrt(perfect.prod() / perfect.sum()))

    def _watch(self, certainty: float) -> None:
        """An array that has turned by a beam's width makes outliers of all reports."""
        self._astray += _ASTRAY_RATE * (1 - certainty - self._astray)
        if self._astray > _MOST_ASTRAY:
            self._reopen()

    def _note_lean(self, name: str, time: float, sides: Array) -> None:
        """One that has turned by less puts most vehicles' reports to one side, in azimuth or in elevation."""
        self._leans = {
            other: lean for other, lean in self._leans.items() if abs(time - lean.time) < _LEAN_TIME
        }
        lean = self._leans.get(name, _Lean(time, np.zeros(2), 0))
        self._leans[name] = _Lean(time, lean.sides + _LEAN_RATE * (sides - lean.sides), lean.reports + 1)
        leans = np.reshape([each.sides for each in self._leans.values() if each.reports > 2], (-1, 2))
        leaning = np.maximum((leans > 0.5).sum(axis=0), (leans < -0.5).sum(axis=0)).max()
        if leaning >= max(_MOST_VEHICLES * len(leans), _FEWEST_VEHICLES):
            self._reopen()

    def _reopen(self) -> None:
        self._astray, self._leans = 0.0, {}
        knock = Knock("beam_array", turn_columns(self._tracker.installation, REPORT), np.zeros(3))
        self._tracker.recalibrate(knock, was_followed=False, deviation=_FAR_TURN)
