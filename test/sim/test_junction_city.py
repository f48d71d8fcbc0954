import cv2
import numpy as np
import pytest

from som_ros.core.errors import SomError

shapely = pytest.importorskip("shapely")
pytest.importorskip("som_ros.sim.backend")

from som_ros.sim.junction.bodies import footprints  # noqa: E402
from som_ros.sim.junction.city import REACH, load_city  # noqa: E402
from som_ros.sim.junction.scene_file import Material, read_scene  # noqa: E402
from som_ros.sim.junction.stands import choose_stands  # noqa: E402
from som_ros.sim.junction.sumo_traffic import simulate_traffic  # noqa: E402
from som_ros.sim.junction.survey import survey_scene  # noqa: E402
from som_ros.sim.world import World  # noqa: E402

MATERIALS = """
    <bsdf type="twosided" id="mat-itu_brick"><bsdf type="diffuse"/></bsdf>
    <bsdf type="itu-radio-material" id="soil"><string name="type" value="wet_ground"/></bsdf>
    <bsdf type="radio-material" id="metal-like">
        <float name="relative_permittivity" value="3"/><float name="conductivity" value="0.5"/>
    </bsdf>"""
PLY = """ply
format ascii 1.0
element vertex {}
property float x
property float y
property float z
element face 1
property list uchar int vertex_indices
end_header
0 0 0
1 0 0
0 0 {}
3 0 1 {}
"""


def block(x, y, z=(0, 15), material="mat-itu_brick", tilt=0):
    half, middle = (" ".join(str(f(span) / 2) for span in (x, y, z)) for f in (np.ptp, sum))
    return f"""<shape type="cube"><ref id="{material}"/><transform name="to_world">
        <scale value="{half}"/><translate value="{middle}"/><rotate y="1" angle="{-tilt}"/>
    </transform></shape>"""


def mesh(name, kind="ply"):
    return f'<shape type="{kind}"><string name="filename" value="{name}"/><ref id="soil"/></shape>'


def quarters(wide, narrow, **options):
    """Four blocks round a crossing at (300, 0), whose streets along x and y have these half widths."""
    columns, rows = [(210, 300 - narrow), (300 + narrow, 390)], [(-90, -wide), (wide, 90)]
    return [block(x, y, **options) for x in columns for y in rows]


def floor(**options):
    return block((210, 390), (-90, 90), (-2, 0), "soil", **options)


@pytest.fixture
def scene(tmp_path):
    def write(*parts):
        (path := tmp_path / "scene.xml").write_text(
            f'<scene version="2.1.0">{MATERIALS}{"".join(parts)}</scene>'
        )
        return str(path)

    return write


def load(scene, seed=0):
    return load_city(scene, np.random.default_rng(seed))


def test_a_scene_is_surveyed_alike_every_time(scene):
    """A bag's sensors and its paths are made apart, and each chooses the poles anew."""
    path, threads = scene(floor(), *quarters(12, 7)), cv2.getNumThreads()
    triangles = np.concatenate([shape.vertices[shape.faces] for shape in read_scene(path)])
    cv2.setNumThreads(1)
    surveys = [survey_scene(triangles, path) for _ in range(8)]
    cv2.setNumThreads(threads)
    assert len({survey.clearance.values.tobytes() for survey in surveys}) == 1


def test_a_crossing_gets_the_lanes_that_fit_and_keeps_its_materials(scene):
    far = block((900, 910), (0, 10))
    city = load(scene(floor(), *quarters(12, 7), block((215, 220), (20, 30), (15, 20), "metal-like"), far))
    assert city.origin == pytest.approx([300, 0, 0], abs=1.5)
    ends = {round(np.angle(arm.centre_line[-1] @ [1, 1j]) / (np.pi / 2)) % 4: arm for arm in city.layout.arms}
    assert [min(ends[way].lanes, 2) for way in range(4)] == [2, 1, 2, 1]
    places = np.array([[330, 11.5, 2], [330, 12.5, 2], [330, 30, 10], [330, 30, 16]])
    assert city.is_free(places - city.origin).tolist() == [True, False, False, True]

    (stand,) = choose_stands(city.roads, city.ground, 1, np.random.default_rng(0), city.is_free)
    scenery = city.scenery([stand])
    assert set(scenery.meshes) == {"wet_ground", "brick", "own0", "metal"}
    assert scenery.materials == {"own0": (3, 0.5, 0)}
    assert len(scenery.meshes["brick"].faces) == 4 * 12
    hits = World(scenery, [], 28e9).cast(
        np.array([330, 0, 2]) - city.origin, np.array([[0, 1, 0], [0, 0, -1]])
    )
    assert hits.distances == pytest.approx([12, 2], abs=0.001)


def test_the_ground_follows_a_slope_and_goes_on_under_a_bridge(scene):
    bridge = block((325, 333), (-10, 10), (6, 7), tilt=8)
    city = load(scene(floor(tilt=8), *quarters(9, 9, tilt=8), bridge))
    along = np.arange(-70.0, 70)
    assert city.ground(np.outer(along, [1, 0])) == pytest.approx(along * np.tan(np.radians(8)), abs=0.02)
    assert max(arm.centre_line[-1, 0] for arm in city.layout.arms) > 70


@pytest.mark.parametrize(
    ("blocks", "count"),
    [
        (quarters(9, 9, z=(3, 15)), 4),
        ([block((0, 120), (8, 60), (3, 9)), block((0, 120), (-30, -8), (3, 30))], 2),
        ([block((0, 30), (0, 20), (3, 15))], 2),
    ],
)
def test_a_scene_without_ground_gets_a_level_one_at_its_buildings_feet(scene, blocks, count):
    city = load(scene(*blocks))
    assert city.origin[2] == pytest.approx(3)
    assert len(city.layout.arms) >= count
    assert city.scenery([]).meshes["ground"].vertices.max(axis=0) == pytest.approx(
        [REACH, REACH, 0], abs=0.02
    )
    road = shapely.get_coordinates(city.roads.carriageway.segmentize(1))
    assert city.is_free(np.column_stack([road, np.full(len(road), 5)])).all()


@pytest.mark.parametrize("back", [20, 90])
def test_a_canyons_own_ground_is_found_beside_wider_fields_or_roofs(scene, back):
    city = load(scene(floor(), block((210, 390), (6, back)), block((210, 390), (-back, -6))))
    assert set(city.scenery([]).meshes) == {"wet_ground", "brick"}
    assert city.origin[1:] == pytest.approx([0, 0], abs=1)


def test_streets_across_open_ground_do_not_run_into_each_other(scene):
    spans = (-100, -20), (20, 100)
    field = block((-150, 150), (-150, 150), (-1, 0), "soil")
    city = load(scene(field, *(block(x, y) for x in spans for y in spans)), 100)
    assert shapely.MultiLineString([lane.tolist() for lane in city.roads.lanes]).is_simple


def test_in_florence_the_site_picks_the_junction_and_nobody_enters_a_house():
    city = load("florence", 100)
    assert any(np.linalg.norm(city.origin - load("florence", site).origin) > 80 for site in range(101, 105))
    assert len(city.layout.arms) >= 3
    _, trips = simulate_traffic(city.layout, 100, np.random.default_rng(0))
    bodies = np.concatenate([footprints(trip.places, *0.9 * trip.vehicle.size[:2]) for trip in trips])
    corners = shapely.get_coordinates(bodies)
    assert len(trips) > 10
    assert city.is_free(np.column_stack([corners, np.full(len(corners), 5)])).all()


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ([], "has no shapes"),
        (['<shape type="rectangle"><ref id="soil"/></shape>'], "has no walls"),
        ([floor(), *quarters(2, 2)], "has no room for a street"),
        (["<shape"], "not a scene that Sionna RT loads: not well-formed"),
        ([block((0, 1), (0, 1), material="cheese")], "not a scene that Sionna RT loads.*cheese"),
        (['<shape type="cube"/>'], "has no material"),
        (['<shape type="cube"><bsdf type="diffuse" id="red"/></shape>'], "red is no radio material"),
        (['<shape type="cube"><bsdf type="diffuse" id="itu_jam"/></shape>'], "'jam', which the ITU lacks"),
        (['<shape type="sphere"/>'], "shape of type sphere"),
        (['<path value="."/>', floor()], "uses <path>"),
        (['<include filename="scene.xml"/>'], "uses <include>"),
        ([mesh("absent.ply")], "absent.ply, which is missing"),
        ([mesh("scene.xml")], "has no PLY header"),
    ],
)
def test_a_bad_scene_is_refused_in_one_line(scene, parts, cause):
    with pytest.raises(SomError, match=cause) as error:
        load(scene(*parts))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ((10**9, 1, 2), "shorter than its header says"),
        ((5, 1, 2), "cannot be read"),
        ((3, 1, 7), "a vertex that it lacks"),
        ((3, 1e9, 2), "not within 100 km"),
    ],
)
def test_a_bad_mesh_is_refused(scene, tmp_path, values, cause):
    (tmp_path / "wall.ply").write_text(PLY.format(*values))
    with pytest.raises(SomError, match=cause):
        read_scene(scene(mesh("wall.ply")))


def test_only_the_meshes_are_loaded_and_no_plugin_that_the_file_names(scene, tmp_path):
    (tmp_path / "wall.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 0 2\nf 1 2 3\n")
    others = '<default name="stem" value="wall"/><integrator type="absent"/><emitter type="absent"/>'
    (shape,) = read_scene(scene(others, mesh("$stem.obj", "obj")))
    assert shape.material == Material("wet_ground")
    assert shape.vertices[shape.faces].tolist() == [[[0, 0, 0], [1, 0, 0], [0, 0, 2]]]


def test_an_unknown_name_gets_the_cities():
    with pytest.raises(SomError, match=r"paris is neither .* etoile, florence"):
        read_scene("paris")
