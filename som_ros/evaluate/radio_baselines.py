"""What a radio could do without sensors, and the most that a line-of-sight method could do with them.

With `--probes` they try their first beams as any scheme does, but learn nothing from them. They list the
beams by:
- `stale-sweep`: their power in a full, noisy sweep made 100 ms before the target, whatever the horizon.
- `line-of-sight`: their gain towards the true antenna at the target time, from the true mount. It bounds
  every method that steers at the vehicle.
- `position`: the broadcast positions that have arrived one horizon before the target, carried on at their
  median velocity of the last second, through the site file's mount. The antenna is taken to be 1.7 m above
  `road_height`.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from som_ros.beam.fixes import USUAL_HEIGHT, Fix, Fixes
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geodesy import place_of
from som_ros.core.geometry import NANOSECONDS, Array, unit
from som_ros.core.messages import BeamPrediction, Event, VehiclePosition
from som_ros.core.site import Site
from som_ros.evaluate.pole_truth import PoleTruth
from som_ros.graph.clocks import clock_offsets, corrected
from som_ros.graph.placement import Placement
from som_ros.radio.codebook import Codebook

_SWEEP_AGE_NS = NANOSECONDS // 10
_LISTED = 8


def stale_sweep(truth: PoleTruth, horizon_ns: int) -> Iterator[BeamPrediction]:
    """The beams by their power in a full, noisy sweep made 100 ms before the target, whatever the horizon."""
    if not (traced := truth.traced):
        return
    codebook, rng = traced.radio.codebook, np.random.default_rng(0)
    for name, link in traced.links.items():
        swept = np.searchsorted(link.stamps_ns, link.stamps_ns - _SWEEP_AGE_NS + traced.period_ns // 4) - 1
        for target_ns, index in zip(link.stamps_ns.tolist(), swept, strict=True):
            if index >= 0 and target_ns - link.stamps_ns[index] < _SWEEP_AGE_NS + traced.period_ns:
                powers_db = traced.radio.measure(link.gains[index], rng)
                order = _strongest(powers_db)
                yield BeamPrediction(
                    stamp_ns=target_ns - horizon_ns,
                    vehicle_id=name,
                    target_ns=target_ns,
                    angle=float(codebook.angles[order[0]]),
                    beams=codebook.ids[order],
                    probes=1,
                    gains_db=powers_db[order],
                )


def line_of_sight(truth: PoleTruth, horizon_ns: int) -> Iterator[BeamPrediction]:
    """The beams by their gain towards the true antenna at the target time, from the true mount."""
    array, codebook = truth.rsu.beam_array.pose, Codebook.of(truth.rsu.beam_array)
    for name, course in truth.courses.items():
        if not course.connected:
            continue
        directions = unit(array.to_local(course.antennas))
        gains = codebook.gains_towards(directions)
        for target_ns, direction, shares in zip(course.stamps_ns.tolist(), directions, gains, strict=True):
            yield BeamPrediction(
                stamp_ns=target_ns - horizon_ns,
                vehicle_id=name,
                target_ns=target_ns,
                angle=float(np.arcsin(direction[1])),
                beams=codebook.ids[_strongest(shares)],
                probes=1,
            )


def positions_alone(
    site: Site, events: Sequence[Event], truth: PoleTruth, horizon_ns: int
) -> Iterator[BeamPrediction]:
    """The positions that have arrived one horizon before each target, carried on at their velocity.

    `site` is the installer's, with its mounts placed. The truth gives only the times to answer for.
    """
    rsu, arrivals = site.need_rsu(), _arrivals(site, events)
    array, codebook = rsu.beam_array.pose, Codebook.of(rsu.beam_array)
    for name, course in truth.courses.items():
        fixes, waiting = Fixes(), arrivals[name]
        for target_ns in course.stamps_ns.tolist() if waiting else ():
            stamp_ns = target_ns - horizon_ns
            while waiting and waiting[0][0] <= stamp_ns:
                fixes.add(waiting.popleft()[1])
            with suppress(SomError):  # It has sent nothing lately.
                place, _, deviation = fixes.at(stamp_ns, target_ns)
                local = array.to_local(np.append(place, rsu.road_height + USUAL_HEIGHT))
                direction, spread = unit(local), deviation / max(float(np.linalg.norm(local)), 1.0)
                ranking = codebook.rank_towards(direction, spread)
                yield BeamPrediction(
                    stamp_ns=stamp_ns,
                    vehicle_id=name,
                    target_ns=target_ns,
                    angle=float(np.arcsin(direction[1])),
                    angle_std=spread,
                    beams=ranking.beams,
                    probabilities=ranking.probabilities,
                    probes=ranking.probes,
                )


def _arrivals(site: Site, events: Sequence[Event]) -> dict[str, deque[tuple[int, Fix]]]:
    """Each vehicle's usable positions in the site's frame and on its clock, with the time when each came."""
    arrivals: dict[str, deque[tuple[int, Fix]]] = defaultdict(deque)
    placement, offsets = Placement(site, ""), clock_offsets(site)
    for topic, time_ns, heard in events:
        port = topic if topic == topics.POSITION else f"/{topic}"
        message = placement.take(port, corrected(port, heard, offsets))
        if isinstance(message, VehiclePosition):
            with suppress(SomError):
                fix = Fix(message.stamp_ns, place_of(message, site), message.accuracy)
                if np.isfinite([*fix.place, fix.accuracy]).all():
                    arrivals[message.vehicle_id].append((time_ns, fix))
    return arrivals


def _strongest(powers: Array) -> Array:
    return np.argsort(-powers, kind="stable")[:_LISTED]
