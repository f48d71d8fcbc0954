"""What the CSI front-end learns of its array from traffic."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from helpers import ns
from panels import SUBCARRIERS, array_of, direction, heard
from radios import jumps, message, noise

from som_ros.core.errors import SomError
from som_ros.core.messages import Csi
from som_ros.core.site_sensors import EXACT, TAPE_MEASURE
from som_ros.frontends.csi import CsiFrontend, CsiSettings
from som_ros.radio.fronts import PlaneWaves
from som_ros.radio.panel import Panel

SHAPES = ["line of 4", "line of 8", "4 by 2, both slants", "uneven line of 6", "upright ring of 8"]


@pytest.fixture
def rng():
    return np.random.default_rng(4)


def front_end(array, accuracy=TAPE_MEASURE):
    return CsiFrontend(array, CsiSettings(), accuracy=accuracy)


def traffic(rng, frontend, array, fault, seconds=1.0, start=0.0):
    """(messages, 2) errors and deviations of the strongest path, for four vehicles at 10 Hz."""
    rows = []
    for time in start + np.arange(0, seconds, 0.1):
        for name, sine in enumerate(0.6 * np.sin(0.5 * time + np.array([0, 1.5, 3, 4.5]))):
            paths = [(direction(sine, -0.2), 0, 1)]
            paths += [
                (direction(rng.uniform(-0.8, 0.8), 0), rng.uniform(10e-9, 30e-9) * order, 0.45**order)
                for order in (1, 2, 3)
            ]
            csi = message(fault(heard(rng, array, paths, snr=25)), SUBCARRIERS, ns(time))
            found, deviation = frontend.step(replace(csi, vehicle_id=str(name))).paths[0, :2]
            rows.append((found - sine, deviation))
    return np.array(rows)


def bend_left(frontend, array, offsets):
    """The RMS in rad of the true phases less those found, but for a plane wave."""
    left = np.exp(1j * (offsets - frontend.findings().phase_offsets))
    return PlaneWaves(Panel(array)).ripples(left[None]).misfits[0] ** 0.5


@pytest.mark.parametrize("name", SHAPES)
def test_phases_and_gains_are_learned_in_a_second_and_the_ramp_is_left(rng, name):
    array = array_of(name)
    frontend, panel = front_end(array), Panel(array)
    offsets, gains = rng.normal(0, 0.35, array.antennas), rng.normal(0, 1, array.antennas)
    factors = np.exp(1j * offsets) * 10 ** (gains / 20)
    to_ramp = np.linalg.pinv(2 * np.pi * panel.positions)[0]
    for start in 0, 0.2, 0.4, 0.6, 0.8:
        traffic(rng, frontend, array, lambda h: h * factors, 0.2, start)
        assert to_ramp @ frontend.findings().phase_offsets == pytest.approx(0, abs=1e-9)
    found = frontend.findings()
    assert bend_left(frontend, array, offsets) < min(0.03, 3 * found.phase_deviations.max())
    assert found.gains_db == pytest.approx(gains - PlaneWaves(panel).group_means(gains), abs=0.5)
    assert (found.changes, found.misfit < 0.03) == (0, True)
    errors, deviations = traffic(rng, frontend, array, lambda h: h * factors, 0.5, 1).T
    assert np.median(errors) == pytest.approx(to_ramp @ offsets, abs=0.003)
    assert np.median(deviations) < 0.01


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("accuracy", [EXACT, TAPE_MEASURE])
def test_random_phases_are_learned_whatever_the_file_says_and_again_after_a_restart(rng, name, accuracy):
    array = array_of(name)
    frontend = front_end(array, accuracy)
    for start in 0, 2:
        offsets = rng.uniform(-np.pi, np.pi, array.antennas)
        rows = traffic(rng, frontend, array, partial(np.multiply, np.exp(1j * offsets)), 2, start)
        assert bend_left(frontend, array, offsets) < 0.04
        assert np.median(rows[-8:, 1]) < 0.03
    assert "not as stated" in frontend.estimates()["csi phase_offsets"]


def test_an_exact_array_is_left_as_it_is(street):
    array = street.site.rsu.csi_array
    frontend = front_end(array, EXACT)
    for index, csi in enumerate(street.read("csi", Csi)):
        features = frontend.step(csi)
        if not index % 20:
            fresh = front_end(array, EXACT).step(csi)
            assert np.array_equal(features.paths, fresh.paths)
            assert np.array_equal(features.beam_energy, fresh.beam_energy)
    assert frontend.estimates()["csi phase_offsets"] == "as stated"
    assert frontend.findings().conjugated is False


def test_an_exact_arrays_gains_are_evened_out_for_the_paths_alone(rng):
    array, gains = array_of("line of 8", phase_accuracy=0.0), 1 + 0.15 * np.array([1, -1, -1, 1] * 2)
    frontend = front_end(array)
    traffic(rng, frontend, array, lambda h: h * gains)
    csi = message(heard(rng, array, [(direction(0.3, 0), 0, 1)], snr=25) * gains, SUBCARRIERS)
    learned, fresh = frontend.step(csi), front_end(array).step(csi)
    assert learned.paths[0, 3] > 0.99 > fresh.paths[0, 3]
    assert np.array_equal(learned.beam_energy, fresh.beam_energy)
    assert not frontend.findings().phase_offsets.any()


def test_a_standing_vehicles_echo_counts_once(rng):
    array = array_of("line of 8")
    frontend, steps = front_end(array), np.exp(1j * np.pi * np.outer([0.2, -0.4], np.arange(8)))
    standing = np.tile([1, 0.3] @ steps, (32, 1))
    for index in range(300):
        features = frontend.step(message(standing, SUBCARRIERS, ns(index / 10)))
    assert frontend.findings().looks == 1
    assert abs(features.paths[0, 0] - 0.2) < 3 * features.paths[0, 1]
    traffic(rng, frontend, array, lambda h: h, start=30)
    assert bend_left(frontend, array, np.zeros(8)) < 0.02


@pytest.mark.parametrize("stated", [None, False, True])
@pytest.mark.parametrize("conjugated", [False, True])
def test_conjugation_is_found_in_the_site_files_terms(rng, stated, conjugated):
    array, offsets = array_of("line of 8"), rng.normal(0, 0.3, 8)
    frontend = front_end(array_of("line of 8", conjugated=stated, reversed=True))
    assert frontend.findings().conjugated is None

    def wired(response):
        return (response.conj() if conjugated else response)[:, ::-1] * np.exp(1j * offsets)

    errors = traffic(rng, frontend, array, wired, 3)[-8:, 0]
    assert frontend.findings().conjugated is conjugated
    assert ("not as stated" in frontend.estimates()["csi conjugated"]) == (conjugated != bool(stated))
    assert bend_left(frontend, array, offsets) < 0.02
    assert np.abs(errors).max() < 0.05


@pytest.mark.parametrize("name", ["line of 4", "line of 8"])
@pytest.mark.parametrize("accuracy", [EXACT, TAPE_MEASURE])
@pytest.mark.parametrize("parts", [2, 4])
def test_phases_that_jump_with_each_packet_stay_ambiguous(rng, name, accuracy, parts):
    array = array_of(name)
    frontend = front_end(array, accuracy)
    errors, deviations = traffic(rng, frontend, array, lambda h: h * jumps(rng, h.shape[1], parts), 2)[20:].T
    assert deviations.min() >= 1
    assert np.median(np.abs((errors + 0.25) % 0.5 - 0.25)) < 0.005


def test_a_weak_antenna_is_raised_by_6_db_at_most(rng):
    array = array_of("line of 8")
    frontend = front_end(array)
    errors = traffic(rng, frontend, array, lambda h: h * np.where(np.arange(8) == 2, 0.3, 1), 2)[-20:, 0]
    assert frontend.findings().gains_db.min() == pytest.approx(-6, abs=0.1)
    assert np.abs(errors).max() < 0.02


def test_nulls_that_echoes_hide_in_one_estimate_are_left_out_of_the_paths(rng):
    array, is_used = array_of("line of 8"), ~np.isin(np.arange(32), [0, 1, 16, 31])[:, None]
    frontend = front_end(array, EXACT)

    def nulled(response):
        return response * is_used + 0.05 * noise(rng, response.shape)

    traffic(rng, frontend, array, nulled, 0.5)
    paths = [(direction(0.3, 0), 0, 1), (direction(-0.4, 0), 130e-9, 0.8)]
    csi = message(nulled(heard(rng, array, paths, snr=30)), SUBCARRIERS)
    learned, fresh = frontend.step(csi), front_end(array, EXACT).step(csi)
    assert len(fresh.paths) > 2
    assert learned.paths[:, 0] == pytest.approx([0.3, -0.4], abs=0.002)
    assert np.array_equal(learned.beam_energy, fresh.beam_energy)


def test_a_restart_goes_on_from_what_was_learned(rng):
    array, offsets = array_of("line of 8"), rng.normal(0, 0.35, 8)
    before, after = front_end(array), front_end(array)
    traffic(rng, before, array, lambda h: h.conj() * np.exp(1j * offsets), 2)
    after.resume(json.loads(json.dumps(before.learned(), allow_nan=False)))
    assert after.estimates() == before.estimates()
    rows = traffic(rng, after, array, lambda h: h.conj() * np.exp(1j * offsets), 0.3)
    assert rows[:, 1].max() < 0.01
    assert bend_left(after, array, offsets) < 0.02


@pytest.mark.parametrize(
    "damage",
    [{"phases": [0.0]}, {"gains": [np.nan] * 4}, {"phase_variances": [-1.0] * 4}, {"is_opposite": "yes"}],
)
def test_damaged_estimates_are_refused_and_change_nothing(damage):
    frontend = front_end(array_of("line of 4"))
    learned = frontend.learned()
    for damaged in learned | damage, {}:
        with pytest.raises(SomError, match="saved CSI calibration"):
            frontend.resume(damaged)
    assert frontend.learned() == learned
