import numpy as np
import pytest
from helpers import SUBCARRIERS, plane_waves

from som_ros.core.geometry import Pose
from som_ros.core.messages import ChannelPaths
from som_ros.radio import metrics
from som_ros.radio.arrays import angle_to, array_gain
from som_ros.radio.paths import resolve_paths
from som_ros.radio.response import frequency_response, impulse_response, mimo_response

PATHS = ChannelPaths(
    stamp_ns=0,
    tx_id="a",
    rx_id="b",
    carrier=30e9,
    gains=np.array([1.0, 0.5j]),
    delays=np.array([10e-9, 25e-9]),
    dopplers=np.array([0.0, 250.0]),
    departures=np.array([[0.5, 0.0], [0.0, 0.0]]),
    arrivals=np.array([[np.pi, 0.0], [np.pi, 0.0]]),
)


def test_left_of_broadside_is_positive_and_height_narrows_the_angle():
    array = Pose.from_rpy((0, 0, 6), (0, 0.3, np.pi / 2))
    assert angle_to(array, np.array([-10.0, 10, 6])) == pytest.approx(np.pi / 4)
    assert angle_to(array, np.array([-3.0, 0, 2])) == pytest.approx(np.arcsin(3 / 5))


def test_full_gain_on_the_path_and_a_null_one_beam_away():
    assert array_gain(np.array(0.4), np.array(0.4), 32) == pytest.approx(1)
    assert array_gain(np.array(0.0), np.arcsin(2 / 32), 32) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(("antennas", "spacing"), [(8, 0.5), (4, 0.4), (16, 0.5)])
def test_paths_within_one_beam_width_come_apart_by_delay(antennas, spacing):
    response = plane_waves([(0.3, 40e-9, 1), (0.36, 110e-9, 0.7j), (-0.5, 520e-9, 0.4)], antennas, spacing)
    paths = resolve_paths(response, SUBCARRIERS, spacing)
    assert paths.sines == pytest.approx([0.3, 0.36, -0.5], abs=1e-3)
    assert paths.delays == pytest.approx([0, 70e-9, 480e-9], abs=1e-9)


def test_one_subcarrier_still_gives_an_angle():
    paths = resolve_paths(plane_waves([(-0.42, 0, 1)])[:1], SUBCARRIERS[:1], 0.5)
    assert paths.sines[0] == pytest.approx(-0.42, abs=1e-3)


def test_eight_antennas_peak_at_the_papers_rate():
    zero, one = np.zeros(1), np.ones(1)
    assert metrics.achievable_rate(zero, zero, one, 8) == pytest.approx(7.41)
    assert metrics.achievable_rate(zero, zero, one / 2, 16) == pytest.approx(7.41)
    assert metrics.achievable_rate(zero * np.nan, zero, one, 8) == 0


def test_outage_counts_the_slots_under_the_threshold():
    assert metrics.outage(np.array([1.0, 5, 6, 9]), np.array([0.5, 6, 10])).tolist() == [0, 0.5, 1]


def test_delay_spread_ignores_paths_30_db_down():
    assert metrics.delay_spread(np.array([1, 1, 9e-4]), np.array([0, 20, 900.0])) == pytest.approx(10)


def test_the_echo_profile_leaves_out_the_direct_delay():
    profile = metrics.echo_profile(np.array([9.0, 5, 1]), np.array([100, 102.5, 140.5]) * 1e-9, 100e-9)
    assert (profile.sum(), profile.argmax()) == (pytest.approx(1), 140)
    assert not profile[:125].any()


def test_the_impulse_response_has_each_path_at_its_delay():
    taps = impulse_response(PATHS, 2e9, 64, time=1e-3)
    assert taps[[20, 50]] == pytest.approx([1, -0.5])  # A quarter of a Doppler cycle later.
    assert np.abs(np.delete(taps, [20, 50])).max() < 1e-9


def test_the_transfer_function_is_the_impulse_responses_transform_times_the_frequency_factor():
    offsets = np.fft.fftfreq(64, 1 / 2e9)
    expected = np.fft.fft(impulse_response(PATHS, 2e9, 64)) * ((30e9 + offsets) / 30e9) ** 1.5
    assert frequency_response(PATHS, offsets, chi=1.5) == pytest.approx(expected)


def test_the_mimo_matrix_follows_the_departure_angle():
    elements = np.outer(np.arange(4), [0, 299792458 / 30e9 / 2, 0])
    matrix = mimo_response(PATHS, elements, np.zeros((2, 3)), np.zeros(1))
    assert matrix.shape == (1, 2, 4)
    assert matrix[0, 1] == pytest.approx(np.exp(1j * np.pi * np.arange(4) * np.sin(0.5)) + 0.5j)
