"""Real cameras: distorting lenses, other sizes and other encodings."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from foreign_bags import record
from helpers import RSU_SITE, image_message

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.messages import CameraFeatures
from som_ros.core.sensors import CameraInfo, DepthImage
from som_ros.frontends.depth import DepthFrontend, DepthSettings
from som_ros.frontends.lens import LensSettings, calibration_for, pinhole_boxes
from som_ros.graph.graphs import rsu_graph
from som_ros.recording.codec import decode
from som_ros.recording.images import decode_colour
from som_ros.views.overlay import annotated

PLAIN = CameraInfo(stamp_ns=0, width=640, height=360, intrinsics=np.array([400.0, 410, 325, 175]))
LENSES = {
    "plumb_bob": [-0.28, 0.08, 0.001, -0.002, 0.0],
    "rational_polynomial": [0.5, -0.1, 0.001, 0.0, 0.01, 0.8, 0.02, 0.0],
    "equidistant": [-0.03, 0.01, 0.0, 0.0],
}


def photographed(info, plane):
    """OpenCV's own forward model, for (n, 2) points at a depth of 1."""
    fx, fy, cx, cy = info.intrinsics
    project = cv2.fisheye.projectPoints if info.model == "equidistant" else cv2.projectPoints
    points = np.column_stack([plane, np.ones(len(plane))])[None]
    return project(
        points, np.zeros(3), np.zeros(3), np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), info.distortion
    )[0].reshape(-1, 2)


@pytest.mark.parametrize("model", LENSES)
def test_a_box_through_a_lens_has_its_true_bearings(model):
    info = replace(PLAIN, model=model, distortion=np.array(LENSES[model]))
    info = decode(CameraInfo, record("info", info).message())
    outline = photographed(info, np.array([(0.6, 0.15), (0.7, 0.1), (0.8, 0.15), (0.7, 0.2)])) + 0.5
    box = np.append(outline.min(axis=0), outline.max(axis=0))
    (found,), ideal = pinhole_boxes(box[None], info)

    def plane(camera, corners):
        return ((corners.reshape(2, 2) - 0.5 - camera.intrinsics[2:]) / camera.intrinsics[:2]).ravel()

    assert plane(ideal, found) == pytest.approx([0.6, 0.1, 0.8, 0.2], abs=0.002)
    assert abs(plane(info, box)[2] - 0.8) > 0.05


def roofs(site, image, info, **settings):
    return DepthFrontend(site, DepthSettings(**settings)).step(image, info).roofs


@pytest.fixture(scope="module")
def scene(street):
    image = next(street.read(topics.DEPTH + topics.COMPRESSED_DEPTH, DepthImage))
    info = next(street.read(topics.DEPTH_INFO, CameraInfo))
    found = roofs(street.site, image, info)
    return image, info, found[np.linalg.norm(found[:, :2] - street.site.rsu.depth.position[:2], axis=1) < 18]


def farthest(wanted, found):
    assert len(wanted) > 1
    return np.linalg.norm(wanted[:, None] - found, axis=2).min(axis=1).max()


def test_depth_through_a_lens_puts_vehicles_where_they_are(street, scene):
    image, info, wanted = scene
    bent = replace(info, model="equidistant", distortion=np.zeros(4))
    fx, fy, cx, cy = info.intrinsics
    plane = (np.dstack(np.meshgrid(range(info.width), range(info.height))) - [cx, cy]) / [fx, fy]
    angles = np.linalg.norm(plane, axis=2, keepdims=True).clip(1e-9, 1.5)
    source = (plane * np.tan(angles) / angles * [fx, fy] + [cx, cy]).astype(np.float32)
    warped = replace(
        image, metres=cv2.remap(image.metres, source, None, cv2.INTER_NEAREST, borderValue=np.nan)
    )
    assert farthest(wanted, roofs(street.site, warped, bent)) < 0.5
    assert farthest(wanted, roofs(street.site, warped, info)) > 1.0
    assert farthest(wanted, roofs(street.site, image, bent, rectified=True)) == 0


@pytest.mark.parametrize("size", [(1280, 720), (424, 238)])
def test_depth_of_another_size_may_share_the_colour_images_calibration(street, scene, size):
    image, info, wanted = scene
    resized = replace(image, metres=cv2.resize(image.metres, size, interpolation=cv2.INTER_NEAREST_EXACT))
    assert farthest(wanted, roofs(street.site, resized, info)) < 0.4


def test_binning_and_cropping_move_the_calibration():
    message = record("info", PLAIN).message()
    message.binning_x = message.binning_y = 2
    message.roi.x_offset, message.roi.width, message.roi.height = 40, 600, 360
    info = calibration_for(np.zeros((180, 300)), decode(CameraInfo, message), LensSettings())
    assert info.intrinsics.tolist() == [200, 205, 142.25, 87.25]


@pytest.mark.parametrize(
    ("topic", "rectified"), [("/zed/image_rect_color", True), ("/direct/image_raw", False)]
)
def test_a_topics_name_says_if_it_is_rectified(topic, rectified):
    assert rsu_graph(RSU_SITE, {}, {"image": topic})[0].settings.rectified is rectified


@pytest.mark.parametrize("encoding", ["yuv422", "yuv422_yuy2", "nv12", "nv21", "rgb16", "bgra16", "8UC3"])
def test_other_encodings_give_the_same_colour(encoding):
    red, green, blue, y, u, v = 200, 100, 50, 122, 91, 175  # One colour, and BT.601's values for it.
    planes = {"nv12": [u, v], "nv21": [v, u]}
    pixel = {
        "yuv422": np.uint8([[u, y], [v, y]]),
        "yuv422_yuy2": np.uint8([[y, u], [y, v]]),
        "rgb16": np.uint16([[red, green, blue]] * 2) * 16,  # A sensor of 12 bits.
        "bgra16": np.uint16([[blue, green, red, 255]] * 2) * 257,
        "8UC3": np.uint8([[blue, green, red]] * 2),
    }
    if encoding in planes:
        message = image_message(np.uint8([[y] * 4] * 4 + [planes[encoding] * 2] * 2), encoding, 3)
        message.height = 4
    else:
        message = image_message(np.tile(pixel[encoding], (4, 2, 1)), encoding, 4, big_endian=True)
    pixels = decode_colour(message)
    assert (pixels.shape, np.abs(pixels - np.array([red, green, blue])).max() <= 2) == ((4, 4, 3), True)


def test_float_depth_in_millimetres_is_refused_until_its_scale_is_given(street, scene):
    image, info, wanted = scene
    millimetres = replace(image, metres=1000 * image.metres)
    with pytest.raises(SomError, match="units"):
        roofs(street.site, millimetres, info)
    assert farthest(wanted, roofs(street.site, millimetres, info, scale=0.001)) < 0.01


@pytest.mark.parametrize("model", LENSES)
def test_the_overlay_shows_a_spot_where_its_features_project_it(model):
    lens = replace(PLAIN, model=model, distortion=np.array(LENSES[model]))
    plane, frame = np.array([[0.4, 0.3]]), np.zeros((360, 640, 3), np.uint8)
    (spot,) = photographed(lens, plane)
    cv2.circle(frame, np.round(spot).astype(int).tolist(), 4, (255, 255, 255), cv2.FILLED)

    def shown(camera):
        seen = CameraFeatures(stamp_ns=0, width=640, height=360, intrinsics=camera.intrinsics)
        return np.argwhere(annotated(frame, 640, RSU_SITE.rsu, seen, [], lens=lens)[..., 0] > 127).mean(
            axis=0
        )[::-1]

    _, ideal = pinhole_boxes(np.zeros((0, 4)), lens)
    projected = plane[0] * ideal.intrinsics[:2] + ideal.intrinsics[2:]
    assert np.linalg.norm(projected - spot) > 3
    assert shown(ideal) == pytest.approx(projected, abs=0.8)
    assert shown(lens.rectified()) == pytest.approx(spot, abs=0.8)  # As with `rectified: true`.
