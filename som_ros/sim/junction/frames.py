"""Who carries what at a junction, and all that is sent in each frame."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.messages import Event, VehicleTruth
from som_ros.core.site import Site
from som_ros.recording.broadcasts import Broadcaster
from som_ros.sim import links
from som_ros.sim.junction.devices import LidarVehicle, Pole, tick_time
from som_ros.sim.junction.installation import Installer, equip, equip_vehicle, v2x_of
from som_ros.sim.junction.links import LinkTracer
from som_ros.sim.junction.passage import TICKS, Passage, point_on
from som_ros.sim.junction.place import Place
from som_ros.sim.junction.sweeps import sweep
from som_ros.sim.links import End
from som_ros.sim.run import FRAME, Run
from som_ros.sim.traffic import Motion
from som_ros.sim.world import World

_LIDAR_VEHICLES = 4
_NEAR = 70.0  # m from the middle. A vehicle's chance of a LiDAR goes with its time this near.
_SWEEP_FRAMES = 5  # between one vehicle's beam reports


class Junction:
    def __init__(self, run: Run, place: Place, frames: int) -> None:
        self._run, self._description, (self._traffic, connected) = run, place.description, place.traffic
        rng = run.rng("fleet")
        if not connected:
            raise SomError("no motor vehicle passes in the time that is recorded")
        # Each keeps to its own phase in every frame, and to its own frames for its reports.
        self._phases = {passage.name: int(rng.integers(TICKS * _SWEEP_FRAMES)) for passage in connected}
        self._broadcasters = {p: Broadcaster(p.name, run.rng(f"{p.name} position"), FRAME) for p in connected}
        carriers = _carriers(connected, frames, rng)
        self._terminals = {each.name: equip_vehicle(each.vehicle, rng) for each in carriers}
        self._vehicles = [
            LidarVehicle(p, self._terminals[p.name], run.rng(f"{p.name} odom")) for p in carriers
        ]

        names = ["rsu", *(f"rsu{number}" for number in range(2, len(place.stands) + 1))]
        self._rsus = [equip(s, name, run.site_rng(name)) for s, name in zip(place.stands, names, strict=True)]
        self.world = World(place.scenery, [passage.vehicle for passage in self._traffic], links.CARRIER)
        self._poles = [Pole(rsu, rsu.id if n else "", self.world, run) for n, rsu in enumerate(self._rsus)]
        self._tracer, self._noise = LinkTracer(self.world), run.rng("lidar")

    def site(self, *, ideal: bool) -> Site:
        """The true one, or the installer's."""
        run = self._run
        poles = [Installer(None if ideal else run.site_rng(f"{r.id} tape")).pole(r) for r in self._rsus]
        installer = Installer(None if ideal else run.rng("tape"))
        vehicles = {name: installer.vehicle(terminal) for name, terminal in self._terminals.items()}
        return Site(
            format_version=1,
            name=run.site_name,
            frame=FRAME,
            source=run.source(f"{self._description}, {'exact' if ideal else 'tape-measure'} site file"),
            rsu=poles[0],
            other_poles=tuple(poles[1:]) or None,
            v2x=v2x_of(poles, vehicles) if vehicles else None,
        )

    def _placed(self, tick: int) -> tuple[list[Motion | None], dict[str, End]]:
        """Move the world to a time. Gives everyone's motion, and the antennas of those who are there."""
        motions = [passage.at(tick) for passage in self._traffic]
        self.world.place([motion.pose if motion else None for motion in motions])
        present = ((p, motion) for p, motion in zip(self._traffic, motions, strict=True) if motion)
        return motions, {p.name: End(*point_on(motion, p.vehicle.antenna)) for p, motion in present}

    def sensors(self, frame: int) -> Iterator[Event]:
        """All that they send of the 100 ms from this frame on, and where everyone is at its start."""
        tick, now = frame * TICKS, tick_time(frame * TICKS)
        motions, antennas = self._placed(tick)
        present = {p: motion for p, motion in zip(self._traffic, motions, strict=True) if motion}
        connected = {name: end for name, end in antennas.items() if name in self._phases}
        shots = [pole.camera.shoot(self.world) for pole in self._poles]
        boxes = shots[0].boxes[[motion is not None for motion in motions]]
        yield Event(topics.TRUTH_VEHICLES, now, self._vehicle_truth(now, present, antennas, boxes))
        for pole, shot in zip(self._poles, shots, strict=True):
            yield from pole.filmed(now, shot)
            places = np.reshape([end.position for end in connected.values()], (-1, 3))
            yield from pole.sounded(now, list(connected), places)
        yield from self._broadcasts(tick)
        yield from self._scans(tick)

    def _vehicle_truth(
        self, now: int, present: dict[Passage, Motion], antennas: dict[str, End], boxes: Array
    ) -> VehicleTruth:
        return VehicleTruth(
            stamp_ns=now,
            frame=FRAME,
            vehicle_ids=tuple(antennas),
            kinds=tuple(passage.vehicle.kind for passage in present),
            connected=np.array([name in self._phases for name in antennas]),
            antennas=np.array([end.position for end in antennas.values()]),
            velocities=np.array([end.velocity for end in antennas.values()]),
            cuboids=np.array([passage.vehicle.cuboid(motion.pose) for passage, motion in present.items()]),
            boxes=boxes,
        )

    def paths(self, frame: int) -> Iterator[Event]:
        """The true millimetre-wave paths, and the beam reports that are measured on them."""
        motions, antennas = self._placed(frame * TICKS)
        connected = {name: end for name, end in antennas.items() if name in self._phases}
        poles, now = {pole.name: pole for pole in self._poles}, tick_time(frame * TICKS)
        ends = connected | {name: End(pole.antenna, np.zeros(3)) for name, pole in poles.items()}
        pairs = [
            *product(poles, connected),
            *combinations(filter(connected.__contains__, self._terminals), 2),
        ]
        for truth in self._tracer.trace(now, ends, pairs, motions):
            yield Event(topics.TRUTH_PATHS, now, truth)
            if truth.tx_id in poles and frame % _SWEEP_FRAMES == self._phases[truth.rx_id] // TICKS:
                yield from poles[truth.tx_id].swept(truth)

    def _broadcasts(self, tick: int) -> Iterator[Event]:
        for passage, broadcaster in self._broadcasters.items():
            own_tick = tick + self._phases[passage.name] % TICKS
            if motion := passage.at(own_tick):
                sent = broadcaster.broadcast(tick_time(own_tick), motion.pose.apply(passage.vehicle.antenna))
                yield from (pole.heard(*sent) for pole in self._poles)

    def _scans(self, tick: int) -> Iterator[Event]:
        for vehicle in self._vehicles:
            yield from vehicle.odometry(range(tick if tick else -2 * TICKS, tick + TICKS))
        driving = [each for each in self._vehicles if each.passage.at(tick) and each.passage.at(tick + TICKS)]
        devices: list[Pole | LidarVehicle] = [*self._poles, *driving]
        scans = sweep(self.world, self._traffic, tick, [each.scanner for each in devices], self._noise)
        for device, (points, times) in zip(devices, scans, strict=True):
            yield device.scanned(tick_time(tick), points, times)


def _carriers(connected: Sequence[Passage], frames: int, rng: np.random.Generator) -> list[Passage]:
    """The vehicles that have a LiDAR."""

    def frames_near(passage: Passage) -> int:
        motions = filter(None, map(passage.at, range(0, frames * TICKS, TICKS)))
        return sum(bool(np.hypot(*motion.pose.position[:2]) < _NEAR) for motion in motions)

    times = np.array([frames_near(passage) for passage in connected])
    if not times.any():
        return []
    count = min(_LIDAR_VEHICLES, int(np.count_nonzero(times)))
    return [connected[i] for i in sorted(rng.choice(len(times), count, replace=False, p=times / times.sum()))]
