"""What every DeepSense layout comes down to."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from som_ros.core.geometry import Array

BEAMS = 64
IMAGE_SIZE = 960, 540


@dataclass
class Sample:
    powers: Array  # Linear, in the order of the native files: beam 1 first.
    place: Array  # The car's latitude and longitude.
    frame: int | None = None  # Its number among the sweeps that were taken, listed or not.
    station: Array | None = None
    run: int | None = None  # One pass of the car.
    seconds: float | None = None  # Of the day.
    image: Path | None = None
    boxes: Array | None = None  # (n, 4) corners
    are_boxes_shares: bool = False  # Of the image's width and height, and not pixels.
