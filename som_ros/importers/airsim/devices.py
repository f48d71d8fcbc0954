"""A camera's or a sensor's section of settings.json, with the defaults of AirSimSettings.hpp."""

from __future__ import annotations

from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_pascal
from scipy.spatial.transform import Rotation

from som_ros.core.geometry import Pose
from som_ros.core.settings import Settings
from som_ros.importers.airsim.frames import BODY, FARTHEST, WORLD, converted, euler_angles

LIDAR, GPU_LIDAR = 6, 8  # SensorType. Those above 6 are Cosys-AirSim's.
DEFAULT_SIZE = 256, 144  # px
_Metres = Annotated[float, Field(ge=-FARTHEST, le=FARTHEST)]
_Degrees = Annotated[float, Field(ge=-3600, le=3600)]


class Section(Settings):
    model_config = ConfigDict(extra="ignore", alias_generator=to_pascal)


class Placed(Section):
    """With z down."""

    x: _Metres = 0.0
    y: _Metres = 0.0
    z: _Metres = 0.0
    roll: _Degrees = 0.0
    pitch: _Degrees = 0.0
    yaw: _Degrees = 0.0

    @property
    def is_placed(self) -> bool:
        return bool(self.model_fields_set & Placed.model_fields.keys())

    def pose(self, parent: Rotation) -> Pose:
        turn = Rotation.from_euler("xyz", [self.roll, self.pitch, self.yaw], degrees=True)
        return converted(parent, np.array([self.x, self.y, self.z]), turn)


class Device(Placed):
    # ExternalLocal changes only the pose that the API reports, not where the device is put.
    external: bool = False
    external_local: bool = True

    @property
    def mount(self) -> Pose:
        """In its vehicle's frame. An external device is its own vehicle."""
        return Pose() if self.external else self.pose(BODY)


class Sensor(Device):
    sensor_type: int = 0
    enabled: bool = False
    data_frame: Literal["VehicleInertialFrame", "SensorLocalFrame"] = "VehicleInertialFrame"

    @property
    def is_lidar(self) -> bool:
        return self.sensor_type in (LIDAR, GPU_LIDAR)


class _Capture(Section):
    image_type: int = 0
    width: int = Field(default=DEFAULT_SIZE[0], gt=0)
    height: int = Field(default=DEFAULT_SIZE[1], gt=0)
    degrees: float | None = Field(default=None, alias="FOV_Degrees", ge=0.01, lt=180)
    projection_mode: Annotated[
        Literal["perspective", "orthographic"], BeforeValidator(lambda text: str(text).lower())
    ] = "perspective"


class _Noise(Section):
    image_type: int = 0
    enabled: bool = False
    lens_distortion_enable: bool = False


class _Gimbal(Placed):
    stabilization: float = 0.0


class Camera(Device):
    capture_settings: tuple[_Capture, ...] = ()
    noise_settings: tuple[_Noise, ...] = ()
    gimbal: _Gimbal = _Gimbal()

    def over(self, defaults: Camera) -> Camera:
        """With CameraDefaults for what it leaves out. A list's entry replaces that of its ImageType whole."""
        own = {name: getattr(self, name) for name in self.model_fields_set}
        for name in "capture_settings", "noise_settings":
            own[name] = getattr(defaults, name) + getattr(self, name)
        return defaults.model_copy(update=own)

    def capture(self, image_type: int) -> _Capture:
        return {entry.image_type: entry for entry in self.capture_settings}.get(image_type, _Capture())

    def not_a_pinhole(self, image_type: int) -> str:
        """The setting that keeps its images from being a pinhole camera's, if there is one."""
        if self.capture(image_type).projection_mode == "orthographic":
            return "an orthographic ProjectionMode"
        noise = {entry.image_type: entry for entry in self.noise_settings}.get(image_type, _Noise())
        return "LensDistortionEnable" if noise.enabled and noise.lens_distortion_enable else ""

    @property
    def held(self) -> dict[str, float]:
        """The angles that its gimbal holds in the world."""
        names = self.gimbal.model_fields_set & {"roll", "pitch", "yaw"}
        return {name: getattr(self.gimbal, name) for name in names if self.gimbal.stabilization > 0}

    def on(self, body: Pose) -> Pose:
        """Its pose in the map, on a vehicle that stands, where any gimbal reaches its angles."""
        pose = body @ self.mount
        if not self.held:
            return pose
        roll, pitch, yaw = np.degrees(euler_angles(WORLD * pose.rotation * BODY))
        aim = Placed().model_copy(update={"roll": roll, "pitch": pitch, "yaw": yaw} | self.held)
        return Pose(pose.position, aim.pose(WORLD).quaternion)
