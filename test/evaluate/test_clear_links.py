"""Links along a scan's rays, in made-up scans where it is known what is clear."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from cast_scans import WALLS, bend, ranges, sweep, write_scan

from som_ros.channel.scheme import ChannelScheme, Propagation, Rays, Route
from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose, unit
from som_ros.evaluate import clear_links
from som_ros.evaluate.clear_links import clear_share
from som_ros.recording.bag import Bag

BOXES = (*WALLS, ((16, -3, 0), (28, 0, 3.3)), ((-20, -14, 5), (-18, 14, 6)))  # With a bus and a gantry.
CELL = ((-3, -3, 0), (-2.9, 3, 9)), ((-3, 2.9, 0), (3, 3, 9)), ((-3, -3, 0), (3, -2.9, 9))  # Open ahead.
ASKED = []


class Scripted(ChannelScheme):
    """Sees straight to a far end on the left, and by the ground to one on the right. Ahead it fails."""

    def propagate(self, link):
        ASKED.append(link.antennas)
        x, y, _ = link.antennas[1]
        if x > 12:
            raise SomError("no idea")
        points = np.tile(link.antennas.mean(axis=0), (1, 2, 1))
        route = Route.DIRECT if y > 0 else Route.GROUND
        return Propagation(
            Rays(np.array([route]), points, link.lengths(points), np.ones(1), np.full((1, 2), -1))
        )


@pytest.fixture
def asked(monkeypatch):
    monkeypatch.setitem(sys.modules, "scripted_channels", SimpleNamespace(Scripted=Scripted))

    def run(bag, **options):
        ASKED.clear()
        return clear_share(bag, "scripted_channels:Scripted", **options), np.array(ASKED)

    return run


@pytest.fixture
def standing(som, tmp_path):
    def make(boxes):
        write_scan(tmp_path / "scans/0.pcd", sweep(lambda _: Pose(np.array([0, 0, 1.8])), boxes=boxes)[0])
        assert (
            som("convert", "clouds", tmp_path / "scans", "--receiver", "9,0,0", "-o", tmp_path / "bag")[0]
            == 0
        )
        return Bag(tmp_path / "bag")

    return make


def test_the_share_counts_blocked_and_invalid_answers_against(standing, asked):
    scores, links = asked(standing(BOXES), links=60)
    x, y, _ = links[:, 1].T
    assert scores["links"] == len(links) == 60
    assert 0.1 < scores["clear_share"] == np.mean((x <= 12) & (y > 0)) < 0.6
    assert scores["coverage"] == np.mean(x <= 12) < 1
    assert scores["sensors"]["sensor"]["clear_share"] == scores["clear_share"]


def test_the_seed_decides_the_links(standing, asked):
    bag = standing(BOXES)
    first, again, other = (asked(bag, links=10, seed=seed)[1].tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_a_moving_sensors_links_are_clear_and_lie_along_its_rays(som, tmp_path, asked):
    sweeps = [sweep(bend, time, BOXES) for time in (0, 0.1)]
    for number, (points, _, times) in enumerate(sweeps):
        write_scan(tmp_path / f"scans/{number}.pcd", points, time=times)
    np.savetxt(tmp_path / "poses", [[t + 5, *bend(t).position, *bend(t).quaternion] for t in (0, 0.1)])
    assert (
        som("convert", "clouds", tmp_path / "scans", "--poses", tmp_path / "poses", "-o", tmp_path / "bag")[0]
        == 0
    )
    starts, ends = asked(Bag(tmp_path / "bag"), links=60)[1].swapaxes(0, 1)
    lengths, directions = np.linalg.norm(ends - starts, axis=1), unit(ends - starts)
    assert len(lengths) == 60
    assert np.ptp(starts[:, 0]) > 1
    assert lengths.min() > clear_links.SHORTEST - 0.05
    assert 0.9 < ends[:, 2].min() < ends[:, 2].max() < 10
    reach = ranges(starts, directions, BOXES)
    assert (reach - lengths).min() > clear_links.MARGIN - 0.1
    hits, returns = starts + reach[:, None] * directions, np.vstack([placed for _, placed, _ in sweeps])
    assert np.median(np.linalg.norm(hits[:, None] - returns, axis=2).min(axis=1)) < 0.05


def test_an_open_street_is_clear_to_the_product(standing):
    scores = clear_share(standing(WALLS), "mirrors", links=20)
    assert (scores["clear_share"], scores["wide_clear_share"]) == (1, 1)


def test_links_through_a_slit_are_not_wide(standing, asked):
    front = ((3, 0.2, 0), (3.1, 3, 9)), ((3, -3, 0), (3.1, -0.2, 9)), ((40, -9, 0), (41, 9, 20))
    scores, _ = asked(standing(CELL + front), links=10)
    assert (scores["links"], scores["wide_links"], scores["wide_clear_share"]) == (10, 0, None)


def test_a_scan_in_a_cupboard_has_no_links(standing):
    with pytest.raises(SomError, match="no scan"):
        clear_share(standing([*CELL, ((3, -3, 0), (3.1, 3, 9))]))
