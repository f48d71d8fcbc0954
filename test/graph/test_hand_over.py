"""Poles that hear each other: which one they name, what they share, and what they refuse."""

from dataclasses import replace
from itertools import groupby
from unittest.mock import ANY

import numpy as np
import pytest
from helpers import SECOND, beams_in, by_topic, ns
from plain_schemes import CUBOID, answers, fixes, objects, stream
from pole_sites import NOISE_DB, Scripted, Sharing, site_of

from som_ros.core import topics
from som_ros.core.messages import BeamReport, Event, PoleLinks, PoleTracks, Status
from som_ros.core.sensors import Unreadable
from som_ros.evaluate.together import joint_events
from som_ros.graph.graphs import rsu_graph
from som_ros.graph.pipeline import Pipeline

LINKS, TRACKS = "/v2x/poles/links", "/v2x/poles/tracks"
TIMES = np.arange(30) / 10
PAIR, THREE = site_of("a", "b"), site_of("a", "b", "c")


def predictor(site, pole, scheme="Scripted", **settings):
    return rsu_graph(site, {"beam_predictor": {"scheme": f"pole_sites:{scheme}", **settings}}, {}, pole)[-1]


def run(site, inputs, *strays, scheme="Scripted", deaf=(), horizons=None):
    """`inputs` are by pole. Each pair of `deaf` has a pole, and another that it cannot hear."""
    runners = {
        pole: predictor(site, pole, scheme, horizon=(horizons or {}).get(pole, 0.0)).runner(site)
        for pole in inputs
    }
    own = ((pole, event) for pole, events in inputs.items() for event in events)
    sent = []

    def deliver(pole, port, now_ns, message):
        pass_on(pole, now_ns, runners[pole].receive(port.removeprefix("/v2x/"), message))

    def pass_on(pole, now_ns, outputs):
        sent.extend(Event(f"{pole}/{port}", now_ns, message) for port, message in outputs)
        for port, message in outputs:
            for other in runners if port.startswith("poles/") else ():
                if (other, pole) not in deaf:
                    deliver(other, port, now_ns, message)

    events = [*own, *((pole, event) for event in strays for pole in runners)]
    for pole, (port, now_ns, message) in sorted(events, key=lambda item: item[1].time_ns):
        for each, runner in runners.items():
            pass_on(each, now_ns, runner.tick(now_ns))
        deliver(pole, port, now_ns, message)
    return sent


@pytest.fixture
def scripted(monkeypatch):
    def play(site=PAIR, inputs=None, strays=(), options=None, **script):
        monkeypatch.setattr(Scripted, "script", script)
        return run(site, dict.fromkeys(script, fixes(TIMES)) | (inputs or {}), *strays, **options or {})

    return play


def of(sent, pole):
    return beams_in(event for event in sent if event.topic == f"{pole}/{topics.BEAM}")


def story(sent, pole):
    """Each pole that this one's last word names in turn, and from which target time."""
    named = {round((beam.target_ns - ns(0)) / SECOND, 3): beam.serving_pole for beam in of(sent, pole)}
    return [(name, next(times)) for name, times in groupby(sorted(named), named.get)]


def falls(time, to=-5.0, until=np.inf):
    return lambda target: to if time - 0.01 < target < until - 0.01 else 30.0


def level(snr_db):
    return lambda target: snr_db


def test_a_lone_pole_names_itself_and_shares_nothing():
    sent = answers(site_of("solo"), fixes(TIMES), stream(topics.DETECTIONS, objects, TIMES))
    assert {beam.serving_pole for beam in beams_in(sent)} == {"solo"}
    assert {event.topic for event in sent} == {topics.BEAM, topics.TRACKS}
    assert LINKS not in map((node := predictor(site_of("solo"), "")).topic, node.inputs)
    assert (topics.POLE_LINKS, LINKS) in node.resolved("/solo")[1]  # For a site file that is read again.


@pytest.mark.parametrize("to", [-5.0, None])
def test_both_poles_name_the_better_for_the_very_slot_in_which_a_link_fails(scripted, to):
    sent = scripted(a=falls(1.5, to), b=level(25))
    assert story(sent, "a") == story(sent, "b") == [("a", 0.1), ("b", 1.5)]


def test_a_pole_that_has_spoken_too_soon_sends_that_one_beam_again(scripted):
    sent = scripted(a=falls(0, until=1.0), b=falls(1.5))
    assert story(sent, "a") == story(sent, "b") == [("b", 0.1), ("a", 1.5)]
    first, second = (beam for beam in of(sent, "a") if beam.target_ns == ns(1.5))
    assert (first.serving_pole, second.serving_pole) == ("b", "a") and first.beams is second.beams
    assert len(of(sent, "a")) == len(TIMES) + 2 and len(of(sent, "b")) == len(TIMES)


def test_a_forecast_blockage_moves_the_vehicle_early_and_only_to_a_pole_that_it_spares(scripted):
    def warned(target):
        time = 2.0 - (target - 0.1)
        fields = {"blockage_probability": 0.95, "blockage_time": time, "blockage_duration": 1.0}
        return (22.0, fields) if 0.05 < time <= 1 and target < 1.99 else 22.0 if time > 1 else -5.0

    (_, (pole, time)) = story(scripted(a=warned, b=level(20)), "b")
    assert pole == "b" and 1.5 < time < 2.0
    assert story(scripted(a=warned, b=warned), "b") == [("a", 0.1)]


def test_a_switch_is_undone_by_a_pole_that_knows_its_own_link_is_failing_too(scripted):
    sent = scripted(a=falls(1.5), b=falls(1.5))
    assert story(sent, "a") == story(sent, "b") == [("a", 0.1)]


def test_noise_does_not_flap_a_vehicle_between_equal_poles(scripted):
    rng = np.random.default_rng(0)
    sent = scripted(a=lambda _: 8 + rng.normal(0, 1.5), b=lambda _: 8 + rng.normal(0, 1.5))
    assert len(story(sent, "a")) == 1


def test_a_vehicle_dwells_unless_its_link_is_failing(scripted):
    for to, time in (7.0, 1.5), (-5.0, 1.2):
        sent = scripted(a=falls(1.0, until=1.1), b=falls(1.2, to))
        assert story(sent, "a") == [("a", 0.1), ("b", 1.0), ("a", time)]


def test_without_gains_a_report_decides_and_without_that_the_distance():
    def reports(snr_db, absolute=True):
        powers = {"beams": np.zeros(1, int), "powers_db": np.array([snr_db + NOISE_DB]), "absolute": absolute}
        return stream(
            topics.REPORT, lambda at: BeamReport(stamp_ns=at, vehicle_id="car", **powers), TIMES[10:]
        )

    for absolute, expected in (True, [("a", 0.1), ("b", 1.1)]), (False, [("a", 0.1)]):
        sent = run(PAIR, {"a": reports(-5, absolute) + fixes(TIMES), "b": fixes(TIMES)}, scheme="Sharing")
        assert story(sent, "a") == story(sent, "b") == expected
    far = PAIR.rsu.beam_array.model_copy(update={"position": (0, -300, 6)})
    site = PAIR.model_copy(update={"rsu": PAIR.rsu.model_copy(update={"beam_array": far})})
    assert story(run(site, dict.fromkeys("ab", fixes(TIMES)), scheme="Sharing"), "a") == [("b", 0.1)]


def test_a_pole_that_loses_its_neighbour_carries_on_alone_and_takes_it_back(scripted):
    gap = [*TIMES[:10], *TIMES[20:]]
    sent = scripted(inputs={"b": fixes(gap)}, a=level(0), b=level(30))
    assert story(sent, "a") == [("b", 0.1), ("a", 1.3), ("b", 2.1)]
    assert {beam.status for beam in of(sent, "a")} == {Status.OK}


def test_one_lost_message_or_a_slow_neighbour_changes_nothing(scripted):
    assert story(scripted(inputs={"b": fixes(np.delete(TIMES, 12))}, a=level(0), b=level(30)), "a") == [
        ("b", 0.1)
    ]
    slow = scripted(inputs={"b": fixes(TIMES[::5])}, a=level(0), b=level(30))
    assert story(slow, "a")[-1] == ("b", 1.1)  # Its own slots too take two gaps to learn the rate.


def test_a_pole_that_starts_late_does_not_take_a_vehicle_that_is_well_served(scripted):
    """It is first by name, and has not heard the other yet."""
    sent = scripted(
        inputs={"a": fixes(TIMES[10:12])}, options={"deaf": [("a", "b")]}, a=level(30), b=level(30)
    )
    assert story(sent, "b") == [("b", 0.1)]


def test_a_pole_believes_one_that_hears_the_serving_pole_until_that_dies(scripted):
    options = {"deaf": [("a", "c"), ("c", "a")]}
    sent = scripted(THREE, {"c": fixes(TIMES[:15])}, (), options, a=level(12), b=level(0), c=level(30))
    for pole in "ab":
        named = [beam.serving_pole for beam in of(sent, pole) if beam.target_ns > ns(0.2)]
        assert set(named[:14]) == {"c"} and set(named[-8:]) == {"a"}


def test_a_claim_waits_for_its_time_at_a_pole_that_looks_less_far_ahead(scripted):
    sent = scripted(options={"horizons": {"a": 0.4}}, a=falls(1.5), b=level(25))
    assert story(sent, "a")[-1] == story(sent, "b")[-1] == ("b", 1.5)


def links(stamp_ns, pole="c", count=1, **fields):
    usual = {
        "frame": "map",
        "site": "poles",
        "vehicle_ids": ("car", *map(str, range(count - 1))),
        "snrs_db": np.tile([60.0, 1], (count, 1)),
        "blockages": np.full((count, 3), np.nan),
        "serving_poles": ("c",) * count,
        "serving_since": np.full(count, stamp_ns),
        "first_hand": np.ones(count, np.uint8),
    }
    return PoleLinks(stamp_ns=stamp_ns, pole=pole, **usual | fields)


def tracks(stamp_ns, count=1, **fields):
    usual = {
        "ids": np.arange(count),
        "vehicle_ids": ("",) * count,
        "cuboids": np.tile(CUBOID, (count, 1)),
        "velocities": np.zeros((count, 3)),
        "yaw_rates": np.zeros(count),
        "covariances": np.tile([1.0, 0, 1], (count, 1)),
        "antennas": np.full((count, 3), np.nan),
        "unseen": np.full(count, np.inf),
    }
    return PoleTracks(stamp_ns=stamp_ns, frame="map", site="poles", pole="c", **usual | fields)


NOW = ns(1.05)
NONSENSE = {
    "no such pole": links(NOW, "stranger"),
    "its frame": links(NOW, frame="utm"),
    "ahead of": links(ns(500)),
    "behind": links(ns(-50)),
    "limit of 256": links(NOW, count=257),
    "different lengths": links(NOW, serving_poles=()),
    "1 to 64": links(NOW, vehicle_ids=("x" * 65,)),
    "twice": links(NOW, count=2, vehicle_ids=("car", "car")),
    "serving pole": links(NOW, serving_poles=("stranger",)),
    "SNRs in dB": links(NOW, snrs_db=np.array([[np.inf, 1]])),
    "deviations": links(NOW, snrs_db=np.array([[60, -100.0]])),
    "probabilities": links(NOW, blockages=np.array([[-5, 0.1, 1]])),
    "durations": links(NOW, blockages=np.array([[1, 0.1, -1]])),
    "serving_since": links(NOW, serving_since=np.array([2**63 - 1])),
    "garbled": Unreadable(stamp_ns=NOW, reason="garbled"),
    "limit of 300": tracks(NOW, 301),
    "lists are": tracks(NOW, unseen=np.zeros(0)),
    "id is": tracks(NOW, 2, ids=np.zeros(2, int)),
    "name,": tracks(NOW, vehicle_ids=("x" * 65,)),
    "place": tracks(NOW, cuboids=np.full((1, 7), np.inf), antennas=np.full((1, 3), np.inf)),
    "size": tracks(NOW, cuboids=np.array([[0, 0, 0, -4, 2, 1, 0.0]])),
    "speed": tracks(NOW, velocities=np.full((1, 3), np.nan)),
    "covariance": tracks(NOW, covariances=np.array([[1, 1e200, 1.0]])),
}


def stray(message, time_ns=NOW):
    return Event(TRACKS if isinstance(message, PoleTracks) else LINKS, time_ns, message)


@pytest.mark.parametrize("why", NONSENSE)
def test_the_diagnostics_say_why_a_message_was_refused(why):
    runner, (topic, _, message) = predictor(THREE, "a").runner(THREE), stray(NONSENSE[why])
    runner.tick(NOW)
    assert runner.receive(port := topic.removeprefix("/v2x/"), message) == []
    assert why in runner.estimates()[f"{port} refused"] and "silent" in runner.estimates()["pole c"]


def test_one_neighbours_nonsense_spoils_nothing(scripted):
    script = {"a": falls(1.5), "b": level(25)}
    nonsense = [*map(stray, NONSENSE.values()), stray(links(NOW, site="elsewhere"))]
    crowd = (tuple(f"{n} {m}" for m in range(256)) for n in range(5))
    nonsense += [stray(links(NOW, count=256, vehicle_ids=names)) for names in crowd]
    calm, troubled = scripted(THREE, **script), scripted(THREE, strays=nonsense, **script)
    np.testing.assert_equal(by_topic(troubled), by_topic(calm))
    assert {pole for _, pole, _ in Sharing.shared} == {"a", "b"}
    assert ("c", 1.1) in story(scripted(THREE, strays=[stray(links(NOW))], **script), "a")  # Sense counts.


def test_a_flood_of_tracks_is_thinned_and_old_ones_are_dropped(scripted):
    flood = [stray(tracks(ns(n / 1000)), ns(n / 1000)) for n in range(200)] + [
        stray(tracks(ns(0.1)), ns(0.5))
    ]
    scripted(THREE, strays=flood, a=level(30))
    assert [seen.stamp_ns for *_, seen in Sharing.shared] == [ns(n * 0.04) for n in range(5)]


@pytest.mark.parametrize(("distances", "is_shared"), [([2500], False), ([400], False), ([200, 700], True)])
def test_a_pole_far_along_the_road_is_heard_and_its_tracks_are_left(distances, is_shared):
    runner, cuboids = predictor(THREE, "a", "Sharing").runner(THREE), np.tile(CUBOID, (len(distances), 1))
    cuboids[:, 1] = distances
    runner.tick(NOW)
    runner.receive(topics.POLE_TRACKS, tracks(NOW, len(distances), cuboids=cuboids))
    assert runner.estimates() == {"shared by": "c" * is_shared, "pole b": ANY, "pole c": "heard"}


def test_a_graph_shares_sound_tracks_even_if_it_publishes_none_of_its_own():
    nodes = [predictor(PAIR, pole, "Sharing", send_tracks=False) for pole in "ab"]
    own = [{port: f"{node.pole}/{port}" for port in (topics.DETECTIONS, topics.BEAM)} for node in nodes]
    nodes = [
        replace(node, remappings={**node.remappings, **more}) for node, more in zip(nodes, own, strict=True)
    ]
    # The second is within 2 km of the second pole, which sees it, but not of the first.
    seen = stream(
        topics.DETECTIONS, lambda at: objects(at, cuboids=[CUBOID, (0, 2010, *CUBOID[2:])]), TIMES[:3]
    )
    sent = list(Pipeline(PAIR, nodes).run(joint_events({"b": seen})))
    assert {event.topic for event in sent} == {TRACKS}
    assert [(own, pole, seen.cuboids[:, :6].tolist()) for own, pole, seen in Sharing.shared] == [
        ("a", "b", [list(CUBOID[:6])])
    ] * 3


def test_a_name_that_a_pole_invented_stays_with_it(monkeypatch):
    listed = Sharing.tracks
    monkeypatch.setattr(Sharing, "unidentified", lambda self: ["stranger_7"])
    monkeypatch.setattr(
        Sharing, "tracks", lambda *given: replace(listed(*given), vehicle_ids=("stranger_7",))
    )
    sent = run(PAIR, dict.fromkeys("ab", stream(topics.DETECTIONS, objects, TIMES[:8])), scheme="Sharing")
    assert [{beam.serving_pole for beam in of(sent, pole)} for pole in "ab"] == [{"a"}, {"b"}]
    assert not any(isinstance(event.message, PoleLinks) for event in sent)
    assert {seen.vehicle_ids for *_, seen in Sharing.shared} == {("",)}


@pytest.mark.parametrize(("takes_levels", "expected"), [(False, [2]), (True, [1, 2])])
def test_only_a_scheme_that_takes_levels_gets_the_report_of_one_beam(monkeypatch, takes_levels, expected):
    counts = []
    monkeypatch.setattr(Sharing, "takes_levels", takes_levels)
    monkeypatch.setattr(Sharing, "report", lambda self, report: counts.append(len(report.beams)))
    made = (
        BeamReport(stamp_ns=ns(n / 10), vehicle_id="car", beams=np.arange(n), powers_db=np.zeros(n))
        for n in range(3)
    )
    reports = [Event(topics.REPORT, report.stamp_ns, report) for report in made]
    run(site_of("a"), {"a": fixes(TIMES[:3]) + reports}, scheme="Sharing")
    assert counts == expected
