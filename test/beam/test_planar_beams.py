"""The default scheme with a planar millimetre-wave array and a dual-polarised CSI panel."""

import numpy as np
import pytest
from driving import TIMES, driving, frames, predicted
from helpers import EXACT_SITE, RSU_SITE, SECOND, changed, csi, ns
from panels import ARRAYS, heard

from som_ros.beam.elevation import ElevationModel
from som_ros.beam.scheme import Estimate
from som_ros.beam.sweeps import Sweeps
from som_ros.calibration.procedure import calibrate
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.messages import BeamReport, Event, Status
from som_ros.graph.graphs import rsu_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.radio.arrays import direction_to, from_sines
from som_ros.radio.codebook import Codebook
from som_ros.radio.metrics import decibels
from som_ros.recording.bag import Bag, write_bag


def site_with(panel="4 by 2, both slants", **fields):
    rsu = RSU_SITE.rsu.model_dump()
    planar = rsu["beam_array"] | {"antennas": 128, "rows": 8, "beams": 32, "elevation_beams": 8}
    sub6 = {key: value for key, value in rsu["csi_array"].items() if key != "antennas"} | ARRAYS[panel]
    return changed(EXACT_SITE, "rsu", beam_array=planar | fields, csi_array=sub6 | fields)


SITE = site_with()
ARRAY, CODEBOOK = SITE.rsu.beam_array.pose, Codebook.of(SITE.rsu.beam_array)
NEAR, FAR = driving(-8, 7, 8), driving(-12, 25, 12)


def soundings(course, times, site=SITE, name="car", wiring=lambda response: response):
    rng, array = np.random.default_rng(0), site.rsu.csi_array
    for time in times:
        direct = direction_to(array.pose, course(time))
        paths = [(direct, 0, 1), (from_sines(0.3 - direct[1] / 2, 0.1), 90e-9, 0.3)]
        response = wiring(heard(rng, array, paths, 25, csi(np.ones((32, 8))).subcarriers))
        yield Event(topics.CSI, ns(time), csi(response, ns(time), name))


def gains_of(beam, course, array=ARRAY):
    return CODEBOOK.gains_towards(direction_to(array, course((beam.target_ns - ns(0)) / SECOND)))


def loss_db(beams, course, array=ARRAY, probes=1):
    gains = [(gains_of(beam, course, array), beam.beams[:probes]) for beam in beams[5:]]
    return np.mean([decibels(every.max() / every[tried].max()) for every, tried in gains])


@pytest.mark.parametrize("course", [NEAR, FAR])
def test_the_position_picks_the_row(course):
    beams = predicted(frames([course], TIMES), soundings(course, TIMES), site=SITE)
    assert loss_db(beams, course) < 0.2
    assert all(gains_of(beam, course).argmax() in beam.beams[: beam.probes] for beam in beams[5:])
    assert np.mean([beam.probes for beam in beams[5:]]) < 4


@pytest.mark.parametrize("course", [NEAR, FAR])
def test_without_a_range_the_probes_cover_the_rows_that_the_road_has(course):
    beams = predicted(soundings(course, TIMES), site=SITE)[5:]
    assert np.isnan(beams[-1].position).all()
    assert all(gains_of(beam, course).argmax() // 32 in beam.beams[: beam.probes] // 32 for beam in beams)
    assert max(beam.probabilities[0] for beam in beams) < 0.7


@pytest.mark.parametrize("roll", [0, 0.2, np.pi])
def test_the_roads_elevations_lie_at_an_antennas_height(roll):
    rsu = site_with(rpy=(roll, 0.25, 1.0)).rsu
    elevations = ElevationModel(rsu).of(Estimate(0.3, 0.01)).values
    rays = from_sines(np.sin(0.3), np.sin(elevations)) @ rsu.beam_array.pose.matrix.T
    assert (1.7 - rsu.beam_array.position[2]) / rays[-1, 2] == pytest.approx(100)
    assert (np.diff(rays[:, 2]) >= 0).all()


def probed(events, course, array, site):
    """Beams, each of whose first three is measured at its target time by an array at this pose."""
    rng, beams = np.random.default_rng(0), []

    def with_reports():
        for event in sorted(events, key=lambda event: event.time_ns):
            if event.topic == topics.CSI and beams and beams[-1].status != Status.INVALID:
                last, tried = beams[-1], beams[-1].beams[:3]
                powers = rng.normal(decibels(gains_of(last, course, array)[tried] + 0.003), 0.5)
                report = BeamReport(stamp_ns=last.target_ns, vehicle_id="car", beams=tried, powers_db=powers)
                yield Event(topics.REPORT, event.time_ns, report)
            yield event

    for event in Pipeline(site, rsu_graph(site, {}, {})[-2:]).run(with_reports()):
        beams += [event.message] * (event.topic == topics.BEAM)
    return beams


@pytest.mark.parametrize("course", [NEAR, FAR])
@pytest.mark.parametrize(("has_depth", "pitch", "yaw"), [(True, 0, 0), (True, 0.12, 0.05), (False, 0, 0)])
def test_reports_teach_the_angle_and_the_elevation(course, has_depth, pitch, yaw):
    true = ARRAY @ Pose.from_rpy((0, 0, 0), (0, pitch, yaw))
    events = [*frames([course], TIMES if has_depth else []), *soundings(course, TIMES)]
    site = changed(SITE, "rsu", beam_array=SITE.rsu.beam_array.model_dump() | {"rpy_accuracy": pitch / 2})
    alone, told = (
        loss_db(b, course, true) for b in (predicted(events, site=site), probed(events, course, true, site))
    )
    assert told < max(alone / 1.5, 0.1)


def test_scheme_sweeps_refuses_a_planar_array():
    with pytest.raises(SomError, match="scheme sweeps needs a beam_array that is one line"):
        Sweeps(SITE, None)


def calibrated(folder, site, written, wiring=lambda response: response):
    with write_bag(folder / "bag", written) as writer:
        for lap, way in enumerate([1, -1, 1, -1]):
            times, name = TIMES + 4 * lap, f"car{lap}"
            course = driving(-way * 12 * (1 + 4 * lap), 11 + 1.7 * way, 12 * way)
            seen = frames([lambda time, course=course: course(time) + [0.15, 0, 0]], times)
            for frame, sounding in zip(seen, soundings(course, times, site, name, wiring), strict=True):
                antenna = course((frame.time_ns - ns(0)) / SECOND)
                gains = CODEBOOK.gains_towards(direction_to(ARRAY, antenna))
                tried = np.argsort(-gains)[:4]
                powers = {"beams": tried, "powers_db": decibels(gains[tried] + 0.01)}
                report = BeamReport(stamp_ns=frame.time_ns, vehicle_id=name, **powers)
                for event in frame, sounding, Event(topics.REPORT, frame.time_ns, report):
                    writer.write(*event)
    return calibrate(Bag(folder / "bag"))


@pytest.mark.parametrize("panel", ["4 places, both slants", "4 by 2, both slants", "4 by 2, slant by slant"])
def test_calibration_mends_a_panel_and_a_planar_arrays_yaw(tmp_path, panel):
    site = site_with(panel)
    phases = np.exp(1j * np.random.default_rng(0).uniform(-3, 3, site.rsu.csi_array.antennas))

    def wiring(response):
        return phases * response.conj()[:, ::-1]

    rpy = np.add(site.rsu.beam_array.rpy, [0, 0, 0.05]).tolist()
    found = calibrated(tmp_path, site, site_with(panel, rpy=rpy, rpy_accuracy=0), wiring)
    rsu = found.site.rsu
    assert (rsu.csi_array.reversed, rsu.csi_array.conjugated) == (True, True)
    assert rsu.beam_array.rpy[2] == pytest.approx(site.rsu.beam_array.rpy[2], abs=0.015)
    for name in "csi_array", "beam_array":
        error = getattr(rsu, name).rpy[2] - getattr(site.rsu, name).rpy[2]
        assert (
            abs(error) < 2 * found.estimates[f"{name} yaw"].deviation < 2.01 * getattr(rsu, name).rpy_accuracy
        )
    mended = predicted(frames([FAR], TIMES), soundings(FAR, TIMES, site, wiring=wiring), site=found.site)
    assert loss_db(mended, FAR) < 0.2


def test_calibration_mends_an_uneven_array(tmp_path):
    site, phases = site_with("uneven line of 6"), np.array([0, 0.5, -0.4, 0.3, -0.5, 0.2])
    found = calibrated(tmp_path, site, site, lambda response: np.exp(1j * phases) * response)
    array = found.site.rsu.csi_array
    left, places = array.phase_offsets - phases, array.element_positions[:, 1]
    assert left == pytest.approx(np.polyval(np.polyfit(places, left, 1), places), abs=0.05)
    assert abs(found.estimates["beam_array yaw"].value - site.rsu.beam_array.rpy[2]) < 0.01
