import numpy as np
import pytest
from helpers import V2X_SITE, ns

from som_ros.recording.bag import write_bag
from som_ros.recording.broadcasts import Broadcaster
from som_ros.recording.contents import describe

ANTENNA = np.array([10.0, -4.0, 1.6])


def broadcasts(seed, times):
    broadcaster = Broadcaster("car", np.random.default_rng(seed))
    return [broadcaster.broadcast(ns(time), ANTENNA) for time in times]


def test_positions_err_by_one_to_two_metres_as_they_state_and_drift_slowly():
    runs = [[fix for _, fix in broadcasts(seed, (0, 0.1, 300))] for seed in range(400)]
    errors = np.array([[fix.position[:2] - ANTENNA[:2] for fix in run] for run in runs])
    stated = np.array([run[0].accuracy for run in runs])
    assert (stated.min(), stated.max()) == (0.7, 1.4)  # On each axis, so 1 and 2 m in the plane.
    assert (errors[:, 0] / stated[:, None]).std() == pytest.approx(1, abs=0.08)
    assert (errors[:, 1] - errors[:, 0]).std() < 0.15
    assert abs(np.corrcoef(errors[:, 0, 0], errors[:, 2, 0])[0, 1]) < 0.15


def test_positions_keep_the_time_of_the_fix_and_arrive_50_to_100_ms_after_it():
    times = np.arange(200) / 10
    sent = broadcasts(0, times)
    assert [fix.stamp_ns for _, fix in sent] == [ns(time) for time in times]
    delays = [(arrival_ns - fix.stamp_ns) / 1e6 for arrival_ns, fix in sent]
    assert 50 <= min(delays) < 52 and 98 < max(delays) <= 100


def test_info_gives_each_vehicles_rate_and_gaps_when_they_broadcast_out_of_phase(tmp_path):
    with write_bag(tmp_path / "bag", V2X_SITE) as bag:
        for name, phase, frames in ("a", 0.0, range(20)), ("b", 0.01, [*range(5), *range(9, 20)]):
            broadcaster = Broadcaster(name, np.random.default_rng(0))
            for frame in frames:
                bag.write("position", *broadcaster.broadcast(ns(frame / 10 + phase), ANTENNA))
    row = describe(tmp_path / "bag", None)["topics"]["position"]
    assert [row["rate_hz"], row["gaps"], row["longest_gap_s"]] == pytest.approx([10, 1, 0.5])
