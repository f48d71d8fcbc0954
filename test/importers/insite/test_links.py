"""Which of a project's links are taken, and how the car visits them."""

import json

import insite_files as scene
import numpy as np
import pytest
from insite_projects import ANGLES, SHIFT, edit, truths

from som_ros.core.sensors import Odometry

pytest.importorskip("open3d")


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
    assert "--receivers: 2 (a route), 3 (separate points)" in refusal(folder)
    assert convert(folder, "--receivers", 3)[0].site.v2x.independent_scans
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
