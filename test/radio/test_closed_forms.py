"""Responses, rates and echoes against formulas that are written out here."""

import numpy as np
import pytest
from helpers import RSU_SITE
from scipy.constants import speed_of_light

from som_ros.core.messages import ChannelPaths
from som_ros.radio import echo, metrics
from som_ros.radio.codebook import Codebook
from som_ros.radio.response import frequency_response, mimo_response
from som_ros.recording.sionna_paths import path_arrays

CARRIER = 28e9
TX, RX, SCATTERER = np.array([0.0, 0, 6]), np.array([300.0, -80, 2]), np.array([120.0, 150, 90])


def angles(vector):
    return [np.arctan2(vector[1], vector[0]), np.arctan2(vector[2], np.hypot(*vector[:2]))]


def length(tx, rx):
    return np.linalg.norm(SCATTERER - tx, axis=-1) + np.linalg.norm(SCATTERER - rx, axis=-1)


def field(metres, frequency=CARRIER):
    return np.exp(-2j * np.pi * frequency * metres / speed_of_light)


def one_bounce(doppler=0.0):
    return ChannelPaths(
        stamp_ns=0,
        tx_id="a",
        rx_id="b",
        carrier=CARRIER,
        gains=np.array([field(length(TX, RX))]),
        delays=np.array([length(TX, RX) / speed_of_light]),
        dopplers=np.array([doppler]),
        departures=np.array([angles(SCATTERER - TX)]),
        arrivals=np.array([angles(SCATTERER - RX)]),
    )


def test_each_pair_of_elements_has_the_phase_of_its_own_path_length():
    tx_elements, rx_elements = np.split(np.random.default_rng(0).uniform(-0.02, 0.02, (7, 3)), [4])
    offsets = np.array([0, 5e6])
    lengths = length(TX + tx_elements, RX + rx_elements[:, None])
    expected = field(lengths, CARRIER + offsets[:, None, None])
    assert mimo_response(one_bounce(), tx_elements, rx_elements, offsets) == pytest.approx(expected, abs=0.01)


def test_a_later_response_is_that_of_the_receiver_which_has_driven_on():
    velocity, time, origin = np.array([-14.0, 5, 0]), 1e-3, np.zeros((1, 3))
    closing = velocity @ (SCATTERER - RX) / np.linalg.norm(SCATTERER - RX)
    paths = one_bounce(closing * CARRIER / speed_of_light)
    expected = pytest.approx(field(length(TX, RX + velocity * time)), abs=1e-3)
    assert frequency_response(paths, np.zeros(1), time)[0] == expected
    assert mimo_response(paths, origin, origin, np.zeros(1), time)[0, 0, 0] == expected


def test_exported_angles_point_at_the_scatterer_in_sionnas_convention():
    arrays = path_arrays([one_bounce()])
    for end, place in ("t", TX), ("r", RX):
        theta, phi = arrays[f"theta_{end}"].item(), arrays[f"phi_{end}"].item()
        direction = np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)
        assert direction == pytest.approx((SCATTERER - place) / np.linalg.norm(SCATTERER - place))


def test_two_equal_paths_decorrelate_at_half_the_inverse_of_their_distance():
    found = metrics.correlation(np.array([3.0, 3]), np.array([100.0, 600]), np.array([0, 0.5e-3, 1e-3, 2e-3]))
    assert found == pytest.approx([1, 0.5**0.5, 0, 1])


def test_a_pointing_error_costs_its_loss_at_both_ends():
    gain = (np.sin(np.pi * 16 * 0.05 / 2) / (16 * np.sin(np.pi * 0.05 / 2))) ** 2
    on, off = metrics.achievable_rate(np.arcsin([0.3, 0.35]), np.arcsin([0.3, 0.3]), np.ones(2), 16)
    assert (2**off - 1) / (2**on - 1) == pytest.approx(gain**2)


def test_an_echo_has_10_db_at_10_m_and_falls_with_the_fourth_power():
    assert echo.reflection(np.array([10.0, 20])) ** 2 == pytest.approx([10, 10 / 16])


@pytest.mark.parametrize("spacing", [0.3, 0.5])
def test_a_dft_beam_has_full_gain_at_its_own_sine_at_any_spacing(spacing):
    codebook = Codebook.of(RSU_SITE.rsu.beam_array.model_copy(update={"spacing": spacing}))
    assert codebook.gains(np.arcsin([0.5]))[0, 48] == pytest.approx(1)
    assert codebook.rank(np.arcsin(0.5), 1e-3).beams[0] == 48
