"""What settings.json says of spawn points, mounts and fields of view."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, Literal

import json5
import numpy as np
from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_pascal
from scipy.spatial.transform import Rotation

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.settings import Settings, validate
from som_ros.recording.importers.airsim.frames import BODY, WORLD, converted
from som_ros.recording.importers.airsim.tracks import Fixed
from som_ros.recording.importers.summary import Summary
from som_ros.recording.importers.text import read_text

_LIDAR = 6
_ALIASES = {
    "": "front_center",
    "0": "front_center",
    "1": "front_right",
    "2": "front_left",
    "4": "back_center",
}


def camera_name(name: str) -> str:
    return _ALIASES.get(name, name)


class _Section(Settings):
    model_config = ConfigDict(extra="ignore", alias_generator=to_pascal)


class Placed(_Section):
    """In metres and degrees, with z down."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    roll: float = 0.0
    pitch: float = 0.0
    yaw: float = 0.0

    @property
    def has_position(self) -> bool:
        return bool(self.model_fields_set & {"x", "y", "z"})

    def pose(self, parent: Rotation) -> Pose:
        turn = Rotation.from_euler("xyz", [self.roll, self.pitch, self.yaw], degrees=True)
        return converted(parent, np.array([self.x, self.y, self.z]), turn)


class _Capture(_Section):
    image_type: int = 0
    degrees: float | None = Field(default=None, alias="FOV_Degrees", gt=0, lt=180)


class Camera(Placed):
    capture_settings: tuple[_Capture, ...] = ()


class Sensor(Placed):
    sensor_type: int = 0
    enabled: bool = True
    data_frame: Literal["VehicleInertialFrame", "SensorLocalFrame"] = "VehicleInertialFrame"


class Vehicle(Placed):
    cameras: dict[str, Camera] = Field(default_factory=dict)
    sensors: dict[str, Sensor] = Field(default_factory=dict)


class Rig(_Section):
    """The settings, with AirSim's defaults for whatever they leave out."""

    settings_version: float = 1.2
    sim_mode: str = ""
    vehicles: dict[str, Vehicle] = Field(default_factory=dict)
    external_cameras: dict[str, Camera] = Field(default_factory=dict)
    camera_defaults: Camera = Camera()
    default_sensors: dict[str, Sensor] = Field(default_factory=dict)

    def spawn(self, vehicle: str) -> Pose:
        return self.vehicles.get(vehicle, Vehicle()).pose(WORLD)

    def to_map(self, vehicle: str, points: Array) -> Array:
        """(n, 3) points in a vehicle's own world, which is moved to its spawn point but not turned."""
        return np.asarray(points @ WORLD.as_matrix() + self.spawn(vehicle).position)

    def camera(self, vehicle: str, name: str) -> Camera | None:
        cameras = self.vehicles.get(vehicle, Vehicle()).cameras
        return next((camera for key, camera in cameras.items() if camera_name(key) == name), None)

    def is_external(self, vehicle: str, name: str) -> bool:
        return name in self.external_cameras and self.camera(vehicle, name) is None

    def external_place(self, name: str) -> Fixed:
        return Fixed(self.external_cameras[name].pose(WORLD))

    def camera_mount(self, vehicle: str, name: str) -> Pose | None:
        """None for a built-in camera, whose place only the vehicle's model knows."""
        if self.is_external(vehicle, name):
            return Pose()
        camera = self.camera(vehicle, name)
        return camera.pose(BODY) if camera and camera.has_position else None

    def field_of_view(self, vehicle: str, name: str, image_type: int) -> float | None:
        """Horizontal, in rad."""
        own = self.camera(vehicle, name) or self.external_cameras.get(name, Camera())
        for capture in (*own.capture_settings, *self.camera_defaults.capture_settings):
            if capture.image_type == image_type and capture.degrees:
                return math.radians(capture.degrees)
        return None

    def lidars(self, vehicle: str) -> dict[str, Sensor]:
        sensors = self.default_sensors | self.vehicles.get(vehicle, Vehicle()).sensors
        return {name: s for name, s in sensors.items() if s.sensor_type == _LIDAR and s.enabled}

    def lidar_mount(self, vehicle: str, name: str) -> Pose:
        lidar = self.lidars(vehicle).get(name, Sensor())
        if "z" not in lidar.model_fields_set and self.sim_mode != "Multirotor":
            lidar = lidar.model_copy(update={"z": -1.0})
        return lidar.pose(BODY)

    def is_sensor_local(self, vehicle: str, name: str) -> bool:
        # Version 2 is Cosys-AirSim's, which has no other frame.
        lidar = self.lidars(vehicle).get(name, Sensor())
        return self.settings_version >= 2 or lidar.data_frame == "SensorLocalFrame"


def find_rig(folder: Path, given: Path | None, summary: Summary) -> Rig:
    """AirSim records into a new folder beside its settings.json."""
    places = [place / "settings.json" for place in (folder, folder.resolve().parent)]
    path = given or next((place for place in places if place.is_file()), None)
    if path is None:
        summary.assumed("AirSim's defaults, as there is no settings.json; name it with --settings")
        return Rig()
    try:
        values = json5.loads(read_text(path), object_hook=_without_unset)
    except ValueError as error:
        raise SomError(f"{path} is not JSON: {str(error).replace('<string>:', 'line ')}") from None
    rig = validate(Rig, values, str(path))
    if not rig.model_fields_set:
        raise SomError(f"{path} is not AirSim's settings.json: it has no SettingsVersion or Vehicles")
    summary.found(f"settings in {path}")
    return rig


def _without_unset(section: Any) -> dict[str, Any]:
    """AirSim writes an unset number as NaN, and takes an empty text likewise."""
    return {key: value for key, value in section.items() if value == value and value not in (None, "")}
