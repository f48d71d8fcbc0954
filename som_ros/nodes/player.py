"""The node that replays a bag: it publishes /clock, waits for the nodes, and can record them."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.kernel_files import start_allowance
from som_ros.core.messages import Stamped
from som_ros.core.progress import progress
from som_ros.core.sensors import FRAMES, Transforms
from som_ros.graph.graphs import external_inputs, graph_outputs, replay_graph
from som_ros.graph.node_settings import PlayerSettings
from som_ros.graph.node_spec import absolute
from som_ros.graph.pipeline import FLUSH_NS
from som_ros.graph.warm_up import COMPILED_NODES
from som_ros.nodes.messages import fill, is_installed, message_class
from som_ros.nodes.network import START_ROUTER, ZENOH, middleware
from som_ros.nodes.parameters import OVERRIDES, read_parameters
from som_ros.nodes.qos import BURST, FRAME_DEPTH, qos
from som_ros.recording.bag import Bag, BagWriter, record_bag
from som_ros.recording.codec import decode, message_type, time_fields
from som_ros.recording.placement import depends_on_tf, played

_SETTLE = 1.0  # s for the nodes to find each other, and to finish, when there are no receipts
_FLUSH = 0.5  # s of a recording that a kill may cost


class Player(Node):  # type: ignore[misc]
    """In lock step it sends one message, then waits until all that follows from it is handled."""

    def __init__(self, watch: Callable[[], None], **options: Any) -> None:
        """`watch` is called during every wait, and may raise to end it."""
        super().__init__("player", **OVERRIDES, **options)
        self._settings: PlayerSettings = read_parameters(self, PlayerSettings)[0]
        settings, self._check = self._settings, watch
        self._bag = Bag(Path(settings.bag), Path(settings.site) if settings.site else None)
        nodes = replay_graph(self._bag.site, {"beam_predictor": {"scheme": settings.scheme}}, self._bag.types)
        self._allowance = start_allowance(sum(node.name in COMPILED_NODES for node in nodes))
        self._absolute = partial(absolute, self.get_namespace())
        self._writer: BagWriter | None = None
        self._now_ns, self._flushed = 0, 0.0
        self._pending: Counter[str] = Counter()
        self._readers = Counter(self._absolute(node.topic(port)) for node in nodes for port in node.inputs)

        profile = partial(qos, reliable=True, latched=settings.lock_step)
        self._senders = {}
        for topic, kind in external_inputs(nodes).items():
            self._bag.check_type(topic, kind)
            if topic in self._bag.types.keys() - self._bag.superseded:
                if not is_installed(self._bag.types[topic]):
                    if kind is Transforms and not depends_on_tf(self._bag):
                        continue
                    package = topics.first_word(self._bag.types[topic])
                    raise SomError(
                        f"{self._bag.path} has /{topic}, which live nodes cannot take without {package}: "
                        "install that, or replay offline, with `som replay` and no --live"
                    )
                ros_type = message_class(self._bag.types[topic])
                own = profile(depth=FRAME_DEPTH if kind in FRAMES else BURST)
                own = qos(reliable=True, latched=True) if f"/{topic}" == topics.TF_STATIC else own
                self._senders[topic] = self.create_publisher(ros_type, topic, own)
        clock = message_class("rosgraph_msgs/msg/Clock")
        self._clock_sender = self.create_publisher(clock, "/clock", qos(reliable=True))
        self._ticks = [
            self.create_publisher(clock, node.tick_topic, profile()) for node in nodes if settings.lock_step
        ]
        self._readers.update(tick.topic_name for tick in self._ticks)
        self.create_subscription(
            message_class("som_ros/msg/Receipt"), topics.RECEIPTS, self._take_receipt, profile()
        )
        for topic, sent in graph_outputs(nodes).items() if settings.record else ():
            self.create_subscription(
                message_class(message_type(sent, topic)), topic, partial(self._record, topic, sent), profile()
            )
            self._readers[self._absolute(topic)] += 1
        self._spinner = SingleThreadedExecutor(context=self.context)
        self._spinner.add_node(self)

    def play(self) -> None:
        settings = self._settings
        with ExitStack() as stack:
            if settings.record:
                self._writer = stack.enter_context(record_bag(Path(settings.record), self._bag.site))
            self._wait(
                lambda: [
                    p.topic_name
                    for p in (*self._senders.values(), *self._ticks)
                    if not p.get_subscription_count()
                ],
                self._allowance,
            )
            self._pause(0 if settings.lock_step else _SETTLE)
            self._play_once()
            while settings.loop:
                self._play_once()
            self._pause(0 if settings.lock_step else _SETTLE)

    def _play_once(self) -> None:
        started, first_ns, rate = time.monotonic(), None, self._settings.rate
        for record in progress(
            played(self._bag, self._senders), self._bag.path.name, self._bag.count(self._senders)
        ):
            if first_ns is None or record.time_ns != self._now_ns:
                first_ns = record.time_ns if first_ns is None else first_ns
                due = started + (record.time_ns - first_ns) / NANOSECONDS / rate if rate else 0
                self._pause(due - time.monotonic())
                self._advance(record.time_ns)
            record.message()  # A node would drop a corrupt message unseen, and never answer.
            self._send(self._senders[record.topic], record.data)
        self._advance(self._now_ns + FLUSH_NS)

    def _advance(self, now_ns: int) -> None:
        if others := [p.topic_name for p in self._ticks if self.count_publishers(p.topic_name) > 1]:
            raise SomError(f"another replay is publishing {others[0]}; give this one its own namespace")
        self._now_ns = now_ns
        clock = fill(self._clock_sender.msg_type(), {"clock": time_fields(now_ns)})
        self._clock_sender.publish(clock)
        for tick in self._ticks:
            self._send(tick, clock)

    def _send(self, publisher: Any, message: Any) -> None:
        publisher.publish(message)
        if self._settings.lock_step:
            self._pending[publisher.topic_name] += self._readers[publisher.topic_name]
            # A count goes below zero when a receipt overtakes the one that announces its message.
            self._wait(lambda: [topic for topic, count in self._pending.items() if count])
        else:
            self._watch()
            self._spinner.spin_once(timeout_sec=0)

    def _watch(self) -> None:
        self._check()
        if self._writer and time.monotonic() - self._flushed > _FLUSH:
            self._writer.flush()
            self._flushed = time.monotonic()

    def _take_receipt(self, receipt: Any) -> None:
        self._pending[receipt.handled] -= 1
        for topic in receipt.published:
            self._pending[topic] += self._readers[topic]

    def _record(self, topic: str, kind: type[Stamped], message: Any) -> None:
        assert self._writer
        self._writer.write(topic, self._now_ns, decode(kind, message))
        self._pending[self._absolute(topic)] -= 1

    def _wait(self, outstanding: Callable[[], list[str]], allowance: float = 0.0) -> None:
        timeout = self._settings.timeout + allowance
        deadline = time.monotonic() + timeout
        while names := outstanding():
            self._watch()
            if time.monotonic() > deadline:
                silence = f"no node has answered on {', '.join(names)} for {timeout:g} s"
                hint = f"; they meet through a router: {START_ROUTER}" if middleware() == ZENOH else ""
                raise SomError(silence + hint)
            self._spinner.spin_once(timeout_sec=0.05)

    def _pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._watch()
            self._spinner.spin_once(timeout_sec=min(left, 0.05))
