"""Graphs on DDS without `launch`: in this process for `som run`, and as processes for a replay."""

from __future__ import annotations

import ctypes
import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from som_ros.core.errors import SomError
from som_ros.graph.graphs import NodeSpec, absolute
from som_ros.nodes.messages import message_class
from som_ros.nodes.player import Player
from som_ros.nodes.process import ros, spin
from som_ros.nodes.stage_node import StageNode
from som_ros.recording.bag import Bag

_PR_SET_PDEATHSIG = 1


def run_graph(nodes: Sequence[NodeSpec], site_file: Path, namespace: str, *, reliable: bool) -> None:
    shared = {"site": str(site_file), "reliable": reliable}
    arguments = [_node_arguments(node, namespace, shared) for node in nodes]
    with ros() as check:
        spin([StageNode(node.name, cli_args=own) for node, own in zip(nodes, arguments, strict=True)], check)


def replay_live(nodes: Sequence[NodeSpec], bag: Bag, output: Path, namespace: str) -> None:
    """Replay in lock step through one process for each node, and record what they send."""
    message_class("som_ros/msg/Receipt")
    # Every node is on this machine, so nothing needs to be announced to the network.
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    for node in nodes:
        node.runner(bag.site)  # A bad model is one line from us, and not one from each process.
    shared = {"site": str(bag.site_file), "lock_step": True}
    with ExitStack() as stack:
        children = []
        for node in nodes:
            command = [
                sys.executable,
                "-m",
                "som_ros.nodes",
                node.name,
                *_node_arguments(node, namespace, shared),
            ]
            # In a session of its own, a child hears of Ctrl-C from us alone.
            children.append(
                subprocess.Popen(
                    command, stdout=sys.stderr, start_new_session=True, preexec_fn=_die_with_parent
                )
            )
            stack.callback(children[-1].wait)
        for child in children:
            stack.callback(child.terminate)

        check = stack.enter_context(ros())

        def watch() -> None:
            check()
            for node, child in zip(nodes, children, strict=True):
                if child.poll() is not None:
                    raise SomError(f"{node.name} stopped with status {child.returncode}")

        parameters = {**shared, "bag": str(bag.path), "record": str(output), "rate": 0.0}
        Player(watch, cli_args=_arguments(absolute(namespace, ""), [], parameters)).play()


def _die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _node_arguments(node: NodeSpec, root: str, shared: Mapping[str, Any]) -> list[str]:
    return _arguments(*node.resolved(root), {**node.settings.model_dump(), **shared})


def _arguments(
    namespace: str, remappings: Sequence[tuple[str, str]], parameters: Mapping[str, Any]
) -> list[str]:
    arguments = ["--ros-args", "-r", f"__ns:={namespace}"]
    for source, target in remappings:
        arguments += ["-r", f"{source}:={target}"]
    for name, value in parameters.items():
        arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    return arguments
