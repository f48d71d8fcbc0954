"""Outage and switches on two links whose SNRs are known."""

import numpy as np
import pytest
from traced_links import PAIR, beam, link, standing

from som_ros.evaluate.handover_scores import handed_slots, summarise_handed
from som_ros.evaluate.pole_truth import TracedTruth

SNRS = {"#": 1000.0, "+": 30.0, ".": 0.1}


def scores(a, b, named, named_by_b=None):
    """Each pole's SNRs and the poles that its beams name, a character to a slot. A space is no beam."""
    truths = {
        pole: TracedTruth(PAIR, [link(n, snr=SNRS[each]) for n, each in enumerate(snrs)], {"car": standing()})
        for pole, snrs in (("a", a), ("b", b))
    }
    taken = {
        pole: [None if name == " " else beam(4, serving_pole=name.strip("-")) for name in names]
        for pole, names in (("a", named), ("b", named_by_b or named))
    }
    return summarise_handed(handed_slots(truths, taken, 1))


def picked(found, *ways):
    return [(found[f"{way}_outage_s"], found[f"{way}_switches"]) for way in ways]


def test_the_baseline_is_one_slot_late_and_foresight_is_not():
    found = scores("###...###", "+++++++++", "aabbbbbbb")
    assert picked(found, "handover", "reactive") == [(0, 1), (0.2, 2)]  # It has no pole in its first slot.
    rates = np.log2(1 + np.array(list(SNRS.values())))
    assert found["handover_rate_share"] == pytest.approx(rates @ [2, 7, 0] / (rates @ [6, 3, 0]), abs=1e-6)
    assert found["reactive_rate_share"] == pytest.approx(rates @ [4, 3, 1] / (rates @ [6, 3, 0]), abs=1e-6)
    assert picked(scores("###...###", "+++++++++", "aaaaaaaaa"), "handover") == [(0.3, 0)]


def test_a_vehicle_that_no_pole_takes_on_is_in_outage():
    found = scores("####", "####", "abab", "aabb")
    assert picked(found, "handover") == [(0.1, 1)] and found["handover_disputed"] == 0.5


def test_a_missing_beam_is_an_outage_for_both():
    found = scores("####", "....", "aa a", "aaaa")
    assert picked(found, "handover", "reactive") == [(0.1, 0), (0.3, 1)]
    assert found["unavoidable_outage_s"] == 0.1


def test_what_no_pole_could_serve_is_not_scored():
    found = scores("##....##", "........", "aababaaa")
    assert found["handover_samples"] == 4 and picked(found, "handover") == [(0, 0)]


def test_beams_that_name_no_pole_have_only_the_baselines_scores():
    assert picked(scores("##..", "++++", "----"), "handover", "reactive") == [(None, None), (0.2, 1)]
