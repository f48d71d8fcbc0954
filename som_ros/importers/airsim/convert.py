"""An AirSim recording, and any ray tracing that goes with it, as one bag."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.files import refuse_existing
from som_ros.core.messages import Stamped
from som_ros.core.progress import progress
from som_ros.importers.airsim.folder import LOG, read_folder
from som_ros.importers.airsim.options import Options
from som_ros.importers.airsim.recording import Capture, Kind, Recording
from som_ros.importers.airsim.roadside import Roadside, find_roadside, road_height
from som_ros.importers.airsim.sensors import Sensors
from som_ros.importers.airsim.settings import find_rig
from som_ros.importers.airsim.site import make_site
from som_ros.importers.airsim.tracks import Fixed
from som_ros.importers.airsim.wrapper import read_wrapper_bag
from som_ros.importers.airsim.writer import CaptureWriter, odometry
from som_ros.importers.insite.radio import Radio
from som_ros.importers.summary import Summary
from som_ros.importers.text import ros_name
from som_ros.recording.bag import write_bag
from som_ros.recording.storage import Storage

_Item = Capture | tuple[str, Stamped]


def convert_airsim(source: Path, output: Path, options: Options) -> Summary:
    refuse_existing(output)
    summary = Summary()
    recording = _read(source, options, summary)
    sensors = Sensors(recording, options, summary)
    roadside = find_roadside(recording, sensors, options, summary)
    _place_the_rest(recording, summary)
    if roadside:
        recording.places[roadside.name] = roadside.place
    radio = Radio(recording, options, summary) if options.insite else None
    if radio and radio.stations and not roadside and not options.rsu:
        name, place = radio.stations[0], recording.places[radio.stations[0]]
        assert isinstance(place, Fixed)
        summary.assumed(f"that {name} is the roadside unit, without a camera; see --rsu")
        roadside = Roadside(name, place, road_height(recording, options, summary), {})
    _check_names(recording.vehicles)
    for vehicle in recording.vehicles:
        _check_names({stream.sensor for stream in recording.streams(vehicle, *Kind)})
    folder = source.resolve() if source.is_dir() else source.resolve().parent
    site = make_site(folder.name or "airsim", recording, roadside, radio, options, summary)

    # At equal stamps, poses come first and then what the cameras saw, as they would live.
    parts: list[Iterable[_Item]] = [odometry(recording, vehicle) for vehicle in recording.vehicles]
    parts.append(progress(recording.captures(), "converting", sum(map(len, recording.stamps_ns.values()))))
    if radio:
        parts.append(
            radio.messages(roadside.name if roadside else "", site.rsu.csi_array if site.rsu else None)
        )
    with write_bag(output, site) as bag:
        writer, messages = CaptureWriter(bag, recording, sensors, roadside, summary), 0
        for item in heapq.merge(*parts, key=lambda i: (i if isinstance(i, Capture) else i[1]).stamp_ns):
            if isinstance(item, Capture):
                writer.write(item)
            else:
                bag.write(item[0], item[1].stamp_ns, item[1])
                messages += 1
        if not writer.finish() and (not messages or _is_blank(recording)):
            raise _nothing(source, summary)
    return summary


def _read(source: Path, options: Options, summary: Summary) -> Recording:
    if not source.exists():
        raise SomError(f"{source}: no such recording")
    storage = None
    with suppress(SomError):  # Then it is no bag.
        storage = None if (source / LOG).exists() else Storage(source)
    if storage is None:
        recording = read_folder(source, options, summary)
    elif options.lidar:
        raise SomError("--lidar goes with a recorder's folder; a wrapper's bag has its own scans")
    else:
        folder = storage.path if storage.path.is_dir() else storage.path.parent
        recording = read_wrapper_bag(storage, find_rig(folder, options.settings, summary), summary)
    if not recording.vehicles:
        raise _nothing(source, summary)
    return recording


def _place_the_rest(recording: Recording, summary: Summary) -> None:
    """Vehicles without poses: one known only by its scans stays at its spawn point."""
    for vehicle in [name for name in recording.vehicles if name not in recording.places]:
        if vehicle not in recording.speeds and recording.streams(vehicle, Kind.SCAN):
            summary.assumed(f"that {vehicle} stands at its spawn point, as it has no poses")
            recording.places[vehicle] = Fixed(recording.rig.spawn(vehicle))
            continue
        summary.found(f"no poses of {vehicle}: its odometry is in its own frame, so no link can use it")
        stamps_ns = [t for stream in recording.streams(vehicle, *Kind) for t in recording.stamps_ns[stream]]
        recording.speeds.setdefault(vehicle, dict.fromkeys(stamps_ns, np.nan))


def _is_blank(recording: Recording) -> bool:
    """Whether the odometry holds nothing but stamps."""
    speeds = [speed for found in recording.speeds.values() for speed in found.values()]
    return not recording.places and not np.isfinite(speeds).any()


def _nothing(source: Path, summary: Summary) -> SomError:
    cause = f"{source} has no poses, speeds, images or scans that can be used"
    return SomError("; ".join([cause, *summary.skipped_lines]))


def _check_names(names: Iterable[str]) -> None:
    taken: dict[str, str] = {}
    for name in sorted(names):
        if (other := taken.setdefault(ros_name(name), name)) != name:
            raise SomError(f"{other!r} and {name!r} would both be {ros_name(name)} in ROS; rename one")
