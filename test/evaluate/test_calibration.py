"""`som calibrate` and the running unit's watch, on known faults."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import RSU_SITE, assert_refused, beams_in, changed, csi, ns, plane_waves

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.messages import BeamReport, Csi, DepthFeatures, Event, Status
from som_ros.core.sensors import CameraInfo, DepthImage, Odometry, Transforms
from som_ros.core.site import load_site, save_site
from som_ros.evaluate.calibration.procedure import calibrate
from som_ros.evaluate.calibration.road import fit_road
from som_ros.graph.graphs import rsu_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.radio.arrays import angle_to
from som_ros.radio.codebook import Codebook
from som_ros.radio.metrics import decibels
from som_ros.recording.bag import Bag, write_bag

YAW = np.radians(3)
PHASES = np.exp(1j * np.random.default_rng(0).uniform(-np.pi, np.pi, 8))
CODEBOOK = Codebook.of(RSU_SITE.rsu.beam_array)


def moved(site, name, position=(0, 0, 0), rpy=(0, 0, 0), **fields):
    mount = getattr(site.rsu, name)
    pose = {"position": np.add(mount.position, position).tolist(), "rpy": np.add(mount.rpy, rpy).tolist()}
    return changed(site, "rsu", **{name: mount.model_dump() | pose | fields})


def drive(ways=(1, -1, 1, -1), *, wiring=lambda h: h, echo=0.4, beams=0, site=RSU_SITE, reach=12, pace=0.7):
    """One car's passes, with its antenna 0.25 m ahead of its roof's middle, and a stranger against it."""
    rng, array, time = np.random.default_rng(1), site.rsu.csi_array, 0.0
    for lap, way in enumerate(ways):
        for x in way * np.linspace(-reach, reach, 21):
            stamp_ns, name = ns(time := time + 0.1), f"car{lap}"
            roofs = np.array([[x, 11 + 1.7 * way, 1.5], [5 * way - pace * x, 11 - 5 * way, 1.5]])
            antenna = roofs[0] + [0.25 * way, 0, 0.1]
            seen = DepthFeatures(
                stamp_ns=stamp_ns,
                roofs=roofs + rng.normal(0, 0.03, (2, 3)),
                cuboids=np.column_stack([roofs * [1, 1, 0.5], np.tile([4.5, 1.8, 1.5, 0], (2, 1))]),
                foreground=np.ones(2),
                clipped=np.zeros(2, np.uint8),
            )
            yield Event(topics.DEPTH_FEATURES, stamp_ns, seen)
            sine = np.sin(angle_to(array.pose, antenna))
            response = plane_waves([(sine, 0, 1), (0.3 - sine / 2, 90e-9, echo)], spacing=array.spacing)
            response = wiring(response + rng.normal(0, 0.03, (32, 8, 2)) @ [1, 1j])
            yield Event(topics.CSI, stamp_ns, csi(response, stamp_ns, name))
            if beams:
                gains = CODEBOOK.gains(angle_to(site.rsu.beam_array.pose, antenna[None]))[0]
                tried = np.argsort(-gains)[:beams]
                powers = rng.normal(decibels(gains[tried] + 0.01), 1.0)
                report = BeamReport(stamp_ns=stamp_ns, vehicle_id=name, beams=tried, powers_db=powers)
                yield Event(topics.REPORT, stamp_ns, report)
        time += 1.5


def bag_of(events, site, folder):
    with write_bag(folder / "bag", site) as writer:
        for event in events:
            writer.write(*event)
    return Bag(folder / "bag")


def beams_of(events, site):
    return beams_in(Pipeline(site, rsu_graph(site, {}, {})[-2:]).run(events))


def degrees_apart(beams, others):
    return np.degrees(np.mean([abs(a.angle - b.angle) for a, b in zip(beams, others, strict=True)]))


@pytest.mark.parametrize(
    ("is_reversed", "is_conjugated", "spacing"),
    [(False, False, 0.5), (True, False, 0.4), (False, True, 0.5), (True, True, 0.55)],
)
def test_yaw_phases_and_wiring_are_undone(tmp_path, is_reversed, is_conjugated, spacing):
    def wiring(response):
        return PHASES * (response.conj() if is_conjugated else response)[:, :: -1 if is_reversed else 1]

    site = moved(RSU_SITE, "csi_array", spacing=spacing)
    wrong = moved(site, "csi_array", rpy=(0, 0, YAW), reversed=True, phase_offsets=list(range(-4, 4)))
    found = calibrate(bag_of(drive(wiring=wiring, site=site), wrong, tmp_path))
    array, yaw = found.site.rsu.csi_array, found.estimates["csi_array yaw"]
    assert (bool(array.reversed), bool(array.conjugated)) == (is_reversed, is_conjugated)
    assert abs(array.rpy[2] - site.rsu.csi_array.rpy[2]) < 2 * yaw.deviation < YAW
    mended = beams_of(drive([1], wiring=wiring, site=site), found.site)
    assert degrees_apart(mended, beams_of(drive([1], site=site), site)) < 0.15


def test_one_direction_is_owned_to_be_the_less_certain(tmp_path):
    both, one = (
        calibrate(bag_of(drive(ways, reach=6, pace=0), RSU_SITE, tmp_path / str(ways[1])))
        for ways in ([1, -1] * 2, [1] * 4)
    )
    assert one.estimates["csi_array yaw"].deviation > 1.5 * both.estimates["csi_array yaw"].deviation
    assert "both directions" in one.notes[-1]


def test_a_pure_ramp_is_not_taken_for_a_yaw(tmp_path):
    found = calibrate(bag_of(drive(wiring=lambda h: h * np.exp(0.5j * np.arange(8))), RSU_SITE, tmp_path))
    assert np.diff(found.site.rsu.csi_array.phase_offsets).mean() == pytest.approx(0.5, abs=0.03)


def test_without_echoes_conjugation_is_not_claimed(tmp_path):
    found = calibrate(bag_of(drive(wiring=np.conj, echo=0), RSU_SITE, tmp_path))
    assert "echoes" in found.not_estimated["csi_array conjugated"]
    assert (found.site.rsu.csi_array.reversed, found.site.rsu.csi_array.conjugated) == (True, None)


@pytest.mark.parametrize(("beams", "has_csi", "bound"), [(64, True, 0.2), (3, True, 0.2), (5, False, 0.6)])
def test_reports_give_the_beam_arrays_yaw(tmp_path, beams, has_csi, bound):
    events = (event for event in drive(beams=beams) if has_csi or event.topic != topics.CSI)
    wrong = moved(RSU_SITE, "beam_array", rpy=(0, 0, -YAW))
    found = calibrate(bag_of(events, wrong, tmp_path)).site.rsu.beam_array
    assert found.rpy == pytest.approx(RSU_SITE.rsu.beam_array.rpy, abs=np.radians(bound))


def test_a_mount_from_tf_stays_relative_to_it(tmp_path):
    pose = moved(RSU_SITE, "csi_array", rpy=(0, 0, YAW)).rsu.csi_array.pose
    links = Transforms(stamp_ns=0, links=(Odometry(stamp_ns=0, frame="map", child_frame="sub6", pose=pose),))
    site = changed(RSU_SITE, "rsu", csi_array={"frame": "sub6", "antennas": 8, "carrier": 3.5e9})
    found = calibrate(bag_of([Event("tf_static", ns(0), links), *drive()], site, tmp_path)).site.rsu.csi_array
    assert found.frame == "sub6"
    assert (pose @ found.pose).matrix == pytest.approx(RSU_SITE.rsu.csi_array.pose.matrix, abs=0.005)


def late(events):
    for topic, time_ns, message in events:
        yield Event(topic, time_ns, replace(message, stamp_ns=time_ns + 300_000_000 * (topic == topics.CSI)))


def mirrored_reports(events):
    for event in events:
        is_report = event.topic == topics.REPORT
        yield (
            event._replace(message=replace(event.message, beams=63 - event.message.beams))
            if is_report
            else event
        )


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        (lambda: drive(wiring=lambda h: h[:, [0, 1, 5, 3, 4, 2, 6, 7]]), "antennas are in order"),
        (lambda: drive(wiring=lambda h: h * (np.arange(8) != 5)), "antenna 5 of the CSI is silent"),
        (lambda: drive(wiring=lambda h: h[:, :4]), "4 antennas"),
        (lambda: late(drive()), "bad fit"),
        (lambda: mirrored_reports(drive(beams=5)), "check the codebook"),
        (lambda: drive([1] * 4, reach=6), "mirrored bearings"),
        (lambda: drive(reach=1), "no vehicle drove"),
    ],
)
def test_a_bad_fit_is_refused_and_nothing_written(som, tmp_path, events, cause):
    bag = bag_of(events(), RSU_SITE, tmp_path)
    assert_refused(som("calibrate", bag.path, "-o", tmp_path / "new.yaml"), cause)
    assert not (tmp_path / "new.yaml").exists()


def test_the_road_is_told_from_a_larger_facade_and_a_raised_pavement():
    info = CameraInfo(stamp_ns=0, width=160, height=90, intrinsics=np.array([80, 80, 79.5, 44.5]))
    pixels = np.stack(np.meshgrid(range(160), range(90)), -1)
    x, _, z = np.moveaxis(info.rays(pixels) @ Pose.from_rpy((0, 0, 0), (0.05, 0.3, 0)).matrix.T, 2, 0)
    road = 5 / np.maximum(-z, 1e-6)
    metres = np.minimum(np.where(road * x > 11, road * 4.85 / 5, road), 13 / x).astype(np.float32)
    found = fit_road([DepthImage(stamp_ns=0, metres=metres)], info, 0.0)
    assert (np.abs(found.stance - [5, 0.05, 0.3]) < 2 * found.deviations).all()
    assert (found.deviations < [0.02, 0.002, 0.002]).all()
    with pytest.raises(SomError, match="no plane below"):
        fit_road([DepthImage(stamp_ns=0, metres=(4 / x).astype(np.float32))], info, 0.0)


def test_the_command_mends_a_ray_traced_street_without_its_truth(som, street, tmp_path):
    site = moved(street.site, "csi_array", rpy=(0, 0, YAW))
    for name in "camera", "depth":
        site = moved(site, name, position=(0, 0, 1.5), rpy=(0.1, -2 * site.rsu.depth.rpy[1], 0))
    with write_bag(tmp_path / "bag", street.site) as writer:
        for record in street.records(street.types.keys() - {topics.CSI, topics.TRUTH_VEHICLES}):
            writer.copy(record)
        for one in street.read(topics.CSI, Csi):
            response = (PHASES * one.response.reshape(-1, 8).conj()).ravel()
            writer.write(topics.CSI, one.stamp_ns, replace(one, response=response))
    save_site(changed(site, "rsu", detector="models/yolo.onnx"), tmp_path / "wrong.yaml")
    output = tmp_path / "elsewhere" / "site.yaml"
    command = "calibrate", tmp_path / "bag", "--site", tmp_path / "wrong.yaml", "-o", output

    status, out, _ = som(*command, "--json")
    printed, found, right = json.loads(out), load_site(output).rsu, street.site.rsu
    assert (status, list(printed["not_estimated"])) == (0, ["beam_array yaw"])
    for name in "camera", "depth":
        assert getattr(found, name).position == pytest.approx(right.depth.position, abs=0.02)
        assert getattr(found, name).rpy == pytest.approx(right.depth.rpy, abs=0.002)
    assert (found.csi_array.conjugated, found.csi_array.reversed) == (True, None)
    yaw = printed["estimates"]["csi_array yaw"]
    assert abs(found.csi_array.rpy[2] - right.csi_array.rpy[2]) < 2 * yaw["deviation"] < YAW
    assert "detector: ../models/yolo.onnx" in (text := output.read_text())
    assert_refused(som(*command), "exists already")
    assert output.read_text() == text


def test_the_table_has_estimates_residuals_and_omissions(som, tmp_path):
    wrong = moved(RSU_SITE, "csi_array", rpy=(0, 0, YAW))
    _, out, _ = som("calibrate", bag_of(drive(), wrong, tmp_path).path)
    was, estimate, _ = map(float, out.splitlines()[1].removeprefix("csi_array yaw").split()[::2])
    assert (was, estimate) == pytest.approx((93, 90), abs=0.2)
    assert "bearings" in out
    assert "Not estimated: beam_array yaw" in out


@pytest.mark.parametrize(("name", "words"), [("csi_array", "CSI's bearings"), ("beam_array", "beam reports")])
def test_a_knocked_array_is_noticed_but_not_at_once(name, words):
    beams = beams_of(drive([1, -1] * 3, beams=5), moved(RSU_SITE, name, rpy=(0, 0, YAW)))
    assert not any("calibrating" in beam.reason for beam in beams[:40])
    assert beams[-1].status == Status.DEGRADED
    assert "needs calibrating" in beams[-1].reason
    assert words in beams[-1].reason


@pytest.mark.parametrize("ways", [[1] * 8, [1, -1] * 4])
def test_an_antenna_off_the_middle_of_its_roof_raises_no_alarm(ways):
    assert not any("calibrating" in beam.reason for beam in beams_of(drive(ways, beams=5), RSU_SITE))


def test_the_alarm_ends_when_the_array_is_put_back():
    knocked = list(drive([1, -1] * 3, site=moved(RSU_SITE, "csi_array", rpy=(0, 0, YAW))))
    beams = beams_of([*knocked, *list(drive([1, -1] * 8))[len(knocked) :]], RSU_SITE)
    assert any("calibrating" in beam.reason for beam in beams)
    assert "calibrating" not in beams[-1].reason
