"""Sensors and a radio for a live graph: a node that publishes records on time, and notes the answers."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor

from som_ros.core.memory import settle_memory
from som_ros.core.messages import Stamped
from som_ros.nodes.inbox import Inbox
from som_ros.nodes.messages import message_class
from som_ros.nodes.qos import BURST, qos
from som_ros.recording.codec import message_type
from som_ros.recording.record import Record


class Rig:
    def __init__(self, namespace: str, check: Callable[[], None]) -> None:
        self.node, self._check = rclpy.create_node("rig", namespace=namespace), check
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._senders: dict[str, Any] = {}
        settle_memory()

    def listen(self, topic: str, kind: type[Stamped]) -> list[tuple[float, Any]]:
        """A list that grows by each message, with the steady time of its arrival."""
        heard: list[tuple[float, Any]] = []
        ros_type = message_class(message_type(kind, topic))
        Inbox(
            self.node,
            ros_type,
            topic,
            qos(reliable=True),
            kind,
            lambda all_, *_: heard.extend((time.monotonic(), m) for m in all_),
        )
        return heard

    def send(self, records: Iterable[Record]) -> float:
        """By best effort, as drivers do. Gives the steady time at which the last went out."""
        for record in records:
            if record.topic not in self._senders:
                profile = qos(reliable=False, depth=5 if len(record.data) > 100_000 else BURST)
                self._senders[record.topic] = self.node.create_publisher(
                    message_class(record.type_name), record.topic, profile
                )
            self._senders[record.topic].publish(record.data)
        return time.monotonic()

    def wait_until(self, moment: float) -> None:
        while True:
            self._check()
            self._executor.spin_once(timeout_sec=max(moment - time.monotonic(), 0))
            if time.monotonic() >= moment:
                return
