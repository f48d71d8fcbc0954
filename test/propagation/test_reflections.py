"""The direct path and specular reflections, against closed forms."""

import numpy as np
import pytest
from ray_scenes import CARRIER, WAVELENGTH, faces_of, find, friis, smooth_tracer, terrain_of, wall

from som_ros.propagation.absorption import air_loss_db_per_m, foliage_loss_db
from som_ros.propagation.materials import material_table
from som_ros.propagation.tracer import NO_ID, TERRAIN_ID, Tracer
from som_ros.world.geometry import Crowns, Geometry, Material, joined

LEVEL = terrain_of(lambda x, y: 0)
NORTH_WALL = wall((-50, 5), (50, 5), 20, -20)
SOUTH_WALL = wall((50, -7), (-50, -7), 20, -20)


def fresnel(permittivity, cos):
    root = np.sqrt(permittivity - 1 + cos**2 + 0j)
    return (cos - root) / (cos + root), (permittivity * cos - root) / (permittivity * cos + root)


@pytest.mark.parametrize("rx", [(30, 40, 2), (3, -4, 50), (0, 0, 30)])
def test_free_space_is_friis(rx):
    paths = Tracer(Geometry(), CARRIER).paths((0, 0, 2), rx)
    length = np.linalg.norm(np.subtract(rx, (0, 0, 2)))
    assert paths.lengths == pytest.approx([length])
    assert paths.jones[0] == pytest.approx(friis(length) * np.diag([1, -1]), abs=1e-12)
    assert paths.interactions.tolist() == [[0, 0, 0]] and paths.ids.tolist() == [[NO_ID] * 3]
    assert paths.points[0].tolist() == [list(rx)] * 3


def test_rain_and_air_take_their_share():
    amplitude = Tracer(Geometry(), 60e9, rain_rate=25).paths((0, 0, 0), (400, 0, 0)).amplitudes[0]
    loss = -20 * np.log10(abs(amplitude) / (299_792_458 / 60e9 / (4 * np.pi * 400)))
    assert loss == pytest.approx(400 * air_loss_db_per_m(60e9, 25)) and loss > 8


@pytest.mark.parametrize("distance", [0.5, 4, 30, 300])
def test_two_rays(distance):
    paths = smooth_tracer(Geometry(terrain=LEVEL), 5 - 0.5j).paths((1, 2, 6), (1 + distance, 2, 1.5))
    bounce, length = find(paths, TERRAIN_ID), np.hypot(distance, 7.5)
    te, tm = fresnel(5 - 0.5j, 7.5 / length)
    assert len(paths.keys) == 2 and paths.lengths[bounce] == pytest.approx(length, abs=1e-9)
    assert paths.jones[bounce] == pytest.approx(friis(length) * np.diag([tm, -te]), abs=1e-12)
    assert paths.points[bounce, 0] == pytest.approx([1 + 0.8 * distance, 2, 0])


def test_brewsters_angle_reflects_no_vertical_field():
    paths = smooth_tracer(Geometry(terrain=LEVEL), 4 - 1e-3j).paths((0, 0, 2), (8, 0, 2))
    jones = np.abs(paths.jones[find(paths, TERRAIN_ID)]) / friis(np.hypot(8, 4))
    assert jones == pytest.approx(np.diag([0, 0.6]), abs=1e-3)


@pytest.mark.parametrize(("quarters", "expected"), [(1, 0.6), (2, 0.0)])
def test_a_thin_slab_reflects_by_its_thickness(quarters, expected):
    materials = np.tile([4.0, 0, 0, quarters * WAVELENGTH / 8], (len(Material), 1))
    paths = Tracer(Geometry(faces_of(NORTH_WALL)), CARRIER, materials=materials).paths((0, 0, 0), (0, 1, 0))
    assert np.abs(paths.amplitudes[1:]).sum() == pytest.approx(expected * friis(9), abs=1e-12)


def test_the_ground_reflects_on_a_slope():
    normal = np.array([-0.1, 0.05, 1]) / np.linalg.norm([-0.1, 0.05, 1])
    tx, rx = np.array([-20, 3, 4.0]), np.array([25, -9, 5.0])
    paths = smooth_tracer(Geometry(terrain=terrain_of(lambda x, y: 0.1 * x - 0.05 * y))).paths(tx, rx)
    image = tx - 2 * (tx @ normal) * normal
    assert paths.lengths[find(paths, TERRAIN_ID)] == pytest.approx(np.linalg.norm(rx - image), abs=1e-9)


def test_the_ground_reflects_where_the_way_is_shortest_on_a_hump():
    terrain = terrain_of(lambda x, y: 1 - (x / 40) ** 2)
    tracer, x = smooth_tracer(Geometry(terrain=terrain)), np.linspace(-30, 60, 20_001)
    z = np.interp(x, terrain.x + terrain.cell * np.arange(64), terrain.heights[:, 0])
    for far in np.linspace(20, 45, 12):
        paths = tracer.paths((-30, 0, 2.2), (far, 0, 1.8))
        shortest = (np.hypot(x + 30, 2.2 - z) + np.hypot(x - far, 1.8 - z)).min()
        assert paths.lengths[find(paths, TERRAIN_ID)] == pytest.approx(shortest, abs=WAVELENGTH / 50)


def test_a_canyon_has_six_images_to_third_order():
    paths = smooth_tracer(Geometry(faces_of([NORTH_WALL, SOUTH_WALL])), 6 - 0.6j).paths(
        (-20, 0, 2), (20, 1, 2)
    )
    images = {(0,): 10, (1,): -14, (0, 1): -24, (1, 0): 24, (0, 1, 0): 34, (1, 0, 1): -38}
    assert len(paths.keys) == len(set(paths.keys)) == 7
    for ids, y in images.items():
        length = np.hypot(40, y - 1)
        expected = fresnel(6 - 0.6j, abs(y - 1) / length)[0] ** len(ids) * friis(length)
        assert paths.lengths[find(paths, *ids)] == pytest.approx(length)
        assert paths.amplitudes[find(paths, *ids)] == pytest.approx(expected, rel=1e-6)


def test_the_ground_is_one_of_three_reflections():
    tracer = smooth_tracer(Geometry(faces_of([NORTH_WALL, SOUTH_WALL]), terrain=LEVEL))
    for heights, ids in {
        (0.2, 4): (TERRAIN_ID, 0, 1),
        (2, 2): (0, TERRAIN_ID, 1),
        (4, 0.2): (0, 1, TERRAIN_ID),
    }.items():
        paths = tracer.paths((-20, 0, heights[0]), (20, 1, heights[1]))
        assert paths.lengths[find(paths, *ids)] == pytest.approx(np.linalg.norm([40, 25, sum(heights)]))


def test_a_dihedral_turns_the_polarisation_by_twice_its_tilt():
    """Its fold is 45 degrees from upright, so a vertical field comes back level."""
    fold, sideways, out = np.array([0, 1, 1]) / 2**0.5, np.array([0, 1, -1]) / 2**0.5, np.array([1, 0, 0])
    wings = [
        [-fold, fold, fold + sign * sideways + out, -fold + sign * sideways + out][::-sign]
        for sign in (1, -1)
    ]
    paths = smooth_tracer(Geometry(faces_of(wings))).paths(
        50 * out + 0.7 * sideways, 50 * out - 0.5 * sideways
    )
    (twice,) = np.flatnonzero(paths.interactions[:, 1])
    assert np.abs(paths.jones[twice]) / friis(100) == pytest.approx(np.array([[0, 1], [1, 0]]), abs=1e-3)


def test_a_face_blocks_from_both_sides_and_reflects_on_its_front():
    tracer = smooth_tracer(Geometry(faces_of(NORTH_WALL)))
    assert tracer.is_cut([(0, 0, 1), (0, 9, 1), (60, 0, 1)], [(0, 9, 1), (0, 0, 1), (60, 9, 1)]).tolist() == [
        1,
        1,
        0,
    ]
    assert len(tracer.paths((0, 0, 1), (9, 0, 1)).keys) == 2
    assert len(tracer.paths((0, 9, 1), (9, 9, 1)).keys) == 1


def test_clutter_scatters_but_does_not_reflect():
    paths = Tracer(Geometry(faces_of(NORTH_WALL, Material.CLUTTER)), CARRIER).paths((0, 0, 1), (9, 0, 1))
    assert set(paths.interactions[:, 0]) == {0, 2}


def test_a_rough_wall_reflects_what_it_does_not_scatter():
    geometry, ends = Geometry(faces_of(NORTH_WALL)), ((0, 0, 1), (9, 0, 1))
    real, loss, share, _ = material_table(CARRIER)[Material.WALL]
    rough, smooth = (
        Tracer(geometry, CARRIER).paths(*ends),
        smooth_tracer(geometry, real - 1j * loss).paths(*ends),
    )
    assert rough.amplitudes[1] == pytest.approx(smooth.amplitudes[1] * np.sqrt(1 - share**2), rel=1e-5)


@pytest.mark.parametrize("apart", [0, 4e-4, 0.05])
def test_overlapping_faces_reflect_once(apart):
    faces = joined(
        faces_of(wall((-9, 5 + apart), (9, 5 + apart), 5), first_id=7), faces_of(NORTH_WALL, first_id=3)
    )
    assert smooth_tracer(Geometry(faces)).paths((0, 0, 1), (9, 0, 1)).ids[:, 0].tolist() == [NO_ID, 3]


def test_a_reflection_on_the_seam_of_two_faces_is_found_once():
    faces = faces_of([wall((-9, 5), (0, 5), 5), wall((0, 5), (9, 5), 5)])
    tracer = smooth_tracer(Geometry(faces))
    assert tracer.paths((-3, 0, 1), (3, 0, 1)).ids[:, 0].tolist() == [NO_ID, 0]
    assert tracer.is_cut((0, 0, 1), (0, 9, 1)).all()


def test_an_approaching_reflector_raises_the_frequency():
    tracer = smooth_tracer(Geometry(faces_of(NORTH_WALL, velocity=(9, -3, 0))))
    paths = tracer.paths((-12, 0, 1), (12, 0, 1), rx_velocity=(2, 0, 0))
    assert paths.dopplers * WAVELENGTH == pytest.approx([-2, 2 * 3 * 5 / 13 - 2 * 12 / 13])
    assert paths.moving.tolist() == [False, True]


def test_foliage_weakens_every_leg_and_overlaps_count_once():
    # Two spheres that overlap on the direct path, and a turned ellipsoid along each leg of the reflection.
    tilt = np.arctan2(5, 12)
    cuboids = [
        [0, 0, 1, 2, 2, 2, 0],
        [1, 0, 1, 2, 2, 2, 1],
        [-6, 2.5, 1, 4, 1, 1, tilt],
        [6, 2.5, 1, 1, 1.5, 1, np.pi / 2 - tilt],
    ]
    geometry, ends = Geometry(faces_of(NORTH_WALL)), ((-12, 0, 1), (12, 0, 1))
    tracer = smooth_tracer(geometry._replace(crowns=Crowns(np.array(cuboids, float), np.arange(4))))
    leafy, bare = tracer.paths(*ends), smooth_tracer(geometry).paths(*ends)
    paths = [find(leafy), find(leafy, 0)]
    assert leafy.foliage[paths] == pytest.approx([3, 5.5], abs=0.01)
    losses = 20 * np.log10(np.abs(bare.amplitudes / leafy.amplitudes[paths]))
    assert losses == pytest.approx(foliage_loss_db(np.array([3, 5.5]), CARRIER), abs=0.02)
    assert tracer.foliage(ends[0], [ends[1], (0, 0, 1), (-5, 0, 1)]) == pytest.approx([3, 1, 0])
    assert not tracer.is_cut(*ends).any()


def test_a_bundle_of_segments_is_cut_where_each_alone_is():
    rng = np.random.default_rng(0)
    feet = rng.uniform(-60, 60, (150, 2))
    faces = faces_of([wall(foot, foot + rng.normal(0, 1.5, 2), rng.uniform(1, 6)) for foot in feet])
    cuboids = rng.uniform((-60, -60, 2, 2, 2, 2, 0), (60, 60, 6, 9, 9, 6, 3), (30, 7))
    tracer, found = smooth_tracer(Geometry(faces, crowns=Crowns(cuboids, np.arange(30)))), []
    for middles in rng.uniform((-50, -50, 1), (50, 50, 6), (30, 2, 3)):
        starts, ends = middles[:, None] + rng.normal(0, (2, 2, 0.3), (2, 40, 3))
        found.append(tracer.is_cut(starts, ends, 2.0).tolist())
        assert found[-1] == [tracer.is_cut(*each, 2.0).item() for each in zip(starts, ends, strict=True)]
    assert 0.2 < np.mean(found) < 0.8
