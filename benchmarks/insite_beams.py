"""The beams that our paths choose against those that Wireless InSite's choose, on InSite's channel.

It resumes. Remove out/results/insite-beams-* to score again.
"""

from __future__ import annotations

import som_ros.cli  # noqa: F401  # isort: skip  # Before NumPy, so that BLAS gets one thread.

import argparse
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from common import Results, kept, table
from street_bags import make_missing, recipes

from som_ros.channel.truth import TruthIndex
from som_ros.core import topics
from som_ros.core.geometry import Array, azimuth_elevation, directions_of, unit
from som_ros.core.messages import ChannelPaths, PathTruth
from som_ros.core.site_arrays import NOMINAL_RADIO, BeamArray
from som_ros.core.spread import in_turn
from som_ros.radio.metrics import decibels
from som_ros.radio.traced import SERVED_CONE, TracedRadio
from som_ros.recording.bag import Bag
from som_ros.recording.replay import graph_for, replay

PROBES = 1, 3
CHOOSERS = "our paths", "straight line"


def facing(truths: Sequence[PathTruth]) -> TracedRadio:
    """A junction's radio at some links' transmitter, whose broadside is their receivers' mean direction."""
    ways = unit(np.array([truth.rx_position - truth.tx_position for truth in truths]))
    azimuth, elevation = azimuth_elevation(ways.mean(axis=0)).tolist()
    mount = {"position": truths[0].tx_position.tolist(), "rpy": (0, -elevation, azimuth)}
    return TracedRadio(BeamArray.model_validate(NOMINAL_RADIO | mount))


def ranked(radio: TracedRadio, directions: Array, powers: Array) -> Array:
    """The codebook's columns by the power of some paths. Powers add, as the model does not know phases."""
    local = directions @ radio.pose.matrix
    return np.argsort(-(powers * (local[:, 0] > 0)) @ radio.codebook.gains_towards(local), kind="stable")


def link_losses(radio: TracedRadio, truth: PathTruth, ours: ChannelPaths | None) -> Results:
    """In dB, for each of PROBES. Without a path in front of the array, ours is the straight line too."""
    gains, way = radio.gains(truth), unit(truth.rx_position - truth.tx_position)
    straight = order = ranked(radio, way[None], np.ones(1))
    directions = directions_of(ours.departures) if ours else np.zeros((0, 3))
    has_paths = bool((directions @ radio.pose.matrix[:, 0] > 0).any())
    if ours and has_paths:
        order = ranked(radio, directions, np.abs(ours.gains) ** 2)
    return {
        "clear": truth.line_of_sight,
        "ahead": bool(way @ radio.pose.matrix[:, 0] >= np.cos(SERVED_CONE)),
        "usable": bool(radio.snr(gains.max()) >= 1),
        "has_paths": has_paths,
        **{
            name: [float(decibels(gains.max()) - decibels(gains[beams[:count]].max())) for count in PROBES]
            for name, beams in zip(CHOOSERS, (order, straight), strict=True)
        },
    }


def losses(path: Path) -> Results:
    bag = Bag(path)
    truths, answers = TruthIndex(bag.read(topics.TRUTH_PATHS, PathTruth)), {}
    for _, _, paths in replay(bag, graph_for(bag, {})):
        if isinstance(paths, ChannelPaths) and len(paths.gains):
            answers[id(truths.find(paths.tx_id, paths.rx_id, paths.holds_at_ns))] = paths
    by_transmitter = defaultdict(list)
    for truth in truths.all:
        by_transmitter[truth.tx_id].append(truth)
    links = []
    for served in by_transmitter.values():
        radio = facing(served)
        links += [link_losses(radio, t, answers.get(id(t))) for t in served if radio.gains(t).any()]
    return {"links": links, "traced": len(truths.all)}


def rows_of(label: str, links: Sequence[Results]) -> list[list[str]]:
    rows = []
    for name in CHOOSERS if links else ():
        lost = np.array([link[name] for link in links]).T
        cells = [f"{np.mean(x):.2f} / {np.median(x):.2f} / {np.quantile(x, 0.9):.2f}" for x in lost]
        start = [label, str(len(links))] if name == CHOOSERS[0] else ["", ""]
        rows.append([*start, name, *cells, f"{np.mean(lost[0] == 0):.3f}"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data; docs/benchmarks.md lists it")
    parser.add_argument("--validation", action="store_true", help="the projects on which to choose settings")
    options = parser.parse_args()
    sets = recipes(options.data.absolute(), validation=options.validation)
    projects = {name: first for name, (first, *_) in sets.items() if first.command[1] == "insite"}
    make_missing(projects.values(), in_turn)
    for name, recipe in projects.items():
        found = kept(f"insite-beams-{name}", partial(losses, recipe.path))
        served = [link for link in found["links"] if link["ahead"]]
        blocked = [link for link in served if not link["clear"]]
        groups = {
            "All": found["links"],
            "Within 60° of broadside": served,
            "Those that are clear": [link for link in served if link["clear"]],
            "Those that are blocked": blocked,
            "Blocked, with 0 dB of SNR or more": [link for link in blocked if link["usable"]],
        }
        pathless = sum(not link["has_paths"] for link in found["links"])
        title = f"{name}: mean / median / 90th percentile of the loss, in dB"
        size = f"{len(found['links'])} of {found['traced']} links have a true path, {pathless} none of ours"
        header = ["", "Links", "Chosen by", *(f"Best of {count}" for count in PROBES), "InSite's beam first"]
        table(f"{title} ({size})", header, [row for group in groups.items() for row in rows_of(*group)])


if __name__ == "__main__":
    main()
