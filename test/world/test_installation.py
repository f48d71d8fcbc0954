"""Mounts, wiring and clocks, estimated from passing traffic."""

import json

import numpy as np
import pytest
from helpers import changed
from traffic import EXACT, TAPE, Pole, passing, turned

from som_ros.core.errors import SomError
from som_ros.world.tracker.update import CLOCK

CARS = passing(45)
ALL = "bodies", "boxes", "csi", "positions", "reports"
CROOKED = turned(
    turned(turned(EXACT, "csi_array", (0, 0, 0.035)), "beam_array", (0, 0, -0.04)), "camera", (0, 0.03, 0.03)
)


def held(beams):
    return np.mean(np.abs(beams[:, 1]) < 1.96 * beams[:, 2])


@pytest.fixture(scope="module")
def calibrated():
    pole = Pole(TAPE, CROOKED)
    return pole, *pole.run(CARS, 0, 16, *ALL)


def test_a_tape_measure_does_from_the_first_second_and_reports_make_it_exact(calibrated):
    _, beams, alarms = calibrated
    exact, late = Pole().run(CARS, 0, 16, *ALL)[0], beams[beams[:, 0] > 12]
    assert held(beams[beams[:, 0] < 2]) > 0.92 and held(late) > 0.92
    assert np.abs(late[:, 1]).mean() < np.abs(exact[exact[:, 0] > 12, 1]).mean() + 0.002
    assert np.median(late[:, 2]) < 0.008
    assert not alarms


def test_without_reports_the_arrays_own_mount_stays_in_the_deviation():
    beams, _ = Pole(TAPE, CROOKED).run(CARS, 0, 10, *ALL[:-1])
    assert beams[:, 2].min() > 0.03 and held(beams) == 1
    assert np.abs(beams[beams[:, 0] > 5, 1]).mean() == pytest.approx(0.04, abs=0.015)


def test_only_a_simulated_site_that_states_nothing_is_exact():
    stated = changed(EXACT, "rsu", beam_array=EXACT.rsu.beam_array.model_dump() | {"rpy_accuracy": 0.02})
    least = [Pole(site).run(CARS, 0, 2, "bodies", "csi")[0][:, 2].min() for site in (EXACT, stated, TAPE)]
    assert least[0] < 0.004 and 0.019 < least[1] < 0.022 and least[2] > 0.035


def test_the_estimates_say_how_each_sensor_is_turned(calibrated):
    shown = calibrated[0].scheme.estimates()
    yaws = {
        name: float(shown[f"{name} turn_deg"].split(", ")[2].split()[0])
        for name in ("camera", "detections", "beam_array")
    }
    assert yaws["beam_array"] - yaws["detections"] == pytest.approx(np.degrees(-0.04), abs=0.7)
    assert yaws["camera"] - yaws["detections"] == pytest.approx(np.degrees(0.03), abs=0.3)


def test_a_clock_that_runs_ahead_is_learned():
    pole = Pole(changed(EXACT, "rsu", clock_accuracy=0.05))

    def early(near, time):
        pole.bodies([car._replace(start=car.start + 0.06) for car in near], time)

    pole.run(CARS, 0, 15, early, "csi", "positions")
    installation = pole.scheme.tracker.installation
    clocks = [installation.devices[name].columns[CLOCK] for name in ("detections", "csi")]
    lead = installation.values[clocks] @ [1, -1]
    deviation = np.sqrt(installation.covariance[np.ix_(clocks, clocks)] @ [1, -1] @ [1, -1])
    assert abs(lead - 0.06) < deviation < 0.035  # An antenna further ahead looks much the same.


def test_a_restart_goes_on_from_the_estimates(calibrated):
    resumed, fresh = Pole(TAPE, CROOKED), Pole(TAPE, CROOKED)
    resumed.scheme.resume(json.loads(json.dumps(calibrated[0].scheme.learned())))
    assert resumed.scheme.estimates() == calibrated[0].scheme.estimates()
    after, without = (pole.run(CARS, 20, 23, *ALL[:-1])[0][10:] for pole in (resumed, fresh))
    assert np.abs(after[:, 1]).mean() < 0.006 < 0.025 < np.abs(without[:, 1]).mean()


@pytest.mark.parametrize(
    "damage",
    [
        {"prior": [0.0]},
        {"evidence": None},
        {"mirrored": ["another"]},
        {"turns": {"camera": [0, 0, float("nan")]}},
        {"sensors": {"csi": [0] * 8}},
        "negated",
        "huge",
    ],
    ids=str,
)
def test_damaged_estimates_are_refused_and_change_nothing(calibrated, damage):
    learned, scheme = calibrated[0].scheme.learned(), Pole(TAPE).scheme
    evidence = np.array(learned["evidence"])
    if isinstance(damage, str):
        damage = {
            "evidence": (
                -evidence if damage == "negated" else evidence * [*[1] * len(evidence), 1e6]
            ).tolist()
        }
    before = scheme.learned()
    with pytest.raises(SomError, match="saved installation"):
        scheme.resume(learned | damage)
    assert scheme.learned() == before


@pytest.mark.parametrize("site", [EXACT, TAPE], ids=["exact", "tape"])
@pytest.mark.parametrize("degrees", [3, 12])
@pytest.mark.parametrize(
    ("mount", "name"), [("csi_array", "csi"), ("beam_array", "beam_array"), ("camera", "camera")]
)
def test_a_knocked_sensor_is_named_within_ten_seconds_and_learned_again(site, degrees, mount, name):
    pole = Pole(site)
    assert not pole.run(CARS, 0, 12, *ALL)[1]
    pole.true = turned(EXACT, mount, (0, 0, np.radians(degrees)))
    beams, alarms = pole.run(CARS, 12, 42, *ALL)
    assert min(alarms) < 22 and alarms[min(alarms)].startswith(f"{name}:")
    assert max(alarms) < 41
    late = beams[beams[:, 0] > 36]
    assert np.abs(late[:, 1]).mean() < 0.004 and held(late) > 0.9


@pytest.mark.parametrize("others", [("bodies",), ("positions",)])
@pytest.mark.parametrize(
    "heard", [lambda sine: -sine, lambda sine: (sine + 1.55) % 2 - 1], ids=["mirrored", "ramp"]
)
def test_miswired_csi_is_put_right(others, heard):
    pole = Pole(TAPE)

    def sensors(near, time):
        for other in others:
            getattr(pole, other)(near, time)
        pole.csi(near, time, heard)

    for time in np.arange(80) / 10:  # Until then there may be no beam.
        sensors([car for car in CARS if car.is_near(time)], time)
    beams, alarms = pole.run(CARS, 8, 16, sensors)
    assert np.median(np.abs(beams[:, 1])) < 0.025 and held(beams) > 0.92
    assert alarms[8.0].startswith("csi:")
