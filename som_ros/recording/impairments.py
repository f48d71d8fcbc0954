"""Worse sensors than a recording has, for testing and training against them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from som_ros.core import topics
from som_ros.core.geometry import Array
from som_ros.core.messages import (
    CameraFeatures,
    Csi,
    CsiFeatures,
    DepthFeatures,
    Event,
    LidarFeatures,
    Outlines,
    Stamped,
    VehiclePosition,
)
from som_ros.core.sensors import ColourImage, DepthImage, Detections3D

_DIMMING = 0.3
_CSI_ERROR = 10 ** (-15 / 10)
_DEPTH_VARIANCE = 1.0
_STEREO_RANGE = 20.0
_STEREO_NOISE = 0.002  # m per square metre of range: 0.2 m at 10 m, 0.8 m at 20 m
_STEREO_HOLES = 0.1
_FEATURES = {
    "camera": CameraFeatures,
    "depth": DepthFeatures,
    "lidar": Outlines,
    "detections": Detections3D,
    "csi": CsiFeatures,
    "position": VehiclePosition,
}


@dataclass(frozen=True)
class Impairment:
    adverse: bool = False  # MMFF-Net VI-D: dim images, CSI error of -15 dB, depth noise of variance 1.
    stereo: bool = False

    def apply(self, events: Iterable[Event]) -> Iterator[Event]:
        rng = np.random.default_rng(0)
        for event in events:
            yield event._replace(message=self._impair(event.message, rng))

    def _impair(self, message: Stamped, rng: np.random.Generator) -> Stamped:
        if self.adverse and isinstance(message, ColourImage):
            return replace(message, pixels=cv2.convertScaleAbs(message.pixels, alpha=_DIMMING))
        if self.adverse and isinstance(message, Csi) and message.response.size:
            deviation = np.sqrt(_CSI_ERROR * np.mean(np.abs(message.response) ** 2) / 2)
            real, imaginary = rng.normal(0, deviation, (2, message.response.size))
            return replace(message, response=(message.response + real + 1j * imaginary).astype(np.complex64))
        if isinstance(message, DepthImage) and (self.adverse or self.stereo):
            metres = stereo_depth(message.metres, rng) if self.stereo else message.metres
            if self.adverse:
                metres = metres + _DEPTH_VARIANCE**0.5 * rng.standard_normal(metres.shape, np.float32)
            return replace(message, metres=np.where(metres > 0, metres, np.float32(np.nan)))
        return message


def without(
    events: Iterable[Event],
    sensors: Collection[str],
    since_ns: int = 0,
    adopted: Collection[str] = (),
    poles: Collection[str] = (),
) -> list[Event]:
    """Front-end messages as they would be if all sensors of some kinds died at a given time.

    The topics that are `adopted` have another stack's boxes, which die with the detections. The features
    that some `poles` share as terminals die with their LiDARs.
    """
    dead = {_FEATURES[sensor] for sensor in sensors}
    silent = adopted if Detections3D in dead else ()
    surveys = tuple(port for kind, port in topics.SURVEYED.items() if kind in sensors)
    blind = poles if Outlines in dead else ()

    def is_dead(topic: str, message: Stamped) -> bool:
        if isinstance(message, LidarFeatures):
            return message.vehicle_id in blind if topic == topics.LIDAR_FEATURES else topic.endswith(surveys)
        return type(message) in dead or topic in silent

    return [e for e in events if e.time_ns < since_ns or not is_dead(e.topic, e.message)]


def stereo_depth(metres: Array, rng: np.random.Generator) -> Array:
    """Block matching errs and fails in patches, which no median over a few pixels removes."""
    height, width = metres.shape

    def patches(size: int) -> Array:
        coarse = rng.standard_normal((height // size + 1, width // size + 1), np.float32)
        smooth = cv2.resize(coarse, (width, height))
        return np.asarray(smooth / smooth.std())

    metres = np.where(metres <= 3 * _STEREO_RANGE, metres, np.float32(np.nan))  # No noise brings it in range.
    noisy = metres + _STEREO_NOISE * metres**2 * patches(4)
    holes = patches(10)
    lost = (noisy > _STEREO_RANGE) | (holes > np.quantile(holes[::4, ::4], 1 - _STEREO_HOLES))
    return np.where(lost, np.float32(np.nan), noisy)
