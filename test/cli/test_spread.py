"""Many sites or bags on local processes and on a Dask cluster, with the results of one process."""

import json

import pytest
from helpers import assert_refused, copy_bag, first_frames

from som_ros.recording.bag import Bag


@pytest.fixture(scope="module")
def scheduler():
    LocalCluster = pytest.importorskip("distributed").LocalCluster
    quiet = {"dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    options = {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}, **quiet}
    with LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", **options) as cluster:
        yield cluster.scheduler_address


def test_scores_are_the_same_wherever_they_are_made(som, street, crossroad, scheduler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, bag, count in ("a", street, 7), ("b", crossroad, 2), ("c", street, 5):
        copy_bag([bag], tmp_path / name, first_frames(count))
    alone, *others = (
        som("eval", "a", "b", "c", "--json", *where)[1]
        for where in (["-j", 1], ["-j", 2], ["--scheduler", scheduler])
    )
    assert (
        json.loads(alone)["beam"]["default"]["samples"] and json.loads(alone)["channel"]["default"]["samples"]
    )
    assert others == [alone, alone]


def test_simulated_bags_are_the_same_wherever_they_are_made(som, scheduler, tmp_path):
    pytest.importorskip("som_ros.sim.backend")
    for name, where in ("local", ["-j", 2]), ("cluster", ["--scheduler", scheduler]):
        assert (
            som("simulate", "street", "--site-id", "3-4", "--frames", 1, "-o", tmp_path / name, *where)[0]
            == 0
        )
    assert som("simulate", "street", "--site-id", 4, "--frames", 1, "-o", tmp_path / "alone")[0] == 0
    bags = [
        Bag(tmp_path / name)
        for name in ("alone", "local/site4-seed0", "cluster/site4-seed0", "local/site3-seed0")
    ]
    alone, local, cluster, other = (list(bag.records(bag.types)) for bag in bags)
    assert alone == local == cluster != other


@pytest.mark.parametrize("where", ["processes", "cluster"])
def test_a_workers_error_comes_back_as_one_line(som, street, scheduler, where):
    options = ["-j", 2] if where == "processes" else ["--scheduler", scheduler]
    assert_refused(som("eval", street.path, street.path, "--scheme", "mmff", *options), "needs a model")
