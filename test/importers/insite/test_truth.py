"""A project's results as true paths between isotropic antennas."""

import json

import insite_files as scene
import numpy as np
import pytest
from insite_projects import ANGLES, PATHS, SHIFT, assert_true_paths, edit, truths
from scipy.constants import speed_of_light

from som_ros.core.geometry import directions_of, unit
from som_ros.core.messages import Interaction
from som_ros.core.sensors import Odometry

pytest.importorskip("open3d")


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


@pytest.mark.parametrize("kinds", [("paths",), ANGLES])
def test_scatterer_counts_are_scored_only_where_the_truth_has_points(project, convert, som, kinds):
    bag, _ = convert(project(kinds), links=2)
    scores = json.loads(som("eval", bag.path, "--json", "--scheme", "mirrors")[1])["channel"]["mirrors"]
    assert (scores["samples"], scores["coverage"]) == (2, 1)
    for key in "binary_accuracy", "count_accuracy":
        assert (scores[key] is None) == ("paths" not in kinds)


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
