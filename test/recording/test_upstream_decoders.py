"""Our decoders against ROS's own, which exist only inside a ROS installation."""

import numpy as np
import pytest
from helpers import cloud_points

from som_ros.core.geometry import Pose
from som_ros.recording.images import decode_colour, decode_depth

RNG = np.random.default_rng(0)


def upstream(name):
    return pytest.importorskip(
        name, reason=f"{name} is not on PyPI; it comes with a ROS installation", exc_type=ImportError
    )


def test_clouds_as_sensor_msgs_py_reads_them():
    point_cloud2 = upstream("sensor_msgs_py.point_cloud2")
    from sensor_msgs.msg import PointField
    from std_msgs.msg import Header

    layout = (
        ("ring", 0, PointField.UINT16),
        ("x", 4, PointField.FLOAT32),
        ("y", 8, PointField.FLOAT64),
        ("z", 16, PointField.FLOAT32),
    )
    fields = [PointField(name=name, offset=offset, datatype=kind, count=1) for name, offset, kind in layout]
    cloud = point_cloud2.create_cloud(
        Header(), fields, [(3, np.nan, 0, 0), *((1, *p) for p in RNG.normal(size=(50, 3)))]
    )
    cloud.is_dense = False
    theirs = point_cloud2.read_points(cloud, ["x", "y", "z"], skip_nans=True)
    assert cloud_points(cloud).tolist() == [list(point) for point in theirs.tolist()]


def test_rotations_as_tf_transformations_makes_them():
    transformations = upstream("tf_transformations")
    for rpy in RNG.uniform(-3, 3, (20, 3)):
        quaternion = np.array(transformations.quaternion_from_euler(*rpy))
        assert abs(Pose.from_rpy((0, 0, 0), rpy).quaternion @ quaternion) == pytest.approx(1)
        assert Pose(np.zeros(3), quaternion).matrix == pytest.approx(
            transformations.quaternion_matrix(quaternion)[:3, :3]
        )


@pytest.mark.parametrize(
    ("encoding", "channels"),
    [
        ("rgb8", 3),
        ("bgr8", 3),
        ("rgba8", 4),
        ("bgra8", 4),
        ("mono8", 1),
        ("bayer_rggb8", 1),
        ("bayer_gbrg8", 1),
    ],
)
def test_colour_as_cv_bridge_converts_it(encoding, channels):
    bridge = upstream("cv_bridge").CvBridge()
    message = bridge.cv2_to_imgmsg(RNG.integers(0, 256, (8, 12, channels), np.uint8).squeeze(), encoding)
    assert (decode_colour(message) == bridge.imgmsg_to_cv2(message, "rgb8")).all()


def test_depth_and_compression_as_cv_bridge_writes_them():
    bridge = upstream("cv_bridge").CvBridge()
    millimetres, bgr = RNG.integers(1, 60000, (8, 12), np.uint16), RNG.integers(0, 256, (8, 12, 3), np.uint8)
    assert decode_depth(bridge.cv2_to_imgmsg(millimetres, "16UC1")) == pytest.approx(millimetres / 1000)
    assert decode_depth(bridge.cv2_to_imgmsg(np.float32(millimetres / 7), "32FC1")) == pytest.approx(
        millimetres / 7
    )
    assert (decode_colour(bridge.cv2_to_compressed_imgmsg(bgr, "png")) == bgr[..., ::-1]).all()
