"""The sub-6 GHz array's yaw and phase ramp, from its bearings against a camera's passes.

A yaw moves a bearing's sine as cos(angle), a ramp moves all alike, and an antenna that is off the
middle of its roof moves it as cos(angle)^3 / range, with the sign of the way that the vehicle drives.
Near broadside the three look the same, so they are fitted together and the deviations say so.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, unit
from som_ros.evaluate.calibration.findings import Residual
from som_ros.evaluate.calibration.matching import Guess, Matching, axis_of
from som_ros.evaluate.calibration.passes import Pass

_WORST_MISFIT = 0.025  # in sines
_YAW_DOUBT = np.radians(10)  # Of the site file's.
_LONGEST_RUN = 400  # Samples of one vehicle that are fitted together.
# From a depth camera's sighting to the antenna, in m: new in each frame, changing with the view,
# fixed for one vehicle id, and shared by all, as it is when one vehicle passes under several ids.
_WHITE, _DRIFTING, _OWN, _SHARED = 0.04, 0.06, 0.12, 0.12
_SHORT = 0.25  # m by which all sightings fall short, as a roof's near part is the better seen
_DRIFT_LENGTH = 4.0  # m
_UP = np.array([0.0, 0.0, 1.0])


class Alignment(NamedTuple):
    guess: Guess
    covariance: Array  # Of the yaw and the ramp.
    residual: Residual
    antennas: dict[str, Pass]  # Each vehicle's course, moved on to its bearings.
    both_ways: bool


def align(matching: Matching, ramp_deviation: float) -> Alignment:
    """`ramp_deviation` is what the rest of the phases lead one to expect of the ramp."""
    matching.check()
    guess, covariance = _fit(matching, np.inf)
    # Cables of steadily growing length would give a ramp, and nothing else to warn of it.
    if abs(guess.ramp) < 3 * np.sqrt(covariance[1, 1] + ramp_deviation**2) < np.inf:
        guess, covariance = _fit(matching, ramp_deviation)
    pairs, axis = matching.pairs, axis_of(matching.array, guess.yaw)
    misses = matching.misses(pairs, guess)
    if (misfit := float(np.median(np.abs(misses)))) > _WORST_MISFIT * matching.coarseness**0.5:
        raise SomError(
            f"bad fit: the CSI's bearings stay {np.degrees(misfit):.1f} degrees from the camera's; "
            "check the array's position, roll and spacing, and that its stamps are on the cameras' clock"
        )
    return Alignment(
        guess,
        covariance,
        Residual(misfit, "rad", matching.in_view, len(misses) / matching.in_view),
        _antennas(matching, misses, axis),
        bool(abs(np.sign(pairs.headings @ axis).mean()) < 0.9),
    )


def _fit(matching: Matching, ramp_deviation: float) -> tuple[Guess, Array]:
    """Generalised least squares for the yaw, the ramp, and the two errors that all sightings share."""
    pairs, (sign, yaw, ramp) = matching.pairs, matching.guess
    names, offsets = matching.heard.names[pairs.bearings], pairs.points - matching.array.position
    directions, ranges = unit(offsets), np.linalg.norm(offsets, axis=1)
    noise = (matching.heard.deviations[pairs.bearings] / matching.scale) ** 2
    runs = [np.flatnonzero(names == name) for name in np.unique(names)]
    runs = [run[:: -(-len(run) // _LONGEST_RUN)] for run in runs]
    ways = pairs.headings, np.cross(_UP, pairs.headings), _UP
    prior = np.array([_YAW_DOUBT, ramp_deviation, _SHARED, _SHORT]) ** -2.0
    found, inflation = np.array([yaw, ramp, 0, 0]), np.ones(len(names))
    for _ in range(6):
        axis = axis_of(matching.array, found[0])
        gradients = (axis - directions * (directions @ axis)[:, None]) / ranges[:, None]
        moved = matching.coarseness * np.column_stack([(gradients * way).sum(axis=1) for way in ways])
        shared = np.column_stack([moved[:, 0], moved[:, 1] * np.sign((ways[1] * offsets).sum(axis=1))])
        design = np.column_stack(
            [directions @ np.cross(_UP, axis), np.full(len(names), sign / matching.scale), shared]
        )
        misses = matching.misses(pairs, Guess(sign, found[0], found[1])) - shared @ found[2:]
        information, pull = np.diag(prior), -prior * found
        for run in runs:
            inverse = np.linalg.inv(_covariance(pairs.points[run], moved[run], noise[run], inflation[run]))
            information += design[run].T @ inverse @ design[run]
            pull += design[run].T @ inverse @ misses[run]
            # The square of how far each sample lies from what the others predict, in usual deviations.
            surprise = (inverse @ misses[run]) ** 2 / inverse.diagonal() * inflation[run]
            inflation[run] = np.maximum(surprise / 4, 1)
        found = found + np.linalg.solve(information, pull)
    return Guess(sign, float(found[0]), float(found[1])), np.linalg.inv(information)[:2, :2]


def _covariance(points: Array, moved: Array, noise: Array, inflation: Array) -> Array:
    """Of one vehicle's misses. `moved` is how each changes with its antenna's place, per metre."""
    apart, alike = np.linalg.norm(points[:, None] - points, axis=2), moved @ moved.T
    slow = _OWN**2 + _DRIFTING**2 * np.exp(-apart / _DRIFT_LENGTH)
    return np.asarray(alike * slow + np.diag((_WHITE**2 * alike.diagonal() + noise) * inflation))


def _antennas(matching: Matching, misses: Array, axis: Array) -> dict[str, Pass]:
    pairs, heard = matching.pairs, matching.heard
    offsets = pairs.points - matching.array.position
    sines, ranges = unit(offsets) @ axis, np.linalg.norm(offsets, axis=1)
    points = pairs.points + np.outer(misses * ranges / np.maximum(1 - sines**2, 0.05), axis)
    names, times = heard.names[pairs.bearings], heard.times[pairs.bearings]
    courses = {name: Pass(times[names == name], points[names == name]) for name in set(names.tolist())}
    return {name: course for name, course in courses.items() if len(course.times) > 1}
