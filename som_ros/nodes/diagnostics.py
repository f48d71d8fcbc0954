"""A node's health on /diagnostics and in its log."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from typing import Any

from rclpy.qos import QoSCompatibility, qos_check_compatible

from som_ros.core import topics
from som_ros.graph.arguments import Network
from som_ros.graph.health import Health, Level
from som_ros.nodes.messages import fill, message_class, type_name_of
from som_ros.nodes.network import who_is_unheard
from som_ros.nodes.qos import qos
from som_ros.recording.codec import header_fields

_OUR_PICTURES = topics.ANNOTATED, topics.LIDAR_VOXELS, topics.SCATTERER_POINTS
_REMINDER = 600.0  # s after which a lasting problem is logged again


class Diagnostics:
    def __init__(self, node: Any, hardware: str, subscriptions: Mapping[str, Any], network: Network) -> None:
        self._node, self._hardware, self._subscriptions = node, hardware, subscriptions
        kind = message_class("diagnostic_msgs/msg/DiagnosticArray")
        self._sender = node.create_publisher(kind, topics.DIAGNOSTICS, qos(reliable=True, depth=10))
        self._unheard = who_is_unheard(network)
        self._logged: dict[str, float] = {}

    def publish(self, health: Health, state: str, waiting: str, estimates: Mapping[str, str]) -> None:
        now = time.monotonic()
        level, problems, values = health.report(now, self._why_silent)
        if state != "active":
            level, problems = Level.WARN, [f"the node is {state}"]
        elif waiting:
            level, problems = Level.ERROR, [waiting, *problems]
        self._log(problems, now)
        shown = {"state": state, **values, **{key: str(value) for key, value in estimates.items()}}
        status = {
            "level": bytes([level]),
            "name": self._node.get_fully_qualified_name(),
            "message": "; ".join(problems) or "OK",
            "hardware_id": self._hardware,
            "values": [{"key": key, "value": value} for key, value in shown.items()],
        }
        header = header_fields(self._node.get_clock().now().nanoseconds, "")
        self._sender.publish(fill(self._sender.msg_type(), header | {"status": [status]}))

    def _log(self, problems: list[str], now: float) -> None:
        """Each problem once, whatever its numbers. An empty road's silence comes and goes all night."""
        self._logged = {kind: when for kind, when in self._logged.items() if now - when < _REMINDER}
        for problem in problems:
            if (kind := re.sub(r"\b[\d.]+\b", "", problem)) not in self._logged and len(self._logged) < 100:
                self._logged[kind] = now
                self._node.get_logger().warning(problem)

    def _why_silent(self, topic: str) -> str:
        subscription = self._subscriptions[topic]
        wanted, publishers = (
            type_name_of(subscription.msg_type),
            self._node.get_publishers_info_by_topic(topic),
        )
        if not publishers:
            known = self._node.get_topic_names_and_types()
            others = [name for name, types in known if wanted in types and self._node.count_publishers(name)]
            others = [name for name in others if not name.endswith(_OUR_PICTURES)]
            return "nobody publishes it" + (
                f"; of that type there are {', '.join(others[:4])}" if others else self._unheard
            )
        if all(publisher.topic_type != wanted for publisher in publishers):
            return f"it is a {publishers[0].topic_type}, not a {wanted}"
        verdicts = [qos_check_compatible(p.qos_profile, subscription.qos_profile) for p in publishers]
        if all(verdict == QoSCompatibility.ERROR for verdict, _ in verdicts):
            return f"its QoS is incompatible ({verdicts[0][1].strip(' ;')}); see the parameter `reliable`"
        lost = (
            ", or its frames are too large for its DDS profile"
            if "Image" in wanted or "Cloud" in wanted
            else ""
        )
        return f"{publishers[0].node_name} sends nothing on it{lost}"
