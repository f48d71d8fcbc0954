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

JUNCTION, VEHICLE = RECORDINGS / "junction", "user113"  # The car that drives behind the bus.
PROBES = 3  # beams that the junction's radio tries in each slot


def demo(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="A new folder for the film, pictures and report.")
    ] = Path("som-demo"),
    offline: Annotated[bool, Option("--offline", help="Do without ROS even if it is there.")] = False,
) -> None:
    """Film a bus cutting a link, then replay and score a street and a crossroad."""
    from som_ros.evaluate.evaluation import Evaluation
    from som_ros.evaluate.report import html_report, pictures
    from som_ros.evaluate.score_text import provenance
    from som_ros.graph.beam_stage import BeamSettings
    from som_ros.graph.graphs import graph_outputs
    from som_ros.recording.bag import Bag
    from som_ros.recording.replay import graph_for, read_events, replay

    obstacle = "" if offline else _obstacle()
    live = not offline and not obstacle
    with staged(output) as partial, tempfile.TemporaryDirectory() as scratch:
        partial.mkdir()
        _show_blockage(partial)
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
        (partial / "report.html").write_text(html_report(evaluation), "utf-8")
        for part, figure in pictures(evaluation):
            figure.savefig(partial / f"{part}.png", dpi=100)
    print("\nWrote", *sorted(output.iterdir()), sep="\n  ")


def _show_blockage(folder: Path) -> None:
    """The radio answers each beam at once, which a replay through nodes cannot, so this is always offline."""
    from som_ros.evaluate.followed_link import follow_link
    from som_ros.evaluate.link_film import LinkFilm
    from som_ros.recording.bag import Bag

    print("A bus cuts a link, at a simulated junction.", flush=True)
    link = follow_link(Bag(JUNCTION), VEHICLE, PROBES)
    print(link.summary(), end="\n\n", flush=True)
    LinkFilm(link).save(folder / "blockage.mp4", folder / "blockage.png")
    link.write_with_reports(folder / "junction")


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
