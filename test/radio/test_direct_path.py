"""The direct path of a table of paths, and its deviation."""

import numpy as np
import panels
import pytest
from panels import array_of, features_of, heard

from som_ros.core.messages import Csi, VehicleTruth
from som_ros.frontends.csi import CsiFrontend, CsiSettings
from som_ros.radio.arrays import direction_to
from som_ros.radio.direct_path import direct_path

STRONGEST = (0.3, 0.002, 0, 0.7)


def direct(*rows):
    """Of (sine, deviation, delay in ns, power) rows."""
    return direct_path(np.reshape(rows, (-1, 4)) * [1, 1, 1e-9, 1])


def test_no_paths_give_none():
    assert direct() is None


@pytest.mark.parametrize(
    ("other", "sine"),
    [
        ((-0.5, 0.004, 80, 0.2), 0.3),
        ((-0.5, 0.004, -80, 0.015), -0.5),
        ((-0.5, 0.004, -80, 0.005), 0.3),  # too weak
        ((-0.5, 0.1, -80, 0.2), 0.3),  # too vague
        ((0.35, 0.004, -50, 0.015), 0.3),  # a ghost of the strongest
    ],
)
def test_the_earliest_sound_path_is_taken(other, sine):
    assert direct(STRONGEST, other).sine == pytest.approx(sine)


def test_a_path_that_the_fit_has_split_is_joined():
    assert direct((0.3, 0.002, 0, 0.45), (0.302, 0.002, 1, 0.45)).sine == pytest.approx(0.301, abs=2e-5)


def test_only_a_close_echo_widens_the_deviation():
    alone = direct(STRONGEST).deviation
    assert direct(STRONGEST, (0.38, 0.004, 100, 0.3)).deviation == pytest.approx(alone)
    assert direct(STRONGEST, (0.38, 0.004, 8, 0.3)).deviation > 2 * alone


def test_an_ambiguous_path_has_the_deviation_of_each_alias():
    found, plain = direct((0.3, 1.002, 0, 0.7)), direct(STRONGEST)
    assert (found.is_ambiguous, plain.is_ambiguous) == (True, False)
    assert (found.deviation, found.los_ratio) == pytest.approx((plain.deviation, plain.los_ratio))


def test_a_faint_and_vague_first_path_is_likelier_a_detour():
    assert direct(STRONGEST, (-0.5, 0.02, -80, 0.03)).los_ratio < 0.2 < 3 < direct(STRONGEST).los_ratio


@pytest.mark.parametrize("name", ["line of 4", "line of 8", "4 by 2, both slants", "uneven line of 6"])
@pytest.mark.parametrize("snr", [5, 25])
def test_the_deviation_is_honest_for_any_array_and_noise(name, snr):
    rng, array, scores = np.random.default_rng(0), array_of(name), []
    for paths in (panels.street(rng) for _ in range(60)):
        found = direct_path(features_of(array, heard(rng, array, paths, snr)).paths)
        scores.append(abs(found.sine - paths[0][0][1]) / found.deviation)
    assert np.median(scores) > 0.2
    assert np.mean(np.array(scores) < 2.78) >= 0.93  # The 95% interval of Student's t.


def test_a_ray_traced_bearing_is_that_of_the_antennas_foot(street):
    array = street.site.rsu.csi_array
    frontend, errors = CsiFrontend(array, CsiSettings()), []
    antennas = {
        (truth.stamp_ns, name): place
        for truth in street.read("truth/vehicles", VehicleTruth)
        for name, place in zip(truth.vehicle_ids, truth.antennas, strict=True)
    }
    for csi in street.read("csi", Csi):
        sines = direction_to(array.pose, antennas[csi.stamp_ns, csi.vehicle_id] - [[0, 0, 0.1], [0, 0, 0]])[
            :, 1
        ]
        if abs(sines[0]) < 0.85:
            errors.append(np.abs(direct_path(frontend.step(csi).paths).sine - sines))
    foot, tip = np.median(errors, axis=0)
    assert foot < 0.0005 < tip
