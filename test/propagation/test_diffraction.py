"""Diffraction, against exact solutions and the continuity of the total field."""

import numpy as np
import pytest
from ray_scenes import (
    CARRIER,
    CONDUCTOR,
    WAVELENGTH,
    box,
    edges_of,
    faces_of,
    find,
    friis,
    screen,
    smooth_tracer,
    terrain_of,
    together,
    wall,
)
from scipy.special import fresnel, jv

from som_ros.core.messages import Interaction
from som_ros.propagation.coefficients import transition
from som_ros.propagation.tracer import TERRAIN_ID, Tracer
from som_ros.world.geometry import Geometry, Material

K = 2 * np.pi / WAVELENGTH


def wedge(exterior, size=1e5, **options):
    """Its edge is the z axis, and the air runs from x anticlockwise through so many degrees."""
    far = size * np.array([np.cos(np.radians(exterior)), np.sin(np.radians(exterior))])
    faces = faces_of([wall((size, 0), (0, 0), size, -size), wall((0, 0), far, size, -size)], **options)
    normals = [(0, 1, 0), (far[1] / size, -far[0] / size, 0)]
    return Geometry(faces, edges_of([(0, 0, -size), (0, 0, size)], normals, first_id=9, **options))


def at(degrees, radius, z=0.0):
    return np.array([radius * np.cos(np.radians(degrees)), radius * np.sin(np.radians(degrees)), z])


def total(paths):
    return (paths.jones * np.exp(-1j * K * paths.lengths)[:, None, None]).sum(axis=0)


def knife_edge(nu):
    sin, cos = fresnel(nu)
    return np.hypot(1 - cos - sin, cos - sin) / 2


def test_the_transition_function_is_fresnels_integral():
    for x in [1e-9, *np.geomspace(1e-3, 1e3, 40), 11.999, 12.001]:
        sin, cos = fresnel(np.sqrt(2 * x / np.pi))
        exact = 1j * np.sqrt(2 * np.pi * x) * np.exp(1j * x) * complex(0.5 - cos, sin - 0.5)
        assert transition(float(x)) == pytest.approx(exact, abs=2e-4)


@pytest.mark.parametrize(("exterior", "source"), [(270, 30), (270, 130), (360, 60), (225, 200), (315, 170)])
def test_a_conducting_wedge_has_macdonalds_field(exterior, source):
    """The exact series for a plane wave, along the edge (soft) and across it (hard)."""
    n, radius, far = exterior / 180, 0.2, 2e3
    orders = np.arange(600) / n
    weights = np.where(orders > 0, 4, 2) / n * 1j**orders * jv(orders, K * radius)
    tracer = smooth_tracer(wedge(exterior))
    for target in np.arange(7, exterior, 11):
        angles = np.radians([[source], [target]]) * orders
        soft, hard = weights @ np.sin(angles).prod(axis=0), weights @ np.cos(angles).prod(axis=0)
        field = total(tracer.paths(at(source, far), at(target, radius))) / (
            friis(far) * np.exp(-1j * K * far)
        )
        # The series is for the magnetic field when that is along the edge. Each ray's phi gives that too.
        assert field.diagonal() == pytest.approx([soft, -hard], abs=0.02)


@pytest.mark.parametrize("nu", [-2, -0.5, 0, 0.5, 1, 3])
def test_a_screen_is_a_knife_edge_near_its_shadow_boundary(nu):
    height = nu * np.sqrt(WAVELENGTH * 40 * 60 / (2 * 100))
    tracer = smooth_tracer(screen((0, -900), (0, 900), height, -900, material=Material.CLUTTER))
    field = total(tracer.paths((-40, 0, 0), (60, 0, 0))) / friis(100)
    assert np.abs(field.diagonal()) == pytest.approx(knife_edge(nu), rel=0.01)


@pytest.mark.parametrize("permittivity", [CONDUCTOR, 5 - 0.4j])
@pytest.mark.parametrize("rise", [0, 6])
@pytest.mark.parametrize(
    ("source", "boundary"), [(30, 150), (30, 210), (150, 30), (130, 50), (130, 230), (230, 130), (240, 60)]
)
def test_the_field_is_continuous_across_shadow_boundaries(permittivity, rise, source, boundary):
    tracer = smooth_tracer(wedge(270), permittivity)
    sides = [tracer.paths(at(source, 5, rise), at(boundary + step, 8, -rise)) for step in (-1e-5, 1e-5, 0)]
    assert len(sides[0].keys) != len(sides[1].keys)
    for side in sides[1:]:
        assert total(side) == pytest.approx(total(sides[0]), abs=0.003 * friis(13))


def test_an_edge_that_leaves_lowers_the_frequency():
    tracer = smooth_tracer(screen((0, -90), (0, 90), 5, -90, velocity=(0, 7, 2)))
    paths = tracer.paths((-12, 0, 0), (12, 0, 0))
    assert paths.dopplers[0] * WAVELENGTH == pytest.approx(-2 * 2 * 5 / 13) and paths.moving[0]


def test_a_diffraction_goes_with_two_reflections():
    """Each is the diffracted path of images, in conducting walls and ground."""
    corner, tx, rx = wedge(270, 60), np.array([12, 2, 1.5]), np.array([-1, -14, 2.5])
    walls = Geometry(faces_of([wall((5, 4), (60, 4), 30, -1), wall((-4, -60), (-4, -5), 30, -1)]))
    paths = smooth_tracer(together(corner, walls, terrain=terrain_of(lambda x, y: 0))).paths(tx, rx)
    tx_image, rx_image, under = tx * [1, -1, 1] + [0, 8, 0], rx * [-1, 1, 1] - [8, 0, 0], [1, 1, -1]
    chains = {
        (2, 0): (tx_image, rx, -1),
        (0, 3): (tx, rx_image, -1),
        (2, 0, 3): (tx_image, rx_image, 1),
        (TERRAIN_ID, 0): (tx * under, rx, 1),
        (TERRAIN_ID, 0, 3): (tx * under, rx_image, -1),
        (2, TERRAIN_ID, 0): (tx_image * under, rx, -1),
    }
    for ids, (source, target, sign) in chains.items():
        alone = smooth_tracer(corner).paths(source, target)
        expected, index = find(alone, 9), find(paths, *ids)
        assert paths.lengths[index] == pytest.approx(alone.lengths[expected])
        assert paths.amplitudes[index] == pytest.approx(sign * alone.amplitudes[expected], rel=0.01)


def test_no_path_leaks_through_the_seam_of_two_screens():
    halves = together(screen((0, -900), (0, 0), 900, -900), screen((0, 0), (0, 900), 900, -900))
    paths = smooth_tracer(halves).paths((-10, 0.1, 0), (10, 0.2, 0))
    assert paths.lengths.min() > 1000


def test_a_link_over_two_roofs_has_deygouts_loss():
    walls = faces_of([wall((30, -900), (30, 900), 6), wall((70, -900), (70, 900), 4)])
    paths = smooth_tracer(Geometry(walls)).paths((0, 0, 0.1), (100, 0, 0.1))
    nus = [
        height * np.sqrt(2 * (a + b) / (WAVELENGTH * a * b))
        for height, a, b in [(5.9, 30, 70), (3.9 - 5.9 * 3 / 7, 40, 30)]
    ]
    assert paths.interactions.tolist() == [[Interaction.DIFFRACTION] * 2 + [0]]
    assert paths.points[0, :2] == pytest.approx(np.array([[30, 0, 6], [70, 0, 4]]))
    assert abs(paths.amplitudes[0]) == pytest.approx(friis(100) * knife_edge(np.array(nus)).prod(), rel=0.04)


def test_a_crest_blocks_and_diffracts():
    tracer = smooth_tracer(Geometry(terrain=terrain_of(lambda x, y: 2.5 - 0.05 * np.abs(x))))
    assert tracer.is_cut([(-40, 0, 2.49), (-40, 0, 2.51)], [(40, 9, 2.49), (40, 9, 2.51)]).tolist() == [1, 0]
    paths = tracer.paths((-40, 0, 2), (40, 0, 2))
    assert paths.ids[0, 0] == TERRAIN_ID and paths.interactions[0].tolist() == [Interaction.DIFFRACTION, 0, 0]
    assert abs(paths.amplitudes[0]) == pytest.approx(
        friis(80) * knife_edge(0.5 / np.sqrt(10 * WAVELENGTH)), rel=0.03
    )


def test_even_an_antenna_that_is_shut_in_has_a_path():
    shed = together(box(np.zeros(2), np.array([4, 4, 3.0])), terrain=terrain_of(lambda x, y: 0.1))
    for tx in (0, 0, 1), (0, 0, -1):
        for rx in (30, 0, 1), (0, 0, 9):
            power = np.sum(np.abs(Tracer(shed, CARRIER).paths(tx, rx).amplitudes) ** 2)
            assert 0 < power < 0.3 * friis(np.linalg.norm(np.subtract(tx, rx))) ** 2
