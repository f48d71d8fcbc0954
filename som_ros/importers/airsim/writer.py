"""A recording's poses, images and scans onto their topics."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.messages import Stamped
from som_ros.core.sensors import OPTICAL_AXES, Cloud, ColourImage, Odometry
from som_ros.importers.airsim.recording import Capture, Kind, MismatchError, Recording, Stream
from som_ros.importers.airsim.roadside import Roadside
from som_ros.importers.airsim.sensors import Sensors, optical_frame
from som_ros.importers.airsim.tracks import Track
from som_ros.importers.pictures import copy_picture
from som_ros.importers.summary import Summary
from som_ros.importers.text import ros_name
from som_ros.recording.bag import BagWriter
from som_ros.recording.codec import decode, header_fields
from som_ros.recording.record import Record

_DEEPEST, _SKY = 65.535, 1000.0  # m
_NOUNS = {
    Kind.SCAN: "scans",
    Kind.COLOUR: "colour images",
    Kind.PLANAR: "planar depth images",
    Kind.PERSPECTIVE: "perspective depth images, made planar,",
}


def odometry(recording: Recording, vehicle: str) -> Iterator[tuple[str, Stamped]]:
    """Without poses it is in the vehicle's own frame, which no stage mistakes for a place."""
    topic, body = f"{ros_name(vehicle)}/{topics.ODOMETRY}", _body_frame(vehicle)
    if isinstance(place := recording.places.get(vehicle), Track):
        yield from ((topic, replace(motion, child_frame=body)) for motion in place)
    for stamp_ns, speed in sorted(recording.speeds.get(vehicle, {}).items()):
        linear = np.array([speed, 0, 0])
        yield topic, Odometry(stamp_ns=stamp_ns, frame=body, child_frame=body, pose=Pose(), linear=linear)


def _body_frame(vehicle: str) -> str:
    return f"{ros_name(vehicle)}/base_link"


class CaptureWriter:
    def __init__(
        self,
        bag: BagWriter,
        recording: Recording,
        sensors: Sensors,
        roadside: Roadside | None,
        summary: Summary,
    ) -> None:
        self._bag, self._recording, self._sensors, self._summary = bag, recording, sensors, summary
        self._at_root = set(roadside.mounts if roadside else ())
        self._written: Counter[Stream] = Counter()
        self._seen: set[tuple[Stream, int]] = set()

    def write(self, capture: Capture) -> None:
        stream = capture.stream
        if (stream, capture.stamp_ns) in self._seen:
            self._summary.skipped("images or scans that repeat their sensor's stamp", capture.label)
        elif (
            stream.kind == Kind.PERSPECTIVE and stream._replace(kind=Kind.PLANAR) in self._recording.stamps_ns
        ):
            self._summary.skipped("perspective depth images of a camera with planar ones", capture.label)
        else:
            self._seen.add((stream, capture.stamp_ns))
            write = {Kind.SCAN: self._scan, Kind.COLOUR: self._colour}.get(stream.kind, self._depth)
            try:
                self._written[stream] += write(capture)
            except MismatchError:
                raise
            except SomError as error:
                things = "scans" if stream.kind == Kind.SCAN else "images"
                self._summary.skipped(f"{things} that are damaged or cut short", error)

    def finish(self) -> int:
        """Write the cameras' mounts, say what was written, and give the number of captures."""
        written, mounts = sorted(+self._written), {}
        for stream in written:
            count, noun = self._written[stream], _NOUNS[stream.kind]
            self._summary.found(f"{stream}: {count} {noun} for {self._topics(stream)[0]}")
            if stream.kind == Kind.SCAN or stream in self._at_root:
                continue
            if (camera := self._recording.cameras[stream]).held:
                self._summary.found(f"no mount for {stream}, as its Gimbal turns it")
            elif camera.is_placed:
                optical = camera.mount @ Pose(quaternion=Rotation.from_matrix(OPTICAL_AXES).as_quat())
                mounts[_body_frame(stream.vehicle), optical_frame(stream)] = optical
            else:
                self._summary.found(f"no mount for {stream}")
        if mounts:
            self._write_mounts(mounts, min(stamp_ns for _, stamp_ns in self._seen))
        for things, kinds in (
            ("images", (Kind.COLOUR, Kind.PLANAR, Kind.PERSPECTIVE)),
            ("scans", (Kind.SCAN,)),
        ):
            if not any(stream.kind in kinds for stream in written):
                self._summary.found(f"no {things}")
        return self._written.total()

    def _write_mounts(self, mounts: dict[tuple[str, str], Pose], stamp_ns: int) -> None:
        transforms = [
            header_fields(stamp_ns, parent)
            | {
                "child_frame_id": child,
                "transform": {
                    "translation": dict(zip("xyz", pose.position.tolist(), strict=True)),
                    "rotation": dict(zip("xyzw", pose.quaternion.tolist(), strict=True)),
                },
            }
            for (parent, child), pose in mounts.items()
        ]
        self._bag.copy(Record.of("tf_static", stamp_ns, "tf2_msgs/msg/TFMessage", {"transforms": transforms}))

    def _topics(self, stream: Stream) -> tuple[str, str]:
        """Where a stream goes, and its calibration if it has one."""
        vehicle, sensor = ros_name(stream.vehicle), ros_name(stream.sensor)
        if stream.kind == Kind.SCAN:  # A terminal has one LiDAR.
            is_first = stream == self._recording.streams(stream.vehicle, Kind.SCAN)[0]
            return f"{vehicle if is_first else f'{vehicle}/{sensor}'}/{topics.POINTS}", ""
        data, info = (topics.DEPTH, topics.DEPTH_INFO) if stream.kind else (topics.IMAGE, topics.CAMERA_INFO)
        if stream in self._at_root:
            return data, info
        data, info = (f"{vehicle}/{sensor}/{topic.removeprefix('camera/')}" for topic in (data, info))
        return data, info

    def _colour(self, capture: Capture) -> bool:
        (stamp_ns, stream, source), bag = capture, self._bag
        (topic, info_topic), frame = self._topics(stream), optical_frame(stream)
        if isinstance(source, Path):
            # The calibration must come first, but needs the size, so it is stored a moment earlier.
            size = copy_picture(bag, topic, stamp_ns, frame, source, self._summary)
        else:
            image = replace(decode(ColourImage, source.message()), stamp_ns=stamp_ns, frame=frame)
            bag.write(topic + topics.COMPRESSED, stamp_ns, image)
            size = image.pixels.shape[1], image.pixels.shape[0]
        if size:
            bag.write(info_topic, max(stamp_ns - 1, 0), self._sensors.calibration(capture, *size))
        return bool(size)

    def _depth(self, capture: Capture) -> bool:
        (image, info), (topic, info_topic) = self._sensors.depth(capture), self._topics(capture.stream)
        sky, far = (int((image.metres > limit).sum()) for limit in (_SKY, _DEEPEST))
        self._summary.skipped(f"depth pixels beyond the {_DEEPEST} m that a bag holds", count=far - sky)
        self._summary.skipped("depth pixels of sky", count=sky)
        self._bag.write(info_topic, capture.stamp_ns, info)
        self._bag.write(topic + topics.COMPRESSED_DEPTH, capture.stamp_ns, image)
        return True

    def _scan(self, capture: Capture) -> bool:
        stamp_ns, stream, _ = capture
        place, name = self._recording.places.get(stream.vehicle), ros_name(stream.vehicle)
        motion = place.at(stamp_ns) if place else None
        if motion is None and (place or self._sensors.scan_frame(stream) == "world"):
            self._summary.skipped("scans at times for which there is no pose", capture.label)
            return False
        points = self._sensors.scan(capture, motion.pose if motion else None)
        # The front-end cannot wait for the next row of a slow log, so each scan brings its own pose.
        if motion and isinstance(place, Track) and stamp_ns not in place.stamps_ns:
            motion = replace(motion, child_frame=_body_frame(stream.vehicle))
            self._bag.write(f"{name}/{topics.ODOMETRY}", stamp_ns, motion)
        cloud = Cloud(stamp_ns=stamp_ns, frame=f"{name}/{ros_name(stream.sensor)}", points=points)
        self._bag.write(self._topics(stream)[0], stamp_ns, cloud)
        return True
