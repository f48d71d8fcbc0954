"""Compiling the stages' kernels, or loading them, before anything waits for a node."""

from __future__ import annotations

from collections.abc import Collection

from som_ros.core.settings import validate
from som_ros.core.site import Site
from som_ros.graph.graphs import vehicle_graph

COMPILED_NODES = ("lidar_frontend", "channel_model")
_CAR = {"antenna": [0, 0, 2], "lidar": {"position": [0, 0, 2], "rpy": [0, 0, 0]}}
_SITE = {"format_version": 1, "name": "warm-up", "v2x": {"carrier": 28e9, "terminals": {"car": _CAR}}}


def warm_up(names: Collection[str] = COMPILED_NODES) -> None:
    """A stage runs its kernels as it is built, but one whose mounts come from TF is built in a callback."""
    site = validate(Site, _SITE, "the warm-up's site")
    for node in vehicle_graph(site, {}, {}, ""):
        if node.name in names:
            node.runner(site)
