"""Per-point times, and the deskewing of a LiDAR's sweep."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from drives import SCANS, TICKS, assert_right, clouds, features, odometry, sweeps, wall_error
from foreign_bags import SCENE
from helpers import SECOND

from som_ros.core.geometry import Pose
from som_ros.core.messages import Status
from som_ros.recording.clouds import decode_sweep


@pytest.mark.parametrize("start", [0, -0.1], ids=["stamped at its start", "at its end"])
def test_a_sweep_is_deskewed(start):
    assert_right(features(odometry(), list(sweeps(start))))
    assert wall_error(features(odometry(), list(sweeps(start)), deskew=False)) > 0.5


def test_a_sweep_is_deskewed_beyond_the_last_pose():
    scans = features(odometry(ticks=TICKS[SCANS[-1] - 0.04 > TICKS]), list(sweeps(0)))
    assert (scans[-1].status, wall_error(scans[-1:]) < 0.15) == (Status.OK, True)


def test_a_registered_cloud_is_not_deskewed_again():
    timed = [
        event._replace(message=replace(event.message, times=np.linspace(0, 0.1, len(SCENE))))
        for event in clouds("map", lambda _: Pose())
    ]
    assert_right(features(odometry(), timed))


STAMP, SWEEP = 1_700_000_000 * SECOND + 250_000_000, np.array([0.0, 0.025, 0.1])


def timed_message(name, values):
    """Three returns, then a miss at the origin and one of NaN, both with a time of zero."""
    table = np.zeros(5, [("x", "<f4"), ("y", "<f4"), ("z", "<f4"), (name, values.dtype)])
    table["x"], table[name][:3] = [1, 2, 3, 0, np.nan], values
    codes = {"uint32": 6, "float32": 7, "float64": 8}
    fields = [
        SimpleNamespace(name=field, offset=offset, datatype=codes[kind.name])
        for field, (kind, offset) in table.dtype.fields.items()
    ]
    return SimpleNamespace(
        height=1, width=5, point_step=table.itemsize, is_bigendian=False, fields=fields, data=table.tobytes()
    )


@pytest.mark.parametrize(
    ("name", "values", "wanted"),
    [
        ("t", np.uint32(SWEEP * 1e9), SWEEP),
        ("time", np.float32(SWEEP - 0.1), SWEEP - 0.1),
        ("time", np.float32(SWEEP * 1e3), SWEEP),
        ("time_stamp", np.uint32(SWEEP * 1e6), SWEEP),
        ("timestamp", STAMP / 1e9 + SWEEP, SWEEP),
        ("timestamp", STAMP / 1e9 + SWEEP - 0.1, SWEEP - 0.1),
        ("timestamp", STAMP + SWEEP * 1e9, SWEEP),
        ("timestamp", 4711.0 + SWEEP, SWEEP),
        ("timestamp", np.array([0, 1, 1]) * (STAMP / 1e9 + SWEEP - 0.025), np.array([0, 0, 0.075])),
        ("offset_time", np.uint32(SWEEP * 1e10), 10 * SWEEP),
        ("time", np.float32(STAMP / 1e9 + 1280 * SWEEP), None),
        ("t", np.zeros(3, np.uint32), None),
        ("ring", np.uint32([1, 2, 3]), None),
    ],
)
def test_each_drivers_times_become_seconds_after_the_stamp(name, values, wanted):
    points, times = decode_sweep(timed_message(name, values), STAMP)
    assert len(points) == 4
    assert times is None if wanted is None else times[:3] == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("values", [(1, 1e12, 1e18), (0, 0.5, 1)], ids=["absurd", "shares of the sweep"])
def test_times_in_no_known_unit_degrade_a_scan_that_is_to_be_deskewed(values):
    _, times = decode_sweep(timed_message("time", np.array(values)), STAMP)
    timed = [e._replace(message=replace(e.message, times=np.resize(times, len(SCENE)))) for e in clouds("")]
    assert {(each.status, "not deskewed" in each.reason) for each in features(odometry(), timed)} == {
        (Status.DEGRADED, True)
    }
    assert_right(features(odometry(), timed, deskew=False))
