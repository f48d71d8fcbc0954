"""The roadside unit in a foreign bag: its fixed cameras and its radios."""

from __future__ import annotations

import re
from typing import Any

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS, Pose
from som_ros.core.messages import BeamReport, Csi, VehiclePosition
from som_ros.core.mounts import unconnected, view_of
from som_ros.core.sensors import CameraInfo, ColourImage, DepthImage, Odometry
from som_ros.core.transforms import TransformTree, mount_values
from som_ros.graph.graphs import is_rectified
from som_ros.recording.importers.rosbag.plan import Plan, nearest, only
from som_ros.recording.importers.rosbag.survey import Stream

_HEIGHT = 5.0
_CAMERAS = {
    "camera": (ColourImage, "--image", topics.IMAGE, topics.COMPRESSED, "--camera-info", topics.CAMERA_INFO),
    "depth": (
        DepthImage,
        "--depth",
        topics.DEPTH,
        topics.COMPRESSED_DEPTH,
        "--depth-info",
        topics.DEPTH_INFO,
    ),
}


def plan_rsu(plan: Plan, tree: TransformTree, frame: str, carrier: float) -> dict[str, Any] | None:
    """The site file's rsu section, if the bag has one."""
    radios = {
        topics.CSI: only(plan.named("--csi", Csi), "--csi"),
        topics.POSITION: only(plan.named("--position", VehiclePosition), "--position"),
        topics.REPORT: only(
            [s for s in plan.named("--report", BeamReport) if "truth/" not in s.topic], "--report"
        ),
    }
    streams = {
        name: s for name in _CAMERAS if (s := _camera(plan, tree, name, has_radio=any(radios.values())))
    }
    csi = radios[topics.CSI]
    if not (streams or csi or radios[topics.POSITION]):
        return None
    for topic, stream in radios.items():
        if stream:
            plan.take(stream, topic)

    frames = {name: stream.frame for name, stream in streams.items()} | (
        {"csi_array": csi.frame} if csi else {}
    )
    arrays = sorted(name for name in tree.frames if re.search("beam|mm_?wave", name, re.IGNORECASE))
    report = radios[topics.REPORT]
    frames["beam_array"] = report.frame if report and report.frame in tree.frames else next(iter(arrays), "")
    start = plan.survey.start()
    poses = {
        name: view_of(start, own, pose) if name in streams else pose
        for name, own in frames.items()
        if frame in tree.ancestry(own)[1:] and (pose := start.pose(frame, own))
    }
    # Named so, a camera stays where the site file has it, which the user or `som calibrate` may correct.
    children = {name: {"child_frame": s.first.frame} for name, s in streams.items() if name in poses}
    if poses:
        plan.summary.found(f"the mounts of {', '.join(poses)} in TF")
    if unknown := [name for name in frames if name not in poses]:
        like = "csi_array" if "csi_array" in poses else next(iter(poses), None)
        where = f"as {like} is" if like else f"level and {_HEIGHT:g} m up"
        plan.summary.assumed(f"{', '.join(unknown)} mounted {where}, as TF does not say; correct site.yaml")
        for name in unknown:
            if name in streams and frames[name] in tree.frames - {frame}:
                cause = unconnected(frames[name], frame, name, tree)
                plan.summary.found(f"that the {name} images will be refused, as {cause}")
        poses |= dict.fromkeys(unknown, poses[like] if like else Pose.from_rpy((0, 0, _HEIGHT), (0, 0, 0)))

    rsu: dict[str, Any] = {name: mount_values(pose) | children.get(name, {}) for name, pose in poses.items()}
    rsu["beam_array"] |= {"antennas": 32, "carrier": carrier}
    plan.summary.assumed(f"a beam array of 32 antennas at {carrier / 1e9:g} GHz, with 64 DFT beams")
    if csi:
        rsu["csi_array"] |= {"antennas": csi.first.antennas, "carrier": csi.first.carrier}
        plan.summary.assumed("sub-6 GHz antennas half a wavelength apart")
    heights = [pose.position[2] for pose in poses.values()]
    if not 0.5 <= min(heights) <= max(heights) <= 50:
        rsu["road_height"] = round(min(heights) - _HEIGHT, 3)
    plan.summary.assumed(
        f"a road at z = {rsu.get('road_height', 0):g} in {frame}; `som calibrate` checks that"
    )
    periods = [
        (s.last_ns - s.first_ns) / (s.count - 1) / NANOSECONDS for s in streams.values() if s.count > 1
    ]
    return rsu | {"slot": round(min(max(min(periods, default=0.1), 0.001), 1.0), 3)}


def _camera(plan: Plan, tree: TransformTree, name: str, *, has_radio: bool) -> Stream | None:
    kind, option, topic, suffix, info_option, info_topic = _CAMERAS[name]
    streams = plan.named(option, kind)
    if not plan.choices.get(option):
        driving = any(stream.moves for stream in plan.survey.of(Odometry)) and not has_radio
        carried = [s for s in streams if tree.mover(s.frame) or (driving and not _is_on_map(plan, tree, s))]
        for stream in carried:
            stream.fault = f"a vehicle carries this camera; {option} takes it as the roadside unit's"
        streams = [stream for stream in streams if stream not in carried]
    if not (images := only(streams, option)):
        return None
    plan.take(images, topic + suffix * images.is_compressed)
    infos = plan.named(info_option, CameraInfo)
    infos = nearest([info for info in infos if info.frame == images.frame] or infos, images.topic)
    if info := only(infos, info_option):
        plan.take(info, info_topic)
        plan.rectified |= {info_topic} if is_rectified(images.topic) else set()
    else:
        plan.summary.found(f"no CameraInfo for /{images.topic}, so its front-end can only say so")
    return images


def _is_on_map(plan: Plan, tree: TransformTree, camera: Stream) -> bool:
    ancestry, courses = set(tree.ancestry(camera.frame)), plan.survey.of(Odometry)
    return any(c.frame in ancestry for c in courses) and not any(c.child in ancestry for c in courses)
