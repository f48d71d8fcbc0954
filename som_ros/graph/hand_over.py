"""Which pole serves each vehicle.

Any pole may move a vehicle as it makes that vehicle's beam. It tells the others at once, and the latest claim
holds. A pole that has already sent its beam for that time sends it again, with the new name. If the serving
pole is silent on a vehicle for 2.5 of its periods (at least 0.25 s), the others carry on without it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import BeamPrediction, BeamReport, PoleLinks
from som_ros.core.site import Site
from som_ros.graph.feeds import NEVER
from som_ros.graph.neighbours import Claim, LinkState, Neighbour, links_of
from som_ros.graph.outlooks import LinkForecast, LinkForecasts, Rule

_SETTLING_NS = 3 * NANOSECONDS // 10  # after a vehicle's first beam, by which all who hear it have spoken
_SHORTEST_GAP_NS = NANOSECONDS // 25  # between two states on a vehicle that stays, however short the slots


@dataclass
class _Vehicle:
    beam: BeamPrediction  # The last that was sent.
    first_ns: int  # The target of the first.
    claim: Claim
    before: str  # The pole that serves until the claim's time.
    sent: tuple[Claim | None, int] = (None, NEVER)  # The last state's claim and stamp.

    def move(self, claim: Claim) -> None:
        self.before, self.claim = self.beam.serving_pole, claim


class HandOver:
    def __init__(self, site: Site, neighbours: Collection[str], rule: Rule | None = None) -> None:
        rsu = site.need_rsu()
        self._site, self._pole, self._rule = site, rsu.id, rule or Rule()
        self._half_slot_ns = round(rsu.slot * NANOSECONDS / 2)  # No two poles' slots are exactly in phase.
        self._forecasts = LinkForecasts(rsu.beam_array)
        self._neighbours = {name: Neighbour() for name in neighbours}
        self._vehicles: dict[str, _Vehicle] = {}
        self._unsent: dict[int, dict[str, LinkState]] = defaultdict(dict)  # By stamp and vehicle.

    def report(self, report: BeamReport) -> None:
        self._forecasts.report(report)

    def forget(self, name: str) -> None:
        self._vehicles.pop(name, None)
        self._forecasts.forget(name)

    def pass_on(self, beam: BeamPrediction) -> BeamPrediction:
        """A beam with its pole named, where it is no matter for the neighbours."""
        vehicle = self._vehicles.get(beam.vehicle_id)
        pole = vehicle.beam.serving_pole if vehicle else self._pole
        return beam if beam.serving_pole == pole else replace(beam, serving_pole=pole)

    def decide(self, beam: BeamPrediction) -> BeamPrediction:
        """A beam with its pole named, which may be another than before. `links` then has the news."""
        if not self._neighbours:
            return self.pass_on(beam)
        name, states = beam.vehicle_id, self._states(beam.vehicle_id, beam.stamp_ns)
        forecasts = {self._pole: self._forecasts.of(beam)} | {pole: w.forecast for pole, w in states.items()}
        if not (vehicle := self._vehicles.get(name)):
            claim = _latest(states.values()) or Claim(self._pole)
            first = replace(beam, serving_pole=claim.pole)
            vehicle = self._vehicles[name] = _Vehicle(first, beam.target_ns, claim, claim.pole)
        self._choose(vehicle, forecasts, states.values(), beam.target_ns)
        vehicle.beam = replace(beam, serving_pole=self._serving(vehicle, beam.target_ns))
        if vehicle.claim != vehicle.sent[0] or abs(beam.stamp_ns - vehicle.sent[1]) >= _SHORTEST_GAP_NS:
            vehicle.sent = vehicle.claim, beam.stamp_ns
            state = LinkState(forecasts[self._pole], vehicle.claim, vehicle.claim.pole in forecasts)
            self._unsent[beam.stamp_ns][name] = state
        return vehicle.beam

    def links(self) -> list[PoleLinks]:
        """What the neighbours have not been told yet."""
        unsent, self._unsent = self._unsent, defaultdict(dict)
        return [links_of(states, self._site.name, self._site.frame, self._pole) for states in unsent.values()]

    def hear(self, links: PoleLinks) -> list[BeamPrediction]:
        """Take a neighbour's checked message. Gives the beams that are to be sent again because of it."""
        self._neighbours[links.pole].take(links)
        corrected = []
        for vehicle in filter(None, map(self._vehicles.get, links.vehicle_ids)):
            beam = vehicle.beam
            claim = _latest(self._states(beam.vehicle_id, links.stamp_ns).values())
            if claim and claim.rank() < vehicle.claim.rank():
                vehicle.move(claim)
                vehicle.beam = replace(beam, serving_pole=self._serving(vehicle, beam.target_ns))
                is_current = links.stamp_ns <= beam.target_ns + self._half_slot_ns
                if is_current and vehicle.beam.serving_pole != beam.serving_pole:
                    corrected.append(vehicle.beam)
        return corrected

    def _states(self, name: str, stamp_ns: int) -> dict[str, LinkState]:
        found = ((pole, each.state(name, stamp_ns)) for pole, each in self._neighbours.items())
        return {pole: state for pole, state in found if state}

    def _serving(self, vehicle: _Vehicle, target_ns: int) -> str:
        """A pole that looks further ahead than this one makes claims whose time has not come."""
        is_due = target_ns + self._half_slot_ns >= vehicle.claim.since_ns
        return vehicle.claim.pole if is_due else vehicle.before

    def _choose(
        self,
        vehicle: _Vehicle,
        forecasts: Mapping[str, LinkForecast],
        states: Iterable[LinkState],
        target_ns: int,
    ) -> None:
        merits = {pole: self._rule.merit(forecast, target_ns) for pole, forecast in forecasts.items()}
        best, (serving, since_ns) = max(merits, key=merits.__getitem__), vehicle.claim
        if serving not in merits:  # It has gone, unless a neighbour still hears it.
            if not any(state.is_first_hand and state.claim.pole == serving for state in states):
                vehicle.move(Claim(best, target_ns))
            return
        served_ns = target_ns - since_ns if since_ns else math.inf
        has_settled = target_ns - vehicle.first_ns >= _SETTLING_NS
        if served_ns <= self._half_slot_ns:
            # The pole that has just moved it did so on this one's forecast of a slot ago.
            is_undone = served_ns >= -self._half_slot_ns and vehicle.before in merits.keys() - {serving}
            if is_undone and not self._rule.prefers(merits[serving], merits[vehicle.before], math.inf):
                vehicle.move(Claim(vehicle.before, since_ns + 1))
        elif self._rule.prefers(merits[best], merits[serving], served_ns / NANOSECONDS):
            vehicle.move(Claim(best, target_ns))
        elif not since_ns and serving == self._pole and math.isfinite(merits[serving]) and has_settled:
            # With a date, it beats the first claim of a pole that comes late or has restarted.
            vehicle.move(Claim(serving, vehicle.first_ns))


def _latest(states: Iterable[LinkState]) -> Claim | None:
    """A relayed claim counts for nothing, or poles would keep a dead one's claim alive among themselves."""
    return min((state.claim for state in states if state.is_first_hand), key=Claim.rank, default=None)
