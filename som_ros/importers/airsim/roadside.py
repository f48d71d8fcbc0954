"""Which fixed vehicle or external camera is the roadside unit, and where its road is."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.importers.airsim.options import Options
from som_ros.importers.airsim.recording import Kind, Recording, Stream
from som_ros.importers.airsim.sensors import Sensors, pixel_rays
from som_ros.importers.airsim.settings import camera_name
from som_ros.importers.airsim.tracks import Fixed, Track
from som_ros.importers.summary import Summary

_POLE = 2.5, 50.0  # m above the road. A lower camera is a parked car's.
_LEVEL = 0.1  # m
_DEPTHS = Kind.PLANAR, Kind.PERSPECTIVE


@dataclass(frozen=True)
class Roadside:
    name: str
    place: Fixed
    road_height: float
    mounts: dict[Stream, Pose]  # In the map: at most one colour stream, then at most one of depth.


def find_roadside(
    recording: Recording, sensors: Sensors, options: Options, summary: Summary
) -> Roadside | None:
    if options.rsu == "none":
        return None
    if options.rsu:
        name, _, camera = options.rsu.partition("/")
        if name not in recording.vehicles:
            raise SomError(f"--rsu {name} is none of the recording's {', '.join(recording.vehicles)}")
        if not (place := _standing(recording, name)):
            raise SomError(f"{name} moves or has no poses, so it cannot be the roadside unit")
        streams = _streams(recording, name, camera_name(camera) if camera else None)
        if camera and not streams:
            raise SomError(f"--rsu {options.rsu}: the recording has no images from that camera")
        return _roadside(name, place, streams, recording, sensors, options, summary)

    for name in sorted(recording.vehicles):
        place, streams = _standing(recording, name), _streams(recording, name, None)
        if place and streams and all(recording.cameras[s].is_placed for s in streams):
            unit = _roadside(name, place, streams, recording, sensors, options, Summary())
            if all(_POLE[0] <= m.position[2] - unit.road_height <= _POLE[1] for m in unit.mounts.values()):
                summary.assumed(f"that {name}, which is fixed and high up, is the roadside unit; see --rsu")
                return _roadside(name, place, streams, recording, sensors, options, summary)
    return None


def _standing(recording: Recording, name: str) -> Fixed | None:
    place = recording.places.get(name)
    return place.standing() if isinstance(place, Track) else place


def _streams(recording: Recording, name: str, camera: str | None) -> list[Stream]:
    """One colour stream and one of depth, from one camera if there is one with both."""
    colours, depths = (
        [stream for stream in recording.streams(name, *kinds) if camera in (None, stream.sensor)]
        for kinds in ([Kind.COLOUR], _DEPTHS)
    )
    pairs = ([colour, depth] for colour in colours for depth in depths if colour.sensor == depth.sensor)
    return next(pairs, colours[:1] + depths[:1])


def _roadside(
    name: str,
    place: Fixed,
    streams: list[Stream],
    recording: Recording,
    sensors: Sensors,
    options: Options,
    summary: Summary,
) -> Roadside:
    mounts = {}
    for stream in streams:
        if not recording.cameras[stream].is_placed:
            summary.assumed(f"that {stream} looks ahead from its vehicle's origin, as no settings place it")
        mounts[stream] = recording.cameras[stream].on(place.pose)
    seen = None if options.road_height is not None else _road_in_depth(mounts, recording, sensors)
    if seen is not None:
        summary.found(f"the road at a height of {seen:.2f} m, in the depth images")
    return Roadside(name, place, road_height(recording, options, summary) if seen is None else seen, mounts)


def road_height(recording: Recording, options: Options, summary: Summary) -> float:
    """As given, or else where the lowest of the moving vehicles drives."""
    if options.road_height is not None:
        return options.road_height
    tracks = [p for p in recording.places.values() if isinstance(p, Track) and not p.standing()]
    is_driving = not recording.rig.is_flying
    height = min((float(np.median(track.positions[:, 2])) for track in tracks if is_driving), default=0.0)
    summary.assumed(f"a road at a height of {height:.2f} m; see --road-height")
    return height


def _road_in_depth(mounts: dict[Stream, Pose], recording: Recording, sensors: Sensors) -> float | None:
    """The level that most pixels share. AirSim's z = 0 is only where something was spawned."""
    depths = [stream for stream in mounts if stream.kind in _DEPTHS]
    for capture in recording.captures() if depths else ():
        with suppress(SomError):  # It is counted when it is written.
            if capture.stream in depths:
                (image, info), pose = sensors.depth(capture), mounts[capture.stream]
                near = (image.metres > 0) & (image.metres < 100)
                drops = pixel_rays(info)[near] @ pose.matrix[2] * image.metres[near]
                drops = np.sort(drops[drops < -0.5])
                counts = np.searchsorted(drops, drops + _LEVEL) - np.arange(len(drops))
                if counts.max(initial=0) < 0.05 * near.size:
                    return None
                return float(pose.position[2] + drops[counts.argmax() + counts.max() // 2])
    return None
