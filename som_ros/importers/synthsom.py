"""SynthSoM-V2I: a folder for each view, with its images and clouds, numbered by snapshot."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.files import natural_order
from som_ros.core.geometry import NANOSECONDS, Pose
from som_ros.core.limits import MAX_COORDINATE, MAX_SYNTHSOM_SNAPSHOT
from som_ros.core.progress import progress
from som_ros.core.sensors import Cloud, Odometry
from som_ros.core.settings import validate
from som_ros.core.site import Site
from som_ros.core.tables import Table
from som_ros.core.transforms import mount_values
from som_ros.importers import pictures
from som_ros.importers.cloud_files import read_scan
from som_ros.importers.clouds import AT_ORIGIN, fixed_point
from som_ros.importers.scan_frames import checked_points
from som_ros.importers.summary import Summary
from som_ros.importers.text import ros_name
from som_ros.recording.bag import write_bag

_KINDS = {"rgb": "image", "camera": "image", "lidar": "cloud", "depth": "depth", "radar": "radar"}
_SUFFIXES = {"image": pictures.SUFFIXES, "cloud": (".ply", ".pcd", ".txt")}
_SKIPPED = {"depth": "depth images, which have no scale", "radar": "radar files, which no pipeline takes"}
_SNAPSHOT_NS, _START_NS = NANOSECONDS // 20, 1000 * NANOSECONDS
_ANTENNA = 0.0, 0.0, 1.5  # Its LiDARs are about 0.3 m above their ground.
_POSE = ("x", "y", "z", "roll", "pitch", "yaw")
# Columns that would give a pose or a time in some other way, such as roll_deg or qw.
_RIVALS = re.compile(r"(roll|pitch|yaw|heading|snapshot|time|stamp|unit|frame|quat).*|q_?[wxyz]")

_Poses = dict[str, dict[int | None, Pose]]  # By view and snapshot; None is all of them.


def convert_synthsom(
    source: Path, output: Path, poses_file: Path | None, receiver: Sequence[float], carrier: float
) -> Summary:
    summary = Summary()
    files = _files(source, summary)
    views = list(dict.fromkeys(view for (_, view, topic) in files if topic == topics.POINTS))
    if not views:
        raise SomError(f"{source} has no clouds in a folder called Lidar or lidar_data")
    poses = _read_poses(poses_file, views, summary) if poses_file else {}
    snapshots = {view: sorted(number for number in poses[view] if number is not None) for view in poses}
    with write_bag(output, _site(source, views, poses, receiver, carrier, summary)) as bag:
        for (snapshot, view, topic), file in progress(sorted(files.items()), "converting"):
            stamp_ns, course = _START_NS + snapshot * _SNAPSHOT_NS, poses.get(view, {})
            if topic != topics.POINTS:
                pictures.copy_picture(bag, f"{view}/{topic}", stamp_ns, f"{view}_camera", file, summary)
            elif course and None not in course and snapshot not in course:
                summary.skipped("clouds without a pose", file.name)
            else:
                if course and None not in course:
                    motion = _motion(course, snapshots[view], snapshot, stamp_ns)
                    bag.write(f"{view}/{topics.ODOMETRY}", stamp_ns, motion)
                bag.write(f"{view}/{topic}", stamp_ns, _cloud(file, stamp_ns, summary))
    for view in dict.fromkeys(view for _, view, _ in files):
        found = [topic == topics.POINTS for _, owner, topic in files if owner == view]
        summary.found(f"view {view} with {sum(found)} clouds and {len(found) - sum(found)} images")
    summary.assumed(f"metres, z up, snapshots 50 ms apart, and antennas {_ANTENNA[2]:g} m above the LiDARs")
    return summary


def _files(source: Path, summary: Summary) -> dict[tuple[int, str, str], Path]:
    """By snapshot, view and topic."""
    if not source.is_dir():
        raise SomError(f"{source} is not a folder")
    files: dict[tuple[int, str, str], Path] = {}
    for file in sorted(
        (f for f in source.rglob("*") if f.is_file() and not f.name.startswith(".")), key=natural_order
    ):
        folders = file.relative_to(source).parts[:-1]
        kinds = [_KINDS.get(folder.lower().removesuffix("_data")) for folder in folders]
        level, kind = next(((index, kind) for index, kind in enumerate(kinds) if kind), (0, ""))
        numbers = re.findall(r"\d+", file.stem)
        if file.suffix.lower() not in _SUFFIXES.get(kind, ()) or not numbers:
            summary.skipped(_SKIPPED.get(kind, "other files"), file.name)
            continue
        if int(numbers[-1]) > MAX_SYNTHSOM_SNAPSHOT:
            raise SomError(
                f"{file}: {numbers[-1]} is no snapshot's number; `som convert clouds` reads stamps"
            )
        view = ros_name("_".join(folders[:level]) or source.resolve().name)
        camera = ros_name(re.split(r"rgb|image|\d", file.stem.lower())[0] + "_camera")
        key = int(numbers[-1]), view, topics.POINTS if kind == "cloud" else f"{camera}/image_raw"
        if files.setdefault(key, file) != file:
            raise SomError(f"{files[key]} and {file} are both snapshot {key[0]} of {view}")
    return files


def _cloud(file: Path, stamp_ns: int, summary: Summary) -> Cloud:
    scan = read_scan(file)
    if scan.viewpoint:
        raise SomError(f"{file} states a viewpoint, which SynthSoM's do not; `som convert clouds` takes one")
    return Cloud(stamp_ns=stamp_ns, frame="lidar", points=checked_points(scan, scan.points, file, summary))


def _read_poses(path: Path, views: Sequence[str], summary: Summary) -> _Poses:
    table, poses = Table(path, "view"), _Poses()
    table.need("x", "y", "z", "yaw")
    others = [name for name in table.columns if name not in ("", "view", "snapshot", *_POSE)]
    if rivals := list(filter(_RIVALS.fullmatch, others)):
        raise SomError(f"{path} has a column {rivals[0]}, but only {', '.join(_POSE)} and snapshot are read")
    summary.skipped(f"columns of {path.name}", ", ".join(others), len(others))
    summary.skipped(f"lines above the header of {path.name}", count=table.rows_above)
    for row in table.rows(optional=("snapshot", "", *others)):
        values = [row.number(name) if name in row.cells else 0.0 for name in _POSE]
        if not (np.abs(values) <= [MAX_COORDINATE] * 3 + [2 * np.pi + 1e-3] * 3).all():
            raise SomError(f"{row.place}: expected finite numbers, and angles in radians")
        course = poses.setdefault(ros_name(row.text("view")), {})
        key = row.whole_number("snapshot") if row.cells.get("snapshot") else None
        if key in course or None in course or (course and key is None):
            raise SomError(f"{row.place}: {row.text('view')} has another pose for that snapshot")
        course[key] = Pose.from_rpy(values[:3], values[3:])
    if set(poses) != set(views):
        raise SomError(
            f"{path} has poses for {', '.join(poses) or 'nothing'}, but the views are {', '.join(views)}"
        )
    return poses


def _motion(
    course: dict[int | None, Pose], snapshots: Sequence[int], snapshot: int, stamp_ns: int
) -> Odometry:
    """The velocities come from the poses on either side, however many snapshots away those are."""
    index = bisect_left(snapshots, snapshot)
    near = snapshots[max(index - 1, 0) : index + 2]
    seconds = max(near[-1] - near[0], 1) * _SNAPSHOT_NS / NANOSECONDS
    before, pose, after = course[near[0]], course[snapshot], course[near[-1]]
    linear = (after.position - before.position) / seconds
    angular = (after.rotation * before.rotation.inv()).as_rotvec() / seconds
    return Odometry(
        stamp_ns=stamp_ns, frame="map", pose=pose, linear=linear @ pose.matrix, angular=angular @ pose.matrix
    )


def _site(
    source: Path,
    views: Sequence[str],
    poses: _Poses,
    receiver: Sequence[float],
    carrier: float,
    summary: Summary,
) -> Site:
    terminals: dict[str, Any] = {view: {"antenna": _ANTENNA, "lidar": AT_ORIGIN} for view in views}
    links = []
    for view in views:
        first = next(iter(poses[view].values())) if poses else Pose()
        if not poses or None in poses[view]:
            terminals[view]["pose"] = mount_values(first)
        if not poses or len(views) == 1:
            terminals[f"{view}_receiver"] = fixed_point(first.apply(np.array(receiver)))
            links.append((view, f"{view}_receiver"))
    if links:
        apart = "" if poses else "no poses, so each view stays in its own frame, with "
        summary.assumed(
            f"{apart}a link to a receiver at {', '.join(f'{x:g}' for x in receiver)} from the LiDAR"
        )
    values = {
        "format_version": 1,
        "name": source.resolve().name or "synthsom",
        "source": {"kind": "simulated", "description": "SynthSoM-V2I"},
        "v2x": {"carrier": carrier, "terminals": terminals, "links": links, "independent_scans": not poses},
    }
    return validate(Site, values, "the site")
