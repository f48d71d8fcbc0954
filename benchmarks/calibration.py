"""How much of a wrong installation `som calibrate` undoes: `python benchmarks/calibration.py`.

A street's recordings are given the same faults. One is calibrated, and ordinary traffic is replayed with the
result. Truth serves only to score, and to make a street's beam reports: full sweeps of the nominal patterns,
with 1 dB of noise. A junction is calibrated on its first seconds, and scored on the next.

"Every fault" is 30 degrees on the sub-6 GHz array, 20 on the millimetre-wave array, random phases, wiring
reversed or conjugated at random, and cameras that are 1.5 m and 20 degrees off.

Three tape-measure junctions are calibrated on their first 8 s, and scored on the next 4 s. "Tape measure" and
"Calibrated" start a unit at 8 s with each site file. "Running from the start" has had the first 8 s, with
their reports. "With reports" also has those of the scored seconds. These three sites are few, and one of them
showed that blocked links' reports must not count towards a bad fit, so "Refused" is no independent test.
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import bags, table
from street_bags import make_missing, recipes

from som_ros.beam.truth import courses
from som_ros.calibration.findings import Calibration
from som_ros.calibration.procedure import calibrate
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamPrediction, BeamReport, Csi, Event, VehicleTruth
from som_ros.core.mounts import mounts_of
from som_ros.core.site import Site
from som_ros.core.spread import spread_over
from som_ros.evaluate.beam_scores import WARM_UP_NS, beam_slots, summarise_beams
from som_ros.evaluate.score_text import number
from som_ros.graph.graphs import external_inputs
from som_ros.graph.pipeline import Pipeline
from som_ros.graph.rsu_frontends import CameraStage
from som_ros.radio.arrays import angle_to
from som_ros.radio.codebook import Codebook
from som_ros.radio.metrics import decibels
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.impairments import Impairment
from som_ros.recording.replay import front_end_events, graph_for, read_events
from som_ros.recording.true_site import true_site

STREETS, JUNCTIONS = 6, 3
CALIBRATED, SCORED = 8, 12  # s from a junction's start, at which each part ends
SCORES = "angle_error_mean_rad", "angle_std_mean_rad", "interval_95", "probes_mean", "coverage"
PARAMETERS = {"beam_predictor": {"scheme": "geometric", "send_tracks": False}}
COPIED = topics.DEPTH, topics.DEPTH_INFO, topics.POINTS, topics.POSITION, topics.REPORT


class Faults(NamedTuple):
    csi_yaw: float = 0.0  # degrees
    others: bool = False


CASES = {"3° yaw": Faults(3), "Every fault": Faults(30, others=True)}


class Outcome(NamedTuple):
    title: str
    slots: Array
    misses: dict[str, list[tuple[float, float]]]  # Errors and stated deviations, by what they are of.
    is_refused: bool = False


class Recording:
    """Its boxes depend on no mount, so they are found once."""

    def __init__(self, bag: Bag, folder: Path, seconds: float = 1e3) -> None:
        self._bag, self._folder, self.truth = bag, folder, true_site(bag)
        self.start_ns = next(bag.records(bag.types)).time_ns
        self._courses = courses(bag.read(topics.TRUTH_VEHICLES, VehicleTruth))
        nodes = [node for node in graph_for(bag, {}) if node.stage is CameraStage]
        images = (e for e in read_events(bag, external_inputs(nodes)) if e.time_ns < self.at(seconds))
        self._boxes = list(Pipeline(bag.site, nodes).run(images))

    def at(self, seconds: float) -> int:
        return self.start_ns + round(seconds * NANOSECONDS)

    def spoilt(self, faults: Faults, start: float = 0, end: float = 1e3, *, sweeps: bool = False) -> Bag:
        """A part of the pole's recording, with faults and without the truth."""
        bag, (site, wiring) = self._bag, spoil(self._bag.site, faults)
        kept, path = range(self.at(start), self.at(end)), Path(tempfile.mkdtemp(dir=self._folder), "bag")
        soundings = (e._replace(message=wiring.applied(e)) for e in read_events(bag, {topics.CSI: Csi}))
        with write_bag(path, site) as writer:
            for record in bag.records(list(filter(None, map(bag.stream_of, COPIED)))):
                if record.time_ns in kept:
                    writer.copy(record)
            for event in chain(self._boxes, soundings, self._sweeps() if sweeps else ()):
                if event.time_ns in kept:
                    writer.write(*event)
        return Bag(path)

    def _sweeps(self) -> Iterator[Event]:
        array, rng = self.truth.need_rsu().beam_array, np.random.default_rng(0)
        codebook = Codebook.of(array)
        for name, course in (item for item in self._courses.items() if item[1].connected):
            powers = rng.normal(decibels(codebook.gains(angle_to(array.pose, course.antennas)) + 0.01), 1.0)
            for stamp_ns, row in zip(course.stamps_ns.tolist(), powers, strict=True):
                report = BeamReport(stamp_ns=stamp_ns, vehicle_id=name, beams=codebook.ids, powers_db=row)
                yield Event(topics.REPORT, stamp_ns, report)

    def slots(self, bag: Bag, site: Site, start: float, end: float, reports: Iterable[bool]) -> list[Array]:
        """Those of a replay between two times, with or without that part's reports."""
        bag, rsu, found = copy(bag), self.truth.need_rsu(), []
        bag.site, nodes = site, graph_for(bag, PARAMETERS)
        events = front_end_events(bag, nodes, Impairment())
        for has_reports in reports:
            given = (
                e for e in events if has_reports or e.topic != topics.REPORT or e.time_ns < self.at(start)
            )
            sent = Pipeline(site, [node for node in nodes if not node.is_frontend]).run(given)
            beams = [event.message for event in sent if isinstance(event.message, BeamPrediction)]
            slots = beam_slots(rsu, self._courses, beams, round(rsu.slot * NANOSECONDS))
            times = slots["target_ns"]
            found.append(slots[(times >= self.at(start) + WARM_UP_NS) & (times < self.at(end))])
        return found


class Wiring(NamedTuple):
    phases: Array
    is_reversed: bool
    is_conjugated: bool

    def applied(self, event: Event) -> Csi:
        csi = event.message
        assert isinstance(csi, Csi)
        response = csi.response.reshape(-1, csi.antennas)[:, :: -1 if self.is_reversed else 1]
        return replace(
            csi, response=(self.phases * (response.conj() if self.is_conjugated else response)).ravel()
        )


def spoil(site: Site, faults: Faults) -> tuple[Site, Wiring]:
    rng, values = (
        np.random.default_rng(site.source.site_id),
        site.model_copy(update={"v2x": None}).model_dump(),
    )
    signs, antennas = rng.choice([-1, 1], 4), site.need_rsu().need_csi_array().antennas

    def shift(name: str, key: str, index: int, amount: float) -> None:
        values["rsu"][name][key] = (values["rsu"][name][key] + amount * np.eye(3)[index]).tolist()

    shift("csi_array", "rpy", 2, signs[0] * np.radians(faults.csi_yaw))
    shift("beam_array", "rpy", 2, signs[1] * np.radians(20) * faults.others)
    for name in "camera", "depth":
        shift(name, "position", 2, signs[2] * 1.5 * faults.others)
        shift(name, "rpy", 1, signs[3] * np.radians(20) * faults.others)
    phases = np.exp(1j * faults.others * rng.uniform(-np.pi, np.pi, antennas))
    return Site.model_validate(values), Wiring(phases, *(rng.random(2) < 0.5 * faults.others).tolist())


def calibrated(bag: Bag, truth: Site) -> tuple[Site, dict[str, list[tuple[float, float]]]]:
    """The corrected site, and how far its estimates are off. A refusal leaves the site, and has none."""
    try:
        found = calibrate(bag)
    except SomError as error:
        print(f"{bag.site.name}: {error}", file=sys.stderr)
        found = Calibration(bag.site)
    misses: dict[str, list[tuple[float, float]]] = {}
    for name, (_, mount) in mounts_of(truth).items():
        right = *np.subtract(mount.position, [0, 0, bag.site.need_rsu().road_height]), *mount.rpy
        for axis, value in zip(("x", "y", "height", "roll", "pitch", "yaw"), right, strict=True):
            if (one := found.estimates.get(f"{name} {axis}")) and name != "camera":
                miss = (one.value - value + np.pi) % (2 * np.pi) - np.pi
                kind = f"{name} yaw" if axis == "yaw" else "Tilts" if one.unit == "rad" else "Positions"
                misses.setdefault(f"{kind}, {one.unit}", []).append((miss, one.deviation or 0.0))
    for name, offset in (truth.need_rsu().clock_offsets or {}).items():
        if one := found.estimates.get(f"{name} clock"):
            misses.setdefault("Clocks, s", []).append((one.value - offset, one.deviation or 0.0))
    return found.site, misses


def street(shuttle: Bag, traffic: Bag) -> list[Outcome]:
    with tempfile.TemporaryDirectory() as folder:
        drive, scored = Recording(shuttle, Path(folder)), Recording(traffic, Path(folder))
        right = scored.spoilt(Faults())
        outcomes = [Outcome("No fault", scored.slots(right, right.site, 0, 1e3, [False])[0], {})]
        for title, faults in CASES.items():
            site, misses = calibrated(drive.spoilt(faults, sweeps=faults.others), drive.truth)
            (slots,) = scored.slots(scored.spoilt(faults), site, 0, 1e3, [False])
            outcomes.append(Outcome(f"{title}, calibrated", slots, misses, not misses))
    return outcomes


def junction(bag: Bag) -> list[Outcome]:
    with tempfile.TemporaryDirectory() as folder:
        whole, outcomes = Recording(bag, Path(folder), SCORED), []
        site, misses = calibrated(whole.spoilt(Faults(), 0, CALIBRATED), whole.truth)
        later, both = whole.spoilt(Faults(), CALIBRATED, SCORED), whole.spoilt(Faults(), 0, SCORED)
        for title, part, used in (
            ("Tape measure", later, later.site),
            ("Calibrated", later, site),
            ("Running from the start", both, both.site),
        ):
            without, with_reports = whole.slots(part, used, CALIBRATED, SCORED, [False, True])
            own, is_refused = misses if title == "Calibrated" else {}, title == "Calibrated" and not misses
            outcomes.append(Outcome(title, without, own, is_refused))
            outcomes.append(Outcome(f"{title}, with reports", with_reports, {}, is_refused))
    return outcomes


def show(name: str, outcomes: Iterable[list[Outcome]]) -> None:
    cases: dict[str, list[Outcome]] = {}
    for outcome in chain.from_iterable(outcomes):
        cases.setdefault(outcome.title, []).append(outcome)
    beams, estimates = [], []
    for title, runs in cases.items():
        scores = summarise_beams(np.concatenate([run.slots for run in runs]))
        beams.append([title, *(number(scores[key]) for key in SCORES), str(sum(r.is_refused for r in runs))])
        for kind in dict.fromkeys(kind for run in runs for kind in run.misses):
            errors, deviations = np.array([miss for run in runs for miss in run.misses.get(kind, ())]).T
            within = f"{np.count_nonzero(np.abs(errors) <= 2 * deviations)} of {len(errors)}"
            sizes = (f"{np.sqrt(np.mean(values**2)):.4f}" for values in (errors, deviations))
            estimates.append([title, kind, *sizes, within])
    table(f"Calibration {name}: beams", ["Case", *(f"`{key}`" for key in SCORES), "Refused"], beams)
    header = ["Case", "Estimate", "RMS error", "Stated deviation", "Within two of them"]
    table(f"Calibration {name}: estimates", header, estimates)


def main() -> None:
    spread = spread_over(None, None)
    pairs = list(zip(bags("shuttle-test"), bags("street-test"), strict=True))
    show("on streets", spread(street, pairs[:STREETS]))
    make_missing(wanted := recipes(Path(), validation=False)["junctions"][:JUNCTIONS], spread)
    show("at junctions", spread(junction, [(Bag(recipe.path),) for recipe in wanted]))


if __name__ == "__main__":
    main()
