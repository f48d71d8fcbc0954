from dataclasses import replace

import numpy as np
import pytest
from helpers import RSU_SITE, SUBCARRIERS, changed, csi, plane_waves

from som_ros.core.errors import SomError
from som_ros.core.messages import Csi, Status
from som_ros.frontends.csi import CsiFrontend, CsiSettings
from som_ros.radio.major_beams import beam_energy, major_beams

FRONTEND = CsiFrontend(RSU_SITE.rsu.csi_array, CsiSettings())
TWO_PATHS = plane_waves([(8 / 32, 0, 1), (-16 / 32, 100e-9, 0.4)])


def test_equation_2_for_one_path_on_a_beam():
    energy = beam_energy(plane_waves([(8 / 32, 30e-9, 1)]), FRONTEND.codebook, snr=10)
    assert (energy.argmax(), energy.max()) == (40, pytest.approx(np.log2(1 + 10 * 8)))


def test_omp_finds_the_second_path_and_not_the_first_ones_neighbour():
    assert set(np.argsort(beam_energy(TWO_PATHS, FRONTEND.codebook, 10))[-2:]) <= {39, 40, 41}
    found = major_beams(TWO_PATHS, FRONTEND.codebook, 10, 2)
    assert found.indices.tolist() == [40, 16]
    assert found.shares == pytest.approx([1 / 1.16, 1])


def test_equation_3_keeps_the_major_beams_alone():
    energy = FRONTEND.step(csi(TWO_PATHS)).beam_energy
    assert np.flatnonzero(energy).tolist() == [16, 40]
    assert energy[40] == pytest.approx(np.log2(1 + 80 / 1.16))


def test_scale_phase_and_timing_change_nothing():
    moved = 1e-6 * TWO_PATHS * np.exp(1j * (2 - 2 * np.pi * SUBCARRIERS[:, None] * 170e-9))
    plain, other = FRONTEND.step(csi(TWO_PATHS)), FRONTEND.step(csi(moved))
    assert other.beam_energy == pytest.approx(plain.beam_energy)
    assert other.covariance == pytest.approx(plain.covariance)
    assert other.paths[:, 0] == pytest.approx([0.25, -0.5], abs=1e-3)
    assert np.trace(plain.covariance.reshape(8, 8)) == pytest.approx(1)


def test_noise_gives_no_path():
    real, imaginary = np.random.default_rng(0).normal(size=(2, 32, 8))
    features = FRONTEND.step(csi(real + 1j * imaginary))
    assert (features.status, len(features.paths)) == (Status.DEGRADED, 0)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (csi(TWO_PATHS[:, :4]), "4 antennas"),
        (csi(TWO_PATHS[:-1]), "248 values"),
        (csi(0 * TWO_PATHS), "all zeros"),
        (csi(np.nan * TWO_PATHS), "NaN"),
        (csi(TWO_PATHS, carrier=5.9e9), "5.9e"),
        (csi(TWO_PATHS, subcarriers=SUBCARRIERS + 3.5e9), "offsets"),
        (csi(TWO_PATHS, subcarriers=SUBCARRIERS.clip(0, 30e6)), "distinct"),
        (csi(TWO_PATHS, subcarriers=np.arange(32) * 1e-310), "distinct"),
        (csi(TWO_PATHS, vehicle_id=""), "vehicle_id"),
    ],
)
def test_bad_csi_is_refused_with_its_cause(message, cause):
    with pytest.raises(SomError, match=cause):
        FRONTEND.step(message)


def test_transposed_csi_is_refused(street):
    frontend, refused = CsiFrontend(street.site.rsu.csi_array, CsiSettings()), []
    for message in street.read("csi", Csi):
        try:
            frontend.step(replace(message, response=message.response.reshape(32, 8).T.ravel()))
            refused.append(False)
        except SomError as error:
            refused.append("transposed" in str(error))
    assert all(refused[3:])


def test_the_sites_corrections_undo_the_wiring():
    offsets = np.linspace(-3, 3, 8) ** 2 - 4
    fields = {"phase_offsets": tuple(offsets), "reversed": True, "conjugated": True}
    frontend = CsiFrontend(RSU_SITE.rsu.csi_array.model_copy(update=fields), CsiSettings())
    miswired = TWO_PATHS[:, ::-1].conj() * np.exp(1j * offsets)
    assert frontend.response(csi(miswired)) == pytest.approx(FRONTEND.response(csi(TWO_PATHS)))


def test_an_offset_is_needed_for_every_antenna():
    with pytest.raises(ValueError, match="3 phase_offsets for 8 antennas"):
        changed(RSU_SITE, "rsu", csi_array=RSU_SITE.rsu.csi_array.model_dump() | {"phase_offsets": [0, 1, 2]})


def test_thousands_of_subcarriers_in_any_order():
    subcarriers = np.random.default_rng(0).permutation(np.arange(3300) * 30e3)
    response = sum(
        gain * np.exp(-2j * np.pi * subcarriers[:, None] * delay + 1j * np.pi * sine * np.arange(8))
        for sine, delay, gain in [(0.3, 100e-9, 1), (-0.6, 500e-9, 0.5)]
    )
    sines, _, delays, _ = FRONTEND.step(csi(response, subcarriers=subcarriers)).paths.T
    assert (*sines, 1e6 * delays[1]) == pytest.approx((0.3, -0.6, 0.4), abs=1e-3)


def test_csi_that_turns_transposed_later_is_refused():
    frontend = CsiFrontend(RSU_SITE.rsu.csi_array, CsiSettings())
    stamps_ns = range(0, 600_000_000, 10_000_000)
    for stamp_ns in stamps_ns[:30]:
        frontend.step(replace(csi(TWO_PATHS), stamp_ns=stamp_ns))
    with pytest.raises(SomError, match="transposed"):
        for stamp_ns in stamps_ns[30:]:
            frontend.step(replace(csi(TWO_PATHS.T.reshape(32, 8)), stamp_ns=stamp_ns))
