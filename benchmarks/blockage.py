"""Scores the beams that follow paths, and the blockages that they foresee, beside the baselines.

It resumes bag by bag, and shares its bags with streets.py. Remove out/results/blockage-* to score again.
"""

from __future__ import annotations

import som_ros.cli  # noqa: F401  # isort: skip  # Before NumPy, so that BLAS gets one thread.

import argparse
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import CACHE, cell, table
from label_sight import labelled_slots
from matplotlib.figure import Figure
from recordings import OUT
from street_bags import make_missing, recipes

from som_ros.core.files import staged
from som_ros.core.geometry import Array
from som_ros.core.spread import spread_over
from som_ros.evaluate.evaluation import Trial, evaluate
from som_ros.evaluate.score_text import number
from som_ros.evaluate.traced_scores import summarise_traced
from som_ros.propagation.movers import WINDOW
from som_ros.recording.bag import Bag

BASELINES = "stale-sweep", "line-of-sight", "position"
KEYS = (
    "traced_rate_share",
    "blocked_loss_db",
    "blocked_coverage",
    "blockage_warned",
    "blockage_false_alarms",
    "confident_wrong",
    "gain_error_db",
)
EDGES = 0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 1  # of the reliability diagram's bins
_HORIZON = 0.1  # s from a beam's stamp to its slot
_FEWEST = 20  # slots in a bin that is drawn


class Case(NamedTuple):
    probes: int
    schemes: tuple[str, ...] = ("traced",)
    absent: tuple[str, ...] = ()


THREE, NO_REPORTS = Case(3, ("traced", "geometric", *BASELINES)), Case(0)
CASES = {
    THREE: "Three probes",
    Case(1, ("traced", *BASELINES)): "One probe",
    NO_REPORTS: "No reports",
    Case(0, ("geometric",)): "",
    Case(3, absent=("lidar",)): "Three probes, no LiDAR",
}


def slots_of(path: Path, case: Case) -> dict[str, Array]:
    """By scheme."""
    name = "-".join(["blockage", case.schemes[0], path.name, *case.absent, f"probes{case.probes}.npz"])
    kept = OUT / "results" / name
    if not kept.exists():
        found = evaluate(
            [Bag(path)], Trial(case.schemes, absent=case.absent, probes=case.probes, cache=CACHE)
        )
        with staged(kept) as partial, partial.open("wb") as file:
            np.savez_compressed(file, *(found.traced[name][0] for name in case.schemes))
    return dict(zip(case.schemes, np.load(kept).values(), strict=True))


def pooled(paths: Sequence[Path], case: Case) -> Array:
    return np.concatenate([slots_of(path, case)["traced"] for path in paths])


def score_rows(paths: Sequence[Path]) -> Iterator[list[str]]:
    for case, label in CASES.items():
        for scheme in case.schemes:
            runs = [slots_of(path, case)[scheme] for path in paths]
            scores = summarise_traced(np.concatenate(runs)) | {"runs": list(map(summarise_traced, runs))}
            cells = (cell(scores, key, interval=key == KEYS[0]) for key in KEYS)
            yield [label * (scheme == "traced"), f"`{scheme}`", *cells]


def size(slots: Array) -> str:
    return "{traced_samples} slots, {blocked_share:.1%} blocked, {blockages} blockages".format(
        **summarise_traced(slots)
    )


def forecasts(slots: Array) -> dict[str, tuple[Array, Array]]:
    """Each stated chance, and whether it came true.

    The last is only of the links that are truly clear, on which even a calibrated chance is too high.
    """
    now = slots[np.isfinite(slots["los_probability"])]
    ahead = now[now["traced_for"] >= WINDOW - _HORIZON]
    chances, are_cut = ahead["blockage_probability"], ahead["cut_in"] < WINDOW - _HORIZON / 2
    return {
        "No line of sight at the target": (1 - now["los_probability"], now["blocked"]),
        "Cut within 1 s": (chances, are_cut),
        "The same, of truly clear links": (chances[~ahead["blocked"]], are_cut[~ahead["blocked"]]),
    }


def foresight_row(label: str, slots: Array) -> list[str]:
    """A Brier score stands beside that of always giving the mean."""
    (chances, cuts), *_ = pairs = forecasts(slots).values()
    briers = [f"{np.mean((p - true) ** 2):.3f} ({np.var(true):.3f})" for p, true in pairs]
    timed = slots[~slots["blocked"] & slots["announces"] & (slots["cut_in"] < WINDOW)]
    # A cut that is first traced in a slot began half a period before it, on average.
    errors = np.abs(timed["blockage_time"] - timed["cut_in"] - _HORIZON / 2)
    errors = errors[np.isfinite(errors)]
    timing = f"{np.median(errors):.2f}" if len(errors) else "-"
    return [label, number(float(np.mean((chances > 0.5) == cuts))), *briers, timing]


def draw_reliability(by_label: dict[str, Array], path: Path) -> None:
    figure = Figure((11, 3.8), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for label, slots in by_label.items():
        for axes, (title, (chances, true)) in zip(panels, forecasts(slots).items(), strict=True):
            bins = [(low <= chances) & (chances <= high) for low, high in pairwise(EDGES)]
            points = np.array(
                [(chances[b].mean(), true[b].mean(), b.sum()) for b in bins if b.sum() >= _FEWEST]
            )
            (line,) = axes.plot(points[:, 0], points[:, 1], label=label)
            axes.scatter(points[:, 0], points[:, 1], 3 * np.sqrt(points[:, 2]), color=line.get_color())
            axes.set(title=title, xlabel="Stated probability", xlim=(0, 1), ylim=(0, 1))
    for axes in panels:
        axes.plot([0, 1], [0, 1], ":", color="grey")
    panels[0].set_ylabel("Share that came true")
    panels[0].legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data; docs/benchmarks.md lists it")
    parser.add_argument("--validation", action="store_true", help="the sites on which to choose settings")
    parser.add_argument("--made", action="store_true", help="make no bag, and score those that exist")
    parser.add_argument("--jobs", type=int, help="processes; by default one for each core")
    options = parser.parse_args()
    every, spread = (
        recipes(options.data.absolute(), validation=options.validation),
        spread_over(options.jobs, None),
    )
    wanted = {name: every.get(name, []) for name in ("junctions", "tracks", "dair-v2x")}
    make_missing([each for members in wanted.values() for each in members if not options.made], spread)
    junctions, recorded, real = ([r.path for r in members if r.path.exists()] for members in wanted.values())
    for case in CASES:  # One at a time, so that a bag's front-ends run once.
        list(spread(slots_of, [(path, case) for path in (*junctions, *recorded)]))

    header = ["", "Scheme", *(f"`{key}`" for key in KEYS)]
    for name, paths in ("Junctions", junctions), ("Recorded traffic", recorded):
        if paths:
            table(f"{name} ({len(paths)} runs, {size(pooled(paths, THREE))})", header, score_rows(paths))
    foreseen = {CASES[case]: pooled(junctions, case) for case in (THREE, NO_REPORTS)}
    draw_reliability(foreseen, OUT / "results" / "reliability.png")
    for path in real:
        foreseen["DAIR-V2X"] = slots = labelled_slots(Bag(path))
        scores = summarise_traced(slots)
        table(f"DAIR-V2X ({size(slots)})", header[4:7], [[number(scores[key]) for key in KEYS[2:5]]])
    header = ["", "State right", "Brier: state", "Cut within 1 s", "Of clear links", "Time error, s"]
    table("The forecast", header, (foresight_row(*each) for each in foreseen.items()))


if __name__ == "__main__":
    main()
