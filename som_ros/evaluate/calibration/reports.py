"""The millimetre-wave array's yaw, from the powers that its radio measured on passing vehicles."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from som_ros.beam.closed_loop import fit_of, fits_over
from som_ros.beam.offset import blurred, student
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array, unit
from som_ros.core.messages import BeamReport
from som_ros.core.site import BeamArray
from som_ros.evaluate.calibration.findings import DRIVING, NotEstimableError, Residual
from som_ros.evaluate.calibration.matching import axis_of
from som_ros.evaluate.calibration.passes import Pass
from som_ros.radio.arrays import direction_to
from som_ros.radio.codebook import Codebook

_CELL = np.radians(0.05)
_YAWS = np.arange(-400, 401) * _CELL
_LEAST_REPORTS, _MOST_REPORTS = 12, 400
_STRAY = 0.1  # The chance that a report is of a blocked link, or of a vehicle that is not in view.
_LEAST_EXPLAINED = 0.5
_GROUPS = 6
_TILTS = np.arange(-5, 6) * 0.025  # rad, by which a planar array's elevations may be off
_TILT_CHANCES = student(_TILTS / 0.035)  # The pitch is taken as good to 2 degrees.


class BeamYaw(NamedTuple):
    turn: float
    deviation: float
    residual: Residual


def fit_beam_yaw(
    reports: Sequence[BeamReport], suspects: Callable[[str], Sequence[Pass]], array: BeamArray, doubt: float
) -> BeamYaw:
    """`suspects` gives the courses that may be a vehicle's. Their angles are in `doubt` by so many rad."""
    codebook, pose = Codebook.of(array), array.pose
    axes = np.array([axis_of(pose, yaw) for yaw in _YAWS])
    placed = []
    for report in reports:
        time = np.array([report.stamp_ns / NANOSECONDS])
        if found := [one.at(time)[0] for one in suspects(report.vehicle_id) if one.covers(time)[0]]:
            placed.append((report, np.array(found)))
    if len(placed) < _LEAST_REPORTS:
        raise NotEstimableError("too few reports of two or more beams came while their vehicle was in view")
    rows = []
    for report, points in placed[:: -(-len(placed) // _MOST_REPORTS)]:
        angles = np.arcsin((unit(points - pose.position) @ axes.T).clip(-1, 1))
        elevations = np.arcsin(direction_to(pose, points)[:, 2].clip(-1, 1))
        fit = blurred(_fit(report, codebook, angles, elevations), doubt / _CELL)
        rows.append((1 - _STRAY) * fit / max(fit.mean(), 1e-300) + _STRAY)
    fits = np.array(rows)
    best = int(np.log(fits).sum(axis=0).argmax())
    explained = float(np.mean(fits[:, best] > 1.5))
    if explained < _LEAST_EXPLAINED or best in (0, len(_YAWS) - 1):
        raise SomError(
            f"bad fit: no yaw within {np.degrees(_YAWS[-1]):.0f} degrees explains the beam reports; "
            f"check the codebook, its beams' order, the array's mount, and {DRIVING}"
        )
    # A few beams leave several peaks, so each report, and each stretch of them, is read near the answer.
    near = np.abs(_YAWS - _YAWS[best]) < 1 / array.aperture[0] + 2 * doubt
    logs, yaws = np.log(fits[:, near]), _YAWS[near]
    groups = [yaws[group.sum(axis=0).argmax()] for group in np.array_split(logs, _GROUPS)]
    misfit = float(np.median(np.abs(yaws[logs.argmax(axis=1)] - _YAWS[best])))
    deviation = float(np.hypot(np.std(groups, ddof=1) / np.sqrt(_GROUPS), _CELL))
    return BeamYaw(float(_YAWS[best]), deviation, Residual(misfit, "rad", len(fits), explained))


def _fit(report: BeamReport, codebook: Codebook, angles: Array, elevations: Array) -> Array:
    """The likelihood of each yaw, summed over the suspects, from their (suspects, yaws) angles."""
    if codebook.is_line:
        return np.asarray(fit_of(report, codebook, angles.ravel()).reshape(angles.shape).sum(axis=0))
    fits = (fits_over(report, codebook, row, up + _TILTS) for row, up in zip(angles, elevations, strict=True))
    return np.asarray(sum(fit @ _TILT_CHANCES for fit in fits))
