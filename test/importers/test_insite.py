import json
import shutil

import airsim_files as scene
import numpy as np
import pytest
from insite_files import block

from som_ros.channel.truth import labelled
from som_ros.cli.main import main
from som_ros.core.errors import SomError
from som_ros.core.geometry import directions_of, unit
from som_ros.core.messages import Csi, PathTruth, VehicleTruth
from som_ros.importers.insite.p2m import read_paths
from som_ros.importers.insite.project import check_carrier
from som_ros.radio.arrays import angle_to, steering
from som_ros.recording.bag import Bag

FRAMES = 12
RADIO = "--carrier", "28e9", "--csi-carrier", "3.5e9", "--transform", scene.TRANSFORM
LEGEND = "".join(
    f"# {line}\n"
    for line in (
        *("path summary:", "<path number>", "<total interactions for path>", "<received power(dBm)>"),
        *("<phase(deg)>", "<time of arrival(sec)>"),
        *(f"<{end} {angle}(deg)>" for end in ("arrival", "departure") for angle in ("theta", "phi")),
        *("interactions summary:", "<cartesian locations of interactions>"),
    )
)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    root = tmp_path_factory.mktemp("AirSim")
    source, insite = scene.write_recording(root / "rec", FRAMES), scene.write_insite(root / "insite", FRAMES)
    assert main(["convert", "airsim", str(source), "--insite", str(insite), *RADIO, "-o", f"{root}/bag"]) == 0
    return Bag(root / "bag")


@pytest.fixture
def convert(som, whole, tmp_path):
    """Converts the log alone, with the runs in tmp_path/insite."""
    (source := tmp_path / "rec").mkdir()
    shutil.copy(whole.path.parent / "rec" / "airsim_rec.txt", source)
    shutil.copy(whole.path.parent / "settings.json", source)

    def run(*options):
        return som(
            "convert", "airsim", source, "--insite", tmp_path / "insite", "-o", tmp_path / "bag", *options
        )

    return run


def true_paths(frame):
    return list(scene.paths(*(scene.antenna(name, frame) for name in scene.CARS), 28e9))


def test_the_bag_scores_for_beams_and_channels(som, whole):
    scores = json.loads(som("eval", whole.path, "--json")[1])
    beam, channel = scores["beam"]["default"], scores["channel"]["default"]
    assert beam["samples"] >= 16 and beam["coverage"] == 1
    assert beam["angle_error_mean_rad"] < 0.01 and beam["rate_share"] > 0.98
    assert channel["samples"] == FRAMES and channel["coverage"] == channel["los_state_accuracy"] == 1
    assert (
        channel["gain_error_los_db"] < 1 and channel["pdp_overlap"] > 0.7 and channel["doppler_overlap"] > 0.9
    )


def test_truth_is_the_mirror_geometry_in_the_map(whole):
    truth = list(whole.read("truth/paths", PathTruth))[5]
    _, points, gains, delays = zip(*true_paths(5), strict=True)
    assert (truth.tx_id, truth.rx_id, truth.line_of_sight) == ("Car_1", "Car_2", True)
    assert truth.gains == pytest.approx(np.array(gains), rel=2e-3)
    assert truth.delays == pytest.approx(delays, rel=1e-5, abs=0)
    assert truth.points == pytest.approx(scene.to_enu([path[1] for path in points[1:]]), abs=1e-3)
    assert labelled(truth).tolist() == [True, True, True, False]
    before, after = (np.array([path[3] for path in true_paths(frame)]) for frame in (4.99, 5.01))
    assert truth.dopplers == pytest.approx((before - after) * 28e9 / 0.002, abs=2)
    vehicles = list(whole.read("truth/vehicles", VehicleTruth))[5]
    assert vehicles.vehicle_ids == ("Car_1", "Car_2")
    assert vehicles.antennas == pytest.approx(np.array([truth.tx_position, truth.rx_position]), abs=1e-3)


def test_csi_is_that_of_tracing_each_antenna(whole):
    csi, array = next(whole.read("csi", Csi)), whole.site.rsu.csi_array
    offsets = np.outer(np.arange(8), [0, scene.C / 3.5e9 / 2, 0])
    rx = scene.antenna(csi.vehicle_id, 0)
    expected = [
        sum(
            gain * np.exp(-2j * np.pi * csi.subcarriers * delay)
            for *_, gain, delay in scene.paths(tx, rx, 3.5e9)
        )
        for tx in scene.from_enu(array.pose.apply(offsets))
    ]
    expected = np.transpose(expected).ravel()
    # What is left is the curvature of the waves across the array.
    assert np.linalg.norm(csi.response - expected) < 0.2 * np.linalg.norm(expected)


@pytest.mark.parametrize("is_uplink", [False, True])
def test_steering_at_the_true_path_gives_full_gain(convert, whole, tmp_path, is_uplink):
    ends = [scene.MAST, scene.antenna("Car_1", 0)][:: -1 if is_uplink else 1]
    (insite := tmp_path / "insite").mkdir()
    lines = scene.p2m(ends[0], ends[1:], 3.5e9).replace("\n1 5\n", "\n1 1\n").splitlines()[:8]
    (insite / "a.paths.t001_01.r002.p2m").write_text("\n".join(lines))
    (insite / "runs.csv").write_text(
        f"run,receiver,stamp,vehicle\n.,1,{scene.START_MS},{'Pole' if is_uplink else 'Car_1'}"
    )
    shutil.copytree(whole.path.parent / "rec" / "images", tmp_path / "rec" / "images")
    assert convert("--carrier", "3.5e9", "--transform", scene.TRANSFORM)[0] == 0
    bag = Bag(tmp_path / "bag")
    (csi,) = bag.read("csi", Csi)
    angle = angle_to(bag.site.rsu.csi_array.pose, scene.to_enu(scene.antenna("Car_1", 0)))
    response = csi.response.reshape(-1, 8)[0]
    assert csi.vehicle_id == "Car_1" and angle > 0.5
    assert abs(np.vdot(steering(np.sin(angle), 8), response)) == pytest.approx(np.linalg.norm(response), 1e-4)


def test_a_missing_phase_comes_from_the_delay(convert, tmp_path):
    scene.write_insite(tmp_path / "insite", 1, phase=False)
    _, out, _ = convert(*RADIO, "--rsu", "Pole", "--tx-power", "20")
    (truth,) = Bag(tmp_path / "bag").read("truth/paths", PathTruth)
    assert truth.gains[0] == pytest.approx(true_paths(0)[0][2] * 10 ** (3 / 20), rel=0.02)
    assert "phases from the delays alone" in out and "lines of sight +3.0 dB" in out


def test_a_receiver_without_paths_and_a_mast_that_only_insite_knows(convert, som, tmp_path):
    mast, rows = np.array([-7.0, -4.0, 4.0]), ["Stamp;Vehicle;Run;Receiver"]  # Car_1 passes close by.
    for frame in range(8):
        (run := tmp_path / "insite" / f"run{frame:05}").mkdir(parents=True)
        text = scene.p2m(mast, [None if frame == 3 else scene.antenna("Car_2", frame)], 28e9)
        (run / "a.paths.t001_04.r002.p2m").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        rows.append(f"{scene.stamp_ms(frame)};Car_2;{frame};1")
    (tmp_path / "insite" / "runs.csv").write_text("\n".join(rows))
    _, out, _ = convert("--carrier", "28e9", "--transform", scene.TRANSFORM)
    bag = Bag(tmp_path / "bag")
    truths = list(bag.read("truth/paths", PathTruth))
    assert [len(truth.gains) for truth in truths] == [5, 5, 5, 0, 5, 5, 5, 5]
    assert truths[3].rx_position == pytest.approx(scene.to_enu(scene.antenna("Car_2", 3)), abs=1e-3)
    assert bag.site.rsu.beam_array.position == pytest.approx(scene.to_enu(mast), abs=1e-3)
    assert "skipped 1 CSI estimates of links without a path" in out and bag.count(["csi"]) == 7
    assert json.loads(som("eval", bag.path, "--json")[1])["beam"]["default"]["angle_error_mean_rad"] < 0.05


@pytest.mark.parametrize(
    ("old", "new", "options", "cause"),
    [
        ("", "", RADIO[:4], "--transform 1"),
        ("", "", (*RADIO[:5], "120,-40,-6,30"), "line 2: the paths end 7.9 m from Car_1"),
        ("", "", RADIO[2:], "--carrier"),
        (",1,1700000000300,Car_1", ",2,1700000000300,Car_1", RADIO, "m from Car_1"),
        ("run00003/sub6,1", "run00001/sub6,1", RADIO, "miss Car_1's antenna by 1.6 m"),
        ("1700000000300", "1700000009300", RADIO, "no pose at 1700000009300 ms"),
        ("Car_2", "Bus", RADIO, "no poses of Bus"),
        ("run00002/v2v,1", "run00002/v2v,7", RADIO, "has no receiver 7"),
        ("run00002/v2v", "run00002", RADIO, "several paths files"),
        ("run00002/v2v", "run9", RADIO, "no single run run9"),
        ("stamp", "time", RADIO, "no column stamp"),
    ],
)
def test_paths_that_do_not_fit_are_refused(convert, tmp_path, old, new, options, cause):
    table = scene.write_insite(tmp_path / "insite", 4) / "runs.csv"
    table.write_text(table.read_text().replace(old, new))
    status, _, err = convert(*options)
    assert status == 1 and cause in err and err.count("\n") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["insite", "rec"]


def test_a_project_beside_its_output_must_have_the_carrier(convert, tmp_path):
    setup = scene.write_insite(tmp_path / "insite", 1) / "run00000" / "model.setup"
    waveforms = (block("Waveform", f"CarrierFrequency {carrier:.3f}") for carrier in (3.5e9, 60e9))
    setup.write_text(block("project", *waveforms), newline="\r\n")
    assert "carrier of 3.5 or 60 GHz, not 28 GHz" in convert(*RADIO, "--rsu", "Pole")[2]
    assert convert("--carrier", "60e9", *RADIO[2:], "--rsu", "Pole")[0] == 0


def test_a_stated_power_is_not_taken_for_0_dbm(convert, tmp_path):
    (study := tmp_path / "insite" / "study").mkdir(parents=True)
    lines = (
        scene.p2m(scene.MAST, [scene.antenna("Car_1", 0)], 28e9).replace("\n1 5\n", "\n1 4\n").splitlines()
    )
    (study / "a.paths.t001_01.r002.p2m").write_text(LEGEND + "\n".join(lines[:4] + lines[8:]))
    (study.parent / "a.txrx").write_text(block("points", block("transmitter", "power 23.00000")))
    (study.parent / "runs.csv").write_text(f"run,receiver,stamp,vehicle\nstudy,1,{scene.START_MS},Car_1\n")
    options = "--carrier", "28e9", "--transform", scene.TRANSFORM
    assert "a power of 23 dBm" in convert(*options)[2]
    assert convert(*options, "--tx-power", "23")[0] == 0


def test_a_moving_transmitter_that_is_no_vehicle_is_refused(convert, tmp_path):
    insite = scene.write_insite(tmp_path / "insite", 3)
    text = scene.p2m(np.array([30.0, 5, 2]), [scene.antenna("Car_2", 1)], 28e9)
    next(insite.glob("run00001/v2v/*")).write_text(text)
    assert "its paths start at no vehicle" in convert(*RADIO)[2]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[: text.index("Tx-DS")], "was it cut short"),
        (lambda text: text[:-3], "different ends"),
        (lambda text: text.replace("Tx-DS-Rx", "Tx-Q-Rx"), "interaction 'Q'"),
        (lambda text: text.replace("Tx-DS-Rx", "Tx-Rx"), "expected Tx, 1 interactions and Rx"),
        (lambda text: text + text, "more after the last"),
        (lambda text: LEGEND.replace("(sec)", "(ns)") + text, r"lists 'time of arrival\(ns\)'"),
        (lambda text: LEGEND.replace("phase(deg)", "phase(rad)") + text, r"lists 'phase\(rad\)'"),
        (lambda text: LEGEND.replace("# <phase(deg)>\n", "") + text, "the 8 numbers of a path"),
        (lambda text: LEGEND.replace("cartesian", "geodetic") + text, "'geodetic' locations"),
        (lambda text: text.replace("0.2 -10 6.3", "0.656 -32.8 20.7"), "are they in metres"),
        (lambda text: text.replace("0.2 -10 6.3", "0.2 4.30612e+06 6.3"), "lost their decimals"),
    ],
)
def test_a_damaged_paths_file_is_refused(tmp_path, change, cause):
    (file := tmp_path / "a.p2m").write_text(change(scene.p2m(scene.MAST, [np.array([5, 0, 1.6])], 28e9)))
    with pytest.raises(SomError, match=cause):
        read_paths(file)


@pytest.mark.parametrize("name", ["old_fixed_width", "rosslyn_2018", "rosslyn_28ghz"])
def test_real_points_give_the_angles_that_insite_prints(real_data, name):
    folder = real_data / "insite" / name
    rays = [ray for found in read_paths(next(folder.glob("*.paths.*"))).values() for ray in found]
    rows = [line.split() for line in next(folder.glob("*.dod.*")).read_text().splitlines()]
    _, phi, theta, power = np.array([row for row in rows if len(row) == 4 and row[0].isdigit()], float).T
    printed = directions_of(np.radians(np.c_[phi, 90 - theta]))
    ours = unit(np.array([ray.points[1] - ray.points[0] for ray in rays]))
    assert np.linalg.norm(ours - printed, axis=1).max() < 0.01
    assert [ray.power_dbm for ray in rays] == pytest.approx(power, abs=0.01)
    assert all(ray.phase is None for ray in rays)


@pytest.mark.parametrize("name", ["brooklyn_3.5ghz", "los_angeles_3.5ghz"])
def test_a_real_grid_with_empty_receivers_and_its_project(real_data, name):
    file = real_data / "insite" / name / "study_area" / "insite.paths.t001_01.r004.p2m"
    table = np.loadtxt(file.with_name(file.name.replace("paths", "pl")))
    receivers = read_paths(file)
    is_heard = np.array([bool(rays) for rays in receivers.values()])
    assert len(receivers) == len(table) and 0 < is_heard.mean() < 0.5
    ends = np.array([rays[0].points[-1] for rays in receivers.values() if rays])
    assert ends == pytest.approx(table[is_heard, 1:4], abs=0.01)
    check_carrier([file], 3.5e9)
    with pytest.raises(SomError, match=r"3\.5 GHz, not 28 GHz"):
        check_carrier([file], 28e9)


def test_real_phases_are_those_of_the_impulse_response(real_data):
    folder = real_data / "insite" / "rosslyn_with_phase"
    (rays,) = read_paths(next(folder.glob("*.paths.*"))).values()
    rows = [line.split() for line in next(folder.glob("*.cir.*")).read_text().splitlines()[-25:]]
    ours = [(np.degrees(ray.phase), ray.delay * 1e9, ray.power_dbm) for ray in rays]
    assert np.array(ours) == pytest.approx(np.array(rows, float)[:, 1:] * [1, 1e9, 1], abs=0.01)


def test_real_paths_become_csi_that_points_at_the_cars(som, real_data, tmp_path):
    insite = real_data / "insite" / "rosslyn_28ghz"
    receivers = np.loadtxt(insite / "model.pl.t001_01.r002.p2m")
    log = ["VehicleName\tTimeStamp\tPOS_X\tPOS_Y\tPOS_Z\tQ_W\tQ_X\tQ_Y\tQ_Z"]
    log += [f"car{n:.0f}\t5000\t{y}\t{x}\t{1 - z}\t1\t0\t0\t0" for n, x, y, z, *_ in receivers]
    (tmp_path / "rec").mkdir()
    (tmp_path / "rec" / "airsim_rec.txt").write_text("\n".join(log))
    table = tmp_path / "table.csv"
    table.write_text("run,receiver,stamp,vehicle\n" + "".join(f".,{n},5000,car{n}\n" for n in range(1, 11)))
    options = "--insite", insite, "--table", table, "--carrier", "28e9", "-o", tmp_path / "bag"
    _, out, _ = som("convert", "airsim", tmp_path / "rec", *options)
    assert "4.2 dBm of power and antenna gains" in out  # 0 dBm, and two dipoles.
    bag, sines = Bag(tmp_path / "bag"), np.linspace(-1, 1, 401)
    errors = []
    for csi, receiver in zip(bag.read("csi", Csi), receivers, strict=True):
        power = np.linalg.norm(csi.response.reshape(-1, 8) @ steering(sines, 8).conj().T, axis=0)
        errors.append(sines[power.argmax()] - np.sin(angle_to(bag.site.rsu.csi_array.pose, receiver[1:4])))
    assert np.median(np.abs(errors)) < 0.03


@pytest.mark.parametrize("lost", [3, 55, 3000])
def test_a_large_paths_file_that_is_cut_is_refused_before_it_is_parsed(tmp_path, lost):
    ray = "1 1 -80 0 1.668e-7 90 0 90 0\nTx-R-Rx\n0 0 0\n15 20 0\n30 0 0\n"
    text = "3000\n" + "".join(f"{number} 25\n-80 1e-7 1e-9\n{ray * 25}" for number in range(3000))
    (path := tmp_path / "a.paths.p2m").write_text(text.replace("-80", "loud", 1)[:-lost])
    with pytest.raises(SomError, match="fewer receivers, paths or points"):
        read_paths(path)
    path.write_text(text.replace("-80", "loud", 1))
    with pytest.raises(SomError, match="line 3"):
        read_paths(path)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_receiver_that_lacks_a_path_is_found_with_any_line_ending(tmp_path, ending):
    text = scene.p2m(scene.MAST, [np.array([x, 0, 1.6]) for x in (5, 6, 7)], 28e9)
    (file := tmp_path / "a.p2m").write_text(f"{text}# Tx-R-Rx is a reflection\n", newline=ending)
    assert [rays[-1].points[-1, 0] for rays in read_paths(file).values()] == [5, 6, 7]
    file.write_text(text.replace("\n2 5\n", "\n2 6\n"), newline=ending)
    with pytest.raises(SomError, match="receiver 2, at line 29, declares 6 paths"):
        read_paths(file)


def test_a_paths_file_that_is_parsed_whole_has_the_lower_limits(tmp_path):
    (file := tmp_path / "a.p2m").write_text("200001\n" + "1 0\n" * 200_001)
    with pytest.raises(SomError, match="limit of 200000"):
        read_paths(file)
    with file.open("ab") as stream:
        stream.truncate(2**26 + 1)
    with pytest.raises(SomError, match=f"limit of {2**26}"):
        read_paths(file)
