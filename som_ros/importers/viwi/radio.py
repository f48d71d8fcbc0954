"""What every form of ViWi's wireless data gives, and the sub-6 GHz CSI that V-A makes of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.constants import speed_of_light

from som_ros.core.geometry import Array
from som_ros.core.site import LinearArray
from som_ros.importers.summary import Summary
from som_ros.radio.arrays import steering

# Table I, which gives no carrier.
CARRIER = 3.5e9
ANTENNAS = 8
SUBCARRIERS = np.arange(32) * 80e6 / 64
_PATHS = 15
_UNDER_DIRECT_DB = (2, 2, 5, 5, 5), (5, 5, 10, 10, 10)
_SAME_COSINE, _SAME_DELAY = 0.03, 3e-9


class Paths(NamedTuple):
    cosines: Array  # The departure direction's component along x, which is along the road.
    delays: Array  # s
    gains: Array


class Radio(ABC):
    """One station's channel to each user."""

    places: Array  # (users, 3)
    is_sub6 = False  # Whether the gains have been reset already.

    @abstractmethod
    def locate(self, given: Array | None, summary: Summary) -> Array:
        """Fit the station's position, or take the given one, and report the residuals."""

    @abstractmethod
    def paths(self, user: int, station: Array) -> Paths: ...


def direct_path(paths: Paths, offset: Array) -> int | None:
    """Which path goes straight to a user at `offset` from the station, if any does."""
    distance = np.linalg.norm(offset)
    misfit = np.hypot(
        (paths.cosines - offset[0] / distance) / _SAME_COSINE,
        (paths.delays - distance / speed_of_light) / _SAME_DELAY,
    )
    return int(np.argmin(misfit)) if (misfit < 1).any() else None


def with_sub6_gains(paths: Paths, direct: int, rng: np.random.Generator) -> Paths:
    """V-A: the next two paths go to 2 to 5 dB under the direct one, and three more to 5 to 10 dB."""
    sizes = np.abs(paths.gains)
    echoes = [path for path in np.argsort(-sizes, kind="stable") if path != direct and sizes[path]][:5]
    gains = paths.gains.copy()
    gains[echoes] *= (
        sizes[direct] / sizes[echoes] / 10 ** (rng.uniform(*_UNDER_DIRECT_DB)[: len(echoes)] / 20)
    )
    return paths._replace(gains=gains)


def response(paths: Paths, array: LinearArray) -> Array:
    """(subcarriers, antennas) as msg/Csi.msg has it, for an array whose axis lies along the road."""
    cosines, delays, gains = (column[np.argsort(-np.abs(paths.gains))[:_PATHS]] for column in paths)
    # ViWi counts antennas towards +x. Ours count to the left, which is -x for an array that faces +y.
    waves = steering(cosines * array.pose.matrix[0, 1], array.antennas, array.spacing)
    return np.asarray(gains * np.exp(-2j * np.pi * np.outer(SUBCARRIERS, delays)) @ waves)
