"""Scheme `mirrors-net`, the default: the paths of `mirrors`, and a network that counts scatterers.

The network is given each cluster's cuboid as seen from the link, how much of it each end sees, and where the
64 strongest specular and diffracted rays meet it. It gives the chances of each count from 0 to 23, and the
count is their median. It counts only on links whose mean features lie within the Mahalanobis distance that
holds 99.9% of the training links. Elsewhere the scatterers are the interactions of the 25 strongest such
rays.
"""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from som_ros.channel.contacts import contact_features
from som_ros.channel.features import cluster_features, sight_features
from som_ros.channel.mirrors import Mirrors
from som_ros.channel.placement import place_scatterers
from som_ros.channel.scheme import Link, Propagation, Route
from som_ros.channel.warm_up import echo_of, made_up_link
from som_ros.core.features import TRACED_FEATURES
from som_ros.core.files import MODELS
from som_ros.core.geometry import Array
from som_ros.core.models import Model, load_model
from som_ros.core.site import Site

BUNDLED_MODEL = MODELS / "mirrors-net.onnx"
NAME = "mirrors-net"


def network_inputs(link: Link, found: Propagation) -> dict[str, Array]:
    """A row for each cluster and each contact, and each contact's cluster."""
    traced = np.empty((len(link.clusters.cuboids), len(TRACED_FEATURES)), np.float32)
    traced[:, 0] = np.log1p(np.bincount(found.owners, minlength=len(traced)))
    traced[:, 1:] = math.log1p(len(found.owners)) - 3, Route.DIRECT.value in found.rays.routes
    contacts, indices = contact_features(link, found.rays)
    clusters = np.concatenate([cluster_features(link), sight_features(link), traced], axis=1)
    return {"clusters": clusters, "contacts": contacts, "owners": found.rays.clusters.ravel()[indices]}


class LearnedMirrors(Mirrors):
    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        self._model = load_model(model or BUNDLED_MODEL, NAME, site, "v2x")

    def move_to(self, device: str) -> None:
        self._model = Model(self._model.path, device)

    def compile(self) -> None:
        super().compile()
        link = made_up_link(self.v2x.carrier)
        self._model.run(**network_inputs(link, echo_of(link)))

    def recognise(self, link: Link, found: Propagation) -> Propagation:
        if not len(link.clusters.cuboids):
            return found
        inputs = network_inputs(link, found)
        if not len(inputs["owners"]):
            return found
        counts, novelty = self._model.run(**inputs)
        # Among surroundings unlike those that it learned, it counts worse than geometry does.
        if not novelty[0] < 1:
            return found
        scatterers, owners = place_scatterers(link, counts, (found.scatterers, found.owners))
        return replace(found, scatterers=scatterers, owners=owners)
