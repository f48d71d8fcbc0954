"""The simulated recordings behind the bundled models and the published figures.

Sites 1 to 99 train, 100 to 199 validate, 200 to 299 are reported on, and 301 and 302 are bundled.
So is an excerpt of junction 100.
`python benchmarks/recordings.py SET...` simulates whatever is missing of some sets.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

OUT = Path(__file__).resolve().parents[1] / "out"
_DENSITIES = ("low", "medium", "high")
# Two of each density, and as many more of high density as it takes to block a quarter of the links.
_TEST_CROSSROADS = range(200, 207)


def _streets(sites: Iterable[int], frames: int, vehicles: int) -> list[dict[str, Any]]:
    return [{"site_id": site, "seed": 0, "frames": frames, "vehicles": vehicles} for site in sites]


def _paper(sites: Iterable[int], frames: int, seed: int = 0) -> list[dict[str, Any]]:
    return [run | {"paper": True, "seed": seed} for run in _streets(sites, frames, 1)]


def _crossroads(sites: Iterable[int], frames: int, **options: Any) -> list[dict[str, Any]]:
    runs = _streets(sites, frames, 8)
    return [run | {"density": _DENSITIES[run["site_id"] % 3], **options} for run in runs]


SETS = {
    "street-train": _streets(range(1, 49), 40, 7) + _paper(range(49, 57), 100),
    "mmff-geo-train": _paper(range(49, 52), 80) + _streets(range(1, 13), 50, 7),
    "street-validation": _streets(range(100, 106), 60, 4) + _paper(range(106, 108), 150),
    "street-test": _streets(range(200, 208), 100, 4),
    "shuttle-test": [run | {"shuttle": True, "seed": 1} for run in _streets(range(200, 208), 128, 1)],
    "crossroad-train": _crossroads(range(1, 25), 7) + _crossroads(range(25, 97), 2),
    "crossroad-validation": _crossroads(range(100, 103), 12),
    "crossroad-test": _crossroads(_TEST_CROSSROADS, 14, reseed=True),
    # Other traffic at the test sites, for the schemes that must learn the site that they serve.
    "crossroad-own-site": _crossroads(_TEST_CROSSROADS, 8, seed=1),
    "crossroad-dense": _crossroads(range(208, 209), 50, reseed=True),
    "crossroad-drivers": _crossroads(range(200, 206), 20, vehicles=4),
    "paper-test": _paper(range(210, 215), 220),
    "paper-own-train": [run for seed in (0, 1, 2) for run in _paper(range(215, 216), 311, seed)],
    "paper-own-test": _paper(range(215, 216), 311, 3),
    "bundled": _streets(range(302, 303), 32, 10)
    + _crossroads(range(301, 302), 8, vehicles=4, density="high"),
}


def recordings(name: str) -> list[Path]:
    """The bags of one set, simulating those that are not there yet."""
    paths = []
    for run in SETS[name]:
        paths.append(OUT / "bags" / name / f"site{run['site_id']}-seed{run['seed']}")
        if not paths[-1].exists():
            from som_ros.sim.crossroad import simulate_crossroad
            from som_ros.sim.street import simulate_street

            (simulate_crossroad if "density" in run else simulate_street)(paths[-1], **run)
    return paths


if __name__ == "__main__":
    for wanted in sys.argv[1:] or SETS:
        recordings(wanted)
