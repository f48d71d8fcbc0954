"""What holds of the obstacles' geometry for any input."""

import numpy as np
import pytest
from street_scans import Seen, Sensor, box, bus, car

from som_ros.propagation.tracer import Tracer
from som_ros.world.cross_check import CrossCheck
from som_ros.world.geometry import NO_TERRAIN, Terrain
from som_ros.world.obstacles import Obstacles
from som_ros.world.placed_scan import PlacedScan
from som_ros.world.road_users import MAX_BOXES
from som_ros.world.segments import fit_segments
from som_ros.world.solid_geometry import EDGES, EDGES_AN_ANTENNA, FACES, FACES_AN_ANTENNA, FIRST_ID
from som_ros.world.statics import MAX_STATICS
from som_ros.world.views import View

LEVEL = Terrain(0.0, 0.0, 1.0, np.zeros((2, 2)))
CLOUDS = {
    "none": lambda rng: np.zeros((0, 3)),
    "alike": lambda rng: np.ones((300, 3)),
    "at the sensor": lambda rng: rng.normal(0, 1e-3, (50, 3)) + (0, 0, 2),
    "line": lambda rng: np.outer(np.arange(2000), (0.05, 0, 0)) + (1, 3, 1),
    "column": lambda rng: np.outer(np.arange(2000), (0, 0, 0.1)) + (4, 3, 0),
    "sheet": lambda rng: rng.uniform((-30, -30, 5), (30, 30, 5), (4000, 3)),
    "fog": lambda rng: rng.uniform((-25, -25, 0), (25, 25, 8), (4900, 3)),
    "crowd": lambda rng: (
        rng.uniform((-90, -90, 0.5), (90, 90, 1), (1600, 3)).repeat(3, axis=0)
        + np.tile([[0, 0, 0], [0, 0, 0.4], [0, 0, 0.8]], (1600, 1))
    ),
}


def placed(points, rng, name, time, rows):
    origin = np.array([0.0, 0, 2])
    view = View(origin, np.eye(3), np.linspace(-0.4, 0.3, rows), rng.integers(0, 256, (rows, 90), np.uint8))
    body = np.array([*rng.uniform(-2, 2, 3), *rng.uniform(0, 9, 3), 0]) if rows else np.full(7, np.nan)
    own = origin + rng.normal(0, 0.2, (40, 3))
    fitted = fit_segments(points, points[:, 2].copy(), view)
    motion = origin, np.eye(3), rng.normal(0, 9, 3)
    return PlacedScan(
        name, round(time * 1e9), *motion, body, view, rng.uniform(0, 2), points, own, own, *fitted
    )


@pytest.mark.parametrize("terrain", [LEVEL, NO_TERRAIN], ids=["level", "no ground"])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_any_scans_give_a_small_geometry_that_the_tracer_takes(cloud, terrain):
    rng, obstacles, antennas = np.random.default_rng(0), Obstacles(), np.array([[0.0, 0, 2], [20, 0, 2]])
    for number, time in enumerate((0, 0, 0.1, 0.05, 0.2, 0.3, 1e6, 0.4)):
        scan = placed(CLOUDS[cloud](rng), rng, f"car{number % 3}", time, rows=(16, 0, 2)[number % 3])
        obstacles.update(scan, np.ones(len(scan.points), bool), terrain, CrossCheck(scan, ()))
        faces, edges, crowns, _ = geometry = obstacles.geometry(scan.stamp_ns, antennas)
        assert np.isfinite(Tracer(geometry, 28e9).paths(*antennas).amplitudes).all()
        assert len(faces.ids) <= FACES + 2 * FACES_AN_ANTENNA
        assert len(edges.ids) <= EDGES + 2 * EDGES_AN_ANTENNA
        for ids in faces.ids, edges.ids, crowns.ids:
            assert len(set(ids)) == len(ids)
            assert (ids >= FIRST_ID).all()
        assert len(obstacles._road_users.rows) <= MAX_BOXES
        assert len(obstacles._statics.rows) <= MAX_STATICS


def test_in_a_crowd_what_stands_between_the_antennas_is_kept():
    rng, obstacles = np.random.default_rng(0), Obstacles()
    person = np.array([[30, 0, z] for z in (0.4, 0.7, 1.0, 1.3, 1.6)], float)
    for time in (0, 0.1):
        scan = placed(np.vstack([CLOUDS["crowd"](rng), person]), rng, "a", time, rows=0)._replace(
            voxel_size=0.3
        )
        obstacles.update(scan, np.ones(len(scan.points), bool), LEVEL, CrossCheck(scan, ()))
    antennas = np.array([[29.0, 0, 1.2], [31, 0, 1.2]])
    geometry = obstacles.geometry(scan.stamp_ns, antennas)
    assert len(geometry.faces.ids) > FACES
    assert Tracer(geometry, 28e9).is_cut(*antennas).all()


def test_faces_look_outwards_and_edges_lie_on_their_first_faces():
    lorry = Sensor(height=4.2, antenna=(3.5, 0, 2.9), size=(8, 2.5, 3.8))
    seen = Seen(lorry.scan([*bus(20, 6), *car(-14, 3), box(12, -6, 0.2, 0.2, 8), box(-25, 9, 9, 7, 3.5)]))
    corners, (ends, normals) = seen.faces.corners, seen.edges[:2]
    fronts = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    assert np.abs(np.sum(fronts * (corners[:, 3] - corners[:, 0]), axis=1)).max() < 1e-6
    of_bus = seen.near(20, 6, 7, 3)
    outwards = corners[of_bus].mean(axis=1) - corners[of_bus].mean(axis=(0, 1))
    assert (np.sum(fronts[of_bus] * outwards, axis=1) > 0).all()
    along = ends[:, 1] - ends[:, 0]
    assert np.linalg.norm(normals, axis=2) == pytest.approx(1)
    assert np.abs(np.einsum("ekj,ej->ek", normals, along)).max() < 1e-6
    # The first face of a convex wedge leads away from the second's front.
    assert np.sum(np.cross(normals[:, 0], along) * normals[:, 1], axis=1).max() < 1e-6


def test_a_vehicle_that_is_forgotten_or_cleared_has_gone():
    seen = Seen(Sensor(antenna=(0, 0, 1.6), size=(4.4, 1.8, 1.5)).scan(bus(15, 6)))
    obstacles, counts = seen.scene._obstacles, []
    for step in (lambda: None, lambda: obstacles.forget("a"), obstacles.clear):
        step()
        counts.append(len(obstacles.geometry(0, np.zeros((0, 3))).faces.ids))
    assert counts[0] > counts[1] > counts[2] == 0
