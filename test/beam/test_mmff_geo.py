"""The network corrects `geometric` where it has learned to, and leaves it alone elsewhere."""

import json

import numpy as np
import pytest
from driving import CAR, TIMES, detections, driving, frames, predicted, soundings
from helpers import RSU_SITE

from som_ros.beam.mmff_geo import BUNDLED_MODEL
from som_ros.core.errors import SomError
from som_ros.core.files import MODELS
from som_ros.core.models import Model
from som_ros.evaluate.trial import implied_schemes
from som_ros.graph.graphs import with_scheme
from som_ros.graph.schemes import meant_beam_scheme
from som_ros.world.tracker.identities import Identities


def beams(**settings):
    cars = CAR, driving(12, 17, -10)
    streams = detections(cars, TIMES), frames(cars, TIMES), soundings("car", CAR, TIMES)
    return [beam for beam in predicted(*streams, **settings) if beam.vehicle_id == "car"]


def answers(**settings):
    return [(beam.angle, beam.angle_std, *beam.weights) for beam in beams(**settings)]


def network_says(monkeypatch, novelty):
    outputs = [np.array([1.5]), np.log([[2.0, 1.2]]), np.array([[0.3, 0, 0.7]]), np.array([novelty])]
    monkeypatch.setattr(Model, "run", lambda *_, **__: outputs)


@pytest.mark.parametrize("settings", [{"scheme": "mmff-geo"}, {"model": str(BUNDLED_MODEL)}], ids=list)
def test_the_networks_shift_scale_and_weights_reach_the_beam(monkeypatch, settings):
    network_says(monkeypatch, 0.9)
    plain, corrected = beams(scheme="geometric")[-1], beams(**settings)[-1]
    assert corrected.angle - plain.angle == pytest.approx(1.5 * plain.angle_std)
    assert corrected.angle_std == pytest.approx(2 * plain.angle_std)
    assert corrected.weights[:3] == pytest.approx([0.3, 0, 0.7])


@pytest.mark.parametrize("novelty", [1.1, np.nan])
def test_on_novel_inputs_every_answer_is_exactly_that_of_geometric(monkeypatch, novelty):
    network_says(monkeypatch, novelty)
    np.testing.assert_equal(answers(scheme="mmff-geo"), answers(scheme="geometric"))


def test_a_vehicle_whose_track_is_in_doubt_keeps_the_answer_of_geometric(monkeypatch):
    network_says(monkeypatch, 0.0)
    chances = Identities.probabilities
    monkeypatch.setattr(Identities, "probabilities", lambda *arguments: 0.9 * chances(*arguments))
    np.testing.assert_equal(answers(scheme="mmff-geo"), answers(scheme="geometric"))


def test_the_bundled_network_stands_aside_for_mounts_by_tape_measure():
    assert RSU_SITE.unstated_accuracy.angle > 0.01
    learned, plain = (answers(scheme=name, site=RSU_SITE) for name in ("mmff-geo", "geometric"))
    np.testing.assert_equal(learned[5:], plain[5:])


def test_it_narrows_the_interval_on_the_bundled_street_and_errs_no_more(som, street):
    out = som("eval", street.path, "--scheme", "mmff-geo", "--scheme", "geometric", "--json")[1]
    ours, plain = (json.loads(out)["beam"][name] for name in ("mmff-geo", "geometric"))
    assert ours["angle_error_mean_rad"] < 1.05 * plain["angle_error_mean_rad"]
    assert ours["angle_std_mean_rad"] < plain["angle_std_mean_rad"]
    assert ours["interval_95"] > 0.9


def test_the_default_refuses_another_schemes_model_and_geometric_ignores_any():
    with pytest.raises(SomError, match="is a model for dl-pb, not for mmff-geo"):
        beams(model=str(MODELS / "dl-pb.onnx"))
    np.testing.assert_equal(answers(scheme="geometric", model=str(BUNDLED_MODEL)), answers())


@pytest.mark.parametrize(
    ("in_file", "scheme", "model", "expected"),
    [
        ({}, "default", None, ("default", "")),
        ({}, "default", BUNDLED_MODEL, ("mmff-geo", str(BUNDLED_MODEL))),
        ({}, "geometric", BUNDLED_MODEL, ("geometric", str(BUNDLED_MODEL))),
        ({"model": "mine.onnx"}, "default", None, ("mmff-geo", "mine.onnx")),
        ({"model": "mine.onnx"}, "mmff-geo", None, ("mmff-geo", "mine.onnx")),
        ({"model": "mine.onnx"}, "geometric", None, ("geometric", "")),
        ({"scheme": "mmff-geo"}, "default", None, ("mmff-geo", "")),
    ],
)
def test_what_a_command_and_a_parameter_file_choose_together(in_file, scheme, model, expected):
    values = with_scheme({"beam_predictor": in_file}, "beam_predictor", scheme, model)["beam_predictor"]
    file = values.get("model", "")
    assert (meant_beam_scheme(values.get("scheme", "default"), file), file) == expected


def test_scores_keep_the_names_that_they_had():
    assert implied_schemes({}, [BUNDLED_MODEL]) == ["default"]
    assert implied_schemes({"beam_predictor": {"scheme": "geometric"}}, []) == ["geometric"]
