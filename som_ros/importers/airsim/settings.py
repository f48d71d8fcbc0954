"""What settings.json says of spawn points, sensors and the clock.

The rules are those of AirSim's own `AirSimSettings.hpp`. Settings are taken as Cosys-AirSim's if they have
`SettingsVersion` 2, an `External` device or a `SensorType` above 6, or go with its wrapper's bag.

- A vehicle's `X`, `Y`, `Z`: its spawn point. Its angles are already in the log.
- `SimMode`, or else `VehicleType`: tells cars, which show the road's height, from drones.
- A device's `X`, `Y`, `Z`, `Roll`, `Pitch`, `Yaw`: its mount. A LiDAR without `Z` is 1 m up on Microsoft's
  cars, and otherwise at 0.
- `External`, `ExternalCameras`: the device stands still, as a terminal under its own name. `ExternalLocal`
  does not move it.
- `MoveWorldOrigin`: without it, Cosys places external devices from Unreal's origin and vehicles from
  PlayerStart. The files do not give the offset, so their terminals' poses state an accuracy of 5 m. To place
  them exactly, subtract PlayerStart from their `X`, `Y`, `Z` in a copy, and set `MoveWorldOrigin` there.
- `SensorType`: 6 and 8 (Cosys's GPU LiDAR) are read. Files that name another sensor are skipped.
- `Enabled`: false unless stated. Scans of a LiDAR that is not enabled are refused.
- `DefaultSensors`: added to a vehicle that lists no sensor of that type.
- `DataFrame`: the frame of the points. Cosys always gives the sensor's.
- `CameraDefaults`: inherited. A camera's own `CaptureSettings` entry replaces that of its `ImageType` whole.
- A camera's name: matched exactly: settings for `front_center` are not those of `0`, which stays the built-in
  camera.
- `FOV_Degrees`, `Width`, `Height`: the calibration. An image of another shape, or of the default 256 x 144
  against another stated size, is refused. A scaled one is accepted.
- `ProjectionMode`, `LensDistortionEnable`: orthographic and distorted images are skipped.
- `Gimbal`: its angles aim the roadside unit's camera. Any other camera on one gets no mount.
- `ClockSpeed`: stamps are on the simulation's clock already. Without a log, it scales the times in images'
  names.

What is changed through the API while recording, such as a camera's pose, is in none of these files.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import json5
import numpy as np
from pydantic import Field

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.limits import MAX_AIRSIM_SETTINGS_BYTES
from som_ros.core.settings import validate
from som_ros.importers.airsim.devices import LIDAR, Camera, Placed, Section, Sensor
from som_ros.importers.airsim.frames import WORLD
from som_ros.importers.summary import Summary
from som_ros.importers.text import read_text

COSYS_VERSION = 2.0
_LONGEST_COMMENTED = 2**15  # characters, which json5 may take over a second to read
_CAR_LIDAR_Z = -1.0  # m, in Microsoft's LidarSimpleParams.hpp. Cosys-AirSim's has 0.
_DRONES = "simpleflight", "px4multirotor", "arducopter", "arducoptersolo"
_ALIASES = {
    "": "front_center",
    "0": "front_center",
    "1": "front_right",
    "2": "front_left",
    "4": "back_center",
}


def camera_name(name: str) -> str:
    return _ALIASES.get(name, name)


class Vehicle(Placed):
    vehicle_type: str = ""
    cameras: dict[str, Camera] = Field(default_factory=dict)
    sensors: dict[str, Sensor] = Field(default_factory=dict)


class Rig(Section):
    """The settings, with AirSim's defaults for whatever they leave out."""

    settings_version: float = 1.2
    sim_mode: str = ""
    clock_speed: float = Field(default=1.0, gt=0, le=1000)
    move_world_origin: bool = False
    vehicles: dict[str, Vehicle] = Field(default_factory=dict)
    external_cameras: dict[str, Camera] = Field(default_factory=dict)
    camera_defaults: Camera = Camera()
    default_sensors: dict[str, Sensor] = Field(default_factory=dict)

    @property
    def is_cosys(self) -> bool:
        return self.settings_version >= COSYS_VERSION

    @property
    def is_flying(self) -> bool:
        """Without SimMode AirSim asks its user, whose answer has to suit the vehicles."""
        has_drones = any(vehicle.vehicle_type.lower() in _DRONES for vehicle in self.vehicles.values())
        return self.sim_mode == "Multirotor" or (has_drones and self.sim_mode != "Car")

    def as_cosys(self) -> Rig:
        return self.model_copy(update={"settings_version": COSYS_VERSION})

    def spawn(self, vehicle: str) -> Pose:
        return self.vehicles.get(vehicle, Vehicle()).pose(WORLD)

    def to_map(self, vehicle: str, points: Array) -> Array:
        """(n, 3) points in a vehicle's own world, which is moved to its spawn point but not turned."""
        return np.asarray(points @ WORLD.as_matrix() + self.spawn(vehicle).position)

    def camera(self, vehicle: str, name: str) -> Camera:
        """Settings make a new camera under their one name. Its aliases stay with the built-in one."""
        if camera := self.vehicles.get(vehicle, Vehicle()).cameras.get(name):
            return camera.over(self.camera_defaults)
        if camera := self.external_cameras.get(name):
            return camera.over(self.camera_defaults).model_copy(update={"external": True})
        # Only the vehicle's model knows where a built-in camera is.
        shared = self.camera_defaults.model_fields_set & {"capture_settings", "noise_settings", "gimbal"}
        return Camera().model_copy(update={key: getattr(self.camera_defaults, key) for key in shared})

    def camera_label(self, vehicle: str, name: str) -> str:
        """A camera's name in the bag: the one behind its alias, unless another camera has that."""
        cameras, label = self.vehicles.get(vehicle, Vehicle()).cameras, camera_name(name)
        if all(camera_name(other) != label for other in cameras if other != name):
            return label
        return name if name in cameras else f"built_in_{label}"

    def sensors(self, vehicle: str) -> dict[str, Sensor]:
        """Its own, and DefaultSensors of each type of which it lists none, enabled or not."""
        own = self.vehicles.get(vehicle, Vehicle()).sensors
        types = {sensor.sensor_type for sensor in own.values()}
        return own | {name: s for name, s in self.default_sensors.items() if s.sensor_type not in types}

    def lidar(self, vehicle: str, name: str) -> Sensor:
        lidar = self.sensors(vehicle).get(name, Sensor())
        if self.is_cosys:  # It does not read DataFrame.
            return lidar.model_copy(update={"data_frame": "SensorLocalFrame"})
        if "z" in lidar.model_fields_set or self.is_flying:
            return lidar
        return lidar.model_copy(update={"z": _CAR_LIDAR_Z})


def find_rig(folder: Path, given: Path | None, summary: Summary) -> Rig:
    """AirSim records into a new folder beside its settings.json."""
    places = [place / "settings.json" for place in (folder, folder.resolve().parent)]
    path = given or next((place for place in places if place.is_file()), None)
    if path is None:
        summary.assumed("AirSim's defaults, as there is no settings.json; name it with --settings")
        return Rig()
    rig = validate(Rig, _read_json(path), str(path))
    if not rig.model_fields_set:
        raise SomError(f"{path} is not AirSim's settings.json: it has no SettingsVersion or Vehicles")
    summary.found(f"settings in {path}")
    if not rig.is_cosys and _needs_cosys(rig):
        summary.assumed("Cosys-AirSim, as Microsoft's has no External devices or SensorType above 6")
        return rig.as_cosys()
    return rig


def _needs_cosys(rig: Rig) -> bool:
    """It also runs with an older SettingsVersion."""
    vehicles = rig.vehicles.values()
    sensors = [*rig.default_sensors.values(), *(s for v in vehicles for s in v.sensors.values())]
    devices = [*sensors, rig.camera_defaults, *(c for v in vehicles for c in v.cameras.values())]
    return any(device.external for device in devices) or any(s.sensor_type > LIDAR for s in sensors)


def _read_json(path: Path) -> Any:
    text = read_text(path, MAX_AIRSIM_SETTINGS_BYTES)
    # AirSim itself takes no comments, but its documentation's examples have them.
    loads = json5.loads if len(text) <= _LONGEST_COMMENTED else json.loads
    try:
        return loads(text, object_hook=_without_unset)
    except RecursionError:
        raise SomError(f"{path} is nested too deeply to be AirSim's settings") from None
    except ValueError as error:
        cause = " ".join(str(error).replace("<string>:", "line ").split())
        raise SomError(f"{path} is not JSON: {cause}") from None


def _without_unset(section: Any) -> dict[str, Any]:
    """AirSim writes an unset number as NaN, and takes an empty text likewise."""
    return {key: value for key, value in section.items() if value == value and value not in (None, "")}
