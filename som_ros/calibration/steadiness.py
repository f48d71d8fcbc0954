"""Whether each mount stayed as it was: a change-point test on the evidence of a whole pass.

The tracker's own test sees the last few seconds, against an estimate that is already following the change.
Here all that came before each instant is set against all that came after it.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array
from som_ros.world.tracker.installation import Installation
from som_ros.world.tracker.knocks import InnovationBiasTest, Knock
from som_ros.world.tracker.update import CLOCK, TURN

_FIRST_SPAN = 0.5  # s of evidence in a bin
_MOST_BINS = 64  # Then neighbours are merged, so that a long recording takes no more memory.
_TURN_DEVIATION = 0.05  # rad, of a knock's prior
_LEAST_TURN = 0.012  # rad that count as a knock, as in the tracker
_THRESHOLD = 16.0  # Twice the log-likelihood ratio of a change: four deviations.


class Change(NamedTuple):
    sensor: str
    turn: float  # rad
    ratio: float  # Twice its log-likelihood ratio.


class EvidenceLog(InnovationBiasTest):
    """It also keeps the normal equations that it is given, in bins of time."""

    def __init__(self, installation: Installation) -> None:
        super().__init__(installation)
        self.bins: list[Array] = []
        self._span, self._filled = _FIRST_SPAN, np.inf

    def add(self, evidence: Array, elapsed: float) -> Knock | None:
        if self._filled >= self._span and len(self.bins) == _MOST_BINS:
            self.bins = [a + b for a, b in zip(self.bins[::2], self.bins[1::2], strict=True)]
            self._span, self._filled = 2 * self._span, np.inf
        if self._filled >= self._span:
            self.bins.append(np.zeros_like(evidence))
            self._filled = 0.0
        self.bins[-1] += evidence
        self._filled += elapsed
        return super().add(evidence, elapsed)


def likeliest_change(bins: list[Array], installation: Installation, names: Collection[str]) -> Change | None:
    """The one turn of one of these devices that the evidence favours most, if it is significant.

    The installation gives the prior. With its parameters integrated out, a turn that holds for the later bins
    has the normal equations of a Schur complement.
    """
    if len(bins) < 2:
        return None
    whole, *tails = np.cumsum(bins[::-1], axis=0)[::-1]
    scales, information = installation.prior_deviations, whole[:, :-1]
    inverse = np.linalg.inv(np.eye(len(scales)) + scales[:, None] * information * scales)
    covariance = scales[:, None] * inverse * scales
    values = installation.prior + covariance @ (whole[:, -1] - information @ installation.prior)
    changes = []
    for name, device in installation.devices.items():
        if name not in names or not (columns := device.columns[TURN:CLOCK]).all():
            continue
        for tail in tails:
            coupling = tail[columns, :-1]
            block = coupling[:, columns] - coupling @ covariance @ coupling.T
            gradient = tail[columns, -1] - coupling @ values
            turn = np.linalg.solve(block + np.eye(len(columns)) / _TURN_DEVIATION**2, gradient)
            changes.append(Change(name, float(np.linalg.norm(turn)), float(turn @ gradient)))
    best = max(changes, key=lambda change: change.ratio, default=None)
    return best if best and best.ratio > _THRESHOLD and best.turn > _LEAST_TURN else None
