"""Which of a foreign bag's streams are a pole's sensors, and the name and the topics that each gets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from som_ros.core import topics
from som_ros.core.messages import Csi, Stamped
from som_ros.core.sensors import (
    CameraInfo,
    Cloud,
    ColourImage,
    DepthImage,
    Detections2D,
    Detections3D,
    Odometry,
)
from som_ros.core.site import TAKEN_NAMES
from som_ros.core.transforms import BASE_NAMES, TransformTree
from som_ros.graph.graphs import is_rectified
from som_ros.importers.rosbag.plan import Plan, nearest, only, own_part
from som_ros.importers.rosbag.survey import Stream
from som_ros.importers.rosbag.vehicles import lidar_clouds

_CAMERAS = {
    "camera": (topics.IMAGE, topics.COMPRESSED, "--camera-info", topics.CAMERA_INFO),
    "depth": (topics.DEPTH, topics.COMPRESSED_DEPTH, "--depth-info", topics.DEPTH_INFO),
}


class Found(NamedTuple):
    kind: str
    stream: Stream  # The one whose frame is the sensor's.


class PoleSensors:
    """Finds them as it is made, and adds their topics to the plan."""

    def __init__(self, plan: Plan, tree: TransformTree, frame: str, *, has_radio: bool) -> None:
        self._plan, self._tree, self._frame = plan, tree, frame
        self.found: dict[str, Found] = {}  # by name
        arrays = self._apart(plan.named("--csi", Csi), "--csi")
        self._has_radio = has_radio or bool(arrays)
        self._take_cameras()
        for stream in (depths := self._apart(self._fixed("--depth", DepthImage), "--depth")):
            self._take_images(self._add("depth", stream, depths), stream)
        for stream in arrays:
            plan.take(stream, topics.of_sensor(self._add("csi", stream, arrays), topics.CSI))
        self._take_detections()
        for stream in (clouds := self._clouds()):
            plan.lidars[stream.topic] = name = self._add("lidar", stream, clouds)
            plan.take(stream, topics.of_sensor(name, topics.POINTS))

    def _take_cameras(self) -> None:
        """Boxes go with the images of their frame or, if they name none, with the nearest."""
        images = self._apart(self._fixed("--image", ColourImage), "--image")
        boxes: dict[str, list[Stream]] = {stream.topic: [] for stream in images}
        for stream in self._fixed("--camera-detections", Detections2D):
            alike = [each for each in images if each.frame == stream.frame or not self._is_placed(stream)]
            own = only(nearest(alike, stream.topic), "--image") or stream
            boxes.setdefault(own.topic, []).append(stream)
        cameras = [self._plan.survey.streams[topic] for topic in boxes]
        self._apart(cameras[len(images) :], "--camera-detections")
        for stream in cameras:
            self._take_images(name := self._add("camera", stream, cameras), stream)
            if found := only(boxes[stream.topic], "--camera-detections"):
                self._plan.take(found, topics.of_sensor(name, topics.CAMERA_DETECTIONS))

    def _take_images(self, name: str, stream: Stream) -> None:
        """With their calibration. Of a camera that has only boxes, that alone."""
        plan, (port, suffix, option, info_port) = self._plan, _CAMERAS[self.found[name].kind]
        if not isinstance(stream.first, Detections2D):
            plan.take(stream, topics.of_sensor(name, port + suffix * stream.is_compressed))
        infos = plan.named(option, CameraInfo)
        infos = nearest([info for info in infos if info.frame == stream.frame] or infos, stream.topic)
        if info := only(infos, option):
            plan.take(info, topic := topics.of_sensor(name, info_port))
            plan.rectified |= {topic} if is_rectified(stream.topic) else set()
        else:
            plan.summary.found(f"no CameraInfo for /{stream.topic}, so its front-end can only say so")

    def _take_detections(self) -> None:
        streams = self._fixed("--detections", Detections3D)
        if not self._plan.choices.get("--detections"):
            streams = [stream for stream in streams if not stream.topic.endswith(topics.TRACK_DETECTIONS)]
            if len({stream.frame for stream in streams}) < len(streams):  # One may be another's, tracked.
                only(streams, "--detections")
        for stream in streams:
            self._plan.take(
                stream, topics.of_sensor(self._add("detections", stream, streams), topics.DETECTIONS)
            )

    def _clouds(self) -> list[Stream]:
        """A LiDAR that stands still is a pole's if the bag has anything else of a pole."""
        plan, tree = self._plan, self._tree
        if plan.choices.get("--pole-points"):
            return plan.named("--pole-points", Cloud)
        clouds = lidar_clouds(plan, tree) if self.found or self._has_radio else []
        tracked = {stream.child for stream in plan.survey.of(Odometry)}
        if self._has_radio and len(clouds) == 1 and not tracked and not any(map(tree.mover, tree.frames)):
            return clouds

        def is_fixed(cloud: Stream) -> bool:
            on_vehicle = any(
                name in tracked or BASE_NAMES.search(name) for name in tree.ancestry(cloud.frame)
            )
            return self._is_placed(cloud) and not tree.mover(cloud.frame) and not on_vehicle

        return self._apart([cloud for cloud in clouds if is_fixed(cloud)], "--pole-points")

    def _fixed(self, option: str, kind: type[Stamped]) -> list[Stream]:
        """The streams that an option names, or else those of its kind that no vehicle carries."""
        plan, streams = self._plan, self._plan.named(option, kind)
        if plan.choices.get(option):
            return streams
        driving = any(stream.moves for stream in plan.survey.of(Odometry)) and not self._has_radio
        carried = [s for s in streams if self._tree.mover(s.frame) or (driving and not self._is_on_map(s))]
        for stream in carried:
            sensor = "sensor" if kind is Detections3D else "camera"
            stream.fault = f"a vehicle carries this {sensor}; {option} takes it as the roadside unit's"
        return [stream for stream in streams if stream not in carried]

    def _is_on_map(self, stream: Stream) -> bool:
        """A vehicle's own detections may be in the map's frame, so that one alone tells nothing."""
        ancestry, courses = self._tree.ancestry(stream.frame), self._plan.survey.of(Odometry)
        return any(c.frame in ancestry[1:] for c in courses) and not any(c.child in ancestry for c in courses)

    def _is_placed(self, stream: Stream) -> bool:
        return self._frame in self._tree.ancestry(stream.frame)[1:]

    def _apart(self, streams: list[Stream], option: str) -> list[Stream]:
        """Several are as many sensors if the user names them, or if TF places each by a frame of its own."""
        frames = {stream.frame for stream in streams if self._is_placed(stream)}
        if len(frames) < len(streams) and not self._plan.choices.get(option):
            only(streams, option)
        return streams

    def _add(self, kind: str, stream: Stream, all_of_kind: Sequence[Stream]) -> str:
        """Its name. The first of a kind is named after that, and any other after its topic."""
        name = kind
        if name in self.found:
            stem = own_part(stream.topic, [each.topic for each in all_of_kind])
            others = (f"{stem}_{kind}{number or ''}" for number in range(len(self.found) + 1))
            taken = {*TAKEN_NAMES, *self.found, "rsu", "ego", "receiver"}
            name = next(each for each in (stem, *others) if each not in taken)
        self.found[name] = Found(kind, stream)
        return name
