"""Planar arrays and their codebooks, against closed forms and Sionna RT."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import special

from som_ros.core.errors import SomError
from som_ros.core.geometry import azimuth_elevation, unit
from som_ros.core.site import BeamArray
from som_ros.radio.arrays import dft_sines, from_sines, responses
from som_ros.radio.codebook import TAIL_DEGREES, TAIL_SCALE, Codebook


def array_of(**fields):
    return BeamArray(position=(0, 0, 6), rpy=(0, 0, 0), carrier=28e9, **fields)


PLANAR = array_of(antennas=128, rows=8, beams=32, elevation_beams=8)
CODEBOOK = Codebook.of(PLANAR)
CURVED = [(-0.1 * (y / 2 - 2) ** 2, y / 2 + z % 2 / 4, z / 2) for z in range(4) for y in range(8)]
DIRECTIONS = from_sines(*np.random.default_rng(0).uniform(-0.65, 0.65, (2, 300)))


def test_the_gain_is_the_product_of_two_dirichlet_kernels():
    rows, columns = np.divmod(CODEBOOK.ids, 32)
    across = special.diric(np.pi * (DIRECTIONS[:, 1:2] - dft_sines(32)[columns]), 16)
    up = special.diric(np.pi * (DIRECTIONS[:, 2:] - dft_sines(8)[rows]), 8)
    assert np.abs(CODEBOOK.amplitudes(DIRECTIONS)) ** 2 == pytest.approx((across * up) ** 2, abs=1e-12)


def test_the_response_is_that_of_sionnas_planar_array():
    rt = pytest.importorskip("sionna.rt")
    scene, sender, receiver = rt.load_scene(), np.array([0, 0, 6.0]), np.array([20, 7, 1.5])
    scene.frequency = 28e9
    scene.tx_array = rt.PlanarArray(num_rows=8, num_cols=16, pattern="iso", polarization="V")
    scene.rx_array = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V")
    scene.add(rt.Transmitter("pole", sender.tolist()))
    scene.add(rt.Receiver("car", receiver.tolist()))
    real, imaginary = rt.PathSolver()(scene, max_depth=0, samples_per_src=100).a
    # It counts down each column from the top.
    theirs = (real.numpy() + 1j * imaginary.numpy()).reshape(16, 8).T[::-1].ravel()
    ours = responses(unit(receiver - sender), PLANAR.element_positions)
    assert theirs / theirs[0] == pytest.approx(ours / ours[0], abs=1e-3)


@pytest.mark.parametrize(
    "array",
    [
        PLANAR,
        array_of(antennas=32, rows=4, beams=256, elevation_beams=5),
        array_of(antennas=64, rows=4, elevation_beams=1),
        array_of(elements=CURVED, beams=16),
        array_of(elements=[(0, y, 0) for y in (0, 0.5, 1.2, 2.1, 2.6, 3.7)], beams=16),
    ],
)
def test_a_sure_direction_ranks_the_best_beam_first(array):
    codebook = Codebook.of(array)
    gains = codebook.gains_towards(DIRECTIONS)
    first = codebook.columns(np.array([codebook.rank_towards(d, 1e-4).beams[0] for d in DIRECTIONS]))
    assert np.mean(first == gains.argmax(axis=1)) > 0.95
    assert (gains[np.arange(len(first)), first] / gains.max(axis=1)).min() > 0.9


@pytest.mark.parametrize(("deviation", "spread"), [(0.01, 0.04), (0.08, 0.02), (0.05, 0.15)])
def test_probabilities_are_how_often_each_beam_is_the_best(deviation, spread):
    errors = TAIL_SCALE * np.random.default_rng(0).standard_t(TAIL_DEGREES, (2, 8000))
    sines, rises = np.sin([[0.35], [-0.37]] + errors * [[deviation], [spread]])
    best = CODEBOOK.gains_towards(from_sines(sines, rises)[np.hypot(sines, rises) < 1]).argmax(axis=1)
    shares = np.bincount(best, minlength=256) / len(best)
    ranking = CODEBOOK.rank_among(0.35, deviation, np.array([-0.37]), spread)
    assert ranking.probabilities == pytest.approx(shares[ranking.beams], abs=0.015)
    assert shares[ranking.beams[: ranking.probes]].sum() > 0.98


def test_beams_outside_the_visible_region_are_never_probed():
    ranking = CODEBOOK.rank_towards(np.array([1.0, 0, 0]), 1.0)
    assert not {0, 1, 31, 32, 224} & set(ranking.beams.tolist())
    assert np.isfinite(CODEBOOK.angles).all()
    assert CODEBOOK.steps_between(CODEBOOK.ids, 0).max() < 32


def test_steps_are_a_kings_moves():
    middle = 4 * 32 + 16
    others = middle + np.array([0, 1, -32, 33, 2, -64 + 1, 32 - 5])
    assert CODEBOOK.steps_between(others, middle).tolist() == [0, 1, 1, 1, 2, 2, 5]
    assert Codebook.of(array_of(antennas=32)).steps_between(np.array([3, 9]), 5).tolist() == [2, 4]


def test_an_angle_alone_is_refused():
    with pytest.raises(SomError, match="one line of antennas"):
        CODEBOOK.gains(np.zeros(1))


def test_the_quick_gains_are_the_same():
    angles, elevations, columns = np.linspace(-0.7, 0.7, 9), np.array([-0.4, 0.1]), np.array([80, 144, 150])
    plain = CODEBOOK.gains_towards(from_sines(np.sin(angles)[:, None], np.sin(elevations)), columns)
    assert CODEBOOK.gains_over(angles, elevations, columns) == pytest.approx(plain, abs=1e-5)


def test_the_documented_example_runs():
    names, page = {}, (Path(__file__).parents[2] / "docs" / "arrays.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["ranking"].beams[0] == names["gains"].argmax() == 4 * 32 + 20


def from_file(tmp_path, columns, values):
    rows = [",".join(["id", *columns]), *(",".join(map(str, [7 * n, *row])) for n, row in enumerate(values))]
    (tmp_path / "beams.csv").write_text("\n".join(rows))
    return Codebook.of(array_of(antennas=32, rows=4, codebook=str(tmp_path / "beams.csv")))


AIMS = DIRECTIONS[:12]
PHASES = 2 * np.pi * AIMS @ array_of(antennas=32, rows=4).element_positions.T
PHASE_COLUMNS, AMPLITUDE_COLUMNS = ([f"{kind}_{n}" for n in range(32)] for kind in ("phase", "amplitude"))


@pytest.mark.parametrize(
    ("columns", "values"),
    [
        (["azimuth_deg", "elevation_deg"], np.degrees(azimuth_elevation(AIMS))),
        (["Elevation_rad", "Azimuth_rad"], azimuth_elevation(AIMS)[:, ::-1]),
        (["angle_rad", "elevation_rad"], np.arcsin(AIMS[:, 1:])),
        (PHASE_COLUMNS, PHASES),
        (PHASE_COLUMNS + AMPLITUDE_COLUMNS, np.hstack([PHASES % (2 * np.pi), np.full(PHASES.shape, 7)])),
    ],
)
def test_every_form_of_file_points_its_beams_alike(tmp_path, columns, values):
    codebook = from_file(tmp_path, columns, values)
    assert codebook.gains_towards(AIMS).diagonal() == pytest.approx(np.ones(12))
    assert [codebook.rank_towards(aim, 0.001).beams[0] for aim in AIMS] == list(range(0, 84, 7))


def test_half_the_antennas_give_half_the_gain(tmp_path):
    values = np.hstack([PHASES, np.tile(np.arange(32) < 16, (12, 1))])
    codebook = from_file(tmp_path, PHASE_COLUMNS + AMPLITUDE_COLUMNS, values)
    assert codebook.gains_towards(AIMS).diagonal() == pytest.approx(np.full(12, 0.5))


@pytest.mark.parametrize(
    ("columns", "values", "cause"),
    [
        (["azimuth_deg", "elevation_deg"], [[-20, 95], [20, 80]], "elevations must lie within 90"),
        (["azimuth_deg", "elevation_deg"], [[-20, -0.3], [20, 0]], "under elevation_rad"),
        (["azimuth_deg", "elevation_rad"], [[-20, -15], [20, 0]], "under elevation_deg"),
        (["azimuth_deg", "tilt_deg"], [[-20, -15], [20, 0]], "elevation_rad and elevation_deg"),
        (PHASE_COLUMNS, np.degrees(PHASES) % 360, "must be in rad"),
        (PHASE_COLUMNS + AMPLITUDE_COLUMNS[:4], np.hstack([PHASES, PHASES[:, :4]]), "amplitude_31"),
        (PHASE_COLUMNS + AMPLITUDE_COLUMNS, np.hstack([PHASES, -np.abs(PHASES)]), "not dB"),
    ],
)
def test_a_doubtful_file_is_refused(tmp_path, columns, values, cause):
    with pytest.raises(SomError, match=cause):
        from_file(tmp_path, columns, values)
