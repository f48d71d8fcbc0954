"""The models that the release trained open, pass their site's check, and answer as they did."""

import json

import numpy as np
import pytest
from helpers import assert_refused
from release import reading
from release.answers import ANSWERS, assert_same
from release.reading import BAGS

from som_ros.core.models import MIGRATED, Model
from som_ros.core.site import load_site, save_site

# Processors differ in the last digits of single precision, and no more is allowed for.
SCHEME_TOLERANCES = {
    "angle": 1e-4,  # rad
    "angle_std": 1e-4,
    "gain_db": 0.01,
    "echo_gain_db": 0.01,
    "strongest_delay_ns": 0.01,
    "strongest_doppler": 0.1,  # Hz
    "strongest_departure": 1e-4,
    "scatterers": 0,
}


@pytest.fixture
def model(request, tmp_path):
    path = reading.unpacked(request.param, tmp_path)
    yield path
    path.unlink()  # Some are of 90 MB, and pytest keeps the folders of its last runs.


@pytest.mark.parametrize("model", reading.SCHEMES, indirect=True)
def test_a_model_gives_the_same_outputs_and_its_scheme_the_same_answers(model):
    scheme = model.stem
    card = Model(model).card.model_dump(mode="json")
    assert {key: card[key] for key in ANSWERS["cards"][scheme]} == ANSWERS["cards"][scheme]
    outputs = reading.network_outputs(model)
    for index, values in ANSWERS["networks"][scheme].items():
        np.testing.assert_allclose(outputs[index], values, rtol=1e-3, atol=1e-4)
    if scheme in MIGRATED:  # Its features are no longer made: see test_migration.py.
        return
    now, then = reading.scheme_answers(scheme, model), ANSWERS["schemes"][scheme]
    assert_same(now, then, {key: value for key, value in SCHEME_TOLERANCES.items() if key in then})


@pytest.mark.parametrize("model", ["c-pb", "sweeps", "paper"], indirect=True)
def test_a_model_of_one_site_still_refuses_another(som, model, tmp_path):
    bag = BAGS / reading.SCHEMES[model.stem][0]
    save_site(load_site(bag / "site.yaml").model_copy(update={"name": "elsewhere"}), tmp_path / "site.yaml")
    assert_refused(som("replay", bag, "--model", model, "--site", tmp_path / "site.yaml"), "differs in: name")


@pytest.mark.parametrize("model", ["dl-pb"], indirect=True)
def test_the_echo_network_scores_the_same(som, model):
    status, out, _ = som("eval", BAGS / "street", "--scheme", "dl-pb", "--model", model, "--json")
    assert status == 0
    now, then = json.loads(out)["beam"]["dl-pb"], ANSWERS["dl-pb"]
    for score in "samples", "angle_error_mean_rad", "rate_share":
        assert now[score] == pytest.approx(then[score], rel=1e-3)
    assert reading.network_outputs(model)["0"] == pytest.approx(ANSWERS["networks"]["dl-pb"]["0"], abs=1e-5)


@pytest.mark.parametrize("model", reading.DETECTORS, indirect=True)
def test_a_detector_finds_the_same_boxes(model):
    now, then = reading.detections(model), ANSWERS["detections"][model.stem]
    assert_same(now, then, {"boxes": 0.5, "scores": 0.01 * max(then["scores"])})
