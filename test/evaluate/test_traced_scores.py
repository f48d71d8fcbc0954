import numpy as np
import pytest
from traced_links import PAIR, beam, link, standing

from som_ros.evaluate.pole_truth import TracedTruth
from som_ros.evaluate.traced_scores import summarise_traced, traced_slots

HALF_DB = 10 * np.log10(2)


def scores(links, beams, probes=0, course=None):
    return summarise_traced(
        traced_slots(TracedTruth(PAIR, links, {"car": course or standing()}), beams, probes)
    )


def story(states, announcements):
    """A frame for each letter: . is clear, x blocked, o blocked with no signal, and a space is not traced.

    Under it, ! is a probability of 0.5, ? of 0.49, and - an invalid beam.
    """
    frames = [frame for frame, state in enumerate(states) if state != " "]
    links = [link(f, blocked=states[f] != ".", snr=0.9 if states[f] == "o" else 14) for f in frames]
    marks = announcements.ljust(len(states))
    chances = {"!": 0.5, "?": 0.49, " ": np.nan}
    return scores(
        links, [None if marks[f] == "-" else beam(4, blockage_probability=chances[marks[f]]) for f in frames]
    )


def test_rates_losses_and_shares():
    # The best beam's SNR is 14, and half of that is 7, which is 3 bit/s/Hz.
    links = [link(0), link(1), link(2), *(link(frame, blocked=True) for frame in (3, 4))]
    found = scores(links, [beam(4), beam(4), beam(2), beam(4, 6), None])
    expected = {
        "traced_samples": 5,
        "traced_coverage": 4 / 5,
        "traced_rate_share": (2 * np.log2(15) + 3 + 3 + 0) / (5 * np.log2(15)),
        "traced_loss_db": (0 + 0 + HALF_DB + HALF_DB) / 4,
        "blocked_loss_db": HALF_DB,
        "blocked_share": 2 / 5,
        "blocked_coverage": 1 / 2,
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_rates_are_summed_before_they_are_divided():
    found = scores([link(0, snr=255), link(1, snr=3)], [beam(4), None])
    assert found["traced_rate_share"] == pytest.approx(8 / (8 + 2))


@pytest.mark.parametrize(("probes", "share"), [(0, 0.1464), (1, 0.1464), (2, 0.5), (3, 0.5), (8, 1)])
def test_the_chosen_beam_is_the_best_of_those_probed(probes, share):
    found = scores([link(0)], [beam(1, 2, 7, 4)], probes)
    assert found["traced_loss_db"] == pytest.approx(-10 * np.log10(share), abs=0.01)


def test_a_beam_in_a_null_loses_60_db():
    assert scores([link(0)], [beam(0)])["traced_loss_db"] == pytest.approx(60)


def test_the_gain_error_is_the_median_on_the_chosen_beam():
    # An SNR of 100 is a gain of -80 dB on beam 4, which probing chooses, and of -83 dB on beam 2.
    links = [link(frame, snr=100) for frame in range(4)]
    beams = [*(beam(2, 4, gains_db=np.array([-90, expected])) for expected in (-79, -82, -70)), beam(2, 4)]
    assert scores(links, beams, probes=2)["gain_error_db"] == pytest.approx(np.median([1, 2, 10]))
    assert scores(links, beams)["gain_error_db"] == pytest.approx(10 - HALF_DB)


def test_confidently_wrong_beams():
    # Beams 0, 1 and 7 lose 8.3 dB or more, and beam 2 loses 3.
    wrong = [beam(1, 4, probes=1), beam(1, 4), beam(1, 7, 0, 4, probes=4)]
    excused = [beam(1, 2, probes=2), beam(2, probes=1), beam(1, probes=1, blockage_probability=0.5), beam(4)]
    found = scores([link(frame) for frame in range(8)], [*wrong, *excused, None], probes=8)
    assert found["confident_wrong"] == pytest.approx(3 / 7)


@pytest.mark.parametrize(
    ("states", "announcements", "blockages", "warned"),
    [
        ("....xx..", " !!!", 1, 1),
        ("....xx..", "!?!!!!", 1, 0),
        ("....xx..", "!!-!!!", 1, 0),
        ("....xx..", "!!! !!", 1, 0),
        ("....xx..", "", 1, 0),
        ("....x...", "!!!!", 0, None),  # It is too short,
        ("....x", "!!!!", 0, None),  # or may have been.
        ("....xx", "!!!!", 1, 1),
        ("....oo..", "!!!!", 1, 1),
        ("xxx.....", "!!!", 0, None),  # Its warning was due before the recording,
        ("..xxx...", "!!", 0, None),
        ("... .xx.", "!!! !", 0, None),  # or while the vehicle was away.
        ("...xx...xxx....xx", "!!!  !!!", 3, 2 / 3),
    ],
)
def test_blockages_that_were_announced(states, announcements, blockages, warned):
    found = story(states, announcements)
    assert (found["blockages"], found["blockage_warned"]) == (blockages, warned)


@pytest.mark.parametrize(
    ("states", "announcements", "share"),
    [
        ("." * 16 + "x" + "." * 16, "!!!", 1 / 3),  # It comes 1.6, 1.5 and 1.4 s later.
        ("." * 16 + "o" + "." * 16, "?!", 0),
        ("x" + "." * 17, "!", None),  # The link is not clear.
        ("x" + "." * 17, "!!!", 1),
        ("." * 14 + "x", "!!!", None),  # The recording ends within 1.5 s.
        ("." * 30, "", None),
    ],
)
def test_false_alarms(states, announcements, share):
    assert story(states, announcements)["blockage_false_alarms"] == share


@pytest.mark.parametrize(
    ("place", "snr", "scored"),
    [
        ((99.9, 0, 0), 14, 1),
        ((100.1, 0, 0), 14, 0),
        ((10, 17.2, 0), 14, 1),  # tan 60 degrees is 1.732.
        ((10, 17.4, 0), 14, 0),
        ((10, 0, -17.4), 14, 0),
        ((-20, 0, 0), 14, 0),
        ((20, 0, 0), 1.01, 1),
        ((20, 0, 0), 0.99, 0),
    ],
)
def test_where_a_vehicle_is_scored(place, snr, scored):
    assert scores([link(0, place=place, snr=snr)], [None], course=standing(place))["traced_samples"] == scored


def test_only_connected_vehicles_are_scored_from_300_ms_after_they_appear():
    links = [link(frame) for frame in range(10)]
    assert scores(links, [None] * 10, course=standing(first=0))["traced_samples"] == 7
    nothing = scores(links, [], course=standing(connected=False))
    assert set(nothing.values()) == {0, None}
