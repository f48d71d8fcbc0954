"""How far above or below broadside a vehicle is, which a planar array must know besides its angle.

From a position, its deviation has 0.02 rad for the mounts, 0.5 m for the antenna's height, the part of the
range's error that shows and, without depth, 0.04 rad for the road's slope. With no range, it is any that an
antenna on a level road has at 5 to 100 m, evenly in the logarithm of range.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.beam.fixes import USUAL_HEIGHT
from som_ros.beam.scheme import Estimate
from som_ros.core.site import Rsu

_STEEPEST = 1.2  # The least range, over the array's height above an antenna.
_TILT = 0.02  # rad, between a sensor and the array, as a spirit level leaves it
_HEIGHT = 0.5  # m; antennas are from 1.4 to over 3 m up
_SLOPE = 0.04  # Of a road that is taken as level. Streets reach 0.1.
_NEAREST, _FARTHEST, _RANGES = 5.0, 100.0, 16  # m; where a vehicle of unknown range may be


class Elevations(NamedTuple):
    """Equally likely values of asin(direction . z), in the array's frame, and the deviation about each."""

    values: list[float]
    spread: float

    def moments(self) -> tuple[float, float]:
        """The mean and the deviation of the whole."""
        mean = sum(self.values) / len(self.values)
        variance = sum((value - mean) ** 2 for value in self.values) / len(self.values)
        return mean, math.sqrt(variance + self.spread**2)


class ElevationModel:
    def __init__(self, rsu: Rsu) -> None:
        self._array = rsu.beam_array.pose
        drop = rsu.road_height + USUAL_HEIGHT - self._array.position[2]
        nearest = max(_NEAREST, _STEEPEST * abs(drop))
        self._dips = (drop / np.geomspace(nearest, max(_FARTHEST, 2 * nearest), _RANGES)).tolist()  # Sines.

    def of(self, estimate: Estimate) -> Elevations:
        offset = estimate.position - self._array.position
        if not (reach := math.hypot(*offset.tolist())) > 0:
            return self._on_the_road(estimate.angle)
        # An error along the road, as large as that across it, changes how steeply the array looks down.
        deviations = _TILT, _HEIGHT / reach, estimate.angle_std * offset[2] / reach
        slope = _SLOPE if "depth" in estimate.missing else 0.0
        return Elevations([_asin(offset @ self._array.matrix[:, 2] / reach)], math.hypot(*deviations, slope))

    def _on_the_road(self, angle: float) -> Elevations:
        """Where the cone of this angle comes down to an antenna's height, at each range."""
        (ahead, left, up), cos, sin = self._array.matrix[2].tolist(), math.cos(angle), math.sin(angle)
        radius, pitch = max(cos * math.hypot(ahead, up), 1e-9), math.atan2(ahead, abs(up))
        turns = (math.copysign(1, up) * (_asin((dip - left * sin) / radius) - pitch) for dip in self._dips)
        return Elevations([math.asin(cos * math.sin(turn)) for turn in turns], math.hypot(_TILT, _SLOPE))


def _asin(sine: float) -> float:
    return math.asin(sine) if -1 < sine < 1 else math.copysign(math.pi / 2, sine)
