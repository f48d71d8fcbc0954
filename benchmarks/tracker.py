"""Scores the tracker's angles: at junctions, on corners, by tape measure, and with each sensor dead.

It resumes, and shares its bags with streets.py. Remove out/results/tracker-* to score again.

The corners are six more junctions of 10 s, with only a camera, exact depth, CSI and linear arrays. They have
no positions, so a hidden vehicle may be heard only by a reflection. The rows from 15 s on are of two further
junctions of 25 s. The script takes about 90 minutes of one core, most of it for the bags.
"""

from __future__ import annotations

import som_ros.cli  # noqa: F401  # isort: skip  # Before NumPy, so that BLAS gets one thread.

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import CACHE, Results, kept, table
from corner import corners
from street_bags import make_missing, opened, recipes

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.spread import Spread, spread_over
from som_ros.evaluate.beam_scores import mean_of, summarise_beams
from som_ros.evaluate.evaluation import Trial, evaluate
from som_ros.evaluate.score_text import number
from som_ros.recording.bag import Bag

KEYS = "coverage", "angle_error_mean_rad", "rate_share", "wrong_vehicle", "interval_95", "probes_mean"
SENSORS = "lidar", "depth", "camera", "csi", "position"
SCHEME = "geometric"  # The tracker alone. blockage.py scores the beams that the default adds.
_PROBES = 3
_FIRST_SECOND, _LEARNED = (0.0, 1.0), (15.0, np.inf)  # s from a bag's first scored slot


def _scores(bags: Sequence[Bag], trial: Trial, span: tuple[float, float], spread: Spread) -> Results:
    """Of the slots in a span of each bag, with `probes_success` of those that have a line of sight."""
    evaluation, (scheme,) = evaluate(bags, trial, spread), trial.schemes
    chosen, clear = [], []
    for number_, slots in enumerate(evaluation.beam[scheme]):
        times = (slots["target_ns"] - slots["target_ns"].min(initial=2**62)) / NANOSECONDS
        chosen.append(slots[(span[0] <= times) & (times < span[1])])
        if evaluation.traced:
            clear.append(_in_sight(chosen[-1], evaluation.traced[scheme][number_]))
    slots, found = np.concatenate(chosen), np.concatenate(clear or chosen)
    return summarise_beams(slots) | {
        "median": np.nanmedian(np.abs(slots["angle"] - slots["truth"])),
        "clear_success": mean_of((found["rank"] <= found["probes"])[np.isfinite(found["angle"])]),
    }


def _in_sight(slots: Array, traced: Array) -> Array:
    clear = set(traced[~traced["blocked"]][["vehicle", "target_ns"]].tolist())
    return np.compress([key in clear for key in slots[["vehicle", "target_ns"]].tolist()], slots)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data; docs/benchmarks.md lists it")
    parser.add_argument("--validation", action="store_true", help="the sites on which to choose settings")
    parser.add_argument("--jobs", type=int, help="processes; by default one for each core")
    options = parser.parse_args()
    data, spread = options.data.absolute(), spread_over(options.jobs, None)
    sets = recipes(data, validation=options.validation, long=True)
    make_missing([each for name in ("junctions", "tracks", "long") for each in sets[name]], spread)

    def row(
        label: str, bags: Sequence[Bag], span: tuple[float, float] = (0, np.inf), **trial: Any
    ) -> list[str]:
        name = "-".join(["tracker", bags[0].path.parent.name, *label.replace("`", "").split()])
        chosen = Trial([trial.pop("scheme", SCHEME)], cache=CACHE, **trial)
        found = kept(name, partial(_scores, bags, chosen, span, spread))
        keys = "samples", KEYS[0], "median", *KEYS[1:], "clear_success"
        return [label, *(number(found[key]) for key in keys)]

    names = [f"`{key}`" for key in KEYS]
    header = ["", "Slots", names[0], "Median error", *names[1:], "`probes_success` in sight"]
    exact = {
        "Junctions": opened(sets["junctions"], ideal=True),
        "Recorded traffic": opened(sets["tracks"], ideal=True),
    }
    exact |= corners(data, spread, validation=options.validation)
    table("Exact site files", header, (row(label, bags) for label, bags in exact.items()))

    tape, long = opened([*sets["junctions"], *sets["tracks"]]), sets["long"]
    rows = [
        row("The first second", tape, _FIRST_SECOND),
        row("All 15 s", tape),
        row("All 15 s, with reports", tape, probes=_PROBES),
        row("After 15 s, with reports", opened(long), _LEARNED, probes=_PROBES),
        row("The same, `--ideal`", opened(long, ideal=True), _LEARNED, probes=_PROBES),
    ]
    table("Tape-measure site files", header, rows)

    few = opened(sets["junctions"][:4])
    rows = [row(f"`{sensor}` dead", few, (7.5, np.inf), dying=[sensor]) for sensor in SENSORS]
    table("The second halves of four junctions, by tape measure", header, rows)
    if "dair-v2x" in sets:
        make_missing(sets["dair-v2x"], spread)
        rows = [row(f"`{s}`", opened(sets["dair-v2x"]), scheme=s) for s in (SCHEME, "position")]
        table("DAIR-V2X's pole", header, rows)


if __name__ == "__main__":
    main()
