"""One node of a graph: its stage, its settings, and its topics at a site."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.messages import Stamped
from som_ros.core.sensors import Transforms
from som_ros.core.settings import Settings
from som_ros.core.site import Site
from som_ros.core.topics import under
from som_ros.graph.beam_stage import BeamStage
from som_ros.graph.channel_stage import ChannelStage
from som_ros.graph.lidar_stage import LidarStage
from som_ros.graph.rsu_frontends import CameraStage, CsiStage, DepthStage, ScanStage
from som_ros.graph.runner import Runner
from som_ros.graph.stage import Stage

STAGES: dict[str, type[Stage]] = {
    "camera_frontend": CameraStage,
    "depth_frontend": DepthStage,
    "scan_frontend": ScanStage,
    "csi_frontend": CsiStage,
    "beam_predictor": BeamStage,
    "lidar_frontend": LidarStage,
    "channel_model": ChannelStage,
}
# By kind of sensor, in the order of a graph's nodes.
FRONTENDS = {
    "camera": "camera_frontend",
    "depth": "depth_frontend",
    "lidar": "scan_frontend",
    "csi": "csi_frontend",
}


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
    sensor: str = ""  # Which of the pole's sensors it serves, if not the first of its kind.
    more_inputs: Mapping[str, type[Stamped]] = field(default_factory=dict)  # As `at` finds them.
    neighbours: tuple[str, ...] = ()  # A beam predictor's: the site's other poles.

    def at(self, site: Site) -> NodeSpec:
        """With the inputs and the neighbours that it has at a site."""
        view = self._view(site)
        others = (pole.id for pole in site.poles if self.stage.shared and pole.id != view.need_rsu().id)
        return replace(
            self, more_inputs=self.stage.more_inputs(view, self.settings), neighbours=tuple(others)
        )

    def _view(self, site: Site) -> Site:
        site = site.at_pole(self.pole) if self.pole else site
        if not self.sensor:
            return site
        view, kind = site.at_sensor(self.sensor), site.need_rsu().all_sensors[self.sensor].kind
        if FRONTENDS[kind] != self.name:
            raise SomError(f"sensor {self.sensor} is served by {FRONTENDS[kind]}, not by {self.name}")
        return view

    def runner(self, site: Site) -> Runner:
        given = {
            key: each for key, each in (("scheme", self.scheme), ("neighbours", self.neighbours)) if each
        }

        def build(placed: Site) -> Stage:
            return self.stage(placed, self.settings, **given)

        return Runner(build, self._view(site), self.mount_owner, self.inputs)

    @property
    def parameters(self) -> dict[str, Any]:
        """Those of its ROS parameters that are not the whole graph's."""
        return self.settings.model_dump() | {
            k: v for k, v in (("pole", self.pole), ("sensor", self.sensor)) if v
        }

    @property
    def mount_owner(self) -> str | None:
        return self.stage.mount_owner(self.settings)

    @property
    def inputs(self) -> dict[str, type[Stamped]]:
        mounts = {} if self.mount_owner is None else {topics.TF_STATIC: Transforms}
        return {**self.stage.inputs, **self.more_inputs, **mounts, **self._shared}

    @property
    def outputs(self) -> dict[str, type[Stamped]]:
        return {**self.stage.outputs, **self._shared}

    @property
    def _shared(self) -> Mapping[str, type[Stamped]]:
        return self.stage.shared if self.neighbours else {}

    @property
    def _ports(self) -> list[str]:
        """A further camera draws the beams on its picture, and they are not in its namespace."""
        return [*self.inputs, *self.stage.outputs, *(self.stage.drawn if self.sensor else ())]

    def needed(self, site: Site) -> set[str]:
        """The inputs whose silence is a fault at this site."""
        return self.stage.needed(site, self.settings, self.inputs)

    def vehicle_with_peers(self, site: Site) -> str:
        return self.stage.vehicle_with_peers(site, self.settings)

    @property
    def stage(self) -> type[Stage]:
        return STAGES[self.name]

    @property
    def is_frontend(self) -> bool:
        return self.name.endswith("_frontend")

    def topic(self, port: str) -> str:
        return self.remappings.get(port, port)

    def moved_under(self, namespace: str) -> NodeSpec:
        remappings = {port: under(namespace, self.topic(port)) for port in self._ports}
        return replace(self, namespace=under(namespace, self.namespace).rstrip("/"), remappings=remappings)

    def resolved(self, root: str) -> tuple[str, list[tuple[str, str]]]:
        """The absolute namespace and remappings, in a graph whose namespace is `root`."""
        # A site file that is read again may give a lone pole neighbours.
        ports = dict.fromkeys([*self._ports, *self.stage.shared, topics.RECEIPTS])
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
