"""Layouts, road users' bodies, and SUMO's traffic on both wide and narrow streets."""

# ruff: noqa: E402
import re
from functools import cache

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

pytest.importorskip("sumo")
shapely = pytest.importorskip("shapely")

from som_ros.core.errors import SomError
from som_ros.sim.junction import sumo_traffic
from som_ros.sim.junction.accidents import without_accidents
from som_ros.sim.junction.bodies import driven, footprints, walked
from som_ros.sim.junction.layouts import draw_layout
from som_ros.sim.junction.plan import STEP, Arm, Layout, Roads, Trip
from som_ros.sim.junction.sumo_programs import run_program
from som_ros.sim.vehicles import MOTOR_VEHICLES, SIZES, make_road_user

FRAMES, MARGIN = 200, 15


def lane_street(degrees, length, pavement):
    headings = np.radians(degrees + 7 * np.cos(np.arange(length // 10) * np.pi / 2))
    steps = 10 * np.column_stack([np.cos(headings), np.sin(headings)])
    return Arm(np.vstack([[0, 0], np.cumsum(steps, axis=0)]), 1, 2.6, pavement)


LAYOUTS = {
    **{layout.kind: layout for i in range(104, 108) for layout in [draw_layout(i, np.random.default_rng(i))]},
    "alley": Layout("bend", (lane_street(10, 40, 0), lane_street(160, 60, 0)), has_signals=True),
    "five ways": Layout(
        "crossing",
        tuple(
            lane_street(*arm)
            for arm in [(0, 40, 0), (200, 90, 1.5), (70, 60, 0.5), (140, 70, 2), (285, 50, 0)]
        ),
    ),
}
everywhere = pytest.mark.parametrize("name", LAYOUTS)


@cache
def traffic(name, seed=0):
    """The roads, the trips, and the trips before any was left out."""
    before = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            sumo_traffic,
            "without_accidents",
            lambda t, roads: before.extend(t) or without_accidents(t, roads),
        )
        return *sumo_traffic.simulate_traffic(LAYOUTS[name], FRAMES, np.random.default_rng(seed)), before


def speeds(trip):
    return np.hypot(*np.diff(trip.places[:, :2], axis=0).T) / STEP


def test_kinds_of_site_take_turns():
    layouts = [draw_layout(site, np.random.default_rng(site)) for site in range(100, 140)]
    assert [layout.kind for layout in layouts] == ["crossing", "tee", "roundabout", "bend"] * 10
    assert [len(layouts[i].arms) for i in (0, 1, 3)] == [4, 3, 2]
    assert {arm.lanes for layout in layouts for arm in layout.arms} == {1, 2, 3}
    for layout in layouts:
        lines = [shapely.LineString(arm.centre_line) for arm in layout.arms]
        assert shapely.length(lines) == pytest.approx(130)
        assert shapely.MultiLineString(lines).is_simple


@pytest.mark.parametrize("kind", SIZES)
def test_a_mesh_fills_its_stated_size(kind):
    for given in {}, {"length": SIZES[kind][0][1] * 1.3, "width": SIZES[kind][1][0] * 0.9}:
        user = make_road_user(kind, np.random.default_rng(1), **given)
        assert user.mesh.vertices.min(axis=0) == pytest.approx(user.size * [-0.5, -0.5, 0], abs=0.06)
        assert user.mesh.vertices.max(axis=0) == pytest.approx(user.size * [0.5, 0.5, 1], abs=0.06)
    assert user.size[:2].tolist() == list(given.values())
    assert user.material == ("body" if kind in ("cyclist", "pedestrian") else "metal")


@pytest.mark.parametrize("kind", MOTOR_VEHICLES)
def test_antennas_stand_just_above_their_own_roofs_in_many_places(kind):
    rng = np.random.default_rng(2)
    fleet = [make_road_user(kind, rng) for _ in range(20)]
    for vehicle in fleet:
        triangles = vehicle.mesh.vertices[vehicle.mesh.faces]
        below = shapely.contains_xy(shapely.polygons(triangles[..., :2]), *vehicle.antenna[:2])
        assert vehicle.antenna[2] - triangles[below, :, 2].max() == pytest.approx(0.1)
    assert np.ptp([vehicle.antenna[:2] for vehicle in fleet], axis=0).min() > 0.7


def test_a_rear_axle_cuts_a_circle_as_a_bicycle_does():
    length, radius, turns = 10.0, 20.0, np.arange(300) * 0.02
    places = driven(radius * np.column_stack([np.cos(turns), np.sin(turns)]), np.pi / 2, length)[150:250]
    heading = np.exp(1j * places[:, 2])
    axle = places[:, :2] @ [1, 1j] - 0.3 * length * heading
    assert np.abs(axle) == pytest.approx(np.sqrt(radius**2 - (0.55 * length) ** 2), abs=0.15)
    assert np.angle(heading / axle) == pytest.approx(np.pi / 2, abs=0.01)


def test_a_body_is_behind_its_bumper_whether_it_stands_or_moves():
    for speed in 0, 1:
        fronts = np.column_stack([np.full(30, 3.0), speed * np.arange(30.0)])
        expected = np.column_stack([fronts - [0, 2], np.full(30, np.pi / 2)])
        assert driven(fronts, np.pi / 2, 4.0) == pytest.approx(expected, abs=1e-6)


def test_a_person_walks_across_a_jump():
    along = 0.1 * np.arange(200) + 8 * (np.arange(200) > 50)
    places = walked(np.column_stack([along, 0 * along]), 0.0)
    assert np.diff(places[:, 0]).max() / STEP == pytest.approx(2.0)
    assert places[-1, 0] == pytest.approx(along[-1] - 1)


def test_accidents_lose_the_smaller_body_and_whoever_leaves_the_road():
    def trip(kind, y, first_frame=0):
        return Trip(
            kind, make_road_user(kind, np.random.default_rng(0)), first_frame, np.tile([0, y, 0], (5, 1))
        )

    roads = Roads(shapely.box(-20, -5, 20, 5), shapely.Polygon(), shapely.box(-20, 5, 20, 8), ())
    trips = [trip("suv", 1, 4), trip("bus", 0), trip("van", 0, 5), trip("saloon", 5), trip("pedestrian", 6)]
    assert [kept.name for kept in without_accidents(trips, roads)] == ["bus", "van", "pedestrian"]


@everywhere
def test_surfaces_are_clean_and_apart(name):
    roads, layout = traffic(name)[0], LAYOUTS[name]
    areas = [roads.carriageway, roads.parking, roads.footway]
    assert shapely.is_valid(areas).all()
    assert shapely.union_all(areas).area == pytest.approx(shapely.area(areas).sum())
    assert shapely.get_num_coordinates(areas).max() < 400
    assert len(roads.carriageway.interiors) == (name == "roundabout")
    assert roads.carriageway.contains(shapely.Point(0, 0)) == (name != "roundabout")
    assert roads.footway.is_empty == (name == "alley")
    assert roads.parking.is_empty != any(arm.parking for arm in layout.arms)
    assert len(roads.lanes) == sum(2 * arm.lanes for arm in layout.arms)


@everywhere
def test_few_trips_are_left_out_and_the_rest_keep_to_the_road(name):
    roads, trips, before = traffic(name)
    assert len(trips) >= 0.9 * len(before)
    for trip in before:
        if trip.vehicle.kind != "pedestrian":
            assert shapely.contains(roads.carriageway, footprints(trip.places, *trip.vehicle.size[:2])).all()


@everywhere
def test_trips_begin_and_end_with_the_recording_or_at_an_arms_end(name):
    trips, ends = traffic(name)[1], np.array([arm.centre_line[-1] for arm in LAYOUTS[name].arms])
    assert len({trip.name for trip in trips if re.fullmatch(r"[a-z][a-z0-9_]*", trip.name)}) == len(trips)
    for trip in trips:
        last = trip.first_frame + len(trip.places) - 1
        assert -MARGIN <= trip.first_frame < last <= FRAMES + MARGIN
        for frame, place in (trip.first_frame, trip.places[0]), (last, trip.places[-1]):
            assert frame in (-MARGIN, FRAMES + MARGIN) or np.hypot(*(ends - place[:2]).T).min() < 20


@everywhere
def test_motion_between_samples_is_plausible(name):
    for trip in traffic(name)[1]:
        times = STEP * np.arange(len(trip.places))
        spline, between = CubicSpline(times, trip.places), times[:-1] + STEP / 3
        velocity, acceleration = (spline(between, order)[:, :2] @ [1, 1j] for order in (1, 2))
        on_foot, yaw_rate = trip.vehicle.kind == "pedestrian", spline(between, 1)[:, 2]
        assert np.abs(velocity).max() < (2.1 if on_foot else 20)
        assert np.abs(acceleration).max() < 9
        assert np.abs(yaw_rate).max() < (2.6 if on_foot else 1.5)
        if not on_foot:
            own = velocity * np.exp(-1j * spline(between)[:, 2])
            assert own.real.min() > -0.05
            assert np.abs(own.imag - 0.3 * trip.vehicle.size[0] * yaw_rate).max() < 0.1


def test_a_crossing_is_busy_with_queues_turns_and_people_who_cross():
    roads, trips, _ = traffic("crossing")
    assert 30 <= sum(len(trip.places) for trip in trips) / (FRAMES + 2 * MARGIN) <= 80
    assert {trip.vehicle.kind for trip in trips} == set(SIZES)
    motors = [trip for trip in trips if trip.vehicle.kind in MOTOR_VEHICLES]
    assert sum(speeds(trip).min() < 0.1 for trip in motors) > 5
    assert max(speeds(trip).max() for trip in motors) > 10
    assert max(np.ptp(trip.places[:, 2]) for trip in motors) > 1
    people = np.vstack([trip.places for trip in trips if trip.vehicle.kind == "pedestrian"])
    assert shapely.contains_xy(roads.carriageway.buffer(-3), *people[:, :2].T).any()


def test_vehicles_change_lanes_gradually():
    roads, trips, _ = traffic("bend")
    lanes = np.array([shapely.LineString(lane) for lane in roads.lanes])
    changes = 0
    for trip in (trip for trip in trips if trip.vehicle.kind in MOTOR_VEHICLES):
        distances = shapely.distance(shapely.points(trip.places[:, None, :2]), lanes)
        for frame in np.flatnonzero(np.diff(distances.argmin(axis=1))):
            if np.hypot(*trip.places[frame, :2]) > 15:
                changes += 1
                assert distances[frame : frame + 2].min() > 1.2
    assert changes >= 2


def test_the_seed_decides_the_traffic_and_not_the_roads():
    def summary(trips):
        return [(t.name, t.first_frame, t.places.tobytes(), t.vehicle.antenna.tobytes()) for t in trips]

    first, again, other = traffic("bend"), traffic.__wrapped__("bend"), traffic("bend", 1)
    assert summary(first[1]) == summary(again[1]) != summary(other[1])
    for surface in "carriageway", "parking", "footway":
        assert getattr(first[0], surface).wkb == getattr(other[0], surface).wkb


def test_a_failure_of_sumo_is_one_line_with_its_cause(tmp_path):
    with pytest.raises(SomError, match=r"^SUMO's sumo failed: .*missing\.xml.*$"):
        run_program("sumo", {"net-file": tmp_path / "missing.xml"})
