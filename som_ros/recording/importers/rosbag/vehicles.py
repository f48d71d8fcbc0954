"""The vehicles in a foreign bag: each one's LiDAR, its mount, and where its poses come from."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.sensors import Cloud, ColourImage, DepthImage, Odometry
from som_ros.core.site import Vector
from som_ros.core.transforms import TransformTree, mount_values
from som_ros.recording.importers.clouds import fixed_point
from som_ros.recording.importers.rosbag.plan import Plan, nearest, only
from som_ros.recording.importers.rosbag.survey import Stream
from som_ros.recording.importers.text import ros_name

_LIDARS = re.compile("lidar|velodyne|ouster|os_sensor|hesai|pandar|livox|laser", re.IGNORECASE)
_USUAL_LIDAR, _MAST, _AHEAD = Pose(np.array([0, 0, 1.8])), 0.2, 20.0


def plan_v2x(plan: Plan, tree: TransformTree, frame: str, receiver: Vector | None) -> dict[str, Any] | None:
    """The site file's v2x section but for its carrier, if the bag has one."""
    clouds, odometries = plan.named("--points", Cloud), plan.named("--odom", Odometry)
    if not plan.choices.get("--points"):
        cameras = {stream.frame for kind in (ColourImage, DepthImage) for stream in plan.survey.of(kind)}
        clouds = [cloud for cloud in clouds if cloud.frame not in cameras]
    carried: dict[tuple[str, str], list[Stream]] = {}
    for cloud in clouds:
        carried.setdefault(_carrier(plan, tree, frame, cloud, odometries), []).append(cloud)
    terminals: dict[str, Any] = {}
    starts, is_placed = [], True
    for (base, odometry), streams in carried.items():
        points = only(streams, "--points")
        assert points
        name = "ego" if len(carried) == 1 else _own_part(points.topic, [cloud.topic for cloud in clouds])
        name += str(len(terminals) + 1) * (name in terminals)
        plan.take(points, f"{name}/{topics.POINTS}")
        lidar = _lidar(plan, tree, frame, base, points)
        antenna = (lidar.position + np.array([0, 0, _MAST])).round(3).tolist()
        terminals[name] = {"frame": base, "lidar": mount_values(lidar), "antenna": antenna}
        if odometry:
            plan.take(plan.survey.streams[odometry], f"{name}/{topics.ODOMETRY}")
            start = plan.survey.streams[odometry].first.pose
        elif mover := tree.mover(base):
            plan.followed[f"{name}/{topics.ODOMETRY}"] = base
            plan.summary.found(f"the poses of {base} in {frame} in TF, now {name}/{topics.ODOMETRY}")
            start = tree.mount(frame, base, optical=False, stamp_ns=plan.survey.start_ns(mover))
        else:
            is_placed = is_placed and base != frame and frame in tree.ancestry(base)
            start = tree.mount(frame, base, optical=False) if frame in tree.ancestry(base) else Pose()
            terminals[name]["pose"] = mount_values(start)
        starts.append(start.apply(np.add(antenna, [_AHEAD, 0, 0])))
    if not terminals:
        return None
    if not is_placed:
        if len(terminals) > 1:
            raise SomError("neither TF nor odometry places all the LiDARs; choose one with --points")
        plan.summary.assumed("no poses, as there is neither odometry nor TF for them: each scan stands alone")
    plan.summary.assumed(f"each antenna {_MAST:g} m above its LiDAR")
    if receiver or len(terminals) == 1:
        terminals["receiver"] = fixed_point(receiver or starts[0].round(2))
        if not receiver:
            plan.summary.assumed(f"a link to a point {_AHEAD:g} m ahead of the start; --receiver moves it")
    return {"terminals": terminals, "independent_scans": not is_placed}


def _carrier(
    plan: Plan, tree: TransformTree, frame: str, cloud: Stream, odometries: list[Stream]
) -> tuple[str, str]:
    """The frame of the vehicle that a cloud is from, and its odometry topic unless TF is to place it."""
    ancestry = tree.ancestry(cloud.frame)
    if cloud.frame == frame:  # It has been moved into the map, which leaves the vehicle to be guessed.
        bases = sorted(name for name in tree.frames if name.endswith("base_link") and tree.mover(name))
        ancestry = tree.ancestry(bases[0]) if len(bases) == 1 else ancestry
    mover = tree.mover(ancestry[0])
    rigid = ancestry[: ancestry.index(mover) + 1] if mover else ancestry
    base = next((name for name in rigid if name.endswith("base_link")), mover or rigid[-1])
    own = [stream for stream in odometries if stream.first.child_frame.lstrip("/") in rigid]
    if frame in ancestry[1:] and not plan.choices.get("--odom"):
        own = nearest([stream for stream in own if stream.frame == frame], cloud.topic)
        if len(own) != 1:
            return (base if base != frame else cloud.frame), ""
    odometry = only(nearest(own or odometries, cloud.topic), "--odom")
    if odometry is None:
        return base, ""
    if odometry.frame != frame:
        raise SomError(
            f"/{odometry.topic} is in frame {odometry.frame!r}, but the other poses are in {frame!r}"
        )
    return odometry.first.child_frame.lstrip("/") or "base_link", odometry.topic


def _lidar(plan: Plan, tree: TransformTree, frame: str, base: str, cloud: Stream) -> Pose:
    sensor = cloud.frame
    if sensor in (base, frame):
        rigid = (
            name
            for name in tree.frames
            if base in tree.ancestry(name)[1:] and tree.mover(name) == tree.mover(base)
        )
        named = sorted(filter(_LIDARS.search, rigid), key=lambda name: ("top" not in name, len(name), name))
        if not named:
            is_sensor = _LIDARS.search(base) or base == frame
            if not is_sensor:
                plan.summary.assumed(f"a LiDAR {_USUAL_LIDAR.position[2]:g} m above {base}, as TF names none")
            return Pose() if is_sensor else _USUAL_LIDAR
        sensor = named[0]
        plan.summary.assumed(f"that the points on /{cloud.topic} were seen from {sensor}")
    try:
        return tree.mount(base, sensor, optical=False)
    except SomError:
        plan.summary.assumed(f"{sensor} at {base}, as TF does not say where it is; correct site.yaml")
        return Pose()


def _own_part(topic: str, all_topics: list[str]) -> str:
    """The first part of a topic that tells it from the others."""
    others = [other.split("/") for other in all_topics if other != topic]
    parts = topic.split("/")
    own = (
        part
        for index, part in enumerate(parts)
        if any(other[index : index + 1] != [part] for other in others)
    )
    return ros_name(next(own, parts[0]))
