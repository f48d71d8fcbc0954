"""Fitting the laws by which the paper's scheme and its baselines turn scatterers into paths.

They are the gain and the Ricean factor against log distance, the mean power ratios, and a scatterer's share
against its detour. A visibility region's major axis is linear in the distance. It holds 99.9% of the traced
scatterers for `paper`, and 98% in the bundled laws.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.constants import speed_of_light

from som_ros.channel.paper.counts import MAX_COUNT
from som_ros.channel.paper.laws import Laws, Line, StateLaws
from som_ros.core.geometry import Array
from som_ros.core.messages import PathKind
from som_ros.learn.links import Sample
from som_ros.radio.metrics import decibels

_REGION_SHARE = 0.98  # of the ray tracer's scatterers, which a visibility region holds


def fit_laws(samples: Sequence[Sample], region_share: float = _REGION_SHARE) -> Laws:
    # With too few links in one state, the other's stand in.
    lit, blocked = ([s for s in samples if s["in_sight"] == state] or samples for state in (True, False))
    totals = np.array([np.bincount(s["kinds"], s["powers"], 4) for s in lit])
    ricean = (decibels(totals[:, PathKind.LINE_OF_SIGHT]) - decibels(totals[:, 1:].sum(axis=1))).clip(-40, 40)
    counts = np.concatenate([s["counts"] for s in samples]).clip(0, MAX_COUNT)
    return Laws(
        in_sight=_state(lit),
        blocked=_state(blocked),
        ricean_factor=_line(np.log10([s["distance"] for s in lit]), ricean),
        static_region=_region(samples, region_share, dynamic=False),
        dynamic_region=_region(samples, region_share, dynamic=True),
        count_chances=tuple(np.bincount(counts, minlength=1) / max(len(counts), 1)),
    )


def _line(x: Array, y: Array) -> Line:
    if len(x) < 3 or np.ptp(x) < 0.1:
        return 0.0, float(np.mean(y)) if len(y) else 0.0
    slope, intercept = np.polyfit(x, y, 1)
    return float(slope), float(intercept)


def _state(samples: Sequence[Sample]) -> StateLaws:
    totals = np.array([np.bincount(s["kinds"], s["powers"], 4) for s in samples])
    ratios = (totals[:, 1:] / np.maximum(totals[:, 1:].sum(axis=1, keepdims=True), 1e-30)).mean(axis=0) + 1e-6
    detours, shares = [], []
    for sample in samples:
        scattered = sample["labelled"] & (sample["kinds"] >= PathKind.STATIC)
        detours.append((sample["delays"][scattered] * speed_of_light - sample["distance"]).clip(0))
        shares.append(decibels(sample["powers"][scattered] / sample["powers"][scattered].sum()))
    return StateLaws(
        gain=_line(np.log10([s["distance"] for s in samples]), decibels(totals.sum(axis=1))),
        power_ratios=tuple(ratios / ratios.sum()),
        decay=_line(np.log10(1 + np.concatenate(detours)), np.concatenate(shares)),
    )


def _region(samples: Sequence[Sample], share: float, *, dynamic: bool) -> Line:
    axes = [s["label_axes"][s["label_dynamic"] == dynamic] for s in samples]
    distances = np.concatenate([np.full(len(a), s["distance"]) for a, s in zip(axes, samples, strict=True)])
    if len(distances) < 10:
        return 1.0, 300.0
    slope = max(_line(distances, np.concatenate(axes))[0], 1.0)  # 2a can never be under 2c.
    return slope, float(np.quantile(np.concatenate(axes) - slope * distances, share))
