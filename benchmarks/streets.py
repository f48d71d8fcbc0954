"""Makes and scores the street benchmark: junctions, cities, InSite projects and real scans.

It resumes. Remove out/results/streets-* to score again, and out/bags/streets-* to make the bags again.

Reported are junctions 200 to 207 of 150 frames each, recorded traffic at 208 and 209, Munich and San
Francisco at 210 to 213, two poles at 216, and InSite's Rosslyn. `--validation` takes the sites 100 lower,
Florence, the Etoile, Los Angeles and Brooklyn. A junction's bag takes 6 to 20 minutes of one core, and the
reported bags 5 GB.

The check along real rays is evaluate/clear_links.py. The default believes a standing LiDAR's own rays, so
only the moving car's row tests the fitted shapes. The VLP-16's scan is of a room, so its links are under 8 m.

The last table holds three searches for paths to one with ten times the rays or more, on 30 scored, blocked
links of four validation sites. Errors are of the best beam's gain, and flicker is their change between
frames.
"""

from __future__ import annotations

import som_ros.cli  # noqa: F401  # isort: skip  # Before NumPy, so that BLAS gets one thread.

import argparse
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from common import CACHE, Results, cell, kept, measured, table
from street_bags import Recipe, make_missing, opened, recipes

from som_ros.core.spread import Spread, spread_over
from som_ros.evaluate.clear_links import clear_share
from som_ros.evaluate.evaluation import Trial, evaluate
from som_ros.evaluate.score_text import number

CHANNEL_SCHEMES = {"mirrors-net": "default", "tr37885": "tr37885"}  # `default` would score beams too.
ANGLE_KEYS = (
    "coverage",
    "angle_error_mean_rad",
    "rate_share",
    "wrong_vehicle",
    "interval_95",
    "probes_success",
)
CHANNEL_COLUMNS = {
    "`coverage`": ("coverage",),
    "`los_state_accuracy`": ("los_state_accuracy",),
    "Gain error in sight": ("gain_error_los_db", "gain_error_los_mean_db", "gain_error_los_p90_db"),
    "Blocked": ("gain_error_nlos_db", "gain_error_nlos_mean_db", "gain_error_nlos_p90_db"),
    "Delay spread error, ns": ("delay_spread_error_ns",),
    "`pdp_overlap`": ("pdp_overlap",),
}
CONFIDENCE_KEYS = "gain_interval_95", "gain_std_los_db", "gain_std_nlos_db", "los_brier", "ok_share"
_TWO_POLES = "two poles"
_SCANNED = "kitti", "vlp16", "dair-v2x"


class Streets:
    def __init__(self, sets: Mapping[str, Sequence[Recipe]], name: str, spread: Spread) -> None:
        self._sets, self._name, self._spread = sets, name, spread
        self._simulated = [name for name, (first, *_) in sets.items() if first.command[0] == "simulate"]
        self._insite = [name for name, (first, *_) in sets.items() if first.command[1] == "insite"]

    def angle_scores(self, name: str, *, ideal: bool) -> Results:
        """Without reports the default's angles are those of `geometric`, which is quicker."""
        bags, trial = opened(self._sets[name], ideal=ideal), Trial(["geometric"], cache=CACHE)
        found = measured(self._key(name, ideal, "angles"), partial(evaluate, bags, trial, self._spread))
        return dict(found["geometric"])

    def channel_scores(self, name: str, *, ideal: bool) -> Results:
        """By scheme. In a simulated set, the baseline gets the ideal site file."""
        schemes = list(CHANNEL_SCHEMES)[: 2 if ideal or name in self._insite else 1]
        run = partial(evaluate, opened(self._sets[name], ideal=ideal), Trial(schemes), self._spread)
        found = measured(self._key(name, ideal, "channels"), run)
        return {CHANNEL_SCHEMES[scheme]: found[scheme] for scheme in schemes}

    def _key(self, name: str, ideal: bool, part: str) -> str:
        return "-".join([self._name, *name.split(), "ideal" if ideal else "tape", part])

    def angles(self) -> None:
        """Of the sets that tracker.py leaves out."""
        cases = [case for case in self._cases() if case[1] not in ("junctions", "tracks")]
        found = {label: self.angle_scores(name, ideal=ideal) for label, name, ideal in cases}
        rows = [[label, *(cell(each, key) for key in ANGLE_KEYS)] for label, each in found.items()]
        table("The direction of the antenna, by `default`", ["", *(f"`{key}`" for key in ANGLE_KEYS)], rows)

    def channels(self) -> None:
        errors, stated = [], []
        for label, name, ideal in (*self._cases(), *((name, name, False) for name in self._insite)):
            if name == _TWO_POLES:  # It makes no other kind of link.
                continue
            found = self.channel_scores(name, ideal=ideal)
            for scheme, scores in found.items():
                start = (label, "{samples}, {blocked_share:.0%}".format(**scores))
                cells = (
                    " / ".join(f"{scores[key]:.3g}" for key in keys) for keys in CHANNEL_COLUMNS.values()
                )
                errors.append([*(start if scheme == "default" else ("", "")), f"`{scheme}`", *cells])
            stated.append([label, *(f"{found['default'][key]:.3g}" for key in CONFIDENCE_KEYS)])
        table("Channels on streets", ["", "Links, blocked", "Scheme", *CHANNEL_COLUMNS], errors)
        table("What the default says of itself", ["", *(f"`{key}`" for key in CONFIDENCE_KEYS)], stated)

    def clear_links(self) -> None:
        rows = []
        for name in filter(self._sets.__contains__, _SCANNED):
            (bag,) = opened(self._sets[name])
            found = kept(f"{self._name}-{name}-clear-default", partial(clear_share, bag))["sensors"]
            for sensor, each in found.items():
                shares = each["clear_share"], each["wide_clear_share"]
                label = f"{name}, {sensor}" if len(found) > 1 else name
                rows.append([label, f"{each['links']}, {each['wide_links']}", *map(number, shares)])
        if rows:
            header = ["", "Links, wide ones", "`clear_share`", "`wide_clear_share`"]
            table("Links along real rays that keep their line of sight", header, rows)

    def _cases(self) -> list[tuple[str, str, bool]]:
        return [
            (name + ", `--ideal`" * ideal, name, ideal) for name in self._simulated for ideal in (False, True)
        ]


def convergence_of_the_truth() -> None:
    from som_ros.sim.junction.convergence import convergence

    found = kept("streets-convergence", partial(convergence, (101, 103, 104, 105), (0, 1, 30, 31)))
    keys = "gain_error_median_db", "gain_error_90_db", "gain_error_max_db", "flicker_90_db", "same_best_beam"
    rows = [[name, *(number(found[name][key]) for key in keys)] for name in ("truth", "reseeded", "sionna")]
    share = found["truth_against_sionna"]["power_found_mean"]
    title = f"Searches against a thorough one ({found['truth']['links']} blocked links)"
    table(f"{title}. The truth has {share:.1%} of the power that Sionna's search finds", ["", *keys], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data; docs/benchmarks.md lists it")
    parser.add_argument("--validation", action="store_true", help="the sites on which to choose settings")
    parser.add_argument("--only", choices=("beams", "channels"), help="score one half")
    parser.add_argument("--jobs", type=int, help="processes; by default one for each core")
    options = parser.parse_args()
    sets, spread = (
        recipes(options.data.absolute(), validation=options.validation),
        spread_over(options.jobs, None),
    )
    # Importing takes seconds, so a missing file is named before the long simulations.
    wanted = [recipe for members in sets.values() for recipe in members]
    make_missing(sorted(wanted, key=lambda recipe: recipe.command[0] == "simulate"), spread)
    streets = Streets(sets, "streets-validation" if options.validation else "streets-test", spread)
    if options.only != "channels":
        streets.angles()
    if options.only != "beams":
        streets.channels()
        streets.clear_links()
    if not options.only:
        convergence_of_the_truth()


if __name__ == "__main__":
    main()
