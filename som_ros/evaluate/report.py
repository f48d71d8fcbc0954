"""Scores as text, and as one HTML page that needs nothing else."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

from matplotlib.figure import Figure

from som_ros.evaluate.beam_figures import beam_figures
from som_ros.evaluate.beam_scores import ARRAY_SIZES
from som_ros.evaluate.channel_figures import channel_figures
from som_ros.evaluate.handover_scores import HANDED_KEYS
from som_ros.evaluate.pictures import beam_picture, channel_picture
from som_ros.evaluate.results import Evaluation
from som_ros.evaluate.traced_scores import TRACED_KEYS

Scores = Mapping[str, Mapping[str, Any]]  # by scheme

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
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em; color: #222 }
table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums }
td, th { padding: .2em .8em; border-bottom: 1px solid #ddd; text-align: right }
td:first-child, th:first-child { text-align: left }
img { max-width: 100% }
"""


def number(value: Any) -> str:
    if value is None:
        return "-"
    return (
        f"{value:.4f}"
        if isinstance(value, float) and abs(value) < 1
        else f"{value:.4g}"
        if isinstance(value, float)
        else str(value)
    )


def rows_of(scores: Scores, keys: Sequence[str]) -> list[list[str]]:
    """A header of schemes, and a row for each key."""
    return [["", *scores], *([key, *(number(found.get(key)) for found in scores.values())] for key in keys)]


def provenance(evaluation: Evaluation) -> str:
    sites = dict.fromkeys(f"{bag.site.name} ({bag.site.source.kind})" for bag in evaluation.bags)
    return f"{len(evaluation.bags)} recording(s), of {', '.join(sites)}"


def pictures(evaluation: Evaluation) -> Iterator[tuple[str, Figure]]:
    for part, draw in ("beam", beam_picture), ("channel", channel_picture):
        if part in evaluation.examples and (figure := draw(*evaluation.examples[part])):
            yield part, figure


def html_report(evaluation: Evaluation, title: str = "som_ros") -> str:
    scores, drawn = evaluation.scores(), dict(pictures(evaluation))
    page = [f"<h1>{escape(title)}</h1><p>Scored on {escape(provenance(evaluation))}.</p>"]
    if evaluation.swept:
        keys = list(dict.fromkeys(key for found in scores["beam"].values() for key in found))
        page += ["<h2>Beams, against sweeps</h2>", _table(rows_of(scores["beam"], keys))]
    elif beams := scores["beam"]:
        page += [
            "<h2>Beams</h2>",
            *([_image(drawn["beam"], "Beams on a camera frame")] if "beam" in drawn else []),
        ]
        if evaluation.traced:
            page += ["<h3>On the ray-traced channel</h3>", _table(rows_of(beams, TRACED_KEYS))]
        if evaluation.handed:
            page += ["<h3>Hand-over between poles</h3>", _table(rows_of(beams, HANDED_KEYS))]
        keys = list(dict.fromkeys(key for found in beams.values() for key in found))
        every = [key for key in keys if key not in ("top_k_energy", *TRACED_KEYS, *HANDED_KEYS)]
        by_size = [key for key in every if key.endswith(tuple(f"_{size}" for size in ARRAY_SIZES))]
        page += [
            "<h3>Angle error and beams (Table IV)</h3>",
            _table(rows_of(beams, [k for k in every if k not in by_size])),
        ]
        page += [
            "<h3>Rate in bit/s/Hz and outage, by antennas at each end (Table V)</h3>",
            _table(rows_of(beams, by_size)),
        ]
        page += [
            f"<h3>{escape(name)}</h3>{_image(figure, name)}"
            for name, figure in beam_figures(evaluation.beam, evaluation.top_k_energy)
        ]
    if channels := scores["channel"]:
        page += [
            "<h2>Channels</h2>",
            *([_image(drawn["channel"], "Scatterers from above")] if "channel" in drawn else []),
        ]
        page.append(_table(rows_of(channels, list(next(iter(channels.values()))))))
        page += [
            f"<h3>{escape(name)}</h3>{_image(figure, name)}"
            for name, figure in channel_figures(evaluation.channel)
        ]
    head = f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
    return "\n".join([head, f"<style>{_STYLE}</style>", *page, "</html>\n"])


def _table(rows: Sequence[Sequence[str]]) -> str:
    tags = ["th", *["td"] * (len(rows) - 1)]
    lines = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) for tag, row in zip(tags, rows, strict=True)
    )
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _image(figure: Figure, description: str) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    data = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{data}">'
