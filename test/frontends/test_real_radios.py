"""What real radios do to CSI, and the paths that the front-end must find all the same."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import SUBCARRIERS, ns
from radios import JUNK, RADIOS, echoes, front_end, jumps, message, noise, sounded, with_junk

from som_ros.core.errors import SomError
from som_ros.core.messages import Csi, Status
from som_ros.radio.major_beams import beam_energy

WIFI = RADIOS["Wi-Fi 80 MHz"].subcarriers


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def first(response, subcarriers):
    """What a front-end that has heard nothing else makes of it."""
    return front_end(response.shape[1]).step(message(response, subcarriers))


def covariance(response, subcarriers):
    """Over the antennas, of the subcarriers that the front-end keeps, with a trace of 1."""
    kept = front_end(response.shape[1]).by_antenna(message(response, subcarriers))
    return kept.T @ kept.conj() / np.linalg.norm(kept) ** 2


@pytest.mark.parametrize("name", RADIOS)
def test_a_timing_offset_anywhere_in_the_prefix_changes_nothing(rng, name):
    subcarriers = rng.permutation(RADIOS[name].subcarriers)
    for share in -1, -0.47, 0.6, 1:
        paths = [(0.3, 0, 0.7), (-0.5, 150e-9, 1)]
        found = first(sounded(rng, subcarriers, 4, paths, share * RADIOS[name].prefix), subcarriers).paths
        assert found[:2, 0] == pytest.approx([-0.5, 0.3], abs=0.015)
        assert found[1, 2] == pytest.approx(-150e-9, abs=3e-9)


@pytest.mark.parametrize(
    "subcarriers",
    [
        312.5e3 * np.array([*range(-28, 0, 4), -1, 1, *range(4, 29, 4)]),  # The narrowest gap is two steps.
        np.concatenate([WIFI - 100e6, WIFI + 100e6]),
        np.random.default_rng(0).uniform(-20e6, 20e6, 100),
        np.append(SUBCARRIERS, 1e-3),
    ],
)
def test_subcarriers_on_no_even_grid(rng, subcarriers):
    response = sounded(rng, subcarriers, 4, [(0.3, 0, 1), (-0.5, 150e-9, 0.5)], 310e-9, snr=30)
    assert first(response, subcarriers).paths[:2, 0] == pytest.approx([0.3, -0.5], abs=0.01)


def test_an_echo_microseconds_late_is_found(rng):
    subcarriers = RADIOS["SRS 30 kHz, comb 4"].subcarriers
    found = first(sounded(rng, subcarriers, 4, [(0.3, 0, 1), (-0.5, 1.5e-6, 0.5)], -2e-6), subcarriers).paths
    assert (found[1, 0], 1e6 * found[1, 2]) == pytest.approx((-0.5, 1.5), abs=0.005)


@pytest.mark.parametrize("antennas", [2, 3, 4])
@pytest.mark.parametrize("name", ["Wi-Fi 80 MHz", "Intel 5300, 20 MHz"])
def test_few_antennas_are_refused_only_if_they_are_transposed(rng, antennas, name):
    subcarriers, transposed, refusals = RADIOS[name].subcarriers, front_end(antennas), []
    for _ in range(20):
        sine = rng.uniform(-0.8, 0.8)
        paths = [(sine, 0, 1), *echoes(rng, 2, delays=(80e-9, 250e-9))]
        response = sounded(rng, subcarriers, antennas, paths, rng.uniform(-4e-7, 4e-7))
        assert first(response, subcarriers).paths[0, 0] == pytest.approx(sine, abs=0.03)
        try:
            transposed.step(message(response.T.reshape(response.shape), subcarriers))
        except SomError as error:
            refusals.append(str(error))
    assert sum("transposed" in refusal for refusal in refusals) >= 16


@pytest.mark.parametrize("kind", JUNK)
@pytest.mark.parametrize(("name", "antennas"), [("Wi-Fi 20 MHz", 4), ("Wi-Fi 80 MHz", 2), ("LTE 20 MHz", 8)])
def test_junk_in_nulls_and_pilots_changes_no_feature(rng, kind, name, antennas):
    radio, paths = RADIOS[name], [(0.45, 0, 1), (-0.5, 120e-9, 0.4)]
    response = sounded(rng, radio.subcarriers, antennas, paths, 300e-9, snr=25)
    clean = first(response, radio.subcarriers)
    subcarriers, junky = with_junk(rng, radio, response, kind)
    order = rng.permutation(radio.size)
    found = first(junky[order], subcarriers[order])
    assert found.status == Status.OK
    assert found.paths[0, 0] == pytest.approx(0.45, abs=0.01)
    assert found.paths[1, 0] == pytest.approx(-0.5, abs=0.03)
    assert found.beam_energy.max() == pytest.approx(clean.beam_energy.max(), rel=0.05)
    expected = covariance(response, radio.subcarriers)
    assert covariance(junky[order], subcarriers[order]) == pytest.approx(expected, abs=0.03)


def test_a_narrow_frame_in_a_wide_capture_is_found_beside_large_junk(rng):
    subcarriers, frame = 312.5e3 * np.arange(-128, 128), [*range(6, 32), *range(33, 59)]
    response = 0.03 * noise(rng, (256, 4))
    response[frame] = sounded(rng, subcarriers[frame], 4, [(0.45, 0, 1), (-0.5, 120e-9, 0.4)], snr=30)
    response[[0, 1, 2, 3, 129, 254, 255]] = 10 * noise(rng, (7, 4))
    assert np.flatnonzero(front_end(4).response(message(response, subcarriers))[:, 0]).tolist() == frame


@pytest.mark.parametrize("antennas", [2, 8])
def test_deep_fades_and_rich_echoes_are_no_junk(rng, antennas):
    channels = [[(0.2, 0, 1), (0.2, delay, -1)] for delay in (15e-9, 100e-9, 700e-9)]
    channels += [[(0.2, 0, 1), *echoes(rng, 10, (-6, 0), (0, 600e-9))] for _ in range(20)]
    for paths in channels:
        response = sounded(rng, WIFI, antennas, paths, snr=rng.choice([5, 25, 80]))
        assert front_end(antennas).response(message(response, WIFI)).all()


def test_clean_csi_keeps_every_subcarrier_in_its_beam_energy(street):
    frontend = front_end(8)
    for csi in street.read("csi", Csi):
        features, response = frontend.step(csi), csi.response.reshape(32, 8)
        response = response / np.sqrt(np.mean(np.abs(response) ** 2))
        major = np.flatnonzero(features.beam_energy)
        assert features.beam_energy[major] == pytest.approx(
            beam_energy(response, frontend.codebook[major], 10)
        )
        assert features.paths[:, 1].max(initial=0) < 1


@pytest.mark.parametrize("antennas", [3, 4, 8])
@pytest.mark.parametrize("parts", [2, 4])
def test_one_message_with_a_bent_front_is_owned_to_be_ambiguous(rng, antennas, parts):
    for _ in range(15):
        sine, factors = rng.uniform(-0.8, 0.8), jumps(rng, antennas, parts)
        gains = np.exp(0.15 * rng.normal(size=antennas))
        features = first(factors * gains * sounded(rng, WIFI, antennas, [(sine, 0, 1), *echoes(rng)]), WIFI)
        (found, deviation), steps = features.paths[0, :2], factors[1:] / factors[:-1]
        is_bent = not np.allclose(steps, steps[0])
        assert (deviation >= 1, "phases jump" in features.reason) == (is_bent, is_bent)
        assert abs((found - sine + 0.25) % 0.5 - 0.25) < 0.04


def test_one_antenna_that_flips_is_put_right(rng):
    response = sounded(rng, WIFI, 8, [(0.3, 0, 1), (-0.5, 120e-9, 0.4)])
    flipped = first(response * np.where(np.arange(8) == 5, -1, 1), WIFI)
    assert flipped.paths[:2, 0] == pytest.approx([0.3, -0.5], abs=0.005)
    assert flipped.beam_energy == pytest.approx(first(response, WIFI).beam_energy)


def passing(rng, antennas, factors, rate=0.4, count=30, frontend=None, start=0.0):
    """The errors and deviations for a vehicle whose sine changes by `rate` a second."""
    frontend, rows = frontend or front_end(antennas), []
    for index in range(count):
        sine = rate * (index - count / 2) / 10
        response = sounded(rng, WIFI, antennas, [(sine, 0, 1), (0.63, 150e-9, 0.3)]) * factors(index)
        found, deviation = frontend.step(message(response, WIFI, ns(start + index / 10))).paths[0, :2]
        rows.append((abs(found - sine), deviation))
    return np.array(rows).T


@pytest.mark.parametrize("antennas", [2, 3, 4, 8])
@pytest.mark.parametrize("parts", [2, 4])
def test_jumps_from_packet_to_packet_show_in_the_deviation(rng, antennas, parts):
    errors, deviations = passing(rng, antennas, lambda index: jumps(rng, antennas, parts) if index else 1)
    assert (errors < 3 * deviations + 0.005).all()
    assert (deviations[10:] >= 1).all()


@pytest.mark.parametrize("antennas", [2, 3, 4, 8])
@pytest.mark.parametrize("step", [1j, -1])
def test_a_reset_that_only_tilts_the_front_shows_as_a_leap(rng, antennas, step):
    errors, deviations = passing(rng, antennas, lambda index: step ** (np.arange(antennas) * (index >= 12)))
    assert deviations[:12].max() < 0.03
    assert errors[12:].min() > 0.4
    assert deviations[12:].min() >= 1


def test_a_radio_is_trusted_again_a_minute_after_its_last_jump(rng):
    frontend = front_end(4)
    passing(rng, 4, lambda _: jumps(rng, 4, 4), frontend=frontend)
    assert passing(rng, 4, lambda _: 1, frontend=frontend, start=30, count=3)[1].min() >= 1
    assert passing(rng, 4, lambda _: 1, frontend=frontend, start=70, count=10)[1][-1] < 0.01


@pytest.mark.parametrize("antennas", [2, 4])
def test_a_fast_vehicle_is_no_jump(rng, antennas):
    assert passing(rng, antennas, lambda _: 1, rate=1.5, count=9)[1].max() < 0.1


def test_a_vehicle_too_fast_to_follow_is_trusted_once_it_slows(rng):
    frontend = front_end(2)
    for index, sine in enumerate([-0.8, -0.3, 0.2, *[0.7] * 8]):
        features = frontend.step(message(sounded(rng, WIFI, 2, [(sine, 0, 1)]), WIFI, ns(index / 5)))
    assert features.paths[0, :2] == pytest.approx([0.7, 0], abs=0.01)


@pytest.mark.parametrize(("antennas", "most"), [(2, 0.02), (3, 0.4)])
def test_a_wideband_matrix_that_fades_is_no_radio_that_jumps(rng, antennas, most):
    frontend, carrier, deviations = front_end(antennas), np.zeros(1), []
    for index in range(400):
        response = sounded(rng, carrier, antennas, [(0.2, 0, 1), *echoes(rng, levels=(-12, -6))])
        deviations += list(frontend.step(message(response, carrier, ns(index / 10))).paths[:1, 1])
    assert np.mean(np.array(deviations) >= 1) < most


def test_a_steady_wideband_matrix_still_shows_its_jumps(rng):
    frontend, carrier = front_end(2), np.zeros(1)
    for index in range(20):
        response = sounded(rng, carrier, 2, [(0.2, 0, 1)], snr=30) * [1, 1j ** (index >= 10)]
        deviation = frontend.step(message(response, carrier, ns(index / 10))).paths[0, 1]
        assert (deviation >= 1) == (index >= 10)


def test_fixed_phase_errors_are_no_jump_until_they_change(rng):
    errors = np.exp(1j * np.array([-0.95, 0.38, -0.7, -0.59, -0.25, 0.33, -0.37, 0.89]))
    misses, deviations = passing(rng, 8, lambda index: errors * (jumps(rng, 8, 4) if index >= 15 else 1))
    ramp = np.polyfit(np.pi * np.arange(8), np.angle(errors), 1)[0]
    assert misses[8:15] == pytest.approx(abs(ramp), abs=0.003)
    assert deviations[:15].max() < 1 <= deviations[16:].min()


def test_an_echo_that_takes_over_is_no_jump(rng):
    frontend = front_end(2)
    for index in range(20):
        paths = [(0.1, 0, 1), (0.6, 150e-9, 0.5 if index < 10 else 2)]
        assert frontend.step(message(sounded(rng, WIFI, 2, paths), WIFI, ns(index / 10))).paths[0, 1] < 0.1


def test_one_vehicles_leap_is_no_jump_if_others_go_on(rng):
    frontend, deviations = front_end(8), []
    for index in range(12):
        for name, sine in ("bus", 0.1 + 0.5 * (index >= 8)), ("car", -0.3), ("van", 0.4):
            csi = message(sounded(rng, WIFI, 8, [(sine, 0, 1)]), WIFI, ns(index / 10))
            deviations.append(frontend.step(replace(csi, vehicle_id=name)).paths[0, 1])
    assert np.flatnonzero(np.array(deviations) >= 1).tolist() == [24, 25, 26, 27, 28]


def test_two_waves_at_one_delay_are_no_jump(rng):
    features = first(sounded(rng, WIFI, 8, [(0.3, 0, 1), (-0.1, 0, 0.9)]), WIFI)
    assert features.status == Status.OK
    assert features.paths[:2, 0] == pytest.approx([0.3, -0.1], abs=0.005)


@pytest.mark.parametrize(
    ("antennas", "subcarriers", "phase_error", "channel", "widest"),
    [
        (8, WIFI, 0.15, {}, 0.015),
        (4, WIFI, 0.15, {}, 0.05),
        (8, WIFI, 3.0, {}, 2),
        (4, WIFI, 0.0, {"count": 20, "levels": (-22, -8), "delays": (2e-9, 100e-9)}, 0.05),
        (4, np.zeros(1), 0.0, {}, 0.15),
        (8, np.zeros(1), 0.0, {"levels": (-25, -12)}, 0.03),
    ],
)
def test_the_deviation_covers_phase_errors_and_unresolved_echoes(
    rng, antennas, subcarriers, phase_error, channel, widest
):
    rows = []
    for sine in rng.uniform(-0.8, 0.8, 50):
        response = sounded(rng, subcarriers, antennas, [(sine, 0, 1), *echoes(rng, **channel)])
        found = first(response * np.exp(1j * rng.normal(0, phase_error, antennas)), subcarriers).paths[0]
        rows.append((abs(found[0] - sine), found[1]))
    errors, deviations = np.array(rows).T
    assert np.mean(errors < 2 * deviations) >= 0.75
    assert np.median(deviations) < widest


def test_unequal_gains_do_not_move_the_bearing_of_two_antennas(rng):
    response = sounded(rng, WIFI, 2, [(0.3, 0, 1), (-0.5, 120e-9, 0.4)]) * [1, 0.6]
    assert first(response, WIFI).paths[0, 0] == pytest.approx(0.3, abs=0.01)


def test_calibration_finds_the_phases_through_junk_and_timing_offsets(rng):
    radio, offsets, frontend = RADIOS["802.11ax 80 MHz"], np.array([0, 0.9, -0.7, 0.4]), front_end(4)
    for index, sine in enumerate(np.linspace(-0.6, 0.6, 30)):
        response = sounded(rng, radio.subcarriers, 4, [(sine, 0, 1), *echoes(rng)], rng.uniform(-3e-6, 3e-6))
        subcarriers, junky = with_junk(rng, radio, response * np.exp(1j * offsets), "large random")
        frontend.step(message(junky, subcarriers, ns(index / 10)))
    found = frontend.findings().phase_offsets
    assert np.exp(1j * np.diff(found - offsets, 2)) == pytest.approx([1, 1], abs=0.03)
