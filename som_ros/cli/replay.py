"""`som replay`."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.cli.options import Model, Namespace, OtherSite, Params, Scheme
from som_ros.core.files import refuse_existing


def replay(
    bag: Annotated[Path, Argument(help="A rosbag2 folder with a site.yaml.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="BAG", help="A new bag for all that the stages send.")
    ] = None,
    live: Annotated[bool, Option("--live", help="Go through the nodes over DDS, in lock step.")] = False,
    namespace: Namespace = "",
    site: OtherSite = None,
    params: Params = None,
    scheme: Scheme = "",
    model: Model = None,
) -> None:
    """Run a recording through the stages, and sum up what they answer."""
    from som_ros.evaluate.tally import Tally
    from som_ros.graph.graphs import graph_outputs, read_parameters
    from som_ros.recording import replay as offline
    from som_ros.recording.bag import Bag

    if output:
        refuse_existing(output)
    recording = Bag(bag, site)
    nodes = offline.graph_for(recording, read_parameters(params), scheme, model)
    with tempfile.TemporaryDirectory() as folder:
        if live:
            from som_ros.nodes.live import replay_live

            replay_live(nodes, recording, output or Path(folder, "out"), namespace)
            events = offline.read_events(Bag(output or Path(folder, "out")), graph_outputs(nodes))
        else:
            events = offline.replay(recording, nodes)
            events = offline.recorded(events, output, recording.site) if output else events
        print(Tally(events))
    if output:
        print(f"wrote {output}")
