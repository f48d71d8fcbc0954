"""The package's own messages as NumPy dataclasses. The files in msg/ document every field.

Each class has the name and the fields of its .msg file, with three differences: a time is
an int called `<name>_ns`, a complex array is one field, and arrays have their shape.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from som_ros.core.geometry import Array, Pose, directions_of, unit
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode

THUMBNAIL = 224  # The side of the images that MMFF-Net's ResNets take.
RANGE_UNIT = 0.005  # m for each square of a range image's byte: 325 m at most, in steps of 1 m at 50 m.


class Status(IntEnum):
    OK = 0
    DEGRADED = 1
    INVALID = 2


class PathKind(IntEnum):
    LINE_OF_SIGHT = 0
    GROUND = 1
    STATIC = 2
    DYNAMIC = 3


class Interaction(IntEnum):
    SPECULAR = 1
    DIFFUSE = 2
    DIFFRACTION = 8


def _rows(*shape: int, dtype: type = np.float64) -> Any:
    """Any number of rows of one shape, none by default."""
    return field(
        default_factory=lambda: np.zeros((0, *shape), dtype),
        metadata={"shape": (-1, *shape), "dtype": dtype},
    )


def _fixed(size: int) -> Any:
    return field(
        default_factory=lambda: np.full(size, np.nan),
        metadata={"shape": (size,), "dtype": np.float64},
    )


def _xyz() -> Any:
    return field(default_factory=lambda: np.full(3, np.nan), metadata={"xyz": True})


@dataclass(frozen=True, kw_only=True, eq=False)
class Stamped:
    stamp_ns: int
    frame: str = ""


class Event(NamedTuple):
    topic: str
    time_ns: int  # When it was received, which is a replay's clock.
    message: Stamped


@dataclass(frozen=True, kw_only=True, eq=False)
class Result(Stamped):
    status: Status = Status.OK
    reason: str = ""
    reason_codes: ReasonCode = ReasonCode.NONE

    def __post_init__(self) -> None:
        if self.status != Status.OK and not self.reason_codes:
            object.__setattr__(self, "reason_codes", ReasonCode.OTHER)

    @property
    def why(self) -> Reason:
        return NO_REASON if self.status == Status.OK else Reason(self.reason_codes, self.reason)


def degraded_by(reason: Reason) -> dict[str, Any]:
    """The fields of a Result that is OK unless there is a reason."""
    status = Status.DEGRADED if reason else Status.OK
    return {"status": status, "reason": reason.text, "reason_codes": reason.codes}


def invalid_for(reason: Reason) -> dict[str, Any]:
    """The fields of an invalid Result."""
    return degraded_by(reason) | {"status": Status.INVALID}


@dataclass(frozen=True, kw_only=True, eq=False)
class Csi(Stamped):
    vehicle_id: str
    carrier: float
    subcarriers: Array = _rows()
    antennas: int
    response: Array = _rows(dtype=np.complex64)


@dataclass(frozen=True, kw_only=True, eq=False)
class VehiclePosition(Stamped):
    vehicle_id: str
    position: Array = _xyz()
    latitude: float = np.nan
    longitude: float = np.nan
    accuracy: float = 0.0


@dataclass(frozen=True, kw_only=True, eq=False)
class BeamReport(Stamped):
    vehicle_id: str
    beams: Array = _rows(dtype=np.int32)
    powers_db: Array = _rows()
    absolute: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class CameraFeatures(Result):
    width: int = 0
    height: int = 0
    intrinsics: Array = _fixed(4)
    boxes: Array = _rows(4)
    scores: Array = _rows()
    angles: Array = _rows(3)
    image: Array = _rows(dtype=np.uint8)


@dataclass(frozen=True, kw_only=True, eq=False)
class Outlines(Result):
    origin: Array = _xyz()
    ray_steps: Array = _fixed(2)
    vertex_counts: Array = _rows(dtype=np.int32)
    vertices: Array = _rows(3, dtype=np.float32)
    levels: Array = _rows(3)
    range_noise: Array = _rows()
    free_sides: Array = _rows(3, dtype=np.uint8)
    ground_points: Array = _rows(3, dtype=np.float32)
    elevations: Array = _rows(dtype=np.float32)
    ranges: Array = _rows(dtype=np.uint8)


@dataclass(frozen=True, kw_only=True, eq=False)
class DepthFeatures(Outlines):
    cuboids: Array = _rows(7)
    roofs: Array = _rows(3)
    foreground: Array = _rows()
    clipped: Array = _rows(dtype=np.uint8)
    image: Array = _rows(dtype=np.float32)


@dataclass(frozen=True, kw_only=True, eq=False)
class CsiFeatures(Result):
    vehicle_id: str
    beam_energy: Array = _rows()
    covariance: Array = _rows(dtype=np.complex128)
    paths: Array = _rows(4)


@dataclass(frozen=True, kw_only=True, eq=False)
class LidarFeatures(Result):
    vehicle_id: str
    origin: Array = _xyz()
    antenna: Pose = field(default_factory=Pose)
    velocity: Array = _xyz()
    body: Array = _fixed(7)
    ground: Array = _fixed(3)
    voxel_size: float = 0.0
    voxels: Array = _rows(3, dtype=np.int16)
    ground_points: Array = _rows(3, dtype=np.int16)
    body_points: Array = _rows(3, dtype=np.int16)
    orientation: Array = _fixed(4)
    elevations: Array = _rows(dtype=np.float32)
    ranges: Array = _rows(dtype=np.uint8)
    mount_accuracy: Array = _fixed(2)

    @property
    def points(self) -> Array:
        """(n, 3) voxel centroids in the site's frame, in metres."""
        return np.asarray(self.origin + self.voxels / 100)


@dataclass(frozen=True, kw_only=True, eq=False)
class BeamPrediction(Result):
    vehicle_id: str
    target_ns: int
    position: Array = _xyz()
    velocity: Array = _xyz()
    angle: float = np.nan
    angle_std: float = np.nan
    beams: Array = _rows(dtype=np.int32)
    probabilities: Array = _rows()
    probes: int = 0
    weights: Array = _fixed(5)
    blockage_probability: float = np.nan
    gains_db: Array = _rows()
    elevation: float = np.nan
    elevation_std: float = np.nan
    gain_stds_db: Array = _rows()
    los_probability: float = np.nan
    blockage_time: float = np.nan
    blockage_duration: float = np.nan
    blocker_id: int = -1
    serving_pole: str = ""


@dataclass(frozen=True, kw_only=True, eq=False)
class Tracks(Stamped):
    ids: Array = _rows(dtype=np.int64)
    vehicle_ids: tuple[str, ...] = ()
    cuboids: Array = _rows(7)
    velocities: Array = _rows(3)
    yaw_rates: Array = _rows()
    covariances: Array = _rows(3)
    antennas: Array = _rows(3)
    unseen: Array = _rows()


@dataclass(frozen=True, kw_only=True, eq=False)
class PoleTracks(Tracks):
    site: str
    pole: str


@dataclass(frozen=True, kw_only=True, eq=False)
class PoleLinks(Stamped):
    site: str
    pole: str
    vehicle_ids: tuple[str, ...] = ()
    snrs_db: Array = _rows(2)
    blockages: Array = _rows(3)
    serving_poles: tuple[str, ...] = ()
    serving_since: Array = _rows(dtype=np.int64)
    first_hand: Array = _rows(dtype=np.uint8)


@dataclass(frozen=True, kw_only=True, eq=False)
class OfLink(Stamped):
    tx_id: str
    rx_id: str
    tx_position: Array = _xyz()
    rx_position: Array = _xyz()


@dataclass(frozen=True, kw_only=True, eq=False)
class Scatterers(OfLink, Result):
    cluster_ids: Array = _rows(dtype=np.int64)
    cuboids: Array = _rows(7)
    velocities: Array = _rows(3)
    dynamic: Array = _rows(dtype=np.uint8)
    ids: Array = _rows(dtype=np.int64)
    positions: Array = _rows(3)
    owners: Array = _rows(dtype=np.int64)


@dataclass(frozen=True, kw_only=True, eq=False)
class ChannelPaths(OfLink, Result):
    carrier: float
    ricean_factor: float = np.nan
    power_ratios: Array = _fixed(3)
    kinds: Array = _rows(dtype=np.uint8)
    ids: Array = _rows(dtype=np.int64)
    objects: Array = _rows(dtype=np.int64)
    gains: Array = _rows(dtype=np.complex128)
    delays: Array = _rows()
    departures: Array = _rows(2)
    arrivals: Array = _rows(2)
    dopplers: Array = _rows()
    los_probability: float = np.nan
    gain_std_db: float = np.nan
    target_ns: int = 0
    blockage_probability: float = np.nan
    blockage_time: float = np.nan
    blockage_duration: float = np.nan
    blocker_id: int = -1

    @property
    def holds_at_ns(self) -> int:
        """The target or, in a message that states none, the stamp."""
        return self.target_ns or self.stamp_ns


@dataclass(frozen=True, kw_only=True, eq=False)
class VehicleTruth(Stamped):
    vehicle_ids: tuple[str, ...] = ()
    connected: Array = _rows(dtype=np.uint8)
    antennas: Array = _rows(3)
    velocities: Array = _rows(3)
    cuboids: Array = _rows(7)
    boxes: Array = _rows(4)
    kinds: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class SiteTruth(Stamped):
    site: str


@dataclass(frozen=True, kw_only=True, eq=False)
class PathTruth(OfLink):
    gains: Array = _rows(dtype=np.complex128)
    delays: Array = _rows()
    dopplers: Array = _rows()
    points: Array = _rows(3)
    point_paths: Array = _rows(dtype=np.int32)
    point_types: Array = _rows(dtype=np.uint8)
    departures: Array = _rows(2)
    arrivals: Array = _rows(2)

    @property
    def line_of_sight(self) -> bool:
        return len(np.unique(self.point_paths)) < len(self.gains)

    @property
    def has_points(self) -> bool:
        """Whether the place of every interaction is known."""
        return bool(np.isfinite(self.points).all())

    @property
    def departure_directions(self) -> Array:
        """(paths, 3) unit vectors from the transmitter, in the site's frame."""
        if len(self.departures):
            return directions_of(self.departures)
        towards = np.tile(self.rx_position, (len(self.gains), 1))
        paths, first = np.unique(self.point_paths, return_index=True)
        towards[paths] = self.points[first]
        return unit(towards - self.tx_position)
