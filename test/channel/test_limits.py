"""A peer may send anything. The stage answers, within its limits, and is none the worse for it."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import V2X_SITE, changed, channels, ns, scan, wall
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.constants import speed_of_light

from som_ros.core import topics
from som_ros.core.geometry import Pose
from som_ros.core.limits import MAX_CLUSTERS, MAX_PEERS, MAX_TEXT, MAX_VOXELS
from som_ros.core.messages import PathKind, Status
from som_ros.graph.channel_stage import ChannelSettings, ChannelStage

TX, RX, WALL = (-15, 0, 2), (15, 0, 2), wall((-20, 10), (20, 10), 6)
LINKED = changed(V2X_SITE, "v2x", links=[("a", "b")])
ABSURD = st.sampled_from([np.nan, np.inf, -np.inf, 1e308, -1e30, 1e7, 199.0, -59.0, 0.9, 1e-300, 0.0])


def spoilt(*usual):
    """The usual figures, with one or two of them replaced."""
    changes = st.dictionaries(st.integers(0, len(usual) - 1), ABSURD, min_size=1, max_size=2)
    return changes.map(lambda new: np.array([new.get(i, value) for i, value in enumerate(usual)], float))


def cloud(shape, count, extent):
    steps, rng = np.linspace(-1, 1, count), np.random.default_rng(count)
    unit = {
        "equal": np.ones((count, 3)),
        "upright": np.outer(steps, [0, 0, 1]),
        "level": np.outer(steps, [1, 0, 0]),
        "ring": np.column_stack([np.cos(np.pi * steps), np.sin(np.pi * steps), 0 * steps]),
        "sheet": rng.uniform(-1, 1, (count, 3)) * [1, 1, 0],
        "noise": rng.uniform(-1, 1, (count, 3)),
    }[shape]
    return (unit * extent).astype(np.int16)


FIELDS = {
    "voxels": st.builds(
        cloud,
        st.sampled_from(["equal", "upright", "level", "ring", "sheet", "noise"]),
        st.sampled_from([0, 1, 12, 500, MAX_VOXELS, MAX_VOXELS + 1]),
        st.sampled_from([0, 200, 3000, 32767]),
    ),
    "origin": spoilt(*RX),
    "antenna": (spoilt(*RX) | st.sampled_from([TX, (-15, 0, 3), (-15, 1e-9, 9)]).map(np.array)).map(Pose),
    "velocity": spoilt(0, 0, 0),
    "body": spoilt(15, 0, 0.75, 4.5, 1.8, 1.5, 0),
    "ground": spoilt(0, 0, 0),
    "voxel_size": ABSURD,
    "stamp_ns": st.sampled_from([0, ns(-3), ns(0) + 1, ns(0.4), ns(1.5), 2**61]),
    "status": st.sampled_from(Status),
}
CHANGES = st.lists(st.sampled_from(list(FIELDS)), max_size=2, unique=True).flatmap(
    lambda names: st.fixed_dictionaries({name: FIELDS[name] for name in names})
)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scheme", ["default", "tr37885"])
@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(CHANGES, st.booleans())
@example({"antenna": Pose(np.array(TX, float))}, True)
@example({"voxels": cloud("upright", MAX_VOXELS, 32767)}, True)
def test_any_scan_gets_an_invalid_or_sane_answer_and_does_no_lasting_harm(scheme, changes, leads):
    site = changed(V2X_SITE, "v2x", links=[("b", "a")]) if leads else LINKED
    scans = [scan(*end, WALL, time) for time in (0, 0.1, 2.5, 2.6) for end in (("a", TX), ("b", RX))]
    stage, sent = ChannelStage(site, ChannelSettings(scheme=scheme)), []
    for item in scans:
        message = replace(item, **changes) if item is scans[3] else item
        sent += stage.tick(item.stamp_ns) + stage.receive(topics.LIDAR_FEATURES, message, item.stamp_ns)
    answers = [(first, second) for (_, first), (_, second) in zip(sent[::2], sent[1::2], strict=True)]
    for scatterers, paths in answers:
        if paths.status == Status.INVALID:
            assert paths.reason
            assert not len(paths.gains)
        for values in (paths.gains, paths.delays, paths.dopplers, paths.departures, paths.arrivals):
            assert np.isfinite(values).all()
        assert np.isfinite(scatterers.positions).all()
        assert (np.abs(paths.gains) < 1).all()
    last = answers[-1][1]
    assert (last.stamp_ns, last.status) == (ns(2.6), Status.OK)
    assert last.delays[last.kinds == PathKind.LINE_OF_SIGHT] == pytest.approx([30 / speed_of_light])


def lattice(count):
    """That many separate objects of three points each."""
    return [(3 * (i % 50), 20 + 3 * (i // 50), z) for i in range(count) for z in (0.5, 1.2, 1.9)]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"voxels": cloud("noise", MAX_VOXELS + 1, 3000)}, f"voxels, over the limit of {MAX_VOXELS}"),
        (
            {"voxels": scan("b", RX, lattice(MAX_CLUSTERS)).voxels},
            f"objects, over the limit of {MAX_CLUSTERS}",
        ),
        ({"body": np.array([15, 0, 1, 1e9, 2, 2, 0])}, "body is absurd"),
        ({"ground": np.array([1e9, 0, 0])}, "ground is absurd"),
        ({"velocity": np.array([1e9, 0, 0])}, "velocity is absurd"),
        ({"origin": np.full(3, 1e30), "antenna": Pose(np.full(3, 1e30))}, "origin or velocity is absurd"),
    ],
)
def test_a_scan_beyond_a_limit_is_refused_and_the_very_next_is_used(changes, cause):
    scans = [scan(*end, WALL, time) for time in (0, 0.1) for end in (("a", TX), ("b", RX))]
    scans[1] = replace(scans[1], **changes)
    (_, bad), (_, good) = channels(scans, site=LINKED)
    assert (bad.status, good.status) == (Status.INVALID, Status.OK)
    assert cause in bad.reason


def test_strangers_beyond_the_limit_are_refused_until_others_have_gone():
    crowd = [scan(f"car{index}", (10 + index, 0, 2)) for index in range(MAX_PEERS + 1)]
    later = [scan("ego", TX, time=3), scan(crowd[-1].vehicle_id, RX, time=3)]
    refused, *answers = (paths for _, paths in channels([*crowd, scan("ego", TX), *later], vehicle="ego"))
    assert (refused.tx_id, refused.status) == (crowd[-1].vehicle_id, Status.INVALID)
    assert f"limit of {MAX_PEERS} vehicles" in refused.reason
    assert [(p.rx_id, p.status) for p in answers[-1:]] == [(refused.tx_id, Status.OK)]
    assert [p.status for p in answers] == [Status.OK] * (MAX_PEERS + 1)


def test_an_endless_name_is_refused():
    ((_, paths),) = channels([scan("x" * 100_000, TX)])
    assert (paths.status, len(paths.tx_id)) == (Status.INVALID, MAX_TEXT)
