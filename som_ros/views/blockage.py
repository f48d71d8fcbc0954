"""What a beam says of a blockage, as words and as the track to mark."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamPrediction, Tracks
from som_ros.propagation.blockage import LIKELY

WARNING_COLOUR = "#ff4b3e"
_OLDEST_TRACKS = 1.0  # s before a beam's target


def warning_of(beam: BeamPrediction) -> str:
    """Empty unless the beam announces a blockage. Its times count from the beam's stamp."""
    if not beam.blockage_probability >= LIKELY:
        return ""
    length = f" for {beam.blockage_duration:.1f} s" if math.isfinite(beam.blockage_duration) else ""
    if beam.los_probability < LIKELY:
        return f"blocked{length}"
    return f"blockage in {beam.blockage_time:.1f} s" if beam.blockage_time > 0 else "blockage imminent"


def blocker_of(beam: BeamPrediction, tracks: Tracks | None) -> Array:
    """The (1, 7) cuboid, at the beam's target, of the track that it warns of. (0, 7) if there is none."""
    ahead = (beam.target_ns - tracks.stamp_ns) / NANOSECONDS if tracks else math.inf
    if not tracks or not warning_of(beam) or abs(ahead) > _OLDEST_TRACKS:
        return np.zeros((0, 7))
    rows = tracks.ids == beam.blocker_id
    return np.asarray(tracks.cuboids[rows] + np.pad(ahead * tracks.velocities[rows], ((0, 0), (0, 4))))
