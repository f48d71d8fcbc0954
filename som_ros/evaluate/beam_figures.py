"""The equivalents of MMFF-Net's Figs. 3 and 9 to 12."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.evaluate.beam_scores import ARRAY_SIZES, rates
from som_ros.radio.metrics import outage

_TRACKERS = ("kf", "ekf", "dfrc", "hold")


def beam_figures(
    runs: Mapping[str, Sequence[Array]], energy_shares: Sequence[float]
) -> Iterator[tuple[str, Figure]]:
    if energy_shares:
        figure = Figure((5.5, 3.2), layout="constrained")
        axes = figure.subplots()
        axes.plot([0, *energy_shares], "o-")
        axes.set(xlabel="major beams, k", ylabel="share of the energy", ylim=(0, 1.02))
        yield "Energy in the top k beams (Fig. 3)", figure

    lead = next(iter(runs))
    counts = [np.unique(slots["vehicle"], return_counts=True) for slots in runs[lead]]
    passes = [(n, run, str(name)) for run, found in enumerate(counts) for name, n in zip(*found, strict=True)]
    if not passes:
        return
    _, run, vehicle = max(passes)
    longest = {name: slots[run][slots[run]["vehicle"] == vehicle] for name, slots in runs.items()}
    seconds = (longest[lead]["target_ns"] - longest[lead]["target_ns"][0]) / NANOSECONDS

    groups = {
        "the trackers (Fig. 9)": [name for name in runs if name in _TRACKERS and name != lead],
        "the other schemes (Fig. 10)": [name for name in runs if name not in _TRACKERS and name != lead],
    }
    for title, names in (
        {k: v for k, v in groups.items() if v} or {"the truth (Figs. 9 and 10)": []}
    ).items():
        figure = Figure((10, 3.4), layout="constrained")
        axes = figure.subplots()
        for name in lead, *names:
            errors = np.abs(longest[name]["angle"] - longest[name]["truth"])
            axes.semilogy(seconds, np.maximum(errors, 1e-4), label=name, lw=1.8 if name == lead else 0.9)
        axes.set(xlabel="time in the longest pass (s)", ylabel="angle error (rad)")
        figure.legend(loc="outside right upper")
        yield f"Angle error against {title}", figure

    by_time, by_rate = (Figure((11, 3.4), layout="constrained") for _ in range(2))
    panels = zip(
        ARRAY_SIZES, by_time.subplots(1, 3, sharey=True), by_rate.subplots(1, 3, sharey=True), strict=True
    )
    thresholds = np.linspace(0, 12, 121)
    for antennas, timeline, curve in panels:
        for name in runs:
            label = name if antennas == ARRAY_SIZES[0] else None
            timeline.plot(seconds, rates(longest[name], antennas), label=label, lw=1)
            curve.plot(
                thresholds, outage(rates(np.concatenate(runs[name]), antennas), thresholds), label=label
            )
        timeline.set(title=f"{antennas} x {antennas}", xlabel="time in the longest pass (s)")
        curve.set(title=f"{antennas} x {antennas}", xlabel="required rate (bit/s/Hz)")
    for figure, quantity in (by_time, "rate (bit/s/Hz)"), (by_rate, "outage probability"):
        figure.axes[0].set_ylabel(quantity)
        figure.legend(loc="outside right upper")
    yield "Achievable rate (Fig. 11)", by_time
    yield "Outage over all slots (Fig. 12)", by_rate
