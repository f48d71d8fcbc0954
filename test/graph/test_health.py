import pytest
from helpers import V2X_SITE, changed

from som_ros.core.messages import Result, Status
from som_ros.graph.graphs import vehicle_graph
from som_ros.graph.health import Health, Level
from som_ros.graph.losses import Losses


def health_after(seconds, status=Status.OK, reason="", silent=(), lead=0.0):
    health = Health(["/image", "/csi", "/info", "/report"], ["/image", "/csi"], ["/info"], 0.0)
    if "/info" not in silent:
        health.heard("/info", 0.0)
    for step in range(round(10 * seconds)):
        for topic in {"/image", "/csi"} - set(silent):
            health.heard(topic, step / 10, 500 + step / 10 + lead * (topic == "/csi"))
        health.answered(Result(stamp_ns=0, status=status, reason=reason), step / 10)
        health.took(0.001 * (step + 1))
    health.dropped("/image", 3, "stamps")
    return health.report(seconds, lambda topic: "why")


def test_a_sound_stage_gives_its_rates_ages_drops_and_latency():
    level, problems, values = health_after(5)
    assert (level, problems) == (Level.OK, [])
    wanted = "/image rate_hz", "/image age_s", "/image drops", "/report age_s", "latency_p50_ms"
    assert [values[key] for key in wanted] == ["10.0", "0.10", "3", "never", "25.5"]


def test_silence_is_named_within_three_seconds():
    assert health_after(1.5, silent=["/csi"]).problems == []
    assert health_after(2.5, silent=["/csi", "/info"])[:2] == (
        Level.WARN,
        ["/csi is silent: why", "/info is silent: why"],
    )


def test_clocks_apart_and_invalid_answers_are_named():
    assert health_after(3, lead=37).problems == [
        "/image and /csi are out of step: their stamps are 37 s apart"
    ]
    assert health_after(3, Status.INVALID, "no pose")[:2] == (
        Level.ERROR,
        ["its answers are invalid: no pose"],
    )
    assert health_after(3, Status.DEGRADED, "not seen by camera").level == Level.OK


def test_an_alarm_is_a_problem_for_as_long_as_it_is_repeated():
    health = Health([], [], [], 0.0)
    health.alarmed("the camera has moved", 1.0)
    health.alarmed("", 1.5)
    assert [health.report(now, str).problems for now in (2.5, 3.5)] == [["the camera has moved"], []]


def test_a_slow_source_may_lag_and_boxes_stand_in_for_images():
    health = Health(["/csi", "/objects", "/image"], ["/image"], [], 0.0, {"/image": "/objects"})
    for step in range(50):
        health.heard("/csi", step / 10, step / 10)
        if step % 10 == 0:
            health.heard("/objects", step / 10, step / 10 - 3)
    assert health.report(4.95, str).problems == []


def test_a_vehicle_that_hears_only_itself_says_so_until_a_peer_comes():
    health = Health(["/v2x"], [], [], 0.0)
    health.await_peers("ego", "choose lan")
    health.heard_vehicle("ego", 2.9)
    assert health.report(3.0, str).problems == ["no other vehicle is heard: choose lan"]
    health.heard_vehicle("car7", 3.1)
    assert health.report(4.0, str).problems == []
    assert health.report(5.5, str).problems == ["no other vehicle is heard: choose lan"]


@pytest.mark.parametrize(
    ("links", "vehicle"), [([], "ego"), ([("ego", "car7")], "ego"), ([("pole", "ego")], "")]
)
def test_links_to_fixed_antennas_need_no_peer(links, vehicle):
    terminals = {
        **V2X_SITE.v2x.terminals,
        "pole": {"antenna": (0, 0, 5), "pose": {"position": (9, 0, 0), "rpy": (0, 0, 0)}},
    }
    site = changed(V2X_SITE, "v2x", terminals=terminals, links=links)
    assert [node.vehicle_with_peers(site) for node in vehicle_graph(site, {}, {}, "")] == ["", vehicle]


def test_losses_are_counted_by_sequence_numbers():
    losses = Losses()
    assert [losses.count(heard, last) for heard, last in [(1, 40), (2, 42), (2, 47), (1, 1)]] == [0, 0, 3, 0]
    assert losses.basis == "sequence numbers"


def test_without_sequence_numbers_lost_frames_show_in_the_stamps():
    """At 30 Hz with 5 ms of jitter. A pause and a clock that goes back are no losses."""
    frames = [*range(8), 9, 10, 14, 15, 200, 201, 3, 4]
    losses = Losses()
    assert sum(losses.count(1, None, [frame / 30 + 0.005 * (frame % 2)]) for frame in frames) == 4
    assert losses.basis == "stamps"
    assert (losses.count(1, None), losses.basis) == (0, "nothing")
