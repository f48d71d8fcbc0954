"""`som run`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option, Typer

from som_ros.cli.options import Model, Namespace, Params, Pole, Reach, Scheme
from som_ros.graph.arguments import (
    NO_STATE,
    RSU_INPUTS,
    VEHICLE_INPUTS,
    Network,
    check_topic_names,
    chosen_topics,
)

if TYPE_CHECKING:
    from som_ros.graph.node_spec import NodeSpec

app = Typer(help="Run a graph's nodes in one process, without launch.")

Reliable = Annotated[bool, Option("--reliable", help="Subscribe to sensors reliably, not by best effort.")]
SiteFile = Annotated[Path, Option("--site", metavar="FILE", help="The site file.")]


@app.command()
def rsu(
    context: Context,
    site: SiteFile,
    pole: Pole = "",
    namespace: Namespace = "",
    params: Params = None,
    scheme: Scheme = "",
    model: Model = None,
    reliable: Reliable = False,
    network: Reach = Network.LOCAL,
    topic: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=TOPIC",
            help=f"For {', '.join(RSU_INPUTS)}, a further sensor's as north/image, or a scheme's own.",
        ),
    ] = None,
    state: Annotated[
        str,
        Option(
            metavar="DIR",
            help=f"Where the online calibration is saved, or {NO_STATE}.  [default: $ROS_HOME/som_ros]",
            show_default=False,
        ),
    ] = "",
) -> None:
    """Cameras, LiDAR, detections and CSI in; beams and tracks out."""
    from som_ros.core.site import load_site
    from som_ros.graph import graphs

    def build(parameters: graphs.Parameters) -> "list[NodeSpec]":
        chosen = graphs.choose_scheme(parameters, scheme, model, ["beam_predictor"])
        return graphs.rsu_graph(load_site(site), chosen, chosen_topics(topic or []), pole)

    _run(context, graphs.configured(build, params, namespace), site, namespace, network, reliable, state)


@app.command()
def vehicle(
    context: Context,
    site: SiteFile,
    vehicle: Annotated[str, Option(help="This vehicle's name in the site file.", show_default=False)] = "",
    namespace: Namespace = "",
    params: Params = None,
    scheme: Scheme = "",
    model: Model = None,
    reliable: Reliable = False,
    network: Reach = Network.LOCAL,
    topic: Annotated[list[str] | None, Option(metavar="NAME=TOPIC", help="For points, odom or v2x.")] = None,
) -> None:
    """LiDAR and odometry in; scatterers and a channel to each peer out."""
    from som_ros.core.site import load_site
    from som_ros.graph import graphs

    def build(parameters: graphs.Parameters) -> "list[NodeSpec]":
        chosen = graphs.choose_scheme(parameters, scheme, model, ["channel_model"])
        check_topic_names(inputs := chosen_topics(topic or []), VEHICLE_INPUTS)
        return graphs.vehicle_graph(load_site(site), chosen, inputs, vehicle)

    _run(context, graphs.configured(build, params, namespace), site, namespace, network, reliable)


def _run(
    context: Context,
    nodes: list["NodeSpec"],
    site: Path,
    namespace: str,
    network: Network,
    reliable: bool,
    state: str = "",
) -> None:
    from som_ros.nodes.network import check_network

    check_network(network)  # Before rclpy loads the middleware.
    from som_ros.nodes.live import run_graph

    def announce() -> None:
        if sys.stderr.isatty():
            context.obj()  # It ends the status line.
            print(f"Running {', '.join(node.name for node in nodes)}. Ctrl-C stops them.", file=sys.stderr)

    run_graph(nodes, site, namespace, network, reliable=reliable, state=state, on_ready=announce)
