"""Scheme `mirrors-net`, the default: the paths of `mirrors`, and a network that counts scatterers."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from som_ros.channel.features import cluster_features, ray_summary
from som_ros.channel.mirrors import Mirrors
from som_ros.channel.placement import place_scatterers
from som_ros.channel.scheme import Link, Propagation
from som_ros.channel.warm_up import echo_of, made_up_link
from som_ros.core.files import MODELS
from som_ros.core.geometry import Array
from som_ros.core.models import load_model
from som_ros.core.site import Site

BUNDLED_MODEL = MODELS / "mirrors-net.onnx"
NAME = "mirrors-net"


def network_input(link: Link, found: Propagation) -> Array:
    """One row for each cluster."""
    return np.concatenate([cluster_features(link), ray_summary(link, found)], axis=1)


class LearnedMirrors(Mirrors):
    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        self._model = load_model(model or BUNDLED_MODEL, NAME, site, "v2x")

    def compile(self) -> None:
        super().compile()
        link = made_up_link(self.v2x.carrier)
        self._counted(link, echo_of(link))

    def propagate(self, link: Link) -> Propagation:
        found = super().propagate(link)
        return self._counted(link, found) if len(link.clusters.cuboids) else found

    def _counted(self, link: Link, found: Propagation) -> Propagation:
        (counts,) = self._model.run(clusters=network_input(link, found))
        scatterers, owners = place_scatterers(link, counts.astype(np.int64), (found.scatterers, found.owners))
        return replace(found, scatterers=scatterers, owners=owners)
