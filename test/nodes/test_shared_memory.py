"""Segments that killed nodes leave in /dev/shm."""

import fcntl
import os
import time
from contextlib import contextmanager

import pytest
from live_ros import NODE, running

from som_ros.core.files import CONFIG
from som_ros.nodes.network import FAST_DDS, middleware
from som_ros.nodes.shared_memory import FOLDER, segments_of, tidy_segments


def segment_in(folder, digit, *, is_marked):
    name = "fastrtps_" + digit * 16
    files = [folder / each for each in (name, f"{name}_el", f"som_ros_{name}")[: 2 + is_marked]]
    for file in files:
        file.touch()
    return files


def test_only_the_dead_segments_of_our_own_nodes_are_removed(tmp_path):
    segment_in(tmp_path, "0", is_marked=True)
    foreign, living = segment_in(tmp_path, "1", is_marked=False), segment_in(tmp_path, "2", is_marked=True)
    misnamed = [tmp_path / "notes", tmp_path / "som_ros_notes"]
    for file in misnamed:
        file.touch()
    with living[1].open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with tidy_segments(tmp_path):
            assert set(tmp_path.iterdir()) == {*foreign, *living, *misnamed}


def test_a_segment_is_marked_while_its_process_runs(tmp_path):
    segment, lock = segment_in(tmp_path, "0", is_marked=False)
    with lock.open(), tidy_segments(tmp_path):
        assert (tmp_path / f"som_ros_{segment.name}").exists()
    assert set(tmp_path.iterdir()) == {segment, lock}


@contextmanager
def lone_node():
    """In a domain of its own, where no peer would remove its segment. Gives that once it is marked."""
    command = *NODE, "csi_frontend", "--ros-args", "-p", f"site:={CONFIG / 'rsu.site.yaml'}"
    with running(*command, env=os.environ | {"ROS_DOMAIN_ID": "101"}) as node:
        while not (
            marked := [name for name in segments_of(node.pid) if (FOLDER / f"som_ros_{name}").exists()]
        ):
            assert node.poll() is None
            time.sleep(0.1)
        yield node, marked[0]


@pytest.mark.usefixtures("ros")
def test_the_next_node_removes_what_a_killed_one_left():
    if middleware() not in FAST_DDS:
        pytest.skip("only Fast DDS has these segments")
    with lone_node() as (node, killed):
        node.kill()
    assert (FOLDER / killed).exists()
    with lone_node() as (_, stopped):
        assert not list(FOLDER.glob(f"*{killed}*"))
    assert not list(FOLDER.glob(f"*{stopped}*"))
