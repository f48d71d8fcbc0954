"""Beam baselines that observe the truth, or echoes made from it, and so serve for scoring alone.

Each starts from the true state as the vehicle comes within 60 degrees, is told the lane's direction
if it assumes one, and never confuses vehicles. The three filters tune themselves: each runs with
every process noise in a grid, and the one that has predicted its own measurements best so far
answers.

The grid is 0.1, 3 or 30 m^2/s^3 in speed, by 0.01, 0.2 or 2 m^2/s across the road. `kf` observes the true
position with a variance of 0.1 m^2. `ekf` and `dfrc` observe their own beam's echo on 8 antennas, each at
10 dB at 10 m and falling as d^-4, the range to 0.1 m and the radial speed to 0.3 m/s. `dl-pb` has the same
echo and range, and the true speed. A planar array gets the elevation that the vehicle last had.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from som_ros.beam.truth import Course
from som_ros.core.files import MODELS
from som_ros.core.geometry import NANOSECONDS, Array, unit
from som_ros.core.messages import BeamPrediction
from som_ros.core.models import Model, load_model
from som_ros.core.site import Site
from som_ros.evaluate.beam_scores import angles_in_front
from som_ros.radio import echo
from som_ros.radio.codebook import Codebook

POSITION_VARIANCE = 0.1  # m^2, as the paper's ranging noise
_SPEED_NOISES, _DRIFT_NOISES = (0.1, 3.0, 30.0), (0.01, 0.2, 2.0)  # m^2/s^3 and m^2/s
_IN_VIEW = np.radians(60)
_RANKING_DEVIATION = 0.01  # Only orders the beams; these schemes state no deviation.


class _Pass(NamedTuple):
    """A vehicle along the array's axis, and across from it."""

    times: Array
    along: Array
    across: Array
    speeds: Array  # along the axis
    closing: Array  # the rate at which the distance grows

    @property
    def skew(self) -> float:
        """How far the lane leads away from the axis for each metre along it. The paper's has none."""
        along = self.along[-1] - self.along[0]
        return float((self.across[-1] - self.across[0]) / along) if abs(along) > 1 else 0.0

    @property
    def angles(self) -> Array:
        return np.asarray(np.arctan2(self.along, self.across))

    @property
    def distances(self) -> Array:
        return np.asarray(np.hypot(self.along, self.across))


def baseline_beams(
    name: str, site: Site, courses: Mapping[str, Course], horizon_ns: int, model: Path | None
) -> list[BeamPrediction]:
    """They predict the angle alone. A planar array is given the elevation that the vehicle last had."""
    array, codebook = site.need_rsu().beam_array.pose, Codebook.of(site.need_rsu().beam_array)
    predict: Callable[[_Pass, float], Array]
    if name == "hold":
        predict = lambda track, horizon: track.angles  # noqa: E731
    elif name == "dl-pb":
        predict = partial(_dl_pb, load_model(model or MODELS / "dl-pb.onnx", name, site, "rsu"))
    else:
        predict = partial(_self_tuned, {"kf": _Kf, "ekf": _Ekf, "dfrc": _Dfrc}[name])
    beams = []
    for vehicle_id, course in courses.items():
        points, velocities = array.to_local(course.antennas), course.velocities @ array.matrix
        across = np.hypot(points[:, 0], points[:, 2])
        closing = (points * velocities).sum(axis=1) / np.linalg.norm(points, axis=1)
        seen = np.abs(angles_in_front(array, course.antennas)) < _IN_VIEW
        if not course.connected or not seen.any():
            continue
        times = (course.stamps_ns - course.stamps_ns[0]) / NANOSECONDS
        # A long horizon needs beams from before the vehicle is in view.
        seen = (times >= times[seen][0] - horizon_ns / NANOSECONDS) & (times <= times[seen][-1])
        track = _Pass(times[seen], points[seen, 1], across[seen], velocities[seen, 1], closing[seen])
        angles = np.clip(np.nan_to_num(predict(track, horizon_ns / NANOSECONDS)), -np.pi / 2, np.pi / 2)
        elevations = np.arcsin(unit(points[seen])[:, 2:])
        for stamp_ns, angle, elevation in zip(
            course.stamps_ns[seen].tolist(), angles.tolist(), elevations, strict=True
        ):
            ranked = codebook.rank_among(angle, _RANKING_DEVIATION, elevation, _RANKING_DEVIATION).beams
            beams.append(
                BeamPrediction(
                    stamp_ns=stamp_ns,
                    vehicle_id=vehicle_id,
                    target_ns=stamp_ns + horizon_ns,
                    angle=angle,
                    beams=ranked,
                )
            )
    return beams


class _Kf:
    """KF-T. The state is along, across and their rates; it observes the true place plus noise."""

    def __init__(self, track: _Pass, speed_noise: float, drift_noise: float) -> None:
        self.track, self.speed_noise, self.drift_noise = track, speed_noise, drift_noise
        self.rng = np.random.default_rng(0)

    def start(self) -> Array:
        return np.array([self.track.along[0], self.track.across[0], self.track.speeds[0], 0.0])

    def advance(self, state: Array, step: float) -> Array:
        return np.asarray(state + step * np.array([*state[2:], 0, 0]))

    def noise(self, state: Array) -> Array:
        """Variances per second."""
        return np.array([0.01, self.drift_noise, self.speed_noise, 0.2 * self.speed_noise])

    def angle(self, state: Array) -> float:
        return float(np.arctan2(state[0], state[1]))

    def expect(self, state: Array, steered: float) -> Array:
        return state[:2]

    def measure(self, index: int, steered: float) -> tuple[Array, Array]:
        place = np.array([self.track.along[index], self.track.across[index]])
        return place + self.rng.normal(0, np.sqrt(POSITION_VARIANCE), 2), np.full(2, POSITION_VARIANCE)


class _Ekf(_Kf):
    """EKF-T. The state is along, across, speed in a straight lane, and the echo's amplitude."""

    def start(self) -> Array:
        return np.append(super().start()[:3], echo.reflection(self.track.distances[0]))

    def advance(self, state: Array, step: float) -> Array:
        along, across, speed, amplitude = state
        moved = np.array([along, across]) + speed * step * np.array([1, self.track.skew])
        return np.array([*moved, speed, amplitude * (along**2 + across**2) / (moved @ moved)])

    def noise(self, state: Array) -> Array:
        return np.array([0.01, self.drift_noise, self.speed_noise, 0.1 * state[3] ** 2])

    def expect(self, state: Array, steered: float) -> Array:
        angle, distance = self.angle(state), self.distance(state)
        closing = state[2] * (np.sin(angle) + self.track.skew * np.cos(angle))
        return np.append(echo.clean_echo(angle, steered, state[3]), [distance, closing])

    def distance(self, state: Array) -> float:
        return float(np.hypot(state[0], state[1]))

    def measure(self, index: int, steered: float) -> tuple[Array, Array]:
        distance, deviations = (
            self.track.distances[index],
            np.array([echo.RANGE_DEVIATION, echo.SPEED_DEVIATION]),
        )
        samples = echo.noisy_echo(self.track.angles[index], steered, distance, self.rng)
        ranging = self.rng.normal([distance, self.track.closing[index]], deviations)
        # A lane change is not in the model, so the Doppler's variance must allow for it.
        return np.append(samples, ranging), np.append(np.full(len(samples), 0.5), deviations**2 + [0, 1.0])


class _Dfrc(_Ekf):
    """DFRC-T. The same echoes, with angle and distance as the state in place of the position."""

    def start(self) -> Array:
        return np.array([self.track.angles[0], self.track.distances[0], *super().start()[2:]])

    def advance(self, state: Array, step: float) -> Array:
        angle, distance = state[:2]
        along, across, *rest = super().advance(
            np.array([distance * np.sin(angle), distance * np.cos(angle), *state[2:]]), step
        )
        return np.array([np.arctan2(along, across), np.hypot(along, across), *rest])

    def noise(self, state: Array) -> Array:
        drift = self.drift_noise * np.array([np.sin(state[0]) / state[1], np.cos(state[0])]) ** 2
        return np.append(drift + [0.01 / state[1] ** 2, 0.01], super().noise(state)[2:])

    def angle(self, state: Array) -> float:
        return float(state[0])

    def distance(self, state: Array) -> float:
        return float(state[1])


def _self_tuned(kind: type[_Kf], track: _Pass, horizon: float) -> Array:
    runs = [_filter(kind(track, speed, drift), horizon) for speed in _SPEED_NOISES for drift in _DRIFT_NOISES]
    angles, evidence = np.moveaxis(np.array(runs), 2, 0)
    return np.asarray(angles[np.argmax(np.cumsum(evidence, axis=1), axis=0), np.arange(len(track.times))])


def _filter(model: _Kf, horizon: float) -> Array:
    """An extended Kalman filter's predicted angles, and the log likelihood of each measurement."""
    state, covariance, results = model.start(), np.diag([1e-4, 1e-2, 1e-1, 1.0]), []
    for index, step in enumerate(np.diff(model.track.times, prepend=model.track.times[0])):
        state, motion = _linearised(partial(model.advance, step=step), state)
        covariance = motion @ covariance @ motion.T + step * np.diag(model.noise(state))
        steered = model.angle(state)
        expected, sensitivity = _linearised(partial(model.expect, steered=steered), state)
        measured, variances = model.measure(index, steered)
        spread = sensitivity @ covariance @ sensitivity.T + np.diag(variances)
        inverse, innovation = np.linalg.inv(spread), measured - expected
        gain = covariance @ sensitivity.T @ inverse
        state, covariance = state + gain @ innovation, covariance - gain @ spread @ gain.T
        evidence = -(innovation @ inverse @ innovation + np.linalg.slogdet(spread)[1]) / 2
        results.append((model.angle(model.advance(state, horizon)), evidence))
    return np.array(results)


def _linearised(function: Callable[[Array], Array], state: Array) -> tuple[Array, Array]:
    value = function(state)
    return value, np.column_stack(
        [(function(state + nudge) - value) / 1e-6 for nudge in 1e-6 * np.eye(len(state))]
    )


def _dl_pb(model: Model, track: _Pass, horizon: float) -> Array:
    """DL-PB. A network reads the angle from the echo; a straight lane at the true speed does the rest."""
    rng, steered, angles = np.random.default_rng(0), float(track.angles[0]), []
    for index, step in enumerate(np.diff(track.times, append=track.times[-1])):
        heard = echo.noisy_echo(track.angles[index], steered, track.distances[index], rng)
        offset = model.run(echo=echo.echo_features(heard, steered)[None])[0][0]
        sine, distance = (
            np.clip(np.sin(steered) + offset, -0.99, 0.99),
            rng.normal(track.distances[index], echo.RANGE_DEVIATION),
        )
        driven = track.speeds[index] * np.array([step, horizon])
        steered, angle = np.arctan2(
            distance * sine + driven, distance * np.sqrt(1 - sine**2) + track.skew * driven
        )
        angles.append(angle)
    return np.array(angles)
