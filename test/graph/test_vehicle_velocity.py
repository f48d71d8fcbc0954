"""Odometry's twist is checked against its poses."""

import numpy as np
import pytest
from drives import (
    SCANS,
    TWISTS,
    assert_right,
    base,
    clouds,
    features,
    odometry,
    velocity,
)
from helpers import ns
from scipy.spatial.transform import Rotation

from som_ros.core.geometry import Pose
from som_ros.core.messages import Status
from som_ros.core.sensors import Odometry
from som_ros.core.trajectory import Trajectory


@pytest.mark.parametrize("period", [0.02, 0.1])
@pytest.mark.parametrize("kind", TWISTS)
def test_a_wrong_twist_gives_way_to_the_poses(kind, period):
    scans = features(odometry(stated=TWISTS[kind], ticks=np.arange(-0.75, 0.9, period)), clouds(""))
    assert_right(scans, speed_error=0.25)


def followed(poses, linear):
    trajectory = Trajectory()
    for index, pose in enumerate(poses):
        trajectory.add(Odometry(stamp_ns=ns(index / 10), pose=pose, linear=np.array(linear, float)))
        yield trajectory.at(ns(index / 10)).linear


def test_a_right_twist_is_kept_under_noisy_poses():
    noise = np.random.default_rng(0).normal(0, 0.1, (100, 3))
    north = Rotation.from_euler("z", np.pi / 2).as_quat()
    found = list(followed([Pose(noise[n] + [0, n, 0], north) for n in range(100)], [10, 0, 0]))
    np.testing.assert_array_equal(found[5:], [[10, 0, 0]] * 95)


@pytest.mark.parametrize("held", [2, 5, 10])
def test_a_right_twist_is_kept_when_poses_repeat_a_slower_fix(held):
    found = list(followed([Pose(np.array([n - n % held, 0.0, 0])) for n in range(30)], [10, 0, 0]))
    np.testing.assert_array_equal(found, [[10, 0, 0]] * 30)


@pytest.mark.parametrize("linear", [(10, 0, 0), (0, 0, 0)])
def test_a_localisers_jump_is_no_velocity(linear):
    found = list(followed([Pose(np.array([n, 2.0 * (n > 10), 0])) for n in range(25)], linear))
    np.testing.assert_allclose(found[1:], [[10, 0, 0]] * 24, atol=0.01)


def test_the_first_scan_waits_for_a_velocity_or_says_that_it_has_none():
    first = clouds("")[:1]
    (found,) = features(odometry(stated=TWISTS["zero"], ticks=SCANS[:2]), first)
    assert found.status == Status.OK
    assert found.velocity == pytest.approx(velocity(base, SCANS[0]), abs=0.5)
    (found,) = features(odometry(stated=TWISTS["zero"], ticks=SCANS[:1]), first)
    assert (found.status, "velocity" in found.reason) == (Status.DEGRADED, True)
