"""Taking all that waits on a subscription, so that under overload the newest wins."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rclpy.subscription import Subscription

from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import Csi, Result, Stamped, VehiclePosition
from som_ros.core.sensors import FRAMES, Detections2D, Detections3D
from som_ros.graph.losses import Losses
from som_ros.nodes.qos import BURST
from som_ros.recording.codec import read_time

_REPLACEABLE = (
    *FRAMES,
    Detections2D,
    Detections3D,
    Csi,
    VehiclePosition,
    Result,
)  # Unlike a pose or a report.


def worth_handling(kind: type[Stamped], heard: list[Any]) -> list[Any]:
    """Of one input's messages that have waited together: each vehicle's newest, if that replaces the rest."""
    if len(heard) < 2 or not issubclass(kind, _REPLACEABLE):
        return heard
    newest = {getattr(message, "vehicle_id", ""): message for message in heard}
    return [message for message in heard if newest[getattr(message, "vehicle_id", "")] is message]


class Inbox:
    def __init__(
        self,
        node: Any,
        ros_type: Any,
        port: str,
        profile: Any,
        kind: type[Stamped],
        take: Callable[[list[Any], list[Any], int, str], None],
    ) -> None:
        """`take` gets what was heard, what is worth handling, how many never arrived, and what told so."""
        self._node, self._take, self._losses = node, take, Losses()
        self._kind, self._is_periodic = kind, issubclass(kind, FRAMES)
        # Humble tells a callback nothing about its message.
        callback = (
            self._drain if hasattr(Subscription, "CallbackType") else lambda first: self._drain(first, {})
        )
        self.subscription = node.create_subscription(ros_type, port, callback, profile)

    def _drain(self, first: Any, info: dict[str, Any]) -> None:
        heard, subscription = [first], self.subscription
        with subscription.handle:
            while len(heard) < BURST and (
                taken := subscription.handle.take_message(subscription.msg_type, False)
            ):
                heard.append(taken[0])
                info = taken[1]
        stamps = [read_time(m.header.stamp) / NANOSECONDS for m in heard] if self._is_periodic else []
        lost = self._losses.count(len(heard), info.get("publication_sequence_number"), stamps)
        if lost and self._node.count_publishers(subscription.topic_name) > 1:  # Each counts for itself.
            lost = 0
        self._take(heard, worth_handling(self._kind, heard), lost, self._losses.basis)
