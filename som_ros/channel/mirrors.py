"""Scheme `mirrors`: rays traced through the scene that all scans show, with no learning."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from som_ros.channel.blockages import Blockages, is_crossed
from som_ros.channel.confidence import FOLIAGE_TOLERANCE, gather_evidence
from som_ros.channel.courses import Courses
from som_ros.channel.rays import rays_of
from som_ros.channel.scheme import ChannelScheme, Defer, Link, Propagation, at_once
from som_ros.channel.snapshot import Snapshot
from som_ros.channel.warm_up import made_up_link
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import LidarFeatures
from som_ros.core.site import Site
from som_ros.propagation.tracer import Paths, Tracer, compile_tracer
from som_ros.world.geometry import Geometry
from som_ros.world.placed_scan import PlacedScan
from som_ros.world.sight import is_along_a_ray, is_seen_empty

_OWN_VEHICLE = 3.0  # m from an antenna in which its LiDAR's rings may not reach round the direct ray


class Mirrors(ChannelScheme):
    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        self._snapshot: Snapshot | None = None
        self._started: dict[Link, tuple[Snapshot, Callable[[], Paths]]] = {}
        self._courses, self._blockages = Courses(), Blockages(self.scene, self.v2x.carrier)

    def compile(self) -> None:
        compile_tracer(self.v2x.carrier)
        scheme, link = Mirrors(self.site, None), made_up_link(self.v2x.carrier)
        scheme.scene.update(link.tx)
        scheme.scene.update(link.rx)
        scheme.propagate(link)
        scheme.propagate(replace(link, horizon_ns=1))

    def observe(self, scan: LidarFeatures) -> None:
        self._snapshot, placed = None, self.scene.scans[scan.vehicle_id]
        if not self.v2x.independent_scans:
            self._courses.observe(placed)
        if placed.is_surveyed:
            self._blockages.resurvey()

    def forget(self, vehicle_id: str) -> None:
        self._snapshot = None
        self._courses.forget(vehicle_id)

    def start(self, link: Link, defer: Defer) -> None:
        if not (self._snapshot and self._snapshot.serves(link)):
            self._snapshot = Snapshot(self.scene, self._courses, link)
        antennas, velocities = self._snapshot.ends(link.names)
        self._started[link] = self._snapshot, defer(self._snapshot.tracer.paths, *antennas, *velocities)

    def propagate(self, link: Link) -> Propagation:
        if link not in self._started:
            self.start(link, at_once)
        (snapshot, traced), names = self._started.pop(link), link.names
        antennas, velocities = snapshot.ends(names)
        paths = self._with_measured_sight(traced(), snapshot, link)
        rays, scatterers, owners = rays_of(paths, antennas, link.clusters.cuboids)
        evidence = gather_evidence(
            snapshot.views, snapshot.tracer, antennas, paths, rays.routes, link.wavelength
        )
        # From the snapshot's time to the link's, every path changes as its Doppler shift says.
        ahead = (link.tx.stamp_ns - snapshot.target_ns) / NANOSECONDS
        return Propagation(
            rays._replace(lengths=paths.lengths - paths.dopplers * (link.wavelength * ahead)),
            scatterers,
            owners,
            los_probability=evidence.los_probability,
            gain_std_db=evidence.gain_std_db,
            reason=evidence.reason(filter(self.scene.is_misplaced, names)),
            antennas=antennas + velocities * ahead,
            keys=paths.keys,
            dopplers=paths.dopplers,
            moving=paths.moving,
            blockage=self._blockages.forecast(snapshot, names, evidence.los_probability),
        )

    def _with_measured_sight(self, paths: Paths, snapshot: Snapshot, link: Link) -> Paths:
        """Where the scene cuts a line of sight that the ends have measured, that is put back."""
        is_direct = paths.interactions[:, 0] == 0
        if (paths.foliage[is_direct] < FOLIAGE_TOLERANCE).any():
            return paths
        antennas, velocities = snapshot.ends(link.names)
        ends = [self.scene.scans.get(name) for name in link.names]
        if not (_is_measured_clear(ends, antennas, snapshot.tracer) and _stays_clear(snapshot, link.names)):
            return paths
        free = Tracer(Geometry(), link.carrier, rain_rate=link.rain_rate).paths(*antennas, *velocities)
        return Paths(*(np.concatenate([a, b[~is_direct]]) for a, b in zip(free, paths, strict=True)))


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


def _stays_clear(snapshot: Snapshot, names: Sequence[str]) -> bool:
    """Rays show where nothing stands now, and not what will have driven there, an end's vehicle included."""
    if not snapshot.horizon:
        return True
    antennas, velocities = snapshot.ends(names)
    is_behind_own = snapshot.tracer.is_cut(antennas, _past_own_vehicles(antennas)) & velocities.any(axis=1)
    return not (is_behind_own.any() or is_crossed(snapshot, names))


def _past_own_vehicles(antennas: Array) -> Array:
    """(2, 3) a point on the direct ray near each end."""
    way = antennas[::-1] - antennas
    return np.asarray(antennas + way * min(_OWN_VEHICLE / math.hypot(*way[0]), 0.5))
