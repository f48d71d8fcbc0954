"""Remakes the beam benchmark's data, models and tables. It resumes; remove out/ to start afresh.

Ordinary traffic has four connected vehicles and is predicted 100 ms ahead; the paper's setting, 10 ms. A
sensor that dies stops half-way through each run. When that is the CSI, no vehicle that arrives later has an
id. Stereo depth has patchy noise of 0.002 z^2 metres, 10% holes, and nothing past 20 m.

The ResNet schemes are trained on three passes at one site and scored on a fourth. Each pass has its own sun
and sky, which move the frozen ResNets' features more than the car does.
"""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from bundle import bundle
from common import CACHE, Results, bags, cell, measured, overlaps, table, trained
from recordings import recordings

from som_ros.beam.paper.mmff import VARIANTS
from som_ros.core import topics
from som_ros.core.messages import CameraFeatures, VehicleTruth
from som_ros.evaluate.evaluation import Trial, evaluate
from som_ros.evaluate.score_text import number
from som_ros.graph.schemes import Kind, names_of
from som_ros.recording.impairments import Impairment
from som_ros.recording.replay import front_end_events, graph_for

OURS = ("default", "mmff-geo")
TWO_CORE_RECIPE = ("--frozen-blocks", 8, "--input-size", 112)
CONDITIONS: dict[str, dict[str, Any]] = {
    "adverse": {"impairment": Impairment(adverse=True)},
    "camera dies": {"dying": ["camera"]},
    "depth dies": {"dying": ["depth"]},
    "CSI dies": {"dying": ["csi"]},
    "depth and CSI": {"absent": ["camera"]},
    "stereo depth and CSI": {"absent": ["camera"], "impairment": Impairment(stereo=True)},
    "CSI alone": {"absent": ["camera", "depth"]},
    "10 ms ahead": {"parameters": {"beam_predictor": {"horizon": 0.01}}},
    "500 ms ahead": {"parameters": {"beam_predictor": {"horizon": 0.5}}},
}


def scored(name: str, data: str, schemes: tuple[str, ...], **options: Any) -> Results:
    return measured(f"beam {name}", partial(evaluate, bags(data), Trial(schemes, cache=CACHE, **options)))


def show(title: str, rows: dict[str, Results], *keys: str) -> None:
    first = next(iter(rows.values()))
    lines = [
        [name, *(cell(scores, key, interval=key in keys[:2]) for key in keys)]
        for name, scores in rows.items()
    ]
    table(
        f"{title} ({len(first['runs'])} runs, {first['samples']} slots)",
        ["", *(f"`{k}`" for k in keys)],
        lines,
    )


def unseen_sites() -> None:
    keys = "angle_error_mean_rad", "rate_share", "coverage", "wrong_vehicle", "interval_95"
    schemes = (*OURS, *names_of(Kind.TRUTH_BASELINE))
    for title, data in ("Ordinary traffic", "street-test"), ("The paper's setting", "paper-test"):
        found = scored(data, data, schemes)
        show(f"{title}, unseen sites", {f"`{s}`": found[s] for s in schemes}, *keys, "top1", "probes_success")
    rows: dict[str, Results] = {}
    for condition, options in CONDITIONS.items():
        found = scored(condition, "street-test", OURS, **options)
        rows |= {f"{condition}, `{scheme}`": found[scheme] for scheme in OURS}
    show("Ordinary traffic, harder", rows, *keys, "rate_share_any_id", "angle_std_mean_rad")


def detector(title: str, **settings: float) -> None:
    """Recall and precision at an overlap of 0.5, counting every vehicle with 60 visible pixels."""
    best, detections = [], 0
    for bag in bags("street-test"):
        truths = {truth.stamp_ns: truth.boxes for truth in bag.read(topics.TRUTH_VEHICLES, VehicleTruth)}
        nodes = graph_for(bag, {"camera_frontend": settings})
        for _, _, seen in front_end_events(bag, nodes, Impairment(), CACHE):
            if isinstance(seen, CameraFeatures):
                true = truths[seen.stamp_ns][np.isfinite(truths[seen.stamp_ns][:, 0])]
                best += overlaps(true, seen.boxes).max(axis=1, initial=0).tolist()
                detections += len(seen.boxes)
    hits = sum(overlap > 0.5 for overlap in best)
    print(f"\n{title}: recall {hits / len(best):.3f}, precision {hits / detections:.3f}")


def own_site(imagenet: Path, *, full: bool) -> None:
    recipe, options = ("full", ()) if full else ("two-core", TWO_CORE_RECIPE)
    training = recordings("paper-own-train")
    models = []
    for scheme in VARIANTS:
        resnets = () if scheme == "c-pb" else ("--imagenet", imagenet, *options)
        models.append(trained(f"{scheme}-{recipe}", "beam", training, "--scheme", scheme, *resnets))
    schemes = (*VARIANTS, "default")
    found = scored(f"own site {recipe}", "paper-own-test", schemes, models=models)
    adverse = scored(
        f"own site {recipe} adverse",
        "paper-own-test",
        ("mmff", "default"),
        models=models[:1],
        **CONDITIONS["adverse"],
    )
    rows = {f"`{s}`": found[s] for s in schemes} | {
        f"`{s}`, adverse": adverse[s] for s in ("mmff", "default")
    }
    keys = "angle_error_mean_rad", "angle_error_std_rad", "angle_error_near_rad", "coverage"
    show(
        f"The paper's setting, own site, other light{', full recipe' * full}",
        rows,
        *keys,
        *(f"rate_mean_{n}" for n in (8, 16, 32)),
        "outage_32",
    )
    print("\nEnergy in the top 1, 2, 3 and 4 major beams:", *map(number, found["mmff"]["top_k_energy"][:4]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--imagenet", type=Path, help="ResNet-18 weights; without them the ResNet schemes are left out"
    )
    parser.add_argument(
        "--full-recipe", action="store_true", help="train them as in Table III, which wants a GPU"
    )
    parser.add_argument("--bundled", action="store_true", help="score the bundled models as they are")
    arguments = parser.parse_args()
    for part in () if arguments.bundled else ("detector", "mmff-geo", "dl-pb"):
        bundle(part)
    unseen_sites()
    detector("Detector, with optical flow between its turns")
    detector("Detector, on every image", detection_period=0.0)
    if arguments.imagenet:
        own_site(arguments.imagenet, full=arguments.full_recipe)
