"""The second pass over a foreign bag, which writes what the plan says."""

from __future__ import annotations

from dataclasses import replace

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.progress import progress
from som_ros.core.sensors import CameraInfo, Cloud, Odometry, Transforms
from som_ros.core.transforms import TransformTree
from som_ros.graph.clocks import apart
from som_ros.importers.rosbag.plan import Plan
from som_ros.importers.rosbag.survey import links_in, moving_link
from som_ros.recording.bag import BagWriter
from som_ros.recording.codec import decode
from som_ros.recording.record import Record
from som_ros.recording.storage import Storage


def write_constants(plan: Plan, bag: BagWriter) -> None:
    """The mounts and the calibrations, first: what is latched may have been recorded late."""
    start_ns = max(min(stream.first_ns for stream in plan.survey.streams.values()) - 1, 0)
    if (fixed := plan.survey.fixed()).links:
        bag.write(topics.TF_STATIC.lstrip("/"), start_ns, fixed)
    for stream in plan.survey.of(CameraInfo):
        for topic in plan.copies.get(stream.topic, ()):
            bag.write(topic, start_ns, stream.first.rectified() if topic in plan.rectified else stream.first)


def copy_messages(storage: Storage, plan: Plan, bag: BagWriter) -> None:
    tree, total = plan.survey.tree(), sum(stream.count for stream in plan.survey.streams.values())
    for record in progress(storage.records(), "converting", total):
        for topic in plan.copies.get(record.topic, ()):
            try:
                _copy(record._replace(topic=topic), plan, tree, bag)
            except SomError as error:
                plan.summary.skipped(f"messages on /{record.topic} that cannot be used", f"this: {error}")
        links = tuple(filter(plan.survey.moves, links_in(record))) if plan.followed or plan.moved else ()
        tree.add(Transforms(stamp_ns=0, links=links), static=False)
        for topic, base in plan.followed.items():
            for link in links:
                if link.child_frame == moving_link(tree, bag.site.frame, base):
                    if motion := tree.motion(bag.site.frame, base, link.stamp_ns):
                        bag.write(topic, record.time_ns, motion)
                    else:
                        plan.summary.skipped(f"poses of {base} for which TF has no way to {bag.site.frame}")


def _copy(record: Record, plan: Plan, tree: TransformTree, bag: BagWriter) -> None:
    if record.stamp_ns == 0 and record.time_ns > 10**10:
        plan.summary.assumed(f"the time of recording for the zero stamps on {record.topic}")
        record = record.stamped(record.time_ns)
    message = record.message()
    if record.topic in plan.rectified:
        bag.write(record.topic, record.time_ns, decode(CameraInfo, message).rectified())
    elif record.topic not in plan.moved:
        bag.copy(record)
    else:
        source, target = plan.moved[record.topic]
        step = tree.pose(target, source, record.stamp_ns or 0)
        if step is None:
            lead = apart(((record.stamp_ns or 0) - record.time_ns) / NANOSECONDS)
            raise SomError(f"TF has no way from {source} to {target} at its stamp, {lead} its recording")
        if record.topic.endswith(topics.POINTS):
            cloud = decode(Cloud, message)
            frame = plan.aliases.get(target, target)
            bag.write(
                record.topic,
                record.time_ns,
                replace(cloud, frame=frame, points=step.apply(cloud.points)),
            )
        else:
            moving = decode(Odometry, message)
            bag.write(record.topic, record.time_ns, replace(moving, frame=target, pose=step @ moving.pose))
