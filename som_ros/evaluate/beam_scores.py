"""Beams against the true direction to each vehicle's antenna.

Every connected vehicle within 50 degrees of broadside is scored in each slot, from 0.3 s after it first
appears, against the true direction to its antenna at the beam's target time.

- `coverage`: the share of slots with a valid beam. Angle errors are of those; other shares count the rest as
  lost.
- `angle_error_near_rad`: the mean error within 15 degrees of broadside.
- `rate_share`: the achievable rate with 32-element linear arrays at both ends, over that of perfect
  alignment. Both ends steer to the predicted angle. With 8 elements, a run's closest approach gives 7.41
  bit/s/Hz.
- `rate_share_any_id`: the same, but a vehicle with no beam in its name may use an unidentified one placed
  within 3 m of it.
- `wrong_vehicle`: the beam misses by over half its width, and is nearer to another vehicle.
- `interval_95`: the truth is within 1.96 `angle_std`.
- `top1`, `top3`, `top5`, `dba`, `power_loss_db`: against the codebook's best beam for the true angle. DBA is
  DeepSense 6G's distance-based accuracy.
- `probes_success`: the best beam is among the first `probes`.
- `outage_32`: the share of slots under 6 bit/s/Hz.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from som_ros.beam.truth import Course
from som_ros.core.geometry import NANOSECONDS, Array, Pose, unit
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
DEEPEST_NULL = 1e-6  # Of a beam's power. A computed null has no floor, and one would swamp a mean in dB.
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
    """One row for each connected vehicle in each slot that is scored. `rsu` has the array's true pose."""
    array, codebook = rsu.beam_array.pose, Codebook.of(rsu.beam_array)
    half_ns = round(rsu.slot * NANOSECONDS / 2)
    by_vehicle = defaultdict(list)
    for beam in beams:
        by_vehicle[beam.vehicle_id if beam.vehicle_id in courses else ""].append(beam)
    aims = {name: np.array([beam.target_ns for beam in found]) for name, found in by_vehicle.items()}

    def around(name: str, target_ns: int) -> list[BeamPrediction]:
        apart = np.abs(aims.get(name, np.zeros(0)) - target_ns)
        near = np.flatnonzero(apart <= half_ns)
        return [by_vehicle[name][index] for index in near[np.argsort(apart[near], kind="stable")]]

    parts = [np.zeros(0, SLOT)]
    for name, course in courses.items():
        targets = course.stamps_ns + horizon_ns
        scored = course.covers(targets) & (targets >= course.stamps_ns[0] + WARM_UP_NS) & course.connected
        targets = targets[scored & (np.abs(angles_in_front(array, course.at(targets))) <= SECTOR)]
        if not len(targets):
            continue
        nearest = (next(iter(around(name, target_ns)), None) for target_ns in targets.tolist())
        answers = [beam if beam and beam.status != Status.INVALID else None for beam in nearest]
        antennas = course.at(
            np.array([b.target_ns if b else t for b, t in zip(answers, targets, strict=True)])
        )
        rows = np.zeros(len(targets), SLOT)
        rows["vehicle"], rows["target_ns"], rows["truth"] = name, targets, angle_to(array, antennas)
        rows["nearness"] = 1 / np.linalg.norm(antennas - array.position, axis=1)
        rows["angle"] = rows["angle_std"] = rows["stand_in"] = rows["loss_db"] = np.nan
        rows["rank"] = rows["misses"] = np.inf
        gains = codebook.gains_towards(unit(array.to_local(antennas)))
        for row, answer, antenna, shares in zip(rows, answers, antennas, gains, strict=True):
            if answer:
                _grade(row, answer, codebook, shares)
            for beam in around("", row["target_ns"]):
                if (
                    beam.status != Status.INVALID
                    and np.linalg.norm(beam.position - antenna) < _STAND_IN_REACH
                ):
                    row["stand_in"] = beam.angle
        rows["on_other"] = _is_on_another(rows, array, [c for c in courses.values() if c is not course])
        parts.append(rows)
    slots = np.concatenate(parts)
    slots["nearness"] /= slots["nearness"].max(initial=1e-9)
    return slots


def angles_in_front(array: Pose, points: Array) -> Array:
    """The angles of (..., 3) points, or NaN for those behind the array, which have the same."""
    return np.where(array.to_local(points)[..., 0] >= 0, angle_to(array, points), np.nan)


def _grade(row: np.void, beam: BeamPrediction, codebook: Codebook, gains: Array) -> None:
    row["angle"], row["angle_std"], row["probes"] = beam.angle, beam.angle_std, beam.probes
    listed, best = codebook.columns(beam.beams), int(np.argmax(gains))
    row["rank"] = np.append(np.flatnonzero(listed == best) + 1, np.inf)[0]
    row["misses"][: len(listed)] = codebook.steps_between(listed[:3], best)
    row["loss_db"] = decibels(gains[best] / max(gains[listed[0]], DEEPEST_NULL))


def _is_on_another(slots: Array, array: Pose, others: Sequence[Course]) -> Array:
    """Whether each beam misses its own vehicle, and is nearer to another."""
    targets, sines = slots["target_ns"], np.sin(slots["angle"])
    errors, nearer = np.abs(sines - np.sin(slots["truth"])), np.zeros(len(slots), bool)
    for other in others:
        if other.is_vehicle and (present := other.covers(targets)).any():
            nearer |= present & (np.abs(sines - np.sin(angles_in_front(array, other.at(targets)))) < errors)
    return np.asarray(nearer & (errors > _HALF_BEAM))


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
        "angle_error_mean_rad": mean_of(errors),
        "angle_error_std_rad": float(errors.std()) if len(errors) else None,
        "angle_error_near_rad": mean_of(errors[np.abs(valid["truth"]) < NEAR]),
        "rate_share": reached.sum() / best.sum(),
        "rate_share_any_id": np.where(
            np.isfinite(slots["angle"]), reached, rates(slots, 32, "stand_in")
        ).sum()
        / best.sum(),
        **ranking_scores(slots),
        "power_loss_db": mean_of(valid["loss_db"]),
        "wrong_vehicle": mean_of(slots["on_other"]),
        "interval_95": mean_of((errors <= 1.96 * valid["angle_std"])[stated]),
        "angle_std_mean_rad": mean_of(valid["angle_std"][stated]),
        "probes_mean": mean_of(valid["probes"][stated]),
        "probes_success": mean_of((valid["rank"] <= valid["probes"])[stated]),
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
    return {**{f"top{k}": mean_of(slots["rank"] <= k) for k in (1, 3, 5)}, "dba": float(dba)}


def mean_of(values: Array) -> float | None:
    return float(np.mean(values)) if len(values) else None
