"""airsim_rec.txt, of any version.

Its columns are found by name. Those that no stage takes are listed. A `TimeStamp` in seconds is refused.
"""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_VEHICLES, check_count
from som_ros.importers.airsim.recording import EPOCH_NS, Recording
from som_ros.importers.airsim.settings import Rig
from som_ros.importers.airsim.tracks import Track
from som_ros.importers.summary import Summary
from som_ros.importers.text import Table

_POSE = ("pos_x", "pos_y", "pos_z", "q_x", "q_y", "q_z", "q_w")
_IMAGES = ("imagefile", "imagename")
_SPEEDS = {"speed": 1.0, "speed (kmph)": 1 / 3.6}


class Listed(NamedTuple):
    """An image file, and its place among those of its row."""

    stamp_ns: int
    vehicle: str
    name: str
    place: int


def sole_vehicle(rig: Rig, summary: Summary) -> str:
    """Whose files they are if they do not say. AirSim keeps its vehicles in the order of their names."""
    name = min(rig.vehicles, default="vehicle")
    if len(rig.vehicles) > 1:
        summary.assumed(f"that files which name no vehicle are of {name}, the first in the settings")
    return name


def read_log(path: Path, recording: Recording, summary: Summary) -> list[Listed]:
    """Add the log's poses to a recording, and give the images that it lists."""
    table = Table(path, "timestamp", summary)
    if has_pose := any(name in table.columns for name in _POSE):
        table.need(*_POSE)
    speed = next((name for name in _SPEEDS if name in table.columns), None)
    only = "" if "vehiclename" in table.columns else sole_vehicle(recording.rig, summary)

    samples: dict[str, dict[int, Array]] = defaultdict(dict)
    speeds: dict[str, dict[int, float]] = defaultdict(dict)
    images = []
    for row in table.rows(optional=_IMAGES):
        stamp_ns, vehicle = row.stamp_ns("timestamp"), only or row.text("vehiclename")
        if stamp_ns * 1000 in EPOCH_NS:  # AirSim's clock starts from the date, never from zero.
            raise SomError(
                f"{row.place}: timestamp is {row.text('timestamp')}, a date in seconds and not in ms"
            )
        if stamp_ns in samples[vehicle]:
            summary.skipped("poses that repeat a vehicle's stamp", row.place)
        else:
            samples[vehicle][stamp_ns] = np.array([row.number(name) for name in _POSE if has_pose])
            speeds[vehicle][stamp_ns] = row.number(speed) * _SPEEDS[speed] if speed else np.nan
        check_count(len(samples), MAX_VEHICLES, f"vehicles in {path}")
        names = filter(str.strip, ";".join(row.cells.get(column, "") for column in _IMAGES).split(";"))
        for place, name in enumerate(names):
            images.append(Listed(stamp_ns, vehicle, re.split(r"[\\/]", name.strip())[-1], place))
    if not samples:
        raise SomError(f"{path} has no rows under its header")

    for vehicle, found in sorted(samples.items()):
        if has_pose:
            recording.add_track(vehicle, found, summary)
            if isinstance(track := recording.places.get(vehicle), Track):
                _compare_speeds(vehicle, track, speeds[vehicle], summary)
        else:
            recording.speeds[vehicle] = dict(sorted(speeds[vehicle].items()))
            summary.found(f"{vehicle}: {len(found)} rows" + (" with a speed" if speed else ""))
    unused = [n for n in table.columns if n not in ("", "timestamp", "vehiclename", speed, *_POSE, *_IMAGES)]
    summary.skipped("columns of the log that no stage takes", ", ".join(unused), len(unused))
    return images


def _compare_speeds(vehicle: str, track: Track, logged: dict[int, float], summary: Summary) -> None:
    """Some logs have stamps that ran at another rate than the physics, and so other speeds."""
    pairs = np.abs([(logged[motion.stamp_ns], motion.linear[0]) for motion in track])
    theirs, ours = pairs[(pairs > 1).all(axis=1)].T
    if len(ours) and abs(np.log(ratio := np.median(theirs / ours))) > 0.2:
        summary.assumed(
            f"the speeds that {vehicle}'s poses and stamps give, though its logged ones are {ratio:.1f} "
            "times those; did the simulation run in real time?"
        )
