"""`som coverage` on a street of boxes, where shadows and times blocked have closed forms."""

import json
from dataclasses import fields, replace

import numpy as np
import pytest
from cast_scans import ranges
from helpers import assert_refused, copy_bag, ns
from street_scans import box

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import directions_of
from som_ros.core.sensors import Cloud
from som_ros.core.site import Site
from som_ros.evaluate.coverage import scans, survey
from som_ros.evaluate.coverage.mapping import coverage_in, coverage_of
from som_ros.evaluate.coverage.maps import Coverage, Surface
from som_ros.evaluate.coverage.request import Request
from som_ros.evaluate.coverage.traffic import traffic_of
from som_ros.recording.bag import Bag, write_bag

HEIGHT, TIMES, SPEED, BUS_LENGTH, LANE = 6.0, np.arange(40) / 10, 10.0, 11.0, 10.0
HOUSES = box(0, 30, 90, 8, 15), box(0, -10, 90, 8, 15), box(-49, 10, 8, 48, 15), box(49, 10, 8, 48, 15)
HOARDING, VAN = box(-22, 16, 10, 0.3, 8), box(17, 1, 5.5, 2, 2.6, 0.3)
RAYS = directions_of(np.radians(np.mgrid[0.2:360:0.8, -50:6:48j].reshape(2, -1).T))
ARRAY = {"position": (0, 0, HEIGHT), "rpy": (0, 0, np.pi / 2), "antennas": 16, "beams": 32, "carrier": 28e9}
LIDAR = {"position": (0, 0, HEIGHT), "rpy": (0, 0, 0)}
NEAR = Request(range=30)
WAVELENGTH = 299_792_458 / 28e9


def cloud_at(time):
    bus, origin = box(SPEED * (time - 2), LANE, BUS_LENGTH, 2.5, 3.8, 0.3), np.array(LIDAR["position"])
    reach = ranges(origin, RAYS, [*HOUSES, HOARDING, VAN, bus])
    reach += np.random.default_rng(ns(time)).normal(0, 0.02, len(reach))
    return Cloud(stamp_ns=ns(time), points=(RAYS * reach[:, None])[np.isfinite(reach)].astype(np.float32))


def site_with(lidar=LIDAR, **sections):
    rsu = {"beam_array": ARRAY, "lidar": lidar}
    return Site.model_validate({"format_version": 1, "name": "boxes", "rsu": rsu, **sections})


def recorded(path, site, topic=topics.POINTS, times=TIMES, cloud=cloud_at):
    with write_bag(path, site) as writer:
        for time in times:
            writer.write(topic, ns(time), cloud(time))
    return Bag(path)


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    """The site file has the LiDAR 2 degrees off level, which puts the far lane 0.7 m too high."""
    return recorded(tmp_path_factory.mktemp("coverage") / "bag", site_with(LIDAR | {"rpy": (0.035, 0, 0)}))


@pytest.fixture(scope="module")
def seen(bag):
    return list(scans.scans_of(bag))


@pytest.fixture(scope="module")
def mapped(bag, seen):
    surveyed = survey.survey_of(bag.site, seen, np.zeros(2))
    return lambda **options: coverage_in(surveyed, bag.site, replace(NEAR, **options))


@pytest.fixture(scope="module")
def present(mapped):
    return mapped()


def at(found, name, x, y):
    return getattr(found, name)[np.abs(found.y - y).argmin(), np.abs(found.x - x).argmin()]


def test_power_in_sight_is_free_space_and_the_arrays_gain(present):
    for x, y in (1, 11), (9, 7), (-7, 17):
        free = 20 * np.log10(WAVELENGTH / (4 * np.pi * np.linalg.norm([x, y, HEIGHT - 1.6])))
        assert 0 < at(present, "path_gain_db", x, y) - free < 1.5  # Echoes add a little.
        assert at(present, "power_dbm", x, y) == pytest.approx(23 + 10 * np.log10(16) + free, abs=1)
        noise = -174 + 10 * np.log10(400e6) + 10
        assert at(present, "power_dbm", x, y) - at(present, "snr_db", x, y) == pytest.approx(noise, abs=0.01)
        assert at(present, "ground_height", x, y) == pytest.approx(0, abs=0.1)


def test_the_best_beam_points_at_the_cell_and_turns_with_the_mount(present, mapped):
    turned = mapped(heading=60, range=20)
    for found, heading in (present, np.pi / 2), (turned, np.pi / 3):
        for x, y in (1, 11), (9, 7), (-3, 15):
            sine = (y * np.cos(heading) - x * np.sin(heading)) / np.linalg.norm([x, y, HEIGHT - 1.6])
            assert np.sin(at(found, "best_beam_angle", x, y)) == pytest.approx(sine, abs=0.04)
    assert at(present, "best_beam", 9, 7) != at(turned, "best_beam", 9, 7)


def test_a_bus_blocks_for_its_length_over_its_speed(present):
    expected = BUS_LENGTH / SPEED / present.duration
    assert at(present, "blocked_share", 1, 15) == pytest.approx(expected, abs=0.04)
    # Before the lane, beyond the bus's shadow, and on the bus itself.
    assert [at(present, "blocked_share", 1, y) for y in (7, 25, 11)] == [0, 0, 0]
    assert [at(present, "surface", 1, y) for y in (7, 11, 15)] == [Surface.OPEN, Surface.DRIVEN, Surface.OPEN]


def test_a_parked_van_is_part_of_the_street_and_the_bus_is_not(mapped):
    """The bus ends the recording between the mount and the first cell."""
    moved = mapped(place=(17, 17), heading=-90, height=3, range=22)
    assert [at(moved, "line_of_sight", 17, y) for y in (5, -3)] == [1, 0]
    assert at(moved, "surface", 17, 1) == Surface.OBSTACLE


def test_a_box_that_moves_where_no_ray_has_passed_is_no_traffic(bag, seen):
    surveyed = survey.survey_of(bag.site, seen, np.zeros(2))
    assert len(traffic_of(surveyed, lambda points: np.ones(len(points), bool)).driving)
    assert not len(traffic_of(surveyed, lambda points: np.zeros(len(points), bool)).driving)


def test_a_higher_mount_looks_over_the_bus_if_its_way_may_be_unseen(mapped):
    cautious, bold = (mapped(height=16, max_unseen=metres, range=20) for metres in (2, 20))
    assert np.isnan([at(cautious, name, 1, 15) for name in ("power_dbm", "best_beam", "blocked_share")]).all()
    assert "--max-unseen" in cautious.warning() and not bold.warning()
    assert 2 < at(cautious, "unseen_length", 1, 15) < 20
    assert at(bold, "blocked_share", 1, 15) == 0
    assert bold.mount_position == pytest.approx([0, 0, 16], abs=0.1)


def test_across_the_street_the_shadow_changes_sides(mapped):
    moved = mapped(place=(0, 20), heading=-90, height=5, range=20)
    assert at(moved, "blocked_share", 1, 15) == 0
    assert at(moved, "blocked_share", 1, 7) == pytest.approx(BUS_LENGTH / SPEED / moved.duration, abs=0.05)


def test_what_stands_casts_a_shadow(present, mapped):
    moved = mapped(place=(-9, 23), heading=-150, height=4, range=20)
    assert (at(moved, "line_of_sight", -23, 13), at(moved, "blocked_share", -23, 13)) == (0, 1)
    assert at(moved, "path_gain_db", -23, 13) < at(moved, "path_gain_db", -11, 7) - 5


def test_unseen_ground_is_unknown(present):
    for x, y in (-23, 17), (1, -15), (1, 29):  # Behind the hoarding, behind a house, and in one.
        assert at(present, "surface", x, y) == Surface.UNKNOWN
    for name in "power_dbm", "best_beam", "blocked_share", "ground_height":
        assert np.isnan(getattr(present, name)[present.surface < Surface.OPEN]).all()


def test_a_receiver_may_be_at_the_mount(mapped):
    found = mapped(place=(1, 7), height=1.6, range=6)
    assert np.nanmax(found.path_gain_db) < 0


def test_time_in_which_the_sensor_was_out_is_not_clear(tmp_path):
    """A vehicle goes on scanning after the pole has stopped, but only the pole's traffic is counted."""
    terminal = {"antenna": (0, 0, 2), "lidar": LIDAR, "pose": {"position": (0, 0, 0), "rpy": (0, 0, 0)}}
    site = site_with(v2x={"carrier": 28e9, "terminals": {"van": terminal}})
    pole = recorded(tmp_path / "pole", site, times=TIMES[:6])
    van = recorded(tmp_path / "van", site, "van/points")
    found = coverage_of(copy_bag([pole, van], tmp_path / "both"), Request(range=18))
    assert found.sensors == ("rsu/lidar", "van")
    assert 0.1 < at(found, "watched_share", 1, 15) < 0.4 and np.isnan(at(found, "blocked_share", 1, 15))

    alone = coverage_of(van, Request(range=18))  # Then the scene's own boxes serve.
    assert at(alone, "blocked_share", 1, 15) == pytest.approx(BUS_LENGTH / SPEED / alone.duration, abs=0.05)


def test_a_long_recording_is_sampled_evenly(bag, seen, monkeypatch):
    monkeypatch.setattr(survey, "MAX_SNAPSHOTS", 12)
    snapshots = survey.survey_of(bag.site, seen, np.zeros(2)).snapshots
    assert 6 < len(snapshots) <= 12
    assert np.diff([snapshot.time_ns for snapshot in snapshots]) == pytest.approx(0.4e9, abs=0.11e9)


def test_the_command_writes_pictures_and_described_arrays_once(som, street, tmp_path):
    command = "coverage", street.path, "-o", tmp_path / "map", "--range", 20, "--duration", 1, "--json"
    status, out, _ = som(*command)
    assert status == 0 and json.loads(out)["sensors"] == ["rsu/depth"]
    names = sorted(file.name for file in (tmp_path / "map").iterdir())
    assert names == ["best_beam.png", "blocked.png", "coverage.npz", "power.png"]
    with np.load(tmp_path / "map" / "coverage.npz") as arrays:
        assert list(arrays["fields"][:, 0]) == [each.name for each in fields(Coverage)]
        assert arrays["power_dbm"].shape == (len(arrays["y"]), len(arrays["x"]))
        assert 0.8 < arrays["duration"] < 1.2
        assert json.loads(out)["ground"]["area_m2"] == 4 * np.sum(arrays["surface"] >= Surface.OPEN)
    assert_refused(som(*command), "exists already")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--height", "nan"), "--height must be 0.5 to 50 m"),
        (("--cell", 0), "--cell must be"),
        (("--cell", 0.1), "over the limit"),
        (("--range", 1e4), "--range must be"),
        (("--max-unseen", -1), "--max-unseen must be"),
        (("--duration", 0), "--duration must be at least 0.1 s"),
        (("--place", "3"), "X,Y"),
        (("--pole", "north"), "no pole north"),
    ],
)
def test_absurd_options_are_refused(som, bag, tmp_path, options, words):
    assert_refused(som("coverage", bag.path, "-o", tmp_path / "map", *options), words)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("y", "words"), [(5000, "no scan shows any ground"), (120, "height is unknown")])
def test_a_place_far_from_all_that_was_seen_is_refused(som, bag, tmp_path, y, words):
    status, _, errors = som(
        "coverage", bag.path, "-o", tmp_path / "map", "--place", f"0,{y}", "--duration", 1
    )
    assert status == 1 and words in errors and not list(tmp_path.iterdir())


def test_an_array_that_faces_what_was_not_seen_says_so_and_keeps_the_path_gain(street):
    array, request = street.site.rsu.beam_array, Request(range=20, duration=0.5)
    surveyed = survey.survey_of(street.site, scans.scans_of(street, request.duration), request.centre(array))
    facing, away = (coverage_in(surveyed, street.site, replace(request, heading=h)) for h in (90, -90))
    assert "face away" in away.warning() and not facing.warning()
    assert np.isfinite(away.path_gain_db[away.line_of_sight == 1]).all()
    np.testing.assert_array_equal(away.path_gain_db, facing.path_gain_db)


def test_a_second_pole_is_mapped_with_the_first_ones_sensor(bag, tmp_path):
    array = ARRAY | {"position": (0, 20, 5), "rpy": (0, 0, -np.pi / 2)}
    site = site_with(LIDAR | {"rpy": (0.035, 0, 0)}, other_poles=[{"name": "north", "beam_array": array}])
    found = coverage_of(copy_bag([bag], tmp_path / "two", site=site), Request(range=14), "north")
    assert found.pole == "north" and found.mount_position == pytest.approx(array["position"])
    assert at(found, "blocked_share", 1, 7) > 0.2


def test_bags_that_cannot_be_mapped_are_refused(bag, street, crossroad, tmp_path, monkeypatch):
    blind = copy_bag([street], tmp_path / "blind", lambda record: record.topic == topics.CSI)
    empty = recorded(
        tmp_path / "empty", bag.site, cloud=lambda time: Cloud(stamp_ns=ns(time), points=np.zeros((0, 3)))
    )
    buried = site_with(rsu={"beam_array": ARRAY | {"position": (0, 0, -3)}, "lidar": LIDAR})
    for refused, words in (
        (crossroad, "has no pole"),
        (blind, "no range sensor"),
        (empty, "40 scans of rsu/lidar are left out: the scan is empty"),
        (recorded(tmp_path / "buried", buried, times=TIMES[:2]), "under the ground"),
    ):
        with pytest.raises(SomError, match=words):
            coverage_of(refused, NEAR)
    monkeypatch.setattr(scans, "MAX_SCANS", 39)
    with pytest.raises(SomError, match="--duration"):
        coverage_of(bag, NEAR)
