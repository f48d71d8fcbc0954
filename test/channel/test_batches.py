"""Links whose scans are of one instant are answered together."""

import os
from dataclasses import asdict

import numpy as np
from helpers import V2X_SITE, channels, ns, scan, wall

from som_ros.core import topics
from som_ros.core.messages import Status
from som_ros.graph.channel_stage import ChannelSettings, ChannelStage

WALL = wall((-20, 10), (20, 10), 6)
PLACES = {"a": (-15, 0, 2), "b": (15, 0, 2), "c": (0, -6, 2), "d": (5, 5, 2)}


def links_answered(scans):
    """The stage, and how many links it answers as each scan comes."""
    stage = ChannelStage(V2X_SITE, ChannelSettings(scheme="mirrors"))
    return stage, [len(stage.receive(topics.LIDAR_FEATURES, each, each.stamp_ns)) // 2 for each in scans]


def sweeps(count, lag=0.0):
    return [
        scan(name, place, WALL, step / 10 + lag * (name == "d"))
        for step in range(count)
        for name, place in PLACES.items()
    ]


def test_links_wait_for_the_last_scan_of_their_instant():
    assert links_answered(sweeps(3))[1][-4:] == [0, 0, 0, 6]


def test_links_do_not_wait_for_a_scan_of_another_instant():
    assert links_answered(sweeps(3, lag=0.03))[1][-4:] == [0, 0, 3, 3]


def test_a_lost_scan_holds_the_others_links_for_ten_milliseconds():
    stage, _ = links_answered(sweeps(3)[:-1])
    assert not stage.tick(ns(0.209))
    answers = [paths for port, paths in stage.tick(ns(0.21)) if port == topics.PATHS]
    assert [(p.tx_id + p.rx_id, p.status) for p in answers] == [(k, Status.OK) for k in ("ab", "ac", "bc")]


def test_a_second_core_changes_no_answer(monkeypatch):
    def answers(cores):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)))
        return [asdict(message) for link in channels(sweeps(3)) for message in link]

    np.testing.assert_equal(answers(1), answers(2))
