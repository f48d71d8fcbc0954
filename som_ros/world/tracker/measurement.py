"""The two kinds of measurement that the tracker takes. A sensor needs a subclass of one, and nothing else."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from som_ros.core.geometry import Array
from som_ros.world.tracker.road import Road
from som_ros.world.tracker.state import Bank
from som_ros.world.tracker.update import Observer

_COVERED = 0.4  # The share of a body's width that must be hidden for a detector to lose it.
LOG_LIKELIHOOD, INLIER = range(2)  # The columns that `AntennaMeasurement.correct` gives.


class Detections(ABC):
    """One frame of a sensor that sees bodies, and cannot tell whose they are. Tracks are rows of the bank."""

    sensor: str
    time: float  # s

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def associate(self, bank: Bank, tracks: Array, observer: Observer) -> Array:
        """Each detection's track, or NONE."""

    @abstractmethod
    def initiate(self, bank: Bank, owners: Array, free: Array, observer: Observer, road: Road) -> None:
        """Start tracks in `free` rows for those without an owner that deserve one, as their owners."""

    @abstractmethod
    def correct(self, bank: Bank, owners: Array, rows: Array, tracks: Array, observer: Observer) -> None:
        """Update each of some rows with the detections that the matching one of `tracks` owns."""

    def in_view(self, bank: Bank, tracks: Array, observer: Observer) -> Array:
        """Which tracks it should have detected."""
        return np.ones(len(tracks), bool)


def is_covered(spans: Array, ranges: Array, others: Array, other_ranges: Array) -> Array:
    """Which of (n, 2) spans across a view lie for a good part behind one of (m, 2) others that is nearer."""
    shared = np.minimum(spans[:, 1:], others[:, 1]) - np.maximum(spans[:, :1], others[:, 0])
    is_behind = (shared > _COVERED * (spans[:, 1:] - spans[:, :1])) & (other_ranges < ranges[:, None])
    return np.asarray(is_behind.any(axis=1))


class AntennaMeasurement(ABC):
    """What a connected vehicle's signal or broadcast says of its antenna. It comes with the vehicle's id."""

    gives_range: ClassVar[bool] = False
    sensor: str
    time: float  # s

    @property
    def is_direct(self) -> bool:
        """Whether it is unlikely to have come by a reflection."""
        return True

    @abstractmethod
    def correct(self, bank: Bank, rows: Array, observer: Observer) -> Array:
        """Update some hypotheses. Gives (rows, 2): the log-likelihood, and the chance of being no outlier."""

    def initiate(self, bank: Bank, row: int, observer: Observer) -> bool:
        """Put a cleared row roughly where this alone says, if it can."""
        return False

    def hold_range(self, bank: Bank, rows: Array, chances: Array, observer: Observer) -> None:  # noqa: B027
        """Keep a vehicle's first hypothesis, which has no range, at the others' or at a usual one."""

    def could_be_of(self, bank: Bank, tracks: Array, observer: Observer) -> Array:
        """Which tracks are near enough to be worth a hypothesis."""
        return np.zeros(len(tracks), bool)
