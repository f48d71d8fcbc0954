"""One pass over a foreign bag: what each topic carries, and how its frames hang together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.messages import BeamReport, Csi, PathTruth, Stamped, VehiclePosition, VehicleTruth
from som_ros.core.sensors import CameraInfo, Cloud, ColourImage, DepthImage, Odometry, Transforms
from som_ros.core.transforms import TransformTree
from som_ros.recording.codec import decode, message_type
from som_ros.recording.record import Record

_KINDS: dict[str, type[Stamped]] = {
    message_type(kind, ""): kind
    for kind in (
        CameraInfo,
        Cloud,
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


@dataclass
class Stream:
    topic: str
    type_name: str
    count: int = 0
    first: Any = None  # Its first message that could be decoded, if it is of any use to us.
    fault: str = ""
    first_ns: int = 0
    last_ns: int = 0

    @property
    def frame(self) -> str:
        return str(self.first.frame.lstrip("/"))

    @property
    def is_compressed(self) -> bool:
        return self.type_name == _IMAGES[1]


class Survey:
    def __init__(self, records: Iterable[Record]) -> None:
        self.streams: dict[str, Stream] = {}
        self._links: dict[str, Odometry] = {}  # The first of each child frame.
        self._moving: set[str] = set()
        for record in records:
            stream = self.streams.setdefault(
                record.topic, Stream(record.topic, record.type_name, first_ns=record.time_ns)
            )
            stream.count, stream.last_ns = stream.count + 1, record.time_ns
            if stream.first is None and (record.type_name in _KINDS or record.type_name in _IMAGES):
                try:
                    stream.first = _decoded(record)
                except SomError as error:
                    stream.fault = str(error)
            for link in links_in(record):
                # Fixed links are often sent on /tf too, over and over. Only a change shows one that moves.
                first = self._links.setdefault(link.child_frame, link)
                if record.topic.endswith("tf_static"):
                    self._links[link.child_frame] = link
                elif np.abs(_values(link) - _values(first)).max() > 1e-6:
                    self._moving.add(link.child_frame)

    def of(self, kind: type[Stamped]) -> list[Stream]:
        return [stream for stream in self.streams.values() if type(stream.first) is kind]

    def moves(self, link: Odometry) -> bool:
        return link.child_frame in self._moving

    def tree(self) -> TransformTree:
        """With every fixed link, and where each that moves starts."""
        tree = TransformTree()
        for link in self._links.values():
            tree.add(Transforms(stamp_ns=0, links=(link,)), static=not self.moves(link))
        return tree

    def start_ns(self, frame: str) -> int:
        return self._links[frame].stamp_ns


def links_in(record: Record) -> Iterator[Odometry]:
    if _KINDS.get(record.type_name) is Transforms:
        with suppress(SomError):
            yield from decode(Transforms, record.message()).links


def _values(link: Odometry) -> Any:
    return np.append(link.pose.position, link.pose.quaternion)


def _decoded(record: Record) -> Stamped:
    message = record.message()
    if record.type_name in _KINDS:
        return decode(_KINDS[record.type_name], message)
    encoding = message.format if record.type_name == _IMAGES[1] else message.encoding
    is_depth = (
        "FC1" in encoding or "16UC1" in encoding or ("mono16" in encoding and "depth" in record.topic.lower())
    )
    return decode(DepthImage if is_depth else ColourImage, message)
