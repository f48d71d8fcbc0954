"""The few figures that matter, in words, each with its unit and its baseline."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from som_ros.evaluate.beam_scores import ARRAY_SIZES, summarise_beams
from som_ros.evaluate.report_baselines import channel_baselines
from som_ros.evaluate.results import Evaluation
from som_ros.evaluate.sweep_scores import summarise_swept
from som_ros.evaluate.traced_scores import summarise_traced

Scores = Mapping[str, Mapping[str, Any]]  # by scheme


class Headline(NamedTuple):
    key: str
    unit: str
    words: str  # They follow the figure.
    baseline: str
    more_is_better: bool = False

    def shown(self, value: float | None) -> str:
        if value is None:
            return "none"
        if self.unit == "%":
            return f"{value:.1%}"
        return f"{value:.4f} rad" if self.unit == "rad" else f"{value:.2f} {self.unit}"

    def verdict(self, value: float | None, baseline: float | None) -> str:
        if value is None or baseline is None:
            return ""
        if self.shown(value) == self.shown(baseline):
            return "level with"
        return "better than" if (value > baseline) == self.more_is_better else "worse than"


class Topic(NamedTuple):
    part: str  # As Evaluation names it.
    title: str
    headlines: tuple[Headline, ...]
    scores: Scores  # The first scheme leads.
    baseline: Mapping[str, Any]  # By the headlines' keys.
    note: str


_HOLD = "keeping the true angle of one horizon earlier (hold)"
_STALE = "sweeping all the beams for every slot, 100 ms before it (stale-sweep)"
_REACTIVE = "switching 100 ms after another pole measures 3 dB stronger"
_FIXED = "the fixed beams that lose least at this site, in hindsight"
_LAW = "the inverse-square law, told the true state and fitted to these very links"
_ANGLES = (
    Headline("angle_error_mean_rad", "rad", "mean error of the angle to a vehicle", _HOLD),
    Headline("rate_share", "%", "of the rate of perfect beam alignment", _HOLD, True),
    Headline("top1", "%", "of slots had the best beam first", _HOLD, True),
)
_TRACED = (
    Headline("traced_rate_share", "%", "of the best beam's rate was delivered", _STALE, True),
    Headline("blocked_loss_db", "dB", "under the best beam, on average, while blocked", _STALE),
    Headline(
        "blockage_warned",
        "%",
        "of blockages were announced 300 ms ahead",
        "a radio alone, which cannot warn",
        True,
    ),
)
_HANDED = (
    Headline("handover_outage_s", "s", "of outage, summed over vehicles", _REACTIVE),
    Headline("handover_rate_share", "%", "of the best pole's rate was delivered", _REACTIVE, True),
)
_SWEPT = (
    Headline("power_loss_db", "dB", "under the best beam, on average", _FIXED),
    Headline("top1", "%", "of sweeps had their best beam chosen", _FIXED, True),
    Headline("top3", "%", "of sweeps had it among the first three", _FIXED, True),
)
_CHANNEL = (
    Headline("gain_error_los_db", "dB", "median error of the gain, in line of sight", _LAW),
    Headline("gain_error_nlos_db", "dB", "median error of the gain, when blocked", _LAW),
    Headline(
        "los_state_accuracy",
        "%",
        "of links had the right LOS/NLOS state",
        "always the more common state",
        True,
    ),
    Headline(
        "scatterer_accuracy",
        "%",
        "accuracy of the scatterer counts (P)",
        "the median count on every cluster",
        True,
    ),
)


def topics_of(evaluation: Evaluation, scores: Mapping[str, Scores]) -> Iterator[Topic]:
    """What was scored, with what a link would really deliver first."""
    for part, describe in (
        ("traced", _traced),
        ("handed", _handed),
        ("beam", _angles),
        ("swept", _swept),
        ("channel", _channels),
    ):
        every = scores["channel" if part == "channel" else "beam"]
        if found := {name: every[name] for name in getattr(evaluation, part)}:
            title, headlines, baseline, note = describe(evaluation, next(iter(found.values())))
            yield Topic(part, title, headlines, found, baseline, note)


_Described = tuple[str, tuple[Headline, ...], Mapping[str, Any], str]


def _answered(count: int, share: float | None, what: str, answer: str) -> str:
    return f"{count:,} {what}, {share:.1%} with a valid {answer}." if count else f"No {what} could be scored."


def _angles(evaluation: Evaluation, lead: Mapping[str, Any]) -> _Described:
    note = _answered(lead["samples"], lead.get("coverage"), "slots", "beam")
    note += (
        " The error is of valid beams; in the shares an invalid one is lost. The rate is modelled, for a "
        f"line of sight and {ARRAY_SIZES[-1]} antennas at each end."
    )
    return "Beams, against the true direction", _ANGLES, summarise_beams(evaluation.baseline("beam")), note


def _traced(evaluation: Evaluation, lead: Mapping[str, Any]) -> _Described:
    note = _answered(lead["traced_samples"], lead["traced_coverage"], "slots", "beam")
    if lead["traced_samples"]:
        note += (
            f" {lead['blocked_share']:.1%} were blocked, and {lead['blockages']} blockage(s) could be judged."
        )
    if (alarms := lead["blockage_false_alarms"]) is not None:
        note += f" {alarms:.1%} of the warnings were false alarms."
    return "Beams, on the ray-traced channel", _TRACED, summarise_traced(evaluation.baseline("traced")), note


def _handed(_: Evaluation, lead: Mapping[str, Any]) -> _Described:
    reactive = {each.key: lead[each.key.replace("handover", "reactive")] for each in _HANDED}
    note = (
        f"{lead['handover_samples']:,} slots that several poles could serve, on the ray-traced channel. "
        f"For {lead['unavoidable_outage_s']:.2f} s every pole's chosen beam was in outage."
    )
    if (switches := lead["handover_switches"]) is not None:
        note += f" The scheme switched {switches} time(s), and the baseline {lead['reactive_switches']}."
    return "Hand-over between poles", _HANDED, reactive, note


def _swept(evaluation: Evaluation, lead: Mapping[str, Any]) -> _Described:
    note = _answered(lead["samples"], lead["coverage"], "sweeps", "beam")
    note += " An invalid beam counts as a random beam."
    return "Beams, against the radio's sweeps", _SWEPT, summarise_swept(evaluation.baseline("swept")), note


def _channels(evaluation: Evaluation, lead: Mapping[str, Any]) -> _Described:
    note = _answered(lead["samples"], lead["coverage"], "link snapshots", "channel")
    note += " The figures are of the valid ones."
    if (agreement := lead["seed_agreement"]) is not None:
        note += f" Two seeds of the ray tracer agree on the scatterers at {agreement:.1%}."
    snapshots = [snapshot for run in next(iter(evaluation.channel.values())) for snapshot in run]
    return "Channels, against ray tracing", _CHANNEL, channel_baselines(snapshots), note
