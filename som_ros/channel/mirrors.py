"""Scheme `mirrors`: rays traced through the scene that all scans show, with no learning."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from som_ros.channel.blockages import Blockages, is_crossed
from som_ros.channel.clusters import owners_of
from som_ros.channel.confidence import TWIGS, gather_evidence
from som_ros.channel.courses import Courses
from som_ros.channel.moments import Moment
from som_ros.channel.scheme import ChannelScheme, Link, Propagation, Rays, Route
from som_ros.channel.warm_up import made_up_link
from som_ros.core.compiled import kernel
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import Interaction, LidarFeatures
from som_ros.core.site import Site
from som_ros.propagation.tracer import TERRAIN_ID, Paths, Tracer, compile_tracer
from som_ros.world.geometry import Geometry
from som_ros.world.placed_scan import PlacedScan
from som_ros.world.sight import is_along_a_ray, is_seen_empty

STRONGEST = 25  # Scatterers are the interactions of this many specular and diffracted paths.
_OWN_VEHICLE = 3.0  # m from an antenna in which its LiDAR's rings may not reach round the direct ray


class Mirrors(ChannelScheme):
    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        self._moment: Moment | None = None
        self._courses, self._blockages = Courses(), Blockages(self.scene, self.v2x.carrier)

    def compile(self) -> None:
        compile_tracer(self.v2x.carrier)
        scheme, link = Mirrors(self.site, None), made_up_link(self.v2x.carrier)
        scheme.scene.update(link.tx)
        scheme.scene.update(link.rx)
        scheme.propagate(link)
        scheme.propagate(replace(link, horizon_ns=1))

    def observe(self, scan: LidarFeatures) -> None:
        self._moment, placed = None, self.scene.scans[scan.vehicle_id]
        if not self.v2x.independent_scans:
            self._courses.observe(placed)
        if placed.is_surveyed:
            self._blockages.resurvey()

    def forget(self, vehicle_id: str) -> None:
        self._moment = None
        self._courses.forget(vehicle_id)

    def propagate(self, link: Link) -> Propagation:
        if not (self._moment and self._moment.serves(link)):
            self._moment = Moment(self.scene, self._courses, link)
        moment, tracer, names = self._moment, self._moment.tracer, link.names
        antennas, velocities = moment.ends(names)
        paths = tracer.paths(*antennas, *velocities)
        ends = [self.scene.scans.get(name) for name in names]
        is_direct = paths.interactions[:, 0] == 0
        is_cut = not (paths.foliage[is_direct] < TWIGS).any()
        if is_cut and _is_measured_clear(ends, antennas, tracer) and _stays_clear(moment, names):
            free = Tracer(Geometry(), link.carrier, rain_rate=link.rain_rate).paths(*antennas, *velocities)
            paths = Paths(*(np.concatenate([a, b[~is_direct]]) for a, b in zip(free, paths, strict=True)))
        routes, points, on_objects = _outline(
            paths.interactions, paths.ids, paths.foliage, paths.points, antennas
        )
        clusters = np.full(on_objects.shape, -1)
        clusters[on_objects] = owners_of(points[on_objects], link.clusters.cuboids)
        scans = self.scene.fresh_scans(link.present_ns)
        evidence = gather_evidence(scans, tracer, antennas, paths, routes, link.wavelength)
        # From the geometry's time to the link's, every path changes as its Doppler shift says.
        ahead = (link.tx.stamp_ns - moment.target_ns) / NANOSECONDS
        lengths = paths.lengths - paths.dopplers * (link.wavelength * ahead)
        return Propagation(
            Rays(routes, points, lengths, paths.amplitudes, clusters),
            *_scatterers(paths, routes, link.clusters.cuboids),
            los_probability=evidence.los_probability,
            gain_std_db=evidence.gain_std_db,
            reason=evidence.reason(filter(self.scene.is_misplaced, names)),
            antennas=antennas + velocities * ahead,
            keys=paths.keys,
            dopplers=paths.dopplers,
            moving=paths.moving,
            blockage=self._blockages.forecast(moment, names, evidence.los_probability),
        )


def _is_measured_clear(ends: Sequence[PlacedScan | None], antennas: Array, tracer: Tracer) -> bool:
    """The ends' own rays beat the shapes that were fitted to them, and whatever a third party says."""
    views = [(scan.view, index) for index, scan in enumerate(ends) if scan]
    if any(is_along_a_ray(view, antennas[index], antennas[1 - index]) for view, index in views):
        return True
    inner = _past_own_vehicles(antennas)
    return bool(
        views
        and is_seen_empty(views[0][0], views[-1][0], *inner)
        and not tracer.is_cut(antennas, inner).any()
    )


def _stays_clear(moment: Moment, names: Sequence[str]) -> bool:
    """Rays show where nothing stands now, and not what will have driven there, an end's vehicle included."""
    if not moment.horizon:
        return True
    antennas, velocities = moment.ends(names)
    is_behind_own = moment.tracer.is_cut(antennas, _past_own_vehicles(antennas)) & velocities.any(axis=1)
    return not (is_behind_own.any() or is_crossed(moment, names))


def _past_own_vehicles(antennas: Array) -> Array:
    """(2, 3) a point on the direct ray near each end."""
    way = antennas[::-1] - antennas
    return np.asarray(antennas + way * min(_OWN_VEHICLE / math.hypot(*way[0]), 0.5))


def _scatterers(paths: Paths, routes: Array, cuboids: Array) -> tuple[Array, Array]:
    """The (n, 3) interactions of the strongest sharp paths that lie on clusters, and those clusters."""
    sharp = np.flatnonzero(routes != Route.DIFFUSE)[:STRONGEST]
    points = paths.points[sharp][paths.ids[sharp] >= 0]
    owners = owners_of(points, cuboids)
    return points[owners >= 0], owners[owners >= 0]


@kernel
def _outline(
    interactions: Array, ids: Array, foliage: Array, points: Array, antennas: Array
) -> tuple[Array, Array, Array]:
    """Each path's route, its (p, 2, 3) first and last points, and whether those are off the ground."""
    routes, outer = np.empty(len(ids), np.int64), np.empty((len(ids), 2, 3))
    on_objects = np.zeros((len(ids), 2), np.bool_)
    for path in range(len(ids)):
        count = grounds = edges = 0
        while count < ids.shape[1] and interactions[path, count]:
            grounds += ids[path, count] == TERRAIN_ID and interactions[path, count] == Interaction.SPECULAR
            edges += interactions[path, count] == Interaction.DIFFRACTION
            count += 1
        is_diffuse = interactions[path, 0] == Interaction.DIFFUSE
        routes[path] = Route.DIFFUSE.value if is_diffuse else _route(count - grounds - edges, edges, grounds)
        if count == 0 and foliage[path] >= TWIGS:
            routes[path] = Route.FOLIAGE.value
        for end in range(2):
            index = end * (count - 1)
            on_objects[path, end] = count > 0 and ids[path, index] != TERRAIN_ID
            for axis in range(3):
                middle = (antennas[0, axis] + antennas[1, axis]) / 2
                outer[path, end, axis] = points[path, index, axis] if count else middle
    return routes, outer, on_objects


@kernel
def _route(reflections: int, edges: int, grounds: int) -> int:
    if edges > 1:
        return Route.ROOF.value
    if edges and reflections:
        return Route.EDGE_MIRROR.value
    if edges:
        return Route.EDGE_GROUND.value if grounds else Route.EDGE.value
    if reflections > 1:
        return Route.MIRROR_MIRROR.value
    if reflections:
        return Route.MIRROR_GROUND.value if grounds else Route.MIRROR.value
    return Route.GROUND.value if grounds else Route.DIRECT.value
