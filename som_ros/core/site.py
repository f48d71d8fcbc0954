"""The site file: where the sensors and arrays are mounted, and where a recording came from."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field, PositiveFloat, ValidationInfo, model_validator
from ruamel.yaml import YAML

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.limits import MAX_ANTENNAS, MAX_SECONDS
from som_ros.core.settings import Settings, read_yaml, validate

FORMAT_VERSION = 1
BUNDLED = "bundled"
FIRST_RESERVED_SITE = 900


def _radians(angle: float) -> float:
    if abs(angle) > 2 * math.pi + 1e-3:
        raise ValueError("more than a full turn; angles are in radians")
    return angle


def _hertz(frequency: float) -> float:
    if not 1e6 <= frequency <= 1e12:
        raise ValueError("not a radio frequency in Hz; write 28 GHz as 28e9")
    return frequency


def _frame(name: str) -> str:
    """Without the slash that ROS 1 put first."""
    if not name.lstrip("/"):
        raise ValueError("a frame needs a name")
    return name.lstrip("/")


def _beside_the_site_file(name: str, info: ValidationInfo) -> str:
    folder = (info.context or {}).get("folder")
    if folder is None or name == BUNDLED:
        return name
    return str(Path(folder, Path(name.replace("\\", "/")).expanduser()).absolute())


Angle = Annotated[float, AfterValidator(_radians)]
Frequency = Annotated[float, AfterValidator(_hertz)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z](_?[A-Za-z0-9])*$")]  # Becomes a ROS namespace.
File = Annotated[str, Field(min_length=1), AfterValidator(_beside_the_site_file)]
Frame = Annotated[str, AfterValidator(_frame)]
# How far a source's stamps run ahead, in s. No two ROS times are further apart.
ClockOffset = Annotated[float, Field(ge=-MAX_SECONDS, le=MAX_SECONDS)]
RsuSource = Literal["camera", "depth", "lidar", "csi", "position", "report"]
Vector = tuple[float, float, float]
# The deviation of a stated value's error, in that value's unit and along each of its axes. 0 is exact.
Accuracy = Annotated[float, Field(ge=0)]
AngleAccuracy = Annotated[Accuracy, AfterValidator(_radians)]


class Mount(Settings):
    """A pose whose x axis is where the sensor looks, for cameras too."""

    position: Vector
    rpy: tuple[Angle, Angle, Angle]
    frame: Frame | None = None  # A TF frame that the pose is relative to.
    position_accuracy: Accuracy | None = None
    rpy_accuracy: AngleAccuracy | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_frame_is_enough(cls, values: Any) -> Any:
        in_tf = isinstance(values, dict) and values.get("frame")
        return {"position": (0, 0, 0), "rpy": (0, 0, 0), **values} if in_tf else values

    @property
    def pose(self) -> Pose:
        return Pose.from_rpy(self.position, self.rpy)


class SensorMount(Mount):
    """The mount of a camera or a LiDAR, whose messages name a frame."""

    model_config = ConfigDict(from_attributes=True)  # So that any mount will do for one.

    child_frame: Frame | None = None  # The driver's frame that this places, whatever else TF says of it.


class _UniformArray(Mount):
    """An antenna array with broadside along x: a line along y, rows of such lines, or any `elements`."""

    antennas: int = Field(ge=2, le=MAX_ANTENNAS)
    spacing: float = Field(default=0.5, ge=0.1, le=2.0)  # wavelengths
    carrier: Frequency
    rows: int | None = Field(default=None, ge=1)  # Antennas are counted along each, from the lowest row up.
    elements: tuple[Vector, ...] | None = None  # Each antenna's place in the array's frame, in wavelengths.

    @property
    def element_positions(self) -> Array:
        """(antennas, 3), in wavelengths, in the array's frame."""
        if self.elements:
            return np.array(self.elements)
        rows, columns = np.divmod(np.arange(self.antennas), self.antennas // (self.rows or 1))
        return self.spacing * np.column_stack([np.zeros(self.antennas), columns, rows])

    @property
    def is_line(self) -> bool:
        """Whether all antennas lie along y, so that the array tells nothing but the angle."""
        return not np.ptp(self.element_positions[:, ::2], axis=0).any()

    @property
    def aperture(self) -> tuple[float, float]:
        """Its width and height in wavelengths, with half a spacing beyond each outermost antenna."""
        _, width, height = np.ptp(self.element_positions, axis=0) + self.spacing
        return float(width), float(height)


class LinearArray(_UniformArray):
    """The sub-6 GHz array, and how its CSI departs from msg/Csi.msg. `som calibrate` finds that."""

    phase_offsets: tuple[Angle, ...] | None = None  # What each antenna adds, in the CSI as it arrives.
    reversed: bool | None = None  # Antenna 0 is at the +y end.
    conjugated: bool | None = None
    phase_accuracy: AngleAccuracy | None = None
    slants: tuple[Angle, ...] | None = None  # Each antenna's polarisation, turned about x from the vertical.

    @model_validator(mode="after")
    def _one_offset_for_each_antenna(self) -> LinearArray:
        if self.phase_offsets is not None and len(self.phase_offsets) != self.antennas:
            raise ValueError(f"{len(self.phase_offsets)} phase_offsets for {self.antennas} antennas")
        return self


class BeamArray(_UniformArray):
    beams: int = Field(default=64, ge=2, le=4096)  # of the DFT codebook that stands in for a missing file
    codebook: File | None = None
    elevation_beams: int | None = Field(default=None, ge=1, le=256)  # Rows of `beams`, the lowest first.
    transmit_power: float | None = None  # dBm
    bandwidth: PositiveFloat | None = None  # Hz
    noise_figure: float | None = None  # dB, of the vehicle's receiver

    @property
    def beam_rows(self) -> int:
        """Of the DFT codebook. Unless stated, one for each half wavelength of the array's height."""
        is_flat = not np.ptp(self.element_positions[:, 2])
        return self.elevation_beams or (1 if is_flat else max(round(2 * self.aperture[1]), 2))


class Rsu(Settings):
    """A roadside unit. Its mounts are in the site's frame."""

    name: Name | None = None  # Its id in links and, for any pole but the first, its topics' namespace.
    slot: float = Field(default=0.1, ge=0.001, le=1.0)  # s; beams are predicted one slot ahead
    horizon: float | None = Field(default=None, ge=0, le=0.5)  # s, in place of one slot
    road_height: float = 0.0
    camera: SensorMount | None = None
    detector: File | None = None
    depth: SensorMount | None = None
    lidar: SensorMount | None = None
    csi_array: LinearArray | None = None
    beam_array: BeamArray
    clock_offsets: dict[RsuSource, ClockOffset] | None = None
    clock_accuracy: Accuracy | None = None

    @property
    def id(self) -> str:
        return self.name or "rsu"

    def need_csi_array(self) -> LinearArray:
        if self.csi_array is None:
            raise SomError("the site file has no csi_array")
        return self.csi_array

    @model_validator(mode="after")
    def _sensors_are_above_the_road(self) -> Rsu:
        for name, mount in ("camera", self.camera), ("depth", self.depth):
            if mount and not mount.frame and not 0.5 <= mount.position[2] - self.road_height <= 50:
                raise ValueError(f"{name} must be 0.5 to 50 m above road_height")
        return self


class Body(Settings):
    center: Vector
    size: tuple[PositiveFloat, PositiveFloat, PositiveFloat]


class Terminal(Settings):
    """One end of a link. Its mounts are in its own frame, which `pose` or odometry places."""

    frame: Frame = "base_link"  # Its name in TF.
    antenna: Vector
    lidar: SensorMount | None = None
    body: Body | None = None
    pose: Mount | None = None
    clock_offsets: dict[Literal["lidar", "odometry", "tf"], ClockOffset] | None = None
    antenna_accuracy: Accuracy | None = None
    clock_accuracy: Accuracy | None = None

    @model_validator(mode="after")
    def _tf_needs_a_node(self) -> Terminal:
        if self.is_silent and self.pose and self.pose.frame:
            raise ValueError("a terminal without a LiDAR runs no node, so its pose cannot come from TF")
        return self

    @property
    def is_silent(self) -> bool:
        """A fixed point without a LiDAR, which sends nothing."""
        return self.lidar is None and self.pose is not None


class V2x(Settings):
    carrier: Frequency
    terminals: dict[Name, Terminal] = Field(min_length=1)
    links: tuple[tuple[Name, Name], ...] = ()
    independent_scans: bool = False

    @model_validator(mode="after")
    def _links_have_two_ends(self) -> V2x:
        fixed = {name for name, terminal in self.terminals.items() if terminal.is_silent}
        for tx, rx in self.links:
            if tx == rx or {tx, rx} <= fixed:
                raise ValueError(f"link {tx} to {rx} needs two different ends, one of which sends")
        if len(set(self.links)) < len(self.links):
            raise ValueError("a link is listed twice")
        return self


class Source(Settings):
    kind: Literal["simulated", "measured", "unknown"] = "unknown"
    description: str = ""
    site_id: int | None = None
    seed: int | None = None


class Origin(Settings):
    """Where the site's frame starts, in degrees. Its x axis then points east, and y north."""

    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-180, le=180)


class Site(Settings):
    format_version: Literal[1]
    name: str = Field(min_length=1, coerce_numbers_to_str=True)
    frame: Frame = "map"
    origin: Origin | None = None
    source: Source = Source()
    rsu: Rsu | None = None
    other_poles: tuple[Rsu, ...] | None = None
    v2x: V2x | None = None

    @property
    def poles(self) -> tuple[Rsu, ...]:
        return (self.rsu, *(self.other_poles or ())) if self.rsu else ()

    def at_pole(self, name: str) -> Site:
        """The site with the pole of this name as its only one. No name is the first pole's."""
        poles = {pole.id: pole for pole in self.poles}
        if name and name not in poles:
            raise SomError(f"site {self.name} has no pole {name}; it has {', '.join(poles) or 'none'}")
        return self.model_copy(update={"rsu": poles.get(name, self.rsu), "other_poles": None})

    @model_validator(mode="after")
    def _poles_have_names_of_their_own(self) -> Site:
        if self.other_poles and not self.rsu:
            raise ValueError("other_poles needs an rsu section, which is the first pole")
        if len({pole.id for pole in self.poles}) < len(self.poles):
            raise ValueError("each of other_poles needs a name of its own")
        return self

    def need_rsu(self) -> Rsu:
        if self.rsu is None:
            raise SomError(f"site {self.name} has no rsu section")
        return self.rsu

    def need_v2x(self) -> V2x:
        if self.v2x is None:
            raise SomError(f"site {self.name} has no v2x section")
        return self.v2x


def load_site(path: Path) -> Site:
    """Read a site file. The files that it names are taken relative to it."""
    values = read_yaml(path)
    if not isinstance(values, dict):
        raise SomError(f"{path} is not a site file: expected lines such as `format_version: 1`")
    version = values.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise SomError(f"{path} has format version {version}: upgrade som_ros to read it")
    return validate(Site, values, str(path), folder=path.parent)


def save_site(site: Site, path: Path) -> None:
    yaml = YAML(typ="safe", pure=True)
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(site.model_dump(mode="json", exclude_none=True), path)
