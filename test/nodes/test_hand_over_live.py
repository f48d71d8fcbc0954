"""Two poles as processes in namespaces of their own, on the wall clock."""

import os
import time
from pathlib import Path

import numpy as np
from foreign_bags import record
from live_ros import running
from pole_sites import NOISE_DB, site_of

from som_ros.core import topics
from som_ros.core.messages import BeamReport, VehiclePosition
from som_ros.core.site import save_site
from som_ros.graph.graphs import rsu_graph


def test_live_poles_share_tracks_hand_a_vehicle_over_and_outlast_each_other(ros, probe, namespace, tmp_path):
    from som_ros.nodes.live import node_command

    save_site(site := site_of("a", "b", name=namespace), tmp_path / "site.yaml")
    beams = {pole: probe.subscribe(f"{pole}/{topics.BEAM}", "som_ros/msg/BeamPrediction") for pole in "ab"}
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])

    def start(pole):
        node = rsu_graph(site, {"beam_predictor": {"scheme": "pole_sites:Sharing"}}, {}, pole)[-1]
        command = node_command(node, f"{namespace}/{pole}", {"site": str(tmp_path / "site.yaml")})
        return running(*command, env=os.environ | {"PYTHONPATH": path})

    def drive(**snrs_db):
        known = {"stamp_ns": time.time_ns(), "frame": "map", "vehicle_id": "car"}
        for pole, snr_db in snrs_db.items():
            powers = {"beams": np.zeros(1), "powers_db": np.array([snr_db + NOISE_DB]), "absolute": True}
            fix = VehiclePosition(**known, position=np.array([20.0, 10, 0]), accuracy=1.0)
            messages = {topics.REPORT: BeamReport(**known, **powers), topics.POSITION: fix}
            probe.rig.send(record(f"{pole}/{topic}", message) for topic, message in messages.items())

    def named(poles):
        return all(map(beams.get, poles)) and {b.serving_pole for pole in poles for b in beams[pole][-3:]}

    def value(pole, key):
        return probe.value(f"{pole}/beam_predictor", key)

    with start("a"):
        with start("b"):
            probe.until(lambda: named("ab") == {"a"}, lambda: drive(a=30, b=-5))
            probe.until(lambda: named("ab") == {"b"}, lambda: drive(a=-5, b=30))
            probe.until(
                lambda: [value(pole, "shared by") for pole in "ab"] == ["b", "a"], lambda: drive(a=-5, b=30)
            )
            assert value("a", "pole b") == "heard"
        probe.until(lambda: named("a") == {"a"} and "silent" in value("a", "pole b"), lambda: drive(a=-5))
