"""The beams that a millimetre-wave radio can form, and which of them is likely to be best."""

from __future__ import annotations

import csv
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.site import BeamArray
from som_ros.radio.arrays import dft_sines, steering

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
            return cls(*_read(Path(array.codebook), array), array.spacing)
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


def _read(path: Path, array: BeamArray) -> tuple[Array, Array]:
    """A CSV file with the columns `id` and `angle_rad`, `angle_deg`, or `phase_0` and onwards."""
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise SomError(f"codebook {path} cannot be read as UTF-8 text: {error}") from None
    lines = [(n, line) for n, line in enumerate(io.StringIO(text), 1) if line.strip(" ,;\t\n")]
    lines = [(n, line) for n, line in lines if not line.lstrip().startswith("#")]
    if len(lines) < 3:
        raise SomError(f"codebook {path} needs a header and at least two beams")
    delimiter = max(",;\t", key=lines[0][1].count)
    header, *rows = csv.reader((line for _, line in lines), delimiter=delimiter, skipinitialspace=True)
    names = [name.strip().lower() for name in header]
    phases = [f"phase_{antenna}" for antenna in range(array.antennas)]
    given = sorted(name for name in names if name.startswith(("angle_", "phase_")))
    if names.count("id") != 1 or given not in (["angle_rad"], ["angle_deg"], sorted(phases)):
        raise SomError(
            f"codebook {path}, line {lines[0][0]}: expected the columns id and one of angle_rad, "
            f"angle_deg, or phase_0 to {phases[-1]} (the site's array has {array.antennas} antennas)"
        )
    wanted = [names.index(name) for name in ["id", *(given if len(given) == 1 else phases)]]
    table = np.empty((len(rows), len(wanted)))
    for index, ((number, line), row) in enumerate(zip(lines[1:], rows, strict=True)):
        try:
            if any(cell.strip() for cell in row[len(names) :]):
                raise ValueError
            table[index] = [float(row[column].replace("\N{MINUS SIGN}", "-")) for column in wanted]
        except (ValueError, IndexError):
            raise SomError(
                f"codebook {path}, line {number}: expected a number such as 1.5 under each "
                f"column, but found {line.strip()!r}"
            ) from None
    ids, values = table[:, 0], np.radians(table[:, 1:]) if given == ["angle_deg"] else table[:, 1:]
    limit = np.pi / 2 if len(given) == 1 else 2 * np.pi * array.antennas
    if not (np.abs(values) <= limit + 1e-3).all():
        raise SomError(f"codebook {path}: angles lie within 90 degrees of broadside, and phases are in rad")
    if not (np.abs(ids) < 2**31).all() or (ids % 1).any() or len(set(ids)) < len(ids):
        raise SomError(f"codebook {path}: ids must be whole numbers, each used once")
    if len(given) == 1:
        return ids.astype(int), steering(np.sin(values[:, 0]), array.antennas, array.spacing)
    return ids.astype(int), np.exp(1j * values) / np.sqrt(array.antennas)
