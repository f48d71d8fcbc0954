"""The tracker's bodies and identities, on vehicles whose motion is known."""

import copy
from pathlib import Path

import numpy as np
import pytest
from helpers import beams_in, changed, ns
from traffic import EXACT, SIZE, Car, Pole

from som_ros.core import topics
from som_ros.core.messages import Event, Status, VehiclePosition
from som_ros.core.sensors import Cloud
from som_ros.graph.graphs import rsu_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.radio.arrays import angle_to
from som_ros.world.tracker.tracker import MAX_TRACKS

STEADY = Car("car", -10, 14, 0, 8, antenna=(-0.6, 0.3))


@pytest.mark.parametrize(
    "car",
    [
        Car("cruising", -12, 14, 0, 10),
        Car("approaching", 3, 40, -np.pi / 2, 9),
        Car("turning left", -8, 10, 0, 6, curvature=1 / 9),
        Car("turning right", -6, 28, 0, 6, curvature=-1 / 12),
        Car("braking", -8, 14, 0.3, 9, acceleration=-4),
        Car("standing", 2, 14, 1.0, 0),
    ],
    ids=lambda car: car.name,
)
def test_any_motion_is_forecast(car):
    pole = Pole()
    beams, _ = pole.run([car._replace(antenna=(-0.6, 0.3))], 0, 3, "bodies", "csi", "positions")
    _, errors, deviations = beams[beams[:, 0] > 0.75].T
    assert np.abs(errors).mean() < (0.004 if car.acceleration else 0.002)
    assert (np.abs(errors) < 3 * deviations).all()
    tracks, pose = pole.tracks(2.9), car.pose(2.9)
    assert tracks.vehicle_ids == (car.name,)
    assert tracks.cuboids[0, :6] == pytest.approx([*pose.position[:2], 0.75, *SIZE], abs=0.15)
    turn = tracks.cuboids[0, 6] - pose.yaw
    assert abs(np.sin(turn)) < 0.05 and (np.cos(turn) > 0 or not car.speed)
    assert tracks.yaw_rates[0] == pytest.approx(car.curvature * car.speed, abs=0.12)


def test_a_vehicle_that_brakes_is_not_forecast_to_reverse():
    car, pole = Car("car", -6, 14, 0, 8, acceleration=-4), Pole()
    pole.run([car], 0, 1.9, "bodies", "csi")
    assert pole.beam(car, 1.8, horizon=1.0)[0].position == pytest.approx(car.at(2), abs=0.25)


def test_the_antenna_is_found_on_the_body_and_others_are_tracked_too():
    stranger, pole = Car("", 15, 20, np.pi, 7), Pole()
    pole.run([STEADY], 0, 3, lambda near, time: pole.bodies([*near, stranger], time), "csi", "positions")
    tracks = pole.tracks(2.9)
    assert (tracks.vehicle_ids, len(set(tracks.ids))) == (("car", ""), 2)
    assert tracks.antennas[0] == pytest.approx(STEADY.at(2.9), abs=0.2)
    assert np.isnan(tracks.antennas[1]).all()
    assert tracks.velocities == pytest.approx(np.array([[8, 0, 0], [-7, 0, 0]]), abs=0.25)
    assert (tracks.covariances[:, [0, 2]] < 0.1**2).all() and (tracks.unseen == 0).all()


def test_a_late_frame_is_applied_at_its_own_stamp():
    pole = Pole()
    pole.run([STEADY], 0, 2.5, lambda near, time: pole.bodies(near, time - 0.3), "csi", "positions")
    assert pole.tracks(2.4).cuboids[0, :2] == pytest.approx(STEADY.pose(2.4).position[:2], abs=0.2)


def test_a_hidden_vehicle_keeps_the_bias_that_was_learned_of_its_positions():
    car, seen, unseen = Car("car", -14, 14, 0, 6, bias=(1.2, 0)), Pole(), Pole()
    seen.run([car], 0, 2, "bodies", "csi", "positions")
    unseen.run([car], 0, 2, "positions")
    after, never = (
        pole.run([car], 2, 4, lambda _, t, p=pole: p.bodies([], t), "positions")[0] for pole in (seen, unseen)
    )
    assert np.abs(after[:, 1]).mean() < 0.015 < 0.05 < np.abs(never[:, 1]).mean()
    assert (np.abs(after[:, 1]) < 2 * after[:, 2]).all()


def test_each_vehicle_in_a_queue_keeps_its_own_body_and_id():
    queue = [
        Car(f"car{n}", -4 - 7 * n + 7, 14 + 3.3 * (n % 2), 0, 6, acceleration=-2.5, bias=(1, -0.8))
        for n in range(4)
    ]
    pole = Pole()
    pole.run(queue, 0, 2, "bodies", "csi", "positions")
    before = pole.tracks(1.9)
    beams, _ = pole.run(queue, 2, 20, "bodies", "csi", "positions")
    after = pole.tracks(19.9)
    assert (after.vehicle_ids, after.ids.tolist()) == (before.vehicle_ids, before.ids.tolist())
    assert after.antennas == pytest.approx(np.array([car.at(20) for car in queue]), abs=0.4)
    assert np.abs(beams[:, 1]).max() < 0.008


def test_two_ids_that_are_swapped_are_put_right_when_the_vehicles_part():
    """Each one's positions lie nearer to the other's body."""
    left = Car("left", -16, 17.3, 0, 7, bias=(0, -2.2))
    right = Car("right", -16, 14, 0, 7, bias=(0, 2.2))
    pole, slowing = Pole(), right._replace(x=-2, start=2, acceleration=-2.5)
    pole.run([left, right], 0, 2, "bodies", "positions")
    assert pole.beam(left, 1.9)[0].position[1] < 15.5
    pole.run([left, slowing], 2, 4.5, "bodies", "positions")
    for car in left, slowing:
        assert pole.beam(car, 4.4)[0].position[:2] == pytest.approx(car.at(4.5)[:2], abs=0.8)


@pytest.mark.parametrize("sensors", [("bodies",), ("positions",), ("bodies", "positions")])
def test_csi_that_comes_by_a_reflection_does_not_drag_the_beam(sensors):
    pole = Pole()
    pole.run([STEADY], 0, 1.5, *sensors, "csi")
    beams, _ = pole.run(
        [STEADY], 1.5, 2.5, *sensors, lambda near, t: pole.csi(near, t, lambda sine: 0.5 - sine / 3)
    )
    assert np.abs(beams[:, 1]).max() < 0.02


def test_a_reflection_that_lasts_does_not_drag_a_near_vehicle_off_its_positions():
    car, pole = Car("car", 2, 11, np.pi, 10), Pole()
    beams, _ = pole.run([car], 0, 1.2, "positions", lambda near, t: pole.csi(near, t, lambda s: s + 0.5))
    assert np.abs(beams[3:, 1]).max() < 0.1


def test_an_id_that_passes_to_another_vehicle_takes_the_beam_with_it():
    first, second, pole = Car("car", -14, 14, 0, 6), Car("", 12, 20, np.pi, 3), Pole()
    bodies = lambda _, time: pole.bodies([first, second], time)  # noqa: E731
    pole.run([first], 0, 1.5, bodies, "csi")
    beams, _ = pole.run([second._replace(name="car")], 1.5, 3.5, bodies, "csi")
    assert np.abs(beams[beams[:, 0] > 2.6, 1]).max() < 0.01


def test_a_standing_body_keeps_its_track_while_another_hides_it():
    hidden, bus, pole = Car("", 0, 24, 0, 0), Car("", 0, 10, 0, 0), Pole()
    for time in np.arange(50) / 10:
        pole.bodies([bus, hidden][: 2 if time < 1 else 1], time)
    assert pole.tracks(4.9).cuboids[:, 1] == pytest.approx([10, 24], abs=0.1)


def test_detections_at_one_hertz_and_two_seconds_late_keep_their_track():
    car, pole = Car("", -20, 14, 0, 3), Pole()
    ids = set()
    for time in np.arange(20, 120) / 10:
        pole.positions([Car("other", 30, 30, 0, 0)], time)
        if time % 1 == 0:
            pole.bodies([car], time - 2)
        if time > 7:
            tracks = pole.tracks(time)
            ids |= {int(tracks.ids[tracks.vehicle_ids.index("")])}
    assert len(ids) == 1


def test_a_body_that_steps_sideways_keeps_its_vehicle():
    """As the car of MMFF-Net's data set does, between its lanes."""
    car, pole = Car("car", -14, 11, 0, 8), Pole()
    pole.run([car], 0, 1, "bodies", "csi")
    beams, _ = pole.run([car._replace(y=11.5)], 1, 1.8, "bodies", "csi")
    assert np.abs(beams[3:, 1]).max() < 0.004


def test_a_forecast_changes_nothing():
    pole = Pole()
    pole.run([STEADY], 0, 1, "bodies", "csi", "positions")
    before = copy.deepcopy(pole.scheme.tracker.bank)
    pole.beam(STEADY, 0.9, horizon=0.5)
    pole.tracks(5.0)
    assert [array.tobytes() for array in pole.scheme.tracker.bank] == [array.tobytes() for array in before]


def test_a_body_that_has_gone_loses_its_track_and_too_many_get_none():
    pole = Pole()
    for time in np.arange(6) / 10:
        crowd = [Car("", 7.0 * (n % 30), 10 + 4.0 * (n // 30), 0, 0) for n in range(MAX_TRACKS + 40)]
        pole.bodies(crowd, time)
    assert len(pole.tracks(0.5).ids) == MAX_TRACKS
    for time in np.arange(6, 15) / 10:
        pole.bodies(crowd[29:30], time)  # It hides no other.
    assert len(pole.tracks(1.4).ids) == 1


def test_the_example_radar_takes_the_bias_out_of_the_positions(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    mount = {"position": (0.5, 0, 4), "rpy": (0, 0.1, 1.4)}
    site = changed(EXACT, "rsu", camera=None, csi_array=None, detections={"radar": mount})
    car, radar, rng = (
        Car("car", -12, 20, 0, 8, bias=(1.5, 0)),
        site.rsu.all_sensors["radar"].mount.pose,
        np.random.default_rng(0),
    )
    events = []
    for time in np.arange(30) / 10:
        target = radar.to_local(car.at(time) - [0, 0, 0.85]) + rng.normal(0, 0.15, (1, 3))
        fix = VehiclePosition(
            stamp_ns=ns(time),
            frame="map",
            vehicle_id="car",
            position=car.at(time) + [*car.bias, 0],
            accuracy=1.5,
        )
        events += [
            Event("radar/points", ns(time), Cloud(stamp_ns=ns(time), points=target)),
            Event(topics.POSITION, ns(time), fix),
        ]

    def last_beams(scheme):
        nodes = rsu_graph(site, {"beam_predictor": {"scheme": scheme}}, {})
        beams = beams_in(Pipeline(site, nodes).run(events))[-10:]
        truths = angle_to(site.rsu.beam_array.pose, np.array([car.at(2.1 + n / 10) for n in range(10)]))
        return beams[-1], np.abs([beam.angle for beam in beams] - truths).mean()

    (plain, without), (helped, with_radar) = last_beams("default"), last_beams("radar:WithRadar")
    assert with_radar < 0.02 < 0.05 < without
    assert (plain.status, helped.status) == (Status.DEGRADED, Status.OK)
