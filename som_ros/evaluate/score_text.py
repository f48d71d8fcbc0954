"""Scores as text. Unlike the report, this needs no Matplotlib."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from som_ros.evaluate.handover_scores import HANDED_KEYS
from som_ros.evaluate.results import Evaluation
from som_ros.evaluate.traced_scores import TRACED_KEYS

HEADLINES = {
    "beam": (
        "samples",
        "coverage",
        "angle_error_mean_rad",
        "angle_error_std_rad",
        "rate_share",
        "top1",
        "top3",
        "dba",
        "power_loss_db",
        "interval_95",
        *TRACED_KEYS,
        *HANDED_KEYS,
    ),
    "channel": (
        "samples",
        "coverage",
        "scatterer_accuracy",
        "los_state_accuracy",
        "gain_error_los_db",
        "gain_error_nlos_db",
        "delay_spread_error_ns",
        "pdp_overlap",
        "gain_interval_95",
        "gain_std_los_db",
        "gain_std_nlos_db",
        "los_brier",
        "ok_share",
    ),
}


def number(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) < 1 else f"{value:.4g}"
    return "-" if value is None else str(value)


def rows_of(scores: Mapping[str, Mapping[str, Any]], keys: Sequence[str]) -> list[list[str]]:
    """A header of schemes, and a row for each key."""
    return [["", *scores], *([key, *(number(found.get(key)) for found in scores.values())] for key in keys)]


def provenance(evaluation: Evaluation) -> str:
    sites = dict.fromkeys(f"{bag.site.name} ({bag.site.source.kind})" for bag in evaluation.bags)
    return f"{len(evaluation.bags)} recording(s), of {', '.join(sites)}"
