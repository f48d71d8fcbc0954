"""What is believed of one link's power on every beam, in dB over that of free space on a matched beam."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.beam import direct_level as levels
from som_ros.beam.direct_level import DirectLevel, Progress, usual_level
from som_ros.beam.hedging import CANDIDATES, LEAK, NORMALS, draw_powers, hedge
from som_ros.beam.indirect import IndirectPower, SurfaceBiases
from som_ros.beam.kriging import Measurements, posterior
from som_ros.beam.line_of_sight import LosState
from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.radio.patterns import Patterns, add_path

# All were chosen on validation junctions.
_HEDGED_CUT, _FADED_DB = 0.1, -4.0  # The chance of a cut, and the level, from which beams are hedged.
_SHADOWED_DB, _BENT = -8.0, 0.14  # A level under which the direct path is bent, and by what share of a beam.
_RECOVERING = 0.2  # The chance that so low a level in line of sight is over by the next slot.
_MAIN_LOBE = 0.15  # of the full gain, from which a beam measures the direct path
_NEARNESS, _FULL_WEIGHT = 3, 1 / 3  # The power of that gain which weighs it, and a weight that is enough.
_TRIED_DB, _KEPT_DIRECT = 6.0, 0.1  # by which a measured beam is favoured as a candidate, and a direct one
_REPORTED_DB = -40.0, 12.0  # Beyond these a power is a dropout, or on a wrong reference.
_MOST_REPORTED = 6  # of a report's beams, the strongest, that are kept


class Powers(NamedTuple):
    """Of some beams, in the order in which to try them."""

    columns: Array
    chances: Array  # of being the best
    means_db: Array
    deviations_db: Array


class LinkPower:
    def __init__(self, patterns: Patterns, surfaces: SurfaceBiases) -> None:
        self._patterns, self.indirect = patterns, IndirectPower(patterns, surfaces)
        self._direct, self._measured = DirectLevel(), Measurements()

    def needs_reflections(self, progress: Progress, los: LosState) -> bool:
        """Whether another path than the direct one may well be the best."""
        level = self._direct.at(progress, usual_level(los.cut, self.indirect.shadow_db))
        return los.cut + los.begins > _HEDGED_CUT or level.mean < _FADED_DB

    def expect(
        self,
        progress: Progress,
        los: LosState,
        direct: Array,
        deviations: tuple[float, float],
        columns: Array | None = None,
    ) -> Powers:
        """Of the beams that are worth trying, or of some in a given order. `direct` is a sine and a rise."""
        (gains, peaks, widths, _), shadow_db = self._patterns, self.indirect.shadow_db
        mean, variance = self._direct.at(progress, usual_level(los.cut, shadow_db))
        bent = [
            math.hypot(own, _BENT * width) for own, width in zip(deviations, widths.tolist(), strict=True)
        ]
        recovers = _RECOVERING * (1 - los.cut) * (mean < _SHADOWED_DB)
        states = np.array(
            [
                (los.begins, shadow_db, levels.SHADOW_STD, *bent),
                (los.ends + recovers, levels.CLEAR_DB, levels.CLEAR_STD, *deviations),
                (1.0, mean, math.sqrt(variance), *(bent if mean < _SHADOWED_DB else deviations)),
            ]
        )
        indirect, measured = self.indirect.powers(progress.time, direct), self._measured.table()
        tried = _candidates(gains, direct, mean, indirect, measured) if columns is None else columns
        residuals = posterior(peaks, indirect, measured, tried, *progress)
        drawn = draw_powers(gains, tried, direct, states, indirect, residuals, NORMALS)
        order, chances = hedge(drawn) if columns is None else (np.arange(len(tried)), np.zeros(len(tried)))
        return Powers(tried[order], chances[order], *_means_and_deviations(drawn, order))

    def report(
        self,
        progress: Progress,
        los: LosState,
        direct: Array,
        columns: Array,
        powers_db: Array,
        *,
        absolute: bool,
    ) -> float:
        """Gives the direct path's level, if the report measures that, or NaN."""
        powers_db = np.clip(powers_db if absolute else powers_db - powers_db.max(), *_REPORTED_DB)
        shares = np.zeros(len(self._patterns.peaks))
        add_path(self._patterns.gains, direct[0], direct[1], 1.0, shares)
        usual, measured_db = usual_level(los.cut, self.indirect.shadow_db), math.nan
        weights = shares[columns] ** _NEARNESS * (shares[columns] > _MAIN_LOBE)
        if absolute and (weight := float(weights.sum())):
            measured_db = weights @ (powers_db - 10 * np.log10(shares[columns] + 1e-9)) / weight
            level_db = self._direct.update(progress, usual, measured_db, min(weight / _FULL_WEIGHT, 1.0))
        else:
            level_db = self._direct.at(progress, usual).mean
        kept = np.argsort(-powers_db)[:_MOST_REPORTED]
        columns, indirect = columns[kept], self.indirect.powers(progress.time, direct)[columns[kept]]
        expected = 10 ** (level_db / 10) * shares[columns] + indirect
        residuals_db = powers_db[kept] - 10 * np.log10(expected)
        residuals_db -= 0.0 if absolute else residuals_db.mean()
        parts = indirect / expected + LEAK
        self._measured.add(progress, columns, parts, residuals_db + parts * 10 * np.log10(indirect))
        self.indirect.learn(progress.time, columns, expected, residuals_db)
        return float(measured_db)


@kernel
def _candidates(gains: Array, direct: Array, level_db: float, indirect: Array, measured: Array) -> Array:
    """The beams that the prior favours, and those that were measured to be strong."""
    utility = indirect.copy()
    add_path(gains, direct[0], direct[1], 10 ** (level_db / 10) + _KEPT_DIRECT, utility)
    for row in measured:
        level = 10 ** ((row["level"] / row["share"] + _TRIED_DB) / 10)
        utility[row["column"]] = max(utility[row["column"]], level)
    columns = np.empty(min(CANDIDATES, len(utility)), np.int64)
    for place in range(len(columns)):
        columns[place] = utility.argmax()
        utility[columns[place]] = -1.0
    return columns


@kernel
def _means_and_deviations(drawn: Array, order: Array) -> tuple[Array, Array]:
    means, deviations = np.empty(len(order)), np.empty(len(order))
    for place, row in enumerate(order):
        means[place], deviations[place] = drawn[row].mean(), drawn[row].std()
    return means, deviations
