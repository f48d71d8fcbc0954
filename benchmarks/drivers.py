"""Channels from simulated crossroads whose odometry and scans are rewritten as real drivers send them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from common import CACHE, bags, cell, measured, table
from recordings import OUT
from scipy.spatial.transform import Rotation

from som_ros.core import topics
from som_ros.core.geometry import Pose
from som_ros.core.sensors import Cloud, Odometry
from som_ros.core.trajectory import Trajectory
from som_ros.evaluate.evaluation import Trial, evaluate
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.codec import decode

KEYS = "coverage", "doppler_overlap", "delay_spread_error_ns", "pdp_overlap"
SWEEP = 0.1  # s
Change = Callable[[Odometry, Cloud, Pose], tuple[Odometry, Cloud]]  # The pose is the LiDAR's mount.


def swept(odometry: Odometry, cloud: Cloud, mount: Pose, *, timed: bool) -> tuple[Odometry, Cloud]:
    """Stamped at the sweep's end, as by a Velodyne. Only the scanning vehicle moves within it."""
    times = SWEEP * (np.arctan2(cloud.points[:, 1], cloud.points[:, 0]) / (2 * np.pi) - 0.5)
    moved = mount.apply(cloud.points) - np.outer(times, odometry.linear)
    points = mount.to_local(Rotation.from_rotvec(np.outer(-times, odometry.angular)).apply(moved))
    on_own_roof = np.linalg.norm(cloud.points, axis=1) < 2.5
    points[on_own_roof] = cloud.points[on_own_roof]
    return odometry, replace(cloud, points=points, times=times if timed else None)


CHANGES: dict[str, Change] = {
    "As simulated": lambda odometry, cloud, _: (odometry, cloud),
    "Twist of zero": lambda odometry, cloud, _: (
        replace(odometry, linear=np.zeros(3), angular=np.zeros(3)),
        cloud,
    ),
    "Twist in the world's frame": lambda odometry, cloud, _: (
        replace(odometry, linear=odometry.pose.matrix @ odometry.linear),
        cloud,
    ),
    "Sweep of 100 ms, with times": partial(swept, timed=True),
    "Sweep of 100 ms, without": partial(swept, timed=False),
}


def rewritten(bag: Bag, name: str) -> Bag:
    path = OUT / "bags" / "drivers" / name / bag.path.name
    if not path.exists():
        with write_bag(path, bag.site) as writer:
            for record in bag.records([topics.TRUTH_VEHICLES, topics.TRUTH_PATHS]):
                writer.copy(record)
            for vehicle, terminal in bag.site.need_v2x().terminals.items():
                assert terminal.lidar
                poses, scans = (f"{vehicle}/{topic}" for topic in (topics.ODOMETRY, topics.POINTS))
                records, course = list(bag.records([poses])), Trajectory()
                for record, cloud in zip(records, bag.read(scans, Cloud), strict=True):
                    course.add(odometry := decode(Odometry, record.message()))
                    turning = course.at(odometry.stamp_ns) or odometry  # The simulator gives no yaw rate.
                    changed = CHANGES[name](
                        replace(odometry, angular=turning.angular), cloud, terminal.lidar.pose
                    )
                    for topic, message in zip((poses, scans), changed, strict=True):
                        writer.write(topic, record.time_ns, message)
    return Bag(path)


if __name__ == "__main__":
    rows, sources = [], bags("crossroad-drivers")
    for change in CHANGES:
        run = partial(evaluate, [rewritten(bag, change) for bag in sources], Trial(("default",), cache=CACHE))
        found = measured(f"drivers, {change}", run)["default"]
        rows.append([change, *(cell(found, key) for key in KEYS)])
    table(f"Real drivers ({len(sources)} runs)", ["", *(f"`{key}`" for key in KEYS)], rows)
