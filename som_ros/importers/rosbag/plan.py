"""Which of a foreign bag's topics become which of ours."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from som_ros.core.errors import SomError
from som_ros.core.messages import Stamped
from som_ros.core.topics import COMPRESSED, COMPRESSED_DEPTH
from som_ros.importers.rosbag.survey import Stream, Survey
from som_ros.importers.summary import Summary
from som_ros.importers.text import ros_name

Choices = Mapping[str, Sequence[str]]  # The topics that the user named, by option.


@dataclass
class Plan:
    survey: Survey
    choices: Choices
    summary: Summary
    copies: dict[str, list[str]] = field(default_factory=dict)  # Their topic, and ours.
    rectified: set[str] = field(default_factory=set)  # Our CameraInfo topics for such images.
    followed: dict[str, str] = field(default_factory=dict)  # Our odometry topics, and the TF frame of each.
    moved: dict[str, tuple[str, str]] = field(default_factory=dict)  # Ours that go from a frame to another.
    aliases: dict[str, str] = field(default_factory=dict)  # What copied odometry calls its vehicle.

    lidars: dict[str, str] = field(
        default_factory=dict
    )  # Their topics of a pole's LiDARs, and each one's name.

    def take(self, stream: Stream, topic: str) -> None:
        self.copies.setdefault(stream.topic, []).append(topic)
        self.summary.found(f"{stream.count} messages on /{stream.topic}, now {topic}")

    def named(self, option: str, kind: type[Stamped]) -> list[Stream]:
        """The streams that an option names, or else all of its kind."""
        streams = {stream.topic: stream for stream in self.survey.of(kind)}
        wanted = [topic.lstrip("/") for topic in self.choices.get(option, ())]
        if wrong := [topic for topic in wanted if topic not in streams]:
            known = ", ".join(f"/{topic}" for topic in streams) or "none"
            raise SomError(f"{option}: /{wrong[0]} is not among the bag's topics of that kind ({known})")
        # image_transport offers one camera both raw and compressed.
        twins = {topic + end for topic in streams for end in (COMPRESSED, COMPRESSED_DEPTH)}
        return [streams[topic] for topic in wanted or streams if wanted or topic not in twins]


def only(streams: Sequence[Stream], option: str) -> Stream | None:
    if len(streams) > 1:
        raise SomError(f"which one? Give {option} with one of {', '.join(f'/{s.topic}' for s in streams)}")
    return streams[0] if streams else None


def nearest(streams: Sequence[Stream], topic: str) -> list[Stream]:
    """Those whose namespace has most in common with a topic's."""
    spaces = PurePosixPath(topic).parents
    shared = [
        sum(PurePosixPath(stream.topic).is_relative_to(space) for space in spaces) for stream in streams
    ]
    return [stream for stream, count in zip(streams, shared, strict=True) if count == max(shared)]


def own_part(topic: str, all_topics: list[str]) -> str:
    """The first part of a topic that tells it from the others."""
    others = [other.split("/") for other in all_topics if other != topic]
    parts = topic.split("/")
    own = (
        part
        for index, part in enumerate(parts)
        if any(other[index : index + 1] != [part] for other in others)
    )
    return ros_name(next(own, parts[0]))
