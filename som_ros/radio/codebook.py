"""The beams that a millimetre-wave radio can form, and which of them is likely to be best."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.site import BeamArray
from som_ros.radio.arrays import dft_sines, from_sines, responses
from som_ros.radio.beam_map import beam_map
from som_ros.radio.codebook_file import read_codebook

# Angle errors have heavy tails: they are taken as Student's t, scaled so that 95% of them lie
# within 1.96 stated deviations, as for a normal distribution.
TAIL_DEGREES = 4
TAIL_SCALE = 1.96 / float(special.stdtrit(TAIL_DEGREES, 0.975))
_CONFIDENCE = 0.99
_LISTED = 8


class Ranking(NamedTuple):
    beams: Array
    probabilities: Array
    probes: int


def ranking(beams: Array, chances: Array) -> Ranking:
    """Of all beams in the order in which to try them: those that are worth probing, or eight."""
    probes = min(int(chances.cumsum().searchsorted(_CONFIDENCE)) + 1, len(beams))
    return Ranking(beams[: max(probes, _LISTED)], chances[: max(probes, _LISTED)], probes)


def _below(errors: Array) -> Array:
    """The chance of an error under each of some, in stated deviations. SciPy's takes ten times as long."""
    share = errors / np.sqrt(TAIL_DEGREES * TAIL_SCALE**2 + errors * errors)
    return np.asarray(0.5 + share * (0.75 - 0.25 * share * share))  # This holds for 4 degrees alone.


def _kronecker_by_row(left: Array, right: Array) -> Array:
    return np.asarray(left[:, :, None] * right[:, None]).reshape(-1, left.shape[1] * right.shape[1])


class _Aperture:
    """Some beams of some antennas, in single precision."""

    def __init__(self, weights: Array, elements: Array) -> None:
        self._weights, self._elements = weights, elements

    @cached_property
    def _matched(self) -> Array:
        return np.ascontiguousarray(self._weights.conj().T / np.sqrt(len(self._elements)), np.complex64)

    def amplitudes(self, directions: Array) -> Array:
        phases = (2 * np.pi * directions @ self._elements.T).astype(np.float32)
        waves = np.empty(phases.shape, np.complex64)
        waves.real, waves.imag = np.cos(phases), np.sin(phases)
        return np.asarray(waves @ self._matched)


class Codebook:
    """Directions are unit vectors in the array's frame. A column is a beam's index in `ids`."""

    def __init__(
        self, ids: Array, weights: Array, elements: Array, factors: Sequence[_Aperture] = ()
    ) -> None:
        """`weights` is (beams, antennas): the unit-norm array response that each beam matches.

        `elements` is (antennas, 3), in wavelengths. The weights are the Kronecker product of any `factors`.
        """
        self.ids, self._weights, self._elements = ids, weights, elements
        self._factors = factors or [_Aperture(weights, elements)]
        self._columns = {beam: column for column, beam in enumerate(ids.tolist())}
        self._map = beam_map(weights, elements)
        self.is_line = self._map.is_line  # Then a direction matters by its angle alone.
        self.width = float(np.ptp(elements[:, 1]))  # wavelengths
        self.angles = self._map.angles  # Of each beam's peak.
        self.ranks = np.argsort(np.argsort(self.angles))  # Each beam's rank from the right.

    @classmethod
    def of(cls, array: BeamArray) -> Codebook:
        elements = array.element_positions
        if array.codebook:
            return cls(*read_codebook(Path(array.codebook), array), elements)
        rises = dft_sines(array.beam_rows) if array.beam_rows > 1 else np.zeros(1)
        aims = from_sines(dft_sines(array.beams), rises[:, None]).reshape(-1, 3)
        across = array.antennas // (array.rows or 1)
        # A panel's beam is the product of a column's and a row's, which have far fewer weights.
        lines = (aims[:: array.beams], elements[::across]), (aims[: array.beams], elements[:across])
        factors = [] if array.elements else [_Aperture(responses(*line), line[1]) for line in lines]
        return cls(np.arange(len(aims)), responses(aims, elements), elements, factors)

    def columns(self, beams: Array) -> Array:
        """The index of each beam id."""
        try:
            return np.array([self._columns[beam] for beam in beams.tolist()], int)
        except KeyError as error:
            raise SomError(f"beam {error} is not in the site's codebook") from None

    def amplitudes(self, directions: Array, columns: Array | slice = slice(None)) -> Array:
        """(..., beams) complex, for (..., 3) directions. The square is the share of the array's full gain."""
        return np.asarray(responses(directions, self._elements) @ self._weights[columns].conj().T)

    def single_amplitudes(self, directions: Array) -> Array:
        """(n, beams) `amplitudes` in single precision, which for hundreds of directions is far faster."""
        return reduce(_kronecker_by_row, (each.amplitudes(directions) for each in self._factors))

    def gains_towards(self, directions: Array, columns: Array | slice = slice(None)) -> Array:
        """(..., beams) shares of the array's full gain, for (..., 3) directions."""
        return np.asarray(np.abs(self.amplitudes(directions, columns)) ** 2)

    def gains(self, angles: Array, columns: Array | slice = slice(None)) -> Array:
        """`gains_towards` for a line of antennas."""
        self.need_line("a gain by angle alone")
        return self.gains_towards(from_sines(np.sin(angles)), columns)

    def gains_over(self, angles: Array, elevations: Array, columns: Array) -> Array:
        """(angles, elevations, beams) `gains_towards`, quickly. Exact unless the antennas differ in x."""
        stacks, members = self._stacks
        across = np.exp(2j * np.pi * np.outer(self._elements[:, 2], np.sin(elevations)))
        matched = across[:, :, None] * self._weights[columns].conj().T[:, None]
        summed = (members @ matched.reshape(len(across), -1)).astype(np.complex64)
        along = np.exp(2j * np.pi * from_sines(np.sin(angles), np.sin(elevations).mean())[:, :2] @ stacks.T)
        gains = np.abs(along.astype(np.complex64) @ summed) ** 2 / len(across)
        return np.asarray(gains.reshape(len(angles), len(elevations), -1))

    @cached_property
    def _stacks(self) -> tuple[Array, Array]:
        """The (n, 2) x and y at which antennas stand over one another, and (n, antennas) which."""
        stacks, members = np.unique(self._elements[:, :2], axis=0, return_inverse=True)
        return stacks, (members.ravel() == np.arange(len(stacks))[:, None]).astype(float)

    def steps_between(self, columns: Array, column: int) -> Array:
        """How many beams away from one some others are. The eight round it in a grid are 1 away."""
        if self.is_line:
            return np.asarray(np.abs(self.ranks[columns] - self.ranks[column]))
        return np.asarray(self._map.steps_from(int(column))[columns])

    def rank(self, angle: float, deviation: float) -> Ranking:
        """`rank_towards` for a line of antennas."""
        self.need_line("a ranking by angle alone")
        return self.rank_among(angle, deviation, np.zeros(1), deviation)

    def rank_towards(self, direction: Array, deviation: float) -> Ranking:
        """The beams by their chance of being the best, for an error of `deviation` rad either way."""
        angle, elevation = np.arcsin(np.clip(direction[1:], -1, 1))
        return self.rank_among(angle, deviation, np.array([elevation]), deviation)

    def rank_among(self, angle: float, deviation: float, elevations: Array, spread: float) -> Ranking:
        """The same, where the elevation is one of some that are equally likely, each give or take `spread`.

        An elevation is asin of the direction's z component.
        """
        cells = self._map
        below = _below((cells.edges - angle) / deviation)
        shares = np.maximum(below[1:] - below[:-1], 0)
        if not self.is_line:
            spread = float(np.hypot(spread, cells.coarseness))
            rows = np.diff(_below((cells.row_edges - elevations[:, None]) / spread).sum(axis=0))
            shares *= rows[cells.rows]
        chances = np.bincount(cells.owners, shares, len(self.ids)) / shares.sum()
        order = (-chances).argsort(kind="stable")
        return ranking(self.ids[order], chances[order])

    def need_line(self, purpose: str) -> None:
        if not self.is_line:
            raise SomError(f"{purpose} needs a beam_array that is one line of antennas, along its y axis")
