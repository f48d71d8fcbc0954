"""The natural logarithms of the odds of a vehicle's hypotheses, against that which follows no track."""

from __future__ import annotations

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.tracker.motion import unseen_for
from som_ros.world.tracker.state import (
    FREE,
    HYPOTHESIS,
    NONE,
    TRACK,
)

LOST = 0.5  # s unseen, after which a hypothesis leaves its track
_MOST_HYPOTHESES = 5

# Natural logarithms of odds.
_HOPELESS, CONVINCED, _SETTLED, _OUTDONE = -4.0, 4.5, 6.0, 9.0
_MOST_FROM_MOTION, _PER_METRE, WHILE_STANDING = 8.0, 0.4, 1.0  # Things that stand agree whoever they are.
_MOST_WHEN_LOST, _FADING = 3.0, 0.1  # and what that loses in a second


@kernel
def is_settled(facts: Array, rows: Array) -> bool:
    for row in rows:
        if facts[row]["track"] != NONE and facts[row]["log_odds"] - facts[row]["rivalry"] > _SETTLED:
            return True
    return False


@kernel
def weigh(facts: Array, rows: Array, log_likelihoods: Array, bonus: float) -> None:
    """The leader is held to what its motion can prove, and those that trail it keep their distance."""
    excess = 0.0
    for index in range(1, len(rows)):
        fact = facts[rows[index]]
        fact["log_odds"] += log_likelihoods[index] - log_likelihoods[0] + bonus * (fact["track"] != NONE)
        most = fact["ceiling"] + min(_PER_METRE * fact["travelled"], _MOST_FROM_MOTION)
        most = min(most, _OUTDONE + 3) if fact["track"] != NONE else min(fact["ceiling"], _MOST_WHEN_LOST)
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
            facts[fact["track"]]["role"] != TRACK or unseen_for(facts, row, time) > LOST
        ):
            fact["track"] = NONE
        if fact["track"] == NONE and fact["seen"] > -np.inf:
            fact["log_odds"], fact["rivalry"] = min(fact["log_odds"] - fact["rivalry"], _MOST_WHEN_LOST), 0.0
            fact["ceiling"] = max(
                min(max(fact["ceiling"], fact["log_odds"]), _MOST_WHEN_LOST) - _FADING * elapsed,
                WHILE_STANDING,
            )


@kernel
def pruned(facts: Array, rows: Array) -> Array:
    """The first, the best that has lost its track, and the best few on tracks. The others are freed."""
    odds = np.empty(len(rows))
    for index in range(len(rows)):
        odds[index] = facts[rows[index]]["log_odds"]
    least, kept, count, has_lost = max(odds.max() - _OUTDONE, _HOPELESS), rows.copy(), 1, False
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
def chances_of(facts: Array, rows: Array) -> Array:
    odds = np.empty(len(rows))
    for index in range(len(rows)):
        odds[index] = np.exp(facts[rows[index]]["log_odds"] - facts[rows[index]]["rivalry"])
    return np.asarray(odds / odds.sum())


@kernel
def share_out(facts: Array, rows: Array, starts: Array) -> None:
    """A track is one vehicle at most. Belief propagation gives what that costs each claim on it."""
    claims, totals = np.zeros(len(rows)), np.zeros(len(facts))
    for _ in range(5):
        totals[:] = 0
        for vehicle in range(len(starts) - 1):
            own = rows[starts[vehicle] : starts[vehicle + 1]]
            chances = chances_of(facts, own)
            for index in range(len(own)):
                fact = facts[own[index]]
                claim = chances[index] / max(1 - chances[index], 1e-9) * np.exp(fact["rivalry"])
                claims[starts[vehicle] + index] = claim
                totals[max(fact["track"], 0)] += claim
        for index in range(len(rows)):
            fact = facts[rows[index]]
            rivals = max(totals[max(fact["track"], 0)] - claims[index], 0.0)
            fact["rivalry"] = np.log1p(rivals) if fact["track"] != NONE else 0.0
