"""What the outlines of one body say of its box.

The sides that face the sensor give its range, and the rays that just pass it give its bearing and size. Any
other side is only bounded: it lies beyond the returns.
"""

from __future__ import annotations

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.world.tracker.outline import (
    LEFT,
    LOWEST_TOP,
    NEAR,
    RIGHT,
    SHORTEST_SIDE,
    Outline,
    is_road_user,
    sizes_of,
)
from som_ros.world.tracker.outline_guess import guess_shape
from som_ros.world.tracker.outline_sides import CLUTTER, SIDE_NOISE, hold_within, measure_sides
from som_ros.world.tracker.shapes import (
    CAR,
    HEAVY,
    LONGEST,
    WIDEST,
    vehicle_kind,
)
from som_ros.world.tracker.state import (
    HEIGHT,
    LENGTH,
    STATES,
    TRACK,
    VX,
    VY,
    YAW,
    Bank,
    Z,
)
from som_ros.world.tracker.update import (
    Innovation,
    Observer,
    body_gradient,
    correct,
    note_detection,
    state_at,
)

_STILL, _STILL_FOR, _CREEPING = 0.08, 0.25, 0.2  # m within which an outline stays, for s, and m/s
# A sensor so much noisier than one that has seen a body within s cannot reshape it.
_COARSER, _LATELY = 2.0, 0.5
# A box is off by these of what is hidden, and of its length if its yaw is a guess.
_UNSEEN_SHARE, _UNTURNED_SHARE = 0.25, 0.15
_GROUND_NOISE, _TOP_NOISE = 0.15, 0.06  # m
_YAW_NOISE = 0.03  # rad
_MISFIT_RATE, _WORST_MISFIT = 0.3, 0.45
_EXTRA_WIDTH, _EXTRA_LENGTH = 0.3, 0.5  # m over the largest body, from which an outline is of several
_EXTRA_HEIGHT = 0.3  # m over a track's, from which it is of a larger kind
_FOR_A_SIDE, _FOR_THE_NEAR = 0.4, 0.15  # The share of a partial view's error that each free side takes away.
_TOP_GROWTH = 0.02  # of the squared residual, which a top that comes into view adds to the height's variance


@kernel
def measure(bank: Bank, row: int, observer: Observer, outline: Outline) -> None:
    fact, time = bank.facts[row], outline.time
    state = state_at(bank, row, time)
    for vertex in range(len(outline.points)):  # A sweep takes time.
        outline.points[vertex, 0] -= (outline.points[vertex, 2] - time) * state[VX]
        outline.points[vertex, 1] -= (outline.points[vertex, 2] - time) * state[VY]
    along, across = sizes_of(outline, state[YAW])
    kind = vehicle_kind(outline.top, 0.0)
    longest = LONGEST[HEAVY if outline.is_whole else max(kind, fact["kind"])]
    is_several = min(along, across) > WIDEST + _EXTRA_WIDTH or max(along, across) > longest + _EXTRA_LENGTH
    has_grown = (
        not is_several and fact["kind"] < kind and kind > CAR and outline.top > state[HEIGHT] + _EXTRA_HEIGHT
    )
    is_crosswise = not is_several and not fact["has_heading"] and across > WIDEST
    is_outdone = (
        outline.noise > _COARSER * fact["range_noise"] + SIDE_NOISE and time - fact["ranged"] < _LATELY
    )
    is_unranged = fact["hits"] and fact["ranged"] == -np.inf and not is_several
    is_wrong = has_grown or is_crosswise or is_unranged or fact["misfit"] > _WORST_MISFIT
    if fact["role"] == TRACK and is_wrong and not is_outdone and is_road_user(outline):
        guess_shape(bank, row, observer, outline)

    adds_evidence = note_detection(bank, row, time, observer) and not is_several
    if is_outdone:
        if not is_several:
            measure_sides(bank, row, observer, outline, adds_evidence)
        return
    fact["ranged"], fact["range_noise"], fact["span"] = max(fact["ranged"], time), outline.noise, along
    hidden = (
        1.0
        - _FOR_A_SIDE * (outline.free[RIGHT] + outline.free[LEFT])
        - _FOR_THE_NEAR * outline.free[NEAR]
        + is_several
    )
    for axis, seen in enumerate((along, across)):
        unseen = max(state[LENGTH + axis] - seen, 0.0) * (not outline.is_whole)
        turned = state[LENGTH] * (outline.straight < 2 * SHORTEST_SIDE and not fact["has_heading"])
        slack = hidden * (
            _UNSEEN_SHARE * unseen + _UNTURNED_SHARE * turned + 2 * SIDE_NOISE
        ) + outline.noise * (not outline.is_whole)
        fact["slack"][axis] += (slack - fact["slack"][axis]) * (_MISFIT_RATE if fact["hits"] > 1 else 1.0)
    _measure_stillness(bank, row, observer, outline)
    if not is_several:
        _measure_yaw(bank, row, observer, outline, adds_evidence)
    fits = measure_sides(bank, row, observer, outline, adds_evidence)
    if not is_several and not has_grown:
        _measure_levels(bank, row, observer, outline, adds_evidence)
        hold_within(bank, row, observer, outline)
    fact["misfit"] += _MISFIT_RATE * (1 - fits - fact["misfit"])


@kernel
def _measure_stillness(bank: Bank, row: int, observer: Observer, outline: Outline) -> None:
    """A fixed sensor sees what stands in just the same way each time, however little of it that is."""
    fact, time = bank.facts[row], outline.time
    before, has_moved = fact["still_extents"], time < fact["still_since"]
    for side in range(4):
        has_moved |= abs(outline.extents[side] - before[side]) > _STILL + 2 * outline.noise * (
            not outline.is_whole
        )
    for side in range(4 if has_moved else 0):
        fact["still_since"], before[side] = time, outline.extents[side]
    for axis in range(2 if time - fact["still_since"] > _STILL_FOR else 0):
        state, gradient = state_at(bank, row, time), np.zeros(STATES)
        gradient[VX + axis], speed = 1.0, _CREEPING + 3 * outline.noise
        correct(
            bank,
            row,
            time,
            observer,
            state,
            gradient,
            Innovation(-state[VX + axis], speed**2, CLUTTER),
            False,
        )


@kernel
def _measure_yaw(bank: Bank, row: int, observer: Observer, outline: Outline, adds_evidence: bool) -> None:
    yaw, spread = outline.yaw, outline.straight**2 / 4
    if outline.straight > 2 * SHORTEST_SIDE and bank.facts[row]["kind"] >= CAR:
        state, gradient = state_at(bank, row, outline.time), np.zeros(STATES)
        gradient[YAW], residual = 1.0, (yaw - state[YAW] + np.pi / 4) % (np.pi / 2) - np.pi / 4
        noise = 3 * SIDE_NOISE + 2 * outline.noise * (not outline.is_whole) + outline.spacing / 3
        innovation = Innovation(residual, _YAW_NOISE**2 + noise**2 / spread, 5 * CLUTTER)
        correct(bank, row, outline.time, observer, state, gradient, innovation, adds_evidence)


@kernel
def _measure_levels(bank: Bank, row: int, observer: Observer, outline: Outline, adds_evidence: bool) -> None:
    for up in 0.0, 1.0:
        state = state_at(bank, row, outline.time)
        level = observer.origin[2] + outline.ground + up * (outline.top + outline.ring_spacing / 4)
        residual = level - state[Z] - up * state[HEIGHT]
        deviation = (_TOP_NOISE if up else _GROUND_NOISE) + outline.ring_spacing / 3 + outline.noise
        if up and residual > 3 * deviation:  # Its top was hidden before.
            bank.covariances[row, HEIGHT, HEIGHT] += _TOP_GROWTH * residual**2
        gradient = body_gradient(state, 0.0, 0.0, up, 0.0, 0.0, 1.0)
        correct(
            bank,
            row,
            outline.time,
            observer,
            state,
            gradient,
            Innovation(residual, deviation**2, CLUTTER),
            adds_evidence,
        )
    mean = bank.means[row]
    mean[HEIGHT] = max(mean[HEIGHT], LOWEST_TOP)
