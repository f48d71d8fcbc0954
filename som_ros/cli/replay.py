"""`som replay`."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.cli.options import Jobs, Model, Namespace, OtherSite, Params, Reach, Scheme
from som_ros.core.errors import SomError
from som_ros.core.files import refuse_existing
from som_ros.graph.arguments import Network


def replay(
    bag: Annotated[Path, Argument(help="A rosbag2 folder with a site.yaml.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="BAG", help="A new bag for all that the stages send.")
    ] = None,
    markers: Annotated[
        bool, Option("--markers", help="Add markers to that bag, for Foxglove or RViz.")
    ] = False,
    video: Annotated[
        Path | None, Option(metavar="FILE", help="A video of the beams or of a link: .mp4, .webm or .avi.")
    ] = None,
    link: Annotated[
        str | None, Option(metavar="TX,RX", help="The link for --video.  [default: the first]")
    ] = None,
    live: Annotated[bool, Option("--live", help="Go through the nodes over DDS, in lock step.")] = False,
    network: Reach = Network.LOCAL,
    namespace: Namespace = "",
    site: OtherSite = None,
    params: Params = None,
    scheme: Scheme = "",
    model: Model = None,
    jobs: Jobs = None,
) -> None:
    """Run a recording through the stages, and summarise their outputs."""
    from som_ros.evaluate.tally import Tally
    from som_ros.graph.graphs import configured, graph_outputs
    from som_ros.nodes.network import check_network
    from som_ros.recording import replay as offline
    from som_ros.recording.bag import Bag
    from som_ros.recording.placement import placed_site
    from som_ros.recording.split_replay import is_worth_splitting, split_replay
    from som_ros.views.stored import MarkerWriter

    if output:
        refuse_existing(output)
    if (markers and (live or not output)) or (link and not video):
        raise SomError("--markers goes with --output and not with --live, and --link goes with --video")
    recording, tally = Bag(bag, site), Tally()
    if video:
        from som_ros.evaluate.video import check_video, write_video

        check_video(recording, video, link)
    nodes = configured(lambda given: offline.graph_for(recording, given, scheme, model), params, namespace)
    with tempfile.TemporaryDirectory() as folder:
        if live:
            check_network(network)  # Before rclpy loads the middleware.
            from som_ros.nodes.live_replay import replay_live

            replay_live(nodes, recording, output or Path(folder, "out"), namespace, network)
            events = offline.read_events(Bag(output or Path(folder, "out")), graph_outputs(nodes))
        else:
            run = split_replay if is_worth_splitting(recording, jobs) else offline.replay
            events = run(recording, nodes)
            if output:
                more = MarkerWriter(placed_site(recording)) if markers else None
                events = offline.recorded(events, output, recording.site, more)
        events = map(tally.count, events)
        if video:
            write_video(recording, events, video, link)
        for _ in events:
            pass
    print(tally, *(f"wrote {path}" for path in (output, video) if path), sep="\n")
