"""The `street` scenario: a roadside unit watches vehicles pass.

It is straight and level, with exact mounts. The slot is 100 ms. Traffic has two lanes each way at 5 to
20 m/s, and brakes and changes lane, with up to 3 more vehicles without a radio and 4 parked. The camera is
640 x 360 and 100 degrees wide, 4.5 to 8 m up. Depth has noise of 1 cm + 0.2% of the range, 0.5% of holes and
nothing past 60 m. CSI is of 8 sector antennas at 3.5 GHz, on 32 of 64 subcarriers in 80 MHz, from the 15
strongest paths of up to two reflections.

CSI has noise 25 dB under a direct path at 20 m, a random phase, and up to 25 ns of timing offset. A vehicle's
antenna is 0.1 m above its roof and up to 0.3 m from the roof's middle. A vehicle that leaves the 90 m of
street comes back under a new name. The site file's mounts are exact. With `--shuttle` one car passes to and
fro at 10 m/s, for `som calibrate`.

In the paper's setting the slot is 10 ms, and one car moves 0.09 m a slot on five lanes 0.5 m apart, jumping
lane in 5% of slots. Depth noise has a variance of 0.1 m^2. Two paths are raised to 2 to 5 dB under the direct
one, and three to 5 to 10 dB.

`--viwi` is `--paper` as ViWi renders it: the light is the site's and not the seed's, and depth has no holes.
A pass takes 311 frames. Seeds 0 to 4 are five trajectories that between them pass each point of the grid
once, and so are 5 to 9.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS, Array, Pose
from som_ros.core.messages import Csi, Stamped
from som_ros.core.progress import progress
from som_ros.core.site import BUNDLED, BeamArray, LinearArray, Rsu, SensorMount, Site
from som_ros.recording.bag import write_bag
from som_ros.sim import csi, links
from som_ros.sim.camera import RgbdCamera, fine_depth
from som_ros.sim.run import FRAME, Run, frame_time, vehicle_truth
from som_ros.sim.town import PARKING, Road, make_town
from som_ros.sim.traffic import (
    PAPER_LANES,
    PAPER_SLOT,
    GridTraffic,
    Motion,
    PaperTraffic,
    Shuttle,
    StreetTraffic,
)
from som_ros.sim.vehicles import CARS, Vehicle, make_vehicle
from som_ros.sim.world import World

_KINDS, _KIND_SHARES = (*CARS, "van", "bus"), (0.3, 0.25, 0.25, 0.13, 0.07)
_PAPER_RANGE = 10.0  # m across the road to the middle one of the five lanes
_PAPER_REACH = 14.0  # m along it to each side, which is as far as the camera sees the car
_PAPER_DEPTH_VARIANCE = 0.1


def simulate_street(
    path: Path,
    *,
    site_id: int,
    seed: int,
    frames: int,
    vehicles: int,
    paper: bool = False,
    shuttle: bool = False,
    viwi: bool = False,
) -> None:
    """Write a bag. `vehicles` have a radio; others drive or park among them unless `paper` or `shuttle`.

    `viwi` is `paper` as that data set renders it: under one light for all seeds, with no holes in depth.
    """
    street = Street(site_id, seed, vehicles, paper=paper, shuttle=shuttle, viwi=viwi)
    slot, everyone = street.site.need_rsu().slot, range(street.connected)
    street.record(path, [Sample(frame_time(frame, slot), True, everyone) for frame in range(frames)])


class Sample(NamedTuple):
    """What is measured at one time."""

    stamp_ns: int
    has_frame: bool
    sounded: range  # of the connected vehicles: as many in each sample, or none


class Street:
    def __init__(
        self,
        site_id: int,
        seed: int,
        vehicles: int,
        *,
        paper: bool = False,
        shuttle: bool = False,
        viwi: bool = False,
    ) -> None:
        self._is_paper, self._is_viwi = paper or viwi, viwi
        self._run = run = Run("street", site_id, seed)
        site_rng, rng = run.site_rng(), run.rng("traffic")
        road = Road.draw(site_rng)
        rsu = _mount_rsu(road, site_rng, PAPER_SLOT if self._is_paper else 0.1)
        assert rsu.camera
        self._eye = eye = rsu.camera.pose
        self._town = make_town((road,), site_rng, mast=eye.position + np.array([0, -0.6, 0.8]))

        self._traffic: PaperTraffic | GridTraffic | StreetTraffic | Shuttle
        self._parked: list[Motion] = []
        if self._is_paper:
            self._fleet = [make_vehicle("saloon", site_rng)]
            grid = eye.position[:2] + [0, _PAPER_RANGE], _PAPER_REACH
            group, index = divmod(seed, PAPER_LANES)
            self._traffic = (
                GridTraffic(*grid, run.site_rng(f"grid {group}"), index) if viwi else PaperTraffic(*grid, rng)
            )
        elif shuttle:
            self._fleet = [make_vehicle(str(rng.choice(CARS)), rng)]
            self._traffic = Shuttle(road, eye.position[0])
        else:
            self._fleet = _fleet(vehicles + int(rng.integers(0, 4)), rng)
            self._traffic = StreetTraffic(road, [vehicle.size[0] for vehicle in self._fleet], rng)
            self._parked = _parking(road, rng)
            self._fleet += [make_vehicle(str(rng.choice(CARS)), rng) for _ in self._parked]
        self.connected = 1 if self._is_paper or shuttle else vehicles
        source = run.source("street, in the setting of MMFF-Net" if self._is_paper else "street")
        self.site = Site(format_version=1, name=run.site_name, frame=FRAME, source=source, rsu=rsu)

    def record(self, path: Path, samples: Sequence[Sample]) -> None:
        run, paper, viwi = self._run, self._is_paper, self._is_viwi
        with write_bag(path, self.site) as bag:
            world = World(self._town, self._fleet, csi.CARRIER, separate=True)
            depth = partial(fine_depth, variance=_PAPER_DEPTH_VARIANCE if paper else None, has_holes=not viwi)
            noise = run.rng("camera")
            camera = RgbdCamera(self._eye, run.site_rng("light") if viwi else noise, depth, noise=noise)
            at_once, array = max(len(each.sounded) for each in samples), self.site.need_rsu().need_csi_array()
            sounder, last_ns = csi.Sounder(world, array, at_once, run.rng("csi"), paper=paper), None
            for now, has_frame, sounded in progress(samples, run.site_name):
                if last_ns is not None:
                    self._traffic.advance((now - last_ns) / NANOSECONDS)
                last_ns, motions = now, self._traffic.motions() + self._parked
                names = [f"car{index}_{motion.lap}" for index, motion in enumerate(motions)]
                world.place([motion.pose for motion in motions])
                shot = camera.shoot(world) if has_frame else None
                boxes = shot.boxes if shot else None
                truth = vehicle_truth(now, names, self._fleet, motions, self.connected, boxes)
                estimates = sounder.sound(truth.antennas[sounded]) if sounded else []
                messages: list[tuple[str, Stamped]] = [
                    *(camera.messages(shot, now, "camera_optical") if shot else ()),
                    *((topics.CSI, _csi(now, names[i], h)) for i, h in zip(sounded, estimates, strict=True)),
                    (topics.TRUTH_VEHICLES, truth),
                ]
                for topic, message in messages:
                    bag.write(topic, now, message)


def _mount_rsu(road: Road, rng: np.random.Generator, slot: float) -> Rsu:
    """A camera and two arrays on one pole, the camera tilted to have all four lanes in view."""
    x, behind_kerb, height = rng.uniform((-4, 0.3, 4.5), (4, 2.3, 8.0))
    y = -road.kerb - behind_kerb
    nearest, farthest = -y - road.lane(1), -y + road.lane(1)
    pitch = np.mean(np.arctan2(height - 1, [nearest, farthest])) + rng.uniform(-0.07, 0.07)
    facing = np.array([0, pitch, np.pi / 2 + rng.uniform(-0.14, 0.14)])

    def mount(offset: tuple[float, float, float], tilt: float) -> dict[str, list[float]]:
        rpy = facing * [1, tilt, 1] + rng.uniform(-0.025, 0.025, 3)
        position = np.array([x, y, height]) + offset
        return {"position": position.round(3).tolist(), "rpy": rpy.round(4).tolist()}

    camera = SensorMount.model_validate(mount((0, 0, 0), 1.0))
    sub6 = {**mount((0.25, 0, 0.3), 0.5), "antennas": csi.ANTENNAS, "carrier": csi.CARRIER}
    mmwave = {**mount((-0.15, 0, 0.25), 0.5), "antennas": 32, "carrier": links.CARRIER}
    return Rsu(
        slot=slot,
        camera=camera,
        detector=BUNDLED,
        depth=camera,
        csi_array=LinearArray.model_validate(sub6),
        beam_array=BeamArray.model_validate(mmwave),
    )


def _fleet(count: int, rng: np.random.Generator) -> list[Vehicle]:
    return [make_vehicle(str(kind), rng) for kind in rng.choice(_KINDS, count, p=_KIND_SHARES)]


def _parking(road: Road, rng: np.random.Generator) -> list[Motion]:
    bays = [(x, side) for x in np.arange(-26, 27, 6.5) for side in (-1, 1)]
    motions = []
    for bay in rng.choice(len(bays), rng.integers(0, 5), replace=False):
        x, side = bays[bay]
        place = (x + rng.uniform(-0.5, 0.5), side * (road.edge + PARKING / 2), 0)
        motions.append(Motion(Pose.from_rpy(place, (0, 0, np.pi * (side > 0))), np.zeros(3)))
    return motions


def _csi(stamp_ns: int, vehicle_id: str, response: Array) -> Csi:
    return Csi(
        stamp_ns=stamp_ns,
        frame="csi_array",
        vehicle_id=vehicle_id,
        carrier=csi.CARRIER,
        subcarriers=csi.SUBCARRIERS,
        antennas=csi.ANTENNAS,
        response=response.ravel(),
    )
