"""A vehicle's new hypotheses: copies of tracks, tried on its last measurements."""

from __future__ import annotations

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.tracker.hypothesis_scores import LOST_TIME, STANDING_LOG_ODDS
from som_ros.world.tracker.kalman import restart
from som_ros.world.tracker.loops import copy_into
from som_ros.world.tracker.motion import STANDING, clear, unseen_for
from som_ros.world.tracker.positions import ANYWHERE
from som_ros.world.tracker.road import Road, lay_on
from som_ros.world.tracker.shapes import (
    ANTENNA_AHEAD_SHARES,
    ANTENNA_LEFT_SHARE,
    ANTENNA_UP_DEVIATIONS,
    CAR,
    MAST,
    TYPICAL,
)
from som_ros.world.tracker.state import (
    ANTENNA_AHEAD,
    ANTENNA_LEFT,
    ANTENNA_UP,
    BIAS_X,
    FREE,
    HEIGHT,
    HYPOTHESIS,
    LENGTH,
    NONE,
    SINE_ERROR,
    TRACK,
    VX,
    VY,
    WIDTH,
    YAW,
    Bank,
    X,
    Y,
)

_USUAL_ROOF, _ROOF_DEVIATION = 1.75, 0.5  # m; cars' are 1.4 to 1.8, and a bus's over 3
_MOVING_BONUS, _SMALL_PENALTY = (
    1.5,
    -4.0,
)  # to the prior score of a track: that drives; that is less than a car


@bare_kernel
def begin_unseen(bank: Bank, row: int, road: Road, time: float, near: Array) -> None:
    clear(bank, row, HYPOTHESIS, time)
    lay_on(bank.facts, row, road, near[0], near[1])
    bank.means[row, X], bank.means[row, Y] = near[0], near[1]
    bank.means[row, LENGTH], bank.means[row, WIDTH], bank.means[row, ANTENNA_UP] = (
        TYPICAL[CAR][0],
        TYPICAL[CAR][1],
        MAST,
    )
    restart(bank, row, HEIGHT, _USUAL_ROOF, _ROOF_DEVIATION)
    restart(bank, row, YAW, 0.0, 1.0)


@kernel
def copy_row(bank: Bank, source: int, row: int) -> None:
    own_id = bank.facts[row]["id"]
    bank.facts[row] = bank.facts[source]
    bank.facts[row]["id"], bank.facts[row]["role"] = own_id, HYPOTHESIS
    bank.evidence[row] = 0.0
    for vectors in bank.means, bank.heard, bank.gains:
        copy_into(vectors[row], vectors[source])
    for matrices in bank.covariances, bank.sensitivities:
        copy_into(matrices[row].ravel(), matrices[source].ravel())


@bare_kernel
def _inherit_bias(bank: Bank, parent: int, row: int) -> None:
    """Only one that has been seen has learned any."""
    is_learned = parent != NONE and bank.facts[parent]["seen"] > -np.inf
    bank.facts[row]["bias_deviation"] = bank.facts[parent]["bias_deviation"] if is_learned else 0.0
    bank.facts[row]["sine_deviation"] = 0.0
    restart(bank, row, SINE_ERROR, 0.0, 0.0)
    for state in BIAS_X, BIAS_X + 1:
        restart(bank, row, state, 0.0, 0.0)
        if is_learned:
            bank.means[row, state] = bank.means[parent, state]
            bank.covariances[row, state, state] = bank.covariances[parent, state, state]
            copy_into(bank.sensitivities[row, state], bank.sensitivities[parent, state])


@kernel
def copy_track(bank: Bank, track: int, parent: int, row: int) -> None:
    """Make a row a copy of a track, with an antenna somewhere on its roof."""
    copy_row(bank, track, row)
    fact, mean = bank.facts[row], bank.means[row]
    fact["track"], fact["id"], fact["travelled"] = track, bank.facts[track]["id"], 0.0
    length = np.sqrt(mean[LENGTH] ** 2 + bank.covariances[row, LENGTH, LENGTH])
    restart(
        bank, row, ANTENNA_AHEAD, 0.0, np.hypot(ANTENNA_AHEAD_SHARES[fact["kind"]] * length, fact["slack"][0])
    )
    restart(bank, row, ANTENNA_LEFT, 0.0, np.hypot(ANTENNA_LEFT_SHARE * mean[WIDTH], fact["slack"][1]))
    restart(bank, row, ANTENNA_UP, MAST, ANTENNA_UP_DEVIATIONS[fact["kind"]])
    _inherit_bias(bank, parent, row)


@bare_kernel
def begin_trials(bank: Bank, parents: Array, tracks: Array, trials: Array) -> None:
    """For each parent: itself but for its position, which is forgotten, and then itself on each track."""
    for index in range(len(trials)):
        parent, which, row = parents[index // (len(tracks) + 1)], index % (len(tracks) + 1), trials[index]
        if which:
            copy_track(bank, tracks[which - 1], parent, row)
            continue
        copy_row(bank, parent, row)
        _inherit_bias(bank, parent, row)
        for axis in X, Y:
            restart(bank, row, axis, bank.means[row, axis], ANYWHERE)


@kernel
def best_trials(bank: Bank, parents: Array, trials: Array, scores: Array) -> Array:
    """For each track, the trial of the parent that gives it the best score. The others are freed."""
    width, facts = len(trials) // len(parents), bank.facts
    best = trials[1:width].copy()
    for index in range(len(trials)):
        fact, which, mean = facts[trials[index]], index % width, bank.means[trials[index]]
        fact["role"] = FREE
        if which:
            score = facts[parents[index // width]]["log_odds"] + scores[index] - scores[index - which]
            score += _SMALL_PENALTY * (fact["kind"] < CAR)
            score += _MOVING_BONUS * (fact["has_heading"] and np.hypot(mean[VX], mean[VY]) > 4 * STANDING)
            fact["log_odds"], fact["max_log_odds"] = score, score + STANDING_LOG_ODDS
            best[which - 1] = (
                trials[index] if score >= facts[best[which - 1]]["log_odds"] else best[which - 1]
            )
    for row in best:
        facts[row]["role"] = HYPOTHESIS
    for row in trials:
        facts[row]["track"] = NONE if facts[row]["role"] == FREE else facts[row]["track"]
    return best


@kernel
def untried(facts: Array, rows: Array, time: float) -> Array:
    """The tracks that are being seen, and that none of a vehicle's hypotheses follows."""
    is_open = np.empty(len(facts), np.bool_)
    for row in range(len(facts)):
        is_open[row] = facts[row]["role"] == TRACK and unseen_for(facts, row, time) < LOST_TIME / 2
    for row in rows:
        is_open[max(facts[row]["track"], 0)] = False
    return is_open.nonzero()[0]
