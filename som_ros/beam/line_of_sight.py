"""Whether one link is cut, and whether it soon will be.

Shapes are good at saying when a shadow comes and goes, and poor at saying whether a ray grazes a roof. So the
present state rests mostly on what is measured, and the changes on the draws.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from som_ros.beam.moment import Shadows
from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.propagation.blockage import CLEAR, DRAWS, STEP, STEPS, UNLIKELY, Blockage, summary

# Two logistic regressions, fitted on validation junctions with each kind of evidence left out in turn.
# That the link is cut: 1, the shares of the draws in which a track and the scene cut it, the CSI's log odds
# of a direct path, the range image's shadow, the direct beam's last loss and its recent loss, and the range.
_PRESENT = np.array([-2.4, 2.2, 0.5, -1.1, 1.9, 0.8, 1.5, 0.6])
# That a clear link is cut within the window: 1, the shares in which a track and the scene newly cut it, and
# the vehicle's speed.
_COMING = np.array([-6.0, 6.5, 3.0, 2.0])
_RANGE, _SPEED = 50.0, 5.0  # m and m/s: the units of those features. Speed counts no further.
_LOSS_MIDDLE, _LOSS_SCALE, _MOST_LOSS = 5.0, 5.0, 1.5  # dB, dB, and in that unit
_CSI_TIME, _SHADOW_TIME, _LOSS_TIME, _LASTING_TIME = 0.2, 0.1, 0.3, 0.6  # s over which each is averaged
_FRESH, _FADING = 0.15, 0.6  # s for which evidence counts fully, and in which it then falls to 1 / e
_UNFORESEEN_END = 0.2  # 1/s at which blockages end that no shape explains
_FORESEEN_END = 0.7  # The share of those that end when their shape has passed.


class Sight(NamedTuple):
    blockage: Blockage
    cut: float  # The chance that it is cut now,
    begins: float  # that it is clear now and cut at the target time,
    ends: float  # and the reverse.


class _Evidence:
    """A running mean that fades to zero, which says nothing."""

    def __init__(self, averaging: float) -> None:
        self._averaging, self._value, self._time = averaging, 0.0, -math.inf

    def add(self, time: float, value: float) -> None:
        kept = math.exp(-abs(time - self._time) / self._averaging)
        self._value, self._time = value + kept * (self._value - value), time

    def at(self, time: float) -> float:
        return self._value * math.exp(-max(abs(time - self._time) - _FRESH, 0.0) / _FADING)


class LineOfSight:
    def __init__(self) -> None:
        self._csi, self._shadow = _Evidence(_CSI_TIME), _Evidence(_SHADOW_TIME)
        self._losses = _Evidence(1e-3), _Evidence(_LOSS_TIME)
        self._lasting = _Evidence(_LASTING_TIME), _Evidence(_LASTING_TIME)

    def hear(self, time: float, clear_odds: float) -> None:
        self._csi.add(time, math.log(clear_odds))

    def see(self, time: float, share_in_sight: float) -> None:
        if not math.isnan(share_in_sight):
            self._shadow.add(time, 0.5 - share_in_sight)

    def measure(self, time: float, level_db: float) -> None:
        """Take the direct beam's power, over that of free space."""
        for loss in self._losses:
            loss.add(time, min(max(-(level_db + _LOSS_MIDDLE) / _LOSS_SCALE, -_MOST_LOSS), _MOST_LOSS))

    def forecast(self, time: float, shadows: Shadows, horizon: float, distance: float, speed: float) -> Sight:
        target = min(max(round(horizon / STEP), 0), STEPS - 1)
        shares = [_shares(cuts.blockers, target) for cuts in (shadows.by_tracks, shadows.by_scene)]
        measured = (evidence.at(time) for evidence in (self._csi, self._shadow, *self._losses))
        present = [1.0, shares[0][0], shares[1][0], *measured, min(distance / _RANGE, 2.0)]
        cut, news = float(expit(_PRESENT @ present)), []
        for lasting, (now, onset, within, _, _) in zip(self._lasting, shares, strict=True):
            lasting.add(time, now)
            news.append(max(onset, within - lasting.at(time)))  # What has only just begun may be early.
        coming = float(expit(_COMING @ (features := [1.0, *news, min(speed / _SPEED, 1.0)])))
        self.features = present, features
        soon = (shares[0][3] + shares[1][3] + horizon * STEP) / max(sum(news), 1.0)
        begins = (1 - cut) * min(coming, soon)
        ends = cut * min(_FORESEEN_END * (shares[0][4] + shares[1][4]) + _UNFORESEEN_END * horizon, 1.0)
        blockage = _timed(shadows, horizon, cut, cut + (1 - cut) * coming)
        return Sight(blockage._replace(los_probability=1 - cut - begins + ends), cut, begins, ends)


def _timed(shadows: Shadows, horizon: float, cut: float, chance: float) -> Blockage:
    """By the draws that agree with the belief, those of tracks first."""
    untimed = Blockage(blockage_probability=chance)
    if chance < UNLIKELY:
        return untimed
    is_cut = 2 * cut > chance
    for cuts in shadows.by_tracks, shadows.by_scene:
        is_hit = cuts.blockers != CLEAR
        agrees = is_hit[:, 0] if is_cut else is_hit.any(axis=1)
        if agrees.mean() >= UNLIKELY:
            is_later = agrees & ~is_hit[:, 0]
            found = summary(cuts, shadows.ids, horizon, 1.0 * (is_later if is_later.any() else agrees))
            return found._replace(blockage_probability=chance)
    return untimed._replace(blockage_time=0.0, blockage_duration=math.inf) if is_cut else untimed


@kernel
def _shares(blockers: Array, target: int) -> tuple[float, float, float, float, float]:
    """Of the draws: cut now, by something new later, at all, newly at the target, and clear again by then."""
    now = onset = within = begins = ends = 0
    for draw in blockers:
        is_new = False
        for step in range(1, STEPS):
            is_new |= draw[step] != CLEAR and draw[step] != draw[0]
        now, onset, within = now + (draw[0] != CLEAR), onset + is_new, within + (is_new or draw[0] != CLEAR)
        begins += draw[0] == CLEAR and draw[target] != CLEAR
        ends += draw[0] != CLEAR and draw[target] == CLEAR
    return now / DRAWS, onset / DRAWS, within / DRAWS, begins / DRAWS, ends / DRAWS
