"""How a running stage is doing, and in plain words what is wrong. Times are a steady clock's, in s."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np

from som_ros.core.messages import Result, Status
from som_ros.core.reasons import Reason, joined
from som_ros.graph.clocks import MOST_LATE, pairs_out_of_step

_SILENCE = 2.0  # s after which an input is silent, and over which rates and answers are counted
_MISSED, _GAPS = 2, 5  # A slower source is silent after so many of its periods, judged by so many.
_KEPT = 512  # arrivals, latencies and answers: that long at 250 Hz


class Level(IntEnum):
    """As in diagnostic_msgs."""

    OK = 0
    WARN = 1
    ERROR = 2


class Report(NamedTuple):
    level: Level
    problems: list[str]
    values: dict[str, str]


@dataclass
class _Input:
    arrivals: deque[float] = field(default_factory=lambda: deque(maxlen=_KEPT))
    lead: float | None = None  # Its last stamp less the time of arrival.
    count: int = 0
    drops: int = 0
    losses_from: str = "nothing"

    @property
    def patience(self) -> float:
        """A slow detector sends seldom, and takes its own images as seldom, a few at once."""
        gaps = [later - earlier for earlier, later in pairwise(self.arrivals) if later > earlier][-_GAPS:]
        return max(_SILENCE, _MISSED * min(median_low(gaps or [0.0]), MOST_LATE))


class Health:
    def __init__(
        self,
        topics: Collection[str],
        steady: Collection[str],
        once: Collection[str],
        now: float,
        stand_ins: Mapping[str, str] | None = None,
    ) -> None:
        """Of the input topics, the `steady` ones must keep coming, and the `once` ones must have come.

        A topic may be silent while the one that `stand_ins` gives for it is not.
        """
        self._stand_ins, self._alarm = stand_ins or {}, ("", now)
        self._inputs = {topic: _Input() for topic in topics}
        self._steady, self._once, self._started = steady, once, now
        self._vehicle, self._remedy, self._peer_heard = "", "", now
        self._latencies: deque[float] = deque(maxlen=_KEPT)
        self._answers: deque[tuple[float, Status, Reason]] = deque(maxlen=_KEPT)

    def heard(self, topic: str, now: float, stamp: float | None = None) -> None:
        """`stamp` is left out if it need not keep step with the others."""
        source = self._inputs[topic]
        source.arrivals.append(now)
        source.count, source.lead = source.count + 1, None if stamp is None else stamp - now

    def dropped(self, topic: str, count: int, losses_from: str) -> None:
        """`losses_from` is what told of those among them that were lost on the way."""
        self._inputs[topic].drops += count
        self._inputs[topic].losses_from = losses_from

    def await_peers(self, vehicle: str, remedy: str) -> None:
        """From now on it is a problem to hear no vehicle but this one."""
        self._vehicle, self._remedy = vehicle, remedy

    def heard_vehicle(self, name: str, now: float) -> None:
        if name != self._vehicle:
            self._peer_heard = now

    def took(self, seconds: float) -> None:
        self._latencies.append(seconds)

    def answered(self, result: Result, now: float) -> None:
        self._answers.append((now, result.status, result.why))

    def alarmed(self, alarm: str, now: float) -> None:
        """Of a fault of the installation, if there is one."""
        self._alarm = (alarm, now) if alarm else self._alarm

    def _age(self, topic: str, now: float) -> float:
        arrivals = self._inputs[topic].arrivals if topic in self._inputs else ()
        return now - (arrivals[-1] if arrivals else self._started)

    def report(self, now: float, why_silent: Callable[[str], str]) -> Report:
        values: dict[str, str] = {}
        problems, leads = [], {}
        for topic, source in self._inputs.items():
            age = self._age(topic, now)
            recent = [time for time in source.arrivals if now - time < _SILENCE]
            rate = (
                (len(recent) - 1) / (recent[-1] - recent[0])
                if len(set(recent)) > 1
                else len(recent) / _SILENCE
            )
            values |= {
                f"{topic} rate_hz": f"{rate:.1f}",
                f"{topic} age_s": f"{age:.2f}" if source.count else "never",
                f"{topic} count": str(source.count),
                f"{topic} drops": str(source.drops),
                f"{topic} losses_from": source.losses_from,
            }
            is_silent = min(age, self._age(self._stand_ins.get(topic, topic), now)) > source.patience
            if is_silent and (topic in self._steady or (topic in self._once and not source.count)):
                problems.append(f"{topic} is silent: {why_silent(topic)}")
            elif recent and source.lead is not None:
                leads[topic] = source.lead, 1 / rate
        if self._vehicle and now - self._peer_heard > _SILENCE:
            problems.append(f"no other vehicle is heard: {self._remedy}")
        problems += pairs_out_of_step(leads)
        if self._latencies:
            middle, worst = 1000 * np.percentile(self._latencies, [50, 99])
            values |= {"latency_p50_ms": f"{middle:.1f}", "latency_p99_ms": f"{worst:.1f}"}

        answers = [answer[1:] for answer in self._answers if now - answer[0] < _SILENCE]
        statuses = Counter(status for status, _ in answers)
        values |= {f"sent_{status.name.lower()}": str(statuses[status]) for status in Status}
        reasons = Counter(reason.text for _, reason in answers if reason.text)
        values["reason"] = reasons.most_common(1)[0][0] if reasons else ""
        values["reason_codes"] = joined(reason for _, reason in answers).codes.words
        if statuses[Status.INVALID] > max(len(answers) / 2, 1):
            problems.append(f"its answers are invalid: {values['reason']}")
        if self._alarm[0] and now - self._alarm[1] < _SILENCE:
            problems.append(self._alarm[0])
        is_serving = len(answers) > statuses[Status.INVALID]
        return Report(
            Level.OK if not problems else Level.WARN if is_serving else Level.ERROR, problems, values
        )
