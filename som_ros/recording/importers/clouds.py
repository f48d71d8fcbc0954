"""A folder of LiDAR scans without poses, as a link from the sensor to one fixed point."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.files import natural_order
from som_ros.core.progress import progress
from som_ros.core.sensors import Cloud
from som_ros.core.settings import validate
from som_ros.core.site import Site
from som_ros.recording.bag import write_bag
from som_ros.recording.importers.cloud_files import SUFFIXES
from som_ros.recording.importers.scan_frames import SensorFrames
from som_ros.recording.importers.scan_times import LISTS, stamp_scans
from som_ros.recording.importers.summary import Summary

AT_ORIGIN = {"position": (0, 0, 0), "rpy": (0, 0, 0)}


def convert_clouds(
    folder: Path,
    output: Path,
    transmitter: Sequence[float],
    receiver: Sequence[float],
    carrier: float,
    lidar_frame: str | None = None,
) -> Summary:
    """`lidar_frame` is `sensor` or `world`: what the points of files with a viewpoint are measured from."""
    if not folder.is_dir():
        raise SomError(f"{folder} is not a folder")
    if np.linalg.norm(np.subtract(receiver, transmitter)) < 0.1:
        raise SomError("the receiver cannot be where the transmitter is")
    entries = sorted(
        (entry for entry in folder.iterdir() if not entry.name.startswith(".")), key=natural_order
    )
    files = [entry for entry in entries if entry.suffix.lower() in SUFFIXES and not entry.is_dir()]
    if not files:
        deeper = next((f.parent for f in sorted(folder.rglob("*")) if f.suffix.lower() in SUFFIXES), None)
        raise SomError(
            f"{folder} holds no {', '.join(SUFFIXES)} file" + (f"; try {deeper}" if deeper else "")
        )
    terminals = {
        "sensor": {"antenna": transmitter, "lidar": AT_ORIGIN, "pose": AT_ORIGIN},
        "receiver": fixed_point(receiver),
    }
    values = {
        "format_version": 1,
        "name": folder.resolve().name or "clouds",
        "frame": "lidar",
        "source": {"description": f"{len(files)} scans without poses"},
        "v2x": {
            "carrier": carrier,
            "terminals": terminals,
            "links": [("sensor", "receiver")],
            "independent_scans": True,
        },
    }
    summary, total = Summary(), 0
    stamped, frames = stamp_scans(files, summary), SensorFrames(files, lidar_frame, summary)
    with write_bag(output, validate(Site, values, "the link")) as bag:
        for stamp_ns, file in progress(stamped, "converting"):
            cloud = Cloud(stamp_ns=stamp_ns, frame="lidar", points=frames.points(file))
            bag.write(f"sensor/{topics.POINTS}", stamp_ns, cloud)
            total += len(cloud.points)
    summary.found(f"{len(files)} scans with {total} points")
    summary.assumed("metres, and z up")
    if any(file.name.lower().endswith(".pcd.bin") for file in files):
        summary.assumed("the link's ends in nuScenes' own frame, whose x is to the right and y forward")
    for entry in sorted(set(entries) - set(files)):
        summary.skipped("other entries", entry.name, count=int(entry.name not in LISTS))
    return summary


def fixed_point(position: Iterable[float]) -> dict[str, Any]:
    """A terminal that is only an antenna."""
    return {"antenna": (0, 0, 0), "pose": AT_ORIGIN | {"position": [float(x) for x in position]}}
