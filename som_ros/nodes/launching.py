"""The three launch descriptions.

apt's `ros2` runs under the system's Python, which lacks our dependencies. So this module and all that
it imports use only the standard library and launch's packages. The executable `plan` says what to start.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_prefix, get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from som_ros.core.errors import SomError
from som_ros.core.kernel_files import COMPILING
from som_ros.core.waiting import status_line
from som_ros.graph.arguments import LAUNCH_ARGUMENTS, PUSHED_NAMESPACE, RESPAWN_DELAY

_PACKAGE = "som_ros"


def description(graph: str) -> Any:
    """`graph` is rsu, vehicle or replay."""
    arguments = dict(LAUNCH_ARGUMENTS[graph])
    shipped = Path(get_package_share_directory(_PACKAGE), "config", "parameters.yaml")
    arguments["params"] = arguments["params"]._replace(default=str(shipped))
    ending = {"on_exit": _stop} if graph == "replay" else {"respawn": True, "respawn_delay": RESPAWN_DELAY}

    def start(context: Any) -> list[Any]:
        values = {name: LaunchConfiguration(name).perform(context) for name in arguments}
        values[PUSHED_NAMESPACE] = context.launch_configurations.get(PUSHED_NAMESPACE, "")
        processes = _plan(graph, values)
        print(f"som_ros: loading {len(processes)} nodes; each will say when it runs", file=sys.stderr)
        return [_node(process, values["network"], ending) for process in processes]

    declared = [
        DeclareLaunchArgument(name, default_value=_text(default), description=text)
        for name, (default, text) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def _text(default: Any) -> str | None:
    return default if default is None or isinstance(default, str) else json.dumps(default)


def _plan(graph: str, values: Mapping[str, str]) -> Any:
    planner = Path(get_package_prefix(_PACKAGE), "lib", _PACKAGE, "plan")
    command, said = [str(planner), graph, json.dumps(values)], ""
    with tempfile.TemporaryFile() as out, status_line("som_ros, checking the graph"):
        with subprocess.Popen(command, stdout=out, stderr=subprocess.PIPE, errors="replace") as process:
            for line in process.stderr or ():
                if line.startswith(COMPILING):  # It explains the wait, so it cannot wait.
                    print(line, end="", file=sys.stderr, flush=True)
                else:
                    said += line
        if process.returncode:
            raise SomError(said.strip() or f"{planner} stopped with status {process.returncode}")
        sys.stderr.write(said)
        out.seek(0)
        return json.load(out)


def _node(process: Mapping[str, Any], network: str, options: Mapping[str, Any]) -> Any:
    # Without its type, launch would read a folder called 2024 or a vehicle called y as YAML.
    typed = {key: ParameterValue(each, value_type=type(each)) for key, each in process["parameters"].items()}
    return Node(
        package=_PACKAGE,
        executable=process["name"],
        name=process["name"],
        namespace=process["namespace"],
        remappings=[tuple(pair) for pair in process["remappings"]],
        parameters=[typed],
        arguments=["--network", network, "--announce"],
        output="screen",
        **options,
    )


def _stop(event: Any, context: Any) -> Any:
    """End a replay with its first process, and fail if that did."""
    if context.is_shutdown:
        return None
    if event.returncode:
        raise SomError(f"{event.process_name} stopped with status {event.returncode}")
    return Shutdown(reason="the replay has ended")
