"""The power that each beam should get by other ways than the direct one, before any report of this link.

Powers are over that of free space on a matched beam. They are medians, and so lie under the tracer's own
figures: many of its paths are not there. The constants were chosen on validation junctions.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.beam.direct_level import SHADOW_DB
from som_ros.beam.snapshot import Departures
from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.radio.patterns import Patterns, add_path, gain_of

_TRACED_DB, _FURTHER_DB, _STRONGEST = -4.5, -2.5, 0.17  # for any path, for one that bounces again, and a cap
_SAME_DIRECTION = 0.5  # beam widths within which a path counts as part of the direct one
_IN_SHADOW = 0.35  # The weight of those paths in the level expected in a shadow,
_DEEPEST, _SHALLOWEST = 1e-3, 0.5  # and the limits of their sum.
_THIN_FOLIAGE = 0.3  # m of foliage that leave a direct path clear
_AVERAGING = 0.22  # s over which traces are averaged. Their differences show the scene's errors.
_FRESH = 0.4  # s for which one counts fully
_CSI_POWER, _CSI_SHARP = 0.07, 0.03  # for a path with all of the CSI's power, and a deviation that halves it
# What no scan resolves: everywhere; along the street, with its half widths in sine and rise; and close by.
_FLOOR, _STREET, _CLOSE = 7e-5, (1.2e-3, 0.32, 0.21), (0.013, 0.09, 0.12)
_BIAS_GAIN, _BIASES_DB = (
    0.12,
    (-15.0, 5.0),
)  # The share of a report's residual that a surface's bias takes, and the limits.
_BIAS_TIME, _MOST_SURFACES = 60.0, 4096  # s in which a bias falls to 1 / e


class SurfaceBiases:
    """By how many dB each face or edge gives more than it is traced to. All links share this."""

    def __init__(self) -> None:
        self._biases: dict[int, tuple[float, float]] = {}  # with their times, the oldest first

    def biases_db(self, ids: Array, time: float) -> Array:
        biases, times = np.reshape([self._biases.get(each, (0.0, time)) for each in ids.tolist()], (-1, 2)).T
        return np.asarray(biases * np.exp(-np.abs(time - times) / _BIAS_TIME))

    def learn(self, surface: int, time: float, residual_db: float) -> None:
        bias, since = self._biases.pop(surface, (0.0, time))
        bias = bias * math.exp(-abs(time - since) / _BIAS_TIME) + _BIAS_GAIN * residual_db
        self._biases[surface] = min(max(bias, _BIASES_DB[0]), _BIASES_DB[1]), time
        if len(self._biases) > _MOST_SURFACES:
            del self._biases[next(iter(self._biases))]


class IndirectPower:
    """One link's."""

    def __init__(self, patterns: Patterns, surfaces: SurfaceBiases) -> None:
        self._patterns, self._surfaces = patterns, surfaces
        self._powers, self.time, self.shadow_db = np.zeros(len(patterns.peaks)), -math.inf, SHADOW_DB
        self._paths, self._ids = np.zeros((0, 3)), np.zeros(0, np.int64)

    def update(self, time: float, direct: Array, traced: Departures, csi_paths: Array) -> None:
        """`csi_paths` are (k, 4): sine and rise at this array, deviation, and share of power."""
        paths, rows, reach = traced.paths, traced.rows, _SAME_DIRECTION * self._patterns.widths
        is_close = (np.abs(traced.directions - direct) < reach).all(axis=1)
        is_direct = paths.interactions[rows, 0] == 0
        self.shadow_db = SHADOW_DB
        if not (paths.foliage[rows[is_direct]] < _THIN_FOLIAGE).any():
            close = min(_DEEPEST + traced.powers[is_close].sum(), _SHALLOWEST)
            self.shadow_db += _IN_SHADOW * (10 * math.log10(close) - SHADOW_DB)
        is_kept = ~is_close & ~is_direct
        self._ids, bounces = paths.ids[rows[is_kept], 0], paths.interactions[rows[is_kept], 1] > 0
        weights_db = _TRACED_DB + _FURTHER_DB * bounces + self._surfaces.biases_db(self._ids, time)
        powers = traced.powers[is_kept] * 10 ** (weights_db / 10)
        self._paths = np.column_stack([traced.directions[is_kept], powers / (1 + powers / _STRONGEST)])
        csi_paths = csi_paths[np.abs(csi_paths[:, 0] - direct[0]) > reach[0]]
        echoes = np.column_stack(
            [csi_paths[:, :2], _CSI_POWER * csi_paths[:, 3] / (1 + csi_paths[:, 2] / _CSI_SHARP)]
        )
        summed = _summed(self._patterns.gains, np.concatenate([self._paths, echoes]))
        self._powers = summed + math.exp(-abs(time - self.time) / _AVERAGING) * (self._powers - summed)
        self.time = time

    def powers(self, time: float, direct: Array) -> Array:
        """(beams,). A trace that has not been renewed fades."""
        kept = math.exp(min((_FRESH - time + self.time) / _AVERAGING, 0.0))
        rise = direct[1] * self._patterns.has_rises
        return _with_floors(self._patterns.peaks, self._powers, kept, direct[0], rise)

    def learn(self, time: float, columns: Array, expected: Array, residuals_db: Array) -> None:
        """Put some beams' residuals down to the surface of each one's strongest path, by its share."""
        if len(self._paths) and time - self.time < _FRESH:
            paths, powers = _strongest(self._patterns.gains, self._paths, columns)
            biases_db = np.minimum(powers / expected, 1) * residuals_db
            for surface, bias_db in zip(self._ids[paths].tolist(), biases_db.tolist(), strict=True):
                self._surfaces.learn(surface, time, bias_db)


@kernel
def _summed(gains: Array, paths: Array) -> Array:
    powers = np.zeros(gains.shape[2])
    for path in paths:
        add_path(gains, path[0], path[1], path[2], powers)
    return powers


@kernel
def _with_floors(peaks: Array, traced: Array, kept: float, sine: float, rise: float) -> Array:
    powers = np.empty(len(peaks))
    for beam in range(len(peaks)):
        aside, above = peaks[beam, 0] - sine, peaks[beam, 1] - rise
        street = _STREET[0] / (1 + (aside / _STREET[1]) ** 2) / (1 + (above / _STREET[2]) ** 2) ** 2
        close = _CLOSE[0] / (1 + (aside / _CLOSE[1]) ** 2 + (above / _CLOSE[2]) ** 2) ** 2
        powers[beam] = kept * traced[beam] + _FLOOR + street + close
    return powers


@kernel
def _strongest(gains: Array, paths: Array, columns: Array) -> tuple[Array, Array]:
    """For each of some beams, the path that gives it most, and how much."""
    best, powers = np.zeros(len(columns), np.int64), np.zeros(len(columns))
    for index, column in enumerate(columns):
        for number, path in enumerate(paths):
            power = path[2] * gain_of(gains, path[0], path[1], column)
            if power > powers[index]:
                best[index], powers[index] = number, power
    return best, powers
