from dataclasses import replace

import numpy as np
import pytest
from traced_links import PAIR, link

from som_ros.core.errors import SomError
from som_ros.core.geometry import azimuth_elevation, unit
from som_ros.core.messages import PathTruth
from som_ros.core.site import BeamArray
from som_ros.radio.metrics import decibels
from som_ros.radio.traced import TracedRadio

PANEL = BeamArray(
    position=(1, 2, 6), rpy=(0.1, 0.2, 1.0), antennas=128, rows=8, beams=32, elevation_beams=8, carrier=28e9
)


def leaving(array, directions, gains, delays):
    """Paths that leave in directions of the array's own frame."""
    return PathTruth(
        stamp_ns=0,
        tx_id="rsu",
        rx_id="car",
        gains=np.array(gains, complex),
        delays=np.array(delays),
        departures=azimuth_elevation(np.array(directions) @ array.pose.matrix.T),
    )


def test_the_gains_and_snr_of_one_path():
    radio = TracedRadio(PAIR)
    shares = [0, 0.1464, 0.5, 0.8536, 1, 0.8536, 0.5, 0.1464]
    assert radio.snr(radio.gains(link(0))) / 14 == pytest.approx(shares, abs=1e-4)
    assert radio.snr(radio.gains(link(0, blocked=True))) / 14 == pytest.approx(np.roll(shares, 2), abs=1e-4)


def test_a_turned_panel_has_its_full_gain_on_the_beam_of_a_paths_row_and_column():
    # Column 20 is at the sine 20 / 16 - 1 = 0.25, and row 2 at 2 / 4 - 1 = -0.5.
    radio = TracedRadio(PANEL)
    gains = radio.gains(leaving(PANEL, [[(1 - 0.25**2 - 0.5**2) ** 0.5, 0.25, -0.5]], [1e-5], [1e-7]))
    assert (gains.argmax(), gains.max() / 1e-10) == pytest.approx((2 * 32 + 20, 128))
    # 23 dBm - 100 dB + 21.07 dB, over -174 + 86.02 + 10 dBm.
    assert decibels(radio.snr(gains.max())) == pytest.approx(22.05, abs=0.01)


def test_the_gain_is_the_mean_over_the_band():
    rng = np.random.default_rng(0)
    directions, delays = unit(rng.uniform([0.1, -1, -1], 1, (6, 3))), 1e-7 + rng.uniform(0, 6e-9, 6)
    amplitudes, radio = rng.normal(size=6) + 1j * rng.normal(size=6), TracedRadio(PANEL)
    frequencies = (np.arange(2000) - 999.5) * 400e6 / 2000
    responses = (
        amplitudes * np.exp(-2j * np.pi * np.outer(frequencies, delays))
    ) @ radio.codebook.amplitudes(directions)
    expected = 128 * np.mean(np.abs(responses) ** 2, axis=0)
    assert radio.gains(leaving(PANEL, directions, amplitudes, delays)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("gap", "expected"), [(0, 0), (1e-8, 2 * 2)])
def test_opposite_paths_cancel_unless_the_band_tells_them_apart(gap, expected):
    truth = leaving(PAIR, [[1, 0, 0]] * 2, [1, -1], [1e-7, 1e-7 + gap])
    assert TracedRadio(PAIR).gains(truth)[4] == pytest.approx(expected)


def test_nothing_leaves_by_the_back_or_by_no_path():
    radio = TracedRadio(PAIR)
    for truth in link(0, place=(-20, 0, 0)), PathTruth(stamp_ns=0, tx_id="rsu", rx_id="car"):
        assert radio.gains(truth).tolist() == [0] * 8


@pytest.mark.parametrize("fault", [{"delays": np.zeros(0)}, {"points": np.full((1, 3), np.nan)}])
def test_a_path_that_is_not_whole_is_refused(fault):
    with pytest.raises(SomError, match="from rsu to car lacks"):
        TracedRadio(PAIR).gains(replace(link(0, blocked=True), **fault))


def test_a_report_errs_by_a_decibel_and_reads_noise_on_an_empty_beam():
    radio, rng, truth = TracedRadio(PAIR), np.random.default_rng(0), replace(link(3, snr=1e4), frame="map")
    reports = [radio.report(truth, np.array([6, 0]), rng) for _ in range(1000)]
    strong, empty = np.transpose([report.powers_db for report in reports])
    assert (strong.mean(), strong.std()) == pytest.approx((-63.0, 1), abs=0.1)  # Half of 1e4 x 1e-10.
    assert decibels(np.mean(10 ** (empty / 10))) == pytest.approx(-100 - 21, abs=0.5)  # Over 127 symbols.
    assert (reports[0].stamp_ns, reports[0].vehicle_id, reports[0].frame) == (truth.stamp_ns, "car", "map")


@pytest.mark.parametrize(
    "layout",
    [
        {"antennas": 16, "beams": 32},
        {"antennas": 24, "rows": 3, "beams": 10},
        {"antennas": 24, "rows": 4, "beams": 7, "elevation_beams": 5, "spacing": 0.6},
        {"antennas": 3, "beams": 8, "elements": ((0, 0, 0), (0.2, 0.5, 0), (0, 1.2, 0.4))},
    ],
)
def test_single_precision_gives_the_amplitudes_of_any_layout(layout):
    codebook = TracedRadio(BeamArray(position=(0, 0, 6), rpy=(0, 0, 0), carrier=28e9, **layout)).codebook
    directions = unit(np.random.default_rng(0).uniform([0.1, -1, -1], 1, (20, 3)))
    assert codebook.single_amplitudes(directions) == pytest.approx(codebook.amplitudes(directions), abs=1e-5)
    assert codebook.single_amplitudes(directions[:0]).shape == (0, len(codebook.ids))
