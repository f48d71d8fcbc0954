"""Diffuse power, against Lambert's law summed over fine grids."""

import numpy as np
import pytest
from ray_scenes import CARRIER, faces_of, friis, terrain_of, wall
from scipy.constants import speed_of_light

from som_ros.core.messages import Interaction
from som_ros.propagation.absorption import FOLIAGE_SCATTERING
from som_ros.propagation.tracer import Paths, Tracer
from som_ros.radio.metrics import echo_profile
from som_ros.world.geometry import Crowns, Geometry, Material, joined

SHARE = 0.4
ROUGH_CONDUCTOR = np.tile([1, 1e14, SHARE, 1], (len(Material), 1))
FACADE = wall((-40, 8), (40, 8), 20)
TX, RX = np.array([-15, 0, 2.0]), np.array([10, 3, 5.0])


def diffuse(geometry, tx=TX, rx=RX, materials=ROUGH_CONDUCTOR):
    paths = Tracer(geometry, CARRIER, materials=materials).paths(tx, rx)
    return Paths(*(values[paths.interactions[:, 0] == Interaction.DIFFUSE] for values in paths))


def power(paths):
    return np.sum(np.abs(paths.amplitudes) ** 2)


def grid(first, second, step):
    return (
        each.ravel() for each in np.meshgrid(*(np.arange(a + step / 2, b, step) for a, b in (first, second)))
    )


def lambert(points, normals, area, albedo=SHARE**2, tx=TX, rx=RX):
    """Each point's power and length."""
    ways = np.array([tx - points, rx - points])
    distances = np.linalg.norm(ways, axis=2)
    lengths, cosines = distances.sum(axis=0), np.maximum((ways * normals).sum(axis=2) / distances, 0)
    return albedo * area / np.pi * (cosines / distances**2).prod(axis=0) * (
        friis(lengths) * lengths
    ) ** 2, lengths


def on_facade(step=0.1):
    x, z = grid((-40, 40), (0, 20), step)
    return np.column_stack([x, np.full_like(x, 8), z])


def test_a_wall_scatters_lamberts_power_at_the_right_delays():
    paths, (powers, lengths) = diffuse(Geometry(faces_of(FACADE))), lambert(on_facade(), [0, -1, 0], 0.01)
    assert power(paths) == pytest.approx(powers.sum(), rel=0.05)
    direct = np.linalg.norm(TX - RX) / speed_of_light
    ours = echo_profile(np.abs(paths.amplitudes) ** 2, paths.lengths / speed_of_light, direct)
    assert np.minimum(ours, echo_profile(powers, lengths / speed_of_light, direct)).sum() > 0.85


def test_the_terrain_scatters_lamberts_power():
    x, y = grid((-120, 120), (-120, 120), 0.4)
    normal = np.array([-0.05, 0, 1])
    powers, _ = lambert(
        np.column_stack([x, y, 0.05 * x]), normal / np.linalg.norm(normal), 0.16 * np.linalg.norm(normal)
    )
    assert power(diffuse(Geometry(terrain=terrain_of(lambda x, y: 0.05 * x)))) == pytest.approx(
        powers.sum(), rel=0.1
    )


def test_a_crown_scatters_as_a_matt_sphere():
    """Straight back, a matt sphere's cross-section is 8/3 of its albedo times its outline."""
    crowns = Crowns(np.array([[100, 0, 0, 4, 4, 4, 0.3]]), np.array([5]))
    paths = diffuse(Geometry(crowns=crowns), (0, 0, 0), (0, 1, 0))
    section = 8 / 3 * FOLIAGE_SCATTERING * np.pi * 2**2
    assert power(paths) == pytest.approx(section / (4 * np.pi * 98.5**4) * (197 * friis(197)) ** 2, rel=0.1)
    assert set(paths.ids[:, 0]) == {5}


def test_the_power_is_unbiased_when_most_of_a_wall_is_hidden():
    """The receiver sees a twentieth of it, through a gap. Each id of the wall draws other points."""
    gap = faces_of([wall((-90, 4), (8, 4), 90, -90), wall((8.6, 4), (90, 4), 90, -90)], first_id=1000)
    tx, points = np.array([-15, 5, 2.0]), on_facade(0.05)
    passes = RX[0] + (points[:, 0] - RX[0]) / 5
    expected = lambert(points[(passes > 8) & (passes < 8.6)], [0, -1, 0], 0.0025, tx=tx)[0].sum()
    powers = [power(diffuse(Geometry(joined(faces_of(FACADE, first_id=i), gap)), tx)) for i in range(60)]
    assert np.mean(powers) == pytest.approx(expected, rel=0.07) and np.std(powers) < 0.3 * expected


def test_overlapping_faces_scatter_once():
    pieces = faces_of([wall((-40, 8), (10, 8), 20), wall((-20, 8), (40, 8), 20), wall((-20, 8), (20, 8), 9)])
    assert power(diffuse(Geometry(pieces))) == pytest.approx(
        lambert(on_facade(), [0, -1, 0], 0.01)[0].sum(), rel=0.12
    )


def test_a_dielectric_scatters_its_share_of_what_it_reflects():
    """Far off and square on, a permittivity of 4 reflects a ninth of the power."""
    geometry, ends = Geometry(faces_of(wall((-1, 200), (1, 200), 2))), ((0, 0, 1), (1, 0, 1))
    stone = diffuse(geometry, *ends, np.tile([4, 0.01, SHARE, 10], (len(Material), 1)))
    assert power(stone) == pytest.approx(power(diffuse(geometry, *ends)) / 9, rel=1e-3)


def test_paths_keep_their_points_and_phases_as_an_end_moves():
    geometry = Geometry(faces_of(FACADE), terrain=terrain_of(lambda x, y: 0))
    before, after = diffuse(geometry), diffuse(geometry, TX + [0.1, 0, 0])
    _, first, second = np.intersect1d(before.keys, after.keys, return_indices=True)
    assert len(first) > 0.7 * len(before.keys) > 20 and len(set(before.keys)) == len(before.keys)
    assert np.array_equal(before.points[first, 0], after.points[second, 0])
    assert np.angle(before.amplitudes[first] / after.amplitudes[second]) == pytest.approx(0, abs=1e-9)
    assert abs(np.mean(before.amplitudes / np.abs(before.amplitudes))) < 0.35
