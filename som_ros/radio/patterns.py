"""Every beam's gain over a grid of directions, for sums over many paths."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.core.site import BeamArray
from som_ros.radio.arrays import from_sines
from som_ros.radio.codebook import Codebook

_CELLS_PER_BEAM = 4  # across its width, which holds a main lobe to 0.2 dB
_MOST_VALUES = 2**22  # 16 MB. A larger array's grid is coarser.


class Patterns(NamedTuple):
    """A direction is its sine and its rise: its y and z components in the array's frame."""

    gains: Array  # (sines, rises, beams) shares of the full gain, on a grid from -1 to 1
    peaks: Array  # (beams, 2)
    widths: Array  # (2,) of a beam
    has_rises: bool  # Or else it is a line, whose beams are fans, and their peaks' rises are zero.


def patterns_of(array: BeamArray, codebook: Codebook) -> Patterns:
    widths = 1 / np.maximum(array.aperture, 0.5)
    cells = 2 * _CELLS_PER_BEAM / widths
    cells *= min(np.sqrt(_MOST_VALUES / (cells.prod() * len(codebook.ids))), 1.0)
    sines, rises = (np.linspace(-1, 1, 2 * int(count / 2) + 3) for count in cells)
    gains = np.array([codebook.gains_towards(from_sines(sine, rises)).astype(np.float32) for sine in sines])
    best = np.unravel_index(gains.reshape(-1, gains.shape[2]).argmax(axis=0), gains.shape[:2])
    peaks = np.column_stack([np.sin(codebook.angles), rises[best[1]] * (not codebook.is_line)])
    return Patterns(gains, peaks, widths, not codebook.is_line)


@bare_kernel
def _cell(count: int, component: float) -> tuple[int, float]:
    index = min(max((component + 1) / 2, 0.0), 1.0) * (count - 1)
    return min(int(index), count - 2), index - min(int(index), count - 2)


@bare_kernel
def gain_of(gains: Array, sine: float, rise: float, beam: int) -> float:
    (i, u), (j, v) = _cell(gains.shape[0], sine), _cell(gains.shape[1], rise)
    near, far = gains[i, j, beam], gains[i + 1, j, beam]
    near, far = near + v * (gains[i, j + 1, beam] - near), far + v * (gains[i + 1, j + 1, beam] - far)
    return float(near + u * (far - near))


@bare_kernel
def add_path(gains: Array, sine: float, rise: float, power: float, powers: Array) -> None:
    """Add what each beam receives of one path to (beams,) `powers`."""
    (i, u), (j, v) = _cell(gains.shape[0], sine), _cell(gains.shape[1], rise)
    for corner in range(4):
        weight = power * (u if corner // 2 else 1 - u) * (v if corner % 2 else 1 - v)
        row = gains[i + corner // 2, j + corner % 2]
        for beam in range(len(powers)):
            powers[beam] += weight * row[beam]
