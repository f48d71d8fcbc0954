"""What only shows after hours: pauses, empty streets, parked vehicles and clocks that drift."""

import numpy as np
import pytest
from helpers import changed
from street_scans import MAP, Seen, Sensor, box
from traffic import EXACT, TAPE, Car, Pole, passing, turned

from som_ros.propagation.tracer import Tracer
from som_ros.world.tracker.installation import BEAM_ARRAY, Installation
from som_ros.world.tracker.update import CLOCK, TURN

CARS = passing(12)
PARKED = [Car(f"parked{n}", 8 * n - 8, 9 + 2 * n, 0, 0) for n in range(3)]
HOUR = 3600


def clocks_of(installation, *names):
    return [installation.devices[name].columns[CLOCK] for name in names]


def normal_equations(installation, columns, gradient, value, deviation):
    row = np.zeros(len(installation.values) + 1)
    row[columns], row[-1] = gradient, value
    return np.outer(row[:-1], row) / deviation**2


def test_an_empty_night_keeps_what_the_traffic_taught():
    pole = Pole(TAPE, turned(EXACT, "beam_array", (0, 0, -0.04)))
    pole.run(CARS, 0, 8, "bodies", "boxes", "csi", "positions", "reports")
    for car in CARS:
        pole.scheme.forget(car.name)
    installation = pole.scheme.tracker.installation
    yaw = installation.devices[BEAM_ARRAY].columns[TURN + 2]
    evening = installation.evidence[yaw, yaw]
    for time in np.arange(8, 300, 0.5):
        pole.bodies(PARKED, time)
        pole.boxes(PARKED, time + 0.25)
    assert 0.9 * evening < installation.evidence[yaw, yaw] < evening


def test_no_track_outlives_an_hour_without_frames():
    pole = Pole()
    for start in 0, HOUR:
        for time in start + np.arange(10) / 10:
            pole.bodies([car._replace(x=car.x + start / HOUR) for car in PARKED], time)
        if not start:
            before = set(pole.tracks(time).ids)
    after = set(pole.tracks(time).ids)
    assert len(before) == len(after) == len(PARKED) and not before & after


def test_evidence_never_moves_all_clocks_together():
    installation = Installation(TAPE)
    clocks = clocks_of(installation, "camera", "csi")
    for _ in range(100):  # Gradients that do not quite cancel, in both directions of travel.
        for gradient, value in ([10, -9], 0.05), ([-10, 11], 0.05):
            installation.learn(normal_equations(installation, clocks, gradient, value, 0.05), 0.1)
    assert abs(installation.values[clocks].mean()) < 1e-4
    assert installation.covariance[np.ix_(clocks, clocks)] @ [1, -1] @ [1, -1] < 0.001**2


def test_a_clock_is_less_certain_after_hours_and_follows_its_drift():
    pole = Pole(changed(EXACT, "rsu", clock_accuracy=0.02))
    installation = pole.scheme.tracker.installation
    clocks = clocks_of(installation, "camera", "csi")

    def measured(lead, deviation):
        installation.learn(normal_equations(installation, clocks, [1, -1], lead, deviation), 0.1)
        return installation.values[clocks] @ [1, -1]

    pole.bodies(PARKED, 0)
    assert measured(0.0, 0.0005) == 0
    pole.bodies(PARKED, 6 * HOUR)
    deviation = np.sqrt(installation.covariance[np.ix_(clocks, clocks)] @ [1, -1] @ [1, -1])
    assert 0.01 < deviation < 0.02 and measured(0.015, 0.002) == pytest.approx(0.015, abs=0.001)


@pytest.mark.parametrize("length", [8, 16], ids=["lorry", "articulated"])
@pytest.mark.parametrize("y", [6, 14], ids=["near", "by the wall"])
def test_a_lorry_that_has_stood_for_two_days_blocks_nothing_once_it_has_left(length, y):
    pole, lorry, link = Sensor(height=6), [box(15, y, length, 2.5, 4, 0.3)], [(15, 0, 2), (15, 15.6, 2)]
    parked = [pole.scan(lorry, hour * HOUR + n / 2) for hour in (0, 24, 48) for n in range(3)]
    gone = [pole.scan([], 48 * HOUR + n / 2) for n in range(3, 6)]
    for scans, is_blocked in (parked, True), (parked + gone, False):
        seen = Seen(*scans)
        whole = seen.scene.geometry(scans[-1].stamp_ns, MAP.apply(np.array(link, float)))
        assert Tracer(whole, 28e9).is_cut(*MAP.apply(np.array(link, float)))[0] == is_blocked
