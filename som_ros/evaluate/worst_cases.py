"""The slots in which a scheme did worst: what happened, what the truth shows, and what the scheme said.

Slots are grouped by their fault, such as no valid beam, a beam on another vehicle, or a blocked link taken to
be in sight. The page shows the worst slot of each fault over all recordings and poles, with the number of
slots that had it. With fewer than three faults, it adds the worst of other links.

Beams are ordered by the rate lost, sweeps by the power lost and channels by the error of the gain. The frame
shown is the nearest within 0.5 s.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.messages import BeamPrediction, ChannelPaths, Status
from som_ros.core.site import Rsu
from som_ros.evaluate.answers import REACH_NS, Answers, said_in
from som_ros.evaluate.beam_scores import ARRAY_SIZES, rates
from som_ros.evaluate.channel_scores import Snapshot
from som_ros.evaluate.pole_truth import PoleTruth
from som_ros.radio.arrays import angle_to
from som_ros.recording.bag import Bag
from som_ros.recording.sweeps import Sweep

HALF_POWER_DB = 3.0  # A beam that loses more has missed.
FEWEST_CASES = 3  # cases that are shown of one kind, if there are so many
_NO_BEAM, _NEAR_MISS = "No valid beam", f"Within {HALF_POWER_DB:g} dB of the best beam"


@dataclass(frozen=True, eq=False, kw_only=True)
class Case:
    bag: Bag  # As `Bag.at_pole` gives it, for a beam.
    ends: tuple[str, str]  # The pole or the transmitter, and the vehicle.
    stamp_ns: int
    cause: str
    cost: float  # It orders the cases of one kind.
    similar: int  # How many slots of this cause it stands for.
    outcome: str
    said: str  # Empty if the scheme was silent.
    aim: str = ""  # How far the beam's estimate was from the truth.
    rsu: Rsu | None = None
    beam: BeamPrediction | None = None  # If it is valid.
    sweep: Sweep | None = None
    chosen: int | None = None  # The id of the beam that was held to the sweep.
    snapshot: Snapshot | None = None
    paths: ChannelPaths | None = None


def worst(cases: Iterable[Case]) -> list[Case]:
    """The costliest of each cause, then of other links up to `FEWEST_CASES`. The costliest first."""
    ordered = sorted(cases, key=lambda case: -case.cost)
    firsts = {case.cause: case for case in reversed(ordered)}
    others = [case for case in ordered if firsts[case.cause] is not case]
    kept = [
        *(
            replace(m, similar=sum(each.similar for each in ordered if each.cause == c))
            for c, m in firsts.items()
        ),
        *(replace(case, similar=0) for case in others[: max(FEWEST_CASES - len(firsts), 0)]),
    ]
    return sorted(kept, key=lambda case: (-case.cost, -case.similar))


def _peaks(links: Array, costs: Array, causes: Mapping[str, Array]) -> Iterator[tuple[int, str, int]]:
    """Each link's costliest slot of each cause, and the number like it. A slot has the first that holds."""
    left = costs > 0
    for cause, holds in causes.items():
        for link in np.unique(links[left & holds]):
            rows = np.flatnonzero(left & holds & (links == link))
            yield int(rows[costs[rows].argmax()]), cause, len(rows)
        left = left & ~holds


def _at_pole(truth: PoleTruth, beams: Answers, row: np.void, is_valid: bool) -> Case:
    name, stamp_ns = str(row["vehicle"]), int(row["target_ns"])
    answer = beams.nearest(name, stamp_ns) if is_valid else None
    return Case(
        bag=truth.bag,
        ends=(truth.rsu.id, name),
        stamp_ns=stamp_ns,
        cause="",
        cost=0,
        similar=0,
        outcome="",
        aim=_aim(truth, answer) if answer else "",
        said=said_in(answer) if answer else beams.unserved(name, stamp_ns),
        rsu=truth.rsu,
        beam=answer,
    )


def _aim(truth: PoleTruth, beam: BeamPrediction) -> str:
    antenna = truth.courses[beam.vehicle_id].at(beam.target_ns)
    error = np.degrees(abs(beam.angle - angle_to(truth.rsu.beam_array.pose, antenna)))
    found = {
        "Its angle to the vehicle was {:.2f}° off.": error,
        "Its predicted standard deviation was {:.2f}°.": np.degrees(beam.angle_std),
        "It placed the antenna {:.1f} m from where it was.": np.linalg.norm(beam.position - antenna),
    }
    return " ".join(words.format(value) for words, value in found.items() if np.isfinite(value))


def angle_cases(truth: PoleTruth, slots: Array, beams: Answers) -> Iterator[Case]:
    """Of SLOT rows, by the rate that is lost."""
    best, reached = rates(slots, ARRAY_SIZES[-1], "truth"), rates(slots, ARRAY_SIZES[-1])
    valid, missed = np.isfinite(slots["angle"]), slots["loss_db"] > HALF_POWER_DB
    causes = {
        "A beam was on the vehicle, but without its id": ~valid & np.isfinite(slots["stand_in"]),
        _NO_BEAM: ~valid,
        "The beam was on another vehicle": slots["on_other"],
        "The beam missed the vehicle": missed,
        _NEAR_MISS: valid,
    }
    for index, cause, similar in _peaks(slots["vehicle"], best - reached, causes):
        row = slots[index]
        outcome = f"The link carried {reached[index]:.1f} of {best[index]:.1f} bit/s/Hz."
        case = _at_pole(truth, beams, row, valid[index])
        yield replace(case, cause=cause, cost=best[index] - reached[index], similar=similar, outcome=outcome)


def traced_cases(truth: PoleTruth, slots: Array, beams: Answers) -> Iterator[Case]:
    """Of TRACED rows, by the rate that is lost."""
    costs, missed = slots["best_rate"] - slots["rate"], slots["loss_db"] > HALF_POWER_DB
    causes = {
        _NO_BEAM: ~slots["valid"],
        "The link was blocked, and a stronger indirect path was missed": missed & slots["blocked"],
        "The vehicle was in sight, and another beam was much stronger": missed,
        _NEAR_MISS: slots["valid"],
    }
    for index, cause, similar in _peaks(slots["vehicle"], costs, causes):
        row = slots[index]
        outcome = f"The link carried {row['rate']:.1f} of {row['best_rate']:.1f} bit/s/Hz."
        if row["valid"]:
            outcome += f" The beam was {row['loss_db']:.1f} dB under the best."
        outcome += _sight(not row["blocked"], row["los_probability"])
        case = _at_pole(truth, beams, row, row["valid"])
        yield replace(case, cause=cause, cost=costs[index], similar=similar, outcome=outcome)


def blockage_cases(truth: PoleTruth, slots: Array, beams: Answers) -> Iterator[Case]:
    """Of TRACED rows. A blockage that was not announced comes before any false alarm."""
    unwarned, chances = slots["warned"] == 0, np.nan_to_num(slots["blockage_probability"])
    costs = np.where(unwarned, 3 - chances, chances)
    causes = {"A blockage was not announced in time": unwarned, "A false alarm": slots["false_alarm"] == 1}
    for index, cause, similar in _peaks(slots["vehicle"], costs, causes):
        row = slots[index]
        outcome = (
            f"The link was cut {row['cut_in']:.1f} s later" if unwarned[index] else "No blockage followed"
        )
        is_stated = np.isfinite(row["blockage_probability"])
        outcome += (
            f". The forecast probability was {chances[index]:.0%}." if is_stated else ". None was forecast."
        )
        case = _at_pole(truth, beams, row, row["valid"])
        yield replace(case, cause=cause, cost=costs[index], similar=similar, outcome=outcome)


def handover_cases(truths: Sequence[PoleTruth], slots: Array, beams: Mapping[str, Answers]) -> Iterator[Case]:
    """Of HANDED rows: the outages that some pole's beam would have avoided. `beams` is by pole."""
    outcomes = slots["handover"]
    avoidable = outcomes["outage"] & ~slots["hopeless"] & slots["is_named"].any()
    costs = (slots["best_rate"] - outcomes["rate"]) * avoidable
    causes = {
        "An outage, with no pole named": ~slots["is_named"],
        "An outage, while the poles disagreed": slots["is_disputed"],
        "An outage at the serving pole, though another had a beam": avoidable,
    }
    for index, cause, similar in _peaks(slots["vehicle"], costs, causes):
        row = slots[index]
        answers = {pole: sent.nearest(row["vehicle"], row["target_ns"]) for pole, sent in beams.items()}
        named = {pole: beam.serving_pole for pole, beam in answers.items() if beam and beam.serving_pole}
        truth = next((each for each in truths if named.get(each.rsu.id) == each.rsu.id), truths[0])
        yield replace(
            _at_pole(truth, beams[truth.rsu.id], row, truth.rsu.id in named),
            cause=cause,
            cost=costs[index],
            similar=similar,
            outcome=f"The link carried {row['handover']['rate']:.1f} of {row['best_rate']:.1f} bit/s/Hz. "
            f"Switching on measured power gave {row['reactive']['rate']:.1f}.",
            said="; ".join(
                f"{pole} named {named.get(pole, 'no pole')} ({said_in(beam) or 'silent'})"
                for pole, beam in answers.items()
            ),
        )


def swept_cases(bag: Bag, slots: Array, sweeps: Sequence[Sweep]) -> Iterator[Case]:
    """Of SWEPT rows, by the power that is lost."""
    causes = {
        _NO_BEAM: ~slots["valid"],
        "The best beam was not among those listed": np.isinf(slots["rank"]),
        "The best beam was listed, but not first": slots["valid"],
    }
    by_slot = {(sweep.vehicle_id, sweep.stamp_ns): sweep for sweep in sweeps}
    for index, cause, similar in _peaks(slots["vehicle"], slots["loss_db"], causes):
        row = slots[index]
        chosen = "The chosen beam was" if row["valid"] else "A random beam is on average"
        yield Case(
            bag=bag,
            ends=(bag.site.need_rsu().id, row["vehicle"]),
            stamp_ns=int(row["stamp_ns"]),
            cause=cause,
            cost=row["loss_db"],
            similar=similar,
            outcome=f"{chosen} {row['loss_db']:.1f} dB under the best of the sweep.",
            said=row["said"],
            chosen=int(row["first"]) if row["valid"] else None,
            sweep=by_slot[row["vehicle"], row["stamp_ns"]],
        )


def channel_cases(bag: Bag, snapshots: Sequence[Snapshot], answers: Sequence[ChannelPaths]) -> Iterator[Case]:
    """By the error of the gain, of the links on which the ray tracer finds a path."""
    lit = [snapshot for snapshot in snapshots if snapshot.truth.powers.any()]
    costs = np.array(
        [abs(s.ours.gain_db - s.truth.gain_db) if s.ours and s.ours.powers.any() else np.inf for s in lit]
    )
    rows = [(bool(s.ours), bool(s.ours and s.ours.in_sight), s.truth.in_sight) for s in lit]
    answered, called, in_sight = np.array(rows, bool).reshape(-1, 3).T
    causes = {
        "No valid channel": ~answered,
        "A blocked link was taken to be in sight": called & ~in_sight,
        "A link in sight was taken to be blocked": in_sight & ~called,
        "No path was found round a blockage": np.isinf(costs),
        "The gain of a blocked link was off": ~in_sight,
        "The gain of a link in sight was off": in_sight,
    }
    for index, cause, similar in _peaks(np.array([" ".join(s.link) for s in lit]), costs, causes):
        snapshot = lit[index]
        near = (a for a in answers if {a.tx_id, a.rx_id} == set(snapshot.link))
        near = (a for a in near if abs(a.holds_at_ns - snapshot.stamp_ns) <= REACH_NS)
        answer = min(
            near,
            key=lambda a: (a.status == Status.INVALID, abs(a.holds_at_ns - snapshot.stamp_ns)),
            default=None,
        )
        outcome = f"The true gain was {snapshot.truth.gain_db:.1f} dB"
        if snapshot.ours and snapshot.ours.powers.any():
            stated = f" ± {snapshot.gain_std_db:.1f}" if np.isfinite(snapshot.gain_std_db) else ""
            outcome += f", and the scheme's {snapshot.ours.gain_db:.1f}{stated} dB"
        yield Case(
            bag=bag,
            ends=snapshot.link,
            stamp_ns=snapshot.stamp_ns,
            cause=cause,
            cost=costs[index],
            similar=similar,
            outcome=f"{outcome}.{_sight(snapshot.truth.in_sight, snapshot.los_probability)}",
            said=said_in(answer),
            snapshot=snapshot,
            paths=answer if snapshot.ours else None,
        )


def _sight(in_sight: bool, chance: float) -> str:
    stated = f"; the predicted line-of-sight probability was {chance:.0%}" if np.isfinite(chance) else ""
    return f" The line of sight was {'clear' if in_sight else 'blocked'}{stated}."
