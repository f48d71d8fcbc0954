"""Null subcarriers that only many channel estimates show.

Among echoes, or in noise, one estimate cannot tell a null from a fade. A null is weak for all vehicles.
Left in, it spreads each path over all delays, and the fit spends its waves on that.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from som_ros.core.geometry import Array
from som_ros.radio.delays import row_powers
from som_ros.radio.nulls import upper_median

_CELL = 0.02  # of the sine. One vehicle has the same fades within a cell, and counts once there.
_LEAST_LOOKS, _MOST_LOOKS = 6, 64
_SILENT = 0.2  # Of the median power. The mean of six Rayleigh fades is lower once in 700 times.
_WEAK = 0.6  # Of an estimate's mean power. One that has more in the nulls is a wider frame, or all noise.
_MOST_BANDS = 8  # sets of subcarriers


@dataclass
class _Band:
    powers: Array  # Each subcarrier's mean, of estimates whose own mean is 1.
    is_null: Array
    cells: deque[tuple[str, int]] = field(default_factory=lambda: deque(maxlen=_MOST_LOOKS))


class SilenceWatch:
    """Of one receiver. A response has the rows `used` of its `subcarriers`, and a mean power of 1."""

    def __init__(self) -> None:
        self._bands: dict[bytes, _Band] = {}

    def sounding(self, response: Array, subcarriers: Array, used: Array) -> Array | slice:
        """Which of the response's rows are no nulls."""
        band = self._bands.get(subcarriers.tobytes())
        if band is None or not np.count_nonzero(is_null := band.is_null[used]):
            return slice(None)
        nulls = response[is_null]
        return np.asarray(~is_null) if np.vdot(nulls, nulls).real < _WEAK * nulls.size else slice(None)

    def add(self, vehicle_id: str, sine: float, response: Array, subcarriers: Array, used: Array) -> None:
        key, count, cell = subcarriers.tobytes(), len(subcarriers), (vehicle_id, round(sine / _CELL))
        band = self._bands.pop(key, None) or _Band(np.zeros(count), np.zeros(count, bool))
        self._bands[key] = band
        if len(self._bands) > _MOST_BANDS:
            del self._bands[next(iter(self._bands))]
        if cell in band.cells:
            return
        band.cells.append(cell)
        band.powers *= 1 - 1 / len(band.cells)
        band.powers[used] += row_powers(response) / (response.shape[1] * len(band.cells))
        if len(band.cells) >= _LEAST_LOOKS:
            band.is_null = band.powers < _SILENT * upper_median(band.powers)
