"""The two topics that a site's poles have in common: whose messages are taken, and which tracks are sent.

Links go out with the beams, at up to 25 Hz and at once on a switch. Tracks within 300 m go out once a slot,
at up to 12.5 Hz, even with `send_tracks` off. Messages that name another site are ignored.

A message is refused whole unless it is from a pole of the site file, in the site's frame, stamped from 1 s
behind to 0.15 s ahead, with at most 256 vehicles or 300 tracks and no impossible value. The diagnostics say
why, and which poles are heard. Nothing is authenticated: a plausible lie is believed.
"""

from __future__ import annotations

from collections.abc import Collection, Container

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.limits import MAX_COORDINATE, MAX_NAME, MAX_OBJECTS
from som_ros.core.messages import PoleLinks, PoleTracks, Stamped, Tracks
from som_ros.core.reasons import Reason
from som_ros.core.site import Site
from som_ros.graph.checks import TRACK_ROWS, check_links, check_tracks, sound_tracks
from som_ros.graph.feeds import NEVER

SHARED: dict[str, type[Stamped]] = {topics.POLE_LINKS: PoleLinks, topics.POLE_TRACKS: PoleTracks}
_TRACKS_GAP_NS = 8 * NANOSECONDS // 100  # Tracks go at 10 Hz, with jitter, however short the slots.
_FARTHEST = 300.0  # m from the pole, of a track that is shared. No sensor of a street sees further.
_SILENT_NS = 2 * NANOSECONDS  # as for any input's diagnostics


class PoleExchange:
    def __init__(self, site: Site, neighbours: Collection[str]) -> None:
        rsu = site.need_rsu()
        self._site, self._pole, self._station = site, rsu.id, np.array(rsu.beam_array.position)
        self._heard_ns = dict.fromkeys(neighbours, NEVER)  # These two by the clock.
        self._taken_ns = dict.fromkeys(neighbours, NEVER)
        self._newest_ns = dict.fromkeys([*neighbours, rsu.id], NEVER)  # The stamp of each one's last tracks.

    def admit(self, message: Stamped, clock_fault: Reason, now_ns: int) -> bool:
        """Whether a message is a neighbour's, and wanted. Raises SomError if it is not to be believed."""
        if not isinstance(message, PoleLinks | PoleTracks):
            raise SomError(getattr(message, "reason", "it is unreadable"))
        if message.site != self._site.name or (pole := message.pole) == self._pole:
            return False
        try:
            self._check(message, clock_fault)
        except SomError as error:
            raise SomError.of(error.reason().about(pole[:MAX_NAME])) from None
        self._heard_ns[pole] = now_ns
        if isinstance(message, PoleLinks):
            return True
        if self._is_far(message):
            return False
        if message.stamp_ns <= self._newest_ns[pole] or now_ns - self._taken_ns[pole] < _TRACKS_GAP_NS // 2:
            return False
        self._newest_ns[pole], self._taken_ns[pole] = message.stamp_ns, now_ns
        return True

    def _check(self, message: PoleLinks | PoleTracks, clock_fault: Reason) -> None:
        if message.pole not in self._heard_ns:
            raise SomError("the site file has no such pole")
        if message.frame != self._site.frame:
            raise SomError(f"its frame is {message.frame[:MAX_NAME]!r}, not the site's {self._site.frame!r}")
        if clock_fault:
            raise SomError.of(clock_fault)
        if isinstance(message, PoleLinks):
            check_links(message, {self._pole, *self._heard_ns})
        elif not self._is_far(message):
            check_tracks(message, self._station)

    def _is_far(self, tracks: Tracks) -> bool:
        """Whether all are of another stretch of the road. A site's poles may be kilometres apart."""
        positions = tracks.cuboids[:, :3].clip(-MAX_COORDINATE, MAX_COORDINATE)
        ranges = np.linalg.norm(positions - self._station, axis=1)
        return bool(len(ranges) and ranges.min() > _FARTHEST and np.isfinite(tracks.cuboids).all())

    def wants_tracks(self, stamp_ns: int) -> bool:
        return bool(self._heard_ns) and abs(stamp_ns - self._newest_ns[self._pole]) >= _TRACKS_GAP_NS

    def offer(self, tracks: Tracks, named: Container[str]) -> PoleTracks:
        """The nearest of those that a neighbour will accept. Only the `named` ids mean anything to it."""
        self._newest_ns[self._pole] = tracks.stamp_ns
        rows = np.flatnonzero(sound_tracks(tracks, self._station))
        ranges = np.linalg.norm(tracks.cuboids[rows, :3] - self._station, axis=1)
        rows = np.sort(rows[np.argsort(ranges)[: min(np.sum(ranges <= _FARTHEST), MAX_OBJECTS)]])
        return PoleTracks(
            stamp_ns=tracks.stamp_ns,
            frame=self._site.frame,
            site=self._site.name,
            pole=self._pole,
            vehicle_ids=tuple(
                name if name in named else "" for name in map(tracks.vehicle_ids.__getitem__, rows)
            ),
            **{name: getattr(tracks, name)[rows] for name in TRACK_ROWS},
        )

    def states(self, now_ns: int) -> dict[str, str]:
        """For diagnostics."""
        silent = "silent; poles on other hosts need network:=lan"
        return {
            f"pole {name}": "heard" if now_ns - heard_ns < _SILENT_NS else silent
            for name, heard_ns in self._heard_ns.items()
        }
