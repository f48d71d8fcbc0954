"""Results that pass between the nodes of one process as they are, which rclpy cannot do.

Through DDS each is converted to a ROS message and back, which takes as long as a small stage does.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from threading import get_ident
from typing import Any

from som_ros.core.messages import Stamped
from som_ros.nodes.messages import fill
from som_ros.nodes.qos import BURST
from som_ros.recording.codec import encode

_BATCH = 16  # results that wait at most, so that the next stage is not starved by a long burst
Take = Callable[[list[Stamped]], None]


class Mailbox:
    """A node's. It is emptied on the node's own thread, and hands over each input's results together.

    A stage that takes a burst in one go keeps its code in the processor's cache, and is faster.
    """

    def __init__(self, node: Any) -> None:
        self.waiting: deque[tuple[Take, Stamped]] = deque(maxlen=2 * BURST)
        self._waker, self._thread = node.create_guard_condition(self._empty), 0

    def deliver(self) -> None:
        if get_ident() == self._thread:
            self._empty()
        elif self.waiting:
            self._waker.trigger()

    def _empty(self) -> None:
        self._thread = get_ident()
        by_input: dict[Take, list[Stamped]] = {}
        while self.waiting:
            take, value = self.waiting.popleft()
            by_input.setdefault(take, []).append(value)
        for take, values in by_input.items():
            take(values)


class Sender:
    """A publisher. It bypasses DDS while all of its subscribers are in this process."""

    def __init__(self, publisher: Any) -> None:
        self.publisher, self._message = publisher, publisher.msg_type()
        self.local: list[tuple[Mailbox, Take]] = []

    def send(self, value: Stamped) -> None:
        if self.local and self.publisher.get_subscription_count() <= len(self.local):
            for mailbox, take in self.local:
                mailbox.waiting.append((take, value))
                if len(mailbox.waiting) >= _BATCH:
                    mailbox.deliver()
        else:
            self.publisher.publish(fill(self._message, encode(value)))  # That sets every field anew.

    def flush(self) -> None:
        for mailbox, _ in self.local:
            mailbox.deliver()
