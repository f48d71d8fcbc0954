"""Results that pass between the nodes of one process as they are, which rclpy cannot do.

Through DDS each is converted to a ROS message and back, which takes as long as a small stage does.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from threading import get_ident
from typing import Any

from som_ros.core.messages import Stamped
from som_ros.nodes.messages import fill
from som_ros.nodes.qos import BURST
from som_ros.recording.codec import encode

Take = Callable[[Stamped], None]


class Mailbox:
    """Runs calls on the thread that spins a node: at once if that is the caller's, or else when it wakes."""

    def __init__(self, node: Any) -> None:
        self._calls: deque[Callable[[], None]] = deque(maxlen=BURST)
        self._waker, self._thread = node.create_guard_condition(self._empty), 0

    def post(self, take: Take, message: Stamped) -> None:
        self._calls.append(partial(take, message))
        if get_ident() == self._thread:
            self._empty()
        else:
            self._waker.trigger()

    def _empty(self) -> None:
        self._thread = get_ident()
        while self._calls:
            self._calls.popleft()()


class Sender:
    """A publisher. It bypasses DDS while all of its subscribers are in this process."""

    def __init__(self, publisher: Any) -> None:
        self.publisher, self._message = publisher, publisher.msg_type()
        self.local_takers: list[Take] = []

    def send(self, value: Stamped) -> None:
        if self.local_takers and self.publisher.get_subscription_count() <= len(self.local_takers):
            for take in self.local_takers:
                take(value)
        else:
            self.publisher.publish(fill(self._message, encode(value)))  # That sets every field anew.
