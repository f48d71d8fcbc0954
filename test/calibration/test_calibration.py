"""`som calibrate` on known faults."""

import json
from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from helpers import RSU_SITE, SECOND, assert_refused, beams_in, changed, csi, ns, plane_waves

from som_ros.calibration.draft import Draft
from som_ros.calibration.findings import Calibration
from som_ros.calibration.levelling import level_cameras
from som_ros.calibration.procedure import calibrate
from som_ros.calibration.road import fit_road
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.messages import BeamReport, Csi, DepthFeatures, Event
from som_ros.core.sensors import CameraInfo, DepthImage, Odometry, Transforms
from som_ros.core.site import Source, load_site, save_site
from som_ros.graph.graphs import rsu_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.radio.arrays import angle_to
from som_ros.radio.codebook import Codebook
from som_ros.radio.metrics import decibels
from som_ros.recording.bag import Bag, write_bag

YAW = np.radians(3)
PHASES = np.exp(1j * np.random.default_rng(0).uniform(-np.pi, np.pi, 8))
# Its source makes every value count as exact, so each fault has one explanation.
EXACT = RSU_SITE.model_copy(update={"source": Source(kind="simulated")})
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


def beam_errors(site, wiring=lambda h: h, true=EXACT):
    """Those of one more pass in rad, and the deviations that the beams state."""
    events = drive([1], wiring=wiring, site=true)
    beams = beams_in(Pipeline(site, rsu_graph(site, {}, {})[-2:]).run(events))[5:]
    ahead = [[-12 + 12 * ((beam.target_ns - ns(0.1)) / SECOND) + 0.25, 12.7, 1.6] for beam in beams]
    errors = [beam.angle for beam in beams] - angle_to(true.rsu.beam_array.pose, np.array(ahead))
    return np.abs(errors), np.array([beam.angle_std for beam in beams])


def assert_found(found, name, right, within):
    one = found.estimates[name]
    assert abs(one.value - right) < min(2 * one.deviation, within)


@pytest.mark.parametrize(
    ("is_reversed", "is_conjugated", "spacing"),
    [(False, False, 0.5), (True, False, 0.4), (False, True, 0.5), (True, True, 0.55)],
)
def test_yaw_phases_and_wiring_are_undone(tmp_path, is_reversed, is_conjugated, spacing):
    def wiring(response):
        return PHASES * (response.conj() if is_conjugated else response)[:, :: -1 if is_reversed else 1]

    site = moved(EXACT, "csi_array", spacing=spacing)
    wrong = moved(site, "csi_array", rpy=(0, 0, YAW), reversed=True, phase_offsets=list(range(-4, 4)))
    found = calibrate(bag_of(drive(wiring=wiring, site=site), wrong, tmp_path))
    array = found.site.rsu.csi_array
    assert (bool(array.reversed), bool(array.conjugated)) == (is_reversed, is_conjugated)
    assert_found(found, "csi_array yaw", site.rsu.csi_array.rpy[2], YAW)
    misses = np.angle(np.exp(1j * np.array(array.phase_offsets)) / PHASES)
    assert np.angle(np.exp(1j * np.diff(misses, 2))) == pytest.approx(np.zeros(6), abs=0.06)
    errors, deviations = beam_errors(found.site, wiring, site)
    assert errors.mean() < YAW / 3 and (errors < 2 * deviations).all()


@pytest.mark.parametrize("degrees", [-30, 3, 30])
def test_an_exact_file_has_only_its_wrong_yaw_corrected(tmp_path, degrees):
    found = calibrate(bag_of(drive(), moved(EXACT, "csi_array", rpy=(0, 0, np.radians(degrees))), tmp_path))
    rsu = found.site.rsu
    assert_found(found, "csi_array yaw", EXACT.rsu.csi_array.rpy[2], 0.01)
    assert rsu.csi_array.rpy_accuracy == pytest.approx(found.estimates["csi_array yaw"].deviation, rel=0.01)
    assert rsu.model_copy(update={"csi_array": EXACT.rsu.csi_array}) == EXACT.rsu


def test_what_all_mounts_share_stays_in_their_accuracies_and_counts_once(tmp_path):
    """Nothing shows a turn of the whole pole. Three mounts of 0.03 rad each give it to 0.03 / sqrt(3)."""
    site = RSU_SITE
    for name, yaw in ("camera", 0), ("depth", 0), ("csi_array", 0.03), ("beam_array", -0.03):
        site = moved(site, name, rpy=(0, 0, yaw), rpy_accuracy=0.03, position_accuracy=0)
    site = changed(site, "rsu", camera=None)
    found = calibrate(bag_of(drive(beams=5), site, tmp_path))
    for name in "depth", "csi_array", "beam_array":
        assert_found(found, f"{name} yaw", getattr(RSU_SITE.rsu, name).rpy[2], 0.015)
        assert 0.03 / 3**0.5 < found.estimates[f"{name} yaw"].deviation < 0.025
        assert 0.03 / 3**0.5 < getattr(found.site.rsu, name).rpy_accuracy <= 0.03


def test_a_pure_ramp_is_not_taken_for_a_yaw(tmp_path):
    found = calibrate(bag_of(drive(wiring=lambda h: h * np.exp(0.5j * np.arange(8))), RSU_SITE, tmp_path))
    assert np.diff(found.site.rsu.csi_array.phase_offsets).mean() == pytest.approx(0.5, abs=0.05)


def test_without_echoes_conjugation_is_not_claimed(tmp_path):
    found = calibrate(bag_of(drive(wiring=np.conj, echo=0), RSU_SITE, tmp_path))
    assert "echoes" in found.not_estimated["csi_array conjugated"]
    assert (found.site.rsu.csi_array.reversed, found.site.rsu.csi_array.conjugated) == (True, None)


@pytest.mark.parametrize(("beams", "has_csi", "degrees"), [(64, True, 20), (3, True, -3), (5, False, -20)])
def test_reports_give_the_beam_arrays_yaw(tmp_path, beams, has_csi, degrees):
    events = (event for event in drive(beams=beams) if has_csi or event.topic != topics.CSI)
    found = calibrate(bag_of(events, moved(EXACT, "beam_array", rpy=(0, 0, np.radians(degrees))), tmp_path))
    assert_found(found, "beam_array yaw", EXACT.rsu.beam_array.rpy[2], 0.01)


@pytest.mark.parametrize("seconds", [0.4, 0.9, -0.6])
def test_a_late_clock_is_added_to_the_stated_offset(tmp_path, seconds):
    site = changed(RSU_SITE, "rsu", clock_offsets={"csi": 0.1})
    found = calibrate(bag_of(late(drive(), seconds), site, tmp_path))
    assert_found(found, "csi clock", seconds, 0.06)
    assert not found.site.rsu.csi_array.reversed
    wanted = {"csi": found.estimates["csi clock"].value, "depth": 0}
    assert found.site.rsu.clock_offsets == pytest.approx(wanted, abs=0.005)


def test_a_further_array_is_corrected_under_its_own_name(tmp_path):
    def events():
        for event in drive():
            yield event
            if event.topic == topics.CSI:
                response = event.message.response.reshape(-1, 8)[:, ::-1].ravel()
                yield Event("side/csi", event.time_ns, replace(event.message, response=response))

    side = moved(EXACT, "csi_array", rpy=(0, 0, 0.2)).rsu.csi_array.model_dump()
    found = calibrate(bag_of(events(), changed(EXACT, "rsu", other_csi_arrays={"side": side}), tmp_path))
    rsu = found.site.rsu
    assert (rsu.csi_array.reversed, rsu.other_csi_arrays["side"].reversed) == (None, True)
    assert_found(found, "side yaw", EXACT.rsu.csi_array.rpy[2], 0.02)
    assert rsu.other_csi_arrays["side"].rpy[2] == pytest.approx(found.estimates["side yaw"].value, abs=1e-5)


def test_a_mount_from_tf_stays_relative_to_it(tmp_path):
    pose = moved(EXACT, "csi_array", rpy=(0, 0, YAW)).rsu.csi_array.pose
    links = Transforms(stamp_ns=0, links=(Odometry(stamp_ns=0, frame="map", child_frame="sub6", pose=pose),))
    site = changed(EXACT, "rsu", csi_array={"frame": "sub6", "antennas": 8, "carrier": 3.5e9})
    found = calibrate(bag_of([Event("tf_static", ns(0), links), *drive()], site, tmp_path)).site.rsu.csi_array
    assert found.frame == "sub6"
    assert (pose @ found.pose).matrix == pytest.approx(EXACT.rsu.csi_array.pose.matrix, abs=0.01)


def knocked(turn=0.25, pairs=4):
    turned = list(drive([1, -1] * pairs, site=moved(EXACT, "csi_array", rpy=(0, 0, turn))))
    return [*list(drive([1, -1] * pairs))[: len(turned) // 2], *turned[len(turned) // 2 :]]


def with_a_mirror_image(events):
    for event in events:
        if isinstance(seen := event.message, DepthFeatures):
            cuboids, array = seen.cuboids[[0, 0]], EXACT.rsu.csi_array.pose.position
            cuboids[:, 0] += 0.25  # The antenna's place.
            cuboids[1, :2] = array[:2] + [-1.25, 1.28] * (cuboids[1, :2] - array[:2])
            event = event._replace(message=replace(seen, cuboids=cuboids))
        yield event


def late(events, seconds):
    for topic, time_ns, message in events:
        yield Event(
            topic,
            time_ns,
            replace(message, stamp_ns=time_ns + round(seconds * SECOND) * (topic == topics.CSI)),
        )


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
        (lambda: late(drive(), 1.6), "check the clocks"),
        (lambda: late(drive(), 37), "another clock"),
        (knocked, "bad fit"),
        (lambda: knocked(np.radians(5), 20), "degrees against the other sensors"),
        (lambda: mirrored_reports(drive(beams=5)), "check the codebook"),
        (lambda: with_a_mirror_image(drive([1] * 4, reach=6)), "mirrored bearings"),
        (lambda: drive([1, 1], reach=0), "no vehicle drove"),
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
    assert printed.keys() == {"site", "estimates", "residuals", "not_estimated", "notes"}
    assert printed["estimates"]["depth height"]["was"] == pytest.approx(right.depth.position[2] + 1.5)
    assert abs(found.csi_array.rpy[2] - right.csi_array.rpy[2]) < min(2 * yaw["deviation"], YAW)
    assert "detector: ../models/yolo.onnx" in (text := output.read_text())
    assert_refused(som(*command), "exists already")
    assert output.read_text() == text


def test_a_guessed_depth_mount_is_levelled_though_its_accuracy_covers_its_error(street):
    guess = {"position_accuracy": 2.0, "rpy_accuracy": 0.4}
    bag = copy(street)
    bag.site = moved(street.site, "depth", position=(0, 0, 1), rpy=(0, -0.3, 0), **guess)
    draft = Draft(bag)
    level_cameras(bag, draft, Calibration(bag.site))
    assert draft.mount("depth").rpy == pytest.approx(street.site.rsu.depth.rpy, abs=0.002)


def test_the_table_has_estimates_residuals_and_omissions(som, tmp_path):
    wrong = moved(EXACT, "csi_array", rpy=(0, 0, YAW))
    _, out, _ = som("calibrate", bag_of(drive(), wrong, tmp_path).path)
    was, estimate, _ = map(float, out.splitlines()[1].removeprefix("csi_array yaw").split()[::2])
    assert (was, estimate) == pytest.approx((93, 90), abs=0.3)
    assert "bearings" in out
    assert "Not estimated: beam_array yaw" in out
