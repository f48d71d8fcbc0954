"""Beams on DeepSense 6G's measured sweeps. Prints the tables of docs/benchmarks.md.

python benchmarks/measured.py FOLDER, where FOLDER holds the scenarios' arrays, index and boxes.

One set of settings serves all scenarios. It was chosen on 1 and 3, and for boxes on 7. Three results are not
a clean test. The rule that keeps a box when the GPS is far from it followed scenario 5's scores, and the one
by which a box silences the learned neighbours followed those of 5 and 7. Scenario 9's raw tracks were seen
before the neighbours were designed.

Scenarios 3 and 9 use `unit2_loc_cal`, except in the raw-GPS rows. Those rows lift `max_angle_std`, as
scenario 9's raw positions are too uncertain for the default. Unless a row says otherwise, a sweep is
predicted from the position of its own time. `power_loss_db` is the mean of 10 log10(best power / chosen
power). Nearest neighbours is the beam that won most often among the 15 nearest positions.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from common import CACHE, table
from recordings import OUT
from scipy.spatial import cKDTree

from som_ros.core import topics
from som_ros.core.files import staged
from som_ros.core.geodesy import place_of
from som_ros.core.messages import CameraFeatures, VehiclePosition
from som_ros.core.spread import spread_over
from som_ros.evaluate.evaluation import Trial, evaluate
from som_ros.evaluate.folds import folds_of
from som_ros.evaluate.score_text import number
from som_ros.evaluate.sweep_scores import summarise_swept
from som_ros.importers.deepsense.convert import Options, convert_deepsense
from som_ros.recording.bag import Bag
from som_ros.recording.sweeps import read_sweeps

SCENARIOS, CALIBRATED, WITH_BOXES = (1, 3, 5, 7, 9), (3, 9), (5, 7)
FOLDS, NEIGHBOURS = 5, 15


def nearest_neighbours(bag: Bag) -> dict[str, float]:
    """The beam that won most often among the nearest positions of the other folds."""
    sweeps = read_sweeps(bag)
    places = np.array([place_of(fix, bag.site) for fix in bag.read(topics.POSITION, VehiclePosition)])
    losses, found = np.array([sweep.powers_db.max() - sweep.powers_db for sweep in sweeps]), []
    for fold in folds_of(sweeps, FOLDS):
        scored = np.array([sweep.vehicle_id in fold for sweep in sweeps])
        near = cKDTree(places[~scored]).query(places[scored], NEIGHBOURS)[1]
        found += losses[scored, (losses[~scored] == 0)[near].sum(axis=1).argmax(axis=1)].tolist()
    return {"top1": float(np.mean(np.equal(found, 0))), "power_loss_db": float(np.mean(found))}


def scenario(folder: Path, index: int, raw_gps: bool) -> dict[str, Any]:
    name = f"scenario{index}{'-raw-gps' * raw_gps}"
    path, kept = OUT / "bags" / "deepsense" / name, OUT / "results" / f"measured {name}.json"
    if not path.exists():
        convert_deepsense(folder, path, Options(index, raw_gps=raw_gps))
    if not kept.exists():
        bag = Bag(path)

        def slots(absent: tuple[str, ...] = ("camera",), probes: int = 0, horizon: float = 0.0) -> Any:
            # Raw positions can be so far off that the default would rightly give no beam to score.
            parameters = {"beam_predictor": {"horizon": horizon, "max_angle_std": 2.0 * raw_gps}}
            trial = Trial(parameters=parameters, absent=absent, folds=FOLDS, probes=probes, cache=CACHE)
            return evaluate([bag], trial).swept["default"][0]

        rows = {"position": slots(), "probes": slots(probes=3)}
        if not raw_gps:
            rows |= {"ahead": slots(horizon=0.1), "probes ahead": slots(probes=3, horizon=0.1)}
        if index in WITH_BOXES:
            rows["boxes"] = boxes = slots(absent=())
            seen = [frame.stamp_ns for frame in bag.read(topics.CAMERA_FEATURES, CameraFeatures)]
            rows["boxed rows"] = boxes[np.isin(boxes["stamp_ns"], seen)]
        results = {key: summarise_swept(values) for key, values in rows.items()}
        with staged(kept) as partial:
            partial.write_text(json.dumps(results | {"neighbours": nearest_neighbours(bag)}), "utf-8")
    return dict(json.loads(kept.read_text("utf-8")))


def main(folder: Path) -> None:
    runs = [(index, False) for index in SCENARIOS] + [(index, True) for index in CALIBRATED]
    found = dict(zip(runs, spread_over(None, None)(scenario, [(folder, *run) for run in runs]), strict=True))

    def row(title: str, trial: str, key: str, raw_gps: bool = False) -> list[str]:
        values = [found[index, raw_gps and index in CALIBRATED][trial][key] for index in SCENARIOS]
        return [f"{title}, `{key}`", *(f"{value:.3f}" for value in [*values, np.mean(values)])]

    rows = [row("position", "position", key) for key in ("top1", "power_loss_db", "dba", "coverage")]
    rows += [row("nearest neighbours", "neighbours", key) for key in ("top1", "power_loss_db")]
    rows += [row("3 probes", "probes", key) for key in ("power_loss_db", "top1", "coverage")]
    rows += [row("raw GPS", "position", key, raw_gps=True) for key in ("top1", "power_loss_db")]
    rows += [
        row("raw GPS, nearest neighbours", "neighbours", key, raw_gps=True)
        for key in ("top1", "power_loss_db")
    ]
    rows += [row("raw GPS, 3 probes", "probes", "power_loss_db", raw_gps=True)]
    rows += [row("100 ms ahead", "ahead", key) for key in ("top1", "power_loss_db", "coverage")]
    rows += [row("100 ms ahead, 3 probes", "probes ahead", "power_loss_db")]
    table("Position, and three probes of 64", ["Scenario", *map(str, SCENARIOS), "Mean"], rows)
    keys = "samples", "top1", "top3", "dba", "power_loss_db"
    parts = [
        (index, trial, text)
        for index in WITH_BOXES
        for trial, text in (("boxes", "all rows"), ("boxed rows", "rows with a box"))
    ]
    rows = [
        [f"{index}, {text}", *(number(found[index, False][trial][key]) for key in keys)]
        for index, trial, text in parts
    ]
    table("Boxes and position", ["Scenario", *(f"`{key}`" for key in keys)], rows)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
