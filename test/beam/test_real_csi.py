"""The bundled street's beams, with its CSI altered as real radios would."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from driving import CAR, TIMES, errors, frames, predicted, soundings
from radios import STREET_FAULTS, street_beams

from som_ros.core import topics
from som_ros.core.messages import Status
from som_ros.recording.replay import graph_for, replay


@pytest.fixture(scope="module")
def seen(street):
    events = replay(street, graph_for(street, {}))
    return [event for event in events if event.topic in (topics.CAMERA_FEATURES, topics.DEPTH_FEATURES)]


@pytest.mark.parametrize(
    ("antennas", "fault", "least_valid", "typical"),
    [
        (8, "timing offset", 0.95, 0.002),
        (8, "junk", 0.95, 0.002),
        (2, "none", 0.8, 0.008),
        (8, "one wideband matrix", 0.85, 0.003),
        (8, "phase and gain errors", 0.9, 0.01),
        (3, "quarter turns, each packet", 0.5, 0.004),
        (4, "half turns, each packet", 0.5, 0.004),
        (8, "reset", 0.8, 0.002),
    ],
)
def test_the_streets_beams_are_right_or_say_so(street, seen, antennas, fault, least_valid, typical):
    misses, deviations, is_ok = street_beams(street, seen, antennas, STREET_FAULTS[fault]).T
    is_valid = np.isfinite(misses)
    assert is_valid.mean() >= least_valid
    assert np.median(misses[is_valid]) < typical
    is_gross = misses > np.maximum(5 * deviations, 0.05)
    assert not is_ok[is_gross].any() and is_gross.mean() < 0.02


def jumping(events):
    turns = 1j ** np.random.default_rng(0).integers(4, size=(len(TIMES), 8))
    for event, factors in zip(events, turns, strict=True):
        response = (event.message.response.reshape(-1, 8) * factors).ravel()
        yield event._replace(message=replace(event.message, response=response))


def test_a_camera_chooses_among_the_aliases_of_phases_that_jump():
    beams = predicted(frames([CAR], TIMES), jumping(soundings("car", CAR, TIMES)))
    assert errors(beams, CAR, start=0.9).max() < 0.006
    assert {(beam.status, "phases jump" in beam.reason) for beam in beams[9:]} == {(Status.DEGRADED, True)}


def test_without_a_camera_phases_that_jump_give_no_beam():
    beams = predicted(jumping(soundings("car", CAR, TIMES)))
    assert {(beam.status, "phases jump" in beam.reason) for beam in beams} == {(Status.INVALID, True)}


def test_the_example_scheme_gives_no_beam_for_phases_that_jump(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    beams = predicted(jumping(soundings("car", CAR, TIMES)), scheme="last_bearing:LastBearing")
    assert {beam.status for beam in beams} == {Status.INVALID}


def test_a_scheme_that_ignores_the_deviation_still_gives_no_ok_beam(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    monkeypatch.setattr("last_bearing.has_aliases", lambda features: False)
    beams = predicted(jumping(soundings("car", CAR, TIMES)), scheme="last_bearing:LastBearing")
    assert {(beam.status, "phases jump" in beam.reason) for beam in beams if len(beam.beams)} == {
        (Status.DEGRADED, True)
    }
