"""The launch files, under upstream's `ros2 launch`."""

import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import by_topic, copy_bag, first_frames
from live_ros import bound_sockets, is_loopback, running, two_hosts

from som_ros.core.files import CONFIG
from som_ros.graph.graphs import graph_outputs, read_parameters
from som_ros.recording.bag import Bag
from som_ros.recording.replay import graph_for, read_events, replay

# From the repository's root, `import launch` would find our own folder of that name.
pytest.importorskip("launch_ros", reason="upstream launch is not on PyPI; it comes with a ROS installation")
pytestmark = pytest.mark.skipif(not shutil.which("ros2"), reason="the ros2 command is not installed")
NAMESPACE = f"launch_{os.getpid()}"


def launch(name, *arguments):
    return ["ros2", "launch", "som_ros", f"{name}.launch.py", *arguments]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("rsu", "site namespace params network image camera_info depth depth_info csi"),
        ("vehicle", "site vehicle namespace params network points odom v2x"),
        ("replay", "bag rate loop record namespace params network site"),
    ],
)
def test_arguments_are_declared_and_described(name, arguments):
    out = subprocess.run(launch(name, "--show-args"), capture_output=True, text=True, check=True).stdout
    assert all(f"'{argument}':" in out for argument in arguments.split())
    assert "no description given" not in out


@pytest.mark.parametrize("name", ["street", "crossroad"])
def test_a_launched_replay_records_the_offline_results(request, tmp_path, name):
    bag = copy_bag([request.getfixturevalue(name)], tmp_path / "2024 é", first_frames(5))
    (tmp_path / "params.yaml").write_text("beam_predictor: {ros__parameters: {horizon: 0.2, max_wait: 0}}")
    arguments = "bag:=2024 é", "record:=out", "rate:=0", "params:=params.yaml", f"namespace:={NAMESPACE}"
    subprocess.run(launch("replay", *arguments), cwd=tmp_path, check=True, timeout=300)
    nodes = graph_for(bag, read_parameters(tmp_path / "params.yaml"))
    np.testing.assert_equal(
        by_topic(read_events(Bag(tmp_path / "out"), graph_outputs(nodes))), by_topic(replay(bag, nodes))
    )


@pytest.mark.parametrize(
    ("name", "argument", "words"),
    [("replay", "bag:=nowhere", "not a rosbag2 folder"), ("rsu", "site:=nowhere.yaml", "nowhere.yaml")],
)
def test_a_bad_file_fails_the_launch_before_any_node_starts(name, argument, words):
    result = subprocess.run(launch(name, argument), capture_output=True, text=True, timeout=120)
    assert result.returncode
    assert words in result.stdout + result.stderr
    assert "process started" not in result.stdout


@pytest.mark.parametrize(("arguments", "is_local"), [((), True), (("network:=lan",), False)])
def test_the_network_reaches_every_node_and_launch_binds_nothing(arguments, is_local):
    command = launch("vehicle", f"site:={CONFIG / 'vehicle.site.yaml'}", *arguments)
    with (
        two_hosts() as (host, _),
        running(*host, *command, stop=signal.SIGINT, stdout=subprocess.PIPE, text=True) as graph,
    ):
        waiting = {"lidar_frontend", "channel_model"}
        while waiting:
            line = next(graph.stdout)
            waiting -= {name for name in waiting if name in line and "WARN" in line}
        sockets = bound_sockets(host)
    assert graph.pid not in {pid for _, pid in sockets}
    assert len({pid for address, pid in sockets if not is_loopback(address)}) == (0 if is_local else 2)


@pytest.mark.parametrize(
    ("name", "remapping", "taken", "sent"),
    [
        ("rsu", "csi:=radio/csi", "radio/csi", "beam/prediction"),
        ("vehicle", "points:=top/points", "top/points", "channel/paths"),
    ],
)
def test_a_deployment_comes_up_with_its_topics_and_stops_cleanly(name, remapping, taken, sent):
    import rclpy

    arguments = f"site:={CONFIG / f'{name}.site.yaml'}", f"namespace:={NAMESPACE}", remapping
    process = subprocess.Popen(
        launch(name, *arguments), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    context = rclpy.Context()
    rclpy.init(context=context)
    try:
        node, deadline = rclpy.create_node("probe", context=context), time.monotonic() + 120
        while not (
            node.count_subscribers(f"/{NAMESPACE}/{taken}") and node.count_publishers(f"/{NAMESPACE}/{sent}")
        ):
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.2)
    finally:
        rclpy.shutdown(context=context)
        process.send_signal(signal.SIGINT)
        out = process.communicate(timeout=60)[0]
    assert process.returncode == 0
    assert "process has died" not in out


def test_a_node_that_is_killed_comes_back_and_serves(tmp_path):
    import psutil

    place, examples = ("--ros-args", "-r", f"__ns:=/{NAMESPACE}"), CONFIG.parent / "examples"
    with (
        running(
            *launch("rsu", f"site:={CONFIG / 'rsu.site.yaml'}", f"namespace:={NAMESPACE}"), stop=signal.SIGINT
        ) as graph,
        running(sys.executable, examples / "csi_publisher.py", *place),
        running(
            "timeout", 120, sys.executable, examples / "beam_listener.py", *place, stdout=subprocess.PIPE
        ) as listener,
    ):
        assert any(b": beam " in line for line in listener.stdout)
        (victim,) = (p for p in psutil.Process(graph.pid).children() if "__node:=csi_frontend" in p.cmdline())
        victim.kill()
        assert any(b"its input has stopped" in line for line in listener.stdout)
        assert any(b": beam " in line for line in listener.stdout)
