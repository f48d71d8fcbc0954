"""A live replay of a bag whose sensors are placed by TF."""

import subprocess
import sys

import numpy as np
import pytest
from foreign_bags import autoware, tf, write_ros2
from helpers import SECOND, V2X_SITE, by_topic, changed, first_frames, ns
from live_ros import SOM
from scipy.spatial.transform import Rotation

from som_ros.core import topics
from som_ros.core.geometry import Pose
from som_ros.core.messages import Status
from som_ros.core.sensors import OPTICAL_AXES
from som_ros.graph.graphs import graph_outputs
from som_ros.graph.node_spec import STAGES
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.replay import graph_for, read_events, replay

pytestmark = pytest.mark.usefixtures("ros")


@pytest.fixture(scope="module")
def bag(street, tmp_path_factory):
    """A car with poses on /tf, and later a pole whose cameras are on /tf, not where its site file says."""
    wrong = {"position": (3, -9, 5), "rpy": (0, 0.4, 1.2)}
    v2x = changed(V2X_SITE, "v2x", terminals={"ego": {"antenna": (1, 0, 2), "lidar": wrong}}).v2x
    site = changed(street.site, "rsu", camera=wrong, depth=wrong).model_copy(update={"v2x": v2x})
    seen = list(filter(first_frames(5), street.records(street.types)))
    optical = Pose(quaternion=Rotation.from_matrix(OPTICAL_AXES).as_quat())
    links = (site.frame, "camera", street.site.rsu.camera.pose), ("camera", "camera_optical", optical)
    repeats = [tf((time_ns - ns(0)) / SECOND - 0.01, *links) for time_ns in {r.time_ns for r in seen}]
    path = tmp_path_factory.mktemp("tf") / "bag"
    with write_bag(path, site) as writer:
        records = *autoware("velodyne_top", "ego/points", 3), *repeats, *seen
        for record in sorted(records, key=lambda each: each.time_ns):
            writer.copy(record)
    return Bag(path)


def test_live_nodes_place_sensors_as_offline_ones_do(bag, tmp_path, namespace):
    pytest.importorskip("tf2_msgs", reason="tf2_msgs is not on PyPI; it comes with a ROS installation")
    nodes, command = graph_for(bag, {}), [*SOM, "replay", bag.path, "--live", "--namespace", namespace]
    assert {node.name for node in nodes} == STAGES.keys() - {"scan_frontend"}
    subprocess.run([*command, "-o", tmp_path / "live"], check=True, timeout=300)
    offline = by_topic(replay(bag, nodes))
    for topic in topics.BEAM, topics.DEPTH_FEATURES, topics.LIDAR_FEATURES:
        assert Status.OK in {message["status"] for message in offline[topic]}
    np.testing.assert_equal(by_topic(read_events(Bag(tmp_path / "live"), graph_outputs(nodes))), offline)


def replayed_without_tf2(path, namespace, output):
    code = (
        "import runpy, sys; sys.modules['tf2_msgs'] = None; runpy.run_module('som_ros.cli', {}, '__main__')"
    )
    arguments = "replay", path, "--live", "--namespace", namespace, "-o", output
    return subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=300
    )


def test_a_converted_bag_needs_no_tf2_msgs(som, tmp_path, namespace):
    source = write_ros2(tmp_path / "in", autoware("velodyne_top", scans=3))
    assert som("convert", "rosbag", source, "-o", tmp_path / "bag")[0] == 0
    assert replayed_without_tf2(tmp_path / "bag", namespace, tmp_path / "live").returncode == 0
    nodes = graph_for(converted := Bag(tmp_path / "bag"), {})
    live = read_events(Bag(tmp_path / "live"), graph_outputs(nodes))
    assert "tf_static" in converted.types
    np.testing.assert_equal(by_topic(live), by_topic(replay(converted, nodes)))


def test_without_tf2_msgs_the_replay_is_refused_and_not_run_without_its_tf(bag, tmp_path, namespace):
    done = replayed_without_tf2(bag.path, namespace, tmp_path / "live")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert "without tf2_msgs" in done.stderr
    assert not (tmp_path / "live").exists()
