import numpy as np
import pytest

from som_ros.core.errors import SomError

shapely = pytest.importorskip("shapely")

from som_ros.sim.junction.bodies import footprints  # noqa: E402
from som_ros.sim.junction.interaction import read_tracks  # noqa: E402
from som_ros.sim.junction.tracks import replay_tracks  # noqa: E402

HEADER = "track_id,frame_id,timestamp_ms,agent_type,x,y,vx,vy,psi_rad,length,width"
MIDDLE = 1000 + 500j


def rows(name, first, places, kind="car", size="4.5,1.8"):
    """At 10 Hz, of complex places about MIDDLE. A size of None leaves the heading out too."""
    lines = []
    for frame, place, speed in zip(
        range(first, 10**6), places + MIDDLE, 10 * np.gradient(places), strict=False
    ):
        motion = f"{place.real:.3f},{place.imag:.3f},{speed.real:.3f},{speed.imag:.3f}"
        shape = f"{np.angle(speed):.3f},{size}" if size else ",,"
        lines.append(f"{name},{frame},{100 * frame},{kind},{motion},{shape}")
    return lines


def straight(heading, right=1.75, start=-50, step=1.0, count=100):
    return (start + step * np.arange(count) - 1j * right) * np.exp(1j * heading)


def crossing():
    """Twelve cars, from each side in turn. The western street is the longest."""
    return [
        line
        for i, (start, count) in enumerate([(-70, 120), (-50, 100), (-50, 120), (-50, 100)] * 3)
        for line in rows(i + 1, 1 + 20 * i, straight(i * np.pi / 2, start=start, count=count))
    ]


@pytest.fixture
def replay(tmp_path):
    def run(lines, frames=50, seed=0, header=HEADER):
        (path := tmp_path / "tracks.csv").write_text("\n".join([header, *lines]) + "\n")
        return replay_tracks(path, frames, np.random.default_rng(seed))

    return run


def summary(trips):
    return [(t.name, t.first_frame, t.vehicle.kind, (t.places.round(2) + 0).tolist()) for t in trips]


def assert_on_the_road(roads, trips):
    assert trips
    for trip in trips:
        assert shapely.covers(roads.carriageway, footprints(trip.places, *trip.vehicle.size[:2])).all()


def test_motion_is_as_recorded_about_the_crossing(replay):
    roads, trips = replay(crossing())
    for trip in trips:
        heading = (int(trip.name.removeprefix("track")) - 1) * np.pi / 2
        own = (trip.places[:, :2] @ [1, 1j]) * np.exp(-1j * heading)
        assert np.diff(own) == pytest.approx(1, abs=0.002)
        assert own.imag == pytest.approx(-1.75, abs=1.0)
        assert np.cos(trip.places[:, 2] - heading) == pytest.approx(1)
        assert trip.vehicle.size[:2].tolist() == [4.5, 1.8]
    assert min(t.first_frame for t in trips) == -15
    assert max(t.first_frame + len(t.places) for t in trips) == 50 + 15
    assert_on_the_road(roads, trips)


def test_the_road_is_the_whole_files_with_a_footway_and_lanes(replay):
    (roads, early), (again, late) = (replay(crossing(), seed=seed) for seed in (0, 1))
    assert summary(early) != summary(late)
    assert roads.carriageway.equals(again.carriageway)
    assert roads.carriageway.geom_type == "Polygon"
    assert shapely.get_num_coordinates(roads.carriageway) < 80
    assert roads.footway.intersection(roads.carriageway).area < 0.01
    assert shapely.contains_xy(roads.carriageway, [30, 100, 30], [0, 0, 5]).tolist() == [True, True, False]
    assert shapely.contains_xy(roads.footway, [30, 30], [5, 9]).tolist() == [True, False]
    assert len(roads.lanes) == 8
    for lane in roads.lanes:
        first, last = lane[[0, -1]] @ [1, 1j]
        assert (first / (last - first)).imag < 0  # It keeps to the right, as the cars did.
        assert min(abs(first), abs(last)) > 14


def test_a_roundabout_keeps_its_island(replay):
    ring = 16 * np.exp(1j * np.linspace(0.6, np.pi - 0.6, 35))
    way = np.r_[np.linspace(60 + 2j, 21 + 2j, 40), np.linspace(20 + 2j, ring[0], 10)[:-1], ring[:17]]
    way = np.r_[way, ring[17], -way[::-1].conj()]
    roads, trips = replay([line for i in range(8) for line in rows(i, 20 * i, way * 1j**i)])
    (island,) = roads.carriageway.interiors
    assert shapely.Polygon(island).area == pytest.approx(np.pi * 14**2, rel=0.15)
    assert shapely.Point(0, 0).distance(island.centroid) < 16
    assert_on_the_road(roads, trips)


def test_a_highway_has_no_crossing_but_an_origin_on_the_road(replay):
    lanes = [straight(0.3, 3.6 * (i % 3), step=2.5, count=60) for i in range(12)]
    roads, trips = replay([line for i, lane in enumerate(lanes) for line in rows(i, 10 * i, lane)])
    assert shapely.contains_xy(roads.carriageway, 0, 0)
    assert len(roads.lanes) == 6
    assert_on_the_road(roads, trips)


def test_a_window_is_never_an_empty_stretch(replay):
    lines = rows(1, 1, straight(0)) + rows(2, 5000, straight(np.pi))
    for seed in range(8):
        (trip,) = replay(lines, seed=seed)[1]
        assert min(trip.first_frame + len(trip.places), 50) - max(trip.first_frame, 0) > 35


@pytest.mark.parametrize(
    ("agent_type", "size", "step", "kind"),
    [
        ("car", "3.9,1.7", 1, "hatchback"),
        ("car", "5.8,2.1", 1, "van"),
        ("car", "11.5,2.5", 1, "bus"),
        ("car", "16,2.5", 1, "lorry"),
        ("Truck", "11.5,2.5", 1, "lorry"),
        ("pedestrian/bicycle", None, 0.14, "pedestrian"),
        ("pedestrian/bicycle", None, 0.5, "cyclist"),
    ],
)
def test_the_body_follows_from_size_type_and_speed(replay, agent_type, size, step, kind):
    other = rows("P1", 1, straight(2, 20, step=step), agent_type, size)
    roads, (_, trip) = replay(rows(1, 1, straight(0)) + other, frames=100)
    assert (trip.name, trip.vehicle.kind) == ("trackP1", kind)
    assert trip.places[:, 2] == pytest.approx(2, abs=0.01)
    surface = roads.carriageway if size else roads.footway
    assert shapely.contains_xy(surface, *trip.places[0, :2])


def test_the_order_of_rows_and_columns_and_repeated_rows_change_nothing(replay):
    def turned(line):
        cells = line.split(",")
        return ";".join(["note", *cells[:3:-1], cells[2], cells[0]])

    lines = [turned(line) for line in crossing()[::-1] + crossing()[:30]]
    assert summary(replay(lines, header=turned(HEADER))[1]) == summary(replay(crossing())[1])


def test_short_gaps_are_bridged_and_long_ones_part_a_track(replay):
    lines = rows(1, 1, straight(0))
    lines[10] = "1,11,1100,car,NaN,NaN,NaN,NaN,NaN,4.5,1.8"
    lines[12] = lines[12].replace("0.000,4.5", "3.141,4.5")
    _, (first, second) = replay(lines[:20] + lines[25:40] + lines[70:], frames=100)
    assert (first.name, first.first_frame, second.name, second.first_frame) == ("track1", 0, "track1_2", 70)
    assert np.diff(first.places, axis=0) == pytest.approx(np.tile([1, 0, 0], (39, 1)), abs=0.002)


def test_other_rates_are_resampled(replay):
    _, (trip,) = replay(rows(1, 1, straight(0))[::5], frames=96)
    assert np.diff(trip.places[:, 0]) == pytest.approx(np.ones(95))


def test_cases_are_separate_clips_on_one_road(replay):
    lines = [
        f"{i}.0,{line}" for i in (1, 2) for line in rows(1, 1, straight(i * np.pi / 2, start=-20, count=40))
    ]
    roads, (trip,) = replay(lines, frames=40, header="case_id," + HEADER)
    assert len(trip.places) == 40
    assert shapely.contains_xy(roads.carriageway, [15, 0], [0, 15]).all()
    with pytest.raises(SomError, match=r"longest case of .* has 40 frames"):
        replay(lines, frames=41, header="case_id," + HEADER)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([], "no row with a position"),
        (rows(1, 1, straight(0, count=49)), "has 49 frames at 10 Hz, fewer than the 50"),
        (rows("P1", 1, straight(0), "pedestrian/bicycle", None), "no track of a motor vehicle"),
        (rows(1, 1, straight(0)) + rows(1, 1, straight(1)), "track 1 is in two places at once"),
        (rows(1, 1, straight(0, step=15)), "track 1 leaps 15 m in 0.1 s"),
        (rows(1, 1, straight(0)) + rows(2, 1, straight(0, 5000)), "over the limit of 2000 m"),
        (rows(1, 1, straight(0)) + rows(2, 900_000, straight(0)), "over the limit of 86400 s"),
        (["1,1,100,car,1,2,0,0,90,4.5,1.8"], "line 2: psi_rad is 90"),
        (["1,1,100,car,1,2,0,0,0,450,180"], "line 2: length is 450"),
        (["1,1,100,car,inf,2,0,0,0,4.5,1.8"], "line 2: x or y is over"),
        (["1,1,100,car,1,2"], "line 2 has 6 values"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(replay, lines, cause):
    with pytest.raises(SomError, match=cause):
        replay(lines)


def test_real_vehicles_stay_on_the_road_laid_for_them(real_data):
    path = real_data / "tracks" / "crossing.csv"
    assert len(read_tracks(path)) == 196
    assert_on_the_road(*replay_tracks(path, 2900, np.random.default_rng(0)))
