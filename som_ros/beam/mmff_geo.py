"""Scheme `mmff-geo`: MMFF-Net's three branches, weights and recurrence, correcting `geometric`."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from som_ros.beam.fusion import Fused
from som_ros.beam.geometric import Geometric
from som_ros.beam.scheme import SENSORS
from som_ros.core.files import MODELS
from som_ros.core.models import load_model
from som_ros.core.site import Site

_LEAST_DEVIATION = 0.0008  # rad; the network is overconfident about its best slots at a new site


class MmffGeo(Geometric):
    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        self._model = load_model(model or MODELS / "mmff-geo.onnx", "mmff-geo", site, "rsu")

    def refine(self, fused: Fused) -> Fused:
        if not fused.samples[SENSORS.index("csi")].any():
            return fused  # Training has next to no vehicles without CSI, and the network harms those.
        shift, log_scales, weights = self._model.run(
            samples=fused.samples[None].astype(np.float32), context=fused.context[None].astype(np.float32)
        )
        return fused._replace(
            angle=min(max(fused.angle + float(shift[0]) * fused.deviation, -1.55), 1.55),
            deviation=float(np.hypot(fused.deviation * np.exp(log_scales[0, 0]), _LEAST_DEVIATION)),
            weights=weights[0].astype(float),
        )
