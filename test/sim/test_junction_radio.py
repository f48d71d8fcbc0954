"""A junction's true paths and CSI, against closed forms and Sionna RT's own solver."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.constants import speed_of_light
from scipy.special import fresnel

pytest.importorskip("som_ros.sim.backend")

from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose, unit
from som_ros.core.site import LinearArray
from som_ros.frontends.csi import CsiFrontend, CsiSettings
from som_ros.sim.junction.convergence import sampled_paths, share_found
from som_ros.sim.junction.csi import IS_USED, SUBCARRIERS, JunctionSounder
from som_ros.sim.junction.links import End, LinkTracer
from som_ros.sim.links import CARRIER
from som_ros.sim.materials import material
from som_ros.sim.meshes import box, convex
from som_ros.sim.traffic import Motion
from som_ros.sim.vehicles import Vehicle, make_vehicle
from som_ros.sim.world import World

GREY, STILL = (0.5, 0.5, 0.5), np.zeros(3)
SMOOTH = {"mirror": (1.0, 1e7, 0.0)}
SPECK = box((-900, -899.9), (0, 0.1), (0, 0.1), GREY)  # A scenery must have something.


def world_of(vehicles=(), **meshes):
    return World(SimpleNamespace(meshes=meshes, materials=SMOOTH), vehicles, CARRIER)


def at(*position):
    return End(np.array(position, float), STILL)


def traced(world, source, *targets, motions=()):
    ends = {"source": source} | {f"target{index}": end for index, end in enumerate(targets)}
    return LinkTracer(world).trace(0, ends, [("source", name) for name in list(ends)[1:]], motions)


def free_space(distance, carrier=CARRIER):
    return speed_of_light / carrier / (4 * np.pi * distance)


def db(amplitude):
    return 20 * np.log10(np.abs(amplitude))


def kinds(truth):
    return [tuple(truth.point_types[truth.point_paths == path]) for path in range(len(truth.gains))]


def screen(height):
    """A thin wedge across x = 0, whose other edges are far off."""
    profile = (0, height), (-0.5, -300), (0.5, -300)
    return convex(np.array([(x, y, z) for x, z in profile for y in (-400, 400)], float), GREY)


def knife_edge(clearance, carrier=CARRIER):
    """dB over free space, 20 m either side of an edge this far above the line (ITU-R P.526)."""
    sine, cosine = fresnel(clearance * np.sqrt(2 * carrier / speed_of_light * (1 / 20 + 1 / 20)))
    return db(np.hypot(1 - cosine - sine, cosine - sine) / 2)


@pytest.fixture(scope="module")
def street():
    """Two facades, a bus between a pole and a car, and a car in the clear."""
    rng = np.random.default_rng(0)
    world = world_of(
        [make_vehicle(kind, rng) for kind in ("bus", "saloon", "suv")],
        ground=box((-80, 80), (-40, 40), (-1, 0), GREY),
        brick=box((-30, 40), (9, 20), (-0.5, 12), GREY),
        glass=box((-20, 60), (-20, -8), (-0.5, 15), GREY),
    )
    places = (22, 0.3, 0.1), (33, 1, -0.05), (-12, 4, 3.0)
    motions = [Motion(Pose.from_rpy((x, y, 0), (0, 0, yaw)), STILL) for x, y, yaw in places]
    world.place([motion.pose for motion in motions])
    cars = [at(*m.pose.apply(v.antenna)) for m, v in zip(motions[1:], world.vehicles[1:], strict=True)]
    return world, motions, at(0, -3, 4), cars


def test_an_absent_vehicle_is_never_hit_and_each_ray_may_have_its_own_origin():
    cube = box((-1, 1), (-1, 1), (0, 2), GREY)
    fleet = [
        Vehicle("van", cube, np.full(3, 2.0), STILL, material=name) for name in ("metal", "body", "metal")
    ]
    world = world_of(fleet, ground=box((-50, 50), (-50, 50), (-1, 0), GREY))
    poses = [Pose(np.array([x, 0.0, 0.0])) for x in (0, 10, 20)]
    origins, down = np.array([(x, 0.2, 5) for x in (0, 10, 20, 99)]), np.tile([0.0, 0, -1], (4, 1))
    for present, vehicles in ((0, 1, 2), [0, 1, 2, -1]), ((2,), [-1, -1, 2, -1]), ((1,), [-1, 1, -1, -1]):
        world.place([pose if index in present else None for index, pose in enumerate(poses)])
        hits = world.cast(origins, down)
        assert hits.vehicles.tolist() == vehicles
        assert hits.distances == pytest.approx([*(3 if i in present else 5 for i in range(3)), np.inf])


def test_materials_have_their_published_values_or_a_stand_in():
    assert material("body", 28e9, {})[:2] == pytest.approx((16.55, 25.8), rel=0.005)
    assert material("body", 3.5e9, {})[:2] == pytest.approx((37.0, 2.02), rel=0.005)
    assert material("concrete", 3.5e9, {})[:2] == pytest.approx((5.24, 0.0462 * 3.5**0.7822))
    assert material("wet_ground", 28e9, {})[:2] == pytest.approx((30 * 10**-0.4, 2.8 * 0.15 * 10**1.3))
    with pytest.raises(SomError, match="'cheese' is not one of"):
        material("cheese", 28e9, {})


def test_a_knife_edge_gives_its_closed_form_on_both_sides_of_the_shadow():
    clearances = np.array([-0.4, -0.2, -0.01, 0.01, 0.2, 0.5, 1.0])
    world = world_of(mirror=screen(0))
    ends = {f"{side}{h}": at(side, 0, -h) for h in clearances for side in (-20, 20)}
    truths = LinkTracer(world).trace(0, ends, [(f"-20{h}", f"20{h}") for h in clearances], [])
    assert [truth.line_of_sight for truth in truths] == list(clearances < 0)
    gains = [db(truth.gains.sum() / free_space(40)) for truth in truths]
    assert gains == pytest.approx(knife_edge(clearances), abs=0.5)


def test_a_small_far_wall_is_found_once_though_the_ray_meets_the_seam_of_its_triangles():
    world = world_of(mirror=box((90, 91), (-0.5, 0.5), (1.5, 2.5), GREY))
    (truth,) = traced(world, at(0, -5, 2), at(0, 5, 2))
    (path,) = [index for index, kind in enumerate(kinds(truth)) if kind == (1,)]
    length = 2 * np.hypot(90, 5)
    assert truth.delays[path] == pytest.approx(length / speed_of_light, abs=1e-13)
    wanted = -free_space(length) * np.exp(-2j * np.pi * CARRIER * length / speed_of_light)
    assert truth.gains[path] == pytest.approx(wanted, rel=0.02)


def test_a_rough_floor_scatters_the_power_of_its_integral():
    world = world_of(metal=box((-60, 60), (-60, 60), (-1, 0), GREY))
    (truth,) = traced(world, at(0, 0, 6), at(20, 0, 1.5))
    x, y = np.meshgrid(*[np.arange(-59.95, 60, 0.1)] * 2)
    spreads = 6 / (x**2 + y**2 + 36) ** 1.5 * 1.5 / ((x - 20) ** 2 + y**2 + 2.25) ** 1.5
    wanted = 0.15**2 * free_space(1) ** 2 * spreads.sum() * 0.01 / np.pi
    found = np.sum(np.abs(truth.gains[[kind == (2,) for kind in kinds(truth)]]) ** 2)
    assert found == pytest.approx(wanted, rel=0.1)


def test_sionna_finds_no_path_that_the_search_lacks(street):
    world, motions, pole, cars = street
    ours = traced(world, pole, *cars, motions=motions)
    assert [truth.line_of_sight for truth in ours] == [False, True]
    theirs = sampled_paths(world, 0, {"pole": pole, "hidden": cars[0], "clear": cars[1]}, 200_000)
    for truth, reference in zip(ours, theirs, strict=True):
        assert len(reference.gains) > 10
        assert share_found(truth, reference) > 0.99


def test_a_link_is_the_same_both_ways_and_repeats_exactly(street):
    world, motions, pole, (car, _) = street
    (there,), (again,), (back,) = (
        traced(world, *e, motions=motions) for e in ((pole, car),) * 2 + ((car, pole),)
    )
    assert there.gains.tobytes() == again.gains.tobytes()
    assert share_found(there, back) > 0.95


def test_nothing_leaks_into_a_closed_body(street):
    world, motions, pole, _ = street
    inside = at(*motions[0].pose.apply(np.array([1, 0.2, 0.8]))), at(5, 12, 2), at(59.9, -8.1, 14.9)
    assert [len(truth.gains) for truth in traced(world, pole, *inside, motions=motions)] == [0, 0, 0]
    assert LinkTracer(world).trace(0, {}, [], motions) == []


def test_doppler_is_the_rate_of_the_phase_when_a_reflector_turns():
    plate = Vehicle("bus", box((-6, 6), (-1, 1), (0, 3), GREY), np.array([12, 2, 3.0]), STILL)
    world, velocity, step = world_of([plate], mirror=SPECK), np.array([3.0, 1, 0]), 0.01

    def reflection(time):
        motion = Motion(
            Pose.from_rpy(velocity * time, (0, 0, 0.5 * time)), velocity, 0, np.array([0, 0, 0.5])
        )
        world.place([motion.pose])
        target = End(np.array([9, 8 - 4 * time, 1.5]), np.array([0, -4.0, 0]))
        (truth,) = traced(world, at(-1, 8, 2), target, motions=[motion])
        path = kinds(truth).index((1,))
        return truth.delays[path], truth.dopplers[path]

    (before, _), (_, doppler), (after, _) = map(reflection, (-step, 0, step))
    assert doppler == pytest.approx(-CARRIER * (after - before) / (2 * step), rel=0.002)


def sounder_of(world, seed=0, **fields):
    array = LinearArray(**{"position": (0, 0, 0), "rpy": (0, 0, 0), "antennas": 8, "carrier": 3.5e9} | fields)
    return JunctionSounder(world, array, np.random.default_rng(seed)), array


@pytest.mark.parametrize("wiring", [{}, {"reversed": True, "conjugated": True}])
def test_the_true_array_undoes_the_wiring_and_leaves_the_bearing(wiring):
    offsets = tuple(np.random.default_rng(1).uniform(-3, 3, 8))
    sounder, array = sounder_of(world_of(mirror=SPECK), rpy=(0, 0.2, 0.7), phase_offsets=offsets, **wiring)
    antenna = np.array([10.0, 30, -4])
    (csi,) = sounder.sound(0, ["car"], antenna[None])
    response = CsiFrontend(array, CsiSettings()).response(csi)
    steps = np.angle((response[:, 1:] * response[:, :-1].conj()).sum(axis=0))
    assert steps / np.pi == pytest.approx([(unit(antenna) @ array.pose.matrix)[1]] * 7, abs=0.01)


def test_a_panel_has_its_rows_and_slants():
    elements = (0, 0, 0), (0, 0.5, 0.5), (0, 0, 0), (0, 0, 0)
    fields = {"antennas": 4, "elements": elements, "slants": (0, 0, np.pi / 4, -np.pi / 4)}
    world, antenna = world_of(mirror=SPECK), np.array([[40.0, 0, -9]])
    (level,) = sounder_of(world, **fields)[0].channels(antenna)
    assert level[0] / level[0, 0] == pytest.approx(
        [1, np.exp(-9j * np.pi / 41), 0.5**0.5, 0.5**0.5], abs=1e-3
    )
    # Rolled by 45 degrees, one of the crossed pair is horizontal and the other vertical, with its 8 dBi.
    (rolled,) = sounder_of(world, rpy=(np.pi / 4, 0, 0), **fields)[0].channels(np.array([[40.0, 0, 0]]))
    assert np.abs(rolled[0, 2:]) / free_space(40, 3.5e9) == pytest.approx([0, 10**0.4], abs=0.01)


def test_csi_diffracts_at_its_own_frequency_between_millimetre_wave_traces():
    world = world_of(mirror=screen(1))
    for _ in range(2):
        (channel,) = sounder_of(world, position=(-20, 0, 0))[0].channels(np.array([[20.0, 0, 0]]))
        (truth,) = traced(world, at(-20, 0, 0), at(20, 0, 0))
        assert db(channel[32, 0] / free_space(40, 3.5e9)) - 8 == pytest.approx(knife_edge(1, 3.5e9), abs=0.5)
        assert db(truth.gains.sum() / free_space(40)) == pytest.approx(knife_edge(1), abs=0.5)


def test_csi_has_a_radios_faults_and_none_comes_from_an_unheard_vehicle():
    world = world_of(mirror=box((20, 30), (20, 30), (-5, 5), GREY))
    sounder, _ = sounder_of(world)
    antennas = np.array([(25, 25, 0)] + [(30.0, -10, 0)] * 200)
    messages = sounder.sound(0, ["walled in", *["car"] * 200], antennas)
    assert {message.vehicle_id for message in messages} == {"car"}
    assert 185 < len(messages) < 200
    responses = np.array([message.response.reshape(len(SUBCARRIERS), 8) for message in messages])
    assert (responses == np.round(responses)).all()
    assert np.abs(responses[:, ~IS_USED]).mean() < 0.1 * np.abs(responses[:, IS_USED]).mean()
    assert abs(np.exp(1j * np.angle(responses[:, 20, 0])).mean()) < 0.2
    # The antennas' gains differ, but their phases never jump.
    between = np.einsum("msa,ms->ma", responses, responses[..., 0].conj())
    assert np.abs(np.angle(between / between[0])).max() < 0.05
    assert 0.3 < np.std(db(between[0])) < 2
