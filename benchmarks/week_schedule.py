"""What happens at a pole in a week, as the messages that its beam predictor takes."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np
from laps import Lap
from week_clips import EMPTY_FRAMES, STEREO, Clips, State

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import Event

HOUR, DAY = 3600, 86400  # s
RUSH_HOURS, NIGHT_HOURS = (8, 17), range(6)
CLIP = 15  # s of traffic that are recorded
PARKED = range(DAY + 10 * HOUR, 3 * DAY + 10 * HOUR)  # s from Monday's start: Tuesday to Thursday
KNOCKED = 4 * DAY + 12 * HOUR + 2  # Friday noon, while traffic is being tracked
STATES = [
    State(has_traffic, *changes)
    for has_traffic in (True, False)
    for changes in ((False, False), (True, False), (False, True))
]

_MONDAY_NS = 1_798_416_000 * NANOSECONDS  # In Unix time, so that stamps have their real size.
_OFF_PEAK_VEHICLES = 3  # that are connected. The others still drive, and are tracked.
_FRAME_NS = NANOSECONDS // 10
# By a topic's first word: the s that its source's clock gains in a day, and swings with the day's heat.
# Positions and vehicles' scans keep satellite time.
_DRIFTS = {
    **dict.fromkeys(("camera", "depth"), (0.006, 0.004)),
    "lidar": (-0.005, 0.003),
    **dict.fromkeys(("csi", "beam"), (0.002, -0.002)),
}


class Piece(NamedTuple):
    """An unbroken part of an hour."""

    lap: Lap
    start: int  # s from Monday's start
    state: State
    connected: Collection[str]
    events: list[Event]

    @property
    def is_rush(self) -> bool:
        return self.start % DAY // HOUR in RUSH_HOURS


class Week:
    """Every day has the same traffic, so that days can be compared."""

    def __init__(self, clips: Clips, vehicles: Sequence[str], first_ns: int, seconds: int) -> None:
        """An hour's `seconds` come in pieces of a recording's length, evenly spread: no vehicle leaps."""
        clips.make(STATES)
        self._events = {state: clips.events(state) for state in STATES}
        self._vehicles, self._first_ns, self._numbers = vehicles, first_ns, count()
        self._pieces = math.ceil(seconds / CLIP)
        self.piece_ns = seconds * NANOSECONDS // self._pieces

    def day(self, number: int) -> Iterator[Piece]:
        rng = np.random.default_rng(0)
        for start in range(number * DAY, (number + 1) * DAY, HOUR // self._pieces):
            hour, some = start % DAY // HOUR, rng.choice(self._vehicles, _OFF_PEAK_VEHICLES, replace=False)
            state = State(hour not in NIGHT_HOURS, start in PARKED, start > KNOCKED)
            connected = self._vehicles if hour in RUSH_HOURS else some.tolist() if state.has_traffic else []
            lap = Lap(next(self._numbers), _MONDAY_NS + start * NANOSECONDS - self._first_ns)
            events = _as_sent(self._recorded(state, start), lap, connected, _clock_errors_ns(start))
            yield Piece(lap, start, state, connected, list(events))

    def _recorded(self, state: State, start: int) -> list[Event]:
        events = self._events[state]
        if not state.has_traffic:
            period_ns = EMPTY_FRAMES * _FRAME_NS
            events = [_later(e, ns, ns) for ns in range(0, self.piece_ns, period_ns) for e in events]
        elif 0 <= KNOCKED - start < CLIP:
            knock_ns = self._first_ns + (KNOCKED - start) * NANOSECONDS
            after = self._events[state._replace(is_knocked=True)]
            events = [e for e in events if e.topic not in STEREO or e.time_ns < knock_ns]
            events += [e for e in after if e.topic in STEREO and e.time_ns >= knock_ns]
        kept = (event for event in events if event.message.stamp_ns < self._first_ns + self.piece_ns)
        return sorted(kept, key=lambda event: event.time_ns)


def _clock_errors_ns(time: int) -> dict[str, int]:
    days = time / DAY
    return {
        source: round(NANOSECONDS * (gain * days + swing * math.sin(2 * math.pi * days)))
        for source, (gain, swing) in _DRIFTS.items()
    }


def _as_sent(
    events: Sequence[Event], lap: Lap, connected: Collection[str], errors_ns: Mapping[str, int]
) -> Iterator[Event]:
    for event in events:
        is_pole_scan = event.topic in topics.SURVEYED.values()
        name = "" if is_pole_scan else getattr(event.message, "vehicle_id", "")
        error_ns = (
            0 if event.topic == topics.LIDAR_FEATURES else errors_ns.get(topics.first_word(event.topic), 0)
        )
        if not name:
            yield _later(event, lap.shift_ns, lap.shift_ns + error_ns)
        elif name in connected:
            yield _later(event, lap.shift_ns, lap.shift_ns + error_ns, vehicle_id=lap.name_of(name))


def _later(event: Event, arrival_ns: int, stamp_ns: int, **changes: str) -> Event:
    message = replace(event.message, stamp_ns=event.message.stamp_ns + stamp_ns, **changes)
    return Event(event.topic, event.time_ns + arrival_ns, message)
