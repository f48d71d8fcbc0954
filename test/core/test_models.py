import shutil

import pytest
from helpers import RSU_SITE, changed
from release.reading import BAGS, unpacked

from som_ros.core.errors import SomError
from som_ros.core.features import FEATURES
from som_ros.core.files import MODELS
from som_ros.core.models import METADATA_KEY, MIGRATED, Model, ModelCard, copy_with_card, load_model
from som_ros.recording.bag import Bag


def test_a_model_is_opened_once_and_again_when_its_file_is_replaced(tmp_path):
    path = shutil.copy(MODELS / "dl-pb.onnx", tmp_path / "model.onnx")
    assert Model(path)._session is Model(path)._session
    shutil.copy(MODELS / "mmff-geo.onnx", path)
    assert Model(path).card.scheme == "mmff-geo"


def swapped(scheme):
    """A scheme's features with two neighbours exchanged."""
    name, (first, second, *rest) = next(iter(FEATURES[scheme].items()))
    return {**FEATURES[scheme], name: (second, first, *rest)}


@pytest.mark.parametrize("scheme", [name for name in FEATURES if name not in MIGRATED])
def test_a_file_without_feature_names_serves_only_while_the_features_are_the_releases(
    scheme, tmp_path, monkeypatch
):
    model = Model(unpacked(scheme, tmp_path))
    assert (model.card.format_version, model.card.features) == (1, None)
    monkeypatch.setitem(FEATURES, scheme, swapped(scheme))
    with pytest.raises(SomError, match=f"other features.*som train --scheme {scheme}"):
        load_model(model.path, scheme, RSU_SITE, "rsu")


@pytest.mark.parametrize(
    ("recorded", "cause"),
    [
        (swapped("mmff-geo"), "column 0 of samples was csi.age, and is now csi.present"),
        (
            {**FEATURES["mmff-geo"], "context": FEATURES["mmff-geo"]["context"][:-1]},
            "was nothing, and is now reports",
        ),
        ({**FEATURES["mmff-geo"], "weather": ("rain",)}, "was rain, and is now nothing"),
        ({}, "column 0 of context"),
    ],
)
def test_a_model_that_records_other_features_is_refused_by_name(recorded, cause, tmp_path):
    def card_with(features, name):
        copy_with_card(
            Model(MODELS / "mmff-geo.onnx"), ModelCard(scheme="mmff-geo", features=features), tmp_path / name
        )
        return load_model(tmp_path / name, "mmff-geo", RSU_SITE, "rsu").card

    assert card_with(FEATURES["mmff-geo"], "same.onnx").features == FEATURES["mmff-geo"]
    with pytest.raises(SomError, match=cause):
        card_with(recorded, "other.onnx")


@pytest.mark.parametrize("text", ["{", "[]", "[" * 100_000, '{"format_version": "x"}'], ids=range(4))
def test_a_damaged_card_is_refused_by_name(text):
    model = Model(MODELS / "mmff-geo.onnx")
    model.metadata = {METADATA_KEY: text}
    with pytest.raises(SomError, match=r"mmff-geo\.onnx is damaged"):
        _ = model.card


def test_naming_a_cameras_frame_or_clock_keeps_a_site_its_model(tmp_path):
    path, site = unpacked("c-pb", tmp_path), Bag(BAGS / "street").site
    camera = site.rsu.camera.model_dump() | {"child_frame": "camera_link"}
    load_model(path, "c-pb", changed(site, "rsu", camera=camera, clock_offsets={"csi": 37}), "rsu")
    with pytest.raises(SomError, match="differs in: camera"):
        load_model(path, "c-pb", changed(site, "rsu", camera=camera | {"rpy": (0, 0.1, 0)}), "rsu")
