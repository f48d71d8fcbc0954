"""Whether channel estimates are written [antenna][subcarrier], the wrong way round."""

from __future__ import annotations

from collections import deque
from math import log

import numpy as np
from scipy import fft

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_VEHICLES
from som_ros.radio.delays import delay_grid, row_powers, strongest_taps
from som_ros.radio.nulls import occupied
from som_ros.radio.paths import FEW_ANTENNAS, MAX_PATHS, resolve_paths

_CHECKS = 16
# Once the layout has proved right, so many messages and so much time lie between checks: one for each slot.
_EVERY, _PAUSE_NS = 12, 90_000_000
# Evidence is a log ratio of how well plane waves fit, and positive if they fit better transposed.
_ENOUGH, _ENOUGH_EACH = 0.5, 0.15  # In all, and more for each check.
_LEAST, _MOST = -0.5, 2.0  # Of one check.
_EXACT = 1e-3  # Of the power. Fits that leave less are as good as each other.
_LEAST_SUBCARRIERS = 8  # With fewer, a few plane waves fit any layout.
_STRONGEST_TAPS = 16
_TINY = 1e-100
_MOSTLY_DROPPED = 1.8  # times the rows that one layout keeps, which the other must have to be preferred
_FEWEST_KEPT = 0.8  # of the rows, which the transposed layout must keep to count


class LayoutWatch:
    """One message can mislead, and on two antennas some look the same either way."""

    def __init__(self) -> None:
        self._evidence: deque[float] = deque(maxlen=_CHECKS)
        self._unchecked = self._checked_ns = 0

    def check(self, stamp_ns: int, response: Array, subcarriers: Array, used: Array) -> None:
        """Raise SomError for a transposed stream. `used` are the rows that hold the channel."""
        self._unchecked += 1
        is_proven = len(self._evidence) == _CHECKS and sum(self._evidence) < 0 and self._evidence[-1] < 0
        is_due = self._unchecked >= (
            _EVERY if abs(stamp_ns - self._checked_ns) >= _PAUSE_NS else MAX_VEHICLES
        )
        if len(subcarriers) < _LEAST_SUBCARRIERS or (is_proven and not is_due):
            return
        self._unchecked, self._checked_ns = 0, stamp_ns
        self._evidence.append(min(max(_evidence(response, subcarriers, used), _LEAST), _MOST))
        if sum(self._evidence) > _ENOUGH + _ENOUGH_EACH * len(self._evidence):
            raise SomError("the CSI is transposed: the antenna index must run fastest")


def _evidence(response: Array, subcarriers: Array, used: Array) -> float:
    """A path has one delay and one angle only in the layout that it was written in."""
    response = response / np.abs(response).max()  # The taps are in single precision.
    antennas, transposed = response.shape[1], response.reshape(response.shape[::-1]).T
    rows = occupied(transposed, delay_grid(subcarriers, antennas))

    if (
        len(rows) == len(response) > _MOSTLY_DROPPED * len(used)
    ):  # Those breaks may be where two antennas' values meet.
        used = rows
    ours, other = (response[used], subcarriers[used]), (transposed[rows], subcarriers[rows])
    (sharpness, utmost, front), (other_sharpness, _, _) = _sharpest(*ours), _sharpest(*other)
    if len(used) < len(response):  # Rows that were dropped may hold junk that the other layout keeps.
        powers = row_powers(response)
        clipped = response / np.sqrt(np.maximum(powers / powers[used].max(), 1))[:, None]
        sharpness, utmost = map(max, (sharpness, utmost), _sharpest(clipped, subcarriers)[:2])
    if other_sharpness <= sharpness:
        return 2 * log(other_sharpness / sharpness)
    if len(rows) < _FEWEST_KEPT * len(used) or row_powers(other[0]).mean() > 2 * row_powers(ours[0]).mean():
        return 0.0  # What fits so well is junk from null subcarriers, or a small part.
    # By chance, right CSI of few antennas is a little sharper transposed. This bounds what simulations show.
    beyond_chance = log(other_sharpness / utmost) - 6 * antennas**-2.5
    return min(antennas - 1, 4) * max(beyond_chance, _better_fit(ours, other, front))


def _better_fit(ours: tuple[Array, Array], other: tuple[Array, Array], front: Array) -> float:
    """The log of how many times less power several plane waves leave in the other layout."""
    # Phases that have jumped, or are uncalibrated, spoil the fit too. So it is also tried without them.
    fits = (resolve_paths(ours[0] * turns, ours[1], 0.5) for turns in (1, np.exp(-1j * np.angle(front))))
    best, rival = min(fits, key=lambda paths: paths.unexplained), resolve_paths(*other, 0.5)
    # Transposing right CSI narrows its band, which merges echoes. On few antennas it fits better for that.
    if len(front) <= FEW_ANTENNAS and len(rival.sines) > min(len(best.sines), MAX_PATHS - 1):
        return 0.0
    return log((best.unexplained + _EXACT) / (rival.unexplained + _EXACT))


def _sharpest(response: Array, subcarriers: Array) -> tuple[float, float, Array]:
    """The energy in the best plane wave, that with any antenna phases, and the latter's tap."""
    antennas, grid = response.shape[1], delay_grid(subcarriers, response.shape[1])
    between = np.exp(0.5j * np.pi * subcarriers / grid.band)[:, None]  # Half a step of the grid.
    scaled = response / np.sqrt(response.size)
    taps = np.concatenate([grid.taps(scaled), grid.taps(scaled * between)])
    taps = taps[strongest_taps(taps, _STRONGEST_TAPS)]
    sums = np.abs(taps).sum(axis=1)
    best = float(np.abs(fft.fft(taps, 8 * antennas)).max())
    return best**2 + _TINY, float(sums.max()) ** 2 + _TINY, taps[sums.argmax()]
