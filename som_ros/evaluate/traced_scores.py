"""Beams against the ray-traced channel. docs/scores.md defines the keys.

A beam's gain is the power received over the power sent, averaged over the band. Paths add coherently. The
array's elements are isotropic in front of the panel and deaf behind it, and the vehicle's antenna is
isotropic. The rate is log2(1 + SNR). `beam_array` states `transmit_power`, `bandwidth` and `noise_figure`,
which are otherwise 23 dBm, 400 MHz and 10 dB.

A measured power has the thermal noise that is left after 127 reference symbols, and a further error of 1 dB.
The noise is seeded, so a run repeats exactly.

- A slot takes the beam whose target is nearest to it, within half a slot, of those sent by then. If there is
  none, it takes one that was sent before its own target. A late or missing beam is an invalid one, so a
  horizon under the sensors' latency scores nothing.
- The channel is not interpolated. Use a horizon that is a multiple of the truth's period, 0.1 s at a
  junction; with any other, beams are held to a time up to 50 ms from their target, and `som eval` says so.
- The best beam is the codebook's best in the slot. The chosen beam is the first listed or, with `--probes N`,
  the truly best of the first N. A loss counts as 60 dB at most.
- With `--probes N` the scheme is told the measured powers of those N beams, as an `absolute` report, once the
  slot's time has come. It never sees a recorded `beam/report`.

A blockage counts if all the slots of the 300 ms before it are scored, and 0.2 s of it was traced. So one that
is under way when a vehicle appears does not count, and one that the recording's end cuts short may. Its own
slots need not be scored: a shadow too deep for any beam is still a blockage. An announcement counts towards
false alarms only if the whole 1.5 s after it was traced.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamPrediction
from som_ros.evaluate.beam_scores import DEEPEST_NULL, mean_of
from som_ros.evaluate.pole_truth import TracedLink, TracedTruth
from som_ros.propagation.blockage import LIKELY
from som_ros.radio.metrics import decibels
from som_ros.radio.traced import TracedRadio

_SHORTEST_BLOCKAGE, _WARNING, _FOLLOWING = 0.2, 0.3, 1.5  # s
_WRONG_DB, _MOST_PROBES = 6.0, 3
_FORECAST = "los_probability", "blockage_probability", "blockage_time"  # As the beam has them, or NaN.

TRACED = np.dtype(
    [
        ("vehicle", "U64"),
        ("target_ns", "i8"),
        ("blocked", "?"),
        ("valid", "?"),
        ("best_rate", "f8"),  # bit/s/Hz
        ("rate", "f8"),
        ("loss_db", "f8"),
        ("gain_error_db", "f8"),  # NaN where no power is expected.
        ("announces", "?"),
        ("wrong", "?"),  # Every beam that it asks to probe is a bad one.
        ("warned", "f8"),  # In the last slot before a blockage that counts, 1 or 0. Elsewhere NaN.
        ("false_alarm", "f8"),  # For an announcement that counts, 1 or 0. Elsewhere NaN.
        ("cut_in", "f8"),  # s from this slot to the next blocked one: 0 if it is that, infinite if none is.
        ("traced_for", "f8"),  # s from this slot to the last of its stretch
        *((name, "f8") for name in _FORECAST),
    ]
)


def traced_slots(truth: TracedTruth, beams: Sequence[BeamPrediction | None], probes: int) -> Array:
    """One row for each slot that is scored. `beams` has the valid beam, or None, of each of `truth.slots`."""
    parts, remaining = [np.zeros(0, TRACED)], iter(beams)
    for name, link in truth.links.items():
        rows = np.zeros(len(link.stamps_ns), TRACED)
        rows["vehicle"], rows["target_ns"], rows["blocked"] = name, link.stamps_ns, link.blocked
        rows["best_rate"] = _rate(truth.radio, link.gains.max(axis=1))
        for unknown in "loss_db", "gain_error_db", "warned", "false_alarm", *_FORECAST:
            rows[unknown] = np.nan
        for index, beam in enumerate(islice(remaining, len(rows))):
            if beam and link.scored[index]:
                _grade(rows[index], beam, truth.radio, link.gains[index], probes)
        for run in _unbroken(link, truth.period_ns):
            _judge_announcements(rows[run], link.scored[run], NANOSECONDS / truth.period_ns)
        parts.append(rows[link.scored])
    return np.concatenate(parts)


def _rate(radio: TracedRadio, gains: Array) -> Array:
    return np.asarray(np.log2(1 + radio.snr(gains)))


def _grade(row: np.void, beam: BeamPrediction, radio: TracedRadio, gains: Array, probes: int) -> None:
    listed = np.maximum(gains[radio.codebook.columns(beam.beams)], DEEPEST_NULL * gains.max())
    losses, chosen = decibels(gains.max() / listed), int(np.argmax(listed[: max(probes, 1)]))
    row["valid"], row["rate"], row["loss_db"] = True, _rate(radio, listed[chosen]), losses[chosen]
    if chosen < len(beam.gains_db):
        row["gain_error_db"] = abs(beam.gains_db[chosen] - decibels(listed[chosen]))
    for name in _FORECAST:
        row[name] = getattr(beam, name)
    row["announces"] = beam.blockage_probability >= LIKELY
    row["wrong"] = (losses[: min(max(beam.probes, 1), _MOST_PROBES)] > _WRONG_DB).all()


def _unbroken(link: TracedLink, period_ns: int) -> list[slice]:
    """The stretches in which no time is missing. A vehicle may leave the traced area and come back."""
    starts = [0, *(np.flatnonzero(np.diff(link.stamps_ns) > 1.5 * period_ns) + 1), len(link.stamps_ns)]
    return list(map(slice, starts, starts[1:]))


def _judge_announcements(rows: Array, scored: Array, rate: float) -> None:
    """Fill in what depends on other slots, for slots that follow one another at `rate` Hz.

    A slot that is not scored, as in a deep shadow, still shows whether the link is blocked.
    """
    blocked, announces = rows["blocked"], rows["announces"]
    times = np.arange(len(rows)) / rate
    rows["cut_in"] = np.minimum.accumulate(np.where(blocked, times, np.inf)[::-1])[::-1] - times
    rows["traced_for"] = times[-1] - times
    lasting, ahead, after = (max(round(s * rate), 1) for s in (_SHORTEST_BLOCKAGE, _WARNING, _FOLLOWING))
    for start in np.flatnonzero(blocked[1:] & ~blocked[:-1]) + 1:
        before = slice(max(start - ahead, 0), start)
        if blocked[start : start + lasting].sum() == lasting and scored[before].sum() == ahead:
            rows["warned"][start - 1] = announces[before].all()
    # Near the end only a true alarm could be judged, and counting those alone would flatter.
    for index in np.flatnonzero((announces & ~blocked)[:-after]):
        rows["false_alarm"][index] = not blocked[index + 1 : index + 1 + after].any()


def summarise_traced(slots: Array) -> dict[str, Any]:
    """The scores of some slots. One that has nothing to average is None."""
    valid, blocked = slots[slots["valid"]], slots[slots["blocked"]]
    warned, alarms, errors = (
        slots[name][~np.isnan(slots[name])] for name in ("warned", "false_alarm", "gain_error_db")
    )
    return {
        "traced_samples": len(slots),
        "traced_coverage": mean_of(slots["valid"]),
        "traced_rate_share": float(slots["rate"].sum() / slots["best_rate"].sum()) if len(slots) else None,
        "traced_loss_db": mean_of(valid["loss_db"]),
        "blocked_share": mean_of(slots["blocked"]),
        "blocked_coverage": mean_of(blocked["valid"]),
        "blocked_loss_db": mean_of(valid["loss_db"][valid["blocked"]]),
        "blockages": len(warned),
        "blockage_warned": mean_of(warned),
        "blockage_false_alarms": mean_of(alarms),
        "gain_error_db": float(np.median(errors)) if len(errors) else None,
        "confident_wrong": mean_of(valid["wrong"] & ~valid["announces"]),
    }


TRACED_KEYS = tuple(summarise_traced(np.zeros(0, TRACED)))
