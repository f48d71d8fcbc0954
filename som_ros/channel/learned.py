"""Scheme `mirrors-net`, the default: `mirrors`, with a network for what geometry cannot know.

The network decides the line of sight, corrects each other ray's power for materials and doubtful
occlusion, and says how many scatterers each cluster holds.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np

from som_ros.channel.features import cluster_features, incidence, ray_features
from som_ros.channel.mirrors import Mirrors, Traced
from som_ros.channel.placement import place_scatterers
from som_ros.channel.scheme import Link, Propagation
from som_ros.core.features import CLUSTER_FEATURES
from som_ros.core.files import MODELS
from som_ros.core.geometry import Array
from som_ros.core.models import load_model
from som_ros.core.site import Site

BUNDLED_MODEL = MODELS / "mirrors-net.onnx"
NAME = "mirrors-net"
_CERTAIN_CUT = 1.0  # m


def network_inputs(link: Link, traced: Traced) -> dict[str, Array]:
    """A last, empty cluster keeps the graph from ever having none."""
    clusters = np.vstack([cluster_features(link), np.zeros(len(CLUSTER_FEATURES), np.float32)])
    return {
        "rays": ray_features(link, traced),
        "clusters": clusters,
        "incidence": incidence(traced, len(clusters)),
    }


class LearnedMirrors(Mirrors):
    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        self._model = load_model(model or BUNDLED_MODEL, NAME, site, "v2x")

    def propagate(self, link: Link) -> Propagation:
        traced = self.trace(link)
        sight, corrections, counts = self._model.run(**network_inputs(link, traced))
        # The network rules on what is doubtful. It may not open a way through a wall or a bus.
        in_sight = bool(sight[0] > 0 and traced.cuts[0, :2, 0].max() < _CERTAIN_CUT)
        scales = 10 ** (corrections[:, int(in_sight)].astype(float) / 20)
        scales[traced.cuts[:, 0, 0] > _CERTAIN_CUT] = 0
        scales[0] = in_sight
        rays = traced.rays._replace(amplitudes=traced.rays.amplitudes * scales)
        order = np.argsort(-np.abs(rays.amplitudes), kind="stable")
        contacts = traced.contacts[order]
        known = rays.points[order][contacts], rays.clusters[order][contacts]
        return Propagation(rays, *place_scatterers(link, counts[:-1].astype(int), known))
