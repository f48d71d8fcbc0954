"""Which LiDAR each cloud file is from, and when. AirSim has no format for these, so the names decide.

A scan is a PCD, PLY, KITTI .bin or .npy file, or lines of x y z in a .txt, .xyz or .asc file.

- The path names the vehicle and the sensor, where there are several: `lidar/Car1_Lidar1_1700000000100.npy`.
- The name's last number is the scan's time in s, ms, us or ns, or else counts the vehicle's rows in the log.
- Points are as the API gives them, in the sensor's `DataFrame`. `--lidar-frame` overrides that setting.
- The example scripts' `<vehicle>_<sensor>_pointcloud.asc` has no times, so it becomes one scan.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import product
from pathlib import Path

from som_ros.core.geometry import NANOSECONDS
from som_ros.importers import cloud_files
from som_ros.importers.airsim.log import sole_vehicle
from som_ros.importers.airsim.recording import EPOCH_NS, Capture, Recording, Stream
from som_ros.importers.airsim.tracks import Track
from som_ros.importers.summary import Summary

# AirSim's example scripts append every scan to one such file, in the world's frame whatever DataFrame is.
_APPENDED = re.compile(r"(?P<vehicle>.+?)_(?P<sensor>[^_]*\D[^_]*?)_pointcloud\.asc")
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)\D*$")
_UNITS_NS = (1, 1000, 1_000_000, NANOSECONDS)


def is_scan_file(file: Path) -> bool:
    suffix = file.suffix.lower()
    if suffix == ".txt":  # So that a README is not taken for one.
        return bool(re.search(r"\d|cloud|lidar", file.stem.lower()))
    return suffix in (*cloud_files.SUFFIXES, *cloud_files.BARE_SUFFIXES)


def scan_captures(
    files: Sequence[Path], root: Path, recording: Recording, summary: Summary
) -> Iterator[Capture]:
    rig, logged = recording.rig, [*recording.speeds]
    logged += [name for name, place in recording.places.items() if isinstance(place, Track)]
    vehicles = logged or [*rig.vehicles]
    numbered: dict[tuple[str, Stream], list[tuple[Decimal, Path]]] = defaultdict(list)
    for file in files:
        rest, appended = file.relative_to(root).with_suffix("").as_posix(), _APPENDED.fullmatch(file.name)
        vehicle, rest = _take(rest, [*vehicles, *rig.vehicles])
        if not vehicle and len(vehicles) <= 1:
            vehicle = (
                vehicles[0] if vehicles else appended["vehicle"] if appended else sole_vehicle(rig, summary)
            )
        sensors = rig.sensors(vehicle)
        lidars = [name for name, listed in sensors.items() if listed.is_lidar]
        lidars = [name for name in lidars if sensors[name].enabled] or lidars
        sensor, rest = _take(rest, sensors)
        if sensor and not sensors[sensor].is_lidar:
            summary.skipped("files of sensors that are no LiDAR", file.name)
            continue
        if not sensor and len(lidars) <= 1:
            sensor = lidars[0] if lidars else appended["sensor"] if appended else "lidar"
        if not vehicle or not sensor or (logged and vehicle not in logged):
            summary.skipped(
                "cloud files whose paths name no recorded vehicle, or none of its LiDARs", file.name
            )
            continue
        stream = recording.scan_stream(vehicle, sensor, summary)
        number = _NUMBER.search(rest.rpartition("/")[2])
        if appended and not re.search(r"\d{6}", file.name):
            summary.assumed(f"that {file.name} is one scan, at the start and in the world's frame")
            recording.scan_frames[stream] = "world"
            yield Capture([*_rows(recording, vehicle), NANOSECONDS][0], stream, file)
        elif number or not logged:
            numbered[vehicle, stream].append((Decimal(number[1] if number else 0), file))
        else:
            summary.skipped("cloud files whose names hold no time", file.name)
    for (vehicle, stream), found in numbered.items():
        yield from _timed(stream, sorted(found, key=lambda pair: pair[0]), _rows(recording, vehicle), summary)


def _take(path: str, names: Iterable[str]) -> tuple[str, str]:
    """The longest name that a file's name, or else its path, holds as a whole word; and the rest."""
    for part, name in product([path.rpartition("/")[2], path], sorted(names, key=len, reverse=True)):
        word = re.compile(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", re.IGNORECASE)
        if word.search(part):
            return name, word.sub("", path)
    return "", path


def _rows(recording: Recording, vehicle: str) -> list[int]:
    place = recording.places.get(vehicle)
    return [*map(int, place.stamps_ns)] if isinstance(place, Track) else [*recording.speeds.get(vehicle, ())]


def _timed(
    stream: Stream, files: Sequence[tuple[Decimal, Path]], rows: list[int], summary: Summary
) -> list[Capture]:
    """The numbers are times if one unit puts them within the log, and else count the rows."""
    span = range(rows[0] - NANOSECONDS // 8, rows[-1] + NANOSECONDS // 8) if rows else EPOCH_NS
    is_count = files[-1][0] - files[0][0] == len(files) - 1
    for unit in () if is_count and files[0][0] <= 1 else _UNITS_NS:
        stamps_ns = [int(number * unit) for number, _ in files]
        if any(stamp_ns in span for stamp_ns in stamps_ns):
            break
    else:
        if not rows:
            summary.assumed("one file a second, as there is no log and the names hold no time")
            stamps_ns = [NANOSECONDS * (index + 1) for index in range(len(files))]
        elif is_count and len(files) == len(rows):
            summary.assumed(f"that the numbered scans of {stream} go with the log's rows, one each")
            stamps_ns = rows
        else:
            cause = "cloud files whose numbers are neither times within the log nor one for each of its rows"
            summary.skipped(cause, files[0][1].name, len(files))
            return []
    captures = [Capture(stamp_ns, stream, file) for stamp_ns, (_, file) in zip(stamps_ns, files, strict=True)]
    timely = [capture for capture in captures if capture.stamp_ns < EPOCH_NS.stop]
    summary.skipped("cloud files whose names hold no time", files[-1][1].name, len(captures) - len(timely))
    return timely
