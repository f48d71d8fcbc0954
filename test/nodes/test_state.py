"""Estimates across restarts: in a runner's memory, and in a node's file."""

import json
import os
from functools import partial

import pytest
from damage import damaged
from disk_faults import files_of_at_most, kill_while_writing
from foreign_bags import tf
from helpers import changed, ns
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_schemes import BARE_SITE, MOUNT, bearings

from som_ros.core import topics
from som_ros.core.geometry import Pose
from som_ros.core.limits import MAX_STATE_BYTES
from som_ros.core.sensors import Transforms
from som_ros.graph.graphs import rsu_graph
from som_ros.nodes.state_file import StateFile, state_path
from som_ros.recording.codec import decode

MEMORY = {"digest": {"count": 3}}


def runner_of(site, count=0):
    runner = rsu_graph(site, {"beam_predictor": {"scheme": "plain_schemes:Noting"}}, {})[-1].runner(site)
    hear(runner, count)
    return runner


def hear(runner, count, name="car"):
    for topic, time_ns, message in bearings([step / 10 for step in range(count)], name=name):
        runner.tick(time_ns)
        runner.receive(topic, message)


def test_estimates_outlast_a_restart_but_not_an_edit_of_the_pole():
    runner = runner_of(BARE_SITE, 5)
    runner.tick(ns(-10))
    assert runner.estimates() == {"messages": "5"}
    renamed, edited = BARE_SITE.model_copy(update={"name": "x"}), changed(BARE_SITE, "rsu", road_height=0.1)
    for site, count in (renamed, "5"), (edited, "0"):
        (later := runner_of(site)).recall(json.loads(json.dumps(runner.memory())))
        assert later.estimates() == {"messages": count}


def test_estimates_wait_for_tf_and_hold_only_where_it_places_the_mounts_as_before():
    def placed(runner, height):
        link = "map", "mast", Pose.from_rpy((0, 0, height), MOUNT["rpy"])
        runner.receive(topics.TF_STATIC, decode(Transforms, tf(None, link).message()))
        return runner.estimates()["messages"]

    first, second = (runner_of(changed(BARE_SITE, "rsu", lidar={"frame": "mast"})) for _ in range(2))
    placed(first, 5)
    hear(first, 4)
    second.recall(first.memory())
    assert [placed(second, height) for height in (5, 6)] == ["4", "0"]


@pytest.mark.parametrize(("learned", "words"), [({"count": -1}, "negative"), ({}, "KeyError")])
def test_estimates_that_a_stage_refuses_are_dropped(learned, words):
    runner = runner_of(BARE_SITE)
    runner.recall(dict.fromkeys(runner.memory(), learned))
    assert runner.estimates() == {"messages": "0"} and words in runner.refusal


def test_an_alarm_is_handed_over_once():
    hear(runner := runner_of(BARE_SITE), 2, "knocked")
    assert [runner.take_alarm(), runner.take_alarm()] == ["the camera has moved", ""]


def saved(path, memory, warn=pytest.fail):
    file = StateFile(path, "default", warn)
    file.save(memory)
    file.finish()
    return file


def test_a_file_gives_back_what_its_own_scheme_saved(tmp_path):
    saved(path := state_path(str(tmp_path), "../a.b", "rsu", "", "beam_predictor"), MEMORY)
    assert path.resolve().parents[2] == tmp_path.resolve()
    assert [StateFile(path, name, pytest.fail).load() for name in ("default", "mmff")] == [MEMORY, {}]
    assert str(state_path("", "site")) == f"{os.environ['ROS_HOME']}/som_ros/site.json"


def test_a_full_disk_loses_nothing_and_is_said_once(tmp_path):
    file = saved(tmp_path / "node.json", MEMORY, (said := []).append)
    with files_of_at_most(20):
        for count in 4, 5:
            file.save({"digest": {"count": count}})
            file.finish()
    assert (file.load(), [each.name for each in tmp_path.iterdir()]) == (MEMORY, ["node.json"])
    assert len(said) == 1 and "too large" in said[0]
    file.save(later := {"digest": {"count": 5}})
    file.finish()
    assert file.load() == later


def test_kills_while_saving_lose_nothing_and_leave_nothing_behind(tmp_path):
    saved(path := tmp_path / "node.json", MEMORY)
    for size in 0, 30, 100:
        kill_while_writing(size, partial(saved, path, {"digest": {"count": 4}}))
        assert len(list(tmp_path.iterdir())) == 2
        assert StateFile(path, "default", pytest.fail).load() == MEMORY
    assert list(tmp_path.iterdir()) == [path]


@settings(max_examples=200, derandomize=True)
@given(st.data())
def test_any_damage_that_changes_the_estimates_is_found(tmp_path_factory, data):
    path, memory = tmp_path_factory.getbasetemp() / "node.json", {"digest": {"values": [1 / 7] * 20}}
    saved(path, memory)
    path.write_bytes(text := data.draw(damaged(path.read_bytes())))
    loaded = StateFile(path, "default", (said := []).append).load()
    if loaded != memory:
        assert not loaded and "set aside as" in said[0] and path.with_suffix(".damaged").read_bytes() == text


def test_a_changed_digit_is_found(tmp_path):
    saved(path := tmp_path / "node.json", MEMORY)
    path.write_text(path.read_text().replace('"count": 3', '"count": 8'))
    assert StateFile(path, "default", (said := []).append).load() == {} and "checksum" in said[0]


def test_a_state_without_a_checksum_opens(tmp_path):
    content = {"format_version": 1, "scheme": "default", "learned": MEMORY}
    (path := tmp_path / "node.json").write_text(json.dumps(content))
    assert StateFile(path, "default", pytest.fail).load() == MEMORY


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"\xff",
        b"[]",
        b'{"format_version": 2}',
        b'{"format_version": 1, "learned": {"a": 1}}',
        b"[" * 10**5,
        None,
    ],
    ids=range(7),
)
def test_a_damaged_or_oversized_file_is_set_aside(tmp_path, text):
    (path := tmp_path / "node.json").write_bytes(b" " * (MAX_STATE_BYTES + 1) if text is None else text)
    assert StateFile(path, "default", (said := []).append).load() == {}
    assert [each.name for each in tmp_path.iterdir()] == ["node.damaged"] and "set aside" in said[0]


@pytest.mark.parametrize(("value", "words"), [({1}, "JSON"), ("x" * MAX_STATE_BYTES, "limit")], ids=range(2))
def test_what_could_not_be_read_again_is_not_saved(tmp_path, value, words):
    saved(tmp_path / "node.json", {"digest": {"count": value}}, (said := []).append)
    assert not list(tmp_path.iterdir()) and words in said[0]
