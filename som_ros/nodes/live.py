"""A graph in one process, and the command line of a node, without `launch`."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from som_ros.graph.arguments import Network
from som_ros.graph.node_settings import Switches
from som_ros.graph.node_spec import NodeSpec
from som_ros.graph.slot_schedule import SLOWEST_AWAITED
from som_ros.graph.warm_up import warm_up
from som_ros.nodes.process import ros, spin
from som_ros.nodes.shared_memory import tidy_segments
from som_ros.nodes.stage_node import StageNode

_THREADED = "camera_frontend", "depth_frontend", "scan_frontend"
_FRAME_PERIOD = 1 / 30  # s, of a usual camera


def run_graph(
    nodes: Sequence[NodeSpec],
    site_file: Path,
    namespace: str,
    network: Network,
    *,
    reliable: bool,
    state: str = "",
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    shared = {"site": str(site_file), "state": state, **Switches(reliable=reliable).turned_on()}
    arguments = [_node_arguments(node, namespace, {**node.switches, **shared}) for node in nodes]
    warm_up([node.name for node in nodes])  # Before ROS takes the signals, so that Ctrl-C ends it.
    with ros(network=network) as check:
        running = [StageNode(n.name, network, cli_args=own) for n, own in zip(nodes, arguments, strict=True)]
        for node in running:
            node.take_directly(running)
        # These work mostly outside Python's lock, so each gains from a thread. The others would only queue.
        apart = [node for node in running if node.get_name() in _THREADED]
        groups = [[node for node in running if node not in apart], *([node] for node in apart)]
        rsu = running[-1].site.rsu
        on_ready()
        with tidy_segments():
            # Frames give way to slots that are too short to wait for them.
            spin(groups, check, first_is_urgent=bool(rsu and SLOWEST_AWAITED * rsu.slot < _FRAME_PERIOD))


def node_command(
    node: NodeSpec, root: str, shared: Mapping[str, Any], network: Network = Network.LOCAL
) -> list[str]:
    program = sys.executable, "-m", "som_ros.nodes", node.name
    return [*program, "--network", network.value, *_node_arguments(node, root, shared)]


def _node_arguments(node: NodeSpec, root: str, shared: Mapping[str, Any]) -> list[str]:
    return ros_arguments(*node.resolved(root), {**node.parameters, **shared})


def ros_arguments(
    namespace: str, remappings: Sequence[tuple[str, str]], parameters: Mapping[str, Any]
) -> list[str]:
    arguments = ["--ros-args", "-r", f"__ns:={namespace}"]
    for source, target in remappings:
        arguments += ["-r", f"{source}:={target}"]
    for name, value in parameters.items():
        arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    return arguments
