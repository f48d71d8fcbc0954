"""The beams that a millimetre-wave radio can form, and which of them is likely to be best."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.site import BeamArray
from som_ros.radio.arrays import dft_sines, steering
from som_ros.radio.codebook_file import read_codebook

# Angle errors have heavy tails: they are taken as Student's t, scaled so that 95% of them lie
# within 1.96 stated deviations, as for a normal distribution.
TAIL_DEGREES = 4
TAIL_SCALE = 1.96 / float(special.stdtrit(TAIL_DEGREES, 0.975))
_CONFIDENCE = 0.99
_LISTED = 8
_GRID = 8192


class Ranking(NamedTuple):
    beams: Array
    probabilities: Array
    probes: int


def ranking(beams: Array, chances: Array) -> Ranking:
    """Of all beams in the order in which to try them: those that are worth probing, or eight."""
    probes = min(int(np.searchsorted(np.cumsum(chances), _CONFIDENCE)) + 1, len(beams))
    return Ranking(beams[: max(probes, _LISTED)], chances[: max(probes, _LISTED)], probes)


class Codebook:
    def __init__(self, ids: Array, weights: Array, spacing: float) -> None:
        """`weights` is (beams, antennas): the unit-norm array response that each beam matches."""
        self.ids, self._weights, self._spacing = ids, weights, spacing
        edges = np.linspace(-np.pi / 2, np.pi / 2, _GRID + 1)
        middles = (edges[1:] + edges[:-1]) / 2
        # In parts, since a node keeps whatever memory a restart once needed.
        parts = ((part, self.gains(part)) for part in np.split(middles, 32))
        found = (
            (part[gains.argmax(axis=0)], gains.max(axis=0), gains.argmax(axis=1)) for part, gains in parts
        )
        peaks, heights, winners = map(np.array, zip(*found, strict=True))
        self.angles, best = peaks[heights.argmax(axis=0), np.arange(len(ids))], winners.ravel()
        self.places = np.argsort(np.argsort(self.angles))  # Each beam's rank from the right.
        self._columns = {beam: column for column, beam in enumerate(ids.tolist())}
        starts = np.flatnonzero(np.diff(best, prepend=-1))
        self._owners, self._edges = best[starts], np.append(edges[starts], np.pi / 2)

    @classmethod
    def of(cls, array: BeamArray) -> Codebook:
        if array.codebook:
            return cls(*read_codebook(Path(array.codebook), array), array.spacing)
        weights = steering(dft_sines(array.beams), array.antennas, array.spacing)
        return cls(np.arange(array.beams), weights, array.spacing)

    def columns(self, beams: Array) -> Array:
        """The index of each beam id."""
        try:
            return np.array([self._columns[beam] for beam in beams.tolist()], int)
        except KeyError as error:
            raise SomError(f"beam {error} is not in the site's codebook") from None

    def gains(self, angles: Array, columns: Array | slice = slice(None)) -> Array:
        """(angles, beams) shares of the array's full gain."""
        responses = steering(np.sin(angles), self._weights.shape[1], self._spacing)
        return np.asarray(np.abs(responses @ self._weights[columns].conj().T) ** 2)

    def rank(self, angle: float, deviation: float) -> Ranking:
        """The beams by their chance of being the best."""
        below = special.stdtr(TAIL_DEGREES, (self._edges - angle) / (TAIL_SCALE * deviation))
        chances = np.bincount(self._owners, np.diff(below), len(self.ids)) / (below[-1] - below[0])
        order = np.argsort(-chances, kind="stable")
        return ranking(self.ids[order], chances[order])
