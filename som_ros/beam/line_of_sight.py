"""Whether one link is cut, and whether it soon will be.

Shapes are good at saying when a shadow comes and goes, and poor at saying whether a ray grazes a roof. So the
present state rests mostly on what is measured, and the changes on the draws.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.beam.snapshot import Shadows
from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.propagation.blockage import LIKELY, UNLIKELY, Blockage, summary
from som_ros.propagation.drawn_traffic import CLEAR
from som_ros.propagation.movers import DRAWS, STEP, STEPS

# Logistic regressions, fitted on validation junctions. Those were chosen for their blockages, and an
# ordinary road hides less: so the constant terms are lowered by about 1, and the shapes' raised by as much.
# The columns are for links without beam reports, and with.
_CUT_NOW = np.array(
    [
        (-2.5, -2.9),  # The link is cut now,
        (3.0, 1.3),  # by the share of the draws in which a moving track cuts it,
        (1.6, 0.4),  # a standing one,
        (2.2, 1.3),  # or the scene;
        (-1.3, -1.3),  # the CSI's log odds of a direct path, over their usual value;
        (1.5, 0.4),  # the share of a range sensor's rays that stop short, less a half;
        (0.9, 1.4),  # and the range.
    ]
).T
_LAST_LOSS, _RECENT_LOSS = 0.7, 1.5  # The direct beam's add to that.
_USUAL_LOG_ODDS = 0.5
# A clear link is cut within the window: by the shares in which a track and the scene newly cut it, and by
# whether the vehicle or such a track moves.
_ONSET = np.array([-5.0, 3.9, 4.6, 2.1])
_RANGE, _FARTHEST = 50.0, 100.0  # m: the unit of the range, and the most that counts
_CREEPING = 1.0  # m/s from which what stands can newly cut a link
_LOSS_MIDDLE, _LOSS_SCALE, _MOST_LOSS = 5.0, 5.0, 1.5  # dB, dB, and in that unit
_CSI_TIME, _SHADOW_TIME, _LOSS_TIME = 0.2, 0.1, 0.3  # s over which each is averaged
_LASTING_TIME, _NEW_CUT_TIME = 1.2, 0.15  # Likewise: the shapes' present cuts, and those that they foresee.
_FRESH, _FADING = 0.15, 0.6  # s for which evidence counts fully, and in which it then falls to 1 / e
_UNFORESEEN_RATE = 0.2  # 1/s at which cuts end, and likely ones begin, at a time that no shape gives
_FORESEEN_END = 0.7  # The share of cuts that end when their shape has passed.
_MOVING, _STANDING, _SCENE = range(3)  # What cuts a link.
# Shares of the draws: cut now; at some time; newly at the target; and clear again by then.
_NOW, _WITHIN, _BEGINS, _ENDS = range(4)


class LosState(NamedTuple):
    blockage: Blockage = Blockage()
    cut: float = 0.0  # The chance that it is cut now,
    begins: float = 0.0  # that it is clear now and cut at the target time,
    ends: float = 0.0  # and the reverse.


class _Evidence:
    """A running mean that fades to zero, which says nothing."""

    def __init__(self, averaging: float) -> None:
        self._averaging, self._time = averaging, -math.inf
        self.last = self.mean = 0.0

    def add(self, time: float, value: float) -> None:
        kept = math.exp(-abs(time - self._time) / self._averaging)
        self.last, self.mean, self._time = value, value + kept * (self.mean - value), time

    def weight(self, time: float) -> float:
        return math.exp(-max(abs(time - self._time) - _FRESH, 0.0) / _FADING)

    def at(self, time: float) -> float:
        return self.mean * self.weight(time)


class LosFilter:
    def __init__(self) -> None:
        self._csi, self._shadow, self._loss = map(_Evidence, (_CSI_TIME, _SHADOW_TIME, _LOSS_TIME))
        self._lasting, self._new_cuts, self._time = [0.0, 0.0], [0.0, 0.0], -math.inf  # by tracks, scene
        self.unreported = 1.0  # The last chance of a cut, leaving reports aside.

    def add_csi(self, time: float, clear_odds: float) -> None:
        self._csi.add(time, math.log(clear_odds) - _USUAL_LOG_ODDS)

    def add_ray_share(self, time: float, share_in_sight: float) -> None:
        if not math.isnan(share_in_sight):
            self._shadow.add(time, 0.5 - share_in_sight)

    def add_level(self, time: float, level_db: float) -> None:
        """Take the direct beam's power, over that of free space."""
        self._loss.add(time, min(max(-(level_db + _LOSS_MIDDLE) / _LOSS_SCALE, -_MOST_LOSS), _MOST_LOSS))

    def forecast(
        self, time: float, shadows: Shadows, horizon: float, distance: float, speed: float
    ) -> LosState:
        target = min(max(round(horizon / STEP), 0), STEPS - 1)
        shares = _shares(shadows.by_tracks.blockers, shadows.are_moving, shadows.by_scene.blockers, target)
        cut, onset = (
            self._cut_probability(time, shares[:, _NOW].tolist(), distance),
            self._onset_probability(time, shares, speed),
        )
        beginning, ending = shares[:, _BEGINS:].sum(axis=0).tolist()
        unforeseen = _UNFORESEEN_RATE * horizon
        begins = (1 - cut) * min(beginning + unforeseen * onset, onset)
        ends = cut * min(_FORESEEN_END * ending + unforeseen, 1.0)
        chance = cut + (1 - cut) * onset
        timing = _timing(shadows, is_cut=bool(cut > LIKELY)) if chance >= UNLIKELY else ()
        return LosState(Blockage(1 - cut - begins + ends, chance, *timing), cut, begins, ends)

    def _cut_probability(self, time: float, now: list[float], distance: float) -> float:
        features = [1.0, *now, self._csi.at(time), self._shadow.at(time), min(distance, _FARTHEST) / _RANGE]
        without, with_reports = _CUT_NOW.dot(features).tolist()
        self.unreported, weight = _logistic(without), self._loss.weight(time)
        losses = _LAST_LOSS * self._loss.last + _RECENT_LOSS * self._loss.mean
        return _logistic((1 - weight) * without + weight * (with_reports + losses))

    def _onset_probability(self, time: float, shares: Array, speed: float) -> float:
        """What has long cut a link that is clear is a wrong shape. What has just begun to may be early."""
        elapsed, self._time = abs(time - self._time), time
        moving, standing, scene = shares.tolist()
        by_tracks = [min(one + other, 1.0) for one, other in zip(moving, standing, strict=True)]
        own = min(speed / _CREEPING, 1.0)
        can_begin = max(own, moving[_WITHIN] / max(by_tracks[_WITHIN], 1 / DRAWS)), own
        for kind, cuts in enumerate((by_tracks, scene)):
            self._lasting[kind] -= math.expm1(-elapsed / _LASTING_TIME) * (cuts[_NOW] - self._lasting[kind])
            new_cuts = max(cuts[_WITHIN] - self._lasting[kind], 0) * can_begin[kind]
            self._new_cuts[kind] -= math.expm1(-elapsed / _NEW_CUT_TIME) * (new_cuts - self._new_cuts[kind])
        return _logistic(_ONSET.dot([1.0, *self._new_cuts, max(own, moving[_WITHIN])]))


def _logistic(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def _timing(shadows: Shadows, *, is_cut: bool) -> tuple[float, float, int]:
    """A blockage's time, duration and track, by the draws that agree with the belief. Tracks come first."""
    for cuts in shadows.by_tracks, shadows.by_scene:
        if len(agrees := _agreeing(cuts.blockers, is_cut)):
            found = summary(cuts, shadows.ids, 0.0, agrees)
            return found.blockage_time, found.blockage_duration, found.blocker_id
    return (0.0, math.inf, -1) if is_cut else (math.nan, math.nan, -1)


@kernel
def _agreeing(blockers: Array, is_cut: bool) -> Array:
    """1 for the draws that are cut now, or else later, or else ever. Empty if those are too few."""
    now, ever = np.zeros(DRAWS), np.zeros(DRAWS)
    for draw in range(DRAWS):
        now[draw] = blockers[draw, 0] != CLEAR
        for step in range(STEPS):
            ever[draw] = max(ever[draw], 1.0 * (blockers[draw, step] != CLEAR))
    agrees = now if is_cut else ever - now if ever.mean() - now.mean() >= UNLIKELY else ever
    return agrees if agrees.mean() >= UNLIKELY else agrees[:0]


@kernel
def _shares(by_tracks: Array, are_moving: Array, by_scene: Array, target: int) -> Array:
    """A row for each kind of thing that cuts a link."""
    shares = np.zeros((3, 4))
    for kind in range(3):
        for draw in by_scene if kind == _SCENE else by_tracks:
            now = ever = at_target = False
            for step in range(STEPS):
                blocker = draw[step]
                if blocker != CLEAR and (kind == _SCENE or are_moving[blocker] == (kind == _MOVING)):
                    now, ever = now or step == 0, True
                    at_target = at_target or step == target
            begins, ends = at_target and draw[0] == CLEAR, now and draw[target] == CLEAR
            for column, is_so in enumerate((now, ever, begins, ends)):
                shares[kind, column] += is_so / DRAWS
    return shares
