"""Beams that follow paths: a car stands 30 m before the pole, and a lorry drives between them."""

import numpy as np
import pytest
from helpers import changed, ns, scan, wall
from traffic import EXACT, Car, Pole, passing

from som_ros.beam.geometric import Geometric
from som_ros.beam.indirect import SurfaceBiases
from som_ros.beam.traced import Traced
from som_ros.core.messages import BeamReport, CsiFeatures
from som_ros.core.reasons import ReasonCode
from som_ros.core.sensors import Detections3D
from som_ros.radio.arrays import direction_to
from som_ros.radio.codebook import Codebook
from som_ros.radio.patterns import gain_of, patterns_of

SITE = changed(EXACT, "rsu", camera=None, detections={"detections": None})
ARRAY, CODEBOOK = SITE.rsu.beam_array, Codebook.of(SITE.rsu.beam_array)
CAR = Car("car", -8, 30, 0, 8, acceleration=-4, bias=(0, 0))  # It halts at x = 0 after 2 s.
ANTENNA = CAR.at(9)
LENGTH, SPEED, ONSET = 7.0, 8.0, 4.05  # The lorry's front reaches the ray then.
END = ONSET + LENGTH / SPEED
WALL_X = 16.0
DIRECT, ECHO = (
    int(CODEBOOK.gains_towards(direction_to(ARRAY.pose, place)).argmax())
    for place in (ANTENNA, ANTENNA + [2 * WALL_X, 0, 0])
)
RANGE = np.linalg.norm(ANTENNA - ARRAY.position)
FREE_DB = 10 * np.log10(32) - 20 * np.log10(4 * np.pi * 28e9 / 3e8 * RANGE)


def lorry(time, height=3.4):
    return [SPEED * (time - ONSET) - LENGTH / 2, 24, height / 2, LENGTH, 2.5, height, 0]


class Street(Pole):
    def __init__(self, blocker=lorry, scheme=Traced, *, sees=True, has_wall=False):
        super().__init__(SITE, SITE, scheme)
        self.blocker, self.sees, self.has_wall, self.estimates = blocker, sees, has_wall, {}

    def until(self, end, each=lambda street, time: None):
        for time in np.arange(len(self.estimates), round(10 * end) + 1) / 10:
            rows = [[*CAR.pose(time).position[:2], 0.75, 4.5, 1.8, 1.5, 0]]
            rows += [self.blocker(time)] if self.blocker else []
            if self.sees:
                found = {"cuboids": np.array(rows), "deviations": np.full(len(rows), 0.05)}
                self.scheme.sense("detections", Detections3D(stamp_ns=ns(time), **found))
            if self.has_wall and round(10 * time) % 5 == 0:
                points = wall((WALL_X, 0), (WALL_X, 40))
                self.scheme.survey("", scan("passer", (5, 12, 2), points, time))
            self.positions([CAR], time)
            each(self, time)
            self.estimates[round(time, 1)] = self.beam(CAR, time)[0]
        return self.estimates

    def measure(self, time, levels_db, *, absolute=True):
        """By beam, over the power of free space."""
        beams, powers_db = np.array(list(levels_db)), FREE_DB + np.array(list(levels_db.values()), float)
        self.scheme.report(
            BeamReport(
                stamp_ns=ns(time), vehicle_id="car", beams=beams, powers_db=powers_db, absolute=absolute
            )
        )


def is_near(beams, beam):
    return np.abs(np.asarray(beams) - beam) <= 1


@pytest.fixture(scope="module")
def passed():
    street = Street(has_wall=True)
    return street, street.until(6.5)


def test_a_lorry_is_announced_with_its_time_its_length_and_its_track(passed):
    street, beams = passed
    tracks = street.tracks(6.5)
    for time in 3.3, 3.5, 3.7:
        assert beams[time].blockage_probability > 0.5 and beams[time].los_probability > 0.8
        assert beams[time].blockage_time == pytest.approx(ONSET - time, abs=0.12)
        assert beams[time].blockage_duration == pytest.approx(END - ONSET, abs=0.25)
        assert beams[time].blocker_id == tracks.ids[tracks.cuboids[:, 3].argmax()]
    assert beams[4.4].los_probability < 0.3 and beams[4.4].blockage_time == 0
    assert beams[4.4].reason.codes == ReasonCode.BLOCKED
    for time in 2.5, 6.0:
        assert beams[time].blockage_probability < 0.2 and beams[time].los_probability > 0.8
        assert np.isnan(beams[time].blockage_time) and beams[time].blocker_id == -1 and not beams[time].reason


def test_in_the_shadow_a_probe_goes_to_the_wall_and_the_angle_stays_on_the_car(passed):
    _, beams = passed
    assert is_near(beams[2.5].ranking.beams[:2], DIRECT).all()
    assert is_near(beams[4.4].ranking.beams[:3], ECHO).any()
    assert is_near(beams[4.4].ranking.beams[:3], DIRECT).any()
    assert beams[4.4].angle == pytest.approx(beams[2.5].angle, abs=0.01)
    assert not is_near(Street().until(4.4)[4.4].ranking.beams[:3], ECHO).any()


def test_each_beam_has_a_power_which_is_that_of_free_space_until_the_cut(passed):
    _, beams = passed
    for beam in beams.values():
        assert len(beam.gains_db) == len(beam.gain_stds_db) == len(beam.ranking.beams)
    share = CODEBOOK.gains_towards(direction_to(ARRAY.pose, ANTENNA))[beams[2.5].ranking.beams[0]]
    assert beams[2.5].gains_db[0] == pytest.approx(FREE_DB + 10 * np.log10(share), abs=3)
    assert beams[4.4].gains_db.max() < FREE_DB - 6


def test_a_van_that_passes_under_the_ray_is_no_blockage():
    beams = Street(lambda time: lorry(time, height=1.8)).until(5.0)
    assert max(beam.blockage_probability for time, beam in beams.items() if time > 1) < 0.3


def test_the_antenna_is_the_one_that_geometric_finds(passed):
    straight = Street(scheme=Geometric).until(4.4)[4.4]
    assert passed[1][4.4].position == pytest.approx(straight.position)
    assert straight.ranking is None and np.isnan(straight.blockage_probability)


def test_a_blockage_that_no_sensor_saw_is_believed_and_so_is_its_end():
    def reports(street, time):
        street.measure(time, {DIRECT: -20 if 3 <= time < 4 else 0})

    beams = Street(None).until(5.0, reports)
    assert beams[2.9].los_probability > 0.9 and beams[5.0].los_probability > 0.9
    assert beams[3.9].los_probability < 0.5 and beams[3.9].blocker_id == -1
    assert beams[3.9].gains_db[0] < FREE_DB - 10


def test_powers_against_an_unknown_reference_show_no_blockage():
    def reports(street, time):
        street.measure(time, {DIRECT: -20, DIRECT + 3: -38}, absolute=False)

    beam = Street(None).until(3.0, reports)[3.0]
    assert beam.los_probability > 0.8 and beam.gains_db[0] == pytest.approx(FREE_DB, abs=3)


@pytest.mark.parametrize(("level_db", "is_first"), [(-6, True), (-40, False)])
def test_a_wall_is_taken_if_it_gives_what_was_expected_and_dropped_if_not(level_db, is_first):
    def reports(street, time):
        if time > ONSET:
            street.measure(
                time, {DIRECT: -22, ECHO - 1: level_db - 3, ECHO: level_db, ECHO + 1: level_db - 3}
            )

    beams = Street(has_wall=True).until(4.5, reports)[4.5].ranking.beams
    assert is_near(beams[0], ECHO) if is_first else not is_near(beams[:3], ECHO).any()


def test_one_dropout_does_not_steer_away_from_a_clear_link():
    beams = Street(None).until(3.6, lambda street, time: time == 3 and street.measure(time, {DIRECT: -120}))
    assert is_near(beams[3.2].ranking.beams[:3], DIRECT).any()


@pytest.mark.parametrize("offset_db", [-8, 8])
def test_the_reference_of_absolute_reports_is_learned_from_clear_links(offset_db):
    pole = Pole(SITE, SITE, Traced)

    def reports(cars, time):
        for car in cars:
            gains = CODEBOOK.gains_towards(direction_to(ARRAY.pose, car.at(time)))
            spread_db = 20 * np.log10(np.linalg.norm(car.at(time) - ARRAY.position) / RANGE)
            powers_db = FREE_DB - spread_db + 10 * np.log10([gains.max()]) + offset_db
            known = {"beams": np.array([gains.argmax()]), "powers_db": powers_db, "absolute": True}
            pole.scheme.report(BeamReport(stamp_ns=ns(time), vehicle_id=car.name, **known))

    pole.run(passing(25), 0, 25, "bodies", "positions", reports)
    assert float(pole.scheme.estimates()["report offset"].split()[0]) == pytest.approx(offset_db, abs=2)


def test_a_mark_on_a_surface_is_bounded_and_fades():
    surfaces, ids = SurfaceBiases(), np.array([7, 8])
    for _ in range(100):
        surfaces.learn(7, 0.0, -20.0)
    assert surfaces.biases_db(ids, 0.0).tolist() == [-15, 0]
    assert surfaces.biases_db(ids, 600.0) == pytest.approx([0, 0], abs=0.01)


def test_an_echo_in_the_csi_is_probed_in_a_shadow():
    def csi(street, time):
        places = CAR.at(time), CAR.at(time) * [-1, 1, 1] + [2 * WALL_X, 0, 0]
        direct, echo = (direction_to(SITE.rsu.csi_array.pose, place)[1] for place in places)
        paths = np.array([[direct, 0.002, 0, 0.3], [echo, 0.002, 45e-9, 0.7]])
        street.scheme.sense("csi", CsiFeatures(stamp_ns=ns(time), vehicle_id="car", paths=paths))

    assert is_near(Street().until(4.4, csi)[4.4].ranking.beams[:3], ECHO).any()


def test_a_pole_that_sees_no_blockers_says_so_and_never_claims_a_clear_path():
    street = Street(sees=False)
    beams = street.until(4.0, lambda street, time: street.measure(time, {DIRECT: -20 * (time > 3)}))
    assert np.isnan([beams[2.9].los_probability, beams[2.9].blockage_probability]).all()
    assert beams[4.0].los_probability < 0.5 < beams[4.0].blockage_probability
    assert "blockers" in street.scheme.estimates()
    seeing = Street()
    seeing.until(0.5)
    assert "blockers" not in seeing.scheme.estimates()


def test_a_lorry_that_only_a_neighbour_sees_is_announced():
    neighbour = Street()

    def share(street, time):
        neighbour.until(time)
        street.scheme.share("east", neighbour.tracks(time))

    beam = Street(None).until(3.6, share)[3.6]
    assert beam.blockage_probability > 0.5 and beam.blocker_id == -1
    assert beam.blockage_time == pytest.approx(ONSET - 3.6, abs=0.15)


def test_a_vehicle_that_is_forgotten_starts_afresh():
    street = Street(None)
    street.until(3.0, lambda street, time: street.measure(time, {DIRECT: -20}))
    street.scheme.forget("car")
    assert street.until(3.5)[3.5].los_probability > 0.8


def test_the_tabulated_patterns_are_the_codebooks():
    array = ARRAY.model_copy(update={"rows": 4, "beam_rows": 4})
    codebook, rng = Codebook.of(array), np.random.default_rng(0)
    gains = patterns_of(array, codebook).gains
    for sine, rise in rng.uniform(-0.7, 0.7, (20, 2)):
        exact = codebook.gains_towards(np.array([np.sqrt(1 - sine**2 - rise**2), sine, rise]))
        assert gain_of(gains, sine, rise, int(exact.argmax())) == pytest.approx(exact.max(), rel=0.12)
