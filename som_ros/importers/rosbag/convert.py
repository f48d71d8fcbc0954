"""A foreign bag, rewritten under our topic names with a site file from its TF."""

from __future__ import annotations

import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.files import refuse_existing
from som_ros.core.messages import BeamReport, Csi, PathTruth, VehiclePosition, VehicleTruth
from som_ros.core.progress import progress
from som_ros.core.sensors import (
    Cloud,
    ColourImage,
    DepthImage,
    Detections2D,
    Detections3D,
    Odometry,
    Transforms,
)
from som_ros.core.settings import validate
from som_ros.core.site import BUNDLED, Site, Vector, load_site
from som_ros.core.transforms import BASE_NAMES, FIXED_NAMES, LIDAR_NAMES, TransformTree
from som_ros.importers.rosbag.copying import copy_messages, write_constants
from som_ros.importers.rosbag.plan import Choices, Plan
from som_ros.importers.rosbag.roadside import plan_rsu
from som_ros.importers.rosbag.survey import Survey
from som_ros.importers.rosbag.vehicles import plan_v2x
from som_ros.importers.summary import Summary
from som_ros.recording.bag import SITE_FILE, Bag, write_bag
from som_ros.recording.storage import Storage
from som_ros.recording.typestore import typestore


@dataclass(frozen=True)
class Options:
    choices: Choices = field(default_factory=dict)
    frame: str | None = None
    receiver: Vector | None = None
    carrier: float = 28e9
    detector: str | None = None


def convert_rosbag(source: Path, output: Path, options: Options) -> Summary:
    refuse_existing(output)
    storage, summary = Storage(source), Summary()
    plan = Plan(Survey(progress(storage.records(), "reading")), options.choices, summary)
    own_site = storage.path / SITE_FILE
    if is_ours := own_site.is_file():
        if options != Options():
            raise SomError(f"{source} has a {SITE_FILE}, so it takes no options; edit that file instead")
        site = load_site(own_site)
        summary.found(f"a {SITE_FILE}, so the topics keep their names")
        superseded: set[str] = set()
        with suppress(SomError):  # It may be damaged.
            superseded = Bag(storage.path).superseded
        for stream in plan.survey.streams.values():
            if stream.topic in superseded:
                summary.skipped(
                    f"messages on /{stream.topic}, which {SITE_FILE} has replaced", count=stream.count
                )
            elif stream.type_name in typestore().types:
                plan.take(stream, stream.topic)
    else:
        site = _planned_site(plan, storage.path, options)
    with write_bag(output, site) as bag:
        if not is_ours:
            write_constants(plan, bag)
        copy_messages(storage, plan, bag)
        if is_ours:  # With its relative paths, and the files that they name.
            for file in storage.path.iterdir():
                if file == own_site or file.suffix in (".csv", ".onnx"):
                    shutil.copyfile(file, bag.folder / file.name)
    for stream in plan.survey.streams.values():
        if stream.topic not in plan.copies and not isinstance(stream.first, Transforms):
            cause = stream.fault or stream.type_name
            summary.skipped(f"messages on /{stream.topic} ({cause})", count=stream.count)
    for damage in storage.damage:
        summary.found(f"that {damage}")
    return summary


def _planned_site(plan: Plan, source: Path, options: Options) -> Site:
    survey, tree = plan.survey, plan.survey.tree()
    frame = (options.frame or _fixed_frame(plan, tree)).lstrip("/")
    if options.frame and frame not in tree.frames | {stream.frame for stream in survey.of(Odometry)}:
        raise SomError(f"--frame: {frame} is in neither TF nor the odometry")
    rsu, v2x = plan_rsu(plan, tree, frame, options.carrier), plan_v2x(plan, tree, frame, options.receiver)
    if not (rsu or v2x):
        has = ", ".join(f"/{s.topic} ({s.fault or s.type_name})" for s in list(survey.streams.values())[:8])
        raise SomError(
            f"{source} has no PointCloud2, fixed camera, detections, CSI or positions; "
            f"it has {has or 'no messages'}"
        )
    for stream in (*survey.of(VehicleTruth), *survey.of(PathTruth), *survey.of(BeamReport)):
        if "truth/" in stream.topic:
            plan.take(stream, stream.topic[stream.topic.rindex("truth/") :])
    values: dict[str, Any] = {"format_version": 1, "name": source.resolve().stem or "rosbag", "frame": frame}
    if rsu and options.detector:
        rsu["detector"] = (
            options.detector if options.detector == BUNDLED else str(Path(options.detector).absolute())
        )
    elif rsu and "camera" in rsu and [topics.CAMERA_DETECTIONS] not in plan.copies.values():
        plan.summary.assumed("no detector, so the colour images go unused; --detector names one")
    if any(stream.frame == "wgs84" for stream in survey.of(VehiclePosition)):
        plan.summary.found("positions in latitude and longitude: add the frame's origin to site.yaml")
    values |= {"rsu": rsu, "v2x": v2x and v2x | {"carrier": options.carrier}}
    return validate(Site, values, "the site that the bag implies")


def _fixed_frame(plan: Plan, tree: TransformTree) -> str:
    """The map if a sensor hangs from it, or else the root that most do. Odometry leads on from a vehicle."""
    odometries = plan.named("--odom", Odometry)
    parents = {stream.child: stream.frame for stream in odometries}
    kinds = Cloud, ColourImage, DepthImage, Csi, Detections2D, Detections3D
    sensors = (stream for kind in kinds for stream in plan.survey.of(kind))
    roots: Counter[str] = Counter()
    for stream in odometries if plan.choices.get("--odom") else (*sensors, *odometries):
        chain = tree.ancestry(stream.frame)
        chain += tree.ancestry(parents[chain[-1]]) if chain[-1] in parents else []
        if "map" in chain:
            return "map"
        if len(chain) > 1 or stream in odometries:
            roots[chain[-1]] += 1
    root = (roots.most_common(1)[0][0] if roots else "") or "map"
    # KISS-ICP hangs its fixed frame from the LiDAR, which leaves the vehicle as the root.
    hanging = (name for name in sorted(tree.frames) if FIXED_NAMES.search(name) and tree.mover(name) == name)
    is_vehicle = BASE_NAMES.search(root) or LIDAR_NAMES.search(root)
    return next((name for name in hanging if is_vehicle and tree.ancestry(name)[-1] == root), root)
