"""The filters that carry what reports have told of a vehicle's offset."""

import numpy as np
import pytest

from som_ros.beam.offset import ERRORS, PRIOR, Offsets


def normal(mean, deviation):
    return np.exp(-(((ERRORS - mean) / deviation) ** 2) / 2)


@pytest.mark.parametrize("offset", [-2.0, 1.0])
def test_a_sharp_report_gives_the_offset_which_then_fades(offset):
    offsets = Offsets()
    offsets.update("car", 0, normal(offset, 0.1))
    means = [offsets.at("car", round(age * 1e9)) @ ERRORS for age in (0, 1.2)]
    assert means == pytest.approx([offset, offset / np.e], abs=0.03)
    assert offsets.at("car", 20 * 10**9) == pytest.approx(PRIOR, abs=1e-6)


def test_a_report_that_fits_two_far_offsets_widens_the_belief():
    offsets = Offsets()
    offsets.update("car", 0, normal(-3, 0.1) + normal(3, 0.1))
    assert np.sqrt(offsets.at("car", 0) @ ERRORS**2) == pytest.approx(2.6, abs=0.15)


def test_a_report_that_fits_nothing_is_ignored():
    offsets = Offsets()
    assert (offsets.update("car", 0, 0 * ERRORS), offsets.trust("car", 0)) == (0, 0)


def test_vehicles_keep_their_own_offsets_as_the_bank_grows_and_its_rows_are_reused():
    offsets, truths = Offsets(), np.linspace(-2, 2, 100)
    offsets.update("gone", 0, normal(5, 0.1))
    offsets.forget("gone")
    for number, truth in enumerate(truths):
        offsets.update(str(number), 0, normal(truth, 0.1))
    assert [offsets.at(str(number), 0) @ ERRORS for number in range(100)] == pytest.approx(truths, abs=0.03)
    assert offsets.at("gone", 0) == pytest.approx(PRIOR)
