"""One peer's scans are well formed but wrong. The links between the others are none the worse for it."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from helpers import changed, wall
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from som_ros.channel.scan_checks import fault_in
from som_ros.core.files import RECORDINGS
from som_ros.core.geometry import NANOSECONDS, Pose
from som_ros.core.messages import ChannelPaths, LidarFeatures, PathKind, Status
from som_ros.graph.graphs import replay_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.recording.bag import Bag
from som_ros.recording.impairments import Impairment
from som_ros.recording.replay import front_end_events


@cache
def crossroad():
    bag = Bag(RECORDINGS / "crossroad")
    nodes = replay_graph(bag.site, {"channel_model": {"scheme": "mirrors"}}, bag.types)
    events = [e for e in front_end_events(bag, nodes, Impairment()) if isinstance(e.message, LidarFeatures)]
    return bag.site, nodes[-1:], events


def others_links(peer, fault=None, first=0):
    """Their answers, when the peer's scans have a fault from its `first` on."""
    site, nodes, events = crossroad()
    name = list(site.v2x.terminals)[peer]
    site = changed(site, "v2x", links=[link for link in site.v2x.links if name not in link])
    sent = list(events)
    for index in [i for i, event in enumerate(events) if fault and event.message.vehicle_id == name][first:]:
        sent[index] = events[index]._replace(message=fault(events[index].message))
    answers = (event.message for event in Pipeline(site, nodes).run(sent))
    return {
        (each.tx_id, each.rx_id, each.stamp_ns): each
        for each in answers
        if isinstance(each, ChannelPaths) and name not in (each.tx_id, each.rx_id)
    }


usual_links = cache(others_links)


def misplaced(scan, shift, yaw):
    turn = Pose.from_rpy((0, 0, 0), (0, 0, yaw))
    body = scan.body.astype(float)
    body[:3], body[6] = turn.matrix @ (body[:3] - scan.origin) + scan.origin + shift, body[6] + yaw
    antenna = turn @ Pose(scan.antenna.position - scan.origin, scan.antenna.quaternion)
    clouds = {
        name: np.round(getattr(scan, name) @ turn.matrix.T).astype(np.int16)
        for name in ("voxels", "ground_points", "body_points")
    }
    return replace(
        scan,
        origin=scan.origin + shift,
        antenna=Pose(antenna.position + scan.origin + shift, antenna.quaternion),
        body=body,
        ground=scan.ground + np.array([0, 0, shift[2]]),
        orientation=(turn @ Pose(np.zeros(3), scan.orientation)).quaternion,
        **clouds,
    )


def speeding(scan, velocity):
    return replace(scan, velocity=np.array(velocity, float))


def with_wall(scan, centre, heading, length, height):
    half = length / 2 * np.array([np.cos(heading), np.sin(heading)])
    points = wall(centre - half, centre + half, height) - scan.origin
    return replace(scan, voxels=np.vstack([scan.voxels, np.round(100 * points).astype(np.int16)]))


def with_body(scan, centre, heading, length, height):
    return replace(scan, body=np.array([*centre, height / 2, length, 2.5, height, heading]))


def seeing_through(scan):
    return replace(scan, ranges=np.full_like(scan.ranges, 255))


def mistimed(scan, seconds):
    return replace(scan, stamp_ns=scan.stamp_ns + round(seconds * NANOSECONDS))


def vectors(*limits):
    return st.tuples(*(st.floats(-limit, limit) for limit in limits)).map(np.array)


ANGLES = st.floats(-np.pi, np.pi)
# In the open road between the vehicles, where the others can see that nothing stands.
PHANTOM = {
    "centre": vectors(10, 2).map(lambda offset: offset + np.array([15, -1])),
    "heading": ANGLES,
    "length": st.floats(4, 30),
    "height": st.floats(2.5, 12),
}
FAULTS = st.one_of(
    st.builds(
        partial, st.just(misplaced), shift=vectors(30, 30, 5) | vectors(3, 3, 1), yaw=ANGLES | st.just(0)
    ),
    st.builds(partial, st.just(speeding), velocity=vectors(199, 199, 199) | vectors(40, 40, 5)),
    st.builds(partial, st.sampled_from([with_wall, with_body]), **PHANTOM),
    st.builds(partial, st.just(mistimed), seconds=st.floats(-1, 1) | st.floats(-500, 500)),
)
ACROSS_A_LINK = {"centre": np.array([26.0, -1.0]), "heading": -1.3, "length": 12, "height": 4}


def gain_db(paths):
    return 10 * np.log10(np.sum(np.abs(paths.gains) ** 2))


@settings(
    max_examples=25, derandomize=True, database=None, deadline=None, phases=[Phase.explicit, Phase.generate]
)
@given(st.integers(0, 3), FAULTS, st.integers(0, 4))
@example(3, partial(with_wall, **ACROSS_A_LINK), 0)
@example(3, partial(with_wall, **ACROSS_A_LINK | {"height": 10}), 0)
@example(3, partial(with_body, **ACROSS_A_LINK), 4)
@example(2, seeing_through, 0)
@example(3, partial(mistimed, seconds=-5), 2)
def test_a_peers_nonsense_spoils_no_other_link(peer, fault, first):
    usual, found = usual_links(peer), others_links(peer, fault, first)
    assert found.keys() == usual.keys()
    assert all(paths.status != Status.INVALID for paths in found.values())
    # Until each has sent a scan, nobody can be outvoted.
    start_ns = min(stamp_ns for _, _, stamp_ns in usual) + NANOSECONDS // 20
    for before, after in ((usual[key], found[key]) for key in usual if key[2] > start_ns):
        # An error that odometry may well have moves the common frame a little, but nothing within it.
        one, two = (paths.rx_position - paths.tx_position for paths in (before, after))
        assert abs(np.linalg.norm(two) - np.linalg.norm(one)) < 0.15
        assert np.linalg.norm(two - one) < 0.15 + np.radians(1) * np.linalg.norm(one)
        assert (PathKind.LINE_OF_SIGHT in after.kinds) == (PathKind.LINE_OF_SIGHT in before.kinds)
        # What the peer truly saw is lost with it, which may cost what the link's stated deviation allows.
        assert abs(gain_db(after) - gain_db(before)) < 2 * before.gain_std_db


def test_a_scan_whose_rays_pass_through_its_own_points_is_refused():
    site, _, events = crossroad()
    assert not any(fault_in(event.message, site.frame) for event in events)
    assert all("own points" in fault_in(seeing_through(event.message), site.frame).text for event in events)
