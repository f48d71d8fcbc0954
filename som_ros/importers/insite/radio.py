"""InSite's paths as truth messages, and as the roadside array's CSI.

- Power: gains are between isotropic antennas. The power and antenna gains to take off are fitted so that
  lines of sight match free space, unless `--tx-power` gives them.
- Phase, Doppler: a missing phase is -2 pi fc tau. Doppler shifts come from the recording's velocities.
- Labels: reflections and diffractions. Diffuse paths, and those through walls or foliage, count only as
  power.
- CSI: the roadside unit's paths as plane waves on `--antennas` (8) elements, at 32 subcarriers 1.25 MHz
  apart, without noise. With a `--csi-carrier` of their own, these paths stay out of `truth/paths`.
- `CarrierFrequency`, in a `.setup` beside the study's folder: a `--carrier` or `--csi-carrier` that the
  project lacks is refused, and so is a damaged `.setup`.
- `power`, in a `.txrx` there: part of the fitted power. With no line of sight to fit to, any but 0 dBm needs
  `--tx-power`.

A channel is scored against a run within 25 ms of its scan. `scatterer_accuracy` compares counts on the 25
strongest paths, so trace at least that many, with diffraction. Every vehicle's true cuboid is taken as 4.6 x
1.9 x 1.5 m. The truth has no image boxes, so these bags cannot train a detector.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose, cuboid_distances, make_cuboids, unit
from som_ros.core.messages import Csi, Interaction, PathTruth, Stamped, VehicleTruth
from som_ros.core.settings import validate
from som_ros.core.site import LinearArray
from som_ros.importers.airsim.devices import Placed
from som_ros.importers.airsim.frames import MAP, WORLD
from som_ros.importers.airsim.options import Options
from som_ros.importers.airsim.recording import Recording
from som_ros.importers.airsim.tracks import Track
from som_ros.importers.insite.ends import Ends
from som_ros.importers.insite.p2m import Ray, read_paths
from som_ros.importers.insite.project import check_carrier, check_unit_power
from som_ros.importers.insite.runs import Link, read_links
from som_ros.importers.insite.truth import path_fields
from som_ros.importers.summary import Summary
from som_ros.importers.text import ros_name
from som_ros.radio.arrays import angle_to, steering

SUBCARRIERS = np.arange(32) * 80e6 / 64  # MMFF-Net's Table I: the first 32 of 64 in 80 MHz.
_CAR = np.array([4.6, 1.9, 1.5])  # m. Neither program records a vehicle's size.
_ON_CAR = 0.3  # m


class Radio:
    """Checks every link against the recording when it is made, and reads the paths as they are wanted."""

    def __init__(self, recording: Recording, options: Options, summary: Summary) -> None:
        assert options.insite
        if options.carrier is None:
            raise SomError("InSite's paths files state no carrier: give it in Hz, as in --carrier 28e9")
        if options.transform is None:
            summary.assumed("that InSite's x is east and its y north, from AirSim's origin; see --transform")
        values = dict(zip(("X", "Y", "Z", "Yaw"), options.transform or (0, 0, 0, 90), strict=True))
        self._to_map: Pose = validate(Placed, values, "--transform").pose(WORLD)
        self._recording, self._options, self._summary = recording, options, summary
        self._carrier = options.carrier
        ends = Ends(recording, self._to_map, options.reach, summary)
        self.links, self.antennas = ends.join(
            read_links(options.insite, options.table, self._to_map, summary)
        )
        self.stations = ends.stations

    def is_truth(self, link: Link, rsu: str) -> bool:
        """A site has one carrier for its channels, so paths in the CSI's own band only make CSI."""
        return rsu not in (link.tx, link.rx) or self._options.csi_carrier in (None, self._carrier)

    def messages(self, rsu: str, array: LinearArray | None) -> Iterator[tuple[str, Stamped]]:
        """In the order of their stamps. `array` is that of the roadside unit called `rsu`."""
        carriers = {True: self._carrier, False: self._options.csi_carrier or self._carrier}
        powers = {
            band: self._radiated_dbm(links, carrier)
            for band, carrier in carriers.items()
            if (links := [link for link in self.links if self.is_truth(link, rsu) == band])
        }
        connected = {name for link in self.links for name in (link.tx, link.rx)}
        if array:  # Beams are scored for every connected vehicle, so only the unit's own may count.
            connected = {end for k in self.links if rsu in (k.tx, k.rx) for end in (k.tx, k.rx)}
        self._summary.assumed("vehicles of {:g} x {:g} x {:g} m, for the truth's cuboids".format(*_CAR))
        read, paths, diffuse, estimates = lru_cache(64)(read_paths), 0, 0, 0
        for stamp_ns, group in groupby(self.links, lambda link: link.stamp_ns):
            vehicles = self._vehicles(stamp_ns, connected)
            yield topics.TRUTH_VEHICLES, vehicles
            for link in group:
                band = self.is_truth(link, rsu)
                rays = [
                    r._replace(points=self._to_map.apply(r.points)) for r in read(link.file)[link.receiver]
                ]
                truth = self._truth(link, rays, carriers[band], powers[band], vehicles)
                paths += len(rays)
                diffuse += len(set(truth.point_paths[truth.point_types == Interaction.DIFFUSE]))
                if band:
                    yield topics.TRUTH_PATHS, truth
                if array and rsu in (link.tx, link.rx):
                    self._summary.skipped("CSI estimates of links without a path", link.place, not rays)
                    if rays:
                        estimates += 1
                        yield topics.CSI, _csi(truth, rays, array, is_sender=rsu == link.tx)
        self._summary.found(
            f"{len(self.links)} ray-traced links with {paths} paths, "
            f"of which {diffuse} are diffuse and give no scatterer labels"
        )
        if estimates:
            self._summary.found(f"{estimates} CSI estimates in those paths, without noise")

    def _radiated_dbm(self, links: Sequence[Link], carrier: float) -> float:
        """What must come off the received powers to leave gains between isotropic antennas."""
        excess = np.array([k.direct.excess_db(carrier) for k in links if k.direct and k.direct.delay])
        check_carrier((link.file for link in links), carrier)
        given, band = self._options.tx_power, f"at {carrier / 1e9:g} GHz"
        if not len(excess):
            if given is None:
                check_unit_power(link.file for link in links)
                self._summary.assumed(f"0 dBm {band}, as no line of sight shows the power; see --tx-power")
            return given or 0.0
        fitted = round(float(np.median(excess)), 2) + 0.0
        if given is None:
            self._summary.assumed(
                f"{fitted:.1f} dBm of power and antenna gains {band}, which makes lines of sight "
                f"those of free space to within {np.abs(excess - fitted).max():.1f} dB; see --tx-power"
            )
            return fitted
        self._summary.found(f"lines of sight {fitted - given:+.1f} dB from those of free space {band}")
        return given

    def _antenna(self, name: str, stamp_ns: int) -> tuple[Array, Array]:
        """Its position and velocity. One that no path reaches is put on the roof."""
        motion = self._recording.places[name].at(stamp_ns)
        assert motion
        offset = self.antennas.get(name, _CAR * [0, 0, 1])
        return motion.pose.apply(offset), motion.pose.matrix @ (
            motion.linear + np.cross(motion.angular, offset)
        )

    def _vehicles(self, stamp_ns: int, connected: set[str]) -> VehicleTruth:
        poses = {
            name: motion.pose
            for name, place in self._recording.places.items()
            if isinstance(place, Track) and (motion := place.at(stamp_ns))
        }
        states = np.reshape([self._antenna(name, stamp_ns) for name in poses], (-1, 2, 3))
        centres = np.reshape([pose.apply(_CAR * [0, 0, 0.5]) for pose in poses.values()], (-1, 3))
        yaws = np.array([pose.yaw for pose in poses.values()])
        return VehicleTruth(
            stamp_ns=stamp_ns,
            frame=MAP,
            vehicle_ids=tuple(map(ros_name, poses)),
            connected=np.array([name in connected for name in poses]),
            antennas=states[:, 0],
            velocities=states[:, 1],
            cuboids=make_cuboids(centres, np.tile(_CAR, (len(poses), 1)), yaws),
            boxes=np.full((len(poses), 4), np.nan),
        )

    def _truth(
        self, link: Link, rays: Sequence[Ray], carrier: float, radiated_dbm: float, vehicles: VehicleTruth
    ) -> PathTruth:
        (tx, tx_velocity), (rx, rx_velocity) = (self._antenna(n, link.stamp_ns) for n in (link.tx, link.rx))
        growth = [_growth(ray.points, tx_velocity, rx_velocity, vehicles) for ray in rays]
        return PathTruth(
            stamp_ns=link.stamp_ns,
            frame=MAP,
            tx_id=ros_name(link.tx),
            rx_id=ros_name(link.rx),
            tx_position=tx if link.tx_end is None else link.tx_end,
            rx_position=rx if link.rx_end is None else link.rx_end,
            **path_fields(rays, carrier, radiated_dbm, -np.array(growth), self._summary),
        )


def _growth(points: Array, tx_velocity: Array, rx_velocity: Array, vehicles: VehicleTruth) -> float:
    """How fast a path lengthens, in m/s. A run stands still, so the motion is the recording's."""
    is_on = cuboid_distances(points[1:-1], vehicles.cuboids) < _ON_CAR
    is_on &= points[1:-1, 2:] > vehicles.cuboids[:, 2] - _CAR[2] / 2 + _ON_CAR  # Or it is on the road.
    carried = (is_on & (is_on.cumsum(axis=1) == 1)) @ vehicles.velocities
    velocities = np.vstack([tx_velocity, carried, rx_velocity])
    return float((unit(np.diff(points, axis=0)) * np.diff(velocities, axis=0)).sum())


def _csi(truth: PathTruth, rays: Sequence[Ray], array: LinearArray, *, is_sender: bool) -> Csi:
    """InSite traced one antenna, so each path crosses the array as a plane wave."""
    pose = array.pose
    legs = np.array([ray.end_directions[0 if is_sender else 1] for ray in rays])
    across = steering(np.sin(angle_to(pose, pose.position + legs)), array.antennas, array.spacing)
    along = truth.gains * np.exp(-2j * np.pi * np.outer(SUBCARRIERS, truth.delays))
    return Csi(
        stamp_ns=truth.stamp_ns,
        frame="csi_array",
        vehicle_id=truth.rx_id if is_sender else truth.tx_id,
        carrier=array.carrier,
        subcarriers=SUBCARRIERS,
        antennas=array.antennas,
        response=(along @ across).ravel() * np.sqrt(array.antennas),
    )
