"""A site of several poles, each with its own topics and mounts."""

import numpy as np
import pytest
from foreign_bags import tf
from helpers import by_topic, first_frames

from som_ros.beam.traced import Traced
from som_ros.calibration.procedure import calibrate
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.messages import Csi
from som_ros.core.mounts import mount_links
from som_ros.core.settings import validate
from som_ros.core.site import Site, load_site, save_site
from som_ros.graph.graphs import graph_outputs
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.placement import depends_on_tf, placed_site
from som_ros.recording.replay import graph_for, read_events, replay

SHIFT = np.array([30.0, 0, 0])


def two_poles(street):
    """The second sees what the first does, from 30 m along the street."""
    other = street.site.rsu.model_dump() | {"name": "east"}
    for name in "camera", "depth", "csi_array", "beam_array":
        other[name]["position"] = (other[name]["position"] + SHIFT).tolist()
    return street.site.model_dump() | {"other_poles": [other]}


@pytest.fixture(scope="module")
def bag(street, tmp_path_factory):
    path = tmp_path_factory.mktemp("poles") / "bag"
    with write_bag(path, Site.model_validate(two_poles(street))) as writer:
        for record in filter(first_frames(6), street.records(street.types)):
            writer.copy(record)
            if not record.topic.startswith("truth"):
                writer.copy(record._replace(topic=f"east/{record.topic}"))
    return Bag(path)


@pytest.fixture(scope="module")
def answers(bag):
    return by_topic(replay(bag, graph_for(bag, {})))


def once(beams):
    """Without the serving pole, and so without the beams that were sent again to correct it."""
    return list({(b["vehicle_id"], b["stamp_ns"]): b | {"serving_pole": ""} for b in beams}.values())


def test_each_pole_answers_on_its_own_topics_from_its_own_mounts(answers):
    first, second = (
        np.array([b["position"] for b in once(answers[t])]) for t in (topics.BEAM, f"east/{topics.BEAM}")
    )
    valid = np.isfinite(first[:, 0])
    assert valid.sum() > 5
    assert np.median(second[valid] - first[valid], axis=0) == pytest.approx(SHIFT, abs=0.05)


def test_a_view_from_one_pole_is_a_bag_of_that_pole_alone(bag, street, monkeypatch):
    monkeypatch.setattr(Traced, "share", lambda *_: None)  # A neighbour's tracks rightly change the gains.
    view = bag.at_pole("east")
    assert view.types == street.types and view.site.poles == bag.site.other_poles
    assert view.count([topics.CSI]) == len(list(view.read(topics.CSI, Csi))) == bag.count(["east/csi"])
    assert view.digest != bag.at_pole("rsu").digest
    alone, together = (by_topic(replay(each, graph_for(each, {}))) for each in (view, bag))
    np.testing.assert_equal(once(alone[topics.BEAM]), once(together[f"east/{topics.BEAM}"]))


def test_a_scheme_is_chosen_for_every_pole(bag):
    predictors = [node for node in graph_for(bag, {}, "mmff-geo") if node.name == "beam_predictor"]
    assert [(node.pole, node.settings.scheme) for node in predictors] == [
        ("", "mmff-geo"),
        ("east", "mmff-geo"),
    ]


def test_the_video_and_the_markers_keep_the_poles_apart(som, bag, tmp_path):
    assert som("replay", bag.path, "-o", tmp_path / "out", "--markers", "--video", tmp_path / "a.avi")[0] == 0
    out = Bag(tmp_path / "out")
    for prefix in "", "east/":
        assert out.count([prefix + topics.BEAM_MARKERS]) == out.count([prefix + topics.BEAM]) > 0


def test_live_nodes_serve_the_same_poles(ros, som, bag, answers, namespace, tmp_path):
    assert som("replay", bag.path, "--live", "--namespace", namespace, "-o", tmp_path / "live")[0] == 0
    live = read_events(Bag(tmp_path / "live"), graph_outputs(graph_for(bag, {})))
    np.testing.assert_equal(by_topic(live), answers)
    for topic in topics.POLE_LINKS, topics.POLE_TRACKS:
        assert {message["pole"] for message in answers[topic]} == {"rsu", "east"}


@pytest.mark.parametrize("pole", ["", "east"])
def test_calibration_changes_one_pole_from_its_own_sensors(som, street, tmp_path, pole):
    """The other pole is said to look elsewhere, so its frames would spoil the fit."""
    values, own, other = two_poles(street), *((1, 0) if pole else (0, 1))
    [values["rsu"], *values["other_poles"]][other]["depth"]["rpy"] = (0, 0.3, 0)
    with write_bag(tmp_path / "bag", site := Site.model_validate(values)) as writer:
        for record in street.records([topic for topic in street.types if not topic.startswith("truth")]):
            writer.copy(record)
            writer.copy(record._replace(topic=f"east/{record.topic}"))
    assert som("calibrate", tmp_path / "bag", "--pole", pole, "-o", tmp_path / "new.yaml")[0] == 0
    poles, alone = load_site(tmp_path / "new.yaml").poles, calibrate(street).site.rsu
    assert poles[other] == site.poles[other]
    assert poles[own].csi_array.phase_offsets == pytest.approx(alone.csi_array.phase_offsets, abs=0.01)


def test_a_bag_depends_on_tf_if_any_pole_hangs_from_it(bag, street, tmp_path):
    values = two_poles(street)
    values["other_poles"][0]["beam_array"]["frame"] = "east_mast"
    save_site(Site.model_validate(values), tmp_path / "site.yaml")
    assert depends_on_tf(Bag(bag.path, tmp_path / "site.yaml")) and not depends_on_tf(bag)


def test_an_unknown_or_repeated_name_is_refused(bag, street):
    with pytest.raises(SomError, match="no pole west; it has rsu, east"):
        bag.site.at_pole("west")
    values = two_poles(street)
    values["other_poles"][0]["name"] = None
    with pytest.raises(SomError, match="a name of its own"):
        validate(Site, values, "site")


def test_the_poles_mounts_have_different_names_in_tf(bag):
    links = [mount_links(bag.site.at_pole(pole), "", ["beam_array"]) for pole in ("", "east")]
    assert [link.child_frame for (link,) in links] == [
        f"som_{bag.site.name}/beam_array",
        f"som_{bag.site.name}/east/beam_array",
    ]


def test_tf_places_every_pole_for_pictures_and_scores(street, tmp_path):
    values = two_poles(street)
    values["other_poles"][0]["beam_array"] |= {"frame": "east_mast", "position": (0, 0, 6)}
    with write_bag(tmp_path / "bag", Site.model_validate(values)) as writer:
        writer.copy(tf(None, ("map", "east_mast", Pose(SHIFT))))
    first, second = placed_site(Bag(tmp_path / "bag")).poles
    assert first == street.site.rsu and second.beam_array.position == (30, 0, 6)
