"""The `crossroad` scenario: vehicles with LiDAR, and a ray-traced link between every two.

- Traffic: 6, 12 or 20 cars and buses under a traffic light. `--vehicles` of them have a LiDAR and a radio.
- LiDAR: 16 channels from +15 to -25 degrees, 10 Hz, 240,000 points a second, 2 cm of noise, 100 m. A scan is
  instantaneous.
- Pose and clock: a drifting error of 10 cm and 0.2 degrees on each axis; clocks up to 10 ms apart.
- Links: every pair, at 28 GHz, with antennas at 2 m on cars and 3 m on buses.
- Paths: specular and diffracted to depth 2, and diffuse ones of first order, down to 60 dB under the
  strongest. They are searched for from both ends, as at junctions.

With `--paper`, frames are 10 ms apart, and poses and clocks are exact. `--reseed` traces each link a second
time every 100 ms, onto `truth/paths_reseeded`, and `som eval` reports how well the two seeds' labels agree.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

from som_ros.core import topics
from som_ros.core.messages import PathTruth, Stamped, VehicleTruth
from som_ros.core.progress import progress
from som_ros.core.sensors import Cloud, Odometry
from som_ros.core.site import Site, V2x
from som_ros.recording.bag import write_bag
from som_ros.sim import lidar, links
from som_ros.sim.junction.links import LinkTracer
from som_ros.sim.junction.search import Effort
from som_ros.sim.run import FRAME, Run, frame_time, vehicle_truth
from som_ros.sim.town import Road, make_town
from som_ros.sim.traffic import CrossroadTraffic
from som_ros.sim.vehicles import CARS, make_vehicle
from som_ros.sim.world import World

_DENSITIES = {"low": (5, 1), "medium": (9, 3), "high": (14, 6)}  # cars, buses
_CLOCK_ERROR_NS = 5_000_000  # Either way, so two clocks differ by up to 10 ms.
# s. In its authors' SynthSoM trajectories, vehicles move about 4 cm a snapshot, as ours then do.
_PAPER_PERIOD = 0.01
EFFORT = Effort(even_rays=4_000, aimed_rays=30_000, clear_tries=100_000, blocked_tries=100_000, depth=2)


class Crossroad:
    """`vehicles` of the traffic have LiDAR and a radio, in turn on each street.

    With `paper`, snapshots are as close as in the scatterer paper's section II-A, and poses and clocks
    as exact. `separate` is the world's.
    """

    def __init__(
        self,
        site_id: int,
        seed: int,
        vehicles: int,
        density: str,
        *,
        paper: bool = False,
        separate: bool = False,
    ) -> None:
        run = Run("crossroad", site_id, seed)
        self._is_exact, self.period = paper, _PAPER_PERIOD if paper else lidar.PERIOD
        site_rng, rng, self._noise = run.site_rng(), run.rng("traffic"), run.rng("sensors")
        roads = Road.draw(site_rng), Road.draw(site_rng)
        town = make_town(roads, site_rng)

        cars, buses = _DENSITIES[density]
        kinds = rng.permutation([*rng.choice(CARS, max(cars, vehicles - buses)), *["bus"] * buses])
        self._fleet = fleet = [make_vehicle(str(kind), rng, 3.0 if kind == "bus" else 2.0) for kind in kinds]
        self._names = [f"{'bus' if kind == 'bus' else 'car'}{index}" for index, kind in enumerate(kinds)]
        self._traffic = CrossroadTraffic(roads, [vehicle.size[0] for vehicle in fleet], rng)
        self._terminals = terminals = {
            self._names[index]: lidar.terminal_of(fleet[index]) for index in range(vehicles)
        }
        self._drifts = [lidar.PoseDrift(self._noise) for _ in terminals]
        self._clock_errors = self._noise.integers(-_CLOCK_ERROR_NS, _CLOCK_ERROR_NS, vehicles).tolist()

        v2x = V2x(carrier=links.CARRIER, terminals=terminals, links=tuple(combinations(terminals, 2)))
        source = run.source(f"crossroad, {density} density")
        self.site = Site(format_version=1, name=run.site_name, frame=FRAME, source=source, v2x=v2x)
        self.world = World(town, fleet, links.CARRIER, separate=separate)

    def frames(self, count: int) -> Iterator[tuple[VehicleTruth, list[tuple[str, Stamped]]]]:
        """The truth and the sensors' messages. The world stands so until the next is asked for."""
        noise = self._noise
        for frame in progress(range(count), self.site.name):
            now, motions = frame_time(frame, self.period), self._traffic.motions()
            self.world.place([motion.pose for motion in motions])
            messages: list[tuple[str, Stamped]] = []
            for index, (name, terminal) in enumerate(self._terminals.items()):
                assert terminal.lidar
                (pose, velocity, *_), stamp = motions[index], now
                believed = pose
                if not self._is_exact:
                    believed, stamp = self._drifts[index].estimate(pose), now + self._clock_errors[index]
                odometry = Odometry(
                    stamp_ns=stamp,
                    frame=FRAME,
                    child_frame=f"{name}/base_link",
                    pose=believed,
                    linear=velocity @ pose.matrix + noise.normal(0, 0.03, 3),
                )
                points = lidar.scan(self.world, pose @ terminal.lidar.pose, noise)
                cloud = Cloud(stamp_ns=stamp, frame=f"{name}/lidar", points=points)
                messages += [(f"{name}/{topics.ODOMETRY}", odometry), (f"{name}/{topics.POINTS}", cloud)]
            yield vehicle_truth(now, self._names, self._fleet, motions, len(self._terminals)), messages
            self._traffic.advance(self.period)

    def traced(self, tracer: LinkTracer, truth: VehicleTruth) -> list[PathTruth]:
        """Every link of the frame that was last given."""
        ends = dict(zip(truth.vehicle_ids, map(links.End, truth.antennas, truth.velocities), strict=True))
        return tracer.trace(truth.stamp_ns, ends, self.site.need_v2x().links, self._traffic.motions())


def simulate_crossroad(
    path: Path,
    *,
    site_id: int,
    seed: int,
    frames: int,
    vehicles: int,
    density: str,
    reseed: bool = False,
    paper: bool = False,
) -> None:
    """Write a bag. With `reseed` links are traced again from another seed, for the labels' noise."""
    scene = Crossroad(site_id, seed, vehicles, density, paper=paper)
    with write_bag(path, scene.site) as bag:
        first, second = (LinkTracer(scene.world, EFFORT, seed) for seed in (0, 1))
        for frame, (truth, messages) in enumerate(scene.frames(frames)):
            messages.append((topics.TRUTH_VEHICLES, truth))
            messages += [(topics.TRUTH_PATHS, paths) for paths in scene.traced(first, truth)]
            if reseed and frame % round(lidar.PERIOD / scene.period) == 0:
                messages += [(topics.TRUTH_RESEEDED, paths) for paths in scene.traced(second, truth)]
            for topic, message in messages:
                bag.write(topic, truth.stamp_ns, message)
