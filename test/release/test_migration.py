"""The release's `mirrors-net` and `mmff-geo` have other features. They are refused until migrated."""

import json
import sys

import pytest
from helpers import assert_refused
from release import reading
from release.answers import ANSWERS
from release.reading import BAGS

from som_ros.beam import mmff_geo
from som_ros.channel.learned import BUNDLED_MODEL
from som_ros.core.features import CLUSTER_FEATURES, FEATURES
from som_ros.core.models import Model, copy_with_card

BAG, CARD = BAGS / "crossroad", ANSWERS["cards"]["mirrors-net"]


@pytest.fixture
def old(tmp_path):
    return reading.unpacked("mirrors-net", tmp_path)


def with_card(path, **changes):
    model, copy = Model(path), path.with_name("changed.onnx")
    copy_with_card(model, model.card.model_copy(update=changes), copy)
    return copy


@pytest.mark.parametrize("command", ["replay", "eval"])
@pytest.mark.parametrize("features", [None, {"rays": ("route.direct",), "clusters": CLUSTER_FEATURES}])
def test_it_is_refused_with_the_command_to_run(som, old, command, features):
    path = with_card(old, features=features, format_version=2) if features else old
    assert_refused(
        som(command, BAG, "--model", path), "other features", f"som migrate {path} -o NEW [BAG...]"
    )


def test_without_bags_or_the_train_extra_it_keeps_its_laws_and_takes_the_bundled_counts(
    som, old, monkeypatch
):
    new, stored = old.with_name("new.onnx"), old.read_bytes()
    with monkeypatch.context() as patch:
        for name in "torch", "onnx":
            patch.setitem(sys.modules, name, None)
        status, out, _ = som("migrate", old, "-o", new)
    assert status == 0
    assert "come from the bundled network" in out
    assert old.read_bytes() == stored
    card = Model(new).card.model_dump(mode="json")
    assert (card["constants"]["laws"], card["recipe"]) == (CARD["constants"]["laws"], CARD["recipe"])
    assert set(card["trained_on"]) == {*CARD["trained_on"], *Model(BUNDLED_MODEL).card.trained_on}
    assert reading.scheme_answers("mirrors-net", new) == reading.scheme_answers("mirrors-net", BUNDLED_MODEL)
    pytest.importorskip("onnx").checker.check_model(str(new))


def test_with_bags_it_keeps_its_laws_and_learns_by_its_recipe(som, old):
    pytest.importorskip("torch")
    recipe, laws = CARD["recipe"] | {"epochs": 60, "batch": 2, "rate": 0.01}, CARD["constants"]["laws"]
    path = with_card(old, recipe=recipe, constants={"laws": laws | {"ricean_factor": [0.0, 7.0]}})
    new = old.with_name("new.onnx")
    assert som("migrate", path, "-o", new, BAG)[0] == 0
    card = Model(new).card
    assert (card.recipe, card.constants) == (recipe, Model(path).card.constants)
    assert card.features == FEATURES["mirrors-net"]
    assert {file.name for file in old.parent.iterdir()} == {old.name, path.name, new.name}
    scores = json.loads(som("eval", BAG, "--model", new, "--json")[1])["channel"]["default"]
    assert scores["scatterer_accuracy"] > 0.5


def test_what_cannot_be_migrated_is_refused_and_nothing_is_written(som, old, tmp_path):
    new, paper = tmp_path / "new.onnx", reading.unpacked("paper", tmp_path)
    assert_refused(som("migrate", old, "-o", paper), "exists already")
    assert_refused(som("migrate", old, "-o", old), "exists already")
    assert_refused(som("migrate", paper, "-o", new), "is a model for paper")
    assert_refused(som("migrate", BUNDLED_MODEL, "-o", new), "works as it is")
    assert_refused(som("migrate", BAG / "site.yaml", "-o", new), "not a usable ONNX model")
    assert set(tmp_path.iterdir()) == {old, paper}


def test_a_model_with_an_impossible_recipe_is_not_trained_again(som, old, tmp_path):
    pytest.importorskip("torch")
    changed = with_card(old, recipe={"epochs": 0})
    assert_refused(som("migrate", changed, "-o", tmp_path / "new.onnx", BAG), "recipe", "epochs")
    assert set(tmp_path.iterdir()) == {old, changed}


@pytest.mark.parametrize("scheme", ["random", "zero"])
def test_its_laws_still_serve_the_baselines(old, monkeypatch, scheme):
    new = old.with_name("new.onnx")
    copy_with_card(
        Model(BUNDLED_MODEL), Model(old).card.model_copy(update={"features": FEATURES["mirrors-net"]}), new
    )
    monkeypatch.setitem(reading.SCHEMES, scheme, reading.SCHEMES["mirrors-net"])
    ours = reading.scheme_answers(scheme, old)
    assert ours == reading.scheme_answers(scheme, new) != reading.scheme_answers(scheme, BUNDLED_MODEL)


@pytest.fixture
def old_beams(tmp_path):
    return reading.unpacked("mmff-geo", tmp_path)


@pytest.mark.parametrize("command", ["replay", "eval"])
def test_a_beam_model_is_refused_with_the_command_to_run(som, old_beams, command):
    parameters = old_beams.with_name("parameters.yaml")
    parameters.write_text(f"beam_predictor: {{ros__parameters: {{model: {old_beams}}}}}")
    for options in (
        ["--model", old_beams],
        ["--scheme", "default", "--model", old_beams],
        ["--params", parameters],
    ):
        result = som(command, BAGS / "street", *options)
        assert_refused(result, "other features", f"som migrate {old_beams} -o NEW [BAG...]")


def test_without_bags_or_the_train_extra_a_beam_model_takes_the_bundled_network(som, old_beams, monkeypatch):
    new, stored, bundled = old_beams.with_name("new.onnx"), old_beams.read_bytes(), mmff_geo.BUNDLED_MODEL
    with monkeypatch.context() as patch:
        for name in "torch", "onnx":
            patch.setitem(sys.modules, name, None)
        status, out, _ = som("migrate", old_beams, "-o", new)
    assert status == 0
    assert "come from the bundled network" in out
    assert old_beams.read_bytes() == stored
    card = Model(new).card
    assert (card.recipe, card.trained_on) == (Model(old_beams).card.recipe, Model(bundled).card.trained_on)
    assert reading.network_outputs(new) == reading.network_outputs(bundled)
    assert reading.scheme_answers("mmff-geo", new) == reading.scheme_answers("mmff-geo", bundled)
    assert_refused(som("migrate", new, "-o", new.with_name("again.onnx")), "works as it is")


def test_with_bags_a_beam_model_learns_by_its_recipe(som, old_beams, street):
    pytest.importorskip("torch")
    new, bag = old_beams.with_name("new.onnx"), street.path
    recipe = ANSWERS["cards"]["mmff-geo"]["recipe"] | {"epochs": 40, "batch": 32, "rate": 0.01}
    path = with_card(old_beams, recipe=recipe)
    assert som("migrate", path, "-o", new, bag)[0] == 0
    card = Model(new).card
    assert (card.recipe, card.trained_on, card.features) == (
        recipe,
        (street.site.name,),
        FEATURES["mmff-geo"],
    )
    assert set(new.parent.iterdir()) == {old_beams, path, new}
    ours, plain = (
        json.loads(som("eval", bag, *options, "--json")[1])["beam"]["default"]["angle_error_mean_rad"]
        for options in (["--model", new], [])
    )
    assert ours < plain
