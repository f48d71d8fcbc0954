"""Starting and stopping ROS in a process, and the entry point of every node's executable."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from som_ros.core.errors import SomError
from som_ros.nodes.stage_node import StageNode


@contextmanager
def ros(arguments: Sequence[str] = ()) -> Iterator[None]:
    """Signals raise KeyboardInterrupt, in place of rclpy closing the context under a callback."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
    try:
        yield
    finally:
        rclpy.try_shutdown()


def spin(nodes: Sequence[Node]) -> None:
    """Serve some nodes until SIGINT or SIGTERM."""
    executor, stopping = SingleThreadedExecutor(), []
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda received, _: stopping.append(received))
    for node in nodes:
        executor.add_node(node)
    while not stopping:
        executor.spin_once(timeout_sec=0.2)
    for node in nodes:
        node.destroy_node()


def main(name: str, arguments: Sequence[str]) -> int:
    try:
        with ros(arguments):
            if name == "player":
                from som_ros.nodes.player import Player  # It alone needs rosbags.

                Player().play()
            else:
                spin([StageNode(name)])
    except SomError as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        pass
    return 0
