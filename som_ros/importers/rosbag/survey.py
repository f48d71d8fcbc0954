"""One pass over a foreign bag: what each topic carries, and how its frames hang together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from som_ros.core.errors import SomError
from som_ros.core.messages import BeamReport, Csi, PathTruth, Stamped, VehiclePosition, VehicleTruth
from som_ros.core.sensors import (
    CameraInfo,
    Cloud,
    ColourImage,
    DepthImage,
    Detections2D,
    Detections3D,
    Odometry,
    Transforms,
)
from som_ros.core.transforms import TransformTree, has_moved
from som_ros.recording.codec import decode, message_type
from som_ros.recording.record import Record

_KINDS: dict[str, type[Stamped]] = {
    message_type(kind, ""): kind
    for kind in (
        CameraInfo,
        Cloud,
        Detections2D,
        Detections3D,
        Odometry,
        Transforms,
        Csi,
        VehiclePosition,
        BeamReport,
        VehicleTruth,
        PathTruth,
    )
}
_IMAGES = message_type(ColourImage, ""), message_type(ColourImage, "/compressed")
_SHARED_FRAMES = "map", "world", "earth"


@dataclass
class Stream:
    topic: str
    type_name: str
    first_ns: int
    last_ns: int = 0
    count: int = 0
    first: Any = None  # Its first message that could be decoded, if it is of any use to us.
    fault: str = ""
    frame: str = ""  # As the tree knows it,
    child: str = ""  # and so the child frame of odometry.
    moves: bool = False  # Of odometry.

    @property
    def is_compressed(self) -> bool:
        return self.type_name == _IMAGES[1]


class Survey:
    def __init__(self, records: Iterable[Record]) -> None:
        self.streams: dict[str, Stream] = {}
        self._links: dict[str, Odometry] = {}  # The first of each child frame,
        self._moved: dict[str, Odometry] = {}  # and the first that is elsewhere.
        for record in records:
            self._note(
                self.streams.setdefault(record.topic, Stream(record.topic, record.type_name, record.time_ns)),
                record,
            )
            for link in links_in(record):
                if record.topic.endswith("tf_static"):
                    self._links[link.child_frame] = link
                elif has_moved(self._links.setdefault(link.child_frame, link).pose, link.pose):
                    self._moved.setdefault(link.child_frame, link)
        frames = self.tree().frames
        for stream in self.streams.values():
            for name, field in ("frame", "frame"), ("child", "child_frame"):
                plain = getattr(stream.first, field, "").lstrip("/")
                spaced = (str(space / plain) for space in PurePosixPath(stream.topic).parents)
                setattr(stream, name, next((frame for frame in spaced if frame in frames), plain))

    def _note(self, stream: Stream, record: Record) -> None:
        stream.count, stream.last_ns = stream.count + 1, record.time_ns
        try:
            if stream.first is None and (record.type_name in _KINDS or record.type_name in _IMAGES):
                stream.first = _decoded(record)
            elif isinstance(stream.first, Odometry) and not stream.moves:
                stream.moves = has_moved(stream.first.pose, decode(Odometry, record.message()).pose)
        except SomError as error:
            stream.fault = str(error)

    def of(self, kind: type[Stamped]) -> list[Stream]:
        return [stream for stream in self.streams.values() if type(stream.first) is kind]

    def moves(self, link: Odometry) -> bool:
        return link.child_frame in self._moved

    def fixed(self) -> Transforms:
        return Transforms(
            stamp_ns=0, links=tuple(link for link in self._links.values() if not self.moves(link))
        )

    def tree(self) -> TransformTree:
        """With every fixed link, and the start of each that moves."""
        (tree := TransformTree()).add(self.fixed(), static=True)
        starts = [link for child, moved in self._moved.items() for link in (moved, self._links[child])]
        tree.add(Transforms(stamp_ns=0, links=tuple(starts)), static=False)
        return tree

    def start(self) -> TransformTree:
        """With every link standing where it starts."""
        (tree := TransformTree()).add(Transforms(stamp_ns=0, links=tuple(self._links.values())), static=True)
        return tree


def moving_link(tree: TransformTree, frame: str, base: str) -> str | None:
    """The child of the link by which a vehicle moves in a frame, which may hang from the vehicle."""
    return tree.mover(base) or (tree.mover(frame) if tree.path(frame, base) else None)


def links_in(record: Record) -> Iterator[Odometry]:
    """Robots with a TF topic each may all have a base_link, so their frames take their namespace."""
    space = record.topic.rpartition("/")[0]

    def own(frame: str) -> str:
        is_plain = not space or frame in _SHARED_FRAMES or frame.startswith(f"{space}/")
        return frame if is_plain else f"{space}/{frame}"

    if _KINDS.get(record.type_name) is Transforms:
        with suppress(SomError):
            for link in decode(Transforms, record.message()).links:
                yield replace(link, frame=own(link.frame), child_frame=own(link.child_frame))


def _decoded(record: Record) -> Stamped:
    message = record.message()
    if record.type_name in _KINDS:
        return decode(_KINDS[record.type_name], message)
    encoding = message.format if record.type_name == _IMAGES[1] else message.encoding
    is_depth = (
        "FC1" in encoding or "16UC1" in encoding or ("mono16" in encoding and "depth" in record.topic.lower())
    )
    return decode(DepthImage if is_depth else ColourImage, message)
