"""What a recorder's folder and a wrapper's bag have in common."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.limits import MAX_SECONDS
from som_ros.importers.airsim.devices import Camera, Device, Sensor
from som_ros.importers.airsim.frames import WORLD
from som_ros.importers.airsim.settings import Rig
from som_ros.importers.airsim.tracks import Fixed, Track, is_pose
from som_ros.importers.summary import Summary
from som_ros.recording.record import Record

EPOCH_NS = range(10**18, MAX_SECONDS * NANOSECONDS)  # From 2001 to the end of a message's seconds.
IMAGE_TYPES = (
    *("Scene", "DepthPlanar", "DepthPerspective", "DepthVis", "DisparityNormalized", "Segmentation"),
    *("SurfaceNormals", "Infrared", "OpticalFlow", "OpticalFlowVis", "Lighting", "Annotation"),
)


class MismatchError(SomError):
    """The settings contradict what was recorded. Unlike a damaged file, this stops the conversion."""


class Kind(IntEnum):
    """The images have AirSim's numbers."""

    SCAN = -1
    COLOUR = 0
    PLANAR = 1
    PERSPECTIVE = 2


class Stream(NamedTuple):
    """One sensor's output, under AirSim's names. An external one is its own vehicle."""

    vehicle: str
    sensor: str
    kind: Kind

    def __str__(self) -> str:
        return f"{self.vehicle}/{self.sensor}"


class Capture(NamedTuple):
    stamp_ns: int
    stream: Stream
    source: Path | Record

    @property
    def label(self) -> str:
        return self.source.name if isinstance(self.source, Path) else self.source.topic


@dataclass
class Recording:
    """Poses are held whole. Images and scans are read one at a time, from `captures`."""

    rig: Rig
    captures: Callable[[], Iterable[Capture]] = tuple
    stamps_ns: dict[Stream, list[int]] = field(default_factory=lambda: defaultdict(list))
    places: dict[str, Track | Fixed] = field(default_factory=dict)
    speeds: dict[str, dict[int, float]] = field(default_factory=dict)  # Of vehicles without poses.
    cameras: dict[Stream, Camera] = field(default_factory=dict)
    lidars: dict[Stream, Sensor] = field(default_factory=dict)
    fields_of_view: dict[Stream, float] = field(default_factory=dict)  # Where the source states them.
    scan_frames: dict[Stream, str] = field(default_factory=dict)  # Likewise: world, sensor or ros.
    external: set[str] = field(default_factory=set)  # The places that are external devices'.

    @property
    def is_origin_unknown(self) -> bool:
        """Whether external devices are placed from another origin than vehicles, which no file gives."""
        return self.rig.is_cosys and not self.rig.move_world_origin

    @property
    def vehicles(self) -> list[str]:
        return list(dict.fromkeys([*self.places, *self.speeds, *(s.vehicle for s in self.stamps_ns)]))

    def streams(self, vehicle: str, *kinds: Kind) -> list[Stream]:
        return sorted(s for s in self.stamps_ns if s.vehicle == vehicle and s.kind in kinds)

    def image_stream(self, vehicle: str, name: str, kind: Kind, summary: Summary) -> Stream:
        camera, label = self.rig.camera(vehicle, name), self.rig.camera_label(vehicle, name)
        stream = Stream(self._carrier(vehicle, label, camera, summary), label, kind)
        self.cameras[stream] = camera
        return stream

    def scan_stream(self, vehicle: str, name: str, summary: Summary) -> Stream:
        lidar = self.rig.lidar(vehicle, name)
        if name in self.rig.sensors(vehicle) and not (lidar.is_lidar and lidar.enabled):
            lack = '"Enabled": true' if lidar.is_lidar else "SensorType 6 or 8"
            raise MismatchError(
                f"there are scans of {vehicle}/{name}, but AirSim makes none without {lack} in its "
                "settings; are these the recording's?"
            )
        stream = Stream(self._carrier(vehicle, name, lidar, summary), name, Kind.SCAN)
        self.lidars[stream] = lidar
        return stream

    def _carrier(self, vehicle: str, name: str, device: Device, summary: Summary) -> str:
        """The vehicle, or for an external device a fixed place under a name that nothing elsewhere has."""
        if not device.external:
            return vehicle
        if self.is_origin_unknown:
            summary.assumed(
                "that PlayerStart, from which vehicles are placed, is at Unreal's origin, from which "
                "External devices are; MoveWorldOrigin makes it so"
            )
        pose = device.pose(WORLD)
        for carrier in name, f"{vehicle}_{name}", f"{vehicle}_{name}_{type(device).__name__.lower()}":
            if carrier not in self.rig.vehicles:
                place = self.places.setdefault(carrier, Fixed(pose))
                if isinstance(place, Fixed) and place.is_at(pose):
                    self.external.add(carrier)
                    return carrier
        raise SomError(f"the external {name} of {vehicle} has the name of something else; rename it")

    def add_track(self, vehicle: str, samples: dict[int, Array], summary: Summary) -> None:
        """`samples` are as Track takes them."""
        good = {stamp_ns: sample for stamp_ns, sample in samples.items() if is_pose(sample)}
        summary.skipped(
            "poses that are not finite, too far out or not of unit rotation", count=len(samples) - len(good)
        )
        if not good:
            self.speeds[vehicle] = dict.fromkeys(samples, float("nan"))
            return
        track = self.places[vehicle] = Track(good, self.rig.spawn(vehicle).position)
        breaks = f"; pauses or resets: {track.breaks.sum()}" if track.breaks.any() else ""
        summary.found(f"{vehicle}: {len(good)} poses over {(max(good) - min(good)) / 1e9:.1f} s{breaks}")
        if vehicle not in self.rig.vehicles:
            summary.assumed(f"that {vehicle} was spawned at the origin, as no settings list it")
