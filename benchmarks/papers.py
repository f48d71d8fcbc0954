"""Reproduces both papers at one simulated site: the recordings, the models, the tables and the figures.

It takes an hour of one core, which it spreads over all, and 8 GB in out/papers, and resumes. It downloads
ResNet-18's ImageNet weights, timm/resnet18.a1_in1k, from Hugging Face. The settings were chosen at sites 108,
115 and 116. docs/papers.md has the results.

The beam networks learn five trajectories, which pass every point of ViWi's grid once. At a validation site
`mmff` erred by 0.007 rad on points that training had passed, and by 0.02 on the others. Inputs of 64 or 224
pixels, and other scalings of the features, gave fusion no clear lead over depth alone.

Each of three densities has 1,500 snapshots of six links, where the paper has 18 links, and a model of its
own. Snapshots are 10 ms apart: the paper gives no interval, but in its authors' SynthSoM trajectories
vehicles move about 4 cm a snapshot. At a validation site, the true labels of 10 ms earlier scored a P of
0.93.
"""

from __future__ import annotations

import som_ros.cli  # noqa: F401  # isort: skip  # Before NumPy, so that BLAS gets one thread.

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from common import Results, kept
from paper_tables import accuracy_by_condition, print_tables
from recordings import OUT

from som_ros.beam.paper.mmff import VARIANTS
from som_ros.core.errors import SomError
from som_ros.core.progress import say
from som_ros.core.spread import spread_over
from som_ros.evaluate.evaluation import Evaluation, Trial, evaluate
from som_ros.evaluate.report import html_report
from som_ros.graph.graphs import replay_graph
from som_ros.recording.bag import Bag
from som_ros.recording.impairments import Impairment
from som_ros.recording.replay import front_end_events

IMAGENET = "timm/resnet18.a1_in1k"
TRAINING, TESTS = range(5), range(5, 8)  # Seeds of trajectories. The first five pass every grid point.
PASS = 311  # frames, from one side of the camera's view to the other
DENSITIES, SNAPSHOTS, VEHICLES = ("high", "medium", "low"), 1500, 4
OTHER_SNAPSHOTS = 100  # of other traffic
TWO_CORE_RECIPE = {"frozen_blocks": 8, "input_size": 112}
ABLATIONS = "mmff", "i-pb", "d-pb", "c-pb"
BEAM_BASELINES = "kf", "ekf", "dfrc", "dl-pb", "default"
COUNTERS, CHANNEL_BASELINES = ("paper", "nearest"), ("random", "zero", "tr37885", "default")
Step = Callable[[], Any]


def simulate(path: Path, cache: Path, **options: Any) -> None:
    """And run the front-ends, so that no two of the later steps do so at once."""
    if not path.exists():
        from som_ros.sim.crossroad import simulate_crossroad
        from som_ros.sim.street import simulate_street

        (simulate_crossroad if "density" in options else simulate_street)(path, **options)
    if "viwi" in options:
        bag = Bag(path)
        nodes = replay_graph(bag.site, {"beam_predictor": {"scheme": "mmff"}}, bag.types)
        front_end_events(bag, nodes, Impairment(), cache)


def train(models: dict[str, Path], paths: Sequence[Path], cache: Path, **options: Any) -> None:
    from som_ros.learn import train as learning
    from som_ros.learn.job import Job

    for scheme, model in models.items():
        if not model.exists():
            say(f"training {model.stem}")
            bags = [Bag(path) for path in paths]
            learning.train(Job(scheme, bags, [], model, cache=cache, at_any_site=True, **options))


def score(paths: Sequence[Path], trial: Trial) -> Evaluation:
    return evaluate([Bag(path) for path in paths], trial)


def imagenet() -> Path:
    from huggingface_hub import hf_hub_download

    say(f"fetching {IMAGENET} from Hugging Face, unless it is in the cache")
    return Path(hf_hub_download(IMAGENET, "model.safetensors"))


class Plan:
    """The steps of each stage, which are independent of each other. The longest come first."""

    def __init__(self, site_id: int) -> None:
        self.folder, self._site_id = OUT / "papers" / f"site{site_id}", site_id
        self._cache = self.folder / "cache"
        self.simulations: list[Step] = []
        self.trainings: list[Step] = []
        self.scorings: list[tuple[str, Step]] = []  # by experiment; "papers" is their own protocol

    def add_scatterers(self) -> None:
        crossroad = partial(self._bag, vehicles=VEHICLES, paper=True, reseed=True)
        for density in DENSITIES:
            bag = crossroad(density, seed=0, frames=SNAPSHOTS, density=density)
            models = self._models(COUNTERS, density, [bag], random_split=True)
            trial = Trial((*COUNTERS, *CHANNEL_BASELINES), models, random_split=True, cache=self._cache)
            self.scorings.append(("papers", partial(score, [bag], trial)))
            other = crossroad(f"{density}-other", seed=1, frames=OTHER_SNAPSHOTS, density=density)
            self.scorings.append(
                ("other traffic", partial(score, [other], replace(trial, random_split=False)))
            )

    def add_beams(self, weights: Path, seeds: int, *, full: bool) -> None:
        training, tests = (
            [self._bag(f"trajectory{seed}", seed=seed, frames=PASS, vehicles=1, viwi=True) for seed in part]
            for part in (TRAINING, TESTS)
        )
        name, recipe = ("full", {}) if full else ("two-core", TWO_CORE_RECIPE)
        experiments = {
            "papers": (tuple(VARIANTS), training, 0),
            "one trajectory": (ABLATIONS, training[:1], 0),
        }
        experiments |= {f"seed {seed}": (ABLATIONS, training, seed) for seed in range(1, seeds)}
        for experiment, (schemes, bags, seed) in experiments.items():
            label, options = f"{name}-{len(bags)}-seed{seed}", recipe | {"imagenet": weights, "seed": seed}
            models = [model for s in schemes for model in self._models([s], label, bags, **options)]
            beside = BEAM_BASELINES if experiment == "papers" else ()
            trial = Trial((*schemes, *beside), models, cache=self._cache)
            self.scorings.append((experiment, partial(score, tests, trial)))
            if beside:
                adverse = Trial(("mmff", "default"), models[:1], impairment=Impairment(adverse=True))
                self.scorings.append(("adverse", partial(score, tests, adverse)))

    def _bag(self, name: str, **options: Any) -> Path:
        path = self.folder / "bags" / name
        self.simulations.append(partial(simulate, path, self._cache, site_id=self._site_id, **options))
        return path

    def _models(self, schemes: Sequence[str], label: str, bags: Sequence[Path], **options: Any) -> list[Path]:
        models = {scheme: self.folder / "models" / f"{scheme}-{label}.onnx" for scheme in schemes}
        self.trainings.append(partial(train, models, bags, self._cache, **options))
        return list(models.values())


def _call(step: Step) -> Any:
    with redirect_stdout(sys.stderr):  # Standard output is for the results.
        return step()


def reproduce(plan: Plan, report: Path, jobs: int | None) -> Results:
    """By experiment, the scores of `som eval`."""
    spread = spread_over(jobs, None)
    for stage in plan.simulations, plan.trainings:
        list(spread(_call, [(step,) for step in stage]))
    evaluations: dict[str, Evaluation] = {}
    names, steps = zip(*plan.scorings, strict=True)
    for name, part in zip(names, spread(_call, [(step,) for step in steps]), strict=True):
        evaluations.setdefault(name, Evaluation()).absorb(part)
    report.write_text(html_report(evaluations["papers"], "Both papers, by their own protocols"), "utf-8")
    results: Results = {name: evaluation.scores() for name, evaluation in evaluations.items()}
    return results | {"conditions": accuracy_by_condition(evaluations["papers"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--site-id", type=int, default=215, help="any, the reserved ones too")
    parser.add_argument("--json", action="store_true", help="print what `som eval --json` does")
    parser.add_argument("--only", choices=("beams", "scatterers"), help="one of the two papers")
    parser.add_argument("--seeds", type=int, default=1, help="of MMFF-Net's training, for their spread")
    parser.add_argument("--full-recipe", action="store_true", help="train whole ResNets, which wants a GPU")
    parser.add_argument("--imagenet", type=Path, help="ResNet-18's .safetensors, in place of the download")
    parser.add_argument("--jobs", type=int, help="processes; by default one for each core")
    options = parser.parse_args()
    if options.site_id < 0:
        parser.error("a site's id is 0 or more")
    plan = Plan(options.site_id)
    if options.only != "beams":
        plan.add_scatterers()
    if options.only != "scatterers":
        plan.add_beams(options.imagenet or imagenet(), options.seeds, full=options.full_recipe)
    name = "-".join(
        [
            options.only or "both",
            *["full"] * options.full_recipe,
            *[f"seeds{options.seeds}"] * (options.seeds > 1),
        ]
    )
    report = plan.folder / f"{name}.html"
    results = kept(name, partial(reproduce, plan, report, options.jobs), plan.folder)
    say(f"the figures are in {report}")
    if options.json:
        print(json.dumps(results["papers"], indent=2, allow_nan=False))
    else:
        print_tables(results)


if __name__ == "__main__":
    try:
        main()
    except SomError as error:
        raise SystemExit(f"error: {error}") from None
