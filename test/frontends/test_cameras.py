from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import RSU_SITE, ns

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.messages import VehicleTruth
from som_ros.core.sensors import CameraInfo, ColourImage, DepthImage
from som_ros.frontends.box_flow import BoxFlow
from som_ros.frontends.camera import CameraFrontend, CameraSettings, box_angles
from som_ros.frontends.depth import DepthFrontend, DepthSettings, normalised_map
from som_ros.frontends.detector import Detector

FOCAL = 320 / np.tan(np.radians(50))
INFO = CameraInfo(stamp_ns=0, width=640, height=360, intrinsics=np.array([FOCAL, FOCAL, 319.5, 179.5]))


def render(*boxes, noise=0.0):
    """The depth of the road and of some boxes, each given by two opposite corners."""
    pose = RSU_SITE.rsu.depth.pose
    rays = INFO.rays(np.stack(np.meshgrid(np.arange(640), np.arange(360)), -1)) @ pose.matrix.T
    depth = np.where(rays[..., 2] < 0, -pose.position[2] / rays[..., 2], np.inf)
    for corners in boxes:
        near, far = np.sort((np.array(corners)[:, None, None] - pose.position) / rays, axis=0)
        depth = np.minimum(depth, np.where(near.max(axis=2) < far.min(axis=2), near.max(axis=2), np.inf))
    depth += np.random.default_rng(0).normal(0, noise, depth.shape)
    return DepthImage(stamp_ns=0, metres=np.where(depth < 60, depth, np.nan).astype(np.float32))


def test_equation_7():
    assert np.degrees(box_angles(np.array([[160.2, 0, 479.9, 9]]), INFO)[0]) == pytest.approx([25, 50, 75])


@pytest.mark.parametrize("zoom", [1, 2])
def test_the_bundled_detector_finds_vehicles_at_an_unseen_site(street, zoom):
    frontend, found = CameraFrontend(street.site.rsu, CameraSettings(detection_period=0)), []
    info = replace(INFO, width=640 * zoom, height=360 * zoom, intrinsics=INFO.intrinsics * zoom)
    images = street.read(topics.IMAGE + topics.COMPRESSED, ColourImage)
    for image, truth in zip(images, street.read(topics.TRUTH_VEHICLES, VehicleTruth), strict=True):
        large = replace(image, pixels=cv2.resize(image.pixels, None, fx=zoom, fy=zoom))
        boxes = frontend.step(large, info).boxes / zoom
        found += [(np.abs(boxes - box).max(axis=1) < 8).any() for box in truth.boxes if box[2] - box[0] > 30]
    assert len(found) > 20
    assert np.mean(found) > 0.7


@pytest.mark.parametrize(
    ("rsu", "settings", "period", "detections"),
    [
        ({}, {}, 0.1, 4),
        ({}, {}, 0.2, 8),
        ({}, {"send_image": True}, 0.1, 8),
        ({}, {"detection_period": 0}, 0.1, 8),
        ({"depth": None}, {}, 0.1, 8),
    ],
)
def test_optical_flow_follows_boxes_between_detections(
    street, monkeypatch, rsu, settings, period, detections
):
    frontend, calls = CameraFrontend(street.site.rsu.model_copy(update=rsu), CameraSettings(**settings)), []
    texture = cv2.resize(np.random.default_rng(0).integers(0, 255, (8, 12, 3), np.uint8), (120, 60))

    def detect(*_):
        calls.append(box)
        return np.array([box], float), np.array([0.9])

    monkeypatch.setattr(Detector, "detect", detect)
    for frame in range(8):
        pixels, box = np.full((360, 640, 3), 90, np.uint8), [50 + 12 * frame, 100, 170 + 12 * frame, 160]
        pixels[100:160, box[0] : box[2]] = texture
        found = frontend.step(ColourImage(stamp_ns=round(1e9 * (1 + frame * period)), pixels=pixels), INFO)
        assert found.boxes == pytest.approx(np.array([box]), abs=1)
    assert len(calls) == detections


def test_optical_flow_drops_a_box_whose_vehicle_has_gone():
    flow, road = BoxFlow(), np.full((360, 640, 3), 90, np.uint8)
    pixels = road.copy()
    pixels[100:160, 50:170] = np.random.default_rng(0).integers(120, 255, (60, 120, 3))
    flow.take(pixels)
    flow.start((640, 360), np.array([[50, 100, 170, 160.0]]), np.ones(1), follows_last=False)
    assert [(flow.take(each), len(flow.follow((640, 360))[0])) for each in (pixels, road)] == [
        (True, 1),
        (True, 0),
    ]
    assert not flow.take(road + 40)


def test_no_detector_is_assumed_for_a_real_camera():
    image = ColourImage(stamp_ns=0, pixels=np.zeros((360, 640, 3), np.uint8))
    with pytest.raises(SomError, match="names no detector"):
        CameraFrontend(RSU_SITE.rsu, CameraSettings()).step(image, INFO)


@pytest.mark.parametrize(("noise", "tolerance"), [(0.0, 0.12), (0.1**0.5, 0.15), (1.0, 0.35)])
def test_a_car_is_found_in_the_first_frame_and_a_house_is_not(noise, tolerance):
    image = render([(0.8, 10.1, 0), (5.2, 11.9, 1.5)], [(-30, 24, 0), (0, 30, 12)], noise=noise)
    features = DepthFrontend(RSU_SITE, DepthSettings()).step(image, INFO)
    assert features.roofs == pytest.approx(np.array([[3, 11, 1.5]]), abs=tolerance)
    assert features.clipped.tolist() == [0]


def test_a_car_that_stops_is_found_however_long_it_stands():
    frontend, kiosk = DepthFrontend(RSU_SITE, DepthSettings()), [(-8, 14, 0), (-5, 16, 2.5)]
    empty, parked = render(kiosk), render(kiosk, [(0.8, 10.1, 0), (5.2, 11.9, 1.5)])
    found = [
        frontend.step(replace(empty if i < 5 else parked, stamp_ns=ns(0.2 * i)), INFO) for i in range(30)
    ]
    assert np.round(found[0].roofs[:, 0], 0).tolist() in ([-6], [-7])
    assert np.round(found[-1].roofs[:, 0]).tolist() == [-6, 3]


@pytest.mark.parametrize(
    ("scale", "info", "cause"),
    [
        (1000, INFO, "units"),
        (0.001, INFO, "units"),
        (1, None, "camera_info has not arrived"),
        (1, replace(INFO, intrinsics=np.zeros(4)), "no focal length"),
        (1, replace(INFO, width=1280), "calibration is for 1280"),
    ],
)
def test_wrong_units_or_calibration_are_named(scale, info, cause):
    with pytest.raises(SomError, match=cause):
        DepthFrontend(RSU_SITE, DepthSettings()).step(
            DepthImage(stamp_ns=0, metres=render().metres * scale), info
        )


def test_equation_9():
    metres = np.tile(np.repeat(np.array([2, 4, 6, np.nan], np.float32), 56), (224, 1))
    assert normalised_map(metres)[0, ::56].tolist() == [0, 0.5, 1, 1]
