"""A scheme's estimate as the message that a radio takes."""

from __future__ import annotations

import math

import numpy as np

from som_ros.beam.elevation import ElevationModel, Elevations
from som_ros.beam.scheme import Estimate
from som_ros.core.errors import NoEstimate
from som_ros.core.messages import BeamPrediction, degraded_by, invalid_for
from som_ros.core.reasons import Reason, ReasonCode
from som_ros.core.site import Site
from som_ros.graph.checks import check_estimate
from som_ros.radio.codebook import Codebook, Ranking

_WIDEST = 1.6  # The greatest deviation in rad, times the width in wavelengths: about two beam widths.


class BeamMessages:
    def __init__(self, site: Site, horizon_ns: int, max_angle_std: float) -> None:
        """A `max_angle_std` of zero is the array's own."""
        rsu = site.need_rsu()
        self._frame, self._pole, self.horizon_ns = site.frame, rsu.id, horizon_ns
        self.codebook, self._elevations = Codebook.of(rsu.beam_array), ElevationModel(rsu)
        # What is unknown of the array's own mount is the radio's to find, by its probes.
        turn = site.unstated_accuracy.angle if (stated := rsu.beam_array.rpy_accuracy) is None else stated
        self._max_std = max_angle_std or _WIDEST / rsu.beam_array.aperture[0] + turn

    def invalid(self, name: str, stamp_ns: int, reason: Reason) -> BeamPrediction:
        return BeamPrediction(
            stamp_ns=stamp_ns,
            frame=self._frame,
            **invalid_for(reason),
            vehicle_id=name,
            target_ns=stamp_ns + self.horizon_ns,
            serving_pole=self._pole,
        )

    def valid(self, name: str, stamp_ns: int, estimate: Estimate, reason: Reason) -> BeamPrediction:
        """A reason degrades it. Raises SomError if the estimate is of no use."""
        if not abs(estimate.angle) <= np.pi / 2 or not 0 < estimate.angle_std <= self._max_std:
            raise NoEstimate("the angle is too uncertain", ReasonCode.TOO_UNCERTAIN)
        check_estimate(estimate)
        if math.isfinite(estimate.elevation + estimate.elevation_std):
            elevations = Elevations([float(estimate.elevation)], estimate.elevation_std)
        else:
            elevations = self._elevations.of(estimate)
        ranking, (elevation, elevation_std) = (
            estimate.ranking or self._rank(estimate, elevations),
            elevations.moments(),
        )
        return BeamPrediction(
            stamp_ns=stamp_ns,
            frame=self._frame,
            **degraded_by(reason),
            vehicle_id=name,
            target_ns=stamp_ns + self.horizon_ns,
            position=estimate.position,
            velocity=estimate.velocity,
            angle=float(estimate.angle),
            angle_std=float(estimate.angle_std),
            beams=ranking.beams,
            probabilities=ranking.probabilities,
            probes=ranking.probes,
            weights=estimate.all_weights,
            blockage_probability=float(estimate.blockage_probability),
            gains_db=np.asarray(estimate.gains_db, float),
            gain_stds_db=np.asarray(estimate.gain_stds_db, float),
            los_probability=float(estimate.los_probability),
            blockage_time=float(estimate.blockage_time),
            blockage_duration=float(estimate.blockage_duration),
            blocker_id=int(estimate.blocker_id),
            elevation=elevation,
            elevation_std=elevation_std,
            serving_pole=self._pole,
        )

    def _rank(self, estimate: Estimate, elevations: Elevations) -> Ranking:
        if self.codebook.is_line:
            return self.codebook.rank(estimate.angle, estimate.angle_std)
        return self.codebook.rank_among(
            estimate.angle, estimate.angle_std, np.array(elevations.values), elevations.spread
        )
