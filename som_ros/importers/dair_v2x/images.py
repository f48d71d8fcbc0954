"""One side's images, each with its calibration."""

from __future__ import annotations

from som_ros.core import topics
from som_ros.core.progress import progress
from som_ros.core.sensors import CameraInfo
from som_ros.importers.dair_v2x.calibration import read_camera
from som_ros.importers.dair_v2x.index import Frame, Side
from som_ros.importers.pictures import copy_picture
from som_ros.importers.summary import Summary
from som_ros.recording.bag import BagWriter

OPTICAL = "camera_optical"


def has_camera(side: Side, frame: Frame) -> bool:
    return side.has(frame.image, frame.intrinsics, frame.to_camera)


def write_images(bag: BagWriter, side: Side, namespace: str, summary: Summary) -> int:
    """Says how many there were."""
    count, optical, last_ns = 0, topics.under(namespace, OPTICAL), None
    for frame in progress(side.frames, "images"):
        stamp_ns = (frame.image_timestamp or frame.pointcloud_timestamp) * 1000
        if not has_camera(side, frame):
            cause = "have no calibration" if side.has(frame.image) else "are missing"
            summary.skipped(f"images of {side.folder.name} that {cause}", frame.image)
        elif stamp_ns == last_ns:
            summary.skipped("images that repeat the one before", frame.image)
        elif size := copy_picture(
            bag, topics.under(namespace, topics.IMAGE), stamp_ns, optical, side.folder / frame.image, summary
        ):
            intrinsics = read_camera(side, frame).intrinsics
            info = CameraInfo(
                stamp_ns=stamp_ns, frame=optical, width=size[0], height=size[1], intrinsics=intrinsics
            )
            # The calibration has to be there when its image comes.
            bag.write(topics.under(namespace, topics.CAMERA_INFO), stamp_ns - 1, info)
            count, last_ns = count + 1, stamp_ns
    if count:
        summary.found(f"{count} images of {side.folder.name}")
    return count
