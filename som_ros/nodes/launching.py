"""The three launch descriptions, built from the same graphs as `som run`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from som_ros.core.errors import SomError
from som_ros.core.files import CONFIG, refuse_existing
from som_ros.core.settings import validate
from som_ros.core.site import load_site
from som_ros.graph import graphs
from som_ros.graph.node_settings import RESPAWN_DELAY, PlayerSettings

_Values = Mapping[str, str]
_Argument = tuple[str, str | None, str]  # name, default (None if required), description
_NAMESPACE: _Argument = "namespace", "", "the namespace of every node and topic"
_PARAMS: _Argument = "params", str(CONFIG / "parameters.yaml"), "a ROS 2 parameter file for the nodes"
_SITE: _Argument = "site", None, "the site file"
_FLAGS: list[_Argument] = [
    ("use_sim_time", "false", "take time from /clock"),
    ("reliable", "false", "subscribe to sensors reliably, not by best effort"),
]
_RESPAWN = {"respawn": True, "respawn_delay": RESPAWN_DELAY}


def rsu_description() -> Any:
    def actions(values: _Values) -> list[Any]:
        inputs = {name: values[name] for name in graphs.RSU_INPUTS}
        return _deployed(values, lambda site, parameters: graphs.rsu_graph(site, parameters, inputs))

    return _description([_SITE, _NAMESPACE, _PARAMS, *_FLAGS, *_topic_arguments(graphs.RSU_INPUTS)], actions)


def vehicle_description() -> Any:
    def actions(values: _Values) -> list[Any]:
        return _deployed(
            values, lambda site, parameters: graphs.vehicle_graph(site, parameters, values, values["vehicle"])
        )

    vehicle = "vehicle", "", "this vehicle's name in the site file, if that has several"
    return _description(
        [_SITE, vehicle, _NAMESPACE, _PARAMS, *_FLAGS, *_topic_arguments(graphs.VEHICLE_INPUTS)], actions
    )


def replay_description() -> Any:
    def actions(values: _Values) -> list[Any]:
        from som_ros.recording.bag import Bag  # A pole or a car needs no rosbags.

        given = {name: values[name] for name in PlayerSettings.model_fields}
        paths = {name: str(_path(given[name])) for name in ("bag", "site", "record") if given[name]}
        player = validate(PlayerSettings, given | paths, "launch arguments")
        if player.record:
            refuse_existing(Path(player.record))
        bag = Bag(Path(player.bag), Path(player.site) if player.site else None)
        nodes = graphs.replay_graph(bag.site, graphs.read_parameters(_path(values["params"])), bag.types)
        shared = {
            "site": str(bag.site_file),
            "reliable": True,
            "lock_step": player.lock_step,
            "use_sim_time": not player.lock_step,
        }
        root = graphs.absolute(values["namespace"], "")
        return [
            *(_stage(node, bag.site, root, shared, on_exit=_stop) for node in nodes),
            _node("player", root, [], player.model_dump(), on_exit=_stop),
        ]

    arguments: list[_Argument] = [
        (name, None if name == "bag" else str(field.default).lower(), field.description or "")
        for name, field in PlayerSettings.model_fields.items()
    ]
    return _description([*arguments, _NAMESPACE, _PARAMS], actions)


def _description(arguments: Sequence[_Argument], actions: Callable[[_Values], list[Any]]) -> Any:
    def perform(context: Any) -> list[Any]:
        return actions({name: LaunchConfiguration(name).perform(context) for name, _, _ in arguments})

    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, default, text in arguments
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=perform)])


def _topic_arguments(inputs: Mapping[str, tuple[str, str]]) -> list[_Argument]:
    return [(name, graphs.DEFAULT_TOPICS[name], f"the topic of {text}") for name, (_, text) in inputs.items()]


def _deployed(values: _Values, graph: Callable[..., list[graphs.NodeSpec]]) -> list[Any]:
    site_file = _path(values["site"])
    site = load_site(site_file)
    flags = {name: values[name].lower() for name, _, _ in _FLAGS}
    if wrong := [name for name, value in flags.items() if value not in ("true", "false")]:
        raise SomError(f"{wrong[0]} must be true or false")
    shared = {"site": str(site_file), **{name: value == "true" for name, value in flags.items()}}
    nodes = graph(site, graphs.read_parameters(_path(values["params"])))
    return [_stage(node, site, values["namespace"], shared, **_RESPAWN) for node in nodes]


def _stage(node: graphs.NodeSpec, site: Any, root: str, shared: Mapping[str, Any], **options: Any) -> Any:
    node.runner(site)  # A bad model stops the launch here, and is not respawned for ever.
    return _node(node.name, *node.resolved(root), {**node.settings.model_dump(), **shared}, **options)


def _node(
    name: str,
    namespace: str,
    remappings: Sequence[tuple[str, str]],
    parameters: Mapping[str, Any],
    **options: Any,
) -> Any:
    # Without its type, launch would read a folder called 2024 or a vehicle called y as YAML.
    typed = {key: ParameterValue(value, value_type=type(value)) for key, value in parameters.items()}
    return Node(
        package="som_ros",
        executable=name,
        name=name,
        namespace=namespace,
        remappings=remappings,
        parameters=[typed],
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


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()
