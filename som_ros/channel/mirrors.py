"""Scheme `mirrors`: rays traced through the scene that all scans show, with no learning."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from som_ros.channel.clusters import owners_of
from som_ros.channel.confidence import confidence_in
from som_ros.channel.scheme import ChannelScheme, Link, Propagation, Rays, Route
from som_ros.channel.warm_up import made_up_link
from som_ros.core.compiled import kernel
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import Interaction, LidarFeatures
from som_ros.core.site import Site
from som_ros.propagation.tracer import TERRAIN_ID, Paths, Tracer
from som_ros.world.geometry import Geometry
from som_ros.world.scene import Scene
from som_ros.world.sight import is_along_a_ray

STRONGEST = 25  # Scatterers are the interactions of this many specular and diffracted paths.
_TWIGS = 0.5  # m of a crown that a line of sight may cross, as its outline is known no better


class Mirrors(ChannelScheme):
    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        self.scene = Scene(remember=not self.v2x.independent_scans)
        self._tracer: Tracer | None = None
        self._traced_ns, self._traced_ends = 0, set[str]()

    def compile(self) -> None:
        scheme, link = Mirrors(self.site, None), made_up_link(self.v2x.carrier)
        scheme.observe(link.tx)
        scheme.observe(link.rx)
        scheme.propagate(link)

    def observe(self, scan: LidarFeatures) -> None:
        self.scene.update(scan)
        self._tracer = None

    def forget(self, vehicle_id: str) -> None:
        self.scene.forget(vehicle_id)
        self._tracer = None

    def propagate(self, link: Link) -> Propagation:
        antennas, velocities = self._placed(link)
        tracer = self._tracer_for(link, antennas)
        paths = tracer.paths(*antennas, *velocities)
        is_direct = paths.interactions[:, 0] == 0
        if not (is_direct & (paths.foliage < _TWIGS)).any() and self._is_measured_clear(link, antennas):
            free = Tracer(Geometry(), link.carrier, rain_rate=link.rain_rate).paths(*antennas, *velocities)
            paths = Paths(*(np.concatenate([a, b[~is_direct]]) for a, b in zip(free, paths, strict=True)))
        routes, points, on_objects = _outline(paths.interactions, paths.ids, paths.points, antennas)
        routes[(routes == Route.DIRECT) & (paths.foliage >= _TWIGS)] = Route.FOLIAGE
        clusters = np.full(on_objects.shape, -1)
        clusters[on_objects] = owners_of(points[on_objects], link.clusters.cuboids)
        rays = Rays(routes, points, paths.lengths, paths.amplitudes, clusters)
        sharp = np.flatnonzero(routes != Route.DIFFUSE)[:STRONGEST]
        is_met = (paths.interactions[sharp] > 0) & (paths.ids[sharp] != TERRAIN_ID)
        scatterers = paths.points[sharp][is_met]
        owners = owners_of(scatterers, link.clusters.cuboids)
        return Propagation(
            rays,
            scatterers[owners >= 0],
            owners[owners >= 0],
            *confidence_in(link, self.scene, tracer, antennas, paths, routes),
            antennas=antennas,
            keys=paths.keys,
            dopplers=paths.dopplers,
            moving=paths.moving,
        )

    def _placed(self, link: Link) -> tuple[Array, Array]:
        """(2, 3) positions and velocities of the antennas, where the scene has them."""
        antennas, velocities = link.antennas, np.array([link.tx.velocity, link.rx.velocity], float)
        for index, end in enumerate((link.tx, link.rx)):
            if scan := self.scene.scans.get(end.vehicle_id):
                antennas[index] = scan.antenna + scan.velocity * (
                    (end.stamp_ns - scan.stamp_ns) / NANOSECONDS
                )
                velocities[index] = scan.velocity
        return antennas, velocities

    def _tracer_for(self, link: Link, antennas: Array) -> Tracer:
        """One serves all links of its moment, until the next scan."""
        stamp_ns, ends = link.tx.stamp_ns, {link.tx.vehicle_id, link.rx.vehicle_id}
        is_known = stamp_ns == self._traced_ns and ends <= self._traced_ends and self.scene.covers(antennas)
        if self._tracer is None or not is_known:
            others = [scan for scan in self.scene.fresh_scans(stamp_ns) if scan.name not in ends]
            places = [s.antenna + s.velocity * ((stamp_ns - s.stamp_ns) / NANOSECONDS) for s in others]
            geometry = self.scene.geometry(stamp_ns, np.array([*antennas, *places]))
            self._tracer = Tracer(geometry, link.carrier, rain_rate=link.rain_rate)
            self._traced_ns, self._traced_ends = stamp_ns, ends | {scan.name for scan in others}
        return self._tracer

    def _is_measured_clear(self, link: Link, antennas: Array) -> bool:
        """A measurement beats the shapes that were fitted to it."""
        scans = (self.scene.scans.get(end.vehicle_id) for end in (link.tx, link.rx))
        return any(
            scan is not None and is_along_a_ray(scan.view, antennas[index], antennas[1 - index])
            for index, scan in enumerate(scans)
        )


@kernel
def _outline(interactions: Array, ids: Array, points: Array, antennas: Array) -> tuple[Array, Array, Array]:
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
    if edges:
        return (
            Route.EDGE_MIRROR.value
            if reflections
            else Route.EDGE_GROUND.value
            if grounds
            else Route.EDGE.value
        )
    if reflections > 1:
        return Route.MIRROR_MIRROR.value
    if reflections:
        return Route.MIRROR_GROUND.value if grounds else Route.MIRROR.value
    return Route.GROUND.value if grounds else Route.DIRECT.value
