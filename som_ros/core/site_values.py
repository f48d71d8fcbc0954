"""What the site file's sections are made of: checked values, and mounts."""

from __future__ import annotations

import math
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from som_ros.core.geometry import Pose
from som_ros.core.limits import MAX_SECONDS
from som_ros.core.settings import Settings

BUNDLED = "bundled"


def _radians(angle: float) -> float:
    if abs(angle) > 2 * math.pi + 1e-3:
        raise ValueError("more than a full turn; angles are in radians")
    return angle


def _hertz(frequency: float) -> float:
    if not 1e6 <= frequency <= 1e12:
        raise ValueError("not a radio frequency in Hz; write 28 GHz as 28e9")
    return frequency


def _within(low: float, high: float, advice: str) -> AfterValidator:
    """A check for a value that people are apt to write in another unit."""

    def check(value: float) -> float:
        if not low <= value <= high:
            raise ValueError(f"must be {low:g} to {high:g} {advice}")
        return value

    return AfterValidator(check)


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
Vector = tuple[float, float, float]
# The deviation of a stated value's error, in that value's unit and along each of its axes. 0 is exact.
PositionAccuracy = Annotated[float, _within(0, 5, "m; write 10 cm as 0.1")]
AngleAccuracy = Annotated[float, _within(0, 0.4, "rad; write 2 degrees as 0.035")]
PhaseAccuracy = Annotated[float, _within(0, 3.2, "rad; write 20 degrees as 0.35")]
ClockAccuracy = Annotated[float, _within(0, 0.5, "s; write 10 ms as 0.01")]
TransmitPower = Annotated[float, _within(-30, 70, "dBm; write 200 mW as 23")]
Bandwidth = Annotated[float, _within(1e5, 1e11, "Hz; write 400 MHz as 400e6")]
NoiseFigure = Annotated[float, _within(0, 30, "dB")]


class Section(Settings):
    """A part of the site file.

    A bag's digest covers its site's JSON, and stored models name bags by it. So that a new optional field
    changes no digest, the JSON has null only for the fields that were there from the first.
    """

    _nulls: ClassVar[tuple[str, ...]] = ()

    # With `when_used="json"`, pydantic up to 2.12 would ignore `include` and `exclude` in the other mode.
    @model_serializer(mode="wrap")
    def _without_new_nulls(
        self, plain: SerializerFunctionWrapHandler, info: SerializationInfo
    ) -> dict[str, Any]:
        values: dict[str, Any] = plain(self)
        if not info.mode_is_json():
            return values
        return {key: value for key, value in values.items() if value is not None or key in self._nulls}


class Mount(Section):
    """A pose whose x axis is where the sensor looks, for cameras too."""

    _nulls: ClassVar[tuple[str, ...]] = ("frame",)

    position: Vector
    rpy: tuple[Angle, Angle, Angle]
    frame: Frame | None = None  # A TF frame that the pose is relative to.
    position_accuracy: PositionAccuracy | None = None
    rpy_accuracy: AngleAccuracy | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_frame_is_enough(cls, values: Any) -> Any:
        in_tf = isinstance(values, dict) and values.get("frame")
        return {"position": (0, 0, 0), "rpy": (0, 0, 0), **values} if in_tf else values

    @property
    def pose(self) -> Pose:
        return _shared_pose(tuple(self.position), tuple(self.rpy))


@lru_cache(maxsize=256)
def _shared_pose(position: tuple[float, ...], rpy: tuple[float, ...]) -> Pose:
    """Stages ask for their mounts in every slot, and SciPy takes 0.1 ms to make a rotation."""
    return Pose.from_rpy(position, rpy)


class SensorMount(Mount):
    """The mount of a camera or a LiDAR, whose messages name a frame."""

    model_config = ConfigDict(from_attributes=True)  # So that any mount will do for one.

    child_frame: Frame | None = None  # The driver's frame that this places, whatever else TF says of it.
