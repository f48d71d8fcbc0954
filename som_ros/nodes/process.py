"""Starting and stopping ROS in a process, and the entry point of every node's executable."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

import cv2
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from som_ros.core.errors import SomError
from som_ros.core.files import CONFIG
from som_ros.core.memory import settle_memory
from som_ros.nodes.stage_node import StageNode

PROFILES = "FASTRTPS_DEFAULT_PROFILES_FILE"


@contextmanager
def ros(arguments: Sequence[str] = (), profile: str = "fastdds.xml") -> Iterator[Callable[[], None]]:
    """Yields a function that raises KeyboardInterrupt once SIGINT or SIGTERM has come.

    Raised at any other point, it could leave one of rclpy's locks held, and the shutdown hanging.
    The Fast DDS profile is used unless the user has one.
    """
    received: list[int] = []
    stops = signal.SIGINT, signal.SIGTERM
    previous = {stop: signal.signal(stop, lambda number, _: received.append(number)) for stop in stops}

    def check() -> None:
        if received:
            raise KeyboardInterrupt

    if not os.environ.keys() & {PROFILES, "FASTDDS_DEFAULT_PROFILES_FILE"}:
        os.environ[PROFILES] = str(CONFIG / profile)
    rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
    try:
        yield check
    finally:
        rclpy.try_shutdown()
        for stop, handler in previous.items():
            signal.signal(stop, handler)


def spin(groups: Sequence[Sequence[Node]], check: Callable[[], None]) -> None:
    """Serve each group of nodes on a thread of its own, until `check` says to stop or one of them fails."""
    cv2.setNumThreads(1)  # Its pool would only fight the other nodes for their cores.
    settle_memory()
    stop = threading.Event()
    with ThreadPoolExecutor(len(groups)) as pool:
        threads = [pool.submit(_serve, nodes, stop) for nodes in groups]
        try:
            while not wait(threads, 0.1, FIRST_COMPLETED).done:
                check()
        except KeyboardInterrupt:
            pass
        finally:
            stop.set()
    for thread in threads:
        thread.result()


def _serve(nodes: Sequence[Node], stop: threading.Event) -> None:
    executor = SingleThreadedExecutor()
    for node in nodes:
        executor.add_node(node)
    while not stop.is_set():
        try:
            executor.spin_once(timeout_sec=0.2)
        except (RuntimeError, UnicodeError) as error:  # rclpy's, for bytes that are no message.
            nodes[0].get_logger().error(f"dropped a message: {error}", throttle_duration_sec=10.0)
    for node in nodes:
        node.destroy_node()


def main(name: str, arguments: Sequence[str]) -> int:
    try:
        with suppress(KeyboardInterrupt), ros(arguments) as check:
            if name == "player":
                from som_ros.nodes.player import Player  # It alone needs rosbags.

                Player(check).play()
            else:
                spin([[StageNode(name)]], check)
    except SomError as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 1
    return 0
