"""Real rclpy nodes, in processes of their own, over DDS on loopback."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import by_topic, copy_bag
from live_ros import NODE, SOM, running

from som_ros.core import topics
from som_ros.core.files import CONFIG, MESSAGES
from som_ros.core.messages import BeamPrediction, ChannelPaths, Status
from som_ros.graph.graphs import graph_outputs
from som_ros.graph.node_spec import STAGES
from som_ros.recording.bag import Bag
from som_ros.recording.codec import decode
from som_ros.recording.replay import graph_for, read_events, replay
from som_ros.recording.typestore import typestore

pytestmark = pytest.mark.usefixtures("ros")
STREAMS = "--topic=image=camera/image_raw/compressed", "--topic=depth=depth/image_raw/compressedDepth"
LOOPBACK = """<CycloneDDS><Domain><General>
<Interfaces><NetworkInterface name="lo"/></Interfaces><AllowMulticast>false</AllowMulticast></General>
<Discovery><ParticipantIndex>auto</ParticipantIndex><MaxAutoParticipantIndex>32</MaxAutoParticipantIndex>
<Peers><Peer address="127.0.0.1"/></Peers></Discovery></Domain></CycloneDDS>"""


@contextmanager
def listening(topic, type_name):
    """Gives a function that waits until the messages heard on a topic pass a check."""
    import rclpy
    from rclpy.executors import SingleThreadedExecutor

    from som_ros.nodes.messages import message_class

    context, heard = rclpy.Context(), []
    rclpy.init(context=context)
    node, executor = rclpy.create_node("listener", context=context), SingleThreadedExecutor(context=context)
    node.create_subscription(message_class(f"som_ros/msg/{type_name}"), topic, heard.append, 100)
    executor.add_node(node)

    def wait(check):
        deadline = time.monotonic() + 120
        while not (heard and check(heard[-1])):
            assert time.monotonic() < deadline, f"nothing right on {topic}"
            executor.spin_once(timeout_sec=0.1)
        return heard[-1]

    try:
        yield wait
    finally:
        node.destroy_node()
        rclpy.shutdown(context=context)


def test_the_six_nodes_in_lock_step_give_the_offline_results(street, crossroad, tmp_path, namespace):
    def keep(record):
        """Sensors drop out, so that time-outs are compared too."""
        tenths = record.time_ns // 10**8 % 100
        lost = {"camera": (4, 5), "csi": range(12, 17), next(iter(crossroad.site.v2x.terminals)): (3,)}
        return tenths not in lost.get(record.topic.split("/")[0], ())

    site = street.site.model_copy(update={"v2x": crossroad.site.v2x})
    bag = copy_bag([street, crossroad], tmp_path / "both", keep, site)
    nodes = graph_for(bag, {})
    assert {node.name for node in nodes} == STAGES.keys() - {"scan_frontend"}
    subprocess.run(
        [*SOM, "replay", bag.path, "--live", "--namespace", namespace, "-o", tmp_path / "live"],
        check=True,
        timeout=300,
    )
    offline, live = (
        by_topic(replay(bag, nodes)),
        by_topic(read_events(Bag(tmp_path / "live"), graph_outputs(nodes))),
    )
    assert offline.keys() | {topics.TRACKS} == graph_outputs(nodes).keys()
    assert {beam["status"] for beam in offline[topics.BEAM]} == set(Status)
    np.testing.assert_equal(live, offline)


def test_another_dds_stack_receives_the_beam(street, namespace):
    from dataclasses import dataclass

    from cyclonedds.core import Policy, Qos
    from cyclonedds.domain import Domain, DomainParticipant
    from cyclonedds.idl import IdlStruct, types
    from cyclonedds.sub import DataReader
    from cyclonedds.topic import Topic

    @dataclass
    class Beam(IdlStruct, typename="som_ros::msg::dds_::BeamPrediction_"):
        stamp: types.array[types.uint32, 2]
        frame: str
        status: types.uint8
        reason: str
        vehicle_id: str
        target: types.array[types.uint32, 2]
        position: types.array[types.float64, 3]
        velocity: types.array[types.float64, 3]
        angle: types.float64
        angle_std: types.float64
        beams: types.sequence[types.int32]
        probabilities: types.sequence[types.float64]
        probes: types.uint32
        weights: types.array[types.float64, 5]

    domain_id = int(os.environ.get("ROS_DOMAIN_ID", 0))
    _domain = Domain(domain_id, LOOPBACK)
    participant = DomainParticipant(domain_id)
    qos = Qos(Policy.Reliability.Reliable(10**9), Policy.History.KeepAll)
    reader = DataReader(participant, Topic(participant, f"rt/{namespace}/beam/prediction", Beam), qos)
    with (
        running(*SOM, "run", "rsu", "--site", street.site_file, "--namespace", namespace, *STREAMS),
        player(street, namespace),
        listening(f"/{namespace}/beam/prediction", "BeamPrediction") as wait,
    ):
        wait(lambda _: True)
        reader.take(100_000)  # Those that came before ROS listened too.
        samples = reader.take_iter(timeout=60 * 10**9)
        theirs = next(sample for sample in samples if isinstance(sample, Beam) and sample.beams)
        ours = wait(lambda message: message.angle == theirs.angle)
    assert (theirs.vehicle_id, theirs.beams) == (ours.vehicle_id, list(ours.beams))
    assert list(theirs.weights) == list(ours.weights)


def player(bag, namespace, *remappings):
    """Plays in real time, round and round, as sensors would."""
    values = "-p", f"bag:={bag.path}", "-p", "lock_step:=false", "-p", "loop:=true"
    return running(*NODE, "player", "--ros-args", "-r", f"__ns:=/{namespace}", *values, *remappings)


def test_som_run_rsu_serves_a_live_stream_and_stops_cleanly(street, namespace):
    with (
        running(*SOM, "run", "rsu", "--site", street.site_file, "--namespace", namespace, *STREAMS) as graph,
        player(street, namespace),
        listening(f"/{namespace}/beam/prediction", "BeamPrediction") as wait,
    ):
        beam = decode(BeamPrediction, wait(lambda message: message.status == Status.OK))
        graph.send_signal(signal.SIGINT)
        assert graph.wait(60) == 0
    assert (beam.weights[:3] > 0).all()


def test_a_calibration_latched_before_the_node_started_is_used(street, tmp_path, namespace):
    import rclpy

    from som_ros.nodes.messages import message_class
    from som_ros.nodes.qos import qos

    context, stream = rclpy.Context(), topics.DEPTH + topics.COMPRESSED_DEPTH
    rclpy.init(context=context)
    driver = rclpy.create_node("driver", namespace=namespace, context=context)
    latched = driver.create_publisher(
        message_class("sensor_msgs/msg/CameraInfo"), topics.DEPTH_INFO, qos(reliable=True, latched=True)
    )
    latched.publish(next(street.records([topics.DEPTH_INFO])).data)
    images = copy_bag([street], tmp_path / "images", lambda record: record.topic == stream)
    arguments = (
        "-r",
        f"__ns:=/{namespace}",
        "-r",
        f"{topics.DEPTH}:={stream}",
        "-p",
        f"site:={street.site_file}",
    )
    try:
        with (
            running(*NODE, "depth_frontend", "--ros-args", *arguments),
            player(images, namespace),
            listening(f"/{namespace}/depth/features", "DepthFeatures") as wait,
        ):
            assert wait(lambda message: len(message.roofs)).status == Status.OK
    finally:
        rclpy.shutdown(context=context)


def test_two_vehicles_find_each_other(crossroad, tmp_path, namespace):
    first, second = list(crossroad.site.v2x.terminals)[:2]
    bag = copy_bag(
        [crossroad], tmp_path / "two", lambda record: record.topic.split("/")[0] in (first, second)
    )

    def vehicle(name):
        from helpers import changed

        from som_ros.core.site import save_site

        save_site(
            changed(bag.site, "v2x", terminals={name: bag.site.v2x.terminals[name]}, links=[]),
            tmp_path / name,
        )
        place = "--namespace", f"{namespace}/{name}", "--topic", f"v2x=/{namespace}/shared"
        return running(*SOM, "run", "vehicle", "--site", tmp_path / name, *place)

    with (
        vehicle(first),
        vehicle(second),
        player(bag, namespace),
        listening(f"/{namespace}/{second}/channel/paths", "ChannelPaths") as wait,
    ):
        paths = decode(ChannelPaths, wait(lambda message: message.status == Status.OK))
    assert (paths.tx_id, paths.rx_id) == (second, first)
    assert len(paths.gains) > 2


@pytest.mark.parametrize(
    ("parameter", "word"),
    [("snrr:=3.0", "snrr: unknown name"), ("snr:=-1", "snr"), ("site:=nowhere", "nowhere")],
)
def test_a_node_refuses_a_bad_parameter_by_name(parameter, word):
    arguments = "csi_frontend", "--ros-args", "-p", f"site:={CONFIG / 'rsu.site.yaml'}", "-p", parameter
    result = subprocess.run([*NODE, *arguments], capture_output=True, text=True, timeout=120)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert word in result.stderr


def test_the_nodes_import_no_heavy_library():
    modules = "som_ros.nodes.live, som_ros.beam.geometric, som_ros.beam.mmff_geo, som_ros.channel.learned"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "rclpy" in loaded
    assert not {"rosbags", "matplotlib", "torch"} & set(loaded)


def test_bags_carry_the_type_hashes_that_rosidl_made():
    import json
    from pathlib import Path

    from ament_index_python import get_package_share_directory

    folder = Path(get_package_share_directory("som_ros"), "msg")
    if os.environ.get("ROS_DISTRO") == "humble":
        pytest.skip("Humble has no type hashes")
    for path in MESSAGES.glob("*.msg"):
        theirs = json.loads((folder / f"{path.stem}.json").read_text())["type_hashes"][0]["hash_string"]
        assert typestore().hash_rihs01(f"som_ros/msg/{path.stem}") == theirs


def test_the_examples_publish_csi_and_hear_its_beam(namespace):
    examples, place = CONFIG.parent / "examples", ("--ros-args", "-r", f"__ns:=/{namespace}")
    with (
        running(*SOM, "run", "rsu", "--site", CONFIG / "rsu.site.yaml", "--namespace", namespace),
        running(sys.executable, examples / "csi_publisher.py", *place),
        listening(f"/{namespace}/beam/prediction", "BeamPrediction") as wait,
        running(
            "timeout", 120, sys.executable, examples / "beam_listener.py", *place, stdout=subprocess.PIPE
        ) as listener,
    ):
        assert any(line.startswith(b"car7: beam ") for line in listener.stdout)
        beam = decode(BeamPrediction, wait(lambda message: message.angle_std < 0.06))
    assert np.sin(beam.angle) == pytest.approx(0.5 * np.sin(beam.target_ns / 2e9), abs=0.06)


def test_a_launched_node_says_when_it_has_loaded():
    arguments = "csi_frontend", "--announce", "--ros-args", "-p", f"site:={CONFIG / 'rsu.site.yaml'}"
    with running("timeout", 120, *NODE, *arguments, stderr=subprocess.PIPE, text=True) as node:
        assert any(line.startswith("csi_frontend: running, after ") for line in node.stderr)
