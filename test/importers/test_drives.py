"""A drive's frames and mounts, through the converter and through a bag's own TF."""

import shutil
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
from drives import (
    IMU,
    LAYOUTS,
    MOUNT,
    OUSTER,
    SCANS,
    TICKS,
    TWISTS,
    assert_right,
    base,
    clouds,
    in_os_lidar,
    links,
    odometry,
    replayed,
    site_with,
    sweeps,
    velocity,
    wall_error,
)
from foreign_bags import FAR, LIDAR, record, write_ros2
from helpers import changed, ns
from release.reading import BAGS

from som_ros.core.geometry import Pose
from som_ros.core.messages import Status
from som_ros.core.site import save_site
from som_ros.core.transforms import mount_values
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.placement import depends_on_tf


def converted(som, tmp_path, *streams):
    events = sorted(chain(*streams), key=lambda event: event.time_ns)
    records = [record(topic.lstrip("/"), message)._replace(time_ns=time) for topic, time, message in events]
    status, out, err = som("convert", "rosbag", write_ros2(tmp_path / "in", records), "-o", tmp_path / "out")
    assert status == 0, err
    return Bag(tmp_path / "out"), out


def test_a_converted_drive_is_deskewed_with_the_velocity_of_its_poses(som, tmp_path):
    moving = odometry(lambda t: base(t) @ IMU, child="imu", stated=TWISTS["zero"])
    fixed = links(("base_link", "lidar", LIDAR), ("base_link", "imu", IMU))
    scans = replayed(converted(som, tmp_path, fixed, moving, list(sweeps(0)))[0])
    assert ({each.status for each in scans}, wall_error(scans) < 0.03) == ({Status.OK}, True)
    assert scans[-1].antenna.position - scans[-1].origin == pytest.approx([0, 0, 0.2], abs=0.01)
    assert scans[-1].velocity == pytest.approx(velocity(lambda t: base(t) @ LIDAR, SCANS[-1]), abs=0.3)


def test_a_correction_in_a_converted_bags_site_file_outranks_its_tf(som, tmp_path):
    bag, _ = converted(som, tmp_path, links(("base_link", "lidar", IMU)), odometry(), clouds("lidar"))
    terminals = bag.site.model_dump()["v2x"]["terminals"]
    terminals["ego"]["lidar"] |= mount_values(LIDAR)
    save_site(changed(bag.site, "v2x", terminals=terminals), tmp_path / "right.yaml")
    assert wall_error(replayed(Bag(bag.path, tmp_path / "right.yaml"))) < 0.03


def test_the_converter_guesses_no_mount_for_a_frame_that_tf_cannot_connect(som, tmp_path):
    bag, out = converted(som, tmp_path, links(OUSTER), odometry(), clouds("os_lidar", in_os_lidar))
    assert "TF does not connect os_lidar to base_link" in out
    assert {each.status for each in replayed(bag)} == {Status.INVALID}


@pytest.mark.parametrize("has_odometry", [True, False])
def test_a_fixed_frame_that_hangs_from_the_lidar_becomes_the_sites(som, tmp_path, has_odometry):
    """As KISS-ICP publishes by default."""

    def near(time):
        return Pose(-FAR) @ base(time) @ LIDAR

    moving = [links(("lidar", "odom_lidar", near(t).inverse), time=t)[0] for t in TICKS]
    moving += odometry(near, "odom_lidar", "lidar", TWISTS["zero"]) if has_odometry else []
    bag, _ = converted(som, tmp_path, links(("base_link", "lidar", LIDAR)), moving, list(sweeps(0)))
    scans = [replace(each, origin=each.origin + FAR) for each in replayed(bag)]
    assert (bag.site.frame, wall_error(scans) < 0.05) == ("odom_lidar", True)
    assert scans[-1].velocity == pytest.approx(velocity(lambda t: base(t) @ LIDAR, SCANS[-1]), abs=0.5)


def test_a_correction_still_holds_in_a_bag_that_the_release_converted(som, tmp_path):
    bag = Bag(shutil.copytree(BAGS / "converted-drive", tmp_path / "raised"))
    before = replayed(bag)[0].ground[2]
    terminals = bag.site.model_dump()["v2x"]["terminals"]
    terminals["ego"]["lidar"]["position"] = np.add(
        terminals["ego"]["lidar"]["position"], [0, 0, 0.5]
    ).tolist()
    save_site(changed(bag.site, "v2x", terminals=terminals), bag.site_file)
    assert som("convert", "rosbag", bag.path, "-o", tmp_path / "rewritten")[0] == 0
    for name in "raised", "rewritten":
        assert replayed(Bag(tmp_path / name))[0].ground[2] - before == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_bag_that_gives_other_answers_without_its_tf_is_known_to_depend_on_it(layout, tmp_path):
    lidar, *streams = LAYOUTS[layout]()
    with write_bag(tmp_path / "bag", site_with(lidar)) as writer:
        for topic, time_ns, message in chain(*streams):
            writer.write(topic[1:] if topic.startswith("/") else f"ego/{topic}", time_ns, message)
    is_needless = layout.startswith(
        ("a frame that nobody", "no frame", "odometry of a frame", "frames under")
    )
    assert depends_on_tf(Bag(tmp_path / "bag")) != is_needless


def test_mounts_that_were_recorded_late_place_the_first_scans_too(tmp_path):
    late = [event._replace(time_ns=ns(0.45)) for event in links(MOUNT, OUSTER)]
    with write_bag(tmp_path / "bag", site_with()) as writer:
        for topic, time_ns, message in chain(late, odometry(), clouds("os_lidar", in_os_lidar)):
            writer.write(topic[1:] if topic.startswith("/") else f"ego/{topic}", time_ns, message)
    assert_right(replayed(Bag(tmp_path / "bag")))
