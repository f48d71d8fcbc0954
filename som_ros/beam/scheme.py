"""What a beam predictor must do. Subclass `BeamScheme` and name it as `module:Class`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from som_ros.beam.fixes import Fix
from som_ros.core.geometry import Array
from som_ros.core.messages import (
    BeamReport,
    CameraFeatures,
    CsiFeatures,
    DepthFeatures,
    LidarFeatures,
    Stamped,
    Tracks,
)
from som_ros.core.reasons import NO_REASON, Reason
from som_ros.core.settings import Settings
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
    missing: tuple[str, ...] = ()  # The sensors that do not see the vehicle, which degrades the beam.
    reason: Reason = NO_REASON  # Any other reason to degrade it.
    ranking: Ranking | None = None  # In place of the one that the codebook gives for the angle.
    blockage_probability: float = np.nan
    gains_db: Array = field(default_factory=lambda: np.zeros(0))  # One for each beam of `ranking`, or none.
    elevation: float = np.nan  # If unknown, the stage takes it from the position or from the road.
    elevation_std: float = np.nan
    alarm: str = ""  # A fault of the installation. It degrades the beam, and diagnostics show it.
    gain_stds_db: Array = field(default_factory=lambda: np.zeros(0))  # One for each of `gains_db`, or none.
    los_probability: float = np.nan
    blockage_time: float = np.nan
    blockage_duration: float = np.nan
    blocker_id: int = -1

    @property
    def all_weights(self) -> Array:
        weights = np.zeros(len(MODALITIES))
        weights[: len(self.weights)] = self.weights
        return weights


class BeamScheme(ABC):
    needs_images: ClassVar[bool] = False  # Makes the front-ends add their 224 x 224 images.
    takes_levels: ClassVar[bool] = False  # Lets `report` have the reports of one beam too.
    inputs: ClassVar[Mapping[str, type[Stamped]]] = {}  # Topics of its own, whose messages `sense` gets.
    settings_type: ClassVar[type[Settings] | None] = None  # Its own, which its constructor then gets third.

    def __init__(self, site: Site, model: Path | None) -> None:
        """Raise SomError if the site or the model will not do."""
        self.site, self.rsu = site, site.need_rsu()

    @abstractmethod
    def observe(self, features: Features) -> None:
        """Take in one front-end message. It is never an invalid one, but may be a little late."""

    def sense(self, sensor: str, message: Stamped) -> None:
        """Take in a message of any sensor, by its name in the site file or by its topic among `inputs`.

        Unless this is overridden, those of the SENSORS go to `observe`, and the others nowhere.
        """
        if sensor in SENSORS and isinstance(message, CameraFeatures | DepthFeatures | CsiFeatures):
            self.observe(message)

    @abstractmethod
    def predict(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> Estimate:
        """Answer from what was observed up to `stamp_ns`, or raise NoEstimate (or any SomError)."""

    def locate(self, vehicle_id: str, fix: Fix) -> None:  # noqa: B027
        """Take in a position that a vehicle has broadcast."""

    def report(self, report: BeamReport) -> None:  # noqa: B027
        """Take in the powers of two or more of the codebook's beams, or raise SomError."""

    def survey(self, sensor: str, scan: LidarFeatures) -> None:  # noqa: B027
        """Take in the street as a range sensor of the pole sees it or, with no name, a passing vehicle."""

    def share(self, pole: str, tracks: Tracks) -> None:  # noqa: B027
        """Take in the road users that a neighbouring pole follows. Their ids are that pole's own."""

    def move_to(self, device: str) -> None:  # noqa: B027
        """Run its networks on `cuda`. Called once, after the constructor, if the node's `device` says so."""

    def forget(self, vehicle_id: str) -> None:  # noqa: B027
        """Drop what is kept about a vehicle that has gone."""

    def unidentified(self) -> list[str]:
        """Names for moving vehicles that nothing identifies. Asked only while no vehicle names itself."""
        return []

    def tracks(self, stamp_ns: int) -> Tracks | None:
        """Every road user at a time, if the scheme follows them."""
        return None

    def estimates(self) -> dict[str, str]:
        """What it has learned of the installation, for diagnostics."""
        return {}

    def learned(self) -> dict[str, Any]:
        """The same as plain JSON values, which `resume` gets after a restart."""
        return {}

    def resume(self, learned: Mapping[str, Any]) -> None:  # noqa: B027
        """Go on from what `learned` gave for this site file, or raise SomError if that is damaged."""
