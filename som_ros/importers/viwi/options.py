"""What a user may say about a ViWi download. Whatever is None is worked out from the data."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from som_ros.core.settings import Settings
from som_ros.core.site import Mount, Vector


class ViwiOptions(Settings):
    bs: PositiveInt | None = None
    camera: PositiveInt | None = None
    wireless: Path | None = None
    speed: PositiveFloat | None = None
    passes: PositiveInt | None = None
    seed: NonNegativeInt = 0
    station: Vector | None = None
    camera_pose: Mount | None = None
    fov: float | None = Field(default=None, ge=0.2, le=2.8)  # rad, horizontal
    depth: Literal["auto", "planar", "radial", "none"] = "auto"
    depth_scale: PositiveFloat | None = None
    depth_channel: NonNegativeInt = 0
    sky: float | None = None
