"""Which of a codebook's beams is the best in each direction in front of the array."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from som_ros.core.geometry import Array
from som_ros.radio.arrays import from_sines, responses

_LINE_CELLS, _LINE_PARTS = 8192, 32
_LEAST_CELLS, _MOST_CELLS = 128, 512  # Along y and along z, for any other array.
_CELLS_PER_WAVELENGTH = 8  # Of the aperture, which gives four to a beam's width.
_TIE = 1e-4  # Of two equal beams the first is made so much stronger, so that rounding does not choose.


@dataclass(frozen=True, eq=False)
class BeamMap:
    """Rows of one elevation, the lowest first, each cut into cells from the right. A line has one row."""

    angles: Array  # (beams,) of each one's peak
    edges: Array  # (cells + 1,) angles. They fall from one row's end to the next one's start.
    owners: Array  # (cells,) the best beam's column
    rows: Array  # (cells,)
    row_edges: Array  # (rows + 1,) elevations
    neighbours: sparse.csr_matrix | None = None  # (beams, beams): whose cells touch. None for a line.
    _steps: dict[int, Array] = field(default_factory=dict)

    @property
    def is_line(self) -> bool:
        return self.neighbours is None

    @property
    def coarseness(self) -> float:
        """The deviation in rad with which the rows place a border between two beams."""
        return float(2 / (len(self.row_edges) - 1) / 12**0.5)

    def steps_from(self, column: int) -> Array:
        """(beams,) the fewest borders that lie between a beam and each other."""
        if column not in self._steps:
            steps = shortest_path(self.neighbours, directed=False, unweighted=True, indices=column)
            self._steps[column] = steps.astype(np.int16)
        return self._steps[column]


def beam_map(weights: Array, elements: Array) -> BeamMap:
    """For (beams, antennas) weights and (antennas, 3) elements in wavelengths."""
    if not np.ptp(elements[:, ::2], axis=0).any():
        return _line_map(weights, elements)
    return _panel_map(weights.astype(np.complex64).tobytes(), elements.astype(float).tobytes())


def _line_map(weights: Array, elements: Array) -> BeamMap:
    edges = np.linspace(-np.pi / 2, np.pi / 2, _LINE_CELLS + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    # In parts, since a node keeps whatever memory a restart once needed.
    parts = (
        (part, np.abs(responses(from_sines(np.sin(part)), elements) @ weights.conj().T) ** 2)
        for part in np.split(middles, _LINE_PARTS)
    )
    found = ((part[gains.argmax(axis=0)], gains.max(axis=0), gains.argmax(axis=1)) for part, gains in parts)
    peaks, heights, winners = map(np.array, zip(*found, strict=True))
    angles, best = peaks[heights.argmax(axis=0), np.arange(len(weights))], winners.ravel()
    starts = np.flatnonzero(np.diff(best, prepend=-1))
    rows = np.zeros(len(starts), int)
    return BeamMap(angles, np.append(edges[starts], np.pi / 2), best[starts], rows, edges[[0, -1]])


@lru_cache(maxsize=4)
def _panel_map(weights: bytes, positions: bytes) -> BeamMap:
    """Kept, since a stage and its scheme each open the codebook."""
    elements = np.frombuffer(positions).reshape(-1, 3)
    beams = np.frombuffer(weights, np.complex64).reshape(-1, len(elements))
    extents = np.ptp(elements, axis=0)
    wanted = np.maximum(_CELLS_PER_WAVELENGTH * (extents[1:] + extents[0]), _LEAST_CELLS)
    counts = np.minimum(2 ** np.ceil(np.log2(wanted)), _MOST_CELLS).astype(int)
    while True:  # A codebook may be much finer than its beams are wide.
        survey = _Survey(beams, elements, *counts)
        is_coarse = np.array([(np.diff(survey.best, axis=axis) != 0).mean() > 0.5 for axis in (0, 1)])
        if not (is_coarse & (counts < _MOST_CELLS)).any():
            return survey.map()
        counts = np.minimum(counts * (1 + is_coarse), _MOST_CELLS)


class _Survey:
    """Every beam's gain over a grid of directions' y components (sines) and z components (rises)."""

    def __init__(self, weights: Array, elements: Array, sines: int, rises: int) -> None:
        self._sines, self._rises = ((2 * np.arange(count) + 1) / count - 1 for count in (sines, rises))
        self._is_visible = np.hypot(self._sines[:, None], self._rises) < 1
        self.best = np.zeros((sines, rises), int)
        self._borders = np.zeros((sines, rises))  # The sine at which the best takes over from the last one.
        self._peaks = np.zeros((2, len(weights)), int)  # Each beam's place in the grid.

        # The antennas of one row are summed once for all rises, which spares most of the work.
        lines, members = np.unique(elements * [1, 0, 1], axis=0, return_inverse=True)
        order = np.argsort(members.ravel(), kind="stable")
        starts = np.searchsorted(members.ravel()[order], np.arange(len(lines)))
        matched = (weights.conj().T * np.linspace(1 + _TIE, 1, len(weights)))[order].astype(np.complex64)
        along = np.exp(2j * np.pi * np.outer(self._sines, elements[order, 1])).astype(np.complex64)
        heights, every, before = np.zeros(len(weights)), np.arange(rises), np.zeros((rises, len(weights)))
        for index, sine in enumerate(self._sines):
            across = responses(from_sines(sine, self._rises), lines).astype(np.complex64)
            sizes = np.abs(across @ np.add.reduceat(along[index, :, None] * matched, starts))
            old, new = self.best[index - 1], sizes.argmax(axis=1)
            lead, lag = sizes[every, new] - sizes[every, old], before[every, old] - before[every, new]
            self._borders[index] = sine - 2 / sines * lead / np.maximum(lead + lag, 1e-20)
            self.best[index], before = new, sizes
            seen = sizes * self._is_visible[index, :, None]
            is_higher = (highest := seen.max(axis=0)) > heights
            heights[is_higher] = highest[is_higher]
            self._peaks[0, is_higher], self._peaks[1, is_higher] = index, seen[:, is_higher].argmax(axis=0)

    def map(self) -> BeamMap:
        edges, owners = [], []
        for row, rise in enumerate(self._rises):
            visible = np.flatnonzero(self._is_visible[:, row])
            starts = visible[np.diff(self.best[visible, row], prepend=-1) != 0]
            rim = (1 - rise**2) ** 0.5
            edges.append(np.arcsin(np.concatenate([[-rim], self._borders[starts[1:], row], [rim]])))
            owners.append(np.append(self.best[starts, row], 0))  # The last is the step to the next row.
        rows = np.repeat(np.arange(len(owners)), [len(row) for row in owners])
        return BeamMap(
            angles=np.arcsin(self._sines[self._peaks[0]]),
            edges=np.concatenate(edges),
            owners=np.concatenate(owners)[:-1],
            rows=rows[:-1],
            row_edges=np.arcsin(np.linspace(-1, 1, len(self._rises) + 1)),
            neighbours=self._neighbours(),
        )

    def _neighbours(self) -> sparse.csr_matrix:
        """A beam that is the best nowhere lies beside the one that is at its peak."""
        best, count = np.where(self._is_visible, self.best, -1), self._peaks.shape[1]
        unplaced = np.setdiff1d(np.arange(count), best)
        sides = (
            (best[1:], best[:-1]),
            (best[:, 1:], best[:, :-1]),
            (best[1:, 1:], best[:-1, :-1]),
            (best[1:, :-1], best[:-1, 1:]),
            (unplaced, best[tuple(self._peaks[:, unplaced])]),
        )
        one, other = np.concatenate([np.reshape(pair, (2, -1)) for pair in sides], axis=1)
        touch = (one != other) & (one >= 0) & (other >= 0)
        return sparse.csr_matrix((np.ones(touch.sum()), (one[touch], other[touch])), shape=(count, count))
