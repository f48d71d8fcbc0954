"""`som run` with a detector that does not answer until the test lets it."""

import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from foreign_bags import record
from helpers import RSU_SITE, changed
from live_ros import running

from som_ros.core import topics
from som_ros.core.sensors import CameraInfo, ColourImage
from som_ros.core.site import save_site
from som_ros.recording.codec import read_time

pytestmark = pytest.mark.usefixtures("ros")
# It stalls on a white image, says so by one file, and goes on once there is another.
STALLING = """
import pathlib, sys, time
from som_ros.cli.main import main
from som_ros.frontends.detector import Detector
detect, gate = Detector.detect, pathlib.Path(sys.argv[1])
def stalling(self, pixels, confidence):
    if pixels.all():
        gate.touch()
        while not gate.with_name("go").exists():
            time.sleep(0.05)
    return detect(self, pixels, confidence)
Detector.detect = stalling
sys.exit(main(sys.argv[2:]))
"""
JPEG = topics.IMAGE + "/compressed"
INFO = CameraInfo(stamp_ns=0, width=64, height=36, intrinsics=np.array([40, 40, 31.5, 17.5]))


def test_it_holds_up_neither_a_beam_nor_another_camera(probe, tmp_path, namespace, monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(request.path.parents[1]), prepend=":")
    cameras = {"detector": "bundled", "other_cameras": {"north": RSU_SITE.rsu.camera.model_dump()}}
    save_site(changed(RSU_SITE, "rsu", depth=None, **cameras), site := tmp_path / "site.yaml")
    beams, gate = probe.subscribe(topics.BEAM, "som_ros/msg/BeamPrediction"), tmp_path / "gate"
    own, north = (
        probe.subscribe(prefix + topics.CAMERA_FEATURES, "som_ros/msg/CameraFeatures")
        for prefix in ("", "north/")
    )

    def show(prefix, grey):
        image = ColourImage(stamp_ns=time.time_ns(), pixels=np.full((36, 64, 3), grey, np.uint8))
        info = replace(INFO, stamp_ns=image.stamp_ns)
        probe.rig.send([record(prefix + topics.CAMERA_INFO, info), record(prefix + JPEG, image)])

    def since(heard):
        return [each for each in heard if read_time(each.header.stamp) > stalled_ns]

    arguments = "run", "rsu", "--site", site, "--namespace", namespace, "--scheme", "plain_schemes:Noting"
    arguments += f"--topic=image={JPEG}", f"--topic=north/image=north/{JPEG}"
    with running(sys.executable, "-c", STALLING, gate, *arguments):
        try:
            probe.until(lambda: own and beams, lambda: (show("", 0), probe.sound()))
            first_ns = time.time_ns()
            probe.until(gate.exists, lambda: show("", 255))
            stalled_ns = time.time_ns()
            probe.until(
                lambda: len(since(beams)) > 4 and since(north), lambda: (show("north/", 0), probe.sound())
            )
            assert read_time(own[-1].header.stamp) < first_ns
        finally:
            (gate.parent / "go").touch()
        probe.until(lambda: read_time(own[-1].header.stamp) > first_ns)
        assert not since(own)  # The late boxes have their image's stamp.
