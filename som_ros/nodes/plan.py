"""The processes that a launch file is to start, worked out and checked under the nodes' own Python."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from som_ros.core.errors import SomError
from som_ros.core.files import refuse_existing
from som_ros.core.settings import validate
from som_ros.core.site import Site, load_site
from som_ros.graph import graphs
from som_ros.graph.arguments import NO_STATE, PLAYER, PUSHED_NAMESPACE, RSU_INPUTS, Network, chosen_topics
from som_ros.graph.node_settings import PlayerSettings, Switches
from som_ros.graph.node_spec import NodeSpec, absolute
from som_ros.graph.warm_up import warm_up
from som_ros.nodes.network import check_network

_Values = Mapping[str, str]
_Process = dict[str, Any]  # A node's name, namespace, remappings and parameters.


def print_plan(graph: str, values: str) -> None:
    """Take a graph's launch arguments as JSON, and give its processes as JSON."""
    with os.fdopen(os.dup(1), "w") as out:
        os.dup2(2, 1)  # A user's scheme may print.
        json.dump(plan(graph, json.loads(values)), out)


def plan(graph: str, values: _Values) -> list[_Process]:
    if values["network"] not in [each.value for each in Network]:
        raise SomError(f"network must be local or lan, not {values['network']!r}")
    check_network(Network(values["network"]))
    parameter_file = _path(values["params"]) if values["params"] else None
    root = absolute(values.get(PUSHED_NAMESPACE, ""), values["namespace"])
    if graph == "replay":
        return _replay(values, parameter_file, root)
    site = load_site(site_file := _path(values["site"]))
    build = (
        partial(graphs.rsu_graph, site, inputs=_rsu_topics(values), pole=values["pole"])
        if graph == "rsu"
        else partial(graphs.vehicle_graph, site, inputs=values, vehicle=values["vehicle"])
    )
    switches = validate(Switches, {name: values[name] for name in Switches.model_fields}, "launch arguments")
    shared = {"site": str(site_file), **switches.turned_on()}
    shared |= {"state": values["state"]} if values.get("state") else {}
    return [
        _stage(node, site, root, {**Switches().model_dump(), **node.switches, **shared})
        for node in graphs.configured(build, parameter_file, root)
    ]


def _rsu_topics(values: _Values) -> dict[str, str]:
    return {name: values[name] for name in RSU_INPUTS} | chosen_topics(values["topics"].split())


def _replay(values: _Values, parameter_file: Path | None, root: str) -> list[_Process]:
    from som_ros.recording.bag import Bag  # A pole or a car needs no rosbags.

    paths = {name: str(_path(values[name])) for name in ("bag", "site", "record") if values[name]}
    player = validate(PlayerSettings, {name: values[name] for name in PLAYER} | paths, "launch arguments")
    if player.record:
        refuse_existing(Path(player.record))
    bag = Bag(Path(player.bag), Path(player.site) if player.site else None)
    nodes = graphs.configured(
        partial(graphs.replay_graph, bag.site, recorded=bag.types), parameter_file, root
    )
    shared = {
        "site": str(bag.site_file),
        "reliable": True,
        "state": NO_STATE,
        "lock_step": player.lock_step,
        "use_sim_time": not player.lock_step,
    }
    stages = [_stage(node, bag.site, root, shared) for node in nodes]
    warm_up([node.name for node in nodes])  # Once for them all, and before the player's time runs.
    parameters = player.model_dump() | {"scheme": graphs.beam_scheme_of(nodes)}
    own = {"name": "player", "namespace": root, "remappings": [], "parameters": parameters}
    return [*stages, own]


def _stage(node: NodeSpec, site: Site, root: str, shared: Mapping[str, Any]) -> _Process:
    node.runner(site)  # A bad model stops the launch here, and is not respawned for ever.
    namespace, remappings = node.resolved(root)
    parameters = {**node.parameters, **shared}
    return {"name": node.name, "namespace": namespace, "remappings": remappings, "parameters": parameters}


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()
