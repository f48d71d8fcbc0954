"""The one description of each graph, which launch files, `som run` and both replays read."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.messages import Stamped
from som_ros.core.models import Model, on_device
from som_ros.core.sensors import Transforms
from som_ros.core.settings import Settings, validate
from som_ros.core.site import Rsu, Site
from som_ros.core.topics import under
from som_ros.graph.arguments import DEFAULT_TOPICS, RSU_INPUTS, VEHICLE_INPUTS
from som_ros.graph.beam_stage import BeamStage
from som_ros.graph.channel_stage import ChannelStage
from som_ros.graph.lidar_stage import LidarStage
from som_ros.graph.parameter_file import ANY_TERMINAL, ParameterFile
from som_ros.graph.rsu_frontends import CameraStage, CsiStage, DepthStage
from som_ros.graph.runner import Runner
from som_ros.graph.schemes import DEFAULT, beam_scheme, node_for, same_scheme
from som_ros.graph.stage import Stage

STAGES: dict[str, type[Stage]] = {
    "camera_frontend": CameraStage,
    "depth_frontend": DepthStage,
    "csi_frontend": CsiStage,
    "beam_predictor": BeamStage,
    "lidar_frontend": LidarStage,
    "channel_model": ChannelStage,
}
_SETTINGS = {name: stage.settings_type for name, stage in STAGES.items()}

Parameters = Mapping[str, Mapping[str, Any]]  # By node, as ParameterFile.by_node gives them.


@dataclass(frozen=True)
class NodeSpec:
    """One node. Its namespace, and topics without a leading slash, are relative to the graph's."""

    name: str
    settings: Settings
    remappings: Mapping[str, str] = field(default_factory=dict)
    namespace: str = ""
    scheme: Callable[..., object] | None = None  # Built in place of the one that the settings name.
    switches: Mapping[str, bool] = field(default_factory=dict)  # Those that the parameter file turns on.
    pole: str = ""  # Which of the site's poles it serves, if not the first.

    def runner(self, site: Site) -> Runner:
        given = {"scheme": self.scheme} if self.scheme else {}

        def build(placed: Site) -> Stage:
            with on_device(getattr(self.settings, "device", "cpu")):
                return self.stage(placed, self.settings, **given)

        return Runner(build, site.at_pole(self.pole) if self.pole else site, self.carrier)

    @property
    def parameters(self) -> dict[str, Any]:
        """Those of its ROS parameters that are not the whole graph's."""
        return self.settings.model_dump() | ({"pole": self.pole} if self.pole else {})

    @property
    def carrier(self) -> str | None:
        """Whose mounts the node uses: a terminal's, the roadside unit's ("") or nobody's."""
        return None if self.stage is ChannelStage else getattr(self.settings, "vehicle", "")

    @property
    def inputs(self) -> dict[str, type[Stamped]]:
        return self.stage.inputs | ({} if self.carrier is None else {topics.TF_STATIC: Transforms})

    def needed(self, site: Site) -> set[str]:
        """The inputs whose silence is a fault at this site."""
        spare = {topics.TF_STATIC, *self.stage.optional}
        if self.stage is BeamStage:
            rsu = site.need_rsu()
            present = {
                topics.CAMERA_FEATURES: rsu.camera,
                topics.DEPTH_FEATURES: rsu.depth,
                topics.CSI_FEATURES: rsu.csi_array,
                topics.POSITION: not rsu.csi_array,
            }
            return {port for port, sensor in present.items() if sensor}
        if self.stage is LidarStage and not site.need_v2x().terminals[self.carrier or ""].lidar:
            spare.add(topics.POINTS)
        return self.inputs.keys() - spare

    def vehicle_with_peers(self, site: Site) -> str:
        """The vehicle whose links this node models, if one of them can need another vehicle's features."""
        if self.stage is not ChannelStage or not (own := str(getattr(self.settings, "vehicle", ""))):
            return ""
        v2x = site.need_v2x()
        ends = {end for link in v2x.links if own in link for end in link} - {own}
        fixed = {name for name, terminal in v2x.terminals.items() if terminal.is_silent}
        return "" if v2x.links and ends <= fixed else own

    @property
    def stage(self) -> type[Stage]:
        return STAGES[self.name]

    @property
    def is_frontend(self) -> bool:
        return self.name.endswith("_frontend")

    def topic(self, port: str) -> str:
        return self.remappings.get(port, port)

    def moved_under(self, namespace: str) -> NodeSpec:
        ports = *self.inputs, *self.stage.outputs
        remappings = {port: under(namespace, self.topic(port)) for port in ports}
        return replace(self, namespace=namespace, remappings=remappings)

    def resolved(self, root: str) -> tuple[str, list[tuple[str, str]]]:
        """The absolute namespace and remappings, in a graph whose namespace is `root`."""
        ports = [*self.inputs, *self.stage.outputs, topics.RECEIPTS]
        return absolute(root, self.namespace), [(port, absolute(root, self.topic(port))) for port in ports]

    @property
    def full_name(self) -> str:
        return under(self.namespace, self.name)

    @property
    def tick_topic(self) -> str:
        return f"{self.full_name}/{topics.TICK}"


def absolute(root: str, name: str) -> str:
    parts = name if name.startswith("/") else f"{root}/{name}"
    tokens = list(filter(None, parts.split("/")))
    if not all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", token) and "__" not in token for token in tokens):
        raise SomError(
            f"{'/'.join(tokens)!r} is not a ROS name: use letters, digits, _ and /, and no digit first"
        )
    return "/" + "/".join(tokens)


def rsu_graph(
    site: Site, parameters: Parameters, inputs: Mapping[str, str], pole: str = ""
) -> list[NodeSpec]:
    """`inputs` gives the topic of any of RSU_INPUTS. A sensor that the site lacks gets no node."""
    rsu = site.at_pole(pole).need_rsu()
    remappings = {RSU_INPUTS[name][0]: topic for name, topic in inputs.items()}
    needs_images = beam_scheme(str(parameters.get("beam_predictor", {}).get("scheme", DEFAULT))).needs_images
    images: dict[str, Any] = {"send_image": True} if needs_images else {}
    nodes = []
    for name, mount, stream in (
        ("camera_frontend", rsu.camera, "image"),
        ("depth_frontend", rsu.depth, "depth"),
    ):
        # By image_pipeline's names, such a stream is described by its CameraInfo's P, not by K and D.
        rectified: dict[str, Any] = {"rectified": True} if is_rectified(inputs.get(stream, "")) else {}
        nodes += [_node(name, parameters, remappings, **images, **rectified)] if mount else []
    nodes += [_node("csi_frontend", parameters, remappings)] if rsu.csi_array else []
    return [replace(node, pole=pole) for node in (*nodes, _node("beam_predictor", parameters, remappings))]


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
            f"nothing to replay: an rsu takes {topics.IMAGE}, {topics.DEPTH}, {topics.CSI} or "
            f"{topics.POSITION}, and v2x takes <terminal>/{topics.POINTS}, "
            f"but the bag of site {site.name} has {', '.join(recorded) or 'no messages'}"
        )
    # A replay keeps its TF in its own namespace, apart from that of whatever else is running.
    own_tf = {topic: topic.lstrip("/") for topic in (topics.TF, topics.TF_STATIC)}
    return [replace(node, remappings={**node.remappings, **own_tf}) for node in nodes]


def _pole_graph(site: Site, pole: Rsu, parameters: Parameters, recorded: Collection[str]) -> list[NodeSpec]:
    """In a bag, each pole but the first has its nodes and topics under its name."""
    name = "" if pole is site.rsu else pole.id
    own = {topic.removeprefix(under(name, "")) for topic in recorded if topic.startswith(under(name, ""))}
    streams = {key: found for key, (port, _) in RSU_INPUTS.items() if (found := topics.stream_of(port, own))}
    if not streams.keys() & {"image", "depth", "csi", "position"}:
        return []
    nodes = rsu_graph(site, parameters, streams, name)
    if "image" not in streams or (topics.CAMERA_FEATURES in own and not pole.detector):
        nodes = [node for node in nodes if node.stage is not CameraStage]  # The bag may have the boxes.
    return [node.moved_under(name) if name else node for node in nodes]


def external_inputs(nodes: Collection[NodeSpec]) -> dict[str, type[Stamped]]:
    """The topics that a graph takes from outside, and the dataclass of each."""
    produced = graph_outputs(nodes)
    consumed = {node.topic(port): kind for node in nodes for port, kind in node.inputs.items()}
    return {topic: kind for topic, kind in consumed.items() if topic not in produced}


def graph_outputs(nodes: Collection[NodeSpec]) -> dict[str, type[Stamped]]:
    return {node.topic(port): kind for node in nodes for port, kind in node.stage.outputs.items()}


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
    if scheme and not same_scheme(scheme, values.get("scheme", DEFAULT)):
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
