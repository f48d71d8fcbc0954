"""A folder of LiDAR scans, with or without a trajectory, as a link from the sensor to one fixed point."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.files import natural_order
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.progress import progress
from som_ros.core.sensors import Cloud
from som_ros.core.settings import validate
from som_ros.core.site import Site
from som_ros.importers.cloud_files import SUFFIXES
from som_ros.importers.drives import MAP, kerbside
from som_ros.importers.scan_frames import LIDAR, SensorFrames
from som_ros.importers.scan_poses import CALIBRATION, PoseFile, posed_scans
from som_ros.importers.scan_times import LISTS, stamp_scans
from som_ros.importers.skew import deskewed_to, has_times
from som_ros.importers.summary import Summary
from som_ros.recording.bag import BagWriter, write_bag

AT_ORIGIN = {"position": (0, 0, 0), "rpy": (0, 0, 0)}
_MARGIN_NS = NANOSECONDS // 2  # of odometry before the first scan and after the last


def convert_clouds(
    folder: Path,
    output: Path,
    transmitter: Sequence[float],
    receiver: Sequence[float],
    carrier: float,
    lidar_frame: str | None = None,
) -> Summary:
    """`lidar_frame` is `sensor` or `world`: what the points of files with a viewpoint are measured from."""
    if np.linalg.norm(np.subtract(receiver, transmitter)) < 0.1:
        raise SomError("the receiver cannot be where the transmitter is")
    summary, total = Summary(), 0
    files = _scan_files(folder, LISTS, summary)
    sensor = {"antenna": transmitter, "lidar": AT_ORIGIN, "pose": AT_ORIGIN}
    site = _site(folder, f"{len(files)} scans without poses", sensor, receiver, carrier)
    stamped, frames = stamp_scans(files, summary), SensorFrames(files, lidar_frame, summary)
    with write_bag(output, site) as bag:
        for stamp_ns, file in progress(stamped, "converting"):
            cloud = Cloud(stamp_ns=stamp_ns, frame=LIDAR, points=frames.points(file))
            bag.write(f"sensor/{topics.POINTS}", stamp_ns, cloud)
            total += len(cloud.points)
    summary.found(f"{len(files)} scans with {total} points")
    return summary


def convert_drive(
    folder: Path,
    output: Path,
    poses: PoseFile,
    transmitter: Sequence[float],
    receiver: Sequence[float] | None,
    carrier: float,
    lidar_frame: str | None = None,
) -> Summary:
    """`transmitter` is in the sensor's frame, and `receiver` in the trajectory's."""
    summary, total, timed = Summary(), 0, 0
    files = _scan_files(folder, (*LISTS, CALIBRATION, poses.path.name), summary)
    drive, posed = posed_scans(files, poses, summary)
    if receiver is None:
        receiver = kerbside(posed[len(posed) // 2][0])
        summary.assumed(f"a receiver beside the middle of the drive, at {receiver} (--receiver)")
    sensor = {"antenna": transmitter, "lidar": AT_ORIGIN}
    site = _site(folder, f"{len(posed)} scans of a drive", sensor, receiver, carrier)
    frames = SensorFrames(files, lidar_frame, summary)
    motion, file = max(posed, key=lambda scan: float(np.linalg.norm(scan[0].linear)))
    fastest = SensorFrames(files, lidar_frame, Summary()).sweep(file, motion.stamp_ns, motion.pose)
    is_deskewed = deskewed_to(fastest, drive) is not None
    if is_deskewed:
        summary.assumed(
            "that the scans are deskewed already, as their rings show, so their times are left out"
        )
    # A scan's own pose is written too, since the nodes interpolate no further than half a second.
    first_ns, last_ns = max(posed[0][0].stamp_ns - _MARGIN_NS, 1), posed[-1][0].stamp_ns + _MARGIN_NS
    odometry = {motion.stamp_ns: motion for motion, _ in posed}
    odometry |= {sample.stamp_ns: sample for sample in drive if first_ns <= sample.stamp_ns <= last_ns}
    waiting = sorted(odometry, reverse=True)
    with write_bag(output, site) as bag:
        for motion, file in progress(posed, "converting"):
            while waiting and waiting[-1] <= motion.stamp_ns:
                bag.write(f"sensor/{topics.ODOMETRY}", waiting[-1], odometry[waiting.pop()])
            cloud = frames.sweep(file, motion.stamp_ns, motion.pose)
            cloud = replace(cloud, times=None) if is_deskewed else cloud
            write_sweep(bag, f"sensor/{topics.POINTS}", cloud)
            total, timed = total + len(cloud.points), timed + has_times(cloud)
        for stamp_ns in reversed(waiting):
            bag.write(f"sensor/{topics.ODOMETRY}", stamp_ns, odometry[stamp_ns])
    length = np.linalg.norm(np.diff([motion.pose.position for motion, _ in posed], axis=0), axis=1).sum()
    summary.found(f"{len(posed)} scans with {total} points, along {length:.1f} m")
    if timed:
        summary.found(f"a time for each point in {timed} scans")
    return summary


def write_sweep(bag: BagWriter, topic: str, cloud: Cloud) -> None:
    """A scan arrives once its last point has been measured."""
    sweep = cloud.times.max(initial=0) if cloud.times is not None and has_times(cloud) else 0.0
    bag.write(topic, cloud.stamp_ns + round(sweep * NANOSECONDS), cloud)


def fixed_point(position: Iterable[float]) -> dict[str, Any]:
    """A terminal that is only an antenna."""
    return {"antenna": (0, 0, 0), "pose": AT_ORIGIN | {"position": [float(x) for x in position]}}


def _scan_files(folder: Path, companions: Sequence[str], summary: Summary) -> list[Path]:
    """In natural order. `companions` name the folder's other files that are read."""
    if not folder.is_dir():
        raise SomError(f"{folder} is not a folder")
    entries = sorted(
        (entry for entry in folder.iterdir() if not entry.name.startswith(".")), key=natural_order
    )
    files = [entry for entry in entries if entry.suffix.lower() in SUFFIXES and not entry.is_dir()]
    if not files:
        deeper = next((f.parent for f in sorted(folder.rglob("*")) if f.suffix.lower() in SUFFIXES), None)
        raise SomError(
            f"{folder} holds no {', '.join(SUFFIXES)} file" + (f"; try {deeper}" if deeper else "")
        )
    summary.assumed("metres, and z up")
    if any(file.name.lower().endswith(".pcd.bin") for file in files):
        summary.assumed("the link's ends in nuScenes' own frame, whose x is to the right and y forward")
    for entry in sorted(set(entries) - set(files)):
        summary.skipped("other entries", entry.name, count=int(entry.name not in companions))
    return files


def _site(
    folder: Path, description: str, sensor: dict[str, Any], receiver: Iterable[float], carrier: float
) -> Site:
    is_fixed = "pose" in sensor
    values = {
        "format_version": 1,
        "name": folder.resolve().name or "clouds",
        "frame": LIDAR if is_fixed else MAP,
        "source": {"description": description},
        "v2x": {
            "carrier": carrier,
            "terminals": {"sensor": sensor, "receiver": fixed_point(receiver)},
            "links": [("sensor", "receiver")],
            "independent_scans": is_fixed,
        },
    }
    return validate(Site, values, "the link")
