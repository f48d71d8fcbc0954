"""`som eval` on small bags of two poles, whose paths are worked out in closed form."""

import json

import numpy as np
import pytest
from helpers import assert_refused, copy_bag, ns
from pole_sites import Sharing
from traced_site import BLOCKED, PANEL, antenna, site_of, write_two_poles

from som_ros.beam.scheme import Estimate
from som_ros.core import topics
from som_ros.core.geometry import unit
from som_ros.core.site import save_site
from som_ros.evaluate.evaluation import Trial, evaluate
from som_ros.evaluate.traced_scores import TRACED_KEYS


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return write_two_poles(tmp_path_factory.mktemp("traced") / "bag")


@pytest.fixture
def scored(som):
    def run(bag, schemes, *options):
        status, out, err = som(
            "eval", bag.path, *(f"--scheme={s}" for s in schemes.split()), "--json", *options
        )
        assert status == 0, err
        return list(json.loads(out)["beam"].values())

    return run


@pytest.fixture
def site_file(tmp_path):
    def write(site):
        save_site(site, tmp_path / "other.yaml")
        return tmp_path / "other.yaml"

    return write


@pytest.mark.parametrize("horizon", [0.1, 0.25])
def test_the_line_of_sight_is_perfect_until_it_is_cut(bag, scored, horizon):
    (found,) = scored(bag, "line-of-sight", "--horizon", horizon)
    # Two poles score 27 frames each, and one of them is blocked in 5.
    expected = {
        "traced_samples": 54,
        "traced_coverage": 1,
        "blocked_share": 5 / 54,
        "traced_loss_db": found["blocked_loss_db"] * 5 / 54,
        "confident_wrong": 5 / 54,
        "blockages": 1,
        "blockage_warned": 0,
        "angle_error_mean_rad": 0,
        "top1": 1,
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert found["blocked_loss_db"] > 15
    assert (found["gain_error_db"], found["blockage_false_alarms"]) == (None, None)


def test_a_stale_sweep_is_wrong_once_at_each_end_of_a_blockage(bag, scored):
    (one,), (three,) = (scored(bag, "stale-sweep", "--probes", probes) for probes in (1, 3))
    (slots,) = evaluate([bag], Trial(["stale-sweep"])).traced["stale-sweep"]
    assert slots["target_ns"][slots["loss_db"] > 15].tolist() == [ns(1.5), ns(2.0)]
    assert 0.3 < one["gain_error_db"] < 2
    assert one["traced_rate_share"] < three["traced_rate_share"] < 1


def test_positions_go_through_the_site_file_and_are_held_to_the_true_mount(bag, scored, site_file):
    for found in scored(bag, "position default"):
        assert found["traced_coverage"] == 1
        assert found["angle_error_mean_rad"] == pytest.approx(0.1, abs=0.01)
    (exact,) = scored(bag, "position", "--site", site_file(site_of()))
    assert exact["angle_error_near_rad"] == pytest.approx(0, abs=1e-6)
    assert exact["top1"] == pytest.approx(26 / 27)  # Only one position has arrived for the first slot.
    assert scored(bag, "position", "--without", "position")[0]["traced_rate_share"] == 0


def test_another_site_file_may_try_another_array(bag, scored, site_file):
    found, held = scored(bag, "line-of-sight hold", "--site", site_file(site_of(0.3, {"antennas": 32})))
    assert found["traced_loss_db"] == pytest.approx(found["blocked_loss_db"] * 5 / 54)
    assert held["angle_error_mean_rad"] < 0.04


def test_probes_teach_the_default_its_mount_and_recorded_reports_do_not(bag, scored, tmp_path):
    deaf = copy_bag([bag], tmp_path / "deaf", lambda record: not record.topic.endswith(topics.REPORT))
    blind, probing = scored(bag, "default"), scored(bag, "default", "--probes", 3)
    assert (blind, probing) == (scored(deaf, "default"), scored(deaf, "default", "--probes", 3))
    assert probing[0]["angle_error_mean_rad"] < 0.7 * blind[0]["angle_error_mean_rad"]


def test_the_trackers_steer_a_panel(bag, scored):
    for found in scored(bag, "hold kf ekf dfrc dl-pb"):
        assert found["top3"] > 0.9


def test_the_table_and_the_report_have_the_traced_keys(bag, som, tmp_path):
    _, out, _ = som("eval", bag.path, "--scheme", "stale-sweep", "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert all(key in out and page.count(f"<small>{key}</small>") == 1 for key in TRACED_KEYS)


def test_without_paths_only_the_angles_are_scored(bag, som, scored, tmp_path, street):
    plain = copy_bag([bag], tmp_path / "plain", lambda record: record.topic != topics.TRUTH_PATHS)
    for found in scored(plain, "position line-of-sight"):
        assert found["coverage"] == 1
        assert not found.keys() & TRACED_KEYS
    assert_refused(som("eval", plain.path, "--scheme", "stale-sweep"), "no ray-traced paths")
    assert_refused(som("eval", street.path, "--scheme", "position"), "has no position")
    assert_refused(som("replay", bag.path, "--scheme", "position"), "only `som eval`")


def test_the_poles_hear_each_other_and_their_probes(bag, scored, site_file, monkeypatch):
    """The first pole's beam is useless while the bus passes, and its scheme foresees that or not."""

    def steered(self, name, stamp_ns, target_ns):
        frame, array = round((target_ns - ns(0)) / 1e8), self.rsu.beam_array
        place = antenna(frame / 10)
        angle, elevation = np.arcsin(unit(array.pose.to_local(place))[1:])
        is_warned = warns and self.rsu.id == "rsu" and BLOCKED[0] - 2 <= frame <= BLOCKED[-1]
        blockage = {"blockage_probability": float(is_warned), "blockage_time": 0.1}
        return Estimate(angle, 0.01, place, elevation=elevation, elevation_std=0.01, **blockage)

    monkeypatch.setattr(Sharing, "predict", steered)
    weak = site_file(site_of(array=PANEL | {"transmit_power": 10}))
    for warns, probes, outage in (False, (), 0.5), (False, ("--probes", 1), 0.1), (True, ("--probes", 1), 0):
        (found,) = scored(bag, "pole_sites:Sharing", "--site", weak, *probes)
        assert (found["handover_outage_s"], found["handover_disputed"]) == (outage, 0), warns
        assert found["handover_samples"] == 27
        assert {(own, pole) for own, pole, _ in Sharing.shared} == {("rsu", "rsu2"), ("rsu2", "rsu")}
