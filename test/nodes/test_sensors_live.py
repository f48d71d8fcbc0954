"""A pole's LiDAR, further sensors, a scheme's own topic and vision_msgs, through the nodes."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from foreign_bags import pole_scan, record
from helpers import by_topic, changed, csi, first_frames, plane_waves
from live_ros import NODE, SOM, running
from plain_schemes import BARE_SITE, CUBOID, MOUNT, objects

from som_ros.core import topics
from som_ros.core.geometry import Pose
from som_ros.core.messages import Status
from som_ros.core.sensors import Cloud, Detections2D, Detections3D
from som_ros.core.site import save_site
from som_ros.graph.graphs import graph_outputs
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.codec import decode, message_type
from som_ros.recording.replay import graph_for, read_events, replay

pytestmark = pytest.mark.usefixtures("ros")
SCHEME = "plain_schemes:WithRadar"
NOT_ON_PYPI = "vision_msgs is not on PyPI; it comes with a ROS installation"


@pytest.fixture(autouse=True)
def _schemes_on_the_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)


def pole_bag(street, path, *, with_detections):
    rsu, pose = street.site.rsu, Pose.from_rpy(**MOUNT)
    further = {"other_cameras": {"twin": rsu.camera.model_dump()}, "lidar": MOUNT}
    site = changed(street.site, "rsu", camera=None, depth=None, **further)
    points = pose.to_local(pole_scan(pose, CUBOID))
    box = {"boxes": np.array([[10.0, 20, 50, 40]]), "scores": np.array([0.7]), "classes": ("car",)}
    with write_bag(path, site) as bag:
        for each in filter(first_frames(4), street.records(street.types)):
            if each.topic == topics.CSI or each.topic == topics.CAMERA_INFO or not with_detections:
                bag.copy(each._replace(topic=each.topic.replace("camera/", "twin/camera/")))
            if each.topic == topics.CAMERA_INFO:
                stamp_ns = each.stamp_ns
                bag.write(topics.POINTS, stamp_ns + 105 * 10**6, Cloud(stamp_ns=stamp_ns, points=points))
                bag.write("radar/points", stamp_ns, Cloud(stamp_ns=stamp_ns, points=points[:5]))
                if with_detections:
                    bag.write(topics.DETECTIONS, stamp_ns, objects(stamp_ns))
                    bag.write("twin/camera/detections", stamp_ns, Detections2D(stamp_ns=stamp_ns, **box))
    return Bag(path)


@pytest.mark.parametrize("with_detections", [False, True])
def test_the_nodes_give_the_offline_results(street, tmp_path, namespace, with_detections):
    if with_detections:
        pytest.importorskip("vision_msgs", reason=NOT_ON_PYPI)
    bag = pole_bag(street, tmp_path / "bag", with_detections=with_detections)
    arguments = "replay", bag.path, "--live", "--namespace", namespace, "--scheme", SCHEME
    subprocess.run([*SOM, *arguments, "-o", tmp_path / "live"], check=True, timeout=300)
    nodes = graph_for(bag, {}, SCHEME)
    offline = by_topic(replay(bag, nodes))
    assert offline.keys() == graph_outputs(nodes).keys() - {topics.DEPTH_SURVEY}
    assert offline.keys() > {topics.OUTLINES, topics.LIDAR_SURVEY, topics.TRACKS}
    assert (
        offline["twin/camera/features"][-1]["status"] == offline[topics.OUTLINES][-1]["status"] == Status.OK
    )
    np.testing.assert_equal(by_topic(read_events(Bag(tmp_path / "live"), graph_outputs(nodes))), offline)
    assert not list(Path(os.environ["ROS_HOME"]).glob("som_ros"))


def test_without_vision_msgs_what_needs_it_is_refused(street, tmp_path, namespace):
    def refusal(*arguments):
        code = "import runpy, sys; sys.modules['vision_msgs'] = None; "
        code += "runpy.run_module('som_ros.cli', {}, '__main__')"
        command = [sys.executable, "-c", code, *arguments, "--namespace", namespace]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == 1
        return done.stderr

    assert "without vision_msgs" in refusal(
        "replay", pole_bag(street, tmp_path / "bag", with_detections=True).path, "--live"
    )
    save_site(changed(BARE_SITE, "rsu", detections={"radar": None}), tmp_path / "site.yaml")
    assert "radar/detections, a vision_msgs" in refusal("run", "rsu", "--site", tmp_path / "site.yaml")


def pole(tmp_path, namespace):
    save_site(BARE_SITE, site := tmp_path / "site.yaml")
    return running(*SOM, "run", "rsu", "--site", site, "--namespace", namespace, "--scheme", SCHEME)


def test_detections_come_back_as_tracks(probe, tmp_path, namespace):
    pytest.importorskip("vision_msgs", reason=NOT_ON_PYPI)
    heard = probe.subscribe(topics.TRACK_DETECTIONS, message_type(Detections3D, ""))
    markers = probe.subscribe(topics.TRACK_MARKERS, "visualization_msgs/msg/MarkerArray")
    with pole(tmp_path, namespace):
        probe.until(
            lambda: heard and markers,
            lambda: probe.rig.send([record(topics.DETECTIONS, objects(time.time_ns()))]),
        )
    assert decode(Detections3D, heard[-1]).cuboids[0] == pytest.approx(CUBOID)
    assert heard[-1].detections[0].id == "7"
    assert heard[-1].detections[0].results[0].pose.covariance[[0, 1, 6, 7]] == pytest.approx(
        [0.04, 0.01, 0.01, 0.09]
    )


def test_estimates_and_alarms_reach_diagnostics_and_estimates_outlast_the_process(probe, tmp_path, namespace):
    def knock():
        probe.rig.send([record(topics.CSI, csi(plane_waves([(0.2, 0, 1)]), time.time_ns(), "knocked"))])

    def count():
        return int(probe.value("beam_predictor", "messages") or 0)

    with pole(tmp_path, namespace) as first:
        probe.until(lambda: probe.status("beam_predictor").message == "the camera has moved", knock)
        assert all(probe.change("beam_predictor", step) for step in ("deactivate", "cleanup", "configure"))
        probe.until(lambda: probe.status("beam_predictor").message == "the node is inactive")
        before = count()
    assert first.returncode == 0 and before > 0
    probe.rig.wait_until(time.monotonic() + 0.3)
    probe.diagnostics.clear()
    with pole(tmp_path, namespace):
        assert probe.until(count) == before

    (file,) = Path(os.environ["ROS_HOME"]).glob("som_ros/*/rsu/beam_predictor.json")
    file.write_text(file.read_text().replace(f'"count": {before}', '"count": -1'))
    parameters = (
        "-p",
        f"site:={tmp_path / 'site.yaml'}",
        "-p",
        f"scheme:={SCHEME}",
        "-r",
        f"__ns:=/{namespace}",
    )
    with running(*NODE, "beam_predictor", "--ros-args", *parameters):
        probe.until(file.with_suffix(".damaged").exists)


def test_a_user_without_a_home_gets_a_node_that_keeps_no_estimates(probe, tmp_path, namespace):
    save_site(BARE_SITE, site := tmp_path / "site.yaml")
    program = "import pwd; pwd.getpwuid = lambda uid: {}[uid]; from som_ros.cli.main import main; main()"
    environment = {name: value for name, value in os.environ.items() if name not in ("HOME", "ROS_HOME")}
    command = "run", "rsu", "--site", site, "--namespace", namespace, "--scheme", SCHEME
    options = {"env": environment | {"ROS_LOG_DIR": str(tmp_path / "log")}, "cwd": tmp_path}
    with running(
        sys.executable, "-c", program, *command, stderr=subprocess.PIPE, text=True, **options
    ) as node:
        probe.until(
            lambda: probe.value("beam_predictor", "messages") not in (None, "", "0"),
            lambda: probe.rig.send([record(topics.CSI, csi(plane_waves([(0.2, 0, 1)]), time.time_ns()))]),
        )
    assert "no home" in node.communicate()[1]
    assert {path.name for path in tmp_path.iterdir()} == {"site.yaml", "log"}
