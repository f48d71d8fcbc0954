"""A detector that takes many slots for a frame, in a replay."""

from helpers import SECOND, copy_bag, first_frames
from plain_schemes import sensed

from som_ros.core import topics
from som_ros.graph.health import Health
from som_ros.recording.replay import graph_for, replay


def test_its_boxes_come_late_with_their_own_stamps_and_no_beam_waits(street, tmp_path):
    bag = copy_bag([street], tmp_path / "short", first_frames(14))

    def sent(seconds):
        parameters = {
            "camera_frontend": {"detector_time": seconds},
            "beam_predictor": {"scheme": "plain_schemes:Noting"},
        }
        events = list(replay(bag, graph_for(bag, parameters)))
        return (
            [(event.message.stamp_ns, event.time_ns) for event in events if event.topic == topic]
            for topic in (topics.CAMERA_FEATURES, topics.BEAM)
        )

    (every, punctual), (boxes, beams) = sent(0), sent(0.4)
    assert boxes == [(stamp, stamp + 4 * SECOND // 10) for stamp, _ in every[:9:4]]
    assert [features.stamp_ns for features in sensed("camera")] == [stamp for stamp, _ in boxes]
    assert beams == punctual


def test_diagnostics_call_it_silent_only_once_it_has_missed_two_frames():
    health = Health(["/image"], ["/image"], [], 0.0)
    for now in 0, 3, 3, 6, 6:  # The node takes all that waits at once.
        health.heard("/image", now)
    assert health.report(9.1, lambda topic: "why").problems == []
    assert health.report(12.1, lambda topic: "why").problems == ["/image is silent: why"]
