import numpy as np
import pytest
from helpers import assert_refused, of_type, wall

from som_ros.core.messages import ChannelPaths, LidarFeatures, Status
from som_ros.core.sensors import Odometry
from som_ros.recording.bag import Bag
from som_ros.recording.replay import graph_for, replay


def replayed(path, kind):
    return of_type((event.message for event in replay(Bag(path), graph_for(Bag(path), {}))), kind)


def test_the_real_snapshots_views_stay_apart(som, real_data, tmp_path):
    status, out, _ = som("convert", "synthsom", real_data / "synthsom/v2i_snapshot80", "-o", tmp_path / "bag")
    assert (status, "skipped 2 depth images, which have no scale" in out) == (0, True)
    assert {"bs/camera/image_raw/compressed", "veh/front_camera/image_raw/compressed"} < set(
        Bag(tmp_path / "bag").types
    )
    links = replayed(tmp_path / "bag", ChannelPaths)
    assert [(link.tx_id, link.rx_id) for link in links] == [("bs", "bs_receiver"), ("veh", "veh_receiver")]
    assert all(len(link.gains) for link in links)


@pytest.fixture
def views(tmp_path):
    road = np.array([(x, y, -0.3) for x in range(-20, 20) for y in range(-9, 9)])
    for view, side in ("bs", 10), ("Car 1", -10):  # The car faces the other way.
        (folder := tmp_path / "in" / view / "lidar_data").mkdir(parents=True)
        for snapshot in 9, 10:
            np.savetxt(
                folder / f"snapshot{snapshot}_pointcloud.txt",
                np.vstack([road, wall((-9, side), (9, side), 4)]),
            )
    return tmp_path / "in"


def test_poses_put_the_views_in_one_frame_with_a_link(som, views, tmp_path):
    rows = "\ufeffyaw;view;snapshot;x;y;z", "0;bs;;0;0;0.3", "", "3.14159;Car 1;9;15;0;0.3"
    table = "\r\n".join([*rows, "3.14159;Car 1;10;14.5;0;0.3", ""])
    (tmp_path / "poses.csv").write_text(table, "utf-8", newline="")
    assert (
        som("convert", "synthsom", views, "--poses", tmp_path / "poses.csv", "-o", tmp_path / "bag")[0] == 0
    )
    scans = replayed(tmp_path / "bag", LidarFeatures)
    assert np.vstack([scan.points for scan in scans])[:, 1] == pytest.approx(10, abs=0.02)
    assert sorted(scan.velocity[0] for scan in scans) == pytest.approx([-10, -10, 0, 0])
    assert [link.status for link in replayed(tmp_path / "bag", ChannelPaths)] == [Status.OK] * 2


@pytest.mark.parametrize(
    ("rows", "word"), [("bs,0,0,0,0", "Car_1"), ("bs,0,0,0,90\nCar 1,9,0,0,0", "radians")]
)
def test_poses_that_will_not_do_are_refused(som, views, tmp_path, rows, word):
    (tmp_path / "poses.csv").write_text(f"view,x,y,z,yaw\n{rows}\n")
    assert_refused(
        som("convert", "synthsom", views, "--poses", tmp_path / "poses.csv", "-o", tmp_path / "bag"), word
    )


@pytest.mark.parametrize(
    ("column", "value", "word"), [("pitch_deg", 5, "pitch_deg"), ("qw", 1, "qw"), ("snapshot", 9.5, "whole")]
)
def test_a_pose_or_time_in_another_form_is_refused(som, views, tmp_path, column, value, word):
    (poses := tmp_path / "poses.csv").write_text(
        f"view,x,y,z,yaw,{column}\nbs,0,0,0,0,\nCar 1,9,0,0,0,{value}\n"
    )
    assert_refused(som("convert", "synthsom", views, "--poses", poses, "-o", tmp_path / "bag"), word)


def test_poses_that_are_several_snapshots_apart_give_the_velocities(som, views, tmp_path):
    rows = "view,x,y,z,yaw,snapshot", "Car 1,15,0,0,0,10", "Car 1,16,0,0,0.02,12", "bs,0,0,0,0"
    (poses := tmp_path / "poses.csv").write_text("\n".join(rows))
    assert som("convert", "synthsom", views, "--poses", poses, "-o", tmp_path / "bag")[0] == 0
    (motion,) = Bag(tmp_path / "bag").read("Car_1/odom", Odometry)
    assert [*motion.linear, *motion.angular] == pytest.approx([10, 0, 0, 0, 0, 0.2])
