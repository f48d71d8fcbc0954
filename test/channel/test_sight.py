"""The line of sight and the stated doubt, from scans that were cast in made-up streets."""

import dataclasses

import numpy as np
import pytest
from helpers import V2X_SITE, box, changed, channels, scan
from hilly_streets import HOUSES, LOOKING_DOWN, SIXTEEN, SIXTY_FOUR, Street, cast_scan

from som_ros.core.geometry import Pose
from som_ros.core.messages import PathKind, Status

TX, RX = (0, 0, 2), (28, 0, 2)
OVERHEAD = {
    "signal arm": [((13, -3, 5.2), (13.3, 8, 5.6)), ((13, 7.7, 0), (13.3, 8, 5.2))],
    "gantry": [((16, -9, 5), (16.5, 8, 7)), ((16, 7.5, 0), (16.5, 8, 5)), ((16, -9, 0), (16.5, -8.5, 5))],
    "crown": [((10, -4, 4.5), (17, 6, 10)), ((13, 4, 0), (13.5, 4.5, 4.5))],
    "bridge": [((9, -11, 4.6), (21, 9, 6.5))],
    "tunnel": [((-90, -11, 5), (90, 9, 6))],
}


def between_cars(street, rays=SIXTEEN, rx=RX):
    ((_, paths),) = channels([cast_scan("a", TX, street, rays=rays), cast_scan("b", rx, street, rays=rays)])
    return paths


def to_a_point(features, place):
    point = {"antenna": (0, 0, 0), "pose": {"position": place, "rpy": (0, 0, 0)}}
    site = changed(V2X_SITE, "v2x", terminals={"point": point}, links=[("a", "point")])
    return channels([features], site=site)[0][1]


def direct_gain_db(paths):
    (direct,) = paths.gains[paths.kinds == PathKind.LINE_OF_SIGHT]
    return 20 * np.log10(abs(direct))


@pytest.mark.parametrize("rays", [SIXTEEN, SIXTY_FOUR], ids=["16 rings", "64 rings"])
@pytest.mark.parametrize("boxes", OVERHEAD.values(), ids=OVERHEAD)
def test_antennas_see_each_other_under_what_is_overhead(boxes, rays):
    street = Street((*HOUSES, *boxes))
    paths = between_cars(street, rays)
    assert (paths.status, direct_gain_db(paths)) == (Status.OK, pytest.approx(-90.3, abs=0.1))
    assert paths.los_probability > 0.9
    assert direct_gain_db(to_a_point(cast_scan("a", TX, street, rays=rays), (28, 1, 2.4))) > -90.5


def test_a_bridge_blocks_a_link_that_goes_through_it():
    street = Street((*HOUSES, *OVERHEAD["bridge"]))
    pole = cast_scan("a", (0, 0, 8), street, rays=LOOKING_DOWN)
    ((_, paths),) = channels([pole, cast_scan("b", (40, 0, 2), street)])
    assert PathKind.LINE_OF_SIGHT not in paths.kinds


def test_a_rising_road_is_clear_and_a_crest_is_not():
    rising = Street(HOUSES, ((-500, 0), (8, 0), (500, 59)))
    assert PathKind.LINE_OF_SIGHT in between_cars(rising, rx=(48, 0, 6.8)).kinds
    crest = Street(HOUSES, ((-500, 0), (0, 0), (35, 3.5), (70, 0), (500, 0)))
    assert PathKind.LINE_OF_SIGHT not in between_cars(crest, rx=(70, 0, 2)).kinds


def test_a_link_up_a_very_steep_street_is_answered():
    street = Street(HOUSES, ((-500, -140), (500, 140)))
    assert PathKind.LINE_OF_SIGHT in between_cars(street, rx=(60, 0, 18.8)).kinds


def test_the_probability_falls_and_the_deviation_rises_as_a_bus_cuts_in():
    far, near, cut = (between_cars(Street(HOUSES).standing(14, y, (11, 2.5, 3.2))) for y in (5, 1.35, 0))
    assert far.los_probability > near.los_probability > 0.2 > cut.los_probability
    assert far.gain_std_db < min(near.gain_std_db, cut.gain_std_db)


@pytest.mark.parametrize("place", [(180, 0, 2), (20, 0, 45), (10, 40, 2)], ids=["far", "high", "hidden"])
def test_a_link_through_unseen_space_says_so(place):
    features = cast_scan("a", TX, Street(HOUSES))
    seen, unseen = to_a_point(features, RX), to_a_point(features, place)
    assert "no LiDAR has seen" not in seen.reason
    assert "no LiDAR has seen" in unseen.reason
    assert unseen.los_probability < 0.5 < seen.los_probability
    assert unseen.gain_std_db > 8


@pytest.mark.parametrize("distance", [206, 320])
def test_two_lidars_that_do_not_see_the_middle_of_their_link_are_not_ok(distance):
    street = Street((((-60, 9, 0), (400, 12, 20)),))
    paths = between_cars(street, rx=(distance, 0, 2))
    assert (paths.status, paths.los_probability < 0.85) == (Status.DEGRADED, True)


def test_the_space_over_open_ground_is_seen():
    paths = between_cars(Street(), rx=(40, 0, 2))
    assert (paths.status, paths.los_probability > 0.9) == (Status.OK, True)


def test_a_third_partys_false_returns_do_not_block_what_the_ends_see_to_be_clear():
    street = Street(HOUSES)
    false = cast_scan("c", (14, 7, 2), street.standing(14, 0, (11, 2.5, 3.2)), rays=SIXTY_FOUR)
    ends = [cast_scan(name, end, street, rays=SIXTY_FOUR) for name, end in (("a", TX), ("b", (28, 1, 1.6)))]
    later = [dataclasses.replace(each, stamp_ns=each.stamp_ns + 10**8) for each in (false, *ends)]
    links = changed(V2X_SITE, "v2x", links=[("a", "b")])
    assert PathKind.LINE_OF_SIGHT in channels([*ends, false, *later], site=links)[-1][1].kinds


def test_stored_features_without_a_range_image_still_show_a_bus_and_the_ground():
    def answer(points):
        empty = {"elevations": np.zeros(0, np.float32), "ranges": np.zeros(0, np.uint8)}
        return channels([dataclasses.replace(scan(*end, points), **empty) for end in (("a", TX), ("b", RX))])[
            0
        ][1]

    assert PathKind.LINE_OF_SIGHT not in answer(box((14, 0), (11, 2.5, 2.9))).kinds
    clear = answer(box((14, 6), (11, 2.5, 2.9)))
    assert {PathKind.LINE_OF_SIGHT, PathKind.GROUND} <= set(clear.kinds)
    assert clear.status == Status.DEGRADED


@pytest.mark.parametrize("rays", [SIXTEEN, SIXTY_FOUR], ids=["16 rings", "64 rings"])
@pytest.mark.parametrize("height", [2.5, 3.0, 4.0])
@pytest.mark.parametrize("rx", [(30, 8.2, 2), (60, 8.2, 2)])
def test_a_noise_barrier_blocks_and_the_wave_goes_over_it(rx, height, rays):
    paths = between_cars(Street((((-90, 4, 0), (190, 4.2, height)),)), rays, rx)
    assert PathKind.LINE_OF_SIGHT not in paths.kinds
    assert -55 < 10 * np.log10(np.sum(np.abs(paths.gains) ** 2)) + 61.4 + 20 * np.log10(rx[0]) < -10


@pytest.mark.parametrize("error", [6.0, -6.0, 20.0])
@pytest.mark.parametrize("first", [True, False])
def test_a_peer_at_a_wrong_altitude_spoils_only_its_own_links(error, first):
    street, lift = Street(HOUSES), np.array([0, 0, error])
    true = cast_scan("c", (14, 4, 2), street)
    wrong = dataclasses.replace(
        true, origin=true.origin + lift, antenna=Pose(true.antenna.position + lift), ground=true.ground + lift
    )
    ends = [cast_scan("a", TX, street), cast_scan("b", RX, street)]
    scans = [
        dataclasses.replace(each, stamp_ns=each.stamp_ns + step * 10**8)
        for step in range(3)
        for each in ([wrong, *ends] if first else [*ends, wrong])
    ]
    last = {(paths.tx_id, paths.rx_id): paths for _, paths in channels(scans)}
    alone, beside = between_cars(street), last["a", "b"]
    assert (beside.status, last["a", "c"].status != Status.OK) == (Status.OK, True)
    assert np.sum(np.abs(beside.gains) ** 2) == pytest.approx(
        np.sum(np.abs(alone.gains) ** 2), rel=0.05, abs=0
    )
    assert beside.delays[beside.kinds == PathKind.GROUND] == pytest.approx(
        [np.hypot(28, 4) / 2.998e8], abs=1e-10
    )


def test_a_person_who_left_unseen_stops_blocking():
    street = Street(HOUSES)
    scans = [
        cast_scan(name, end, street.standing(17, 0, (0.35, 0.5, 1.9)) if step < 10 else street, step / 10)
        for step in range(25)
        for name, end in (("a", (0, 0, 1.6)), ("b", (28, 0, 1.6)))
    ]
    # Lower than the LiDARs, where no ray of theirs runs along the link.
    scans = [dataclasses.replace(each, antenna=Pose(each.origin - [0, 0, 0.3])) for each in scans]
    in_sight = [PathKind.LINE_OF_SIGHT in paths.kinds for _, paths in channels(scans)]
    assert (in_sight[9], in_sight[-1]) == (False, True)
