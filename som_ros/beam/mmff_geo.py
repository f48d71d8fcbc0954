"""Scheme `mmff-geo`: MMFF-Net's three branches, weights and recurrence, correcting `geometric`.

It shifts the angle by at most 1.2 deviations, and rescales the deviation. The branches for CSI, camera and
depth each see what that sensor's last eight measurements did to the forecast, in units of its deviation.

It leaves the angle unchanged:
- for a vehicle with no CSI in the last 1.2 s, or whose track is less than 95% certain;
- while a sensor that has moved is being calibrated again;
- where range, motion, horizon, the sensors in use or the mounts' share of the deviation lie outside what it
  was trained on.
"""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path

from som_ros.beam.forecast_context import context_of
from som_ros.beam.geometric import Geometric
from som_ros.beam.innovations import Innovations
from som_ros.beam.scheme import SENSORS, Estimate
from som_ros.beam.traced import Traced
from som_ros.core.files import MODELS
from som_ros.core.geometry import Array
from som_ros.core.messages import Stamped
from som_ros.core.models import Model, load_model
from som_ros.core.site import Site

BUNDLED_MODEL = MODELS / "mmff-geo.onnx"
NAME = "mmff-geo"
# The least chance of a vehicle's best hypothesis. Below it the deviation is the rivals', and at validation
# corners the network narrowed it wrongly.
_IDENTIFIED = 0.95


class WatchedGeometric(Geometric):
    """It answers as `geometric` does, and gathers the network's inputs."""

    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        self._innovations = Innovations(self.tracker)

    def sense(self, sensor: str, message: Stamped) -> None:
        if sensor in self.tracker.installation.devices:
            with self._innovations.noting(sensor, self.time_of(message.stamp_ns, sensor), message):
                super().sense(sensor, message)

    def forget(self, vehicle_id: str) -> None:
        super().forget(vehicle_id)
        self._innovations.forget(vehicle_id)

    def network_inputs(
        self, vehicle_id: str, stamp_ns: int, target_ns: int, plain: Estimate
    ) -> dict[str, Array] | None:
        """For `geometric`'s answer. None without CSI, or if the vehicle's track or a mount is in doubt."""
        identities = self.tracker.identities
        if plain.alarm or identities.probabilities(identities.vehicles[vehicle_id]).max() < _IDENTIFIED:
            return None
        now = self.time_of(stamp_ns)
        samples = self._innovations.samples(vehicle_id, now, plain.angle_std)
        if not samples[SENSORS.index("csi")].any():
            return None
        context = context_of(self.tracker, vehicle_id, now, self.time_of(target_ns))
        return {"samples": samples, "context": context}


class _Corrected(WatchedGeometric):
    def __init__(self, site: Site, model: Path | None) -> None:
        self._model = load_model(model or BUNDLED_MODEL, NAME, site, "rsu")
        super().__init__(site, model)

    def move_to(self, device: str) -> None:
        self._model = Model(self._model.path, device)

    def predict(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> Estimate:
        plain = super().predict(vehicle_id, stamp_ns, target_ns)
        if not (inputs := self.network_inputs(vehicle_id, stamp_ns, target_ns, plain)):
            return plain
        outputs = self._model.run(**{name: values[None] for name, values in inputs.items()})
        shift, log_scales, shares, novelty = (output[0] for output in outputs)
        if not novelty < 1:
            return plain
        weights = plain.weights.copy()
        weights[: len(SENSORS)] = shares * weights[: len(SENSORS)].sum()
        return replace(
            plain,
            angle=min(max(plain.angle + float(shift) * plain.angle_std, -math.pi / 2), math.pi / 2),
            angle_std=plain.angle_std * math.exp(log_scales[0]),
            weights=weights,
        )


class MmffGeo(Traced, _Corrected):
    """The beams follow the paths, as the default's do, round the corrected angle."""
