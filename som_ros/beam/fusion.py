"""One vehicle's bearings and sightings, fused into its angle at a target time.

The vehicle's place is split into `along` (the array's axis) and `across` (the distance from
that axis), so that the angle is atan(along / across). On a straight road both change evenly
with time, which the angle does not. A bearing fixes only their ratio.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from som_ros.beam.regression import Fit, Motion, regress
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
        drift = self.drifting**2 * np.exp(-np.abs(ages[:, None] - ages) / memory)
        return np.asarray(np.diag((self.white * scale * np.ones(len(ages))) ** 2) + drift + self.fixed**2)


_ALONG_ERRORS = _Errors(0.06, 0.12, 0.35), _Errors(0.04, 0.06, 0.2)  # camera, depth
_ACROSS_ERRORS = _Errors(0.15, 0.3, 0.8), _Errors(0.04, 0.06, 0.15)
_CSI_DRIFT = _Errors(0.0, 0.001, 0.0005)  # in sines


class Fused(NamedTuple):
    angle: float
    deviation: float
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
        points = np.reshape([s.point for s in seen], (-1, 3))
        ranges = np.hypot(points[:, 0], points[:, 2])
        doubts = np.split(np.array([25.0 if s.partial else 1.0 for s in seen]), [len(streams[1])])

        across, jumping = self._across(ranges, ages, doubts, all_ages)
        place = points[-1] if seen else self._usual
        outward = place * [1, 0, 1] / np.hypot(place[0], place[2])
        distances = np.maximum(across.curve, 1.0)

        sines, deviations = np.reshape([bearing[1:3] for bearing in streams[0]], (-1, 2)).T
        from_csi, slopes = self._along(sines, distances[:heard, None] * outward)
        noise = block_diag(
            (_CSI_DRIFT.covariance(ages[0], memory=0.15) + np.diag(deviations**2)) * np.outer(slopes, slopes),
            *(e.covariance(a, d) for e, a, d in zip(_ALONG_ERRORS, ages[1:], doubts, strict=True)),
        )
        values = np.concatenate([from_csi, points[:, 1]])
        along = regress(_JUMPING[1] if jumping else _ALONG, all_ages, values, noise, all_ages)

        distance = max(across.value, 1.0)
        angle, squared = np.arctan2(along.value, distance), along.value**2 + distance**2
        # An error in `across` that the bearings share cancels; what it changes by since does not.
        share = np.array(
            [np.abs(w).sum() for w in np.split(along.weights, np.cumsum([len(s) for s in streams[:2]]))]
        )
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
                np.log(np.sqrt(np.diag(noise)) * to_angle / deviation) / 2,
                along.weights,
                np.arcsinh(10 * np.concatenate([np.zeros(heard), ranges - distances[heard:]])),
                [sample.quality for stream in streams for sample in stream],
            ]
        )
        samples = np.zeros((3, HISTORY, SAMPLE_FEATURES))
        for sensor, rows in enumerate(np.split(table, np.cumsum([len(s) for s in streams[:2]]))):
            samples[sensor, HISTORY - min(len(rows), HISTORY) :] = rows[-HISTORY:]
        context = [
            angle,
            np.clip(along.rate / 10, -4, 4),
            np.clip(across.rate / 3, -4, 4),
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
        noise = block_diag(*(errors.covariance(age, doubt**0.6) for errors, age, doubt in blocks))
        samples = np.concatenate(ages[1:]), ranges, noise, at
        smooth, jumping = regress(_ACROSS, *samples), regress(_JUMPING[0], *samples, robust=False)
        return (jumping, True) if jumping.evidence > smooth.evidence + 3 else (smooth, False)

    def _along(self, sines: Array, feet: Array) -> tuple[Array, Array]:
        """Where each bearing's cone cuts the line through a foot, parallel to the beam array's axis.

        Also gives how fast that place moves with the sine.
        """
        offsets = (feet - self._origin) * [1, 0, 1]
        radii = np.linalg.norm(offsets, axis=1)
        sign = np.sign(self._axis[1]) or 1.0
        lean, parallel = sign * offsets @ self._axis / radii, abs(self._axis[1])
        cone = np.arcsin(np.clip(sign * sines / np.hypot(lean, parallel), -1, 1))
        angles = np.clip(cone - np.arctan2(lean, parallel), -1.45, 1.45)
        return self._origin[1] + radii * np.tan(angles), radii / np.cos(angles) ** 3


def _thinned(samples: Sequence[Any]) -> list[Any]:
    """The latest samples, and as many again spread over the rest."""
    older = samples[:-HISTORY]
    return [*older[:: max(-(-len(older) // HISTORY), 1)], *samples[-HISTORY:]]
