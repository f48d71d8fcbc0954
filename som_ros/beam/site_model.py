"""A site as its sweeps show it: where each position and box puts a vehicle among the beams.

A `place` counts beams from the right-most one, in fractions. It is where the power peaks, so
it has absorbed the mounts' errors and the real directions of the beams.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from som_ros.beam.fixes import Whereabouts
from som_ros.beam.neighbours import Neighbours
from som_ros.core.geometry import Array
from som_ros.core.messages import CameraFeatures

_BUMP_SHARPNESS = 6.4  # One over a basis function's deviation, in shares of the codebook.
CELLS = 8  # of the patterns' grid, in one beam
TWINS = {"motion": "place", "all": "box"}  # Each regressor that takes a velocity, and a plainer one.
_BUMPS = 6


def matern(squares: Array) -> Array:
    """The Matern 3/2 kernel, of squared distances."""
    distances = np.sqrt(3 * squares)
    return np.asarray((1 + distances) * np.exp(-distances))


def box_features(seen: CameraFeatures) -> Array:
    """(boxes, 3): bottom, left and right edges, as shares of the image."""
    return np.asarray(seen.boxes[:, [3, 0, 2]] / [seen.height, seen.width, seen.width])


class Road(NamedTuple):
    centre: Array
    axes: Array  # Columns: across the road, away from the array; and along it.
    station: Array  # The array, across and along; the fixes' lag in s; their shifts with the heading.
    covered: Array  # (n, 2) positions at which there were sweeps

    def features(self, where: Whereabouts) -> Array:
        """Across, along, bearing; and with a velocity, speed and heading."""
        across, along = (where.place - self.centre) @ self.axes
        if where.velocity is None:
            return np.array([across, along, np.arctan2(along - self.station[1], across - self.station[0])])
        speed = where.velocity @ self.axes[:, 1]
        row = np.array([across, along, 0.0, speed, np.tanh(speed)])
        row[2] = bearings(row, self.station)
        return row


def bearings(rows: Array, station: Array) -> Array:
    across, along, _, speed, heading = rows.T[:5]
    ahead = along + station[2] * speed + station[3] * heading - station[1]
    return np.asarray(np.arctan2(ahead, across + station[4] * heading - station[0]))


class Regressor(NamedTuple):
    """The mean of a Gaussian process over some features, and the scale of its errors on new passes."""

    mean: Array
    deviation: Array
    stretch: Array
    centres: Array
    weights: Array  # of `basis`
    spread: Array  # of `spread_basis`, for the logarithm of the scale
    beams: Array
    share: Array  # Of the answer. The rest is that of its twin.

    def basis(self, rows: Array) -> Array:
        scaled = (rows - self.mean) / self.deviation
        kernel = matern(cdist(scaled * self.stretch, self.centres, "sqeuclidean"))
        return np.column_stack([kernel, scaled, np.ones(len(rows))])

    def spread_basis(self, rows: Array, places: Array) -> Array:
        bumps = np.exp(
            -0.5 * ((places[:, None] / self.beams - np.linspace(0, 1, _BUMPS)) * _BUMP_SHARPNESS) ** 2
        )
        across = np.clip((rows[:, 0] - self.mean[0]) / self.deviation[0], -3, 3)
        return np.column_stack([bumps, across, np.ones(len(rows))])

    def predict(self, rows: Array) -> tuple[Array, Array]:
        """The places of (n, features) rows, and the scales of Student's t about them."""
        places = self.basis(rows) @ self.weights
        return places, np.exp(self.spread_basis(rows, places) @ self.spread)


class Patterns(NamedTuple):
    """(cells, beams) tables, by the vehicle's place. Beams are in their order from the right."""

    losses: Array  # dB under the best beam
    deviations: Array
    wins: Array  # How often each is the best.

    @property
    def grid(self) -> Array:
        """The place of each cell."""
        return np.arange(len(self.losses)) / CELLS

    def cells(self, places: Array) -> Array:
        return np.asarray(np.clip(np.round(places * CELLS), 0, len(self.losses) - 1).astype(int))


class SiteModel(NamedTuple):
    road: Road
    patterns: Patterns
    regressors: dict[str, Regressor]  # "place", and those of TWINS that there were samples for
    neighbours: Neighbours | None = None  # Over the features of "motion". Models of 0.1.0 have none.

    def from_neighbours(self, where: Whereabouts) -> Array:
        """The chance of each place of the patterns' grid. What they leave of 1 is `from_position`'s."""
        grid = self.patterns.grid
        if self.neighbours is None or where.velocity is None:
            return np.zeros(len(grid))
        return np.asarray(self.neighbours.share * self.neighbours.belief(self.road.features(where), grid))

    def from_position(self, where: Whereabouts) -> tuple[float, float]:
        """A place, and its scale."""
        (place,), (scale,) = self.regressors["place"].predict(
            self.road.features(where._replace(velocity=None))[None]
        )
        return self.refined("motion", where, np.zeros(0), place, scale)

    def refined(
        self, name: str, where: Whereabouts, box: Array, place: float, scale: float
    ) -> tuple[float, float]:
        """A twin's answer, improved by a regressor that takes the velocity too."""
        if where.velocity is None or (regressor := self.regressors.get(name)) is None:
            return place, scale
        (found,), (scale,) = regressor.predict(np.append(self.road.features(where), box)[None])
        return float(place + regressor.share * (found - place)), scale

    def tables(self) -> dict[str, Array]:
        parts: dict[str, Road | Patterns | Neighbours | Regressor | None] = dict(self.regressors)
        parts |= {"road": self.road, "patterns": self.patterns, "neighbours": self.neighbours}
        return {f"{name}.{k}": v for name, part in parts.items() if part for k, v in part._asdict().items()}

    @classmethod
    def of(cls, tables: Mapping[str, Array]) -> SiteModel:
        parts: dict[str, dict[str, Array]] = {}
        for name, table in tables.items():
            part, _, key = name.partition(".")
            parts.setdefault(part, {})[key] = table
        road, patterns = Road(**parts.pop("road")), Patterns(**parts.pop("patterns"))
        neighbours = Neighbours(**parts.pop("neighbours")) if "neighbours" in parts else None
        return cls(road, patterns, {name: Regressor(**values) for name, values in parts.items()}, neighbours)
