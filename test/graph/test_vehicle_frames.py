"""Scans and poses are placed by the frames that they name."""

import numpy as np
import pytest
from drives import (
    IMU,
    LAYOUTS,
    MOUNT,
    OUSTER,
    SCANS,
    assert_right,
    base,
    clouds,
    features,
    links,
    odometry,
    site_with,
    velocity,
    wall_error,
)
from foreign_bags import FAR, LIDAR
from helpers import V2X_SITE, changed

from som_ros.core.geometry import Pose
from som_ros.core.messages import Status
from som_ros.core.transforms import mount_values
from som_ros.graph.graphs import vehicle_graph
from som_ros.graph.pipeline import Pipeline


@pytest.mark.parametrize("layout", LAYOUTS)
def test_scans_and_poses_are_placed_by_the_frames_that_they_name(layout):
    lidar, *streams = LAYOUTS[layout]()
    assert_right(features(*streams, site=site_with(lidar)))


def level(time):
    return Pose.from_rpy(base(time).position, (0, 0, base(time).yaw))


def corrected(time):
    """An odom that started 500 m back, which a localiser turns about the vehicle by 0.1 degrees each time."""
    turn = Pose.from_rpy((0, 0, 0), (0, 0, 0.002 * np.sin(1234 * time)))
    return base(time) @ turn @ base(time).inverse @ Pose(FAR - [500, 0, 0])


MOVING_TF = {
    "a pitching body on its footprint": lambda t: (
        ("map", "base_footprint", level(t)),
        ("base_footprint", "base_link", Pose.from_rpy((0, 0, 0), (0, 0.03 * np.sin(t), 0))),
    ),
    "a localiser's corrections": lambda t: (
        ("map", "odom", corrected(t)),
        ("odom", "base_link", Pose(FAR - [500, 0, 0]).inverse @ base(t)),
    ),
    "a vehicle whose frame is named like a fixed one": lambda t: (("map", "visual_odom", base(t)),),
    "a map that hangs from the vehicle": lambda t: (("base_link", "map", base(t).inverse),),
}


@pytest.mark.parametrize("layout", MOVING_TF)
def test_the_velocity_from_tf_is_that_of_the_whole_chain(layout):
    moving = [links(*MOVING_TF[layout](t), time=t)[0] for t in np.arange(-0.7, 0.9, 0.02)]
    frame = "visual_odom" if "named like" in layout else "base_link"
    scans = features(moving, clouds(""), site=site_with(antenna=[0, 0, 0], frame=frame))
    assert {each.status for each in scans} == {Status.OK}
    np.testing.assert_allclose(
        [each.velocity for each in scans], [velocity(base, t) for t in SCANS], atol=0.5
    )


def test_another_vehicles_link_of_the_same_name_places_nothing():
    terminals = site_with().model_dump()["v2x"]["terminals"]
    terminals["bus"] = {"antenna": (0, 0, 3), "lidar": mount_values(IMU)}
    site, events = (
        changed(V2X_SITE, "v2x", terminals=terminals),
        [*links(("base_link", "lidar", IMU)), *odometry()],
    )
    events = sorted(events + clouds("lidar"), key=lambda event: event.time_ns)
    assert_right([e.message for e in Pipeline(site, vehicle_graph(site, {}, {}, "ego")[:1]).run(events)])


def test_a_roadside_lidar_is_placed_by_its_frame_in_the_map():
    pole = base(0) @ LIDAR
    site = site_with(mount_values(IMU), pose=mount_values(base(0)))
    scans = features(links(("map", "hesai", pole)), clouds("hesai", lambda _: pole), site=site)
    assert wall_error(scans) < 0.02
    assert scans[0].origin == pytest.approx(pole.position, abs=1e-3)


@pytest.mark.parametrize(
    ("streams", "ends"),
    [
        (
            lambda: (odometry(), links(OUSTER), clouds("os_lidar")),
            ("os_lidar", "base_link", "child_frame: os_sensor"),
        ),
        (lambda: (odometry(child="imu"), links(("kit", "imu", IMU)), clouds("")), ("imu", "base_link")),
        (lambda: (odometry(frame="odom"), links(MOUNT), clouds("")), ("odom", "map")),
    ],
    ids=["cloud", "odometry's child", "odometry's parent"],
)
def test_a_known_frame_that_cannot_be_connected_is_invalid_and_names_both_ends(streams, ends):
    scans = features(*streams())
    assert [each.status for each in scans] == [Status.INVALID] * len(SCANS)
    assert all(end in each.reason for each in scans for end in ends)
