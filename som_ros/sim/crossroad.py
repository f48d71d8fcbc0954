"""The `crossroad` scenario: vehicles with LiDAR, and a ray-traced link between every two."""

from __future__ import annotations

from itertools import combinations
from pathlib import Path

from som_ros.core import topics
from som_ros.core.progress import progress
from som_ros.core.sensors import Cloud, Odometry
from som_ros.core.site import Site, Terminal, V2x
from som_ros.recording.bag import write_bag
from som_ros.sim import lidar, links
from som_ros.sim.run import FRAME, Run, frame_time, vehicle_truth
from som_ros.sim.town import Road, make_town
from som_ros.sim.traffic import CrossroadTraffic
from som_ros.sim.vehicles import CARS, Vehicle, make_vehicle
from som_ros.sim.world import World

_DENSITIES = {"low": (5, 1), "medium": (9, 3), "high": (14, 6)}  # cars, buses
_CLOCK_ERROR_NS = 5_000_000  # Either way, so two clocks differ by up to 10 ms.


def simulate_crossroad(
    path: Path, *, site_id: int, seed: int, frames: int, vehicles: int, density: str, reseed: bool = False
) -> None:
    """Write a bag. `vehicles` of the traffic have LiDAR and a radio, in turn on each street.

    With `reseed` every link is traced again from another seed, which shows the labels' own noise.
    """
    run = Run("crossroad", site_id, seed)
    site_rng, rng, noise = run.site_rng(), run.rng("traffic"), run.rng("sensors")
    roads = Road.draw(site_rng), Road.draw(site_rng)
    town = make_town(roads, site_rng)

    cars, buses = _DENSITIES[density]
    kinds = rng.permutation([*rng.choice(CARS, max(cars, vehicles - buses)), *["bus"] * buses])
    fleet = [make_vehicle(str(kind), rng, 3.0 if kind == "bus" else 2.0) for kind in kinds]
    names = [f"{'bus' if kind == 'bus' else 'car'}{index}" for index, kind in enumerate(kinds)]
    traffic = CrossroadTraffic(roads, [vehicle.size[0] for vehicle in fleet], rng)
    terminals = {names[index]: _terminal(fleet[index]) for index in range(vehicles)}
    drifts = [lidar.PoseDrift(noise) for _ in terminals]
    clock_errors = noise.integers(-_CLOCK_ERROR_NS, _CLOCK_ERROR_NS, vehicles).tolist()

    v2x = V2x(carrier=links.CARRIER, terminals=terminals, links=tuple(combinations(terminals, 2)))
    source = run.source(f"crossroad, {density} density")
    site = Site(format_version=1, name=run.site_name, frame=FRAME, source=source, v2x=v2x)
    with write_bag(path, site) as bag:
        world = World(town, fleet, links.CARRIER)
        tracer = links.LinkTracer(world, list(terminals), FRAME)
        for frame in progress(range(frames), run.site_name):
            now = frame_time(frame, lidar.PERIOD)
            motions = traffic.motions()
            world.place([motion.pose for motion in motions])
            for index, (name, terminal) in enumerate(terminals.items()):
                assert terminal.lidar
                (pose, velocity, _), stamp = motions[index], now + clock_errors[index]
                odometry = Odometry(
                    stamp_ns=stamp,
                    frame=FRAME,
                    child_frame=f"{name}/base_link",
                    pose=drifts[index].estimate(pose),
                    linear=velocity @ pose.matrix + noise.normal(0, 0.03, 3),
                )
                points = lidar.scan(world, pose @ terminal.lidar.pose, noise)
                cloud = Cloud(stamp_ns=stamp, frame=f"{name}/lidar", points=points)
                bag.write(f"{name}/{topics.ODOMETRY}", now, odometry)
                bag.write(f"{name}/{topics.POINTS}", now, cloud)
            truth = vehicle_truth(now, names, fleet, motions, vehicles)
            bag.write(topics.TRUTH_VEHICLES, now, truth)
            for paths in tracer.trace(now, truth.antennas, truth.velocities):
                bag.write(topics.TRUTH_PATHS, now, paths)
            for paths in tracer.trace(now, truth.antennas, truth.velocities, seed=43) if reseed else ():
                bag.write(topics.TRUTH_RESEEDED, now, paths)
            traffic.advance(lidar.PERIOD)


def _terminal(vehicle: Vehicle) -> Terminal:
    length, width, height = vehicle.size.round(3).tolist()
    # On a bus the LiDAR sits at the front, where the roof hides less of the road.
    forward = round(0.4 * length, 3) if vehicle.kind == "bus" else 0.0
    return Terminal.model_validate(
        {
            "antenna": vehicle.antenna.round(3).tolist(),
            "lidar": {"position": [forward, 0, round(height + 0.4, 3)], "rpy": [0, 0, 0]},
            "body": {"center": [0, 0, height / 2], "size": [length, width, height]},
        }
    )
