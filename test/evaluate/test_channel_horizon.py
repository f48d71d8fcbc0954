"""Channels that look ahead are scored, and exported, at their target."""

import json

import numpy as np

from som_ros.core import topics
from som_ros.core.messages import PathTruth


def test_a_forecast_is_scored_against_the_truth_at_its_target(som, crossroad):
    states = {}
    for truth in crossroad.read(topics.TRUTH_PATHS, PathTruth):
        states.setdefault((truth.tx_id, truth.rx_id), []).append(truth.line_of_sight)
    states = np.array(list(states.values()))
    held = np.mean(states[:, 3:] != states[:, :-3])
    status, out, _ = som("eval", crossroad.path, "--horizon", 0.3, "--json", "--jobs", 1)
    found = json.loads(out)["channel"]["default"]
    assert (status, found["samples"], found["coverage"]) == (0, states[:, 3:].size, 1)
    assert 1 - found["los_state_accuracy"] < held / 2


def test_a_horizon_between_the_traced_times_is_explained(som, crossroad):
    status, out, err = som("eval", crossroad.path, "--horizon", 0.25, "--json", "--jobs", 1)
    assert (status, json.loads(out)["channel"]["default"]["coverage"]) == (0, 0)
    assert "multiple of the truth's period" in err


def test_an_export_says_what_time_each_channel_is_for(som, crossroad, tmp_path):
    (tmp_path / "params.yaml").write_text("channel_model: {ros__parameters: {horizon: 0.2}}")
    assert som("replay", crossroad.path, "--params", tmp_path / "params.yaml", "-o", tmp_path / "out")[0] == 0
    assert som("export", tmp_path / "out", "-o", tmp_path / "paths.npz")[0] == 0
    with np.load(tmp_path / "paths.npz") as found:
        assert set(found["target_ns"] - found["stamp_ns"]) == {200_000_000}
        assert (found["blockage_probability"] >= 1 - found["los_probability"] - 1e-9).all()
