import csv
import re
import shutil
import zipfile

import cv2
import numpy as np
import pytest
from helpers import SECOND, assert_refused
from hypothesis import given, settings
from hypothesis import strategies as st
from sweep_site import METRES_PER_DEGREE, STATION, passes, write_arrays, write_native

from som_ros.core import topics
from som_ros.core.geodesy import place_of
from som_ros.core.messages import BeamReport, CameraFeatures, VehiclePosition
from som_ros.importers.deepsense.index import read_index
from som_ros.importers.summary import Summary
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
    assert (bag.site.rsu.beam_array.position_accuracy, bag.site.rsu.beam_array.rpy_accuracy) == (1, 0.2)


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


def seconds(bag):
    return [(sweep.stamp_ns - sweeps(bag)[0].stamp_ns) / SECOND for sweep in sweeps(bag)]


def write_windows(folder):
    """Two recordings with the same file names, in one table of windows that end in their sweeps."""
    lines = ["index,unit2_loc_1,unit2_loc_2,unit1_pwr_60ghz"]
    for scenario, made in (31, passes(1, 30, seed=1)), (34, passes(1, 30, seed=2)):
        write_native(folder / f"scenario{scenario}", made)
        (folder / f"scenario{scenario}/scenario2.csv").unlink()
        for n in 75, 76, 77, 80, 81:
            fixes = (f"scenario{scenario}/unit2/GPS_data/gps_location_{n - age}.txt" for age in (4, 3))
            lines.append(
                f"{len(lines)},{','.join(fixes)},scenario{scenario}/unit1/mmWave_data/mmWave_power_{n}.txt"
            )
    (folder / "windows.csv").write_text("\n".join(lines) + "\n")
    return folder


def test_one_table_of_several_scenarios_gives_the_chosen_ones_rows(som, convert, tmp_path):
    folder, made = write_windows(tmp_path / "in"), passes(1, 30, seed=2)[0]
    assert_refused(som("convert", "deepsense", folder, "-o", tmp_path / "no"), "31, 34", "--scenario")
    bag, said = convert(folder, "--scenario", 34)
    rows = np.array([4, 5, 6, 9, 10])
    np.testing.assert_allclose(
        [s.powers_db for s in sweeps(bag)], 10 * np.log10(made.powers[rows]), atol=1e-4
    )
    assert [fix.latitude for fix in bag.read(topics.POSITION, VehiclePosition)] == list(
        made.places[rows - 3, 0]
    )
    assert "unit2_loc_1 and unit2_loc_2 are older than the sweep, the latter by 3 frames" in said
    assert seconds(bag) == pytest.approx([0, 0.1, 0.2, 0.5, 0.6])  # The files' numbers show the gap.


def test_two_recordings_without_a_scenarios_name_are_not_merged(som, tmp_path):
    for day, seed in ("monday", 1), ("tuesday", 2):
        table = tmp_path / "in" / day / "scenario2.csv"
        write_native(table.parent, passes(1, 6, seed=seed))
        table.rename(table.with_name("index.csv"))
    assert_refused(som("convert", "deepsense", tmp_path / "in", "-o", tmp_path / "bag"), "monday", "tuesday")


@pytest.mark.parametrize(
    ("column", "spell"),
    [
        ("time_stamp", lambda h, m, s, us: f"{h:02}:{m:02}:{s:02}-{us:06}"),
        ("Timestamp", lambda h, m, s, us: f"{h:02}-{m:02}-{s:02}.{us:06}"),
        ("time_stamp[UTC]", lambda h, m, s, us: f"2021-10-09 {h:02}:{m:02}:{s:02}.{us:06}"),
    ],
)
def test_stated_times_are_kept_with_their_gaps_and_past_midnight(convert, tmp_path, column, spell):
    header, *rows = write_native(tmp_path / "in", passes(1, 4))
    times = (23, 59, 59, 850_250), (23, 59, 59, 942_000), (0, 0, 0, 500), (0, 1, 30, 0)
    rows = [f"{row.rpartition(',')[0]},{spell(*time)}" for row, time in zip(rows, times, strict=True)]
    (tmp_path / "in/scenario2.csv").write_text(
        "\n".join([header.replace("time_stamp[UTC]", column), *rows, ""])
    )
    assert seconds(convert(tmp_path / "in")[0]) == pytest.approx([0, 0.09175, 0.15025, 90.14975], abs=1e-6)


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(st.lists(st.times(), min_size=1, max_size=4), st.sampled_from(["ms", "us", "decimal"]))
def test_any_time_of_day_is_read_back(tmp_path_factory, times, form):
    counts = [t.microsecond // 1000 * 1000 if form == "ms" else t.microsecond for t in times]
    spell = {"ms": "['{:%H-%M-%S}-{}']", "us": "{:%H:%M:%S}-{:06}", "decimal": "{:%H:%M:%S}.{:06}"}[
        form
    ].format
    cells = [spell(t, us // 1000 if form == "ms" else us) for t, us in zip(times, counts, strict=True)]
    (file := tmp_path_factory.mktemp("times") / "a.csv").write_text(
        "index,time_stamp\n" + "".join(f"1,{cell}\n" for cell in cells)
    )
    right = [3600 * t.hour + 60 * t.minute + t.second + us / 1e6 for t, us in zip(times, counts, strict=True)]
    assert [row.seconds for row in read_index(file, Summary(), timed=True)] == pytest.approx(right, abs=1e-7)


def test_times_that_a_spreadsheet_rounded_need_a_rate(som, convert, tmp_path):
    header, *rows = write_native(tmp_path / "in", passes(1, 3))
    rows = [f"{row.rpartition(',')[0]},10:05.2" for row in rows]
    (tmp_path / "in/scenario2.csv").write_text("\n".join([header, *rows, ""]))
    assert_refused(som("convert", "deepsense", tmp_path / "in", "-o", tmp_path / "no"), "10:05.2", "--rate")
    assert seconds(convert(tmp_path / "in", "--rate", "5")[0]) == pytest.approx([0, 0.2, 0.4])


def test_a_skipped_row_of_an_array_leaves_its_gap(convert, tmp_path):
    made = passes(1, 30)
    made[0].powers[2, 7] = np.nan
    assert seconds(convert(write_arrays(tmp_path / "in", made))[0])[:4] == pytest.approx([0, 0.1, 0.3, 0.4])


def test_labels_are_shares_of_the_image_as_it_is_shown(convert, tmp_path):
    from PIL import Image

    lines = write_native(folder := tmp_path / "in", passes(1, 3))
    (folder / "scenario2.csv").write_text(re.sub(r'"\[\[.*\]\]"', "box.txt", "\n".join([*lines, ""])))
    (folder / "box.txt").write_text("0 0.5 0.5 0.25 0.5 0.93\n")
    (folder / "unit1/camera_data").mkdir()
    (exif := Image.Exif())[0x0112] = 6  # Stored on its side.
    Image.new("RGB", (100, 200)).save(folder / "unit1/camera_data/image_1.jpg", exif=exif)
    seen = next(convert(folder)[0].read(topics.CAMERA_FEATURES, CameraFeatures))
    assert (seen.width, seen.height, seen.boxes.tolist()) == (200, 100, [[75, 25, 125, 75]])


@pytest.mark.parametrize("box", ["[[400, 200, 80, 50]]", "[[0.4, 0.3, 0.5, 0.4]]"])
def test_boxes_that_are_not_corners_in_pixels_are_refused(som, tmp_path, box):
    lines = write_native(tmp_path / "in", passes(1, 3))
    (tmp_path / "in/scenario2.csv").write_text(re.sub(r"\[\[.*\]\]", box, "\n".join([*lines, ""])))
    assert_refused(som("convert", "deepsense", tmp_path / "in", "-o", tmp_path / "bag"), "line 2", "pixels")


@pytest.mark.parametrize(
    ("field", "change", "cause"),
    [
        ("unit2_loc", lambda values: values.astype("f4"), "float32"),
        ("unit2_loc", lambda values: values[:, ::-1], "a latitude and then a longitude"),
        ("unit1_loc", lambda values: values + np.linspace(0, 1e-3, 18)[:, None], "strays by"),
        ("unit1_pwr_60ghz", lambda values: 10 * np.log10(values), "dB"),
        ("unit1_pwr_60ghz", lambda values: values * 1j, "not real numbers"),
    ],
)
def test_arrays_in_other_units_or_with_too_few_digits_are_refused(som, tmp_path, field, change, cause):
    file = write_arrays(tmp_path / "in", MADE) / f"scenario2_{field}_1-18.npy"
    np.save(file, change(np.load(file)))
    assert_refused(som("convert", "deepsense", tmp_path / "in", "-o", tmp_path / "bag"), cause)


def test_an_archive_that_unpacks_to_far_more_is_refused(som, tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("scenario2.csv", bytes(20 << 20))
    assert_refused(som("convert", "deepsense", tmp_path / "in.zip", "-o", tmp_path / "bag"), "50 times")
