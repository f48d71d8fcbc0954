"""Compiling the stages' kernels, or loading them, before anything waits for a node."""

from __future__ import annotations

from collections.abc import Collection

from som_ros.core.settings import validate
from som_ros.core.site import Site
from som_ros.frontends.box_flow import BoxFlow
from som_ros.graph.graphs import rsu_graph, vehicle_graph

COMPILED_NODES = (
    "camera_frontend",
    "csi_frontend",
    "depth_frontend",
    "scan_frontend",
    "beam_predictor",
    "lidar_frontend",
    "channel_model",
)
_MOUNT = {"position": [0, 0, 2], "rpy": [0, 0, 0]}
_POLE = {
    **dict.fromkeys(("camera", "depth", "lidar"), _MOUNT),
    "csi_array": {**_MOUNT, "antennas": 8, "carrier": 3.5e9},
    "beam_array": {**_MOUNT, "antennas": 32, "carrier": 28e9},
}
_V2X = {"carrier": 28e9, "terminals": {"car": {"antenna": [0, 0, 2], "lidar": _MOUNT}}}
_SITE = {"format_version": 1, "name": "warm-up", "rsu": _POLE, "v2x": _V2X}


def warm_up(names: Collection[str] = COMPILED_NODES) -> None:
    """A stage runs its kernels as it is built, but one whose mounts come from TF is built in a callback."""
    site = validate(Site, _SITE, "the warm-up's site")
    for node in *rsu_graph(site, {}, {}), *vehicle_graph(site, {}, {}, ""):
        if node.name in names and node.name in COMPILED_NODES:
            node.runner(site)
    if "camera_frontend" in names:  # It has none without a detector, which is not worth loading for this.
        BoxFlow()
