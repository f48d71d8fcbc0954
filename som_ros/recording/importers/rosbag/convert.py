"""A foreign bag, rewritten under our topic names with a site file from its TF."""

from __future__ import annotations

import shutil
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from som_ros.core.errors import SomError
from som_ros.core.files import refuse_existing
from som_ros.core.messages import BeamReport, PathTruth, VehiclePosition, VehicleTruth
from som_ros.core.progress import progress
from som_ros.core.sensors import CameraInfo, Odometry, Transforms
from som_ros.core.settings import validate
from som_ros.core.site import BUNDLED, Site, Vector, load_site
from som_ros.core.transforms import TransformTree
from som_ros.recording.bag import SITE_FILE, BagWriter, write_bag
from som_ros.recording.codec import decode
from som_ros.recording.importers.rosbag.plan import Choices, Plan
from som_ros.recording.importers.rosbag.roadside import plan_rsu
from som_ros.recording.importers.rosbag.survey import Survey, links_in
from som_ros.recording.importers.rosbag.vehicles import plan_v2x
from som_ros.recording.importers.summary import Summary
from som_ros.recording.record import Record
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
    if is_ours := own_site.is_file() and options == Options():
        site = load_site(own_site)
        summary.found(f"a {SITE_FILE}, so the topics keep their names")
        for stream in plan.survey.streams.values():
            if stream.type_name in typestore().types:
                plan.take(stream, stream.topic)
    else:
        site = _planned_site(plan, storage.path, options)
    with write_bag(output, site) as bag:
        _copy(storage, plan, bag)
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
            f"{source} has no PointCloud2, fixed camera, CSI or positions; it has {has or 'no messages'}"
        )
    for stream in (*survey.of(VehicleTruth), *survey.of(PathTruth), *survey.of(BeamReport)):
        if "truth/" in stream.topic:
            plan.take(stream, stream.topic[stream.topic.rindex("truth/") :])
    values: dict[str, Any] = {"format_version": 1, "name": source.resolve().stem or "rosbag", "frame": frame}
    if rsu and options.detector:
        rsu["detector"] = (
            options.detector if options.detector == BUNDLED else str(Path(options.detector).absolute())
        )
    elif rsu and "camera" in rsu:
        plan.summary.assumed("no detector, so the colour images go unused; --detector names one")
    if any(stream.frame == "wgs84" for stream in survey.of(VehiclePosition)):
        plan.summary.found("positions in latitude and longitude: add the frame's origin to site.yaml")
    values |= {"rsu": rsu, "v2x": v2x and v2x | {"carrier": options.carrier}}
    return validate(Site, values, "the site that the bag implies")


def _fixed_frame(plan: Plan, tree: TransformTree) -> str:
    """The map, or else the root that most frames hang from. A root that odometry places is no such frame."""
    odometries = plan.named("--odom", Odometry)
    carried = {stream.first.child_frame.lstrip("/") for stream in odometries}
    roots = Counter(root for name in sorted(tree.frames) if (root := tree.ancestry(name)[-1]) not in carried)
    if plan.choices.get("--odom") or (
        odometries and not any(map(tree.mover, tree.frames)) and "map" not in tree.frames
    ):
        return odometries[0].frame or "map"
    return "map" if "map" in tree.frames or not roots else roots.most_common(1)[0][0]


def _copy(storage: Storage, plan: Plan, bag: BagWriter) -> None:
    tree, total = plan.survey.tree(), sum(stream.count for stream in plan.survey.streams.values())
    for record in progress(storage.records(), "converting", total):
        for topic in plan.copies.get(record.topic, ()):
            _copy_one(record._replace(topic=topic), plan, bag)
        links = tuple(filter(plan.survey.moves, links_in(record))) if plan.followed else ()
        tree.add(Transforms(stamp_ns=0, links=links), static=False)
        for topic, base in plan.followed.items():
            for link in links:
                if link.child_frame == tree.mover(base):
                    if motion := tree.motion(bag.site.frame, base, link.stamp_ns):
                        bag.write(topic, record.time_ns, motion)
                    else:
                        plan.summary.skipped(f"poses of {base} for which TF has no way to {bag.site.frame}")


def _copy_one(record: Record, plan: Plan, bag: BagWriter) -> None:
    try:
        message = record.message()
    except SomError:
        plan.summary.skipped("corrupt messages", f"one on {record.topic}")
        return
    if record.topic in plan.rectified:
        bag.write(record.topic, record.time_ns, decode(CameraInfo, message).rectified())
    elif record.stamp_ns == 0 and record.time_ns > 10**10:
        plan.summary.assumed(f"the time of recording for the zero stamps on {record.topic}")
        bag.copy(record.stamped(record.time_ns))
    else:
        bag.copy(record)
