"""What a replay sent, summed up without any truth."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from som_ros.core.messages import BeamPrediction, ChannelPaths, Event, Result, Scatterers, Stamped, Status
from som_ros.radio.metrics import decibels

_REASONS = 3


class Tally:
    def __init__(self) -> None:
        self._statuses: dict[str, Counter[Status]] = defaultdict(Counter)
        self._reasons: dict[str, Counter[str]] = defaultdict(Counter)
        self._figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def count(self, event: Event) -> Event:
        topic, _, message = event
        if isinstance(message, Result):
            self._statuses[topic][message.status] += 1
            self._reasons[topic].update([message.reason] if message.reason else [])
            for name, value in _figures(message).items() if message.status != Status.INVALID else ():
                self._figures[topic][name].append(value)
        return event

    def __str__(self) -> str:
        lines = []
        for topic, statuses in sorted(self._statuses.items()):
            lines.append(
                f"{topic}: " + ", ".join(f"{statuses[s]} {s.name.lower()}" for s in Status if statuses[s])
            )
            if figures := self._figures[topic]:
                lines.append(
                    "  median "
                    + ", ".join(name.format(np.median(values)) for name, values in figures.items())
                )
            lines += [f"  {count} x {reason}" for reason, count in self._reasons[topic].most_common(_REASONS)]
        return "\n".join(lines)


def _figures(message: Stamped) -> dict[str, float]:
    """By the format of each."""
    if isinstance(message, BeamPrediction):
        return {"deviation {:.4f} rad": message.angle_std, "{:.0f} beams to probe": message.probes}
    if isinstance(message, Scatterers):
        ranges = np.linalg.norm(message.cuboids[:, :3] - message.tx_position, axis=1)
        return {
            "{:.0f} clusters": len(ranges),
            "the farthest at {:.0f} m": ranges.max(initial=0),
            "{:.0f} scatterers": len(message.owners),
        }
    if isinstance(message, ChannelPaths):
        figures = {
            "{:.0f} paths": len(message.gains),
            "gain {:.1f} dB": float(decibels(np.sum(np.abs(message.gains) ** 2))),
            "deviation {:.1f} dB": message.gain_std_db,
            "line of sight {:.0%} likely": message.los_probability,
        }
        return {name: value for name, value in figures.items() if not np.isnan(value)}
    return {}
