"""The site files and bags that the release wrote open whole."""

import json

import numpy as np
import pytest
from release import reading
from release.answers import ANSWERS, assert_same
from release.reading import BAGS, FOLDER, SITES

from som_ros.core.files import MESSAGES
from som_ros.core.site import load_site
from som_ros.recording.bag import Bag
from som_ros.recording.replay import graph_for, replay

# What the front-ends and the defaults may change by, while the release's bags still mean the same.
REPLAY_TOLERANCES = {
    "angle": 0.028,  # rad, to the half-power point of 32 antennas
    "origin": 0.02,  # m
    "antenna": 0.02,
    "centroid": 0.5,  # m, which a dozen far returns make if they are no longer taken for ground
    "velocity": 0.5,  # m/s
    "gain_db": 3.0,
    "strongest_delay_ns": 1.0,
    "strongest_doppler": 50.0,  # Hz, which is 0.5 m/s at 28 GHz
    "strongest_departure": 0.028,
}


def kept(now, then):
    """The part of a nested dictionary that the release had too."""
    return {key: kept(now[key], value) for key, value in then.items()} if isinstance(then, dict) else now


@pytest.mark.parametrize("name", ANSWERS["sites"])
def test_a_site_file_has_the_same_values(name):
    then = ANSWERS["sites"][name]
    now = json.loads(load_site(FOLDER / name).model_dump_json().replace(f"{FOLDER}/", ""))
    assert kept(now, then) == then


def test_a_sites_codebook_has_the_same_beams():
    now = reading.codebook_angles(load_site(SITES / "full-rsu.yaml"))
    assert_same(now, ANSWERS["codebook"], {"ids": 0, "angles": 1e-3})


@pytest.mark.parametrize("name", ANSWERS["messages"])
def test_every_message_decodes_to_the_same_values(name):
    now, then = reading.fingerprints(Bag(BAGS / name)), ANSWERS["messages"][name]
    assert now.keys() == then.keys()
    for topic, fields in then.items():
        for field, stored in fields.items():
            expected = pytest.approx(np.array(stored), abs=0.5) if field == "pixels" else stored
            assert now[topic][field] == expected, f"{field} on {topic}"


def test_the_bags_hold_every_message_type_of_the_release():
    types = {kind for name in ANSWERS["messages"] for kind in Bag(BAGS / name).types.values()}
    ours = {kind.rpartition("/")[2] for kind in types if kind.startswith("som_ros/")}
    assert len(ours) == 13
    assert ours <= {path.stem for path in MESSAGES.glob("*.msg")}


@pytest.mark.parametrize("name", ANSWERS["replays"])
def test_an_input_bag_replays_to_the_same_answers(name):
    now, then = reading.replayed(name), ANSWERS["replays"][name]
    if "angle" in then:
        assert_same_beams(now, then)
    else:
        assert_same(now, then, {key: value for key, value in REPLAY_TOLERANCES.items() if key in then})


def assert_same_beams(now, then):
    """The same slots are answered, few have turned invalid, and the angles agree as well as they claim to."""
    slots = ([answer.rpartition(" ")[0] for answer in each["answers"]] for each in (now, then))
    assert next(slots) == next(slots)
    valid = [answer for answer in now["answers"] if answer.endswith(" valid")]
    answered = np.array([answer for answer in then["answers"] if answer.endswith(" valid")])
    is_kept = np.isin(answered, valid)
    assert is_kept.mean() > 0.9  # A first beam near endfire, or among rival bodies, may be too uncertain.
    angles, deviations = (np.array(then[key])[is_kept] for key in ("angle", "angle_std"))
    misses = np.abs(np.take(now["angle"], [valid.index(answer) for answer in answered[is_kept]]) - angles)
    assert (misses < np.maximum(3 * deviations, REPLAY_TOLERANCES["angle"])).all()
    assert np.median(misses) < REPLAY_TOLERANCES["angle"]


@pytest.mark.parametrize(
    ("topic", "field", "tolerance"),
    [
        ("csi/features", "beam_energy", 0.02),
        ("camera/features", "image", 1),
        ("depth/features", "image", 1e-3),
    ],
)
def test_the_front_ends_give_the_papers_models_what_they_were_trained_on(topic, field, tolerance):
    bag, then = Bag(BAGS / "street"), reading.decoded(Bag(BAGS / "street-images-output"), topic)
    nodes = [node for node in graph_for(bag, {}, "mmff") if topic in node.stage.outputs]
    now = [getattr(event.message, field) for event in replay(bag, nodes) if event.topic == topic]
    np.testing.assert_allclose(np.float64(now[: len(then)]), [one[field] for one in then], atol=tolerance)


def test_an_output_bags_paths_are_exported(som, tmp_path):
    assert som("export", BAGS / "crossroad-output", "-o", tmp_path / "paths.npz")[0] == 0
    with np.load(tmp_path / "paths.npz") as arrays:
        gains_db = 10 * np.log10((np.abs(arrays["a"]) ** 2).sum(axis=5).ravel())
    assert sorted(gains_db) == pytest.approx(sorted(ANSWERS["replays"]["crossroad"]["gain_db"]), abs=1e-3)
