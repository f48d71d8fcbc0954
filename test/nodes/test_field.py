"""Nodes as a pole meets them: managed, watched, starved, flooded and killed."""

import shutil
import signal
import time
from array import array
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import RSU_SITE, V2X_SITE, changed, copy_bag
from live_ros import NODE, SOM, running

from som_ros.core import topics
from som_ros.core.files import CONFIG
from som_ros.core.messages import BeamPrediction, CameraFeatures, Status
from som_ros.core.site import save_site
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.codec import decode, read_time

pytestmark = pytest.mark.usefixtures("ros")


def rsu(site_file, namespace, *options):
    return running(*SOM, "run", "rsu", "--site", site_file, "--namespace", namespace, *options)


def test_the_nodes_start_themselves_obey_their_manager_and_stop_on_sigterm(probe, namespace, tmp_path):
    site_file = Path(shutil.copy(CONFIG / "rsu.site.yaml", tmp_path))
    beams = probe.rig.listen(topics.BEAM, BeamPrediction)

    def next_angle():
        probe.rig.wait_until(time.monotonic() + 0.3)
        beams.clear()
        return probe.until(lambda: [m.angle for _, m in beams if m.status != Status.INVALID], probe.sound)[0]

    with rsu(site_file, namespace) as graph:
        before = next_angle()
        assert not probe.change("beam_predictor", number=1)  # An active node cannot be configured.
        assert probe.change("beam_predictor", "deactivate")
        probe.until(lambda: probe.status("beam_predictor").message == "the node is inactive")
        beams.clear()
        count = int(probe.value("csi_frontend", "/csi count"))
        probe.until(lambda: int(probe.value("csi_frontend", "/csi count")) > count + 5, probe.sound)
        assert not beams
        turned = RSU_SITE.rsu.beam_array.model_dump() | {"rpy": (0, 0.2, 1.6708)}
        save_site(changed(RSU_SITE, "rsu", beam_array=turned), site_file)
        assert all(probe.change("beam_predictor", label) for label in ("cleanup", "configure", "activate"))
        assert next_angle() == pytest.approx(before - 0.09, abs=0.02)
        probe.until(lambda: beams[-1][1].reason == "its input has stopped")
        graph.send_signal(signal.SIGTERM)
        assert graph.wait(60) == 0


def test_silent_mismatched_and_misnamed_topics_are_told_apart(probe, namespace, capfd):
    from std_msgs.msg import String

    probe.rig.node.create_publisher(String, topics.DEPTH, 1)
    with rsu(CONFIG / "rsu.site.yaml", namespace, "--reliable"):
        probe.until(lambda: "QoS is incompatible" in probe.status("csi_frontend").message, probe.sound)
        probe.until(lambda: "it is a std_msgs/msg/String" in probe.status("depth_frontend").message)
        probe.until(
            lambda: "image_raw is silent: nobody publishes it" in probe.status("camera_frontend").message
        )
        assert probe.status("csi_frontend").level == b"\x02"
    assert f"/{namespace}/csi is silent: its QoS is incompatible" in capfd.readouterr().err


def test_a_lone_vehicle_asks_for_lan_and_a_corrected_clock_is_in_step(
    probe, crossroad, namespace, tmp_path, capfd
):
    name, terminal = next(iter(crossroad.site.v2x.terminals.items()))
    own = {name: terminal.model_dump() | {"clock_offsets": {"lidar": 37.0}}}
    save_site(changed(crossroad.site, "v2x", terminals=own, links=[]), tmp_path / "car.yaml")
    pose, scan = (
        next(crossroad.records([f"{name}/{port}"]))._replace(topic=port)
        for port in (topics.ODOMETRY, topics.POINTS)
    )

    def drive():
        now_ns = time.time_ns()
        probe.rig.send([pose.stamped(now_ns), scan.stamped(now_ns + 37 * 10**9)])

    place = "--namespace", namespace, "--topic", "v2x=shared"
    with running(*SOM, "run", "vehicle", "--site", tmp_path / "car.yaml", *place):
        probe.until(lambda: int(probe.value("channel_model", "shared count") or 0) > 10, drive)
        probe.until(lambda: "network:=lan" in probe.status("channel_model").message, drive)
        assert "out of step" not in probe.status("lidar_frontend").message
    assert "no other vehicle is heard: network:=lan" in capfd.readouterr().err


def test_the_parameter_file_can_put_som_run_on_simulated_time(probe, namespace, tmp_path):
    (tmp_path / "params.yaml").write_text("/**: {ros__parameters: {use_sim_time: true, rpm: 600}}")
    with rsu(CONFIG / "rsu.site.yaml", namespace, "--params", tmp_path / "params.yaml"):
        probe.until(lambda: probe.status("csi_frontend").name)
    ours = [each for each in probe.diagnostics if each.status[0].name.startswith(f"/{namespace}/")]
    assert {read_time(each.header.stamp) for each in ours} == {0}  # Nobody publishes /clock.


def test_the_shipped_profile_loses_no_720p_frame(street, tmp_path):
    from som_ros.bench.live import live_rsu
    from som_ros.bench.timing import apart

    with write_bag(
        slow := tmp_path / "slow", street.site
    ) as writer:  # At 3 Hz, which a busy machine can serve.
        for record in street.records(list(street.types)):
            writer.copy(record.stamped(3 * record.time_ns)._replace(time_ns=3 * record.time_ns))
    figures = apart(64, live_rsu, slow, 6)  # Fast DDS reads one profile in a process's life.
    assert (figures["samples"] >= 20, figures["frames_lost"]) == (True, 0)


def test_a_flood_is_cut_to_the_newest_and_viewers_get_pictures(probe, street, namespace):
    from som_ros.bench.frames import to_and_fro

    slots = {}
    for record in street.records([topic for topic in street.types if topic.startswith(("camera", "csi"))]):
        slots.setdefault(record.time_ns, []).append(record)
    stream, seen = (
        to_and_fro(list(slots.values()), 10_000, 10),
        probe.rig.listen(topics.CAMERA_FEATURES, CameraFeatures),
    )

    def send():
        probe.rig.send(next(stream))

    with rsu(street.site_file, namespace, "--topic", f"image={street.stream_of(topics.IMAGE)}"):
        probe.until(lambda: seen and seen[-1][1].status == Status.OK, send)
        seen.clear()
        flood = [next(r for r in next(stream) if r.topic.startswith(topics.IMAGE)) for _ in range(12)]
        probe.rig.send(flood)
        probe.until(lambda: seen and read_time(seen[-1][1].header.stamp) >= flood[-1].time_ns, send)
        assert sum(read_time(m.header.stamp) <= flood[-1].time_ns for _, m in seen) < len(flood)
        probe.until(lambda: int(probe.value("camera_frontend", "compressed drops") or 0) >= 1)
        assert float(probe.value("camera_frontend", "latency_p99_ms")) > 0

        pictures = probe.subscribe(topics.ANNOTATED, "sensor_msgs/msg/Image")
        markers = probe.subscribe(topics.BEAM_MARKERS, "visualization_msgs/msg/MarkerArray")
        probe.until(lambda: pictures and any(len(each.markers[0].points) == 3 for each in markers), send)
        assert (pictures[0].width, pictures[0].height) == (640, 360)


def test_a_recorder_that_is_killed_leaves_what_it_had_a_second_before(
    probe, street, namespace, tmp_path, som
):
    bag = copy_bag([street], tmp_path / "csi", lambda record: record.topic == topics.CSI)
    beams = probe.rig.listen(topics.BEAM, BeamPrediction)
    values = (
        "-p",
        f"bag:={bag.path}",
        "-p",
        "lock_step:=false",
        "-p",
        "rate:=0.1",
        "-p",
        f"record:={tmp_path / 'out'}",
    )
    with (
        rsu(bag.site_file, namespace),
        running(*NODE, "player", "--ros-args", "-r", f"__ns:=/{namespace}", *values) as player,
    ):
        probe.until(lambda: len({read_time(m.target) for _, m in beams if m.status != Status.INVALID}) > 2)
        sent = {(m.vehicle_id, read_time(m.header.stamp)) for _, m in beams[-10:]}
        probe.rig.wait_until(time.monotonic() + 1.0)
        player.kill()
    assert not (tmp_path / "out/metadata.yaml").exists()
    assert sent <= {
        (beam.vehicle_id, beam.stamp_ns) for beam in Bag(tmp_path / "out").read(topics.BEAM, BeamPrediction)
    }
    assert som("convert", "rosbag", tmp_path / "out", "-o", tmp_path / "mended")[0] == 0


def test_live_nodes_take_poses_and_mounts_from_tf_and_publish_their_own(probe, namespace, tmp_path):
    pytest.importorskip("tf2_msgs", reason="tf2_msgs is not on PyPI; it comes with a ROS installation")
    from foreign_bags import WALL_Y, autoware

    from som_ros.core.messages import LidarFeatures
    from som_ros.nodes.messages import message_class
    from som_ros.nodes.qos import qos

    save_site(
        changed(
            V2X_SITE, "v2x", terminals={"ego": {"antenna": (1, 0, 2), "lidar": {"frame": "velodyne_top"}}}
        ),
        tmp_path / "car.yaml",
    )
    static, *drive = autoware(topic="points", scans=200)
    latched = probe.rig.node.create_publisher(
        message_class(static.type_name), topics.TF_STATIC, qos(reliable=True, latched=True)
    )
    latched.publish(static.data)
    stream = (item._replace(topic=topics.TF) if item.topic == "tf" else item for item in drive)
    scans, mounts = (
        probe.rig.listen("own", LidarFeatures),
        probe.subscribe(topics.TF_STATIC, static.type_name, latched=True),
    )
    with (
        running(
            *SOM,
            "run",
            "vehicle",
            "--site",
            tmp_path / "car.yaml",
            "--namespace",
            namespace,
            "--topic",
            "v2x=own",
        ),
        rsu(CONFIG / "rsu.site.yaml", namespace),
    ):
        probe.until(
            lambda: sum(m.status == Status.OK for _, m in scans) > 3,
            lambda: probe.rig.send(next(stream) for _ in range(3)),
        )
        camera = probe.until(
            lambda: [t for m in mounts for t in m.transforms if t.child_frame_id.endswith("/camera")]
        )[0]
    assert np.abs(decode(LidarFeatures, scans[-1][1]).points[:, 1] - WALL_Y).max() < 0.02
    assert (camera.header.frame_id, camera.transform.translation.z) == ("map", 6.0)


def test_a_replay_in_real_time_waits_for_nodes_that_start_late(street, namespace, tmp_path, probe):
    bag = copy_bag([street], tmp_path / "csi", lambda r: r.topic == topics.CSI and r.time_ns < 1000.15e9)
    with running(
        *NODE,
        "player",
        "--ros-args",
        "-r",
        f"__ns:=/{namespace}",
        "-p",
        f"bag:={bag.path}",
        "-p",
        "lock_step:=false",
    ):
        probe.until(lambda: probe.rig.node.count_publishers(f"/{namespace}/csi"))
        with rsu(bag.site_file, namespace, "--reliable"):
            # The node's own count, as its first answers may be sent before it has found the probe.
            total = str(bag.count([topics.CSI]))
            assert probe.until(lambda: probe.value("csi_frontend", "/csi count") == total)


def test_a_large_field_reaches_rclpy_as_one_array():
    from som_ros.nodes.messages import fill

    message = fill(SimpleNamespace(data=array("B")), {"data": np.arange(200, dtype=np.uint8)})
    assert message.data == array("B", range(200))
