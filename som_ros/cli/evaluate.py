"""`som eval`."""

import json
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from som_ros.cli.options import AsJson, Cache, Jobs, OtherSite, Params, RandomSplit, Scheduler
from som_ros.cli.tables import print_table
from som_ros.core.files import refuse_existing, staged


class Sensor(str, Enum):
    CAMERA = "camera"
    DEPTH = "depth"
    LIDAR = "lidar"
    DETECTIONS = "detections"
    CSI = "csi"
    POSITION = "position"


def evaluate(
    bags: Annotated[list[Path], Argument(metavar="BAG...", help="Recordings with truth/... topics.")],
    scheme: Annotated[
        list[str] | None, Option(metavar="NAME", help="A scheme or module:Class to score. Repeat for more.")
    ] = None,
    model: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A model from `som train`. Repeat for more.")
    ] = None,
    as_json: AsJson = False,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Write an HTML page with tables and figures.")
    ] = None,
    horizon: Annotated[
        float | None,
        Option(min=0.01, max=0.5, help="Prediction horizon in s.  [default: beams one slot, channels 0]"),
    ] = None,
    adverse: Annotated[
        bool, Option("--adverse", help="Dim images, -15 dB CSI error, depth variance 1.")
    ] = False,
    stereo: Annotated[
        bool, Option("--stereo", help="Stereo-camera depth: noise, holes, 20 m range.")
    ] = False,
    without: Annotated[list[Sensor] | None, Option(help="A kind of sensor to leave out.")] = None,
    dying: Annotated[list[Sensor] | None, Option(help="A kind of sensor that stops half-way.")] = None,
    folds: Annotated[
        int | None, Option(min=2, help="k-fold cross-validation of `sweeps`, grouped by pass.")
    ] = None,
    probes: Annotated[
        int | None,
        Option(min=1, max=8, help="Probe this many beams a slot, report their powers, score the best."),
    ] = None,
    random_split: RandomSplit = False,
    site: OtherSite = None,
    params: Params = None,
    cache: Cache = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Replay recordings and score the outputs against the ground truth."""
    from som_ros.core.spread import spread_over
    from som_ros.evaluate import evaluation
    from som_ros.evaluate.score_text import provenance
    from som_ros.evaluate.trial import BEAM_NODE, CHANNEL_NODE, implied_schemes
    from som_ros.graph.graphs import read_parameters
    from som_ros.recording.bag import Bag
    from som_ros.recording.impairments import Impairment
    from som_ros.recording.split_replay import is_worth_splitting

    if report:
        refuse_existing(report)
    parameters = read_parameters(params)
    for node in (BEAM_NODE, CHANNEL_NODE) if horizon else ():
        parameters.setdefault(node, {})["horizon"] = horizon
    trial = evaluation.Trial(
        schemes=scheme or implied_schemes(parameters, model or []),
        models=[path.absolute() for path in model or []],
        parameters=parameters,
        impairment=Impairment(adverse, stereo),
        absent=[sensor.value for sensor in without or []],
        dying=[sensor.value for sensor in dying or []],
        random_split=random_split,
        folds=folds or 0,
        probes=probes or 0,
        cache=cache and cache.absolute(),
    )
    recordings = [Bag(path.absolute(), site) for path in bags]
    is_split = len(recordings) == 1 and not scheduler and is_worth_splitting(recordings[0], jobs)
    is_split &= bool(jobs or recordings[0].site.rsu)  # With no beams to score, this process would only wait.
    result = evaluation.evaluate(recordings, trial, spread_over(jobs, scheduler), in_processes=is_split)
    if as_json:
        print(json.dumps(result.scores(), indent=2, allow_nan=False))
    else:
        print_scores(result.scores(), provenance(result))
    if report:
        from som_ros.evaluate.report import html_report

        with staged(report) as partial:
            partial.write_text(html_report(result), "utf-8")


def print_scores(scores: Mapping[str, Any], provenance: str) -> None:
    from som_ros.evaluate.score_text import HEADLINES, rows_of

    print(f"Scored on {provenance}.")
    for part, keys in HEADLINES.items():
        if scores[part]:
            rows = rows_of(scores[part], [k for k in keys if any(k in s for s in scores[part].values())])
            rows[0][0] = part
            print()
            print_table(rows)
