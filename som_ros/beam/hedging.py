"""The order in which to try beams: each next one adds most to the expected power of the best so far."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.radio.patterns import gain_of

CANDIDATES, DRAWS = 32, 96
LEAK = 0.13  # of the indirect residual that shows on a beam which the direct path fills: its pattern errs too
_HIGHEST_DB = 6.0  # over free space: the direct path, and its echo in the roof in phase
_HEDGED = 8  # beams. The rest follow by their chances.
_TIE = 1e-3  # The weight of a beam's own mean, for when it adds nothing.

_GENERATOR = np.random.default_rng(0)
# A Latin hypercube of the normal distribution, so that an answer repeats and does not flicker.
NORMALS = special.ndtri((_GENERATOR.random((DRAWS, CANDIDATES + 3)).argsort(0) + 0.5) / DRAWS)
# A state of the direct path: its chance, its level and that one's deviation in dB, and its direction's two.
CHANCE, LEVEL, LEVEL_STD, SINE_STD, RISE_STD = range(5)


@kernel
def draw_powers(
    gains: Array,
    columns: Array,
    direct: Array,
    states: Array,
    indirect: Array,
    residuals: tuple[Array, Array],
    normals: Array,
) -> Array:
    """(beams, DRAWS) in dB. `residuals` are as `kriging.posterior` gives them for `columns`."""
    (means, factor), powers_db = residuals, np.empty((len(columns), DRAWS))
    state, passed = 0, states[0, CHANCE]
    for draw in range(DRAWS):
        while draw + 0.5 > passed * DRAWS and state < len(states) - 1:
            state += 1
            passed += states[state, CHANCE]
        errors, row = normals[draw], states[state]
        level = 10 ** (min(row[LEVEL] + row[LEVEL_STD] * errors[-1], _HIGHEST_DB) / 10)
        sine, rise = direct[0] + row[SINE_STD] * errors[-2], direct[1] + row[RISE_STD] * errors[-3]
        for beam, column in enumerate(columns):
            residual = means[beam]
            for other in range(beam + 1):
                residual += factor[beam, other] * errors[other]
            power = level * gain_of(gains, sine, rise, column) + indirect[column]
            powers_db[beam, draw] = 10 * math.log10(power) + (indirect[column] / power + LEAK) * residual
    return powers_db


@kernel
def hedge(powers_db: Array) -> tuple[Array, Array]:
    """Of `draw_powers`: the rows in the order in which to try them, and each row's chance of being best."""
    beams = len(powers_db)
    chances, best = np.zeros(beams), np.full(DRAWS, -np.inf)
    for draw in range(DRAWS):
        chances[powers_db[:, draw].argmax()] += 1 / DRAWS
    order, is_left = np.empty(beams, np.int64), np.ones(beams, np.bool_)
    for place in range(beams):
        most = -np.inf
        for beam in range(beams):
            utility = chances[beam] if place >= _HEDGED else 0.0
            for draw in range(DRAWS if is_left[beam] and place < _HEDGED else 0):
                utility += max(best[draw], powers_db[beam, draw]) + _TIE * powers_db[beam, draw]
            if is_left[beam] and utility > most:
                order[place], most = beam, utility
        is_left[order[place]] = False
        for draw in range(DRAWS):
            best[draw] = max(best[draw], powers_db[order[place], draw])
    return order, chances
