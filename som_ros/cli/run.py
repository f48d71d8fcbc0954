"""`som run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from som_ros.cli.options import Model, Namespace, Params, Pole, Reach, Scheme
from som_ros.core.errors import SomError
from som_ros.graph.arguments import RSU_INPUTS, VEHICLE_INPUTS, Network

if TYPE_CHECKING:
    from som_ros.graph.graphs import NodeSpec

app = Typer(help="Run a graph's nodes in one process, without launch.")

Reliable = Annotated[bool, Option("--reliable", help="Subscribe to sensors reliably, not by best effort.")]
SiteFile = Annotated[Path, Option("--site", metavar="FILE", help="The site file.")]


def _topics(given: list[str] | None, names: list[str]) -> dict[str, str]:
    chosen = dict(item.replace(":=", "=").partition("=")[::2] for item in given or [])
    for name, topic in chosen.items():
        if name not in names or not topic:
            raise SomError(f"--topic takes NAME=TOPIC with one of {', '.join(names)}; got {name!r}")
    return chosen


@app.command()
def rsu(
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
            metavar="NAME=TOPIC", help="For image, camera_info, depth, depth_info, csi, position or report."
        ),
    ] = None,
) -> None:
    """Camera, depth and CSI in; beams out."""
    from som_ros.core.site import load_site
    from som_ros.graph import graphs

    def build(parameters: graphs.Parameters) -> list[graphs.NodeSpec]:
        chosen = graphs.choose_scheme(parameters, scheme, model, ["beam_predictor"])
        return graphs.rsu_graph(load_site(site), chosen, _topics(topic, list(RSU_INPUTS)), pole)

    _run(graphs.configured(build, params, namespace), site, namespace, network, reliable)


@app.command()
def vehicle(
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

    def build(parameters: graphs.Parameters) -> list[graphs.NodeSpec]:
        chosen = graphs.choose_scheme(parameters, scheme, model, ["channel_model"])
        return graphs.vehicle_graph(load_site(site), chosen, _topics(topic, list(VEHICLE_INPUTS)), vehicle)

    _run(graphs.configured(build, params, namespace), site, namespace, network, reliable)


def _run(nodes: list["NodeSpec"], site: Path, namespace: str, network: Network, reliable: bool) -> None:
    from som_ros.nodes.network import check_network

    check_network(network)  # Before rclpy loads the middleware.
    from som_ros.nodes.live import run_graph

    run_graph(nodes, site, namespace, network, reliable=reliable)
