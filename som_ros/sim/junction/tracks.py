"""Recorded traffic in place of simulated: a window of a track file, on the road that the file implies."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from scipy.interpolate import PchipInterpolator

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.sim.junction.driven_roads import busiest_crossing, lay_roads
from som_ros.sim.junction.interaction import Track, read_tracks
from som_ros.sim.junction.plan import STEP, Roads, Trip
from som_ros.sim.vehicles import make_road_user

_NEAR = 60.0  # m from the origin, within which a vehicle counts towards a window's traffic
_CYCLING = 2.8  # m/s. The data set has one type for people on foot and on bicycles.


def replay_tracks(
    path: Path, frames: int, rng: np.random.Generator, margin: int = 15
) -> tuple[Roads, list[Trip]]:
    """The roads of the whole file, and the trips of `frames` frames of it that `rng` chooses.

    Trips go on for `margin` frames before and after, as far as the file does.
    """
    tracks = read_tracks(path)
    if not (vehicles := [track for track in tracks if track.is_motorised]):
        raise SomError(
            f"{path} has no track of a motor vehicle; use the vehicle_tracks file of its recording"
        )
    origin = np.append(busiest_crossing(vehicles), 0)
    tracks = [replace(track, places=track.places - origin) for track in tracks]
    case, start = _choose_window(path, tracks, frames, margin, rng)
    trips, uses = [], Counter[str]()
    for track in case:
        steps = _frames(track)
        steps = steps[(steps >= start - margin) & (steps < start + frames + margin)]
        if len(steps) < 2:
            continue
        name = "track" + re.sub("[^A-Za-z0-9]", "", track.id)[:20]
        uses[name] += 1
        name += f"_{uses[name]}" if uses[name] > 1 else ""
        vehicle = make_road_user(_kind(track), rng, track.length, track.width)
        # It passes through every recorded place, and does not overshoot where a vehicle stops.
        places = PchipInterpolator(track.times, track.places)(steps * STEP)
        trips.append(Trip(name, vehicle, int(steps[0] - start), places))
    return lay_roads(tracks), trips


def _frames(track: Track) -> Array:
    """The frames of its case that a track spans."""
    first, last = np.round(track.times[[0, -1]] / STEP, 3)
    return np.arange(int(np.ceil(first)), int(last) + 1)


def _choose_window(
    path: Path, tracks: Sequence[Track], frames: int, margin: int, rng: np.random.Generator
) -> tuple[list[Track], int]:
    """A case's tracks and a first frame, from the busier half of all windows with any traffic."""
    cases = [list(members) for _, members in groupby(tracks, lambda track: track.case)]
    counts = [_vehicles_near(case) for case in cases]
    if (longest := max(map(len, counts))) < frames:
        what = f"{path} has" if len(cases) == 1 else f"the longest case of {path} has"
        raise SomError(f"{what} {longest} frames at {1 / STEP:g} Hz, fewer than the {frames} asked for")
    margin = min(margin, (longest - frames) // 2)
    windows = []
    for index, count in enumerate(counts):
        starts, total = np.arange(margin, len(count) - frames - margin + 1), np.append(0, count.cumsum())
        windows.append([np.full(len(starts), index), starts, total[starts + frames] - total[starts]])
    indices, starts, traffic = np.hstack(windows)
    if not traffic.any():
        raise SomError(f"{path} has no {frames} frames with a vehicle near its busiest place")
    chosen = rng.choice(np.flatnonzero(traffic >= np.median(traffic[traffic > 0])))
    return cases[indices[chosen]], int(starts[chosen])


def _vehicles_near(case: Sequence[Track]) -> Array:
    """How many are near the origin in each frame."""
    counts = np.zeros(int(round(max(track.times[-1] for track in case) / STEP, 3)) + 1, int)
    for track in case:
        if track.is_motorised:
            frames, distances = _frames(track), np.linalg.norm(track.places[:, :2], axis=1)
            counts[frames] += np.interp(frames * STEP, track.times, distances) < _NEAR
    return counts


def _kind(track: Track) -> str:
    """The files give no heights, and most call every vehicle a car, so the size tells the body."""
    if not track.is_motorised:
        speeds = np.linalg.norm(np.diff(track.places[:, :2], axis=0), axis=1) / np.diff(track.times)
        if track.agent_type == "pedestrian/bicycle" or not track.agent_type:
            return "cyclist" if np.percentile(speeds, 75) > _CYCLING else "pedestrian"
        return "pedestrian" if track.agent_type.startswith(("pedestrian", "person")) else "cyclist"
    is_bus, is_lorry = (word in track.agent_type for word in ("bus", "truck"))
    length, width = track.length or (10 if is_bus or is_lorry else 4.5), track.width or 1.8
    if "motor" in track.agent_type or width < 1.2:
        return "cyclist"
    if length > 6.5:
        return "bus" if is_bus > is_lorry or (not is_lorry and 10 < length < 13) else "lorry"
    if length > 5.4 or is_bus or is_lorry:
        return "van"
    return "hatchback" if length < 4.3 else "suv" if width > 1.95 else "saloon"
