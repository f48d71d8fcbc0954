"""The equivalents of the scatterer paper's Figs. 4 to 8, and the channel's statistics."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from som_ros.core.geometry import Array
from som_ros.evaluate import channel_scores as scores
from som_ros.evaluate.channel_scores import Snapshot, accuracy, pooled_counts
from som_ros.radio.metrics import PROFILE_BINS, decibels, delay_profile

_Runs = Mapping[str, Sequence[Sequence[Snapshot]]]
_WORST_ERROR = 5


def by_condition(snapshots: Sequence[Snapshot]) -> dict[str, list[Snapshot]]:
    groups: dict[str, list[Snapshot]] = {}
    for snapshot in snapshots:
        groups.setdefault(f"{snapshot.condition}, {snapshot.street}", []).append(snapshot)
    return dict(sorted(groups.items()))


def channel_figures(runs: _Runs) -> Iterator[tuple[str, Figure]]:
    pooled = {name: [s for run in found for s in run if s.ours] for name, found in runs.items()}
    pooled = {name: snapshots for name, snapshots in pooled.items() if snapshots}
    if pooled:
        lead = next(iter(pooled))
        yield "Accuracy P by density and street (Fig. 4)", _accuracies(pooled)
        yield f"Count errors of {lead} (Fig. 5)", _heat_map(pooled[lead])
        yield f"Scatterers recognised by {lead}, and true (Fig. 6)", _counts(pooled[lead])
        yield "Binary and count accuracy (Fig. 7)", _kinds_of_accuracy(pooled)
        yield "Delay profiles of one link over time (Fig. 8)", _profiles(runs)
        yield "Correlation, Doppler spectrum, Ricean factor and delay spread", _statistics(pooled)


def _bars(labels: Sequence[str], heights: Mapping[str, Sequence[float | None]], quantity: str) -> Figure:
    figure = Figure((10, 1.4 + 0.16 * len(labels) * (len(heights) + 1)), layout="constrained")
    axes, width = figure.subplots(), 0.85 / len(heights)
    for index, (name, values) in enumerate(heights.items()):
        axes.barh(np.arange(len(labels)) + index * width, [value or 0 for value in values], width, label=name)
    axes.set_yticks(np.arange(len(labels)) + 0.425 - width / 2, labels, parse_math=False)
    axes.invert_yaxis()
    axes.set(xlabel=quantity, xlim=(max(axes.get_xlim()[0], -1), 1))
    figure.legend(loc="outside right upper")
    return figure


def _accuracies(pooled: Mapping[str, Sequence[Snapshot]]) -> Figure:
    grouped = {name: by_condition(snapshots) for name, snapshots in pooled.items()}
    first = next(iter(grouped.values()))
    heights = {
        name: [accuracy(*pooled_counts(groups.get(key, []))) for key in first]
        for name, groups in grouped.items()
    }
    agreement = [scores.seed_agreement(group) for group in first.values()]
    return _bars(list(first), heights | ({"two solver seeds": agreement} if any(agreement) else {}), "P")


def _kinds_of_accuracy(pooled: Mapping[str, Sequence[Snapshot]]) -> Figure:
    conditions = sorted({snapshot.condition for snapshots in pooled.values() for snapshot in snapshots})
    heights: dict[str, list[float | None]] = {name: [] for name in pooled}
    for name, snapshots in pooled.items():
        for condition in conditions:
            ours, true = pooled_counts([s for s in snapshots if s.condition == condition])
            heights[name] += (
                [np.mean((ours > 0) == (true > 0)), np.mean(ours == true)] if len(true) else [0, 0]
            )
    return _bars(
        [f"{c}: {kind}" for c in conditions for kind in ("any or none", "exact count")],
        heights,
        "share of clusters",
    )


def _heat_map(snapshots: Sequence[Snapshot]) -> Figure:
    groups = by_condition(snapshots)
    errors = [np.abs(np.subtract(*pooled_counts(group))).clip(0, _WORST_ERROR) for group in groups.values()]
    shares = np.array([np.bincount(e, minlength=_WORST_ERROR + 1) / max(len(e), 1) for e in errors])
    figure = Figure((8, 1.2 + 0.35 * len(groups)), layout="constrained")
    axes = figure.subplots()
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.6, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        axes.text(column, row, f"{share:.1%}", ha="center", va="center", size=8)
    axes.set_yticks(range(len(groups)), list(groups), parse_math=False)
    axes.set_xticks(range(_WORST_ERROR + 1), [*map(str, range(_WORST_ERROR)), f"{_WORST_ERROR} or more"])
    axes.set_xlabel("error in a cluster's count")
    return figure


def _counts(snapshots: Sequence[Snapshot]) -> Figure:
    conditions = sorted({snapshot.condition for snapshot in snapshots})[:3]
    figure = Figure((10, 2.2 * len(conditions)), layout="constrained")
    for axes, condition in zip(
        figure.subplots(len(conditions), squeeze=False)[:, 0], conditions, strict=True
    ):
        ours, true = pooled_counts([s for s in snapshots if s.condition == condition])
        held = np.flatnonzero(ours + true)
        held = held[:: max(len(held) // 80, 1)]
        axes.bar(range(len(held)), true[held], color="0.75", label="ray tracing")
        axes.plot(ours[held], ".", label="recognised")
        axes.set_title(condition, size=10, parse_math=False)
        axes.set_ylabel("scatterers")
    figure.axes[0].legend()
    figure.supxlabel("an even sample of the clusters where either finds any", size=10)
    return figure


def _profiles(runs: _Runs) -> Figure:
    first = next(iter(runs.values()))
    # As in the paper, a link across the junction: the one that is strongest over the whole run.
    strengths: dict[tuple[bool, int, tuple[str, str]], float] = defaultdict(float)
    for index, run in enumerate(first):
        for s in run:
            strengths[s.street == "crossing", index, s.link] += 200 + s.truth.gain_db
    _, index, link = max(strengths, key=lambda key: (key[0], strengths[key]))
    truths = [s.truth for s in first[index] if s.link == link]

    def image_of(channels: Sequence[scores.Statistics | None]) -> Array:
        rows = [delay_profile(c.powers, c.delays) if c else np.zeros(PROFILE_BINS) for c in channels]
        return decibels(np.array(rows))

    images = {"ray tracing": image_of(truths)}
    images |= {name: image_of([s.ours for s in run[index] if s.link == link]) for name, run in runs.items()}
    start, top = int(1e9 * min(c.direct_delay for c in truths)) - 10, images["ray tracing"].max()
    columns = min(len(images), 4)
    figure = Figure((2.7 * columns + 1, 3.2 * -(-len(images) // columns)), layout="constrained")
    for number, (name, image) in enumerate(images.items(), 1):
        axes = figure.add_subplot(-(-len(images) // columns), columns, number)
        drawn = axes.imshow(
            image.T, origin="lower", aspect="auto", vmin=top - 45, vmax=top, interpolation="nearest"
        )
        axes.set(title=name, xlabel="snapshot", ylabel="delay (ns)", ylim=(max(start, 0), start + 300))
    figure.colorbar(drawn, ax=figure.axes, label="dB per ns")
    return figure


def _statistics(pooled: Mapping[str, Sequence[Snapshot]]) -> Figure:
    series = {"ray tracing": [s.truth for s in next(iter(pooled.values())) if s.truth.powers.any()]}
    series |= {
        name: [s.ours for s in found if s.ours and s.ours.powers.any()] for name, found in pooled.items()
    }
    figure = Figure((11, 6), layout="constrained")
    time, frequency, doppler, ricean, spread, spare = figure.subplots(2, 3).ravel()
    for name, channels in ((name, channels) for name, channels in series.items() if channels):
        style = {"color": "k", "lw": 2.2} if name == "ray tracing" else {"lw": 1.1}
        time.plot(
            1e3 * scores.TIME_LAGS,
            np.mean([c.time_correlation for c in channels], axis=0),
            label=name,
            **style,
        )
        frequency.plot(
            scores.FREQUENCY_LAGS / 1e6, np.mean([c.frequency_correlation for c in channels], axis=0), **style
        )
        doppler.plot(
            scores.DOPPLER_EDGES[1:] - 50, np.mean([c.doppler_spectrum for c in channels], axis=0), **style
        )
        factors = [c.ricean_factor_db for c in channels if c.in_sight]
        for axes, values in (ricean, factors), (spread, [c.delay_spread_ns for c in channels]):
            axes.plot(np.sort(values), np.linspace(0, 1, len(values)), **style)
    time.set(xlabel="lag (ms)", ylabel="time correlation")
    frequency.set(xlabel="lag (MHz)", ylabel="frequency correlation")
    doppler.set(xlabel="Doppler shift (Hz)", ylabel="share of the power")
    ricean.set(xlabel="Ricean factor (dB)", ylabel="share of links below", xlim=(-10, 30))
    spread.set(xlabel="delay spread (ns)", ylabel="share of links below", xlim=(0, 150))
    spare.legend(*time.get_legend_handles_labels(), loc="center")
    spare.set_axis_off()
    return figure
