"""A project's features, and the LiDARs that are cast at them."""

import insite_files as scene
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from insite_projects import SHIFT, assert_true_paths, edit

from som_ros.core.geometry import azimuth_elevation
from som_ros.core.sensors import Cloud, Odometry

pytest.importorskip("open3d")

from som_ros.importers.insite.geometry import Geometry
from som_ros.importers.insite.meshes import triangulate
from som_ros.importers.insite.study import Study
from som_ros.importers.summary import Summary


def geometry_of(folder):
    return Geometry(Study(folder, Summary()), Summary())


def test_a_structure_stands_on_the_lowest_ground_under_it(project):
    folder = project()
    slope = [(-200, -200, 15), (200, -200, 55), (200, 200, 55), (-200, 200, 15)]
    (folder / "ground.ter").write_text(scene.feature("terrain", "sealevel", [[slope]]))
    kiosk, beyond = np.array([[20.0, 4, 0]]), np.array([[210.0, 0, 0]])
    geometry = geometry_of(folder)
    assert geometry.mesh.heights(kiosk) == pytest.approx([35 + 1.825 + 8], abs=1e-3)
    assert geometry.mesh.heights(beyond) == pytest.approx([55], abs=1e-3)
    edit(folder / "town.city", "terrain", "sealevel")
    assert geometry_of(folder).mesh.heights(kiosk) == pytest.approx([37], abs=1e-3)


def test_features_have_their_own_origins_and_may_be_inactive(project):
    folder = project()
    # At 50 degrees north, a thousandth of a degree of longitude is 71.70 m.
    tree = scene.feature("foliage", "terrain", [scene.box((0, -41, 3), (1, -39, 9))], longitude=10.001)
    (folder / "tree.veg").write_text(tree)
    entry = scene.block("feature", "foliage", "active", "filename tree.veg")
    edit(folder / "model.setup", "begin_<txrx_sets>", f"{entry}\nbegin_<txrx_sets>")
    places = np.array([[71.6, -40, 0], [71.8, -40, 0]])
    assert geometry_of(folder).mesh.heights(places) == pytest.approx([35, 44], abs=1e-3)
    edit(folder / "model.setup", "foliage\nactive", "foliage\ninactive")
    assert geometry_of(folder).mesh.heights(places) == pytest.approx([35, 35], abs=1e-3)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_a_concave_face_is_filled_from_whichever_corner_it_starts(axes):
    outline = np.array([(0, 0), (3, 0), (3, 3), (2, 3), (2, 1), (1, 1), (1, 3), (0, 3)], float)
    face = np.column_stack([outline, 7 + 0.01 * (np.arange(8) == 2)])[:, axes]
    for start in range(8):
        for corners in np.roll(face, start, axis=0), np.roll(face[::-1], start, axis=0):
            triangles = triangulate([corners, corners[:2]])
            areas = (
                np.linalg.norm(np.cross(*(triangles[:, 1:] - triangles[:, :1]).swapaxes(0, 1)), axis=1) / 2
            )
            assert areas.sum() == pytest.approx(7, abs=1e-3)
            assert set(map(tuple, triangles.reshape(-1, 3).round(6))) == set(map(tuple, face.round(6)))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(*[st.integers(-3, 3)] * 3), max_size=9))
def test_any_outline_gives_finite_triangles(corners):
    assert np.isfinite(triangulate([np.reshape(corners, (-1, 3)).astype(float)])).all()


def test_the_lidars_have_their_rings_range_and_noise(project, convert):
    bag, _ = convert(project(), links=2)
    for name, rings, height in ("tx1_1", np.linspace(-35, 5, 24), 6), ("rx1_1", np.linspace(-25, 15, 16), 2):
        first, second = (cloud.points for cloud in bag.read(f"{name}/points", Cloud))
        elevations = np.degrees(azimuth_elevation(first)[:, 1])
        assert np.abs(elevations[:, None] - rings).min(axis=1).max() < 1e-3
        assert np.ptp(elevations) == pytest.approx(40, abs=1e-3)
        lowest = np.linalg.norm(first[elevations < rings[0] + 0.1], axis=1)
        assert len(lowest) == 900
        assert lowest.mean() == pytest.approx(height / np.sin(np.radians(-rings[0])), abs=0.003)
        assert lowest.std() == pytest.approx(0.02, rel=0.1)
        assert 85 < np.linalg.norm(first, axis=1).max() < 120.1
        assert not np.array_equal(first[:900], second[:900])


@pytest.mark.parametrize("shift", [SHIFT, np.array([431_000.125, 5_412_000.375, 0])])
def test_scans_lie_on_the_buildings_however_far_off_the_origin_is(project, convert, shift):
    bag, _ = convert(project(shift=shift), links=1)
    assert_true_paths(bag, shift)
    (cloud,), (motion,) = bag.read("rx1_1/points", Cloud), bag.read("rx1_1/odom", Odometry)
    assert motion.pose.yaw == pytest.approx(np.pi / 2)
    points = motion.pose.apply(cloud.points.astype(float)) - shift
    wall = points[(points[:, 2] > scene.GROUND + 0.2) & (points[:, 1] > 10), 1]
    assert len(wall) > 1000
    assert wall.mean() == pytest.approx(scene.WALL, abs=0.002)
    assert wall.std() < 0.02
