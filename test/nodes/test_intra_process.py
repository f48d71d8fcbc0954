"""Results that pass between the nodes of one process."""

import time
from contextlib import contextmanager

import plain_schemes
import pytest
from helpers import RSU_SITE
from pole_sites import site_of

from som_ros.core import topics
from som_ros.core.messages import CameraFeatures, DepthFeatures
from som_ros.core.site import save_site
from som_ros.graph.arguments import NO_STATE, Network
from som_ros.graph.graphs import rsu_graph

pytestmark = pytest.mark.usefixtures("ros")


@contextmanager
def nodes_at(site, folder, namespace, names):
    from som_ros.nodes.live import node_command
    from som_ros.nodes.process import ros
    from som_ros.nodes.stage_node import StageNode

    save_site(site, folder / "site.yaml")
    shared = {"site": str(folder / "site.yaml"), "state": NO_STATE}
    specs = rsu_graph(site, {"beam_predictor": {"scheme": f"{plain_schemes.__name__}:Noting"}}, {})
    commands = {spec.name: node_command(spec, namespace, shared) for spec in specs if spec.name in names}
    with ros():
        nodes = [
            StageNode(name, Network.LOCAL, cli_args=command[command.index("--ros-args") :])
            for name, command in commands.items()
        ]
        for node in nodes:
            node.take_directly(nodes)
        try:
            yield nodes
        finally:
            for node in nodes:
                node.destroy_node()


def test_of_the_frames_that_have_waited_only_each_sensors_newest_is_handled(tmp_path, namespace):
    import rclpy

    names = "camera_frontend", "depth_frontend", "beam_predictor"
    with nodes_at(RSU_SITE, tmp_path, namespace, names) as (camera, depth, predictor):
        handled = []
        predictor._runner.receive = lambda port, value: handled.append((port, value.stamp_ns))
        for stamp_ns in range(1, 6):
            camera._run(lambda at=stamp_ns: [(topics.CAMERA_FEATURES, CameraFeatures(stamp_ns=at))])
            depth._run(lambda at=stamp_ns: [(topics.DEPTH_FEATURES, DepthFeatures(stamp_ns=at))])
        camera._flush()
        deadline = time.monotonic() + 30
        while not handled and time.monotonic() < deadline:
            rclpy.spin_once(predictor, timeout_sec=0.1)
        assert handled == [(topics.CAMERA_FEATURES, 5), (topics.DEPTH_FEATURES, 5)]


def test_a_pole_that_hears_what_it_shares_is_not_called_from_within_itself(tmp_path, namespace):
    with nodes_at(site_of("a", "b"), tmp_path, namespace, ["beam_predictor"]) as (predictor,):
        assert predictor._spec.inputs.keys() & predictor._spec.outputs.keys()
        assert not any(sender.local for sender in predictor._senders.values())


def test_a_result_that_is_finished_while_the_process_stops_is_no_error():
    from rclpy.node import Node

    from som_ros.nodes.intra_process import Mailbox
    from som_ros.nodes.process import ros, spin

    steps = []

    def slow_step():
        steps.append("begun")
        time.sleep(1.0)  # The other thread stops meanwhile.
        mailbox.waiting.append((len, CameraFeatures(stamp_ns=1)))
        mailbox.deliver()
        steps.append("passed on")

    def check():
        if steps:
            raise KeyboardInterrupt

    with ros():
        taker, sender = Node("taker"), Node("sender")
        mailbox = Mailbox(taker)
        sender.create_timer(0.01, slow_step)
        spin([[taker], [sender]], check)
    assert steps[-1] == "passed on"
