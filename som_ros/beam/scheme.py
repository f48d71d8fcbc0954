"""What a beam predictor must do. Subclass `BeamScheme` and name it as `module:Class`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np

from som_ros.beam.fixes import Fix
from som_ros.core.geometry import Array
from som_ros.core.messages import BeamReport, CameraFeatures, CsiFeatures, DepthFeatures
from som_ros.core.site import Site
from som_ros.radio.codebook import Ranking

Features = CameraFeatures | DepthFeatures | CsiFeatures
SENSORS = ("csi", "camera", "depth")
MODALITIES = (*SENSORS, "position", "report")  # The order of every list of them.


def _unknown() -> Array:
    return np.full(3, np.nan)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A vehicle's antenna at the target time. See msg/BeamPrediction.msg for the fields."""

    angle: float
    angle_std: float
    position: Array = field(default_factory=_unknown)
    velocity: Array = field(default_factory=_unknown)
    weights: Array = field(default_factory=_unknown)  # Of the SENSORS, or of all MODALITIES.
    missing: tuple[str, ...] = ()  # The SENSORS that do not see the vehicle, which degrades the beam.
    doubt: str = ""  # Any other reason to degrade it.
    ranking: Ranking | None = None  # In place of the one that the codebook gives for the angle.
    blockage_probability: float = np.nan
    gains_db: Array = field(default_factory=lambda: np.zeros(0))  # One for each beam of `ranking`, or none.

    @property
    def all_weights(self) -> Array:
        return np.append(self.weights, np.zeros(len(MODALITIES) - len(self.weights)))


class BeamScheme(ABC):
    needs_images: ClassVar[bool] = False  # Makes the front-ends add their 224 x 224 images.

    def __init__(self, site: Site, model: Path | None) -> None:
        """Raise SomError if the site or the model will not do."""
        self.site, self.rsu = site, site.need_rsu()

    @abstractmethod
    def observe(self, features: Features) -> None:
        """Take in one front-end message. It is never an invalid one, but may be a little late."""

    @abstractmethod
    def predict(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> Estimate:
        """Answer from what was observed up to `stamp_ns`, or raise SomError for an invalid beam."""

    def locate(self, vehicle_id: str, fix: Fix) -> None:  # noqa: B027
        """Take in a position that a vehicle has broadcast."""

    def report(self, report: BeamReport) -> None:  # noqa: B027
        """Take in the powers of two or more of the codebook's beams, or raise SomError."""

    def forget(self, vehicle_id: str) -> None:  # noqa: B027
        """Drop what is kept about a vehicle that has gone."""

    def unidentified(self) -> list[str]:
        """Names for moving vehicles that nothing identifies. Asked only while no vehicle names itself."""
        return []
