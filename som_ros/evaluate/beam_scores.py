"""Beams against the true direction to each vehicle's antenna."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from som_ros.beam.truth import Course
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamPrediction, Status
from som_ros.core.site import Rsu
from som_ros.radio.arrays import angle_to
from som_ros.radio.codebook import Codebook
from som_ros.radio.metrics import achievable_rate, decibels, outage

SECTOR = np.radians(50)
NEAR = np.radians(15)
WARM_UP_NS = 300_000_000
ARRAY_SIZES = (8, 16, 32)
OUTAGE_RATE = 6.0  # bit/s/Hz
_HALF_BEAM = 0.028  # In sines, to the half-power point of 32 antennas.
_STAND_IN_REACH = 3.0  # m

SLOT = np.dtype(
    [
        ("vehicle", "U64"),
        ("target_ns", "i8"),
        ("truth", "f8"),
        ("nearness", "f8"),
        ("angle", "f8"),  # NaN for an invalid or missing beam
        ("angle_std", "f8"),
        ("stand_in", "f8"),  # The angle of an unidentified vehicle's beam that is on this one.
        ("on_other", "?"),
        ("rank", "f8"),  # Of the best beam among those listed, from 1.
        ("probes", "i8"),
        ("misses", "f8", 3),  # How many beams lie between each of the first three and the best.
        ("loss_db", "f8"),
    ]
)


def beam_slots(
    rsu: Rsu, courses: Mapping[str, Course], beams: Sequence[BeamPrediction], horizon_ns: int
) -> Array:
    """One row for each connected vehicle in each slot that is scored."""
    array, codebook = rsu.beam_array.pose, Codebook.of(rsu.beam_array)
    half_ns = round(rsu.slot * NANOSECONDS / 2)
    by_vehicle = defaultdict(list)
    for beam in beams:
        by_vehicle[beam.vehicle_id if beam.vehicle_id in courses else ""].append(beam)
    stamps = {name: np.array([beam.stamp_ns for beam in found]) for name, found in by_vehicle.items()}

    def around(name: str, stamp_ns: int) -> list[BeamPrediction]:
        apart = np.abs(stamps.get(name, np.zeros(0)) - stamp_ns)
        near = np.flatnonzero(apart <= half_ns)
        return [by_vehicle[name][index] for index in near[np.argsort(apart[near], kind="stable")]]

    rows = []
    for name, course in courses.items():
        targets = course.stamps_ns + horizon_ns
        scored = course.covers(targets) & (targets >= course.stamps_ns[0] + WARM_UP_NS) & course.connected
        for target_ns in targets[scored & (np.abs(angle_to(array, course.at(targets))) <= SECTOR)].tolist():
            answer = next(iter(around(name, target_ns - horizon_ns)), None)
            valid = answer if answer and answer.status != Status.INVALID else None
            antenna = course.at(valid.target_ns if valid else target_ns)
            row = np.zeros((), SLOT)
            row["vehicle"], row["target_ns"], row["truth"] = name, target_ns, angle_to(array, antenna)
            row["nearness"] = 1 / np.linalg.norm(antenna - array.position)
            row["angle"] = row["angle_std"] = row["stand_in"] = row["loss_db"] = np.nan
            row["rank"] = row["misses"] = np.inf
            if valid:
                others = [
                    c.at(target_ns) for other, c in courses.items() if other != name and c.covers(target_ns)
                ]
                _grade(row, valid, codebook, angle_to(array, np.reshape(others, (-1, 3))))
            for beam in around("", target_ns - horizon_ns):
                if (
                    beam.status != Status.INVALID
                    and np.linalg.norm(beam.position - antenna) < _STAND_IN_REACH
                ):
                    row["stand_in"] = beam.angle
            rows.append(row)
    slots = np.array(rows, SLOT)
    slots["nearness"] /= slots["nearness"].max(initial=1e-9)
    return slots


def _grade(row: Array, beam: BeamPrediction, codebook: Codebook, others: Array) -> None:
    row["angle"], row["angle_std"], row["probes"] = beam.angle, beam.angle_std, beam.probes
    error = abs(np.sin(beam.angle) - np.sin(row["truth"]))
    row["on_other"] = error > _HALF_BEAM and (np.abs(np.sin(beam.angle) - np.sin(others)) < error).any()
    gains = codebook.gains(row["truth"][None])[0]
    listed = np.argmax(beam.beams[:, None] == codebook.ids, axis=1)
    best = int(np.argmax(gains))
    row["rank"] = np.append(np.flatnonzero(listed == best) + 1, np.inf)[0]
    row["misses"][: len(listed)] = np.abs(codebook.places[listed[:3]] - codebook.places[best])
    row["loss_db"] = decibels(gains[best] / max(gains[listed[0]], 1e-6))


def rates(slots: Array, antennas: int, column: str = "angle") -> Array:
    return achievable_rate(slots[column], slots["truth"], slots["nearness"], antennas)


def summarise_beams(slots: Array) -> dict[str, Any]:
    """The scores of some slots. Errors are of valid beams; in every share an invalid one counts as lost."""
    if not len(slots):
        return {"samples": 0}
    valid = slots[np.isfinite(slots["angle"])]
    errors = np.abs(valid["angle"] - valid["truth"])
    stated = np.isfinite(valid["angle_std"])
    best, reached = rates(slots, 32, "truth"), rates(slots, 32)
    scores = {
        "samples": len(slots),
        "coverage": len(valid) / len(slots),
        "angle_error_mean_rad": _mean(errors),
        "angle_error_std_rad": float(errors.std()) if len(errors) else None,
        "angle_error_near_rad": _mean(errors[np.abs(valid["truth"]) < NEAR]),
        "rate_share": reached.sum() / best.sum(),
        "rate_share_any_id": np.where(
            np.isfinite(slots["angle"]), reached, rates(slots, 32, "stand_in")
        ).sum()
        / best.sum(),
        **ranking_scores(slots),
        "power_loss_db": _mean(valid["loss_db"]),
        "wrong_vehicle": _mean(slots["on_other"]),
        "interval_95": _mean((errors <= 1.96 * valid["angle_std"])[stated]),
        "angle_std_mean_rad": _mean(valid["angle_std"][stated]),
        "probes_mean": _mean(valid["probes"][stated]),
        "probes_success": _mean((valid["rank"] <= valid["probes"])[stated]),
    }
    for antennas in ARRAY_SIZES:
        rate = rates(slots, antennas)
        scores |= {
            f"rate_{name}_{antennas}": float(f(rate))
            for name, f in (("mean", np.mean), ("max", np.max), ("min", np.min))
        }
        scores[f"outage_{antennas}"] = float(outage(rate, np.array([OUTAGE_RATE]))[0])
    return scores


def ranking_scores(slots: Array) -> dict[str, float | None]:
    """Top-k, and DeepSense 6G's distance-based accuracy."""
    dba = 1 - np.minimum(np.minimum.accumulate(slots["misses"], axis=1) / 5, 1).mean()
    return {**{f"top{k}": _mean(slots["rank"] <= k) for k in (1, 3, 5)}, "dba": float(dba)}


def _mean(values: Array) -> float | None:
    return float(np.mean(values)) if len(values) else None
