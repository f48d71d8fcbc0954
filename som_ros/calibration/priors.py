"""What is believed of the installation before the recording: the site file, unless that is grossly wrong."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from som_ros.calibration.draft import Draft
from som_ros.calibration.receivers import Receiver
from som_ros.core.geometry import Array
from som_ros.world.tracker.installation import BEAM_ARRAY, POSITION, REPORT, Installation
from som_ros.world.tracker.update import CLOCK, OFFSET, SHIFT, TURN

HEIGHT, YAW = SHIFT + 2, TURN + 2  # Among a device's columns.
# The deviations of gross errors: in rad, rad, s and sines.
_GROSS_YAW, _GROSS_TILT, _GROSS_CLOCK, _ANY_RAMP = 0.35, 0.15, 0.2, 0.6
# The logarithm of the odds against each. They are longer for a value that is stated as exact, so that the
# models' own errors do not pass for one.
_ODDS_AGAINST, _AGAINST_EXACT = 3.0, 8.0
_UNSTATED_YAW = 0.1  # rad. An array is harder to aim than a camera, so it takes the blame if the two differ.
_LEAST_SCATTER, _ANY_PHASES = 0.02, 0.9  # rad. Errors of the second size may have wrapped round.
_BY_TRUST = "depth", "lidar", "camera", "detections", "csi"  # as a reference for the others


class Prior(NamedTuple):
    """Over the installation's parameters. Each has its usual deviation or, seldom, a gross one."""

    means: Array
    usual: Array
    gross: Array

    @property
    def _odds(self) -> Array:
        return np.where(self.usual > 0, _ODDS_AGAINST, _AGAINST_EXACT)

    def fit(self, installation: Installation) -> None:
        """Solve an installation's evidence, with those gross errors that make it the likeliest."""
        information = installation.evidence[:, :-1]
        pull, deviations = installation.evidence[:, -1] - information @ self.means, self.usual
        likelihood = _log_likelihood(information, pull, deviations)
        while len(columns := np.flatnonzero((self.gross > deviations) & (information.diagonal() > 0))):
            trials = np.where(np.arange(len(pull)) == columns[:, None], self.gross, deviations)
            likelihoods = np.array([_log_likelihood(information, pull, trial) for trial in trials])
            gains = likelihoods - likelihood - self._odds[columns]
            if gains.max() < 0:
                break
            likelihood, deviations = likelihoods[gains.argmax()], trials[gains.argmax()]
        installation.prior, installation.prior_deviations = self.means.copy(), deviations.copy()
        installation.solve()

    def log_density(self, column: int, values: Array, step: float) -> Array:
        """Of one parameter on a grid of some step, against that at its mean."""
        usual, gross = np.hypot([self.usual[column], self.gross[column]], step)
        misses = values - self.means[column]
        odds = np.log(usual / max(gross, usual)) - self._odds[column]
        return np.asarray(np.logaddexp(-((misses / usual) ** 2) / 2, odds - (misses / gross) ** 2 / 2))


def _log_likelihood(information: Array, pull: Array, deviations: Array) -> float:
    """Of the evidence, with the parameters integrated out."""
    scaled = np.eye(len(pull)) + deviations[:, None] * information * deviations
    pull = deviations * pull
    return float(pull @ np.linalg.solve(scaled, pull) - np.linalg.slogdet(scaled)[1]) / 2


def reference_of(draft: Draft, heard: Collection[str]) -> str:
    """The sensor that is believed when all others contradict it, as nothing shows an error common to all."""
    sensors = draft.placed.need_rsu().all_sensors
    names = [name for name in sensors if name in heard and sensors[name].kind != "csi"]
    return min(names, key=lambda n: (n not in draft.held, _BY_TRUST.index(sensors[n].kind)), default=POSITION)


def prior_of(
    draft: Draft,
    heard: Collection[str],
    levelled: Mapping[str, Array],
    receivers: Mapping[str, Receiver],
    lags: Mapping[str, float],
) -> Prior:
    """`heard` are the devices that the bag has, and `levelled` the deviations that the road has given.

    `lags` have been taken off their stamps.
    """
    installation, reference = Installation(draft.placed), reference_of(draft, heard)
    devices, usual = installation.devices, installation.prior_deviations
    means, gross = np.zeros(len(usual)), np.zeros(len(usual))
    for name in (name for name in heard if name != reference):
        kind, _, columns, _ = devices[name]
        gross[columns[CLOCK]] = _GROSS_CLOCK
        if abs(lag := lags.get(name, 0.0)) > _GROSS_CLOCK:
            usual[columns[CLOCK]] = _GROSS_CLOCK
        else:  # An antenna at one end of a long roof looks the same, so the evidence must bear it out.
            means[columns[CLOCK]] = -lag
        if reference not in installation.housed_with(name):
            gross[columns[YAW]], gross[columns[TURN:YAW]] = _GROSS_YAW, _GROSS_TILT * (kind == "camera")
        if kind in ("csi", REPORT) and not draft.mount(BEAM_ARRAY if kind == REPORT else name).rpy_accuracy:
            usual[columns[YAW]] = _UNSTATED_YAW
    for name, (height, tilt) in levelled.items():
        usual[devices[name].columns[HEIGHT]], usual[devices[name].columns[TURN:YAW]] = height, tilt
    for name, receiver in receivers.items():
        column, stated = devices[name].columns[OFFSET], getattr(draft.mount(name), "phase_accuracy", None)
        scatter = max(receiver.scatter, stated or _LEAST_SCATTER)
        usual[column] = _ANY_RAMP if scatter > _ANY_PHASES else scatter / np.linalg.norm(receiver.slopes)
        means[column], gross[column] = -receiver.ramp, _ANY_RAMP
    for name in {*draft.held, *({"detections"} - draft.placed.need_rsu().all_sensors.keys())}:
        usual[devices[name].columns[:CLOCK]] = gross[devices[name].columns[:CLOCK]] = 0
    gross[0] = 0
    return Prior(means, usual, gross)
