import numpy as np
import pytest
from helpers import ns

from som_ros.core.geometry import Pose, azimuth_elevation, cuboid_distances, directions_of
from som_ros.core.sensors import CameraInfo, Odometry
from som_ros.core.trajectory import Trajectory


def test_positive_pitch_looks_down_and_positive_yaw_left():
    forward = Pose.from_rpy((0, 0, 0), (0, 0.5, np.pi / 2)).matrix[:, 0]
    assert forward == pytest.approx([0, np.cos(0.5), -np.sin(0.5)])


def test_poses_compose_and_invert_at_map_scale():
    parent, child = Pose.from_rpy((1e5, -1e5, 3), (0.1, 0.2, 2)), Pose.from_rpy((1, 2, 3), (1, 0, -1))
    point = np.array([4.0, 5, 6])
    assert (parent @ child).apply(point) == pytest.approx(parent.apply(child.apply(point)), abs=1e-8)
    assert parent.to_local(parent.apply(point)) == pytest.approx(point, abs=1e-8)


def test_angles_and_directions_are_inverse():
    assert azimuth_elevation(np.array([0.0, 1, 1])) == pytest.approx([np.pi / 2, np.pi / 4])
    assert azimuth_elevation(directions_of(np.array([-2.0, 0.3]))) == pytest.approx([-2, 0.3])


def test_distance_to_a_turned_cuboid():
    cuboid = np.array([[0, 0, 1, 4, 2, 2, np.pi / 2]])
    points = np.array([[0, 1.9, 1], [0, 5, 1], [4, 0, 6]])
    assert cuboid_distances(points, cuboid)[:, 0] == pytest.approx([0, 3, 5])


def test_a_point_on_the_left_and_above_is_in_the_upper_left_of_the_image():
    info = CameraInfo(stamp_ns=0, width=200, height=100, intrinsics=np.array([100.0, 100, 100, 50]))
    assert info.project(np.array([10.0, 2, 1])) == pytest.approx([80, 40])
    assert info.rays(np.array([80.0, 40])) == pytest.approx([1, 0.2, 0.1])


def test_a_pose_is_interpolated_the_short_way_round():
    trajectory = Trajectory()
    for time, x, yaw in (0.1, 2, -3.0), (0.0, 0, 3.0):
        trajectory.add(Odometry(stamp_ns=ns(time), pose=Pose.from_rpy((x, 0, 0), (0, 0, yaw))))
    pose = trajectory.at(ns(0.05)).pose
    assert pose.position == pytest.approx([1, 0, 0])
    assert abs(pose.yaw) == pytest.approx(np.pi)


def test_a_pose_is_carried_on_only_briefly():
    trajectory = Trajectory()
    north = Pose.from_rpy((0, 0, 0), (0, 0, np.pi / 2))
    trajectory.add(Odometry(stamp_ns=ns(0), pose=north, linear=np.array([10.0, 0, 0])))
    assert trajectory.at(ns(0.1)).pose.position == pytest.approx([0, 1, 0])
    assert trajectory.at(ns(0.3)) is None
