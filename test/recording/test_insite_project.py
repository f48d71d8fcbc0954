import json
import shutil
from contextlib import suppress

import insite_files as scene
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.constants import speed_of_light

from som_ros.core.errors import SomError
from som_ros.core.geometry import azimuth_elevation, directions_of, unit
from som_ros.core.messages import Interaction, PathTruth
from som_ros.core.sensors import Cloud, Odometry
from som_ros.recording.bag import Bag

pytest.importorskip("open3d")

from som_ros.recording.importers.insite.convert import convert_insite
from som_ros.recording.importers.insite.geometry import Geometry
from som_ros.recording.importers.insite.listings import read_places
from som_ros.recording.importers.insite.meshes import triangulate
from som_ros.recording.importers.insite.sets import lay_out
from som_ros.recording.importers.insite.study import Study
from som_ros.recording.importers.summary import Summary

SHIFT = np.array([0.25, 0, 0])
ANGLES = "toa", "doa", "dod"
PATHS = "study/model.paths.t001_01.r002.p2m"


@pytest.fixture
def project(tmp_path):
    return lambda *arguments, **options: scene.write_project(tmp_path / "project", *arguments, **options)


@pytest.fixture
def convert(som, tmp_path):
    """Gives the bag and the summary."""

    def run(source, *options, links=5):
        shutil.rmtree(tmp_path / "bag", ignore_errors=True)
        status, output, errors = som(
            "convert", "insite", source, "-o", tmp_path / "bag", "--links", links, *options
        )
        assert status == 0, errors
        return Bag(tmp_path / "bag"), output

    return run


@pytest.fixture
def refusal(som, tmp_path):
    def run(source, *options):
        status, _, errors = som("convert", "insite", source, "-o", tmp_path / "refused", *options)
        assert status == 1
        assert len(errors.strip().splitlines()) == 1
        assert not (tmp_path / "refused").exists()
        return errors

    return run


def truths(bag):
    return list(bag.read("truth/paths", PathTruth))


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def geometry_of(folder):
    return Geometry(Study(folder, Summary()), Summary())


def assert_true_paths(bag, shift=SHIFT):
    for truth in truths(bag):
        expected = scene.courses(truth.tx_position - shift, truth.rx_position - shift)
        assert truth.tx_position - shift == pytest.approx(scene.TRANSMITTER, abs=1e-3)
        assert 20 * np.log10(abs(truth.gains)) == pytest.approx(list(map(scene.gain_db, expected)), abs=0.01)
        assert truth.delays == pytest.approx(list(map(scene.delay_of, expected)), abs=1e-11)
        assert truth.line_of_sight == (len(expected[0]) == 2)


@pytest.mark.parametrize("antenna", scene.PATTERNS)
@pytest.mark.parametrize("kinds", [("paths",), (*ANGLES, "pl"), ("cir", "doa", "dod")])
def test_truth_is_between_isotropic_antennas_whichever_files_list_it(project, convert, kinds, antenna):
    bag, summary = convert(project(kinds, antenna=antenna))
    assert_true_paths(bag)
    assert "within 0.00 dB of free space" in summary
    assert "49 of 49 links checked are in sight" in summary
    assert [truth.line_of_sight for truth in truths(bag)] == [True, True, True, False, True]
    for truth in truths(bag):
        expected = scene.courses(scene.TRANSMITTER, truth.rx_position - SHIFT)
        leaving, arriving = unit(np.array([p[[1, -2]] - p[[0, -1]] for p in expected])).swapaxes(0, 1)
        assert truth.departure_directions == pytest.approx(leaving, abs=1e-5)
        assert directions_of(truth.arrivals) == pytest.approx(arriving, abs=1e-5)
        assert truth.dopplers == pytest.approx(15 * arriving[:, 1] * 28e9 / speed_of_light, abs=0.1)
        if "paths" in kinds:
            assert truth.points[:, 1] == pytest.approx([scene.WALL])
            assert list(truth.point_types) == [Interaction.SPECULAR]
        else:
            assert np.isnan(truth.points).all()
            assert list(truth.point_types) == [0]
        phases = -2 * np.pi * 28e9 * truth.delays if "toa" in kinds else np.radians(40)
        assert np.angle(truth.gains * np.exp(-1j * phases)) == pytest.approx(0, abs=1e-6)


def test_a_route_without_angles_has_no_made_up_doppler_shifts(project, convert):
    bag, summary = convert(project(("cir",)))
    assert_true_paths(bag)
    assert "Doppler shifts need a doa file" in summary
    assert bag.site.v2x.independent_scans
    assert not any(motion.linear.any() for motion in bag.read("rx1_1/odom", Odometry))
    assert np.isnan(truths(bag)[0].departures).any(axis=1).tolist() == [False, True]


def test_a_straight_path_through_a_wall_is_no_line_of_sight(project, convert):
    folder = project(("toa",))
    delay = scene.delay_of(np.array([scene.TRANSMITTER, scene.ROUTE[36]]))
    edit(folder / PATHS.replace("paths", "toa"), "\n37 1\n", f"\n37 2\n1 {delay} -90\n")
    hidden = truths(convert(folder)[0])[3]
    assert len(hidden.gains) == 2
    assert not hidden.line_of_sight


def test_the_lidars_have_their_rings_range_and_noise(project, convert):
    bag, _ = convert(project(), links=2)
    for name, rings, height in ("tx1_1", np.linspace(-35, 5, 24), 6), ("rx1_1", np.linspace(-25, 15, 16), 2):
        first, second = (cloud.points for cloud in bag.read(f"{name}/points", Cloud))
        elevations = np.degrees(azimuth_elevation(first)[:, 1])
        assert np.abs(elevations[:, None] - rings).min(axis=1).max() < 1e-3
        assert np.ptp(elevations) == pytest.approx(40, abs=1e-3)
        lowest = np.linalg.norm(first[elevations < rings[0] + 0.1], axis=1)
        assert len(lowest) == 900
        assert lowest.mean() == pytest.approx(height / np.sin(np.radians(-rings[0])), abs=0.003)
        assert lowest.std() == pytest.approx(0.02, rel=0.1)
        assert 85 < np.linalg.norm(first, axis=1).max() < 120.1
        assert not np.array_equal(first[:900], second[:900])


@pytest.mark.parametrize("shift", [SHIFT, np.array([431_000.125, 5_412_000.375, 0])])
def test_scans_lie_on_the_buildings_however_far_off_the_origin_is(project, convert, shift):
    bag, _ = convert(project(shift=shift), links=1)
    assert_true_paths(bag, shift)
    (cloud,), (motion,) = bag.read("rx1_1/points", Cloud), bag.read("rx1_1/odom", Odometry)
    assert motion.pose.yaw == pytest.approx(np.pi / 2)
    points = motion.pose.apply(cloud.points.astype(float)) - shift
    wall = points[(points[:, 2] > scene.GROUND + 0.2) & (points[:, 1] > 10), 1]
    assert len(wall) > 1000
    assert wall.mean() == pytest.approx(scene.WALL, abs=0.002)
    assert wall.std() < 0.02


@pytest.mark.parametrize("links", [2, 7, 49])
def test_a_route_is_driven_at_15_m_s_and_every_link_is_answered(project, convert, som, links):
    bag, _ = convert(project(), links=links)
    found = truths(bag)
    driven = np.array([truth.rx_position[1] + 10 for truth in found])
    assert driven == pytest.approx(np.linspace(0, 24, links))
    assert [(truth.stamp_ns - found[0].stamp_ns) / 1e9 for truth in found] == pytest.approx(driven / 15)
    motions = list(bag.read("rx1_1/odom", Odometry))
    assert np.array([motion.linear for motion in motions]) == pytest.approx(
        np.tile([15, 0, 0], (len(motions), 1))
    )
    assert np.diff([motion.stamp_ns for motion in motions]).max() < 1e8
    assert not bag.site.v2x.independent_scans
    assert f"channel/paths: {links} ok\n" in som("replay", bag.path, "--scheme", "tr37885")[1]


def test_a_grid_s_links_are_separate_and_scored(project, convert, som):
    bag, summary = convert(project(sets=("grid",), poles=2), links=6)
    assert bag.site.source.kind == "simulated"
    assert bag.site.v2x.independent_scans
    assert bag.site.v2x.links == (("tx1_1", "rx1_1"), ("tx1_2", "rx1_2"))
    assert "skipped 6 links without a path" in summary
    assert not any(truth.dopplers.any() for truth in truths(bag))
    assert "channel/paths: 6 ok\n" in som("replay", bag.path, "--scheme", "tr37885")[1]
    scores = json.loads(som("eval", bag.path, "--json", "--scheme", "mirrors")[1])["channel"]["mirrors"]
    assert (scores["samples"], scores["coverage"], scores["los_state_accuracy"]) == (6, 1, 1)
    assert scores["gain_error_los_db"] < 3


def test_the_txrx_places_a_grid_whose_results_do_not(project, convert):
    bag, _ = convert(project(ANGLES, sets=("grid",)), links=100)
    assert np.array([t.rx_position for t in truths(bag)]) == pytest.approx(scene.GRID[:9] + SHIFT, abs=1e-4)


def test_one_of_several_sets_can_be_chosen(project, convert, refusal):
    folder = project(sets=("route", "grid"))
    assert convert(folder, links=20)[0].site.v2x.independent_scans
    assert not convert(folder, "--receivers", 2)[0].site.v2x.independent_scans
    assert "but for 2, 3" in refusal(folder, "--receivers", 9)
    edit(folder / "model.txrx", "project_id 3\nactive", "project_id 3\ninactive")
    assert "found 49 links" in convert(folder)[1]


def test_the_active_study_area_is_taken_unless_another_is_named(project, convert):
    folder = project()
    scene.write_results(
        folder / "earlier", "t001_01.r003", scene.TRANSMITTER, scene.GRID, ["paths"], lambda _: 1, SHIFT
    )
    for source, links in (folder, 49), (folder / "model.setup", 49), (folder / "earlier", 9):
        assert f"found {links} links" in convert(source, links=1)[1]


def test_a_project_saved_on_windows_reads_the_same(project, convert):
    folder = project((*ANGLES, "pl"))
    edit(folder / "model.setup", "./town.city", r"C:\Users\José\My Projects\TOWN.city")
    edit(folder / "model.setup", "feature 1", "feature 1\ndescription 5° slope")
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        path.write_bytes(path.read_text().replace("\n", " \r\n").encode("cp1252"))
    assert_true_paths(convert(folder)[0])


def test_losses_and_a_tilted_antenna_are_taken_off(project, convert):
    # Both dipoles lie along y, to which a path from the transmitter to y = 0 is square.
    loss = 10 ** (-2 / 10) * (1 - 0.5**2)
    folder = project(antenna="omnidirectional", pattern=lambda _: 1.5 * loss)
    scene.write_results(
        folder / "study",
        "t001_01.r002",
        scene.TRANSMITTER,
        scene.ROUTE[20:21],
        ["paths"],
        lambda _: 1.5 * loss,
        SHIFT,
    )
    edit(folder / "model.setup", "cable_loss 0\nVSWR 1", "cable_loss 2\nVSWR 3")
    edit(folder / "model.txrx", "rotation_x 0.0", "rotation_x 90")
    bag, summary = convert(folder)
    assert "found 27.0 dBm of power and peak gains" in summary
    direct, echo = scene.courses(scene.TRANSMITTER, scene.ROUTE[20])
    off_axis = 1 - unit(echo[1] - echo[0])[1] ** 2
    expected = [scene.gain_db(direct), scene.gain_db(echo) - 20 * np.log10(off_axis)]
    assert 20 * np.log10(abs(truths(bag)[0].gains)) == pytest.approx(expected, abs=0.01)


def test_an_unknown_antenna_is_measured_on_the_lines_of_sight(project, convert):
    bag, summary = convert(project(antenna="userdefined", pattern=lambda _: 10**0.5))
    assert_true_paths(bag)
    assert "assumed 40.0 dBm of power and peak gains" in summary


def test_a_power_changed_after_the_run_does_not_reach_the_truth(project, convert):
    folder = project(antenna="HalfWaveDipole")
    edit(folder / "model.txrx", "power 30.0", "power 23")
    bag, summary = convert(folder)
    assert_true_paths(bag)
    assert "+7.0 dB from what the project states" in summary


def test_a_pattern_that_cannot_be_taken_off_is_refused(project, refusal):
    folder = project(sets=("grid",), antenna="horn", pattern=lambda cosine: np.exp(-30 * cosine**2))
    assert "cannot be taken off" in refusal(folder)


def test_a_structure_stands_on_the_lowest_ground_under_it(project):
    folder = project()
    slope = [(-200, -200, 15), (200, -200, 55), (200, 200, 55), (-200, 200, 15)]
    (folder / "ground.ter").write_text(scene.feature("terrain", "sealevel", [[slope]]))
    kiosk, beyond = np.array([[20.0, 4, 0]]), np.array([[210.0, 0, 0]])
    geometry = geometry_of(folder)
    assert geometry.mesh.heights(kiosk) == pytest.approx([35 + 1.825 + 8], abs=1e-3)
    assert geometry.mesh.heights(beyond) == pytest.approx([55], abs=1e-3)
    edit(folder / "town.city", "terrain", "sealevel")
    assert geometry_of(folder).mesh.heights(kiosk) == pytest.approx([37], abs=1e-3)


def test_features_have_their_own_origins_and_may_be_inactive(project):
    folder = project()
    # At 50 degrees north, a thousandth of a degree of longitude is 71.70 m.
    tree = scene.feature("foliage", "terrain", [scene.box((0, -41, 3), (1, -39, 9))], longitude=10.001)
    (folder / "tree.veg").write_text(tree)
    entry = scene.block("feature", "foliage", "active", "filename tree.veg")
    edit(folder / "model.setup", "begin_<txrx_sets>", f"{entry}\nbegin_<txrx_sets>")
    places = np.array([[71.6, -40, 0], [71.8, -40, 0]])
    assert geometry_of(folder).mesh.heights(places) == pytest.approx([35, 44], abs=1e-3)
    edit(folder / "model.setup", "foliage\nactive", "foliage\ninactive")
    assert geometry_of(folder).mesh.heights(places) == pytest.approx([35, 35], abs=1e-3)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_a_concave_face_is_filled_from_whichever_corner_it_starts(axes):
    outline = np.array([(0, 0), (3, 0), (3, 3), (2, 3), (2, 1), (1, 1), (1, 3), (0, 3)], float)
    face = np.column_stack([outline, 7 + 0.01 * (np.arange(8) == 2)])[:, axes]
    for start in range(8):
        for corners in np.roll(face, start, axis=0), np.roll(face[::-1], start, axis=0):
            triangles = triangulate([corners, corners[:2]])
            areas = (
                np.linalg.norm(np.cross(*(triangles[:, 1:] - triangles[:, :1]).swapaxes(0, 1)), axis=1) / 2
            )
            assert areas.sum() == pytest.approx(7, abs=1e-3)
            assert set(map(tuple, triangles.reshape(-1, 3).round(6))) == set(map(tuple, face.round(6)))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(*[st.integers(-3, 3)] * 3), max_size=9))
def test_any_outline_gives_finite_triangles(corners):
    assert np.isfinite(triangulate([np.reshape(corners, (-1, 3)).astype(float)])).all()


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("model.setup", "./town.city", "./gone.city", "needs gone.city"),
        ("model.setup", "28000000000.000", "28", "no radio frequency"),
        ("model.setup", "antenna 0", "antenna 4", "has no antenna 0"),
        ("model.setup", "latitude 50", "latitude 50,5", "'50,5' as its latitude"),
        ("model.setup", "\nactive\nfilename", "\ninactive\nfilename", "would see nothing"),
        ("model.txrx", "project_id 2", "project_id 7", "none of the sets"),
        ("town.city", "cartesian", "utm", "is not cartesian"),
        ("town.city", "nVertices 4", "nVertices 1001", "limit of 1000"),
        ("town.city", "nVertices 4", "nVertices -4", "declares '-4' vertices"),
        ("town.city", "nVertices 4", "nVertices 5", "expected a vertex's x, y and z"),
        ("town.city", "nVertices 4", "nVertices 3", "more than the 3 vertices"),
        ("town.city", "end_<city>", "", "cut short"),
        ("town.city", "longitude 10.0", "longitude 10.002", "features do not fit its results"),
        (PATHS, "points>\n49", "points>\n50", "declares 50 receivers and lists 49"),
        (PATHS, "points>\n49", "points>\n9000000000", "cannot hold"),
        (PATHS, "\n2 2\n", "\n2 1\n", "more paths than it declares"),
        (PATHS, "\n2 2\n", "\n1 2\n", "repeated"),
    ],
)
def test_a_fault_is_named(project, refusal, file, old, new, cause):
    folder = project()
    edit(folder / file, old, new)
    assert cause in refusal(folder)


def test_results_that_do_not_belong_together_are_refused(project, refusal):
    folder = project(ANGLES)
    edit(folder / "model.txrx", "0.25 0 6", "-9 0 6")
    assert "were they moved after the run?" in refusal(folder)
    arrivals = folder / PATHS.replace("paths", "doa")
    arrivals.write_text(arrivals.read_text()[:-10])
    assert "different paths to receiver 49" in refusal(folder)


def test_what_is_missing_or_too_large_is_named(project, refusal, tmp_path):
    folder = project()
    assert f"holds no .setup file; try {folder}" in refusal(tmp_path)
    for name, size in ("town.city", 2**26), (PATHS, 2**30):
        with (folder / name).open("ab") as file:
            file.truncate(size + 1)
        assert f"limit of {size}" in refusal(folder)
    with (folder / PATHS).open("ab") as file:
        file.truncate(2**30)
    # The file is not read to its end before the last receiver is found too long.
    assert int(refusal(folder).split()[1]) < 2**25
    (folder / PATHS).unlink()
    assert "request propagation paths" in refusal(folder)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    return [scene.write_project(root / kinds[0], kinds) for kinds in (("paths",), (*ANGLES, "pl"))]


@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_a_damaged_file_gives_a_bag_or_one_line(originals, tmp_path, data):
    shutil.rmtree(tmp_path)
    folder = shutil.copytree(originals[data.draw(st.integers(0, 1))], tmp_path / "project")
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    path = files[data.draw(st.integers(0, len(files) - 1))]
    lines = [line.split() for line in path.read_text().splitlines()]
    words = lines[data.draw(st.integers(0, len(lines) - 1))]
    words[data.draw(st.integers(0, len(words) - 1))] = data.draw(
        st.sampled_from(["", "0", "-1", "nan", "1e12", "x", "end_<face>", "\0"])
    )
    path.write_text("\n".join(map(" ".join, lines)))
    with suppress(SomError):
        convert_insite(folder, tmp_path / "bag", 1)
        assert np.isfinite(truths(Bag(tmp_path / "bag"))[0].gains).all()


@pytest.mark.parametrize(
    ("name", "findings"),
    [
        ("los_angeles_3.5ghz", ["2271 links", "0.0 dBm", "587 of 600 links", "1297 of 1297 reflections"]),
        ("brooklyn_3.5ghz", ["2624 links", "0.0 dBm", "592 of 600 links", "1710 of 1710 reflections"]),
        ("rosslyn_route", ["3145 links", "33.5 dBm", "200 of 200 links", "315 m"]),
    ],
)
def test_real_projects_agree_with_their_own_results(real_data, convert, name, findings):
    folder = real_data / "insite" / name
    bag, summary = convert(folder)
    assert [finding for finding in findings if finding not in summary] == []
    direct = [truth for truth in truths(bag) if truth.line_of_sight]
    assert direct
    for truth in direct:
        distance = np.linalg.norm(truth.tx_position - truth.rx_position)
        friis = speed_of_light / (4 * np.pi * distance * bag.site.v2x.carrier)
        assert abs(truth.gains[truth.delays.argmin()]) == pytest.approx(friis, rel=0.003)
    study = Study(folder, Summary())
    stated = read_places(study.results[0])
    laid_out = lay_out(study.results[0].receivers, list(stated), study, Geometry(study, Summary()))
    assert np.abs(laid_out - list(stated.values())).max() < 0.005
