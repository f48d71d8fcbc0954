"""What a pole expects of its link to a vehicle, and when another pole's link is to be preferred.

A link's merit is its best beam's expected SNR, less one deviation, less 20 dB times the chance of a blockage
that starts up to 0.15 s after the target. Without `gains_db`, the SNR is the last `absolute` beam report's,
or else free space's.

From a merit of 25 dB a vehicle stays. From 3 dB it moves to a pole that is 6 dB better, at least 0.5 s after
the last switch. Under 3 dB it moves at once to one that is 4 dB better.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.constants import speed_of_light

from som_ros.core.geometry import NANOSECONDS
from som_ros.core.limits import MAX_DECIBELS
from som_ros.core.messages import BeamPrediction, BeamReport, Status
from som_ros.core.site import BeamArray
from som_ros.radio.metrics import decibels
from som_ros.radio.traced import SERVED_RANGE, relative_noise

_MEASURED_NS = 6 * NANOSECONDS // 10  # for which a report stands. A radio may sweep only twice a second.
_MEASURED_STD, _GUESSED_STD = 2.0, 8.0  # dB, assumed: of a power a slot ago, and of free space in a street
_SHADOW = 20.0  # dB that a vehicle in the way usually takes from the best beam


class LinkForecast(NamedTuple):
    """One vehicle's row of msg/PoleLinks.msg, which describes the fields."""

    stamp_ns: int
    snr_db: float = math.nan
    snr_std_db: float = math.nan
    blockage_probability: float = math.nan
    blockage_time: float = math.nan
    blockage_duration: float = math.nan


class LinkForecasts:
    """A beam's own gains make its forecast. Failing those, the last report does, or else free space."""

    def __init__(self, array: BeamArray) -> None:
        self._position, self._noise_db = array.position, float(decibels(relative_noise(array)))
        at_a_metre = array.antennas * (speed_of_light / array.carrier / (4 * math.pi)) ** 2
        self._at_a_metre_db = float(decibels(at_a_metre))
        self._measured: dict[str, tuple[int, float]] = {}  # Each vehicle's last stamp and power.

    def report(self, report: BeamReport) -> None:
        if report.absolute and len(report.powers_db):
            self._measured[report.vehicle_id] = report.stamp_ns, float(report.powers_db.max())

    def forget(self, name: str) -> None:
        self._measured.pop(name, None)

    def of(self, beam: BeamPrediction) -> LinkForecast:
        if beam.status == Status.INVALID:
            return LinkForecast(beam.stamp_ns)
        gain_db, std_db = self._gain(beam)
        return LinkForecast(
            beam.stamp_ns,
            min(max(gain_db - self._noise_db, -MAX_DECIBELS), MAX_DECIBELS),
            min(std_db, MAX_DECIBELS) if std_db >= 0 else _GUESSED_STD,
            beam.blockage_probability,
            max(beam.blockage_time, 0.0),  # These two keep a NaN.
            max(beam.blockage_duration, 0.0),
        )

    def _gain(self, beam: BeamPrediction) -> tuple[float, float]:
        """The best beam's in dB, and its deviation."""
        if np.isfinite(beam.gains_db).any():
            best = int(np.nanargmax(beam.gains_db))
            std_db = beam.gain_stds_db[best] if len(beam.gain_stds_db) else math.nan
            return float(beam.gains_db[best]), float(std_db)
        if (measured := self._measured.get(beam.vehicle_id)) and beam.stamp_ns - measured[0] < _MEASURED_NS:
            return measured[1], _MEASURED_STD
        distance = math.dist(beam.position, self._position)
        distance = max(distance, 1.0) if math.isfinite(distance) else SERVED_RANGE
        hidden = 0.0 if math.isnan(beam.los_probability) else 1 - beam.los_probability
        return self._at_a_metre_db - 20 * math.log10(distance) - _SHADOW * hidden, _GUESSED_STD


@dataclass(frozen=True)
class Rule:
    """Chosen on one validation junction. `benchmarks/handover.py --validation` tries other values."""

    caution: float = 1.0  # deviations by which an SNR is marked down
    lead: float = 0.15  # s after the target time within which a blockage counts against a link
    enough: float = 25.0  # dB of merit at which a link is kept, whatever the others offer
    margin: float = 6.0  # dB by which another link must be better
    dwell: float = 0.5  # s after a switch for which only a failing link is left
    failing: float = 3.0  # dB of merit under which a link is left at once,
    failing_margin: float = 4.0  # for one that is so many dB better

    def merit(self, forecast: LinkForecast, target_ns: int) -> float:
        """The SNR in dB that a link can be trusted for, at a time and just after. Without a beam, -inf."""
        if math.isnan(forecast.snr_db):
            return -math.inf
        ahead = (target_ns - forecast.stamp_ns) / NANOSECONDS
        start = forecast.blockage_time
        # One that has begun is in the SNR already. One without a time may come at once.
        is_coming = not (
            start == 0 or start > ahead + self.lead or start + forecast.blockage_duration < ahead
        )
        risk = forecast.blockage_probability if is_coming and forecast.blockage_probability > 0 else 0.0
        return forecast.snr_db - self.caution * forecast.snr_std_db - _SHADOW * risk

    def prefers(self, other: float, serving: float, served_for: float) -> bool:
        """Whether to leave a link of one merit for another, so many seconds after the last switch."""
        if serving < self.failing:
            return other > serving + self.failing_margin
        return served_for >= self.dwell and serving < self.enough and other > serving + self.margin
