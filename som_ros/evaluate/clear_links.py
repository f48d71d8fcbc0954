"""A check of a channel scheme on real scans, with no ray tracer: a link along a LiDAR's ray is clear.

It says nothing of blocked links, so a scheme that calls every link clear passes it.

A link starts where the sensor was when it fired the ray. It is 10 to 100 m long, or from 3 m in a scan that
has too few such rays, as indoors. It stops at least 2 m short of the return, and 1 to 8 m above the lowest
returns around. The LiDAR front-end and the channel model answer it from that one scan.

- `links`: how many were asked, from all of the bag's LiDARs.
- `clear_share`: the share with a line of sight. An invalid answer counts as blocked.
- `coverage`: the share with a valid answer.
- `wide_links`, `wide_clear_share`: the same for links that pass 0.3 m or more from every return. The others
  graze an edge, or slip between leaves, and a radio may well find them blocked.
- `sensors`: all of these for each LiDAR.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose, unit
from som_ros.core.messages import ChannelPaths, Event, PathKind, Status
from som_ros.core.mounts import resolve_mounts
from som_ros.core.sensors import Cloud, Odometry, Transforms
from som_ros.core.settings import validate
from som_ros.core.site import Site
from som_ros.core.transforms import mount_values
from som_ros.frontends.deskew import deskewed
from som_ros.graph.graphs import Parameters, choose_scheme, replay_graph
from som_ros.graph.lidar_stage import LidarStage
from som_ros.graph.localisation import Localisation
from som_ros.graph.node_spec import NodeSpec
from som_ros.graph.pipeline import Pipeline
from som_ros.graph.schemes import DEFAULT
from som_ros.importers.clouds import fixed_point
from som_ros.recording.bag import Bag
from som_ros.recording.placement import BagFrames
from som_ros.recording.replay import read_events

MARGIN = 2.0  # m by which a link stops short of its ray's return: an antenna is not on a wall
SHORTEST, LONGEST = 10.0, 100.0  # m
SHORTEST_INDOORS = 3.0  # m, in a scan that has too few rays for longer links
HEIGHTS = 1.0, 8.0  # m of the far end over the ground: from a low car's roof to a high pole's top
CLEARANCE = 0.3  # m from a `wide` link to any return: the Fresnel zone's radius over 34 m at 28 GHz
_OWN_MOUNT = 1.0  # m within which returns are from the sensor's own vehicle or pole
_TOGETHER = 10  # links that share one run of the stages
_SAME_ORIGIN = 0.02  # m that a moving sensor may be from the antenna when it fires a link's ray
_DRAWS = 200_000  # candidates for each scan
_CELL, _NEIGHBOURS = 2.0, 9  # m, and cells: the ground is about the lowest return in those nearest
_SAME_POINT = 0.1  # m. Many drivers write a miss as the origin.


class Rays(NamedTuple):
    """One scan in the site's frame."""

    stamp_ns: int
    pose: Pose  # The terminal's, at the stamp.
    mount: Pose  # The LiDAR's on it.
    origins: Array  # (n, 3): where the sensor was as it fired each ray
    returns: Array  # (n, 3)


class _Answer(NamedTuple):
    is_valid: bool
    is_clear: bool
    is_wide: bool


def clear_share(
    bag: Bag,
    scheme: str = DEFAULT,
    *,
    links: int = 200,
    seed: int = 0,
    model: Path | None = None,
    parameters: Parameters | None = None,
) -> dict[str, Any]:
    """The share of links along measured rays that a scheme gives a line of sight.

    About `links` are drawn for each of the bag's LiDARs, from scans spread over the bag. Each is asked with
    its own scan alone. An invalid answer counts as blocked. A ray may slip between leaves, so the `wide_`
    figures are of the links that graze nothing. `sensors` has the same figures for each LiDAR.
    """
    bag.site.need_v2x()
    parameters = choose_scheme(parameters or {}, scheme, model, ["channel_model"])
    answers: dict[str, list[_Answer]] = {}
    for node in replay_graph(bag.site, parameters, bag.types):
        if node.stage is not LidarStage or not (count := bag.count([node.topic(topics.POINTS)])):
            continue
        name, rng, runs = node.mount_owner or "", np.random.default_rng(seed), -(-links // _TOGETHER)
        runs_of_scan = np.bincount((2 * np.arange(runs) + 1) * count // (2 * runs))
        site, answers[name] = resolve_mounts(bag.site, BagFrames(bag).tree, name), []
        for index, rays in _scans(bag, site, node, set(np.flatnonzero(runs_of_scan).tolist())):
            for antenna, ends in draw_links(rays, runs_of_scan[index], rng):
                answers[name] += _ask(site, name, parameters, rays, antenna, ends)
    if not (everything := list(chain.from_iterable(answers.values()))):
        raise SomError(f"{bag.path} has no scan with a pose and with rays that a link could lie along")
    return _shares(everything) | {
        "sensors": {name: _shares(found) for name, found in answers.items() if found}
    }


def _shares(answers: Collection[_Answer]) -> dict[str, Any]:
    wide = [answer.is_clear for answer in answers if answer.is_wide]
    return {
        "links": len(answers),
        "clear_share": sum(answer.is_clear for answer in answers) / len(answers),
        "coverage": sum(answer.is_valid for answer in answers) / len(answers),
        "wide_links": len(wide),
        "wide_clear_share": sum(wide) / len(wide) if wide else None,
    }


def _graded(paths: ChannelPaths | None, rays: Rays, antenna: Array, end: Array) -> _Answer:
    length, direction = np.linalg.norm(end - antenna), unit(end - antenna)
    along = (rays.returns - antenna) @ direction
    across = rays.returns - antenna - np.outer(along, direction)
    is_near = (along > _OWN_MOUNT) & (along < length) & (np.linalg.norm(across, axis=1) < CLEARANCE)
    valid = paths if paths and paths.status != Status.INVALID else None
    return _Answer(bool(valid), bool(valid and PathKind.LINE_OF_SIGHT in valid.kinds), not is_near.any())


def _scans(bag: Bag, site: Site, node: NodeSpec, wanted: Collection[int]) -> Iterator[tuple[int, Rays]]:
    """Some of a LiDAR's scans by their numbers. Each waits for the next, by when its poses have come."""
    localisation, ports = Localisation(site, node.mount_owner or ""), {node.topic(p): p for p in node.inputs}
    events = read_events(bag, {topic: node.inputs[port] for topic, port in ports.items()})
    index, waiting = -1, None
    for event in chain(events, [None]):
        port, message = (ports[event.topic], event.message) if event else (topics.POINTS, None)
        if isinstance(message, Odometry):
            localisation.add_odometry(message)
        elif isinstance(message, Transforms):
            localisation.add_transforms(message, static=port == topics.TF_STATIC)
        elif port == topics.POINTS:
            if isinstance(waiting, Cloud) and index in wanted and localisation.has_pose(waiting.stamp_ns):
                yield index, _rays(waiting, localisation)
            index, waiting = index + 1, message


def _rays(cloud: Cloud, localisation: Localisation) -> Rays:
    motion = localisation.motion(cloud.stamp_ns)
    cloud, mount = localisation.place(cloud, motion)
    sensor = motion.pose @ mount
    given = {motion.frame: sensor, motion.child_frame: mount}.get(cloud.frame, Pose())
    points = given.to_local(cloud.points)
    is_return = np.linalg.norm(points, axis=1) > _SAME_POINT
    offsets = mount.matrix @ points[is_return].T
    times = np.zeros(len(points)) if cloud.times is None else np.nan_to_num(cloud.times)
    origins = returns = offsets.T
    if is_return.any():
        course = partial(localisation.pose_near, motion)
        origins, returns = (
            sensor.position + deskewed(each, times[is_return], cloud.stamp_ns, course, mount.position).T
            for each in (np.zeros_like(offsets), offsets)
        )
    return Rays(cloud.stamp_ns, motion.pose, mount, origins, returns)


def draw_links(rays: Rays, runs: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """For each run, an antenna where the sensor was, and the (n, 3) far ends of links from it.

    A ray and a length are drawn evenly, and kept if the far end is short of the return and at a fit height.
    """
    if not len(rays.returns):
        return
    origins, ends = _candidates(rays, SHORTEST, rng)
    if len(ends) < runs * _TOGETHER:
        origins, ends = _candidates(rays, SHORTEST_INDOORS, rng)
    left = np.arange(len(ends))
    for _ in range(runs):
        if not len(left):
            return
        antenna = origins[left[0]]
        taken = np.flatnonzero(np.linalg.norm(origins[left] - antenna, axis=1) < _SAME_ORIGIN)[:_TOGETHER]
        yield antenna, ends[left[taken]]
        left = np.delete(left, taken)


def _candidates(rays: Rays, shortest: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """The (n, 3) starts and ends of links, in no order."""
    picks, lengths = rng.integers(len(rays.returns), size=_DRAWS), rng.uniform(shortest, LONGEST, _DRAWS)
    fits = lengths < np.linalg.norm(rays.returns - rays.origins, axis=1)[picks] - MARGIN
    origins = rays.origins[picks[fits]]
    ends = origins + unit(rays.returns[picks[fits]] - origins) * lengths[fits, None]
    heights = ends[:, 2] - _ground(rays.returns, ends)
    fits = (heights > HEIGHTS[0]) & (heights < HEIGHTS[1])
    return origins[fits], ends[fits]


def _ground(returns: Array, places: Array) -> Array:
    """The ground's rough z under (n, 3) places. It owes nothing to the front-end, which is under test."""
    rising = returns[np.argsort(returns[:, 2])]
    lows = rising[np.unique(np.floor(rising[:, :2] / _CELL), axis=0, return_index=True)[1]]
    nearest = KDTree(lows[:, :2]).query(places[:, :2], range(1, min(_NEIGHBOURS, len(lows)) + 1))[1]
    return np.asarray(np.percentile(lows[nearest, 2], 25, axis=1) if len(places) else np.zeros(0))


def _ask(
    site: Site, name: str, parameters: Parameters, rays: Rays, antenna: Array, ends: Array
) -> list[_Answer]:
    """The stages' answer for each far end, at a site where the sensor's terminal stands as it then did."""
    v2x = site.need_v2x()
    sensor = v2x.terminals[name].model_dump(include={"body"}) | {
        "antenna": rays.pose.to_local(antenna).tolist(),
        "lidar": mount_values(rays.mount),
        "pose": mount_values(rays.pose),
    }
    far = {f"{name}_end{number}": fixed_point(end) for number, end in enumerate(ends)}
    section = {
        "carrier": v2x.carrier,
        "terminals": {name: sensor} | far,
        "links": [(name, end) for end in far],
    }
    values = site.model_dump(include={"format_version", "name", "frame", "source"}) | {"v2x": section}
    trial, topic = validate(Site, values, "the links"), f"{name}/{topics.POINTS}"
    scan = Event(topic, rays.stamp_ns, Cloud(stamp_ns=rays.stamp_ns, frame=site.frame, points=rays.returns))
    sent = Pipeline(trial, replay_graph(trial, parameters, [topic])).run([scan])
    answers = {
        event.message.rx_id: event.message for event in sent if isinstance(event.message, ChannelPaths)
    }
    return [_graded(answers.get(key), rays, antenna, end) for key, end in zip(far, ends, strict=True)]
