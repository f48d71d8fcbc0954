import csv
import shutil

import cv2
import numpy as np
import pytest
from helpers import SECOND, assert_refused
from sweep_site import METRES_PER_DEGREE, STATION, passes, write_arrays, write_native

from som_ros.core import topics
from som_ros.core.geodesy import place_of
from som_ros.core.messages import BeamReport, CameraFeatures, VehiclePosition
from som_ros.recording.bag import Bag

MADE = passes(3, 6)


@pytest.fixture
def convert(som, tmp_path):
    def run(source, *options):
        output = tmp_path / f"bag{len(list(tmp_path.glob('bag*')))}"
        status, out, err = som("convert", "deepsense", source, "-o", output, *options)
        assert status == 0, err
        return Bag(output), out

    return run


def sweeps(bag):
    return list(bag.read(topics.TRUTH_SWEEPS, BeamReport))


def everything(bag):
    return list(bag.records(bag.types))


@pytest.mark.parametrize("write", [write_arrays, write_native])
def test_both_layouts_give_native_beam_ids_metres_and_passes(convert, tmp_path, write):
    write(tmp_path / "in", MADE)
    bag, _ = convert(tmp_path / "in")
    powers, places = np.vstack([p.powers for p in MADE]), np.vstack([p.places for p in MADE])
    assert [s.beams[s.powers_db.argmax()] for s in sweeps(bag)] == (powers.argmax(axis=1) + 1).tolist()
    assert [s.vehicle_id for s in sweeps(bag)] == [f"pass{n}" for n in (1, 2, 3) for _ in range(6)]
    found = [place_of(fix, bag.site) for fix in bag.read(topics.POSITION, VehiclePosition)]
    np.testing.assert_allclose(found, ((places - STATION) * METRES_PER_DEGREE)[:, ::-1], atol=0.01)
    assert sweeps(bag)[1].stamp_ns - sweeps(bag)[0].stamp_ns == SECOND // (10 if write is write_arrays else 8)
    assert bag.site.source.kind == "measured"


def test_a_table_as_people_save_it_gives_the_same_bag(convert, tmp_path):
    lines = write_native(tmp_path / "clean", MADE)
    folder = shutil.copytree(tmp_path / "clean", tmp_path / "Scénario 2 (copy)")
    header, *rows = (row[::-1] for row in csv.reader(line.replace("/", "\\") for line in lines))
    with (folder / "scenario2.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([header, *rows[9:], [], *rows[:9]])
    assert everything(convert(folder)[0]) == everything(convert(tmp_path / "clean")[0])


def test_what_is_missing_or_cut_is_counted(convert, tmp_path):
    write_native(folder := tmp_path / "in", MADE)
    (folder / "unit1/camera_data").mkdir()
    cv2.imwrite(str(folder / "unit1/camera_data/image_1.jpg"), np.zeros((540, 960, 3), np.uint8))
    (folder / "unit1/mmWave_data/mmWave_power_72.txt").unlink()
    (folder / "scenario2.csv").write_text((folder / "scenario2.csv").read_text()[:-60])
    bag, out = convert(folder)
    assert (len(sweeps(bag)), bag.count([topics.IMAGE + topics.COMPRESSED])) == (16, 1)
    for words in "1 rows whose powers or position are missing", "1 last lines", "15 images that are missing":
        assert f"skipped {words}" in out


def test_the_calibrated_positions_are_used_unless_refused(convert, tmp_path):
    folder = write_arrays(tmp_path / "in", MADE)
    np.save(folder / "scenario2_unit2_loc_cal_1-18.npy", np.vstack([p.places for p in MADE]) + [1e-4, 0])
    (calibrated, said), (raw, _) = convert(folder), convert(folder, "--raw-gps")
    first, second = (next(bag.read(topics.POSITION, VehiclePosition)).latitude for bag in (calibrated, raw))
    assert (first - second, "unit2_loc_cal" in said) == (pytest.approx(1e-4), True)


def test_several_scenarios_need_a_choice(som, tmp_path):
    write_arrays(write_arrays(tmp_path / "in", MADE, 2), MADE, 12)
    for options in [], ["--scenario", 1]:
        assert_refused(
            som("convert", "deepsense", tmp_path / "in", "-o", tmp_path / "bag", *options), "2, 12"
        )


@pytest.mark.parametrize(("scenario", "least"), [(5, 1996), (7, 623)])
def test_real_boxes_land_on_the_rows_that_have_their_beam(convert, real_data, scenario, least):
    bag, _ = convert(real_data / "deepsense", "--scenario", scenario)
    labelled = set()
    for file in (real_data / f"deepsense/bbox_beam/scenario{scenario}").glob("*.csv"):
        labelled |= {(row["unit1_bbox"], int(row["unit1_beam_index"])) for row in csv.DictReader(file.open())}
    best = {sweep.stamp_ns: sweep.beams[sweep.powers_db.argmax()] for sweep in sweeps(bag)}
    frames = list(bag.read(topics.CAMERA_FEATURES, CameraFeatures))
    assert len(frames) >= least
    assert all((str(seen.boxes.astype(int).tolist()), best[seen.stamp_ns]) in labelled for seen in frames)


def test_the_real_download_with_its_index_has_the_arrays_sweeps_and_passes(convert, real_data):
    folder = real_data / "deepsense"
    native, said = convert(folder / "scenario5_native", "--tables", folder / "index_csv")
    arrays, _ = convert(folder / "position_power", "--scenario", 5)
    assert "skipped 151 rows without powers" in said
    for ours, theirs in zip(sweeps(native), sweeps(arrays), strict=True):
        assert ours.vehicle_id == theirs.vehicle_id
        assert np.abs(ours.powers_db - theirs.powers_db).max() < 1e-6
