"""The vehicles in a foreign bag: each one's LiDAR, its mount, and where its poses come from."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.mounts import unconnected
from som_ros.core.sensors import Cloud, ColourImage, DepthImage, Odometry
from som_ros.core.site import Vector
from som_ros.core.transforms import BASE_NAMES, LIDAR_NAMES, TransformTree, mount_values
from som_ros.importers.clouds import fixed_point
from som_ros.importers.rosbag.plan import Plan, nearest, only, own_part
from som_ros.importers.rosbag.survey import Stream, moving_link

_USUAL_LIDAR, _MAST, _AHEAD = Pose(np.array([0, 0, 1.8])), 0.2, 20.0
_UNPLACED = {"position_accuracy": 2.0, "rpy_accuracy": 0.2}  # m and rad, of a LiDAR somewhere on its vehicle
_FIRST_POLE = "rsu"
_UPRIGHT = np.cos(np.radians(30))  # No road is steeper.


class _Carrier(NamedTuple):
    base: str  # The vehicle's own frame.
    odometry: str  # Its topic, or nothing if TF is to place it.


def plan_v2x(plan: Plan, tree: TransformTree, frame: str, receiver: Vector | None) -> dict[str, Any] | None:
    """The site file's v2x section but for its carrier, if the bag has one."""
    clouds, odometries = lidar_clouds(plan, tree), plan.named("--odom", Odometry)
    carried: dict[_Carrier, list[Stream]] = {}
    for cloud in clouds:
        carried.setdefault(_carrier(plan, tree, frame, cloud, odometries), []).append(cloud)
    terminals: dict[str, Any] = {}
    starts, is_placed = [], True
    vehicles = sum(streams[0].topic not in plan.lidars for streams in carried.values())
    for carrier, streams in carried.items():
        points = only(streams, "--points")
        assert points
        name = "ego" if vehicles == 1 else own_part(points.topic, [cloud.topic for cloud in clouds])
        name += str(len(terminals) + 1) * (name in terminals)
        if sensor := plan.lidars.get(points.topic):  # A pole's LiDAR is a terminal too, with the same topic.
            name, topic = (
                _FIRST_POLE if sensor == "lidar" else sensor,
                topics.of_sensor(sensor, topics.POINTS),
            )
        else:
            plan.take(points, topic := f"{name}/{topics.POINTS}")
        lidar, fields = _lidar(plan, tree, frame, carrier, points, topic)
        start = _poses(plan, tree, frame, carrier, f"{name}/{topics.ODOMETRY}")
        # Odometry may track a sensor that lies on its side or its back.
        up = start.matrix[2] if start.matrix[2, 2] < _UPRIGHT else np.array([0, 0, 1])
        antenna = (lidar.position + _MAST * up).round(3).tolist()
        mount = mount_values(lidar) | fields
        terminals[name] = {"frame": carrier.base, "lidar": mount, "antenna": antenna}
        if not (carrier.odometry or moving_link(tree, frame, carrier.base)):
            is_placed = is_placed and frame in tree.ancestry(carrier.base)[1:]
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


def lidar_clouds(plan: Plan, tree: TransformTree) -> list[Stream]:
    """A depth camera publishes a cloud too, in its optical frame or in the one that that hangs from."""
    clouds = plan.named("--points", Cloud)
    if plan.choices.get("--points"):
        return clouds
    cameras = set()
    for stream in (*plan.survey.of(ColourImage), *plan.survey.of(DepthImage)):
        cameras |= {stream.frame, re.sub("_optical", "", stream.frame)}
        cameras |= {name for name in tree.ancestry(stream.frame)[1:3] if "camera" in name}
    for cloud in clouds:
        cloud.fault = "it is a camera's; --points takes it as a LiDAR's" if cloud.frame in cameras else ""
    return [cloud for cloud in clouds if not cloud.fault]


def _is_worldly(plan: Plan, tree: TransformTree, frame: str, cloud: Stream) -> bool:
    """Whether a cloud has been moved into a frame that vehicles drive about in."""
    above = {
        name
        for mover in filter(None, map(tree.mover, tree.frames))
        if _is_vehicle(tree, mover)
        for name in tree.ancestry(mover)[1:]
    }
    for stream in plan.survey.of(Odometry):  # Its frame may hang from the vehicle.
        is_inverted = stream.child in tree.ancestry(stream.frame)
        above |= {stream.frame} if is_inverted else set(tree.ancestry(stream.frame))
    return cloud.frame in above | {frame} and not BASE_NAMES.search(cloud.frame)


def _is_vehicle(tree: TransformTree, mover: str) -> bool:
    return any(BASE_NAMES.search(name) and tree.mover(name) == mover for name in tree.frames)


def _carrier(
    plan: Plan, tree: TransformTree, frame: str, cloud: Stream, odometries: list[Stream]
) -> _Carrier:
    ancestry = tree.ancestry(cloud.frame)
    if is_worldly := _is_worldly(plan, tree, frame, cloud):  # That leaves the vehicle to be guessed.
        bases = [name for name in tree.frames if name.endswith("base_link") and tree.mover(name)]
        ancestry = tree.ancestry(bases[0]) if len(bases) == 1 else ancestry
    mover = tree.mover(ancestry[0])
    rigid = ancestry[: ancestry.index(mover) + 1] if mover else ancestry
    base = next((name for name in rigid if name.endswith("base_link")), mover or rigid[-1])
    own = [stream for stream in odometries if stream.child in rigid]
    is_guessed = is_worldly and ancestry[0] == cloud.frame
    if frame in ancestry[1:] and not plan.choices.get("--odom") and not is_guessed:
        own = nearest([stream for stream in own if stream.frame == frame], cloud.topic)
        if len(own) != 1:
            return _Carrier(base if base != frame else cloud.frame, "")
    if odometry := only(nearest(own or odometries, cloud.topic), "--odom"):
        return _Carrier(odometry.child or "base_link", odometry.topic)
    return _Carrier(cloud.frame if is_guessed else base, "")


def _poses(plan: Plan, tree: TransformTree, frame: str, carrier: _Carrier, topic: str) -> Pose:
    """Arrange for a vehicle's odometry, and give its first pose."""
    stream = plan.survey.streams.get(carrier.odometry)
    own = stream.frame if stream else carrier.base
    found = plan.survey.start().pose(frame, own)
    if found is None and (stream or tree.mover(own)):
        root = tree.ancestry(own)[-1]
        raise SomError(
            f"TF does not join {own} to {frame}; choose one vehicle's --points, and --frame {root}"
        )
    start = found or Pose()
    if stream:
        plan.take(stream, topic)
        plan.aliases[carrier.base] = stream.first.child_frame
        plan.moved |= {topic: (own, frame)} if stream.first.frame != frame else {}
        first: Pose = stream.first.pose
        return start @ first
    if moving_link(tree, frame, own):
        plan.followed[topic] = own
        plan.summary.found(f"the poses of {own} in {frame} in TF, now {topic}")
    return start


def _lidar(
    plan: Plan, tree: TransformTree, frame: str, carrier: _Carrier, cloud: Stream, topic: str
) -> tuple[Pose, dict[str, Any]]:
    """The LiDAR's mount and its other fields. `child_frame` lets a correction in the site file outrank TF.

    A cloud in any other frame than the LiDAR's is moved into the vehicle's or the site's.
    """
    base, sensor, is_worldly = carrier.base, cloud.frame, _is_worldly(plan, tree, frame, cloud)
    if is_worldly and base == sensor:
        return Pose(), {}
    child = cloud.first.frame.lstrip("/") or None
    if is_worldly or BASE_NAMES.search(sensor):
        child = None
        if cloud.first.frame != (target := frame if is_worldly else base):
            plan.moved[topic] = sensor, target
        rigid = (n for n in tree.frames if base in tree.ancestry(n)[1:] and tree.mover(n) == tree.mover(base))
        named = sorted(
            filter(LIDAR_NAMES.search, rigid), key=lambda name: ("top" not in name, len(name), name)
        )
        if not named:
            plan.summary.assumed(f"a LiDAR {_USUAL_LIDAR.position[2]:g} m above {base}, as TF names none")
            return _USUAL_LIDAR, {}  # The points are placed without it, so they keep their accuracy.
        sensor = named[0]
        plan.summary.assumed(f"that the points on /{cloud.topic} were seen from {sensor}")
    if mount := plan.survey.start().pose(base, sensor):
        return mount, {"child_frame": child}
    plan.summary.assumed(f"{sensor} at {base}, as TF does not say where it is; correct site.yaml")
    if child in tree.frames:
        plan.summary.found(f"that the scans will be refused, as {unconnected(sensor, base, 'lidar', tree)}")
    return Pose(), _UNPLACED
