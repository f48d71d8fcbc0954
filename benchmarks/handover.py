"""Scores hand-over at a junction with two poles, beside switching on measured power.

It resumes. Remove out/results/handover-* to score again.
"""

from __future__ import annotations

import som_ros.cli  # noqa: F401  # isort: skip  # Before NumPy, so that BLAS gets one thread.

import argparse
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from common import CACHE, Results, kept, table
from recordings import OUT
from street_bags import make_missing, opened, recipes

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import BeamPrediction, BeamReport, Event, PoleLinks
from som_ros.core.site import Site
from som_ros.core.spread import in_turn
from som_ros.evaluate.closed_loop import serve
from som_ros.evaluate.evaluation import Trial, evaluate
from som_ros.evaluate.handover_scores import handed_slots, summarise_handed
from som_ros.evaluate.pole_truth import PoleTruth
from som_ros.evaluate.results import radio_of
from som_ros.evaluate.score_text import number
from som_ros.graph.beam_stage import BeamSettings
from som_ros.graph.hand_over import HandOver
from som_ros.graph.outlooks import Rule
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.replay import read_events

PROBES = 3, 1, 0
OTHER_VALUES = {
    "caution": (0.0, 2.0),
    "lead": (0.05, 0.55),
    "enough": (15.0, 99.0),
    "margin": (3.0, 10.0),
    "dwell": (0.0, 1.0),
    "failing": (-5.0, 15.0),
    "failing_margin": (1.0, 6.0),
}
_COLUMNS = {"outage_s": "Outage, s", "switches": "Switches", "rate_share": "Rate share"}


@dataclass(frozen=True)
class Network:
    """Between the poles."""

    delay: float = 0.0  # s
    loss: float = 0.0


NETWORKS = {
    "Messages 20 ms late": Network(delay=0.02),
    "100 ms late": Network(delay=0.1),
    "A tenth of them lost": Network(loss=0.1),
}


class Study:
    """One bag. Its beams do not depend on the serving pole, so they are recorded once for any rule."""

    def __init__(self, bag: Bag, name: str) -> None:
        bag.site = bag.site.model_copy(update={"v2x": None})  # Or `default` would score the channels too.
        self._bag, self._name = bag, name
        self._truths: list[PoleTruth] = []
        self._beams: dict[int, list[Event]] = {}

    def scores(self, probes: int) -> Results:
        """`som eval`'s, by scheme."""
        return kept(f"{self._name}-probes{probes}", partial(self._evaluate, probes))

    def _record(self, probes: int) -> Path:
        return OUT / "results" / f"{self._name}-probes{probes}-beams"

    def _evaluate(self, probes: int) -> Results:
        evaluation = evaluate([self._bag], Trial(("default", "stale-sweep"), probes=probes, cache=CACHE))
        if not self._record(probes).exists():
            with write_bag(self._record(probes), self._bag.site) as writer:
                for event in evaluation.examples["poles"][1]:
                    writer.write(*event)
        return evaluation.scores()["beam"]

    def rescored(self, rule: Rule, network: Network, probes: int = PROBES[0]) -> Results:
        site = self._bag.site
        self._truths = self._truths or [PoleTruth(self._bag.at_pole(pole.id)) for pole in site.poles]
        radios = [radio_of(truth, BeamSettings(), probes) for truth in self._truths]
        served = serve(partial(_named_again, site, rule, network), self._recorded(probes), radios)
        traced = {truth.rsu.id: truth.traced for truth in self._truths if truth.traced}
        taken = {radio.namespace: each.beams for radio, each in zip(radios, served, strict=True)}
        return summarise_handed(handed_slots(traced, taken, probes))

    def _recorded(self, probes: int) -> list[Event]:
        """Without those that were sent again."""
        if probes not in self._beams:
            self.scores(probes)
            bag, firsts = Bag(self._record(probes)), dict[object, Event]()
            for event in read_events(bag, dict.fromkeys(bag.types, BeamPrediction)):
                if isinstance(beam := event.message, BeamPrediction):
                    firsts.setdefault((event.topic, beam.vehicle_id, beam.stamp_ns), event)
            self._beams[probes] = list(firsts.values())
        return self._beams[probes]


def _named_again(site: Site, rule: Rule, network: Network, events: Iterable[Event]) -> Iterator[Event]:
    names, rng = [pole.id for pole in site.poles], np.random.default_rng(0)
    poles = {name: HandOver(site.at_pole(name), set(names) - {name}, rule) for name in names}
    flying: deque[tuple[int, PoleLinks]] = deque()  # With the time at which each arrives.
    for topic, now_ns, message in events:
        while flying and flying[0][0] <= now_ns:
            time_ns, links = flying.popleft()
            for name in poles.keys() - {links.pole}:
                yield from (
                    Event(topics.under(name, topics.BEAM), time_ns, b) for b in poles[name].hear(links)
                )
        if isinstance(message, BeamReport):
            poles[topics.first_word(topic)].report(message)
        elif isinstance(message, BeamPrediction):
            pole, arrival_ns = poles[topics.first_word(topic)], now_ns + round(network.delay * NANOSECONDS)
            yield Event(topic, now_ns, pole.decide(message))
            flying.extend((arrival_ns, links) for links in pole.links() if rng.random() >= network.loss)


def _cells(scores: Mapping[str, object], way: str = "handover") -> list[str]:
    return [number(scores[f"{way}_{key}"]) for key in _COLUMNS]


def beside_the_baseline(study: Study) -> None:
    rows = []
    for probes in PROBES:
        ours, swept = (study.scores(probes)[scheme] for scheme in ("default", "stale-sweep"))
        floor = number(ours["unavoidable_outage_s"])
        rows += [
            [str(probes), "`serving_pole`", *_cells(ours), floor],
            ["", "Measured power", *_cells(ours, "reactive"), floor],
            [
                "",
                "Measured power, `stale-sweep`",
                *_cells(swept, "reactive"),
                number(swept["unavoidable_outage_s"]),
            ],
        ]
    title = f"Hand-over ({ours['handover_samples']} slots)"
    table(title, ["Probes", "Pole chosen by", *_COLUMNS.values(), "Unavoidable, s"], rows)


def variants(study: Study, name: str, title: str, cases: Mapping[str, tuple[Rule, Network]]) -> None:
    found = kept(name, lambda: {label: study.rescored(*case) for label, case in cases.items()})
    rows = [[label, *_cells(each), number(each["handover_disputed"])] for label, each in found.items()]
    table(f"{title}, {PROBES[0]} probes", ["", *_COLUMNS.values(), "Disputed"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--validation", action="store_true", help="the site on which to choose the rule")
    options = parser.parse_args()
    make_missing(wanted := recipes(Path(), validation=options.validation)["two poles"], in_turn)
    name = "handover-validation" if options.validation else "handover-test"
    study = Study(opened(wanted)[0], name)
    beside_the_baseline(study)
    networks = {label: (Rule(), network) for label, network in ({"Perfect": Network()} | NETWORKS).items()}
    variants(study, f"{name}-networks", "The network between the poles", networks)
    if options.validation:
        changes = ((key, value) for key, values in OTHER_VALUES.items() for value in values)
        rules = {f"`{key}` {value:g}": (replace(Rule(), **{key: value}), Network()) for key, value in changes}
        variants(study, f"{name}-rules", "One value of the rule changed", rules)


if __name__ == "__main__":
    main()
