"""Many sites or bags on local processes and on a Dask cluster, with the results of one process."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from helpers import assert_refused, copy_bag, first_frames

from som_ros.core.errors import SomError
from som_ros.core.spread import spread_over
from som_ros.recording.bag import Bag


def cluster_of(workers, threads):
    LocalCluster = pytest.importorskip("distributed").LocalCluster
    quiet = {"dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    local = {"dashboard": False, "dashboard_address": "127.0.0.1:0", "allowed_failures": 0}
    options = {"scheduler_kwargs": local, **quiet}
    with LocalCluster(n_workers=workers, threads_per_worker=threads, host="127.0.0.1", **options) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="module")
def scheduler():
    yield from cluster_of(2, 2)


@pytest.fixture(scope="module")
def lone_worker():
    yield from cluster_of(1, 1)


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


@pytest.mark.parametrize("where", ["processes", "cluster"])
def test_a_worker_that_dies_is_reported(lone_worker, where):
    spread = spread_over(2, None) if where == "processes" else spread_over(None, lone_worker)
    with pytest.raises(SomError, match="lack of memory"):
        list(spread(os._exit, [(1,), (1,)]))


def test_a_cluster_of_one_thread_does_the_work_itself(lone_worker):
    assert os.getpid() not in list(spread_over(None, lone_worker)(os.getpid, [(), ()]))


def test_no_worker_outlives_its_work():
    workers = list(spread_over(2, None)(os.getpid, [(), ()]))
    assert [worker for worker in workers if psutil.pid_exists(worker)] == []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_their_parent(ending):
    script = (
        "import os, time; from som_ros.core.spread import spread_over\n"
        "def work(): os.write(1, b'%d\\n' % os.getpid()); time.sleep(100)\n"
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "list(spread_over(2, None)(work, [(), ()]))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        workers = [int(parent.stdout.readline()) for _ in range(2)]
        assert parent.pid not in workers
        parent.send_signal(ending)
        parent.communicate(timeout=30)  # The pipe closes only when the workers, which share it, have ended.


def test_a_failed_simulation_leaves_nothing_unfinished(som, tmp_path, monkeypatch):
    def killed(path, **_):
        path.with_name(".partial-of-a-worker").mkdir(parents=True)
        raise SomError("a worker process died")

    monkeypatch.setattr("pkgutil.resolve_name", lambda _: killed)
    assert_refused(som("simulate", "street", "-o", tmp_path / "out"), "died")
    assert list(tmp_path.iterdir()) == []
