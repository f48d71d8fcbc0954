"""A beam predictor of your own: the strongest CSI path, carried on at its last rate.

PYTHONPATH=examples som eval BAG --scheme last_bearing:LastBearing --scheme default
"""

from pathlib import Path

import numpy as np

from som_ros.beam.scheme import BeamScheme, Estimate, Features
from som_ros.core.errors import SomError
from som_ros.core.messages import CsiFeatures
from som_ros.core.site import Site
from som_ros.radio.direct_path import has_aliases


class LastBearing(BeamScheme):
    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        self.history: dict[str, list[tuple[int, float]]] = {}

    def observe(self, features: Features) -> None:
        # A radio whose phases jump leaves the angle open, as docs/csi.md explains.
        if isinstance(features, CsiFeatures) and len(features.paths) and not has_aliases(features):
            sample = features.stamp_ns, np.arcsin(features.paths[0, 0])
            self.history[features.vehicle_id] = [*self.history.get(features.vehicle_id, [])[-1:], sample]

    def predict(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> Estimate:
        if len(samples := self.history.get(vehicle_id, [])) < 2 or samples[1][0] != stamp_ns:
            raise SomError("no fresh pair of bearings")  # The beam goes out as invalid, with this reason.
        (then, before), (now, angle) = samples
        return Estimate(angle + (angle - before) * (target_ns - now) / max(now - then, 1), angle_std=0.03)

    def forget(self, vehicle_id: str) -> None:
        self.history.pop(vehicle_id, None)
