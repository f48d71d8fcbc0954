"""Remakes the channel benchmark's data, models and tables. It resumes; remove out/ to start afresh.

`paper` refuses a site that it has not learned, so it is trained on 0.8 s of other traffic at each test site.
No other scheme has seen those sites. For the random split every model is trained on three fifths of one 5 s
run.

The truth has at most two interactions, and the default three. Many labels are weak glints from facets that a
16-ring scan does not resolve, and path powers depend on materials, which a LiDAR cannot tell. Those two limit
P and `pdp_overlap` at unseen sites.
"""

from __future__ import annotations

import argparse
from functools import partial

from bundle import bundle
from common import CACHE, Results, bags, cell, measured, table, trained
from paper_tables import accuracy_by_condition
from recordings import recordings

from som_ros.evaluate.evaluation import Trial, evaluate
from som_ros.evaluate.score_text import number

COUNT_KEYS = (
    "scatterer_accuracy",
    "seed_agreement",
    "binary_accuracy",
    "count_accuracy",
    "labels_off_clusters",
)
CHANNEL_KEYS = (
    "coverage",
    "los_state_accuracy",
    "gain_error_los_db",
    "gain_error_nlos_db",
    "delay_spread_error_ns",
    "pdp_overlap",
    "ricean_factor_error_db",
    "time_correlation_error",
    "frequency_correlation_error",
    "doppler_overlap",
    "dynamic_precision",
    "dynamic_recall",
)


def show(title: str, found: Results, schemes: tuple[str, ...], keys: tuple[str, ...]) -> None:
    first = found[schemes[0]]
    rows = [[f"`{key}`", *(cell(found[s], key, interval=s == schemes[0]) for s in schemes)] for key in keys]
    size = (
        f"{len(first['runs'])} runs, {first['samples']} link snapshots, {first['blocked_share']:.0%} blocked"
    )
    table(f"{title} ({size})", ["", *(f"`{scheme}`" for scheme in schemes)], rows)


def show_conditions(title: str, found: Results, columns: tuple[str, ...]) -> None:
    rows = [[name, *(number(row[c]) for c in columns)] for name, row in found["more"].items()]
    table(title, ["", *columns], rows)


def unseen_sites() -> None:
    # `paper` refuses a site that it has not learned, so it is given other traffic at each test site.
    models = [
        trained(f"paper-{path.name}", "scatterers", [path], "--scheme", "paper")
        for path in recordings("crossroad-own-site")
    ]
    models.append(trained("nearest", "scatterers", recordings("crossroad-train"), "--scheme", "nearest"))
    schemes = "default", "mirrors", "paper", "random", "tr37885", "nearest", "zero"
    run = partial(evaluate, bags("crossroad-test"), Trial(schemes, models, cache=CACHE))
    found = measured("channel unseen sites", run, accuracy_by_condition)
    show("Channels at unseen sites", found, ("default", "paper", "random", "tr37885"), CHANNEL_KEYS)
    show("Scatterers at unseen sites", found, tuple(s for s in schemes if s != "tr37885"), COUNT_KEYS)
    show_conditions(
        "P by density and street, unseen sites", found, ("default", "paper", "nearest", "zero", "two seeds")
    )


def papers_protocol() -> None:
    schemes, dense = ("default", "paper", "nearest", "random", "zero"), recordings("crossroad-dense")
    models = [
        trained(f"dense-{s}", "scatterers", dense, "--scheme", s, "--random-split") for s in schemes[1:3]
    ]
    models.append(trained("dense-default", "scatterers", dense, "--random-split", "--epochs", 100))
    run = partial(evaluate, bags("crossroad-dense"), Trial(schemes, models, random_split=True, cache=CACHE))
    found = measured("channel random split", run, accuracy_by_condition)
    show("The paper's protocol: one site, a random 3:1:1 split", found, schemes, COUNT_KEYS)
    show_conditions(
        "P by street, the paper's protocol", found, ("default", "paper", "nearest", "zero", "two seeds")
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundled", action="store_true", help="score the bundled model as it is")
    if not parser.parse_args().bundled:
        bundle("mirrors-net")
    unseen_sites()
    papers_protocol()
