"""The path of a channel estimate that comes straight from the vehicle, and how far to trust its bearing."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array
from som_ros.radio.jumps import AMBIGUOUS

_SHARP = 0.05  # A sine's deviation beyond which a weak path may be an artefact of the fit.


class DirectPath(NamedTuple):
    sine: float  # at the sub-6 GHz array
    deviation: float  # In line of sight, the scale of Student's t with 4 degrees of freedom.
    is_ambiguous: bool  # The antennas' phases may have jumped, so any of its aliases could be meant.
    clear_odds: float  # The likelihood ratio of a path along the line of sight, against a detour.


def direct_path(paths: Array) -> DirectPath | None:
    """The earliest path of any weight in a `CsiFeatures.paths` table, or None if that is empty."""
    if not len(paths):
        return None
    sines, deviations, delays, powers = paths.T
    if is_ambiguous := bool(deviations[0] >= AMBIGUOUS):
        deviations = np.maximum(deviations - AMBIGUOUS, 0)
    is_sharp = deviations < max(_SHARP, 3 * deviations.min())
    earlier = np.flatnonzero((powers > 0.03 * powers[0]) & (delays < -3e-9) & is_sharp)
    direct = 0
    if len(earlier):
        first = earlier[delays[earlier] < delays[earlier].min() + 5e-9]
        direct = first[np.argmax(powers[first])]
    closeness = np.exp(-(((sines - sines[direct]) / 0.25) ** 2) - ((delays - delays[direct]) / 25e-9) ** 2)
    crowding = np.sqrt(max(closeness @ powers / powers[direct] - 1, 0))
    deviation = float(np.sqrt(0.0012**2 + (2 * deviations[direct]) ** 2 + (0.01 * crowding) ** 2))
    return DirectPath(float(sines[direct]), deviation, is_ambiguous, 1.0)
