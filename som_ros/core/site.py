"""The site file: where the sensors and arrays are mounted, and where a recording came from."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveFloat, model_validator
from ruamel.yaml import YAML

from som_ros.core.errors import SomError
from som_ros.core.settings import Settings, read_yaml, validate
from som_ros.core.site_arrays import BeamArray, LinearArray
from som_ros.core.site_sensors import EXACT, SENSOR_KEYS, TAPE_MEASURE, TOPIC_WORDS, Accuracy, Sensor
from som_ros.core.site_values import (
    BUNDLED,
    ClockAccuracy,
    ClockOffset,
    File,
    Frame,
    Frequency,
    Mount,
    Name,
    PositionAccuracy,
    Section,
    SensorMount,
    Vector,
)

__all__ = ["BUNDLED", "BeamArray", "LinearArray", "Mount", "Name", "SensorMount", "Vector"]
__all__ += ["Body", "Origin", "Rsu", "Site", "Source", "Terminal", "V2x", "load_site", "save_site"]

FORMAT_VERSION = 1
FIRST_RESERVED_SITE = 900

_SOURCES = *SENSOR_KEYS, "position", "report"
TAKEN_NAMES = {*TOPIC_WORDS, *_SOURCES, "csi_array", "beam_array", "truth", "replay"}


class Rsu(Section):
    """A roadside unit. Its mounts are in the site's frame."""

    _nulls = "horizon", "camera", "detector", "depth", "csi_array"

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
    clock_offsets: dict[str, ClockOffset] | None = None
    clock_accuracy: ClockAccuracy | None = None
    other_cameras: dict[Name, SensorMount] | None = None
    other_depths: dict[Name, SensorMount] | None = None
    other_lidars: dict[Name, SensorMount] | None = None
    other_csi_arrays: dict[Name, LinearArray] | None = None
    detections: dict[Name, SensorMount | None] | None = None  # Other stacks' objects in three dimensions.

    @property
    def all_sensors(self) -> dict[str, Sensor]:
        """Every sensor that has a mount or a topic of its own, by name."""
        firsts = {kind: getattr(self, key, None) for kind, (key, _) in SENSOR_KEYS.items()}
        return {kind: Sensor(kind, mount) for kind, mount in firsts.items() if mount} | dict(self._named())

    def _named(self) -> list[tuple[str, Sensor]]:
        return [
            (name, Sensor(kind, mount))
            for kind, (_, key) in SENSOR_KEYS.items()
            for name, mount in (getattr(self, key) or {}).items()
        ]

    @property
    def id(self) -> str:
        return self.name or "rsu"

    def need_csi_array(self) -> LinearArray:
        if self.csi_array is None:
            raise SomError("the site file has no csi_array")
        return self.csi_array

    @model_validator(mode="after")
    def _sensors_are_above_the_road(self) -> Rsu:
        for name, (kind, mount) in self.all_sensors.items():
            sees_road = mount and not mount.frame and kind in ("camera", "depth", "lidar")
            if mount and sees_road and not 0.5 <= mount.position[2] - self.road_height <= 50:
                raise ValueError(f"{name} must be 0.5 to 50 m above road_height")
        return self

    @model_validator(mode="after")
    def _sensors_have_names_of_their_own(self) -> Rsu:
        names = [name for name, _ in self._named()]
        for name, (kind, _) in self._named():
            if names.count(name) > 1 or (name in TAKEN_NAMES and not name == kind == "detections"):
                raise ValueError(f"the name {name} is taken; give that sensor another")
        known = dict.fromkeys([*_SOURCES, *names])
        if unknown := [name for name in self.clock_offsets or () if name not in known]:
            raise ValueError(
                f"clock_offsets: {unknown[0]} is none of {', '.join(known)}; "
                "list a scheme's own sensor under detections"
            )
        return self


class Body(Settings):
    center: Vector
    size: tuple[PositiveFloat, PositiveFloat, PositiveFloat]


class Terminal(Section):
    """One end of a link. Its mounts are in its own frame, which `pose` or odometry places."""

    _nulls = "lidar", "body", "pose"

    frame: Frame = "base_link"  # Its name in TF.
    antenna: Vector
    lidar: SensorMount | None = None
    body: Body | None = None
    pose: Mount | None = None
    clock_offsets: dict[Literal["lidar", "odometry", "tf"], ClockOffset] | None = None
    antenna_accuracy: PositionAccuracy | None = None
    clock_accuracy: ClockAccuracy | None = None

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


class Site(Section):
    _nulls = "origin", "rsu", "v2x"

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

    @property
    def unstated_accuracy(self) -> Accuracy:
        return EXACT if self.source.kind == "simulated" else TAPE_MEASURE

    def at_pole(self, name: str) -> Site:
        """The site with the pole of this name as its only one. No name is the first pole's."""
        poles = {pole.id: pole for pole in self.poles}
        if name and name not in poles:
            raise SomError(f"site {self.name} has no pole {name}; it has {', '.join(poles) or 'none'}")
        return self.model_copy(update={"rsu": poles.get(name, self.rsu), "other_poles": None})

    def at_sensor(self, name: str) -> Site:
        """The site with a further sensor of its first pole as the first of its kind, for its front-end."""
        rsu = self.need_rsu()
        further = {each: found for each, found in rsu.all_sensors.items() if each not in SENSOR_KEYS}
        further = {each: found for each, found in further.items() if found.kind != "detections"}
        if name not in further:
            raise SomError(
                f"pole {rsu.id} has no further sensor {name}; it has {', '.join(further) or 'none'}"
            )
        (kind, mount), offsets = further[name], dict(rsu.clock_offsets or {})
        first, others = SENSOR_KEYS[kind]
        offsets[kind] = offsets.pop(name, 0.0)
        rest = {each: found for each, found in getattr(rsu, others).items() if each != name}
        view = rsu.model_copy(update={first: mount, others: rest or None, "clock_offsets": offsets})
        return self.model_copy(update={"rsu": view})

    @model_validator(mode="after")
    def _poles_have_names_of_their_own(self) -> Site:
        if self.other_poles and not self.rsu:
            raise ValueError("other_poles needs an rsu section, which is the first pole")
        if len({pole.id for pole in self.poles}) < len(self.poles):
            raise ValueError("each of other_poles needs a name of its own")
        sensors = self.rsu.all_sensors.keys() - SENSOR_KEYS.keys() if self.rsu else set()
        if shared := sensors & {pole.id for pole in self.other_poles or ()}:
            raise ValueError(f"{min(shared)} names both a pole and a sensor, whose topics would be the same")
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
