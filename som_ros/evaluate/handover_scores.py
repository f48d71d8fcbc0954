"""The serving pole against the ray-traced channels, beside a network that switches on measured power.

A slot counts if any pole scores it. It is in outage if the serving pole's chosen beam gives under 0 dB of
SNR, or if no pole with a valid beam names itself. The reactive baseline has the same beams and measures them
at every pole. It switches 100 ms after another pole measures 3 dB stronger. With `--probes`, every pole also
gets reports of every vehicle, served or not. A pole without reports states wider deviations, and so takes a
vehicle over less readily.

- `handover_samples`: slots.
- `handover_outage_s`, `reactive_outage_s`: time in outage, over all vehicles.
- `unavoidable_outage_s`: time in which no pole's chosen beam gives 0 dB.
- `handover_switches`, `reactive_switches`: changes of pole.
- `handover_rate_share`, `reactive_rate_share`: summed rate, over that of any pole's best beam.
- `handover_disputed`: the share of slots in which beams name different poles.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamPrediction
from som_ros.evaluate.beam_scores import mean_of
from som_ros.evaluate.pole_truth import LEAST_SNR, TracedTruth
from som_ros.graph.feeds import SAME_TIME_NS
from som_ros.radio.metrics import decibels

_OFFSET_DB = 3.0  # by which another pole must be measured stronger: a usual offset of 3GPP's event A3
_DELAY_NS = NANOSECONDS // 10  # from that measurement until the other pole serves

_OUTCOME = np.dtype([("outage", "?"), ("switch", "?"), ("rate", "f8")])
HANDED = np.dtype(
    [
        ("vehicle", "U64"),
        ("target_ns", "i8"),
        ("seconds", "f8"),
        ("best_rate", "f8"),  # bit/s/Hz, of any pole's best beam
        ("hopeless", "?"),  # No pole's chosen beam would do.
        ("is_named", "?"),  # A valid beam names a pole.
        ("is_disputed", "?"),
        ("handover", _OUTCOME),
        ("reactive", _OUTCOME),
    ]
)


class _Offer(NamedTuple):
    """One pole's, to one vehicle at one time. SNRs are linear."""

    is_scored: bool = False
    best_snr: float = 0.0
    snr: float = 0.0  # On the chosen beam.
    measured_db: float = -np.inf
    serving_pole: str = ""


def handed_slots(
    truths: Mapping[str, TracedTruth], taken: Mapping[str, Sequence[BeamPrediction | None]], probes: int
) -> Array:
    """A row for each slot that two poles trace and one scores. By pole, `taken` has a beam for each slot."""
    offers: dict[str, dict[int, dict[str, _Offer]]] = defaultdict(lambda: defaultdict(dict))
    for pole, truth in truths.items():
        scored = np.concatenate([link.scored for link in truth.links.values()]).tolist()
        for index, ((name, stamp_ns), beam) in enumerate(zip(truth.slots, taken[pole], strict=True)):
            offers[name][stamp_ns][pole] = _offer(truth, index, beam, probes)._replace(
                is_scored=scored[index]
            )
    parts = [np.zeros(0, HANDED)]
    for name, by_time in offers.items():
        if stamps_ns := sorted(stamp_ns for stamp_ns, found in by_time.items() if len(found) > 1):
            table = [[by_time[stamp_ns].get(pole, _Offer()) for pole in truths] for stamp_ns in stamps_ns]
            parts.append(_of_vehicle(name, np.array(stamps_ns), table, list(truths)))
    slots = np.concatenate(parts)
    slots["seconds"] = min(truth.period_ns for truth in truths.values()) / NANOSECONDS
    return slots


def _offer(truth: TracedTruth, index: int, beam: BeamPrediction | None, probes: int) -> _Offer:
    snrs = truth.radio.snr(truth.gains[index])
    if not beam:
        return _Offer(best_snr=snrs.max())
    tried = beam.beams[: max(probes, 1)]
    chosen = snrs[truth.radio.codebook.columns(tried)].max()
    measured_db = truth.measure(index, tried).max() + decibels(truth.radio.snr(np.ones(())))
    return _Offer(False, snrs.max(), chosen, measured_db, beam.serving_pole)


def _of_vehicle(
    name: str, stamps_ns: Array, table: Sequence[Sequence[_Offer]], poles: Sequence[str]
) -> Array:
    scored, best, snrs, measured_db, named = (
        np.array([[offer[field] for offer in row] for row in table]) for field in range(len(_Offer._fields))
    )
    claims, counts = named == np.array(poles), scored.any(axis=1)
    rows = np.zeros(len(stamps_ns), HANDED)
    rows["vehicle"], rows["target_ns"], rows["best_rate"] = name, stamps_ns, np.log2(1 + best.max(axis=1))
    rows["hopeless"], rows["is_named"] = snrs.max(axis=1) < LEAST_SNR, (named != "").any(axis=1)
    rows["is_disputed"] = [len(set(names) - {""}) > 1 for names in named]
    rows = rows[counts]
    rows["handover"] = _outcomes(_following(claims)[counts], (snrs * claims)[counts])
    rows["reactive"] = _outcomes(_reacting(stamps_ns, measured_db)[counts], snrs[counts])
    return rows


def _following(claims: Array) -> Array:
    """The vehicle stays with its pole until that no longer names itself, and another does. -1 at first."""
    serving, found = -1, []
    for row in claims:
        if row.any() and (serving < 0 or not row[serving]):
            serving = int(row.argmax())
        found.append(serving)
    return np.array(found)


def _reacting(stamps_ns: Array, measured_db: Array) -> Array:
    """The baseline's pole in each slot, from (slots, poles) measured SNRs. -1 at first."""
    serving, wanted = -1, [-1]
    for row in measured_db:
        if row.max() > (row[serving] + _OFFSET_DB if serving >= 0 else -np.inf):
            serving = int(row.argmax())
        wanted.append(serving)
    return np.asarray(np.array(wanted)[np.searchsorted(stamps_ns, stamps_ns - _DELAY_NS + SAME_TIME_NS)])


def _outcomes(serving: Array, snrs: Array) -> Array:
    """Of one vehicle's scored slots. What happens between two of those is one switch at most."""
    outcomes = np.zeros(len(serving), _OUTCOME)
    delivered = snrs[np.arange(len(serving)), serving] * (serving >= 0)
    outcomes["outage"], outcomes["rate"] = delivered < LEAST_SNR, np.log2(1 + delivered)
    outcomes["switch"][1:] = (serving[1:] != serving[:-1]) & (serving[:-1] >= 0)
    return outcomes


def summarise_handed(slots: Array) -> dict[str, Any]:
    """A baseline scheme names no pole, so it has only the reactive network's scores."""

    def seconds(chosen: Array) -> float:
        return round(float(slots["seconds"][chosen].sum()), 9)

    scores: dict[str, Any] = {"handover_samples": len(slots)}
    for way in "handover", "reactive":
        outcomes, is_known = slots[way], slots["is_named"].any() if way == "handover" else len(slots)
        scores |= {
            f"{way}_outage_s": seconds(outcomes["outage"]) if is_known else None,
            f"{way}_switches": int(outcomes["switch"].sum()) if is_known else None,
            f"{way}_rate_share": float(outcomes["rate"].sum() / slots["best_rate"].sum())
            if is_known
            else None,
        }
    return scores | {
        "unavoidable_outage_s": seconds(slots["hopeless"]),
        "handover_disputed": mean_of(slots["is_disputed"][slots["is_named"]]),
    }


HANDED_KEYS = tuple(summarise_handed(np.zeros(0, HANDED)))
