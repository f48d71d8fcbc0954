from dataclasses import replace

import numpy as np
import pytest
from helpers import EXACT_SITE, changed, ns

from som_ros.core.messages import BeamPrediction, CameraFeatures, Tracks
from som_ros.core.sensors import CameraInfo
from som_ros.core.site_arrays import NOMINAL_RADIO
from som_ros.radio.arrays import angle_to, direction_to
from som_ros.views.blockage import WARNING_COLOUR, blocker_of, warning_of
from som_ros.views.markers import Painter
from som_ros.views.overlay import annotated
from som_ros.views.shapes import beam_edges, rgb

MOUNT = {"position": (0, 0, 5), "rpy": (0, 0, 0)}
SITE = changed(EXACT_SITE, "rsu", beam_array=MOUNT | NOMINAL_RADIO, camera=MOUNT)
ARRAY, PLACE = SITE.rsu.beam_array.pose, np.array([20.0, 0, 1.5])
# In a codebook of 32 by 8, beam 32 j + i peaks at a sine of i / 16 - 1 and a rise of j / 4 - 1.
STRAIGHT, ASIDE, UPWARDS, DOWNWARDS = 3 * 32 + 16, 3 * 32 + 24, 5 * 32 + 16, 1 * 32 + 16
BEAM = BeamPrediction(
    stamp_ns=ns(0),
    target_ns=ns(0.1),
    vehicle_id="car",
    position=PLACE,
    angle=0.0,
    beams=np.array([ASIDE, STRAIGHT]),
    blockage_probability=0.9,
    los_probability=0.8,
    blockage_time=0.42,
    blockage_duration=1.5,
    blocker_id=7,
)
TRACKS = Tracks(
    stamp_ns=ns(-0.1),
    ids=np.array([3, 7]),
    vehicle_ids=("car", ""),
    cuboids=np.array([(20, 0, 0.7, 4, 2, 1.4, 0), (12, -4, 1.5, 10, 2, 3, np.pi / 2)]),
    velocities=np.array([(0, 0, 0), (0, 5.0, 0)]),
    covariances=np.ones((2, 3)),
)
SEEN = CameraFeatures(stamp_ns=ns(0.1), width=640, height=360, intrinsics=np.array([320, 320, 319.5, 179.5]))


def edges_of(beam_id):
    return beam_edges(SITE.rsu, replace(BEAM, beams=np.array([beam_id])))


@pytest.mark.parametrize(("beam_id", "sine"), [(STRAIGHT, 0), (ASIDE, 0.5), (9999, 0)])
def test_a_beam_is_drawn_where_its_codebook_entry_points_or_if_unknown_at_the_antenna(beam_id, sine):
    edges = edges_of(beam_id)
    assert np.sin(angle_to(ARRAY, edges[:, -1])) == pytest.approx([sine - 0.055, sine + 0.055], abs=0.01)
    assert edges[..., 2] == pytest.approx(PLACE[2])


def test_a_beam_that_misses_the_antennas_height_is_drawn_over_it_or_down_to_the_road():
    assert edges_of(UPWARDS)[..., 2] == pytest.approx(5 + np.hypot(20, 3.5) * (0.25 - 0.11), abs=0.1)
    assert edges_of(DOWNWARDS)[..., 2] == pytest.approx(0, abs=0.3)
    assert direction_to(ARRAY, edges_of(DOWNWARDS)[0, -1])[2] < -0.5


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({}, "blockage in 0.4 s"),
        ({"blockage_time": 0.0}, "blockage imminent"),
        ({"los_probability": 0.1}, "blocked for 1.5 s"),
        ({"los_probability": 0.1, "blockage_duration": np.inf}, "blocked"),
        ({"blockage_probability": 0.49}, ""),
        ({"blockage_probability": np.nan}, ""),
    ],
)
def test_a_warning_says_when(fields, text):
    assert warning_of(replace(BEAM, **fields)) == text


def test_the_blocker_is_marked_where_it_will_be_while_the_warning_lasts():
    np.testing.assert_allclose(blocker_of(BEAM, TRACKS), [(12, -3, 1.5, 10, 2, 3, np.pi / 2)])
    for change in {"blockage_probability": 0.3}, {"blocker_id": -1}, {"target_ns": ns(5)}:
        assert not len(blocker_of(replace(BEAM, **change), TRACKS))
    assert not len(blocker_of(BEAM, None))


def test_markers_show_the_warning_and_the_blocker_and_then_take_them_back():
    painter = Painter()
    assert not list(painter.paint(TRACKS, SITE, wanted=()))
    ((_, warned),), ((_, clear),) = (
        painter.paint(beam, SITE) for beam in (BEAM, replace(BEAM, blockage_probability=0.1))
    )
    sign, blocker = warned["markers"][-2:]
    assert (sign["text"], sign["action"], len(blocker["points"])) == ("blockage in 0.4 s", 0, 24)
    assert [marker["action"] for marker in clear["markers"][-2:]] == [2, 2]


def drawn(beam, tracks):
    return annotated(np.zeros((360, 640, 3), np.uint8), 640, SITE.rsu, SEEN, [beam], tracks)


def red(image):
    return (np.abs(image.astype(int) - rgb(WARNING_COLOUR)) < 60).all(axis=2)


def test_the_overlay_outlines_the_blocker_and_writes_the_warning():
    column, row = np.round(CameraInfo.of(SEEN).project(ARRAY.to_local(np.array([11.0, -8, 3])))).astype(int)
    assert red(drawn(BEAM, TRACKS))[row, column]
    assert not red(drawn(BEAM, None))[row, column]
    assert red(drawn(BEAM, None)).any()
    assert not red(drawn(replace(BEAM, blockage_probability=0.1), TRACKS)).any()


def test_a_blocker_that_reaches_behind_the_camera_is_drawn_to_the_frames_edge():
    beside = replace(TRACKS, cuboids=np.array([TRACKS.cuboids[0], (4, -5, 2.5, 12, 2, 3, 0)]))
    assert red(drawn(BEAM, beside))[:, -1].any()
