"""One vehicle's link to the pole: its line of sight, its beams, and what reports say of both."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.beam.direct_level import Clock
from som_ros.beam.hedging import CANDIDATES
from som_ros.beam.indirect import Surfaces
from som_ros.beam.line_of_sight import LineOfSight, Sight
from som_ros.beam.link_power import LinkPower, Powers
from som_ros.beam.moment import Moment
from som_ros.beam.reference import Reference
from som_ros.beam.scheme import Estimate
from som_ros.core.geometry import Array
from som_ros.propagation.blockage import LIKELY
from som_ros.radio.codebook import Codebook, Ranking, ranking
from som_ros.radio.patterns import Patterns

_FRESH_CSI = 0.25  # s
_CLEAR = 0.3  # The chance of a cut, leaving reports aside, under which a link shows the reports' reference.


class Sounding(NamedTuple):
    sensor: str
    time: float
    paths: Array  # as in CsiFeatures


class Link:
    def __init__(
        self, name: str, codebook: Codebook, patterns: Patterns, surfaces: Surfaces, reference: Reference
    ) -> None:
        self._name, self._codebook, self._reference = name, codebook, reference
        self._reported_way = 0.0
        self.line, self.power, self.sight = LineOfSight(), LinkPower(patterns, surfaces), Sight()
        self.moment: Moment | None = None  # of that sight
        self.sounding: Sounding | None = None
        self._clock, self._speed = Clock(0.0, 0.0), 0.0  # at its last target

    def drive(self, target: float, speed: float) -> None:
        self._clock, self._speed = self._clock_at(target), speed

    def look(self, moment: Moment, time: float, distance: float, *, sees_blockers: bool) -> None:
        """A pole that cannot see blockers may learn that a link is cut, but never that it is clear."""
        sight = self.line.forecast(time, moment.shadows(self._name), moment.horizon, distance, self._speed)
        if not sees_blockers and sight.blockage.blockage_probability < LIKELY:
            sight = Sight()
        elif not sees_blockers and sight.blockage.los_probability > LIKELY:
            sight = sight._replace(blockage=sight.blockage._replace(los_probability=math.nan))
        self.moment, self.sight = moment, sight

    def needs_trace(self, period: float) -> bool:
        is_due = abs(self._clock.time - self.power.indirect.time) > period
        return is_due and self.power.is_in_doubt(self._clock, self.sight)

    def recent_sounding(self, time: float) -> Sounding | None:
        return self.sounding if self.sounding and abs(time - self.sounding.time) < _FRESH_CSI else None

    def trace(self, moment: Moment, antenna: Estimate, heard: Array) -> None:
        direct = np.sin([antenna.angle, antenna.elevation])
        self.power.indirect.update(self._clock.time, direct, moment.departures(self._name), heard)

    def rank(self, antenna: Estimate) -> tuple[Ranking, Powers]:
        """While the direct path is not in doubt, the beams are those round it."""
        angle, elevation = antenna.angle, antenna.elevation
        direct = np.array([math.sin(angle), math.sin(elevation)])
        deviations = math.cos(angle) * antenna.angle_std, math.cos(elevation) * antenna.elevation_std
        if self.power.is_in_doubt(self._clock, self.sight):
            powers = self.power.expect(self._clock, self.sight, direct, deviations)
            return ranking(self._codebook.ids[powers.columns], powers.chances), powers
        straight = self._codebook.rank_among(
            angle, antenna.angle_std, np.array([elevation]), antenna.elevation_std
        )
        columns = self._codebook.columns(straight.beams)
        parts = (columns[start : start + CANDIDATES] for start in range(0, len(columns), CANDIDATES))
        found = [self.power.expect(self._clock, self.sight, direct, deviations, part) for part in parts]
        return straight, found[0] if len(found) == 1 else Powers(
            *map(np.concatenate, zip(*found, strict=True))
        )

    def report(self, time: float, direct: Array, beams: Array, powers_db: Array, *, absolute: bool) -> None:
        """`powers_db` are over that of free space on a matched beam, if they are `absolute`."""
        columns, clock = self._codebook.columns(beams), self._clock_at(time)
        level_db = self.power.report(clock, self.sight, direct, columns, powers_db, absolute=absolute)
        if not math.isnan(level_db):
            self.line.measure(time, level_db)
            if self.line.unreported < _CLEAR:
                self._reference.update(level_db, clock.way - self._reported_way)
        self._reported_way = clock.way

    def _clock_at(self, time: float) -> Clock:
        return Clock(time, self._clock.way + self._speed * (time - self._clock.time))
