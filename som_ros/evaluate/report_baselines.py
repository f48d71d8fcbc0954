"""The baselines that the report sets beside every scheme, whichever others were asked for.

- Ray-traced beams: scheme `stale-sweep` with the same probes, which is not charged for the time of its
  sweeps.
- Hand-over: switching on measured power.
- Angles: scheme `hold`, the true angle one horizon old.
- Sweeps: one fixed list for each recording and pole, of the beams with the least mean loss.
- Channels: the inverse-square law given the true state, with each state's level fitted to the scored links;
  always the commoner state; and the median true count on every cluster.

Most are given some of the truth, so a scheme that has only sensors may lose to them. They are not in
`--json`.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from som_ros.core.geometry import Array
from som_ros.evaluate.baselines import baseline_beams
from som_ros.evaluate.beam_scores import beam_slots, mean_of
from som_ros.evaluate.channel_scores import Snapshot, accuracy, pooled_counts
from som_ros.evaluate.closed_loop import Slot
from som_ros.evaluate.pole_truth import PoleTruth
from som_ros.evaluate.radio_baselines import stale_sweep
from som_ros.evaluate.traced_scores import traced_slots
from som_ros.radio.metrics import decibels


def pole_baselines(truth: PoleTruth, horizon_ns: int, probes: int) -> dict[str, Array]:
    """The SLOT rows of scheme `hold` and, where paths were traced, the TRACED rows of `stale-sweep`."""
    held = baseline_beams("hold", truth.site, truth.courses, horizon_ns, None)
    found = {"beam": beam_slots(truth.rsu, truth.courses, held, horizon_ns)}
    if traced := truth.traced:
        swept = {Slot(beam.vehicle_id, beam.target_ns): beam for beam in stale_sweep(truth, horizon_ns)}
        found["traced"] = traced_slots(traced, [swept.get(slot) for slot in traced.slots], probes)
    return found


def channel_baselines(snapshots: Sequence[Snapshot]) -> dict[str, float | None]:
    """What knowing the answered links' own statistics achieves, by score key."""
    answered = [snapshot for snapshot in snapshots if snapshot.ours]
    in_sight, (_, counts) = mean_of(np.array([s.truth.in_sight for s in answered])), pooled_counts(answered)
    found = {
        "los_state_accuracy": None if in_sight is None else max(in_sight, 1 - in_sight),
        # The median is the one count for all clusters that errs least.
        "scatterer_accuracy": accuracy(np.median(counts), counts) if len(counts) else None,
    }
    for state, is_clear in ("los", True), ("nlos", False):
        truths = [s.truth for s in answered if s.truth.powers.any() and s.truth.in_sight == is_clear]
        excess = np.array([truth.gain_db + 2 * decibels(np.array(truth.direct_delay)) for truth in truths])
        found[f"gain_error_{state}_db"] = (
            float(np.median(np.abs(excess - np.median(excess)))) if truths else None
        )
    return found
