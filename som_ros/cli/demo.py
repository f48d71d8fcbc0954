"""`som demo`."""

import importlib
import os
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from som_ros.cli.evaluate import print_scores
from som_ros.core.errors import SomError
from som_ros.core.files import RECORDINGS, staged
from som_ros.graph.arguments import Network


def demo(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="A new folder for the report and pictures.")
    ] = Path("som-demo"),
    offline: Annotated[bool, Option("--offline", help="Do without ROS even if it is there.")] = False,
) -> None:
    """Replay the bundled recordings, score them, and draw what came out."""
    from som_ros.evaluate.evaluation import Evaluation
    from som_ros.evaluate.report import html_report, pictures, provenance
    from som_ros.graph.beam_stage import BeamSettings
    from som_ros.graph.graphs import graph_outputs
    from som_ros.recording.bag import Bag
    from som_ros.recording.replay import graph_for, read_events, replay

    obstacle = "" if offline else _obstacle()
    live = not offline and not obstacle
    with staged(output) as partial, tempfile.TemporaryDirectory() as scratch:
        if live:
            print("Replaying through live ROS 2 nodes, in lock step.", flush=True)
        else:
            print(f"Replaying offline{obstacle and ': '}{obstacle}.", flush=True)
        evaluation = Evaluation([Bag(RECORDINGS / "street"), Bag(RECORDINGS / "crossroad")])
        for bag in evaluation.bags:
            nodes = graph_for(bag, {})
            if live:
                from som_ros.nodes.live_replay import replay_live

                replay_live(nodes, bag, Path(scratch, bag.path.name), f"som_demo_{os.getpid()}")
                events = read_events(Bag(Path(scratch, bag.path.name)), graph_outputs(nodes))
            else:
                events = replay(bag, nodes)
            if bag.site.rsu:
                evaluation.add_beams("default", bag, events, BeamSettings().horizon_ns(bag.site))
            else:
                evaluation.add_channels("default", bag, events)
        print_scores(evaluation.scores(), provenance(evaluation))
        partial.mkdir()
        (partial / "report.html").write_text(html_report(evaluation), "utf-8")
        for part, figure in pictures(evaluation):
            figure.savefig(partial / f"{part}.png", dpi=100)
    print("\nWrote", *sorted(output.iterdir()), sep="\n  ")


def _obstacle() -> str:
    """Why the nodes cannot run, or cannot be kept to this host."""
    from som_ros.nodes.network import check_network, middleware

    try:
        check_network(Network.LOCAL)
        for module in "rclpy.node", "som_ros.msg":
            importlib.import_module(module)
    except ImportError:
        return "ROS 2 with som_ros's messages is not available"
    except SomError:
        return f"{middleware()} cannot be held to this host"
    return ""
