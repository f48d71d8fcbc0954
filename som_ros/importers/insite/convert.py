"""A Wireless InSite project as a bag: LiDAR cast in its geometry, and its paths as truth."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.files import refuse_existing
from som_ros.core.geometry import NANOSECONDS, Pose, azimuth_elevation
from som_ros.core.limits import MAX_INSITE_POLES, check_count
from som_ros.core.messages import PathTruth, Stamped
from som_ros.core.progress import progress
from som_ros.core.sensors import Cloud
from som_ros.core.settings import validate
from som_ros.core.site import Site
from som_ros.importers.insite import scans
from som_ros.importers.insite.geometry import Geometry
from som_ros.importers.insite.meshes import Mesh
from som_ros.importers.insite.sets import is_route
from som_ros.importers.insite.study import Study
from som_ros.importers.insite.traced import Agreement, Link, Traced, evenly
from som_ros.importers.insite.truth import path_fields
from som_ros.importers.insite.visits import FRAME, PAUSE_NS, SPEED, Drive, Visit, stand
from som_ros.importers.summary import Summary
from som_ros.recording.bag import write_bag

_LONGEST_ROUTE = 1e5  # m
_START_NS = NANOSECONDS
# The channel model answers a pole's scan at once if the car's last is under 60 ms old, and expects a pole
# to have scanned within 500 ms of the car. So which of the two arrives first depends on the rate.
_BRISK_NS = NANOSECONDS // 5
_AT_ANTENNA = {"antenna": (0, 0, 0), "lidar": {"position": (0, 0, 0), "rpy": (0, 0, 0)}}


class _Stop(NamedTuple):
    pole: str
    car: str
    traced: Traced
    link: Link
    visit: Visit
    is_moving: bool


def convert_insite(source: Path, output: Path, count: int, receivers: int | None = None) -> Summary:
    """`count` links, to the set of `receivers` with that number or else to all sets."""
    refuse_existing(output)
    summary = Summary()
    study = Study(source, summary)
    chosen = _choose(study, count, receivers, summary)
    geometry, agreement = Geometry(study, summary), Agreement()
    links = {traced: traced.read(numbers, geometry, agreement) for traced, numbers in chosen.items()}
    agreement.check(study, summary)
    stops = list(_schedule(links, summary))
    if not stops:
        raise SomError(f"the receivers chosen from {study.folder} are all at their transmitters")
    if receivers is None and len({stop.is_moving for stop in stops}) > 1:
        _refuse_mixed_sets(study, stops)
    with write_bag(output, _site(study, stops, summary)) as bag:
        time_ns = 0
        for topic, message in _messages(stops, geometry.mesh, summary):
            time_ns = max(time_ns + 1, message.stamp_ns)  # So that every player keeps this order.
            bag.write(topic, time_ns, message)
    return summary


def _choose(study: Study, count: int, receivers: int | None, summary: Summary) -> dict[Traced, list[int]]:
    """Receivers that have paths, evenly spread in the order of transmitters, sets and numbers."""
    numbers = [int(results.receivers.number("project_id")) for results in study.results]
    if receivers is not None and receivers not in numbers:
        listed = ", ".join(map(str, sorted(set(numbers))))
        raise SomError(f"{study.folder} has no results for receiver set {receivers}, but for {listed}")
    found = [
        Traced(results, study, summary)
        for results, number in zip(study.results, numbers, strict=True)
        if receivers in (None, number)
    ]
    summary.skipped("links without a path", count=sum(traced.pathless for traced in found))
    if not (found := [traced for traced in found if traced.receivers]):
        raise SomError(f"no receiver in {study.folder} has a path")
    carrier = found[0].carrier
    for traced in found:
        summary.skipped("results at another carrier", traced.results.listing.name, traced.carrier != carrier)
    links = [(traced, number) for traced in found if traced.carrier == carrier for number in traced.receivers]
    chosen = defaultdict(list)
    for traced, number in evenly(links, count):
        chosen[traced].append(number)
    poles = {(traced.results.transmitters, traced.results.point) for traced in chosen}
    check_count(len(poles), MAX_INSITE_POLES, "transmitters among the links")
    summary.found(
        f"{len(links)} links with paths at {carrier / 1e9:g} GHz in {study.folder}, "
        f"and took {min(count, len(links))}"
    )
    return chosen


def _schedule(links: dict[Traced, list[Link]], summary: Summary) -> Iterator[_Stop]:
    """One link at a time. Each pole has a car of its own, so that no scan is left without its other end."""
    start_ns = _START_NS
    for traced, found in links.items():
        if not found:
            continue
        results = traced.results
        drive = Drive(traced.places) if is_route(results.receivers) else None
        if drive and any(np.isnan(link.directions[:, 1]).any() for link in found):
            summary.assumed("that the car stands at a route's receivers, as Doppler shifts need a doa file")
            drive = None
        if drive and drive.length:
            check_count(
                round(drive.length), round(_LONGEST_ROUTE), f"metres of route {results.receivers.name}"
            )
            summary.assumed(
                f"a speed of {SPEED:g} m/s along the {drive.length:.0f} m of {results.receivers.name}"
            )
            visits, is_moving = drive.visits([link.receiver for link in found], start_ns), True
        else:
            visits, is_moving = stand([link.end for link in found], start_ns), False
        name = f"{results.transmitters.number('project_id'):.0f}_{results.point}"
        for link, visit in zip(found, visits, strict=True):
            yield _Stop(f"tx{name}", f"rx{name}", traced, link, visit, is_moving)
            start_ns = visit.motion.stamp_ns + PAUSE_NS


def _refuse_mixed_sets(study: Study, stops: Sequence[_Stop]) -> None:
    """`independent_scans` holds for a whole bag, so a grid would cost a route what its scans remember."""
    sets = {(int(stop.traced.results.receivers.number("project_id")), stop.is_moving) for stop in stops}
    if len({number for number, _ in sets}) > 1:
        listed = ", ".join(
            f"{number} ({'a route' if moves else 'separate points'})" for number, moves in sorted(sets)
        )
        raise SomError(f"{study.folder} has sets that cannot share a bag; choose with --receivers: {listed}")


def _site(study: Study, stops: Sequence[_Stop], summary: Summary) -> Site:
    terminals: dict[str, Any] = {}
    for stop in stops:
        terminals[stop.pole] = _AT_ANTENNA | {
            "pose": {"position": stop.traced.start.tolist(), "rpy": (0, 0, 0)}
        }
        terminals[stop.car] = _AT_ANTENNA
    if len({stop.is_moving for stop in stops}) > 1:
        summary.assumed("that a route's scans are as separate as those of the links that stand")
    name = study.path.resolve().parent.name or study.path.stem
    values = {
        "format_version": 1,
        "name": name,
        "frame": FRAME,
        "source": {"kind": "simulated", "description": f"Wireless InSite, {name}"},
        "v2x": {
            "carrier": stops[0].traced.carrier,
            "terminals": terminals,
            "links": list(dict.fromkeys((stop.pole, stop.car) for stop in stops)),
            "independent_scans": not all(stop.is_moving for stop in stops),
        },
    }
    return validate(Site, values, str(study.path))


def _messages(stops: Sequence[_Stop], mesh: Mesh, summary: Summary) -> Iterator[tuple[str, Stamped]]:
    random, last_ns = np.random.default_rng(0), -PAUSE_NS
    for traced, group in groupby(progress(stops, "casting"), lambda stop: stop.traced):
        from_pole = scans.POLE.cast(mesh, Pose(traced.start))
        for stop in group:
            motion = stop.visit.motion
            for odometry in *stop.visit.approach, motion:
                yield f"{stop.car}/{topics.ODOMETRY}", odometry
            ends = [(stop.pole, from_pole), (stop.car, scans.CAR.cast(mesh, motion.pose))]
            for name, echoes in reversed(ends) if motion.stamp_ns - last_ns < _BRISK_NS else ends:
                cloud = Cloud(stamp_ns=motion.stamp_ns, frame="lidar", points=echoes.points(random))
                yield f"{name}/{topics.POINTS}", cloud
            yield topics.TRUTH_PATHS, _truth(stop, summary)
            last_ns = motion.stamp_ns


def _truth(stop: _Stop, summary: Summary) -> PathTruth:
    link, motion, carrier = stop.link, stop.visit.motion, stop.traced.carrier
    departures, arrivals = link.directions.swapaxes(0, 1)
    closing = arrivals @ motion.pose.matrix @ motion.linear if stop.is_moving else np.zeros(len(arrivals))
    return PathTruth(
        stamp_ns=motion.stamp_ns,
        frame=FRAME,
        tx_id=stop.pole,
        rx_id=stop.car,
        tx_position=stop.traced.start,
        rx_position=link.end,
        departures=azimuth_elevation(departures),
        arrivals=azimuth_elevation(arrivals),
        **path_fields(link.rays, carrier, link.added_db, closing, summary),
    )
