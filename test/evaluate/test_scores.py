import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import RSU_SITE, SECOND, copy_bag, first_frames, ns

from som_ros.beam.truth import Course
from som_ros.channel.truth import TruthIndex, can_model, labelled, share_of
from som_ros.core.messages import BeamPrediction, ChannelPaths, PathTruth, Scatterers, Status, VehicleTruth
from som_ros.core.site import V2x
from som_ros.evaluate.baselines import baseline_beams
from som_ros.evaluate.beam_scores import beam_slots, summarise_beams
from som_ros.evaluate.channel_scores import channel_snapshots, summarise_channels
from som_ros.radio.arrays import angle_to
from som_ros.radio.codebook import Codebook

RSU, HORIZON = RSU_SITE.rsu, SECOND // 10
TIMES = np.arange(41) / 10


def course(x=-25.0, speed=12.0, connected=True):
    antennas = np.array([[x + speed * time, 11, 1.6] for time in TIMES])
    return Course(
        np.array([ns(time) for time in TIMES]), antennas, np.tile([speed, 0, 0], (41, 1)), connected
    )


def beams_for(track, error=0.0):
    for stamp_ns in track.stamps_ns.tolist():
        angle = float(angle_to(RSU.beam_array.pose, track.at(stamp_ns + HORIZON))) + error
        ranking = Codebook.of(RSU.beam_array).rank(angle, 1e-4)
        yield BeamPrediction(
            stamp_ns=stamp_ns,
            vehicle_id="car",
            target_ns=stamp_ns + HORIZON,
            angle=angle,
            angle_std=0.01,
            beams=ranking.beams,
        )


def scores(beams, **courses):
    return summarise_beams(beam_slots(RSU, courses, list(beams), HORIZON))


def test_perfect_beams_score_perfectly_on_the_slots_in_the_sector():
    found = scores(beams_for(course()), car=course(), stranger=course(-10, connected=False))
    assert (
        found["samples"] == (np.abs(angle_to(RSU.beam_array.pose, course().antennas)) <= np.radians(50)).sum()
    )
    assert [found[key] for key in ("coverage", "rate_share", "top1", "dba", "rate_max_8")] == pytest.approx(
        [1, 1, 1, 1, 7.41]
    )
    assert [
        found[key] for key in ("angle_error_mean_rad", "power_loss_db", "wrong_vehicle")
    ] == pytest.approx([0, 0, 0])


def test_the_first_300_ms_are_not_scored():
    assert scores([], car=course(0, 0))["samples"] == 38


def test_an_invalid_or_missing_beam_counts_as_no_rate():
    standing = course(0, 0)
    beams = [
        replace(b, status=Status.INVALID) if i % 4 == 0 else b
        for i, b in enumerate(beams_for(standing))
        if i % 4 != 2
    ]
    found = scores(beams, car=standing)
    assert [found["coverage"], found["rate_share"], found["top1"]] == pytest.approx([0.5, 0.5, 0.5])


def test_a_beam_on_the_neighbour_is_on_the_wrong_vehicle():
    found = scores(beams_for(course(-22)), car=course(), other=course(-22, connected=False))
    assert (found["wrong_vehicle"], found["interval_95"]) == (1, 0)
    assert scores(beams_for(course(), 0.015), car=course())["angle_error_mean_rad"] == pytest.approx(0.015)


@pytest.mark.parametrize("kind", ["pedestrian", "cyclist"])
def test_people_are_no_other_vehicle(kind):
    other = course(-22, connected=False)._replace(kind=kind)
    assert scores(beams_for(course(-22)), car=course(), other=other)["wrong_vehicle"] == 0


def test_a_vehicle_behind_the_array_is_not_scored():
    array, front = RSU.beam_array.pose, course()
    behind = front._replace(antennas=array.apply(array.to_local(front.antennas) * [-1, 1, 1]))
    assert scores([], car=behind) == {"samples": 0}


@pytest.mark.parametrize(("name", "worst"), [("kf", 0.04), ("ekf", 0.02), ("dfrc", 0.02), ("dl-pb", 0.03)])
def test_the_trackers_beat_holding_the_last_angle(name, worst):
    def error(scheme):
        return scores(baseline_beams(scheme, RSU_SITE, {"car": course()}, HORIZON, None), car=course())[
            "angle_error_mean_rad"
        ]

    assert 1e-4 < error(name) < worst < error("hold")


def test_labels_are_the_25_strongest_sharp_paths():
    types = np.array([2] * 5 + [1] * 30)
    truth = PathTruth(
        stamp_ns=0,
        tx_id="a",
        rx_id="b",
        gains=1 / np.arange(1, 36),
        points=np.zeros((35, 3)),
        point_paths=np.arange(35),
        point_types=types,
    )
    assert np.flatnonzero(labelled(truth)).tolist() == list(range(5, 30))
    truth.points[5] = np.nan
    assert np.flatnonzero(labelled(truth)).tolist() == list(range(6, 30))
    shares = [share_of(replace(truth, stamp_ns=stamp)) for stamp in range(1000)]
    assert [shares.count(name) / 1000 for name in ("train", "validation", "test")] == pytest.approx(
        [0.6, 0.2, 0.2], abs=0.04
    )


def test_channel_scores_of_a_known_answer():
    link = {"tx_id": "a", "rx_id": "b", "tx_position": np.zeros(3), "rx_position": np.array([29.98, 0, 0])}
    here, there, nowhere = [0, 10, 0], [0, -10, 0], [50, 50, 0]
    truth = PathTruth(
        stamp_ns=ns(0),
        gains=np.array([1, 0.5, 0.5, 0.5, 0.5]),
        delays=np.array([100, 150, 150, 300, 300]) * 1.001e-9,
        dopplers=np.zeros(5),
        points=np.array([here, here, there, nowhere], float),
        point_paths=np.arange(1, 5),
        point_types=np.ones(4),
        **link,
    )
    cuboids = np.array([[*here, 1, 1, 1, 0], [*there, 1, 1, 1, 0]], float)
    scatterers = Scatterers(
        stamp_ns=ns(0.004),
        cuboids=cuboids,
        dynamic=np.zeros(2),
        positions=np.array([here] * 2, float),
        **link,
    )
    paths = ChannelPaths(
        stamp_ns=ns(0.004),
        carrier=28e9,
        kinds=np.array([0, 2]),
        gains=np.array([2, 2.0]),
        delays=truth.delays[:2],
        dopplers=np.zeros(2),
        **link,
    )
    truths = TruthIndex([truth, replace(truth, stamp_ns=ns(0.1))])
    found = summarise_channels(channel_snapshots("", truths, TruthIndex([]), [], [(scatterers, paths)]))
    expected = {
        "samples": 2,
        "coverage": 0.5,
        "scatterer_accuracy": 2 / 3,
        "labels_off_clusters": 0.25,
        "los_state_accuracy": 1,
        "gain_error_los_db": 10 * np.log10(4),
        "pdp_overlap": 0.5,
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_a_beam_that_is_off_is_scored_by_what_it_loses():
    standing, error = course(-0.15, 0), 0.018  # Straight ahead, on a beam, so the next beam is chosen.
    found = scores(beams_for(standing, error), car=standing)
    gain = (np.sin(np.pi / 2) / (32 * np.sin(np.pi / 64))) ** 2
    expected = {
        "top1": 0,
        "top3": 1,
        "power_loss_db": -10 * np.log10(gain),
        "dba": 1 - 0.2 / 3,
        "interval_95": 1,
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=0.01)
    assert scores(beams_for(standing, 0.021), car=standing)["interval_95"] == 0


def test_the_rate_is_the_papers_at_the_closest_approach_and_falls_with_distance():
    slots = beam_slots(RSU, {"car": course()}, list(beams_for(course())), HORIZON)
    distances = np.linalg.norm(course().at(slots["target_ns"]) - RSU.beam_array.position, axis=1)
    expected = np.log2(1 + (2**7.41 - 1) * (distances.min() / distances) ** 2)
    assert summarise_beams(slots)["rate_mean_8"] == pytest.approx(expected.mean())


def test_scores_of_a_channels_spread_in_delay_and_doppler():
    link = {"stamp_ns": 0, "tx_id": "a", "rx_id": "b", "tx_position": np.zeros(3), "rx_position": np.ones(3)}
    # The truth is two equal paths. Ours has four fifths of its power in the first, and a wrong second.
    truth = PathTruth(
        gains=np.ones(2),
        delays=np.array([0, 20e-9]),
        dopplers=np.array([50.0, 550]),
        points=np.ones((1, 3)),
        point_paths=np.array([1]),
        point_types=np.ones(1),
        **link,
    )
    paths = ChannelPaths(
        carrier=28e9,
        kinds=np.array([0, 2]),
        gains=np.array([2, 1.0]),
        delays=np.array([0, 40e-9]),
        dopplers=np.array([50.0, -550]),
        **link,
    )

    def correlation_error(lags, true_gap, our_gap):
        true, ours = (np.exp(2j * np.pi * lags * gap) for gap in (true_gap, our_gap))
        return np.abs(np.abs(0.8 + 0.2 * ours) - np.abs(0.5 + 0.5 * true)).mean()

    expected = {
        "delay_spread_error_ns": 16 - 10,
        "ricean_factor_error_db": 10 * np.log10(4),
        "doppler_overlap": 0.5,
        "time_correlation_error": correlation_error(np.linspace(0, 2e-3, 41), 500, 600),
        "frequency_correlation_error": correlation_error(np.linspace(0, 200e6, 41), 20e-9, 40e-9),
    }
    answers = [(Scatterers(**link), paths)]
    found = summarise_channels(channel_snapshots("", TruthIndex([truth]), TruthIndex([]), [], answers))
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_precision_and_recall_of_what_is_called_dynamic():
    link = {"stamp_ns": 0, "tx_id": "a", "rx_id": "b", "tx_position": np.zeros(3), "rx_position": np.ones(3)}
    cuboids = np.array([[10.0 * index, 8, 1, 4, 2, 2, 0] for index in range(5)])
    # Three drive and two stand. One of each is called dynamic.
    traffic = VehicleTruth(stamp_ns=0, cuboids=cuboids, velocities=np.outer([9, 9, 9, 0, 0], [1, 0, 0]))
    scatterers = Scatterers(cuboids=cuboids, dynamic=np.array([1, 0, 0, 1, 0]), **link)
    answers = [(scatterers, ChannelPaths(carrier=28e9, **link))]
    found = summarise_channels(
        channel_snapshots("", TruthIndex([PathTruth(**link)]), TruthIndex([]), [traffic], answers)
    )
    assert (found["dynamic_precision"], found["dynamic_recall"]) == pytest.approx((1 / 2, 1 / 3))


def test_the_default_works_at_the_bundled_unseen_sites(som, street, crossroad):
    status, out, _ = som("eval", street.path, crossroad.path, "--json")
    beam, channel = (json.loads(out)[part]["default"] for part in ("beam", "channel"))
    assert status == 0
    assert beam["samples"] > 20
    assert beam["angle_error_mean_rad"] < 0.0025
    assert beam["coverage"] > 0.9
    assert channel["coverage"] == 1
    assert channel["scatterer_accuracy"] > 0


def test_the_examples_are_scored_beside_ours_in_one_offline_report(
    som, street, crossroad, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    site = crossroad.site.model_copy(update={"name": "<b>$x^$"})
    short = copy_bag([crossroad], tmp_path / "short", first_frames(2), site)
    names = "last_bearing:LastBearing", "hold", "one_bounce:OneBounce", "default"
    schemes = [word for name in names for word in ("--scheme", name)]
    status, out, _ = som(
        "eval", street.path, short.path, *schemes, "--adverse", "--json", "--report", tmp_path / "r.html"
    )
    found, page = json.loads(out), (tmp_path / "r.html").read_text()
    assert status == 0
    assert found["beam"]["default"]["rate_share"] > found["beam"][names[0]]["rate_share"] > 0.2
    assert found["channel"]["default"]["pdp_overlap"] > found["channel"][names[2]]["pdp_overlap"]
    assert all(f"(Fig. {number})" in page for number in range(3, 13))
    assert "<b>" not in page
    assert page.count('src="') == page.count('src="data:image/') > 10


def test_a_line_of_sight_on_a_link_with_no_path_is_wrong():
    link = {"stamp_ns": 0, "tx_id": "a", "rx_id": "b", "tx_position": np.zeros(3), "rx_position": np.ones(3)}
    one = np.ones(1)
    paths = ChannelPaths(carrier=28e9, kinds=0 * one, gains=one, delays=1e-8 * one, dopplers=one, **link)
    snapshots = channel_snapshots(
        "", TruthIndex([PathTruth(**link)]), TruthIndex([]), [], [(Scatterers(**link), paths)]
    )
    found = summarise_channels(snapshots)
    assert (found["los_state_accuracy"], found["pathless"], found["gain_error_nlos_db"]) == (0, 1, None)


def test_gain_errors_of_the_nearest_answers_from_a_clock_that_is_off():
    link = {"tx_id": "a", "rx_id": "b", "tx_position": np.zeros(3), "rx_position": np.ones(3)}
    path = {"delays": np.zeros(1), "dopplers": np.zeros(1), **link}
    truths = [PathTruth(stamp_ns=ns(index / 10), gains=np.ones(1), **path) for index in range(3)]
    answers = [
        (
            Scatterers(stamp_ns=ns(time), **link),
            ChannelPaths(stamp_ns=ns(time), carrier=28e9, gains=np.array([10 ** (error_db / 20)]), **path),
        )
        for time, error_db in ((0.035, 1), (0.135, -2), (0.235, 12), (0.244, 50))
    ]
    found = summarise_channels(channel_snapshots("", TruthIndex(truths), TruthIndex([]), [], answers))
    errors = [found[f"gain_error_los{name}_db"] for name in ("", "_mean", "_p90")]
    assert errors == pytest.approx([2, (1 + 2 + 12) / 3, 2 + 0.8 * (12 - 2)])
    assert (found["coverage"], found["gain_error_nlos_p90_db"]) == (1, None)


def test_only_links_that_the_site_can_model_are_scored():
    terminals = {name: {"antenna": (0, 0, 2)} for name in "abc"}
    ends = ("a", "b"), ("b", "a"), ("a", "c"), ("a", "stranger")
    truths = [PathTruth(stamp_ns=0, tx_id=tx, rx_id=rx) for tx, rx in ends]
    every, listed = (V2x(carrier=28e9, terminals=terminals, links=links) for links in ((), ends[:1]))
    assert [can_model(every, truth) for truth in truths] == [True, True, True, False]
    assert [can_model(listed, truth) for truth in truths] == [True, True, False, False]


def test_a_plug_in_is_given_its_model_file(som, street, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "angle.txt").write_text("1.5")
    (tmp_path / "fixed.py").write_text(
        "from som_ros.beam.scheme import *\n"
        "class Fixed(BeamScheme):\n"
        "    def __init__(self, site, model): self.angle = float(model.read_text())\n"
        "    def observe(self, features): pass\n"
        "    def predict(self, *_): return Estimate(self.angle, 0.01)\n"
    )
    short = copy_bag([street], tmp_path / "short", first_frames(8))
    _, out, _ = som(
        "eval", short.path, "--scheme", "fixed:Fixed", "--model", tmp_path / "angle.txt", "--json"
    )
    assert json.loads(out)["beam"]["fixed:Fixed"]["angle_error_mean_rad"] > 0.6
