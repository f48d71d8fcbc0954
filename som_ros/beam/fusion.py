"""One vehicle's bearings and sightings, fused into its angle at a target time.

The vehicle's place is split into `along` (the array's axis) and `across` (the distance from
that axis), so that the angle is atan(along / across). On a straight road both change evenly
with time, which the angle does not. A bearing fixes only their ratio.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from som_ros.beam.regression import Fit, Motion, evidence, regress
from som_ros.beam.sightings import QUALITIES, Bearing, Sighting
from som_ros.core.geometry import Array, Pose

HISTORY = 8  # The latest samples of each sensor, which the network sees.
SAMPLE_FEATURES = 6 + QUALITIES
CONTEXT_FEATURES = 10
# Those that change sign when left and right are swapped; a sample's by sensor and column.
ODD_SAMPLE_FEATURES = (0, 2), (1, 2), (2, 2), (0, 8), (2, 9)
ODD_CONTEXT_FEATURES = [0, 1, 6, 7]

_ALONG = Motion(speed=20.0, acceleration=1.5, jitter=1.0)
_ACROSS = Motion(speed=6.0, acceleration=0.5, jitter=0.3)
# MMFF-Net's car changes lane within one slot.
_JUMPING = _ACROSS._replace(speed=2.0, jumps=1.25), _ALONG._replace(jumps=0.02)
_RANGE_DOUBT = 0.03  # 1/m: the deviation of 1 / across when nothing measures it


class _Errors(NamedTuple):
    """A sighting's errors in m: new in each frame, drifting, and fixed for one vehicle."""

    white: float
    drifting: float
    fixed: float

    def covariance(self, ages: Array, scale: Array | float = 1.0, memory: float = 0.4) -> Array:
        covariance = self.drifting**2 * np.exp(np.abs(ages[:, None] - ages) / -memory) + self.fixed**2
        covariance.flat[:: len(ages) + 1] += (self.white * scale) ** 2
        return np.asarray(covariance)


_ALONG_ERRORS = _Errors(0.06, 0.12, 0.35), _Errors(0.04, 0.06, 0.2)  # camera, depth
_ACROSS_ERRORS = _Errors(0.15, 0.3, 0.8), _Errors(0.04, 0.06, 0.15)
_CSI_ERRORS = _Errors(1.0, 0.001, 0.0005)  # in sines; the white one is scaled by each bearing's own


class Fused(NamedTuple):
    angle: float
    deviation: float
    turning: float  # rad/s
    point: Array  # In the array's frame; NaN if no sensor gives the range.
    velocity: Array
    weights: Array  # (3,) shares of the sensors
    samples: Array  # (3, HISTORY, SAMPLE_FEATURES), the newest last and zeros before the oldest
    context: Array  # (CONTEXT_FEATURES,)


class Fusion:
    def __init__(self, csi_array: Pose, usual_place: Array) -> None:
        """Both are in the beam array's frame. `usual_place` is where a vehicle is assumed to pass."""
        self._origin, self._axis, self._usual = csi_array.position, csi_array.matrix[:, 1], usual_place

    def fuse(
        self, bearings: Sequence[Bearing], sightings: Sequence[Sequence[Sighting]], target: float
    ) -> Fused:
        """`sightings` are the camera's and the depth camera's. Some sensor must have a sample."""
        streams: list[list[Any]] = [_thinned(stream) for stream in (bearings, *sightings)]
        ages = [np.array([target - sample.time for sample in stream]) for stream in streams]
        all_ages, heard = np.concatenate(ages), len(streams[0])
        seen = [s for stream in streams[1:] for s in stream]
        points = np.array([s.point for s in seen]).reshape(-1, 3)
        ranges = np.hypot(points[:, 0], points[:, 2])
        doubts = [np.array([25.0 if s.partial else 1.0 for s in stream]) for stream in streams[1:]]
        parts = slice(heard), slice(heard, heard + len(streams[1])), slice(heard + len(streams[1]), None)

        across, jumping = self._across(ranges, ages, doubts, all_ages)
        place = points[-1] if seen else self._usual
        outward = place * [1, 0, 1] / np.hypot(place[0], place[2])
        distances = np.maximum(across.curve, 1.0)

        sines, deviations = np.array([bearing[1:3] for bearing in streams[0]]).reshape(-1, 2).T
        from_csi, slopes = self._along(sines, distances[:heard, None] * outward)
        noise = _block_diagonal(
            _CSI_ERRORS.covariance(ages[0], deviations, memory=0.15) * slopes[:, None] * slopes,
            *(e.covariance(a, d) for e, a, d in zip(_ALONG_ERRORS, ages[1:], doubts, strict=True)),
        )
        values = np.concatenate([from_csi, points[:, 1]])
        along = regress(_JUMPING[1] if jumping else _ALONG, all_ages, values, noise, all_ages)

        distance = max(across.value, 1.0)
        angle, squared = np.arctan2(along.value, distance), along.value**2 + distance**2
        # An error in `across` that the bearings share cancels; what it changes by since does not.
        share = np.array([np.abs(along.weights[part]).sum() for part in parts])
        unforeseen = 0.02 + 0.5 * all_ages.min() if seen else 0.0
        unforeseen += across.deviation * (1 - along.weights[:heard].sum()) if seen else 0.0
        parallax = 0.0 if seen else abs(self._origin[1]) * _RANGE_DOUBT * np.cos(angle) ** 2
        deviation = np.hypot(
            np.hypot(along.deviation * distance, unforeseen * along.value) / squared, parallax
        )

        to_angle = distances / (along.curve**2 + distances**2)
        table = np.column_stack(
            [
                np.ones(len(values)),
                all_ages,
                np.arcsinh((np.arctan2(values, distances) - np.arctan2(along.curve, distances)) / deviation),
                np.log(np.sqrt(noise.diagonal()) * to_angle / deviation) / 2,
                along.weights,
                np.arcsinh(10 * np.concatenate([np.zeros(heard), ranges - distances[heard:]])),
                [sample.quality for stream in streams for sample in stream],
            ]
        )
        samples = np.zeros((3, HISTORY, SAMPLE_FEATURES))
        for sensor, rows in enumerate(table[part] for part in parts):
            samples[sensor, HISTORY - min(len(rows), HISTORY) :] = rows[-HISTORY:]
        context = [
            angle,
            min(max(along.rate / 10, -4), 4),
            min(max(across.rate / 3, -4), 4),
            np.log(distance / 12),
            np.log(deviation / 0.005) / 2,
            np.log(all_ages.min() / 0.1 + 0.05) / 2,
            np.arcsinh(distance / squared * along.rate * 0.02 / deviation),
            np.arcsinh(along.value / squared * 0.1 / deviation),
            jumping,
            bool(seen),
        ]
        known = 1.0 if seen else np.nan
        return Fused(
            angle=float(angle),
            deviation=float(deviation),
            turning=float(along.rate * distance / squared),
            point=known * (distance * outward + [0, along.value, 0]),
            velocity=known * (across.rate * outward + [0, along.rate, 0]),
            weights=share / share.sum(),
            samples=samples,
            context=np.array(context, float),
        )

    def _across(self, ranges: Array, ages: list[Array], doubts: list[Array], at: Array) -> tuple[Fit, bool]:
        """The distance from the axis over time, and whether it moves in jumps."""
        if not len(ranges):
            usual = float(np.hypot(self._usual[0], self._usual[2]))
            return Fit(usual, 0.0, 0.0, np.full(len(at), usual), ranges, 0.0), False
        blocks = zip(_ACROSS_ERRORS, ages[1:], doubts, strict=True)
        noise = _block_diagonal(*(errors.covariance(age, doubt**0.6) for errors, age, doubt in blocks))
        samples = np.concatenate(ages[1:]), ranges, noise
        smooth = regress(_ACROSS, *samples, at)
        if evidence(_JUMPING[0], *samples) > smooth.evidence + 3:
            return regress(_JUMPING[0], *samples, at, robust=False), True
        return smooth, False

    def _along(self, sines: Array, feet: Array) -> tuple[Array, Array]:
        """Where each bearing's cone cuts the line through a foot, parallel to the beam array's axis.

        Also gives how fast that place moves with the sine.
        """
        offsets = (feet - self._origin) * [1, 0, 1]
        radii = np.hypot(offsets[:, 0], offsets[:, 2])
        sign = np.sign(self._axis[1]) or 1.0
        lean, parallel = sign * offsets @ self._axis / radii, abs(self._axis[1])
        cone = np.arcsin((sign * sines / np.hypot(lean, parallel)).clip(-1, 1))
        angles = (cone - np.arctan2(lean, parallel)).clip(-1.45, 1.45)
        return self._origin[1] + radii * np.tan(angles), radii / np.cos(angles) ** 3


def _block_diagonal(*blocks: Array) -> Array:
    """SciPy's takes ten times as long over its checks."""
    size = sum(map(len, blocks))
    matrix, start = np.zeros((size, size)), 0
    for block in blocks:
        matrix[start : start + len(block), start : start + len(block)] = block
        start += len(block)
    return matrix


def _thinned(samples: Sequence[Any]) -> list[Any]:
    """The latest samples, and as many again spread over the rest."""
    older = samples[:-HISTORY]
    return [*older[:: max(-(-len(older) // HISTORY), 1)], *samples[-HISTORY:]]
