"""One vehicle's link to the pole: its line of sight, its beams, and what reports say of both."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.beam.direct_level import Progress
from som_ros.beam.hedging import CANDIDATES
from som_ros.beam.indirect import SurfaceBiases
from som_ros.beam.line_of_sight import LosFilter, LosState
from som_ros.beam.link_power import LinkPower, Powers
from som_ros.beam.report_offset import ReportOffset
from som_ros.beam.scheme import Estimate
from som_ros.beam.snapshot import Snapshot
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
        self,
        name: str,
        codebook: Codebook,
        patterns: Patterns,
        surfaces: SurfaceBiases,
        report_offset: ReportOffset,
    ) -> None:
        self._name, self._codebook, self._report_offset = name, codebook, report_offset
        self._reported_at = 0.0
        self.los_filter, self.power, self.los = LosFilter(), LinkPower(patterns, surfaces), LosState()
        self.snapshot: Snapshot | None = None  # of that state
        self.sounding: Sounding | None = None
        self._progress, self._speed = Progress(0.0, 0.0), 0.0  # at its last target

    def advance(self, target: float, speed: float) -> None:
        self._progress, self._speed = self._progress_at(target), speed

    def forecast_blockage(
        self, snapshot: Snapshot, time: float, distance: float, *, sees_blockers: bool
    ) -> None:
        """A pole that cannot see blockers may learn that a link is cut, but never that it is clear."""
        los = self.los_filter.forecast(
            time, snapshot.shadows(self._name), snapshot.horizon, distance, self._speed
        )
        if not sees_blockers and los.blockage.blockage_probability < LIKELY:
            los = LosState()
        elif not sees_blockers and los.blockage.los_probability > LIKELY:
            los = los._replace(blockage=los.blockage._replace(los_probability=math.nan))
        self.snapshot, self.los = snapshot, los

    def needs_trace(self, period: float) -> bool:
        is_due = abs(self._progress.time - self.power.indirect.time) > period
        return is_due and self.power.needs_reflections(self._progress, self.los)

    def recent_sounding(self, time: float) -> Sounding | None:
        return self.sounding if self.sounding and abs(time - self.sounding.time) < _FRESH_CSI else None

    def trace(self, snapshot: Snapshot, antenna: Estimate, csi_paths: Array) -> None:
        direct = np.sin([antenna.angle, antenna.elevation])
        self.power.indirect.update(self._progress.time, direct, snapshot.departures(self._name), csi_paths)

    def rank(self, antenna: Estimate) -> tuple[Ranking, Powers]:
        """While the direct path is clear and strong, the beams are those round it."""
        angle, elevation = antenna.angle, antenna.elevation
        direct = np.array([math.sin(angle), math.sin(elevation)])
        deviations = math.cos(angle) * antenna.angle_std, math.cos(elevation) * antenna.elevation_std
        if self.power.needs_reflections(self._progress, self.los):
            powers = self.power.expect(self._progress, self.los, direct, deviations)
            return ranking(self._codebook.ids[powers.columns], powers.chances), powers
        straight = self._codebook.rank_among(
            angle, antenna.angle_std, np.array([elevation]), antenna.elevation_std
        )
        columns = self._codebook.columns(straight.beams)
        parts = (columns[start : start + CANDIDATES] for start in range(0, len(columns), CANDIDATES))
        found = [self.power.expect(self._progress, self.los, direct, deviations, part) for part in parts]
        return straight, found[0] if len(found) == 1 else Powers(
            *map(np.concatenate, zip(*found, strict=True))
        )

    def report(self, time: float, direct: Array, beams: Array, powers_db: Array, *, absolute: bool) -> None:
        """`powers_db` are over that of free space on a matched beam, if they are `absolute`."""
        columns, progress = self._codebook.columns(beams), self._progress_at(time)
        level_db = self.power.report(progress, self.los, direct, columns, powers_db, absolute=absolute)
        if not math.isnan(level_db):
            self.los_filter.add_level(time, level_db)
            if self.los_filter.unreported < _CLEAR:
                self._report_offset.update(level_db, progress.driven - self._reported_at)
        self._reported_at = progress.driven

    def _progress_at(self, time: float) -> Progress:
        return Progress(time, self._progress.driven + self._speed * (time - self._progress.time))
