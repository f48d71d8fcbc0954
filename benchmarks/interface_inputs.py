"""The inputs of interfaces.py, at any whole multiple of a small size. Nothing was tuned to the multiples."""

from __future__ import annotations

import importlib
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from som_ros.core import topics
from som_ros.core.files import RECORDINGS, staged
from som_ros.core.messages import Csi, PathTruth, VehiclePosition, VehicleTruth
from som_ros.core.sensors import Cloud
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.codec import decode

TESTS = Path(__file__).resolve().parents[1] / "test"
_PERIOD_NS = 100_000_000  # of the bundled recordings' frames
_NAMING: dict[str, Any] = {
    topics.CSI: Csi,
    topics.POSITION: VehiclePosition,
    topics.TRUTH_PATHS: PathTruth,
    topics.TRUTH_VEHICLES: VehicleTruth,
}


def made(name: str, scale: int, folder: Path) -> Path:
    """An input's path in a folder, where it is written the first time."""
    if not (path := folder / f"{name}-x{scale}").exists():
        with staged(path) as partial_path:
            WRITERS[name](partial_path, scale)
    return path


def _of_tests(module: str) -> Any:
    """One of the tests' writers of other people's formats."""
    if str(TESTS) not in sys.path:
        sys.path.append(str(TESTS))
    return importlib.import_module(module)


def _laps(name: str, path: Path, laps: int) -> None:
    """A bundled recording, again and again. Vehicles that pass a pole have new names in each lap."""
    bag = Bag(RECORDINGS / name)
    lap_ns = bag.count([topics.TRUTH_VEHICLES]) * _PERIOD_NS
    with write_bag(path, bag.site) as writer:
        for lap in range(laps):
            for record in bag.records(bag.types.keys() - ({topics.TRUTH_SITE} if lap else set())):
                moved = record.stamped((record.stamp_ns or 0) + lap * lap_ns)
                moved = moved._replace(time_ns=record.time_ns + lap * lap_ns)
                if lap and bag.site.rsu and record.topic in _NAMING:
                    message = decode(_NAMING[record.topic], moved.message())
                    writer.write(moved.topic, moved.time_ns, _renamed(message, f"_{lap}"))
                else:
                    writer.copy(moved)


def _renamed(message: Any, suffix: str) -> Any:
    if isinstance(message, VehicleTruth):
        return replace(message, vehicle_ids=tuple(name + suffix for name in message.vehicle_ids))
    field = "rx_id" if isinstance(message, PathTruth) else "vehicle_id"
    return replace(message, **{field: getattr(message, field) + suffix})


def _scans(count: int) -> list[Any]:
    scans = [cloud.points for cloud in Bag(RECORDINGS / "crossroad").read("car0/points", Cloud)]
    return [scans[index % len(scans)] for index in range(count)]


def _clouds(path: Path, scale: int) -> None:
    """KITTI's scans, and poses that advance by a metre a scan."""
    (path / "scans").mkdir(parents=True)
    for index, points in enumerate(scans := _scans(20 * scale)):
        np.column_stack([points, np.zeros(len(points))]).astype("<f4").tofile(path / f"scans/{index:06}.bin")
    np.savetxt(path / "poses.txt", [[*np.c_[np.eye(3), [x, 0, 0]].ravel()] for x in range(len(scans))])


def _synthsom(path: Path, scale: int) -> None:
    for view in "bs", "veh":
        (folder := path / view / "lidar_data").mkdir(parents=True)
        for index, points in enumerate(_scans(3 * scale)):
            np.savetxt(folder / f"snapshot{index}_pointcloud.txt", points, "%.4f")


def _rosbag(path: Path, scale: int) -> None:
    """One vehicle's scans and odometry, in rosbag2's older storage."""
    with tempfile.TemporaryDirectory() as folder:
        bag = Bag(made("crossroad", 2 * scale, Path(folder)))
        _of_tests("foreign_bags").write_ros2(path, list(bag.records(["car0/points", "car0/odom"])), "SQLITE3")


def _airsim(path: Path, scale: int) -> None:
    files = _of_tests("airsim_files")
    with patch.object(files, "STEP_MS", 100 // scale):  # The cars stay in the street.
        files.write_recording(path / "recording", 20 * scale)
        files.write_insite(path / "insite", 20 * scale)


def _dair_v2x(path: Path, scale: int) -> None:
    files = _of_tests("dair_files")
    with patch.object(files, "FRAMES", 8 * scale):
        files.write_download(path)


def _deepsense(path: Path, scale: int) -> None:
    files = _of_tests("sweep_site")
    files.write_native(path, files.passes(10 * scale))


def _insite(path: Path, scale: int) -> None:
    _of_tests("insite_files").write_project(path, poles=scale)


def _viwi(path: Path, scale: int) -> None:
    files = _of_tests("viwi_files")
    places = files.grid(400, 600, 20 // scale)
    files.write_frames(path / "colo_cams", 2, files.Camera(), places)
    files.write_raw(path, [(45.0, 0.0, 5.0)], places)


WRITERS: dict[str, Callable[[Path, int], None]] = {
    **{name: partial(_laps, name) for name in ("street", "junction", "crossroad")},
    "airsim": _airsim,
    "clouds": _clouds,
    "dair-v2x": _dair_v2x,
    "deepsense": _deepsense,
    "insite": _insite,
    "rosbag": _rosbag,
    "synthsom": _synthsom,
    "viwi": _viwi,
}
