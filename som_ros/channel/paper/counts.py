"""Scheme `paper`, the scatterer paper's steps 5 and 6, and the baselines that only count otherwise."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import ClassVar

import numpy as np

from som_ros.channel import learned
from som_ros.channel.paper.laws import compose, in_region, laws_of
from som_ros.channel.placement import place_scatterers
from som_ros.channel.scheme import ChannelScheme, Link, Propagation
from som_ros.core.geometry import Array
from som_ros.core.models import Model, load_model
from som_ros.core.site import Site

MAX_COUNT = 50


def paper_features(link: Link, origin: Array) -> Array:
    """(m, PAPER_FEATURES): a cuboid's size, centre and orientation vector, and both antennas' positions.

    Positions are the site's, less a fixed `origin` that keeps map coordinates within float32.
    """
    cuboids = link.clusters.cuboids
    antennas = np.tile((link.antennas - origin).ravel(), (len(cuboids), 1))
    columns = [
        cuboids[:, 3:6],
        cuboids[:, :3] - origin,
        np.cos(cuboids[:, 6]),
        np.sin(cuboids[:, 6]),
        antennas,
    ]
    return np.column_stack(columns).astype(np.float32)


class Paper(ChannelScheme):
    name: ClassVar[str] = "paper"
    has_regions: ClassVar[bool] = True

    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        self._model = self._load(model)
        self._constants = self._model.card.constants
        self._laws = laws_of(self._model)

    def move_to(self, device: str) -> None:
        self._model = Model(self._model.path, device)

    def propagate(self, link: Link) -> Propagation:
        counts = self._count(link) if len(link.clusters.cuboids) else np.zeros(0)
        positions, owners = place_scatterers(link, np.round(counts).clip(0, MAX_COUNT).astype(int))
        visible = in_region(link, self._laws, positions, owners) | (not self.has_regions)
        return compose(link, self._laws, positions[visible], owners[visible])

    def _load(self, model: Path | None) -> Model:
        return load_model(model, self.name, self.site, "v2x")

    def _count(self, link: Link) -> Array:
        return self._model.run(features=paper_features(link, np.array(self._constants["origin"])))[0]


class Nearest(Paper):
    """The count of the nearest training cluster, by the paper's features."""

    name = "nearest"
    has_regions = False


class Random(Paper):
    """The paper's random generation: counts drawn from their distribution in the training data."""

    name = "random"

    def _load(self, model: Path | None) -> Model:
        return Model(model or learned.BUNDLED_MODEL)  # Only its laws are read.

    def _count(self, link: Link) -> Array:
        # One draw for a cluster's whole life, so that scatterers do not flicker.
        seed = zlib.crc32(f"{link.tx.vehicle_id} {link.rx.vehicle_id}".encode())
        draws = [np.random.default_rng([seed, number]).random() for number in link.motions.ids]
        return np.searchsorted(np.cumsum(self._laws.count_chances), draws)


class Zero(Random):
    name = "zero"

    def _count(self, link: Link) -> Array:
        return np.zeros(len(link.clusters.cuboids))
