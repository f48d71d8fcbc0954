"""A folder of LiDAR scans without poses, as a link from the sensor to one fixed point."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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
from som_ros.recording.bag import BagWriter, write_bag
from som_ros.recording.importers.cloud_files import SUFFIXES, read_cloud
from som_ros.recording.importers.summary import Summary

AT_ORIGIN = {"position": (0, 0, 0), "rpy": (0, 0, 0)}


def convert_clouds(
    folder: Path, output: Path, transmitter: Sequence[float], receiver: Sequence[float], carrier: float
) -> Summary:
    """Write one scan a second, in the files' natural order."""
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
    with write_bag(output, validate(Site, values, "the link")) as bag:
        for index, file in enumerate(progress(files, "converting"), 1):
            total += copy_cloud(bag, f"sensor/{topics.POINTS}", index * NANOSECONDS, file, summary)
    summary.found(f"{len(files)} scans with {total} points")
    summary.assumed("metres, and z up")
    for entry in sorted(set(entries) - set(files)):
        summary.skipped("other entries", entry.name)
    return summary


def copy_cloud(bag: BagWriter, topic: str, stamp_ns: int, file: Path, summary: Summary) -> int:
    """Write a file's finite points, in the sensor's frame, and give their number."""
    points = read_cloud(file)
    finite = points[np.isfinite(points).all(axis=1)]
    summary.skipped("points that are not finite", count=len(points) - len(finite))
    bag.write(topic, stamp_ns, Cloud(stamp_ns=stamp_ns, frame="lidar", points=finite))
    return len(finite)


def fixed_point(position: Iterable[float]) -> dict[str, Any]:
    """A terminal that is only an antenna."""
    return {"antenna": (0, 0, 0), "pose": AT_ORIGIN | {"position": [float(x) for x in position]}}
