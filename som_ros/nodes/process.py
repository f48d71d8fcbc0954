"""Starting and stopping ROS in a process."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager

import cv2
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from som_ros.core.memory import settle_memory
from som_ros.graph.arguments import Network
from som_ros.nodes import network as reach

_NICE = 10  # Such a thread gets a tenth of a core that another wants.


@contextmanager
def ros(
    arguments: Sequence[str] = (), network: Network = Network.LOCAL, *, frames: bool = False
) -> Iterator[Callable[[], None]]:
    """Yields a function that raises KeyboardInterrupt once SIGINT or SIGTERM has come.

    Raised at any other point, it could leave one of rclpy's locks held, and the shutdown hanging.
    With `frames` there is room to send raw images. Fast DDS reads only the first profile of a process.
    """
    reach.check_network(network)
    received: list[int] = []

    def check() -> None:
        if received:
            raise KeyboardInterrupt

    with ExitStack() as stack:
        for stop in signal.SIGINT, signal.SIGTERM:
            stack.callback(
                signal.signal, stop, signal.signal(stop, lambda number, _: received.append(number))
            )
        stack.callback(_set_environment, users := dict(os.environ))
        _set_environment(reach.dds_environment(users, network, reach.profile_variable(), frames=frames))
        rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.try_shutdown)
        if network is Network.LOCAL and (ignored := reach.ignored_when_local(users)):
            get_logger("som_ros").warning(
                f"the network is local, which ignores {', '.join(ignored)}; {reach.CHOOSE_LAN} does not"
            )
        if network is Network.LOCAL and reach.middleware() == reach.CYCLONE:
            with reach.tied_to_loopback():  # The first node opens the sockets, and the last closes them.
                first = Node(
                    f"_som_{os.getpid()}", use_global_arguments=False, start_parameter_services=False
                )
                stack.callback(first.destroy_node)
        yield check


def _set_environment(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update({name: value for name, value in variables.items() if os.environ.get(name) != value})


def spin(
    groups: Sequence[Sequence[Node]], check: Callable[[], None], *, first_is_urgent: bool = False
) -> None:
    """Serve each group of nodes on a thread of its own, until `check` says to stop or one of them fails."""
    cv2.setNumThreads(1)  # Its pool would only fight the other nodes for their cores.
    get_logger("som_ros").debug("spinning")  # rclpy's first entry takes 0.1 s, to look up every module.
    settle_memory()
    stop = threading.Event()
    with ThreadPoolExecutor(len(groups)) as pool:
        threads = [
            pool.submit(_serve, nodes, stop, first_is_urgent and nodes is not groups[0]) for nodes in groups
        ]
        try:
            while not wait(threads, 0.1, FIRST_COMPLETED).done:
                check()
        except KeyboardInterrupt:
            pass
        finally:
            stop.set()
    # Only once all have stopped, as a node may pass its last result to one of another thread.
    for nodes, thread in zip(groups, threads, strict=True):
        for node in () if thread.exception() else nodes:
            node.destroy_node()
    for thread in threads:
        thread.result()


def _serve(nodes: Sequence[Node], stop: threading.Event, gives_way: bool) -> None:
    if gives_way and sys.platform == "linux":  # There each thread has a nice value of its own.
        os.nice(_NICE)
    executor = SingleThreadedExecutor()
    for node in nodes:
        executor.add_node(node)
    while not stop.is_set():
        try:
            executor.spin_once(timeout_sec=0.2)
        except (RuntimeError, UnicodeError) as error:  # rclpy's, for bytes that are no message.
            nodes[0].get_logger().error(f"dropped a message: {error}", throttle_duration_sec=10.0)
