"""Signs, headings and heights in what the front-ends send, through their stages."""

import numpy as np
import pytest
from helpers import RSU_SITE, V2X_SITE, changed, ns, wall

from som_ros.core import topics
from som_ros.core.geometry import Pose
from som_ros.core.messages import Event
from som_ros.core.models import Model
from som_ros.core.sensors import CameraInfo, Cloud, ColourImage, DepthImage, Odometry
from som_ros.graph.graphs import rsu_graph, vehicle_graph
from som_ros.graph.pipeline import Pipeline

INFO = CameraInfo(stamp_ns=ns(0), width=640, height=360, intrinsics=np.array([270, 270, 319.5, 179.5]))


def last_features(site, node, inputs):
    events = [Event(topic, message.stamp_ns, message) for topic, message in inputs]
    return [e.message for e in Pipeline(site, [node]).run(events) if e.topic != topics.DEPTH_SURVEY][-1]


def test_a_turning_vehicles_antenna_swings_outwards_and_its_body_turns_with_it():
    speed, rate, yaw = 8.0, 0.5, 0.6  # The antenna is 1.2 m ahead of the axle.

    def odometry(time):
        turned = rate * time
        on_circle = speed / rate * np.array([np.sin(turned), 1 - np.cos(turned), 0])
        pose = Pose.from_rpy((0, 0, 0), (0, 0, yaw)) @ Pose.from_rpy(on_circle, (0, 0, turned))
        twist = {"linear": np.array([speed, 0, 0]), "angular": np.array([0, 0, rate])}
        return topics.ODOMETRY, Odometry(stamp_ns=ns(time), frame="map", pose=pose, **twist)

    cloud = topics.POINTS, Cloud(stamp_ns=ns(0), points=wall((15, -5), (15, 5)))
    inputs = [*map(odometry, np.arange(-10, 1) / 50), cloud]
    scan = last_features(V2X_SITE, vehicle_graph(V2X_SITE, {}, {}, "")[0], inputs)
    ahead, left = np.array([[np.cos(yaw), np.sin(yaw), 0], [-np.sin(yaw), np.cos(yaw), 0]])
    assert scan.velocity == pytest.approx(speed * ahead + 1.2 * rate * left, abs=0.1)
    assert scan.body == pytest.approx([*(1.4 * ahead + [0, 0, 0.75]), 4.6, 1.85, 1.5, yaw])


@pytest.mark.parametrize(("road_height", "yaw"), [(0.0, 0.4), (35.0, -0.3)])
def test_depth_gives_a_slanted_cars_cuboid_on_a_road_at_any_height(road_height, yaw):
    mount = {"position": (0, 0, road_height + 6), "rpy": (0, 0.45, np.pi / 2)}
    site = changed(RSU_SITE, "rsu", road_height=road_height, camera=None, depth=mount)
    car = Pose.from_rpy((3, 11, road_height), (0, 0, yaw)).inverse @ site.rsu.depth.pose
    rays = INFO.rays(np.stack(np.meshgrid(np.arange(640), np.arange(360)), -1)) @ car.matrix.T
    corners = np.array([(-2.2, -0.9, 0), (2.2, 0.9, 1.5)])[:, None, None]
    near, far = np.sort((corners - car.position) / rays, axis=0)
    metres = np.where(near.max(axis=2) < far.min(axis=2), near.max(axis=2), -6 / rays[..., 2])
    image = DepthImage(
        stamp_ns=ns(0), metres=np.where((metres > 0) & (metres < 60), metres, np.nan).astype("f4")
    )
    inputs = [(topics.DEPTH_INFO, INFO), (topics.DEPTH, image)]
    (cuboid,) = last_features(site, rsu_graph(site, {}, {})[0], inputs).cuboids
    assert cuboid[:6] == pytest.approx([3, 11, road_height + 0.75, 4.4, 1.8, 1.5], abs=0.3)
    assert np.sin(cuboid[6] - yaw) == pytest.approx(0, abs=0.05)


def test_a_detector_is_given_red_green_and_blue_from_0_to_1(monkeypatch):
    given, run, site = [], Model.run, changed(RSU_SITE, "rsu", detector="bundled")

    def network(model, images):
        given.append(images)
        return run(model, images=images)

    monkeypatch.setattr(Model, "run", network)
    image = ColourImage(stamp_ns=ns(0), pixels=np.full((360, 640, 3), (255, 51, 0), np.uint8))
    last_features(site, rsu_graph(site, {}, {})[0], [(topics.CAMERA_INFO, INFO), (topics.IMAGE, image)])
    assert given[-1][0, :, 96, 160] == pytest.approx([1, 0.2, 0])
