"""The roadside unit in a foreign bag: its radios, and where its sensors are mounted."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS, Pose
from som_ros.core.messages import BeamReport, VehiclePosition
from som_ros.core.mounts import CAMERAS, is_lidars_own, mount_name, unconnected, view_of
from som_ros.core.sensors import ColourImage, DepthImage
from som_ros.core.site_sensors import SENSOR_KEYS
from som_ros.core.transforms import LIDAR_NAMES, TransformTree, mount_values
from som_ros.importers.rosbag.plan import Plan, only
from som_ros.importers.rosbag.pole_sensors import Found, PoleSensors

_HEIGHT = 5.0
# In m and rad: of a mount that is guessed to be as another on its pole is, and of one that nothing places.
_BESIDE_ANOTHER = {"position_accuracy": 0.5, "rpy_accuracy": 0.2}
_UNPLACED = {"position_accuracy": 2.0, "rpy_accuracy": 0.4}


def plan_rsu(plan: Plan, tree: TransformTree, frame: str, carrier: float) -> dict[str, Any] | None:
    """The site file's rsu section, if the bag has one."""
    position = only(plan.named("--position", VehiclePosition), "--position")
    report = only([s for s in plan.named("--report", BeamReport) if "truth/" not in s.topic], "--report")
    sensors = PoleSensors(plan, tree, frame, has_radio=bool(position or report)).found
    if not (sensors or position):
        return None
    for topic, stream in (topics.POSITION, position), (topics.REPORT, report):
        if stream:
            plan.take(stream, topic)

    found = {mount_name(name): each for name, each in sensors.items()}
    frames = {name: own for name, each in found.items() if (own := _own_frame(each, tree, frame)) is not None}
    arrays = sorted(name for name in tree.frames if re.search("beam|mm_?wave", name, re.IGNORECASE))
    frames["beam_array"] = report.frame if report and report.frame in tree.frames else next(iter(arrays), "")
    mounts = _mounts(plan, tree, frame, frames, found)

    rsu: dict[str, Any] = {"beam_array": mounts["beam_array"] | {"antennas": 32, "carrier": carrier}}
    plan.summary.assumed(f"a beam array of 32 antennas at {carrier / 1e9:g} GHz, with 64 DFT beams")
    for name, (kind, stream) in found.items():
        if kind == "csi":
            mounts[name] |= {"antennas": stream.first.antennas, "carrier": stream.first.carrier}
            plan.summary.assumed("sub-6 GHz antennas half a wavelength apart")
        first, others = SENSOR_KEYS[kind]
        (rsu if name == first else rsu.setdefault(others, {}))[name] = mounts.get(name)
    heights = [mount["position"][2] for mount in mounts.values()]
    if not 0.5 <= min(heights) <= max(heights) <= 50:
        rsu["road_height"] = round(min(heights) - _HEIGHT, 3)
    plan.summary.assumed(
        f"a road at z = {rsu.get('road_height', 0):g} in {frame}; `som calibrate` checks that"
    )
    images = [s for _, s in found.values() if isinstance(s.first, ColourImage | DepthImage) and s.count > 1]
    periods = [(s.last_ns - s.first_ns) / (s.count - 1) / NANOSECONDS for s in images]
    return rsu | {"slot": round(min(max(min(periods, default=0.1), 0.001), 1.0), 3)}


def _own_frame(sensor: Found, tree: TransformTree, frame: str) -> str | None:
    """The frame that is the sensor's mount: nothing if that is unknown, and None if it needs none."""
    own = sensor.stream.frame
    if sensor.kind == "detections" and own in ("", frame):
        return None
    if sensor.kind == "lidar" and (own == frame or not is_lidars_own(tree, own)):
        fixed = (name for name in tree.frames if frame in tree.ancestry(name)[1:] and not tree.mover(name))
        return min(filter(LIDAR_NAMES.search, fixed), key=lambda name: (len(name), name), default="")
    return own


def _mounts(
    plan: Plan, tree: TransformTree, frame: str, frames: Mapping[str, str], found: Mapping[str, Found]
) -> dict[str, dict[str, Any]]:
    """By name, from the frame of each. One that TF does not place is guessed."""
    start, cameras = plan.survey.start(), [name for name, (kind, _) in found.items() if kind in CAMERAS]
    poses = {
        name: view_of(start, own, pose) if name in cameras or "optical" in own else pose
        for name, own in frames.items()
        if frame in tree.ancestry(own)[1:] and (pose := start.pose(frame, own))
    }
    # Named so, a sensor stays where the site file has it, which the user or `som calibrate` may correct.
    children = {
        name: {"child_frame": stream.first.frame}
        for name, (kind, stream) in found.items()
        if name in poses and kind != "csi" and frames[name] == stream.frame
    }
    if poses:
        plan.summary.found(f"the mounts of {', '.join(poses)} in TF")
    accuracy = _BESIDE_ANOTHER if poses else _UNPLACED
    if unknown := [name for name in frames if name not in poses]:
        like = "csi_array" if "csi_array" in poses else next(iter(poses), None)
        where = f"as {like} is" if like else f"level and {_HEIGHT:g} m up"
        plan.summary.assumed(f"{', '.join(unknown)} mounted {where}, as TF does not say; correct site.yaml")
        for name in unknown:
            if name in found and found[name].kind != "csi" and frames[name] in tree.frames - {frame}:
                what = "images" if name in cameras else "messages"
                cause = unconnected(frames[name], frame, name, tree)
                plan.summary.found(f"that the {name} {what} will be refused, as {cause}")
        poses |= dict.fromkeys(unknown, poses[like] if like else Pose.from_rpy((0, 0, _HEIGHT), (0, 0, 0)))
    return {
        name: mount_values(pose) | (accuracy if name in unknown else children.get(name, {}))
        for name, pose in poses.items()
    }
