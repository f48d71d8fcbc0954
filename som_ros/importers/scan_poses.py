"""A folder's scans joined to a trajectory: row by row, or by their times.

- KITTI's layout has one row for each scan. Part of a sequence goes by its scans' numbers, if times.txt has as
  many rows as the poses. Scans without times are taken 10 a second, or at `--rate`.
- TUM's poses are interpolated to the scans' times. A scan that is over 0.125 s outside the trajectory, or
  that far into a gap in it, is skipped and counted. Scans without times need one row each. Times of 0, 1, 2,
  ... with one row for each scan are read as numbers of scans.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.sensors import Odometry
from som_ros.importers.drives import FASTEST, Drive
from som_ros.importers.pose_files import lidar_poses
from som_ros.importers.scan_times import beside, listed_scans, start_delay, stated_times
from som_ros.importers.summary import Summary

CALIBRATION = "calib.txt"
USUAL_RATE = 10.0  # Hz, of KITTI's LiDAR and by default of most others


class PoseFile(NamedTuple):
    path: Path
    frame: str | None = None  # `lidar` or `camera`: whose poses they are.
    rate: float | None = None  # Hz, of scans that have no times


def posed_scans(
    files: Sequence[Path], source: PoseFile, summary: Summary
) -> tuple[Drive, list[tuple[Odometry, Path]]]:
    """The LiDAR's drive, and in order of time each of the files that it covers, with the LiDAR's motion."""
    poses = lidar_poses(source.path, beside(files[0], [CALIBRATION]), source.frame, summary)
    scans_ns, poses_ns = np.array(stated_times(files, summary), np.int64), poses.stamps_ns
    rows = np.arange(len(poses.positions))
    # KISS-ICP numbers the rows from 0 where it does not know the scans' times.
    if poses_ns is not None and (poses_ns == rows * NANOSECONDS).all() and len(rows) == len(files):
        poses_ns = None
    if source.rate and (len(scans_ns) or poses_ns is not None):
        raise SomError(f"--rate is for scans without times, but {source.path} or the scans have theirs")
    if poses_ns is None:
        rows = _rows_of(files, scans_ns, len(rows), source.path)
        if not len(scans_ns):
            rate = source.rate or USUAL_RATE
            summary.assumed(f"{rate:g} scans a second (--rate), since nothing gives their times")
            scans_ns = np.round(rows * NANOSECONDS / rate).astype(np.int64)
        poses_ns, rows = np.sort(scans_ns), rows[np.argsort(scans_ns)]
    elif not len(scans_ns):
        if len(rows) != len(files):
            raise SomError(
                f"{source.path} has {len(rows)} poses for {len(files)} scans, which have no times to "
                "interpolate them to; put a times.txt beside the scans' folder"
            )
        summary.assumed(f"that the scans were taken at the times of {source.path}, one for each row")
        scans_ns = poses_ns

    delay_ns = start_delay(int(scans_ns.min()), summary)
    drive = Drive(poses_ns + delay_ns, poses.positions[rows], poses.rotations.as_quat()[rows])
    if drive.jumps.sum() > len(drive.jumps) / 2:
        raise SomError(f"{source.path} moves at over {FASTEST:g} m/s, so it is not in metres and seconds")
    posed = []
    for stamp_ns, file in sorted(zip(scans_ns.tolist(), files, strict=True)):
        if motion := drive.at(stamp_ns + delay_ns):
            posed.append((motion, file))
        else:
            summary.skipped("scans with no pose near their time", file.name)
    if not posed:
        raise SomError(
            f"{source.path} has no pose near the time of any scan: its times are {_span(poses_ns)}, "
            f"and theirs {_span(scans_ns)}"
        )
    return drive, posed


def _rows_of(files: Sequence[Path], scans_ns: Array, count: int, path: Path) -> Array:
    """Each file's row. Part of a KITTI sequence goes by its scans' numbers, as it does for the times."""
    listed = listed_scans(files[0])
    if count == len(files):
        return np.argsort(np.argsort(scans_ns)) if len(scans_ns) and not listed else np.arange(count)
    numbers = [int(file.stem) for file in files if file.stem.isdecimal()]
    if count == listed and len(numbers) == len(files) and max(numbers) < count:
        return np.array(numbers)
    raise SomError(f"{path} has {count} poses for {len(files)} scans, and needs one for each")


def _span(stamps_ns: Array) -> str:
    return f"{stamps_ns.min() / NANOSECONDS:.3f} to {stamps_ns.max() / NANOSECONDS:.3f} s"
