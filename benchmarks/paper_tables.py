"""The two papers' tables, with each published figure beside ours."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from common import Results, table

from som_ros.evaluate.channel_figures import by_condition
from som_ros.evaluate.channel_scores import accuracy, pooled_counts, seed_agreement
from som_ros.evaluate.evaluation import Evaluation
from som_ros.evaluate.score_text import number

_MEAN = "angle_error_mean_rad"
_ANGLES = _MEAN, "angle_error_std_rad", "angle_error_near_rad"
_RATES = "rate_mean_8", "rate_mean_16", "rate_mean_32"
# MMFF-Net's Tables IV and V, and the text of its section VI, in the order of those keys.
_PUBLISHED: dict[str, Sequence[float | None]] = {
    "mmff": (0.0226, 0.0186, 0.015, 6.39, 7.97, 8.32),
    "mmff-no-awln": (0.0228, 0.0190),
    "i-pb": (0.0424, 0.0408, None, None, 6.96, 6.64),
    "d-pb": (0.0330, 0.0271, 0.017, None, 6.77, 6.20),
    "c-pb": (0.0715, 0.0570),
    "dfrc": (0.0375, None, None, None, 7.48, 6.30),
    "mmff, adverse": (None, None, None, 6.11, 7.14, 6.92),
}
_COUNTS = "scatterer_accuracy", "binary_accuracy", "count_accuracy", "seed_agreement", "labels_off_clusters"
_CHANNELS = "pdp_overlap", "delay_spread_error_ns", "gain_error_los_db", "gain_error_nlos_db"


def accuracy_by_condition(evaluation: Evaluation) -> dict[str, dict[str, float | None]]:
    """The paper's P by density and street, for each scheme and between two seeds of the ray tracer."""
    rows: dict[str, dict[str, float | None]] = {}
    for scheme, runs in evaluation.channel.items():
        for condition, group in by_condition([snapshot for run in runs for snapshot in run]).items():
            row = rows.setdefault(condition.removeprefix("crossroad, "), {"two seeds": seed_agreement(group)})
            row[scheme] = accuracy(*pooled_counts(group))
    return rows


def print_tables(results: Results) -> None:
    if results["papers"]["beam"]:
        _beams(results)
    if results["papers"]["channel"]:
        for title, experiment in ("a random 3:1:1 split", "papers"), ("other traffic", "other traffic"):
            _channels(f"Scatterers and channels, {title}", results[experiment]["channel"])
        rows = [[name, *map(number, row.values())] for name, row in results["conditions"].items()]
        table("P by density and street", ["", *next(iter(results["conditions"].values()))], rows)


def _beams(results: Results) -> None:
    own = results["papers"]["beam"]
    rows, keys = [], (*_ANGLES, *_RATES, "outage_32", "coverage")
    for name, scores in (own | {f"{s}, adverse": v for s, v in results["adverse"]["beam"].items()}).items():
        theirs = dict(zip(keys, _PUBLISHED.get(name, ()), strict=False))
        cells = (number(scores[key]) + (f" ({theirs[key]})" if theirs.get(key) else "") for key in keys)
        rows.append([f"`{name}`".replace(", adverse`", "`, adverse"), *cells])
    title = f"Beams ({own['mmff']['samples']} slots), with the paper's figures in brackets"
    table(title, ["", *(f"`{key}`" for key in keys)], rows)

    others = {name: found["beam"] for name, found in results.items() if name.startswith(("one ", "seed "))}
    schemes = list(others["one trajectory"])
    rows = [
        [name, *(number(found[s][_MEAN]) for s in schemes)]
        for name, found in ({"seed 0": own} | others).items()
    ]
    table("The mean angle error by training", ["", *(f"`{scheme}`" for scheme in schemes)], rows)
    print("\nEnergy in the top 1, 2 and 3 major beams:", *map(number, own["mmff"]["top_k_energy"][:3]))


def _channels(title: str, found: Mapping[str, Results]) -> None:
    rows = [
        [f"`{key}`", *(number(scores[key]) for scores in found.values())] for key in (*_COUNTS, *_CHANNELS)
    ]
    size = "{samples} link snapshots, {blocked_share:.0%} blocked".format(**found["paper"])
    table(f"{title} ({size})", ["", *(f"`{scheme}`" for scheme in found)], rows)
