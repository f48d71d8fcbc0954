"""What one other pole has lately said of each vehicle, and the rows of the message that says it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import NANOSECONDS
from som_ros.core.limits import MAX_VEHICLES
from som_ros.core.messages import PoleLinks
from som_ros.graph.outlooks import LinkForecast

_USUAL_GAP_NS = NANOSECONDS // 10  # The least that is expected between two states on a vehicle,
_LONGEST_GAP_NS = NANOSECONDS  # and the most: a standing car sends its position each second.
_SILENT_GAPS = 2.5  # So one lost message changes nothing.


class Claim(NamedTuple):
    pole: str
    since_ns: int = 0

    def rank(self) -> tuple[int, str]:
        """The least holds: the later claim or, of two at one time, the first by name."""
        return -self.since_ns, self.pole


class LinkState(NamedTuple):
    """All that a pole says of one vehicle."""

    forecast: LinkForecast
    claim: Claim
    is_first_hand: bool


def links_of(states: Mapping[str, LinkState], site: str, frame: str, pole: str) -> PoleLinks:
    """Of states that have one stamp."""
    forecasts, claims, first_hand = zip(*states.values(), strict=True)
    figures = np.array([forecast[1:] for forecast in forecasts])
    return PoleLinks(
        stamp_ns=forecasts[0].stamp_ns,
        frame=frame,
        site=site,
        pole=pole,
        vehicle_ids=tuple(states),
        snrs_db=figures[:, :2],
        blockages=figures[:, 2:],
        serving_poles=tuple(claim.pole for claim in claims),
        serving_since=np.array([claim.since_ns for claim in claims], np.int64),
        first_hand=np.array(first_hand, np.uint8),
    )


class _Received(NamedTuple):
    state: LinkState
    gaps_ns: tuple[int, ...]  # Before the last two states.


class Neighbour:
    """Each has its own room, so none can crowd another's states out."""

    def __init__(self) -> None:
        self._received: dict[str, _Received] = {}  # By vehicle, the longest silent first.

    def take(self, links: PoleLinks) -> None:
        """Of a message that has passed `check_links`. One that a newer has overtaken changes nothing."""
        figures = np.hstack([links.snrs_db, links.blockages]).tolist()
        claims = map(Claim, links.serving_poles, links.serving_since.tolist())
        for name, row, claim, first_hand in zip(
            links.vehicle_ids, figures, claims, links.first_hand, strict=True
        ):
            gaps_ns: tuple[int, ...] = ()
            if last := self._received.get(name):
                if (gap_ns := links.stamp_ns - last.state.forecast.stamp_ns) < 0:
                    continue
                gaps_ns = (*last.gaps_ns, gap_ns)[-2:] if gap_ns else last.gaps_ns
                del self._received[name]
            self._received[name] = _Received(
                LinkState(LinkForecast(links.stamp_ns, *row), claim, bool(first_hand)), gaps_ns
            )
        while len(self._received) > MAX_VEHICLES:
            del self._received[next(iter(self._received))]

    def state(self, name: str, stamp_ns: int) -> LinkState | None:
        """Its last on a vehicle, unless by this stamp it has fallen silent on that one."""
        if not (received := self._received.get(name)):
            return None
        gap_ns = min(max(min(received.gaps_ns, default=0), _USUAL_GAP_NS), _LONGEST_GAP_NS)
        return (
            received.state if stamp_ns - received.state.forecast.stamp_ns <= _SILENT_GAPS * gap_ns else None
        )
