"""The ground, the walls and the seen space, from scans that were cast on boxes."""

import numpy as np
import pytest
from misplaced_scans import CANYON, JUNCTION, Lidar, error
from ray_scenes import heights_over

from som_ros.world.geometry import Material
from som_ros.world.ground import fit_terrain
from som_ros.world.scene import Scene
from som_ros.world.sight import is_along_a_ray, is_seen_empty, unseen_lengths
from som_ros.world.walls import MAX_WALLS

CAR = Lidar("a", error())
HOUSE = ((-15, 20, 0), (15, 30, 6))
TOWER = ((-40, -70, 0), (40, -60, 50))  # Rings that meet nothing are not known to exist.


def geometry_of(*scans, remember=True):
    scene = Scene(remember=remember)
    for scan in scans:
        scene.update(scan)
    return scene.geometry(scans[-1].stamp_ns, np.array([scans[-1].antenna.position] * 2))


def walls_at(geometry, y):
    """The (n, 2, 3) lowest and highest corners of the walls that lie along that y, from west to east."""
    faces = geometry.faces
    found = faces.corners[(faces.materials == Material.WALL) & (np.ptp(faces.corners[..., 2], axis=1) > 1)]
    found = found[(np.abs(found[..., 1] - y) < 0.8).all(axis=1) & (np.ptp(found[..., 0], axis=1) > 2)]
    found = found[np.argsort(found[:, :, 0].min(axis=1))]
    return np.stack([found.min(axis=1), found.max(axis=1)], axis=1)


def upright_edges(geometry):
    ends = geometry.edges.ends
    return ends[np.ptp(ends[..., 2], axis=1) > 3, 0, :2]


def test_a_wall_has_the_place_the_ends_and_the_top_that_were_seen():
    geometry = geometry_of(CAR.scan([HOUSE, TOWER]))
    ((low, high),) = walls_at(geometry, 20)
    assert [low[1], high[1]] == pytest.approx([20, 20], abs=0.02)
    assert [low[0], high[0]] == pytest.approx([-15, 15], abs=0.3)
    assert low[2] <= 0
    assert high[2] == pytest.approx(6, abs=0.6)
    assert np.sort(upright_edges(geometry)[:, 0]) == pytest.approx([-40, -15, 15, 40], abs=0.6)


def test_an_end_that_is_hidden_does_not_diffract():
    nearer = ((5, 10, 0), (30, 12, 12))
    edges = upright_edges(geometry_of(CAR.scan([HOUSE, nearer])))
    assert edges[np.abs(edges[:, 1] - 20) < 1, 0] == pytest.approx([-15], abs=0.3)


def test_two_sensors_sides_of_a_building_meet_in_one_corner():
    north, east = Lidar("a", error(0, 25)), Lidar("b", error(25, 0))
    edges = upright_edges(geometry_of(north.scan(JUNCTION), east.scan(JUNCTION)))
    assert edges[np.linalg.norm(edges - (10, 11), axis=1) < 2] == pytest.approx(
        np.array([[10, 11]]), abs=0.05
    )


def test_a_gap_between_buildings_stays_open_and_a_posts_shadow_does_not():
    left, right = ((-30, 15, 0), (-2, 16, 9)), ((2, 15, 0), (30, 16, 9))
    walls = walls_at(geometry_of(CAR.scan([left, right, ((5, 7, 0), (5.6, 7.6, 9))])), 15)
    assert walls[..., 0] == pytest.approx(np.array([[-30, -2], [2, 30]]), abs=0.7)


def test_half_a_metre_and_a_degree_of_pose_error_make_no_double_wall():
    peer = Lidar("b", error(20, -3), drift=error(0.3, 0.4, yaw=1))
    ((low, high),) = walls_at(geometry_of(CAR.scan(JUNCTION), peer.scan(JUNCTION)), 11)
    assert high[0] - low[0] == pytest.approx(24, abs=0.6)


@pytest.mark.parametrize(("remember", "walls"), [(True, 1), (False, 0)])
def test_a_hidden_wall_is_remembered(remember, walls):
    screen = ((-20, 5, 0), (20, 6, 8))
    geometry = geometry_of(CAR.scan([HOUSE]), CAR.scan([HOUSE, screen], 0.1), remember=remember)
    assert len(walls_at(geometry, 20)) == walls


@pytest.mark.parametrize(("memory", "walls"), [(3, 1), (2, 0)])
def test_a_wall_that_is_never_seen_again_is_forgotten(monkeypatch, memory, walls):
    monkeypatch.setattr("som_ros.world.walls.MEMORY_SCANS", memory)
    screened = [CAR.scan([HOUSE, ((-20, 5, 0), (20, 6, 8))], time) for time in (0.5, 1.0)]
    geometry = geometry_of(CAR.scan([HOUSE]), *screened)
    assert (len(walls_at(geometry, 20)), len(walls_at(geometry, 5))) == (walls, 1)


def test_what_a_ray_goes_through_is_forgotten():
    half = ((-15, 20, 0), (0, 30, 6))
    scans = [CAR.scan([HOUSE, TOWER]), CAR.scan([half, TOWER], 0.1), CAR.scan([TOWER], 0.2)]
    assert walls_at(geometry_of(*scans[:2]), 20)[..., 0] == pytest.approx(np.array([[-15, 0]]), abs=1)
    assert not len(walls_at(geometry_of(*scans), 20))


def test_a_queue_of_buses_is_no_wall():
    buses = [((x, 4, 0), (x + 12, 6.5, 3.2)) for x in (-20, -7, 6)]
    assert not len(walls_at(geometry_of(CAR.scan(buses)), 4))


def test_an_endless_drive_keeps_a_bounded_scene():
    scene, car, sizes = Scene(), Lidar("a", error(), speed=30), []
    for step in range(60):
        blocks = [
            ((30 * step + x, y, 0), (30 * step + x + 4, y + 4, 9))
            for x in range(-60, 60, 10)
            for y in (12, -16)
        ]
        scene.update(scan := car.scan(blocks, step))
        sizes.append(len(scene.geometry(scan.stamp_ns, np.array([scan.antenna.position] * 2)).faces.ids))
    assert len(scene.scans) == 1
    assert MAX_WALLS / 2 < max(sizes[30:]) < 2 * MAX_WALLS
    assert max(sizes[50:]) < 1.1 * max(sizes[30:50])


@pytest.mark.parametrize("centre", [(0, 0, 0), (5e5, 5.4e6, 300)])
def test_the_terrain_follows_a_crest_and_passes_under_stray_samples(centre):
    def road(places):
        return np.column_stack([places, 0.08 * places[:, 0] + 2 * np.cos(places[:, 0] / 30)]) + centre

    rng = np.random.default_rng(0)
    samples = road(rng.uniform(-80, 80, (1500, 2)))
    samples[::100, 2] += 4
    errors = heights_over(fit_terrain(samples, np.array(centre, float)), road(rng.uniform(-70, 70, (500, 2))))
    assert np.quantile(np.abs(errors), 0.95) < 0.12


@pytest.mark.parametrize(
    ("end", "unseen"), [((50, 0, 2), 0), ((0, 48, 2), 35), ((200, 0, 2), 92), ((10, 0, 40), 34)]
)
def test_space_behind_a_wall_out_of_reach_or_over_the_rings_is_unseen(end, unseen):
    scene = Scene()
    scene.update(CAR.scan(CANYON))
    metres = unseen_lengths([scene.scans["a"].view], np.array([[(0, 0, 1.9), end]]))
    assert metres == pytest.approx([unseen], abs=3)


def test_only_a_lidars_own_ray_vouches_for_a_link():
    scene = Scene()
    scene.update(CAR.scan(CANYON))
    view = scene.scans["a"].view
    ring = view.elevations[np.abs(view.elevations).argmin()]
    ahead, aside = (view.origin + 30 * np.array([*way, np.tan(ring)]) for way in ((1, 0), (0, 1)))
    assert is_along_a_ray(view, view.origin, ahead)
    assert not is_along_a_ray(view, view.origin, aside)
    assert not is_along_a_ray(view, view.origin, ahead + [0, 0, 20])
    assert not is_along_a_ray(view, view.origin - [0, 0, 0.6], ahead)
    assert is_seen_empty(view, view, np.array([6, 1, 1.5]), np.array([25, 3, 2.5]))
    assert not is_seen_empty(view, view, np.array([6, 1, 1.5]), np.array([25, 14, 2.5]))
