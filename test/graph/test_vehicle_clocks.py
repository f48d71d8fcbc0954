"""A vehicle's sources on different clocks."""

from dataclasses import replace

import numpy as np
import pytest
from drives import TICKS, assert_right, base, clouds, features, links, odometry, site_with
from helpers import SECOND, V2X_SITE, ns, of_type, scan

from som_ros.core import topics
from som_ros.core.messages import ChannelPaths, Event, Status
from som_ros.graph.graphs import vehicle_graph
from som_ros.graph.pipeline import Pipeline


@pytest.mark.parametrize("poses", ["odometry", "TF"])
@pytest.mark.parametrize(("lag", "words"), [(37, "37.0 s ahead of"), (-95.5, "95.5 s behind")])
def test_a_lidars_clock_offset_is_stated_and_the_site_file_corrects_it(poses, lag, words):
    moving = (
        odometry()
        if poses == "odometry"
        else [links(("map", "base_link", base(t)), time=t)[0] for t in TICKS]
    )
    for each in features(moving, clouds("", lag=lag)):
        assert each.status == Status.INVALID
        assert f"{words} the {poses}'s" in each.reason
        assert f"clock_offsets: {{lidar: {lag:.1f}}}" in each.reason
    assert_right(features(moving, clouds("", lag=lag), site=site_with(clock_offsets={"lidar": lag})), 0.5)


def test_a_wrong_correction_is_told_the_right_one():
    scans = features(odometry(), clouds("", lag=37), site=site_with(clock_offsets={"lidar": -37}))
    assert "{lidar: 37.0}" in scans[0].reason
    scans = features(odometry(), clouds(""), site=site_with(clock_offsets={"lidar": 1e9}))
    assert (scans[0].status, "before 1970" in scans[0].reason) == (Status.INVALID, True)


def test_a_scan_that_lags_within_the_kept_poses_is_not_ok():
    scans = features(odometry(ticks=np.arange(-1.6, 0.9, 0.02)), clouds("", lag=-1.5))
    assert {(each.status, "1.5 s behind" in each.reason) for each in scans} == {(Status.DEGRADED, True)}


def test_the_poses_clock_can_be_corrected_instead():
    late = [e._replace(message=replace(e.message, stamp_ns=e.time_ns - 18 * SECOND)) for e in odometry()]
    assert_right(features(late, clouds(""), site=site_with(clock_offsets={"odometry": -18})))


def test_a_peers_clock_offset_is_stated():
    own, peer = scan("ego", (0, 0, 2)), scan("car7", (20, 0, 2), time=37)
    nodes = vehicle_graph(V2X_SITE, {}, {}, "")[1:]
    events = [
        Event(
            nodes[0].topic(topics.LIDAR_FEATURES), ns(t), replace(end, stamp_ns=end.stamp_ns + ns(t) - ns(0))
        )
        for t in (0, 0.1, 0.2, 0.3)
        for end in (peer, own)
    ]
    last = of_type((event.message for event in Pipeline(V2X_SITE, nodes).run(events)), ChannelPaths)[-1]
    assert (last.status, "car7 are 37.0 s ahead of those of ego" in last.reason) == (Status.INVALID, True)
