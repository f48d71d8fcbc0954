import dataclasses
import shutil
from itertools import islice

import numpy as np
import pytest
import scipy.io
from helpers import assert_refused, by_topic, copy_bag, first_frames
from ruamel.yaml import YAML

from som_ros.core import messages, topics
from som_ros.core.files import DATA, MESSAGES
from som_ros.core.geometry import directions_of
from som_ros.graph.graphs import graph_outputs
from som_ros.recording.bag import Bag
from som_ros.recording.impairments import Impairment
from som_ros.recording.replay import _features, front_end_events, graph_for, read_events, replay
from som_ros.recording.typestore import typestore


@pytest.mark.parametrize("name", ["street", "crossroad"])
def test_removing_the_truth_changes_no_output(request, tmp_path, name):
    bag = request.getfixturevalue(name)
    blind = copy_bag([bag], tmp_path / "blind", lambda record: not record.topic.startswith("truth/"))
    assert len(blind.types) < len(bag.types)
    seeing = by_topic(replay(bag, graph_for(bag, {})))
    assert len(seeing.get(topics.BEAM) or seeing[topics.PATHS]) > 40
    np.testing.assert_equal(by_topic(replay(blind, graph_for(blind, {}))), seeing)


def test_an_output_bag_and_the_cache_hold_exactly_what_was_sent(street, tmp_path, som):
    short = copy_bag([street], tmp_path / "short", first_frames(4))
    nodes = graph_for(short, {})
    assert som("replay", short.path, "-o", tmp_path / "out")[0] == 0
    stored = read_events(Bag(tmp_path / "out"), graph_outputs(nodes))
    np.testing.assert_equal(by_topic(stored), by_topic(replay(short, nodes)))
    fresh, cached, adverse = (
        front_end_events(short, nodes, Impairment(flag), tmp_path / "cache") for flag in (False, False, True)
    )
    np.testing.assert_equal(by_topic(cached), by_topic(fresh))
    assert not np.array_equal(fresh[-1].message.paths, adverse[-1].message.paths)


@pytest.mark.parametrize("taken", [0, 1])
def test_two_runs_share_a_cache_at_once(street, tmp_path, taken):
    short, cache = copy_bag([street], tmp_path / "short", first_frames(4)), tmp_path / "cache"
    arguments = short, graph_for(short, {})[:-1], Impairment(), cache
    slower = iter(_features(*arguments))
    first = list(islice(slower, taken))
    faster = list(_features(*arguments))
    assert len(faster) >= 12
    np.testing.assert_equal(by_topic([*first, *slower]), by_topic(faster))
    assert len(list(cache.iterdir())) == 1


def test_every_message_file_has_the_fields_of_its_dataclass():
    for path in MESSAGES.glob("*.msg"):
        if path.stem not in ("Receipt", "ReasonCode"):
            ours = {f.name.removesuffix("_ns") for f in dataclasses.fields(getattr(messages, path.stem))}
            theirs = {
                n.removesuffix("_real").removesuffix("_imag")
                for n, _ in typestore().fielddefs[f"som_ros/msg/{path.stem}"][1]
            }
            assert ours - {"stamp", "frame"} == theirs - {"header"}, path.stem


def test_the_bundled_data_is_small_readable_by_humble_and_from_unseen_sites(street, crossroad):
    from som_ros.core.models import Model

    assert sum(path.stat().st_size for path in DATA.rglob("*")) < 30e6
    trained_on = {site for path in DATA.glob("models/*.onnx") for site in Model(path).card.trained_on}
    assert len(trained_on) > 50
    for bag in street, crossroad, Bag(DATA / "recordings" / "junction"):
        assert (
            YAML(typ="safe").load(bag.path / "metadata.yaml")["rosbag2_bagfile_information"]["version"] == 8
        )
        assert bag.site.name not in trained_on


@pytest.mark.parametrize("damage", ["cut", "flipped", "miscounted"])
def test_a_damaged_bag_is_refused_and_leaves_no_output(street, tmp_path, som, damage):
    bag = shutil.copytree(copy_bag([street], tmp_path / "short", first_frames(3)).path, tmp_path / "bag")
    storage, metadata = next(bag.glob("*.mcap")), bag / "metadata.yaml"
    data = storage.read_bytes()
    if damage == "miscounted":
        metadata.write_text(metadata.read_text().replace("message_count: 3\n", "message_count: 4\n"))
    else:
        storage.write_bytes(
            data[: len(data) // 2] if damage == "cut" else data[:100] + bytes(200) + data[300:]
        )
    assert_refused(som("replay", bag, "-o", tmp_path / "out"), str(bag))
    assert {path.name for path in tmp_path.iterdir()} == {"short", "bag"}


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_exported_paths_have_sionnas_shapes(crossroad, tmp_path, som, suffix):
    short = copy_bag([crossroad], tmp_path / "short", first_frames(1))
    assert som("export", short.path, "-o", tmp_path / f"paths{suffix}")[0] == 0
    arrays = (np.load if suffix == ".npz" else scipy.io.loadmat)(tmp_path / f"paths{suffix}")
    sent = [event.message for event in replay(short, graph_for(short, {})) if event.topic == topics.PATHS]
    width = max(len(paths.gains) for paths in sent)
    assert (arrays["a"].shape, arrays["tau"].shape) == ((6, 1, 1, 1, 1, width, 1), (6, 1, 1, width))
    for index, paths in enumerate(sent):
        valid = arrays["valid"][index, 0, 0] > 0
        np.testing.assert_allclose(arrays["a"][index].ravel()[valid], paths.gains, rtol=1e-6)
        np.testing.assert_allclose(arrays["tau"][index, 0, 0, valid], paths.delays, rtol=1e-6)
        assert np.cos(arrays["theta_t"][index, 0, 0, valid]) == pytest.approx(
            directions_of(paths.departures)[:, 2]
        )
