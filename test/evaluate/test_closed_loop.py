from dataclasses import replace

import numpy as np
import pytest
from helpers import RSU_SITE, changed, ns
from traced_links import beam

from som_ros.core import topics
from som_ros.core.messages import BeamPrediction, BeamReport, Event, Status
from som_ros.evaluate.closed_loop import Radio, Slot, Timing, already_sent, serve
from som_ros.graph.beam_stage import BeamSettings

TRACED = Timing.of(RSU_SITE, BeamSettings(), 100_000_000)


def sent(time, message):
    return Event(topics.BEAM, ns(time), message)


def taken(*events, timing=TRACED):
    """The first id of the beam that serves the slot at 0 s."""
    (found,) = serve(already_sent, events, [Radio([Slot("car", ns(0))], timing)])[0].beams
    return found and found.beams[0]


@pytest.mark.parametrize(
    ("target", "time", "expected"),
    [
        (0.012, -0.08, 1),  # The sensors' clock is off.
        (-0.012, -0.005, 1),
        (0, 0.001, None),
        (0.04, 0.03, 1),  # A late position opened its slot, and it is in time for its own target.
        (0.04, 0.045, None),
        (-0.06, -0.1, None),
    ],
)
def test_a_beam_must_be_near_its_slot_and_in_time(target, time, expected):
    assert taken(sent(time, beam(1, target=target))) == expected


def test_a_sweep_cannot_wait_for_a_beam():
    assert taken(sent(0.03, beam(1, target=0.04)), timing=Timing.of(RSU_SITE, BeamSettings())) is None


def test_the_nearest_target_wins_and_then_the_latest_word():
    early = sent(-0.1, beam(1, target=-0.01))
    assert taken(early, sent(-0.05, beam(2, target=0.03))) == 1
    assert taken(early, sent(-0.05, beam(2, target=-0.01))) == 2
    assert taken(early, sent(-0.05, replace(early.message, status=Status.INVALID))) is None


def test_the_predictor_hears_its_own_probes_after_their_time_and_no_recorded_report():
    heard = []

    def predictor(events):
        for event in events:
            if isinstance(event.message, BeamPrediction):
                yield event
            elif event.topic == topics.REPORT:
                report = event.message
                heard.append(
                    (event.time_ns, report.stamp_ns, report.beams.tolist(), report.powers_db.tolist())
                )

    recorded = Event(topics.REPORT, ns(0), BeamReport(stamp_ns=ns(0), vehicle_id="car", beams=np.arange(8)))
    events = [sent(-0.1, beam(5, 6, 7)), recorded, sent(0.12, beam(3, 2, 1, target=0.14))]
    slots = [Slot("car", ns(time)) for time in (0, 0.1, 0.2)]
    # The stage takes the site's offset off a report's stamp.
    timing = Timing.of(changed(RSU_SITE, "rsu", clock_offsets={"report": 7}), BeamSettings(), 100_000_000)
    serve(predictor, events, [Radio(slots, timing, 2, lambda index, ids: 10 * index + ids)])
    assert heard == [(ns(0), ns(7), [5, 6], [5, 6]), (ns(0.15), ns(7.1), [3, 2], [13, 12])]
