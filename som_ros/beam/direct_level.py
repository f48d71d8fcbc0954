"""The power that arrives from the antenna's own direction, in dB over that of free space.

It is a Gauss-Markov process. In line of sight the roof's echo raises it by up to 6 dB or fades it by 20, for
seconds. In a shadow it is what bends round the edges. The constants were chosen on validation junctions.
"""

from __future__ import annotations

import math
from typing import NamedTuple

CLEAR_DB, CLEAR_STD, SHADOW_DB, SHADOW_STD = 0.0, 4.2, -15.0, 7.5
_TIME, _LENGTH = 6.0, 25.0  # s and m driven, in which its correlation falls to 1 / e
_NOISE = 1.6  # dB, of a measurement at a beam's peak
_JUMP_SHARE = 0.2  # The share of a squared innovation that is put down to a jump.
_TREND, _STEEPEST, _TREND_TIME = 0.3, 3.0, 0.15  # The share of the last step that goes on, its dB, and its s.


class Progress(NamedTuple):
    """A channel changes with time, and with the distance that its vehicle has driven."""

    time: float  # s
    driven: float  # m

    def correlation_with(self, earlier: Progress, time: float, length: float) -> float:
        return math.exp(-abs(self.time - earlier.time) / time - abs(self.driven - earlier.driven) / length)


class Level(NamedTuple):
    mean: float
    variance: float


def usual_level(cut: float, shadow_db: float) -> Level:
    """Before any report, for some chance that the link is cut."""
    variance = cut * SHADOW_STD**2 + (1 - cut) * (CLEAR_STD**2 + cut * (shadow_db - CLEAR_DB) ** 2)
    return Level(cut * shadow_db + (1 - cut) * CLEAR_DB, variance)


class DirectLevel:
    def __init__(self) -> None:
        self._level, self._step, self.measured = Level(0.0, 0.0), 0.0, Progress(-math.inf, 0.0)

    def at(self, progress: Progress, usual: Level) -> Level:
        kept = progress.correlation_with(self.measured, _TIME, _LENGTH)
        trend = _TREND * self._step * (abs(progress.time - self.measured.time) < _TREND_TIME)
        return Level(
            usual.mean + kept * (self._level.mean + trend - usual.mean),
            usual.variance + kept**2 * (self._level.variance - usual.variance),
        )

    def update(self, progress: Progress, usual: Level, level_db: float, weight: float) -> float:
        """`weight` is 1 for a measurement at a beam's peak. Gives the new mean."""
        (mean, variance), noise = self.at(progress, usual), _NOISE**2 / weight
        variance += _JUMP_SHARE * (level_db - mean) ** 2
        gain = variance / (variance + noise)
        level = Level(mean + gain * (level_db - mean), gain * noise)
        step = (level.mean - self._level.mean) * (abs(progress.time - self.measured.time) < _TREND_TIME)
        self._level, self._step, self.measured = level, min(max(step, -_STEEPEST), _STEEPEST), progress
        return level.mean
