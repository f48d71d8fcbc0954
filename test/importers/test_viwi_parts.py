import numpy as np
import pytest
import viwi_files as viwi
from scipy.io import loadmat, savemat

from som_ros.core.errors import SomError
from som_ros.core.site import LinearArray
from som_ros.importers.summary import Summary
from som_ros.importers.viwi import radio
from som_ros.importers.viwi.camera import fit_camera
from som_ros.importers.viwi.choice import choose_camera, choose_radio
from som_ros.importers.viwi.depth import read_depth
from som_ros.importers.viwi.drives import Drives
from som_ros.importers.viwi.files import index, walk
from som_ros.importers.viwi.options import ViwiOptions
from som_ros.importers.viwi.silhouettes import Silhouettes

STATION = np.array([45.0, 0.0, 5.0])
PLACES = viwi.grid(stride=30)


def radio_in(folder, **options):
    return choose_radio({}, list(walk(folder)), ViwiOptions(**options), Summary()).radio


@pytest.mark.parametrize("facing", [1, -1])
def test_phase_grows_with_the_antenna_for_a_car_on_the_left_and_falls_with_delay(facing):
    array = LinearArray(position=(0, 0, 5), rpy=(0, 0, facing * np.pi / 2), antennas=8, carrier=3.5e9)
    left = radio.Paths(np.array([-0.5 * facing]), np.array([40e-9]), np.ones(1))
    response = radio.response(left, array)
    assert np.angle(response[0, 1] / response[0, 0]) == pytest.approx(np.pi / 2)
    assert np.angle(response[1, 0] / response[0, 0]) == pytest.approx(-2 * np.pi * 1.25e6 * 40e-9)


def test_five_echoes_get_the_gains_of_section_v_a():
    gains = np.array([1e-3, 2.0, 1e-2j, -1e-4, 1e-5, 1e-6, 1e-7])
    paths = radio.Paths(np.zeros(7), np.zeros(7), gains)
    reset = radio.with_sub6_gains(paths, 1, np.random.default_rng(0)).gains
    under = -20 * np.log10(np.abs(reset[[2, 0, 3, 4, 5]]) / 2)
    assert (under > [2, 2, 5, 5, 5]).all() and (under < [5, 5, 10, 10, 10]).all()
    assert reset[[1, 6]].tolist() == [2.0, 1e-7]
    np.testing.assert_allclose(np.angle(reset), np.angle(gains))


def test_the_car_drifts_between_adjacent_lanes_and_around_missing_frames():
    places = {(round(x, 3), y) for x, y in viwi.grid(0, 1000, 1)}
    places -= set(sorted(places)[::13])
    stops = list(Drives(places, None, Summary()).stops(1, np.random.default_rng(0)))
    changes = np.diff([stop.place[1] for stop in stops])
    assert {stop.place for stop in stops} <= places
    assert set(changes) == {-0.5, 0, 0.5}
    assert {stop.place[1] for stop in stops} == set(viwi.LANES)
    assert set(np.diff([stop.stamp_ns for stop in stops])) == {10_000_000}


def test_the_station_is_found_when_most_users_hear_only_echoes(tmp_path):
    viwi.write_raw(tmp_path, [STATION], viwi.grid(lanes=[10]), blocked=lambda x: x > 41)
    assert radio_in(tmp_path).locate(None, Summary()) == pytest.approx(STATION)


def test_paths_of_other_places_are_refused(tmp_path):
    loc = viwi.write_raw(tmp_path, [STATION], PLACES) / "street.Loc.mat"
    table = loadmat(loc)["Loc_array_full"]
    savemat(loc, {"Loc": np.column_stack([np.roll(table[:, 0], 1), table[:, 1:]])})
    with pytest.raises(SomError, match="the station does not fit"):
        radio_in(tmp_path).locate(None, Summary())


@pytest.mark.parametrize("band", [{}, {"antennas": 64, "bandwidth": 1e9, "subcarriers": 256}])
def test_generated_channels_give_the_station_and_the_paths_back(tmp_path, band):
    other = np.array([40.0, 18.0, 6.0])
    viwi.write_generated(tmp_path, [STATION, other], PLACES[:30], **band)
    found = radio_in(tmp_path, bs=2)
    assert found.locate(None, Summary()) == pytest.approx(other, abs=0.1)
    azimuth, zenith, _, delay, _ = viwi.trace(other, *found.places[0, :2])[0]
    paths = found.paths(0, other)
    assert paths.cosines[0] == pytest.approx(
        np.sin(np.radians(zenith)) * np.cos(np.radians(azimuth)), abs=2e-3
    )
    assert paths.delays[0] == pytest.approx(delay, abs=0.5e-9)


def test_an_array_across_the_road_or_a_broken_file_is_refused(tmp_path):
    file = viwi.write_generated(tmp_path, [STATION], PLACES, axis=np.sin)
    with pytest.raises(SomError, match="antennas along x only"):
        radio_in(tmp_path).locate(None, Summary())
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(SomError, match="not a whole MATLAB"):
        radio_in(tmp_path)


def test_of_cameras_that_see_the_same_places_the_stations_own_is_chosen(tmp_path):
    for number, (x, yaw) in enumerate([(20, 0.5), (45, 1.57)], 1):
        camera = viwi.Camera((x, 0, 5), 0.2, yaw, width=128)
        viwi.write_frames(tmp_path, number, camera, PLACES[::3], depth=None)
    cameras, _ = index(tmp_path, Summary())
    assert choose_camera(cameras, STATION, ViwiOptions()) == 2


def test_the_sky_and_the_channel_of_a_depth_map_can_be_named(tmp_path):
    stored = np.full((9, 16, 3), (1, 20, 3), np.uint8)
    stored[0] = 255
    savemat(tmp_path / "depth.mat", {"depth": stored, "note": "x"})
    depth = read_depth(tmp_path / "depth.mat", ViwiOptions(sky=255, depth_channel=1))
    assert np.isnan(depth[0]).all() and (depth[1:] == 20).all()


@pytest.fixture(scope="module")
def real(real_data):
    stored = loadmat(real_data / "viwi/colo_cams_derived/trainData_4893.mat", simplify_cells=True)
    return [entry["name"] for entry in stored["fnames"]], stored["bbox"].astype(float)


def test_real_names_give_the_middle_camera_and_10_ms_slots(real, tmp_path):
    for name in real[0]:
        (tmp_path / name).touch()
    cameras, _ = index(tmp_path, Summary())
    assert sum(len(frames.images) for frames in cameras.values()) == 4893
    assert choose_camera(cameras, STATION, ViwiOptions()) == 2
    drives = Drives(cameras[2].images, None, Summary())
    assert (drives.slot, drives.lanes) == (0.01, list(viwi.LANES))


@pytest.mark.parametrize(("number", "yaw"), [(1, 0), (2, np.pi / 2), (3, np.pi)])
def test_real_boxes_fit_cameras_that_look_along_and_across_the_road(real, number, yaw):
    table = np.hstack([[list(map(float, name[4:-4].split("_"))) for name in real[0]], real[1]])
    rows = table[table[:, 0] == number]
    rows = rows[np.argsort(rows[:, 1], kind="stable")][:: len(rows) // 60]
    boxes = np.hstack([rows[:, 3:5], rows[:, 3:5] + rows[:, 5:]]) - 1
    seen = Silhouettes(rows[:, 1:3], boxes / [1280, 720, 1280, 720])
    view = fit_camera(seen, 1280, 720, ViwiOptions(), Summary()).view
    assert np.cos(view.pose.yaw - yaw) > 0.99
    assert view.pose.position == pytest.approx((45, -5.5, 4.5), abs=2.5)  # All three share a pole.
    assert np.median(np.abs(view.boxes(seen.places) - boxes)) < 5
