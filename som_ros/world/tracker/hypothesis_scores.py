"""The scores of a vehicle's hypotheses, as in multiple hypothesis tracking.

A score is the natural logarithm of the odds against the null hypothesis, which follows no track.
"""

from __future__ import annotations

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.tracker.motion import unseen_for
from som_ros.world.tracker.state import (
    FREE,
    HYPOTHESIS,
    NONE,
    TRACK,
)

LOST_TIME = 0.5  # s unseen, after which a hypothesis leaves its track
_MOST_HYPOTHESES = 5

_PROPAGATION_ROUNDS = 5

# All are scores.
_LEAST_LOG_ODDS = -4.0  # Under this a hypothesis is pruned,
_PRUNING_MARGIN = 9.0  # and so is one that trails the best by this.
CONVINCED = 4.5  # 99%: the track is trusted over the vehicle's bearings.
_DECIDED = 6.0  # 99.75%: no other tracks are tried.
_MOST_LOG_ODDS = 12.0  # so that a wrong association can be undone
STANDING_LOG_ODDS = 1.0  # The most that is gained at rest. Things that stand agree whoever they are.
_LOG_ODDS_PER_METRE, _MOST_FROM_MOTION = 0.4, 8.0  # What driving adds to that.
_MOST_WHEN_LOST, _LOST_DECAY = 3.0, 0.1  # without its track, and what that loses in a second


@kernel
def is_decided(facts: Array, rows: Array) -> bool:
    for row in rows:
        if facts[row]["track"] != NONE and facts[row]["log_odds"] - facts[row]["competition"] > _DECIDED:
            return True
    return False


@bare_kernel
def update_scores(facts: Array, rows: Array, log_likelihoods: Array, bonus: float) -> None:
    """Add a log-likelihood ratio. The best score is capped by its motion, and the others keep their gaps."""
    excess = 0.0
    for index in range(1, len(rows)):
        fact = facts[rows[index]]
        fact["log_odds"] += log_likelihoods[index] - log_likelihoods[0] + bonus * (fact["track"] != NONE)
        most = fact["max_log_odds"] + min(_LOG_ODDS_PER_METRE * fact["travelled"], _MOST_FROM_MOTION)
        most = (
            min(most, _MOST_LOG_ODDS) if fact["track"] != NONE else min(fact["max_log_odds"], _MOST_WHEN_LOST)
        )
        if fact["track"] == NONE:
            fact["log_odds"] = min(fact["log_odds"], most)
        excess = max(excess, fact["log_odds"] - most)
    for row in rows[1:]:
        if facts[row]["track"] != NONE:
            facts[row]["log_odds"] -= excess


@kernel
def leave_lost_tracks(facts: Array, time: float, elapsed: float) -> None:
    for row in range(len(facts)):
        fact = facts[row]
        if fact["role"] != HYPOTHESIS:
            continue
        if fact["track"] != NONE and (
            facts[fact["track"]]["role"] != TRACK or unseen_for(facts, row, time) > LOST_TIME
        ):
            fact["track"] = NONE
        if fact["track"] == NONE and fact["seen"] > -np.inf:
            fact["log_odds"], fact["competition"] = (
                min(fact["log_odds"] - fact["competition"], _MOST_WHEN_LOST),
                0.0,
            )
            fact["max_log_odds"] = max(
                min(max(fact["max_log_odds"], fact["log_odds"]), _MOST_WHEN_LOST) - _LOST_DECAY * elapsed,
                STANDING_LOG_ODDS,
            )


@kernel
def pruned(facts: Array, rows: Array) -> Array:
    """The first, the best that has lost its track, and the best few on tracks. The others are freed."""
    odds = np.empty(len(rows))
    for index in range(len(rows)):
        odds[index] = facts[rows[index]]["log_odds"]
    least, kept, count, has_lost = max(odds.max() - _PRUNING_MARGIN, _LEAST_LOG_ODDS), rows.copy(), 1, False
    odds[0] = -np.inf
    for _ in range(len(rows) - 1):
        index = int(odds.argmax())
        fact = facts[rows[index]]
        is_lost = fact["track"] == NONE
        if odds[index] > least and count < _MOST_HYPOTHESES and not (is_lost and has_lost):
            kept[count], count, has_lost = rows[index], count + 1, has_lost or is_lost
        else:
            fact["role"], fact["track"] = FREE, NONE
        odds[index] = -np.inf
    return kept[:count]


@kernel
def probabilities_of(facts: Array, rows: Array) -> Array:
    odds = np.empty(len(rows))
    for index in range(len(rows)):
        odds[index] = np.exp(facts[rows[index]]["log_odds"] - facts[rows[index]]["competition"])
    return np.asarray(odds / odds.sum())


@kernel
def resolve_competition(facts: Array, rows: Array, starts: Array) -> None:
    """A track is one vehicle at most. Belief propagation gives what that costs each claim on it."""
    claims, totals = np.zeros(len(rows)), np.zeros(len(facts))
    for _ in range(_PROPAGATION_ROUNDS):
        totals[:] = 0
        for vehicle in range(len(starts) - 1):
            own = rows[starts[vehicle] : starts[vehicle + 1]]
            chances = probabilities_of(facts, own)
            for index in range(len(own)):
                fact = facts[own[index]]
                claim = chances[index] / max(1 - chances[index], 1e-9) * np.exp(fact["competition"])
                claims[starts[vehicle] + index] = claim
                totals[max(fact["track"], 0)] += claim
        for index in range(len(rows)):
            fact = facts[rows[index]]
            competing = max(totals[max(fact["track"], 0)] - claims[index], 0.0)
            fact["competition"] = np.log1p(competing) if fact["track"] != NONE else 0.0
