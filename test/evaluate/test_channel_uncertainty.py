"""A channel's stated uncertainty: how it is scored, shown and exported."""

import json

import numpy as np
import pytest
from helpers import RSU_SITE, ns
from release.reading import BAGS

from som_ros.channel.truth import TruthIndex
from som_ros.core import topics
from som_ros.core.messages import ChannelPaths, Event, PathKind, PathTruth, Scatterers, Status
from som_ros.evaluate.channel_scores import channel_snapshots, summarise_channels
from som_ros.evaluate.tally import Tally
from som_ros.recording.sionna_paths import path_arrays
from som_ros.views.markers import VIEWS

LINK = {"tx_id": "a", "rx_id": "b", "tx_position": np.zeros(3), "rx_position": np.array([20.0, 0, 2])}
KEYS = "gain_interval_95", "gain_std_los_db", "gain_std_nlos_db", "los_brier", "ok_share"


def one_path(gain_db, stamp_ns):
    """Or none, for a gain of None."""
    gains = np.array([] if gain_db is None else [10 ** (gain_db / 20)])
    return {"stamp_ns": stamp_ns, "gains": gains, "delays": 0 * gains, "dopplers": 0 * gains, **LINK}


def answer(gain_db=-80, in_sight=True, stamp_ns=0, **stated):
    path = one_path(gain_db, stamp_ns)
    count, kind = len(path["gains"]), PathKind.LINE_OF_SIGHT if in_sight else PathKind.STATIC
    angles = dict.fromkeys(("departures", "arrivals"), np.zeros((count, 2)))
    return ChannelPaths(carrier=28e9, kinds=np.full(count, kind), **angles, **path, **stated)


def scores(*links):
    """Each link is its true gain, whether it is truly in sight, and the fields of our answer."""
    truths, answers = [], []
    for index, (gain_db, in_sight, ours) in enumerate(links):
        bounces = 0 if in_sight or gain_db is None else 1
        points = {"points": np.ones((bounces, 3)), "point_types": np.ones(bounces)}
        truths.append(PathTruth(point_paths=np.zeros(bounces, int), **points, **one_path(gain_db, ns(index))))
        answers.append((Scatterers(stamp_ns=ns(index), **LINK), answer(stamp_ns=ns(index), **ours)))
    found = summarise_channels(channel_snapshots("", TruthIndex(truths), TruthIndex([]), [], answers))
    json.dumps(found, allow_nan=False)
    return [found[key] for key in KEYS]


def test_the_interval_and_the_deviations_go_by_the_true_state():
    assert scores(
        (-81.9, True, {"gain_std_db": 1.0, "los_probability": 0.9}),
        (-76.0, True, {"gain_std_db": 2.0, "los_probability": 1.0}),
        (-89.0, False, {"gain_std_db": 5.0, "los_probability": 0.6, "status": Status.DEGRADED}),
        (None, False, {"gain_std_db": 9.0, "los_probability": 0.2, "in_sight": False}),
        (-80.0, False, {"gain_std_db": 9.0, "los_probability": 1.0, "status": Status.INVALID}),
    ) == pytest.approx([2 / 3, 1.5, 5, (0.01 + 0 + 0.36 + 0.04) / 4, 3 / 4])


@pytest.mark.parametrize(
    "evasion", [{"gain_db": None, "gain_std_db": 1000.0}, {"gain_std_db": np.inf}, {"gain_std_db": np.nan}]
)
def test_an_answer_with_no_path_or_no_deviation_is_a_miss(evasion):
    assert scores((-80, True, {"gain_std_db": 1.0}), (-80, False, evasion))[0] == 0.5


def test_an_answer_with_no_probability_is_certain_of_its_state():
    assert scores((-80, True, {"los_probability": 1.0}), (-80, False, {}))[3] == 0.5


def test_a_scheme_that_states_nothing_has_no_such_scores():
    assert scores((-80, True, {})) == [None, None, None, None, 1]
    assert scores((-80, True, {"status": Status.INVALID})) == [None] * 5


def test_the_replays_summary_and_the_markers_show_what_is_stated():
    stated, silent = answer(los_probability=0.75, gain_std_db=2.5), answer()
    tally = Tally()
    tally.count(Event(topics.PATHS, 0, silent))
    assert str(tally).endswith("gain -80.0 dB")
    tally.count(Event(topics.PATHS, 0, stated))
    assert str(tally).endswith("gain -80.0 dB, deviation 2.5 dB, line of sight 75% likely")
    (view,) = VIEWS[ChannelPaths]
    shown, hidden = (view.draw(paths, RSU_SITE)["markers"][-1] for paths in (stated, silent))
    assert shown["text"] == "line of sight 75%, gain +/-2.5 dB"
    assert shown["pose"]["position"] == {"x": 10, "y": 0, "z": 1}
    assert hidden["action"] != shown["action"]


def test_an_export_has_them_and_one_of_an_older_bag_has_nan(som, tmp_path):
    arrays = path_arrays([answer(los_probability=0.75, gain_std_db=2.5)])
    assert (arrays["los_probability"].tolist(), arrays["gain_std_db"].tolist()) == ([0.75], [2.5])
    assert som("export", BAGS / "crossroad-output", "-o", tmp_path / "paths.npz")[0] == 0
    with np.load(tmp_path / "paths.npz") as old:
        assert np.isnan([old["los_probability"], old["gain_std_db"]]).sum() == 2 * len(old["a"])
