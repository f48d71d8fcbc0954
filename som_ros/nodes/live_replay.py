"""A lock-step replay without `launch`, with a process for each node."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from som_ros.core.errors import SomError
from som_ros.graph.arguments import Network
from som_ros.graph.graphs import beam_scheme_of
from som_ros.graph.node_spec import NodeSpec, absolute
from som_ros.graph.warm_up import warm_up
from som_ros.nodes.children import child
from som_ros.nodes.live import node_command, ros_arguments
from som_ros.nodes.messages import check_installed, message_class
from som_ros.nodes.player import Player
from som_ros.nodes.process import ros
from som_ros.recording.bag import Bag


def replay_live(
    nodes: Sequence[NodeSpec], bag: Bag, output: Path, namespace: str, network: Network = Network.LOCAL
) -> None:
    """Replay in lock step through one process for each node, and record what they send."""
    message_class("som_ros/msg/Receipt")
    for node in nodes:
        node.runner(bag.site)  # A bad model is one line from us, and not one from each process.
        check_installed(node, bag.site)
    warm_up([node.name for node in nodes])  # Once for them all, and before the player's time runs.
    shared = {"site": str(bag.site_file), "lock_step": True}
    with ExitStack() as stack:
        commands = (node_command(node, namespace, shared, network) for node in nodes)
        children = [stack.enter_context(child(command)) for command in commands]
        for process in children:  # All at once, before we wait for any.
            stack.callback(process.terminate)
        check = stack.enter_context(ros(network=network))

        def watch() -> None:
            check()
            for node, process in zip(nodes, children, strict=True):
                if process.poll() is not None:
                    raise SomError(f"{node.name} stopped with status {process.returncode}")

        parameters = {
            **shared,
            "bag": str(bag.path),
            "record": str(output),
            "rate": 0.0,
            "scheme": beam_scheme_of(nodes),
        }
        Player(watch, cli_args=ros_arguments(absolute(namespace, ""), [], parameters)).play()
