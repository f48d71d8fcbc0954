"""The one description of each graph, which launch files, `som run` and both replays read."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from som_ros.beam.scheme import BeamScheme
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.messages import Stamped
from som_ros.core.models import Model
from som_ros.core.mounts import CAMERAS
from som_ros.core.settings import validate
from som_ros.core.site import Rsu, Site
from som_ros.core.topics import under
from som_ros.graph.arguments import (
    COMMON_TOPICS,
    DEFAULT_TOPICS,
    RSU_INPUTS,
    VEHICLE_INPUTS,
    check_topic_names,
)
from som_ros.graph.beam_stage import BeamSettings
from som_ros.graph.node_spec import FRONTENDS, STAGES, NodeSpec, absolute
from som_ros.graph.parameter_file import ANY_TERMINAL, ParameterFile
from som_ros.graph.rsu_frontends import CameraStage, ScanStage
from som_ros.graph.schemes import DEFAULT, beam_scheme, meant_beam_scheme, node_for, stands_for

_SETTINGS = {name: stage.settings_type for name, stage in STAGES.items()}

Parameters = Mapping[str, Mapping[str, Any]]  # By node, as ParameterFile.by_node gives them.


def rsu_graph(
    site: Site, parameters: Parameters, inputs: Mapping[str, str], pole: str = ""
) -> list[NodeSpec]:
    """`inputs` gives the topic of any of `rsu_inputs`. A sensor that the site lacks gets no node."""
    own = site.at_pole(pole)
    known = rsu_inputs(own, parameters)
    check_topic_names(inputs, known)
    chosen = {known[name]: topic for name, topic in inputs.items()}
    nodes = [
        _frontend(name, kind, parameters, chosen)
        for kind in FRONTENDS
        for name, sensor in own.need_rsu().all_sensors.items()
        if sensor.kind == kind
    ]
    predictor = replace(_node("beam_predictor", parameters, COMMON_TOPICS | chosen), pole=pole)
    return [*(replace(node, pole=pole) for node in nodes), predictor.at(site)]


def rsu_inputs(site: Site, parameters: Parameters) -> dict[str, str]:
    """The default of each topic that users can choose: RSU_INPUTS, further sensors', and the scheme's own."""
    known = {name: port for name, (port, _) in RSU_INPUTS.items()}
    further: dict[str, str] = {}
    for sensor, (kind, _) in site.need_rsu().all_sensors.items():
        ports = STAGES[FRONTENDS[kind]].inputs if kind in FRONTENDS else topics.SENSED[kind]
        if sensor != kind:
            further |= {
                under(sensor, name): under(sensor, port) for name, port in known.items() if port in ports
            }
    return {port: port for port in _scheme_of(parameters).inputs} | known | further


def _scheme_of(parameters: Parameters) -> type[BeamScheme]:
    return beam_scheme(str(parameters.get("beam_predictor", {}).get("scheme", DEFAULT)))


def _frontend(sensor: str, kind: str, parameters: Parameters, chosen: Mapping[str, str]) -> NodeSpec:
    """A further sensor's node and topics are under its name."""
    stage, further = STAGES[FRONTENDS[kind]], "" if sensor == kind else sensor
    ports = [port for port in (*stage.inputs, *stage.outputs) if port != topics.TF]
    remappings = {port: chosen.get(under(further, port), under(further, port)) for port in ports}
    fixed: dict[str, Any] = {}
    if kind in CAMERAS:
        # By image_pipeline's names, such a stream is described by its CameraInfo's P, not by K and D.
        if any(is_rectified(remappings[port].removeprefix(further)) for port in topics.SENSED[kind]):
            fixed["rectified"] = True
        if not further and _scheme_of(parameters).needs_images:
            fixed["send_image"] = True
    return replace(_node(FRONTENDS[kind], parameters, remappings, further, **fixed), sensor=further)


def is_rectified(topic: str) -> bool:
    return bool(re.search(r"(^|[/_])rect(ified)?($|[/_])", topic))


def vehicle_graph(
    site: Site, parameters: Parameters, inputs: Mapping[str, str], vehicle: str
) -> list[NodeSpec]:
    """One vehicle's nodes. Its name may be left empty if the site has only one that sends."""
    senders = [name for name, terminal in site.need_v2x().terminals.items() if not terminal.is_silent]
    vehicle = vehicle or (senders[0] if len(senders) == 1 else "")
    if vehicle not in senders:
        raise SomError(f"say which vehicle this is: one of {', '.join(senders)}")
    remappings = {port: inputs.get(name, DEFAULT_TOPICS[name]) for name, (port, _) in VEHICLE_INPUTS.items()}
    return [
        _node(name, parameters, remappings, vehicle=vehicle) for name in ("lidar_frontend", "channel_model")
    ]


def replay_graph(site: Site, parameters: Parameters, recorded: Collection[str]) -> list[NodeSpec]:
    """The nodes that a recording's topics can feed: a roadside unit's, every vehicle's, or both."""
    nodes = [node for pole in site.poles for node in _pole_graph(site, pole, parameters, recorded)]
    if site.v2x:
        frontends = []
        for name, terminal in site.v2x.terminals.items():
            remappings = {port: f"{name}/{port}" for port in (topics.POINTS, topics.ODOMETRY)}
            if site.rsu and name == site.rsu.id and topics.POINTS in recorded:  # The terminal is the pole.
                remappings[topics.POINTS] = topics.POINTS
            if not terminal.is_silent and any(topic in recorded for topic in remappings.values()):
                frontends.append(_node("lidar_frontend", parameters, remappings, name, vehicle=name))
        if frontends:
            nodes += [*frontends, _node("channel_model", parameters, {})]
    if not nodes:
        raise SomError(
            f"nothing to replay: an rsu takes {', '.join(chain(*topics.SENSED.values()))} or "
            f"{topics.POSITION}, and v2x takes <terminal>/{topics.POINTS}, "
            f"but the bag of site {site.name} has {', '.join(recorded) or 'no messages'}"
        )
    # A replay keeps what is common to all in its own namespace, apart from whatever else is running.
    own = {topic: topic.lstrip("/") for topic in (topics.TF, topics.TF_STATIC, *COMMON_TOPICS)}
    return [replace(node, remappings={**node.remappings, **own}) for node in nodes]


def _pole_graph(site: Site, pole: Rsu, parameters: Parameters, recorded: Collection[str]) -> list[NodeSpec]:
    """In a bag, each pole but the first has its nodes and topics under its name."""
    name = "" if pole is site.rsu else pole.id
    own = {topic.removeprefix(under(name, "")) for topic in recorded if topic.startswith(under(name, ""))}
    known = rsu_inputs(site.at_pole(name), parameters)
    streams = {key: found for key, port in known.items() if (found := topics.stream_of(port, own))}
    unfed = {topics.CAMERA_INFO, topics.DEPTH_INFO, topics.REPORT, *([] if pole.lidar else [topics.POINTS])}
    if not set(streams.values()) - unfed - COMMON_TOPICS.keys():
        return []
    nodes = [node for node in rsu_graph(site, parameters, streams, name) if _is_fed(node, pole, own)]
    return [node.moved_under(name) if name else node for node in nodes]


def _is_fed(node: NodeSpec, pole: Rsu, recorded: Collection[str]) -> bool:
    """A camera's or a LiDAR's front-end gives way if the bag lacks its input. The bag may have its output."""
    has = {port for port in (*node.inputs, *node.stage.outputs) if node.topic(port) in recorded}
    if node.stage is CameraStage:
        has_boxes = topics.CAMERA_FEATURES in has and not pole.detector
        return bool(has & set(topics.SENSED["camera"])) and not has_boxes
    return node.stage is not ScanStage or topics.POINTS in has


def external_inputs(nodes: Collection[NodeSpec]) -> dict[str, type[Stamped]]:
    """The topics that a graph takes from outside, and the dataclass of each."""
    produced = graph_outputs(nodes)
    consumed = {node.topic(port): kind for node in nodes for port, kind in node.inputs.items()}
    return {topic: kind for topic, kind in consumed.items() if topic not in produced}


def graph_outputs(nodes: Collection[NodeSpec]) -> dict[str, type[Stamped]]:
    return {node.topic(port): kind for node in nodes for port, kind in node.outputs.items()}


def beam_scheme_of(nodes: Collection[NodeSpec]) -> str:
    settings = (node.settings for node in nodes if isinstance(node.settings, BeamSettings))
    return next((meant_beam_scheme(each.scheme, each.model) for each in settings), DEFAULT)


def read_parameters(path: Path | None) -> dict[str, dict[str, Any]]:
    """A ROS 2 parameter file by node, for a replay of any bag in the root namespace."""
    file = ParameterFile(path, _SETTINGS)
    file.note_unused([f"/{name}" for name in STAGES if name != "lidar_frontend"])
    return file.by_node("/")


def configured(build: Callable[[Parameters], list[NodeSpec]], path: Path | None, root: str) -> list[NodeSpec]:
    """The graph that `build` makes in the namespace `root`, from a ROS 2 parameter file if there is one."""
    file = ParameterFile(path, _SETTINGS)
    nodes = {absolute(root, node.full_name): node for node in build(file.by_node(root))}
    file.note_unused(nodes)
    return [replace(node, switches=file.switches(name)) for name, node in nodes.items()]


def with_scheme(parameters: Parameters, node: str, scheme: str, model: Path | None) -> Parameters:
    """Parameters with a node's scheme and model replaced, where those are given."""
    values = dict(parameters.get(node, {}))
    chosen = values.get("scheme", DEFAULT)
    if node == "beam_predictor":
        chosen = meant_beam_scheme(chosen, values.get("model"))
    if scheme and (model or not stands_for(scheme, chosen)):
        # A model in the parameter file is for the file's scheme, or for a plug-in.
        values |= {"scheme": scheme} | ({} if ":" in scheme else {"model": ""})
    if model:
        values["model"] = str(model.absolute())
    return {**parameters, node: values}


def choose_scheme(
    parameters: Parameters, scheme: str, model: Path | None, nodes: Collection[str]
) -> Parameters:
    """Apply a command's --scheme and --model to whichever of some nodes they are for.

    A model alone implies the scheme that it was trained for.
    """
    if model and scheme in ("", DEFAULT):
        scheme = Model(model).card.scheme
    if scheme in ("", DEFAULT):
        return parameters
    if (node := node_for(scheme)) not in nodes:
        raise SomError(f"scheme {scheme} is for {node}, which does not run here")
    return with_scheme(parameters, node, scheme, model)


def _node(
    name: str, parameters: Parameters, remappings: Mapping[str, str], namespace: str = "", **fixed: Any
) -> NodeSpec:
    keys = [f"{namespace}/{name}", f"{ANY_TERMINAL}/{name}", name] if namespace else [name]
    given = next((parameters[key] for key in keys if key in parameters), {})
    settings = validate(STAGES[name].settings_type, {**given, **fixed}, name)
    return NodeSpec(name, settings, remappings, namespace)
