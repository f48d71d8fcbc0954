"""CSI from planar, uneven and dual-polarised arrays."""

import numpy as np
import pytest
from panels import ARRAYS, SUBCARRIERS, array_of, direction, features_of, heard, street
from radios import message, noise

from som_ros.core.errors import SomError
from som_ros.core.site import LinearArray
from som_ros.frontends.csi import CsiFrontend, CsiSettings
from som_ros.radio.major_beams import major_beams
from som_ros.radio.panel import Panel

OTHERS = [name for name in ARRAYS if not name.startswith("line") and name != "staggered rows"]
TWO_PATHS = [(direction(0.25, -0.35), 20e-9, 1), (direction(-0.5, 0.2), 120e-9, 0.4)]


@pytest.mark.parametrize("name", OTHERS)
def test_two_paths_give_their_sines_delays_and_major_beam(name):
    array = array_of(name)
    response = heard(np.random.default_rng(0), array, TWO_PATHS, snr=80)
    features = features_of(array, response)
    sines, _, delays, powers = features.paths.T
    assert (sines, delays * 1e9) == (pytest.approx([0.25, -0.5], abs=1e-4), pytest.approx([0, 100], abs=0.01))
    assert powers.sum() == pytest.approx(1, abs=1e-3)
    assert abs(features.beam_energy.argmax() - 40) <= 1
    frontend = CsiFrontend(array, CsiSettings())
    shares = major_beams(frontend.response(message(response, SUBCARRIERS)), frontend.codebook, 10, 2).shares
    assert shares[-1] > 0.97


@pytest.mark.parametrize(
    "name", ["4 places, both slants", "4 by 2, both slants", "uneven line of 6", "curved, 12"]
)
@pytest.mark.parametrize(("phase_error", "widest"), [(0, 0.004), (0.35, 0.05)])
def test_the_deviation_is_honest(name, phase_error, widest):
    rng, array, rows = np.random.default_rng(0), array_of(name), []
    frontend = CsiFrontend(array, CsiSettings())
    for _ in range(100):
        paths, faults = street(rng), np.exp(rng.normal(size=(array.antennas, 2)) @ [0.25, 1j] * phase_error)
        sine, deviation, *_ = frontend.step(message(heard(rng, array, paths) * faults, SUBCARRIERS)).paths[0]
        rows.append((abs(sine - paths[0][0][1]), deviation))
    errors, deviations = np.transpose(rows)
    assert np.mean(errors < 1.96 * deviations) >= 0.88
    assert np.median(deviations) < widest


def test_polarisations_in_antiphase_do_not_cancel_or_look_like_an_angle():
    array = array_of("4 places, both slants")
    level = np.sin(array.slants) * np.exp(2j * np.pi * array.element_positions @ direction(0.3, 0))
    assert features_of(array, np.tile(level, (32, 1))).paths[:, 0] == pytest.approx([0.3], abs=1e-5)


@pytest.mark.parametrize(
    "name", ["4 by 2, both slants", "4 by 2, slant by slant", "sparse line of 4", "curved, 12"]
)
def test_offsets_order_and_sign_are_undone(name):
    rng = np.random.default_rng(0)
    response = heard(rng, array_of(name), TWO_PATHS)
    offsets = rng.uniform(-3, 3, response.shape[1])
    wired = array_of(name, phase_offsets=offsets.tolist(), reversed=True, conjugated=True)
    mended = features_of(wired, response.conj()[:, ::-1] * np.exp(1j * offsets))
    assert mended.paths == pytest.approx(features_of(array_of(name), response).paths, abs=1e-5)


def test_an_even_line_is_the_same_by_its_elements():
    mount = {"position": (0, 0, 0), "rpy": (0, 0, 0), "carrier": 3.5e9}
    plain = LinearArray(**mount, antennas=8, spacing=0.6)
    listed = LinearArray(**mount, elements=[(0.1, 0.6 * n - 2.1, 1) for n in range(8)])
    response = heard(np.random.default_rng(0), plain, TWO_PATHS)
    assert features_of(listed, response).paths.tolist() == features_of(plain, response).paths.tolist()


def test_aliases_are_owned_to():
    wide = array_of("4 by 2, both slants")
    assert Panel(wide.model_copy(update={"elements": (1.4 * wide.element_positions).tolist()})).pitch == 0.7
    # To a checkerboard, this direction looks like (-0.5, 0.6).
    array = array_of("staggered rows")
    response = heard(np.random.default_rng(0), array, [(direction(0.5, -0.4), 0, 1)])
    assert features_of(array, response).paths[0, 1] > 0.5


@pytest.mark.parametrize("name", OTHERS)
def test_noise_gives_no_path(name):
    rng, array = np.random.default_rng(0), array_of(name)
    assert not any(len(features_of(array, noise(rng, (32, array.antennas))).paths) for _ in range(5))


@pytest.mark.parametrize("name", OTHERS)
def test_a_transposed_stream_is_refused(name):
    rng, array, subcarriers = np.random.default_rng(0), array_of(name), np.arange(-24, 24) * 2e6
    right, wrong = CsiFrontend(array, CsiSettings()), CsiFrontend(array, CsiSettings())
    stream = [heard(rng, array, street(rng), subcarriers=subcarriers) for _ in range(8)]
    assert all(len(right.step(message(response, subcarriers)).paths) for response in stream)
    with pytest.raises(SomError, match="transposed"):
        [wrong.step(message(response.T.reshape(response.shape), subcarriers)) for response in stream]


@pytest.mark.parametrize(
    ("elements", "cause"),
    [
        ([(0, n / 2, n / 4) for n in range(4)], "turn the array by rpy"),
        ([(0, 0, 0), (0, 0.5, 0), (900, 900, 0), (0, 900, 900)], "limit"),
    ],
)
def test_an_array_that_cannot_be_searched_is_refused(elements, cause):
    with pytest.raises(SomError, match=cause):
        CsiFrontend(array_of("sparse line of 4", elements=elements), CsiSettings())
