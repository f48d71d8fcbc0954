"""Scatterers and channels against ray tracing.

Channel scores count the traced links that the site's `v2x` can model: those in `links` or, if it lists none,
those between two of its terminals. Each takes the valid answer nearest to it within 45 ms.

Scatterer labels are the interaction points of each link's 25 strongest specular and diffracted paths. A point
counts for the nearest cuboid within 1 m, or the smallest of several that hold it. Points on the ground, on
the link's own vehicles, or on something that neither LiDAR sees, lie on no cluster.

- `pathless`: links on which the ray tracer finds no path. Only their state is scored.
- `gain_error_*`, `delay_spread_error_ns`, `ricean_factor_error_db`: medians of absolute errors. Gain is
  summed path power. Delay spread counts paths within 30 dB of the strongest.
- `pdp_overlap`: the mean overlap of delay profiles in 1 ns bins, smoothed by a 2 ns Gaussian and scaled to
  sum 1, without what arrives within 3 ns of the direct delay.
- `*_correlation_error`: the mean absolute error of the correlation's size, for lags to 2 ms and to 200 MHz.
- `doppler_overlap`: the overlap of Doppler spectra in 100 Hz bins.
- `dynamic_precision`, `dynamic_recall`: clusters called dynamic, against those on a vehicle faster than
  2 m/s.
- `gain_interval_95`: of the links with a true path, the share whose true gain is within 1.96 `gain_std_db` of
  ours. An answer with no path, or with no finite deviation, is a miss.
- `gain_std_los_db`, `gain_std_nlos_db`: the median `gain_std_db` on those links: where the truth is in sight,
  and where it is blocked.
- `los_brier`: the mean squared difference between `los_probability` and the true state, 1 or 0. Always saying
  0.5 scores 0.25. An answer without a probability counts as certain of its state.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.constants import speed_of_light

from som_ros.channel.clusters import count_on, owners_of
from som_ros.channel.truth import TruthIndex, labelled
from som_ros.core.geometry import Array
from som_ros.core.messages import ChannelPaths, PathKind, PathTruth, Scatterers, Status, VehicleTruth
from som_ros.core.progress import say
from som_ros.radio.metrics import correlation, decibels, delay_spread, echo_profile

STREETS = ("x", "y", "crossing")
TIME_LAGS = np.linspace(0, 2e-3, 41)
FREQUENCY_LAGS = np.linspace(0, 200e6, 41)
DOPPLER_EDGES = np.arange(-4000, 4001, 100.0)


@dataclass(frozen=True, eq=False)
class Statistics:
    """What is compared of one channel."""

    in_sight: bool
    powers: Array
    delays: Array
    dopplers: Array
    direct_delay: float

    @property
    def gain_db(self) -> float:
        return float(decibels(self.powers.sum()))

    @property
    def delay_spread_ns(self) -> float:
        return 1e9 * delay_spread(self.powers, self.delays)

    @property
    def ricean_factor_db(self) -> float:
        """Of a channel with a line of sight, which is its earliest path."""
        direct = self.powers[np.argmin(self.delays)]
        return float(np.clip(decibels(direct) - decibels(self.powers.sum() - direct), -40, 40))

    @property
    def echoes(self) -> Array:
        return echo_profile(self.powers, self.delays, self.direct_delay)

    @property
    def time_correlation(self) -> Array:
        return correlation(self.powers, self.dopplers, TIME_LAGS)

    @property
    def frequency_correlation(self) -> Array:
        return correlation(self.powers, self.delays, FREQUENCY_LAGS)

    @property
    def doppler_spectrum(self) -> Array:
        shifts = self.dopplers.clip(DOPPLER_EDGES[0], DOPPLER_EDGES[-1])
        return np.asarray(np.histogram(shifts, DOPPLER_EDGES, weights=self.powers / self.powers.sum())[0])


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One link at one time. Without a valid answer, `ours` is None and the counts are empty."""

    link: tuple[str, str]
    stamp_ns: int
    condition: str
    street: str
    truth: Statistics
    ours: Statistics | None
    status: Status
    los_probability: float  # As the scheme states them, or NaN.
    gain_std_db: float
    true_counts: Array
    counts: Array
    reseeded_counts: Array | None
    labels: int
    labels_off_clusters: int
    motion: Array  # (m, 2): whether each cluster is called dynamic, and whether a vehicle drives there


def _statistics(paths: ChannelPaths | PathTruth, in_sight: bool) -> Statistics:
    direct = float(np.linalg.norm(paths.tx_position - paths.rx_position) / speed_of_light)
    return Statistics(in_sight, np.abs(paths.gains) ** 2, paths.delays, paths.dopplers, direct)


def channel_snapshots(
    condition: str,
    truths: TruthIndex,
    reseeded: TruthIndex,
    vehicles: Sequence[VehicleTruth],
    answers: Sequence[tuple[Scatterers, ChannelPaths]],
) -> list[Snapshot]:
    """One snapshot for each ray-traced link, with the valid answer whose target is nearest to it."""
    horizon_ns = max((paths.holds_at_ns - paths.stamp_ns for _, paths in answers), default=0)
    matched = [
        (abs(paths.holds_at_ns - found.stamp_ns), found, (scatterers, paths))
        for scatterers, paths in answers
        if paths.status != Status.INVALID
        and (found := truths.find(paths.tx_id, paths.rx_id, paths.holds_at_ns))
    ]
    valid = {id(found): answer for _, found, answer in sorted(matched, key=lambda match: -match[0])}
    traffic = {truth.stamp_ns: truth for truth in vehicles}
    snapshots = []
    for truth in truths.forecastable(horizon_ns):
        scatterers, paths = valid.get(id(truth), (Scatterers(stamp_ns=0, tx_id="", rx_id=""), None))
        points, cuboids = truth.points[labelled(truth)], scatterers.cuboids
        counted = cuboids if truth.has_points else cuboids[:0]  # Without points there are no labels.
        again = reseeded.find(truth.tx_id, truth.rx_id, truth.stamp_ns)
        again = again if again and again.stamp_ns == truth.stamp_ns else None
        around = traffic.get(truth.stamp_ns)
        driving = np.zeros(len(cuboids), bool)
        if around:
            moving = around.cuboids[np.linalg.norm(around.velocities, axis=1) > 2]
            driving = owners_of(cuboids[:, :3], moving) >= 0
        snapshots.append(
            Snapshot(
                link=(truth.tx_id, truth.rx_id),
                stamp_ns=truth.stamp_ns,
                condition=condition,
                street=_street(truth, around),
                truth=_statistics(truth, truth.line_of_sight),
                ours=_statistics(paths, PathKind.LINE_OF_SIGHT in paths.kinds) if paths else None,
                status=paths.status if paths else Status.INVALID,
                los_probability=paths.los_probability if paths else np.nan,
                gain_std_db=paths.gain_std_db if paths else np.nan,
                true_counts=count_on(points, counted),
                counts=count_on(scatterers.positions, counted),
                reseeded_counts=count_on(again.points[labelled(again)], counted) if again else None,
                labels=len(points),
                labels_off_clusters=int((owners_of(points, cuboids) < 0).sum()),
                motion=np.column_stack([scatterers.dynamic > 0, driving]),
            )
        )
    if horizon_ns and 2 * len(valid) < max(len(snapshots), 1):
        say(
            f"few channels were traced at a time that was forecast {horizon_ns / 1e6:g} ms ahead: "
            "the horizon should be a multiple of the truth's period"
        )
    return snapshots


def _street(truth: PathTruth, vehicles: VehicleTruth | None) -> str:
    """Whether both ends head along the site's x axis, both along y, or one along each."""
    if vehicles is None or not {truth.tx_id, truth.rx_id} <= set(vehicles.vehicle_ids):
        return "unknown"
    # From the place and not the heading, which turns round at a street's end.
    along_y = [abs(end[1]) > abs(end[0]) for end in (truth.tx_position, truth.rx_position)]
    for index, name in enumerate((truth.tx_id, truth.rx_id)):
        cuboid = vehicles.cuboids[vehicles.vehicle_ids.index(name)]
        if np.hypot(*cuboid[:2]) < 20:
            along_y[index] = abs(np.sin(cuboid[6])) > abs(np.cos(cuboid[6]))
    return STREETS[2] if along_y[0] != along_y[1] else STREETS[int(along_y[0])]


def accuracy(counts: Array, true_counts: Array) -> float | None:
    """The paper's P."""
    return float(1 - np.abs(counts - true_counts).sum() / true_counts.sum()) if true_counts.any() else None


def seed_agreement(snapshots: Sequence[Snapshot]) -> float | None:
    """P of the ray tracer's second run against its first, which shows the labels' own noise."""
    twice = [(s.reseeded_counts, s.true_counts) for s in snapshots if s.reseeded_counts is not None]
    return accuracy(*map(np.concatenate, zip(*twice, strict=True))) if twice else None


def pooled_counts(snapshots: Sequence[Snapshot]) -> tuple[Array, Array]:
    empty = np.zeros(0, int)
    return np.concatenate([empty, *(s.counts for s in snapshots)]), np.concatenate(
        [empty, *(s.true_counts for s in snapshots)]
    )


def _middle(values: Sequence[Any] | Array, average: Any = np.median) -> float | None:
    return float(average(np.abs(values))) if len(values) else None


def _stated_uncertainty(answered: Sequence[Snapshot]) -> dict[str, float | None]:
    """A scheme that states it on some links gains nothing by keeping silent on the hard ones."""
    lit = [snapshot for snapshot in answered if snapshot.truth.powers.any()]
    stated = [snapshot for snapshot in lit if 0 <= snapshot.gain_std_db < np.inf]
    held = sum(
        abs(s.ours.gain_db - s.truth.gain_db) <= 1.96 * s.gain_std_db
        for s in stated
        if s.ours and s.ours.powers.any()
    )
    probabilities, called, true = np.reshape(
        [(s.los_probability, s.ours.in_sight, s.truth.in_sight) for s in answered if s.ours], (-1, 3)
    ).T
    is_stated = np.isfinite(probabilities)
    errors = np.where(is_stated, probabilities, called) - true
    return {
        "gain_interval_95": float(held / len(lit)) if stated else None,
        "gain_std_los_db": _middle([s.gain_std_db for s in stated if s.truth.in_sight]),
        "gain_std_nlos_db": _middle([s.gain_std_db for s in stated if not s.truth.in_sight]),
        "los_brier": float(np.mean(errors**2)) if is_stated.any() else None,
        "ok_share": _middle([s.status == Status.OK for s in answered], np.mean),
    }


def summarise_channels(snapshots: Sequence[Snapshot]) -> dict[str, Any]:
    """Scores over the valid answers; `coverage` is their share."""
    answered = [snapshot for snapshot in snapshots if snapshot.ours]
    states = [snapshot.ours.in_sight == snapshot.truth.in_sight for snapshot in answered if snapshot.ours]
    # A link on which the ray tracer finds no path has a state, but no gain or delay to compare.
    pairs = [(s.ours, s.truth) for s in answered if s.ours and s.truth.powers.any()]
    lit = [(ours, truth) for ours, truth in pairs if ours.powers.any()]
    counts, true_counts = pooled_counts(answered)
    called, driving = np.concatenate([np.zeros((0, 2), bool), *(snapshot.motion for snapshot in answered)]).T
    profiles = [(ours.echoes, echoes) for ours, truth in pairs if (echoes := truth.echoes).any()]
    labels = sum(snapshot.labels for snapshot in answered)
    return {
        "samples": len(snapshots),
        "coverage": len(answered) / len(snapshots) if snapshots else None,
        "pathless": sum(not snapshot.truth.powers.any() for snapshot in snapshots),
        "blocked_share": _middle([not snapshot.truth.in_sight for snapshot in snapshots], np.mean),
        "scatterer_accuracy": accuracy(counts, true_counts),
        "seed_agreement": seed_agreement(answered),
        "binary_accuracy": _middle((counts > 0) == (true_counts > 0), np.mean),
        "count_accuracy": _middle(counts == true_counts, np.mean),
        "labels_off_clusters": sum(s.labels_off_clusters for s in answered) / labels if labels else None,
        "dynamic_precision": _middle(driving[called], np.mean),
        "dynamic_recall": _middle(called[driving], np.mean),
        "los_state_accuracy": _middle(states, np.mean),
        **{
            f"gain_error_{state}{name}_db": _middle(
                [o.gain_db - t.gain_db for o, t in pairs if t.in_sight == (state == "los")], average
            )
            for name, average in (("", np.median), ("_mean", np.mean), ("_p90", partial(np.quantile, q=0.9)))
            for state in ("los", "nlos")
        },
        "delay_spread_error_ns": _middle([o.delay_spread_ns - t.delay_spread_ns for o, t in pairs]),
        "pdp_overlap": _middle([np.minimum(*pair).sum() for pair in profiles], np.mean),
        "ricean_factor_error_db": _middle(
            [o.ricean_factor_db - t.ricean_factor_db for o, t in lit if o.in_sight and t.in_sight]
        ),
        "time_correlation_error": _middle([o.time_correlation - t.time_correlation for o, t in lit], np.mean),
        "frequency_correlation_error": _middle(
            [o.frequency_correlation - t.frequency_correlation for o, t in lit], np.mean
        ),
        "doppler_overlap": _middle(
            [np.minimum(o.doppler_spectrum, t.doppler_spectrum).sum() for o, t in lit], np.mean
        ),
        **_stated_uncertainty(answered),
    }
