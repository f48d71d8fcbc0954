from collections import Counter
from functools import cache

import numpy as np
import pytest

shapely = pytest.importorskip("shapely")

from scipy.sparse import coo_matrix  # noqa: E402
from scipy.sparse.csgraph import connected_components  # noqa: E402
from scipy.spatial import KDTree  # noqa: E402

from som_ros.core.errors import SomError  # noqa: E402
from som_ros.sim.junction.ground import draw_ground  # noqa: E402
from som_ros.sim.junction.plan import Roads  # noqa: E402
from som_ros.sim.junction.polygons import extrude  # noqa: E402
from som_ros.sim.junction.stands import choose_stands, mast  # noqa: E402
from som_ros.sim.junction.town import make_town  # noqa: E402
from som_ros.sim.meshes import Finish, join  # noqa: E402


def rng(seed):
    return np.random.default_rng(seed)


def with_footway(carriageway, parking=None, lanes=()):
    parking = (parking or shapely.Polygon()) - carriageway
    road = carriageway | parking
    return Roads(carriageway, parking, shapely.Polygon(road.buffer(3).exterior) - road, tuple(lanes))


def crossing():
    tarmac = (shapely.box(-130, -7, 130, 7) | shapely.box(-3.5, -130, 3.5, 130)).buffer(8).buffer(-8)
    lanes = [
        np.array([(-way * 130, -way * y), (-way * 13, -way * y)]) for way in (-1, 1) for y in (1.75, 5.25)
    ]
    return with_footway(tarmac, shapely.box(25, -9.3, 120, 9.3), lanes)


def roundabout():
    arms = [
        shapely.LineString([(0, 0), (130 * np.cos(a), 130 * np.sin(a))]).buffer(3.6) for a in (0.3, 2.5, 4.3)
    ]
    middle = shapely.Point(0, 0)
    return with_footway(shapely.union_all([*arms, middle.buffer(19)]) - middle.buffer(12))


def ragged():
    """What a few recorded tracks sweep, within 40 m."""
    draw, along = rng(0), np.linspace(-40, 40, 17)
    tracks = [np.column_stack([along, y + draw.normal(0, 0.4, 17)]) for y in (-5, -2, 1, 4)]
    tracks += [track[:, ::-1] for track in tracks[1:3]]
    return Roads(shapely.multilinestrings(tracks).buffer(1.6), shapely.Polygon(), shapely.Polygon(), ())


def hill(places):
    """A crest that runs askew, with 10% at its steepest."""
    along = places[..., 0] * 0.8 + places[..., 1] * 0.6
    return -0.1 * (np.hypot(along, 30) - 30)


SITES = {
    "crossing": (crossing, hill),
    "roundabout": (roundabout, lambda places: 0.06 * places[..., 0] - 0.08 * places[..., 1]),
    "ragged": (ragged, draw_ground(rng(8))),
}
every_site = pytest.mark.parametrize("name", SITES)


@cache
def site(name):
    roads, ground = SITES[name][0](), SITES[name][1]
    stands = choose_stands(roads, ground, 3, rng(1))
    return roads, ground, stands, make_town(roads, ground, stands, rng(2))


def triangles(mesh):
    return mesh.vertices[mesh.faces]


def scatter(area, count):
    places = rng(3).uniform(area.bounds[:2], area.bounds[2:], (30 * count, 2))
    return places[shapely.contains_xy(area, *places.T)][:count]


def heights_over(corners, places):
    """Each place's index and the height, for every triangle that a plumb line there passes through."""
    tree = shapely.STRtree(shapely.polygons(corners[..., :2]))
    place, face = tree.query(shapely.points(places), "within")
    a, b, c = np.moveaxis(corners[face], 1, 0)
    normals = np.cross(b - a, c - a)
    return place, a[:, 2] - ((places[place] - a[:, :2]) * normals[:, :2]).sum(axis=1) / normals[:, 2]


def skin(town, spacing=0.25):
    """Points along every edge of all but the ground. They find thin posts, which plumb lines miss."""
    corners = triangles(join(mesh for material, mesh in town.meshes.items() if material != "ground"))
    starts, steps = corners.reshape(-1, 3), (np.roll(corners, 1, axis=1) - corners).reshape(-1, 3)
    counts = np.ceil(np.linalg.norm(steps, axis=1) / spacing).astype(int)
    shares = np.concatenate([np.arange(count) / count for count in counts])
    return np.repeat(starts, counts, axis=0) + shares[:, None] * np.repeat(steps, counts, axis=0)


def test_sites_are_level_sloping_or_curved_and_never_steeper_than_a_tenth():
    axis = np.arange(-150.0, 151, 5)
    grid = np.stack(np.meshgrid(axis, axis), -1)
    steepest, changes = [], []
    for seed in range(200):
        ground = draw_ground(rng(seed))
        grades = np.stack([ground(grid + step) - ground(grid) for step in 0.01 * np.eye(2)]) / 0.01
        steepest.append(np.hypot(*grades).max())
        changes.append(np.ptp(grades, axis=(1, 2)).max())
        assert ground(np.zeros(2)) == pytest.approx(0)
    assert 0.095 < max(steepest) <= 0.1 + 1e-5
    assert 0.1 < np.mean(np.equal(steepest, 0)) < 0.3
    assert 0.2 < np.mean(np.greater(changes, 0.01)) < 0.5


@every_site
def test_the_mesh_follows_the_ground_and_the_pavement_is_a_kerb_higher(name):
    roads, ground, _, town = site(name)
    mesh = town.meshes["ground"]
    top = triangles(mesh)[mesh.finishes == Finish.GROUND]
    beside = roads.carriageway.buffer(6) - (roads.carriageway | roads.parking).buffer(0.6)
    for area, rise in (roads.carriageway, 0), (beside, 0.12):
        places = scatter(area, 1000)
        place, heights = heights_over(top, places)
        assert place.tolist() == list(range(len(places)))
        np.testing.assert_allclose(heights, ground(places) + rise, atol=0.02)
        np.testing.assert_allclose(town.height(places), ground(places) + rise)


@every_site
def test_nothing_stands_in_the_lanes(name):
    roads, ground, _, town = site(name)
    points = skin(town)
    over = points[shapely.contains_xy(roads.carriageway, *points[:, :2].T)]
    assert len(over) > 0, "crowns, lanterns or a gantry should overhang the road"
    assert (over[:, 2] - ground(over[:, :2])).min() > 4.5


def test_only_the_strip_behind_the_kerb_is_taken_from_people_on_foot():
    roads, _, _, town = site("crossing")
    points = skin(town)
    walked = roads.footway - (roads.carriageway | roads.parking).buffer(0.95)
    over = points[shapely.contains_xy(walked, *points[:, :2].T)]
    assert (over[:, 2] - town.height(over)).min() > 2.2


@every_site
def test_meshes_are_few_closed_and_face_outwards(name):
    meshes = site(name)[3].meshes
    assert {"ground", "metal", "glass", "foliage", "wood"} < set(meshes)
    assert set(meshes) <= {"ground", "concrete", "brick", "marble", "glass", "wood", "metal", "foliage"}
    mesh = join(meshes.values())
    assert len(mesh.faces) < 15_000
    sides = mesh.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    assert Counter(map(tuple, sides.tolist())) == Counter(map(tuple, sides[:, ::-1].tolist()))
    _, solids = connected_components(coo_matrix((np.ones(len(sides)), tuple(sides.T))), directed=False)
    assert np.bincount(solids[mesh.faces[:, 0]], np.linalg.det(triangles(mesh))).min() > 0


@pytest.mark.parametrize("name", ["roundabout", "ragged"])
def test_no_two_faces_coincide(name):
    corners = triangles(join(site(name)[3].meshes.values()))
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    planes = np.column_stack([normals, (normals * corners[:, 0]).sum(axis=1)])
    first, second = KDTree(np.vstack([planes, -planes])).query_pairs(1e-4, output_type="ndarray").T % len(
        planes
    )
    kept = np.argsort(np.abs(normals[first]), axis=1)[:, None, :2]
    a, b = (shapely.polygons(np.take_along_axis(corners[faces], kept, 2)) for faces in (first, second))
    touching = shapely.intersects(a, b)
    assert shapely.area(shapely.intersection(a[touching], b[touching])).max() < 1e-6


def test_a_plan_with_a_recess_is_extruded_to_its_own_volume():
    plan = np.array([(0, 0), (1, 0), (1, 1), (2, 1), (2, 0), (3, 0), (3, 2), (0, 2)], float)
    assert np.linalg.det(triangles(extrude(plan, (1, 4), (1, 1, 1)))).sum() / 6 == pytest.approx(5 * 3)


@every_site
def test_poles_stand_behind_the_kerb_and_see_the_same_road(name):
    roads, ground, _, _ = site(name)
    cars = scatter(roads.carriageway, 2000) @ [1, 1j]
    views = set()
    for seed in range(12):
        stands = choose_stands(roads, ground, 2, rng(seed))
        views.add(stands[0].view)
        served = []
        for stand in stands:
            assert 0.25 < shapely.Point(stand.foot[:2]).distance(roads.carriageway | roads.parking) < 1
            assert stand.foot[2] == pytest.approx(ground(stand.foot[:2]))
            assert 4 <= stand.height <= 8
            assert 0 < stand.pitch < 0.7
            offsets = (cars - stand.foot[:2] @ [1, 1j]) * np.exp(-1j * stand.yaw)
            served.append((np.abs(offsets) < 100) & (np.abs(np.angle(offsets)) < np.radians(60)))
        assert 20 <= np.linalg.norm((stands[0].foot - stands[1].foot)[:2]) <= 70
        assert np.mean(served[0] & served[1]) * roads.carriageway.area > 150
    assert views == {"corner", "along", "across"}


@every_site
def test_sensors_have_only_their_own_mast_near_them(name):
    _, _, stands, town = site(name)
    points = skin(town)
    for stand in stands:
        radii = np.linalg.norm(points[:, :2] - stand.foot[:2], axis=1)
        assert points[radii < 0.1, 2].max() > stand.foot[2] + stand.height + 0.4
        others = points[radii > 0.1] - stand.foot - [0, 0, stand.height]
        assert np.linalg.norm(others, axis=1).min() > 1.5 + 0.65


def test_poles_keep_out_of_a_citys_buildings():
    def is_free(points):
        return points[:, 1] < 5

    for seed in range(5):
        stands = choose_stands(ragged(), hill, 2, rng(seed), is_free)
        assert max(stand.foot[1] for stand in stands) < 4


def test_too_many_poles_or_no_room_is_refused():
    with pytest.raises(SomError, match="not 40"):
        choose_stands(ragged(), hill, 40, rng(0))
    with pytest.raises(SomError, match="no room for a pole"):
        choose_stands(ragged(), hill, 1, rng(0), lambda points: np.zeros(len(points), bool))


def test_the_same_seed_gives_the_same_town_whatever_the_number_of_poles():
    roads, ground, stands, town = site("crossing")
    again = make_town(roads, ground, stands, rng(2))
    for material, mesh in town.meshes.items():
        np.testing.assert_array_equal(again.meshes[material].vertices, mesh.vertices)

    (only,) = choose_stands(roads, ground, 1, rng(1))
    assert (*only.foot, only.yaw, only.height) == (*stands[0].foot, stands[0].yaw, stands[0].height)
    alone = join(make_town(roads, ground, [only], rng(2)).meshes.values())
    one, three, masts = (
        set(map(tuple, mesh.vertices))
        for mesh in (alone, join(town.meshes.values()), join(map(mast, stands[1:])))
    )
    assert three - one == masts
    assert len(one - three) < 0.05 * len(one)


def test_the_ground_is_painted():
    town = site("crossing")[3]
    places = [(-60, -2), (-60, 0), (-13.2, -2), (-60, 8.5), (100, 100), (400, 0)]
    lane, centre_line, stop_line, footway, *grass = town.ground_colours(np.pad(places, ((0, 0), (0, 1))))
    assert lane.mean() < footway.mean() < min(centre_line.mean(), stop_line.mean())
    assert [colour.argmax() for colour in grass] == [1, 1]
