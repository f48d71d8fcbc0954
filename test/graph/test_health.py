from som_ros.core.messages import Result, Status
from som_ros.graph.health import Health, Level


def health_after(seconds, status=Status.OK, reason="", silent=(), lead=0.0):
    health = Health(["/image", "/csi", "/info", "/report"], ["/image", "/csi"], ["/info"], 0.0)
    if "/info" not in silent:
        health.heard("/info", 0.0)
    for step in range(round(10 * seconds)):
        for topic in {"/image", "/csi"} - set(silent):
            health.heard(topic, step / 10, 500 + step / 10 + lead * (topic == "/csi"))
        health.answered(Result(stamp_ns=0, status=status, reason=reason), step / 10)
        health.took(0.001 * (step + 1))
    health.dropped("/image", 3)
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


def test_clocks_apart_invalid_answers_and_a_bad_calibration_are_named():
    assert health_after(3, lead=37).problems == [
        "/image and /csi are out of step: their stamps are 37 s apart"
    ]
    assert health_after(3, Status.INVALID, "no pose")[:2] == (
        Level.ERROR,
        ["its answers are invalid: no pose"],
    )
    assert health_after(3, Status.DEGRADED, "not seen by camera; it needs calibrating").problems == [
        "it needs calibrating"
    ]
    assert health_after(3, Status.DEGRADED, "not seen by camera").level == Level.OK
