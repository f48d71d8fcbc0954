"""Channels forecast 300 ms ahead, against holding the present state of the line of sight.

It resumes. Remove out/results/horizon-* to score again.
"""

from __future__ import annotations

import som_ros.cli  # noqa: F401  # isort: skip  # Before NumPy, so that BLAS gets one thread.

import argparse
import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from common import CACHE, Results, bags, kept, table
from street_bags import make_missing, opened, recipes

from som_ros.channel.truth import TruthIndex, can_model
from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import ChannelPaths, PathKind, PathTruth, Status
from som_ros.core.spread import in_turn
from som_ros.evaluate.trial import CHANNEL_NODE, Trial
from som_ros.graph.pipeline import Pipeline
from som_ros.propagation.movers import STEP, STEPS
from som_ros.recording.bag import Bag
from som_ros.recording.impairments import Impairment
from som_ros.recording.replay import front_end_events

HORIZON = 0.3  # s
SCHEME = "mirrors"  # The default's paths, without its network.
SETS = "junctions", "tracks", "rosslyn_route", "crossroads"
CHANCES = 0, 0.1, 0.3, 0.5, 0.7, 0.9, 1  # The edges of the reliability table's bins.
Columns = dict[str, Array]


def answers(bag: Bag, truths: TruthIndex) -> list[dict[int, ChannelPaths]]:
    """The valid ones at present and ahead, each by the `id` of the truth at its stamp."""
    trials = (Trial(parameters={CHANNEL_NODE: {"horizon": horizon}}) for horizon in (0.0, HORIZON))
    graphs = [trial.graph(bag, SCHEME, CHANNEL_NODE) for trial in trials]
    features = front_end_events(bag, graphs[0], Impairment(), CACHE)
    return [
        {
            id(truths.find(paths.tx_id, paths.rx_id, paths.stamp_ns)): paths
            for _, _, paths in Pipeline(bag.site, nodes[-1:]).run(features)
            if isinstance(paths, ChannelPaths) and paths.status != Status.INVALID
        }
        for nodes in graphs
    ]


def states(bag: Bag) -> Results:
    """Columns with a row for each snapshot that is traced again one horizon on. 1 is a line of sight.

    What is not known is NaN: the state of an invalid answer, or a second that was not traced to its end.
    """
    v2x = bag.site.need_v2x()
    truths = TruthIndex(truth for truth in bag.read(topics.TRUTH_PATHS, PathTruth) if can_model(v2x, truth))
    present, ahead = answers(bag, truths)

    def later(truth: PathTruth, seconds: float) -> PathTruth | None:
        return truths.find(truth.tx_id, truth.rx_id, truth.stamp_ns + round(seconds * NANOSECONDS))

    def state(paths: ChannelPaths | None) -> float:
        return float(PathKind.LINE_OF_SIGHT in paths.kinds) if paths else math.nan

    rows = []
    for truth in truths.all:
        if target := later(truth, HORIZON):
            forecast, second = ahead.get(id(truth)), [later(truth, STEP * step) for step in range(STEPS)]
            traced = [each.line_of_sight for each in second if each]
            rows.append(
                {
                    "truth": float(target.line_of_sight),
                    "forecast": state(forecast),
                    "ours held": state(present.get(id(truth))),
                    "truth held": float(truth.line_of_sight),
                    "at the target": state(present.get(id(target))),
                    "chance": forecast.blockage_probability if forecast else math.nan,
                    "cut": float(not all(traced)) if len(traced) == STEPS else math.nan,
                }
            )
    return {name: [row[name] for row in rows] for name in rows[0]}


def pooled(runs: Sequence[Results]) -> Columns:
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}


def error_row(label: str, runs: Sequence[Results]) -> list[str]:
    """An invalid answer is wrong."""
    found = pooled(runs)
    wrong = {name: np.mean(values != found["truth"]) for name, values in found.items()}
    changes = found["truth held"] != found["truth"]
    foreseen = np.mean((found["forecast"] == found["truth"])[changes]) if changes.any() else math.nan
    held = [
        f"{wrong[name]:.2%} ({wrong['forecast'] / wrong[name]:.2f})" if wrong[name] else "0"
        for name in ("ours held", "truth held")
    ]
    size = f"{len(runs)}, {len(changes)}"
    return [
        label,
        size,
        f"{wrong['forecast']:.2%}",
        *held,
        f"{wrong['at the target']:.2%}",
        f"{foreseen:.0%}",
    ]


def reliability_row(label: str, runs: Sequence[Results]) -> list[str]:
    found = pooled(runs)
    is_known = (found["ours held"] == 1) & np.isfinite(found["chance"] + found["cut"])
    bins, cut = np.digitize(found["chance"][is_known], CHANCES[1:-1]), found["cut"][is_known]
    groups = (cut[bins == index] for index in range(len(CHANCES) - 1))
    return [label, *(f"{group.mean():.2f} of {len(group)}" if len(group) else "-" for group in groups)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data; docs/benchmarks.md lists it")
    parser.add_argument("--validation", action="store_true", help="the sites on which to choose settings")
    parser.add_argument("--only", choices=SETS, action="append", help="score one set; repeat for more")
    parser.add_argument("--made", action="store_true", help="make no street bag, and score those that exist")
    parser.add_argument("--ideal", action="store_true", help="score exact site files too")
    options = parser.parse_args()
    streets, sets = recipes(options.data.absolute(), validation=options.validation), {}
    for name in options.only or SETS:
        if name == "crossroads":
            sets[name, False] = bags("crossroad-validation" if options.validation else "crossroad-test")
            continue
        wanted = [recipe for recipe in streets.get(name, ()) if recipe.path.exists() or not options.made]
        make_missing(wanted, in_turn)
        sets[name, False] = opened(wanted)
        if options.ideal and name != "rosslyn_route":
            sets[name, True] = opened(wanted, ideal=True)
    found = {
        name + ", `--ideal`" * ideal: [
            kept(f"horizon-{name}-{bag.path.name}{'-ideal' * ideal}", partial(states, bag)) for bag in members
        ]
        for (name, ideal), members in sets.items()
        if members
    }
    header = [
        "",
        "Runs, snapshots",
        "Forecast",
        "Our state held",
        "The true state held",
        "Ours at the target",
    ]
    title = f"Wrong states of the line of sight, {1e3 * HORIZON:g} ms ahead (and the forecast's over each)"
    table(title, [*header, "Changes foreseen"], [error_row(*each) for each in found.items()])
    header = ["`blockage_probability`", *(f"{low} to {high}" for low, high in pairwise(CHANCES))]
    title = "Of the links that we call clear at present, the share that is truly cut within 1 s"
    table(title, header, [reliability_row(*each) for each in found.items()])


if __name__ == "__main__":
    main()
