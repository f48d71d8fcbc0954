"""Scheme `mirrors`: rays traced through walls and edges fitted to the scans, with no learning."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from som_ros.channel.candidates import Candidates, find_candidates
from som_ros.channel.clusters import owners_of
from som_ros.channel.occlusion import deepest_cut, legs_of
from som_ros.channel.scene import OWN_ROOF, Scene, build_scene
from som_ros.channel.scheme import ChannelScheme, Link, Propagation, Rays, Route
from som_ros.channel.surroundings import Surroundings
from som_ros.core.geometry import Array
from som_ros.core.messages import LidarFeatures
from som_ros.core.site import Site

STRONGEST = 25  # Scatterers are the interactions of this many specular and diffracted paths.
MAX_RAYS = 128
_MAX_PATCHES = 12
_MAX_TESTED = 900
_HOPELESS = 1.0  # m of cut into a face, past what its uncertain ends and top could explain
_TWO_POINTS = (Route.MIRROR_MIRROR, Route.EDGE_MIRROR, Route.MIRROR_GROUND, Route.EDGE_GROUND)


class Traced(NamedTuple):
    """Rays that may exist, the direct one first, and the evidence for each."""

    rays: Rays  # With the amplitudes that they would have if they do.
    candidates: Candidates
    cuts: Array  # (p, 3, 4) `deepest_cut` into walls, other objects, and the link's own roofs
    unseen: Array  # (p, 2, 2) metres from each of the two points to each end's nearest return
    heights: Array  # (2,) of the antennas

    @property
    def clear(self) -> Array:
        return np.asarray(self.candidates.solid & (self.cuts[..., 0] <= 0).all(axis=1))

    @property
    def contacts(self) -> Array:
        """(p, 2): which of the points are distinct interactions with a cluster."""
        rays = self.rays
        distinct = np.column_stack([rays.routes != Route.DIFFUSE, np.isin(rays.routes, _TWO_POINTS)])
        return np.asarray(distinct & (rays.clusters >= 0))


class Mirrors(ChannelScheme):
    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        self._views: dict[str, Surroundings] = {}

    def observe(self, scan: LidarFeatures) -> None:
        view = self._views.setdefault(scan.vehicle_id, Surroundings())
        view.observe(scan, remember=not self.v2x.independent_scans)

    def forget(self, vehicle_id: str) -> None:
        self._views.pop(vehicle_id, None)

    def propagate(self, link: Link) -> Propagation:
        traced = self.trace(link)
        rays = traced.rays._replace(amplitudes=traced.rays.amplitudes * traced.clear)
        sharp = np.abs(rays.amplitudes) * (rays.routes != Route.DIFFUSE)
        strongest = np.argsort(-sharp, kind="stable")[: min(STRONGEST, np.count_nonzero(sharp))]
        contacts = traced.contacts[strongest]
        return Propagation(rays, rays.points[strongest][contacts], rays.clusters[strongest][contacts])

    def trace(self, link: Link) -> Traced:
        views = [self._views.get(end.vehicle_id) or Surroundings() for end in (link.tx, link.rx)]
        scene = build_scene(link, views)
        found = find_candidates(scene, link.wavelength, ground=link.has_ground)

        points = found.points.copy()
        points[..., 2] += link.ground(points)
        points[0] = link.antennas.mean(axis=0)
        lengths = link.lengths(points)
        amplitudes = found.factors * link.wavelength / (4 * np.pi * lengths)  # Friis.
        kept, cuts = _hopeful(scene, found, np.abs(amplitudes))
        found = found.take(kept)
        places = points[kept].reshape(-1, 3)
        owners = owners_of(places, link.clusters.cuboids).reshape(-1, 2)
        # The ground, the air and the link's own roofs are no clusters.
        owners[
            (found.points[..., 2] == 0)
            | ((found.routes == Route.DIRECT) | (found.edges[:, 0] == OWN_ROOF))[:, None]
        ] = -1
        unseen = np.stack([view.distance_to_seen(places[:, :2]).reshape(-1, 2) for view in views], axis=2)
        rays = Rays(found.routes, points[kept], lengths[kept], amplitudes[kept], owners)
        return Traced(rays, found, cuts, unseen, scene.antennas[:, 2])


def _hopeful(scene: Scene, found: Candidates, amplitudes: Array) -> tuple[Array, Array]:
    """The indices of the strongest candidates that are not clearly blocked, and their cuts."""
    always = found.routes <= Route.GROUND
    order = np.argsort(-np.where(always, np.inf, amplitudes), kind="stable")
    tested = order[np.minimum(found.mirrors[order, 1], found.edges[order, 1]) > -_HOPELESS][:_MAX_TESTED]
    legs, routes = legs_of(scene.antennas, found.points.take(tested, axis=0)), found.routes[tested]
    kept, cuts = np.arange(len(tested)), np.zeros((len(tested), 3, 4))
    for index, faces in enumerate((scene.walls, scene.sides, scene.roofs)):
        cuts[kept, index] = deepest_cut(scene.antennas, legs, kept, faces)
        # The direct ray and a mirror's are strong enough to matter even if they seem blocked.
        allowed = np.where(routes[kept] <= Route.MIRROR, 3, 1 if index == 0 else 0.8) * _HOPELESS
        kept = kept[(cuts[kept, index, 0] < allowed) | (routes[kept] <= Route.GROUND)]
        diffuse = routes[kept] == Route.DIFFUSE
        kept = kept[~diffuse | (np.cumsum(diffuse) <= _MAX_PATCHES)][: (3 - index) * MAX_RAYS]
    return tested[kept], cuts[kept]
