"""How much of a wrong installation `som calibrate` undoes: `python benchmarks/calibration.py`.

A site's recordings are given the same faults. One is calibrated, and ordinary traffic is replayed with
the result. Truth serves only to score the beams and to make the beam reports: full sweeps of the nominal
patterns, with 1 dB of noise. The replay takes no reports, so they cannot mend the beams themselves.
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import bags, table

from som_ros.beam.truth import courses
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamPrediction, BeamReport, Csi, Event, VehicleTruth
from som_ros.core.site import Site
from som_ros.core.spread import spread_over
from som_ros.evaluate.beam_scores import beam_slots
from som_ros.evaluate.calibration.findings import Calibration
from som_ros.evaluate.calibration.procedure import calibrate
from som_ros.graph.graphs import external_inputs
from som_ros.graph.pipeline import Pipeline
from som_ros.graph.rsu_frontends import CameraStage
from som_ros.radio.arrays import angle_to
from som_ros.radio.codebook import Codebook
from som_ros.radio.metrics import decibels
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.replay import graph_for, read_events, replay

YAW = np.radians(3)
TARGET = 0.3  # degrees


@dataclass(frozen=True)
class Faults:
    title: str
    phases: bool = False
    everything: bool = False  # The wiring at random, the cameras 0.5 m and 5 degrees off, the mmWave yaw.


CASES = (
    Faults("3° yaw"),
    Faults("3° yaw, random phases", True),
    Faults("Every fault, with reports", True, True),
)


class Outcome(NamedTuple):
    errors: Array  # Of each slot's beam in degrees, NaN if it is invalid.
    misses: dict[str, tuple[float, float]]  # Each estimate's error and stated deviation.
    is_refused: bool = False


def spoil(bag: Bag, faults: Faults, path: Path) -> tuple[Bag, dict[str, float]]:
    """A copy with faults and without the truth, and the right value of some estimates."""
    rng, rsu = np.random.default_rng(bag.site.source.site_id), bag.site.need_rsu()
    assert rsu.depth
    array, values, signs = rsu.need_csi_array(), bag.site.model_dump(), rng.choice([-1, 1], 4)
    phases = np.exp(1j * faults.phases * rng.uniform(-np.pi, np.pi, array.antennas))
    is_reversed, is_conjugated = rng.random(2) < 0.5 * faults.everything

    def shift(name: str, key: str, index: int, amount: float) -> None:
        values["rsu"][name][key] = (values["rsu"][name][key] + amount * np.eye(3)[index]).tolist()

    shift("csi_array", "rpy", 2, signs[0] * YAW)
    if faults.everything:
        shift("beam_array", "rpy", 2, signs[1] * YAW)
        for name in "camera", "depth":
            shift(name, "position", 2, signs[2] * 0.5)
            shift(name, "rpy", 1, signs[3] * np.radians(5))
    with write_bag(path, Site.model_validate(values)) as writer:
        for record in bag.records(bag.types.keys() - {topics.CSI, topics.TRUTH_VEHICLES}):
            writer.copy(record)
        for csi in bag.read(topics.CSI, Csi):
            response = csi.response.reshape(-1, array.antennas)[:, :: -1 if is_reversed else 1]
            response = phases * (response.conj() if is_conjugated else response)
            writer.write(topics.CSI, csi.stamp_ns, replace(csi, response=response.ravel()))
        for report in sweeps(bag, rng) if faults.everything else ():
            writer.write(topics.REPORT, report.stamp_ns, report)
    return Bag(path), {
        "depth height": rsu.depth.position[2] - rsu.road_height,
        "depth pitch": rsu.depth.rpy[1],
        "csi_array yaw": array.rpy[2],
        "beam_array yaw": rsu.beam_array.rpy[2],
        "csi_array reversed": float(is_reversed),
        "csi_array conjugated": float(is_conjugated),
    }


def sweeps(bag: Bag, rng: np.random.Generator) -> Iterator[BeamReport]:
    array = bag.site.need_rsu().beam_array
    codebook = Codebook.of(array)
    for name, course in courses(bag.read(topics.TRUTH_VEHICLES, VehicleTruth)).items():
        powers = decibels(codebook.gains(angle_to(array.pose, course.antennas)) + 0.01)
        for stamp_ns, row in zip(course.stamps_ns.tolist(), powers, strict=True) if course.connected else ():
            yield BeamReport(
                stamp_ns=stamp_ns, vehicle_id=name, beams=codebook.ids, powers_db=rng.normal(row, 1.0)
            )


class Scorer:
    """Beam errors against one recording's true site. Its boxes depend on no mount, so they are found once."""

    def __init__(self, bag: Bag) -> None:
        nodes, self._rsu = graph_for(bag, {}), bag.site.need_rsu()
        self._boxes = list(replay(bag, [node for node in nodes if node.stage is CameraStage]))
        self._nodes = [node for node in nodes if node.stage is not CameraStage]
        self._courses = courses(bag.read(topics.TRUTH_VEHICLES, VehicleTruth))

    def errors(self, bag: Bag, site: Site) -> Array:
        inputs = {
            topic: kind for topic, kind in external_inputs(self._nodes).items() if topic != topics.REPORT
        }
        events: list[Event] = sorted([*self._boxes, *read_events(bag, inputs)], key=lambda e: e.time_ns)
        sent = (event.message for event in Pipeline(site, self._nodes).run(events))
        beams = [message for message in sent if isinstance(message, BeamPrediction)]
        slots = beam_slots(self._rsu, self._courses, beams, round(self._rsu.slot * NANOSECONDS))
        return np.asarray(np.degrees(np.abs(slots["angle"] - slots["truth"])))


def outcomes(drive: Bag, bag: Bag) -> Iterator[tuple[str, Outcome]]:
    scorer = Scorer(bag)
    yield "No fault", Outcome(scorer.errors(bag, bag.site), {})
    for faults in CASES:
        with tempfile.TemporaryDirectory() as folder:
            spoilt, right = spoil(bag, faults, Path(folder, "bag"))
            if not faults.everything:  # With every fault there is hardly a beam to score.
                yield f"{faults.title}: as it is", Outcome(scorer.errors(spoilt, spoilt.site), {})
            try:
                found = calibrate(spoil(drive, faults, Path(folder, "drive"))[0])
            except SomError as error:
                print(f"{bag.path.name}, {faults.title}: {error}", file=sys.stderr)
                found = Calibration(spoilt.site)
            misses = {
                name: (one.value - right[name], one.deviation or 0.0)
                for name, one in found.estimates.items()
                if name in right
            }
            outcome = Outcome(scorer.errors(spoilt, found.site), misses, "csi_array yaw" not in misses)
            yield f"{faults.title}: calibrated", outcome


def beam_row(title: str, runs: list[Outcome]) -> list[str]:
    pooled = np.concatenate([run.errors for run in runs])
    means = np.array([np.nanmean(run.errors) if np.isfinite(run.errors).any() else np.inf for run in runs])
    return [
        title,
        f"{np.nanmean(pooled):.3f}",
        f"{means.max():.3f}",
        f"{np.count_nonzero(means <= TARGET)} of {len(runs)}",
        f"{np.isfinite(pooled).mean():.3f}",
        str(sum(run.is_refused for run in runs)),
    ]


def estimate_rows(title: str, runs: list[Outcome]) -> Iterator[list[str]]:
    for name in dict.fromkeys(name for run in runs for name in run.misses):
        errors, deviations = np.array([run.misses[name] for run in runs if name in run.misses]).T
        scale, unit = (1, " m") if "height" in name else (np.degrees(1), "°")
        sizes = [f"{scale * np.sqrt(np.mean(values**2)):.3f}{unit}" for values in (errors, deviations)]
        right = f"{np.count_nonzero(np.abs(errors) <= 2 * deviations)} of {len(errors)}"
        yield [title, name, *(sizes if deviations.any() else ["", ""]), right]


def all_outcomes(drive: Bag, bag: Bag) -> list[tuple[str, Outcome]]:
    return list(outcomes(drive, bag))


def main() -> None:
    for name, drives in (
        ("four passes of one car", "shuttle-test"),
        ("10 s of the scored traffic", "street-test"),
    ):
        cases: dict[str, list[Outcome]] = {}
        pairs = list(zip(bags(drives), bags("street-test"), strict=True))
        for title, outcome in chain.from_iterable(spread_over(None, None)(all_outcomes, pairs)):
            cases.setdefault(title, []).append(outcome)
        table(
            f"Calibration on {name}: beam error in degrees",
            ["Case", "Mean", "Worst site", f"Sites within {TARGET}°", "Coverage", "Refused"],
            (beam_row(*case) for case in cases.items()),
        )
        table(
            f"Calibration on {name}: the estimates",
            ["Case", "Estimate", "RMS error", "Stated deviation", "Within two of them, or right"],
            (row for case in cases.items() for row in estimate_rows(*case)),
        )


if __name__ == "__main__":
    main()
