"""The node around any stage: it converts a message, calls the stage, and publishes the answers."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from rclpy.clock import Clock, ClockType

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.messages import Result, Status
from som_ros.core.sensors import FRAMES, CameraInfo
from som_ros.core.site import load_site
from som_ros.graph.graphs import STAGES, NodeSpec
from som_ros.graph.node_settings import NodeSettings
from som_ros.graph.stage import Outputs
from som_ros.nodes.messages import fill, message_class
from som_ros.nodes.parameters import ConfiguredNode
from som_ros.nodes.qos import qos
from som_ros.recording.codec import decode_or_flag, encode, message_type, read_time

_TICK = 0.01  # s


class StageNode(ConfiguredNode):
    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self._kind = kind = STAGES[name]
        shared, settings = self.configure(NodeSettings, kind.settings_type)
        if not shared.site:
            raise SomError(f"{name} needs the parameter `site`, the path of a site file")
        self._runner = NodeSpec(name, settings).runner(load_site(Path(shared.site)))
        self._lock_step = shared.lock_step

        steady = Clock(clock_type=ClockType.STEADY_TIME)
        sending = qos(reliable=True, lock_step=shared.lock_step)
        self._senders = {
            port: self.create_publisher(message_class(message_type(sent, port)), port, sending)
            for port, sent in kind.outputs.items()
        }
        for port, taken in kind.inputs.items():
            topic = self.resolve_topic_name(port)
            # Front-ends always send reliably, but one that is far off over a radio must not stall us.
            reliable = shared.reliable or (issubclass(taken, Result) and port != topics.LIDAR_FEATURES)
            profile = qos(reliable=reliable, lock_step=shared.lock_step, frames=taken in FRAMES)
            self.create_subscription(
                message_class(message_type(taken, topic)), port, partial(self._take, port, topic), profile
            )
        if not shared.lock_step and CameraInfo in kind.inputs.values():
            self._latch_timer = self.create_timer(0.5, self._find_latched, clock=steady)
        if shared.lock_step:
            self._receipts = self.create_publisher(
                message_class("som_ros/msg/Receipt"), topics.RECEIPTS, sending
            )
            self._tick_topic = self.resolve_topic_name(f"~/{topics.TICK}")
            self.create_subscription(
                message_class("rosgraph_msgs/msg/Clock"), self._tick_topic, self._step, sending
            )
        elif kind.waits:
            self.create_timer(_TICK, self._tick, clock=steady)

    def _find_latched(self) -> None:
        """A calibration that was published once, before we started, reaches only a reader that asks for it.

        Asking a publisher that does not latch would be a QoS mismatch, so we look first.
        """
        port = next(port for port, taken in self._kind.inputs.items() if taken is CameraInfo)
        topic, latched = self.resolve_topic_name(port), qos(reliable=True, lock_step=True)
        if any(
            found.qos_profile.durability == latched.durability
            for found in self.get_publishers_info_by_topic(topic)
        ):
            ros_type = message_class(message_type(CameraInfo, topic))
            self.create_subscription(ros_type, port, partial(self._take, port, topic), latched)
            self._latch_timer.cancel()

    def _tick(self) -> None:
        self._send(self._runner.tick(self.get_clock().now().nanoseconds))

    def _step(self, tick: Any) -> None:
        self._send(self._runner.tick(read_time(tick.clock)), self._tick_topic)

    def _take(self, port: str, topic: str, message: Any) -> None:
        if not self._lock_step:
            self._tick()
        self._send(self._runner.receive(port, decode_or_flag(self._kind.inputs[port], message)), topic)

    def _send(self, outputs: Outputs, handled: str = "") -> None:
        for port, value in outputs:
            publisher = self._senders[port]
            publisher.publish(fill(publisher.msg_type(), encode(value)))
            if isinstance(value, Result) and value.status == Status.INVALID:
                self.get_logger().warning(f"invalid {port}: {value.reason}", throttle_duration_sec=10.0)
        if self._lock_step:
            published = [self._senders[port].topic_name for port, _ in outputs]
            self._receipts.publish(self._receipts.msg_type(handled=handled, published=published))
