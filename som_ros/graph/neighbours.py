"""What one other pole has lately said of each vehicle, and the rows of the message that says it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import NANOSECONDS
from som_ros.core.limits import MAX_VEHICLES
from som_ros.core.messages import PoleLinks
from som_ros.graph.outlooks import Outlook

_USUAL_GAP_NS = NANOSECONDS // 10  # The least that is expected between two words on a vehicle,
_LONGEST_GAP_NS = NANOSECONDS  # and the most: a standing car sends its position each second.
_SILENT_GAPS = 2.5  # So one lost message changes nothing.


class Claim(NamedTuple):
    pole: str
    since_ns: int = 0

    def rank(self) -> tuple[int, str]:
        """The least holds: the later claim or, of two at one time, the first by name."""
        return -self.since_ns, self.pole


class Word(NamedTuple):
    """All that a pole says of one vehicle."""

    outlook: Outlook
    claim: Claim
    is_first_hand: bool


def links_of(words: Mapping[str, Word], site: str, frame: str, pole: str) -> PoleLinks:
    """Of words that have one stamp."""
    outlooks, claims, first_hand = zip(*words.values(), strict=True)
    figures = np.array([outlook[1:] for outlook in outlooks])
    return PoleLinks(
        stamp_ns=outlooks[0].stamp_ns,
        frame=frame,
        site=site,
        pole=pole,
        vehicle_ids=tuple(words),
        snrs_db=figures[:, :2],
        blockages=figures[:, 2:],
        serving_poles=tuple(claim.pole for claim in claims),
        serving_since=np.array([claim.since_ns for claim in claims], np.int64),
        first_hand=np.array(first_hand, np.uint8),
    )


class _Heard(NamedTuple):
    word: Word
    gaps_ns: tuple[int, ...]  # Before the last two words.


class Neighbour:
    """Each has its own room, so none can crowd another's words out."""

    def __init__(self) -> None:
        self._heard: dict[str, _Heard] = {}  # By vehicle, the longest silent first.

    def take(self, links: PoleLinks) -> None:
        """Of a message that has passed `check_links`. One that a newer has overtaken changes nothing."""
        figures = np.hstack([links.snrs_db, links.blockages]).tolist()
        claims = map(Claim, links.serving_poles, links.serving_since.tolist())
        for name, row, claim, first_hand in zip(
            links.vehicle_ids, figures, claims, links.first_hand, strict=True
        ):
            gaps_ns: tuple[int, ...] = ()
            if last := self._heard.get(name):
                if (gap_ns := links.stamp_ns - last.word.outlook.stamp_ns) < 0:
                    continue
                gaps_ns = (*last.gaps_ns, gap_ns)[-2:] if gap_ns else last.gaps_ns
                del self._heard[name]
            self._heard[name] = _Heard(Word(Outlook(links.stamp_ns, *row), claim, bool(first_hand)), gaps_ns)
        while len(self._heard) > MAX_VEHICLES:
            del self._heard[next(iter(self._heard))]

    def word(self, name: str, stamp_ns: int) -> Word | None:
        """Its last on a vehicle, unless by this stamp it has fallen silent on that one."""
        if not (heard := self._heard.get(name)):
            return None
        gap_ns = min(max(min(heard.gaps_ns, default=0), _USUAL_GAP_NS), _LONGEST_GAP_NS)
        return heard.word if stamp_ns - heard.word.outlook.stamp_ns <= _SILENT_GAPS * gap_ns else None
